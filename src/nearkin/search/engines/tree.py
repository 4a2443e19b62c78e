"""The tree engine: a k-d tree of small leaves, whose boxes are scored eight at once."""

from typing import Any

import numpy as np

from nearkin.core.threads import run_all, run_spans, thread_count
from nearkin.kernels.codegen.formats import BRANCHES
from nearkin.kernels.codegen.tree_tiles import tree_tiles_for
from nearkin.kernels.jit import processor
from nearkin.kernels.jit.lanes import BLOCK
from nearkin.kernels.search.collector import Found, collector_for
from nearkin.kernels.search.descent import Branching, descend
from nearkin.kernels.search.nodes import fill_leaves, group_leaves, most_nodes
from nearkin.kernels.search.partition import LEAF_ROWS, cut_cells, cut_lines, follow_cuts
from nearkin.search.checks import dense_queries
from nearkin.search.engines.scan import L2_BYTES, Filtered
from nearkin.search.filters.floats import FloatFilter, aligned

_SMALLEST_SHARED_CELL, _LARGEST_FINISHED_CELL = 1 << 13, 1 << 20


class Tree(Filtered):
    name, chunk = "tree", 4096
    filter: FloatFilter

    def __init__(self, packed: FloatFilter, n_jobs: int | None) -> None:
        super().__init__(packed)
        order, self.cuts = _cut(packed, n_jobs)
        self.branching, self.levels = _branching(packed, order, self.cuts, n_jobs)
        self.cycles = 500.0 * packed.words

    def visiting_order(self, queries: Any, n_jobs: int | None) -> np.ndarray | None:
        """Queries that share leaves run together, while those leaves are in cache."""
        if queries.shape[0] < 256 or self.branching.data.nbytes < L2_BYTES:
            return None
        homes = np.zeros(queries.shape[0], np.int64)
        depth = min(self.n_rows // LEAF_ROWS, len(homes)).bit_length()

        def locate(span: slice) -> None:
            points = self.filter.coordinates(dense_queries(queries[span]), 1)
            follow_cuts(points, self.cuts, self.cuts.view(np.float32), depth, homes[span])

        run_spans(locate, (len(homes), self.filter.words + depth), n_jobs)
        return np.sort(homes << 32 | np.arange(len(homes))) & 0xFFFFFFFF

    def collect(self, queries: Any, picks: np.ndarray, found: Found) -> np.ndarray:
        capacity = min(found.k, found.rows.shape[1]) + BLOCK
        words, ranker = self.ranker_for(dense_queries(queries), 1, capacity, capacity + BLOCK)
        stack = np.empty((2, self.levels * BRANCHES + 1), np.int32)
        descend(self.branching, words, collector_for(found, picks), ranker, stack)
        return ranker.work


def _cut(packed: FloatFilter, n_jobs: int | None) -> tuple[np.ndarray, np.ndarray]:
    """The rows in the order of the leaves, and the cuts."""
    points, count = packed.coordinates(packed.points, n_jobs), len(packed.points)
    order, cuts = np.arange(count, dtype=np.int32), np.zeros((cut_lines(count), 3), np.int32)
    caps = packed.constants.copy()
    caps[: 1 + packed.numbers] = np.inf
    # Large cells are only halved, so that threads can share the halves; small ones are finished.
    finished = count
    if count > 2 * _SMALLEST_SHARED_CELL:
        shared = count // (2 * thread_count(n_jobs))
        finished = min(max(shared, _SMALLEST_SHARED_CELL), _LARGEST_FINISHED_CELL)

    def cut(cell: list[int]) -> list[list[int]]:
        size, stack = cell[2] - cell[1], np.empty((64, 3), np.int64)
        stack[0] = cell
        scratch = np.empty(size, np.int32), np.empty_like(caps)
        most_cuts = size if size <= finished else 1
        return stack[: cut_cells(points, caps, order, cuts, stack, most_cuts, *scratch)].tolist()

    cells = [[0, 0, count]] if count > LEAF_ROWS else []
    while cells:
        cells.sort(key=lambda cell: cell[1] - cell[2])
        cells = [part for parts in run_all(cut, cells, n_jobs) for part in parts]
    return order, cuts


def _branching(
    packed: FloatFilter, order: np.ndarray, cuts: np.ndarray, n_jobs: int | None
) -> tuple[Branching, int]:
    """The leaves and nodes that the cuts make, and the most levels of nodes above a leaf."""
    edges = np.sort(np.concatenate([cuts[:, 0][cuts[:, 0] > 0], (0, len(order))]))
    leaves, nodes = len(edges) - 1, most_nodes(len(edges) - 1)
    extents = np.empty((leaves + nodes, packed.words, 2), np.float32)
    first_word = 0 if packed.gaps[0].any() else 1
    data = np.empty(len(order) * (packed.words - first_word) + BLOCK, np.float32)
    data[-BLOCK:] = 0

    def fill(span: slice) -> None:
        words = packed.packed(order[edges[span.start] : edges[span.stop]])
        fill_leaves(words, edges[span.start : span.stop + 1], first_word, data, extents[span])

    run_spans(fill, (leaves, LEAF_ROWS * packed.words), n_jobs)
    children = np.empty((nodes, 2, BRANCHES), np.int32)
    boxes = aligned((nodes, packed.words, 2, BRANCHES), np.dtype(np.float32))
    stacks, heights = np.empty((3, 2 * leaves), np.int32), np.empty(len(extents), np.int32)
    root = group_leaves(cuts, edges, extents, children, boxes, stacks, heights)
    code = *tree_tiles_for(processor.host(), packed.step, first_word), *packed.addresses
    branching = Branching(*code, first_word, root, boxes, children, data, order)
    return branching, int(heights[leaves + root])
