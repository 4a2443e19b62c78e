"""Exact distances between sparse rows, through an inverted index.

A distance is the two rows' sizes less what they share, which touches only shared columns. Where
that subtraction would cancel, or sizes leave the safe range, the pair is measured from differences.
"""

import math
from typing import NamedTuple

import numpy as np

from nearkin.kernels.codegen.norms import RESCALE, SAFE_HIGH, SAFE_LOW
from nearkin.kernels.jit.compiling import kernel, subroutine
from nearkin.kernels.jit.intrinsics import start_of
from nearkin.kernels.search.measures import ZERO_COSINE

EUCLIDEAN, MANHATTAN, COSINE, JACCARD = range(4)
_CANCELS = 1 / 16


class Lines(NamedTuple):
    """The rows or the columns of a sparse matrix, with sorted indices."""

    offsets: np.ndarray
    indices: np.ndarray
    values: np.ndarray
    scales: np.ndarray  # each value's column scale; empty when there are none


@subroutine(inline="always")
def _next_column(queries: Lines, i: int, i_end: int, rows: Lines, j: int, j_end: int) -> tuple:
    """One step of merging two sparse rows: which of them have the column, and the difference."""
    left = j == j_end or (i < i_end and queries.indices[i] <= rows.indices[j])
    right = i == i_end or (j < j_end and rows.indices[j] <= queries.indices[i])
    return left, right, (queries.values[i] if left else 0.0) - (rows.values[j] if right else 0.0)


@subroutine
def _from_differences(
    kind: int, queries: Lines, query: int, rows: Lines, row: int, shift: float
) -> float:
    i, i_end = queries.offsets[query], queries.offsets[query + 1]
    j, j_end = rows.offsets[row], rows.offsets[row + 1]
    total = 0.0
    while i < i_end or j < j_end:
        left, right, apart = _next_column(queries, i, i_end, rows, j, j_end)
        apart *= shift
        if rows.scales.size + queries.scales.size:
            apart *= queries.scales[i] if left else rows.scales[j]
        total += abs(apart) if kind == MANHATTAN else apart * apart
        i, j = i + left, j + right
    return total


@subroutine
def careful_distance(kind: int, queries: Lines, query: int, rows: Lines, row: int) -> float:
    total = _from_differences(kind, queries, query, rows, row, 1.0)
    if kind == MANHATTAN:
        return total
    if kind == COSINE:
        return total / 2 if total > 2 * ZERO_COSINE else 0.0
    if SAFE_LOW < total < SAFE_HIGH:
        return math.sqrt(total)
    shift = RESCALE if total < 1 else 1 / RESCALE
    return math.sqrt(_from_differences(kind, queries, query, rows, row, shift)) / shift


@subroutine(forceinline=True)
def quick_distance(kind: int, both: float, shared: float) -> float:
    """From the sum of two rows' sizes and what they share; -1 where that would lose digits."""
    distance = both - 2 * shared
    if kind == JACCARD:
        return distance / (both - shared) if both > 0 else 0.0
    if kind == COSINE:
        return 1 - shared if 1 - shared > _CANCELS else -1.0
    if (distance > _CANCELS * both) & (both > SAFE_LOW) & (both < SAFE_HIGH):
        return math.sqrt(distance) if kind == EUCLIDEAN else distance
    return -1.0


@kernel(_nrt=False)
def sparse_distances(
    kind: int, queries: Lines, query_sizes: np.ndarray, rows: Lines, row_sizes: np.ndarray,
    columns: Lines, first: int, out: np.ndarray,
) -> None:  # fmt: skip
    """Fill the zeroed `out` for the queries from `first` on.

    A size is a row's sum of magnitudes under Manhattan, and else its sum of squares. Under cosine
    the rows have length 1 or 0, and under Jaccard their values are 1.
    """
    count, sizes = out.shape[1], start_of(row_sizes, 0)
    for query in range(first, first + out.shape[0]):
        result, own = start_of(out, (query - first) * count), query_sizes[query]
        for entry in range(queries.offsets[query], queries.offsets[query + 1]):
            scale = queries.scales[entry] if queries.scales.size else 1.0
            column, q = queries.indices[entry], queries.values[entry] * scale
            for other in range(columns.offsets[column], columns.offsets[column + 1]):
                x = start_of(columns.values, 0)[other] * scale
                shared = (abs(q) + abs(x) - abs(q - x)) / 2 if kind == MANHATTAN else q * x
                result[start_of(columns.indices, 0)[other]] += shared
        doubtful = 0
        for row in range(count):
            distance = result[row] = quick_distance(kind, own + sizes[row], result[row])
            doubtful += distance < 0
        if doubtful:
            for row in range(count):
                if result[row] < 0:
                    result[row] = careful_distance(kind, queries, query, rows, row)


@kernel(_nrt=False)
def add_squared_differences(
    queries: Lines, asking: np.ndarray, rows: Lines, found: np.ndarray,
    owners: np.ndarray, out: np.ndarray,
) -> None:  # fmt: skip
    """For each pair of a query and a row, add each column's squared difference to its owner's."""
    for pair in range(asking.size):
        i, i_end = queries.offsets[asking[pair]], queries.offsets[asking[pair] + 1]
        j, j_end = rows.offsets[found[pair]], rows.offsets[found[pair] + 1]
        while i < i_end or j < j_end:
            left, right, apart = _next_column(queries, i, i_end, rows, j, j_end)
            out[pair, owners[queries.indices[i] if left else rows.indices[j]]] += apart * apart
            i, j = i + left, j + right
