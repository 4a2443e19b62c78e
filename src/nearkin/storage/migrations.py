"""Each step turns a document of one format into the next. A released step never changes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nearkin.core.errors import warn
from nearkin.storage.format_2_models import drop_slots, model_of
from nearkin.storage.format_2_rows import cells_of
from nearkin.table import Schema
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
    """The file gains the constants that were in the code, sorted classes, and a store of cells."""
    state = document["state"]
    tails = {"trimmed": 0.005, "most_outlying": 0.1, "leap": 10.0, "trims_sparse": True}
    tails["surprise"] = 0.0
    for column in state["schema"]["columns"] if "schema" in state else ():
        if old := column.get("vocabulary"):
            old |= {"idf": old["rarities"], "most_terms": old["n_slots"]}
    if document["estimator"] == "AutoNeighbors":
        tails |= {"linear_up_to": 2.0, "farthest": 1e100}
        state["constants"] = {"tails": tails, "spelled_up_to": 100, "spare_terms": 4096}
        state["constants"] |= {"gaps_agree": True, "pooled_share": 0.0, "least_idf": 1.0}
    elif document["estimator"] in _AUTO_MODELS:
        state["tails"] = tails | {"linear_up_to": 4.0, "farthest": 1e6}
        renumbering = drop_slots(state)
        n_classes = _sort_classes(state)
        for scheme, model in (state["models"] or {}).items():
            state["models"][scheme] = model_of(model, n_classes, renumbering, state["tails"])
        state["encoder"] = _encoder(state)
        state["offset"] = None
        state.setdefault("leaks", {})
    return document


def _encoder(state: Document) -> Document:
    """Format 2 had the encoder's parts among the rest, and an encoded matrix for the cells."""
    old = state["originals"]
    store = {"cells": cells_of(state), "n_given": old["n_given"], "row_numbers": old["numbers"]}
    store |= {key: old.get(key) for key in ("weights", "groups", "subjects")}
    names = {key: old.get(key) for key in ("n_learned", "weight_name", "group_name")}
    numbering = (
        column["name"]
        for column in state["schema"]["columns"]
        if (column["kind"], column.get("holds")) == ("identifier", "integer")
        or is_named_like_a_key(column["name"])
    )
    names |= _layout(state)
    new = {"store": store, "numbered_by": next(numbering, None), "exposure": None, "monotonic": {}}
    return state | names | new


def _layout(state: Document) -> Document:
    """Format 2 had at most one column for the time and one for the subject."""
    coordinates = Schema.from_state(state["schema"]).coordinates
    used = [coordinates[column].name for column in state["columns"]]
    times, subjects = ([state[key]] if state[key] else [] for key in ("time_name", "subject_name"))
    time, subject = (
        np.array([used.index(name) for name in own if name in used], np.int64)
        for own in (times, subjects)
    )
    is_dated = any(coordinates[state["columns"][place]].role == "date" for place in time)
    parts = {"time": time, "months": np.zeros(len(time)), "units": np.ones(len(time))}
    return {
        "time_names": times,
        "subject_names": subjects,
        "layout": parts | {"first_month": 0.0, "is_dated": is_dated, "subject": subject},
        "strays": {"numbers": np.zeros(0, np.int64), "times": np.zeros(0)},
    }


def _sort_classes(state: Document) -> int:
    """Format 2 listed the classes that `partial_fit` brought last. Returns how many there are."""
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
    return len(target.field.levels)


_STEPS: tuple[Callable[[Document], Document], ...] = (_to_format_2, _to_format_3)
FORMAT_VERSION = len(_STEPS) + 1
