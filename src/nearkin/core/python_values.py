"""Convert NumPy and pandas values to plain Python ones, for display and for JSON."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np


def plain_values(column: Any) -> list[Any]:
    """A column as Python objects, with None for every kind of gap."""
    import pandas as pd

    column = np.fromiter(column, object) if isinstance(column, list) else np.asarray(column)
    if column.dtype.kind in "Mm":
        column = column.astype(f"{column.dtype.kind}8[us]")
    values = (value.item() if isinstance(value, np.generic) else value for value in column.tolist())
    return [None if gap else value for value, gap in zip(values, pd.isna(column), strict=True)]


def jsonable(value: Any) -> Any:
    """`value` in strict JSON's types: gaps become None, and dates and the like become text."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    if isinstance(value, Mapping):
        return {str(key): jsonable(item) for key, item in value.items()}
    return str(value)
