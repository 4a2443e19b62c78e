"""The parameters that take effect at `fit`, and the metric that they describe."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nearkin.core.errors import InputError, warn
from nearkin.plain.encoding import Encoder
from nearkin.search import Metric, fit_metric

TREES = ("kd_tree", "ball_tree")


@dataclass(frozen=True)
class Settings:
    """The parameters whose change needs a new fit, unlike `n_jobs`, `device` and the vote's."""

    metric: Any
    params: dict[str, Any] = field(default_factory=dict)  # which may name their columns
    algorithm: str = "auto"
    recall: float = 1.0
    class_weight: Any = None

    def encoder_for(self, X: Any) -> Encoder:
        """Learn the columns of `X` in the form that the metric needs."""
        return Encoder.fit(X, self.metric, self.params.get("columns"))

    def metric_for(self, encoder: Encoder, rows: Any) -> Metric:
        """Fit the metric to encoded rows."""
        params = dict(self.params)
        if self.metric == "gower":
            roles = [coordinate.role for coordinate in encoder.columns.coordinates]
            usual = ["mismatch" if role == "category" else "absolute" for role in roles]
            params["columns"] = encoder.per_column(params.get("columns"), usual, "columns")
        for setting in ("weights", "w"):
            if isinstance(self.metric, str) and hasattr(params.get(setting), "items"):
                params[setting] = encoder.per_column(params[setting], 1.0, setting)
        return fit_metric(self.metric, rows, **params)

    def check_algorithm(self, metric: Metric) -> None:
        """Refuse a tree for a metric that it cannot prune by, as scikit-learn does."""
        if metric.name == "minkowski" and (p := metric.params["p"]) < 1:
            fault = f"With p={p:g}, a detour can be shorter than the straight line"
            if self.algorithm in TREES:
                raise InputError(
                    f'{fault}, which a {self.algorithm} rules out. Use algorithm="auto".'
                )
            warn(f"{fault}, so this is not a true distance.")
        plain = hasattr(metric.name, "pairwise") or (metric.power and "w" not in metric.params)
        if self.algorithm == "kd_tree" and not plain:
            raise InputError(
                'algorithm="kd_tree" is for the Minkowski metrics without column weights. Use '
                'algorithm="auto", which finds the same neighbours and takes a tree if that helps.'
            )


def identity(value: Any) -> tuple[Any, ...]:
    """A hashable key that is equal only for interchangeable parameters.

    It includes the type, because 1 and 1.0 mean different things to PCA's `n_components`.
    """
    if isinstance(value, dict):
        return dict, *((key, identity(item)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return type(value), *map(identity, value)
    if isinstance(value, np.ndarray):
        return np.ndarray, identity(value.tolist())
    return type(value), value if isinstance(value, Hashable) else id(value)
