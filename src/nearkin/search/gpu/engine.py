"""The GPU engine: it takes a batch through each part of the rows, until every answer is proved."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from scipy.sparse import issparse

from nearkin.core.threads import run_all, run_spans, spans, thread_count
from nearkin.kernels.search.collector import Found, collector_for
from nearkin.kernels.search.shortlists import settle_shortlists
from nearkin.search.engines.batches import Request
from nearkin.search.engines.choice import Chooser
from nearkin.search.engines.scan import Engine, ExactRanking
from nearkin.search.filters.floats import FloatFilter, PackedQueries
from nearkin.search.filters.halves import HalfFilter
from nearkin.search.geometry import Geometry
from nearkin.search.gpu.card import Card
from nearkin.search.gpu.shortlists import CardRows, Form, Plan

_PART_ROWS, _PART_BYTES = 1 << 21, 1 << 31  # so that 32 bits can number the cells and the scores
_BATCH_QUERIES, _BATCH_CELLS, _SHORT_SPAN = 1 << 14, 1 << 24, 128
_SCRATCH_BYTES = 1 << 30  # for the scores and the lists of one batch
_GROWTH = 8  # of a shortlist that proved too short
_ROWS_FOR_EACH_LISTED, _ALWAYS_LISTED = 128, 1024  # past this, a scan on the CPU is less work
_VISITING = threading.Lock()  # one part at a time is on the card only for a search


class Part:
    """A run of the rows. It stays on the card if there is room, or else is sent for each search."""

    def __init__(self, form: Form, span: slice, spare_bytes: int) -> None:
        self.form, self.span, self.n_rows = form, span, span.stop - span.start
        self._needed = self.n_rows * form.row_bytes + spare_bytes
        points = form.filter.points[span]
        self.ranking = ExactRanking(form.filter, points)
        self._chooser = Chooser(form.filter.geometry, points, "auto")
        self._choosing = threading.Lock()
        self.kept: CardRows | None = None

    def may_stay(self) -> bool:
        return self.form.card.free_bytes() >= self._needed

    @contextmanager
    def on_card(self, n_jobs: int | None) -> Iterator[CardRows]:
        if self.kept is None:
            with _VISITING:
                if self.kept is None and not self.may_stay():
                    yield CardRows(self.form, self.span, n_jobs)
                    return
                self.kept = self.kept or CardRows(self.form, self.span, n_jobs)
        yield self.kept

    def on_cpu(self, request: Request) -> Engine:
        with self._choosing:
            return self._chooser.engine_for(request)


class GpuScan:
    """The rows in parts that fit a card. Like a chooser, it gives an engine for each request."""

    def __init__(self, geometry: Geometry, points: np.ndarray, card: Card) -> None:
        packed = (HalfFilter if HalfFilter.serves(geometry) else FloatFilter)(geometry, points)
        self.name, self.n_rows, self.card = f"GPU {packed.name} scan", len(points), card
        form, eighth = Form(packed, card), card.free_bytes() // 8
        self.scratch_bytes, part_bytes = min(_SCRATCH_BYTES, eighth), min(_PART_BYTES, eighth)
        n_parts = -(-len(points) // max(1, min(_PART_ROWS, part_bytes // form.row_bytes)))
        size = -(-len(points) // n_parts)
        # A part that stays must leave room for another to visit, and for the scores.
        spare = size * form.row_bytes + 2 * self.scratch_bytes
        self.parts = [Part(form, span, spare) for span in spans(len(points), size)]
        self.handed_over = 0  # of the last batch's queries, to the CPU

    @property
    def reason(self) -> str:
        reason = f"it was asked for, and runs on {self.card.name}"
        if visiting := sum(part.kept is None for part in self.parts):
            reason += (
                f"; {visiting} of {len(self.parts)} parts of the rows are sent for each search"
            )
        if self.handed_over:
            reason += (
                f"; the CPU finished {self.handed_over:,} of the last queries, for which too many "
                "rows were about as near as their neighbours"
            )
        return reason

    def engine_for(self, request: Request) -> Engine:
        return _Search(self, request.n_jobs)


class _Search(Engine):
    """The GPU engine for one request. While threads measure one batch, the card scores the next."""

    whole_batches, cycles = True, 0.0

    def __init__(self, scan: GpuScan, n_jobs: int | None) -> None:
        self.scan, self.n_jobs, self.name, self.n_rows = scan, n_jobs, scan.name, scan.n_rows

    def collect(self, queries: Any, picks: np.ndarray, found: Found) -> None:
        handed_over = np.zeros(len(picks), bool)
        for part in self.scan.parts:
            own = found._replace(first_row=found.first_row + part.span.start)
            pending = np.arange(len(picks))
            with part.on_card(self.n_jobs) as rows:
                for plan in _plans(min(found.k, found.rows.shape[1]), part.n_rows):
                    pending = self._unproved(part, rows, plan, queries, picks, own, pending)
                    if not len(pending):
                        break
                del rows  # a visiting part makes room for the next
            if len(pending):
                self._finish_on_cpu(part, queries[pending], picks[pending], own)
                handed_over[pending] = True
        self.scan.handed_over = int(handed_over.sum())

    def _unproved(
        self, part: Part, rows: CardRows, plan: Plan,
        queries: Any, picks: np.ndarray, found: Found, pending: np.ndarray,
    ) -> np.ndarray:  # fmt: skip
        """Answer the `pending` queries from shortlists. Returns those that need longer ones."""
        fitting = self.scan.scratch_bytes // plan.query_bytes
        size = max(1, min(_BATCH_QUERIES, _BATCH_CELLS // queries.shape[1], fitting))
        proved: list[np.ndarray] = []
        batch = None
        for span in spans(len(pending), size):
            places = span if len(pending) == len(picks) else pending[span]
            earlier, batch = batch, _Batch(rows, plan, queries[places], picks[places], self.n_jobs)
            if earlier:
                proved.append(earlier.settle(part.ranking, found))
        assert batch
        return pending[~np.concatenate([*proved, batch.settle(part.ranking, found)])]

    def _finish_on_cpu(self, part: Part, queries: Any, picks: np.ndarray, found: Found) -> None:
        keep, n_jobs = found.rows.shape[1], self.n_jobs
        engine = part.on_cpu(Request(queries, found.k, found.reach[picks], keep, n_jobs))
        jobs = spans(len(picks), min(engine.most_queries(keep), 8 * engine.together))
        run_all(lambda span: engine.collect(queries[span], picks[span], found), jobs, n_jobs)


def _plans(k: int, n_rows: int) -> Iterator[Plan]:
    """Ever longer shortlists. The first is enough for nearly every query."""
    length = k + k // 8 + 9
    yield Plan.of(length, n_rows)
    while (length := _GROWTH * length) <= max(_ALWAYS_LISTED, n_rows // _ROWS_FOR_EACH_LISTED):
        yield Plan.of(length, n_rows)


class _Batch:
    """Queries that have been packed, and whose shortlists the card is drawing up."""

    def __init__(
        self, rows: CardRows, plan: Plan, queries: Any, picks: np.ndarray, n_jobs: int | None
    ) -> None:
        self.picks, self.capacity, self.n_jobs, form = picks, plan.capacity, n_jobs, rows.form
        table = np.ascontiguousarray(queries.toarray() if issparse(queries) else queries)
        self.queries = table.view(np.uint8) if table.dtype == np.bool_ else table
        words = form.card.staged((len(picks), form.filter.words), torch.float32)
        out = words.numpy()
        packed = run_spans(
            lambda span: form.filter.pack_queries(self.queries[span], out[span]), out.shape, n_jobs
        )
        self.lists, self.wait = rows.shortlists(words, plan)
        self.packed = PackedQueries.joined(packed, out)

    def settle(self, ranking: ExactRanking, found: Found) -> np.ndarray:
        """Measure the shortlists. Returns whose were long enough."""
        count, width = self.queries.shape
        proved = np.empty(count, bool)

        def measure(span: slice) -> None:
            room = np.empty((1, width)), self.packed.part(span), 1, self.capacity, self.capacity
            own = self.queries[span], self.lists[span], proved[span]
            collector = collector_for(found, self.picks[span])
            settle_shortlists(collector, ranking.ranker_for(*room), *own)

        self.wait()
        size = max(_SHORT_SPAN, -(-count // thread_count(self.n_jobs)))
        run_all(measure, spans(count, size), self.n_jobs)
        return proved
