"""The base class of the plain estimators, which holds a fitted model and replaces it atomically."""

import threading
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from nearkin.core.codec import require
from nearkin.estimators.lazy import computed
from nearkin.estimators.parameters import forwarded, settings_of
from nearkin.plain.encoding import MIXED_METRICS, Encoder, locating
from nearkin.plain.model import PlainModel, Training
from nearkin.plain.queries import Queries
from nearkin.plain.settings import Settings
from nearkin.search import Index, check_device
from nearkin.vote.targets import Labels, names_of, read_sample_weight

_TAKE_GAPS = ("gower", "nan_euclidean")
_REPLACING = threading.Lock()  # shared, because a lock on the estimator could not be pickled

# Precomputed distances have no partial_fit, since new rows would need new columns too.
unless_precomputed = available_if(lambda estimator: estimator.metric != "precomputed")


class NeighborsEstimator(BaseEstimator):
    """An estimator that holds a `PlainModel`.

    Each method reads `model_` once, so it never mixes two models while another thread adds rows.
    """

    metric: Any
    metric_params: dict[str, Any] | None
    n_jobs: int | None
    device: str

    _model: PlainModel

    n_features_in_: int = forwarded("_latest.encoder.width")
    effective_metric_: Any = forwarded("model_.index.metric.name")
    engine_: str = forwarded("_tried.choice.engine")
    engine_reason_: str = forwarded("_tried.choice.reason")
    recall_: float | None = forwarded("_tried.measured_recall")

    @property
    def model_(self) -> PlainModel:
        """The fitted model, with every row indexed."""
        latest = self._latest
        ready = latest.ready(self.n_jobs, self.device)
        if ready is not latest:
            self._replace(latest, ready)
        return ready

    @model_.setter
    def model_(self, model: PlainModel) -> None:
        with _REPLACING:
            self._model = model

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of the training columns."""
        if (names := self._latest.encoder.names) is None:
            raise AttributeError("The training columns had no names.")
        return np.array(names, dtype=object)

    @property
    def n_samples_fit_(self) -> int:
        """The number of training rows."""
        return len(self._latest.training)

    @property
    def effective_metric_params_(self) -> dict[str, Any]:
        """The metric's parameters, with those estimated from the training rows."""
        return dict(self.model_.index.metric.params)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.pairwise = inputs.positive_only = self.metric == "precomputed"
        inputs.string = inputs.categorical = self.metric in MIXED_METRICS
        inputs.allow_nan = self.metric in _TAKE_GAPS
        inputs.sparse = not (inputs.string or inputs.allow_nan)
        return tags

    def to_state(self) -> dict[str, Any]:
        return self.model_.state()

    def restore_state(self, state: dict[str, Any]) -> None:
        model = PlainModel.from_state(state, self._settings(), self.n_jobs, self.device)
        require(is_classifier(self) == isinstance(model.training.targets, Labels))
        require(is_regressor(self) == isinstance(model.training.targets, np.ndarray))
        self.model_ = model

    @property
    def _latest(self) -> PlainModel:
        if not hasattr(self, "_model"):
            raise NotFittedError(f"This {type(self).__name__} has no rows yet. Call fit first.")
        return self._model

    def _replace(self, old: PlainModel | None, new: PlainModel) -> bool:
        """Put `new` in the place of `old`, unless another thread has replaced that already."""
        with _REPLACING:
            if unchanged := vars(self).get("_model") is old:
                self._model = new
        return unchanged

    def _fitted(self, X: Any, y: Any = None, sample_weight: Any = None, **hints: Any) -> PlainModel:
        """A new model of this table."""
        settings = self._settings()
        check_device(self.device)
        X, y, sample_weight = computed(_rows_of(X), y, sample_weight)
        encoder = settings.encoder_for(X)
        training = self._read(encoder, X, y, sample_weight, **hints)
        return PlainModel.fit(settings, encoder, training, self.n_jobs, self.device, table=X)

    def _add(self, X: Any, y: Any = None, sample_weight: Any = None, **hints: Any) -> Self:
        """Add rows, retrying if another thread got there first. An error changes nothing."""
        X, y, sample_weight = computed(X, y, sample_weight)
        while True:
            if (old := vars(self).get("_model")) is None:
                new = self._fitted(X, y, sample_weight, **hints)
            else:
                settings = self._settings()
                encoder = old.encoder.extended(X, settings.params.get("columns"))
                batch = self._read(encoder, X, y, sample_weight, **hints)
                with locating(encoder, X):
                    new = old.extended(settings, encoder, batch)
            if self._replace(old, new):
                return self

    def _read(self, encoder: Encoder, X: Any, y: Any, sample_weight: Any, **hints: Any) -> Training:
        rows = self._encode(encoder, X)
        count = rows.shape[0]
        targets = self._read_targets(y, count, **hints)
        return Training(rows, targets, read_sample_weight(sample_weight, count), names_of(y))

    def _queries(self, X: Any) -> Queries:
        if isinstance(X, Queries):
            return X
        return Queries.of(self.model_, computed(X)[0], type(self).__name__)

    @property
    def _tried(self) -> Index:
        """The index after a query, because the first is what makes it choose and tune an engine."""
        index = self.model_.index
        if index.choice.engine == "none":
            index.nearest(index.rows[:1], min(getattr(self, "n_neighbors", 1) or 1, index.n_rows))
        return index

    # What a subclass may change.

    def _settings(self) -> Settings:
        return settings_of(self)

    def _encode(self, encoder: Encoder, X: Any) -> Any:
        return encoder.encode(X, type(self).__name__)

    def _read_targets(self, y: Any, n_rows: int) -> Any:
        return None


def _rows_of(X: Any) -> Any:
    """`X`, or the rows inside it if it is a fitted estimator or one of scikit-learn's trees."""
    if isinstance(X, NeighborsEstimator) and X.model_.encoder.only_numbers:
        return X.model_.training.rows
    return np.asarray(X.data) if hasattr(X, "query_radius") else X
