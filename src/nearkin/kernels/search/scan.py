"""Take queries through every panel of packed rows."""

from typing import NamedTuple

import numpy as np

from nearkin.kernels.jit.compiling import kernel, subroutine
from nearkin.kernels.jit.intrinsics import (
    address,
    by_reference,
    call,
    few_turns,
    prefetch,
    start_of,
)
from nearkin.kernels.search.collector import Collector, close_slot, open_slot
from nearkin.kernels.search.ranker import Ranker, settle, settle_waiting, update_limit


class Walk(NamedTuple):
    """Packed rows, the generated code that reads them, and the order to read them in.

    Blocks of panels are taken `stride` apart, so that sorted rows tighten the limits as shuffled
    ones do. The owner keeps the addresses alive.
    """

    score: int
    sift: int
    together: int  # the queries that the code takes at once
    layout: int
    constants: int
    data: int
    n_panels: int
    rows_each: int
    panel_bytes: int
    block: int
    stride: int
    opening: int  # the blocks that are scored in full


@subroutine
def _block(turn: int, stride: int, block: int, n_panels: int) -> tuple[int, int]:
    first = turn * stride % ((n_panels + block - 1) // block) * block
    return first, first + block if first + block < n_panels else n_panels


@subroutine(inline="always")
def fetch_lines(first: int, count: int) -> int:
    """Prefetch `count` cache lines from the address `first`. Returns the address after them."""
    for line in range(count):
        few_turns()
        prefetch(first, 64 * line)
    return first + 64 * count


@kernel(_nrt=False)
def scan(
    walk: Walk, packed: np.ndarray, collector: Collector, ranker: Ranker,
    keys: np.ndarray, rows: np.ndarray,
) -> None:  # fmt: skip
    """Open with the first few blocks, then pass all queries over each other one while it is cached.

    With no limit yet, most rows would be candidates. So the opening writes down every row's key, in
    `keys`, and picks the best of them in one go. After that a candidate is rare.
    """
    collecting, ranking = by_reference(collector), by_reference(ranker)
    count, blocks = packed.shape[0], (walk.n_panels + walk.block - 1) // walk.block
    full, source = ranker.capacity - walk.rows_each, (walk.layout, walk.constants, walk.data)
    may_wait = full // 2 if walk.opening < blocks else 0
    for query in range(0, count, walk.together):
        words, scored = address(packed, query * packed.shape[1]), 0
        for turn in range(walk.opening):
            first, last = _block(turn, walk.stride, walk.block, walk.n_panels)
            call(walk.score, (*source, first, last, words, address(keys, scored), keys.shape[1]))
            size = (last - first) * walk.rows_each
            for row in range(0 if query else size):
                start_of(rows, scored)[row] = first * walk.rows_each + row
            scored += size
        for each in range(query, query + walk.together):
            open_slot(collector, each, each)
            update_limit(collector, ranker, each)
            own = start_of(keys, (each - query) * keys.shape[1])
            settle(collecting, ranking, each, own, start_of(rows, 0), scored, may_wait)
    tiles = count // walk.together  # each fetches its share of the next block
    fetched = walk.block * walk.panel_bytes // 64 // tiles + 1 if tiles > 1 else 0
    for turn in range(walk.opening, blocks):
        first, last = _block(turn, walk.stride, walk.block, walk.n_panels)
        following = _block(turn + 1, walk.stride, walk.block, walk.n_panels)[0]
        ahead = walk.data + following * walk.panel_bytes
        for query in range(0, count, walk.together):
            ahead = fetch_lines(ahead, fetched)
            panel, line = first, query * ranker.capacity
            tile = (address(packed, query * packed.shape[1]), address(collector.slots, query))
            lists = (address(ranker.keys, line), address(ranker.rows, line), ranker.capacity)
            while panel < last:
                panel = call(walk.sift, (*source, panel, last, *tile, *lists))
                for each in range(query, query + walk.together):
                    if collector.slots[each].waiting > full:
                        settle_waiting(collecting, ranking, each, may_wait)
    for query in range(count):
        settle_waiting(collecting, ranking, query, 0)
        close_slot(collecting, query)
    ranker.work[1] += count * walk.n_panels
