"""Pack rows as float32 words or as bytes. Word 0 of a row is its starting score.

`grid` holds an origin and a scale for each packed column.
"""

import math
from typing import NamedTuple

import numpy as np

from nearkin.kernels.compiling import kernel, subroutine
from nearkin.kernels.intrinsics import Pointer, advanced, few_turns, prefetch, start_of
from nearkin.kernels.measures import unit_factors

_AHEAD = 1024  # bytes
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
            value = values[j] * shift * factor if unit else np.float64(values[j])
            out[j] = _clamped((value - grid[j]) * grid[count + j], low, high)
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
    placed = 0
    while placed < count and columns[placed] == placed:
        placed += 1
    return placed == count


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


class Coding(NamedTuple):
    """How a level from 0 to `top` is stored: as `base + sign * level`."""

    squared: bool
    top: float
    base: int
    sign: int
    centre: int  # a run starts with half its squared length, rounded up, less this times its sum


@subroutine(fastmath={"reassoc"}, forceinline=True)
def _quantise(places: Pointer, count: int, coding: Coding, codes: Pointer) -> tuple:
    """Store the codes. Returns the sum of the rounding errors or their squares, and the start word."""
    error, doubled = np.float32(0), np.int32(1)
    base, sign, centre = (
        np.float32(coding.base),
        np.float32(coding.sign),
        np.int32(2 * coding.centre),
    )
    for j in range(count):
        rounded = np.rint(places[j])
        level, miss = np.int32(rounded), abs(places[j] - rounded)
        codes[j] = np.int32(base + sign * rounded)
        error += miss * miss if coding.squared else miss
        doubled = np.int32(doubled + level * (level - centre))
    return error, doubled >> 1


@kernel(_nrt=False)
def pack_bytes(
    table: np.ndarray, columns: np.ndarray, grid: np.ndarray, unit: bool, coding: Coding,
    run_ends: np.ndarray, out: np.ndarray, places: np.ndarray, codes: np.ndarray, words: np.ndarray,
    errors: np.ndarray,
) -> None:  # fmt: skip
    """Round rows to the grid's levels, and store each run of columns after its start word.

    `out[panel, word, lane]` belongs to row `panel * lanes + lane`, or to the last if there is none.
    `words` is `codes` viewed as lanes. `errors` gets each row's distance from its rounded self.
    """
    last, width, count = table.shape[0] - 1, table.shape[1], columns.size
    depth, lanes, per_word = out.shape[1], out.shape[2], codes.size // words.size
    chosen = (start_of(columns, 0), count, _in_order(start_of(columns, 0), count))
    place, row_bytes = start_of(places, 0), width * table.itemsize
    share = row_bytes // run_ends.size + 1  # of a later row, fetched during each run
    for panel in range(out.shape[0]):
        for lane in range(lanes):
            position = panel * lanes + lane
            values = start_of(table, (position if position < last else last) * width)
            _place(values, width, *chosen, unit, start_of(grid, 0), 0.0, coding.top, place)
            packed, error, word = start_of(out, panel * depth * lanes + lane), 0.0, 0
            for run in range(run_ends.size):
                start, end = word * per_word, run_ends[run] * per_word
                size = (end if end < count else count) - start
                for offset in range(run * share, (run + 1) * share, 64):
                    few_turns()
                    prefetch(values, _AHEAD + row_bytes + offset)
                missed, packed[(word + run) * lanes] = _quantise(
                    advanced(place, start), size, coding, start_of(codes, start)
                )
                for each in range(word, run_ends[run]):
                    packed[(each + run + 1) * lanes] = start_of(words, 0)[each]
                word, error = run_ends[run], error + missed
            errors[position] = math.sqrt(error) if coding.squared else error
