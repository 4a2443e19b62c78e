"""Targets that the neighbouring rows contradict."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nearkin.core.display import cell, figure, percent
from nearkin.explain.result import Answer, Explanation
from nearkin.insight.audit.findings import WRONG_LABEL, Finding, Row

COVERAGE = 0.9  # of the intervals that a regressor's errors are measured in
WITNESSES = 5
_SMOOTHING = 0.02  # so that 2% against 0% is not taken for certainty
_DOUBTED_CLASS = 0.85
_CLEAR_RIVAL = 2 / 3
_DOUBTED_VALUE = 3.0


def doubts(assessment: Any, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How suspect each target is, and the positions of those past the limit, worst first.

    For classes the score is the chance that the likeliest other class is right rather than the
    recorded one. For values it is the error, as a multiple of the interval's reach on that side.
    """
    if assessment.probabilities is None:
        scores = _value_scores(assessment.prediction, assessment.interval, targets)
        doubted = scores > _DOUBTED_VALUE
    else:
        scores, doubted = _class_scores(assessment.probabilities, targets)
    order = np.argsort(-scores, kind="stable")
    return scores, order[doubted[order]]


def _class_scores(probabilities: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rows, others = np.arange(len(targets)), probabilities.copy()
    own = probabilities[rows, targets]
    others[rows, targets] = 0
    rival = others.max(axis=1)
    scores = (rival + _SMOOTHING) / (rival + own + 2 * _SMOOTHING)
    # A rare class is outvoted everywhere, so a row must also lack the support usual in its class.
    usual = np.bincount(targets, own)[targets] / np.bincount(targets)[targets]
    return scores, (scores > _DOUBTED_CLASS) & (own <= usual / 4) & (rival > _CLEAR_RIVAL)


def _value_scores(predicted: np.ndarray, interval: np.ndarray, targets: np.ndarray) -> np.ndarray:
    errors = np.abs(targets - predicted)
    reach = np.abs(np.where(targets > predicted, interval[:, 1], interval[:, 0]) - predicted)
    reach = np.maximum(reach, errors.mean() / 2)  # an interval can be as narrow as a point
    return np.divide(errors, reach, out=np.zeros(len(errors)), where=errors > 0)


def label_findings(
    explanation: Explanation, doubted: np.ndarray, scores: np.ndarray, row_at: Callable[[int], Row]
) -> list[Finding]:
    """The findings for the `doubted` rows, which `explanation` explains in the same order."""
    findings = []
    for answer, place in zip(explanation, doubted.tolist(), strict=True):
        row = row_at(place)
        findings.append(
            Finding(
                **vars(row),
                issue=WRONG_LABEL,
                score=float(scores[place]),
                expected=answer.prediction,
                reason=_reason(answer, row.target, explanation.classes is not None),
                neighbors=[
                    Row(kin.row, kin.id, kin.target, kin.values) for kin in answer.neighbors
                ],
            )
        )
    return findings


def _reason(answer: Answer, target: Any, classify: bool) -> str:
    if classify:
        expected = f"{cell(answer.prediction, 30)} ({percent(np.max(answer.estimate), 0)})"
    else:
        expected = f"about {figure(answer.prediction)}"
    return f"Recorded as {cell(target, 30)}, but the rows like it say {expected}."
