"""Solve small positive definite systems. LAPACK's rounding would depend on its thread count."""

import math

import numpy as np

from nearkin.kernels.jit.compiling import kernel, subroutine

SUMS = {"reassoc", "contract", "nsz"}  # lets sums use vector lanes, in an order fixed when compiled

# Inlined, or a fresh kernel would call this routine as first optimised and a cached one as
# optimised again, which sums in another order: the first run would learn a different model.
summing = subroutine(fastmath=SUMS, forceinline=True, _nrt=False)


@summing
def factor(matrix: np.ndarray, size: int) -> None:
    """Replace the lower triangle by its Cholesky factor, with reciprocals on the diagonal."""
    for row in range(size):
        for column in range(row + 1):
            rest = matrix[row, column]
            for inner in range(column):
                rest -= matrix[row, inner] * matrix[column, inner]
            if column < row:
                matrix[row, column] = rest * matrix[column, column]
            else:
                least = 1e-9 * matrix[row, row]  # rounding can push a tiny pivot below zero
                matrix[row, row] = 1.0 / math.sqrt(rest if rest > least else least)


@summing
def _forward(lower: np.ndarray, size: int, vector: np.ndarray, start: int) -> None:
    known = vector[start:]
    for row in range(start, size):
        rest, line = vector[row], lower[row, start:]
        for inner in range(row - start):
            rest -= line[inner] * known[inner]
        vector[row] = rest * lower[row, row]


@summing
def substitute(lower: np.ndarray, size: int, vector: np.ndarray) -> None:
    """Replace `vector` by the solution of the system that `factor` has prepared."""
    _forward(lower, size, vector, np.int64(0))
    for row in range(size - 1, -1, -1):
        known = vector[row] * lower[row, row]
        vector[row] = known
        for inner in range(row):
            vector[inner] -= lower[row, inner] * known


@kernel(fastmath=SUMS, _nrt=False)
def solve_normal_equations(
    places: np.ndarray,
    amounts: np.ndarray,
    weights: np.ndarray,
    matrix: np.ndarray,
    vector: np.ndarray,
    halves: np.ndarray,
) -> None:
    """Add a sparse design's weighted Gram matrix to `matrix`, and solve for `vector` in place.

    A row of the design holds `amounts` at the ascending `places`. `halves` comes as the identity
    and leaves such that `halves @ halves.T` is the inverse of the summed matrix.
    """
    for row in range(len(places)):
        for first in range(places.shape[1]):
            weighted = weights[row] * amounts[row, first]
            if weighted != 0.0:
                line = matrix[places[row, first]]
                for second in range(first + 1):
                    line[places[row, second]] += weighted * amounts[row, second]
    size = len(vector)
    factor(matrix, size)
    substitute(matrix, size, vector)
    for row in range(size):
        _forward(matrix, size, halves[row], row)
