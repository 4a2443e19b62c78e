"""Turn a filter's candidates into exact distances for the collector, measuring as few as possible.

The most promising are measured first. That shrinks the query's reach, and with it the filter's
`limit`, so most of the others are never measured. A candidate is a row and a 16-bit key, which
orders as its score does.
"""

import math
from typing import NamedTuple

import numpy as np

from nearkin.kernels.codegen.formats import KEY_SHIFT, LARGEST_KEY
from nearkin.kernels.jit.compiling import subroutine
from nearkin.kernels.jit.intrinsics import (
    Pointer,
    address,
    advanced,
    bits,
    call,
    few_turns,
    prefetch,
    start_of,
    stay_out_of_line,
)
from nearkin.kernels.search.collector import Collector, admit, left_out
from nearkin.kernels.search.ordering import bound_of_least, places_between


class Bound(NamedTuple):
    """A row within distance R of a query scores at most `gain * (base**outer + offset)`, where
    `base = factor * R**inner + per_error * (the query's error) + slack`."""

    gain: float
    outer: float = 1.0
    offset: float = 0.0
    factor: float = 1.0
    inner: float = 1.0
    per_error: float = 0.0
    slack: float = 0.0
    largest_score: int = 0  # 0 where scores are the bits of float32 numbers


class ExactRows(NamedTuple):
    """The rows, and the code and the constants that measure them."""

    measure: int
    rows: int
    n_rows: int
    row_bytes: int
    constants: int


class Ranker(NamedTuple):
    """A chunk of queries, and the candidates that wait in each of the collector's slots."""

    table: ExactRows
    bound: Bound
    queries: np.ndarray  # a line for each, or one line that holds the query at hand
    errors: np.ndarray
    amendments: np.ndarray  # unless empty, each query's multiplier of the factor and added offset
    capacity: int
    keys: np.ndarray  # `capacity` for each slot, and then room for any list that is settled
    rows: np.ndarray
    places: np.ndarray  # scratch, as long as that room
    folded: np.ndarray  # likewise
    work: np.ndarray  # rows measured, panels or leaves scored, nodes opened


@subroutine(forceinline=True)
def update_limit(collector: Collector, ranker: Ranker, number: int) -> None:
    slot, bound = collector.slots[number], ranker.bound
    factor, offset = bound.factor, bound.offset
    if ranker.amendments.size:
        own = start_of(ranker.amendments, 2 * slot.query)
        factor, offset = factor * own[0], offset + own[1]
    slack = bound.per_error * start_of(ranker.errors, 0)[slot.query] + bound.slack
    base = factor * (slot.reach if bound.inner == 1 else math.sqrt(slot.reach)) + slack
    raised = base if bound.outer == 1 else base * base if bound.outer == 2 else base**bound.outer
    limit = bound.gain * (raised + offset)
    if bound.largest_score:
        slot.limit = int(limit) if limit < bound.largest_score else bound.largest_score
    else:
        slot.limit = bits(np.float32(limit if limit < 1e38 else math.inf)) + 1


@subroutine
def key_of(score: int, largest_score: int) -> int:
    if largest_score == LARGEST_KEY:
        return score
    return (bits(np.float32(score)) if largest_score else score) >> KEY_SHIFT


@subroutine(_nrt=False)
def settle(
    collecting: Pointer, ranking: Pointer, number: int,
    keys: Pointer, rows: Pointer, count: int, may_wait: int,
) -> None:  # fmt: skip
    """Measure the best of `count` candidates, k and then more, till the rest `may_wait`.

    The candidates are those that wait in the slot, or any others if none do.
    """
    stay_out_of_line()
    collector, ranker = collecting[0], ranking[0]
    slot, largest = collector.slots[number], ranker.bound.largest_score
    places = start_of(ranker.places, 0)
    wanted = collector.found.k + (collector.found.row_groups.size > 0)
    least = 0  # the keys below it have been measured
    while count:
        bound = key_of(slot.limit, largest)
        if count > wanted + wanted // 4 + 2:
            bound = bound_of_least(keys, count, wanted, bound, start_of(ranker.folded, 0))
        wanted = 2 * wanted + 2
        if bound < least:
            continue
        taken = places_between(keys, count, least, bound, places, count)
        for first in range(0, taken, collector.room):
            size = taken - first if taken - first < collector.room else collector.room
            _measure(collecting, ranking, number, rows, advanced(places, first), size)
        update_limit(collector, ranker, number)
        least, limit, room = bound + 1, key_of(slot.limit, largest), may_wait + 12 * wanted
        left = places_between(keys, count, least, limit, places, room) if least <= limit else 0
        if left > room:  # not worth copying: a row that only looked near has spoilt the limit
            continue
        line = (number if left <= may_wait else collector.slots.size) * ranker.capacity
        left_keys, left_rows = start_of(ranker.keys, line), start_of(ranker.rows, line)
        for i in range(left):
            few_turns()
            left_keys[i], left_rows[i] = keys[places[i]], rows[places[i]]
        keys, rows, count = left_keys, left_rows, left
        if left <= may_wait:
            break
    slot.waiting = count


@subroutine(inline="always", _nrt=False)
def _measure(
    collecting: Pointer, ranking: Pointer, number: int, rows: Pointer, places: Pointer, count: int
) -> None:
    """Measure the `rows` at some `places`, and hand those within reach to the collector."""
    collector, ranker = collecting[0], ranking[0]
    slot, table, width = collector.slots[number], ranker.table, ranker.queries.shape[1]
    end = number * collector.rows.shape[1] + slot.count
    distances, listed, size = start_of(collector.distances, end), start_of(collector.rows, end), 0
    first_row = collector.found.first_row
    row_zero = table.rows - first_row * table.row_bytes
    fetched = table.row_bytes if table.row_bytes < 256 else 64  # a wide row fetches the next
    for i in range(count):
        row = first_row + rows[places[i]]
        padding = row >= first_row + table.n_rows
        if not padding and not left_out(collector.found, row, slot.group):
            for offset in range(0, fetched, 64):
                few_turns()
                prefetch(row_zero, row * table.row_bytes + offset)
            prefetch(row_zero, row * table.row_bytes + fetched - 1)
            listed[size], size = row, size + 1
    line = slot.query if ranker.queries.shape[0] > 1 else 0
    source = (row_zero, width, table.constants, address(ranker.queries, line * width))
    lists = (address(collector.rows, end), size, address(collector.distances, end))
    call(table.measure, (*source, *lists))
    ranker.work[0] += size
    within, reach = 0 if slot.reach < math.inf else size, slot.reach
    for i in range(within, size):
        few_turns()
        distance = distances[within] = distances[i]
        listed[within] = listed[i]
        within += distance <= reach
    if within:
        admit(collecting, number, slot.count + within)


@subroutine(inline="always", _nrt=False)
def settle_waiting(collecting: Pointer, ranking: Pointer, number: int, may_wait: int) -> None:
    ranker, waiting = ranking[0], collecting[0].slots[number].waiting
    line = number * ranker.capacity
    keys, rows = start_of(ranker.keys, line), start_of(ranker.rows, line)
    settle(collecting, ranking, number, keys, rows, waiting, may_wait)
