"""What a search returns when ties matter: a ragged list of rows, or bundles of them, per query."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nearkin.kernels.search.duplicates import count_through_kth


class LeaveOut(NamedTuple):
    """A query never meets a training row of its own group."""

    row_groups: np.ndarray
    query_groups: np.ndarray


def ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """`arange(start, start + count)` for each pair, joined."""
    return np.arange(counts.sum()) + np.repeat(starts - np.cumsum(counts) + counts, counts)


def offsets_of(counts: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.add.accumulate(counts, out=offsets[1:])
    return offsets


class _Cells(NamedTuple):
    """A cell is the rows of one set that are in one group."""

    groups: np.ndarray
    keys: np.ndarray  # from the set, and the group's place among `groups`
    of_members: np.ndarray


class Bundles:
    """Numbers for sets of duplicates, so that a large set is never listed row by row.

    Numbers below `n_rows` are single rows. Then come the sets, and last, when groups are left
    out, each set without the rows of one of its groups.
    """

    def __init__(
        self,
        n_rows: int,
        members: np.ndarray,
        offsets: np.ndarray,
        groups: np.ndarray | None = None,
    ) -> None:
        self.n_rows, self.members, self.offsets, self.groups = n_rows, members, offsets, groups
        self.n_sets = len(offsets) - 1
        self.set_sizes = offsets[1:] - offsets[:-1]

    @cached_property
    def _cells(self) -> "_Cells":
        assert self.groups is not None
        groups, ranks = np.unique(self.groups[self.members], return_inverse=True)
        keys = np.repeat(np.arange(self.n_sets), self.set_sizes) * len(self.members) + ranks
        return _Cells(groups, *np.unique(keys, return_inverse=True))

    @classmethod
    def single_rows(cls, n_rows: int) -> "Bundles":
        return cls(n_rows, np.zeros(0, np.int64), np.zeros(1, np.int64))

    def totals(self, values: Any) -> Any:
        """Sum `values`, dense or CSR with a line per training row, over each bundle."""
        if not self.n_sets:
            return values
        ones, shape = np.ones(len(self.members)), (self.n_sets, self.n_rows)
        parts = [values, sparse.csr_array((ones, self.members, self.offsets), shape) @ values]
        if self.groups is not None:
            shape = len(self._cells.keys), self.n_rows
            cells = sparse.csr_array((ones, (self._cells.of_members, self.members)), shape) @ values
            parts.append(parts[1][self._set_of[self.n_sets :]] - cells)
        return sparse.vstack(parts, "csr") if sparse.issparse(values) else np.concatenate(parts)

    @cached_property
    def first(self) -> np.ndarray:
        """For each bundle, a training row with its values."""
        return np.append(np.arange(self.n_rows), self.members[self.offsets[self._set_of]])

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.append(np.ones(self.n_rows, np.int64), self.larger_sizes)

    @cached_property
    def larger_sizes(self) -> np.ndarray:
        """The sizes of the bundles from `n_rows` on."""
        sizes = self.set_sizes[self._set_of]
        if self.groups is not None:
            sizes[self.n_sets :] -= np.bincount(self._cells.of_members)
        return sizes

    @cached_property
    def _set_of(self) -> np.ndarray:
        sets = np.arange(self.n_sets)
        if self.groups is None:
            return sets
        return np.append(sets, self._cells.keys // len(self.members))

    def without(self, sets: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """The bundle that is each set less the rows of the matching group."""
        ranks = np.searchsorted(self._cells.groups, groups).clip(max=len(self._cells.groups) - 1)
        keys = sets * len(self.members) + ranks
        cells = np.searchsorted(self._cells.keys, keys).clip(max=len(self._cells.keys) - 1)
        present = (self._cells.groups[ranks] == groups) & (self._cells.keys[cells] == keys)
        return self.n_rows + np.where(present, self.n_sets + cells, sets)

    def rows_of(self, ids: np.ndarray, limit: int | None) -> tuple[np.ndarray, np.ndarray]:
        """The first `limit` rows of each bundle of duplicates, joined, and how many each has."""
        bundles, places = np.unique(ids - self.n_rows, return_inverse=True)
        sets, sizes = self._set_of[bundles], self.larger_sizes[bundles]
        counts = sizes.clip(max=limit)
        looked_at = counts + self.set_sizes[sets] - sizes
        positions = ranges(self.offsets[sets], looked_at)
        if self.groups is not None:
            kept = self._cells.of_members[positions] != np.repeat(bundles - self.n_sets, looked_at)
            looked_at = np.add.reduceat(kept, offsets_of(looked_at)[:-1], dtype=np.int64)
            positions = positions[kept]
        chosen = ranges(offsets_of(looked_at)[places], counts[places])
        return self.members[positions[chosen]], counts[places]


@dataclass(frozen=True)
class Neighborhoods:
    """The neighbours of the queries in `queries`. Query i has entries `offsets[i]:offsets[i + 1]`.

    An entry is a bundle of `sizes` identical rows. Entries are sorted by distance.
    """

    queries: slice
    offsets: np.ndarray
    distances: np.ndarray
    ids: np.ndarray
    sizes: np.ndarray
    bundles: Bundles

    @property
    def owners(self) -> np.ndarray:
        """Each entry's query, counting from the first of this batch."""
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))

    @property
    def nearest(self) -> np.ndarray:
        """Each query's distance to its nearest entry, or infinity if it has none."""
        starts, has_any = self.offsets[:-1], self.offsets[1:] > self.offsets[:-1]
        nearest = np.full(len(starts), np.inf)
        nearest[has_any] = self.distances[starts[has_any]]
        return nearest

    def listed(self, limit: int | None = None) -> "Neighborhoods":
        """The same with single rows only, at most `limit` of each bundle, by distance then row."""
        bundled = self.ids >= self.bundles.n_rows
        if not bundled.any():
            return self
        counts = np.ones(len(self.ids), np.int64)
        members, counts[bundled] = self.bundles.rows_of(self.ids[bundled], limit)
        rows, distances = np.repeat(self.ids, counts), np.repeat(self.distances, counts)
        rows[np.repeat(bundled, counts)] = members
        owners = np.repeat(self.owners, counts)
        tied = (distances[1:] == distances[:-1]) & (owners[1:] == owners[:-1])
        if (tied & (rows[1:] < rows[:-1])).any():
            rows = rows[np.lexsort((rows, np.cumsum(np.append(True, ~tied))))]
        offsets = offsets_of(counts)[self.offsets]
        return replace(
            self, offsets=offsets, distances=distances, ids=rows, sizes=np.ones_like(rows)
        )

    def trimmed(self, k: int) -> "Neighborhoods":
        """Only the entries that hold the k nearest rows, or tie with the k-th."""
        counts, starts = np.empty(len(self.offsets) - 1, np.int64), self.offsets[:-1]
        count_through_kth(self.offsets, self.distances, self.sizes, k, counts)
        offsets = offsets_of(counts)
        if offsets[-1] == len(self.ids):
            return self
        return replace(self.take(ranges(starts, counts), offsets), queries=self.queries)

    def take(self, entries: np.ndarray, offsets: np.ndarray) -> "Neighborhoods":
        """Some entries, which `offsets` divide among queries that are counted from 0."""
        parts = self.distances[entries], self.ids[entries], self.sizes[entries]
        return Neighborhoods(slice(0, len(offsets) - 1), offsets, *parts, self.bundles)

    def as_own_rows(self) -> "Neighborhoods":
        """For a vote whose target matrix has a line for each entry."""
        count = len(self.ids)
        return replace(self, ids=np.arange(count), bundles=Bundles.single_rows(count))
