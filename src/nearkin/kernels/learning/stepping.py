"""Turn free parameters into warps and back, and take Adam's step on them.

These are loops because a step is short: as array operations they would keep two threads waiting
for the interpreter.
"""

import math

import numpy as np

from nearkin.kernels.jit.compiling import kernel


@kernel(_nrt=False)
def warps(
    values: np.ndarray,
    tilt_places: np.ndarray,
    piece_places: np.ndarray,
    by_rank: np.ndarray,
    tilts: np.ndarray,
    masses: np.ndarray,
    rises: np.ndarray,
    heights: np.ndarray,
) -> None:
    """Fill the `rises` between knots and the knots' `heights`, scaled to unit variance.

    A rise is `by_rank` times the exponential of a sum of `values`: its number's times the tilt, and
    that of the piece that it lies in. `piece_places` is (numbers, knots).
    """
    for number in range(len(rises)):
        height = mean = square = 0.0
        for knot in range(rises.shape[1]):
            rises[number, knot] = 0
            if by_rank[number, knot] > 0:
                stretch = values[tilt_places[number]] * tilts[number, knot]
                stretch += values[piece_places[number, knot]]
                rises[number, knot] = by_rank[number, knot] * math.exp(stretch)
            height += rises[number, knot]
            mean += height * masses[number, knot + 1]
            square += height * height * masses[number, knot + 1]
        scale = 1 / (math.sqrt(max(square - mean * mean, 0)) + 1e-12)
        heights[number, 0] = height = -mean * scale
        for knot in range(rises.shape[1]):
            rises[number, knot] *= scale
            heights[number, knot + 1] = height = height + rises[number, knot]


@kernel(_nrt=False)
def through_warps(
    on_heights: np.ndarray,
    tilt_places: np.ndarray,
    piece_places: np.ndarray,
    tilts: np.ndarray,
    masses: np.ndarray,
    rises: np.ndarray,
    heights: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """Add to the `gradient` on the values of `warps`, of a loss that no shift of heights moves."""
    for number in range(len(rises)):
        along = above = 0.0
        for knot in range(heights.shape[1]):
            along += on_heights[number, knot] * heights[number, knot]
        for knot in range(rises.shape[1] - 1, -1, -1):
            shrinking = along * heights[number, knot + 1] * masses[number, knot + 1]
            above += on_heights[number, knot + 1] - shrinking
            on_stretch = above * rises[number, knot]
            gradient[tilt_places[number]] += on_stretch * tilts[number, knot]
            gradient[piece_places[number, knot]] += on_stretch


@kernel(_nrt=False)
def adam(
    gradient: np.ndarray,
    ends: np.ndarray,
    starts: np.ndarray,
    precisions: np.ndarray,
    paces: np.ndarray,
    rate: float,
    momentum: float,
    memory: float,
    means: np.ndarray,
    squares: np.ndarray,
    values: np.ndarray,
) -> None:
    """Move the `values` against the gradient, and that of a normal prior around their `starts`.

    They come in lines that stop at the `ends`. Each line has one precision, pace and mean square.
    """
    first = 0
    for line, end in enumerate(ends):
        square = 0.0
        for at in range(first, end):
            slope = gradient[at] + (values[at] - starts[at]) * precisions[line]
            means[at] += (1 - momentum) * (slope - means[at])
            square += slope * slope
        squares[line] += (1 - memory) * (square / max(1, end - first) - squares[line])
        step = rate * paces[line] / (math.sqrt(squares[line]) + 1e-12)
        for at in range(first, end):
            values[at] -= step * means[at]
        first = end
