"""Awkward tables, and the check that a search of them agrees with the plain reference."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from nearkin.search import Index, LeaveOut, fit_metric

import naive

SHAPES = {
    "normal": lambda rng, size: rng.normal(size=size),
    "float32": lambda rng, size: rng.normal(1e4, 1, size).astype(np.float32),
    "bytes": lambda rng, size: rng.integers(256, size=size, dtype=np.uint8),
    "grid": lambda rng, size: rng.integers(3, size=size),
    "binary": lambda rng, size: rng.random(size) < 0.3,
    "offset": lambda rng, size: 1e15 + rng.integers(50, size=size),
    "tiny": lambda rng, size: rng.normal(size=size) * 1e-120,
    "huge": lambda rng, size: rng.normal(size=size) * 1e120,
    "heavy": lambda rng, size: rng.standard_cauchy(size) ** 3,
    "units": lambda rng, size: rng.normal(size=size) * 10.0 ** rng.integers(-8, 8, size[1]),
    "clusters": lambda rng, size: rng.normal(size=size) + 1e7 * rng.integers(2, size=(size[0], 1)),
    "duplicates": lambda rng, size: rng.normal(size=(40, size[1]))[
        rng.geometric(0.3, size[0]) % 40
    ],
}
METRICS = [
    *("euclidean", "sqeuclidean", "manhattan", "chebyshev", "minkowski", "seuclidean"),
    *("cosine", "correlation", "hamming", "jaccard", "nan_euclidean", "gower"),
]


def case(metric, seed, shape=None):
    """Training rows, queries and the metric's parameters."""
    rng = np.random.default_rng(seed)
    count, width = int(rng.choice([1, 7, 70, 300, 700])), int(rng.choice([1, 2, 3, 9, 33, 70]))
    table = SHAPES[shape or rng.choice(list(SHAPES))](rng, (count + 15, width))
    weights = rng.integers(4, size=width) + np.eye(width)[0]
    params = {}
    if metric in ("euclidean", "manhattan", "chebyshev", "minkowski", "hamming") and seed % 2:
        params["w"] = weights
    if metric == "minkowski":
        params["p"] = float(rng.choice([0.3, 0.5, 1.5, 3, 4, 7.5, 11, 12, 30, 100]))
    if metric == "hamming":
        params["normalize"] = bool(rng.integers(2))
    if metric == "gower":
        kinds = ["absolute", "mismatch", "squared"][: rng.integers(1, 4)]
        missing = str(rng.choice(["typical", "skip"]))
        params = {"columns": list(rng.choice(kinds, width)), "weights": weights, "missing": missing}
    if metric in ("gower", "nan_euclidean"):
        table = np.where(rng.random(table.shape) < rng.choice([0, 0.02, 0.4]), np.nan, table)
    return table[:count], table[count - min(count, 4) :], params


def tolerance(metric):
    """Between nearly parallel rows, both sides lose digits in scaling the rows to length 1."""
    return (
        1e-7 if metric in ("cosine", "correlation") else 1e-9 if metric == "mahalanobis" else 1e-12
    )


def joined(batches, n_rows):
    """Batches as a (queries, rows) matrix of distances, NaN where a row was not found."""
    parts = []
    for batch in batches:
        found = batch.listed()
        assert len(found.ids) == batch.sizes.sum()
        assert (np.diff(found.distances)[np.diff(found.owners) == 0] >= 0).all()
        part = np.full((len(found.offsets) - 1, n_rows), np.nan)
        part[found.owners, found.ids] = found.distances
        assert (~np.isnan(part)).sum() == len(found.ids)
        parts.append(part)
    return np.concatenate(parts)


def check_search(X, Q, name, params, seed, convert=lambda rows: rows, **settings):
    rng = np.random.default_rng(seed)
    metric = fit_metric(name, convert(X), **params)
    index = Index(convert(X), metric, **settings)
    truth = naive.distances(Q, X, metric.name, **metric.params)
    Q, k, leave_out = convert(Q), int(min(len(X), rng.choice([1, 2, 5, 40, 150]))), None
    if len(X) > 2 * k + 10 and rng.integers(2):
        leave_out = LeaveOut(rng.permutation(len(X)) % 9, rng.integers(10, size=len(truth)))
        truth[leave_out.query_groups[:, None] == leave_out.row_groups] = np.nan

    distances, rows = index.nearest(Q, k, leave_out)
    assert_allclose(distances, naive.nearest(truth, k)[0], rtol=tolerance(name))
    assert_allclose(distances, np.take_along_axis(truth, rows, axis=1), rtol=tolerance(name))

    # Against all of the index's own distances, nothing is left to rounding.
    own = joined(index.within(Q, np.inf, leave_out), len(X))
    assert_allclose(own, np.where(np.isinf(truth), np.nan, truth), rtol=tolerance(name))
    own = np.where(np.isinf(truth), np.inf, own)
    assert_array_equal(rows, naive.nearest(own, k)[1])
    found = joined(index.neighborhoods(Q, k, leave_out), len(X))
    assert_array_equal(~np.isnan(found), naive.places(own, k) > 0)
    radii = np.nan_to_num(distances[:, -1], posinf=1.0)
    found = joined(index.within(Q, radii, leave_out), len(X))
    assert_array_equal(~np.isnan(found), own <= radii[:, None])
    return index
