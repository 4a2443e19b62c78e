"""Suspect targets: those that the neighbours contradict, and duplicates that disagree.

As in confident learning, a label is judged by probabilities predicted without its row, and each
class is held to its own standard.
"""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from nearkin.core.display import cell, counted, figure, percent
from nearkin.explain.answers import Answer
from nearkin.explain.protocols import Assessment, AutoPredictor
from nearkin.explain.result import Explanation
from nearkin.explain.rows import Row
from nearkin.insight.audit.findings import CONFLICT, WRONG_LABEL, Finding
from nearkin.insight.evaluation.probabilities import row_blocks
from nearkin.table import Table

_COVERAGE = 0.9  # of the intervals that a regressor's errors are measured in
_NEIGHBORS = 5  # listed with each finding
_SMOOTHING = 0.02  # so that 2% against 0% is not taken for certainty
_SUSPECT_CLASS = 0.88  # the score above which a label is named
_CLEAR_RIVAL = 2 / 3  # the probability that another class must also have
_CLEAR_ODDS = 9.0  # of its own class, for a row that is plainly in it
_SUSPECT_VALUE = 3.0  # the score above which a value is named

_FEW_ROWS, _COMMON, _NEARLY_ALL = 50, 0.5, 0.9


def wrong_labels(
    model: AutoPredictor, table: Table | None, targets: np.ndarray, row_at: Callable[[int], Row]
) -> tuple[np.ndarray, list[Finding]]:
    """How suspect each target is, and the findings for those past the limit, worst first.

    The rows are those of `table`, or else the first that the model stores, each without itself.
    For classes the score is the chance that the likeliest other class is right rather than the
    recorded one. For values it is the error, as a multiple of the interval's reach on that side.
    """

    def assess(places: np.ndarray) -> Assessment:
        if table is None:
            return model.assess_training(places, _COVERAGE)
        return model.assess(table.take(places), _COVERAGE)

    def explain(places: np.ndarray) -> Explanation:
        if table is None:
            return model.explain_training(places, limit=_NEIGHBORS)
        return model.explain(table.take(places), limit=_NEIGHBORS)

    places, n_classes = np.arange(len(targets)), len(model.stored_rows().labels or ())
    if n_classes:
        blocks = row_blocks(places, n_classes)
        own, rival = np.hstack([_own_and_rival(assess(b), targets[b]) for b in blocks])
        scores = _class_scores(own, rival, targets)
        suspect = (scores > _SUSPECT_CLASS) & (rival > _CLEAR_RIVAL)
    else:
        scores = _value_scores(assess(places), targets)
        suspect = scores > _SUSPECT_VALUE
    order = np.argsort(-scores, kind="stable")
    findings = [
        _finding(row_at(place), float(scores[place]), answer, model.stored_rows().labels)
        # An explanation holds a number per class for each neighbour, and a few more.
        for block in row_blocks(order[suspect[order]], n_classes * 2 * _NEIGHBORS)
        for place, answer in zip(block.tolist(), explain(block), strict=True)
    ]
    return scores, findings


def _own_and_rival(assessment: Assessment, targets: np.ndarray) -> np.ndarray:
    """The probability of each row's recorded class, and that of its likeliest other."""
    rows, others = np.arange(len(targets)), np.array(assessment.probabilities)
    own = others[rows, targets]
    others[rows, targets] = 0
    return np.stack([own, others.max(axis=1)])


def _class_scores(own: np.ndarray, rival: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """For each row, the probability of the rival class against the recorded one alone.

    A class that is rare or hard to tell is outvoted even in its clearest rows. So each class's odds
    are first raised until the best tenth of its rows are plainly in it.
    """
    odds = (own + _SMOOTHING) / (rival + _SMOOTHING)
    clearest = pd.Series(odds).groupby(targets).transform("quantile", 0.9, interpolation="higher")
    return 1 / (1 + odds * np.maximum(1, _CLEAR_ODDS / clearest.to_numpy()))


def _value_scores(assessment: Assessment, targets: np.ndarray) -> np.ndarray:
    """Each absolute residual, over the distance from the prediction to its interval's end."""
    predicted, interval = assessment.prediction, np.asarray(assessment.interval)
    errors = np.abs(targets - predicted)
    reach = np.abs(np.where(targets > predicted, interval[:, 1], interval[:, 0]) - predicted)
    reach = np.maximum(reach, errors.mean() / 2)  # an interval can be as narrow as a point
    return np.divide(errors, reach, out=np.zeros(len(errors)), where=errors > 0)


def _finding(row: Row, score: float, answer: Answer, labels: list[Any] | None) -> Finding:
    if labels:  # the likeliest class, whatever a threshold would decide
        target = labels[int(np.argmax(answer.estimate))]
        expected = f"{cell(target, 30)} ({percent(np.max(answer.estimate), 0)})"
    else:
        target, expected = answer.prediction, f"about {figure(answer.prediction)}"
    reason = f"Recorded as {cell(row.target, 30)}, but the rows like it say {expected}."
    neighbors = [Row(kin.row, kin.id, kin.target, kin.values) for kin in answer.neighbors]
    return Finding.of(row, WRONG_LABEL, score, target, reason, neighbors)


def conflict_findings(
    equals: np.ndarray, targets: np.ndarray, label_scores: np.ndarray, row_at: Callable[[int], Row]
) -> list[Finding]:
    """Each row whose target is not the commonest among the rows that it equals.

    `label_scores` settles a tie. It may cover only the first rows, and then only those are named.
    """
    checked, label_scores = (
        len(label_scores),
        np.pad(label_scores, (0, len(equals) - len(label_scores))),
    )
    order = np.lexsort([targets, label_scores, equals])
    order = order[np.isin(equals[order], equals[:checked])]
    starts = np.flatnonzero(np.diff(equals[order], prepend=-1))
    mixed = np.maximum.reduceat(targets[order], starts) > np.minimum.reduceat(
        targets[order], starts
    )
    ends = np.append(starts[1:], len(order))
    # Where columns are so coarse that equal rows often disagree, name only a small minority.
    common = (ends - starts)[mixed].sum() > max(_FEW_ROWS, _COMMON * len(order))
    ranked = []
    for start, end in zip(starts[mixed], ends[mixed], strict=True):
        members = order[start:end]
        ((commonest, votes),) = Counter(targets[members].tolist()).most_common(1)
        if common and votes < _NEARLY_ALL * len(members):
            continue
        agreeing = targets[members] == commonest
        neighbors = sorted(map(row_at, members[agreeing][:_NEIGHBORS]), key=lambda row: row.row)
        theirs = f"{counted(votes, 'identical row')} {'has' if votes == 1 else 'have'}"
        for place in members[~agreeing & (members < checked)].tolist():
            row, expected = row_at(place), neighbors[0].target
            reason = f"Recorded as {cell(row.target, 30)}, but {theirs} {cell(expected, 30)}."
            score = votes / len(members)
            finding = Finding.of(row, CONFLICT, score, expected, reason, neighbors)
            ranked.append(((-score, -label_scores[place], place), finding))
    return [finding for _, finding in sorted(ranked, key=lambda pair: pair[0])]
