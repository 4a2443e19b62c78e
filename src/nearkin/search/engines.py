"""The engines: each fills a collector with the exact neighbours of a chunk of queries."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import issparse

from nearkin.kernels.collector import Collector, Ranker, collect_known
from nearkin.kernels.measures import measure_address
from nearkin.kernels.partition import home_leaves, leaf_boxes, split_cells
from nearkin.kernels.scan import descend, scan
from nearkin.kernels.tiles import BRANCHES
from nearkin.search.filters import Filter, FloatFilter
from nearkin.search.threads import run_all, spans

# Given queries, a function from a span of them to their distances to every row.
Blocks = Callable[[Any], Callable[[slice], Any]]

_EVERY_ROW = np.zeros(0, np.int64)
_L1_BYTES, _L2_BYTES = 16 << 10, 192 << 10  # what may be filled of each cache


class Engine(ABC):
    name: str
    n_rows: int
    cycles: float  # the rough cost of one query
    chunk = 1024  # the most queries worth taking at once
    together = 1  # chunks should hold a multiple of this
    padding = 0  # candidates that may arrive at once
    threaded = True

    @abstractmethod
    def collect(self, queries: Any, found: Collector) -> Any: ...

    def patience(self, k: int) -> int:
        """How many candidates may wait. The rows seen multiply from one settling to the next."""
        return 6 * k + 48

    def visiting_order(self, queries: Any, n_jobs: int | None) -> np.ndarray | None:
        """An order of the queries that is faster than their own, if there is one."""
        return None


class KnownDistances(Engine):
    """The general path: distances are worked out a small block at a time, then collected."""

    def __init__(self, name: str, blocks_of: Blocks, n_rows: int, cycles: float) -> None:
        self.name, self.blocks_of, self.n_rows, self.cycles = name, blocks_of, n_rows, cycles

    def collect(self, queries: Any, found: Collector) -> None:
        blocks = self.blocks_of(queries)
        for span in spans(queries.shape[0], 1 + _L2_BYTES // 2 // self.n_rows):
            block, part = blocks(span), _part_of(found, span)
            if issparse(block):
                collect_known(part, *map(np.int64, (block.indptr, block.indices)), block.data)
            else:
                offsets = np.arange(0, block.size + 1, self.n_rows)
                collect_known(part, offsets, _EVERY_ROW, block.ravel())


def _part_of(found: Collector, span: slice) -> Collector:
    """Queries are collected in order, so the next one's row can be this part's spare."""
    single = ("reach", "counts", "spilled", "nearest_spilled", "query_groups")
    parts = {name: getattr(found, name)[span] for name in single}
    with_spare = slice(span.start, span.stop + 1)
    return found._replace(
        distances=found.distances[with_spare], rows=found.rows[with_spare], **parts
    )


class _Filtered(Engine):
    def __init__(self, packed: Filter, points: np.ndarray) -> None:
        geometry = packed.geometry
        self.filter, self.points, self.n_rows = packed, points, len(points)
        self.padding = packed.panel_rows
        measure = measure_address(geometry.distance, points.dtype)
        self.source = measure, points.ctypes.data, len(points), geometry.constants.ctypes.data

    def prepare(self, queries: Any, found: Collector) -> tuple[np.ndarray, Ranker]:
        queries, packed = dense_queries(queries), self.filter
        words, bounds = packed.pack_queries(queries)
        count, room = len(queries), found.rows.shape[1] - found.keep
        limit = packed.geometry.inner, packed.outer, packed.gain, packed.largest_key
        state = (
            np.empty(count, np.int64),
            np.zeros(count, np.int64),
            np.empty((count, room), np.int64),
        )
        work = np.zeros(3, np.int64)
        return words, Ranker(*self.source, queries, packed.order, bounds, *limit, *state, work)


def dense_queries(queries: Any) -> np.ndarray:
    """A writable, contiguous float64 copy, so that the kernels need one specialisation."""
    dense = queries if isinstance(queries, np.ndarray) else queries.toarray()
    return np.array(dense, np.float64, order="C")


class Scan(_Filtered):
    """Every row is scored, by register tiles of queries and rows."""

    undecided = 0  # candidates that the filter is expected to leave to the exact distance

    def __init__(self, packed: Filter, points: np.ndarray) -> None:
        super().__init__(packed, points)
        self.name = f"{packed.name} scan"
        self.together = packed.panels.tile_queries
        self.chunk = max(48, min(384, _L2_BYTES // (4 * packed.words)))
        panel_bytes = packed.data[0].nbytes
        self.walks = [
            _walk(len(packed.data), size // panel_bytes) for size in (_L2_BYTES, _L1_BYTES)
        ]
        self.cycles = self.cycles_for(packed)

    def patience(self, k: int) -> int:
        return max(super().patience(k), self.undecided)

    @staticmethod
    def cycles_for(packed: Filter) -> float:
        """The cost of scoring every row for one query."""
        return packed.data.nbytes / (28 if "byte_quad_products" in packed.step.terms else 40)

    def collect(self, queries: Any, found: Collector) -> np.ndarray:
        words, ranker = self.prepare(queries, found)
        if whole := len(words) - len(words) % self.together:
            tiles = words[:whole].view(f"i{max(4, self.filter.step.lane_bytes)}")
            tiles[:] = tiles.reshape(-1, self.together, tiles.shape[1]).mT.reshape(tiles.shape)
        scan(self.filter.panels, words, found, ranker, *self.walks[len(words) > self.together])
        return ranker.work


def _walk(panels: int, most: int) -> tuple[int, int]:
    """The panels in a block, and a stride that visits each block once, spread from the start."""
    block = max(1, min(most, panels // 8))
    blocks = -(-panels // block)
    stride = int(blocks * 0.618) + 1
    while math.gcd(stride, blocks) > 1:
        stride += 1
    return block, stride


class Tree(_Filtered):
    """A k-d tree whose leaves are the scan's panels, and whose boxes are scored eight at once."""

    name, chunk = "tree", 4096
    leaf_rows = 64  # a multiple of every panel's rows

    def __init__(self, packed: FloatFilter, n_jobs: int | None) -> None:
        super().__init__(packed, packed.points)
        self.coordinates = packed.coordinates
        self.leaf_panels = self.leaf_rows // packed.panel_rows
        leaves = -(-self.n_rows // self.leaf_rows)
        self.span = 1 << (leaves - 1).bit_length()
        self.splits = np.zeros((leaves, 2), np.int64)
        packed.pack_rows(self._partition(packed, n_jobs), self.leaf_rows, n_jobs)
        self.boxes, self.levels = self._boxes(packed.data, n_jobs)
        self.cycles = 1500.0 * packed.words

    def patience(self, k: int) -> int:
        return k + self.leaf_rows  # settling after each leaf prunes more boxes

    def _partition(self, packed: FloatFilter, n_jobs: int | None) -> np.ndarray:
        points, entries = packed.coordinates(self.points, n_jobs), np.arange(self.n_rows)
        caps = packed.constants.copy()
        caps[: 1 + packed.numbers] = np.inf
        # Large cells are halved level by level, so that threads share them; then each is finished.
        span, finished = self.span, max(self.span // 16, 64)
        while span > 1:
            smallest = span // 2 if span > min(finished, 4096) else 1

            def split(first: int, span: int = span, smallest: int = smallest) -> None:
                cells = self.leaf_rows, first, span, smallest
                split_cells(points, caps, entries, *cells, self.splits, np.empty_like(caps))

            run_all(split, range(0, len(self.splits), span), n_jobs)
            span = smallest
        return entries.astype(np.int32)

    def _boxes(self, panels: np.ndarray, n_jobs: int | None) -> tuple[np.ndarray, np.ndarray]:
        shape, each = (len(self.splits), panels.shape[1]), self.leaf_panels
        low, high = np.full(shape, np.inf, np.float32), np.full(shape, -np.inf, np.float32)

        def bound(span: slice) -> None:
            leaf_boxes(panels[span.start * each : span.stop * each], each, low[span], high[span])

        run_all(bound, spans(len(low), 1 + (1 << 13) // shape[1]), n_jobs)
        nodes: list[np.ndarray] = []
        levels = []
        while not nodes or len(low) > 1:
            levels.append((sum(map(len, nodes)), len(low)))
            members = np.arange(len(low) + -len(low) % BRANCHES).clip(max=len(low) - 1)
            low, high = (ends[members.reshape(-1, BRANCHES).T] for ends in (low, high))
            nodes.append(np.stack([low, high]).transpose(2, 3, 0, 1).reshape(low.shape[1], -1))
            low, high = low.min(axis=0), high.max(axis=0)
        return np.ascontiguousarray(np.concatenate(nodes)), np.array(levels)

    def visiting_order(self, queries: Any, n_jobs: int | None) -> np.ndarray | None:
        """Queries that share leaves run together, while those leaves are in cache."""
        if queries.shape[0] < 256 or self.filter.data.nbytes < _L2_BYTES:
            return None
        homes = np.zeros(queries.shape[0], np.int64)

        def locate(span: slice) -> None:
            points = self.coordinates(dense_queries(queries[span]), 1)
            home_leaves(points, self.splits, self.span, homes[span])

        run_all(locate, spans(len(homes), 1 + (1 << 15) // self.filter.words), n_jobs)
        return np.sort(homes << 32 | np.arange(len(homes))) & 0xFFFFFFFF

    def collect(self, queries: Any, found: Collector) -> np.ndarray:
        words, ranker = self.prepare(queries, found)
        scores = np.empty(len(self.levels) * BRANCHES, np.int32)
        tree = self.boxes, self.levels, self.leaf_panels, scores
        descend(self.filter.panels, words, found, ranker, *tree)
        return ranker.work
