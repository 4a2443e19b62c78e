"""Find large sets of duplicates, so that the search meets each set once.

This is for speed alone: rows that are not gathered still tie, and are listed one by one.
"""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from nearkin.core.threads import run_spans
from nearkin.kernels.search.collector import Found
from nearkin.kernels.search.duplicates import list_nearest
from nearkin.search.neighborhoods import Bundles, Neighborhoods, offsets_of
from nearkin.search.sampling import scattered

SMALLEST_SET = 32
_SAMPLE = 1024


class Duplicates:
    """The engine searches the rows in `searched`; a set's first row stands for all of it."""

    def __init__(self, n_rows: int, members: np.ndarray, sizes: np.ndarray) -> None:
        self.bundles = Bundles(n_rows, members, offsets_of(sizes))
        ids = np.arange(n_rows)
        ids[members] = -1
        self.leaders = members[self.bundles.offsets[:-1]]
        ids[self.leaders] = n_rows + np.arange(len(sizes))
        self.searched = np.flatnonzero(ids >= 0)
        self.ids = ids[self.searched]

    def leaving_out(self, groups: np.ndarray, unused_group: int) -> tuple[Bundles, np.ndarray]:
        """The bundles and each searched row's group. A set has one only if all its rows agree."""
        plain = self.bundles
        own, starts = groups[plain.members], plain.offsets[:-1]
        mixed = np.minimum.reduceat(own, starts) != np.maximum.reduceat(own, starts)
        standing = groups.copy()
        standing[self.leaders[mixed]] = unused_group
        return Bundles(plain.n_rows, plain.members, plain.offsets, groups), standing[self.searched]

    def first_rows(self, found: Found, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The k nearest rows, from the k nearest that were searched with none left out."""
        shape, bundles = (len(found.rows), k), self.bundles
        distances, rows = np.empty(shape), np.empty(shape, np.int64)
        sets = self.ids, bundles.n_rows, bundles.offsets, bundles.members
        list_nearest(found.distances, found.rows, *sets, distances, rows)
        return distances, rows

    def restore(
        self, found: Neighborhoods, query_groups: np.ndarray, k: int | None
    ) -> Neighborhoods:
        """Turn positions among the searched rows into bundles, and drop the entries past k."""
        bundles, ids = found.bundles, self.ids[found.ids]
        bundled = ids >= bundles.n_rows
        if not bundled.any():
            return replace(found, ids=ids)
        if bundles.groups is not None:
            groups = query_groups[found.queries][found.owners[bundled]]
            ids[bundled] = bundles.without(ids[bundled] - bundles.n_rows, groups)
        found = replace(found, ids=ids, sizes=bundles.sizes[ids])
        return found if k is None else found.trimmed(k)


def find_duplicates(points: np.ndarray, n_jobs: int | None) -> Duplicates | None:
    """None unless a sample shows a large set, so that ordinary data pays almost nothing."""
    count = len(points)
    if count < SMALLEST_SET:
        return None
    words: np.ndarray = points.view(np.uint8 if points.itemsize == 1 else np.uint32)
    mixers = _mixers(words.shape[1])
    sample = np.sort(words.take(scattered(count, min(_SAMPLE, 64 + count // 64)), axis=0) @ mixers)
    # Each row's typical number of duplicates is what a query near it would have to go through.
    pairs = (np.arange(len(sample)) - np.searchsorted(sample, sample)).sum()
    if pairs < 3 or 2 * pairs * count < SMALLEST_SET * len(sample) ** 2:
        return None
    hashes = np.concatenate(run_spans(lambda span: words[span] @ mixers, words.shape, n_jobs))
    low = np.uint64((1 << count.bit_length()) - 1)  # room for the row, so one plain sort is stable
    keys = np.sort(hashes & ~low | np.arange(count, dtype=np.uint64))
    order = (keys & low).astype(np.int64)
    starts = np.append(True, (keys[1:] ^ keys[:-1]) > low)

    def confirm(span: slice) -> None:
        rows = words.take(order[span.start : span.stop + 1], axis=0)
        starts[span.start + 1 : span.stop + 1] |= (rows[:-1] != rows[1:]).any(axis=1)

    run_spans(confirm, words.shape, n_jobs)
    sizes = np.diff(np.flatnonzero(starts), append=count)
    large = sizes >= SMALLEST_SET
    return Duplicates(count, order[np.repeat(large, sizes)], sizes[large]) if large.any() else None


@lru_cache(8)
def _mixers(count: int) -> np.ndarray:
    return np.random.default_rng(0).integers(2**64, size=count, dtype=np.uint64)
