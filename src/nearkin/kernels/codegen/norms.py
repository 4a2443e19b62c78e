"""Exact float64 Euclidean and Manhattan distances, generated to measure four rows at once.

A search of narrow rows spends much of its time here. The order of the additions depends on the
number of columns alone, so a distance is the same in any list and on any processor.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from llvmlite import ir

from nearkin.kernels.jit.processor import Processor, load
from nearkin.kernels.jit.vectors import CELLS, F64, I32, I64, Value, VectorBuilder

SAFE_LOW, SAFE_HIGH = 1e-270, 1e270  # between these, a sum of squares has lost nothing
RESCALE = 2.0**600
_LANES = 4
_VECTOR = ir.VectorType(F64, _LANES)


class Norm(NamedTuple):
    """The sum of the gaps' sizes or squares. If `scaled`, each gap is times a constant."""

    squared: bool
    rooted: bool
    scaled: bool


@cache
def norm_address(processor: Processor, norm: Norm, dtype: np.dtype) -> int:
    return load(emit_norm, processor, norm, dtype.name)("measure")


def emit_norm(processor: Processor, norm: Norm, dtype: str) -> ir.Module:
    module = processor.new_module()
    _Measure(module, norm, CELLS[dtype]).emit()
    return module


class _Measure:
    """measure(table, width, constants, query, rows, count, out)"""

    def __init__(self, module: ir.Module, norm: Norm, cell: ir.Type) -> None:
        b = self.b = VectorBuilder.for_function(module, "measure", 7)
        table, self.width, scales, query, rows, self.count, out = b.function.args
        pointers = map(b.pointer, (table, scales, query, rows, out))
        self.table, self.scales, self.query, self.rows, self.out = pointers
        self.norm, self.cell = norm, cell

    def emit(self) -> None:
        self.b.count_up(I64(0), self.count, _LANES, self.measure_group)
        self.b.ret(I64(0))

    def places(self, first: Value) -> list[Value]:
        """The last row stands in for those that a group lacks."""
        b, last = self.b, self.b.sub(self.count, I64(1))
        return [b.generic("smin", b.add(first, I64(lane)), last) for lane in range(_LANES)]

    def rows_at(self, places: list[Value]) -> list[Value]:
        b = self.b
        return [
            b.at(self.table, self.cell, b.mul(b.read(self.rows, I64, place), self.width))
            for place in places
        ]

    def measure_group(self, first: Value) -> list[Value]:
        b, places = self.b, self.places(first)
        rows = self.rows_at(places)
        totals = self.sums(rows, b.add(first, I64(_LANES)))
        distances = self.roots(rows, totals) if self.norm.rooted else totals
        distances = b.smaller(distances, b.like(totals, np.inf))  # an overflow times zero is NaN
        for lane, place in enumerate(places):
            b.write(b.extract_element(distances, I32(lane)), self.out, place)
        return []

    def roots(self, rows: list[Value], totals: Value) -> Value:
        b, plain = self.b, self.b.generic("sqrt", totals)
        low = b.fcmp_ordered("<=", totals, b.like(totals, SAFE_LOW))
        unsafe = b.or_(low, b.fcmp_unordered(">=", totals, b.like(totals, SAFE_HIGH)))
        before = b.block
        with b.if_then(b.icmp_unsigned("!=", b.mask(unsafe), I64(0)), likely=False):
            shifts = b.select(low, b.like(totals, RESCALE), b.like(totals, 1 / RESCALE))
            rescaled = b.fdiv(b.generic("sqrt", self.sums(rows, shifts=shifts)), shifts)
            mended, within = b.select(unsafe, rescaled, plain), b.block
        distances = b.phi(_VECTOR)
        distances.add_incoming(plain, before)
        distances.add_incoming(mended, within)
        return distances

    def sums(self, rows: list[Value], following: Value = None, shifts: Value = None) -> Value:
        """Each row's total. Meanwhile the group that starts at `following` is fetched."""
        b, whole = self.b, self.b.and_(self.width, I64(-_LANES))

        def take_columns(column: Value, *totals: Value) -> list[Value]:
            for row in later:
                b.prefetch(b.at(row, self.cell, column))
            shared = [b.read(b.at(at, F64, column), _VECTOR) for at in (self.query, self.scales)]
            kind, added = ir.VectorType(self.cell, _LANES), []
            for lane, (row, total) in enumerate(zip(rows, totals, strict=True)):
                shift = shifts and b.splat(b.extract_element(shifts, I32(lane)), _LANES)
                added.append(
                    self.added(total, b.read(b.at(row, self.cell, column), kind), shift, *shared)
                )
            return added

        def take_column(column: Value, totals: Value) -> list[Value]:
            shared = [b.splat(b.read(at, F64, column), _LANES) for at in (self.query, self.scales)]
            cells = b.vector_of([b.read(row, self.cell, column) for row in rows])
            return [self.added(totals, cells, shifts, *shared)]

        later = self.rows_at(self.places(following)) if following else []
        parts = b.count_up(I64(0), whole, _LANES, take_columns, *[_VECTOR(None)] * _LANES)
        halves = [self.paired(two, [0, 4, 2, 6], 1) for two in (parts[:2], parts[2:])]
        (totals,) = b.count_up(
            whole, self.width, 1, take_column, self.paired(halves, [0, 1, 4, 5], 2)
        )
        return totals

    def paired(self, two: list[Value], lanes: list[int], apart: int) -> Value:
        """Add some lanes of two vectors to those `apart` from them."""
        picks = (ir.VectorType(I32, _LANES)([lane + gap for lane in lanes]) for gap in (0, apart))
        return self.b.fadd(*(self.b.shuffle_vector(*two, each) for each in picks))

    def added(self, total: Value, cells: Value, shift: Value, query: Value, scale: Value) -> Value:
        b = self.b
        gap = b.fsub(b.widened(cells), query)
        gap = b.fmul(gap, scale) if self.norm.scaled else gap
        if shift:
            gap = b.fmul(gap, shift)
            return b.fadd(total, b.larger(b.fmul(gap, gap), b.like(gap, 0)))
        return b.fadd(total, b.fmul(gap, gap) if self.norm.squared else b.generic("fabs", gap))
