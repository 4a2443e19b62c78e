"""How much less sure an answer is, the later its row comes after the stored ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearkin.auto.training_set import TrainingSet
from nearkin.core.arrays import floats, require, whole_numbers

_PERIODS = 30
_FARTHEST = 1e6  # spans


@dataclass(frozen=True, eq=False)
class Horizon:
    """The mean miss on later rows is taken to wander, so that its variance grows with the time."""

    time: int  # the coordinate
    clocks: np.ndarray  # the coordinates that run on past their range with it
    half_span: float  # of the time that the forward folds looked ahead; halved against overflow
    rates: np.ndarray  # per output, the variance that one such span adds

    @classmethod
    def fit(
        cls, time: int, clocks: np.ndarray, start: float, judges: TrainingSet, values: np.ndarray
    ) -> "Horizon":
        """From the `values` that a model of the rows up to the time `start` gave the later ones.

        The rate is the slope of the variogram, so noise and short spells do not count.
        """
        ahead = judges.rows[:, time] / 2 - start / 2
        periods = np.sort(ahead).searchsorted(ahead) * _PERIODS // len(ahead)
        misses = judges.misses(values) * ~judges.wild[:, None]
        lines = np.column_stack([ahead / ahead.max(), misses])
        means = [
            np.average(lines[periods == own], 0, judges.weights[periods == own])
            for own in np.unique(periods)
        ]
        path = np.vstack([np.zeros(lines.shape[1]), *means])  # nothing has wandered at the start
        later, earlier = np.tril_indices(len(path), -1)
        steps = path[later] - path[earlier]
        lags, squares = steps[:, 0].clip(min=1e-3), np.square(steps[:, 1:])
        centred = (lags - np.average(lags, weights=1 / lags)) / lags  # long lags vary the most
        rates = np.einsum("p,po->o", centred, squares) / max((centred * lags).sum(), 1e-3)
        return cls(time, clocks, float(ahead.max()), rates.clip(min=0))

    def slack(self, rows: np.ndarray, stored: TrainingSet) -> np.ndarray:
        """The standard error that each row's lateness adds to each output."""
        with np.errstate(over="ignore"):
            ahead = rows[:, self.time] / 2 - stored.highs[self.time] / 2
            spans = np.nan_to_num(ahead / self.half_span).clip(0, _FARTHEST)
        slack = np.sqrt(spans[:, None] * self.rates)
        return np.pad(slack, ((0, 0), (0, len(stored.prior) - len(self.rates))))  # later classes

    @classmethod
    def from_state(cls, state: dict[str, Any], stored: TrainingSet) -> "Horizon":
        """From `vars` of one."""
        width, rates = stored.rows.shape[1], floats(state["rates"], (None,), least=0)
        require(len(rates) <= len(stored.prior))
        return cls(
            int(whole_numbers(state["time"], (), 0, width)),
            whole_numbers(state["clocks"], (None,), 0, width),
            float(floats(state["half_span"], (), least=5e-324)),
            rates,
        )
