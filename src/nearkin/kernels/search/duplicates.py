"""List the rows of the sets of duplicates that a search met as one row each."""

import numpy as np

from nearkin.kernels.jit.compiling import kernel
from nearkin.kernels.jit.intrinsics import start_of
from nearkin.kernels.search.collector import TIE
from nearkin.kernels.search.ordering import insert_pair


@kernel(_nrt=False)
def list_nearest(
    distances: np.ndarray, searched: np.ndarray, ids: np.ndarray, offsets: np.ndarray,
    members: np.ndarray, to_distances: np.ndarray, to_rows: np.ndarray,
) -> None:  # fmt: skip
    """Fill each query's line with its first rows by distance, then number.

    The id of a `searched` position is a row, or ~n for set n. Its `members` are in order.
    """
    k = to_rows.shape[1]
    for query in range(searched.shape[0]):
        near, rows, count = start_of(to_distances, query * k), start_of(to_rows, query * k), 0
        for entry in range(searched.shape[1]):
            distance, own = distances[query, entry], ids[searched[query, entry]]
            if count == k and distance > near[k - 1]:
                break
            bundle = ~own
            first, last = (offsets[bundle], offsets[bundle + 1]) if bundle >= 0 else (0, 1)
            for member in range(first, last):
                row = members[member] if bundle >= 0 else own
                if count == k and row > rows[k - 1]:
                    break
                count += count < k
                insert_pair(near, rows, count - 1, 1, distance, row)


@kernel(_nrt=False)
def count_through_kth(
    offsets: np.ndarray, distances: np.ndarray, sizes: np.ndarray, k: int, counts: np.ndarray
) -> None:
    """How many of each query's entries hold its k nearest rows, or tie with the k-th."""
    for query in range(counts.size):
        entry, end, passed, reach = offsets[query], offsets[query + 1], 0, 0.0
        while entry < end and passed < k:
            passed, reach = passed + sizes[entry], distances[entry] * (1 + TIE)
            entry += 1
        while entry < end and distances[entry] <= reach:
            entry += 1
        counts[query] = entry - offsets[query]
