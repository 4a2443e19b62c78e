"""Put columns of any units on one scale."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nearkin.auto.constants import Tails
from nearkin.table import Coordinate

_FARTHEST = 1e6  # spreads from the centre


@dataclass(frozen=True, eq=False)
class Scaling:
    """Each column's centre and spread, which a few wild values cannot move."""

    centres: np.ndarray
    spreads: np.ndarray

    @classmethod
    def fit(cls, columns: np.ndarray, tails: Tails) -> "Scaling":
        """Measure shuffled rows, which may have gaps."""
        known = (own[~np.isnan(own)][: tails.sample] for own in columns.T)
        measures = [centre_and_spread(values, tails) for values in known]
        centres, spreads = np.reshape(measures, (-1, 2)).T.copy()
        return cls(centres, np.where(spreads > 0, spreads, 1))

    def standard(self, columns: np.ndarray) -> np.ndarray:
        """The columns in spreads from their centres. Gaps stay gaps."""
        with np.errstate(over="ignore"):
            scaled = columns - self.centres
            scaled /= self.spreads
        return scaled.clip(-_FARTHEST, _FARTHEST, out=scaled)


def shares_of_columns(coordinates: Sequence[Coordinate], sizes: np.ndarray) -> np.ndarray:
    """Each coordinate's share of its input column. Its roles share alike, and parts by `sizes`.

    As weights on coordinates that were each scaled by its size, they scale a block together.
    """
    columns = np.array([each.column for each in coordinates])
    parts = np.array([each.role == "part" for each in coordinates])
    totals = np.bincount(columns, np.where(parts, sizes, 0))
    others = np.bincount(columns, ~parts)
    own = np.where(parts, sizes / np.where(totals > 0, totals, 1)[columns], 1)
    return own / (others + (totals > 0)).clip(min=1)[columns]


def tamed(standard: np.ndarray) -> np.ndarray:
    """Standard values as they are near the centre, and logarithmic in the tails."""
    return 4 * np.arcsinh(standard / 4)


def tame_range(values: np.ndarray, tails: Tails) -> tuple[float, float]:
    """The range without the wild values: a few that a wide stretch of nothing cuts off.

    A heavy tail has no such stretch, and stays. A code for "no data" or a slip of the hand goes.
    """
    levels, counts = np.unique(values, return_counts=True)
    shares, middle = counts.cumsum() / len(values), (len(levels) - 1) / 2
    first = min(int(shares.searchsorted(tails.most_wild, "right")), math.floor(middle))
    last = max(int(shares.searchsorted(1 - tails.most_wild)), math.ceil(middle))
    small = levels / 4  # so that no difference overflows
    above = _steps_before_a_leap(small[last:] - small[first], tails.leap)
    below = _steps_before_a_leap(small[last] - small[first::-1], tails.leap)
    return levels[first - below], levels[last + above]


def _steps_before_a_leap(reaches: np.ndarray, leap: float) -> int:
    leaps = (reaches[:-1] > 0) & (reaches[1:] / leap > reaches[:-1])
    return int(np.append(leaps, True).argmax())


def inner_range(values: np.ndarray, tails: Tails) -> tuple[float, float]:
    """The range without the tails, unless nothing else varies."""
    ordered = np.sort(values)
    cut = int(np.ceil(tails.trimmed * len(values))) if len(values) >= 20 else 0
    low, high = ordered[cut], ordered[-1 - cut]
    return (low, high) if low < high else (ordered[0], ordered[-1])


def centre_and_spread(values: np.ndarray, tails: Tails) -> tuple[float, float]:
    """The median, and the standard deviation with the wild values and the tails drawn in."""
    if not len(values):
        return 0.0, 0.0
    values = values.clip(*tame_range(values, tails))
    values = values.clip(*inner_range(values, tails))
    size = np.abs(values).max() or 1.0
    centre = np.partition(values, len(values) // 2)[len(values) // 2]
    return centre, (values / size - centre / size).std() * size
