"""Compute features from encoded rows, and find each value's position among its feature's knots.

A feature is given by a *source*: a form, such as VALUE or RATIO, and the two columns that it reads.
Its knots are sorted values from training. Positions are what the additive model and the warps take,
since both interpolate linearly between knots.
"""

import math

import numpy as np

from nearkin.kernels.jit.compiling import kernel
from nearkin.kernels.learning.float_lanes import inlined

VALUE, LEVEL, GAP, YEAR_SINE, YEAR_COSINE, HOUR, WEEKDAY, DIFFERENCE, RATIO, COMBINATION = range(10)
DAY = 86_400.0
YEAR = 365.2425 * DAY
_LARGEST = 1e300  # so that the difference of any two values is finite
_MOST_CODES = float(1 << 24)  # float32 counts exactly up to here


@inlined
def read_one(form: int, first: float, second: float) -> float:
    """One feature of a row, from one or two of its cells. A gap is NaN, or a level of its own."""
    value = first
    if form == LEVEL:
        value = -_LARGEST if math.isnan(first) else first
    elif form == GAP:
        value = 1.0 if math.isnan(first) else 0.0
    elif form in (YEAR_SINE, YEAR_COSINE):
        value = math.sin(2 * math.pi * (first % YEAR / YEAR + 0.25 * (form == YEAR_COSINE)))
    elif form == HOUR:
        value = first % DAY / 3600
    elif form == WEEKDAY:
        value = -1.0 if math.isnan(first) else first // DAY % 7
    elif form == DIFFERENCE:
        value = first - second
    elif form == RATIO:
        value = first / second if second != 0 else np.nan
    elif form == COMBINATION:
        value = first * _MOST_CODES + second
    return _LARGEST if value > _LARGEST else -_LARGEST if value < -_LARGEST else value


@inlined
def last_not_above(knots: np.ndarray, value: float) -> np.int64:
    """The index of the last knot that is not above `value`, or 0, by branchless binary search."""
    low, size = np.uint64(0), np.uint64(len(knots))
    while size > 1:
        half = size >> np.uint64(1)
        low += half * np.uint64(knots[low + half] <= value)
        size -= half
    return np.int64(low)


@kernel(_nrt=False)
def read(rows: np.ndarray, sources: np.ndarray, values: np.ndarray) -> None:
    """Fill `values` (features, rows) with the features that the `sources` describe."""
    for row in range(len(rows)):
        for feature in range(len(sources)):
            form, first, second = sources[feature, 0], sources[feature, 1], sources[feature, 2]
            values[feature, row] = read_one(form, rows[row, first], rows[row, second])


@kernel(_nrt=False)
def locate(
    rows: np.ndarray,
    sources: np.ndarray,
    starts: np.ndarray,
    knots: np.ndarray,
    fallbacks: np.ndarray,
    positions: np.ndarray,
) -> None:
    """Fill `positions` (rows, features) with each value's position among its feature's knots.

    A number gets a fractional position, clipped to the knots' range, and a level gets the index of
    the knot that it equals. A gap or an unseen level takes its feature's fallback position. If that
    is past the last knot, each unseen level gets its own code from there on, so that rows added
    later can match each other.
    """
    for row in range(len(rows)):
        for feature in range(len(sources)):
            form, first, second = sources[feature, 0], sources[feature, 1], sources[feature, 2]
            value = read_one(form, rows[row, first], rows[row, second])
            own = knots[starts[feature] : starts[feature + 1]]
            knot, position = last_not_above(own, value), fallbacks[feature]
            if value == own[knot]:
                position = knot
            elif form in (LEVEL, WEEKDAY, COMBINATION):
                position += math.floor(min(abs(value) + 1, 1e6)) * (position == len(own))
            elif not math.isnan(value):
                position = knot
                if value > own[knot] and knot + 1 < len(own):
                    position += (value - own[knot]) / (own[knot + 1] - own[knot])
            positions[row, feature] = position
