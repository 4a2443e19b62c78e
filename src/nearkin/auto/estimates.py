"""What the plain model and the learned one both do, and what they answer with."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse

from nearkin.auto.training_set import TrainingSet
from nearkin.search import Index, LeaveOut, Neighborhoods

Shares = Iterator[tuple[Neighborhoods, np.ndarray]]


class Estimates(NamedTuple):
    """A line per query. A query with no voter has the prior, and is infinitely far."""

    values: np.ndarray  # (queries, classes) probabilities, or (queries, 1) in standard units
    votes: np.ndarray  # the same before any adjustment: the shares times the voters' targets
    spreads: np.ndarray  # the standard deviation of the voters' targets
    doubts: np.ndarray  # the likely error according to the adjustment; 0 without one
    nearest: np.ndarray  # the distance to the nearest row

    @classmethod
    def joined(cls, parts: Sequence["Estimates"]) -> "Estimates":
        """The lines of all the parts, in turn."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, positions: np.ndarray | slice) -> "Estimates":
        """The lines of some of the queries."""
        return Estimates(*(part[positions] for part in self))


class Voters(Protocol):
    """Stored rows under a fixed metric. Rows are encoded, and positions are in the training set."""

    @property
    def training(self) -> TrainingSet:
        """The stored rows."""

    @property
    def index(self) -> Index:
        """The one search."""

    @property
    def axis_shares(self) -> np.ndarray:
        """(axes, coordinates): the part of each axis that each coordinate supplies."""

    def points(self, rows: np.ndarray) -> np.ndarray:
        """The rows as `index` takes them."""

    def estimate(self, rows: np.ndarray, leave_out: LeaveOut | None = None) -> Estimates:
        """The answers for new rows, in arrays that the caller may change."""

    def shares(self, rows: np.ndarray) -> Shares:
        """Batches of neighbours, with each entry's share of its query's vote."""

    def estimate_training(self, positions: np.ndarray) -> Estimates:
        """The answers for stored rows, in which their groups and their own targets have no part."""

    def shares_training(self, positions: np.ndarray) -> Shares:
        """The shares behind `estimate_training`."""

    def extended(
        self, rows: np.ndarray, targets: np.ndarray, weights: np.ndarray, groups: np.ndarray
    ) -> "Voters":
        """With more rows after the stored ones, which may hold new levels and classes."""


def weighted_sums(
    found: Neighborhoods, weights: np.ndarray, matrix: sparse.csr_array
) -> np.ndarray:
    """For each query, the sum over its entries of their weight times their rows' mean line."""
    totals = found.bundles.totals(matrix)
    shape = len(found.offsets) - 1, totals.shape[0]
    entries = sparse.csr_array((weights / found.sizes, found.ids, found.offsets), shape)
    return entries @ totals.toarray() if totals.shape[1] == 1 else (entries @ totals).toarray()
