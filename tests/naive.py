"""Plain NumPy references. Nothing here comes from nearkin."""

import numpy as np

TIE = 1e-11


def distances(Q, X, metric="euclidean", **params):
    """The (queries, rows) matrix, in float64, from differences."""
    Q, X = np.asarray(Q, float), np.asarray(X, float)
    with np.errstate(all="ignore"):
        return np.array([_METRICS[metric](q, X, **params) for q in Q]).reshape(len(Q), len(X))


def _minkowski(q, X, p=2, w=1.0):
    differences = np.abs(X - q) * (np.sign(w) if p == np.inf else np.power(w, 1 / p))
    largest = differences.max(axis=1)
    if p == np.inf:
        return largest
    shift = np.ldexp(1.0, np.frexp(largest)[1])  # a power of two, so whole numbers stay exact
    return shift * ((differences / shift[:, None]) ** p).sum(axis=1) ** (1 / p)


def _unit(rows):
    rows = np.nan_to_num(rows / np.abs(rows).max(axis=-1, keepdims=True))
    return np.nan_to_num(rows / np.linalg.norm(rows, axis=-1, keepdims=True))


def _cosine(q, X):
    half_square = ((_unit(X) - _unit(q)) ** 2).sum(axis=1) / 2
    return np.where(
        X.any(axis=1) & q.any(),
        np.where(half_square <= 8 * np.finfo(float).eps, 0, half_square),
        1.0,
    )


def _correlation(q, X):
    q, X = q - q[0], X - X[:, :1]
    return _cosine(q - q.mean(), X - X.mean(axis=1, keepdims=True))


def _hamming(q, X, w=1.0, normalize=True):
    w = np.broadcast_to(w, q.shape)
    return ((q != X) * w).sum(axis=1) / (w.sum() if normalize else 1)


def _jaccard(q, X):
    return np.nan_to_num(((X != 0) ^ (q != 0)).sum(axis=1) / ((X != 0) | (q != 0)).sum(axis=1))


def _nan_euclidean(q, X):
    known = (~np.isnan(X - q)).sum(axis=1)
    plain = _minkowski(0, np.nan_to_num(X - q))
    return np.where(known > 0, plain * np.sqrt(len(q) / known), np.inf)


def _haversine(q, X):
    across = np.cos(q[0]) * np.cos(X[:, 0]) * np.sin((X[:, 1] - q[1]) / 2) ** 2
    return 2 * np.arcsin(np.sqrt((np.sin((X[:, 0] - q[0]) / 2) ** 2 + across).clip(0, 1)))


def _column_distances(differences, kinds, ranges):
    scaled = differences / np.where(ranges > 0, ranges, np.inf)
    return np.where(
        kinds == "mismatch", np.sign(differences), scaled ** np.where(kinds == "squared", 2, 1)
    )


def gower_scales(X, columns=None, ranges=None):
    """Each column's range, and the mean distance between two of its known values."""
    kinds = np.array(columns or ["absolute"] * X.shape[1])
    known = [column[~np.isnan(column)] for column in np.asarray(X, float).T]
    if ranges is None:
        ranges = [np.ptp(values) if len(values) else 0.0 for values in known]
    ranges = np.broadcast_to(np.asarray(ranges, float), len(kinds))
    typical = [
        _column_distances(np.abs(values - values[:, None]), kind, span).mean() if len(values) else 0
        for values, kind, span in zip(known, kinds, ranges, strict=True)
    ]
    return {"ranges": ranges, "typical": np.array(typical)}


def _gower(q, X, columns=None, weights=1.0, missing="typical", ranges=None, typical=None):
    if ranges is None or (typical is None and missing == "typical"):
        ranges, typical = gower_scales(X, columns, ranges).values()
    kinds = np.array(columns or ["absolute"] * len(q))
    parts = _column_distances(np.abs(X - q), kinds, np.asarray(ranges, float))
    shared = (~np.isnan(parts) * weights).sum(axis=1)
    if missing == "typical":
        parts = np.where(np.isnan(X) & ~np.isnan(q), typical, parts)
    mean = np.nansum(parts * weights, axis=1) / (~np.isnan(parts) * weights).sum(axis=1)
    return np.where(shared > 0, mean, np.inf)


_METRICS = {
    "chebyshev": lambda q, X, w=1.0: _minkowski(q, X, np.inf, w),
    "correlation": _correlation,
    "cosine": _cosine,
    "euclidean": lambda q, X, w=1.0: _minkowski(q, X, 2, w),
    "gower": _gower,
    "hamming": _hamming,
    "haversine": _haversine,
    "jaccard": _jaccard,
    "mahalanobis": lambda q, X, VI: np.sqrt(np.einsum("ri,ij,rj->r", X - q, VI, X - q).clip(0)),
    "manhattan": lambda q, X, w=1.0: _minkowski(q, X, 1, w),
    "minkowski": _minkowski,
    "nan_euclidean": _nan_euclidean,
    "seuclidean": lambda q, X, V: _minkowski(q, X, 2, 1 / np.where(V > 0, V, np.inf)),
    "sqeuclidean": lambda q, X, w=1.0: ((X - q) ** 2 * w).sum(axis=1),
}


def nearest(matrix, k):
    """Each query's k nearest distances and rows, by distance then row."""
    rows = np.argsort(matrix, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(matrix, rows, axis=1), rows


def places(matrix, k):
    """How much of one of the k places each row holds: rows tied with the k-th share the rest."""
    kth = np.sort(matrix, axis=1)[:, k - 1 : k]
    finite = np.isfinite(matrix)
    with np.errstate(invalid="ignore"):
        tied = finite & np.isfinite(kth) & (np.abs(matrix - kth) <= TIE * kth)
    inside = finite & ~tied & (matrix < kth)
    left = (k - inside.sum(axis=1, keepdims=True)) / tied.sum(axis=1, keepdims=True).clip(1)
    return inside + tied * left


def shares(matrix, k, weights="uniform", row_weights=1.0):
    """Each row's share of each query's vote; all zero for a query with no neighbour."""
    votes = places(matrix, k)
    if weights != "uniform":
        closest = matrix.min(axis=1, keepdims=True)
        with np.errstate(all="ignore"):
            closeness = (
                np.nan_to_num(closest / matrix) ** {"distance": 1, "distance_squared": 2}[weights]
            )
        votes = np.where(closest == 0, matrix == 0, votes * closeness)
    votes = votes * row_weights
    return votes / votes.sum(axis=1, keepdims=True).clip(1e-300)


def winsorised_scale(values):
    """The median and the spread of a column of 20 values or more, none cut off by a wide gap."""
    known = np.sort(values[~np.isnan(values)])
    cut = int(np.ceil(0.005 * len(known)))
    return known[len(known) // 2], known.clip(known[cut], known[-1 - cut]).std()


def table_distances(queries, rows, categories=(), block=(), power=1, unit=1, linear_up_to=4):
    """The default distance of docs/metrics.md. The columns in `block` are one input column."""
    scales = [winsorised_scale(column) for column in rows.T]
    total = weight = 0
    for column, (centre, spread) in enumerate(scales):

        def score(values, centre=centre, spread=spread):
            z = (values - centre) / spread
            return z if linear_up_to is None else linear_up_to * np.arcsinh(z / linear_up_to)

        def terms(first, second, column=column):
            if column in categories:
                return first[:, None] != second
            return np.abs((score(first)[:, None] - score(second)) / unit) ** power

        asked, stored = queries[:, column], rows[:, column]
        known = stored[~np.isnan(stored)]
        own = np.where(np.isnan(stored), terms(known, known).mean(), terms(asked, stored))
        share = spread**power / sum(scales[p][1] ** power for p in block) if column in block else 1
        counted = share * ~np.isnan(asked)[:, None]
        total, weight = total + counted * np.nan_to_num(own), weight + counted
    return total / weight
