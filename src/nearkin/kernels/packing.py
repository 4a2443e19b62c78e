"""Pack rows into panels of float32 words or of bytes. A query is a panel of one row.

`out[panel, word, lane]` belongs to position `panel * lanes + lane`. Positions past the last row
repeat it. `grid` holds, for each packed column, an origin, a scale and the charge for a gap.
"""

import math

import numpy as np

from nearkin.kernels.compiling import kernel, subroutine
from nearkin.kernels.intrinsics import Pointer, prefetch, start_of
from nearkin.kernels.measures import unit_factors

FLOAT_EDGE = 1e18  # values are clamped here, which only shortens distances and rules out inf - inf


@kernel(_nrt=False)
def pack_floats(
    table: np.ndarray, order: np.ndarray, columns: np.ndarray, grid: np.ndarray,
    unit: bool, first: int, out: np.ndarray,
) -> None:  # fmt: skip
    """Pack from position `first` on, taking the rows in `order` unless that is empty."""
    last, width, words, lanes = table.shape[0] - 1, table.shape[1], out.shape[1], out.shape[2]
    origins, scales = start_of(grid, 0), start_of(grid, columns.size)
    charges, shift, factor = start_of(grid, 2 * columns.size), 1.0, 1.0
    for panel in range(out.shape[0]):
        for lane in range(lanes):
            position = first + panel * lanes + lane
            row = position if position < last else last
            if order.size:
                prefetch(start_of(table, order[row + 12 if row + 12 < last else last] * width), 0)
                row = order[row]
            values, packed = (
                start_of(table, row * width),
                start_of(out, panel * words * lanes + lane),
            )
            if unit:
                shift, factor = unit_factors(values, width)
            charge = 0.0
            for j in range(columns.size):
                value = (values[columns[j]] * shift * factor - origins[j]) * scales[j]
                value = FLOAT_EDGE if value > FLOAT_EDGE else value
                value = -FLOAT_EDGE if value < -FLOAT_EDGE else value
                packed[(j + 1) * lanes] = value
                if value != value:
                    charge += charges[j]
            packed[0] = charge


@subroutine
def _on_grid(value: float, origin: float, scale: float, top: float) -> float:
    place = (value - origin) * scale
    place = place if place > 0 else 0.0
    return place if place < top else top


@subroutine(fastmath={"reassoc"})
def _quantise(places: Pointer, count: int, squared: bool, codes: Pointer) -> tuple:
    error, norm = np.float32(0), np.int32(0)
    for j in range(count):
        code = np.int32(np.rint(places[j]))
        miss = abs(places[j] - np.float32(code))
        codes[j] = code
        error += miss * miss if squared else miss
        norm = np.int32(norm + code * code)
    return math.sqrt(error) if squared else error, norm


@kernel(_nrt=False)
def pack_bytes(
    table: np.ndarray, columns: np.ndarray, grid: np.ndarray, unit: bool, squared: bool, first: int,
    out: np.ndarray, places: np.ndarray, codes: np.ndarray, words: np.ndarray, errors: np.ndarray,
) -> None:  # fmt: skip
    """Round rows to 128 levels for squared gaps, or 256 for absolute ones, from `first` on.

    `words` is `codes` viewed as lanes. `errors` gets each row's distance from its rounded self, and
    word 0 half its squared length, rounded up.
    """
    last, width, count = table.shape[0] - 1, table.shape[1], columns.size
    depth, lanes = out.shape[1], out.shape[2]
    origins, scales, place = start_of(grid, 0), start_of(grid, count), start_of(places, 0)
    top, shift, factor = 127.0 if squared else 255.0, 1.0, 1.0
    for panel in range(out.shape[0]):
        for lane in range(lanes):
            position = panel * lanes + lane
            values = start_of(
                table, (first + position if first + position < last else last) * width
            )
            if unit:
                shift, factor = unit_factors(values, width)
            if count == width:  # contiguous loads vectorise
                for j in range(count):
                    place[j] = _on_grid(values[j] * shift * factor, origins[j], scales[j], top)
            else:
                for j in range(count):
                    value = values[start_of(columns, 0)[j]] * shift * factor
                    place[j] = _on_grid(value, origins[j], scales[j], top)
            errors[position], norm = _quantise(place, count, squared, start_of(codes, 0))
            packed = start_of(out, panel * depth * lanes + lane)
            packed[0] = (norm + 1) // 2
            for word in range(1, depth):
                packed[word * lanes] = start_of(words, 0)[word - 1]
