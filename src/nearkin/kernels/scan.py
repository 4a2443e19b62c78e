"""The two ways through the panels: all of them, or those that a tree of boxes cannot rule out."""

from typing import NamedTuple

import numpy as np

from nearkin.kernels.collector import Collector, Ranker, settle, update_limit
from nearkin.kernels.compiling import kernel, subroutine
from nearkin.kernels.intrinsics import Pointer, address, call, start_of
from nearkin.kernels.tiles import BRANCHES

_VISITED = 2**31 - 1


class Panels(NamedTuple):
    """Packed rows and the generated code that reads them. The owner keeps the addresses alive."""

    sift_tile: int
    sift_one: int
    score_boxes: int
    tile_queries: int
    ends: int
    constants: int
    data: int
    n_panels: int
    rows_each: int


@subroutine(forceinline=True)
def _sift(
    code: int, panels: Panels, first: int, last: int, packed: np.ndarray, ranker: Ranker, query: int
) -> int:
    capacity = ranker.candidates.shape[1]
    rows = (panels.ends, panels.constants, panels.data, first, last)
    queries = (address(packed, query * packed.shape[1]), address(ranker.limits, query))
    output = (address(ranker.waiting, query), address(ranker.candidates, query * capacity))
    return call(code, (*rows, *queries, *output, capacity))


@kernel(_nrt=False)
def scan(
    panels: Panels, packed: np.ndarray, found: Collector, ranker: Ranker, block: int, stride: int
) -> None:
    """Pass every query over each block of panels while it is in cache.

    Blocks are taken `stride` apart, so that sorted rows tighten the limits as shuffled ones do.
    """
    count, blocks = packed.shape[0], (panels.n_panels + block - 1) // block
    full = ranker.candidates.shape[1] - panels.rows_each
    for query in range(count):
        update_limit(found, ranker, query)
    for turn in range(blocks):
        first = turn * stride % blocks * block
        last = first + block if first + block < panels.n_panels else panels.n_panels
        query = 0
        while query < count:
            together = panels.tile_queries if query + panels.tile_queries <= count else 1
            code = panels.sift_one if together == 1 else panels.sift_tile
            panel = first
            while panel < last:
                panel = _sift(code, panels, panel, last, packed, ranker, query)
                for each in range(query, query + together):
                    if ranker.waiting[each] > full:
                        settle(found, ranker, each, full // 2)
            query += together
    for query in range(count):
        settle(found, ranker, query, 0)
    ranker.work[1] += count * panels.n_panels


@subroutine
def _least(scores: Pointer) -> int:
    least = scores[0]
    for branch in range(1, BRANCHES):
        least = scores[branch] if scores[branch] < least else least
    return least


@kernel(_nrt=False)
def descend(
    panels: Panels, packed: np.ndarray, found: Collector, ranker: Ranker,
    boxes: np.ndarray, levels: np.ndarray, leaf_panels: int, scores: np.ndarray,
) -> None:  # fmt: skip
    """Take each query through the tree, nearest box first.

    Node `i` of a level holds the boxes of nodes `8i` to `8i + 7` of the level below, or of those
    leaves at level 0. `levels` gives each level's first node and its number of boxes.
    """
    top, full = levels.shape[0] - 1, ranker.candidates.shape[1] - panels.rows_each
    enough = (found.k + 1) // 2 if found.k < full else full
    for query in range(packed.shape[0]):
        update_limit(found, ranker, query)
        level, node, arrived = top, 0, True
        words = address(packed, query * packed.shape[1])
        while level <= top:
            here = start_of(scores, level * BRANCHES)
            if arrived:
                box = address(boxes, (levels[level, 0] + node) * boxes.shape[1])
                out = address(scores, level * BRANCHES)
                call(panels.score_boxes, (panels.ends, panels.constants, box, words, out))
                for absent in range(levels[level, 1] - node * BRANCHES, BRANCHES):
                    here[absent] = _VISITED
                ranker.work[2] += 1
            nearest = _least(here)
            arrived = False
            if nearest & -BRANCHES > ranker.limits[query]:
                level, node = level + 1, node // BRANCHES
                continue
            here[nearest % BRANCHES] = _VISITED
            child = node * BRANCHES + nearest % BRANCHES
            if level > 0:
                level, node, arrived = level - 1, child, True
                continue
            panel, last = child * leaf_panels, (child + 1) * leaf_panels
            while panel < last:
                panel = _sift(panels.sift_one, panels, panel, last, packed, ranker, query)
                if ranker.waiting[query] >= (enough if panel == last else full):
                    settle(found, ranker, query, 0)
            ranker.work[1] += leaf_panels
        settle(found, ranker, query, 0)


@kernel(_nrt=False)
def measure_all(
    measure: int, table: int, constants: int, queries: np.ndarray, rows: np.ndarray, out: np.ndarray
) -> None:
    """Fill `out` with each query's distance to the listed rows: one list for all, or one each."""
    count, width = out.shape[1], queries.shape[1]
    for query in range(queries.shape[0]):
        listed = address(rows, query % rows.shape[0] * count)
        source = (table, width, constants, address(queries, query * width))
        call(measure, (*source, listed, count, address(out, query * count)))
