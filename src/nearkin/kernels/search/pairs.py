"""Score each pair of a table's rows once, and give every row a list of those that may be near it.

Rows are known here by their *positions* in an order of falling limits. A row then needs to meet
only the later ones: whatever is within their limits is within its own.
"""

import numpy as np

from nearkin.kernels.jit.compiling import kernel, subroutine
from nearkin.kernels.jit.intrinsics import address, call
from nearkin.kernels.search.collector import Collector, open_slot
from nearkin.kernels.search.ranker import Ranker, key_of, update_limit
from nearkin.kernels.search.scan import Walk, fetch_lines


@kernel(_nrt=False)
def find_limits(collector: Collector, ranker: Ranker, limits: np.ndarray, keys: np.ndarray) -> None:
    """Each query's limit at its reach, as a score and as a key."""
    for query in range(limits.size):
        open_slot(collector, 0, query)
        update_limit(collector, ranker, 0)
        limits[query] = collector.slots[0].limit
        keys[query] = key_of(collector.slots[0].limit, ranker.bound.largest_score)


@kernel(_nrt=False)
def sift_later_rows(
    walk: Walk, packed: np.ndarray, first: int, slots: np.ndarray,
    limits: np.ndarray, most_keys: np.ndarray, keys: np.ndarray, rows: np.ndarray,
) -> bool:  # fmt: skip
    """Fill a line of `keys` and `rows` for each query, which are the positions from `first` on.

    A slot has its query's limit, and gets its count. A query that fills its line has `spilled`: it
    keeps only what later rows need for their lists. Returns false if even that is too much.
    """
    count, capacity = keys.shape
    source = walk.layout, walk.constants, walk.data
    fetched = walk.block * walk.panel_bytes // 64 // (count // walk.together) + 1
    for start in range(first // walk.rows_each, walk.n_panels, walk.block):
        last = start + walk.block if start + walk.block < walk.n_panels else walk.n_panels
        ahead = walk.data + last * walk.panel_bytes
        for query in range(0, count, walk.together):
            ahead = fetch_lines(ahead, fetched)
            tile = address(packed, query * packed.shape[1]), address(slots, query)
            lists = address(keys, query * capacity), address(rows, query * capacity), capacity
            panel = start
            while panel < last:
                panel = call(walk.sift, (*source, panel, last, *tile, *lists))
                for each in range(query, query + walk.together):
                    slot = slots[each]
                    if slot.waiting + walk.rows_each > capacity:
                        slot.waiting = _needed_by_others(
                            keys[each], rows[each], slot.waiting, most_keys
                        )
                        slot.limit = limits[min(panel * walk.rows_each, limits.size - 1)]
                        slot.spilled = 1
                        if 2 * slot.waiting > capacity:
                            return False
    return True


@subroutine(_nrt=False)
def _needed_by_others(keys: np.ndarray, rows: np.ndarray, count: int, most_keys: np.ndarray) -> int:
    """Keep the entries that are within their own rows' limits. Returns how many."""
    kept = 0
    for entry in range(count):
        if rows[entry] < most_keys.size and keys[entry] <= most_keys[rows[entry]]:
            keys[kept], rows[kept], kept = keys[entry], rows[entry], kept + 1
    return kept


@kernel(_nrt=False)
def share_pairs(
    first: int, counts: np.ndarray, keys: np.ndarray, rows: np.ndarray, order: np.ndarray,
    most_keys: np.ndarray, ends: np.ndarray, listed_keys: np.ndarray, listed_rows: np.ndarray,
) -> None:  # fmt: skip
    """Give the pairs that some positions found to both of their rows, each if within its limit.

    Each position's list is filled from its item of `ends`, which moves on. With empty lists, that
    only counts.
    """
    entry = 0
    for own in range(first, first + counts.size):
        for _ in range(counts[own - first]):
            key, other = keys[entry], rows[entry]
            entry += 1
            if own <= other < order.size:  # the rest is padding, or has been met from its own side
                if listed_rows.size:
                    listed_keys[ends[own]], listed_rows[ends[own]] = key, order[other]
                ends[own] += 1
                if other > own and key <= most_keys[other]:
                    if listed_rows.size:
                        listed_keys[ends[other]], listed_rows[ends[other]] = key, order[own]
                    ends[other] += 1
