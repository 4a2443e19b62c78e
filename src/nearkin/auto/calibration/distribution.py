"""A regressor's predictive distribution, from which its quantiles and intervals come.

It is a conformal predictive system. A calibration row's score is its residual over its scale. A
query's possible outcomes are its own estimate plus its own scale times each score, and a score
counts for more the nearer its category is to the query's. So the distribution has the skew of the
rows that were predicted alike.

A target that stopped at a limit, such as a claim of 0, is a *censored* observation: it says only
that the score was at most what it shows. Kaplan and Meier's estimator allows for that.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from scipy.special import stdtrit

from nearkin.auto import recipe
from nearkin.auto.calibration.scores import (
    Calibrated,
    CalibrationSet,
    Scores,
    check_coverage,
    effective_count,
)
from nearkin.auto.calibration.spread import Spread
from nearkin.auto.estimates import Estimates, within
from nearkin.auto.limits import hard_limits
from nearkin.auto.task import Task
from nearkin.auto.training_set import TrainingSet
from nearkin.core.codec import AnyFloats, Integers, require
from nearkin.core.errors import InputError
from nearkin.table.encoded import Encoded


def check_quantiles(quantiles: Any) -> np.ndarray:
    """The levels as an array. Anything but shares between 0 and 1 is refused."""
    levels = np.atleast_1d(quantiles)
    is_numbers = levels.dtype.kind in "iuf" and levels.ndim == 1 and len(levels)
    if not is_numbers or not np.all((levels > 0) & (levels < 1)):
        raise InputError(
            f"Quantiles must lie between 0 and 1, such as 0.1, 0.5 and 0.9, not {quantiles!r}."
        )
    return levels.astype(np.float64)


def interval_levels(coverage: float) -> np.ndarray:
    """The levels of the two quantiles that bound an interval, with as much below as above."""
    check_coverage(coverage)
    return np.array([1 - coverage, 1 + coverage]) / 2


@dataclass(frozen=True, eq=False)
class Support:
    """The values that the target can have, in its own units."""

    limits: Annotated[np.ndarray, AnyFloats(2)]  # the lowest and the highest, which may be infinite
    whole: bool

    @classmethod
    def of(cls, stored: TrainingSet) -> Self:
        targets = stored.targets[~stored.outlying]
        low, high = hard_limits(targets, unlimited=np.inf)
        if stored.exposure:  # more or less of it passes any limit but 0
            low, high = 0.0 if low >= 0 else -np.inf, np.inf
        return cls(np.array([low, high]), bool(np.all(targets == targets.round())))

    def including(self, targets: np.ndarray) -> Self:
        """Without whatever these targets disprove."""
        low, high = self.limits
        if np.any(targets < low):
            low = 0.0 if np.all(targets >= 0) else -np.inf
        limits = np.array([low, np.inf if np.any(targets > high) else high])
        return type(self)(limits, self.whole and bool(np.all(targets == targets.round())))

    def censoring(self, targets: np.ndarray) -> np.ndarray:
        """-1 for a target at the lower limit, 1 at the upper, and otherwise 0."""
        return np.where(targets <= self.limits[0], -1, targets >= self.limits[1])

    def nearest(self, values: np.ndarray) -> np.ndarray:
        """The possible value that is nearest to each."""
        values = within(values, *self.limits)
        return values.round() + 0.0 if self.whole else values  # the sum turns -0 into 0

    def check(self) -> None:
        require(self.limits[0] <= self.limits[1])


@dataclass(frozen=True, eq=False)
class Distribution(Calibrated):
    """The scores of a regression's calibration set, with what turns them into outcomes."""

    kind: ClassVar[str] = "distribution"

    spread: Spread
    support: Support
    # If so the scores are absolute, and each counts with both signs. Few rows cannot show a skew.
    symmetric: bool
    freedom: Annotated[int, Integers(least=1)]  # the degrees of freedom of an added error
    _by_category: dict[int, tuple[np.ndarray, float]] = field(default_factory=dict, init=False)

    @classmethod
    def fit(cls, known: CalibrationSet, stored: TrainingSet) -> Self:
        """A code such as 999999 is no outcome to expect, so its row gets no score."""
        error, support = known.rows.error(known.estimates.values), Support.of(stored)
        known = known.where(~known.rows.outlying)
        spread, scales, categories = Spread.fit(known)
        symmetric = len(known.rows) < recipe.FEWEST_FOR_SKEW
        scores = _scores(known, scales, categories, support, symmetric)
        return cls(scores, error, np.zeros(0), spread, support, symmetric, recipe.DONORS - 1)

    @staticmethod
    def rows_wanted(stored: TrainingSet) -> np.ndarray:
        """The rows that must be in the calibration set, besides a random sample: none."""
        return np.zeros(0, np.int64)

    def extended(self, new: CalibrationSet) -> Self:
        """With the scores of new rows."""
        new = new.where(~new.rows.outlying)
        queries, support = (
            (new.rows.encoded, new.estimates),
            self.support.including(new.rows.targets),
        )
        scales, categories = self.spread.scales(*queries), self.spread.categories(*queries)
        added = _scores(new, scales, categories, support, self.symmetric)
        return replace(self, scores=self.scores.extended(added), support=support)

    def quantiles(
        self,
        task: Task,
        rows: Encoded,
        estimates: Estimates,
        added_errors: np.ndarray,
        levels: np.ndarray,
    ) -> np.ndarray:
        """The quantiles in the target's units, as (queries, levels).

        `added_errors` are standard errors that calibration has not met, such as an imputed cell's.
        """
        categories, asked = self.spread.categories(rows, estimates), np.append(levels, 0.5)
        scores = self._score_quantiles(categories, asked)
        values = estimates.values + self.spread.scales(rows, estimates)[:, None] * scores
        values, medians = task.in_units(values[:, :-1]), task.in_units(values[:, -1:])
        if added_errors.any():
            medians = task.in_units(estimates.values) if self.symmetric else medians
            reaches = task.unit * added_errors * stdtrit(self.freedom, levels)
            values = self._widened(values, medians, reaches)
        return self.support.nearest(values)

    def check_reads(self, stored: TrainingSet) -> None:
        """Refuse a calibration that is not of rows like these."""
        require(self.scores.categories.max() < self.spread.n_categories)
        self.spread.check_reads(len(stored.coordinates))

    def _widened(self, values: np.ndarray, medians: np.ndarray, reaches: np.ndarray) -> np.ndarray:
        """Quantiles farther from the median, as independent errors add: by their squares.

        One that lies within the mass at a limit stays there.
        """
        low, high = self.support.limits
        medians = medians.clip(low, high)
        with np.errstate(invalid="ignore"):
            wider = medians + np.sign(reaches) * np.hypot(values - medians, reaches)
        return np.where((low < values) & (values < high) & (reaches != 0), wider, values)

    def _score_quantiles(self, categories: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """The score at each level, for each query. It is infinite past what the rows can show."""
        values, sides = self._sample[0], np.sign(levels - 0.5)
        coverages = np.abs(2 * levels - 1)  # of the interval that a quantile is one end of
        margins = self.scores.margin_for(coverages, self._n_clusters)
        distinct, places = np.unique(categories, return_inverse=True)
        table = np.empty((len(distinct), len(levels)))
        for line, category in zip(table, distinct.tolist(), strict=True):
            cumulative, count = self._cumulative(category)
            # A new row is one more draw, which may fall outside either end of the sample.
            aims = (1 + sides * (coverages * (1 + 2 / count) + margins)) / 2
            line[:] = values[cumulative.searchsorted(aims.clip(1e-9, 1 - 1e-9))]
        count = self.scores.count * (1 + self.symmetric)
        beyond = coverages * (count + 2) > count + 1e-9
        table[:, beyond] = sides[beyond] * np.inf
        return table[places]

    def _cumulative(self, category: int) -> tuple[np.ndarray, float]:
        """A category's distribution function at the sample's values, and the rows it is worth."""
        if category not in self._by_category:
            _, weights, categories, censored = self._sample
            weights = weights * self.spread.kernel(category)[categories]
            self._by_category[category] = _kaplan_meier(weights, censored), effective_count(weights)
        return self._by_category[category]

    @cached_property
    def _sample(self) -> tuple[np.ndarray, ...]:
        """The signed scores between two infinities; and their weights, categories and censoring."""
        scores = self.scores
        values, lines = scores.values, (scores.weights, scores.categories, scores.censored)
        if self.symmetric:
            values = np.append(-values[::-1], values)
            lines = tuple(np.append(line[::-1], line) for line in lines)  # type: ignore[assignment]
        return np.concatenate([[-np.inf], values, [np.inf]]), *lines

    @cached_property
    def _n_clusters(self) -> float:
        return self.scores.n_clusters()


def _scores(
    known: CalibrationSet,
    scales: np.ndarray,
    categories: np.ndarray,
    support: Support,
    symmetric: bool,
) -> Scores:
    scores = (known.rows.standard_targets - known.estimates.values[:, 0]) / scales
    if symmetric:
        return Scores.of(known, np.abs(scores), categories, recipe.QUANTILE_MARGIN)
    censored = support.censoring(known.rows.targets)
    return Scores.of(known, scores, categories, recipe.QUANTILE_MARGIN, censored)


def _kaplan_meier(weights: np.ndarray, censored: np.ndarray) -> np.ndarray:
    """The distribution function at each of some ascending scores, between the two infinities.

    A censored score hands its weight on to those beyond it, in proportion to theirs.
    """
    masses = _handed_on(weights[::-1], censored[::-1] < 0)[::-1]
    return _handed_on(masses, np.append(False, censored > 0)).cumsum()


def _handed_on(weights: np.ndarray, is_censored: np.ndarray) -> np.ndarray:
    """Each score's probability once the censored have passed theirs forwards; then what is left."""
    at_risk = weights[::-1].cumsum()[::-1]
    hazards = np.where(is_censored, 0, weights / at_risk.clip(1e-300))
    survival = np.append(1, np.cumprod(1 - hazards))
    return np.append(survival[:-1] * hazards, survival[-1])
