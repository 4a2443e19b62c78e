"""Put columns of any units on one scale."""

from dataclasses import dataclass

import numpy as np

_TAIL = 0.005  # of the rows at each end have no say in a column's scale
_SAMPLE = 20_000
_FARTHEST = 1e6  # spreads from the centre


@dataclass(frozen=True, eq=False)
class Scaling:
    """Each column's centre and spread, which a few wild values cannot move."""

    centres: np.ndarray
    spreads: np.ndarray

    @classmethod
    def fit(cls, columns: np.ndarray) -> "Scaling":
        """Measure shuffled rows, which may have gaps."""
        measures = [_measure(column[~np.isnan(column)][:_SAMPLE]) for column in columns.T]
        return cls(*np.reshape(measures, (-1, 2)).T.copy())

    def standard(self, columns: np.ndarray) -> np.ndarray:
        """The columns in spreads from their centres. Gaps stay gaps."""
        with np.errstate(over="ignore"):
            scaled = columns - self.centres
            scaled /= self.spreads
        return scaled.clip(-_FARTHEST, _FARTHEST, out=scaled)


def tamed(standard: np.ndarray) -> np.ndarray:
    """Standard values as they are near the centre, and logarithmic in the tails."""
    return 4 * np.arcsinh(standard / 4)


def inner_range(values: np.ndarray, tail: float = _TAIL) -> tuple[float, float]:
    """The range without the tails, unless nothing else varies."""
    ordered = np.sort(values)
    cut = int(np.ceil(tail * len(values))) if len(values) >= 20 else 0
    low, high = ordered[cut], ordered[-1 - cut]
    return (low, high) if low < high else (ordered[0], ordered[-1])


def _measure(values: np.ndarray) -> tuple[float, float]:
    if not len(values):
        return 0.0, 1.0
    values = values.clip(*inner_range(values))
    size = np.abs(values).max() or 1.0
    centre = np.partition(values, len(values) // 2)[len(values) // 2]
    return centre, (values / size - centre / size).std() * size or 1.0


def knots_of(values: np.ndarray, most: int) -> np.ndarray:
    """At most `most` of the values: some spread evenly over the rows, the rest over the levels."""
    levels = np.unique(values)
    if len(levels) <= most:
        return levels
    by_rows = np.unique(_evenly(np.sort(values), max(2, most // 2)))
    return np.union1d(by_rows, _evenly(levels, most - len(by_rows) + 2))


def _evenly(ordered: np.ndarray, count: int) -> np.ndarray:
    return ordered[np.linspace(0, len(ordered) - 1, count).round().astype(np.int64)]


def among(values: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Each value's position among the knots: 2.25 is a quarter of the way from knot 2 to 3."""
    return np.interp(values, knots, np.arange(len(knots)))


def side_by_side(columns: list[np.ndarray], count: int, dtype: type = np.float64) -> np.ndarray:
    """The columns, of which there may be none, as a matrix of `count` rows."""
    return np.array(columns, dtype).reshape(len(columns), count).T
