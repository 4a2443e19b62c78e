"""What the shards find for a block of queries, and how their findings become one."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from dask.sizeof import sizeof
from scipy import sparse

from nearkin.search import Bundles, Neighborhoods
from nearkin.search.neighborhoods import offsets_of


@dataclass(frozen=True)
class _Entries:
    """Entries for `count` queries, sorted by their query (`owners`) and then by distance."""

    count: int
    owners: np.ndarray
    distances: np.ndarray

    @property
    def offsets(self) -> np.ndarray:
        return offsets_of(np.bincount(self.owners, minlength=self.count))

    def __sizeof__(self) -> int:
        return sum(map(sizeof, vars(self).values()))

    def take(self, picks: np.ndarray) -> Any:
        parts = {name: part[picks] for name, part in vars(self).items() if name != "count"}
        return replace(self, **parts)


@dataclass(frozen=True)
class Hits(_Entries):
    """Training rows, by their numbers in the whole table."""

    rows: np.ndarray

    def without_own(self, start: int | None) -> "Hits":
        """Where the queries are the training rows from `start` on, each without itself."""
        return self if start is None else self.take(self.rows != start + self.owners)


@dataclass(frozen=True)
class PooledVotes(_Entries):
    """Votes without their rows: each entry sums the target matrix over `sizes` rows."""

    sizes: np.ndarray
    matrix: sparse.csr_array

    @classmethod
    def empty(cls, count: int, width: int) -> "PooledVotes":
        none = np.empty(0, np.int64)
        return cls(count, none, np.empty(0), none, sparse.csr_array((0, width)))

    def by_distance(self) -> "PooledVotes":
        """One entry for all the rows at one distance, so that a million ties travel as one."""
        opens = np.ones(len(self.owners) + 1, bool)
        opens[1:-1] = (np.diff(self.owners) != 0) | (np.diff(self.distances) != 0)
        if opens.all():
            return self
        bounds, count = np.flatnonzero(opens), len(self.owners)
        pools = sparse.csr_array((np.ones(count, np.int64), np.arange(count), bounds))
        leaders = self.take(bounds[:-1])
        return replace(leaders, sizes=pools @ self.sizes, matrix=pools @ self.matrix)

    def neighborhoods(self) -> Neighborhoods:
        """The entries as the vote takes them, each being the row of `matrix` with its number."""
        ids, bundles = np.arange(len(self.owners)), Bundles.single_rows(len(self.owners))
        # Arrays that came over the network are read-only, for which the vote would compile again.
        distances, sizes = self.distances.copy(), self.sizes.copy()
        return Neighborhoods(slice(0, self.count), self.offsets, distances, ids, sizes, bundles)


def merge_hits(*parts: Hits, k: int | None) -> Hits:
    """Each query's first k rows by distance and then number; with no k, all of them."""
    hits = Hits(parts[0].count, *_joined(parts, "owners", "distances", "rows"))
    hits = hits.take(np.lexsort((hits.rows, hits.distances, hits.owners)))
    if k is None:
        return hits
    return hits.take(np.arange(len(hits.rows)) - hits.offsets[hits.owners] < k)


def merge_votes(*parts: PooledVotes, k: int) -> PooledVotes:
    """The entries that hold each query's k nearest rows, or tie with the k-th.

    A shard's k-th distance is never below that of all the rows, so every such entry is here.
    """
    matrix = sparse.vstack([part.matrix for part in parts], "csr")
    owners, distances, sizes = _joined(parts, "owners", "distances", "sizes")
    votes = PooledVotes(parts[0].count, owners, distances, sizes, matrix)
    if not len(votes.owners):
        return votes
    votes = votes.take(np.lexsort((votes.distances, votes.owners)))
    return votes.take(votes.neighborhoods().trimmed(k).ids).by_distance()


def _joined(parts: tuple[_Entries, ...], *names: str) -> tuple[Any, ...]:
    return tuple(np.concatenate([getattr(part, name) for part in parts]) for name in names)
