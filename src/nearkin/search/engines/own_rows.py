"""The engine for when every row is a query, which scores each pair once instead of twice.

A search of a sample gives each row a reach that nearly always holds its k nearest. The pairs within
those reaches are listed for both their rows, and measured as shortlists. A row whose reach proves
too short is scanned as usual. docs/exactness.md says why that loses no neighbour.
"""

from typing import Any, NamedTuple

import numpy as np

from nearkin.core import progress
from nearkin.core.threads import run_all, run_spans, spans
from nearkin.kernels.codegen.formats import SLOT
from nearkin.kernels.search.collector import Found, collector_for
from nearkin.kernels.search.pairs import find_limits, share_pairs, sift_later_rows
from nearkin.kernels.search.shortlists import settle_listed
from nearkin.search.checks import dense_queries
from nearkin.search.engines.batches import Request, nothing_found, search
from nearkin.search.engines.scan import Engine, Scan
from nearkin.search.filters.integers import RoundedFilter
from nearkin.search.neighborhoods import offsets_of
from nearkin.search.sampling import scattered

_SAMPLED = 12  # one row in this many
_MOST_NEIGHBORS, _CELLS_PER_NEIGHBOR = 64, 1 << 18  # in a smaller table the lists cost too much
_ROOM, _MOST_LISTED = 2048, 400  # for one row, and for the average one


class Lists(NamedTuple):
    """For each position, the rows that score at most its limit, with their keys. A limit of -1
    marks a list that was given up."""

    offsets: np.ndarray
    keys: np.ndarray
    rows: np.ndarray
    limits: np.ndarray


def for_own_rows(engine: Engine, request: Request) -> tuple[Engine, Request]:
    """A faster engine if the queries are the rows themselves, and the request as it needs it."""
    if not (isinstance(engine, Scan) and _pays(engine, request)):
        return engine, request
    numbers = np.arange(engine.n_rows)
    if request.row_groups.size and not np.array_equal(request.query_groups, numbers):
        return engine, request
    limits, most_keys = _limits(engine, _reaches(engine, request))
    order = np.argsort(-limits).astype(np.int32)
    if (lists := _lists(engine, order, limits[order], most_keys[order], request.n_jobs)) is None:
        return engine, request
    return _OwnRows(engine, lists, np.argsort(order)), request._replace(query_groups=numbers)


def _pays(scan: Scan, request: Request) -> bool:
    points, queries = scan.filter.points, request.queries
    return (
        request.k <= _MOST_NEIGHBORS
        and points.size >= _CELLS_PER_NEIGHBOR * (request.k + 6)
        and isinstance(scan.filter, RoundedFilter)  # whose bound holds from either side of a pair
        and isinstance(queries, np.ndarray)
        and queries.shape == points.shape
        and (queries is points or np.array_equal(queries, points))
    )


def _reaches(scan: Scan, request: Request) -> Request:
    """The request with a reach for each row that nearly always holds its k nearest."""
    packed: Any = scan.filter
    numbers, sample = np.arange(scan.n_rows), scattered(scan.n_rows, 1 + scan.n_rows // _SAMPLED)
    # The sample holds about this many of a row's k nearest, by a Poisson distribution.
    expected = (request.k + 1) / _SAMPLED
    few = round(expected + 2 * expected**0.5 + 1)
    engine = Scan(type(packed)(packed.geometry, packed.points[sample]), request.n_jobs)
    asked = Request(packed.points, few, request.reach, few, request.n_jobs, sample, numbers)
    return asked._replace(reach=search(engine, asked).reach)


def _limits(scan: Scan, request: Request) -> tuple[np.ndarray, np.ndarray]:
    """Each row's limit at its reach, as a score and as a key."""
    limits, keys = np.empty(scan.n_rows, np.int64), np.empty(scan.n_rows, np.uint16)
    found = nothing_found(request)

    def fill(span: slice) -> None:
        packed = scan.filter.pack_queries(scan.filter.points[span])
        collector = collector_for(found, np.arange(span.start, span.stop))
        ranker = scan.ranker_for(np.empty((1, 1)), packed, 1, 0, 0)
        find_limits(collector, ranker, limits[span], keys[span])

    run_spans(fill, scan.filter.points.shape, request.n_jobs)
    return limits, keys


def _lists(
    scan: Scan, order: np.ndarray, limits: np.ndarray, most_keys: np.ndarray, n_jobs: int | None
) -> Lists | None:
    """None if too many rows are within the limits, as under heavy ties."""
    panels, together = scan.filter.panels(n_jobs, order), scan.together
    walk = scan.walk(scan.filter.step, together, 1)._replace(data=panels.ctypes.data)
    complete, totals = limits.copy(), [0.0]  # the entries of each chunk so far

    def sift(span: slice) -> tuple[Any, ...]:
        count = span.stop - span.start
        places = np.arange(span.start, span.stop + -count % together).clip(max=span.stop - 1)
        words = scan.filter.pack_queries(scan.filter.points[order[places]]).words
        slots, shape = np.zeros(len(places), SLOT), (len(places), _ROOM + 2 * walk.rows_each)
        slots["limit"] = limits[places]
        lines = np.empty(shape, np.uint16), np.empty(shape, np.int32)
        fits = sum(totals) <= _MOST_LISTED * len(order) and sift_later_rows(
            walk, words, span.start, slots, limits, most_keys, *lines
        )
        counts = slots["waiting"][:count].copy()
        totals.append(counts.sum() if fits else np.inf)
        complete[span][slots["spilled"][:count] > 0] = -1
        advance(count * (len(order) - span.stop))
        filled = np.arange(most := counts.max()) < counts[:, None]
        return span.start, counts, *(line[:count, :most][filled] for line in lines)

    with progress.task("Comparing every pair of rows", len(order) ** 2 // 2) as advance:
        pairs = run_all(sift, spans(len(order), scan.chunk // together * together), n_jobs)
    if np.inf in totals:
        return None
    sizes = np.zeros(len(order), np.int64)
    for found in pairs:
        share_pairs(*found, order, most_keys, sizes, most_keys[:0], order[:0])
    offsets = offsets_of(sizes)
    ends, lists = (
        offsets[:-1].copy(),
        [np.empty(offsets[-1], kind) for kind in (np.uint16, np.int32)],
    )
    while pairs:
        share_pairs(*pairs.pop(), order, most_keys, ends, *lists)
    return Lists(offsets, lists[0], lists[1], complete)


class _OwnRows(Engine):
    """Answers from the lists. A query's group is its row's number."""

    def __init__(self, scan: Scan, lists: Lists, positions: np.ndarray) -> None:
        self.scan, self.lists, self.positions = scan, lists, positions
        self.name, self.n_rows, self.cycles = scan.name, scan.n_rows, scan.cycles / _SAMPLED
        self.longest = int(np.diff(lists.offsets).max())

    def collect(self, queries: Any, picks: np.ndarray, found: Found) -> None:
        queries, proved, scan = dense_queries(queries), np.empty(len(picks), bool), self.scan
        packed = scan.filter.pack_queries(queries)
        ranker = scan.ranker_for(queries, packed, 1, self.longest, self.longest)
        own = self.positions[found.query_groups[picks]]
        settle_listed(collector_for(found, picks), ranker, own, *self.lists, proved)
        rest = np.flatnonzero(~proved)
        for span in spans(len(rest), scan.most_queries(found.rows.shape[1])):
            scan.collect(queries[rest[span]], picks[rest[span]], found)
