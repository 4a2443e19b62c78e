"""The estimators' parameters: how they are declared, documented and checked.

Estimators are dataclasses, which gives scikit-learn the `__init__` that it inspects. The
documentation of parameters that several of them share is written once, here.
"""

import warnings
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from numbers import Real
from operator import attrgetter
from textwrap import indent
from typing import Any, TypeVar, dataclass_transform

from nearkin.core.errors import InputError, check_count
from nearkin.core.threads import thread_count
from nearkin.plain.settings import Settings
from nearkin.search import check_device_name
from nearkin.vote.tally import check_weights

Class = TypeVar("Class", bound=type)

_PARTS = {
    "n_neighbors": """\
n_neighbors : int, default=5
    How many rows vote. Rows tied at the last distance share the places that are left.""",
    "radius": """\
radius : float, default=1.0
    The greatest distance of a neighbour.""",
    "weights": """\
weights : str or callable, default="uniform"
    How a vote falls with distance: "uniform", "distance" (1/d), "distance_squared", "gaussian",
    "triangular", or a function from an array of distances to an array of weights.""",
    "class_weight": """\
class_weight : dict, list of dicts or "balanced", optional
    What multiplies the votes of each class; a list has a dict for each output. "balanced" gives
    every class the same total weight.""",
    "search": """\
algorithm : {"auto", "brute", "kd_tree", "ball_tree", "approximate"}, default="auto"
    All but "approximate" find the same, exact neighbours.
leaf_size : int, default=30
    Accepted for scikit-learn's sake. It has no effect.
p : float, default=2
    The power of the "minkowski" metric: any number above 0, or infinity.
metric : str or callable, default="minkowski"
    A name from docs/metrics.md, "precomputed", or a function of two rows. "gower" and "hamming"
    take text and category columns.
metric_params : dict, optional
    The metric's parameters. Those with a value per column may be dicts by column name.
n_jobs : int, optional
    How many threads search. None is every usable core.
recall : float, default=0.95
    The share of the true neighbours that `algorithm="approximate"` must find.
device : {"cpu", "cuda"}, default="cpu"
    Where the search runs. An NVIDIA GPU gives the same answers, and needs the `gpu` extra.""",
    "fitted": """\
n_samples_fit_, n_features_in_ : int
    The numbers of training rows and columns.
feature_names_in_ : ndarray of str
    The columns' names, if they had any. Later frames are matched to them by name.
effective_metric_ : str or callable
    The metric in use, such as "euclidean" for "minkowski" with p=2.
effective_metric_params_ : dict
    Its parameters, with those that were estimated from the training rows.
engine_, engine_reason_ : str
    The engine that answered the last query, and why it was chosen.
recall_ : float or None
    The recall that an approximate search measured on a sample.""",
}

GRAPH_MODES = ("connectivity", "distance")


@dataclass_transform(eq_default=False)
def declared(cls: Class) -> Class:
    """Make a class's fields its parameters, and expand lines like `{search}` in its docstring."""
    lines = (cls.__doc__ or "").splitlines()
    for place, line in enumerate(lines):
        if line.strip().startswith("{") and (part := _PARTS.get(line.strip(" {}"))):
            lines[place] = indent(part, line[: line.index("{")])
    cls.__doc__ = "\n".join(lines)
    dataclass(cls, eq=False, repr=False)
    return cls


def forwarded(path: str) -> Any:
    """An attribute that is read from the fitted model, so that a new model replaces them all."""
    return property(attrgetter(path), doc="")


@dataclass(eq=False, repr=False, kw_only=True)
class SearchParameters:
    """The parameters of the search, which `{search}` documents."""

    algorithm: str = "auto"
    leaf_size: int = 30
    p: float | None = 2
    metric: Any = "minkowski"
    metric_params: dict[str, Any] | None = None
    n_jobs: int | None = None
    recall: float = 0.95
    device: str = "cpu"


def settings_of(estimator: Any) -> Settings:
    """The estimator's `Settings`, after checking the parameters that need no data to check."""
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
    check_device_name(estimator.device)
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
