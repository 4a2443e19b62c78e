"""Stored rows in a learned space: one search, whose shortlist each member then weighs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from nearkin.auto.estimates import Shares
from nearkin.auto.features.edges import Edges
from nearkin.auto.features.features import Cells
from nearkin.auto.features.views import Seen, Views
from nearkin.auto.metric.head import Head, head_for, kernel_signals, truth_of
from nearkin.auto.metric.space import Space
from nearkin.auto.training_set import TrainingSet
from nearkin.core.growing import appended
from nearkin.core.threads import run_all, spans, thread_count
from nearkin.kernels.learning import local_fit
from nearkin.kernels.learning.float_lanes import LANES, padded
from nearkin.kernels.learning.local_fit import Shortlists, Signals
from nearkin.search import TIE, Bundles, Index, LeaveOut, Neighborhoods

_FEWEST_SHARED, _MOST_AT_ONCE, _SUMS_AT_ONCE = 32, 1024, 1 << 21
_PLACED_AT_ONCE = 8192


class Votes(NamedTuple):
    """What the members make of some queries."""

    answers: np.ndarray  # (queries, families, outputs): the mean of each family's members
    bare: np.ndarray  # (queries, signals): the mean of the bare votes
    later: np.ndarray  # (queries, classes that came after learning): the mean corrected vote
    doubts: np.ndarray  # as variances
    expected: np.ndarray  # by the trend alone
    beyond: np.ndarray  # (queries, 1): what cells past the edges add
    nearest: np.ndarray


@dataclass(frozen=True, eq=False)
class Placing:
    """How rows come into the space of some members, under one set of views."""

    views: Views
    edges: Edges
    space: Space
    shortlist: int
    n_families: int

    @cached_property
    def head(self) -> Head:
        return head_for(self.views.link)

    def see(self, rows: np.ndarray, cells: Cells | None = None) -> tuple[Seen, np.ndarray]:
        """Also what the rows' cells beyond the edges add to their values."""
        seen = self.views.see(cells or self.views.features.read(rows))
        return seen, self.views.link.moves(seen.expected, self.edges.rises(rows)[:, None])

    def stored(
        self, training: TrainingSet, cells: Cells | None = None
    ) -> tuple[np.ndarray, np.ndarray, sparse.csr_array]:
        """The rows' points in the members' spaces and in the one metric, and their signals."""
        member_points = self.space.room(len(training))

        def place(span: slice) -> tuple[np.ndarray, ...]:
            seen, beyond = self.see(training.rows[span], cells and cells.take(span))
            own = self.space.member_points(seen.positions, member_points[span])
            return self.space.points(own), seen.expected, beyond

        parts = run_all(place, spans(len(training), _PLACED_AT_ONCE), training.n_jobs)
        points, expected, beyond = map(np.concatenate, zip(*parts, strict=True))
        truth = truth_of(training, self.views.link)
        truth = truth if training.n_classes else truth - beyond[:, 0]
        return member_points, points, self.head.signals(truth, expected, training.n_classes)

    def over(self, training: TrainingSet, cells: Cells | None = None) -> "Electorate":
        """`cells` are the rows' features, if they have been read."""
        member_points, points, signals = self.stored(training, cells)
        index = self.space.index(points, training.n_jobs)
        return Electorate(self, training, member_points, signals, index)


@dataclass(frozen=True, eq=False)
class Electorate:
    placing: Placing
    training: TrainingSet
    member_points: np.ndarray
    signals: sparse.csr_array
    index: Index

    def extended(self, training: TrainingSet) -> "Electorate":
        """Over these rows, which begin with its own."""
        added = training.take(np.arange(len(self.training), len(training)))
        member_points, points, signals = self.placing.stored(added)
        own = self.signals  # a new class widens it
        own = sparse.csr_array(
            (own.data, own.indices, own.indptr), (own.shape[0], signals.shape[1])
        )
        return replace(
            self,
            training=training,
            member_points=appended(self.member_points, member_points),
            signals=appended(own, signals),
            index=self.index.extended(points),
        )

    def points(self, rows: np.ndarray) -> np.ndarray:
        space = self.placing.space
        return space.points(space.member_points(self.placing.see(rows)[0].positions))

    def votes(self, rows: np.ndarray, leave_out: LeaveOut | None) -> Votes:
        """In pieces that fit in cache, and keep every thread busy."""
        if len(rows) <= _FEWEST_SHARED:
            return self._votes(rows, leave_out)
        n_sums = len(self.placing.space.members) * self.signals.shape[1]
        even = -(-len(rows) // thread_count(self.training.n_jobs))

        def vote(span: slice) -> Votes:
            return self._votes(rows[span], leave_out and LeaveOut(leave_out[0], leave_out[1][span]))

        pieces = spans(len(rows), min(even, _MOST_AT_ONCE, 1 + _SUMS_AT_ONCE // n_sums))
        parts = run_all(vote, pieces, self.training.n_jobs)
        return Votes(*map(np.concatenate, zip(*parts, strict=True)))

    def shares(self, rows: np.ndarray, leave_out: LeaveOut | None) -> Shares:
        """Each entry's mean share of the members' bare votes."""
        for found, queries in self._searched(self.placing.see(rows)[0], leave_out):
            shares = np.zeros(len(found.ids))
            self._smooth(found, queries, *self._room(len(queries)), shares)
            yield found, shares / np.bincount(found.owners, shares)[found.owners]

    def _votes(self, rows: np.ndarray, leave_out: LeaveOut | None) -> Votes:
        (seen, beyond), heads = self.placing.see(rows), self.placing.space.heads
        (sums, doubts), nearest = self._room(len(rows)), np.full(len(rows), np.inf)
        for found, queries in self._searched(seen, leave_out):
            self._smooth(found, queries, sums[found.queries], doubts[found.queries], np.empty(0))
            voted = found.offsets[1:] > found.offsets[:-1]
            nearest[found.queries][voted] = found.distances[found.offsets[:-1][voted]]
        sums, n_families = sums[..., : self.signals.shape[1]], self.placing.n_families
        answers = self.placing.head.answers(sums[:, :, 0], seen.expected, heads)
        if (size := len(heads) // n_families) > 1:
            families = answers.reshape(len(rows), n_families, size, answers.shape[2])
            answers = _mean(families.swapaxes(1, 2))
        later = self.placing.head.targets(sums[:, :, 0])[..., answers.shape[2] :]
        later = _mean(later) if later.shape[2] else later[:, 0]
        means = _mean(sums[:, :, 1]), later, _mean(doubts)
        return Votes(answers, *means, seen.expected, beyond, nearest)

    def _room(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        shape = count, len(self.placing.space.members)
        sums = np.zeros((*shape, 2, padded(self.signals.shape[1])), np.float32)
        return sums, np.zeros(shape, np.float32)

    def _searched(
        self, seen: Seen, leave_out: LeaveOut | None
    ) -> Iterator[tuple[Neighborhoods, np.ndarray]]:
        space = self.placing.space
        points = space.member_points(seen.positions)
        for found in self.index.neighborhoods(space.points(points), self._count, leave_out):
            yield found, points[found.queries]

    @cached_property
    def _count(self) -> int:
        return min(self.placing.shortlist, len(self.training))

    def _smooth(
        self,
        found: Neighborhoods,
        queries: np.ndarray,
        sums: np.ndarray,
        doubts: np.ndarray,
        shares: np.ndarray,
    ) -> None:
        own = found.bundles is self.index.bundles
        firsts, weights, signals = self._own_bundles if own else self._bundled(found.bundles)
        masses = np.zeros(len(found.ids) + LANES, np.float32)
        local_fit.share_places(
            found.offsets,
            found.distances,
            found.sizes,
            found.ids,
            weights,
            self._count,
            TIE,
            masses,
        )
        lines, space = found.ids.astype(np.uint32), self.placing.space
        most = len(lines) if len(queries) == 1 else int(np.diff(found.offsets).max())
        constants = self.training.constants
        close = (
            constants.close_for_classes if self.training.n_classes else constants.close_for_values
        )
        local_fit.smooth(
            self.member_points, queries, Shortlists(found.offsets, firsts[lines], lines, masses),
            signals, *space.kernel_arguments, space.scratch(most, close, self.signals.shape[1]),
            sums, doubts, shares,
        )  # fmt: skip

    @cached_property
    def _own_bundles(self) -> tuple[np.ndarray, np.ndarray, Signals]:
        return self._bundled(self.index.bundles)

    def _bundled(self, bundles: Bundles) -> tuple[np.ndarray, np.ndarray, Signals]:
        """For each bundle of equal rows, one of them, their mean weight and their mean signals."""
        signals, weights = self.signals, self.training.weights
        if bundles.n_sets:
            sums = bundles.totals(sparse.diags_array(weights) @ signals)
            totals = bundles.totals(weights).clip(1e-300)
            signals = sparse.csr_array(sparse.diags_array(1 / totals) @ sums)
            weights = totals / bundles.sizes.clip(1)
        return bundles.first.astype(np.uint32), weights, kernel_signals(signals)


def _mean(values: np.ndarray) -> np.ndarray:
    """Over the second axis, summed in one order whatever the shape of the batch."""
    parts = values.swapaxes(0, 1)
    return sum(parts[1:], parts[0].astype(np.float64)) / len(parts)
