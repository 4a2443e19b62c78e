"""Fit shards across the cluster, and put queries to all of them."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import dask
import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from nearkin.core.errors import InputError, check_count
from nearkin.distributed import shards
from nearkin.distributed.cards import Hardware, worker_turns
from nearkin.distributed.graphs import blocks_of, persisted, reduced, shared, task
from nearkin.distributed.merging import Hits, merge_hits
from nearkin.distributed.scales import completed
from nearkin.distributed.survey import Survey, merge_surveys, read_targets, survey
from nearkin.estimators.lazy import stacked
from nearkin.estimators.parameters import check_mode, settings_of
from nearkin.estimators.queries import graph_of
from nearkin.plain.encoding import Encoder
from nearkin.plain.settings import Settings
from nearkin.search import Metric


class ShardedEstimator(BaseEstimator):
    """An estimator with an index for each partition of the training rows.

    The shards are persisted with the tasks that made them, so Dask rebuilds any that a lost worker
    held. The client keeps only the columns, the metric and the classes.
    """

    n_neighbors: int
    n_jobs: int | None
    device: str

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """As on one machine, but lazily. Rows are counted through all the partitions."""
        k, found, sizes = self._nearest(X, n_neighbors)
        like = np.empty((0, k)), np.empty((0, k), np.int64)
        distances, rows = stacked(list(map(task(_as_tables, k=k), found)), sizes, like)
        return (distances, rows) if return_distance else rows

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """`kneighbors` as a Dask array of CSR blocks, whose edges hold 1 or their "distance"."""
        return self._graph(*self._nearest(X, n_neighbors)[1:], mode, by_distance=True)

    def _fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        settings = settings_of(self)
        if settings.metric == "precomputed":
            raise InputError('metric="precomputed" is for one machine. Give the rows themselves.')
        sizes, (blocks, ys, weights) = persisted(X, y=y, sample_weight=sample_weight)
        numbers, starts = np.flatnonzero(sizes).tolist(), np.cumsum([0, *sizes]).tolist()
        if not numbers:
            raise InputError("X has no rows to fit on.")
        read, given = task(read_targets, read=self._read_targets), shared(settings)
        targets = {n: read(ys[n], weights[n], blocks[n], number=n) for n in numbers}
        surveys = [task(survey)(given, blocks[n], targets[n], n) for n in numbers]
        overall = reduced(task(merge_surveys), surveys).compute()
        draft, plan = _draft_metric(settings, overall), shared(overall)
        rows = self._encoded(blocks, overall.encoder, draft)
        parts = [task(shards.prepare)(given, plan, rows[n], targets[n], starts[n]) for n in numbers]
        if draft.learned:
            parts = list(dask.persist(*parts))
        metric = completed(draft, list(map(task(shards.Shard.reference_rows), parts)))
        self._turns = worker_turns(self.device)
        index = task(shards.indexed, metric=metric, hardware=self._hardware)
        parts = list(dask.persist(*(index(part, given) for part in parts)))
        del blocks, rows, surveys, targets, ys, weights  # so that the workers may let them go

        counts, cast = zip(*dask.compute(*map(task(shards.totals), parts)), strict=True)
        if not any(counts):
            raise InputError("Every row has a weight of zero, which leaves none to vote.")
        self._prepare(overall, np.sum(cast, axis=0), y)
        self._shards, self._sizes, self._voters = parts, [sizes[n] for n in numbers], counts
        self._describe(overall.encoder, metric)
        return self

    @property
    def _hardware(self) -> Hardware:
        return Hardware(self.n_jobs, self.device, self._turns if self.device == "cuda" else {})

    @staticmethod
    def _read_targets(y: Any, n_rows: int) -> Any:
        return None

    def _encoded(self, blocks: Sequence[Any], encoder: Encoder, metric: Metric) -> list[Any]:
        encode = task(shards.encode, allows_gaps=metric.allows_gaps, owner=type(self).__name__)
        columns = shared(encoder)
        return [encode(block, columns, number=number) for number, block in enumerate(blocks)]

    def _prepare(self, overall: Survey, cast: np.ndarray, y: Any) -> None:
        """Keep what answers need besides the shards. `cast` sums the whole target matrix."""

    def _describe(self, encoder: Encoder, metric: Metric) -> None:
        self._encoder, self._metric = encoder, metric
        self.n_samples_fit_, self.n_features_in_ = sum(self._sizes), encoder.width
        self.effective_metric_, self.effective_metric_params_ = metric.name, dict(metric.params)
        self.__dict__.pop("feature_names_in_", None)
        if encoder.names is not None:
            self.feature_names_in_ = np.array(encoder.names, dtype=object)

    def _checked_k(self, X: Any, n_neighbors: int | None = None) -> int:
        check_is_fitted(self)
        k = check_count(self.n_neighbors if n_neighbors is None else n_neighbors)
        if k > (count := sum(self._voters) - (X is None)):
            raise InputError(
                f"n_neighbors is {k:,}, but a query has only {count:,} training rows to choose "
                "from. Ask for fewer neighbours, or fit on more rows."
            )
        return k

    def _queries(self, X: Any) -> tuple[list[Any], Sequence[float]]:
        """Delayed blocks of queries, and their lengths."""
        check_is_fitted(self)
        if X is None:
            return list(map(task(shards.own_rows), self._shards)), self._sizes
        blocks, sizes, _ = blocks_of(X)
        rows = self._encoded(blocks, self._encoder, self._metric)
        return list(map(task(shards.QueryBlock), rows)), sizes

    def _ask(self, search: Callable[..., Any], merge: Callable[..., Any], block: Any) -> Any:
        """What all the shards find for one block of queries, delayed."""
        voting = (shard for shard, count in zip(self._shards, self._voters, strict=True) if count)
        hardware = shared(self._hardware)
        found = [search(shard, block, hardware=hardware) for shard in voting]
        return reduced(merge, found) if len(found) > 1 else merge(*found)

    def _nearest(self, X: Any, n_neighbors: int | None) -> tuple[int, list[Any], Sequence[float]]:
        k = self._checked_k(X, n_neighbors)
        blocks, sizes = self._queries(X)
        search, merge = task(shards.nearest, k=k), task(merge_hits, k=k)
        return k, [self._ask(search, merge, block) for block in blocks], sizes

    def _graph(self, found: list[Any], sizes: Sequence[float], mode: str, by_distance: bool) -> Any:
        check_mode(mode)
        width = self.n_samples_fit_
        graphs = map(task(as_graph, width=width, mode=mode, by_distance=by_distance), found)
        return stacked(list(graphs), sizes, sparse.csr_matrix((0, width)))


def _draft_metric(settings: Settings, overall: Survey) -> Metric:
    """The metric with its parameters checked, and stand-ins for what it learns from rows."""
    rows = np.zeros((1, overall.encoder.width))
    draft = settings.metric_for(overall.encoder, sparse.csr_array(rows) if overall.sparse else rows)
    settings.check_algorithm(draft)
    return draft


def _as_tables(hits: Hits, k: int) -> tuple[np.ndarray, np.ndarray]:
    return hits.distances.reshape(-1, k), hits.rows.reshape(-1, k)


def as_graph(hits: Hits, width: int, mode: str, by_distance: bool) -> Any:
    """A CSR row for each query, in order of distance or of row number."""
    hits = hits if by_distance else hits.take(np.lexsort((hits.rows, hits.owners)))
    return graph_of(hits.distances, hits.rows, hits.offsets, width, mode)
