"""Robust z-scores, which put numbers of any units on one scale.

A column's centre is its median. Its spread is the standard deviation of its winsorised values, in
which the most extreme ones are clipped to the range of the rest. So a code for "no data" or a
slipped decimal point cannot flatten the column. The interquartile range would resist those too, but
it is 0 for a column that is mostly one value.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Self

import numpy as np

from nearkin.core.codec import POSITIVE, Floats, require

_FEWEST_IN_TAIL = 5  # rows, from which its index is estimated

_Positive = Annotated[float, Floats(least=POSITIVE)]


@dataclass(frozen=True)
class Tails:
    """The rules for a column's extreme values. A model saves its own copy in its file."""

    # Which values have no say in the spread
    trimmed: _Positive  # the share of the rows at each end that is always winsorised
    most_outlying: _Positive  # the largest share at each end that can be outliers
    leap: _Positive  # an outlier lies past a gap of this many times the range of the other values
    surprise: Annotated[float, Floats(least=0)]  # and past one with odds of e to this, in the tail
    trims_sparse: bool  # whether to winsorise even a column whose middle half is one value

    # How far away an extreme value is, in spreads
    linear_up_to: _Positive | None  # about where the scale turns logarithmic; None for never
    farthest: _Positive  # z-scores are clipped here, so that nothing overflows later

    def check(self) -> None:
        """Refuse shares that would leave no value between the two tails."""
        require(self.trimmed < 0.5 and self.most_outlying < 0.5)


TAILS = Tails(
    trimmed=0.005,
    most_outlying=0.1,
    leap=10.0,
    surprise=5.0,
    trims_sparse=True,
    linear_up_to=4.0,
    farthest=1e6,
)


@dataclass(frozen=True, eq=False)
class Scaling:
    """The robust centre and spread of each column of a matrix."""

    centres: Annotated[np.ndarray, Floats("columns")]
    spreads: Annotated[np.ndarray, Floats("columns", least=0)]  # 0 for a constant or empty column
    tails: Tails

    @classmethod
    def fit(cls, columns: np.ndarray, tails: Tails) -> Self:
        """Measure each column, without its gaps."""
        known = (own[~np.isnan(own)].astype(np.float64, copy=False) for own in columns.T)
        measures = [_centre_and_spread(values, tails) for values in known]
        centres, spreads = np.reshape(measures, (-1, 2)).T.copy()
        return cls(centres, spreads, tails)

    def pooled(self, blocks: np.ndarray, squared: bool) -> Self:
        """The scaling in which the columns that have one number in `blocks` share one spread.

        The parts of a vector or a place are in the same units, so scaling each by itself would
        distort it. They share the norm of their spreads: the Euclidean norm if differences are
        `squared`, and otherwise the sum.
        """
        norms = np.zeros(blocks.max() + 1)
        with np.errstate(over="ignore"):
            (np.hypot if squared else np.add).at(norms, blocks, self.spreads)
        return replace(self, spreads=norms[blocks].clip(max=np.finfo(float).max))

    def z_scores(self, columns: np.ndarray) -> np.ndarray:
        """The columns in spreads from their centres. Gaps stay gaps."""
        with np.errstate(over="ignore"):
            scores = columns / 2 - self.centres / 2  # halved, so that no difference overflows
            scores /= self._units
            scores *= 2
        return scores.clip(-self.tails.farthest, self.tails.farthest, out=scores)

    @cached_property
    def _units(self) -> np.ndarray:
        """What each column is divided by. One with no spread keeps its own units."""
        return np.where(self.spreads > 0, self.spreads, 1)


def compress_tails(scores: np.ndarray, tails: Tails) -> np.ndarray:
    """Z-scores as they are near the centre, and logarithmic in the tails, by arcsinh.

    One extreme cell then cannot outweigh all the other columns of its row.
    """
    if tails.linear_up_to is None:
        return scores
    return tails.linear_up_to * np.arcsinh(scores / tails.linear_up_to)


def inlier_range(values: np.ndarray, tails: Tails) -> tuple[float, float]:
    """The range without the outliers: a few values that a wide empty stretch cuts off.

    A long tail stays, with such stretches as are to be expected of it. A code for "no data" or a
    slip of the hand goes.
    """
    levels, counts = np.unique(values, return_counts=True)
    shares, middle = counts.cumsum() / len(values), (len(levels) - 1) / 2
    # Start from the bulk of the values, and walk outwards from each of its ends.
    first = min(int(shares.searchsorted(tails.most_outlying, "right")), math.floor(middle))
    last = max(int(shares.searchsorted(1 - tails.most_outlying)), math.ceil(middle))
    small = levels / 4  # so that no difference overflows
    above = _steps_before_a_leap(small[last:] - small[first], counts[last:], tails)
    below = _steps_before_a_leap(small[last] - small[first::-1], counts[first::-1], tails)
    return levels[first - below], levels[last + above]


def _steps_before_a_leap(widths: np.ndarray, counts: np.ndarray, tails: Tails) -> int:
    """How many times a range can widen, by levels with so many rows, before one step is a leap.

    In a power-law tail, a step's logarithm times the rows beyond it has an exponential
    distribution. Its mean is the tail index, which Hill's estimator takes from the steps before.
    """
    for step in np.flatnonzero((widths[:-1] > 0) & (widths[1:] / tails.leap > widths[:-1])):
        first = int(widths[0] == 0)
        logs, beyond = np.log(widths[first : step + 2]), counts[::-1].cumsum()[::-1]
        *before, leap = np.diff(logs) * beyond[first + 1 : step + 2]
        n_rows = counts[first + 1 : step + 1].sum()
        if n_rows < _FEWEST_IN_TAIL or leap > tails.surprise * sum(before) / n_rows:
            return int(step)
    return len(widths) - 1


def _trimmed_range(values: np.ndarray, tails: Tails) -> tuple[float, float]:
    """The range without a fixed share at each end, unless the values are few or only those vary."""
    ordered = np.sort(values)
    cut = int(np.ceil(tails.trimmed * len(values))) if len(values) >= 20 else 0
    low, high = ordered[cut], ordered[-1 - cut]
    return (low, high) if low < high else (ordered[0], ordered[-1])


def _is_sparse(values: np.ndarray) -> bool:
    """Whether the middle half of the values is one value, as with amounts that are mostly 0."""
    low, high = np.quantile(values, [0.25, 0.75], method="nearest")
    return bool(low == high)


def _centre_and_spread(values: np.ndarray, tails: Tails) -> tuple[float, float]:
    """The median, and the standard deviation of the winsorised values."""
    if not len(values):
        return 0.0, 0.0
    if tails.trims_sparse or not _is_sparse(values):
        values = values.clip(*inlier_range(values, tails))
        values = values.clip(*_trimmed_range(values, tails))
    centre = np.partition(values, len(values) // 2)[len(values) // 2]
    size = np.abs(values).max() or 1.0  # divided out, so that no square overflows
    return centre, (values / size - centre / size).std() * size
