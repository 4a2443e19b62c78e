"""Ask a model's searches about some rows, and add up their answers."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from nearkin.auto.estimates import Estimates, weighted_sums
from nearkin.auto.training_set import TrainingSet
from nearkin.search import Neighborhoods

_HEDGE = 0.02


class Ballot(NamedTuple):
    """One search's answer for a batch of queries."""

    weight: float  # of this search among the model's
    found: Neighborhoods
    shares: np.ndarray  # of the vote, per entry
    estimates: np.ndarray  # per query, with any correction
    doubts: np.ndarray | float = 0.0  # per query, the likely error according to the correction


@dataclass(frozen=True, eq=False)
class Poll:
    """Per query: the estimate, the bare vote, the voters' mean squared mark, and the doubt."""

    estimates: np.ndarray
    votes: np.ndarray
    squares: np.ndarray
    doubts: np.ndarray

    @classmethod
    def blank(cls, count: int, training: TrainingSet) -> "Poll":
        estimates, votes = np.zeros((2, count, len(training.prior)))
        return cls(estimates, votes, np.zeros(count), np.zeros(count))

    @classmethod
    def take(cls, ballots: Iterable[Ballot], count: int, training: TrainingSet) -> "Poll":
        """Add up the ballots for `count` queries. A query with no voter gets the prior."""
        poll = cls.blank(count, training)
        ones = sparse.csr_array(np.ones((len(training.prior), 1)))
        for weight, found, shares, estimates, doubts in ballots:
            votes = weighted_sums(found, shares, training.target_matrix)
            squares = weighted_sums(found, shares, training.target_matrix.power(2) @ ones)[:, 0]
            part = cls(estimates, votes, squares, np.full(len(votes), doubts))
            part.abstain(np.diff(found.offsets) == 0, training)
            poll.add(found.queries, part, weight)
        return poll

    def abstain(self, queries: np.ndarray, training: TrainingSet) -> None:
        """Answer the marked queries as if all the training rows had voted alike."""
        self.estimates[queries] = self.votes[queries] = training.prior
        self.squares[queries], self.doubts[queries] = 1.0, 1.0  # marks are in standard units

    def hedge(self, training: TrainingSet) -> None:
        """Keep a little of the bare vote, so that a correction never rules out a voter's class."""
        if training.n_classes:
            self.estimates[:] += _HEDGE * (self.votes - self.estimates)

    def add(self, queries: slice | np.ndarray, other: "Poll", weight: float = 1.0) -> None:
        self.estimates[queries] += weight * other.estimates
        self.votes[queries] += weight * other.votes
        self.squares[queries] += weight * other.squares
        self.doubts[queries] += weight * other.doubts

    @property
    def spreads(self) -> np.ndarray:
        """The standard deviation of each query's voters' marks."""
        return np.sqrt((self.squares - np.square(self.votes).sum(axis=1)).clip(min=0))

    def final(self, nearest: np.ndarray) -> Estimates:
        return Estimates(self.estimates, self.votes, self.spreads, self.doubts, nearest)


def bounded(training: TrainingSet, estimates: np.ndarray) -> np.ndarray:
    """The nearest valid probabilities, or values held within the range of the targets."""
    if not training.n_classes:
        return estimates.clip(training.target_matrix.data.min(), training.target_matrix.data.max())
    tops = np.sort(estimates, axis=1)[:, ::-1].cumsum(axis=1)
    excess = ((tops - 1) / np.arange(1, training.n_classes + 1)).max(axis=1, keepdims=True)
    return (estimates - excess).clip(0, 1)


def row_shares(ballots: Iterable[Ballot], count: int, n_rows: int) -> sparse.csr_array:
    """Each training row's share of each of `count` queries' votes, over all the searches."""
    total = sparse.csr_array((count, n_rows))
    for weight, found, shares, *_ in ballots:
        rows, crowded = np.repeat(found.ids, found.sizes), found.ids >= n_rows
        if crowded.any():
            rows[rows >= n_rows] = found.bundles.rows_of(found.ids[crowded], None)[0]
        queries = np.repeat(found.owners + found.queries.start, found.sizes)
        each = np.repeat(weight * shares / found.sizes, found.sizes)
        total += sparse.csr_array((each, (queries, rows)), total.shape)
    return total
