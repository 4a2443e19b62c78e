"""A panel: one value for each subject and period. A single series is a panel of one subject."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np

from nearkin.core.codec import POSITIVE, Floats
from nearkin.kernels.learning.smoothing import smooth

PERIODS = 1 << 24  # that can be numbered, so that a series and a period fit into one integer


@dataclass(frozen=True)
class Clock:
    """Numbers the periods. The first at fit is in the middle, which leaves room for any other."""

    start: float
    step: Annotated[float, Floats(least=POSITIVE)]

    def periods(self, times: np.ndarray) -> np.ndarray:
        """The period of each time. A gap comes before all others."""
        with np.errstate(over="ignore"):
            steps = np.floor((times / 2 - self.start / 2) / self.step * 2 + 0.5)
        steps = np.nan_to_num(steps, nan=-PERIODS).clip(-PERIODS // 4, PERIODS // 4)
        return steps.astype(np.int64) + PERIODS // 2


@dataclass(frozen=True, eq=False)
class Panel:
    """Cells in order of their series, and within that of their period. A value may be NaN."""

    series: np.ndarray
    periods: np.ndarray
    values: np.ndarray

    def __len__(self) -> int:
        return len(self.values)

    def latest(self, series: np.ndarray, origins: np.ndarray) -> np.ndarray:
        """The position of each series' last cell up to its origin, or -1."""
        found = self._keys.searchsorted(series * PERIODS + origins, "right") - 1
        return np.where((found >= 0) & (self.series[found] == series), found, -1)

    def smoothed(self, values: np.ndarray, rates: Any) -> np.ndarray:
        """The exponentially weighted means of something that each cell has, as (cells, rates).

        A last line of NaN answers for the position -1.
        """
        means = np.full((len(self) + 1, len(rates)), np.nan)
        smooth(self.series, values.astype(np.float64), np.array(rates, np.float64), means)
        return means

    @cached_property
    def steps(self) -> tuple[np.ndarray, np.ndarray]:
        """How far each value and its period lie from those of the cell before; NaN for a first."""
        is_first = np.diff(self.series, prepend=-1) != 0
        rises = np.where(is_first, np.nan, np.diff(self.values, prepend=0))
        return rises, np.where(np.isnan(rises), np.nan, np.diff(self.periods, prepend=0))

    def drifts(self, rates: Any) -> np.ndarray:
        """The smoothed rise per period, which is 0 until there is one."""
        rises, gaps = (self.smoothed(own, rates) for own in self.steps)
        return np.nan_to_num(rises / gaps)

    @cached_property
    def pooled(self) -> Self:
        """One series that moves as the subjects do on average, whichever of them come and go."""
        periods, places = np.unique(self.periods, return_inverse=True)
        slopes = np.divide(*self.steps)
        known = ~np.isnan(slopes)
        sums, counts = (np.bincount(places[known], x, len(periods)) for x in (slopes[known], None))
        rises = sums / counts.clip(1) * np.diff(periods, prepend=periods[0])
        return type(self)(np.zeros_like(periods), periods, rises.cumsum())

    @cached_property
    def span(self) -> int:
        """The number of periods from the first to the last."""
        return int(np.ptp(self.periods)) + 1

    @cached_property
    def _keys(self) -> np.ndarray:
        return self.series * PERIODS + self.periods
