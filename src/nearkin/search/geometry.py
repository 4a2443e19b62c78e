"""How each metric is put on the scan: its exact distance, and the sum that bounds it from below."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from nearkin.core.errors import InputError
from nearkin.core.threads import run_all, spans
from nearkin.kernels.codegen.norms import Gower, Norm
from nearkin.kernels.search import measures
from nearkin.kernels.search.rowwise import multiply_rows
from nearkin.search.metric import GOWER_COLUMNS, Metric

Transform = Callable[[np.ndarray], np.ndarray]

_NEARLY_CHEBYSHEV = 12  # from this p on, the largest difference filters better than a rough power


@dataclass(frozen=True, eq=False)
class Geometry:
    """Within distance R, `sum(term(scale * difference)) <= (factor * R**inner + floor)**outer`."""

    distance: Callable[..., float] | Norm | Gower
    constants: np.ndarray  # what `distance` needs besides the two rows
    terms: dict[str, np.ndarray]  # the columns under each of the scan's terms
    scales: np.ndarray  # a mismatch column's scale is its weight
    outer: float = 1.0
    inner: float = 1.0
    factor: float = 1.0
    floor: float = 0.0
    unit: bool = False  # whether rows are first scaled to length 1
    scale_free: bool = True  # whether scaling all columns by s scales the bound by s
    transform: Transform | None = None
    query_share: Transform | None = None  # for queries with gaps, what `factor` shrinks by
    gap_charges: np.ndarray = field(default_factory=lambda: np.zeros(0))

    def points(self, rows: np.ndarray) -> np.ndarray:
        """Rows as `distance` takes them."""
        if self.transform:
            return self.transform(np.ascontiguousarray(rows, np.float64))
        return rows.view(np.uint8) if rows.dtype == np.bool_ else rows

    def measured(self, points: np.ndarray, queries: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Each query's exact distance to its `rows` of `points`: one list for all, or one each."""
        out = np.empty((len(queries), rows.shape[1]))
        code = measures.measure_address(self.distance, points.dtype)
        table = points.ctypes.data, self.constants.ctypes.data
        measures.measure_all(code, *table, queries, rows, out)
        return out


def geometry_of(metric: Metric) -> Geometry | None:
    """None for the metrics whose distances come from the general path."""
    if metric.power is not None and not metric.params:
        return _unweighted(metric.power, metric.width)
    if metric.power is not None:
        return _minkowski(metric.power, metric.params.get("w", np.ones(metric.width)))
    build = _BUILDERS.get(metric.name) if isinstance(metric.name, str) else None
    return build(metric) if build else None


@lru_cache(16)
def _unweighted(p: float, width: int) -> Geometry:
    """Shared, because making it is a tenth of fitting a small table."""
    return _minkowski(p, np.ones(width))


def _minkowski(p: float, weights: np.ndarray) -> Geometry:
    scales = (weights > 0) * 1.0 if p == np.inf else weights ** (1 / p)
    scaled = bool((scales != 1).any())
    distance, term = {
        1: (Norm(squared=False, rooted=False, scaled=scaled), "absolute"),
        2: (Norm(squared=True, rooted=True, scaled=scaled), "squared"),
        3: (measures.minkowski, "cubed"),
        np.inf: (measures.chebyshev, "largest"),
    }.get(p, (measures.minkowski, "power" if p < _NEARLY_CHEBYSHEV else "largest"))
    terms = {term: np.flatnonzero(weights)}
    return Geometry(distance, np.append(scales, p), terms, scales, 1.0 if term == "largest" else p)


def _euclidean(width: int, **changes: Any) -> Geometry:
    return replace(_unweighted(2.0, width), **changes)


def _sqeuclidean(metric: Metric) -> Geometry:
    geometry = _minkowski(2.0, metric.params.get("w", np.ones(metric.width)))
    distance = Norm(squared=True, rooted=False, scaled="w" in metric.params)
    return replace(geometry, distance=distance, inner=0.5)


def _seuclidean(metric: Metric) -> Geometry:
    """A column with no variance counts for nothing."""
    variances = metric.params["V"]
    geometry = _minkowski(2.0, 1 / np.where(variances > 0, variances, np.inf))
    return replace(geometry, terms={"squared": np.arange(metric.width)})


def _cosine(metric: Metric) -> Geometry:
    """Between unit vectors the distance is half the squared Euclidean. `floor` covers the snap."""
    transform = _centred if metric.name == "correlation" else None
    bound = {"inner": 0.5, "factor": 2**0.5, "floor": 1e-7, "unit": True}
    return _euclidean(metric.width, distance=measures.cosine, transform=transform, **bound)


def _centred(rows: np.ndarray) -> np.ndarray:
    shifted = rows - rows[:, :1]  # so that a constant row comes out exactly zero
    shifted -= shifted.mean(axis=1, keepdims=True)
    return shifted


def _mahalanobis(metric: Metric) -> Geometry:
    precision = (metric.params["VI"] + metric.params["VI"].T) / 2
    units = np.sqrt(np.abs(np.diag(precision)))
    units[units == 0] = 1
    strengths, directions = np.linalg.eigh(precision / np.outer(units, units))
    if strengths[0] < -1e-8 * abs(strengths[-1]):
        raise InputError("VI must be positive semi-definite, as an inverse covariance is.")
    matrix = np.ascontiguousarray(units[:, None] * directions * np.sqrt(strengths.clip(0)))
    return _euclidean(metric.width, transform=_Whitening(matrix))


class _Whitening:
    """Rows are first moved by a middle value of the first rows seen, the training rows, so that a
    large common offset costs no precision."""

    def __init__(self, matrix: np.ndarray) -> None:
        self.matrix = matrix
        self.origin: np.ndarray | None = None

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        if self.origin is None:
            self.origin = np.quantile(rows, 0.5, axis=0, method="lower")
        origin, out = self.origin, np.zeros(rows.shape)
        jobs = spans(len(rows), 1 + (1 << 22) // self.matrix.size)
        run_all(lambda span: multiply_rows(rows[span] - origin, self.matrix, out[span]), jobs)
        return out


def _haversine(metric: Metric) -> Geometry:
    """The chord through the sphere is never longer than the arc."""
    terms = {"squared": np.arange(2, 5)}
    return _euclidean(
        5, distance=measures.haversine, terms=terms, floor=1e-12, transform=_on_sphere
    )


def _on_sphere(rows: np.ndarray) -> np.ndarray:
    latitude, longitude = np.ascontiguousarray(rows.T)
    ring = np.cos(latitude)
    return np.column_stack(
        [rows, ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)]
    )


def _nan_euclidean(metric: Metric) -> Geometry:
    return _euclidean(
        metric.width,
        distance=Norm(squared=True, rooted=True, scaled=False, skips_gaps=True),
        terms={"squared_if_known": np.arange(metric.width)},
        query_share=partial(_known_share, np.full(metric.width, 1 / metric.width), 0.5),
    )


def _known_share(weights: np.ndarray, power: float, queries: np.ndarray) -> np.ndarray:
    return np.einsum("qc,c->q", queries == queries, weights) ** power


def _hamming(metric: Metric) -> Geometry:
    weights = metric.params.get("w", np.ones(metric.width))
    divisor = weights.sum() if metric.params.get("normalize", True) else 1.0
    constants = np.concatenate([weights, np.zeros(4 * metric.width), [divisor]])  # all mismatches
    terms, heaviest = {"mismatch": np.flatnonzero(weights)}, weights.max()
    return Geometry(
        Gower(divided=False, squared=False), constants, terms, weights / heaviest,
        factor=divisor / heaviest, scale_free=False,
    )  # fmt: skip


def _jaccard(metric: Metric) -> Geometry:
    return Geometry(measures.jaccard, np.zeros(1), {}, np.ones(metric.width), scale_free=False)


def _gower(metric: Metric) -> Geometry:
    params = metric.params
    kinds, weights = np.array(params["columns"]), params["weights"]
    squared, mismatch, shares = kinds == "squared", kinds == "mismatch", weights / weights.sum()
    ranges = np.where(params["ranges"] > 0, params["ranges"], np.inf)  # no range, no distance
    ranges[mismatch] = 1
    typical = np.full(metric.width, np.nan) if params["missing"] == "skip" else params["typical"]
    lines = weights, ranges, squared, np.where(mismatch, 0, np.inf), typical
    scales = np.where(squared, np.sqrt(shares), shares) / ranges
    names = ("absolute_if_known", "squared_if_known", "mismatch")
    terms = {
        name: np.flatnonzero((kinds == kind) & (shares > 0))
        for kind, name in zip(GOWER_COLUMNS, names, strict=True)
    }
    outer = 2.0 if len(terms["squared_if_known"]) else 1.0
    return Geometry(
        Gower(divided=bool((ranges != 1).any()), squared=bool(squared.any())),
        np.concatenate([*lines, [weights.sum()]]),
        {name: columns for name, columns in terms.items() if len(columns)},
        scales,
        outer=outer,
        inner=1 / outer,
        scale_free=False,
        query_share=partial(_known_share, shares, 1 / outer),
        gap_charges=shares * np.nan_to_num(typical),
    )


_BUILDERS: dict[str, Callable[[Metric], Geometry]] = {
    "correlation": _cosine,
    "cosine": _cosine,
    "gower": _gower,
    "hamming": _hamming,
    "haversine": _haversine,
    "jaccard": _jaccard,
    "mahalanobis": _mahalanobis,
    "nan_euclidean": _nan_euclidean,
    "seuclidean": _seuclidean,
    "sqeuclidean": _sqeuclidean,
}
