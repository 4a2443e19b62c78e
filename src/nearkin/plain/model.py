"""A fitted plain model: the training rows, and a search index over them.

A model is immutable, so threads and lazy Dask answers can share it. Adding rows gives a new one.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nearkin.core.arrays import appended
from nearkin.core.codec import decode, encode, require
from nearkin.core.errors import InputError
from nearkin.plain.donors import Donors
from nearkin.plain.encoding import Encoder, locating
from nearkin.plain.settings import Settings, identity
from nearkin.search import Index, Metric, Neighborhoods, fit_metric
from nearkin.search.checks import checked_rows
from nearkin.vote.tally import ClassVote, MeanVote
from nearkin.vote.targets import Labels, read_sample_weight, read_values

_ESTIMATED = ("ranges", "typical", "V", "VI")
_ROWS_PER_VOTE = 10_000  # setting up a vote costs as much as reading this many rows' targets


@dataclass(frozen=True)
class Training:
    """The encoded training rows with their targets and weights, those of weight zero included."""

    rows: Any
    targets: Any = None  # Labels, an array of values, or None
    sample_weight: np.ndarray | None = None
    target_names: tuple[str, ...] = ()

    def __len__(self) -> int:
        return int(self.rows.shape[0])

    def weights(self, class_weight: Any) -> np.ndarray | None:
        """Each row's sample weight times its classes' weights; None where all count the same."""
        if class_weight is None:
            return self.sample_weight
        factors = self.targets.factors(class_weight, self.targets.masses(self.sample_weight))
        return factors * self._sample_weights()

    def following(self, earlier: "Training") -> "Training":
        """This batch with the classes of `earlier`, checked so that it can be appended."""
        old = earlier.targets
        if isinstance(old, Labels):
            return replace(self, targets=self.targets.including(old.classes))
        if old is not None and self.targets.shape[1:] != old.shape[1:]:
            raise InputError(
                f"y has shape {self.targets.shape}, but for the earlier rows it had {old.shape}."
            )
        return self

    def followed_by(self, batch: "Training", rows: Any = None) -> "Training":
        """These rows and then a batch from `following`. Pass `rows` if they are already joined."""
        targets, weights = self.targets, None
        if isinstance(targets, Labels):
            targets = targets.followed_by(batch.targets)
        elif targets is not None:
            targets = appended(targets, batch.targets)
        if self.sample_weight is not None or batch.sample_weight is not None:
            weights = appended(self._sample_weights(), batch._sample_weights())
        rows = appended(self.rows, batch.rows) if rows is None else rows
        return Training(rows, targets, weights, self.target_names)

    def _sample_weights(self) -> np.ndarray:
        return np.ones(len(self)) if self.sample_weight is None else self.sample_weight

    def state(self) -> dict[str, Any]:
        """The training set as JSON and plain arrays."""
        rows = self.rows
        if sparse.issparse(rows):
            rows = {"data": rows.data, "indices": rows.indices, "indptr": rows.indptr}
        return {
            "rows": rows,
            "targets": encode(self.targets),
            "sample_weight": self.sample_weight,
            "target_names": list(self.target_names),
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any], width: int) -> "Training":
        """The training set that `state` wrote. Anything inconsistent is refused."""
        rows, targets = state["rows"], state["targets"]
        if isinstance(rows, Mapping):
            parts = rows["data"], rows["indices"], rows["indptr"]
            rows = sparse.csr_array(parts, shape=(len(rows["indptr"]) - 1, width))
            rows.check_format(full_check=True)
        require(rows.ndim == 2 and rows.shape[1] == width and 0 not in rows.shape)
        count = rows.shape[0]
        if isinstance(targets, Mapping):
            targets = decode(Labels, targets)
            require(len(targets.codes) == count)
        elif targets is not None:
            targets = read_values(targets, count)
        weights = read_sample_weight(state["sample_weight"], count)
        return cls(rows, targets, weights, tuple(map(str, state["target_names"])))


class Extents(NamedTuple):
    """Each column's least and greatest value, NaN where it has none, and its number of gaps.

    These are what Gower's distance needs to know of a column, and two batches' can be merged.
    """

    low: np.ndarray
    high: np.ndarray
    gaps: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray) -> "Extents":
        low, high = (end.reduce(rows, dtype=float, initial=np.nan) for end in (np.fmin, np.fmax))
        return cls(low, high, np.isnan(rows).sum(axis=0))


def merge_extents(*parts: Extents) -> Extents:
    """The extents of several batches of rows together."""
    lows, highs, gaps = zip(*parts, strict=True)
    return Extents(np.fmin.reduce(lows), np.fmax.reduce(highs), np.sum(gaps, axis=0))


@dataclass(frozen=True, eq=False)
class PlainModel:
    """The training rows, and an index of those whose weight is above zero."""

    settings: Settings
    encoder: Encoder
    training: Training
    index: Index
    kept: np.ndarray | None  # the training row of each index row, unless all are there
    stale: bool = False  # whether rows were added that `ready` has yet to index
    extents: Extents | None = None  # of the index's rows, under a metric that takes gaps

    @classmethod
    def fit(
        cls,
        settings: Settings,
        encoder: Encoder,
        training: Training,
        n_jobs: int | None,
        device: str,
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
            index = Index(rows, metric, settings.algorithm, n_jobs, settings.recall, device)
        training = replace(training, rows=index.rows if kept is None else training.rows.copy())
        return cls(settings, encoder, training, index, kept)

    def __getstate__(self) -> tuple[Any, ...]:
        """What it takes to fit again under the same metric: the rows once, and no cache."""
        metric = None if self.stale else self.index.metric
        return self.settings, encode(self.encoder), self.training, *self.index.hardware, metric

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        settings, columns, training, n_jobs, device, metric = state
        model = self.fit(settings, decode(Encoder, columns), training, n_jobs, device, metric)
        vars(self).update(vars(model))

    def extended(self, settings: Settings, encoder: Encoder, batch: Training) -> "PlainModel":
        """The model of these rows and a copy of `batch`, which `encoder` has encoded.

        The index grows at the cost of the batch, unless the batch changes the metric. Then the
        model is stale, so that many such batches cost one fit.
        """
        if sparse.issparse(batch.rows) != sparse.issparse(self.training.rows):
            raise InputError("Give partial_fit sparse batches only, or dense batches only.")
        if settings.metric != self.settings.metric and not encoder.only_numbers:
            raise InputError("The columns were read for another metric. To change it, call fit.")
        batch = replace(batch, rows=checked_rows(batch.rows, self.index.metric.allows_gaps))
        batch = batch.following(self.training)
        kept = _kept(batch.weights(settings.class_weight))
        new_rows = batch.rows if kept is None else batch.rows[kept]
        if identity(vars(settings)) != identity(vars(self.settings)):
            return self.fit(
                settings, encoder, self.training.followed_by(batch), *self.index.hardware
            )
        changed, extents = (True, None) if self.stale else self._changed_by(new_rows, encoder)
        if changed:
            training = self.training.followed_by(batch)
            return replace(self, encoder=encoder, training=training, stale=True)
        index = self.index.extended(new_rows)
        if kept is None and self.kept is None:
            training = self.training.followed_by(batch, index.rows)
        else:
            old = np.arange(len(self.training)) if self.kept is None else self.kept
            new = np.arange(len(batch)) if kept is None else kept
            training = self.training.followed_by(batch)
            kept = appended(old, len(self.training) + new)
        return PlainModel(settings, encoder, training, index, kept, extents=extents)

    def _changed_by(self, rows: Any, encoder: Encoder) -> tuple[bool, Extents | None]:
        """Whether a fit with these rows too would measure differently, and the new extents."""
        metric = self.index.metric
        if metric.name not in ("gower", "nan_euclidean"):
            return bool(metric.learned), None
        old = self.extents or Extents.of(self.index.rows)
        new = merge_extents(old, Extents.of(rows))
        changed = encoder.columns.coordinates != self.encoder.columns.coordinates
        if "typical" in metric.learned:  # any row changes it, but only a gap uses it
            changed |= bool(new.gaps.any())
        if "ranges" in metric.learned:
            spanned = np.array(metric.params["columns"]) != "mismatch"
            spans = [(extents.high - extents.low)[spanned] for extents in (old, new)]
            changed |= not np.array_equal(spans[0], spans[1], equal_nan=True)
        return changed, new

    def ready(self, n_jobs: int | None, device: str) -> "PlainModel":
        """The same model with every row indexed, to be searched on these threads and device."""
        if self.stale:
            return self.fit(self.settings, self.encoder, self.training, n_jobs, device)
        if (n_jobs, device) == self.index.hardware:
            return self
        return replace(self, index=self.index.using(n_jobs, device))

    @cached_property
    def targets(self) -> Any:
        """The targets of the index's rows."""
        return self.training.targets if self.kept is None else self.training.targets[self.kept]

    @cached_property
    def weights(self) -> np.ndarray | None:
        """What multiplies the vote of each of the index's rows."""
        weights = self._all_weights
        return weights if weights is None or self.kept is None else weights[self.kept]

    @cached_property
    def votes(self) -> list[Any]:
        """A ClassVote for each output, or one MeanVote for them all."""
        return self._votes_of(self.targets, self.weights)

    def votes_on(self, found: Neighborhoods) -> tuple[list[Any], Neighborhoods]:
        """The votes to tally `found` with, and `found` in the numbering that they use.

        Building `votes` reads every row's target. Until enough queries have come to repay that, a
        small vote is built from the neighbours' targets alone. So a query after each `partial_fit`
        does not take time in proportion to the table.
        """
        if (
            "votes" in vars(self)
            or next(self._calls) * _ROWS_PER_VOTE + 10 * found.sizes.sum() > self.index.n_rows
            or not np.diff(found.offsets).all()  # such a query gets the prior of all the rows
        ):
            return self.votes, found
        found = found.listed()
        rows = self.numbered(found.ids)
        weights = None if self._all_weights is None else self._all_weights[rows]
        return self._votes_of(self.training.targets[rows], weights), found.as_own_rows()

    @cached_property
    def donors(self) -> Donors:
        """The rows as a source of values for gaps."""
        counts = None if self.extents is None else self.index.n_rows - self.extents.gaps
        return Donors(self.index.rows, self.index, schema=self.encoder.columns, known_counts=counts)

    @cached_property
    def _all_weights(self) -> np.ndarray | None:
        return self.training.weights(self.settings.class_weight)

    @cached_property
    def _calls(self) -> Iterator[int]:
        return count(1)

    def _votes_of(self, targets: Any, weights: np.ndarray | None) -> list[Any]:
        n_jobs = self.index.n_jobs
        if not isinstance(targets, Labels):
            return [MeanVote(targets, weights, n_jobs)]
        return [ClassVote(codes, len(each), weights, n_jobs) for each, codes in targets.outputs()]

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
            "columns": encode(self.encoder),
            "metric": metric,
            "settings": dict(vars(self.settings)),  # the estimator's may have changed since the fit
            **self.training.state(),
        }

    @classmethod
    def from_state(
        cls, state: dict[str, Any], settings: Settings, n_jobs: int | None, device: str
    ) -> "PlainModel":
        """The model that `state` wrote. Anything inconsistent is refused."""
        settings = replace(settings, **state.get("settings", {}))
        encoder = decode(Encoder, state["columns"])
        training = Training.from_state(state, encoder.width)
        metric = fit_metric(state["metric"]["name"], training.rows, **state["metric"]["params"])
        require(encoder.precomputed == (metric.name == "precomputed"))
        learned = tuple(set(_ESTIMATED) & set(metric.params) - set(settings.params))
        return cls.fit(
            settings, encoder, training, n_jobs, device, replace(metric, learned=learned)
        )


def _kept(weights: np.ndarray | None) -> np.ndarray | None:
    return None if weights is None or weights.all() else np.flatnonzero(weights)


def _rows_to_index(rows: Any, kept: np.ndarray | None, precomputed: bool) -> Any:
    if kept is None or (precomputed and rows.shape[0] != rows.shape[1]):  # the index refuses that
        return rows
    if not len(kept):
        raise InputError("Every row has a weight of zero, which leaves none to vote.")
    return rows[kept][:, kept] if precomputed else rows[kept]
