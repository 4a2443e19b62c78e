"""Each step turns a document of one format into the next. A released step never changes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nearkin.core.errors import warn
from nearkin.validation.duplicates import equal_rows, joined

Document = dict[str, Any]


def migrated(document: Document) -> Document:
    """The document in the newest format."""
    for step in _STEPS[document["version"] - 1 :]:
        document = step(document)
    return document


def _to_format_2(document: Document) -> Document:
    """An Auto model keeps its rows and settings, but not its metrics."""
    if document["estimator"] not in ("AutoClassifier", "AutoRegressor"):
        return document
    old, parameters = document["state"], document["parameters"]
    kept = ("schema", "target", "columns", "id_name", "rows", "targets")
    state = {key: old[key] for key in kept} | {
        **dict.fromkeys(("time_name", "subject_name", "weight_unit", "models")),
        "groups": old["labels"],
        "originals": _originals(old),
        "settings": {key: parameters[key] for key in ("n_neighbors", "metric", "weights")},
    }
    warn(
        "This model is from an older nearkin, so it is learned again from its stored rows, and its "
        "answers may differ a little. Save it again to skip that."
    )
    return document | {"state": state}


def _originals(old: Document) -> Document:
    """The groups were given by the user if any holds more than duplicates."""
    groups, equal = np.unique(old["labels"], return_inverse=True)[1], equal_rows(old["rows"])
    return {
        "n_given": int(old["row_numbers"].max()) + 1,
        "n_learned": len(groups),
        "numbers": old["row_numbers"],
        "cells": {old["id_name"]: old["ids"]} if old["id_name"] else {},
        "groups": groups + 1 if joined(groups, equal).max() < equal.max() else None,
    }


_STEPS: tuple[Callable[[Document], Document], ...] = (_to_format_2,)
FORMAT_VERSION = len(_STEPS) + 1
