"""How much less sure a value is, the later its row comes after the stored ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearkin.auto.training_set import TrainingSet
from nearkin.core.arrays import floats, whole_numbers

_PERIODS = 30
_FARTHEST = 1e6  # spans


@dataclass(frozen=True, eq=False)
class Horizon:
    """The mean miss on later rows is taken to wander, so that its variance grows with the time."""

    time: int  # the coordinate
    clocks: np.ndarray  # the coordinates that run on past their range with it
    half_span: float  # of the time that the forward folds looked ahead; halved against overflow
    rate: float  # the variance that one such span adds

    @classmethod
    def fit(
        cls, time: int, clocks: np.ndarray, start: float, judges: TrainingSet, values: np.ndarray
    ) -> "Horizon":
        """From the `values` that a model of the rows up to the time `start` gave the later ones.

        Classes get no rate: a set covers each class, so it holds when their shares wander.
        """
        ahead, rate = judges.rows[:, time] / 2 - start / 2, 0.0
        if not judges.n_classes:
            misses = judges.misses(values)[:, 0] * ~judges.wild
            rate = _variogram_slope(ahead / ahead.max(), misses, judges.weights)
        return cls(time, clocks, float(ahead.max()), rate)

    def slack(self, rows: np.ndarray, stored: TrainingSet) -> np.ndarray:
        """The standard error that each row's lateness adds, as a column."""
        with np.errstate(over="ignore"):
            spans = (rows[:, [self.time]] / 2 - stored.highs[self.time] / 2) / self.half_span
        return np.sqrt(self.rate * np.nan_to_num(spans).clip(0, _FARTHEST))

    @classmethod
    def from_state(cls, state: dict[str, Any], width: int) -> "Horizon":
        """From `vars` of one."""
        return cls(
            int(whole_numbers(state["time"], (), 0, width)),
            whole_numbers(state["clocks"], (None,), 0, width),
            float(floats(state["half_span"], (), least=5e-324)),
            float(floats(state["rate"], (), least=0)),
        )


def _variogram_slope(times: np.ndarray, misses: np.ndarray, weights: np.ndarray) -> float:
    """How the squared change in the mean miss grows with the lag. Noise adds alike at any lag."""
    periods = np.sort(times).searchsorted(times) * _PERIODS // len(times)
    periods = np.unique(periods, return_inverse=True)[1]
    times, misses = (  # at the start, nothing has wandered yet
        np.append(0, np.bincount(periods, weights * own) / np.bincount(periods, weights))
        for own in (times, misses)
    )
    later, earlier = np.tril_indices(len(times), -1)
    lags, changes = (times[later] - times[earlier]).clip(min=1e-3), misses[later] - misses[earlier]
    centred = (lags - np.average(lags, weights=1 / lags)) / lags  # long lags vary the most
    return max(0.0, float((centred * changes**2).sum() / max((centred * lags).sum(), 1e-3)))
