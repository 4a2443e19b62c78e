"""The engines: each finds the exact neighbours of a chunk of queries."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import issparse

from nearkin.core.threads import spans
from nearkin.kernels.codegen.steps import TileStep
from nearkin.kernels.codegen.tiles import tile_code
from nearkin.kernels.jit import processor
from nearkin.kernels.jit.lanes import BLOCK
from nearkin.kernels.search.collector import Found, collect_known, collector_for
from nearkin.kernels.search.measures import measure_address
from nearkin.kernels.search.ranker import ExactRows, Ranker
from nearkin.kernels.search.scan import Walk, scan
from nearkin.search.checks import dense_queries
from nearkin.search.filters.floats import Filter, PackedQueries

Blocks = Callable[[Any], Callable[[slice], Any]]

_L1_BYTES, L2_BYTES = 16 << 10, 192 << 10  # what may be filled of each cache
_EVERY_ROW = np.zeros(0, np.int64)
_ROWS_HELD_IN_A_CHUNK = 1 << 16
_OPENING_ROWS, _OPENING_BYTES = 1 << 14, 2 << 20


class Engine(ABC):
    """One way to find the neighbours of a chunk of queries, with its rough cost."""

    name: str
    n_rows: int
    cycles: float  # the rough cost of one query
    chunk = 1024  # the most queries worth taking at once
    together = 1  # chunks should hold a multiple of this
    threaded = True
    uses_blas = False
    whole_batches = False  # whether it cuts a batch into chunks, and runs them on threads, itself

    @abstractmethod
    def collect(self, queries: Any, picks: np.ndarray, found: Found) -> Any:
        """Fill in each query's line of `found`, given by `picks`. May return the work done."""

    def most_queries(self, keep: int) -> int:
        return self.chunk

    def visiting_order(self, queries: Any, n_jobs: int | None) -> np.ndarray | None:
        """An order of the queries that is faster than their own, if there is one."""
        return None


class KnownDistances(Engine):
    """The general path: distances are worked out a small block at a time, then collected."""

    reason = "no other engine takes these rows under this metric"

    def __init__(self, name: str, blocks_of: Blocks, n_rows: int, cycles: float) -> None:
        self.name, self._blocks_of, self.n_rows, self.cycles = name, blocks_of, n_rows, cycles

    def engine_for(self, request: object) -> Engine:
        """With no rival, it is its own chooser."""
        return self

    def blocks_of(self, queries: Any) -> Callable[[slice], Any]:
        """A function from a span of the queries to their distances to every row."""
        return self._blocks_of(queries)

    def collect(self, queries: Any, picks: np.ndarray, found: Found) -> None:
        blocks, collector = self.blocks_of(queries), collector_for(found, picks)
        for span in spans(len(picks), 1 + L2_BYTES // 2 // self.n_rows):
            block = blocks(span)
            if issparse(block):
                lines = *map(np.int64, (block.indptr, block.indices)), block.data
            else:
                lines = np.arange(0, block.size + 1, self.n_rows), _EVERY_ROW, block.ravel()
            collect_known(collector, span.start, *lines)


class Joined(Engine):
    """Engines for consecutive runs of the rows. Each goes on from what the last one found."""

    def __init__(self, engines: list[Engine]) -> None:
        self.engines, first = engines, engines[0]
        self.name, self.together, self.threaded = first.name, first.together, first.threaded
        self.whole_batches = first.whole_batches
        self.uses_blas = any(engine.uses_blas for engine in engines)
        self.cycles = sum(engine.cycles for engine in engines)

    def collect(self, queries: Any, picks: np.ndarray, found: Found) -> None:
        for engine in self.engines:
            engine.collect(queries, picks, found)
            found = found._replace(first_row=found.first_row + engine.n_rows)

    def most_queries(self, keep: int) -> int:
        return min(engine.most_queries(keep) for engine in self.engines)

    def visiting_order(self, queries: Any, n_jobs: int | None) -> np.ndarray | None:
        return self.engines[0].visiting_order(queries, n_jobs)


class ExactRanking:
    """Measures the candidates that a filter proposes among some `points`."""

    def __init__(self, packed: Filter, points: np.ndarray) -> None:
        geometry = packed.geometry
        self.filter, self.n_rows = packed, len(points)
        measure = measure_address(geometry.distance, points.dtype)
        rows = points.ctypes.data, len(points), points.shape[1] * points.itemsize
        self.table = ExactRows(measure, *rows, geometry.constants.ctypes.data)

    def ranker_for(
        self, queries: np.ndarray, packed: PackedQueries, slots: int, capacity: int, longest: int
    ) -> Ranker:
        """Room for the queries' candidates, and for settling the `longest` list of them."""
        longest = max(longest, capacity) + 2 * BLOCK
        size = slots * capacity + longest
        asked = self.table, self.filter.bound, queries, packed.errors, packed.amendments
        lists = np.empty(size, np.uint16), np.empty(size, np.int32)
        scratch = np.empty(longest, np.int32), np.empty(longest, np.uint16)
        return Ranker(*asked, capacity, *lists, *scratch, np.zeros(3, np.int64))


class Filtered(ExactRanking, Engine):
    """An engine whose filter proposes candidates to be measured."""

    def __init__(self, packed: Filter) -> None:
        super().__init__(packed, packed.points)


class Scan(Filtered):
    """Every row is scored, by register tiles of queries and rows."""

    undecided = 0  # candidates that the filter is expected to leave to the exact distance

    def __init__(self, packed: Filter, n_jobs: int | None, order: np.ndarray | None = None) -> None:
        """With an `order` of the rows, it only lends its panels and tiles to another engine."""
        super().__init__(packed)
        self.name, self.data = f"{packed.name} scan", packed.panels(n_jobs, order)
        self.processor = processor.host()
        self.together = packed.step.tile(self.processor)[0]
        self.chunk = max(48, min(384, L2_BYTES // (4 * packed.words)))
        self.cycles = self.data.nbytes / (64 if packed.step.floating else 44)
        self._walks: dict[tuple[TileStep, int, int], Walk] = {}

    def most_queries(self, keep: int) -> int:
        return min(self.chunk, 1 + _ROWS_HELD_IN_A_CHUNK // keep)

    def collect(self, queries: Any, picks: np.ndarray, found: Found) -> np.ndarray:
        count = len(picks)
        together, queries, picks = self.in_tiles(queries, picks)
        packed, few = self.filter.pack_queries(queries), min(found.k, found.rows.shape[1])
        walk = self.walk(packed.step, together, 1 << (few // 32).bit_length())
        # The rows seen multiply from one settling to the next.
        capacity = min(max(3 * few + 16, self.undecided), self.n_rows) + walk.rows_each
        opening = walk.opening * walk.block * walk.rows_each
        ranker = self.ranker_for(queries, packed, len(picks), capacity, opening)
        scratch = np.empty((together, opening + BLOCK), np.uint16), np.empty(opening, np.int32)
        scan(walk, packed.words, collector_for(found, picks, len(picks)), ranker, *scratch)
        return ranker.work * (count / len(picks)) if count % together else ranker.work

    def in_tiles(self, queries: Any, picks: np.ndarray) -> tuple[int, np.ndarray, np.ndarray]:
        """The queries in a tile, and the queries and picks as whole tiles.

        The last query fills up the last tile, and is answered the same again.
        """
        count, queries = len(picks), dense_queries(queries)
        together = self.together if 2 * count > self.together else 1
        if not count % together:
            return together, queries, picks
        padded = np.minimum(np.arange(count + -count % together), count - 1)
        return together, queries.take(padded, axis=0), picks[padded]

    def walk(self, step: TileStep, together: int, longer: int) -> Walk:
        """The opening is `longer` for many neighbours, which would make candidates common."""
        if (key := (step, together, longer)) not in self._walks:
            packed, (panels, _, panel_rows) = self.filter, self.data.shape
            panel_bytes = self.data.nbytes // panels
            opening = max(512, _OPENING_BYTES * panel_rows // panel_bytes)
            opening = min(_OPENING_ROWS * min(longer, 4), opening)
            opening = -(-opening // panel_rows)
            cached = (_L1_BYTES if together > 1 else L2_BYTES) // panel_bytes
            block = panels if panels <= opening else max(1, min(cached, opening // 4))
            blocks = -(-panels // block)
            stride = int(blocks * 0.618) + 1
            while math.gcd(stride, blocks) > 1:
                stride += 1
            score, sift = tile_code(self.processor, step, together)
            code = score, sift, together, *packed.addresses
            rows = self.data.ctypes.data, panels, panel_rows, panel_bytes
            self._walks[key] = Walk(*code, *rows, block, stride, min(blocks, opening // block))
        return self._walks[key]
