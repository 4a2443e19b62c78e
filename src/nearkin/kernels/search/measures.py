"""Exact float64 distances between one row and one query, for the metrics that `norms` lacks.

Each function takes pointers to the row, the query and the metric's constants. Sums may be
reassociated, and nothing else: the result depends on the two rows alone, never on their places.
"""

import math
from collections.abc import Callable
from functools import cache

import numba
import numpy as np
from numba import types

from nearkin.kernels.codegen.norms import RESCALE, SAFE_HIGH, SAFE_LOW, Gower, Norm, norm_code
from nearkin.kernels.jit.compiling import c_function, kernel, subroutine
from nearkin.kernels.jit.intrinsics import (
    Pointer,
    address,
    advanced,
    bits,
    call,
    from_bits,
    prefetch,
)
from nearkin.kernels.jit.processor import host

ZERO_COSINE = 8 * np.finfo(np.float64).eps  # rounding of a float32 multiple stays below this
_PREFETCHED = 12

# Inlined, or a process that compiles and one that loads the cache could run different copies.
_summing = subroutine(fastmath={"reassoc"}, forceinline=True)


@subroutine
def chebyshev(x: Pointer, q: Pointer, width: int, scales: Pointer) -> float:
    largest = 0
    for j in range(width):
        difference = abs(x[j] - q[j]) * scales[j]
        size = (
            bits(difference) if difference > 0 else 0
        )  # an integer maximum vectorises, and NaN drops out
        largest = size if size > largest else largest
    return from_bits(largest)


@subroutine
def _scaled_difference(x: float, q: float, scale: float) -> float:
    """Kept apart from the sums, so that their licence to reassociate does not reach in here."""
    return abs(x - q) * scale


@subroutine
def _square(value: float) -> float:
    return value * value


@_summing
def minkowski(x: Pointer, q: Pointer, width: int, scales: Pointer) -> float:
    """`scales[width]` is p."""
    p, total = scales[width], 0.0
    if p < 32 and p == int(p):
        for j in range(width):
            total += _whole_power(_scaled_difference(x[j], q[j], scales[j]), int(p))
        if SAFE_LOW < total < SAFE_HIGH:
            return total ** (1 / p)
    # Differences are divided by the largest, so that no power leaves the range.
    largest, total = chebyshev(x, q, width, scales), 0.0
    if largest == 0 or largest == math.inf:
        return largest
    for j in range(width):
        difference = _scaled_difference(x[j], q[j], scales[j]) / largest
        if difference > 0:
            total += difference**p
    return largest * total ** (1 / p)


@subroutine
def _whole_power(base: float, p: int) -> float:
    result = 1.0
    for place in range(5):
        result *= base if p >> place & 1 else 1.0
        base *= base
    return result


@_summing
def _squared_length(x: Pointer, width: int, shift: float) -> float:
    total = 0.0
    for j in range(width):
        total += _square(_product(x[j], shift, 1.0))
    return total


@subroutine
def _product(x: float, first: float, second: float) -> float:
    return x * first * second


@subroutine
def unit_factors(x: Pointer, width: int) -> tuple[float, float]:
    """Two factors that, applied in turn, give `x` length 1 whatever its size. Zero stays zero."""
    shift, total = 1.0, _squared_length(x, width, 1.0)
    if not SAFE_LOW < total < SAFE_HIGH:
        shift = RESCALE if total < 1 else 1 / RESCALE
        total = _squared_length(x, width, shift)
    return shift, 1 / math.sqrt(total) if total > 0 else 0.0


@_summing
def cosine(x: Pointer, q: Pointer, width: int, _: Pointer) -> float:
    xx = qq = xq = 0.0
    for j in range(width):
        value = np.float64(x[j])
        xx, qq, xq = xx + value * value, qq + q[j] * q[j], xq + value * q[j]
    if 1e-130 < xx < 1e130 and 1e-130 < qq < 1e130:
        distance = 1 - xq / math.sqrt(xx * qq)
        if distance > 0.1:
            return distance if distance < 2 else 2.0
    # Near zero the form above cancels; half the squared distance of unit vectors does not.
    (x_shift, x_factor), (q_shift, q_factor) = unit_factors(x, width), unit_factors(q, width)
    if x_factor == 0 or q_factor == 0:
        return 1.0
    total = 0.0
    for j in range(width):
        total += _square(_product(x[j], x_shift, x_factor) - _product(q[j], q_shift, q_factor))
    return 0.0 if total <= 2 * ZERO_COSINE else total / 2 if total < 4 else 2.0


@subroutine
def jaccard(x: Pointer, q: Pointer, width: int, _: Pointer) -> float:
    differing = either = 0
    for j in range(width):
        differing += (x[j] != 0) ^ (q[j] != 0)
        either += (x[j] != 0) | (q[j] != 0)
    return differing / either if either else 0.0


@subroutine
def haversine(x: Pointer, q: Pointer, width: int, _: Pointer) -> float:
    """Rows start with latitude and longitude in radians."""
    across = math.cos(x[0]) * math.cos(q[0]) * _square(math.sin((x[1] - q[1]) / 2))
    share = _square(math.sin((x[0] - q[0]) / 2)) + across
    return 2 * math.asin(math.sqrt(0.0 if share < 0 else share if share < 1 else 1.0))


def measure_address(distance: Callable[..., float] | Norm | Gower, dtype: np.dtype) -> int:
    """The address of measure(table, width, constants, query, rows, count, out) for one metric."""
    if isinstance(distance, Norm | Gower):
        return norm_code(host(), distance, dtype)[0]
    return _compiled_address(distance, dtype)


@cache
def _compiled_address(distance: Callable[..., float], dtype: np.dtype) -> int:
    def measure(
        table: Pointer, width: int, constants: Pointer, query: Pointer,
        rows: Pointer, count: int, out: Pointer,
    ) -> None:  # fmt: skip
        ahead = width * item_size if width * item_size < 512 else 512
        for i in range(-_PREFETCHED, count):
            if i + _PREFETCHED < count:
                for offset in range(0, ahead + 56, 64):
                    prefetch(advanced(table, rows[i + _PREFETCHED] * width), offset)
            if i >= 0:
                value = distance(advanced(table, rows[i] * width), query, width, constants)
                out[i] = value if value >= 0 else math.inf

    item_size = dtype.itemsize
    measure.__qualname__ = f"measure_{distance.__name__}_{dtype.name}"
    floats, whole = types.CPointer(types.float64), types.int64
    table = types.CPointer(numba.from_dtype(dtype))
    signature = types.void(table, whole, floats, floats, types.CPointer(whole), whole, floats)
    return c_function(measure, signature)


@kernel(_nrt=False)
def measure_all(
    measure: int, table: int, constants: int, queries: np.ndarray, rows: np.ndarray, out: np.ndarray
) -> None:
    """Fill `out` with each query's distance to the listed rows: one list for all, or one each."""
    count, width = out.shape[1], queries.shape[1]
    for query in range(queries.shape[0]):
        listed = address(rows, query % rows.shape[0] * count)
        source = (table, width, constants, address(queries, query * width))
        call(measure, (*source, listed, count, address(out, query * count)))
