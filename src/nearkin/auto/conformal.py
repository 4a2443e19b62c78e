"""Intervals and sets, calibrated on estimates that did not see their row."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np

from nearkin.auto.polling import Poll
from nearkin.auto.training_set import TrainingSet
from nearkin.errors import InputError

_EVEN_PARTS = (0.02, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2)  # of the mean spread
_MARGIN = 0.5  # standard errors of the rank, because the same rows also chose the model


def check_coverage(coverage: object) -> None:
    if not isinstance(coverage, Real) or not 0 < float(coverage) < 1:
        raise InputError(f"coverage must lie between 0 and 1, such as 0.9, not {coverage!r}.")


@dataclass(frozen=True, eq=False)
class Calibration:
    """How strange each checked row's truth was to its left-out estimate, in ascending order.

    A value's score is its miss over the voters' spread plus `cushion`. A class scores 0 if it is
    the prediction, which every set holds, and otherwise 1 less its probability.
    """

    scores: np.ndarray
    cushion: float = 0.0

    @classmethod
    def fit(cls, poll: Poll, training: TrainingSet) -> "Calibration":
        estimates, rows = training.bounded(poll.estimates), training.checked
        if training.n_classes:
            return cls(np.sort(_class_scores(estimates)[rows, training.targets[rows]]))
        misses, spreads = np.abs(training.misses(estimates)[:, 0]), poll.spreads

        def width(cushion: float) -> float:
            """Over a band of coverages, which is steadier than one."""
            scores = np.quantile(misses / (spreads + cushion), np.linspace(0.8, 0.96, 9))
            return float(scores.mean() * (spreads.mean() + cushion))

        cushion = float(min(np.multiply(_EVEN_PARTS, max(spreads.mean(), 1e-6)), key=width))
        return cls(np.sort(misses / (spreads + cushion)), cushion)

    def half_widths(self, spreads: np.ndarray, coverage: float) -> np.ndarray:
        """In standard units."""
        return self._limit(coverage) * (spreads + self.cushion)

    def sets(self, probabilities: np.ndarray, coverage: float) -> np.ndarray:
        return _class_scores(probabilities) <= self._limit(coverage)

    def _limit(self, coverage: float) -> float:
        """Infinite where there are too few rows to vouch for that coverage."""
        count = len(self.scores)
        if coverage * (count + 1) > count + 1e-9:
            return math.inf
        margin = _MARGIN * math.sqrt(count * coverage * (1 - coverage))
        return float(self.scores[min(count, math.ceil(coverage * (count + 1) + margin)) - 1])


def _class_scores(probabilities: np.ndarray) -> np.ndarray:
    scores = 1 - probabilities
    scores[np.arange(len(scores)), probabilities.argmax(axis=1)] = 0
    return scores
