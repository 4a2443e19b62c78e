"""Run an engine over many queries: in short chunks, on threads, in bounded memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from nearkin.kernels.collector import Collector, copy_runs, sort_found
from nearkin.search.engines import Engine
from nearkin.search.neighborhoods import offsets_of
from nearkin.search.threads import run_all, spans, thread_count

NO_GROUPS = np.zeros(0, np.int64)
EVERY = 1 << 40  # as k: no row is too far down the list
ENTRIES_AT_ONCE = 1 << 21
_SLOTS_IN_A_CHUNK = 1 << 18
_LONGEST_CHUNK, _SHORTEST_CHUNK = 3e8, 2e5  # cycles

Picks = slice | np.ndarray


@dataclass(slots=True)
class Request:
    """The rows within `reach` of each query, and no further down than its k-th with ties."""

    queries: Any
    k: int
    reach: np.ndarray
    keep: int  # the most rows to hold for one query
    row_groups: np.ndarray
    query_groups: np.ndarray

    def part(self, picks: Picks) -> "Request":
        groups = self.query_groups[picks] if self.query_groups.size else NO_GROUPS
        gathers = type(picks) is type(self.queries) is np.ndarray  # far faster than indexing
        queries = self.queries.take(picks, axis=0) if gathers else self.queries[picks]
        return Request(queries, self.k, self.reach[picks], self.keep, self.row_groups, groups)


class Runs(NamedTuple):
    """Query i's rows are `counts[i]` entries from `starts[i]`."""

    distances: np.ndarray
    rows: np.ndarray
    starts: np.ndarray
    counts: np.ndarray


def _room(engine: Engine, request: Request) -> int:
    return min(engine.patience(min(request.k, request.keep)), engine.n_rows) + engine.padding + 1


def collect(engine: Engine, request: Request) -> tuple[Collector, Any]:
    """Search one chunk. Returns what was found, sorted, and the engine's count of its work."""
    count = len(request.reach)
    shape = count + 1, request.keep + _room(engine, request)
    found = Collector(
        request.k,
        request.keep,
        request.reach.copy(),
        np.zeros(count, np.int64),
        np.empty(shape),
        np.empty(shape, np.int64),
        np.zeros(count, np.int64),
        np.zeros(count),
        request.row_groups,
        request.query_groups,
    )
    work = engine.collect(request.queries, found)
    sort_found(found)
    return found, work


def for_chunks(
    engine: Engine, request: Request, take: Callable[[Picks, Collector], None], n_jobs: int | None
) -> None:
    """Call `take(picks, found)`, on any thread, for chunks that cover the queries."""
    count = len(request.reach)
    if count == 1:
        return take(slice(0, 1), collect(engine, request)[0])
    n_jobs = n_jobs if engine.threaded else 1
    order = engine.visiting_order(request.queries, n_jobs)

    def search(span: slice) -> None:
        picks = span if order is None else order[span]
        take(picks, collect(engine, request.part(picks))[0])

    run_all(search, spans(count, _chunk_size(engine, request, thread_count(n_jobs))), n_jobs)
    return None


def _chunk_size(engine: Engine, request: Request, threads: int) -> int:
    count, cycles = len(request.reach), engine.cycles + 300 * min(request.k, request.keep)
    brief = max(_LONGEST_CHUNK / cycles, 8 * engine.together)  # so that Ctrl-C is heard
    most = min(
        engine.chunk, brief, 1 + _SLOTS_IN_A_CHUNK // (request.keep + _room(engine, request))
    )
    rounds = max(1, -(-count // int(most * threads)))
    size = min(most, max(count / (rounds * threads), _SHORTEST_CHUNK / cycles))
    return int(-(-size // engine.together)) * engine.together


def ragged(
    engine: Engine, request: Request, n_jobs: int | None
) -> Iterator[tuple[slice, np.ndarray, np.ndarray, np.ndarray]]:
    """Yield (queries, offsets, distances, rows) with every row asked for, in bounded batches.

    Queries with more rows than `request.keep` are searched again, with their reach and count known.
    """
    count = len(request.reach)
    for batch in spans(count, 1 + ENTRIES_AT_ONCE // request.keep):
        part = request if batch.stop - batch.start == count else request.part(batch)
        runs, reach, needed = _first_pass(engine, part, n_jobs)
        if needed is None:
            yield batch, *_joined(runs.counts, [(slice(None), runs)])
            continue
        totals = np.cumsum(needed) // ENTRIES_AT_ONCE
        for start, stop in pairwise([0, *(np.flatnonzero(np.diff(totals)) + 1), len(needed)]):
            span = slice(start, stop)
            counts = runs.counts[span].copy()
            again = np.flatnonzero(needed[span] > counts)
            again = again[np.argsort(needed[span][again])]
            retry = replace(part, reach=reach, k=EVERY).part(again + start)
            pieces = [(slice(None), Runs(*runs[:2], runs.starts[span], runs.counts[span]))]
            for picks, found in _second_pass(engine, retry, needed[span][again], n_jobs):
                counts[again[picks]] = found.counts
                pieces.append((again[picks], found))
            yield slice(batch.start + int(start), batch.start + int(stop)), *_joined(counts, pieces)


def _first_pass(
    engine: Engine, request: Request, n_jobs: int | None
) -> tuple[Runs, np.ndarray, np.ndarray | None]:
    """What was found, each query's final reach, and how many rows each needs if some lack room."""
    count, keep = len(request.reach), request.keep
    starts, counts = np.arange(0, count * keep, keep), np.empty(count, np.int64)
    runs = Runs(np.empty(count * keep), np.empty(count * keep, np.int64), starts, counts)
    reach, missed = np.empty(count), np.zeros(count, np.int64)

    def take(picks: Picks, found: Collector) -> None:
        counts[picks], reach[picks] = found.counts, found.reach
        missed[picks] = found.spilled * (found.nearest_spilled <= found.reach)
        copy_runs(*runs_of(found), runs.distances, runs.rows, starts[picks])

    for_chunks(engine, request, take, n_jobs)
    return runs, reach, counts + missed if missed.any() else None


def _second_pass(
    engine: Engine, request: Request, needed: np.ndarray, n_jobs: int | None
) -> list[tuple[np.ndarray, Runs]]:
    """Search queries, sorted by the rows that they need, in groups of like need."""
    pieces: list[tuple[np.ndarray, Runs]] = []
    classes = np.frexp(needed)[1]
    for size in np.unique(classes):
        group = np.flatnonzero(classes == size)

        def take(picks: Picks, found: Collector, group: np.ndarray = group) -> None:
            offsets, *entries = _joined(found.counts, [(slice(None), runs_of(found))])
            pieces.append((group[picks], Runs(entries[0], entries[1], offsets[:-1], found.counts)))

        for_chunks(engine, replace(request.part(group), keep=int(needed[group[-1]])), take, n_jobs)
    return pieces


def runs_of(found: Collector) -> Runs:
    width = found.rows.shape[1]
    starts = np.arange(0, len(found.counts) * width, width)
    return Runs(found.distances.ravel(), found.rows.ravel(), starts, found.counts)


def _joined(
    counts: np.ndarray, pieces: list[tuple[Any, Runs]]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Offsets, distances and rows with no space between queries. Later pieces overwrite earlier."""
    offsets = offsets_of(counts)
    distances, rows = np.empty(offsets[-1]), np.empty(offsets[-1], np.int64)
    for picks, runs in pieces:
        copy_runs(*runs, distances, rows, offsets[:-1][picks])
    return offsets, distances, rows
