"""Check an estimator's parameters, and turn those that describe a metric into one."""

import warnings
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

from nearkin.core.errors import InputError
from nearkin.core.threads import thread_count
from nearkin.estimators.encoding import Encoder
from nearkin.search import Metric, fit_metric
from nearkin.vote.tally import check_weights

TREES = ("kd_tree", "ball_tree")
GRAPH_MODES = ("connectivity", "distance")


def check_settings(estimator: Any) -> None:
    """Refuse parameters that can be judged without data. The search judges its own."""
    settings = vars(estimator)
    if settings.get("n_neighbors") is not None:
        check_count(estimator.n_neighbors)
    if settings.get("radius") is not None:
        check_radius(estimator.radius)
    if not isinstance(estimator.metric_params, Mapping | None):
        raise InputError(f"metric_params must be a dict or None, not {estimator.metric_params!r}.")
    check_count(settings.get("leaf_size", 1), "leaf_size")
    check_mode(settings.get("mode", "distance"))
    check_weights(settings.get("weights"))
    thread_count(estimator.n_jobs)


def check_count(value: Any, setting: str = "n_neighbors") -> int:
    """`value`, if it is a whole number from 1 up."""
    if (type(value) is not int and not isinstance(value, Integral)) or value < 1:
        raise InputError(f"{setting} must be a whole number from 1 up, not {value!r}.")
    return int(value)


def check_radius(radius: Any) -> float:
    """`radius`, if it is a distance."""
    if not isinstance(radius, float | Real) or not float(radius) >= 0:
        raise InputError(f"radius must be a number from 0 up, not {radius!r}.")
    return float(radius)


def check_mode(mode: Any) -> None:
    """Refuse an unknown kind of graph."""
    if not (isinstance(mode, str) and mode in GRAPH_MODES):
        raise InputError(f"mode must be 'connectivity' or 'distance', not {mode!r}.")


def encoder_for(estimator: Any, X: Any) -> Encoder:
    """Learn the columns of `X` in the form that the estimator's metric needs."""
    columns = (estimator.metric_params or {}).get("columns")
    return Encoder.fit(X, estimator.metric, columns)


def metric_settings(estimator: Any) -> tuple[Any, dict[str, Any]]:
    """The estimator's metric, by name or as a callable, and all the parameters it was given."""
    metric, params = estimator.metric, dict(estimator.metric_params or {})
    p = getattr(estimator, "p", None)
    if metric in ("minkowski", "p") and p is not None and params.setdefault("p", p) != p:
        warnings.warn(
            f"metric_params sets p={params['p']}, which overrides the estimator's p={p}.",
            SyntaxWarning,
            stacklevel=4,
        )
    return metric, params


def fit_column_metric(
    metric: Any, params: Mapping[str, Any], encoder: Encoder, rows: Any
) -> Metric:
    """Fit a metric to encoded rows. Parameters may name the columns that they apply to."""
    params = dict(params)
    if metric == "gower":
        kinds = [field.kind for field in encoder.columns.fields]
        usual = ["mismatch" if kind == "category" else "absolute" for kind in kinds]
        params["columns"] = encoder.per_column(params.get("columns"), usual, "columns")
    for setting in ("weights", "w"):
        if isinstance(metric, str) and hasattr(params.get(setting), "items"):
            params[setting] = encoder.per_column(params[setting], 1.0, setting)
    return fit_metric(metric, rows, **params)


def check_algorithm(algorithm: Any, metric: Metric) -> None:
    """Refuse a tree for a metric that it cannot prune by, as scikit-learn does."""
    if metric.name == "minkowski" and metric.params["p"] < 1:
        fault = f"With p={metric.params['p']:g}, a detour can be shorter than the straight line"
        if algorithm in TREES:
            raise InputError(f'{fault}, which a {algorithm} rules out. Use algorithm="auto".')
        warnings.warn(f"{fault}, so this is not a true distance.", UserWarning, stacklevel=5)
    plain = hasattr(metric.name, "pairwise") or (metric.power and "w" not in metric.params)
    if algorithm == "kd_tree" and not plain:
        raise InputError(
            'algorithm="kd_tree" is for the Minkowski metrics without column weights. Use '
            'algorithm="auto", which finds the same neighbours and takes a tree where that helps.'
        )
