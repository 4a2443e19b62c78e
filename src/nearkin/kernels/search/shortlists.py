"""Measure the shortlists that a GPU drew up, and prove that they left no neighbour out."""

import numpy as np

from nearkin.kernels.codegen.formats import KEY_SHIFT
from nearkin.kernels.jit.compiling import kernel
from nearkin.kernels.jit.intrinsics import by_reference, start_of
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
    slot = collector.slots[0]
    for query in range(proved.size):
        line = start_of(lists, query * lists.shape[1])
        count, floor, proved[query] = line[0], line[1], False
        if count > ranker.capacity:
            continue
        for i in range(count):
            ranker.rows[i], ranker.keys[i] = line[2 * i + 2], line[2 * i + 3] >> KEY_SHIFT
        for column in range(queries.shape[1]):
            ranker.queries[0, column] = queries[query, column]
        open_slot(collector, 0, query)
        update_limit(collector, ranker, 0)
        slot.waiting = count
        settle_waiting(collecting, ranking, 0, 0)
        if slot.limit < floor:
            proved[query] = True
            close_slot(collecting, 0)
