"""Pack rows as float32 words or as bytes. Word 0 of a row is its starting score.

`grid` holds an origin and a scale for each packed column.
"""

import math

import numpy as np

from nearkin.kernels.compiling import kernel, subroutine
from nearkin.kernels.intrinsics import Pointer, advanced, prefetch, start_of
from nearkin.kernels.measures import unit_factors

FLOAT_EDGE = 1e18  # values are clamped here, which only shortens distances and rules out inf - inf


@subroutine(forceinline=True)
def _place(
    values: Pointer, width: int, columns: Pointer, count: int, in_order: bool, unit: bool,
    grid: Pointer, low: float, high: float, out: Pointer,
) -> None:  # fmt: skip
    """Put one row's `columns` on the grid, clamped from `low` to `high`."""
    shift, factor = unit_factors(values, width) if unit else (1.0, 1.0)
    if in_order:  # contiguous loads vectorise
        for j in range(count):
            out[j] = _clamped((values[j] * shift * factor - grid[j]) * grid[count + j], low, high)
    else:
        for j in range(count):
            value = values[columns[j]] * shift * factor
            out[j] = _clamped((value - grid[j]) * grid[count + j], low, high)


@subroutine
def _clamped(value: float, low: float, high: float) -> float:
    """Floats keep their gaps. Bytes, whose `low` is 0, must be given a number."""
    value = (low if value < low else value) if low else (value if value > low else low)
    return high if value > high else value


@subroutine
def _in_order(columns: Pointer, count: int) -> bool:
    for j in range(count):
        if columns[j] != j:
            return False
    return True


@kernel(_nrt=False)
def pack_floats(
    table: np.ndarray, order: np.ndarray, columns: np.ndarray, grid: np.ndarray, unit: bool,
    gaps: np.ndarray, out: np.ndarray, numbers: int, sizes: np.ndarray,
) -> None:  # fmt: skip
    """Pack the rows of `table`, or those in `order` unless that is empty, one to a line of `out`.

    `gaps` holds what a gap in each column adds to word 0, and what it is stored as; it is empty if
    there can be none. `sizes`, unless empty, gets the sum of each row's first `numbers` magnitudes.
    """
    width, count, last = table.shape[1], columns.size, out.shape[0] - 1
    chosen = (start_of(columns, 0), count, _in_order(start_of(columns, 0), count))
    for position in range(out.shape[0]):
        row, packed = position, start_of(out, position * (count + 1) + 1)
        if order.size:
            prefetch(start_of(table, order[row + 12 if row + 12 < last else last] * width), 0)
            row = start_of(order, 0)[row]
        values = start_of(table, row * width)
        _place(values, width, *chosen, unit, start_of(grid, 0), -FLOAT_EDGE, FLOAT_EDGE, packed)
        charge = 0.0
        for j in range(gaps.shape[1]):
            if packed[j] != packed[j]:
                charge, packed[j] = charge + gaps[0, j], gaps[1, j]
        packed[-1] = charge
    for position in range(sizes.size):
        sizes[position] = _size(start_of(out, position * (count + 1) + 1), numbers)


@subroutine(fastmath={"reassoc"})
def _size(values: Pointer, count: int) -> float:
    total = 0.0
    for j in range(count):
        total += abs(values[j]) if values[j] == values[j] else 0.0
    return total


@subroutine(fastmath={"reassoc"})
def _quantise(places: Pointer, count: int, squared: bool, sign: int, codes: Pointer) -> tuple:
    error, norm = np.float32(0), np.int32(0)
    for j in range(count):
        code = np.int32(np.rint(places[j]))
        miss = abs(places[j] - np.float32(code))
        codes[j] = np.int32(code * np.int32(sign))
        error += miss * miss if squared else miss
        norm = np.int32(norm + code * code)
    return error, norm


@kernel(_nrt=False)
def pack_bytes(
    table: np.ndarray, columns: np.ndarray, grid: np.ndarray, unit: bool, squared: bool, sign: int,
    run_ends: np.ndarray, out: np.ndarray, places: np.ndarray, codes: np.ndarray, words: np.ndarray,
    errors: np.ndarray,
) -> None:  # fmt: skip
    """Round rows to 128 levels for squared gaps, or 256 for absolute ones, and store them times `sign`.

    `out[panel, word, lane]` belongs to row `panel * lanes + lane`, or to the last if there is none.
    Each run of columns starts with a word that holds half its squared length, rounded up. `words`
    is `codes` viewed as lanes. `errors` gets each row's distance from its rounded self.
    """
    last, width, count = table.shape[0] - 1, table.shape[1], columns.size
    depth, lanes, per_word = out.shape[1], out.shape[2], codes.size // words.size
    chosen = (start_of(columns, 0), count, _in_order(start_of(columns, 0), count))
    place, top = start_of(places, 0), 127.0 if squared else 255.0
    for panel in range(out.shape[0]):
        for lane in range(lanes):
            position = panel * lanes + lane
            values = start_of(table, (position if position < last else last) * width)
            _place(values, width, *chosen, unit, start_of(grid, 0), 0.0, top, place)
            packed, error, word = start_of(out, panel * depth * lanes + lane), 0.0, 0
            for run in range(run_ends.size):
                start, end = word * per_word, run_ends[run] * per_word
                size = (end if end < count else count) - start
                missed, norm = _quantise(
                    advanced(place, start), size, squared, sign, start_of(codes, start)
                )
                packed[(word + run) * lanes], error = (norm + 1) // 2, error + missed
                for each in range(word, run_ends[run]):
                    packed[(each + run + 1) * lanes] = start_of(words, 0)[each]
                word = run_ends[run]
            errors[position] = math.sqrt(error) if squared else error
