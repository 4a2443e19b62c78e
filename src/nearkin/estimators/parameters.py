"""Check an estimator's parameters, and gather those that a fit uses up."""

import warnings
from collections.abc import Mapping
from copy import deepcopy
from numbers import Real
from typing import Any

from nearkin.core.errors import InputError, check_count
from nearkin.core.threads import thread_count
from nearkin.plain.settings import Settings
from nearkin.vote.tally import check_weights

GRAPH_MODES = ("connectivity", "distance")


def settings_of(estimator: Any) -> Settings:
    """The estimator's settings. Parameters that can be judged without data are checked here."""
    given = vars(estimator)
    if given.get("n_neighbors") is not None:
        check_count(estimator.n_neighbors)
    if given.get("radius") is not None:
        check_radius(estimator.radius)
    if not isinstance(estimator.metric_params, Mapping | None):
        raise InputError(f"metric_params must be a dict or None, not {estimator.metric_params!r}.")
    check_count(given.get("leaf_size", 1), "leaf_size")
    check_mode(given.get("mode", "distance"))
    check_weights(given.get("weights"))
    thread_count(estimator.n_jobs)
    metric, params, p = estimator.metric, dict(estimator.metric_params or {}), given.get("p")
    if metric in ("minkowski", "p") and p is not None and params.setdefault("p", p) != p:
        warnings.warn(
            f"metric_params sets p={params['p']}, which overrides the estimator's p={p}.",
            SyntaxWarning,
            stacklevel=4,
        )
    others = {
        name: given[name] for name in ("algorithm", "recall", "class_weight") if name in given
    }
    return Settings(metric, params, **deepcopy(others))


def check_radius(radius: Any) -> float:
    """`radius`, if it is a distance."""
    if not isinstance(radius, float | Real) or not float(radius) >= 0:
        raise InputError(f"radius must be a number from 0 up, not {radius!r}.")
    return float(radius)


def check_mode(mode: Any) -> None:
    """Refuse an unknown kind of graph."""
    if not (isinstance(mode, str) and mode in GRAPH_MODES):
        raise InputError(f"mode must be 'connectivity' or 'distance', not {mode!r}.")
