"""Run an engine over many queries: in short chunks, on threads, in bounded memory."""

from collections.abc import Iterator
from contextlib import nullcontext
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from nearkin.core.threads import one_blas_thread, run_all, spans, thread_count
from nearkin.kernels.search.collector import Found, close_up
from nearkin.search.engines.scan import Engine
from nearkin.search.neighborhoods import offsets_of

NO_GROUPS, _FIRST = np.zeros(0, np.int64), np.zeros(1, np.int64)
EVERY = 1 << 40  # as k: no row is too far down the list
ENTRIES_AT_ONCE = 1 << 21
_LONGEST_CHUNK, _SHORTEST_CHUNK = 3e8, 7e5  # cycles

Picks = slice | np.ndarray


class Request(NamedTuple):
    """The rows within `reach` of each query, and no further down than its k-th with ties."""

    queries: Any
    k: int
    reach: np.ndarray
    keep: int  # the most rows to hold for one query
    n_jobs: int | None
    row_groups: np.ndarray = NO_GROUPS
    query_groups: np.ndarray = NO_GROUPS

    @property
    def few(self) -> int:
        """About how many rows a query will get."""
        return min(self.k, self.keep)

    def part(self, picks: Picks) -> "Request":
        groups = self.query_groups[picks] if self.query_groups.size else NO_GROUPS
        queries = _rows_of(self.queries, picks)
        return self._replace(queries=queries, reach=self.reach[picks], query_groups=groups)


def _rows_of(table: Any, picks: Picks) -> Any:
    gathers = type(picks) is type(table) is np.ndarray  # far faster than indexing
    return table.take(picks, axis=0) if gathers else table[picks]


def nothing_found(request: Request) -> Found:
    count = len(request.reach)
    lines = np.empty((count, request.keep)), np.empty((count, request.keep), np.int64)
    asked = request.k, request.row_groups, request.query_groups, request.reach.copy()
    return Found(*asked, *lines, np.empty(count, np.int64), np.empty(count, np.int64))


def search(engine: Engine, request: Request) -> Found:
    """Each query's rows in order, as many of them as `request.keep` allows."""
    with one_blas_thread() if engine.uses_blas else nullcontext():
        return _search(engine, request)


def _search(engine: Engine, request: Request) -> Found:
    found, count = nothing_found(request), len(request.reach)
    if count == 1 or engine.whole_batches:
        engine.collect(request.queries, _FIRST if count == 1 else np.arange(count), found)
        return found
    n_jobs = request.n_jobs if engine.threaded else 1
    order = engine.visiting_order(request.queries, n_jobs)

    def search_chunk(span: slice) -> None:
        picks = np.arange(span.start, span.stop) if order is None else order[span]
        engine.collect(_rows_of(request.queries, span if order is None else picks), picks, found)

    run_all(search_chunk, spans(count, _chunk_size(engine, request, thread_count(n_jobs))), n_jobs)
    return found


def _chunk_size(engine: Engine, request: Request, threads: int) -> int:
    count, cycles = len(request.reach), engine.cycles + 150 * request.few
    brief = max(_LONGEST_CHUNK / cycles, 8 * engine.together)  # so that Ctrl-C is heard
    most = min(engine.most_queries(request.keep), brief)
    rounds = max(1, -(-count // int(most * threads)))
    size = min(most, max(count / (rounds * threads), _SHORTEST_CHUNK / cycles))
    return int(-(-size // engine.together)) * engine.together


def ragged(
    engine: Engine, request: Request, all_ties: bool = True
) -> Iterator[tuple[slice, np.ndarray, np.ndarray, np.ndarray]]:
    """Yield (queries, offsets, distances, rows) with every row asked for, in bounded batches.

    For `all_ties`, queries with more rows than `request.keep` are searched again, with their reach
    and count known.
    """
    count = len(request.reach)
    for batch in spans(count, 1 + ENTRIES_AT_ONCE // request.keep):
        part = request if batch.stop - batch.start == count else request.part(batch)
        found = search(engine, part)
        if count == 1 and (size := found.counts.item()) == found.needed.item():
            yield batch, np.array([0, size]), found.distances[0, :size], found.rows[0, :size]
            return
        needed, lines = found.needed, (found.distances, found.rows, found.counts)
        if not all_ties or not (needed > found.counts).any():
            yield batch, *_joined(found.counts, [(slice(None), lines)], *lines[:2])  # in place
            continue
        totals = np.cumsum(needed) // ENTRIES_AT_ONCE
        for start, stop in pairwise([0, *(np.flatnonzero(np.diff(totals)) + 1), len(needed)]):
            span = slice(start, stop)
            counts = found.counts[span].copy()
            pieces: list[tuple[Picks, Any]] = [(slice(None), [each[span] for each in lines])]
            again = np.flatnonzero(needed[span] > counts)
            sizes = np.frexp(needed[span][again])[1]
            for size in np.unique(sizes):  # those that need about as much room go together
                picks = again[sizes == size]
                keep = int(needed[span][picks].max())
                retry = part._replace(reach=found.reach, k=EVERY, keep=keep).part(picks + start)
                later = search(engine, retry)
                counts[picks] = later.counts
                pieces.append((picks, (later.distances, later.rows, later.counts)))
            lists = np.empty(counts.sum()), np.empty(counts.sum(), np.int64)
            queries = slice(batch.start + int(start), batch.start + int(stop))
            yield queries, *_joined(counts, pieces, *lists)


def _joined(
    counts: np.ndarray, pieces: list[tuple[Picks, Any]], distances: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Offsets, distances and rows with no space between queries. Later pieces overwrite earlier."""
    offsets, lists = offsets_of(counts), (distances.ravel(), rows.ravel())
    for picks, lines in pieces:
        close_up(*lines, offsets[:-1][picks], *lists)
    return offsets, lists[0][: offsets[-1]], lists[1][: offsets[-1]]
