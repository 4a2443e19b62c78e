"""Each step turns a document of one format into the next. A released step never changes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nearkin.core.errors import warn
from nearkin.table.names import is_named_like_a_key
from nearkin.table.target import Target
from nearkin.validation.duplicates import equal_rows, joined

Document = dict[str, Any]

_AUTO_MODELS = ("AutoClassifier", "AutoRegressor")


def migrated(document: Document) -> Document:
    """The document in the newest format."""
    for step in _STEPS[document["version"] - 1 :]:
        document = step(document)
    return document


def _to_format_2(document: Document) -> Document:
    """An Auto model keeps its rows and settings, but not its metrics."""
    if document["estimator"] not in _AUTO_MODELS:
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


def _to_format_3(document: Document) -> Document:
    """The file gains the constants that were in the code, and its classes are sorted."""
    state = document["state"]
    tails = {"trimmed": 0.005, "most_wild": 0.1, "leap": 10, "sample": 20_000}
    if document["estimator"] == "AutoNeighbors":
        state["constants"] = {
            "tails": tails, "linear_up_to": 2.0, "spelled_up_to": 100, "spare_terms": 4096,
        }  # fmt: skip
    elif document["estimator"] in _AUTO_MODELS:
        state["constants"] = {
            "tails": tails, "close_for_values": 39, "close_for_classes": 31, "faint_axis": 0.003,
            "scale_floor": 0.05, "overshoot": 0.25, "farthest_edge": 2.0, "donors": 9,
            "even_part": 0.2, "rare_gaps": 0.05, "fewest_gaps": 5, "far": 0.25, "range_rows": 2000,
            "margin": 0.5, "fewest_per_class": 20, "fewest_pooled": 5,
        }  # fmt: skip
        numbering = (
            column["name"]
            for column in state["schema"]["columns"]
            if (column["kind"], column.get("holds")) == ("identifier", "integer")
            or is_named_like_a_key(column["name"])
        )
        state["originals"]["numbered_by"] = next(numbering, None)
        _sort_classes(state)
    return document


def _sort_classes(state: Document) -> None:
    """Format 2 listed the classes that `partial_fit` brought after the others."""
    old, codes = Target.from_state(state["target"]), np.zeros(0, np.int64)
    target, new_codes = old.sorted_like(old, old.field.levels)
    if target != old:
        codes = new_codes
        state["target"], state["targets"] = target.state(), codes[state["targets"]]
    for model in (state["models"] or {}).values():
        if target != old:
            model["calibration"]["classes"] = codes[model["calibration"]["classes"]]
        if "ensemble" in model:
            model["ensemble"]["class_codes"] = codes


_STEPS: tuple[Callable[[Document], Document], ...] = (_to_format_2, _to_format_3)
FORMAT_VERSION = len(_STEPS) + 1
