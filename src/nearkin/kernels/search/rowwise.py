"""Row-by-row kernels whose result for a row never depends on its batch, as a BLAS call's can."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from nearkin.kernels.jit.compiling import kernel
from nearkin.kernels.jit.intrinsics import start_of


@kernel(_nrt=False)
def multiply_rows(table: np.ndarray, matrix: np.ndarray, out: np.ndarray) -> None:
    """Add `table @ matrix` to `out`."""
    width = matrix.shape[1]
    for row in range(table.shape[0]):
        result = start_of(out, row * width)
        for i in range(table.shape[1]):
            value, factors = table[row, i], start_of(matrix, i * width)
            for j in range(width):
                result[j] += value * factors[j]


def is_compiled(function: Callable[..., Any]) -> bool:
    return numba.extending.is_jitted(function)


@numba.njit(nogil=True)  # specialised to the user's function, so there is nothing to cache
def apply_compiled(function: Any, queries: np.ndarray, table: np.ndarray, out: np.ndarray) -> None:
    for query in range(queries.shape[0]):
        for row in range(table.shape[0]):
            out[query, row] = function(queries[query], table[row])
