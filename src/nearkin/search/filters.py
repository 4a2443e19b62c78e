"""Rows packed as float32, bytes or bits, each with a bound that makes it safe to prune by.

docs/exactness.md proves the bounds.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

import numpy as np

from nearkin.kernels import processor
from nearkin.kernels.packing import Coding, pack_bytes, pack_floats
from nearkin.kernels.ranker import LARGEST_KEY
from nearkin.kernels.steps import FLOAT_KEY_SHIFT, Step, byte_step
from nearkin.search.geometry import Geometry
from nearkin.search.sampling import low_middle_high, sample_of, scattered
from nearkin.search.threads import run_spans

_UNORDERED, _NO_SIZES, _NO_GAPS = np.zeros(0, np.int32), np.zeros(0), np.zeros((2, 0))
_ROUNDING = 2.0**-24  # of float32
_SAMPLE = 512
_RUN_COLUMNS = 56  # about as many as a 16-bit total can add up on the finest grid


class Filter(ABC):
    """A row within distance R of a query scores at most
    `gain * ((factor * R**inner + slack)**outer + offset)`."""

    name: str
    gain: float
    outer: float
    largest_score = 0

    def __init__(
        self, geometry: Geometry, points: np.ndarray, step: Step, run_lengths: Sequence[int],
        key_shift: int, run_shift: int = 0,
    ) -> None:  # fmt: skip
        self.geometry, self.points, self.step, self.key_shift = geometry, points, step, key_shift
        ends = [1 + end for end in accumulate(run_lengths)]
        self.words = ends[-1]
        self.layout = np.array([self.words, key_shift, run_shift, *ends], np.int64)
        self.constants = np.zeros(self.words, np.float32)
        self.addresses = self.layout.ctypes.data, self.constants.ctypes.data
        self.panel_rows = step.panel_rows(processor.host())

    @abstractmethod
    def panels(self, n_jobs: int | None) -> np.ndarray:
        """The rows as (panels, words, rows). Call this before packing any query."""

    @abstractmethod
    def pack_queries(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The queries' words as int32, and each one's factor, slack and offset."""

    def _filled(
        self, pack: Callable[[np.ndarray, np.ndarray], object], n_jobs: int | None
    ) -> np.ndarray:
        """Make the panels by calling `pack(rows, out)` on runs of them."""
        step, each = self.step, self.panel_rows
        lane = np.dtype(np.float32 if step.floating else f"u{step.lane_bytes}")
        data = aligned((-(-len(self.points) // each), self.words, each), lane)

        def fill(span: slice) -> None:
            pack(self.points[span.start * each : span.stop * each], data[span])

        run_spans(fill, len(data), each * self.points.shape[1], n_jobs)
        return data

    def _bounds(
        self, factor: float, slack: np.ndarray | float, offset: np.ndarray | float, count: int
    ) -> np.ndarray:
        bounds = np.empty((count, 3))
        bounds[:, 0], bounds[:, 1], bounds[:, 2] = factor, slack, offset
        return bounds


def aligned(shape: tuple[int, ...], lane: np.dtype) -> np.ndarray:
    """No vector load should straddle two cache lines."""
    size = math.prod(shape) * lane.itemsize
    block = np.empty(size + 64, np.uint8)
    start = -block.ctypes.data % 64
    return block[start : start + size].view(lane).reshape(shape)


def _transpose_into(out: np.ndarray, words: np.ndarray) -> None:
    """Put rows of words into panels. The last row fills what is left of the last panel."""
    whole, rest = divmod(len(words), out.shape[2])
    out[:whole] = words[: len(words) - rest].reshape(whole, out.shape[2], out.shape[1]).mT
    if rest:
        out[whole, :, :rest], out[whole, :, rest:] = words[-rest:].T, words[-1:].T


def _inverse(spread: float) -> float:
    return 1 / min(max(spread, 1e-300), 1e300) if spread > 0 else 1.0


class FloatFilter(Filter):
    """Centred, scaled float32 differences. The bound depends on the query alone."""

    name = "float32"

    def __init__(self, geometry: Geometry, points: np.ndarray) -> None:
        terms = geometry.terms
        lengths = [len(run) for run in terms.values()]
        super().__init__(geometry, points, Step(tuple(terms)), lengths, FLOAT_KEY_SHIFT)
        self.columns = np.concatenate(list(terms.values()))
        scales, count = geometry.scales[self.columns], len(self.columns)
        self.numbers = count - len(terms.get("mismatch", ()))  # mismatch columns come last
        self.grid = np.zeros((2, count))
        self.grid[1], self.zoom = 1, 1.0
        spreads = self._fit_grid(scales[: self.numbers]) if self.numbers else 0.0
        self.gaps = self.gaps_set_apart = _NO_GAPS
        if geometry.query_share:
            self.gaps = np.full((2, count), np.nan)
            self.gaps[0] = geometry.gap_charges[self.columns] if len(geometry.gap_charges) else 0
            self.gaps_set_apart = np.full((2, count), -1.0)
            self.gaps_set_apart[1, : self.numbers] = np.minimum(2 * spreads, 1e18)
        self.constants[1:] = geometry.outer if "power" in terms else np.minimum(scales, 1e30)
        self.outer = geometry.outer
        self.gain = (1 + 2 * _ROUNDING) ** (2 * self.outer + count + 8)
        self.gain *= 1.07 if "power" in terms else 1

    def _fit_grid(self, scales: np.ndarray) -> np.ndarray:
        """Returns each column's spread on the grid."""
        with np.errstate(all="ignore"):
            sample = sample_of(self.geometry, self.points, self.columns[: self.numbers], 64)
            low, middle, high = low_middle_high(sample)
            spreads = (high - low) * scales
            if self.geometry.scale_free:
                self.zoom = 4 * _inverse(spreads.max())
            self.grid[0, : self.numbers] = middle
            self.grid[1, : self.numbers] = np.minimum(scales * self.zoom, 1e305)
            return spreads * self.zoom

    def panels(self, n_jobs: int | None) -> np.ndarray:
        return self._filled(lambda rows, out: _transpose_into(out, self.packed(rows)), n_jobs)

    def packed(self, rows: np.ndarray, order: np.ndarray = _UNORDERED) -> np.ndarray:
        """The words of `rows`, or of those among them that are in `order`."""
        out = np.empty((len(order) or len(rows), self.words), np.float32)
        self._pack(rows, order, self.gaps, out, _NO_SIZES)
        return out

    def coordinates(self, rows: np.ndarray, n_jobs: int | None) -> np.ndarray:
        """The rows' words with each gap as a value to one side, for sorting rows into groups."""
        out = np.empty((len(rows), self.words), np.float32)

        def pack(span: slice) -> None:
            self._pack(rows[span], _UNORDERED, self.gaps_set_apart, out[span], _NO_SIZES)

        run_spans(pack, *out.shape, n_jobs)
        return out

    def _pack(
        self,
        rows: np.ndarray,
        order: np.ndarray,
        gaps: np.ndarray,
        out: np.ndarray,
        sizes: np.ndarray,
    ) -> None:
        placing = self.columns, self.grid, self.geometry.unit
        pack_floats(rows, order, *placing, gaps, out, self.numbers, sizes)

    def pack_queries(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        geometry, count = self.geometry, self.words - 1
        words, sizes = np.empty((len(queries), self.words), np.float32), np.empty(len(queries))
        self._pack(queries, _UNORDERED, self.gaps, words, sizes)
        error = sizes * (3 * _ROUNDING) + (geometry.floor * self.zoom + count * 2.0**-120)
        factor, least = geometry.factor * self.zoom, count * 2.0**-99
        if self.outer < 1:
            bounds = self._bounds(factor, 0.0, count * error**self.outer + least, len(queries))
        elif geometry.scale_free:
            bounds = self._bounds(factor, error, least, len(queries))
        else:  # a row's starting charge may cover columns that the query lacks too
            bounds = self._bounds(factor, error, error + words[:, 0] + least, len(queries))
        if geometry.query_share:
            bounds[:, 0] *= geometry.query_share(queries)
        return words.view(np.int32), bounds


class ByteFilter(Filter):
    """Rows rounded to one grid of bytes. Distances are off by the two rows' rounding at most."""

    name = "int8"
    slack: float
    query_coding: Coding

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
        self.outer, self.gain = geometry.outer, (1 + 1e-9) / geometry.outer / 2**run_shift
        self.inflation = 1 + 4 * _ROUNDING * (len(self.columns) + 2)  # errors are summed in float32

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
        self.zoom, self.columns, self.run_ends = levels * per_span, columns[kept], edges[1:]
        scales = np.minimum(scales * self.zoom, 1e305)
        # The median lands on a level, so the commonest value of a sparse column is not rounded.
        # The levels that a column does not need go mostly to its longer tail.
        below = np.where(high > low, (middle - low) / (high - low), 0.5)
        origins = middle - np.rint(below * top) / scales
        self.grid = np.array([np.where(np.isfinite(origins), origins, 0), scales]).take(
            kept, axis=1
        )
        return runs * farthest * levels**geometry.outer

    def panels(self, n_jobs: int | None) -> np.ndarray:
        errors: list[float] = []
        top, centre = self.step.levels
        coding = Coding(self.squared, float(top), 0, 1, centre)
        data = self._filled(
            lambda rows, out: errors.append(self._pack(rows, coding, out).max()), n_jobs
        )
        self.query_coding = (
            coding._replace(base=centre, sign=-1, centre=0) if self.squared else coding
        )
        self.slack = max(errors) * self.inflation + len(self.columns) * 2.0**-14
        self.slack += self.geometry.floor * self.zoom
        return data

    def _pack(self, rows: np.ndarray, coding: Coding, out: np.ndarray) -> np.ndarray:
        words, errors = np.zeros(self.run_ends[-1], out.dtype), np.empty(len(out) * out.shape[2])
        scratch = np.empty(len(self.columns), np.float32), words.view(np.uint8), words
        settings = self.columns, self.grid, self.geometry.unit, coding, self.run_ends
        pack_bytes(rows, *settings, out, *scratch, errors)
        return errors

    def pack_queries(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        packed = np.empty((len(queries), self.words, 1), f"u{self.step.lane_bytes}")
        slack = self._pack(queries, self.query_coding, packed) * self.inflation + self.slack
        words = packed[..., 0] * np.uint32(0x10001) if self.step.lane_bytes == 2 else packed[..., 0]
        factor, offset = self.geometry.factor * self.zoom, 2.0 * self.squared * len(self.run_ends)
        return words.view(np.int32), self._bounds(factor, slack, offset, len(queries))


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
    gain, outer = 1 + 8 * _ROUNDING, 1.0

    def __init__(self, geometry: Geometry, points: np.ndarray) -> None:
        step = Step(("differing_bits",), 8, floating=False, jaccard=not geometry.terms)
        width = points.shape[1]
        key_shift = FLOAT_KEY_SHIFT if step.jaccard else (width // LARGEST_KEY).bit_length()
        super().__init__(geometry, points, step, [-(-width // 64)], key_shift)
        self.largest_score = 0 if step.jaccard else 2**31 - 1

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

    def panels(self, n_jobs: int | None) -> np.ndarray:
        return self._filled(lambda rows, out: _transpose_into(out, self._words(rows)), n_jobs)

    def _words(self, rows: np.ndarray) -> np.ndarray:
        words = np.zeros((len(rows), self.words), np.uint64)
        packed = np.packbits(rows if rows.dtype == np.uint8 else rows != 0, axis=1)
        words.view(np.uint8)[:, 8 : 8 + packed.shape[1]] = packed
        if self.step.jaccard:
            words[:, 0] = np.bitwise_count(words).sum(axis=1)
        return words

    def pack_queries(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        words = self._words(queries).view(np.int32)
        return words, self._bounds(self.geometry.factor, 0.0, 0.0, len(queries))
