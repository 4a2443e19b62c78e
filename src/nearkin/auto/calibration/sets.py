"""Class-conditional (Mondrian) conformal sets, which cover a rare class as often as any."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Self

import numpy as np

from nearkin.auto import recipe
from nearkin.auto.calibration.scores import (
    Calibrated,
    CalibrationSet,
    Scores,
    check_coverage,
    effective_count,
)
from nearkin.auto.estimates import Estimates
from nearkin.auto.training_set import TrainingSet
from nearkin.core.codec import Integers, require

_ROWS_PER_CLASS, _MOST_CLASSES = 150, 30  # that calibrate a rare class; beyond, all are rare


@dataclass(frozen=True, eq=False)
class Sets(Calibrated):
    """A query's set holds each class whose score is within a high quantile of that class's own.

    A class scores 1 less its probability. The prediction scores 0, so that every set holds it.
    """

    kind: ClassVar[str] = "sets"

    fewest_per_class: Annotated[int, Integers(least=1)]  # rows; smaller classes share one quantile
    fewest_pooled: Annotated[int, Integers(least=1)]  # rows that those need, all together

    @classmethod
    def fit(cls, known: CalibrationSet, stored: TrainingSet) -> Self:
        error = known.rows.error(known.estimates.values)
        fewest = recipe.FEWEST_PER_CLASS, recipe.FEWEST_POOLED
        return cls(_scores(known), error, np.zeros(0), *fewest)

    @staticmethod
    def rows_wanted(stored: TrainingSet) -> np.ndarray:
        """The rows that must be in the calibration set: the first few of every class."""
        n_classes = stored.task.n_outputs
        codes = range(n_classes if n_classes <= _MOST_CLASSES else 0)
        firsts = (np.flatnonzero(stored.targets == code)[:_ROWS_PER_CLASS] for code in codes)
        return np.concatenate([np.zeros(0, np.int64), *firsts])

    def extended(self, new: CalibrationSet) -> Self:
        """With the scores of new rows, but for those of a class that its estimate did not know."""
        new = new.where(new.rows.targets < new.estimates.values.shape[1])
        return replace(self, scores=self.scores.extended(_scores(new), _ROWS_PER_CLASS))

    def sets(self, estimates: Estimates, added_errors: np.ndarray, coverage: float) -> np.ndarray:
        """For each query and class, whether the class cannot be ruled out.

        `added_errors` are standard errors that calibration has not met, such as an imputed cell's.
        """
        check_coverage(coverage)
        classes, limits = self.scores.categories, np.full(estimates.values.shape[1], math.inf)
        if coverage * (self.scores.count + 1) <= self.scores.count + 1e-9:
            counts = np.bincount(classes, minlength=len(limits))
            small = counts < max(self.fewest_per_class, coverage / (1 - coverage))
            limits[:] = self._limit(coverage)
            if (pooled := small[classes]).sum() >= self.fewest_pooled:
                limits[small] = max(limits[0], self._limit(coverage, pooled))
            for code in np.flatnonzero(~small):
                limits[code] = self._limit(coverage, classes == code)
        return _class_scores(estimates.values) - added_errors * (limits > 0) <= limits

    def check_reads(self, stored: TrainingSet) -> None:
        """Refuse a calibration that is not of rows like these."""
        require(self.scores.categories.max() < stored.task.n_outputs)

    def _limit(self, coverage: float, rows: Any = slice(None)) -> float:
        """The score that a new row like these `rows` stays within that often, or else the worst."""
        scores = self.scores
        values, weights = scores.values[rows], scores.weights[rows]
        margin = scores.margin_for(coverage, scores.n_clusters(rows))
        share = coverage * (1 + 1 / effective_count(weights)) + margin
        rank = weights.cumsum().searchsorted(share * weights.sum())
        return float(values[min(rank, len(values) - 1)])


def _scores(known: CalibrationSet) -> Scores:
    """The score of each row's own class."""
    classes = known.rows.targets
    own = _class_scores(known.estimates.values)[np.arange(len(classes)), classes]
    return Scores.of(known, own, classes, recipe.SET_MARGIN)


def _class_scores(probabilities: np.ndarray) -> np.ndarray:
    scores = 1 - probabilities
    scores[np.arange(len(scores)), probabilities.argmax(axis=1)] = 0
    return scores
