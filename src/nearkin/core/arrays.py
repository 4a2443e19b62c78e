"""Arrays from a model file, checked before a kernel trusts them. None in a shape is any size."""

import math
from typing import Any

import numpy as np

from nearkin.core.codec import require

Shape = tuple[int | None, ...]


def whole_numbers(values: Any, shape: Shape, low: int, stop: Any) -> np.ndarray:
    """`values`, if they are integers of that shape from `low` to below `stop`."""
    require(np.asarray(values).dtype.kind in "iu")
    array = shaped(values, shape, np.int64)
    require(np.all((low <= array) & (array < stop)))
    return array


def floats(
    values: Any, shape: Shape, dtype: type = np.float64, least: float = -math.inf
) -> np.ndarray:
    """`values`, if they have that shape, are finite, and are at least `least`."""
    array = shaped(values, shape, dtype)
    require(np.all(np.isfinite(array) & (array >= least)))
    return array


def rising(values: Any) -> np.ndarray:
    """`values`, if they are one or more finite numbers in ascending order."""
    array = floats(values, (None,))
    require(len(array) > 0 and np.all(array[:-1] <= array[1:]))
    return array


def shaped(values: Any, shape: Shape, dtype: type) -> np.ndarray:
    """`values` as a writable, contiguous array, if they have that shape."""
    array = np.require(values, dtype, ["C", "W"])
    require(array.ndim == len(shape))
    require(all(size in (None, own) for size, own in zip(shape, array.shape, strict=True)))
    return array


def side_by_side(*blocks: np.ndarray) -> np.ndarray:
    """As `np.hstack` for matrices, in a third of its time on one row."""
    return np.concatenate(blocks, axis=1)
