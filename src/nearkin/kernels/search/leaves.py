"""Take queries through the leaves of a tree, with all of their boxes scored at once.

A descent pays for a missed branch at every node, and measures rows a few at a time. Here a query
lists leaves by their boxes' keys, writes down the keys of their rows, and settles those in one go.
"""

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
from nearkin.kernels.jit.lanes import BLOCK, copy_block
from nearkin.kernels.search.collector import Collector, close_slot, open_slot
from nearkin.kernels.search.ordering import bound_of_least, places_between
from nearkin.kernels.search.ranker import Ranker, settle, update_limit

_GROWTH = 6  # of the leaves taken, from one round to the next


class Leaves(NamedTuple):
    """Leaves of up to a block of rows, whose scores are 16-bit. The owner keeps them alive."""

    score: int
    score_boxes: int
    layout: int
    constants: int
    data: int
    panels_each: int
    leaf_bytes: int
    boxes: int
    box_panels: int
    sizes: np.ndarray
    rows: np.ndarray  # (leaves, BLOCK)


@kernel(_nrt=False)
def visit_leaves(
    tree: Leaves, packed: np.ndarray, collector: Collector, ranker: Ranker,
    box_keys: np.ndarray, listed: np.ndarray, keys: np.ndarray, rows: np.ndarray,
) -> None:  # fmt: skip
    """Take leaves in rounds, nearest first, till every box within the query's limit is done.

    Rows wait in `keys` and `rows` until no box left is likely to hold one of the best k.
    """
    collecting, ranking = by_reference(collector), by_reference(ranker)
    slot, k, count = collector.slots[0], collector.found.k, tree.sizes.size
    boxes, spare, code = (
        start_of(box_keys, 0),
        start_of(ranker.folded, 0),
        (tree.layout, tree.constants),
    )
    for query in range(packed.shape[0]):
        words = address(packed, query * packed.shape[1])
        open_slot(collector, 0, query)
        update_limit(collector, ranker, 0)
        every_box = tree.boxes, 0, tree.box_panels, words, address(box_keys, 0), 0
        call(tree.score_boxes, (*code, *every_box))
        least, bound, wanted, waiting = 0, slot.limit, 3 + k // 12, 0
        while least <= bound:
            if wanted < count:
                bound = bound_of_least(boxes, count, wanted, bound, spare)
                wanted *= _GROWTH
            taken = 0
            if least <= bound:
                taken = places_between(boxes, count, least, bound, start_of(listed, 0), count)
                least = bound + 1
            for place in range(taken):
                leaf = np.int64(listed[place])
                if place + 2 < taken:
                    _fetch(tree, listed[place + 2])
                if boxes[leaf] <= slot.limit:
                    panels = leaf * tree.panels_each, (leaf + 1) * tree.panels_each
                    call(tree.score, (*code, tree.data, *panels, words, address(keys, waiting), 0))
                    copy_block(start_of(tree.rows, leaf * BLOCK), start_of(rows, waiting))
                    waiting += tree.sizes[leaf]
                    ranker.work[1] += 1
                if waiting > rows.size - BLOCK:
                    settle(collecting, ranking, 0, start_of(keys, 0), start_of(rows, 0), waiting, 0)
                    waiting = 0
            bound = slot.limit
            if waiting > k:
                bound = bound_of_least(start_of(keys, 0), waiting, k, bound, spare)
            if bound < least or waiting <= k:
                settle(collecting, ranking, 0, start_of(keys, 0), start_of(rows, 0), waiting, 0)
                waiting, bound = 0, slot.limit
        close_slot(collecting, 0)


@subroutine(forceinline=True)
def _fetch(tree: Leaves, leaf: int) -> None:
    for offset in range(0, tree.leaf_bytes, 256):
        few_turns()
        for line in (0, 64, 128, 192):
            prefetch(tree.data + leaf * tree.leaf_bytes, offset + line)
