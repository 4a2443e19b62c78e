"""Predictions beside the truth, and the evaluation that they add up to."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from nearkin.core.display import counted
from nearkin.core.python_values import plain_values
from nearkin.insight.evaluation import breakdown, probabilities
from nearkin.insight.evaluation.probabilities import Chances
from nearkin.insight.evaluation.result import Evaluation
from nearkin.validation import scores

_FEW_UNITS = 30
_RARE, _FEWEST_MEMBERS = 0.1, 10


@dataclass(frozen=True, eq=False)
class _Outcomes:
    actual: np.ndarray
    predicted: np.ndarray
    baseline: np.ndarray  # what a model that ignores every column predicts
    evidence: scores.Evidence
    positions: np.ndarray  # in the user's table

    def _shared(self, method: str, notes: list[str]) -> tuple[str, int, list[str], np.ndarray]:
        if self.evidence.count < _FEW_UNITS:
            few = counted(
                self.evidence.count, "independent row or group", "independent rows or groups"
            )
            notes = [*notes, f"The score rests on only {few}, so it is a rough guide."]
        return method, len(self.actual), notes, self.positions


@dataclass(frozen=True, eq=False)
class ValueOutcomes(_Outcomes):
    """A regressor's."""

    periods: np.ndarray | None = None

    @cached_property
    def score(self) -> scores.Score:
        return scores.r2(self.actual, self.predicted, self.baseline, self.evidence, self.periods)

    @cached_property
    def losses(self) -> list[np.ndarray]:
        """A number per row whose mean is 1 - R², and varies as much as that does."""
        if self.score.value is None:
            return [np.zeros(len(self.actual))]
        spreads, errors = scores.squares(self.actual, [self.predicted], self.evidence, self.periods)
        unexplained = 1 - self.score.value
        return [unexplained + (errors - unexplained * spreads) / self.evidence.mean(spreads)]

    def evaluation(self, method: str, notes: list[str]) -> Evaluation:
        pair, shares = (self.actual, self.predicted), self.evidence.shares
        return Evaluation(
            "regression",
            self.score,
            *self._shared(method, notes),
            *pair,
            errors=breakdown.in_units(*pair, self.baseline, self.evidence.weights),
            ranges=breakdown.by_range(*pair, shares),
        )


@dataclass(frozen=True, eq=False)
class ClassOutcomes(_Outcomes):
    """A classifier's, as positions in `classes`. A prediction of -1 is no class."""

    classes: np.ndarray  # the model's, then any that only the scored rows have
    prior: np.ndarray  # the share of each of the model's classes in training
    chances: Chances
    baseline_chances: Chances

    @cached_property
    def score(self) -> scores.Score:
        right, baseline_right = self.actual == self.predicted, self.actual == self.baseline
        both = self.chances, self.baseline_chances
        own, trivial = probabilities.measures(*both, self._members, self.evidence)
        return replace(
            scores.accuracy(right, baseline_right, self.evidence),
            beats_baseline=probabilities.beats(*both, self.evidence),
            measures=own,
            measure_baselines=trivial,
        )

    @cached_property
    def losses(self) -> list[np.ndarray]:
        """Whether each row is wrong, and its Brier score, which also sees a rare class."""
        return [self.actual != self.predicted, self.chances.brier]

    def evaluation(self, method: str, notes: list[str]) -> Evaluation:
        labels, shares = np.array([*plain_values(self.classes), None], object), self.evidence.shares
        pair = labels[self.actual], labels[self.predicted]
        classes, confusion = breakdown.by_class(*pair, shares)
        if len(self.prior) == 2:
            positive, judged = (
                labels[self._ranked[0]],
                (self.chances.ranked[:, 0], self._members[:, 0]),
            )
        else:
            positive, judged = None, (self.chances.top, self.actual == self.predicted)
        return Evaluation(
            "classification",
            self.score,
            *self._shared(method, notes),
            *pair,
            classes=classes,
            confusion=confusion,
            positive_label=positive,
            calibration=probabilities.calibration(*judged, shares),
            thresholds=self._thresholds(labels),
        )

    def _thresholds(self, labels: Any) -> list[probabilities.Threshold]:
        """For the rarer of two classes, or the rarest of more that is rare and can be scored."""
        wanted = self._members.sum(axis=0) >= _FEWEST_MEMBERS
        if len(self.prior) > 2:
            wanted &= self.prior[self._ranked] < min(_RARE, 0.5 / len(self.prior))
        if not wanted.any():
            return []
        place = np.flatnonzero(wanted)[-1]
        chance, members = self.chances.ranked[:, place], self._members[:, place]
        label = labels[self._ranked[place]]
        return probabilities.thresholds(label, chance, members, self.evidence.shares)

    @cached_property
    def _ranked(self) -> np.ndarray:
        return probabilities.ranked_classes(self.prior)

    @cached_property
    def _members(self) -> np.ndarray:
        return self.actual[:, None] == self._ranked


Outcomes = ValueOutcomes | ClassOutcomes
