"""The loops of the learned imputer: conditioning a Gaussian row by row, and weighing donors."""

import numpy as np

from nearkin.kernels.jit.compiling import kernel, subroutine

_SUMS = {"reassoc", "contract"}


@subroutine(fastmath=_SUMS)
def _dot(one: np.ndarray, other: np.ndarray, count: int) -> float:
    total = one.dtype.type(0)
    for at in range(count):
        total += one[at] * other[at]
    return total


@subroutine
def _factor(matrix: np.ndarray, size: int) -> None:
    """Cholesky's factor of a matrix's corner, in the place of its lower triangle."""
    for row in range(size):
        for column in range(row):
            rest = matrix[row, column] - _dot(matrix[row], matrix[column], column)
            matrix[row, column] = rest / matrix[column, column]
        matrix[row, row] = np.sqrt(
            max(matrix[row, row] - _dot(matrix[row], matrix[row], row), 1e-12)
        )


@subroutine
def _solve(factor: np.ndarray, vector: np.ndarray, size: int) -> None:
    """Multiply a vector, in place, by the inverse of the matrix that has this factor."""
    for row in range(size):
        vector[row] = (vector[row] - _dot(factor[row], vector, row)) / factor[row, row]
    for row in range(size - 1, -1, -1):
        solved = vector[row] = vector[row] / factor[row, row]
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
    1 / (1 + scale · d)². Each setting is that scale and the variance of the noise.
    """
    count, width = found.shape[1], queries.shape[1]
    result = np.empty((len(settings), *found.shape), np.float32)
    points, doubt = np.empty((width, count + 1), np.float32), np.zeros(count + 1, np.float32)
    apart, factor = np.empty((2, count + 1, count + 1), np.float32)
    for query in range(len(found)):
        own = weights[query]
        for at in range(count + 1):  # the query comes last
            row = donors[found[query, at]] if at < count else queries[query]
            for axis in range(width):
                points[axis, at] = own[axis] * row[axis]
            doubt[at] = _dot(own, doubts[found[query, at]], width) if at < count else 0
        for one in range(count + 1):
            line = apart[one]
            for other in range(count):
                line[other] = doubt[one] + doubt[other]
            for axis in range(width):
                place, others = points[axis, one], points[axis]
                for other in range(count):
                    line[other] += abs(place - others[other])
        for setting in range(len(settings)):
            scale, noise, unit = settings[setting, 0], settings[setting, 1], np.float32(1)
            for one in range(count + 1):
                for other in range(count):
                    factor[one, other] = unit / (unit + scale * apart[one, other]) ** 2
                factor[one, one] = unit + noise
            _factor(factor, count)
            _solve(factor, factor[count], count)
            for at in range(count):
                result[setting, query, at] = factor[count, at]
    return result
