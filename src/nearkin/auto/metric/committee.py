"""The learned model: several learned metrics, whose votes are blended."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nearkin.auto.features.views import Views
from nearkin.auto.metric.space import Space
from nearkin.auto.polling import Ballot, weighted_sums
from nearkin.auto.training_set import TrainingSet
from nearkin.core.threads import run_all
from nearkin.search import LeaveOut


class Member:
    """The training rows placed in one space, ready to be searched."""

    def __init__(self, space: Space, positions: np.ndarray, training: TrainingSet) -> None:
        self.space, self.training = space, training
        self.points = space.points(space.own(positions))
        self.index = space.index(self.points, training.n_jobs)

    def ballots(
        self, positions: np.ndarray, leave_out: LeaveOut | None, weight: float = 1.0
    ) -> Iterator[Ballot]:
        """This space's vote and corrected estimate for rows at `positions`."""
        space, training = self.space, self.training
        queries, count = space.points(space.own(positions)), space.n_voters
        for found in self.index.neighborhoods(queries, count, leave_out):
            masses = count * training.vote.shares(found, count, "uniform")  # ties share places
            values = np.zeros(0)
            if not training.n_classes:
                values = found.bundles.totals(training.marks.data)[found.ids] / found.sizes
            shares, coefficients, doubts = space.weigh(
                self.points, queries[found.queries], found, masses, values, training.n_jobs
            )
            estimates = weighted_sums(found, coefficients, training.marks)
            yield Ballot(
                weight, found, shares, training.bounded(space.contrast * estimates), doubts
            )


@dataclass(frozen=True, eq=False)
class Committee:
    """Spaces over one set of views, and each one's part in the `blend`."""

    training: TrainingSet
    views: Views
    spaces: list[Space]
    blend: np.ndarray

    def ballots(self, rows: np.ndarray, leave_out: LeaveOut | None) -> Iterator[Ballot]:
        positions = self._positions(rows)
        for member, weight in zip(self._members, self.blend.tolist(), strict=True):
            yield from member.ballots(positions, leave_out, weight)

    def _positions(self, rows: np.ndarray) -> np.ndarray:
        return self.views.positions(*self.views.features.read(rows))

    @cached_property
    def _members(self) -> list[Member]:
        training, positions = self.training, self._positions(self.training.rows)
        return run_all(
            lambda space: Member(space, positions, training), self.spaces, training.n_jobs
        )
