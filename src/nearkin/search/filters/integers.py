"""Filters that round rows to one grid of integers.

A distance is off by the two rows' rounding at most; docs/exactness.md proves the bound.
"""

import math
from abc import abstractmethod
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nearkin.kernels.codegen.formats import LARGEST_KEY
from nearkin.kernels.codegen.steps import SHORT_STEP, TileStep, byte_step
from nearkin.kernels.jit import processor
from nearkin.kernels.search.packing import Coding, RowsOnGrid, pack_integers
from nearkin.kernels.search.ranker import Bound
from nearkin.search.filters.floats import (
    ROUNDING,
    Filter,
    Grid,
    PackedQueries,
    inverse,
    query_words,
)
from nearkin.search.geometry import Geometry
from nearkin.search.sampling import low_middle_high, sample_of

_MOST_COLUMNS = 2**16
_RUN_COLUMNS = 56  # about as many as a 16-bit total can add up on the finest grid of bytes


class _Spread(NamedTuple):
    """A sample of the columns, and where all but their most extreme values lie."""

    columns: np.ndarray
    scales: np.ndarray  # those that give the widest column a span of 1
    per_span: float  # the factor from the geometry's scales to those
    sample: np.ndarray
    low: np.ndarray
    middle: np.ndarray
    high: np.ndarray


class _Plan(NamedTuple):
    """Which columns are packed as integers, and on what grid."""

    kept: np.ndarray  # the places of the columns to pack, in order
    run_ends: np.ndarray  # in words of codes
    levels: float  # that the widest column's span takes
    top: int  # the last level
    centre: int  # the level that a query's codes are taken from


class RoundedFilter(Filter):
    """A filter that scores rows by their codes on a grid of integers."""

    code: np.dtype

    def __init__(self, geometry: Geometry, points: np.ndarray, step: TileStep) -> None:
        self.per_word = step.lane_bytes // self.code.itemsize
        largest_score = LARGEST_KEY if step.lane_bytes == 2 else 2**31 - 1
        with np.errstate(all="ignore"):
            spread = _spread_of(geometry, points)
            plan = self._plan(spread, step, len(points), largest_score)
            self.grid = _grid(spread, plan, geometry.unit)
        self.run_ends, runs, count = plan.run_ends, len(plan.run_ends), len(plan.kept)
        run_shift = (runs - 1).bit_length() if step.lane_bytes == 2 else 0
        edges = pairwise([0, *plan.run_ends.tolist()])
        lengths = [end - start + (start > 0) for start, end in edges]
        super().__init__(geometry, points, replace(step, staged=runs > 1), lengths, run_shift)
        self.row_coding = Coding(step.products, 0, 1, plan.centre)
        self.query_coding = Coding(True, plan.centre, -1, 0) if step.products else self.row_coding
        self.row_errors: list[float] = []
        zoom = float(plan.levels * spread.per_span)
        self.bound = Bound(
            gain=(1 + 1e-9) / geometry.outer / 2**run_shift,
            outer=geometry.outer,
            offset=2.0 * step.products * runs,
            factor=geometry.factor * zoom,
            inner=geometry.inner,
            per_error=1 + 4 * ROUNDING * (count + 2),  # errors are summed in float32
            slack=4 * ROUNDING * plan.top * count + geometry.floor * zoom,  # and so are places held
            largest_score=largest_score,
        )
        self._slack = self.bound.slack  # before the rows' own rounding

    @abstractmethod
    def _plan(self, spread: _Spread, step: TileStep, rows: int, largest_score: int) -> _Plan: ...

    def _run_ends(self, columns: int, each: int) -> np.ndarray:
        runs = max(1, round(columns / each))
        return np.arange(1, runs + 1) * -(-columns // self.per_word) // runs

    def panels(self, n_jobs: int | None, rows: np.ndarray | None = None) -> np.ndarray:
        data, bound = super().panels(n_jobs, rows), self.bound
        self.bound = bound._replace(slack=self._slack + max(self.row_errors) * bound.per_error)
        return data

    def packed(self, rows: np.ndarray) -> np.ndarray:
        words, errors = self._pack(self.grid.source(self.points, rows), self.row_coding)
        self.row_errors.append(float(errors.max()))
        return words

    def pack_queries(self, queries: np.ndarray) -> PackedQueries:
        words, errors = self._pack(self.grid.source(queries), self.query_coding)
        return PackedQueries(self.step, query_words(words), errors)

    def _pack(self, source: RowsOnGrid, coding: Coding) -> tuple[np.ndarray, np.ndarray]:
        rows, count = len(source.rows), len(source.columns)
        places = np.empty((1 << (1024 // count).bit_length(), 1 + count), np.float32)
        words, errors = np.zeros((rows, self.words), self.lane), np.empty(rows)
        pack_integers(source, coding, self.run_ends, places, words, words.view(self.code), errors)
        return words, errors


class ByteFilter(RoundedFilter):
    """The filter whose codes are one byte each."""

    name, code = "int8", np.dtype(np.uint8)

    def __init__(self, geometry: Geometry, points: np.ndarray) -> None:
        super().__init__(geometry, points, byte_step(processor.host(), "squared" in geometry.terms))

    @staticmethod
    def serves(geometry: Geometry) -> bool:
        terms = (["squared"], ["absolute"]) if processor.host().has("sse2") else (["squared"],)
        return list(geometry.terms) in terms and len(geometry.scales) <= _MOST_COLUMNS

    def _plan(self, spread: _Spread, step: TileStep, rows: int, largest_score: int) -> _Plan:
        power, pairs = 1 + step.products, (spread.sample.shape[1] + 1) // 2
        sample = np.minimum(np.maximum(spread.sample, spread.low[:, None]), spread.high[:, None])
        apart = np.abs(sample[:, -pairs:] - sample[:, :pairs]) * spread.scales[:, None]
        parts = np.fmin(apart, 1) ** power
        kept = _telling_columns(parts.sum(axis=1))
        # Longer runs are quicker and coarser, which pays where the rows are many for their width.
        long = rows > 200 * len(kept) or step.lane_bytes > 2
        run_ends = self._run_ends(
            len(kept), _RUN_COLUMNS * (1 + long) if step.products else len(kept)
        )
        # Keep distant pairs from wrapping round to look near.
        totals = np.add.reduceat(parts[kept], [0, *run_ends[:-1] * self.per_word]) / power
        farthest = max(1.1 * totals.max(), totals[0].mean() + 5 * totals[0].std(), 1e-9)
        levels = min(step.levels[0], (largest_score / farthest) ** (1 / power))
        return _Plan(kept, run_ends, levels, *step.levels)


class ShortFilter(RoundedFilter):
    """Half the speed of bytes, on a finer and wider grid: for heavy tails and small tables."""

    name, code = "int16", np.dtype(np.uint16)

    def __init__(self, geometry: Geometry, points: np.ndarray) -> None:
        super().__init__(geometry, points, SHORT_STEP)

    @staticmethod
    def serves(geometry: Geometry) -> bool:
        squared = ByteFilter.serves(geometry) and "squared" in geometry.terms
        return squared and processor.host().has("sse2")

    def _plan(self, spread: _Spread, step: TileStep, rows: int, largest_score: int) -> _Plan:
        count = len(spread.columns)
        top = min(math.isqrt((largest_score - 1) // count), 2**15 - 1)  # so that no sum overflows
        levels = min(top, max(400, top / 10))  # the rest are for values far beyond the sample's
        return _Plan(np.arange(count), self._run_ends(count, 2 * _RUN_COLUMNS), levels, top, 0)


def _spread_of(geometry: Geometry, points: np.ndarray) -> _Spread:
    (columns,) = geometry.terms.values()
    most = min(512, 64 + len(points) // 32, 128 + (1 << 14) // len(columns))
    sample, scales = sample_of(geometry, points, columns, most), geometry.scales[columns]
    low, middle, high = low_middle_high(sample)
    per_span = inverse(((high - low) * scales).max())
    return _Spread(columns, scales * per_span, per_span, sample, low, middle, high)


def _grid(spread: _Spread, plan: _Plan, unit: bool) -> Grid:
    """The median lands on a level, so the commonest value of a sparse column is not rounded. The
    levels that a column does not need go mostly to its longer tail."""
    low, middle, high = spread.low, spread.middle, spread.high
    scales = np.minimum(spread.scales * plan.levels, 1e305)
    below = np.where(high > low, (middle - low) / (high - low), 0.5)
    origins = middle - np.rint(below * plan.top) / scales
    lines = np.array([np.where(np.isfinite(origins), origins, 0), scales]).take(plan.kept, axis=1)
    return Grid(spread.columns[plan.kept], lines, 0.0, float(plan.top), unit)


def _telling_columns(contributions: np.ndarray) -> np.ndarray:
    """The columns to pack. If many are uneven, the most telling go first, to rule rows out early.

    Those that together add a hundredth of a typical score are left out, which only lowers scores.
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
