"""What all the plain estimators share: remembering rows, and reading queries."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from nearkin.core.errors import InputError
from nearkin.estimators import settings
from nearkin.estimators.encoding import MIXED_METRICS, Encoder, located
from nearkin.estimators.targets import names_of, read_sample_weight
from nearkin.estimators.training import Training
from nearkin.search import CellError, Index, LeaveOut, Metric, fit_metric

_TAKE_GAPS = ("gower", "nan_euclidean")

# New rows would need new columns too.
unless_precomputed = available_if(lambda estimator: estimator.metric != "precomputed")


class Queries(NamedTuple):
    """Rows to search for."""

    rows: Any  # as the index takes them
    leave_out: LeaveOut | None
    table: Any  # as the caller gave them


@dataclass(frozen=True)
class Indexed:
    """A training set that has just been indexed."""

    encoder: Encoder
    index: Index
    targets: Any  # of the index's rows
    weights: np.ndarray | None  # likewise


class NeighborsEstimator(BaseEstimator):
    """An index of the training rows, and the way from a table to that index."""

    algorithm: str
    metric: Any
    metric_params: dict[str, Any] | None
    n_jobs: int | None
    recall: float

    _encoder: Encoder
    _batches: list[Training]  # the first is indexed; `partial_fit` appends the others
    _index: Index
    _kept: np.ndarray | None  # the training row of each index row, if any has weight zero

    @property
    def n_features_in_(self) -> int:
        """The number of training columns."""
        self._check_fitted()
        return self._encoder.width

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of the training columns."""
        self._check_fitted()
        if self._encoder.names is None:
            raise AttributeError("The training columns had no names.")
        return np.array(self._encoder.names, dtype=object)

    @property
    def n_samples_fit_(self) -> int:
        """The number of training rows."""
        self._check_fitted()
        return sum(map(len, self._batches))

    @property
    def effective_metric_(self) -> Any:
        """The metric in use."""
        return self._ready().metric.name

    @property
    def effective_metric_params_(self) -> dict[str, Any]:
        """The metric's parameters, with those estimated from the training rows."""
        return dict(self._ready().metric.params)

    @property
    def engine_(self) -> str:
        """The engine that answered the last query."""
        return self._tried().choice[0]

    @property
    def engine_reason_(self) -> str:
        """Why that engine was chosen."""
        return self._tried().choice[1]

    @property
    def recall_(self) -> float | None:
        """The recall that an approximate search measured on a sample."""
        return self._tried().measured_recall

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self.__sklearn_is_fitted__():  # hold the rows once, in a list that no copy shares
            first, *later = self._batches
            rows = self._index.rows if self._kept is None else first.rows
            self._batches = [replace(first, rows=rows), *later]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_batches")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.pairwise = inputs.positive_only = self.metric == "precomputed"
        inputs.string = inputs.categorical = self.metric in MIXED_METRICS
        inputs.allow_nan = self.metric in _TAKE_GAPS
        inputs.sparse = not (inputs.string or inputs.allow_nan)
        return tags

    def _fit(self, X: Any, y: Any = None, sample_weight: Any = None, **hints: Any) -> Self:
        """Learn from a first table. A refusal leaves the estimator as it was."""
        settings.check_settings(self)
        X = self._rows_of(X)
        encoder = settings.encoder_for(self, X)
        self._learn(encoder, self._read_batch(encoder, X, y, sample_weight, **hints), table=X)
        return self

    def _add(self, X: Any, y: Any = None, sample_weight: Any = None, **hints: Any) -> Self:
        """Keep more rows. They are indexed at the next query, so many batches cost one fit."""
        if not self.__sklearn_is_fitted__():
            return self._fit(X, y, sample_weight, **hints)
        encoder, latest = self._encoder, self._batches[-1]
        if self.metric == "gower":
            earlier = [batch.rows for batch in self._batches]
            encoder = encoder.with_late_columns(
                X, earlier, (self.metric_params or {}).get("columns")
            )
        encoder = encoder.extended(X)
        batch = self._read_batch(encoder, X, y, sample_weight, **hints)
        if sparse.issparse(batch.rows) != sparse.issparse(latest.rows):
            raise InputError("Give partial_fit sparse batches only, or dense batches only.")
        try:
            rows = Index(
                batch.rows, self._index.metric, "brute", self.n_jobs
            ).rows  # checks, copies
        except CellError as error:
            raise located(error, encoder, X) from None
        self._batches.append(replace(batch, rows=rows).following(latest))
        self._encoder = encoder
        return self

    def _read_batch(
        self, encoder: Encoder, X: Any, y: Any, sample_weight: Any, **hints: Any
    ) -> Training:
        rows = self._encode_with(encoder, X)
        count = rows.shape[0]
        targets = self._read_targets(y, count, **hints)
        return Training(rows, targets, read_sample_weight(sample_weight, count), names_of(y))

    def _learn(
        self, encoder: Encoder, training: Training, metric: Metric | None = None, table: Any = None
    ) -> None:
        """Index the training rows that have weight, and prepare the answers from them."""
        weights = self._row_weights(training)
        kept = None if weights is None or weights.all() else np.flatnonzero(weights)
        rows = _rows_to_index(training.rows, kept, encoder.precomputed)
        try:
            metric = metric or settings.fit_column_metric(*self._metric_settings(), encoder, rows)
            settings.check_algorithm(self.algorithm, metric)
            index = Index(rows, metric, self.algorithm, self.n_jobs, self.recall)
        except CellError as error:
            raise located(error, encoder, table, kept) from None
        if kept is None or weights is None:
            self._prepare(Indexed(encoder, index, training.targets, weights))
        else:
            self._prepare(Indexed(encoder, index, training.targets[kept], weights[kept]))
        self._encoder, self._index, self._kept = encoder, index, kept
        # Last, so that another thread either sees the finished model or does the same work.
        self._batches = [
            replace(training, rows=index.rows if kept is None else training.rows.copy())
        ]

    def _check_fitted(self) -> None:
        if not hasattr(self, "_batches"):
            raise NotFittedError(f"This {type(self).__name__} has no rows yet. Call fit first.")

    def _ready(self) -> Index:
        """The index, with every batch that `partial_fit` was given."""
        self._check_fitted()
        batches = self._batches
        if len(batches) > 1:
            self._learn(self._encoder, Training.joined(batches))
        elif self._index.n_jobs != self.n_jobs:  # as in scikit-learn, this needs no new fit
            self._learn(self._encoder, batches[0], self._index.metric)
        return self._index

    def _tried(self) -> Index:
        """The index after a query, because the first is what makes it choose and tune an engine."""
        index = self._ready()
        if index.choice[0] == "none":
            index.nearest(index.rows[:1], min(getattr(self, "n_neighbors", 1) or 1, index.n_rows))
        return index

    def _queries(self, X: Any, n_neighbors: int = 0) -> Queries:
        """`X` as rows to search for; None stands for the training rows, each without itself."""
        count = self._ready().n_rows
        if X is None:
            own = np.arange(self.n_samples_fit_)
            rows = self._indexed_columns(self._batches[0].rows)
            queries = Queries(rows, LeaveOut(own if self._kept is None else self._kept, own), X)
        else:
            queries = Queries(self._encode(X), None, X)
        if n_neighbors + (X is None) > count:
            raise self._too_few_rows(n_neighbors, count, X is None)
        if type(queries.rows) is not np.ndarray:
            self._check_sparse(queries.rows, n_neighbors and n_neighbors + (X is None))
        return queries

    def _encode(self, X: Any) -> Any:
        """A table as the index takes it."""
        return self._indexed_columns(self._encode_with(self._encoder, X))

    def _indexed_columns(self, rows: Any) -> Any:
        return rows[:, self._kept] if self._kept is not None and self._encoder.precomputed else rows

    def _too_few_rows(self, n_neighbors: int, count: int, leaving_out: bool) -> InputError:
        which = "training rows" if self._kept is None else "training rows of weight above zero"
        besides = " besides the query itself" if leaving_out else ""
        return InputError(
            f"n_neighbors is {n_neighbors}, but the number of {which}{besides} is "
            f"{count - leaving_out}. Ask for fewer neighbours, or fit on more rows."
        )

    def _check_sparse(self, rows: Any, needed: int) -> None:
        if self._encoder.precomputed:
            stored = np.diff(rows.indptr)
            if (stored < needed).any():
                raise InputError(
                    f"Row {stored.argmin()} of the precomputed graph stores {stored.min()} "
                    f"distances, and {needed} are needed. Build the graph with more neighbours."
                )
        elif self.algorithm in settings.TREES and not sparse.issparse(self._index.rows):
            raise InputError(
                f'A {self.algorithm} takes no sparse queries. Use algorithm="auto", or .toarray().'
            )

    def to_state(self) -> dict[str, Any]:
        metric = self._ready().metric
        return {
            "columns": self._encoder.state(),
            "metric": {"name": metric.name, "params": dict(metric.params)},
            **self._batches[0].state(),
        }

    def restore_state(self, state: dict[str, Any]) -> None:
        settings.check_settings(self)
        encoder = Encoder.from_state(state["columns"])
        training = Training.from_state(state, encoder.width)
        metric = fit_metric(state["metric"]["name"], training.rows, **state["metric"]["params"])
        if encoder.precomputed != (metric.name == "precomputed"):
            raise InputError("The columns do not match the metric.")
        self._learn(encoder, training, metric)

    # What a subclass may change.

    def _rows_of(self, X: Any) -> Any:
        """`X`, or the rows inside it if it is a fitted estimator or one of scikit-learn's trees."""
        if isinstance(X, NeighborsEstimator):
            X._ready()
            if X._encoder.only_numbers:
                return X._batches[0].rows
        return np.asarray(X.data) if hasattr(X, "query_radius") else X

    def _encode_with(self, encoder: Encoder, X: Any) -> Any:
        return encoder.encode(X, type(self).__name__)

    def _metric_settings(self) -> tuple[Any, dict[str, Any]]:
        return settings.metric_settings(self)

    def _read_targets(self, y: Any, n_rows: int) -> Any:
        return None

    def _row_weights(self, training: Training) -> np.ndarray | None:
        return training.sample_weight

    def _prepare(self, indexed: Indexed) -> None:
        """Build what answers need besides the index. Nothing may be assigned before a refusal."""


def _rows_to_index(rows: Any, kept: np.ndarray | None, precomputed: bool) -> Any:
    if kept is None or (precomputed and rows.shape[0] != rows.shape[1]):  # the index refuses that
        return rows
    if not len(kept):
        raise InputError("Every row has a weight of zero, which leaves none to vote.")
    return rows[kept][:, kept] if precomputed else rows[kept]
