"""Place rows in a learned space, and carry a gradient on their coordinates back to what shapes it.

A row of `positions` holds its numbers, then its category codes. A number is given as a position
among its column's knots: 2.25 is a quarter of the way from knot 2 to knot 3, and `heights` says
where each knot lands. A point is those warped numbers, the codes, then the `directions`' products
with the warped numbers.
"""

import numpy as np

from nearkin.kernels.jit.compiling import kernel
from nearkin.kernels.learning.cholesky import SUMS


@kernel(fastmath=SUMS, _nrt=False)
def place(
    positions: np.ndarray, heights: np.ndarray, directions: np.ndarray, points: np.ndarray
) -> None:
    """Fill `points`. `heights` has one spare knot at its end."""
    numbers, width = len(heights), positions.shape[1]
    for row in range(len(positions)):
        for axis in range(numbers):
            knot = np.uint32(positions[row, axis])
            low, part = heights[axis, knot], positions[row, axis] - np.float32(knot)
            points[row, axis] = low + part * (heights[axis, knot + np.uint32(1)] - low)
        for axis in range(numbers, width):
            points[row, axis] = positions[row, axis]
        for direction in range(len(directions)):
            total = np.float32(0.0)
            for axis in range(numbers):
                total += directions[direction, axis] * points[row, axis]
            points[row, width + direction] = total


@kernel(fastmath=SUMS, _nrt=False)
def pull_back(
    positions: np.ndarray,
    directions: np.ndarray,
    points: np.ndarray,
    axes: np.ndarray,
    point_gradient: np.ndarray,
    pulls: np.ndarray,
    height_gradient: np.ndarray,
    direction_gradient: np.ndarray,
) -> None:
    """Add the gradients on `heights` and `directions`, given that on the points' `axes`.

    `pulls` is scratch space for one point.
    """
    numbers, width = len(height_gradient), positions.shape[1]
    for row in range(len(positions)):
        size = np.float32(0.0)
        for place in range(len(axes)):
            size += abs(point_gradient[row, place])
        if size == 0.0:  # most rows of a large table took no part in the batch
            continue
        for axis in range(len(pulls)):
            pulls[axis] = 0.0
        for place in range(len(axes)):
            pulls[axes[place]] = point_gradient[row, place]
        for direction in range(len(directions)):
            pull = pulls[width + direction]
            for axis in range(numbers):
                direction_gradient[direction, axis] += pull * points[row, axis]
                pulls[axis] += pull * directions[direction, axis]
        for axis in range(numbers):
            knot = np.uint32(positions[row, axis])
            pull, part = pulls[axis], positions[row, axis] - np.float32(knot)
            height_gradient[axis, knot] += pull - part * pull
            height_gradient[axis, knot + np.uint32(1)] += part * pull
