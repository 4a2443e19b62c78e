"""What a filter is, and those that pack rows as float32 or bits. Each has a bound to prune by.

docs/exactness.md proves the bounds.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from nearkin.core.threads import run_spans
from nearkin.kernels.codegen.placing import Placement, placing_code
from nearkin.kernels.codegen.steps import TileStep
from nearkin.kernels.jit import processor
from nearkin.kernels.search.packing import RowsOnGrid, fill_panels, find_unit_factors, pack_floats
from nearkin.kernels.search.ranker import Bound
from nearkin.search.geometry import Geometry
from nearkin.search.sampling import low_middle_high, sample_of, scattered

_NO_LINE, _NO_LINES = np.zeros(0), np.zeros((2, 0))
ROUNDING = 2.0**-24  # of float32
_FLOAT_EDGE = 1e18  # values are clamped here, which only shortens distances and rules out inf - inf
_SAMPLE = 512
_TWICE = np.array([0x10001], np.uint32)


class PackedQueries(NamedTuple):
    """Queries in the form that a filter's tile scores, with the error of each one's packing."""

    step: TileStep  # that scores them
    words: np.ndarray  # as int32
    errors: np.ndarray
    amendments: np.ndarray = _NO_LINES

    @classmethod
    def joined(cls, parts: "list[PackedQueries]", words: np.ndarray) -> "PackedQueries":
        """Consecutive parts, which were packed into `words`."""
        amended = [part.amendments for part in parts if part.amendments.size] or [_NO_LINES]
        errors = np.concatenate([part.errors for part in parts])
        return cls(parts[0].step, words, errors, np.concatenate(amended))

    def part(self, span: slice) -> "PackedQueries":
        return PackedQueries(self.step, self.words[span], self.errors[span], self.amendments[span])


class Filter(ABC):
    """A cheap copy of the rows, whose scores bound their true distances from below."""

    name: str
    bound: Bound

    def __init__(
        self, geometry: Geometry, points: np.ndarray, step: TileStep, run_lengths: Sequence[int],
        run_shift: int = 0,
    ) -> None:  # fmt: skip
        self.geometry, self.points, self.step = geometry, points, step
        ends = [1 + end for end in accumulate(run_lengths)]
        self.words, self.lane = ends[-1], np.dtype(f"u{step.lane_bytes}")
        self.layout = np.array([self.words, run_shift, *ends], np.int64)
        self.constants = np.zeros((2, self.words), np.float32)
        self.addresses = self.layout.ctypes.data, self.constants.ctypes.data

    @abstractmethod
    def packed(self, rows: np.ndarray) -> np.ndarray:
        """The words of the points numbered `rows`. Threads may pack at once."""

    @abstractmethod
    def pack_queries(self, queries: np.ndarray) -> PackedQueries: ...

    def panels(self, n_jobs: int | None, rows: np.ndarray | None = None) -> np.ndarray:
        """The points numbered `rows`, or all, in panels. Do this before any query.

        The last point fills up the last panel.
        """
        each = self.step.panel_rows(processor.host())
        count = len(self.points if rows is None else rows)
        data = aligned((-(-count // each), self.words, each), self.lane)

        def fill(span: slice) -> None:
            places = np.arange(span.start * each, span.stop * each, dtype=np.int32)
            places = np.minimum(places, count - 1)
            words = self.packed(places if rows is None else rows[places])
            fill_panels(words.view(self.lane), data[span])

        run_spans(fill, (len(data), each * self.points.shape[1]), n_jobs)
        return data


class Grid:
    """An origin and a scale for some of the columns, and the box that values are clamped to."""

    def __init__(
        self, columns: np.ndarray, lines: np.ndarray, low: float, high: float, unit: bool
    ) -> None:
        self.columns, self.lines, self.processor = columns, lines, processor.host()
        self.placing = Placement(low, high, columns.tolist() == list(range(len(columns))), unit)

    def far_outside(self, rows: np.ndarray) -> np.ndarray:
        """Which rows have a value that clamping moves by more than half the box."""
        low, high, _, unit = self.placing
        if unit:
            return np.zeros(len(rows), bool)
        with np.errstate(all="ignore"):
            placed = (rows[:, self.columns] - self.lines[0]) * self.lines[1]
        return (np.abs(placed - (low + high) / 2) > high - low).any(axis=1)

    def source(self, table: np.ndarray, rows: np.ndarray | None = None) -> RowsOnGrid:
        """Those `rows` of a contiguous table, or all. The caller must keep the table alive."""
        rows = np.arange(len(table), dtype=np.int32) if rows is None else rows
        factors = _NO_LINES
        if self.placing.unit:
            find_unit_factors(table, rows, factors := np.empty((len(rows), 2)))
        (place,) = placing_code(self.processor, self.placing, table.dtype)
        return RowsOnGrid(
            place, table.ctypes.data, table.shape[1], rows, self.columns, self.lines, factors
        )


def aligned(shape: tuple[int, ...], lane: np.dtype) -> np.ndarray:
    """No vector load should straddle two cache lines."""
    size = math.prod(shape) * lane.itemsize
    block = np.empty(size + 64, np.uint8)
    start = -block.ctypes.data % 64
    return block[start : start + size].view(lane).reshape(shape)


def query_words(words: np.ndarray) -> np.ndarray:
    """As the tiles read them: a 16-bit word is stored twice over."""
    return (words * _TWICE if words.itemsize == 2 else words).view(np.int32)


def inverse(spread: float) -> float:
    return 1 / min(max(spread, 1e-300), 1e300) if spread > 0 else 1.0


class FloatFilter(Filter):
    """Centred, scaled float32 differences. The bound depends on the query alone."""

    name = "float32"
    edge = _FLOAT_EDGE

    def __init__(self, geometry: Geometry, points: np.ndarray) -> None:
        terms = geometry.terms
        lengths = [len(run) for run in terms.values()]
        super().__init__(geometry, points, TileStep(tuple(terms)), lengths)
        columns = np.concatenate(list(terms.values()))
        scales, count = geometry.scales[columns], len(columns)
        self.numbers = count - len(terms.get("mismatch", ()))  # mismatch columns come last
        self.grid = Grid(columns, np.ones((2, count)), -self.edge, self.edge, geometry.unit)
        self.grid.lines[0], self.zoom = 0, 1.0
        self.spreads = self._fit_grid(scales[: self.numbers]) if self.numbers else np.zeros(0)
        self.gaps = self.gaps_set_apart = _NO_LINES
        if geometry.query_share:
            self.gaps = np.full((2, count), np.nan)
            self.gaps[0] = geometry.gap_charges[columns] if len(geometry.gap_charges) else 0
            self.gaps_set_apart = np.full((2, count), -1.0)
            self.gaps_set_apart[1, : self.numbers] = np.minimum(2 * self.spreads, _FLOAT_EDGE)
        self.constants[0, 1:] = geometry.outer if "power" in terms else np.minimum(scales, 1e30)
        self.rounding = 3 * ROUNDING, geometry.floor * self.zoom + count * 2.0**-120
        gain = (1 + 2 * ROUNDING) ** (2 * geometry.outer + count + 8)
        self.bound = Bound(
            gain=gain * 1.07 if "power" in terms else gain,
            outer=geometry.outer,
            offset=count * 2.0**-99,
            factor=float(geometry.factor * self.zoom),
            inner=geometry.inner,
            per_error=self.rounding[0] if geometry.outer >= 1 else 0.0,  # or else it is amended
            slack=self.rounding[1] if geometry.outer >= 1 else 0.0,
        )

    def _fit_grid(self, scales: np.ndarray) -> np.ndarray:
        """Returns each column's spread on the grid."""
        with np.errstate(all="ignore"):
            sample = sample_of(self.geometry, self.points, self.grid.columns[: self.numbers], 64)
            low, middle, high = low_middle_high(sample)
            spreads = (high - low) * scales
            if self.geometry.scale_free:
                self.zoom = 4 * inverse(spreads.max())
            self.grid.lines[0, : self.numbers] = middle
            self.grid.lines[1, : self.numbers] = np.minimum(scales * self.zoom, 1e305)
            return spreads * self.zoom

    def effective_columns(self) -> float:
        """How many columns as wide as the widest would spread the rows as much."""
        mismatches = self.constants[0, 1 + self.numbers :]
        spreads = np.fmin(np.append(self.spreads, mismatches), _FLOAT_EDGE)
        return float((spreads * inverse(spreads.max())).sum())

    def packed(self, rows: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        out = np.empty((len(rows), self.words), np.float32) if out is None else out
        pack_floats(self.grid.source(self.points, rows), self.gaps, out, 0, _NO_LINE)
        return out

    def coordinates(self, table: np.ndarray, n_jobs: int | None) -> np.ndarray:
        """The rows' words with each gap as a value to one side, for sorting rows into groups."""
        out, table = np.empty((len(table), self.words), np.float32), np.ascontiguousarray(table)

        def pack(span: slice) -> None:
            pack_floats(self.grid.source(table[span]), self.gaps_set_apart, out[span], 0, _NO_LINE)

        run_spans(pack, out.shape, n_jobs)
        return out

    def pack_queries(self, queries: np.ndarray, out: np.ndarray | None = None) -> PackedQueries:
        """A query's error is its size, which rounding is in proportion to."""
        geometry, sizes = self.geometry, np.empty(len(queries))
        words = np.empty((len(queries), self.words), np.float32) if out is None else out
        pack_floats(self.grid.source(queries), self.gaps, words, self.numbers, sizes)
        if geometry.outer >= 1 and geometry.scale_free and not geometry.query_share:
            return PackedQueries(self.step, words.view(np.int32), sizes)
        amendments, moved = np.empty((len(queries), 2)), sizes * self.rounding[0] + self.rounding[1]
        amendments[:, 0] = geometry.query_share(queries) if geometry.query_share else 1
        if geometry.outer < 1:
            amendments[:, 1] = (self.words - 1) * moved**geometry.outer
        else:  # a row's starting charge may cover columns that the query lacks too
            amendments[:, 1] = 0 if geometry.scale_free else moved + words[:, 0]
        return PackedQueries(self.step, words.view(np.int32), sizes, amendments)


class BitFilter(Filter):
    """Whether each value is zero, one bit a column. Differing bits are differing values."""

    name = "bits"

    def __init__(self, geometry: Geometry, points: np.ndarray) -> None:
        step = TileStep(("differing_bits",), 8, floating=False, jaccard=not geometry.terms)
        super().__init__(geometry, points, step, [-(-points.shape[1] // 64)])
        largest = 0 if step.jaccard else 2**31 - 1
        self.bound = Bound(1 + 8 * ROUNDING, factor=float(geometry.factor), largest_score=largest)

    @staticmethod
    def serves(geometry: Geometry, points: np.ndarray) -> bool:
        if not geometry.terms:
            return True
        if (
            list(geometry.terms) != ["mismatch"]
            or geometry.query_share
            or geometry.scales.min() < 1
        ):
            return False
        sample = points[scattered(len(points), _SAMPLE)]
        return bool(((sample == 0) | (sample == 1)).all())

    def packed(self, rows: np.ndarray) -> np.ndarray:
        return self._words(self.points.take(rows, axis=0))

    def _words(self, rows: np.ndarray) -> np.ndarray:
        words = np.zeros((len(rows), self.words), np.uint64)
        packed = np.packbits(rows if rows.dtype == np.uint8 else rows != 0, axis=1)
        words.view(np.uint8)[:, 8 : 8 + packed.shape[1]] = packed
        if self.step.jaccard:
            words[:, 0] = np.bitwise_count(words).sum(axis=1)
        return words

    def pack_queries(self, queries: np.ndarray) -> PackedQueries:
        return PackedQueries(self.step, self._words(queries).view(np.int32), np.zeros(len(queries)))
