"""The three estimators, with the parameters of their one-machine namesakes."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import dask
import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from nearkin.core.errors import InputError
from nearkin.distributed import shards
from nearkin.distributed.base import ShardedEstimator, as_graph
from nearkin.distributed.graphs import aligned, counted, reduced, shared, task
from nearkin.distributed.merging import Hits, Poll, merge_hits, merge_polls
from nearkin.distributed.scales import Moments, merge_moments
from nearkin.distributed.survey import Survey
from nearkin.estimators import classifiers, regressors, unsupervised
from nearkin.estimators.lazy import is_lazy, stacked
from nearkin.estimators.queries import ragged
from nearkin.estimators.settings import check_radius
from nearkin.estimators.targets import read_sample_weight, read_values
from nearkin.tuning.scores import explained
from nearkin.vote.tally import ClassVote, MeanVote, Weights, check_weights


class NearestNeighbors(ShardedEstimator):
    """Find the nearest rows of a table that is spread over a cluster.

    The parameters are those of `nearkin.NearestNeighbors`, and the answers are its answers, as
    lazy Dask arrays.
    """

    _local = unsupervised.NearestNeighbors
    __init__ = _local.__init__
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
    weights: Weights
    _votes: list[Any]  # a ClassVote for each output, or one MeanVote; they hold only the prior

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Index each partition of the training rows where it lies.

        Parameters
        ----------
        X : Dask array or frame of shape (rows, columns)
        y : Dask collection or array of shape (rows,) or (rows, outputs)
            It is matched to `X` by position, and may be partitioned differently.
        sample_weight : Dask collection or array of shape (rows,), optional
            What multiplies each row's vote. A row of weight zero is left out.
        """
        return self._fit(X, y, sample_weight)

    def _answers(self, X: Any, answer: Callable[..., Any]) -> tuple[list[Any], Sequence[float]]:
        """`answer` of each block's merged poll, delayed, and the lengths of the blocks."""
        k = self._checked_k(X)
        check_weights(self.weights)
        blocks, sizes = self._queries(X)
        search, merge = task(shards.poll, k=k), task(merge_polls, k=k)
        tally, outputs = task(answer, k=k, weights=self.weights), shared(self._outputs())
        return [tally(self._ask(search, merge, block), outputs) for block in blocks], sizes

    def _stacked(self, X: Any, answer: Callable[..., Any]) -> Any:
        answers, sizes = self._answers(X, answer)
        width = sum(vote.ballots.shape[1] for vote in self._votes)
        return stacked(answers, sizes, answer(Poll.empty(0, width), self._outputs(), 1, None))

    def _outputs(self) -> Any:
        return self._votes

    def _moments(
        self, X: Any, y: Any, sample_weight: Any, answer: Any, measure: Callable[..., Any]
    ) -> Moments:
        """The weighted moments of `measure(y, answers)`, worked out on the workers."""
        answers, sizes = self._answers(X, answer)
        answers = list(dask.persist(*answers))
        lengths = counted(answers, sizes)
        ys, weights = aligned(y, lengths, "y"), aligned(sample_weight, lengths, "sample_weight")
        blocks = [block for block in zip(answers, ys, weights, lengths, strict=True) if block[-1]]
        if not blocks:
            raise InputError("X has no rows to score.")
        parts = [task(_measured, measure=measure)(*block) for block in blocks]
        return reduced(task(merge_moments), parts).compute()


class KNeighborsClassifier(ClassifierMixin, _Voting):
    """Predict the label that the k nearest rows vote for, among rows spread over a cluster.

    The parameters are those of `nearkin.KNeighborsClassifier`, and the answers are its answers, as
    lazy Dask arrays. Queries may be a Dask array or frame, a table in memory, or None for the
    training rows, each without itself.
    """

    _local = classifiers.KNeighborsClassifier
    __init__ = _local.__init__

    def predict(self, X: Any) -> Any:
        """The label with the most votes for each query; on an even vote, the first class."""
        return self._stacked(X, _labels)

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote; with several outputs, a list of those of each."""
        return self._stacked(X, _probabilities)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy, computed now and on the workers."""
        hits = self._moments(X, y, sample_weight, _labels, _hits)
        return float(hits.origin[0] + hits.offset[0])

    def _prepare(self, overall: Survey, cast: np.ndarray, y: Any) -> None:
        self._classes = overall.classes
        self.classes_ = overall.classes if len(overall.classes) > 1 else overall.classes[0]
        masses = np.split(cast, np.cumsum([len(classes) for classes in overall.classes])[:-1])
        self._votes = [ClassVote(np.arange(len(mass)), len(mass), mass, 1) for mass in masses]

    def _outputs(self) -> Any:
        return list(zip(self._votes, self._classes, strict=True))


class KNeighborsRegressor(RegressorMixin, _Voting):
    """Predict the weighted mean of the k nearest rows, among rows spread over a cluster.

    The parameters are those of `nearkin.KNeighborsRegressor`, and the answers are its answers, as
    lazy Dask arrays. Queries may be a Dask array or frame, a table in memory, or None for the
    training rows, each without itself.
    """

    _local = regressors.KNeighborsRegressor
    __init__ = _local.__init__

    def predict(self, X: Any) -> Any:
        """The weighted mean of each query's neighbours."""
        return self._stacked(X, _means)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², computed now and on the workers."""
        both = self._moments(X, y, sample_weight, _means, _values_and_squared_errors)
        variances = np.split(both.scatter / both.weight, 2)[0]
        errors = np.split(both.origin + both.offset, 2)[1]
        return float(explained(errors, variances).mean())

    def _prepare(self, overall: Survey, cast: np.ndarray, y: Any) -> None:
        means = cast[:-1] / cast[-1]
        flat = (y.ndim if is_lazy(y) else np.ndim(y)) == 1
        self._votes = [MeanVote(means if flat else means[None], n_jobs=1)]


def _as_lists(hits: Hits, width: int, by_distance: bool) -> tuple[np.ndarray, np.ndarray]:
    graph = as_graph(hits, width, "distance", by_distance)
    return ragged(graph.data, graph.indptr), ragged(graph.indices.astype(np.int64), graph.indptr)


def _votes_on(poll: Poll, outputs: list[tuple[ClassVote, np.ndarray]]) -> list[ClassVote]:
    ends = np.cumsum([len(classes) for _, classes in outputs])
    pairs = zip(outputs, ends, strict=True)
    return [vote.on(poll.ballots[:, end - len(classes) : end]) for (vote, classes), end in pairs]


def _labels(poll: Poll, outputs: list[Any], k: int, weights: Weights) -> np.ndarray:
    found, pairs = poll.neighborhoods(), zip(_votes_on(poll, outputs), outputs, strict=True)
    labels = [classes[vote.winners(found, k, weights)] for vote, (_, classes) in pairs]
    return labels[0] if len(labels) == 1 else np.stack(labels, axis=1)


def _probabilities(poll: Poll, outputs: list[Any], k: int, weights: Weights) -> Any:
    found = poll.neighborhoods()
    tables = [vote.probabilities(found, k, weights) for vote in _votes_on(poll, outputs)]
    return tables[0] if len(tables) == 1 else tables


def _means(poll: Poll, outputs: list[MeanVote], k: int, weights: Weights) -> np.ndarray:
    return outputs[0].on(poll.ballots.copy()).means(poll.neighborhoods(), k, weights)


def _measured(
    answers: np.ndarray, y: np.ndarray, weights: Any, count: int, measure: Any
) -> Moments:
    y, answers = y.reshape(count, -1), answers.reshape(count, -1)
    if y.shape != answers.shape:
        raise InputError(f"y has {y.shape[1]} outputs, but the model has {answers.shape[1]}.")
    return Moments.of(measure(y, answers), read_sample_weight(weights, count))


def _hits(y: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return (y == labels).all(axis=1, keepdims=True)


def _values_and_squared_errors(y: np.ndarray, means: np.ndarray) -> np.ndarray:
    values = read_values(y, len(y))
    return np.hstack([values, (values - means) ** 2])
