"""Three estimators with the parameters of their one-machine namesakes, and their answers.

Queries may be a Dask array or frame, a table in memory, or None for the training rows, each
without itself. The answers are lazy Dask arrays.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from nearkin.distributed import shards
from nearkin.distributed.base import ShardedEstimator, as_graph
from nearkin.distributed.graphs import shared, task
from nearkin.distributed.merging import Hits, PooledVotes, merge_hits, merge_votes
from nearkin.distributed.survey import Survey
from nearkin.estimators import classifiers, regressors, unsupervised
from nearkin.estimators.lazy import is_lazy, stacked
from nearkin.estimators.parameters import check_radius
from nearkin.estimators.queries import listed
from nearkin.estimators.supervised import ScoresAccuracy, ScoresR2
from nearkin.vote.tally import ClassVote, MeanVote, Weights, check_weights
from nearkin.vote.targets import Labels, read_values


class NearestNeighbors(ShardedEstimator):
    """`nearkin.NearestNeighbors` over a cluster, answering lazily."""

    __init__ = unsupervised.NearestNeighbors.__init__
    radius: float

    def fit(self, X: Any, y: Any = None) -> Self:
        """Index each partition of `X`, a Dask array or frame, where it lies. `y` is ignored."""
        return self._fit(X)

    def radius_neighbors(
        self,
        X: Any = None,
        radius: float | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """The distances and rows within one radius of each query, as Dask arrays of arrays."""
        found, sizes = self._within(X, radius)
        lists = map(task(_as_lists, width=self.n_samples_fit_, by_distance=sort_results), found)
        distances, rows = stacked(list(lists), sizes, (np.empty(0, object),) * 2)
        return (distances, rows) if return_distance else rows

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: float | None = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """`radius_neighbors` as a Dask array of CSR blocks."""
        return self._graph(*self._within(X, radius), mode, by_distance=sort_results)

    def _within(self, X: Any, radius: float | None) -> tuple[list[Any], Sequence[float]]:
        blocks, sizes = self._queries(X)
        search = task(shards.within, radius=check_radius(self.radius if radius is None else radius))
        return [self._ask(search, task(merge_hits, k=None), block) for block in blocks], sizes


class _Voting(ShardedEstimator):
    """What the sharded classifier and regressor share: a vote over the shards' neighbours."""

    weights: Weights
    _outputs: list[Any]  # each vote, which holds only its prior, with its classes

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Index each partition of `X`, a Dask array or frame, where it lies.

        `y` and `sample_weight` match it by position. They may be cut differently, or be in memory.
        """
        return self._fit(X, y, sample_weight)

    def _answers(self, X: Any, answer: Callable[..., Any]) -> Any:
        """`answer(pooled, outputs, k, weights)` for the merged votes of each block of queries."""
        k = self._checked_k(X)
        check_weights(self.weights)
        blocks, sizes = self._queries(X)
        search, merge = task(shards.votes, k=k), task(merge_votes, k=k)
        tally, outputs = task(answer, k=k, weights=self.weights), shared(self._outputs)
        answers = [tally(self._ask(search, merge, block), outputs) for block in blocks]
        width = sum(vote.matrix.shape[1] for vote, _ in self._outputs)
        return stacked(answers, sizes, answer(PooledVotes.empty(0, width), self._outputs, 1, None))


class KNeighborsClassifier(ScoresAccuracy, _Voting):
    """`nearkin.KNeighborsClassifier` over a cluster, answering lazily."""

    __init__ = classifiers.KNeighborsClassifier.__init__
    _read_targets = staticmethod(Labels.read)

    def predict(self, X: Any) -> Any:
        """The label with the most votes for each query; on an even vote, the first class."""
        return self._answers(X, _labels)

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote; with several outputs, a list of those of each."""
        return self._answers(X, _estimates)

    def _prepare(self, overall: Survey, cast: np.ndarray, y: Any) -> None:
        self.classes_ = overall.classes if len(overall.classes) > 1 else overall.classes[0]
        masses = np.split(cast, np.cumsum([len(classes) for classes in overall.classes])[:-1])
        votes = [ClassVote(np.arange(len(mass)), len(mass), mass, 1) for mass in masses]
        self._outputs = list(zip(votes, overall.classes, strict=True))


class KNeighborsRegressor(ScoresR2, _Voting):
    """`nearkin.KNeighborsRegressor` over a cluster, answering lazily."""

    __init__ = regressors.KNeighborsRegressor.__init__
    _read_targets = staticmethod(read_values)

    def predict(self, X: Any) -> Any:
        """The weighted mean of each query's neighbours."""
        return self._answers(X, _estimates)

    def _prepare(self, overall: Survey, cast: np.ndarray, y: Any) -> None:
        means = cast[:-1] / cast[-1]
        flat = (y.ndim if is_lazy(y) else np.ndim(y)) == 1
        self._outputs = [(MeanVote(means if flat else means[None], n_jobs=1), None)]


def _as_lists(hits: Hits, width: int, by_distance: bool) -> tuple[np.ndarray, ...]:
    return listed(as_graph(hits, width, "distance", by_distance))


def _votes_on(pooled: PooledVotes, outputs: list[Any]) -> Iterator[tuple[Any, np.ndarray]]:
    """Each output's vote on its own columns of the pooled matrix, with its classes."""
    stop = 0
    for vote, classes in outputs:
        start, stop = stop, stop + vote.matrix.shape[1]
        yield vote.on(pooled.matrix[:, start:stop].copy()), classes


def _labels(pooled: PooledVotes, outputs: list[Any], k: int, weights: Weights) -> np.ndarray:
    found, votes = pooled.neighborhoods(), _votes_on(pooled, outputs)
    labels = [classes[vote.winners(found, k, weights)] for vote, classes in votes]
    return labels[0] if len(labels) == 1 else np.stack(labels, axis=1)


def _estimates(pooled: PooledVotes, outputs: list[Any], k: int, weights: Weights) -> Any:
    found = pooled.neighborhoods()
    tables = [vote.estimates(found, k, weights) for vote, _ in _votes_on(pooled, outputs)]
    return tables[0] if len(tables) == 1 else tables
