"""What Gower's distance needs to know of each column, in a form that merges."""

from typing import NamedTuple

import numpy as np


class Extents(NamedTuple):
    """Each column's least and greatest value, NaN where it has none, and its number of gaps."""

    low: np.ndarray
    high: np.ndarray
    gaps: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray) -> "Extents":
        low, high = (end.reduce(rows, dtype=float, initial=np.nan) for end in (np.fmin, np.fmax))
        return cls(low, high, np.isnan(rows).sum(axis=0))


def merge_extents(*parts: Extents) -> Extents:
    lows, highs, gaps = zip(*parts, strict=True)
    return Extents(np.fmin.reduce(lows), np.fmax.reduce(highs), np.sum(gaps, axis=0))
