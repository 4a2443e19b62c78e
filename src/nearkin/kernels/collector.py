"""The one collector: the k nearest rows with their ties, or all rows within a radius.

A query's `reach` is the largest distance that can still matter. It only ever comes from exact
distances. Filters propose candidates; the collector measures the most promising first, which
shrinks the reach and with it the filter's `limit`, so most candidates are never measured.
"""

import math
from typing import NamedTuple

import numpy as np

from nearkin.kernels.compiling import kernel, subroutine
from nearkin.kernels.intrinsics import address, bits, call, from_bits, start_of
from nearkin.kernels.ordering import SHORT_RUN, select, sort_pairs

TIE = 1e-11
POSITION = (1 << 32) - 1
_inlined = subroutine(forceinline=True)  # a call would copy over a hundred words of arguments


class Collector(NamedTuple):
    """What a chunk of queries has found. Past `keep` rows a query's farthest are only counted."""

    k: int
    keep: int
    reach: np.ndarray
    counts: np.ndarray
    distances: np.ndarray  # (queries + 1, keep + room); the last row is spare
    rows: np.ndarray
    spilled: np.ndarray
    nearest_spilled: np.ndarray
    row_groups: np.ndarray  # empty when nothing is left out
    query_groups: np.ndarray


class Ranker(NamedTuple):
    """The candidates of a chunk of queries, and all that it takes to measure and to limit them.

    A row within `reach` scores at most `gain * (factor * reach**inner + slack)**outer + offset`,
    where `bounds` holds each query's factor, slack and offset.
    """

    measure: int
    table: int
    n_rows: int
    constants: int
    queries: np.ndarray
    order: np.ndarray  # the row at each packed position; empty when they are the same
    bounds: np.ndarray
    inner: float
    outer: float
    gain: float
    largest_key: int  # 0 where keys are the bits of float32 scores
    limits: np.ndarray
    waiting: np.ndarray
    candidates: np.ndarray
    work: np.ndarray  # rows measured, panels sifted, nodes opened


@_inlined
def _left_out(found: Collector, query: int, row: int) -> bool:
    return found.row_groups.size > 0 and found.row_groups[row] == found.query_groups[query]


@_inlined
def _trim(found: Collector, query: int, count: int) -> None:
    """Shrink the reach to the k-th of the `count` rows held, and drop those beyond it."""
    width, last = found.rows.shape[1], found.rows.shape[0] - 1
    distances, rows = start_of(found.distances, query * width), start_of(found.rows, query * width)
    spare, reach = start_of(found.rows, last * width), found.reach[query]
    spare_distances = start_of(found.distances, last * width)
    if count >= found.k:
        if count <= SHORT_RUN:  # most of them are in order from last time
            sort_pairs(distances, rows, count, spare_distances, spare)
            kth = distances[found.k - 1]
        else:
            for i in range(count):
                spare[i] = bits(distances[i])
            select(spare, count, found.k - 1)
            kth = from_bits(spare[found.k - 1])
        reach = found.reach[query] = kth * (1 + TIE) if kth * (1 + TIE) < reach else reach
    kept = 0
    for i in range(count):
        distance = distances[kept] = distances[i]
        rows[kept] = rows[i]
        kept += distance <= reach
    if kept > found.keep:
        nearest = 0.0
        if found.k <= found.keep:
            sort_pairs(distances, rows, kept, spare_distances, spare)
            nearest = distances[found.keep]
        if found.spilled[query] == 0 or found.nearest_spilled[query] > reach:
            found.spilled[query], found.nearest_spilled[query] = 0, nearest
        elif nearest < found.nearest_spilled[query]:
            found.nearest_spilled[query] = nearest
        found.spilled[query] += kept - found.keep
        kept = found.keep
    found.counts[query] = kept


@kernel(_nrt=False)
def sort_found(found: Collector) -> None:
    width, last = found.rows.shape[1], found.rows.shape[0] - 1
    spare, spare_rows = start_of(found.distances, last * width), start_of(found.rows, last * width)
    for query in range(last):
        distances = start_of(found.distances, query * width)
        sort_pairs(
            distances, start_of(found.rows, query * width), found.counts[query], spare, spare_rows
        )


@_inlined
def update_limit(found: Collector, ranker: Ranker, query: int) -> None:
    reach = found.reach[query]
    reach = reach if ranker.inner == 1 else math.sqrt(reach)
    base = ranker.bounds[query, 0] * reach + ranker.bounds[query, 1]
    raised = base if ranker.outer == 1 else base * base if ranker.outer == 2 else base**ranker.outer
    limit = ranker.gain * (raised + ranker.bounds[query, 2])
    if ranker.largest_key:
        ranker.limits[query] = int(limit) if limit < ranker.largest_key else ranker.largest_key
    else:
        ranker.limits[query] = bits(np.float32(limit if limit < 1e38 else math.inf)) + 1


@_inlined
def settle(found: Collector, ranker: Ranker, query: int, may_wait: int) -> None:
    """Measure a query's most promising candidates, k and then more, till `may_wait` are left."""
    width = found.rows.shape[1]
    candidates = start_of(ranker.candidates, query * ranker.candidates.shape[1])
    waiting, taken = ranker.waiting[query], found.k
    while waiting:
        if waiting > taken + taken // 4:
            select(candidates, waiting, taken - 1)
        else:
            taken = waiting
        first = count = found.counts[query]
        rows = start_of(found.rows, query * width)
        for i in range(taken):
            row = candidates[i] & POSITION
            if row < ranker.n_rows:  # the last panel is padded
                rows[count] = row = ranker.order[row] if ranker.order.size else row
                count += not _left_out(found, query, row)
        columns, at = ranker.queries.shape[1], query * width + first
        source = (ranker.table, columns, ranker.constants, address(ranker.queries, query * columns))
        call(
            ranker.measure,
            (*source, address(found.rows, at), count - first, address(found.distances, at)),
        )
        ranker.work[0] += count - first
        _trim(found, query, count)
        update_limit(found, ranker, query)
        left, limit = 0, ranker.limits[query]
        for i in range(taken, waiting):
            candidate = candidates[left] = candidates[i]
            left += candidate >> 32 <= limit
        waiting, taken = left, 3 * taken
        if waiting <= may_wait:
            break
    ranker.waiting[query] = waiting


@kernel(_nrt=False)
def collect_known(
    found: Collector, offsets: np.ndarray, rows: np.ndarray, distances: np.ndarray
) -> None:
    """Collect from distances already worked out: CSR, with no `rows` where every row is listed."""
    for query in range(found.counts.size):
        count, reach = 0, found.reach[query]
        for entry in range(offsets[query], offsets[query + 1]):
            distance = start_of(distances, 0)[entry]
            if distance <= reach:
                row = rows[entry] if rows.size else entry - offsets[query]
                found.distances[query, count], found.rows[query, count] = abs(distance), row
                count += not _left_out(found, query, row)
                if count == found.rows.shape[1]:
                    _trim(found, query, count)
                    count, reach = found.counts[query], found.reach[query]
        _trim(found, query, count)


@kernel(_nrt=False)
def copy_runs(
    distances: np.ndarray, rows: np.ndarray, starts: np.ndarray, counts: np.ndarray,
    to_distances: np.ndarray, to_rows: np.ndarray, to_starts: np.ndarray,
) -> None:  # fmt: skip
    for run in range(counts.size):
        source, target = starts[run], to_starts[run]
        for i in range(counts[run]):
            start_of(to_distances, target)[i] = start_of(distances, source)[i]
            start_of(to_rows, target)[i] = start_of(rows, source)[i]
