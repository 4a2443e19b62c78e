"""Intervals and sets, calibrated on estimates that did not see their row."""

import math
from dataclasses import dataclass, field, replace
from itertools import product
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import stdtrit

from nearkin.auto.constants import Constants
from nearkin.auto.estimates import Estimates
from nearkin.auto.training_set import TrainingSet
from nearkin.core.arrays import floats, rising, whole_numbers
from nearkin.core.errors import InputError

_CUSHIONS = (0.03, 0.1, 0.3, 1.0, 3.0)  # times the mean spread
_TRUSTS = (0.0, 0.5, 0.8, 1.0)
_WIDEST = 10  # standard units, so that the voters around a wild target choose nothing
_NEWEST, _NEWEST_PER_CLASS = 4000, 150  # scores that are kept as rows are added
_RECENT = 500  # losses, or those of a larger batch


def check_coverage(coverage: object) -> None:
    if not isinstance(coverage, Real) or not 0 < float(coverage) < 1:
        raise InputError(f"coverage must lie between 0 and 1, such as 0.9, not {coverage!r}.")


@dataclass(frozen=True, eq=False)
class Calibration:
    """How strange some rows' truths were to their left-out estimates, in ascending order.

    A value's score is its miss over a local scale: the adjustment's doubt, with weight `trust`,
    and the voters' spread, plus `cushion`. A class scores 0 if it is the prediction, which every
    set holds, and otherwise 1 less its probability.
    """

    scores: np.ndarray
    weights: np.ndarray
    classes: np.ndarray  # all 0 for values
    evidence: np.ndarray  # a number shared by the rows whose errors rise and fall together
    error: float  # of those estimates
    constants: Constants
    trust: float = 0.0
    cushion: float = 0.0
    recent: np.ndarray = field(default_factory=lambda: np.zeros(0))  # losses of rows added since

    @classmethod
    def fit(cls, estimates: Estimates, judges: TrainingSet, evidence: np.ndarray) -> "Calibration":
        """From an estimate for each row of `judges`."""
        scale = (0.0, 0.0) if judges.n_classes else _narrowest_scale(estimates, judges)
        scores, classes = _scored(estimates, judges, scale)
        order, evidence = np.argsort(scores, kind="stable"), np.unique(evidence, False, True)[1]
        parts = scores[order], judges.weights[order], classes[order], evidence[order]
        return cls(*parts, judges.error(estimates.values), judges.constants, *scale)

    def having_met(self, estimates: Estimates, judges: TrainingSet) -> "Calibration":
        """With the losses of new rows, by their estimates from before they were added."""
        recent = np.append(self.recent, judges.losses(_with_every_class(estimates, judges)))
        return replace(self, recent=recent[-np.clip(len(judges), _RECENT, _NEWEST) :])

    def extended(self, estimates: Estimates, judges: TrainingSet) -> "Calibration":
        """With the scores of new rows, which in time push out the oldest.

        A row of a class that its estimate did not know says nothing of how that class will fare.
        """
        scores, classes = _scored(estimates, judges, (self.trust, self.cushion))
        known = classes < estimates.values.shape[1]
        # Evidence counts up with time, and at random within a batch, which may have been sorted.
        _, first, places = np.unique(judges.groups, True, True)
        evidence = len(self.scores) + np.argsort(np.argsort(judges.prints[first]))[places]
        old = self.scores, self.weights, self.classes, self.evidence
        new = (part[known] for part in (scores, judges.weights, classes, evidence))
        scores, weights, classes, evidence = map(np.append, old, new)
        kept = _newest(evidence, classes)
        kept = kept[np.argsort(scores[kept], kind="stable")]
        return replace(
            self,
            scores=scores[kept],
            weights=weights[kept],
            classes=classes[kept],
            evidence=np.unique(evidence[kept], return_inverse=True)[1],
        )

    def half_widths(self, estimates: Estimates, slack: np.ndarray, coverage: float) -> np.ndarray:
        """In standard units. `slack` is the standard error that the query itself adds."""
        if not self._vouches(slice(None), coverage):
            return np.full(len(slack), math.inf)
        known = self._limit(slice(None), coverage) * _scales(estimates, self.trust, self.cushion)
        return np.hypot(known, stdtrit(self.constants.donors - 1, (1 + coverage) / 2) * slack[:, 0])

    def sets(self, probabilities: np.ndarray, slack: np.ndarray, coverage: float) -> np.ndarray:
        """Each class has its own limit, so that a rare one is covered as often as any."""
        limits = np.full(probabilities.shape[1], math.inf)
        if self._vouches(slice(None), coverage):
            counts = np.bincount(self.classes, minlength=len(limits))
            small = counts < max(self.constants.fewest_per_class, coverage / (1 - coverage))
            limits[:] = self._limit(slice(None), coverage)
            if (pooled := small[self.classes]).sum() >= self.constants.fewest_pooled:
                limits[small] = max(limits[0], self._limit(pooled, coverage))
            for code in np.flatnonzero(~small):
                limits[code] = self._limit(self.classes == code, coverage)
        return _class_scores(probabilities) - slack * (limits > 0) <= limits

    def to_state(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "constants"}

    @classmethod
    def from_state(cls, state: dict[str, Any], training: TrainingSet) -> "Calibration":
        scores = rising(state["scores"])
        error, trust, cushion = (
            float(floats(state[name], (), least=0)) for name in ("error", "trust", "cushion")
        )
        return cls(
            scores,
            floats(state["weights"], scores.shape, least=5e-324),
            whole_numbers(state["classes"], scores.shape, 0, training.n_classes or 1),
            whole_numbers(state["evidence"], scores.shape, 0, len(scores)),
            error,
            training.constants,
            trust,
            cushion,
            floats(state["recent"], (None,), least=0),
        )

    def _vouches(self, rows: Any, coverage: float) -> bool:
        count = _effective_count(self.weights[rows])
        return coverage * (count + 1) <= count + 1e-9

    def _limit(self, rows: Any, coverage: float) -> float:
        """The score that a new row like these stays within that often, or else their worst."""
        scores, weights = self.scores[rows], self.weights[rows]
        pieces = _effective_count(np.bincount(self.evidence[rows], weights))
        standard_error = math.sqrt(coverage * (1 - coverage) / pieces)
        margin = min(self.constants.margin * standard_error, (1 - coverage) / 2)
        share = coverage * (1 + 1 / _effective_count(weights)) + margin
        rank = weights.cumsum().searchsorted(share * weights.sum())
        return float(scores[min(rank, len(scores) - 1)])


def _scored(
    estimates: Estimates, judges: TrainingSet, scale: tuple[float, float]
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's score and class."""
    values = _with_every_class(estimates, judges)
    if judges.n_classes:
        return _class_scores(values)[np.arange(len(values)), judges.targets], judges.targets
    misses = np.abs(judges.misses(values)[:, 0])
    return misses / _scales(estimates, *scale), np.zeros(len(values), np.int64)


def _with_every_class(estimates: Estimates, judges: TrainingSet) -> np.ndarray:
    values = np.zeros((len(judges), judges.n_classes or 1))
    values[:, : estimates.values.shape[1]] = estimates.values
    return values


def _newest(evidence: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The positions of the latest scores, and of more for a class that has few among them."""
    shuffled = np.random.default_rng(0).permutation(len(evidence))  # or ties would go by score
    latest = shuffled[np.argsort(-evidence[shuffled], kind="stable")]
    by_class = np.argsort(classes[latest], kind="stable")
    codes = classes[latest[by_class]]
    ranks = np.arange(len(codes)) - codes.searchsorted(codes)
    return latest[by_class[(by_class < _NEWEST) | (ranks < _NEWEST_PER_CLASS)]]


def _effective_count(weights: np.ndarray) -> float:
    """How many rows of equal weight would give as steady a mean."""
    return float(1 / np.square(weights / weights.sum()).sum())


def _narrowest_scale(estimates: Estimates, judges: TrainingSet) -> tuple[float, float]:
    misses = np.abs(judges.misses(estimates.values)[:, 0])
    usual = max(estimates.spreads.clip(max=_WIDEST).mean(), 1e-6)

    def width(scale: tuple[float, float]) -> float:
        """Over a band of coverages, which is steadier than one."""
        scales = _scales(estimates, *scale)
        limits = np.quantile(misses.clip(max=_WIDEST) / scales, np.linspace(0.8, 0.96, 9))
        return limits.mean() * scales.clip(max=_WIDEST).mean()

    return min(product(_TRUSTS, (float(usual * part) for part in _CUSHIONS)), key=width)


def _scales(estimates: Estimates, trust: float, cushion: float) -> np.ndarray:
    return trust * estimates.doubts + (1 - trust) * estimates.spreads + cushion


def _class_scores(probabilities: np.ndarray) -> np.ndarray:
    scores = 1 - probabilities
    scores[np.arange(len(scores)), probabilities.argmax(axis=1)] = 0
    return scores
