"""A fitted plain model. It never changes, so threads and lazy answers can share it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from nearkin.core.arrays import require
from nearkin.core.errors import InputError
from nearkin.plain.donors import Donors
from nearkin.plain.encoding import Encoder, locating
from nearkin.plain.settings import Settings
from nearkin.plain.training import Training
from nearkin.search import Index, Metric, fit_metric
from nearkin.search.checks import checked_rows
from nearkin.vote.tally import ClassVote, MeanVote
from nearkin.vote.targets import Labels


@dataclass(frozen=True, eq=False)
class PlainModel:
    """The training rows, and an index of those whose weight is above zero."""

    settings: Settings
    encoder: Encoder
    training: Training
    index: Index
    kept: np.ndarray | None  # the training row of each index row, unless all are there
    stale: bool = False  # whether rows have come since, which `ready` has yet to index

    @classmethod
    def fit(
        cls,
        settings: Settings,
        encoder: Encoder,
        training: Training,
        n_jobs: int | None,
        metric: Metric | None = None,
        table: Any = None,
    ) -> "PlainModel":
        """Index a copy of the training rows. A refusal names the cell's place in `table`."""
        kept = _kept(training.weights(settings.class_weight))
        rows = _rows_to_index(training.rows, kept, encoder.precomputed)
        with locating(encoder, table, kept):
            if metric is None:
                metric = settings.metric_for(encoder, rows)
                settings.check_algorithm(metric)
            index = Index(rows, metric, settings.algorithm, n_jobs, settings.recall)
        training = replace(training, rows=index.rows if kept is None else training.rows.copy())
        return cls(settings, encoder, training, index, kept)

    def __reduce__(self) -> tuple[Any, ...]:
        """Fit again under the same metric, so that the rows are held once."""
        metric = None if self.stale else self.index.metric
        return self.fit, (self.settings, self.encoder, self.training, self.index.n_jobs, metric)

    def extended(self, settings: Settings, encoder: Encoder, batch: Training) -> "PlainModel":
        """The model of these rows and a copy of `batch`, which `encoder` has encoded."""
        if sparse.issparse(batch.rows) != sparse.issparse(self.training.rows):
            raise InputError("Give partial_fit sparse batches only, or dense batches only.")
        batch = replace(batch, rows=checked_rows(batch.rows, self.index.metric.allows_gaps))
        training = self.training.followed_by(batch)
        return replace(self, settings=settings, encoder=encoder, training=training, stale=True)

    def ready(self, n_jobs: int | None) -> "PlainModel":
        """The same model with every row indexed, to be searched on `n_jobs` threads."""
        if self.stale:
            return self.fit(self.settings, self.encoder, self.training, n_jobs)
        if n_jobs == self.index.n_jobs:
            return self
        return replace(self, index=self.index.with_n_jobs(n_jobs))

    @cached_property
    def targets(self) -> Any:
        """Those of the index's rows."""
        return self.training.targets if self.kept is None else self.training.targets[self.kept]

    @cached_property
    def weights(self) -> np.ndarray | None:
        """What multiplies the vote of each of the index's rows."""
        weights = self.training.weights(self.settings.class_weight)
        return weights if weights is None or self.kept is None else weights[self.kept]

    @cached_property
    def votes(self) -> list[Any]:
        """A ClassVote for each output, or one MeanVote for them all."""
        targets, n_jobs = self.targets, self.index.n_jobs
        if not isinstance(targets, Labels):
            return [MeanVote(targets, self.weights, n_jobs)]
        return [
            ClassVote(codes, len(classes), self.weights, n_jobs)
            for classes, codes in targets.outputs()
        ]

    @cached_property
    def donors(self) -> Donors:
        """The rows as a source of values for gaps."""
        return Donors(self.index, self.encoder.columns)

    def numbered(self, rows: np.ndarray) -> np.ndarray:
        """Rows of the index, by their positions in the training table."""
        return rows if self.kept is None else self.kept[rows]

    def searchable(self, rows: Any) -> Any:
        """Encoded queries as the index takes them."""
        return rows[:, self.kept] if self.kept is not None and self.encoder.precomputed else rows

    def state(self) -> dict[str, Any]:
        """The model as JSON and plain arrays."""
        metric = {"name": self.index.metric.name, "params": dict(self.index.metric.params)}
        return {
            "columns": self.encoder.state(),
            "metric": metric,
            "settings": dict(vars(self.settings)),  # the estimator's may have changed since the fit
            **self.training.state(),
        }

    @classmethod
    def from_state(
        cls, state: dict[str, Any], settings: Settings, n_jobs: int | None
    ) -> "PlainModel":
        """The model that `state` wrote. Anything inconsistent is refused."""
        settings = replace(settings, **state.get("settings", {}))
        encoder = Encoder.from_state(state["columns"])
        training = Training.from_state(state, encoder.width)
        metric = fit_metric(state["metric"]["name"], training.rows, **state["metric"]["params"])
        require(encoder.precomputed == (metric.name == "precomputed"))
        return cls.fit(settings, encoder, training, n_jobs, metric)


def _kept(weights: np.ndarray | None) -> np.ndarray | None:
    return None if weights is None or weights.all() else np.flatnonzero(weights)


def _rows_to_index(rows: Any, kept: np.ndarray | None, precomputed: bool) -> Any:
    if kept is None or (precomputed and rows.shape[0] != rows.shape[1]):  # the index refuses that
        return rows
    if not len(kept):
        raise InputError("Every row has a weight of zero, which leaves none to vote.")
    return rows[kept][:, kept] if precomputed else rows[kept]
