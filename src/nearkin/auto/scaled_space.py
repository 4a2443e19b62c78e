"""Every column on one scale and of equal weight, under a metric that has a name."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from nearkin.auto.scaling import Scaling, shares_of_columns, tamed
from nearkin.auto.training_set import TrainingSet
from nearkin.core.arrays import floats, whole_numbers
from nearkin.core.codec import require
from nearkin.core.errors import InputError
from nearkin.core.threads import spans
from nearkin.search import Index, Metric, fit_metric

METRICS = (
    *("gower", "euclidean", "manhattan", "chebyshev", "minkowski", "cosine", "correlation"),
    *("hamming", "mahalanobis", "seuclidean", "sqeuclidean", "cityblock", "l1", "l2"),
)
_MOST_LEVELS = 100  # of one category get an axis each
_CELLS_AT_ONCE = 1 << 18
_NUMBER, _CODE = -1, -2


def check_metric(metric: object) -> None:
    """Refuse a metric that would make no sense of standardised columns."""
    if metric is not None and metric not in METRICS:
        raise InputError(
            f"metric must be one of {', '.join(METRICS)}, not {metric!r}. For another, use "
            "KNeighborsClassifier or KNeighborsRegressor, which leave the columns as they are."
        )


@dataclass(frozen=True, eq=False)
class ScaledSpace:
    """Numbers are standardised, with their tails drawn in.

    Gower's metric takes categories and gaps as they are. For the others a gap is the column's
    centre, and (but for Hamming's) each level has an axis.
    """

    owners: np.ndarray  # per axis, its coordinate
    levels: np.ndarray  # per axis, the level that it marks, or else _NUMBER or _CODE
    scaling: Scaling  # per axis
    metric: Metric

    @classmethod
    def fit(
        cls, training: TrainingSet, metric: str = "gower", weights: np.ndarray | None = None
    ) -> "ScaledSpace":
        """Under Gower's metric the coordinates may have `weights`."""
        spread = metric not in ("gower", "hamming")
        axes = [
            (owner, level)
            for owner in training.compared.tolist()
            for level in _levels(training, owner, spread)
        ]
        owners, levels = np.array(axes).T.copy()
        tails = training.constants.tails
        scaling = Scaling.fit(training.rows[: tails.sample, owners], tails)
        coordinates = [training.coordinates[owner] for owner in owners]
        if metric != "gower":  # which has weights to scale a block's parts together
            parts = np.array([coordinate.role == "part" for coordinate in coordinates])
            shares = shares_of_columns(coordinates, np.where(parts, scaling.spreads, 0) ** 2)
            scaling = replace(scaling, spreads=scaling.spreads / np.where(parts, shares**0.5, 1))
        space, params = cls(owners, levels, scaling, Metric(metric, {}, len(owners))), {}
        if metric == "gower":
            even = shares_of_columns(coordinates, scaling.spreads)
            params = {
                "columns": np.where(levels == _CODE, "mismatch", "absolute"),
                "weights": even if weights is None else weights[owners],
                "ranges": 1,
            }
        points = space.points(training.rows[: tails.sample])
        return replace(space, metric=fit_metric(metric, points, **params))

    def index(self, training: TrainingSet) -> Index:
        return Index(self.points(training.rows), self.metric, n_jobs=training.n_jobs)

    def points(self, rows: np.ndarray) -> np.ndarray:
        """Encoded rows as the index takes them."""
        points = np.empty((len(rows), len(self.owners)))
        for span in spans(len(rows), 1 + _CELLS_AT_ONCE // len(self.owners)):
            cells = rows[span].take(self.owners, axis=1)
            scaled = np.where(self._numbers, tamed(self.scaling.standard(cells)), cells)
            if self.metric.name != "gower":
                scaled = np.where(np.isnan(scaled), self._numbers - 1.0, scaled)
                scaled = np.where(self.levels >= 0, cells == self.levels, scaled)
            points[span] = scaled
        return points

    def to_state(self) -> dict[str, Any]:
        return {
            "owners": self.owners,
            "levels": self.levels,
            "centres": self.scaling.centres,
            "spreads": self.scaling.spreads,
            "metric": self.metric.name,
            "metric_params": self.metric.params,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], width: int) -> "ScaledSpace":
        owners = whole_numbers(state["owners"], (None,), 0, width)
        levels = whole_numbers(state["levels"], owners.shape, _CODE, 2**53)
        spreads = floats(state["spreads"], owners.shape, least=5e-324)
        require(state["metric"] in METRICS)
        metric = fit_metric(state["metric"], np.zeros((1, len(owners))), **state["metric_params"])
        return cls(owners, levels, Scaling(floats(state["centres"], owners.shape), spreads), metric)

    @cached_property
    def _numbers(self) -> np.ndarray:
        return self.levels == _NUMBER


def _levels(training: TrainingSet, coordinate: int, spread: bool) -> list[int]:
    if training.coordinates[coordinate].role != "category":
        return [_NUMBER]
    if not spread:
        return [_CODE]
    codes = training.rows[:, coordinate]
    counts = np.bincount(codes[~np.isnan(codes)].astype(np.int64), minlength=1)
    return np.sort(np.argsort(-counts, kind="stable")[:_MOST_LEVELS]).tolist()
