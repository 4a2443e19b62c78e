"""A metric by name, with its parameters checked and anything left open estimated from the rows."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from scipy.sparse import issparse

from nearkin.core.errors import InputError, warn
from nearkin.search.checks import checked_rows

ValueCounts = tuple[np.ndarray, np.ndarray]  # distinct values, ascending, and their counts

GOWER_COLUMNS = ("absolute", "squared", "mismatch")
SPARSE_METRICS = ("cosine", "euclidean", "jaccard", "manhattan")
BOOLEAN_SCIPY_METRICS = ("dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
SCIPY_METRICS = ("braycurtis", "canberra", "jensenshannon", *BOOLEAN_SCIPY_METRICS)

_POLE = np.pi / 2 + 1e-6  # with room for rounding to float32
_POWERS = {"manhattan": 1.0, "euclidean": 2.0, "chebyshev": np.inf}
_ALIASES = {
    "cityblock": "manhattan",
    "infinity": "chebyshev",
    "l1": "manhattan",
    "l2": "euclidean",
    "p": "minkowski",
    "sokalmichener": "rogerstanimoto",
}
_PARAMETERS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys([*_POWERS, "sqeuclidean", *SCIPY_METRICS], ("w",)),
    **dict.fromkeys(["correlation", "cosine", "haversine", "jaccard"], ()),
    **dict.fromkeys(["nan_euclidean", "precomputed"], ()),
    "gower": ("columns", "weights", "missing", "ranges", "typical"),
    "hamming": ("w", "normalize"),
    "mahalanobis": ("VI", "V"),
    "minkowski": ("p", "w"),
    "seuclidean": ("V",),
}
METRICS = tuple(sorted([*_PARAMETERS, *_ALIASES]))


@dataclass(frozen=True, eq=False)
class Metric:
    """`fit_metric(name, any_rows, **params)` gives the same metric again."""

    name: Any  # a canonical name, a function of two rows, or an object with `pairwise`
    params: dict[str, Any]
    width: int
    learned: tuple[str, ...] = ()

    @property
    def allows_gaps(self) -> bool:
        return not isinstance(self.name, str) or self.name in ("gower", "nan_euclidean")

    @property
    def power(self) -> float | None:
        """Minkowski's p, for the metrics of that family."""
        return self.params["p"] if self.name == "minkowski" else _POWERS.get(self.name)


def fit_metric(metric: str | Callable[..., float], X: Any, **params: Any) -> Metric:
    """Check `metric` and its `params` against the rows `X`, and estimate what is not given."""
    X = X if issparse(X) else np.asarray(X)
    if X.ndim != 2 or X.shape[1] == 0:
        raise InputError(f"The rows must be a 2-D table with a column, not of shape {X.shape}.")
    width = X.shape[1]
    if callable(metric) or hasattr(metric, "pairwise"):
        return Metric(metric, params, width)
    name = _ALIASES.get(metric, metric) if isinstance(metric, str) else ""
    if name not in _PARAMETERS:
        raise InputError(f"Unknown metric {metric!r}. Use a function or: {', '.join(METRICS)}.")
    params = {key: value for key, value in params.items() if value is not None}
    if name != "minkowski":
        params.pop("p", None)  # scikit-learn's estimators always carry one
    if unknown := sorted(set(params) - set(_PARAMETERS[name])):
        takes = ", ".join(_PARAMETERS[name]) or "none"
        raise InputError(f"The {name} metric has no parameter {unknown[0]!r}; it takes {takes}.")
    if name == "minkowski":
        name = _name_for_power(params)
    if issparse(X) and name not in (*SPARSE_METRICS, "precomputed"):
        raise InputError(
            f"The {name} metric needs dense rows. Sparse ones take {', '.join(SPARSE_METRICS)}."
        )
    if name == "haversine" and width != 2:
        raise InputError(f"Haversine needs 2 columns, latitude and longitude, not {width}.")
    if name == "haversine" and (np.abs(X[:, 0].astype(np.float64)) > _POLE).any():
        warn(
            "Haversine takes latitude and then longitude in radians, but some latitudes are beyond "
            "π/2. If they are in degrees, convert them with numpy.radians."
        )
    if "w" in params:
        params["w"] = _weights(params["w"], "w", width)
    estimate = {"gower": _fit_gower, "mahalanobis": _fit_precision, "seuclidean": _fit_variance}
    learned = estimate[name](X, params) if name in estimate else ()
    return Metric(name, params, width, learned)


def _name_for_power(params: dict[str, Any]) -> str:
    p = params.pop("p", 2)
    if not isinstance(p, Real) or not float(p) > 0:
        raise InputError(f"Minkowski's p must be a number above 0, or infinity, not {p!r}.")
    for name, power in _POWERS.items():
        if p == power:
            return name
    params["p"] = float(p)
    return "minkowski"


def _per_column(values: Any, name: str, width: int) -> np.ndarray:
    array = np.array(values, dtype=np.float64)
    array = np.full(width, array) if array.ndim == 0 else array
    if array.shape != (width,):
        raise InputError(f"{name} needs one value for each of {width} columns, not {array.shape}.")
    if not (np.isfinite(array) & (array >= 0)).all():
        raise InputError(f"Every value of {name} must be finite and at least 0.")
    return array


def _weights(values: Any, name: str, width: int) -> np.ndarray:
    weights = _per_column(values, name, width)
    if not weights.any():
        raise InputError(f"At least one value of {name} must be above 0.")
    return weights


def _fit_variance(X: np.ndarray, params: dict[str, Any]) -> tuple[str, ...]:
    learned = () if "V" in params else ("V",)
    if learned:
        rows = checked_rows(X, allow_gaps=False).astype(np.float64)
        params["V"] = np.var(rows - rows[:1], axis=0, ddof=min(1, len(rows) - 1))
    params["V"] = _per_column(params["V"], "V", X.shape[1])
    return learned


def _fit_precision(X: np.ndarray, params: dict[str, Any]) -> tuple[str, ...]:
    learned = () if params else ("VI",)
    if learned:
        rows = checked_rows(X, allow_gaps=False).astype(np.float64)
        params["V"] = np.atleast_2d(np.cov((rows - rows[:1]).T, ddof=min(1, len(rows) - 1)))
    given = "VI" if "VI" in params else "V"
    matrix = np.array(params[given], dtype=np.float64)
    if matrix.shape != (X.shape[1],) * 2 or not np.isfinite(matrix).all():
        raise InputError(f"{given} must be a finite {X.shape[1]} by {X.shape[1]} matrix.")
    params.clear()
    params["VI"] = matrix if given == "VI" else precision_from(matrix)
    return learned


def precision_from(covariance: np.ndarray) -> np.ndarray:
    """Invert a covariance, ignoring directions with no variance whatever the columns' units."""
    spread = np.sqrt(np.abs(np.diag(covariance)))
    units = np.outer(*[np.where(spread > 0, spread, 1)] * 2)
    return np.linalg.pinv(covariance / units, rtol=1e-12, hermitian=True) / units


def _fit_gower(X: np.ndarray, params: dict[str, Any]) -> tuple[str, ...]:
    width = X.shape[1]
    kinds = params["columns"] = [str(kind) for kind in params.get("columns", ["absolute"] * width)]
    if len(kinds) != width or not set(kinds) <= set(GOWER_COLUMNS):
        raise InputError(
            f"columns needs one of {', '.join(GOWER_COLUMNS)} for each of {width} columns."
        )
    if params.setdefault("missing", "typical") not in ("typical", "skip"):
        raise InputError(f"missing must be 'typical' or 'skip', not {params['missing']!r}.")
    params["weights"] = _weights(params.get("weights", 1), "weights", width)
    wanted = ("ranges", "typical") if params["missing"] == "typical" else ("ranges",)
    learned = tuple(name for name in wanted if name not in params)
    if learned:
        columns = checked_rows(X, allow_gaps=True).T.copy()
        counted = list(map(value_counts, columns))
    if "ranges" in learned:
        params["ranges"] = list(map(_range, counted, kinds))
        if np.inf in params["ranges"]:
            raise InputError(
                f"The values in column {params['ranges'].index(np.inf)} lie too far apart to "
                "subtract. If the largest or the least stands for no data, leave it empty."
            )
    params["ranges"] = _per_column(params["ranges"], "ranges", width)
    if "typical" in learned:
        params["typical"] = list(map(typical_distance, counted, kinds, params["ranges"]))
    if "typical" in params:
        params["typical"] = _per_column(params["typical"], "typical", width)
    return learned


def value_counts(column: np.ndarray) -> ValueCounts:
    return np.unique(np.asarray(column[column == column], np.float64), return_counts=True)


def _range(column: ValueCounts, kind: str) -> float:
    if kind == "mismatch":
        return 1.0
    return float(column[0][-1]) - float(column[0][0]) if len(column[0]) else 0.0


def typical_distance(column: ValueCounts, kind: str, span: float) -> float:
    """A Gower column's mean distance between two of its values, drawn at random."""
    values, shares = column[0], column[1] / max(1, column[1].sum())
    if kind == "mismatch":
        return float(shares @ (1 - shares))
    if len(values) < 2 or span == 0:
        return 0.0
    values = (values - values[0]) / span
    if kind == "squared":
        return float(2 * shares @ (values - shares @ values) ** 2)
    below = np.cumsum(shares)[:-1]
    return float(2 * (np.diff(values) * below * (1 - below)).sum())
