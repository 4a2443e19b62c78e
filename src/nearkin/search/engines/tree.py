"""The tree engines. Each cuts the rows into the leaves of a k-d tree, and opens only some.

`Tree` descends through nodes of boxes. `FlatTree` scores the boxes of all its leaves at once. So
does `TiledTree`, whose leaves are large and shared by neighbouring queries.
"""

from typing import Any

import numpy as np

from nearkin.core.threads import run_all, run_spans, thread_count
from nearkin.kernels.codegen.formats import BRANCHES, GAP_CODE
from nearkin.kernels.codegen.tiles import box_code, tile_code
from nearkin.kernels.codegen.tree_tiles import tree_code
from nearkin.kernels.jit import processor
from nearkin.kernels.jit.lanes import BLOCK
from nearkin.kernels.search.collector import Found, collector_for
from nearkin.kernels.search.descent import Branching, descend
from nearkin.kernels.search.leaves import Leaves, visit_leaves
from nearkin.kernels.search.nodes import fill_leaves, group_leaves, most_nodes
from nearkin.kernels.search.partition import LEAF_ROWS, cut_cells, cut_lines, follow_cuts
from nearkin.kernels.search.tiled_leaves import Itinerary, LargeLeaves, fill_boxes, visit_by_tiles
from nearkin.search.checks import dense_queries
from nearkin.search.engines.scan import L2_BYTES, Filtered, Scan
from nearkin.search.filters.floats import Filter, FloatFilter, aligned
from nearkin.search.filters.integers import ByteFilter
from nearkin.search.filters.sums import SumFilter
from nearkin.search.geometry import Geometry
from nearkin.search.neighborhoods import offsets_of

FEWEST_SORTED = 256  # queries, from which they are put in the order of the leaves
_SMALLEST_SHARED_CELL, _LARGEST_FINISHED_CELL = 1 << 13, 1 << 20
_WIDEST_TILED = 32  # columns
_WAITING_ROWS, _WAITING_FOR_EACH = 1 << 15, 64  # the most for a query, and for each neighbour


class _Cut(Filtered):
    """An engine whose rows are cut into leaves, by their `floats`."""

    chunk, leaf_rows = 4096, LEAF_ROWS

    def __init__(self, packed: Filter, floats: FloatFilter, n_jobs: int | None) -> None:
        super().__init__(packed)
        self.floats, self.cycles = floats, 500.0 * packed.words
        self.order, self.cuts = _cut(floats, self.leaf_rows, n_jobs)
        ends = self.cuts[:, 0]
        self.edges = np.sort(np.concatenate([ends[ends > 0], (0, self.n_rows)]))

    def visiting_order(self, queries: Any, n_jobs: int | None) -> np.ndarray | None:
        """Queries that share leaves run together: in one tile, or while those are in cache."""
        is_cached = self.together == 1 and 4 * self.n_rows * self.filter.words < L2_BYTES
        if queries.shape[0] < FEWEST_SORTED or is_cached:
            return None
        homes = np.zeros(queries.shape[0], np.int64)
        depth = min(self.n_rows // LEAF_ROWS, len(homes)).bit_length()

        def locate(span: slice) -> None:
            points = self.floats.coordinates(dense_queries(queries[span]), 1)
            follow_cuts(points, self.cuts, self.cuts.view(np.float32), depth, homes[span])

        run_spans(locate, (len(homes), self.filter.words + depth), n_jobs)
        return np.sort(homes << 32 | np.arange(len(homes))) & 0xFFFFFFFF


class Tree(_Cut):
    """The k-d tree engine, which opens only the leaves that it cannot rule out."""

    name = "tree"

    def __init__(self, floats: FloatFilter, n_jobs: int | None) -> None:
        super().__init__(floats, floats, n_jobs)
        self.branching, self.levels = _branching(floats, self.order, self.cuts, self.edges, n_jobs)

    def collect(self, queries: Any, picks: np.ndarray, found: Found) -> np.ndarray:
        queries, few = dense_queries(queries), min(found.k, found.rows.shape[1])
        packed = self.filter.pack_queries(queries)
        capacity = min(_WAITING_FOR_EACH * few, _WAITING_ROWS) + 4 * BLOCK
        ranker = self.ranker_for(queries, packed, 1, capacity, capacity)
        stack = np.empty((2, self.levels * BRANCHES + 1), np.int32)
        descend(self.branching, packed.words, collector_for(found, picks), ranker, stack)
        return ranker.work


class FlatTree(_Cut):
    """Leaves of 16-bit codes, with no nodes above them."""

    name = "int16 tree"

    def __init__(self, floats: FloatFilter, n_jobs: int | None) -> None:
        packed, self.processor = SumFilter(floats.geometry, floats.points), processor.host()
        super().__init__(packed, floats, n_jobs)
        self.sizes, ends = np.diff(self.edges), self.edges[1:, None]
        self.rows = self.order[np.minimum(self.edges[:-1, None] + np.arange(BLOCK), ends - 1)]
        self.data = packed.panels(n_jobs, self.rows.ravel())
        self.boxes = _boxes(self.data.view(np.int16), len(self.sizes))

    def collect(self, queries: Any, picks: np.ndarray, found: Found) -> np.ndarray:
        queries, count = dense_queries(queries), len(self.sizes)
        packed, room = self.filter.pack_queries(queries), min(self.n_rows, _WAITING_ROWS) + BLOCK
        score, _ = tile_code(self.processor, packed.step, 1)
        code = score, box_code(self.processor, self.filter.step)[0], *self.filter.addresses
        leaves = self.data.ctypes.data, len(self.data) // count, self.data.nbytes // count
        tree = Leaves(
            *code, *leaves, self.boxes.ctypes.data, len(self.boxes), self.sizes, self.rows
        )
        ranker = self.ranker_for(queries, packed, 1, 0, max(room, count))
        boxes = np.empty(count + BLOCK, np.uint16), np.empty(count, np.int32)
        waiting = np.empty(room + BLOCK, np.uint16), np.empty(room, np.int32)
        visit_leaves(tree, packed.words, collector_for(found, picks), ranker, *boxes, *waiting)
        return ranker.work


class TiledTree(_Cut):
    """Large leaves of bytes, for Euclidean and cosine rows that are too wide for a descent."""

    name, chunk, leaf_rows = "int8 tree", 768, 512

    def __init__(self, floats: FloatFilter, n_jobs: int | None) -> None:
        packed = ByteFilter(floats.geometry, floats.points)
        super().__init__(packed, floats, n_jobs)
        self.grid, self.coding = packed.grid, packed.query_coding
        each, sizes = packed.step.panel_rows(processor.host()), np.diff(self.edges)
        self.starts = offsets_of(-(-sizes // each))
        # A leaf's last row fills up its last panel, which leaves the box as it is.
        padded = np.repeat(self.edges[1:], -sizes % each)
        self.scan = Scan(packed, n_jobs, np.insert(self.order, padded, self.order[padded - 1]))
        self.scan.chunk = self.chunk
        self.together, self.cycles = self.scan.together, self.scan.cycles  # the cost at worst
        self.order = np.insert(self.order, padded, self.n_rows)
        codes = self.scan.data[..., None].view(np.uint8)
        self.boxes = np.empty((len(packed.grid.columns), 2, len(sizes)), np.float32)

        def fill(span: slice) -> None:
            fill_boxes(codes, self.starts[span.start : span.stop + 1], self.boxes, span.start)

        run_spans(fill, (len(sizes), codes.size // len(sizes)), n_jobs)

    @staticmethod
    def serves(geometry: Geometry) -> bool:
        """In more columns, boxes rule out little, and a row's codes may come in several runs."""
        terms = geometry.terms
        return list(terms) == ["squared"] and len(terms["squared"]) <= _WIDEST_TILED

    def most_queries(self, keep: int) -> int:
        return self.scan.most_queries(keep)

    def collect(self, queries: Any, picks: np.ndarray, found: Found) -> np.ndarray:
        """Its work is counted in rows scored, and not in leaves."""
        together, queries, picks = self.scan.in_tiles(queries, picks)
        packed, few = self.filter.pack_queries(queries), min(found.k, found.rows.shape[1])
        walk, n_leaves = self.scan.walk(packed.step, together, 1), len(self.starts) - 1
        leaves = LargeLeaves(walk, self.starts, self.boxes, self.order)
        itinerary = Itinerary.of(together, n_leaves)
        codes = packed.words[:, 1:].astype(self.filter.lane).view(np.int8)
        asked = packed.words, self.coding.base - codes.astype(np.float32)  # and as levels

        nearest = min(3 + few // 128, n_leaves)
        opening = min(nearest * together, n_leaves) * self.leaf_rows
        capacity = min(3 * few + 16, self.n_rows) + walk.rows_each
        ranker = self.ranker_for(queries, packed, len(picks), capacity, max(opening, n_leaves))
        collector = collector_for(found, picks, len(picks))
        scratch = np.empty((together, opening + BLOCK), np.uint16), np.empty(opening, np.int32)
        visit_by_tiles(leaves, *asked, collector, ranker, itinerary, nearest, *scratch)
        return ranker.work


def _boxes(panels: np.ndarray, count: int) -> np.ndarray:
    """The boxes of `count` leaves, as (panels, words, ends, boxes). Some gaps open a box."""
    _, words, each = panels.shape
    by_leaf = panels.reshape(count, -1, words, each)
    ends = np.zeros((count + -count % each, words, 2), np.int16)
    low, high = ends[:count, :, 0], ends[:count, :, 1]
    low[:], high[:] = by_leaf.min(axis=(1, 3)), by_leaf.max(axis=(1, 3))
    high[(low == GAP_CODE) & (high != GAP_CODE)] = ~GAP_CODE
    boxes = aligned((len(ends) // each, words, 2, each), panels.dtype)
    boxes[:] = ends.reshape(-1, each, words, 2).transpose(0, 2, 3, 1)
    return boxes


def _cut(packed: FloatFilter, leaf_rows: int, n_jobs: int | None) -> tuple[np.ndarray, np.ndarray]:
    """The rows in the order of the leaves, and the cuts."""
    points, count = packed.coordinates(packed.points, n_jobs), len(packed.points)
    order = np.arange(count + BLOCK, dtype=np.int32)[:count]  # a descent copies whole blocks
    cuts = np.zeros((cut_lines(count), 3), np.int32)
    caps = packed.constants[0].copy()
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
        limits = leaf_rows, size if size <= finished else 1
        return stack[: cut_cells(points, caps, order, cuts, stack, *limits, *scratch)].tolist()

    cells = [[0, 0, count]] if count > leaf_rows else []
    while cells:
        cells.sort(key=lambda cell: cell[1] - cell[2])
        cells = [part for parts in run_all(cut, cells, n_jobs) for part in parts]
    return order, cuts


def _branching(
    packed: FloatFilter, order: np.ndarray, cuts: np.ndarray, edges: np.ndarray, n_jobs: int | None
) -> tuple[Branching, int]:
    """The leaves and nodes that the cuts make, and the most levels of nodes above a leaf."""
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
    push_boxes, score_leaf = tree_code(processor.host(), packed.step, first_word)
    code = push_boxes, score_leaf, *packed.addresses
    branching = Branching(*code, first_word, root, boxes, children, data, order)
    return branching, int(heights[leaves + root])
