"""Approximate search on FAISS: it proposes a shortlist, and the float64 collector ranks that.

FAISS holds the rows in clusters, as 4-bit codes of pairs of columns. Two settings trade recall for
time: the clusters probed and the length of the shortlist. Both are tuned for each k against exact
answers.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Real
from typing import Any

import numpy as np

from nearkin.core import progress
from nearkin.core.errors import InputError, import_extra
from nearkin.core.threads import run_all, spans, thread_count
from nearkin.kernels.search.collector import TIE, Found, collect_known, collector_for
from nearkin.search.checks import dense_queries
from nearkin.search.engines.batches import Request, search
from nearkin.search.engines.choice import Chooser
from nearkin.search.engines.scan import Engine
from nearkin.search.filters.floats import FloatFilter
from nearkin.search.metric import Metric
from nearkin.search.neighborhoods import offsets_of

_FEW_ROWS = 5000
_ROWS_TO_TRAIN_A_CLUSTER = 64
_WIDEST_RELATIVE = 256
_OVERSHOOT = 0.004  # settings that pass the recall by more than this are a second choice


def check_approximable(metric: Metric, is_sparse: bool, recall: float) -> None:
    if metric.name not in ("euclidean", "cosine"):
        name = getattr(metric.name, "__name__", metric.name)
        raise InputError(
            f"algorithm='approximate' takes the euclidean and cosine metrics, not {name}. "
            "Use algorithm='auto' for an exact search."
        )
    if is_sparse:
        raise InputError("algorithm='approximate' takes dense rows. Use 'auto' for sparse ones.")
    if not isinstance(recall, Real) or not 0 < float(recall) <= 1:
        raise InputError(f"recall must be above 0 and at most 1, not {recall!r}.")
    import_extra("faiss", "approximate")


class _Clusters:
    """The FAISS index, with `count` clusters learned from the first of the `trainable` rows."""

    def __init__(
        self, exact: Chooser, count: int, trainable: np.ndarray, n_jobs: int | None
    ) -> None:
        self.faiss = import_extra("faiss", "approximate")
        self.geometry, self.points = exact.geometry, exact.points
        self.packed = FloatFilter(self.geometry, self.points)
        self.count, self.width = count, self.packed.words // 2 * 2
        # Codes relative to each cluster's centre are finer, but need a lookup table for each probe.
        self.relative = self.width <= _WIDEST_RELATIVE
        self.centres = self.faiss.IndexFlatL2(self.width)
        self.index = self.faiss.IndexIVFPQFastScan(
            self.centres, self.width, self.count, self.width // 2, 4
        )
        self.index.by_residual, self.index.cp.niter = self.relative, 10
        self.index.pq.cp.niter = 10
        training = np.sort(trainable[: max(4096, count * _ROWS_TO_TRAIN_A_CLUSTER)])
        with (
            self._threads(thread_count(n_jobs)),
            progress.task("Building the approximate index", len(self.points)) as advance,
        ):
            self.index.train(self._coordinates(self.points[training]))
            for span in spans(len(self.points), 1 + (1 << 23) // self.width):
                self.index.add(self._coordinates(self.points[span]))
                advance(span.stop - span.start)

    @contextmanager
    def _threads(self, count: int) -> Iterator[None]:
        """OpenMP's thread count belongs to the calling thread, so nobody else sees this."""
        before = self.faiss.omp_get_max_threads()
        self.faiss.omp_set_num_threads(count)
        try:
            yield
        finally:
            self.faiss.omp_set_num_threads(before)

    def _coordinates(self, points: np.ndarray) -> np.ndarray:
        """Centred and scaled, with outliers drawn in, and padded to an even width."""
        words = self.packed.coordinates(points, 1)
        return np.ascontiguousarray(words[:, -self.width :].clip(-64, 64))

    def shortlist(
        self, queries: np.ndarray, probes: int, length: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Exact distances and rows in FAISS's order; places it cannot fill are at infinity."""
        settings = self.faiss.SearchParametersIVF(nprobe=probes)
        with self._threads(1):
            rows = self.index.search(self._coordinates(queries), length, params=settings)[1]
        distances = self.geometry.measured(self.points, queries, rows.clip(0))
        distances[rows < 0] = np.inf
        return distances, rows

    def cycles(self, probes: int, length: Any) -> Any:
        """Finding the clusters, making lookup tables, a pass over the codes, and the re-rank."""
        tables, codes = probes if self.relative else 1, probes * len(self.points) / self.count
        return self.width * (self.count / 12 + 150 * tables + codes / 32) + length * (
            300 + 2 * self.width
        )


class _Shortlisted(Engine):
    """The approximate engine: it ranks a shortlist from the nearest few clusters."""

    name, chunk = "approximate", 512

    def __init__(self, clusters: _Clusters, probes: int, length: int, recall: float) -> None:
        self.clusters, self.probes, self.length, self.recall = clusters, probes, length, recall
        self.n_rows, self.cycles = len(clusters.points), clusters.cycles(probes, length)

    def collect(self, queries: Any, picks: np.ndarray, found: Found) -> None:
        """A query with too few rows left, in small clusters or left out, looks twice as far."""
        queries, pending = dense_queries(queries), np.arange(len(picks))
        probes, length = self.probes, self.length + (found.row_groups.size > 0)
        while len(pending):
            distances, rows = self.clusters.shortlist(queries[pending], probes, length)
            usable = rows >= 0
            if found.row_groups.size:
                usable &= found.row_groups[rows] != found.query_groups[picks[pending], None]
            everything = probes >= self.clusters.count and length >= self.n_rows
            done = (usable.sum(axis=1) >= min(found.k, self.length)) | everything
            usable[~done] = False
            lines = offsets_of(usable.sum(axis=1)[done]), rows[usable], distances[usable]
            collect_known(collector_for(found, picks[pending[done]]), 0, *lines)
            pending, probes, length = pending[~done], 2 * probes, min(2 * length, self.n_rows)


class ApproximateChooser:
    """Gives a tuned shortlist for each k, or the exact engine where none reaches the recall."""

    def __init__(self, exact: Chooser, recall: float) -> None:
        self.exact, self.recall = exact, recall
        self.n_rows, self.name, self.reason = exact.n_rows, exact.name, exact.reason
        self.measured_recall: float | None = None
        self._clusters: _Clusters | None = None
        self._tuned: dict[int, _Shortlisted | None] = {}

    def engine_for(self, request: Request) -> Engine:
        k, rows, self._n_jobs = request.k, self.n_rows, request.n_jobs
        if k not in self._tuned:
            worthwhile = rows >= max(_FEW_ROWS, 50 * k) and self.recall < 1
            self._tuned[k] = self._tune(k) if worthwhile else None
        tuned = self._tuned[k]
        engine = tuned or self.exact.engine_for(request)
        self.name, self.measured_recall = engine.name, tuned.recall if tuned else 1.0
        self.reason = f"no shortlist would reach recall {self.recall} with less work"
        if tuned:
            self.reason = (
                f"it was asked for; {tuned.probes} of {tuned.clusters.count} clusters and a "
                f"shortlist of {tuned.length} gave recall {tuned.recall:.3f} at k = {k}"
            )
        return engine

    def _tune(self, k: int) -> _Shortlisted | None:
        rows = self.n_rows
        # The rows that test the index take no part in its training.
        shuffled = np.random.default_rng(0).permutation(rows)
        held_out, trainable = np.split(shuffled, [min(6000, rows // 4)])
        own = held_out[: max(1500, 20_000 // k)]
        reach = self._exact_reach(dense_queries(self.exact.points[own]), k + 1) * (1 + TIE)
        if self._clusters:
            return self._cheapest(self._clusters, k, own, reach)
        count = min(int(rows**0.5), len(trainable) // _ROWS_TO_TRAIN_A_CLUSTER)
        self._clusters = _Clusters(self.exact, count, trainable, self._n_jobs)
        best = self._cheapest(self._clusters, k, own, reach)
        if best and best.clusters.relative and best.probes > 4:  # larger clusters save tables
            larger = _Clusters(
                self.exact, max(8, 3 * count // best.probes), trainable, self._n_jobs
            )
            other = self._cheapest(larger, k, own, reach)
            if other and other.cycles < best.cycles:
                self._clusters, best = larger, other
        return best

    def _cheapest(
        self, clusters: _Clusters, k: int, own: np.ndarray, reach: np.ndarray
    ) -> _Shortlisted | None:
        """The settings by which the rows `own` find enough of the others within their `reach`."""
        queries, longest = dense_queries(self.exact.points[own]), 8 * k + 240
        options: list[_Shortlisted] = []
        probes = 1
        while probes <= clusters.count and not any(
            clusters.cycles(probes, k) > option.cycles for option in options
        ):

            def hits(span: slice, probes: int = probes) -> np.ndarray:
                """The true neighbours found by each length, not counting the query's own row."""
                distances, rows = clusters.shortlist(queries[span], probes, longest + 1)
                others = np.argsort(rows == own[span, None], axis=1, kind="stable")[:, :-1]
                right = np.take_along_axis(distances <= reach[span, None], others, axis=1)
                return right.cumsum(axis=1).clip(max=k).sum(axis=0)

            recalls = np.sum(run_all(hits, spans(len(own), 128), self._n_jobs), axis=0) / (
                k * len(own)
            )
            if recalls[-1] >= self.recall:
                length = max(k, 1 + int(np.searchsorted(recalls, self.recall)))
                options.append(_Shortlisted(clusters, probes, length, float(recalls[length - 1])))
            probes += 1 + probes // 3
        close = [option for option in options if option.recall <= self.recall + _OVERSHOOT]
        return min(close or options, key=lambda option: option.cycles, default=None)

    def _exact_reach(self, queries: np.ndarray, k: int) -> np.ndarray:
        request = Request(queries, k, np.full(len(queries), np.inf), k, self._n_jobs)
        return search(self.exact.engine_for(request), request).distances[:, -1]
