"""Rows packed as float32, bytes or bits, each with a bound that makes it safe to prune by.

docs/exactness.md proves the bounds.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from nearkin.kernels import processor
from nearkin.kernels.packing import Coding, Source, find_unit_factors, pack_bytes, pack_floats
from nearkin.kernels.placing import Placing, placing_address
from nearkin.kernels.ranker import LARGEST_KEY, Bound
from nearkin.kernels.steps import FLOAT_KEY_SHIFT, Step, byte_step
from nearkin.search.geometry import Geometry
from nearkin.search.sampling import low_middle_high, sample_of, scattered
from nearkin.search.threads import run_spans

_NO_LINE, _NO_LINES = np.zeros(0), np.zeros((2, 0))
_ROUNDING = 2.0**-24  # of float32
_FLOAT_EDGE = 1e18  # values are clamped here, which only shortens distances and rules out inf - inf
_SAMPLE = 512
_RUN_COLUMNS = 56  # about as many as a 16-bit total can add up on the finest grid


class PackedQueries(NamedTuple):
    words: np.ndarray  # as int32
    errors: np.ndarray
    amendments: np.ndarray = _NO_LINES


class Filter(ABC):
    name: str
    bound: Bound

    def __init__(
        self, geometry: Geometry, points: np.ndarray, step: Step, run_lengths: Sequence[int],
        key_shift: int, run_shift: int = 0,
    ) -> None:  # fmt: skip
        self.geometry, self.points, self.step = geometry, points, step
        ends = [1 + end for end in accumulate(run_lengths)]
        self.words = ends[-1]
        self.layout = np.array([self.words, key_shift, run_shift, *ends], np.int64)
        self.constants = np.zeros(self.words, np.float32)
        self.addresses = self.layout.ctypes.data, self.constants.ctypes.data

    @abstractmethod
    def pack_panels(self, rows: np.ndarray, out: np.ndarray) -> None:
        """Pack the points numbered `rows` as (panels, words, rows). Threads may do so at once."""

    @abstractmethod
    def pack_queries(self, queries: np.ndarray) -> PackedQueries: ...

    def panels(self, n_jobs: int | None) -> np.ndarray:
        """Every point in panels; the last one fills up the last panel. Do this before any query."""
        step, each = self.step, self.step.panel_rows(processor.host())
        lane = np.dtype(np.float32 if step.floating else f"u{step.lane_bytes}")
        data = aligned((-(-len(self.points) // each), self.words, each), lane)

        def fill(span: slice) -> None:
            rows = np.arange(span.start * each, span.stop * each, dtype=np.int32)
            self.pack_panels(np.minimum(rows, len(self.points) - 1), data[span])

        run_spans(fill, len(data), each * self.points.shape[1], n_jobs)
        return data


class Grid:
    """An origin and a scale for some of the columns, and the box that values are clamped to."""

    def __init__(
        self, columns: np.ndarray, lines: np.ndarray, low: float, high: float, unit: bool
    ) -> None:
        self.columns, self.lines, self.processor = columns, lines, processor.host()
        self.placing = Placing(low, high, columns.tolist() == list(range(len(columns))), unit)

    def source(self, table: np.ndarray, rows: np.ndarray | None = None) -> Source:
        """Those `rows` of a contiguous table, or all. The caller must keep the table alive."""
        rows = np.arange(len(table), dtype=np.int32) if rows is None else rows
        factors = _NO_LINES
        if self.placing.unit:
            find_unit_factors(table, rows, factors := np.empty((len(rows), 2)))
        place = placing_address(self.processor, self.placing, table.dtype)
        return Source(
            place, table.ctypes.data, table.shape[1], rows, self.columns, self.lines, factors
        )


def aligned(shape: tuple[int, ...], lane: np.dtype) -> np.ndarray:
    """No vector load should straddle two cache lines."""
    size = math.prod(shape) * lane.itemsize
    block = np.empty(size + 64, np.uint8)
    start = -block.ctypes.data % 64
    return block[start : start + size].view(lane).reshape(shape)


def _transpose_into(out: np.ndarray, words: np.ndarray) -> None:
    out[:] = words.reshape(len(out), out.shape[2], out.shape[1]).mT


def _inverse(spread: float) -> float:
    return 1 / min(max(spread, 1e-300), 1e300) if spread > 0 else 1.0


class FloatFilter(Filter):
    """Centred, scaled float32 differences. The bound depends on the query alone."""

    name = "float32"

    def __init__(self, geometry: Geometry, points: np.ndarray) -> None:
        terms = geometry.terms
        lengths = [len(run) for run in terms.values()]
        super().__init__(geometry, points, Step(tuple(terms)), lengths, FLOAT_KEY_SHIFT)
        columns = np.concatenate(list(terms.values()))
        scales, count = geometry.scales[columns], len(columns)
        self.numbers = count - len(terms.get("mismatch", ()))  # mismatch columns come last
        self.grid = Grid(columns, np.ones((2, count)), -_FLOAT_EDGE, _FLOAT_EDGE, geometry.unit)
        self.grid.lines[0], self.zoom = 0, 1.0
        spreads = self._fit_grid(scales[: self.numbers]) if self.numbers else 0.0
        self.gaps = self.gaps_set_apart = _NO_LINES
        if geometry.query_share:
            self.gaps = np.full((2, count), np.nan)
            self.gaps[0] = geometry.gap_charges[columns] if len(geometry.gap_charges) else 0
            self.gaps_set_apart = np.full((2, count), -1.0)
            self.gaps_set_apart[1, : self.numbers] = np.minimum(2 * spreads, _FLOAT_EDGE)
        self.constants[1:] = geometry.outer if "power" in terms else np.minimum(scales, 1e30)
        gain = (1 + 2 * _ROUNDING) ** (2 * geometry.outer + count + 8)
        gain *= 1.07 if "power" in terms else 1
        self.rounding = 3 * _ROUNDING, geometry.floor * self.zoom + count * 2.0**-120
        base = (
            float(geometry.factor * self.zoom),
            geometry.inner,
            *(self.rounding if geometry.outer >= 1 else (0.0, 0.0)),
        )
        self.bound = Bound(gain, geometry.outer, count * 2.0**-99, *base, 0, FLOAT_KEY_SHIFT)

    def _fit_grid(self, scales: np.ndarray) -> np.ndarray:
        """Returns each column's spread on the grid."""
        with np.errstate(all="ignore"):
            sample = sample_of(self.geometry, self.points, self.grid.columns[: self.numbers], 64)
            low, middle, high = low_middle_high(sample)
            spreads = (high - low) * scales
            if self.geometry.scale_free:
                self.zoom = 4 * _inverse(spreads.max())
            self.grid.lines[0, : self.numbers] = middle
            self.grid.lines[1, : self.numbers] = np.minimum(scales * self.zoom, 1e305)
            return spreads * self.zoom

    def pack_panels(self, rows: np.ndarray, out: np.ndarray) -> None:
        _transpose_into(out, self.packed(rows))

    def packed(self, rows: np.ndarray) -> np.ndarray:
        """The words of the points numbered `rows`."""
        out = np.empty((len(rows), self.words), np.float32)
        pack_floats(self.grid.source(self.points, rows), self.gaps, out, 0, _NO_LINE)
        return out

    def coordinates(self, table: np.ndarray, n_jobs: int | None) -> np.ndarray:
        """The rows' words with each gap as a value to one side, for sorting rows into groups."""
        out, table = np.empty((len(table), self.words), np.float32), np.ascontiguousarray(table)

        def pack(span: slice) -> None:
            pack_floats(self.grid.source(table[span]), self.gaps_set_apart, out[span], 0, _NO_LINE)

        run_spans(pack, *out.shape, n_jobs)
        return out

    def pack_queries(self, queries: np.ndarray) -> PackedQueries:
        """A query's error is its size, which rounding is in proportion to."""
        geometry = self.geometry
        words, sizes = np.empty((len(queries), self.words), np.float32), np.empty(len(queries))
        pack_floats(self.grid.source(queries), self.gaps, words, self.numbers, sizes)
        if geometry.outer >= 1 and geometry.scale_free and not geometry.query_share:
            return PackedQueries(words.view(np.int32), sizes)
        amendments, moved = np.empty((len(queries), 2)), sizes * self.rounding[0] + self.rounding[1]
        amendments[:, 0] = geometry.query_share(queries) if geometry.query_share else 1
        if geometry.outer < 1:
            amendments[:, 1] = (self.words - 1) * moved**geometry.outer
        else:  # a row's starting charge may cover columns that the query lacks too
            amendments[:, 1] = 0 if geometry.scale_free else moved + words[:, 0]
        return PackedQueries(words.view(np.int32), sizes, amendments)


class ByteFilter(Filter):
    """Rows rounded to one grid of bytes. Distances are off by the two rows' rounding at most."""

    name = "int8"

    def __init__(self, geometry: Geometry, points: np.ndarray) -> None:
        self.squared = "squared" in geometry.terms
        step = byte_step(processor.host(), self.squared)
        self.largest_score = LARGEST_KEY if step.lane_bytes == 2 else 2**31 - 1
        with np.errstate(all="ignore"):
            farthest = self._fit_grid(geometry, points, step)
        runs = len(self.run_ends)
        run_shift = (runs - 1).bit_length() if step.lane_bytes == 2 else 0
        key_shift = 0 if step.lane_bytes == 2 else (int(farthest) // LARGEST_KEY).bit_length()
        lengths = [
            end - start + (start > 0) for start, end in pairwise([0, *self.run_ends.tolist()])
        ]
        step = replace(step, staged=runs > 1)
        super().__init__(geometry, points, step, lengths, key_shift, run_shift)
        centre, count = step.levels[1], len(self.grid.columns)
        self.row_coding = Coding(self.squared, 0, 1, centre)
        self.query_coding = Coding(True, centre, -1, 0) if self.squared else self.row_coding
        self.row_errors: list[float] = []
        self.bound = Bound(
            gain=(1 + 1e-9) / geometry.outer / 2**run_shift,
            outer=geometry.outer,
            offset=2.0 * self.squared * runs,
            factor=float(geometry.factor * self.zoom),
            inner=geometry.inner,
            per_error=1 + 4 * _ROUNDING * (count + 2),  # errors are summed in float32
            slack=float(count * 2.0**-14 + geometry.floor * self.zoom),
            largest_score=self.largest_score,
            key_shift=key_shift,
        )

    @staticmethod
    def serves(geometry: Geometry) -> bool:
        return list(geometry.terms) in (["squared"], ["absolute"]) and len(geometry.scales) <= 2**16

    def _fit_grid(self, geometry: Geometry, points: np.ndarray, step: Step) -> float:
        """Choose the columns, their runs and their grid. Returns a distant pair's score."""
        (columns,) = geometry.terms.values()
        most = min(_SAMPLE, 64 + len(points) // 32, 128 + (1 << 14) // len(columns))
        sample, scales = sample_of(geometry, points, columns, most), geometry.scales[columns]
        low, middle, high = low_middle_high(sample)
        per_span = _inverse(((high - low) * scales).max())
        sample, half = (
            np.minimum(np.maximum(sample, low[:, None]), high[:, None]),
            sample.shape[1] // 2,
        )
        gaps = np.abs(sample[:, half:] - sample[:, : sample.shape[1] - half])
        parts = np.fmin(gaps * (scales * per_span)[:, None], 1) ** geometry.outer
        kept = _telling_columns(parts.sum(axis=1))
        # Longer runs are quicker and coarser, which pays where the rows are many for their width.
        long = len(points) > 200 * len(kept) or step.lane_bytes > 2
        runs = max(1, round(len(kept) / _RUN_COLUMNS / (1 + long))) if self.squared else 1
        edges = np.arange(runs + 1) * -(-len(kept) // step.lane_bytes) // runs
        # Keep distant pairs from wrapping round to look near.
        totals = np.add.reduceat(parts[kept], edges[:-1] * step.lane_bytes) / geometry.outer
        farthest = max(1.1 * totals.max(), totals[0].mean() + 5 * totals[0].std(), 1e-9)
        top = step.levels[0]
        levels = min(top, (self.largest_score / farthest) ** (1 / geometry.outer))
        self.zoom, self.run_ends = levels * per_span, edges[1:]
        scales = np.minimum(scales * self.zoom, 1e305)
        # The median lands on a level, so the commonest value of a sparse column is not rounded.
        # The levels that a column does not need go mostly to its longer tail.
        below = np.where(high > low, (middle - low) / (high - low), 0.5)
        origins = middle - np.rint(below * top) / scales
        lines = np.array([np.where(np.isfinite(origins), origins, 0), scales]).take(kept, axis=1)
        self.grid = Grid(columns[kept], lines, 0.0, float(top), geometry.unit)
        return runs * farthest * levels**geometry.outer

    def panels(self, n_jobs: int | None) -> np.ndarray:
        data, bound = super().panels(n_jobs), self.bound
        self.bound = bound._replace(slack=bound.slack + max(self.row_errors) * bound.per_error)
        return data

    def pack_panels(self, rows: np.ndarray, out: np.ndarray) -> None:
        errors = self._pack(self.grid.source(self.points, rows), self.row_coding, out)
        self.row_errors.append(float(errors.max()))

    def _pack(self, source: Source, coding: Coding, out: np.ndarray) -> np.ndarray:
        words, errors = np.zeros(self.run_ends[-1], out.dtype), np.empty(len(source.rows))
        scratch = (
            np.empty(
                (1 << (1024 // len(source.columns)).bit_length(), 1 + len(source.columns)),
                np.float32,
            ),
            words.view(np.uint8),
            words,
        )
        pack_bytes(source, coding, self.run_ends, out, *scratch, errors)
        return errors

    def pack_queries(self, queries: np.ndarray) -> PackedQueries:
        packed = np.empty((len(queries), self.words, 1), f"u{self.step.lane_bytes}")
        errors = self._pack(self.grid.source(queries), self.query_coding, packed)
        words = packed[..., 0] * np.uint32(0x10001) if self.step.lane_bytes == 2 else packed[..., 0]
        return PackedQueries(words.view(np.int32), errors)


def _telling_columns(contributions: np.ndarray) -> np.ndarray:
    """The columns to pack. Where many are uneven, the most telling go first, to rule rows out early.

    Those that together add a hundredth of a typical score are left out: the rest is still a lower bound.
    """
    count = len(contributions)
    if count > 32:
        falling = np.argsort(-contributions)
        totals = np.cumsum(contributions[falling])
        needed = 1 + int(np.searchsorted(totals, 0.99 * totals[-1]))
        if needed < count - count // 8:
            return falling[:needed]
        if count > 3 * _RUN_COLUMNS and totals[count // 2] > 0.7 * totals[-1]:
            return falling
    return np.arange(count)


class BitFilter(Filter):
    """Whether each value is zero, one bit a column. Differing bits are differing values."""

    name = "bits"

    def __init__(self, geometry: Geometry, points: np.ndarray) -> None:
        step = Step(("differing_bits",), 8, floating=False, jaccard=not geometry.terms)
        width = points.shape[1]
        key_shift = FLOAT_KEY_SHIFT if step.jaccard else (width // LARGEST_KEY).bit_length()
        super().__init__(geometry, points, step, [-(-width // 64)], key_shift)
        base, largest = (float(geometry.factor), 1.0, 0.0, 0.0), 0 if step.jaccard else 2**31 - 1
        self.bound = Bound(1 + 8 * _ROUNDING, 1.0, 0.0, *base, largest, key_shift)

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

    def pack_panels(self, rows: np.ndarray, out: np.ndarray) -> None:
        _transpose_into(out, self._words(self.points.take(rows, axis=0)))

    def _words(self, rows: np.ndarray) -> np.ndarray:
        words = np.zeros((len(rows), self.words), np.uint64)
        packed = np.packbits(rows if rows.dtype == np.uint8 else rows != 0, axis=1)
        words.view(np.uint8)[:, 8 : 8 + packed.shape[1]] = packed
        if self.step.jaccard:
            words[:, 0] = np.bitwise_count(words).sum(axis=1)
        return words

    def pack_queries(self, queries: np.ndarray) -> PackedQueries:
        return PackedQueries(self._words(queries).view(np.int32), np.zeros(len(queries)))
