"""List the rows of the sets of duplicates that a search met as one row each."""

from typing import NamedTuple

import numpy as np

from nearkin.kernels.jit.compiling import kernel
from nearkin.kernels.jit.intrinsics import start_of
from nearkin.kernels.search.collector import TIE
from nearkin.kernels.search.ordering import insert_pair


class Sets(NamedTuple):
    """The sets of equal rows, with the members of each laid end to end."""

    ids: np.ndarray  # for each searched position, its row, or ~n for set n
    offsets: np.ndarray
    members: np.ndarray  # each set's in order
    groups: np.ndarray  # each member's; empty when nothing is left out
    changes: np.ndarray  # for each member, the next one in another group


@kernel(_nrt=False)
def list_nearest(
    sets: Sets, offsets: np.ndarray, distances: np.ndarray, searched: np.ndarray,
    groups: np.ndarray, to_distances: np.ndarray, to_rows: np.ndarray,
) -> int:  # fmt: skip
    """Fill each query's line with its first rows by distance, then number, but for its group's.

    Returns the fewest rows that a query got.
    """
    k = fewest = to_rows.shape[1]
    for query in range(offsets.size - 1):
        near, rows, count = start_of(to_distances, query * k), start_of(to_rows, query * k), 0
        for entry in range(offsets[query], offsets[query + 1]):
            distance, own = distances[entry], sets.ids[searched[entry]]
            if count == k and distance > near[k - 1]:
                break
            member, last = (sets.offsets[~own], sets.offsets[~own + 1]) if own < 0 else (0, 1)
            while member < last:
                if own < 0 and groups.size and sets.groups[member] == groups[query]:
                    member = sets.changes[member]
                    continue
                row, member = sets.members[member] if own < 0 else own, member + 1
                if count == k and row > rows[k - 1]:
                    break
                count += count < k
                insert_pair(near, rows, count - 1, 1, distance, row)
        fewest = count if count < fewest else fewest
    return fewest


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
