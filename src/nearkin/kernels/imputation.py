"""The loops of the learned imputer: conditioning a Gaussian row by row, and weighing donors."""

import numpy as np

from nearkin.kernels.jit.compiling import kernel, subroutine

_SUMS = {"reassoc", "contract"}
_LANES = 64


@subroutine(fastmath=_SUMS)
def _dot(one: np.ndarray, other: np.ndarray, count: int) -> float:
    total = one.dtype.type(0)
    for at in range(count):
        total += one[at] * other[at]
    return total


@subroutine(fastmath=_SUMS)
def _factor(matrix: np.ndarray, size: int) -> None:
    """Cholesky's factor of a matrix's corner, in its lower triangle, with the diagonal inverted."""
    for row in range(size):
        for column in range(row + 1):
            rest = matrix[row, column]
            for inner in range(column):
                rest -= matrix[row, inner] * matrix[column, inner]
            is_pivot = column == row
            matrix[row, column] = (
                1 / np.sqrt(max(rest, 1e-12)) if is_pivot else rest * matrix[column, column]
            )


@subroutine(fastmath=_SUMS)
def _solve(factor: np.ndarray, vector: np.ndarray, size: int) -> None:
    """Multiply a vector, in place, by the inverse of the matrix that has this factor."""
    for row in range(size):
        rest = vector[row]
        for column in range(row):
            rest -= factor[row, column] * vector[column]
        vector[row] = rest * factor[row, row]
    for row in range(size - 1, -1, -1):
        solved = vector[row] = vector[row] * factor[row, row]
        for column in range(row):
            vector[column] -= factor[row, column] * solved


@subroutine
def _factor_gaps(
    precision: np.ndarray, row: np.ndarray, gaps: np.ndarray, factor: np.ndarray
) -> int:
    """List a row's gaps, factor the precision among them, and return their count."""
    count = 0
    for at in range(len(row)):
        gaps[count] = at
        count += np.isnan(row[at])
    for one in range(count):
        for other in range(one + 1):
            factor[one, other] = precision[gaps[one], gaps[other]]
    _factor(factor, count)
    return count


@kernel
def complete(precision: np.ndarray, rows: np.ndarray, covariance: np.ndarray) -> None:
    """Put its conditional mean in each gap of some centred rows of a Gaussian.

    Unless `covariance` is empty, each row's conditional covariance is added to it.
    """
    width = len(precision)
    gaps, factor, vector = np.empty(width + 1, np.int64), np.empty((width, width)), np.empty(width)
    for row in rows:
        count = _factor_gaps(precision, row, gaps, factor)
        for at in range(count):
            row[gaps[at]] = 0
        for at in range(count):
            vector[at] = -_dot(precision[gaps[at]], row, width)
        _solve(factor, vector, count)
        for at in range(count):
            row[gaps[at]] = vector[at]
        for at in range(count if len(covariance) else 0):
            for other in range(count):
                vector[other] = other == at
            _solve(factor, vector, count)
            for other in range(count):
                covariance[gaps[at], gaps[other]] += vector[other]


@kernel
def regress(
    precision: np.ndarray,
    slopes: np.ndarray,
    queries: np.ndarray,
    donors: np.ndarray,
    found: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each query's regression on the features that it has, from the `slopes` on all of them.

    Returns its value at the query's `found` donors, as queries by outputs by donors, and the
    variance that each query's gaps add.
    """
    width = len(precision)
    gaps, factor, vector = np.empty(width + 1, np.int64), np.empty((width, width)), np.empty(width)
    own, narrow = np.empty(width), np.empty(width, np.float32)
    result = np.empty((len(queries), len(slopes), found.shape[1]), np.float32)
    added = np.zeros(len(queries))
    for query in range(len(queries)):
        count = _factor_gaps(precision, queries[query], gaps, factor)
        for output in range(len(slopes)):
            for at in range(count):
                vector[at] = slopes[output, gaps[at]]
            _solve(factor, vector, count)
            for feature in range(width):
                own[feature] = slopes[output, feature]
            for at in range(count):
                line, share = precision[gaps[at]], vector[at]
                added[query] += share * slopes[output, gaps[at]]
                for feature in range(width):
                    own[feature] -= share * line[feature]
            for feature in range(width):
                narrow[feature] = own[feature]
            for at in range(found.shape[1]):
                result[query, output, at] = _dot(narrow, donors[found[query, at]], width)
    return result, added


@kernel
def differences(
    queries: np.ndarray,
    trust: np.ndarray,
    donors: np.ndarray,
    doubts: np.ndarray,
    found: np.ndarray,
) -> np.ndarray:
    """Queries by donors by axes: how far apart, with the donor's doubt and by the query's trust."""
    result = np.empty((*found.shape, queries.shape[1]), np.float32)
    for query in range(len(found)):
        own, trusted = queries[query], trust[query]
        for at in range(found.shape[1]):
            other, doubt, line = (
                donors[found[query, at]],
                doubts[found[query, at]],
                result[query, at],
            )
            for axis in range(len(own)):
                line[axis] = trusted[axis] * (abs(own[axis] - other[axis]) + doubt[axis])
    return result


@subroutine(fastmath=_SUMS)
def _subtract_product(total: np.ndarray, one: np.ndarray, other: np.ndarray) -> None:
    for lane in range(_LANES):
        total[lane] -= one[lane] * other[lane]


@subroutine(fastmath=_SUMS)
def _solve_lanes(matrix: np.ndarray, size: int) -> None:
    """Solve a system in each lane, by Cholesky. The line after the lower triangle is the vector."""
    for row in range(size + 1):
        for column in range(min(row + 1, size)):
            cell, pivot = matrix[row, column], matrix[column, column]
            for inner in range(column):
                _subtract_product(cell, matrix[row, inner], matrix[column, inner])
            for lane in range(_LANES):
                cell[lane] = np.sqrt(cell[lane]) if row == column else cell[lane] / pivot[lane]
    for row in range(size - 1, -1, -1):
        for lane in range(_LANES):
            matrix[size, row, lane] /= matrix[row, row, lane]
        for column in range(row):
            _subtract_product(matrix[size, column], matrix[row, column], matrix[size, row])


@kernel(fastmath=_SUMS)
def kriging(
    queries: np.ndarray,
    weights: np.ndarray,
    donors: np.ndarray,
    doubts: np.ndarray,
    found: np.ndarray,
    settings: np.ndarray,
) -> np.ndarray:
    """Settings by queries by donors: the weights of simple kriging, or Gaussian process regression.

    Two rows at the Manhattan distance d, under the query's `weights`, have the covariance
    1 / (1 + scale · d)². Each setting is that scale and the variance of the noise. The systems are
    too small to fill the processor's vectors, so many queries are solved side by side, in lanes.
    """
    count, width, unit = found.shape[1], queries.shape[1], np.float32(1)
    result = np.empty((len(settings), *found.shape), np.float32)
    points = np.zeros((count + 1, width, _LANES), np.float32)  # the query comes last
    doubt = np.zeros((count + 1, _LANES), np.float32)
    apart = np.zeros((count + 1, count + 1, _LANES), np.float32)
    matrix = np.zeros_like(apart)
    for first in range(0, len(found), _LANES):
        lanes = min(_LANES, len(found) - first)
        for at in range(count + 1):
            for lane in range(lanes):
                own, donor = weights[first + lane], found[first + lane, min(at, count - 1)]
                row = donors[donor] if at < count else queries[first + lane]
                for axis in range(width):
                    points[at, axis, lane] = own[axis] * row[axis]
                doubt[at, lane] = _dot(own, doubts[donor], width) if at < count else 0
            for other in range(at):
                line = apart[at, other]
                for lane in range(_LANES):
                    line[lane] = doubt[at, lane] + doubt[other, lane]
                for axis in range(width):
                    one, another = points[at, axis], points[other, axis]
                    for lane in range(_LANES):
                        line[lane] += abs(one[lane] - another[lane])
        for setting in range(len(settings)):
            scale, noise = settings[setting, 0], settings[setting, 1]
            for at in range(count + 1):
                for other in range(at + 1):
                    cell, line, own_noise = (
                        matrix[at, other],
                        apart[at, other],
                        noise * (at == other),
                    )
                    for lane in range(_LANES):
                        cell[lane] = unit / (unit + scale * line[lane]) ** 2 + own_noise
            _solve_lanes(matrix, count)
            for lane in range(lanes):
                for at in range(count):
                    result[setting, first + lane, at] = matrix[count, at, lane]
    return result
