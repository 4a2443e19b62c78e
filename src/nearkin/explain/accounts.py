"""Give an answer its reasons, adjustments and outcomes, each to be computed when first read."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from nearkin.explain.answers import Answer, Deferred, SimilarRow
from nearkin.explain.building import records, similar_row
from nearkin.explain.reasons import NOBODY, Reasoner
from nearkin.search import distance_matrix

_MOST_OUTCOMES = 3
_WORTH_SHOWING = 0.05  # the probability of a third class


@dataclass(frozen=True, eq=False)
class Account:
    """One query before a model."""

    reasoner: Reasoner
    answer: Answer
    row: np.ndarray  # encoded
    point: np.ndarray  # as the index takes it
    without: int  # the stored row whose group has no vote, or NOBODY
    limit: int

    def completed(self) -> Answer:
        """The answer with all that a reasoner adds, and its largest shares first."""
        neighbors = [
            replace(kin, _adjustments=Deferred(partial(self._adjustments_of, place)))
            for place, kin in enumerate(self.answer.neighbors)
        ]
        return replace(
            self.answer,
            neighbors=sorted(neighbors, key=lambda kin: -kin.share),
            _reasons=Deferred(self._reasons),
            _outcomes=Deferred(self._outcomes) if self.reasoner.stored.labels else None,
        )

    def _reasons(self) -> tuple[np.ndarray, np.ndarray]:
        (baseline,), (reasons,) = self.reasoner.reasons(
            self.row[None], self._estimate[None], np.array([self.without])
        )
        return baseline[self._outputs], reasons[:, self._outputs]

    def _adjustments_of(self, place: int) -> np.ndarray:
        return self._adjustments[place, :, self._outputs]

    @cached_property
    def _adjustments(self) -> np.ndarray:
        rows = self.reasoner.stored.rows_numbered([kin.row for kin in self.answer.neighbors])
        return self.reasoner.adjustments(self.row, self._estimate, self.without, rows)

    @property
    def _estimate(self) -> np.ndarray:
        return np.atleast_1d(self.answer.estimate)

    @property
    def _outputs(self) -> slice | int:
        """Every class, or the one value."""
        return slice(None) if self.reasoner.stored.labels else 0

    def _outcomes(self) -> list[SimilarRow]:
        """A rare class may have no voter, so all the rows are searched."""
        stored, groups = self.reasoner.stored, self.reasoner.groups
        distances = distance_matrix(self.point[None], stored.index.rows, stored.index.metric, 1)[0]
        eligible = np.isfinite(distances)
        if self.without != NOBODY:
            eligible &= groups != groups[self.without]
        classes, rows = self._rivals(), []
        for place in classes:
            members = np.flatnonzero(eligible & (stored.targets == place))
            rows += _nearest(members, distances[members], -(-self.limit // len(classes))).tolist()
        cells = records(stored.decode(np.array(rows, int)), len(rows))
        return [
            *map(partial(similar_row, stored, self.answer.values), rows, distances[rows], cells)
        ]

    def _rivals(self) -> list[int]:
        """The class explained, the likeliest other, and a third if it has a chance."""
        own = (self.reasoner.stored.labels or []).index(self.answer.label)
        others = [
            x for x in np.argsort(-self._estimate, kind="stable")[:_MOST_OUTCOMES] if x != own
        ]
        likely = [x for x in others[1:] if self._estimate[x] >= _WORTH_SHOWING]
        return [own, *others[:1], *likely][:_MOST_OUTCOMES]


def _nearest(rows: np.ndarray, distances: np.ndarray, count: int) -> np.ndarray:
    if len(rows) > count:
        close = distances <= np.partition(distances, count - 1)[count - 1]
        rows, distances = rows[close], distances[close]
    return rows[np.argsort(distances, kind="stable")[:count]]
