"""Measure shortlists that were drawn up beforehand, and prove that they left no neighbour out."""

import numpy as np

from nearkin.kernels.codegen.formats import KEY_SHIFT
from nearkin.kernels.jit.compiling import kernel, subroutine
from nearkin.kernels.jit.intrinsics import Pointer, by_reference, start_of
from nearkin.kernels.search.collector import Collector, close_slot, open_slot
from nearkin.kernels.search.ranker import Ranker, settle_waiting, update_limit


@kernel(_nrt=False)
def settle_shortlists(
    collector: Collector, ranker: Ranker, queries: np.ndarray, lists: np.ndarray, proved: np.ndarray
) -> None:
    """Answer each query whose shortlist is long enough, and mark it as `proved`.

    A line of `lists` holds a count, a floor, and pairs of a row and its score. Every row that is
    not listed scores at least the floor, so none is a neighbour if the limit ends below that.
    The ranker has one line for a query, which each of the `queries` is widened into in turn.
    """
    collecting, ranking = by_reference(collector), by_reference(ranker)
    for query in range(proved.size):
        line = start_of(lists, query * lists.shape[1])
        count, floor, proved[query] = line[0], line[1], False
        if count > ranker.capacity:
            continue
        for i in range(count):
            ranker.rows[i], ranker.keys[i] = line[2 * i + 2], line[2 * i + 3] >> KEY_SHIFT
        for column in range(queries.shape[1]):
            ranker.queries[0, column] = queries[query, column]
        proved[query] = _settled(collecting, ranking, query, count, floor)


@kernel(_nrt=False)
def settle_listed(
    collector: Collector, ranker: Ranker, positions: np.ndarray, offsets: np.ndarray,
    keys: np.ndarray, rows: np.ndarray, limits: np.ndarray, proved: np.ndarray,
) -> None:  # fmt: skip
    """The same for lists laid end to end. Each has every row that scores at most its limit."""
    collecting, ranking = by_reference(collector), by_reference(ranker)
    for query, position in enumerate(positions):
        first, count = offsets[position], offsets[position + 1] - offsets[position]
        for i in range(count):
            ranker.rows[i], ranker.keys[i] = rows[first + i], keys[first + i]
        proved[query] = _settled(collecting, ranking, query, count, limits[position] + 1)


@subroutine(_nrt=False)
def _settled(collecting: Pointer, ranking: Pointer, query: int, count: int, floor: int) -> bool:
    """Measure the ranker's first `count` rows, and answer the query if the others cannot matter."""
    collector, slot = collecting[0], collecting[0].slots[0]
    open_slot(collector, 0, query)
    update_limit(collector, ranking[0], 0)
    slot.waiting = count
    settle_waiting(collecting, ranking, 0, 0)
    if slot.limit < floor:
        close_slot(collecting, 0)
    return slot.limit < floor
