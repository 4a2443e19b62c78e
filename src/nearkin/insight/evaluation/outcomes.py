"""Predictions beside the truth, and the evaluation that they add up to."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearkin.core.display import counted
from nearkin.core.python_values import plain_values
from nearkin.insight.evaluation import breakdown, probabilities
from nearkin.insight.evaluation.probabilities import Chances
from nearkin.insight.evaluation.result import Evaluation
from nearkin.validation import scores

_FEW_UNITS = 30
_RARE, _FEWEST_MEMBERS = 0.1, 10


class Outcome(NamedTuple):
    evaluation: Evaluation
    evidence: scores.Evidence
    losses: list[np.ndarray]  # each has a number per row, by which two outcomes can be compared


class Truth(NamedTuple):
    """The scored rows."""

    actual: np.ndarray  # values, or positions among the classes
    evidence: scores.Evidence
    positions: np.ndarray  # in the user's table
    method: str
    scheme: str = "test"
    column: str | None = None

    def of_values(
        self, predicted: np.ndarray, baseline: np.ndarray, periods: np.ndarray | None = None
    ) -> Outcome:
        """The loss has the mean 1 - R², and varies as much as that does."""
        pair, evidence = (self.actual, predicted), self.evidence
        score, losses = scores.r2(*pair, baseline, evidence, periods), np.zeros(len(predicted))
        if score.value is not None:
            spreads, errors = scores.squares(self.actual, [predicted], evidence, periods)
            unexplained = 1 - score.value
            losses = unexplained + (errors - unexplained * spreads) / evidence.mean(spreads)
        evaluation = replace(
            self._evaluation("regression", score, *pair),
            errors=breakdown.in_units(*pair, baseline, evidence.weights),
            ranges=breakdown.by_range(*pair, evidence.shares),
        )
        return Outcome(evaluation, evidence, [losses])

    def of_classes(
        self, chances: Chances, baseline: Chances, classes: np.ndarray, prior: np.ndarray
    ) -> Outcome:
        """`classes` are the model's, whose shares are `prior`, and then any that it never saw.

        The losses are whether a row is wrong, and its Brier score, which also sees a rare class.
        """
        ranked, evidence = probabilities.ranked_classes(prior), self.evidence
        right, members = self.actual == chances.likeliest, self.actual[:, None] == ranked
        own, trivial = probabilities.measures(chances, baseline, members, evidence)
        score = replace(
            scores.accuracy(right, self.actual == baseline.likeliest, evidence),
            beats_baseline=probabilities.beats(chances, baseline, evidence),
            measures=own,
            measure_baselines=trivial,
        )
        labels, binary = np.array([*plain_values(classes), None], object), len(prior) == 2
        pair = labels[self.actual], labels[chances.likeliest]
        by_class, confusion = breakdown.by_class(*pair, evidence.shares)
        judged = (chances.ranked[:, 0], members[:, 0]) if binary else (chances.top, right)
        # Thresholds are for the rarer of two classes, or the rarest of more that is rare.
        rare = binary | (prior[ranked] < min(_RARE, 0.5 / len(prior)))
        thresholds = []
        for place in np.flatnonzero(rare & (members.sum(axis=0) >= _FEWEST_MEMBERS))[-1:]:
            of_class = labels[ranked[place]], chances.ranked[:, place], members[:, place]
            thresholds = probabilities.thresholds(*of_class, evidence.shares)
        evaluation = replace(
            self._evaluation("classification", score, *pair),
            classes=by_class,
            confusion=confusion,
            positive_label=labels[ranked[0]] if binary else None,
            calibration=probabilities.calibration(*judged, evidence.shares),
            thresholds=thresholds,
        )
        return Outcome(evaluation, evidence, [~right, chances.brier])

    def _evaluation(
        self, task: str, score: scores.Score, actual: np.ndarray, predicted: np.ndarray
    ) -> Evaluation:
        few = counted(self.evidence.count, "independent row or group", "independent rows or groups")
        caution = f"The score rests on only {few}, so it is a rough guide."
        notes = [caution] if self.evidence.count < _FEW_UNITS else []
        rows = self.positions, actual, predicted, self.scheme, self.column
        return Evaluation(task, score, self.method, len(actual), notes, *rows)
