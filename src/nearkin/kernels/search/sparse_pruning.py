"""The nearest sparse rows, Euclidean or cosine, without going through a query's commonest columns.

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
from nearkin.kernels.search.sparse import COSINE, Lines, careful_distance, quick_distance

_USUAL_KEY = 16_000  # that of a row of the usual size which shares nothing with the query


class Graded(NamedTuple):
    """A sparse matrix by rows and by columns, with what the bounds need to know of its sizes."""

    kind: int
    rows: Lines
    columns: Lines
    sizes: np.ndarray
    usual_size: float
    halves: np.ndarray  # of the sizes, as float32; under cosine, as if no row were empty
    grades: np.ndarray  # each column's
    tails: np.ndarray  # (grades, rows): a row's length over the columns of any higher grade


class Workspace(NamedTuple):
    """The work arrays of one thread's search."""

    dense: np.ndarray  # zeros, one for each column
    products: np.ndarray  # the others have an item for each row, and a block more
    keys: np.ndarray
    spare: np.ndarray
    places: np.ndarray


@kernel(_nrt=False)
def search_pruned(
    table: Graded, queries: Lines, sizes: np.ndarray, begun: np.ndarray,
    collector: Collector, space: Workspace, done: np.ndarray,
) -> None:  # fmt: skip
    """A query that leaves too many rows in doubt is not `done`, and its answer is left alone.

    Unless it is empty, `begun` has each query's products over the columns of grade -1. They are
    added to in place.
    """
    shared = by_reference(collector)
    for query in range(done.size):
        entries = range(queries.offsets[query], queries.offsets[query + 1])
        for entry in entries:
            space.dense[queries.indices[entry]] = queries.values[entry]
        products = (
            start_of(begun, query * table.sizes.size) if begun.size else start_of(space.products, 0)
        )
        for row in range(0 if begun.size else table.sizes.size):
            products[row] = 0
        open_slot(collector, 0, query)
        size = 1.0 if table.kind == COSINE else sizes[query]
        fits = 1e-30 < size + table.usual_size < 1e30  # float32
        done[query] = fits and _search(table, queries, query, size, products, shared, space)
        if done[query]:
            close_slot(shared, 0)
        for entry in entries:
            space.dense[queries.indices[entry]] = 0


@subroutine(_nrt=False)
def _search(
    table: Graded, queries: Lines, query: int, size: float,
    products: Pointer, shared: Pointer, space: Workspace,
) -> bool:  # fmt: skip
    """A score is half a squared Euclidean distance. Work is counted in entries of columns."""
    grades, count = table.tails.shape
    slot, k = shared[0].slots[0], shared[0].found.k + (shared[0].found.row_groups.size > 0)
    keys = start_of(space.keys, 0)
    safe = 1 - (queries.offsets[query + 1] - queries.offsets[query] + 16) * 2.0**-23
    zoom, for_a_row = (
        2 * _USUAL_KEY / (size + table.usual_size),
        16 + 2 * table.rows.values.size // count,
    )
    looked = False
    for grade in range(grades):
        tail, following = _take_grade(table, queries, query, grade, products)
        # Look at every row only if that is less work than going on, and may rule out a usual one.
        usual, reach = (size + table.usual_size) / 2, _score_of(table.kind, slot.reach)
        if tail and (following < count // 8 or (looked and usual - tail * tail < reach)):
            continue
        looked = True
        of_rows = start_of(table.halves, 0), start_of(table.tails, grade * count), products
        _write_keys(*of_rows, count, size / 2, tail, safe, zoom, keys)
        room, least = (following + count // 8 if tail else 4 * count) // for_a_row + 4 * k, 0
        room = room if room < count else count // 8
        for turn in range(0 if k < count else 1, 2):  # the most promising, and then all in doubt
            key = zoom * _score_of(table.kind, slot.reach) + 1
            limit = int(key) if key < LARGEST_KEY else LARGEST_KEY - 1
            if not turn:
                limit = bound_of_least(keys, count, k, limit, start_of(space.spare, 0))
            taken = 0
            if least <= limit:
                taken = places_between(keys, count, least, limit, start_of(space.places, 0), room)
            if taken > room:
                break
            _measure(table, queries, query, size, products, shared, space, taken)
            if turn and key < LARGEST_KEY:
                return True
            least = limit + 1
        if not tail:
            break
    return False


@subroutine
def _score_of(kind: int, distance: float) -> float:
    return distance if kind == COSINE else distance * distance / 2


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
    halves: Pointer, tails: Pointer, products: Pointer, count: int,
    half: float, tail: float, safe: float, zoom: float, keys: Pointer,
) -> None:  # fmt: skip
    """A row's key is the least score that it can have, rounded down."""
    stay_out_of_line()
    own, length, shrink = np.float32(half), np.float32(tail), np.float32(safe)
    least, most = np.float32(0), np.float32(LARGEST_KEY)
    for row in range(count):
        score = (own + halves[row]) * shrink - length * tails[row] - products[row]
        key = score * np.float32(zoom)
        key = key if key > least else least
        keys[row] = np.int32(key if key < most else most)


@subroutine(_nrt=False)
def _measure(
    table: Graded, queries: Lines, query: int, size: float,
    products: Pointer, shared: Pointer, space: Workspace, count: int,
) -> None:  # fmt: skip
    """Hand the collector the first `count` of the listed rows, summed as a full scan sums them."""
    collector, rows, dense = shared[0], table.rows, start_of(space.dense, 0)
    slot, end = collector.slots[0], collector.slots[0].count
    for place in range(count):
        later = rows.offsets[space.places[place + 4 if place + 4 < count else place]]
        for offset in (0, 64, 128, 192):
            prefetch(start_of(rows.indices, later), offset)
            prefetch(start_of(rows.values, later), 2 * offset)
            prefetch(start_of(rows.values, later), 2 * offset + 64)
        row, product = np.int64(space.places[place]), 0.0
        for entry in range(rows.offsets[row], rows.offsets[row + 1]):
            product += dense[start_of(rows.indices, 0)[entry]] * start_of(rows.values, 0)[entry]
        distance = quick_distance(table.kind, size + table.sizes[row], product)
        if distance < 0:
            distance = careful_distance(table.kind, queries, query, rows, row)
        products[row] = -math.inf  # its key is above every limit from now on
        row += collector.found.first_row
        collector.distances[0, end], collector.rows[0, end] = distance, row
        end += distance <= slot.reach and not left_out(collector.found, row, slot.group)
        if end > slot.count and (end == slot.count + collector.room or place == count - 1):
            admit(shared, 0, end)
            end = slot.count
