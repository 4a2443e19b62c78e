"""The one collector: the k nearest rows with their ties, or all rows within a radius.

A query's `reach` is the largest distance that can still matter. It only ever comes from exact
distances. While a query is searched it has a slot, which holds its rows in order.
"""

from typing import NamedTuple

import numpy as np

from nearkin.kernels.codegen.formats import SLOT
from nearkin.kernels.jit.compiling import kernel, subroutine
from nearkin.kernels.jit.intrinsics import Pointer, by_reference, few_turns, prefetch, start_of
from nearkin.kernels.jit.lanes import BLOCK
from nearkin.kernels.search.ordering import sort_pairs

TIE = 1e-11
_inlined = subroutine(forceinline=True)  # a call would copy over a hundred words of arguments


class Found(NamedTuple):
    """What is asked of a batch of queries, and the answers. Threads fill different queries."""

    k: int
    row_groups: np.ndarray  # empty when nothing is left out
    query_groups: np.ndarray
    reach: np.ndarray
    distances: np.ndarray  # as many columns as a query may keep; farther rows are only counted
    rows: np.ndarray
    counts: np.ndarray
    needed: np.ndarray  # at least the count that unlimited room would have given
    first_row: int = 0  # the number of the engine's row 0; earlier rows have been searched already


class Collector(NamedTuple):
    """One thread's room for a chunk of the queries: those numbered `picks` in the batch."""

    found: Found
    picks: np.ndarray
    room: int  # how many new rows a slot can take at once
    slots: np.ndarray
    distances: np.ndarray  # a line for each slot, and a spare one
    rows: np.ndarray


def collector_for(found: Found, picks: np.ndarray, slots: int = 1) -> Collector:
    keep = found.rows.shape[1]
    room = 2 * keep + BLOCK
    shape = slots + 1, keep + room + BLOCK // 4
    lines = np.empty(shape), np.empty(shape, np.int64)
    return Collector(found, picks, room, np.empty(slots, SLOT), *lines)


@_inlined
def open_slot(collector: Collector, number: int, query: int) -> None:
    found, slot, pick = collector.found, collector.slots[number], collector.picks[query]
    slot.query, slot.reach = query, found.reach[pick]
    slot.group = found.query_groups[pick] if found.row_groups.size else 0
    slot.count = slot.waiting = slot.spilled = 0
    if found.first_row:
        slot.count, slot.spilled = found.counts[pick], found.needed[pick] - found.counts[pick]
        for i in range(slot.count):
            few_turns()
            slot.nearest_spilled = collector.distances[number, i] = found.distances[pick, i]
            collector.rows[number, i] = found.rows[pick, i]


@_inlined
def prefetch_answer(collector: Collector, query: int) -> None:
    """Queries that are taken out of order would otherwise each wait for memory."""
    found, pick = collector.found, collector.picks[query]
    for offset in (0, 64):
        prefetch(start_of(found.distances, pick * found.rows.shape[1]), offset)
        prefetch(start_of(found.rows, pick * found.rows.shape[1]), offset)
    prefetch(start_of(found.reach, pick), 0)
    prefetch(start_of(found.counts, pick), 0)
    prefetch(start_of(found.needed, pick), 0)


@_inlined
def left_out(found: Found, row: int, group: int) -> bool:
    return found.row_groups.size > 0 and start_of(found.row_groups, 0)[row] == group


@subroutine(_nrt=False)
def admit(shared: Pointer, number: int, count: int) -> None:
    """Sort in the rows added to a slot, up to `count`, and drop those beyond its reach."""
    collector = shared[0]
    slot, k, keep = collector.slots[number], collector.found.k, collector.found.rows.shape[1]
    line, spare = number * collector.rows.shape[1], collector.slots.size * collector.rows.shape[1]
    distances, rows = start_of(collector.distances, line), start_of(collector.rows, line)
    if k <= keep or count <= keep:  # otherwise the query is searched again, with room for all
        spares = start_of(collector.distances, spare), start_of(collector.rows, spare)
        sort_pairs(distances, rows, slot.count, count, *spares)
    kept = count
    if count >= k:
        reach, kept = distances[k - 1] * (1 + TIE), k
        reach = slot.reach = reach if reach < slot.reach else slot.reach
        while kept < count and distances[kept] <= reach:
            kept += 1
    if kept > keep:
        if slot.spilled == 0 or slot.nearest_spilled > slot.reach:
            slot.spilled, slot.nearest_spilled = 0, distances[keep]
        elif distances[keep] < slot.nearest_spilled:
            slot.nearest_spilled = distances[keep]
        slot.spilled += kept - keep
        kept = keep
    slot.count = kept


@subroutine(_nrt=False)
def close_slot(shared: Pointer, number: int) -> None:
    collector = shared[0]
    found, slot = collector.found, collector.slots[number]
    pick, line = collector.picks[slot.query], number * collector.rows.shape[1]
    answer = pick * found.rows.shape[1]
    for i in range(slot.count):
        few_turns()
        start_of(found.distances, answer)[i] = start_of(collector.distances, line)[i]
        start_of(found.rows, answer)[i] = start_of(collector.rows, line)[i]
    missed = slot.spilled if slot.spilled and slot.nearest_spilled <= slot.reach else 0
    found.reach[pick], found.counts[pick] = slot.reach, slot.count
    found.needed[pick] = slot.count + missed


@kernel(_nrt=False)
def collect_known(
    collector: Collector, first: int, offsets: np.ndarray, rows: np.ndarray, distances: np.ndarray
) -> None:
    """Collect from distances already worked out, for the chunk's queries from `first` on.

    They come as CSR, with no `rows` where every row is listed.
    """
    shared, slot = by_reference(collector), collector.slots[0]
    for query in range(offsets.size - 1):
        open_slot(collector, 0, first + query)
        entry, end = offsets[query], offsets[query + 1]
        while entry < end:
            count, reach, full = slot.count, slot.reach, slot.count + collector.room
            while entry < end and count < full:
                distance = start_of(distances, 0)[entry]
                if distance <= reach:
                    row = rows[entry] if rows.size else entry - offsets[query]
                    row += collector.found.first_row
                    collector.distances[0, count], collector.rows[0, count] = abs(distance), row
                    count += not left_out(collector.found, row, slot.group)
                entry += 1
            if count > slot.count:
                admit(shared, 0, count)
        close_slot(shared, 0)


@kernel(_nrt=False)
def close_up(
    distances: np.ndarray, rows: np.ndarray, counts: np.ndarray, starts: np.ndarray,
    to_distances: np.ndarray, to_rows: np.ndarray,
) -> None:  # fmt: skip
    """Copy the first `counts` entries of each line to its start in two lists."""
    for line in range(counts.size):
        start = starts[line]
        for i in range(counts[line]):
            start_of(to_distances, start)[i] = distances[line, i]
            start_of(to_rows, start)[i] = rows[line, i]
