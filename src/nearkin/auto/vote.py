"""Stage 4: the local vote and fit.

One exact search under the mean metric gives each query a *shortlist* of its nearest stored rows.
Each member then takes a softmax vote of those rows by its own distance, and corrects it by kernel
ridge regression on the closest of them. `kernels/learning/local_fit.py` has the formulas.
"""

import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from nearkin.auto.estimates import Votes, concatenate
from nearkin.auto.gam.features import FeatureRows
from nearkin.auto.heads import Head, head_for
from nearkin.auto.metric.embedding import MeanMetric
from nearkin.auto.metric.inputs import Inputs
from nearkin.auto.metric.nca import kernel_signals
from nearkin.auto.training_set import Shares, TrainingSet
from nearkin.core.arrays import appended
from nearkin.core.threads import run_all, spans, thread_count
from nearkin.kernels.learning import local_fit
from nearkin.kernels.learning.float_lanes import LANES, aligned_zeros, padded
from nearkin.kernels.learning.local_fit import Scratch, Shortlists, Signals
from nearkin.search import TIE, Bundles, Index, LeaveOut, Neighborhoods
from nearkin.table.encoded import Encoded

_FEWEST_SHARED, _MOST_AT_ONCE, _SUMS_AT_ONCE = 32, 1024, 1 << 21  # queries, queries, numbers
_EMBEDDED_AT_ONCE = 8192
_LEAST_ROOM = 1024  # neighbours, so that ties seldom call for more
_per_thread = threading.local()


class Embedded(NamedTuple):
    """Some rows after the additive model and the metric."""

    member_points: np.ndarray  # (rows, members, axes)
    expected: np.ndarray  # the estimates of the additive model alone
    extrapolated: np.ndarray  # (rows, 1): what numbers past their training range add to a value


@dataclass(frozen=True, eq=False)
class Committee:
    """The members that answer together, with the inputs that were fitted without `fold`."""

    inputs: Inputs
    fold: int
    metric: MeanMetric
    n_families: int
    shortlist: int
    n_close: int  # the neighbours in each kernel ridge fit

    @cached_property
    def head(self) -> Head:
        return head_for(self.inputs.gam.link)

    def embed(
        self, rows: Encoded, features: FeatureRows | None = None, out: np.ndarray | None = None
    ) -> Embedded:
        """Take rows through stages 2 and 3. Pass their `features` if those have been read."""
        gam = self.inputs.gam
        positions, expected = self.inputs.read(features or gam.features.read(rows), self.fold)
        extrapolated = gam.link.along_tangent(expected, gam.extrapolation.rises(rows.matrix))
        return Embedded(self.metric.member_points(positions, out), expected, extrapolated)

    def points(self, rows: Encoded) -> np.ndarray:
        """The rows under the mean metric."""
        return self.metric.points(self.embed(rows).member_points)

    def answers(self, corrected: np.ndarray, expected: np.ndarray) -> np.ndarray:
        """Each family's mean answer, from each member's corrected vote."""
        answers = self.head.answers(corrected, expected, self._head_weights)
        count, n_members, n_outputs = answers.shape
        if n_members == self.n_families:
            return answers
        families = answers.reshape(count, self.n_families, n_members // self.n_families, n_outputs)
        return _mean(families.swapaxes(1, 2))

    @cached_property
    def kernel_arguments(self) -> tuple[np.ndarray, np.ndarray, int]:
        """The members' weights and settings, and the most axes that any has."""
        members, width = self.metric.members, self.metric.width
        weights = np.array([member.kernel_weights(width) for member in members])
        settings = np.array([member.settings for member in members])
        return weights, settings, max(member.n_axes for member in members)

    @cached_property
    def _head_weights(self) -> np.ndarray:
        return np.array([member.head for member in self.metric.members])


@dataclass(frozen=True, eq=False)
class LocalVote:
    """The stored rows as one committee embeds them, ready to vote on queries."""

    committee: Committee
    training: TrainingSet
    member_points: np.ndarray
    signals: sparse.csr_array  # (rows, signals): what each row votes with
    index: Index

    @classmethod
    def of(
        cls, committee: Committee, training: TrainingSet, features: FeatureRows | None = None
    ) -> Self:
        """Embed and index the rows. Pass their `features` if those have been read."""
        member_points, points, signals = _stored(committee, training, features)
        index = committee.metric.index(points, *training.hardware)
        return cls(committee, training, member_points, signals, index)

    def extended(self, training: TrainingSet) -> Self:
        """Over a training set that begins with its own rows."""
        added = training.take(np.arange(len(self.training), len(training)))
        member_points, points, signals = _stored(self.committee, added)
        own = self.signals  # which a new class widens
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

    def votes(self, rows: Encoded, leave_out: LeaveOut | None) -> Votes:
        """The votes on some queries, in pieces that fit in cache and keep every thread busy."""
        if len(rows) <= _FEWEST_SHARED:
            return self._votes(rows, leave_out)
        n_sums = self.member_points.shape[1] * self.signals.shape[1]
        even = -(-len(rows) // thread_count(self.training.n_jobs))

        def vote(span: slice) -> Votes:
            return self._votes(rows[span], leave_out and LeaveOut(leave_out[0], leave_out[1][span]))

        pieces = spans(len(rows), min(even, _MOST_AT_ONCE, 1 + _SUMS_AT_ONCE // n_sums))
        return concatenate(run_all(vote, pieces, self.training.n_jobs))

    def shares(self, rows: Encoded, leave_out: LeaveOut | None) -> Shares:
        """Each neighbour's mean share of the members' bare votes."""
        queries = self.committee.embed(rows).member_points
        for found in self._shortlists(queries, leave_out):
            own, shares = queries[found.queries], np.zeros(len(found.ids))
            self._vote_and_fit(found, own, *self._zeros(len(own)), shares)
            yield found, shares / np.bincount(found.owners, shares)[found.owners]

    def _votes(self, rows: Encoded, leave_out: LeaveOut | None) -> Votes:
        committee = self.committee
        queries, expected, extrapolated = committee.embed(rows)
        (sums, variances), nearest = self._zeros(len(rows)), np.empty(len(rows))
        for found in self._shortlists(queries, leave_out):
            span = found.queries
            self._vote_and_fit(found, queries[span], sums[span], variances[span], np.empty(0))
            nearest[span] = found.nearest
        sums = sums[..., : self.signals.shape[1]]
        corrected, bare = sums[:, :, 0], sums[:, :, 1]
        answers = committee.answers(corrected, expected)
        new = committee.head.targets(corrected)[..., answers.shape[2] :]
        new = _mean(new) if new.shape[2] else new[:, 0]
        return Votes(answers, _mean(bare), new, _mean(variances), expected, extrapolated, nearest)

    def _shortlists(
        self, queries: np.ndarray, leave_out: LeaveOut | None
    ) -> Iterator[Neighborhoods]:
        return self.index.neighborhoods(self.committee.metric.points(queries), self._k, leave_out)

    def _vote_and_fit(
        self,
        found: Neighborhoods,
        queries: np.ndarray,
        sums: np.ndarray,
        variances: np.ndarray,
        shares: np.ndarray,
    ) -> None:
        """Run the kernel, which fills in the last three arrays."""
        is_own = found.bundles is self.index.bundles
        firsts, weights, signals = self._own_bundles if is_own else self._bundled(found.bundles)
        masses = np.zeros(len(found.ids) + LANES, np.float32)
        local_fit.share_places(
            found.offsets, found.distances, found.sizes, found.ids, weights, self._k, TIE, masses
        )
        lines, committee = found.ids.astype(np.uint32), self.committee
        longest = len(lines) if len(queries) == 1 else int(np.diff(found.offsets).max())
        scratch = _scratch(
            longest, committee.n_close, committee.metric.width, self.signals.shape[1]
        )
        local_fit.smooth(
            self.member_points, queries, Shortlists(found.offsets, firsts[lines], lines, masses),
            signals, *committee.kernel_arguments, scratch, sums, variances, shares,
        )  # fmt: skip

    def _zeros(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Room for each member's corrected and bare votes, and for its predictive variance."""
        shape = count, self.member_points.shape[1]
        sums = np.zeros((*shape, 2, padded(self.signals.shape[1])), np.float32)
        return sums, np.zeros(shape, np.float32)

    @cached_property
    def _k(self) -> int:
        return min(self.committee.shortlist, len(self.training))

    @cached_property
    def _own_bundles(self) -> tuple[np.ndarray, np.ndarray, Signals]:
        return self._bundled(self.index.bundles)

    def _bundled(self, bundles: Bundles) -> tuple[np.ndarray, np.ndarray, Signals]:
        """For each bundle of equal rows: one of them, their mean weight and their mean signals."""
        signals, weights = self.signals, self.training.weights
        if bundles.n_sets:
            sums = bundles.totals(sparse.diags_array(weights) @ signals)
            totals = bundles.totals(weights).clip(1e-300)
            signals = sparse.csr_array(sparse.diags_array(1 / totals) @ sums)
            weights = totals / bundles.sizes.clip(1)
        return bundles.first.astype(np.uint32), weights, kernel_signals(signals)


def _stored(
    committee: Committee, training: TrainingSet, features: FeatureRows | None = None
) -> tuple[np.ndarray, np.ndarray, sparse.csr_array]:
    """Training rows in the members' spaces and under the mean metric, and their signals."""
    metric, head = committee.metric, committee.head
    member_points = aligned_zeros(len(training), len(metric.members), metric.width)

    def embed(span: slice) -> tuple[np.ndarray, ...]:
        own = features and features.take(span)
        embedded = committee.embed(training.encoded[span], own, member_points[span])
        return metric.points(embedded.member_points), embedded.expected, embedded.extrapolated

    parts = run_all(embed, spans(len(training), _EMBEDDED_AT_ONCE), training.n_jobs)
    points, expected, extrapolated = map(np.concatenate, zip(*parts, strict=True))
    truth = head.link.truth(training.standard_targets)
    signals = head.signals(truth, expected, extrapolated, training.task.n_outputs)
    return member_points, points, signals


def _scratch(n_neighbors: int, n_close: int, width: int, n_signals: int) -> Scratch:
    """This thread's work arrays. They are kept, or a single query would wait for them."""
    shape = padded(max(n_neighbors, _LEAST_ROOM)), n_close, width, n_signals
    if getattr(_per_thread, "shape", None) != shape:
        _per_thread.shape, _per_thread.scratch = shape, Scratch.of(1, *shape)
    return _per_thread.scratch


def _mean(values: np.ndarray) -> np.ndarray:
    """Over the second axis, summed in one order whatever the shape of the batch."""
    parts = values.swapaxes(0, 1)
    return sum(parts[1:], parts[0].astype(np.float64)) / len(parts)
