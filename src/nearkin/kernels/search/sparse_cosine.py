"""The nearest sparse rows under cosine, without going through a query's commonest columns.

Columns are graded by how many rows hold them, and a query takes its rarest first. What the others
could add to a row's product is at most the two rows' lengths over them. In weighted text those
lengths are small and the columns long, so it soon costs less to measure the rows left in doubt.
"""

import math
from typing import NamedTuple

import numpy as np

from nearkin.kernels.codegen.formats import LARGEST_KEY
from nearkin.kernels.jit.compiling import kernel, subroutine
from nearkin.kernels.jit.intrinsics import (
    Pointer,
    by_reference,
    prefetch,
    start_of,
    stay_out_of_line,
)
from nearkin.kernels.search.collector import Collector, admit, close_slot, left_out, open_slot
from nearkin.kernels.search.ordering import bound_of_least, places_between
from nearkin.kernels.search.sparse import CANCELS, COSINE, Lines, careful_distance

_KEYS_TO_A_UNIT = 32_000  # of distance, which is at most 2
_MEASURED = -4  # as a product, it gives a key above every limit


class Graded(NamedTuple):
    """Rows of length 1 or 0."""

    rows: Lines
    columns: Lines
    grades: np.ndarray  # each column's
    tails: np.ndarray  # (grades, rows): a row's length over the columns of any higher grade


class Scratch(NamedTuple):
    dense: np.ndarray  # zeros, one for each column
    products: np.ndarray  # the others have an item for each row, and a block more
    keys: np.ndarray
    spare: np.ndarray
    places: np.ndarray


@kernel(_nrt=False)
def search_cosine(
    table: Graded, queries: Lines, collector: Collector, scratch: Scratch, done: np.ndarray
) -> None:
    """A query that leaves too many rows in doubt is not `done`, and its answer is left alone."""
    shared, count = by_reference(collector), table.tails.shape[1]
    for query in range(done.size):
        entries = range(queries.offsets[query], queries.offsets[query + 1])
        for entry in entries:
            scratch.dense[queries.indices[entry]] = queries.values[entry]
        for row in range(count):
            start_of(scratch.products, 0)[row] = 0
        open_slot(collector, 0, query)
        done[query] = _search(table, queries, query, shared, scratch)
        if done[query]:
            close_slot(shared, 0)
        for entry in entries:
            scratch.dense[queries.indices[entry]] = 0


@subroutine(_nrt=False)
def _search(table: Graded, queries: Lines, query: int, shared: Pointer, scratch: Scratch) -> bool:
    """Work is counted in entries of columns."""
    grades, count = table.tails.shape
    slot, k = shared[0].slots[0], shared[0].found.k + (shared[0].found.row_groups.size > 0)
    keys, places = start_of(scratch.keys, 0), start_of(scratch.places, 0)
    rounding = (queries.offsets[query + 1] - queries.offsets[query] + 16) * 2.0**-23
    for_a_row = 16 + 2 * table.rows.values.size // count
    for grade in range(grades):
        tail, following = _take_grade(table, queries, query, grade, start_of(scratch.products, 0))
        if tail and following < count // 8:  # less work than a look at every row
            continue
        products, tails = start_of(scratch.products, 0), start_of(table.tails, grade * count)
        _write_keys(products, np.float32(tail), tails, np.float32(1 - rounding), count, keys)
        room, least = (following + count // 8 if tail else 4 * count) // for_a_row + 4 * k, 0
        room = room if k < count and room < count else count // 8
        for turn in range(0 if k < count else 1, 2):  # the most promising, and then all in doubt
            limit = int((slot.reach if slot.reach < 2 else 2.0) * _KEYS_TO_A_UNIT) + 1
            if not turn:
                limit = bound_of_least(keys, count, k, limit, start_of(scratch.spare, 0))
            taken = places_between(keys, count, least, limit, places, room) if least <= limit else 0
            if taken > room:
                break
            _measure(table.rows, queries, query, shared, scratch, taken)
            if turn:
                return True
            least = limit + 1
        if not tail:
            break
    return False


@subroutine(_nrt=False)
def _take_grade(table: Graded, queries: Lines, query: int, grade: int, products: Pointer) -> tuple:
    """Returns the query's length over the higher grades, and the entries in the next of them."""
    columns, squares, following = table.columns, 0.0, 0
    for entry in range(queries.offsets[query], queries.offsets[query + 1]):
        column, value = queries.indices[entry], queries.values[entry]
        first, last = columns.offsets[column], columns.offsets[column + 1]
        if table.grades[column] == grade:
            rows, values = start_of(columns.indices, first), start_of(columns.values, first)
            for other in range(last - first):
                products[rows[other]] += np.float32(value * values[other])
        elif table.grades[column] > grade:
            squares += value * value
            following += last - first if table.grades[column] == grade + 1 else 0
    return math.sqrt(squares), following


@subroutine
def _write_keys(
    products: Pointer, tail: float, tails: Pointer, one: float, count: int, keys: Pointer
) -> None:
    """A row's key is the least distance that it can have, rounded down."""
    stay_out_of_line()
    least, most = np.float32(0), np.float32(LARGEST_KEY)
    for row in range(count):
        key = (one - products[row] - tail * tails[row]) * np.float32(_KEYS_TO_A_UNIT)
        key = key if key > least else least
        keys[row] = np.int32(key if key < most else most)


@subroutine(_nrt=False)
def _measure(
    rows: Lines, queries: Lines, query: int, shared: Pointer, scratch: Scratch, count: int
) -> None:
    """Hand the collector the first `count` of the listed rows, summed as a full scan sums them."""
    collector, dense = shared[0], start_of(scratch.dense, 0)
    slot, end = collector.slots[0], collector.slots[0].count
    for place in range(count):
        later = rows.offsets[scratch.places[place + 4 if place + 4 < count else place]]
        for offset in (0, 64, 128, 192):
            prefetch(start_of(rows.indices, later), offset)
            prefetch(start_of(rows.values, later), 2 * offset)
            prefetch(start_of(rows.values, later), 2 * offset + 64)
        row, product = np.int64(scratch.places[place]), 0.0
        for entry in range(rows.offsets[row], rows.offsets[row + 1]):
            product += dense[start_of(rows.indices, 0)[entry]] * start_of(rows.values, 0)[entry]
        distance, scratch.products[row] = 1 - product, _MEASURED
        if distance <= CANCELS:
            distance = careful_distance(COSINE, queries, query, rows, row)
        row += collector.found.first_row
        collector.distances[0, end], collector.rows[0, end] = distance, row
        end += distance <= slot.reach and not left_out(collector.found, row, slot.group)
        if end > slot.count and (end == slot.count + collector.room or place == count - 1):
            admit(shared, 0, end)
            end = slot.count
