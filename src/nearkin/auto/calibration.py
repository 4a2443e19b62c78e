"""Stage 5: conformal intervals and sets.

Some training rows, the *calibration set*, were each estimated without themselves. A row's
*nonconformity score* says how strange its truth was to that estimate. A query's interval or set
holds every outcome whose score would be below a high quantile of those scores.
"""

import math
from dataclasses import dataclass, replace
from itertools import product
from numbers import Real
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy.special import stdtrit

from nearkin.auto import recipe
from nearkin.auto.estimates import Estimates
from nearkin.core.codec import POSITIVE, Floats, Integers, require
from nearkin.core.errors import InputError

_CUSHIONS = (0.03, 0.1, 0.3, 1.0, 3.0)  # times the mean spread
_TRUSTS = (0.0, 0.5, 0.8, 1.0)
_WIDEST = 10  # standard units, so that the rows around an outlying target choose nothing
_NEWEST, _NEWEST_PER_CLASS = 4000, 150  # scores that are kept as rows are added
_RECENT = 500  # losses, or those of a larger batch
_ROWS_PER_CLASS, _MOST_CLASSES = 150, 30  # that calibrate a rare class; beyond, all are rare


def check_coverage(coverage: object) -> None:
    if not isinstance(coverage, Real) or not 0 < float(coverage) < 1:
        raise InputError(f"coverage must lie between 0 and 1, such as 0.9, not {coverage!r}.")


class CalibrationSet(NamedTuple):
    """Labelled rows, with estimates that did not see them."""

    estimates: Estimates
    targets: np.ndarray  # class codes, or values in standard units
    weights: np.ndarray
    clusters: np.ndarray  # a number shared by the rows whose errors rise and fall together


@dataclass(frozen=True, eq=False)
class Scores:
    """The nonconformity scores of a calibration set, in ascending order."""

    values: Annotated[np.ndarray, Floats("rows")]
    weights: Annotated[np.ndarray, Floats("rows", least=POSITIVE)]
    classes: Annotated[np.ndarray, Integers("rows")]  # all 0 in a regression
    clusters: Annotated[np.ndarray, Integers("rows")]  # which count up as rows are added
    margin: Annotated[float, Floats(least=0)]  # standard errors by which to aim above the coverage

    @classmethod
    def of(cls, values: np.ndarray, classes: np.ndarray, rows: CalibrationSet) -> Self:
        unsorted = cls(values, rows.weights, classes, rows.clusters, recipe.COVERAGE_MARGIN)
        return unsorted._taken(np.arange(len(values)))

    def __len__(self) -> int:
        return len(self.values)

    def extended(
        self, values: np.ndarray, weights: np.ndarray, classes: np.ndarray, clusters: np.ndarray
    ) -> Self:
        """With the scores of new rows, which in time push out the oldest."""
        both = replace(
            self,
            values=np.append(self.values, values),
            weights=np.append(self.weights, weights),
            classes=np.append(self.classes, classes),
            clusters=np.append(self.clusters, len(self) + clusters),
        )
        return both._taken(both._newest())

    def can_vouch_for(self, coverage: float) -> bool:
        """Whether there are enough rows to have a quantile that high."""
        count = _effective_count(self.weights)
        return coverage * (count + 1) <= count + 1e-9

    def quantile(self, coverage: float, rows: Any = slice(None)) -> float:
        """The score that a new row like these `rows` stays within that often, or else the worst."""
        values, weights = self.values[rows], self.weights[rows]
        n_clusters = _effective_count(np.bincount(self.clusters[rows], weights))
        standard_error = math.sqrt(coverage * (1 - coverage) / n_clusters)
        margin = min(self.margin * standard_error, (1 - coverage) / 2)
        share = coverage * (1 + 1 / _effective_count(weights)) + margin
        rank = weights.cumsum().searchsorted(share * weights.sum())
        return float(values[min(rank, len(values) - 1)])

    def check(self) -> None:
        require(len(self) and np.all(self.values[:-1] <= self.values[1:]))
        require(self.clusters.max() < len(self))

    def _taken(self, rows: np.ndarray) -> Self:
        """Some of the rows, sorted by score."""
        rows = rows[np.argsort(self.values[rows], kind="stable")]
        clusters = np.unique(self.clusters[rows], return_inverse=True)[1]
        parts = self.values[rows], self.weights[rows], self.classes[rows]
        return type(self)(*parts, clusters, self.margin)

    def _newest(self) -> np.ndarray:
        """The positions of the latest scores, and of more for a class that has few among them."""
        shuffled = np.random.default_rng(0).permutation(len(self))  # or ties would go by score
        latest = shuffled[np.argsort(-self.clusters[shuffled], kind="stable")]
        by_class = np.argsort(self.classes[latest], kind="stable")
        codes = self.classes[latest[by_class]]
        ranks = np.arange(len(codes)) - codes.searchsorted(codes)
        return latest[by_class[(by_class < _NEWEST) | (ranks < _NEWEST_PER_CLASS)]]


@dataclass(frozen=True, eq=False)
class _Calibration:
    """What intervals and sets share: the scores, and the errors by which drift is noticed."""

    scores: Scores
    error: Annotated[float, Floats(least=0)]  # of the calibration set at fit
    recent_losses: Annotated[np.ndarray, Floats(None, least=0)]  # of the rows added since

    def with_losses(self, losses: np.ndarray) -> Self:
        """With the losses of new rows, by their estimates from before they were added."""
        recent = np.append(self.recent_losses, losses)
        return replace(self, recent_losses=recent[-np.clip(len(losses), _RECENT, _NEWEST) :])


@dataclass(frozen=True, eq=False)
class Intervals(_Calibration):
    """Normalised conformal intervals. A score is the absolute residual over a local scale.

    The scale is the kernel ridge fit's standard error, with the weight `trust`, and the spread of
    the neighbours' targets, plus a `cushion`.
    """

    kind: ClassVar[str] = "intervals"

    trust: Annotated[float, Floats(least=0)]
    cushion: Annotated[float, Floats(least=0)]
    freedom: Annotated[int, Integers(least=1)]  # the degrees of freedom of an added error

    @classmethod
    def fit(cls, rows: CalibrationSet, error: float) -> Self:
        """With the scale that gives the narrowest intervals."""
        estimates, residuals = rows.estimates, np.abs(rows.estimates.values[:, 0] - rows.targets)
        usual = max(estimates.spreads.clip(max=_WIDEST).mean(), 1e-6)

        def width(scale: tuple[float, float]) -> float:
            """Over a band of coverages, which is steadier than one."""
            scales = _scales(estimates, *scale)
            limits = np.quantile(residuals.clip(max=_WIDEST) / scales, np.linspace(0.8, 0.96, 9))
            return limits.mean() * scales.clip(max=_WIDEST).mean()

        best = min(product(_TRUSTS, (float(usual * part) for part in _CUSHIONS)), key=width)
        scores = Scores.of(residuals / _scales(estimates, *best), _one_class(rows), rows)
        return cls(scores, error, np.zeros(0), *best, recipe.DONORS - 1)

    @staticmethod
    def rows_wanted(targets: np.ndarray, n_outputs: int) -> np.ndarray:
        """The rows that must be in the calibration set, besides a random sample: none."""
        return np.zeros(0, np.int64)

    def extended(self, rows: CalibrationSet) -> Self:
        """With the scores of new rows."""
        residuals = np.abs(rows.estimates.values[:, 0] - rows.targets)
        new = residuals / _scales(rows.estimates, self.trust, self.cushion)
        scores = self.scores.extended(new, rows.weights, _one_class(rows), rows.clusters)
        return replace(self, scores=scores)

    def bounds(self, estimates: Estimates, added_errors: np.ndarray, coverage: float) -> np.ndarray:
        """Each query's low and high bound, in standard units.

        `added_errors` are standard errors that calibration has not met, such as an imputed cell's.
        """
        half = np.full(len(added_errors), math.inf)
        if self.scores.can_vouch_for(coverage):
            known = self.scores.quantile(coverage) * _scales(estimates, self.trust, self.cushion)
            half = np.hypot(known, stdtrit(self.freedom, (1 + coverage) / 2) * added_errors[:, 0])
        return estimates.values + np.outer(half, [-1, 1])


@dataclass(frozen=True, eq=False)
class Sets(_Calibration):
    """Class-conditional (Mondrian) conformal sets, which cover a rare class as often as any.

    A class scores 1 less its probability. The prediction scores 0, so that every set holds it.
    """

    kind: ClassVar[str] = "sets"

    fewest_per_class: Annotated[int, Integers(least=1)]  # rows; smaller classes share one quantile
    fewest_pooled: Annotated[int, Integers(least=1)]  # rows that those need, all together

    @classmethod
    def fit(cls, rows: CalibrationSet, error: float) -> Self:
        own = _class_scores(rows.estimates.values)[np.arange(len(rows.targets)), rows.targets]
        scores = Scores.of(own, rows.targets, rows)
        return cls(scores, error, np.zeros(0), recipe.FEWEST_PER_CLASS, recipe.FEWEST_POOLED)

    @staticmethod
    def rows_wanted(targets: np.ndarray, n_outputs: int) -> np.ndarray:
        """The rows that must be in the calibration set: the first few of every class."""
        codes = range(n_outputs if n_outputs <= _MOST_CLASSES else 0)
        firsts = (np.flatnonzero(targets == code)[:_ROWS_PER_CLASS] for code in codes)
        return np.concatenate([np.zeros(0, np.int64), *firsts])

    def extended(self, rows: CalibrationSet) -> Self:
        """With the scores of new rows, but for those of a class that its estimate did not know."""
        known = np.flatnonzero(rows.targets < rows.estimates.values.shape[1])
        classes = rows.targets[known]
        new = _class_scores(rows.estimates.values)[known, classes]
        scores = self.scores.extended(new, rows.weights[known], classes, rows.clusters[known])
        return replace(self, scores=scores)

    def bounds(self, estimates: Estimates, added_errors: np.ndarray, coverage: float) -> np.ndarray:
        """For each query and class, whether the class cannot be ruled out."""
        scores, limits = self.scores, np.full(estimates.values.shape[1], math.inf)
        if scores.can_vouch_for(coverage):
            counts = np.bincount(scores.classes, minlength=len(limits))
            small = counts < max(self.fewest_per_class, coverage / (1 - coverage))
            limits[:] = scores.quantile(coverage)
            if (pooled := small[scores.classes]).sum() >= self.fewest_pooled:
                limits[small] = max(limits[0], scores.quantile(coverage, pooled))
            for code in np.flatnonzero(~small):
                limits[code] = scores.quantile(coverage, scores.classes == code)
        return _class_scores(estimates.values) - added_errors * (limits > 0) <= limits


Calibration = Intervals | Sets


def _effective_count(weights: np.ndarray) -> float:
    """Kish's effective sample size: how many rows of equal weight would give as steady a mean."""
    return float(1 / np.square(weights / weights.sum()).sum())


def _scales(estimates: Estimates, trust: float, cushion: float) -> np.ndarray:
    return trust * estimates.standard_errors + (1 - trust) * estimates.spreads + cushion


def _one_class(rows: CalibrationSet) -> np.ndarray:
    return np.zeros(len(rows.targets), np.int64)


def _class_scores(probabilities: np.ndarray) -> np.ndarray:
    scores = 1 - probabilities
    scores[np.arange(len(scores)), probabilities.argmax(axis=1)] = 0
    return scores
