"""The index: training rows under a metric, and the three questions that can be put to them."""

import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import issparse

from nearkin.core.arrays import appended
from nearkin.core.errors import InputError, check_count
from nearkin.core.threads import thread_count
from nearkin.kernels.search.duplicates import list_nearest
from nearkin.search.checks import checked_rows, dense_queries
from nearkin.search.devices import gpu_scan, why_on_cpu
from nearkin.search.duplicates import Duplicates, find_duplicates
from nearkin.search.engines.approximate import ApproximateChooser, check_approximable
from nearkin.search.engines.batches import EVERY, Request, ragged, search
from nearkin.search.engines.choice import Choice, Chooser
from nearkin.search.engines.general import general_engine, refuse_negative
from nearkin.search.engines.own_rows import for_own_rows
from nearkin.search.engines.scan import Engine, Joined
from nearkin.search.geometry import geometry_of
from nearkin.search.metric import Metric
from nearkin.search.neighborhoods import Bundles, LeaveOut, Neighborhoods
from nearkin.search.shares import column_shares

ALGORITHMS = ("auto", "brute", "kd_tree", "ball_tree", "approximate")
MOST_ROWS = 2**31 - 2**10
_FARTHEST = float(np.finfo(np.float64).max)
_RUN_GROWTH, _SHORT_RUN = 8, 1024  # a run of rows is this much longer than the next, and this long
_RADIUS_GUESS = 256  # rows held for a query on the first pass of a radius search


class Index:
    """A private copy of the training rows, searched exactly. Threads may share it."""

    def __init__(
        self,
        X: Any,
        metric: Metric,
        algorithm: str = "auto",
        n_jobs: int | None = None,
        recall: float = 0.95,
        device: str = "cpu",
        *,
        copy: bool = True,
    ) -> None:
        """Without `copy`, the caller hands over `X`, in C order, and must not change it."""
        if algorithm not in ALGORITHMS:
            raise InputError(
                f"algorithm must be one of {', '.join(ALGORITHMS)}, not {algorithm!r}."
            )
        if algorithm == "approximate":
            check_approximable(metric, issparse(X), recall)
        thread_count(n_jobs)
        self.metric, self.algorithm, self.n_jobs, self.recall = metric, algorithm, n_jobs, recall
        self.device = device
        self.rows = checked_rows(X, metric.allows_gaps, metric.width, copy=copy, n_jobs=n_jobs)
        self.n_rows = self.rows.shape[0]
        self._check_rows()
        self._lock = threading.Lock()
        self._geometry = None if issparse(self.rows) else geometry_of(metric)
        searched = self._geometry.points(self.rows) if self._geometry else self.rows
        self._duplicates = find_duplicates(searched, n_jobs) if self._geometry else None
        if self._duplicates:
            searched = self._duplicates.searched(searched)
        self.bundles = (
            self._duplicates.bundles if self._duplicates else Bundles.single_rows(self.n_rows)
        )
        # A chooser for each run of consecutive rows. `extended` adds runs.
        self._n_searched, self._choosers = searched.shape[0], [self._chooser(searched, algorithm)]

    def _chooser(self, searched: Any, algorithm: str) -> Any:
        if self._geometry is None:
            return general_engine(self.metric, searched)
        exact = Chooser(self._geometry, searched, algorithm)
        return ApproximateChooser(exact, self.recall) if algorithm == "approximate" else exact

    def _check_rows(self) -> None:
        if not 0 < self.n_rows <= MOST_ROWS:
            raise InputError(
                f"A search needs 1 to {MOST_ROWS:,} training rows, not {self.n_rows:,}."
            )
        if self.metric.name == "precomputed":
            if self.n_rows != self.metric.width:
                raise InputError(
                    f"Precomputed distances must be square at fit, not {self.rows.shape}."
                )
            refuse_negative(self.rows)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        """Engines hold addresses and suit one processor, so they are built anew."""
        return Index, (self.rows, *self._settings)

    @property
    def _settings(self) -> tuple[Metric, str, int | None, float, str]:
        return self.metric, self.algorithm, self.n_jobs, self.recall, self.device

    def over(self, rows: Any) -> "Index":
        """An exact index of other rows, under the same metric and on the same hardware."""
        return Index(rows, self.metric, n_jobs=self.n_jobs, device=self.device)

    def extended(self, rows: Any) -> "Index":
        """A new index with `rows` after these, under the same metric. This one is unchanged.

        The new rows get an engine of their own. Short runs of rows are merged as they grow, and at
        last all are indexed anew, so each row is packed only a few times.
        """
        if self.metric.name == "precomputed":
            raise InputError("Rows cannot be added to precomputed distances.")
        rows = checked_rows(rows, self.metric.allows_gaps, self.metric.width)
        if issparse(rows) != issparse(self.rows):
            raise InputError("Add sparse rows to sparse ones only, and dense rows to dense ones.")
        if not rows.shape[0]:
            return self
        whole, runs, count = appended(self.rows, rows), self._choosers[:], rows.shape[0]
        while len(runs) > 1 and runs[-1].n_rows < max(_RUN_GROWTH * count, _SHORT_RUN):
            count += runs.pop().n_rows
        if _RUN_GROWTH * count > self.n_rows or whole.shape[0] > MOST_ROWS:
            return Index(whole, *self._settings)
        latest = self._geometry.points(whole[-count:]) if self._geometry else whole[-count:]
        runs.append(self._chooser(latest, "brute" if self.algorithm == "brute" else "auto"))
        grown = self.using(*self.hardware)
        grown.rows, grown.n_rows, grown._choosers = whole, whole.shape[0], runs
        grown._n_searched += rows.shape[0]
        grown.bundles = Bundles(grown.n_rows, self.bundles.members, self.bundles.offsets)
        if self._duplicates:
            ids = appended(self._duplicates.ids, np.arange(self.n_rows, grown.n_rows))
            grown._duplicates = Duplicates(grown.bundles, ids)
        return grown

    def using(self, n_jobs: int | None, device: str) -> "Index":
        """The same rows and engines, searched on other threads or on another device."""
        thread_count(n_jobs)
        twin = object.__new__(Index)
        vars(twin).update(vars(self), n_jobs=n_jobs, device=device)
        return twin

    @property
    def hardware(self) -> tuple[int | None, str]:
        """What it is searched on: `n_jobs` and `device`."""
        return self.n_jobs, self.device

    @property
    def choice(self) -> Choice:
        """The engine that answered the last query, and why."""
        first = self._choosers[0]
        if self.device != "cpu" and (why := why_on_cpu(first)):
            return Choice(first.name, f"it stays on the CPU, since {why}; {first.reason}")
        chosen = first if self.device == "cpu" else first.on_gpus.get(self.device, first)
        return Choice(chosen.name, chosen.reason)

    @property
    def measured_recall(self) -> float | None:
        """What an approximate search found of the exact neighbours when it tuned itself."""
        return getattr(self._choosers[0], "measured_recall", None)

    def nearest(
        self, Q: Any, k: int, leave_out: LeaveOut | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The distances and numbers of each query's k nearest rows, by distance then number."""
        k = self._checked_k(k)
        request, bundles = self._request(Q, k, np.inf, k, leave_out)
        count = len(request.reach)
        if count and not self._duplicates:
            found = search(*self._planned(request))
            self._need(k, found.counts[found.counts.argmin()])
            return found.distances, found.rows
        distances, rows = np.empty((count, k)), np.empty((count, k), np.int64)
        if count and self._duplicates:
            # A set whose first row is left out can lose its place among ties, so all are needed.
            few = min(k, self._n_searched)
            request = request._replace(k=few, keep=self._room_for_ties(k) if leave_out else few)
            sets, engine = self._duplicates.sets(bundles.groups), self._engine_for(request)
            for span, *lists in ragged(engine, request, all_ties=bool(leave_out)):
                out = distances[span], rows[span]
                self._need(k, list_nearest(sets, *lists, request.query_groups[span], *out))
        return distances, rows

    def neighborhoods(
        self, Q: Any, k: int, leave_out: LeaveOut | None = None
    ) -> Iterator[Neighborhoods]:
        """Each query's k nearest rows and all that tie with the k-th, at finite distances."""
        k = self._checked_k(k)
        return self._batches(*self._request(Q, k, _FARTHEST, self._room_for_ties(k), leave_out), k)

    def within(
        self, Q: Any, radius: Any, leave_out: LeaveOut | None = None
    ) -> Iterator[Neighborhoods]:
        """The rows no farther from each query than `radius`, which may differ between queries."""
        if self.algorithm == "approximate":
            raise InputError(
                "An approximate search finds the k nearest rows, not those in a radius."
            )
        if not np.all(np.asarray(radius) >= 0):
            raise InputError(f"The radius must be at least 0, not {radius!r}.")
        reach = np.minimum(np.asarray(radius, float), _FARTHEST)
        keep = min(_RADIUS_GUESS, self._n_searched)
        return self._batches(*self._request(Q, EVERY, reach, keep, leave_out), None)

    def column_shares(self, Q: Any, rows: np.ndarray) -> np.ndarray | None:
        """Each column's part of each query's distance to its `rows`, if the metric splits so."""
        if self._geometry is None:
            return None
        queries = dense_queries(checked_rows(Q, self.metric.allows_gaps, self.metric.width))
        return column_shares(self.metric, queries, self.rows[rows].astype(np.float64))

    def _room_for_ties(self, k: int) -> int:
        return min(k + k // 2 + 24, self._n_searched)

    def _checked_k(self, k: int) -> int:
        if check_count(k) > self.n_rows:
            raise InputError(
                f"{k:,} neighbours were asked for, but there are {self.n_rows:,} training rows."
            )
        return int(k)

    def _need(self, k: int, fewest: int) -> None:
        if fewest < k:
            raise InputError(
                f"{k:,} neighbours were asked for, but a query has {fewest:,} rows to pick from."
            )

    def _request(
        self, Q: Any, k: int, reach: Any, keep: int, leave_out: LeaveOut | None
    ) -> tuple[Request, Bundles]:
        queries = checked_rows(Q, self.metric.allows_gaps, self.metric.width, n_jobs=self.n_jobs)
        if self._geometry and self._geometry.transform:
            queries = self._geometry.points(dense_queries(queries))
        elif self.metric.name == "precomputed":
            refuse_negative(queries)
        reaches = np.empty(queries.shape[0])
        reaches[...] = reach
        if leave_out is None:
            return Request(queries, k, reaches, keep, self.n_jobs), self.bundles
        row_groups, query_groups = (np.array(groups, np.int64) for groups in leave_out)
        if row_groups.shape != (self.n_rows,) or query_groups.shape != reaches.shape:
            raise InputError(
                "Leaving rows out needs one group for each training row and each query."
            )
        bundles = self.bundles
        if self._duplicates:
            bundles, row_groups = self._duplicates.leaving_out(
                row_groups, query_groups.min(initial=0) - 1
            )
        return Request(queries, k, reaches, keep, self.n_jobs, row_groups, query_groups), bundles

    def _engine_for(self, request: Request) -> Engine:
        with self._lock:
            choosers = self._choosers
            if self.device != "cpu" and not why_on_cpu(choosers[0]):
                choosers = [gpu_scan(chooser, self.device) for chooser in choosers]
            engines = [chooser.engine_for(request) for chooser in choosers]
        return Joined(engines) if len(engines) > 1 else engines[0]

    def _planned(self, request: Request) -> tuple[Engine, Request]:
        engine = self._engine_for(request)
        return (engine, request) if self._duplicates else for_own_rows(engine, request)

    def _batches(
        self, request: Request, bundles: Bundles, k: int | None
    ) -> Iterator[Neighborhoods]:
        if not len(request.reach):
            return
        for queries, offsets, distances, rows in ragged(*self._planned(request)):
            sizes = np.ones(len(rows), np.int64)
            found = Neighborhoods(queries, offsets, distances, rows, sizes, bundles)
            if self._duplicates:
                found = self._duplicates.restore(found, request.query_groups, k)
            yield found
