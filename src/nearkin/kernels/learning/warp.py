"""Place rows in a member's space, and carry a gradient on their points back to what shapes it.

A number is given as a position among its knots: 2.25 is a quarter of the way from knot 2 to knot 3,
and `heights` says where each knot lands. A point is the warped numbers, then the `directions`'
products with them, then the category codes.
"""

import numpy as np

from nearkin.kernels.jit.compiling import kernel
from nearkin.kernels.jit.intrinsics import few_turns
from nearkin.kernels.learning.float_lanes import LANES, fma, load, splat, store, totals


@kernel(_nrt=False)
def place(
    positions: np.ndarray,
    rows: np.ndarray,
    views: np.ndarray,
    heights: np.ndarray,
    directions: np.ndarray,
    n_directions: int,
    member: int,
    points: np.ndarray,
    turned: np.ndarray,
) -> None:
    """Fill `points[:, member]` from those `rows` and `views` of `positions`.

    `heights` has a spare knot at its end. `directions` has a vector per number, and `turned` is
    room for one.
    """
    numbers = len(heights)
    for line in range(len(rows)):
        seen, point, sums = positions[rows[line]], points[line, member], splat(0)
        for axis in range(numbers):
            few_turns()
            knot = np.uint32(seen[views[axis]])
            low, part = heights[axis, knot], seen[views[axis]] - np.float32(knot)
            warped = point[axis] = low + part * (heights[axis, knot + np.uint32(1)] - low)
            sums = fma(splat(warped), load(directions, (axis,)), sums)
        store(turned, (0,), sums)
        for direction in range(n_directions):
            few_turns()
            point[np.uint64(numbers + direction)] = turned[direction]
        for axis in range(numbers, len(views)):
            few_turns()
            point[np.uint64(n_directions + axis)] = seen[views[np.uint64(axis)]]


@kernel(_nrt=False)
def pull_back(
    positions: np.ndarray,
    rows: np.ndarray,
    views: np.ndarray,
    directions: np.ndarray,
    n_directions: int,
    points: np.ndarray,
    on_points: np.ndarray,
    on_heights: np.ndarray,
    on_directions: np.ndarray,
    parts: np.ndarray,
) -> None:
    """Add the gradients on `heights` and `directions`, and clear that on the points.

    `on_points` has a spare line at its end. `parts` is room for sixteen vectors.
    """
    numbers = len(on_heights)
    for line in range(len(rows)):
        seen, pulls, point = positions[rows[line]], on_points[line], points[line, 0]
        on_turned = load(pulls, (numbers,))  # the lanes past the directions meet zeros
        for first in range(0, numbers if n_directions else 0, LANES):
            for axis in range(first, first + LANES):
                store(parts, (axis - first,), on_turned * load(directions, (axis,)))
            store(pulls, (first,), load(pulls, (first,)) + totals(parts, (0,)))
        for axis in range(numbers if n_directions else 0):
            few_turns()
            both = fma(splat(point[axis]), on_turned, load(on_directions, (axis,)))
            store(on_directions, (axis,), both)
        for axis in range(numbers):
            few_turns()
            knot = np.uint32(seen[views[axis]])
            upper = (seen[views[axis]] - np.float32(knot)) * pulls[axis]
            on_heights[axis, knot] += pulls[axis] - upper
            on_heights[axis, knot + np.uint32(1)] += upper
        for axis in range(0, len(pulls), LANES):
            few_turns()
            store(pulls, (axis,), splat(0))


@kernel(_nrt=False)
def renumber(rows: np.ndarray, numbers: np.ndarray, met: np.ndarray, anew: np.ndarray) -> int:
    """Number the distinct `rows` from 0 into `anew`, list them in `met`, and return their count.

    `numbers` is scratch space for every row, and comes and leaves filled with zeros.
    """
    count = 0
    for entry in range(len(rows)):
        row, new = rows[entry], numbers[rows[entry]] == 0
        met[count] = row
        count += new
        numbers[row] = count if new else numbers[row]
        anew[entry] = numbers[row] - 1
    for line in range(count):
        numbers[met[line]] = 0
    return count


@kernel(_nrt=False)
def mix(points: np.ndarray, sources: np.ndarray, factors: np.ndarray, mixed: np.ndarray) -> None:
    """For each source (member, axis, mixed axis), add that coordinate times its factor."""
    for line in range(len(points)):
        for term in range(len(sources)):
            member, axis, target = sources[term, 0], sources[term, 1], sources[term, 2]
            mixed[line, target] += factors[term] * points[line, member, axis]
