"""Rows packed as float32, bytes or bits, each with a bound that makes it safe to prune by.

docs/exactness.md proves the bounds.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from nearkin.kernels import processor
from nearkin.kernels.packing import pack_bytes, pack_floats
from nearkin.kernels.scan import Panels
from nearkin.kernels.steps import Step, byte_step
from nearkin.kernels.tiles import tiles_for
from nearkin.search.geometry import Geometry
from nearkin.search.threads import run_all, spans

UNORDERED = np.zeros(0, np.int32)
_ROUNDING = 2.0**-24  # of float32
_SAMPLE = 512


class Filter(ABC):
    """A row within distance R of a query scores at most
    `gain * ((factor * R**inner + slack)**outer + offset)`."""

    name: str
    gain: float
    outer: float
    largest_key = 0
    order = UNORDERED

    def __init__(self, geometry: Geometry, step: Step, run_lengths: list[int]) -> None:
        self.geometry, self.step = geometry, step
        self.ends = 1 + np.cumsum(run_lengths, dtype=np.int64)
        self.words = int(self.ends[-1])
        self.constants = np.zeros(self.words, np.float32)
        self.panel_rows = step.panel_rows(processor.host())

    @abstractmethod
    def pack_queries(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The queries' words as int32, and each one's factor, slack and offset."""

    def _fill(
        self, n_panels: int, pack: Callable[[int, np.ndarray], object], n_jobs: int | None
    ) -> None:
        """Make the panels by calling `pack(first position, out)` on runs of them."""
        host, step = processor.host(), self.step
        lane = np.dtype(np.float32 if step.floating else f"u{step.lane_bytes}")
        data = self.data = _aligned((n_panels, self.words, self.panel_rows), lane)
        jobs = spans(n_panels, 1 + (1 << 17) // data[0].nbytes)
        run_all(lambda span: pack(span.start * self.panel_rows, data[span]), jobs, n_jobs)
        addresses = (array.ctypes.data for array in (self.ends, self.constants, data))
        layout = (step.tile(host)[0], *addresses, n_panels, self.panel_rows)
        self.panels = Panels(*tiles_for(host, step), *layout)

    def _bounds(
        self, factor: float, slack: np.ndarray | float, offset: np.ndarray | float, count: int
    ) -> np.ndarray:
        bounds = np.empty((count, 3))
        bounds[:, 0], bounds[:, 1], bounds[:, 2] = factor, slack, offset
        return bounds


def _aligned(shape: tuple[int, int, int], lane: np.dtype) -> np.ndarray:
    """No vector load should straddle two cache lines."""
    size = shape[0] * shape[1] * shape[2] * lane.itemsize
    block = np.empty(size + 64, np.uint8)
    start = -block.ctypes.data % 64
    return block[start : start + size].view(lane).reshape(shape)


def _sample(geometry: Geometry, points: np.ndarray, columns: np.ndarray, most: int) -> np.ndarray:
    """Scattered rows as (columns, rows). They only tune a filter, so any sample is safe."""
    rows = points[scattered(len(points), most)].astype(np.float64)
    if geometry.unit:
        rows /= np.abs(rows).max(axis=1, keepdims=True).clip(1e-300)
        rows /= np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-300)
    return np.ascontiguousarray(rows.T[columns])


def scattered(count: int, most: int) -> np.ndarray:
    """Up to `most` distinct positions, spread over `count` but in step with no period."""
    if count <= most:
        return np.arange(count)
    draws = np.arange(most)
    return draws * count // most + draws * draws * 2654435761 % (count // most)


def _quantile(ordered: np.ndarray, share: float) -> np.ndarray:
    """Of each sorted line's known values, which sort before its gaps; 0 if there are none."""
    last = np.maximum((ordered == ordered).sum(axis=1) - 1, 0)
    values = ordered[np.arange(len(ordered)), np.rint(last * share).astype(np.intp)]
    return np.where(values == values, values, 0.0)


def _inverse(spread: float) -> float:
    return 1 / min(max(spread, 1e-300), 1e300) if spread > 0 else 1.0


class FloatFilter(Filter):
    """Centred, scaled float32 differences. The bound depends on the query alone."""

    name = "float32"

    def __init__(self, geometry: Geometry, points: np.ndarray) -> None:
        terms = geometry.terms
        super().__init__(geometry, Step(tuple(terms)), [len(run) for run in terms.values()])
        self.points, self.columns = points, np.concatenate(list(terms.values()))
        scales, count = geometry.scales[self.columns], len(self.columns)
        self.numbers = count - len(terms.get("mismatch", ()))  # mismatch columns come last
        self.grid = np.zeros((3, count))
        self.grid[1], self.zoom = 1, 1.0
        if self.numbers:
            self._fit_grid(scales[: self.numbers])
        if len(geometry.gap_charges):
            self.grid[2] = geometry.gap_charges[self.columns]
        self.constants[1:] = geometry.outer if "power" in terms else scales.clip(max=1e30)
        self.outer = geometry.outer
        self.gain = (1 + 2 * _ROUNDING) ** (2 * self.outer + count + 8)
        self.gain *= 1.07 if "power" in terms else 1

    def _fit_grid(self, scales: np.ndarray) -> None:
        with np.errstate(all="ignore"):
            ordered = np.sort(_sample(self.geometry, self.points, self.columns[: self.numbers], 64))
            if self.geometry.scale_free:
                spreads = (_quantile(ordered, 0.99) - _quantile(ordered, 0.01)) * scales
                self.zoom = 4 * _inverse(spreads.max())
            self.grid[0, : self.numbers] = _quantile(ordered, 0.5)
            self.grid[1, : self.numbers] = (scales * self.zoom).clip(max=1e305)

    def pack_rows(self, order: np.ndarray, multiple: int, n_jobs: int | None) -> None:
        """Pack the points in `order`, padded to a whole `multiple` of rows."""
        self.order = order
        n_panels = -(-len(self.points) // multiple) * multiple // self.panel_rows
        self._fill(n_panels, lambda first, out: self._pack(self.points, order, first, out), n_jobs)

    def coordinates(self, points: np.ndarray, n_jobs: int | None) -> np.ndarray:
        """`points` packed one to a panel."""
        out = np.empty((len(points), self.words, 1), np.float32)
        jobs = spans(len(points), 1 + (1 << 17) // self.words)
        run_all(lambda span: self._pack(points, UNORDERED, span.start, out[span]), jobs, n_jobs)
        return out[..., 0]

    def _pack(self, points: np.ndarray, order: np.ndarray, first: int, out: np.ndarray) -> None:
        pack_floats(points, order, self.columns, self.grid, self.geometry.unit, first, out)

    def pack_queries(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        geometry, count = self.geometry, self.words - 1
        packed = np.empty((len(queries), self.words, 1), np.float32)
        self._pack(queries, UNORDERED, 0, packed)
        words = packed[..., 0]
        size = np.einsum("qc->q", np.fmax(np.abs(words[:, 1 : 1 + self.numbers]), 0), dtype=float)
        error = size * (3 * _ROUNDING) + (geometry.floor * self.zoom + count * 2.0**-120)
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

    def __init__(
        self, geometry: Geometry, points: np.ndarray, n_jobs: int | None, fine: bool = False
    ) -> None:
        self.squared = "squared" in geometry.terms
        step = byte_step(processor.host(), self.squared, fine)
        self.largest_key = 2**16 - 1 if step.lane_bytes == 2 else 2**31 - 1
        with np.errstate(all="ignore"):
            self._fit_grid(geometry, points)
        super().__init__(geometry, step, [-(-len(self.columns) // step.lane_bytes)])
        self.outer, self.gain = geometry.outer, (1 + 1e-9) / geometry.outer
        errors: list[float] = []

        def pack(first: int, out: np.ndarray) -> None:
            errors.append(self._pack(points, first, out).max())

        self._fill(-(-len(points) // self.panel_rows), pack, n_jobs)
        count = len(self.columns)
        self.inflation = 1 + 4 * _ROUNDING * (count + 2)  # the errors are summed in float32
        self.slack = max(errors) * self.inflation + count * 2.0**-14 + geometry.floor * self.zoom

    @staticmethod
    def serves(geometry: Geometry) -> bool:
        return list(geometry.terms) in (["squared"], ["absolute"]) and len(geometry.scales) <= 2**16

    def _fit_grid(self, geometry: Geometry, points: np.ndarray) -> None:
        (columns,) = geometry.terms.values()
        sample, scales = _sample(geometry, points, columns, _SAMPLE), geometry.scales[columns]
        ordered = np.sort(sample)
        low, high = _quantile(ordered, 0.002), _quantile(ordered, 0.998)
        sample = (sample.clip(low[:, None], high[:, None]) - low[:, None]) * scales[:, None]
        per_span = _inverse(((high - low) * scales).max())
        gaps = np.abs(sample - np.roll(sample, sample.shape[1] // 2, axis=1)) * per_span
        parts = np.nan_to_num(gaps) ** geometry.outer
        kept = _telling_columns(parts.mean(axis=1))
        # Keep distant pairs from wrapping round to look near.
        farthest = 1.15 * parts[kept].sum(axis=0).max() / geometry.outer
        levels = (self.largest_key / max(farthest, 1e-9)) ** (1 / geometry.outer)
        top = 127 if self.squared else 255
        self.coarsened = levels < 0.7 * top  # by the need to keep totals within 16 bits
        self.zoom, self.columns = min(levels, top) * per_span, columns[kept]
        scales, middle = (scales * self.zoom).clip(max=1e305), _quantile(ordered, 0.5)
        # The median lands on a level, so the commonest value of a sparse column is not rounded.
        level = np.rint((middle - low / 2 - high / 2) * scales + top / 2)
        origins = np.nan_to_num(middle - level / scales)
        self.grid = np.array([origins[kept], scales[kept]])

    def _pack(self, points: np.ndarray, first: int, out: np.ndarray) -> np.ndarray:
        words, errors = np.zeros(self.words - 1, out.dtype), np.empty(len(out) * out.shape[2])
        scratch = np.empty(len(self.columns), np.float32), words.view(np.uint8), words
        settings = self.columns, self.grid, self.geometry.unit, self.squared
        pack_bytes(points, *settings, first, out, *scratch, errors)
        return errors

    def pack_queries(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        packed = np.empty((len(queries), self.words, 1), self.data.dtype)
        slack = self._pack(queries, 0, packed) * self.inflation + self.slack
        words = packed[..., 0]
        if self.squared:
            codes = words[:, 1:].view(np.int8)
            np.negative(codes, out=codes)
        if self.step.lane_bytes == 2:
            words = words * np.uint32(0x10001)
        factor = self.geometry.factor * self.zoom
        return words.view(np.int32), self._bounds(factor, slack, 2.0 * self.squared, len(queries))


def _telling_columns(contributions: np.ndarray) -> np.ndarray:
    """Leave out the columns that together add a hundredth of a typical score, if they are many.

    A sum over some of the columns is still a lower bound.
    """
    rising = np.argsort(contributions)
    idle = int(np.searchsorted(np.cumsum(contributions[rising]), 0.01 * contributions.sum()))
    worthwhile = idle > len(rising) // 8 and len(rising) > 32
    return np.sort(rising[idle:]) if worthwhile else np.arange(len(rising))


class BitFilter(Filter):
    """Whether each value is zero, one bit a column. Differing bits are differing values."""

    name = "bits"
    gain, outer = 1 + 8 * _ROUNDING, 1.0

    def __init__(self, geometry: Geometry, points: np.ndarray, n_jobs: int | None) -> None:
        step = Step(("differing_bits",), 8, floating=False, jaccard=not geometry.terms)
        super().__init__(geometry, step, [-(-points.shape[1] // 64)])
        self.largest_key = 0 if step.jaccard else 2**31 - 1

        def pack(first: int, out: np.ndarray) -> None:
            count = len(out) * self.panel_rows
            words = self._words(points[first : first + count], count)
            out[:] = words.reshape(len(out), self.panel_rows, -1).transpose(0, 2, 1)

        self._fill(-(-len(points) // self.panel_rows), pack, n_jobs)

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

    def _words(self, rows: np.ndarray, count: int) -> np.ndarray:
        words = np.zeros((count, self.words), np.uint64)
        packed = np.packbits(rows if rows.dtype == np.uint8 else rows != 0, axis=1)
        words.view(np.uint8)[: len(rows), 8 : 8 + packed.shape[1]] = packed
        if self.step.jaccard:
            words[:, 0] = np.bitwise_count(words).sum(axis=1)
        return words

    def pack_queries(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        words = self._words(queries, len(queries)).view(np.int32)
        return words, self._bounds(self.geometry.factor, 0.0, 0.0, len(queries))
