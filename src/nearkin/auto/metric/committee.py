"""The learned model: several learned metrics, whose votes are blended."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nearkin.auto.estimates import Estimates, Shares, weighted_sums
from nearkin.auto.features.views import Views
from nearkin.auto.metric.polling import Ballot, Poll, bounded, row_shares
from nearkin.auto.metric.space import Space
from nearkin.auto.metric.state import State, plain_state, restored_space, restored_views
from nearkin.auto.training_set import TrainingSet
from nearkin.core.arrays import floats, require
from nearkin.core.display import counted
from nearkin.core.threads import run_all, spans
from nearkin.kernels.learning.local_fit import VOTE
from nearkin.search import Bundles, Index, LeaveOut, Neighborhoods, distance_matrix
from nearkin.table import Coordinate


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
                values = found.bundles.totals(training.target_matrix.data)[found.ids] / found.sizes
            shares, coefficients, doubts = space.weigh(
                self.points, queries[found.queries], found, masses, values, training.n_jobs
            )
            estimates = weighted_sums(found, coefficients, training.target_matrix)
            yield Ballot(
                weight, found, shares, bounded(training, space.contrast * estimates), doubts
            )


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Spaces over one set of views, and each one's part in the `blend`."""

    views: Views
    spaces: list[Space]
    blend: np.ndarray
    column_weights: np.ndarray

    @property
    def description(self) -> str:
        return counted(len(self.spaces), "learned metric")

    def over(self, training: TrainingSet) -> "Committee":
        return Committee(self, training)

    def to_state(self) -> State:
        return plain_state(self)

    @classmethod
    def from_state(
        cls, state: State, coordinates: tuple[Coordinate, ...], n_classes: int
    ) -> "Ensemble":
        views = restored_views(state["views"], len(coordinates))
        spaces = [restored_space(space, views) for space in state["spaces"]]
        blend = floats(state["blend"], (len(spaces),), least=0)
        require(math.isclose(blend.sum(), 1))
        weights = floats(state["column_weights"], (len(coordinates),), least=0)
        return cls(views, spaces, blend, weights)


def axis_shares(space: Space, owners: np.ndarray) -> np.ndarray:
    """The part of each axis that each column supplies, given those of the views."""
    own, makeup = owners[space.views], np.square(space.directions, dtype=np.float64) + 1e-12
    shares = np.vstack([own, np.einsum("dv,vc->dc", makeup, own[: makeup.shape[1]])])[space.axes]
    return shares / shares.sum(axis=1, keepdims=True)


def column_weights(
    views: Views, spaces: list[Space], blend: np.ndarray, sample: np.ndarray
) -> np.ndarray:
    """Each column's share of the distance between two rows at random, over all the spaces."""
    positions, owners = views.positions(*views.features.read(sample)), views.owners(sample)
    weights = np.zeros(sample.shape[1])
    for space, part in zip(spaces, blend, strict=True):
        points = space.points(space.own(positions))
        gaps = np.minimum(np.abs(points - np.roll(points, 1, axis=0)), space.caps)
        sizes = gaps.mean(axis=0, dtype=np.float64) * space.weights[VOTE]
        sizes /= sizes.sum() or 1.0
        weights += part * np.einsum("a,ac->c", sizes, axis_shares(space, owners))
    return weights / weights.sum() if weights.any() else np.full(len(weights), 1 / len(weights))


@dataclass(frozen=True, eq=False)
class Committee:
    """The ensemble over stored rows. Its first space is the one that is shown."""

    ensemble: Ensemble
    training: TrainingSet

    @property
    def index(self) -> Index:
        return self._members[0].index

    @cached_property
    def axis_shares(self) -> np.ndarray:
        owners = self.ensemble.views.owners(self.training.rows[:2000])
        return axis_shares(self.ensemble.spaces[0], owners)

    def points(self, rows: np.ndarray) -> np.ndarray:
        space = self.ensemble.spaces[0]
        return space.points(space.own(self._positions(rows)))

    def estimate(self, rows: np.ndarray, leave_out: LeaveOut | None = None) -> Estimates:
        poll, nearest = Poll.blank(len(rows), self.training), np.zeros(0)
        if len(rows):
            poll = Poll.take(self._ballots(rows, leave_out), len(rows), self.training)
            poll.hedge(self.training)
            nearest = self.index.nearest(self.points(rows), 1, leave_out)[0][:, 0]
        return poll.final(nearest)

    def shares(self, rows: np.ndarray, leave_out: LeaveOut | None = None) -> Shares:
        n_rows, index = len(self.training), self.index
        singles = Bundles.single_rows(n_rows)
        for span in spans(len(rows), 1 + (1 << 22) // n_rows):
            rule = leave_out and LeaveOut(leave_out.row_groups, leave_out.query_groups[span])
            merged = row_shares(self._ballots(rows[span], rule), span.stop - span.start, n_rows)
            for place, point in enumerate(self.points(rows[span])):
                own, query = slice(*merged.indptr[place : place + 2]), span.start + place
                voters, shares = merged.indices[own].astype(np.int64), merged.data[own]
                distances = distance_matrix(point[None], index.rows[voters], index.metric, 1)[0]
                order = np.lexsort((voters, distances, -shares))
                entries = distances[order], voters[order], np.ones_like(voters), singles
                offsets = np.array([0, len(order)])
                yield Neighborhoods(slice(query, query + 1), offsets, *entries), shares[order]

    def estimate_training(self, positions: np.ndarray) -> Estimates:
        return self.estimate(self.training.rows[positions], self.training.leaving_out(positions))

    def shares_training(self, positions: np.ndarray) -> Shares:
        return self.shares(self.training.rows[positions], self.training.leaving_out(positions))

    def extended(
        self, rows: np.ndarray, targets: np.ndarray, weights: np.ndarray, groups: np.ndarray
    ) -> "Committee":
        return Committee(self.ensemble, self.training.extended(rows, targets, weights, groups))

    def _ballots(self, rows: np.ndarray, leave_out: LeaveOut | None) -> Iterator[Ballot]:
        positions = self._positions(rows)
        for member, weight in zip(self._members, self.ensemble.blend.tolist(), strict=True):
            yield from member.ballots(positions, leave_out, weight)

    def _positions(self, rows: np.ndarray) -> np.ndarray:
        return self.ensemble.views.positions(*self.ensemble.views.features.read(rows))

    @cached_property
    def _members(self) -> list[Member]:
        training, positions = self.training, self._positions(self.training.rows)
        spaces = self.ensemble.spaces
        return run_all(lambda space: Member(space, positions, training), spaces, training.n_jobs)
