"""Declare an estimator: its parameters, its attributes, and the docs that several share."""

from dataclasses import dataclass
from operator import attrgetter
from textwrap import indent
from typing import Any, TypeVar, dataclass_transform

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
    The share of the true neighbours that `algorithm="approximate"` must find.""",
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


@dataclass_transform(eq_default=False)
def declared(cls: Class) -> Class:
    """Make the fields its parameters, and fill in the lines such as `{search}` of its docstring."""
    lines = (cls.__doc__ or "").splitlines()
    for place, line in enumerate(lines):
        if line.strip().startswith("{") and (part := _PARTS.get(line.strip(" {}"))):
            lines[place] = indent(part, line[: line.index("{")])
    cls.__doc__ = "\n".join(lines)
    dataclass(cls, eq=False, repr=False)
    return cls


def forwarded(path: str) -> Any:
    """An attribute that is read from the fitted model, so that replacing that replaces them all."""
    return property(attrgetter(path), doc="")


@dataclass(eq=False, repr=False, kw_only=True)
class SearchParameters:
    """Those that `{search}` describes."""

    algorithm: str = "auto"
    leaf_size: int = 30
    p: float | None = 2
    metric: Any = "minkowski"
    metric_params: dict[str, Any] | None = None
    n_jobs: int | None = None
    recall: float = 0.95
