"""Give an answer its reasons, adjustments and outcomes, each to be computed when first read."""

from dataclasses import replace
from functools import partial

import numpy as np

from nearkin.explain.answers import Answer, Deferred, SimilarRow
from nearkin.explain.building import records, similar_row
from nearkin.explain.reasons import NOBODY, Reasoner
from nearkin.search import distance_matrix

_MOST_OUTCOMES = 3
_WORTH_SHOWING = 0.05  # the probability of a third class


def accounted(
    answer: Answer, reasoner: Reasoner, row: np.ndarray, point: np.ndarray, without: int, limit: int
) -> Answer:
    """The answer with all that a reasoner adds, and its largest shares first.

    The query is `row` when encoded, and `point` as the index takes it.
    """
    stored, estimate = reasoner.stored, np.atleast_1d(answer.estimate)
    outputs = slice(None) if stored.labels else 0

    @Deferred
    def reasons() -> tuple[np.ndarray, np.ndarray]:
        baselines, amounts = reasoner.reasons(row[None], estimate[None], np.array([without]))
        return baselines[0, outputs], amounts[0, :, outputs]

    @Deferred
    def adjustments() -> np.ndarray:
        rows = stored.rows_numbered([kin.row for kin in answer.neighbors])
        return reasoner.adjustments(row, estimate, without, rows)[..., outputs]

    outcomes = Deferred(partial(_outcomes, answer, reasoner, point, without, limit))
    neighbors = [
        replace(kin, _adjustments=adjustments, _place=place)
        for place, kin in enumerate(answer.neighbors)
    ]
    return replace(
        answer,
        neighbors=sorted(neighbors, key=lambda kin: -kin.share),
        _reasons=reasons,
        _outcomes=outcomes if stored.labels else None,
    )


def _outcomes(
    answer: Answer, reasoner: Reasoner, point: np.ndarray, without: int, limit: int
) -> list[SimilarRow]:
    """A rare class may have no voter, so all the rows are searched."""
    stored, groups = reasoner.stored, reasoner.groups
    distances = distance_matrix(point[None], stored.index.rows, stored.index.metric, 1)[0]
    eligible = np.isfinite(distances)
    if without != NOBODY:
        eligible &= groups != groups[without]
    classes = _rivals((stored.labels or []).index(answer.label), np.asarray(answer.estimate))
    rows = []
    for place in classes:
        members = np.flatnonzero(eligible & (stored.targets == place))
        rows += _nearest(members, distances[members], -(-limit // len(classes))).tolist()
    cells = records(stored.decode(np.array(rows, int)), len(rows))
    return [*map(partial(similar_row, stored, answer.values), rows, distances[rows], cells)]


def _rivals(own: int, chances: np.ndarray) -> list[int]:
    """The class explained, the likeliest other, and a third if it has a chance."""
    others = [x for x in np.argsort(-chances, kind="stable")[:_MOST_OUTCOMES] if x != own]
    likely = [x for x in others[1:] if chances[x] >= _WORTH_SHOWING]
    return [own, *others[:1], *likely][:_MOST_OUTCOMES]


def _nearest(rows: np.ndarray, distances: np.ndarray, count: int) -> np.ndarray:
    if len(rows) > count:
        close = distances <= np.partition(distances, count - 1)[count - 1]
        rows, distances = rows[close], distances[close]
    return rows[np.argsort(distances, kind="stable")[:count]]
