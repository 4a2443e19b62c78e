"""The training rows with every column on one scale, under a metric that has a name."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nearkin.auto.scaling import Scaling, tamed
from nearkin.auto.training_set import TrainingSet
from nearkin.core.errors import InputError
from nearkin.core.threads import spans
from nearkin.search import Index, fit_metric

METRICS = (
    *("gower", "euclidean", "manhattan", "chebyshev", "minkowski", "cosine", "correlation"),
    *("hamming", "mahalanobis", "seuclidean", "sqeuclidean", "cityblock", "l1", "l2"),
)
_MOST_LEVELS = 100  # of one category get an axis each
_SAMPLE = 20_000
_CELLS_AT_ONCE = 1 << 18


def check_metric(metric: object) -> None:
    """Refuse a metric that would make no sense of standardised columns."""
    if metric is not None and metric not in METRICS:
        raise InputError(
            f"metric must be one of {', '.join(METRICS)}, not {metric!r}. For another, use "
            "KNeighborsClassifier or KNeighborsRegressor, which leave the columns as they are."
        )


@dataclass(frozen=True, eq=False)
class ScaledRows:
    """Numbers are standardised, with their tails drawn in.

    Gower's metric takes categories and gaps as they are, and `weights` for the columns. For the
    others a gap is the column's centre, and (but for Hamming's) each level has an axis.
    """

    training: TrainingSet
    metric: str = "gower"
    weights: np.ndarray | None = None

    @cached_property
    def index(self) -> Index:
        points, params = self.encode(self.training.rows), {}
        if self.metric == "gower":
            columns = np.where(self.categories, "mismatch", "absolute")
            params = {"columns": columns, "weights": self.weights, "ranges": 1}
        metric = fit_metric(self.metric, points[:_SAMPLE], **params)
        return Index(points, metric, n_jobs=self.training.n_jobs)

    @cached_property
    def categories(self) -> np.ndarray:
        return np.array([field.role == "category" for field in self.training.coordinates])

    @cached_property
    def owners(self) -> np.ndarray:
        """Each axis's column."""
        counts = [len(self._levels.get(column, [0])) for column in range(len(self.categories))]
        return np.repeat(np.arange(len(counts)), counts)

    def encode(self, rows: np.ndarray) -> np.ndarray:
        """Encoded rows as `index` takes them."""
        points = np.empty((len(rows), len(self.owners)))
        for span in spans(len(rows), 1 + _CELLS_AT_ONCE // len(self.owners)):
            scaled = np.where(
                self.categories, rows[span], tamed(self._scaling.standard(rows[span]))
            )
            if self.metric != "gower":
                scaled = np.where(np.isnan(scaled), -1.0 * self.categories, scaled)[:, self.owners]
                for column, levels in self._levels.items():
                    scaled[:, self.owners == column] = rows[span, column, None] == levels
            points[span] = scaled
        return points

    @cached_property
    def _scaling(self) -> Scaling:
        return Scaling.fit(self.training.rows)

    @cached_property
    def _levels(self) -> dict[int, np.ndarray]:
        """For each category that is spread over several axes, the levels that have one."""
        if self.metric in ("gower", "hamming"):
            return {}
        levels = {}
        for column in np.flatnonzero(self.categories).tolist():
            codes = self.training.rows[:, column]
            counts = np.bincount(codes[~np.isnan(codes)].astype(np.int64), minlength=1)
            levels[column] = np.sort(np.argsort(-counts, kind="stable")[:_MOST_LEVELS])
        return levels
