"""Embed rows in the space of a learned metric, and backpropagate through that embedding.

A number comes as a position among its knots: 2.25 is a quarter of the way from knot 2 to knot 3.
Its *warp* is the piecewise linear function that takes each knot to its height. An embedded point is
the warped numbers, then their projections on some learned `directions`, then the category codes.
"""

import numpy as np

from nearkin.kernels.jit.compiling import kernel
from nearkin.kernels.jit.intrinsics import few_turns
from nearkin.kernels.learning.float_lanes import LANES, fma, load, splat, store, totals


@kernel(_nrt=False)
def place(
    positions: np.ndarray,
    rows: np.ndarray,
    features: np.ndarray,
    heights: np.ndarray,
    directions: np.ndarray,
    n_directions: int,
    member: int,
    points: np.ndarray,
    projected: np.ndarray,
) -> None:
    """Embed the chosen `rows` and `features` of `positions` into `points[:, member]`.

    `heights` is (numbers, knots + 1), with padding for interpolation at the last knot. `directions`
    is (numbers, LANES), and `projected` is work space for one vector.
    """
    numbers = len(heights)
    for line in range(len(rows)):
        row_positions, point, sums = positions[rows[line]], points[line, member], splat(0)
        for axis in range(numbers):
            few_turns()
            knot = np.uint32(row_positions[features[axis]])
            low, part = heights[axis, knot], row_positions[features[axis]] - np.float32(knot)
            warped = point[axis] = low + part * (heights[axis, knot + np.uint32(1)] - low)
            sums = fma(splat(warped), load(directions, (axis,)), sums)
        store(projected, (0,), sums)
        for direction in range(n_directions):
            few_turns()
            point[np.uint64(numbers + direction)] = projected[direction]
        for axis in range(numbers, len(features)):
            few_turns()
            point[np.uint64(n_directions + axis)] = row_positions[features[np.uint64(axis)]]


@kernel(_nrt=False)
def pull_back(
    positions: np.ndarray,
    rows: np.ndarray,
    features: np.ndarray,
    directions: np.ndarray,
    n_directions: int,
    points: np.ndarray,
    grad_points: np.ndarray,
    grad_heights: np.ndarray,
    grad_directions: np.ndarray,
    parts: np.ndarray,
) -> None:
    """Backpropagate through `place`, adding to the gradients of the heights and the directions.

    `grad_points` is reset to zero for the next batch. It needs one line of padding, because a
    vector load may pass the end of a line. `parts` is work space for sixteen vectors.
    """
    numbers = len(grad_heights)
    for line in range(len(rows)):
        row_positions, grad_point, point = positions[rows[line]], grad_points[line], points[line, 0]
        grad_projected = load(grad_point, (numbers,))  # spare lanes are multiplied by 0
        for first in range(0, numbers if n_directions else 0, LANES):
            for axis in range(first, first + LANES):
                store(parts, (axis - first,), grad_projected * load(directions, (axis,)))
            store(grad_point, (first,), load(grad_point, (first,)) + totals(parts, (0,)))
        for axis in range(numbers if n_directions else 0):
            few_turns()
            both = fma(splat(point[axis]), grad_projected, load(grad_directions, (axis,)))
            store(grad_directions, (axis,), both)
        for axis in range(numbers):
            few_turns()
            knot = np.uint32(row_positions[features[axis]])
            upper = (row_positions[features[axis]] - np.float32(knot)) * grad_point[axis]
            grad_heights[axis, knot] += grad_point[axis] - upper
            grad_heights[axis, knot + np.uint32(1)] += upper
        for axis in range(0, len(grad_point), LANES):
            few_turns()
            store(grad_point, (axis,), splat(0))


@kernel(_nrt=False)
def renumber(
    rows: np.ndarray, numbers: np.ndarray, distinct: np.ndarray, renumbered: np.ndarray
) -> int:
    """Number the distinct `rows` from 0 in order of appearance, and return how many there are.

    This lets a batch embed each row once, however many queries have it as a neighbour. `distinct`
    gets the rows and `renumbered` each entry's number. `numbers` is work space with an item for
    every row of the table, which must be zero and is left so.
    """
    count = 0
    for entry in range(len(rows)):
        row, new = rows[entry], numbers[rows[entry]] == 0
        distinct[count] = row
        count += new
        numbers[row] = count if new else numbers[row]
        renumbered[entry] = numbers[row] - 1
    for line in range(count):
        numbers[distinct[line]] = 0
    return count


@kernel(_nrt=False)
def mix(points: np.ndarray, sources: np.ndarray, factors: np.ndarray, mixed: np.ndarray) -> None:
    """Combine the members' embeddings linearly into the one that the search uses.

    Each source is (member, axis, axis of `mixed`), and adds that coordinate times its factor.
    """
    for line in range(len(points)):
        for term in range(len(sources)):
            member, axis, target = sources[term, 0], sources[term, 1], sources[term, 2]
            mixed[line, target] += factors[term] * points[line, member, axis]
