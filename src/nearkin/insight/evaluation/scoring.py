"""Turn predictions for rows that a model has not learned from into an `Evaluation`."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearkin.core.display import counted
from nearkin.core.python_values import plain_values
from nearkin.insight.evaluation import breakdown, probabilities
from nearkin.insight.evaluation.probabilities import RowProbabilities
from nearkin.insight.evaluation.result import (
    Evaluation,
)
from nearkin.insight.evaluation.segments import (
    Outcomes,
    segments,
)
from nearkin.table import Column
from nearkin.validation import scores
from nearkin.validation.scores import Evidence
from nearkin.vote.decision import DecisionRule

_FEW_UNITS = 30  # independent rows or groups, below which a score is called rough
_RARE, _FEWEST_MEMBERS = 0.1, 10  # the share and the rows of a class that gets thresholds


class Scored(NamedTuple):
    """An evaluation, with the per-row losses by which it can be compared with another."""

    evaluation: Evaluation
    evidence: Evidence
    losses: list[np.ndarray]  # each has a number per row, by which two scores can be compared
    outcomes: Outcomes

    def with_segments(self, by: list[Column], covered: np.ndarray | None) -> Evaluation:
        """The evaluation, broken down by columns that have a cell for each row of the table."""
        outcomes, rows = self.outcomes._replace(covered=covered), self.evaluation.positions
        found = [x for own in by for x in segments(own.take(rows), outcomes, self.evidence)]
        return replace(self.evaluation, segments=found)


class ScoredRows(NamedTuple):
    """The rows being scored: their true targets, and how they were held out."""

    actual: np.ndarray  # values, or positions among the classes
    evidence: Evidence
    positions: np.ndarray  # in the user's table
    method: str
    scheme: str = "test"
    column: str | None = None

    def of_values(
        self,
        predicted: np.ndarray,
        baseline: np.ndarray,
        baseline_name: str | None,
        periods: np.ndarray | None = None,
    ) -> Scored:
        """Score predicted values.

        The per-row loss is 1 - R² linearised by the delta method: it has that mean, and varies as
        much as that does.
        """
        pair, evidence = (self.actual, predicted), self.evidence
        score, losses = scores.r2(*pair, baseline, evidence, periods), np.zeros(len(predicted))
        if baseline_name:  # it is then the one to beat, though no forecast may beat the test's mean
            _, ours, theirs = scores.squares(self.actual, [predicted, baseline], evidence, periods)
            score = replace(score, beats_baseline=evidence.clearly_positive(theirs - ours))
        if score.value is not None:
            spreads, errors = scores.squares(self.actual, [predicted], evidence, periods)
            unexplained = 1 - score.value
            losses = unexplained + (errors - unexplained * spreads) / evidence.mean(spreads)
        evaluation = replace(
            self._evaluation("regression", score, *pair),
            errors=breakdown.in_units(*pair, baseline, evidence.weights),
            ranges=breakdown.by_range(*pair, evidence.shares),
            baseline_name=baseline_name,
            totals=breakdown.totals(*pair, baseline, evidence.weights),
        )
        excesses, none = predicted - self.actual, np.full(len(predicted), -1)
        return Scored(
            evaluation, evidence, [losses], Outcomes(abs(excesses), excesses, None, none, [])
        )

    def of_classes(
        self,
        predicted: RowProbabilities,
        baseline: RowProbabilities,
        classes: np.ndarray,
        prior: np.ndarray,
        rule: DecisionRule,
    ) -> Scored:
        """Score predicted probabilities.

        `classes` are the model's, whose shares are `prior`, and then any that it never saw. The
        per-row losses are whether the row is wrong, and its Brier score, which also sees a rare
        class.
        """
        ranked, evidence = probabilities.ranked_classes(prior), self.evidence
        right, members = self.actual == predicted.decided, self.actual[:, None] == ranked
        own, trivial = probabilities.measures(predicted, baseline, members, evidence)
        score = replace(
            scores.accuracy(right, self.actual == baseline.likeliest, evidence),
            beats_baseline=probabilities.beats(predicted, baseline, evidence),
            measures=own,
            measure_baselines=trivial,
        )
        labels, binary = np.array([*plain_values(classes), None], object), len(prior) == 2
        pair = labels[self.actual], labels[predicted.decided]
        by_class, confusion = breakdown.by_class(*pair, evidence.shares)
        judged = predicted.top, self.actual == predicted.likeliest
        judged = (predicted.ranked[:, 0], members[:, 0]) if binary else judged
        # Thresholds are for the rarer of two classes, or the rarest of more that is rare.
        rare = binary | (prior[ranked] < min(_RARE, 0.5 / len(prior)))
        thresholds = []
        for place in np.flatnonzero(rare & (members.sum(axis=0) >= _FEWEST_MEMBERS))[-1:]:
            of_class = labels[ranked[place]], predicted.ranked[:, place], members[:, place]
            thresholds = probabilities.thresholds(*of_class, evidence.shares)
        evaluation = replace(
            self._evaluation("classification", score, *pair),
            classes=by_class,
            confusion=confusion,
            positive_label=labels[ranked[0]] if binary else None,
            calibration=probabilities.calibration(*judged, evidence.shares),
            thresholds=thresholds,
            threshold=rule.labelled(labels.tolist()),
        )
        excesses = judged[0] - judged[1] if binary else None
        outcomes = Outcomes(
            ~right, excesses, None, predicted.decided, labels[: len(prior)].tolist()
        )
        return Scored(evaluation, evidence, [~right, predicted.brier], outcomes)

    def _evaluation(
        self, task: str, score: scores.Score, actual: np.ndarray, predicted: np.ndarray
    ) -> Evaluation:
        few = counted(self.evidence.count, "independent row or group", "independent rows or groups")
        warning = f"The score rests on only {few}, so it is a rough guide."
        notes = [warning] if self.evidence.count < _FEW_UNITS else []
        rows = self.positions, actual, predicted, self.scheme, self.column
        return Evaluation(task, score, self.method, len(actual), notes, *rows)
