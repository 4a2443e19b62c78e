"""Generated code that puts rows on a filter's grid as float32: shifted, scaled and clamped."""

from typing import NamedTuple

import numpy as np
from llvmlite import ir

from nearkin.kernels.jit.processor import Processor, generated
from nearkin.kernels.jit.vectors import CELLS, F32, F64, I32, I64, Value, VectorBuilder

_ROWS_AHEAD = 32


class Placement(NamedTuple):
    """How rows are put on a filter's grid. Code is generated for each such choice."""

    low: float  # a gap stays a gap unless this is 0
    high: float
    in_order: bool  # whether the columns wanted are the first ones, as they come
    unit: bool  # whether each row is first multiplied by its two factors


@generated("place")
def placing_code(module: ir.Module, _: Processor, placing: Placement, dtype: np.dtype) -> None:
    """place(table, width, rows, n_rows, columns, n_columns, grid, factors, first, last, out)

    Places those of the `rows` from `first` to `last`. In `out`, each starts with a word of zero.
    `grid` holds each column's origin, and then each one's scale.
    """
    b, cell = VectorBuilder.for_function(module, "place", 11), CELLS[dtype.name]
    given = b.function.args
    table, width, rows, n_rows, columns, n_columns, grid, factors, first, last, out = given
    pointers = map(b.pointer, (table, rows, columns, grid, factors, out))
    table, rows, columns, grid, factors, out = pointers

    def row_at(position: Value) -> Value:
        return b.at(table, cell, b.mul(b.zext(b.read(rows, I32, position), I64), width))

    def place_row(position: Value, words: Value) -> list[Value]:
        values = row_at(position)
        later = row_at(b.generic("smin", b.add(position, I64(_ROWS_AHEAD)), b.sub(n_rows, I64(1))))
        own = [b.read(factors, F64, position, position, each) for each in range(2 * placing.unit)]

        def place_columns(start: Value, lanes: int) -> list[Value]:
            b.prefetch(b.at(later, cell, start))
            kind = ir.VectorType(cell, lanes)
            if placing.in_order:
                cells = b.read(b.at(values, cell, start), kind)
            else:
                wanted = (b.read(columns, I64, start, lane) for lane in range(lanes))
                cells = b.vector_of([b.read(values, cell, column) for column in wanted])
            placed = b.widened(cells)
            for factor in own:
                placed = b.fmul(placed, b.splat(factor, lanes))
            origins = b.read(b.at(grid, F64, start), placed.type)
            scales = b.read(b.at(grid, F64, n_columns, start), placed.type)
            placed = b.fmul(b.fsub(placed, origins), scales)
            low, high = b.like(placed, placing.low), b.like(placed, placing.high)
            # Each of these gives its second value if either is NaN.
            placed = b.smaller(
                high, b.larger(low, placed) if placing.low else b.larger(placed, low)
            )
            b.write(b.fptrunc(placed, ir.VectorType(F32, lanes)), b.at(words, F32, start, 1))
            return []

        start = I64(0)
        for lanes in (8, 2, 1):
            end = b.and_(n_columns, I64(-lanes))
            b.count_up(start, end, lanes, lambda column, lanes=lanes: place_columns(column, lanes))
            start = end
        b.write(F32(0), words)
        return [b.at(words, F32, n_columns, 1)]

    b.count_up(first, last, 1, place_row, b.at(out, F32))
    b.ret(I64(0))
