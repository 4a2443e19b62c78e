"""Pack rows as float32 words or as integers. Word 0 of a row is its starting score."""

import math
from typing import NamedTuple

import numpy as np

from nearkin.kernels.codegen.formats import GAP_CODE
from nearkin.kernels.jit.compiling import kernel, subroutine
from nearkin.kernels.jit.intrinsics import Pointer, address, advanced, call, few_turns, start_of
from nearkin.kernels.jit.lanes import SQUARE, transpose_square
from nearkin.kernels.search.measures import unit_factors


class RowsOnGrid(NamedTuple):
    """Rows of a table, and the code from `placing` that puts them on a grid."""

    place: int
    table: int
    width: int
    rows: np.ndarray
    columns: np.ndarray
    grid: np.ndarray
    factors: np.ndarray


@subroutine(forceinline=True)
def _place(source: RowsOnGrid, first: int, last: int, out: int) -> None:
    rows = source.table, source.width, address(source.rows, 0), source.rows.size
    grid = address(source.columns, 0), source.columns.size, address(source.grid, 0)
    call(source.place, (*rows, *grid, address(source.factors, 0), first, last, out))


@kernel(_nrt=False)
def find_unit_factors(table: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    for position in range(rows.size):
        values = start_of(table, rows[position] * table.shape[1])
        out[position, 0], out[position, 1] = unit_factors(values, table.shape[1])


@kernel(_nrt=False)
def pack_floats(
    source: RowsOnGrid, gaps: np.ndarray, out: np.ndarray, numbers: int, sizes: np.ndarray
) -> None:
    """Pack one row to each line of `out`.

    `gaps` holds what a gap in each column adds to word 0, and what it is stored as; it is empty if
    there can be none. `sizes`, unless empty, gets the sum of each row's first `numbers` magnitudes.
    """
    _place(source, 0, out.shape[0], address(out, 0))
    for position in range(out.shape[0] if gaps.size else 0):
        packed, charge = start_of(out, position * out.shape[1]), 0.0
        for j in range(gaps.shape[1]):
            few_turns()
            if packed[j + 1] != packed[j + 1]:
                charge, packed[j + 1] = charge + gaps[0, j], gaps[1, j]
        packed[0] = charge
    for position in range(sizes.size):
        packed, size = start_of(out, position * out.shape[1] + 1), 0.0
        for j in range(numbers):
            few_turns()
            size += abs(packed[j]) if packed[j] == packed[j] else 0.0
        sizes[position] = size


class Coding(NamedTuple):
    """How a level of the grid is stored: as `base + sign * level`."""

    squared: bool
    base: int
    sign: int
    centre: int  # a run starts with half its squared length, rounded up, less this times its sum


@subroutine(fastmath={"reassoc"}, forceinline=True)
def _quantise(places: Pointer, count: int, coding: Coding, codes: Pointer) -> tuple:
    """Store the codes. Returns the sum of the rounding errors or their squares, and the start."""
    error, doubled = np.float32(0), np.int32(1)
    base, sign = np.float32(coding.base), np.float32(coding.sign)
    for j in range(count):
        rounded = np.rint(places[j])
        level, miss = np.int32(rounded), abs(places[j] - rounded)
        codes[j] = np.int32(base + sign * rounded)
        error += miss * miss if coding.squared else miss
        doubled = np.int32(doubled + level * (level - 2 * np.int32(coding.centre)))
    return error, doubled >> 1


@kernel(_nrt=False)
def pack_integers(
    source: RowsOnGrid, coding: Coding, run_ends: np.ndarray, places: np.ndarray,
    words: np.ndarray, codes: np.ndarray, errors: np.ndarray,
) -> None:  # fmt: skip
    """Round each row to the grid's levels, and store each run of columns after its start word.

    `codes` is the zeroed `words`, viewed as levels. `places` has room for a power of two of rows.
    `errors` gets each row's distance from its rounded self.
    """
    per_word, batch, count = codes.size // words.size, places.shape[0], places.shape[1] - 1
    for row in range(errors.size):
        if not row & batch - 1:
            _place(
                source,
                row,
                row + batch if row + batch < errors.size else errors.size,
                address(places, 0),
            )
        place, error, word = start_of(places, (row & batch - 1) * (count + 1) + 1), 0.0, 0
        for run in range(run_ends.size):
            start, end = word * per_word, run_ends[run] * per_word
            size, first = (end if end < count else count) - start, row * words.shape[1] + word + run
            missed, start_of(words, first)[0] = _quantise(
                advanced(place, start), size, coding, start_of(codes, (first + 1) * per_word)
            )
            word, error = run_ends[run], error + missed
        errors[row] = math.sqrt(error) if coding.squared else error


@kernel(_nrt=False)
def pack_shorts(source: RowsOnGrid, numbers: int, places: np.ndarray, out: np.ndarray) -> bool:
    """Round each row to signed codes, and tell whether any has a gap.

    Word 0 is minus the sum of the first `numbers` codes. `places` has room for some rows.
    """
    rows, words, placed, gaps = out.shape[0], out.shape[1], start_of(places, 0), False
    for first in range(0, rows, places.shape[0]):
        last = first + places.shape[0] if first + places.shape[0] < rows else rows
        codes = start_of(out, first * words)
        _place(source, first, last, address(places, 0))
        for cell in range((last - first) * words):
            known = placed[cell] == placed[cell]
            codes[cell] = np.int32(np.rint(placed[cell]) if known else np.float32(GAP_CODE))
            gaps |= not known
        for row in range(first, last):
            codes, total = start_of(out, row * words), np.uint16(0)
            for word in range(1, numbers + 1):
                total = np.uint16(total - codes[word])
            codes[0] = total
    return gaps


@kernel(_nrt=False)
def fill_panels(rows: np.ndarray, out: np.ndarray) -> None:
    """Store the words of `rows` as `out[panel, word, lane]`. The lanes are a multiple of 8."""
    words, lanes = out.shape[1], out.shape[2]
    for panel in range(out.shape[0]):
        source, target = (
            start_of(rows, panel * lanes * words),
            start_of(out, panel * lanes * words),
        )
        for word in range(words if words < SQUARE else 0):
            for lane in range(lanes):
                target[word * lanes + lane] = source[lane * words + word]
        for start in range(0, words if words >= SQUARE else 0, SQUARE):
            word = start if start + SQUARE < words else words - SQUARE  # the last may overlap
            for lane in range(0, lanes, SQUARE):
                few_turns()
                at, to = (
                    advanced(source, lane * words + word),
                    advanced(target, word * lanes + lane),
                )
                transpose_square(at, words, to, lanes)
