"""Nested Python values as strict JSON, with their arrays set aside."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from nearkin.core.errors import InputError

ARRAY_KINDS = "biuf"


def flatten(value: Any, arrays: list[np.ndarray], where: str) -> Any:
    """`value` in JSON's types. What JSON lacks becomes an object whose one key starts with `$`."""
    if isinstance(value, np.ndarray) and value.dtype.kind in ARRAY_KINDS:
        arrays.append(value)
        return {"$array": len(arrays) - 1}
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        return {"$float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | tuple):
        items = [flatten(item, arrays, where) for item in value]
        return items if isinstance(value, list) else {"$tuple": items}
    if not hasattr(value, "items"):
        kind = "a function" if callable(value) else f"a {type(value).__name__}"
        raise InputError(
            f"This model cannot be saved: {where} is {kind}, and a model file holds plain data "
            "only. Use a setting that has a name, or Python's pickle."
        )
    if all(isinstance(key, str) and not key.startswith("$") for key, _ in value.items()):
        return {key: flatten(item, arrays, key) for key, item in value.items()}
    return {"$pairs": [flatten(list(pair), arrays, where) for pair in value.items()]}


def rebuilder(read_array: Callable[[int], np.ndarray]) -> Callable[[dict[str, Any]], Any]:
    """The `object_hook` that undoes `flatten`."""
    readers: dict[str, Callable[[Any], Any]] = {
        "$array": read_array,
        "$float": float,
        "$tuple": tuple,
        "$pairs": dict,
    }

    def rebuild(members: dict[str, Any]) -> Any:
        tag = next(iter(members), "")
        return readers[tag](members[tag]) if tag.startswith("$") else members

    return rebuild
