"""Find large sets of duplicates, so that the search meets each set once.

This is for speed alone: rows that are not gathered still tie, and are listed one by one.
"""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from nearkin.core.threads import run_spans
from nearkin.kernels.search.duplicates import Sets
from nearkin.search.neighborhoods import Bundles, Neighborhoods, offsets_of
from nearkin.search.sampling import scattered

SMALLEST_SET = 32
_SAMPLE = 1024


@dataclass(frozen=True)
class Duplicates:
    """The engine searches only the first row of each set, which stands for all of it."""

    bundles: Bundles
    ids: np.ndarray  # for each row that is searched, its number, or ~n if it stands for set n

    def searched(self, rows: np.ndarray, of_sets: np.ndarray | None = None) -> np.ndarray:
        """The lines of `rows` that are searched. A set's is its first row's, or from `of_sets`."""
        leaders, stands = self.bundles.members[self.bundles.offsets[:-1]], self.ids < 0
        lines, sets = rows[self.ids], ~self.ids[stands]
        lines[stands] = (rows[leaders] if of_sets is None else of_sets)[sets]
        return lines

    def leaving_out(self, groups: np.ndarray, unused_group: int) -> tuple[Bundles, np.ndarray]:
        """The bundles and each searched row's group. A set has one only if all its rows agree."""
        plain = self.bundles
        own, starts = groups[plain.members], plain.offsets[:-1]
        mixed = np.minimum.reduceat(own, starts) != np.maximum.reduceat(own, starts)
        searched = self.searched(groups, np.where(mixed, unused_group, own[starts]))
        return Bundles(plain.n_rows, plain.members, plain.offsets, groups), searched

    def sets(self, groups: np.ndarray | None) -> Sets:
        """As `list_nearest` takes them, given the groups of all rows if any are left out."""
        members = self.bundles.members
        own = members[:0] if groups is None else groups[members]
        ends = np.append(np.flatnonzero(own[1:] != own[:-1]) + 1, len(own))
        changes = np.repeat(ends, np.diff(ends, prepend=0))
        return Sets(self.ids, self.bundles.offsets, members, own, changes)

    def restore(
        self, found: Neighborhoods, query_groups: np.ndarray, k: int | None
    ) -> Neighborhoods:
        """Turn positions among the searched rows into bundles, and drop the entries past k."""
        bundles, ids = found.bundles, self.ids[found.ids]
        found, bundled = replace(found, ids=ids), np.flatnonzero(ids < 0)
        if not len(bundled):
            return found
        if bundles.groups is None:
            ids[bundled] = bundles.n_rows + ~ids[bundled]
        else:
            owners = np.searchsorted(found.offsets, bundled, "right") - 1
            ids[bundled] = bundles.without(~ids[bundled], query_groups[found.queries][owners])
        found.sizes[bundled] = bundles.larger_sizes[ids[bundled] - bundles.n_rows]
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
    if not large.any():
        return None
    bundles = Bundles(count, order[np.repeat(large, sizes)], offsets_of(sizes[large]))
    ids, searched, leaders = np.arange(count), np.ones(count, bool), order[starts][large]
    searched[bundles.members], searched[leaders] = False, True
    ids[leaders] = ~np.arange(len(leaders))
    return Duplicates(bundles, ids[searched])


@lru_cache(8)
def _mixers(count: int) -> np.ndarray:
    return np.random.default_rng(0).integers(2**64, size=count, dtype=np.uint64)
