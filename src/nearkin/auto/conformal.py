"""Intervals and sets, calibrated on estimates that did not see their row."""

import math
from dataclasses import dataclass
from itertools import product
from numbers import Real

import numpy as np

from nearkin.auto.estimates import Estimates
from nearkin.auto.training_set import TrainingSet
from nearkin.core.errors import InputError

_CUSHIONS = (0.03, 0.1, 0.3, 1.0, 3.0)  # times the mean spread
_TRUSTS = (0.0, 0.5, 0.8, 1.0)
_MARGIN = 0.5  # standard errors of the rank, because the same rows also chose the model


def check_coverage(coverage: object) -> None:
    if not isinstance(coverage, Real) or not 0 < float(coverage) < 1:
        raise InputError(f"coverage must lie between 0 and 1, such as 0.9, not {coverage!r}.")


@dataclass(frozen=True, eq=False)
class Calibration:
    """How strange each checked row's truth was to its left-out estimate, in ascending order.

    A value's score is its miss over a local scale: the correction's doubt, with weight `trust`,
    and the voters' spread, plus `cushion`. A class scores 0 if it is the prediction, which every
    set holds, and otherwise 1 less its probability.
    """

    scores: np.ndarray
    trust: float = 0.0
    cushion: float = 0.0

    @classmethod
    def fit(cls, estimates: Estimates, training: TrainingSet) -> "Calibration":
        """For values, use the scale that makes the narrowest intervals."""
        values, rows = estimates.values, np.arange(len(estimates.values))
        if training.n_classes:
            return cls(np.sort(_class_scores(values)[rows, training.targets[rows]]))
        misses, usual = np.abs(training.misses(values)[:, 0]), max(estimates.spreads.mean(), 1e-6)

        def width(setting: tuple[float, float]) -> float:
            """Over a band of coverages, which is steadier than one."""
            scales = _scales(estimates, *setting)
            return np.quantile(misses / scales, np.linspace(0.8, 0.96, 9)).mean() * scales.mean()

        best = min(product(_TRUSTS, (float(usual * part) for part in _CUSHIONS)), key=width)
        return cls(np.sort(misses / _scales(estimates, *best)), *best)

    def half_widths(self, estimates: Estimates, coverage: float) -> np.ndarray:
        """In standard units."""
        return self._limit(coverage) * _scales(estimates, self.trust, self.cushion)

    def sets(self, probabilities: np.ndarray, coverage: float) -> np.ndarray:
        return _class_scores(probabilities) <= self._limit(coverage)

    def _limit(self, coverage: float) -> float:
        """Infinite where there are too few rows to vouch for that coverage."""
        count = len(self.scores)
        if coverage * (count + 1) > count + 1e-9:
            return math.inf
        margin = _MARGIN * math.sqrt(count * coverage * (1 - coverage))
        return float(self.scores[min(count, math.ceil(coverage * (count + 1) + margin)) - 1])


def _scales(estimates: Estimates, trust: float, cushion: float) -> np.ndarray:
    return trust * estimates.doubts + (1 - trust) * estimates.spreads + cushion


def _class_scores(probabilities: np.ndarray) -> np.ndarray:
    scores = 1 - probabilities
    scores[np.arange(len(scores)), probabilities.argmax(axis=1)] = 0
    return scores
