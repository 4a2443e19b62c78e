"""Build monotone warps from unconstrained parameters, differentiate them, and take Adam's step.

The arrays are small, so in NumPy these steps would spend their time in the interpreter, and threads
that learn other members would wait for its lock.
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
    """Compute each number's warp: the `rises` between its knots, and their sums, the `heights`.

    A warp always increases, because each rise is positive:

        rise = by_rank · exp(a · tilt + b)

    `by_rank` spaces the knots by rank, and `tilts` is the log of their spacing by value over that.
    So a = 0 gives the rank transform, and a = 1 the number's own scale. The parameter a is at
    `values[tilt_places[number]]`. The parameter b stretches one piece of the range, and is at
    `values[piece_places[number, knot]]`.

    The heights are standardised, with `masses` as the share of the rows at each knot.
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
    grad_heights: np.ndarray,
    tilt_places: np.ndarray,
    piece_places: np.ndarray,
    tilts: np.ndarray,
    masses: np.ndarray,
    rises: np.ndarray,
    heights: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """Backpropagate through `warps`, and add the result to the `gradient` of its `values`.

    It accounts for the scaling to unit variance. The centring needs no term, because the loss
    depends only on differences between heights.
    """
    for number in range(len(rises)):
        along = above = 0.0
        for knot in range(heights.shape[1]):
            along += grad_heights[number, knot] * heights[number, knot]
        for knot in range(rises.shape[1] - 1, -1, -1):
            shrinking = along * heights[number, knot + 1] * masses[number, knot + 1]
            above += grad_heights[number, knot + 1] - shrinking
            grad_stretch = above * rises[number, knot]
            gradient[tilt_places[number]] += grad_stretch * tilts[number, knot]
            gradient[piece_places[number, knot]] += grad_stretch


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
    """Take one step of Adam on the loss plus a Gaussian prior that is centred on `starts`.

    `means` and `squares` are the running first and second moments of the gradient, and `momentum`
    and `memory` are their decay rates. The caller folds the bias correction into `rate`.

    The `values` come in groups, which stop at the `ends`. A group has one prior precision and one
    factor on the learning rate, its pace. Unlike in the usual Adam it also has just one second
    moment, so that a value with a weak gradient moves less than the others of its group.
    """
    first = 0
    for group, end in enumerate(ends):
        square = 0.0
        for at in range(first, end):
            grad = gradient[at] + (values[at] - starts[at]) * precisions[group]
            means[at] += (1 - momentum) * (grad - means[at])
            square += grad * grad
        squares[group] += (1 - memory) * (square / max(1, end - first) - squares[group])
        step = rate * paces[group] / (math.sqrt(squares[group]) + 1e-12)
        for at in range(first, end):
            values[at] -= step * means[at]
        first = end
