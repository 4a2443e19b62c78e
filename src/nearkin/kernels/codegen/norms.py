"""Exact float64 Euclidean, Manhattan and Gower distances, generated to measure four rows at once.

A search of narrow rows spends much of its time here. The order of the additions depends on the
number of columns alone, so a distance is the same in any list and at any vector width.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from nearkin.kernels.jit.processor import Processor, generated
from nearkin.kernels.jit.vectors import CELLS, F64, I32, I64, Value, VectorBuilder

SAFE_LOW, SAFE_HIGH = 1e-270, 1e270  # between these, a sum of squares has lost nothing
RESCALE = 2.0**600
_LANES = 4
_FUSED = ("contract",)  # a square and its addition, which halves the time for a wide row
_VECTOR = ir.VectorType(F64, _LANES)


class Norm(NamedTuple):
    """The sum of the differences' sizes or squares. If `scaled`, each is times a constant.

    If it `skips_gaps`, the sum over the columns that both rows have is scaled up to all columns.
    """

    squared: bool
    rooted: bool
    scaled: bool
    skips_gaps: bool = False


class Gower(NamedTuple):
    """Its constants are five lines, with a value for each column, and then the divisor of the sum.

    The lines: the weight; the range; 1 if the part is squared; the difference above which the part
    is 1, which is 0 for a mismatch and else infinite; the typical distance, or NaN to skip gaps.
    """

    divided: bool  # whether any range is not 1
    squared: bool  # whether any part is


# (cells, the query's, a reader of their constants by line, the row's own value) -> what they add
_Part = Callable[[Value, Value, Callable[[int], Value], Value], Value]


@generated("measure")
def norm_code(module: ir.Module, processor: Processor, norm: Norm | Gower, dtype: np.dtype) -> None:
    kind = _MeasureNorm if isinstance(norm, Norm) else _MeasureGower
    kind(module, norm, CELLS[dtype.name]).emit()


class _Measure:
    """measure(table, width, constants, query, rows, count, out)"""

    def __init__(self, module: ir.Module, norm: Any, cell: ir.Type) -> None:
        b = self.b = VectorBuilder.for_function(module, "measure", 7)
        table, self.width, constants, query, rows, self.count, out = b.function.args
        pointers = map(b.pointer, (table, constants, query, rows, out))
        self.table, self.constants, self.query, self.rows, self.out = pointers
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
        later = self.rows_at(self.places(b.add(first, I64(_LANES))))
        distances = self.distances(self.rows_at(places), later)
        distances = b.smaller(distances, b.like(distances, np.inf))  # an overflow times zero is NaN
        for lane, place in enumerate(places):
            b.write(b.extract_element(distances, I32(lane)), self.out, place)
        return []

    def distances(self, rows: list[Value], later: list[Value]) -> Value:
        raise NotImplementedError

    def mended(self, plain: Value, unsafe: Value, careful: Callable[[], Value]) -> Value:
        """The `plain` distances, but for the `unsafe` ones, which are rare and take more work."""
        b, before = self.b, self.b.block
        with b.if_then(b.icmp_unsigned("!=", b.mask(unsafe), I64(0)), likely=False):
            mended, within = b.select(unsafe, careful(), plain), b.block
        distances = b.phi(_VECTOR)
        distances.add_incoming(plain, before)
        distances.add_incoming(mended, within)
        return distances

    def sums(
        self, rows: list[Value], part: _Part, later: Sequence[Value] = (), own: Value = None
    ) -> Value:
        """Each row's total of its parts. Meanwhile the `later` rows are fetched."""
        b, whole = self.b, self.b.and_(self.width, I64(-_LANES))

        def constants(column: Value, line: int) -> Value:
            return b.at(self.constants, F64, b.mul(self.width, I64(line)), column)

        def take_columns(column: Value, *totals: Value) -> list[Value]:
            for row in later:
                b.prefetch(b.at(row, self.cell, column))
            query, added = b.read(b.at(self.query, F64, column), _VECTOR), []
            for lane, (row, total) in enumerate(zip(rows, totals, strict=True)):
                cells = b.read(b.at(row, self.cell, column), ir.VectorType(self.cell, _LANES))
                value = own and b.splat(b.extract_element(own, I32(lane)), _LANES)
                parts = part(
                    b.widened(cells), query, lambda n: b.read(constants(column, n), _VECTOR), value
                )
                added.append(b.fadd(total, parts, flags=_FUSED))
            return added

        def take_column(column: Value, totals: Value) -> list[Value]:
            cells = b.widened(b.vector_of([b.read(row, self.cell, column) for row in rows]))
            query = b.splat(b.read(self.query, F64, column), _LANES)
            parts = part(
                cells, query, lambda n: b.splat(b.read(constants(column, n), F64), _LANES), own
            )
            return [b.fadd(totals, parts)]

        parts = b.count_up(I64(0), whole, _LANES, take_columns, *[_VECTOR(None)] * _LANES)
        halves = [self.paired(two, [0, 4, 2, 6], 1) for two in (parts[:2], parts[2:])]
        (totals,) = b.count_up(
            whole, self.width, 1, take_column, self.paired(halves, [0, 1, 4, 5], 2)
        )
        return totals

    def paired(self, two: list[Value], lanes: list[int], apart: int) -> Value:
        """Add some lanes of two vectors to those `apart` from them."""
        picks = (ir.VectorType(I32, _LANES)([lane + by for lane in lanes]) for by in (0, apart))
        return self.b.fadd(*(self.b.shuffle_vector(*two, each) for each in picks))


class _MeasureNorm(_Measure):
    """Writes the code that measures a Euclidean or Manhattan distance."""

    def distances(self, rows: list[Value], later: list[Value]) -> Value:
        b, totals = self.b, self.sums(rows, self.part, later)
        if not self.norm.rooted:
            return totals
        low = b.fcmp_ordered("<=", totals, b.like(totals, SAFE_LOW))
        unsafe = b.or_(low, b.fcmp_unordered(">=", totals, b.like(totals, SAFE_HIGH)))

        def rescaled() -> Value:
            shifts = b.select(low, b.like(totals, RESCALE), b.like(totals, 1 / RESCALE))
            return b.fdiv(b.generic("sqrt", self.sums(rows, self.part, own=shifts)), shifts)

        roots = self.mended(b.generic("sqrt", totals), unsafe, rescaled)
        if not self.norm.skips_gaps:
            return roots
        known = self.sums(rows, lambda x, q, *_: b.uitofp(b.fcmp_ordered("ord", x, q), _VECTOR))
        width = b.splat(b.sitofp(self.width, F64), _LANES)
        exact = b.generic("sqrt", b.fdiv(b.fmul(totals, width), known))  # so that whole numbers tie
        return b.select(unsafe, b.fmul(roots, b.generic("sqrt", b.fdiv(width, known))), exact)

    def part(self, x: Value, q: Value, constant: Any, shift: Value) -> Value:
        b = self.b
        apart = b.fmul(b.fsub(x, q), constant(0)) if self.norm.scaled else b.fsub(x, q)
        if shift or self.norm.skips_gaps:
            apart = b.fmul(apart, shift) if shift else apart
            return b.larger(b.fmul(apart, apart), b.like(x, 0))
        return b.fmul(apart, apart, flags=_FUSED) if self.norm.squared else b.generic("fabs", apart)


class _MeasureGower(_Measure):
    """A gap makes the plain sum NaN, and that row is then measured with care."""

    def distances(self, rows: list[Value], later: list[Value]) -> Value:
        b = self.b
        totals = self.sums(rows, lambda x, q, c, _: b.fmul(self.part(x, q, c), c(0)), later)
        weight = b.splat(b.read(self.constants, F64, b.mul(self.width, I64(5))), _LANES)

        def around_gaps() -> Value:
            total, counted, shared = (
                self.sums(rows, partial(self.known_part, each)) for each in range(3)
            )
            any_shared = b.fcmp_ordered(">", shared, _VECTOR(None))
            return b.select(any_shared, b.fdiv(total, counted), b.like(total, np.inf))

        has_gap = b.fcmp_unordered("uno", totals, totals)
        return self.mended(b.fdiv(totals, weight), has_gap, around_gaps)

    def part(self, x: Value, q: Value, constant: Any) -> Value:
        b = self.b
        apart = b.generic("fabs", b.fsub(x, q))
        part = b.fdiv(apart, constant(1)) if self.norm.divided else apart
        if self.norm.squared:
            squared = b.fcmp_ordered(">", constant(2), b.like(x, 0))
            part = b.select(squared, b.fmul(part, part), part)
        return b.select(b.fcmp_ordered(">", apart, constant(3)), b.like(x, 1), part)

    def known_part(self, which: int, x: Value, q: Value, constant: Any, _: Value) -> Value:
        """The weighted part, the weight that counts, or the weight that both rows have."""
        b, weight, zero = self.b, constant(0), self.b.like(x, 0)
        both, asked = b.fcmp_ordered("ord", x, q), b.fcmp_ordered("ord", q, q)
        part = b.select(both, self.part(x, q, constant), b.select(asked, constant(4), q))
        return (
            b.larger(b.fmul(part, weight), zero),
            b.select(b.fcmp_ordered("ord", part, part), weight, zero),
            b.select(both, weight, zero),
        )[which]
