"""The whole matrix of distances between two tables."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from nearkin.core.errors import InputError
from nearkin.estimators.lazy import computed
from nearkin.plain.encoding import Encoder, locating
from nearkin.plain.settings import Settings
from nearkin.search import Metric, distance_matrix
from nearkin.search.checks import checked_rows

_ESTIMATED = ("gower", "mahalanobis", "seuclidean")


def pairwise_distances(
    X: Any, Y: Any = None, metric: Any = "euclidean", *, n_jobs: int | None = None, **params: Any
) -> np.ndarray:
    """The distance from each row of `X` to each row of `Y`, in float64.

    Parameters
    ----------
    X : frame, array or sparse matrix of shape (rows, columns)
    Y : the same, optional
        By default `X`. Frames are matched by column name.
    metric : str or callable, default="euclidean"
        A name from docs/metrics.md, or a function of two rows.
    n_jobs : int, optional
        How many threads to use. None is every usable core.
    **params
        The metric's parameters. Ranges and variances that are not given come from `X` and `Y`
        together. Gower's `missing` is "skip" here: it uses the columns that both rows have.

    Returns
    -------
    ndarray of shape (rows of X, rows of Y)

    Examples
    --------
    >>> pairwise_distances([[0, "red"], [4, "red"]], [[1, "blue"]], metric="gower").tolist()
    [[0.625], [0.875]]
    """
    X, Y = computed(X, Y)
    settings = Settings(metric, {"missing": "skip", **params} if metric == "gower" else params)
    encoder = settings.encoder_for(X)
    encoder = encoder if Y is None else encoder.extended(Y, params.get("columns"))
    left = _checked("X", X, encoder, metric)
    right = left if Y is None else _checked("Y", Y, encoder, metric)
    rows = left
    if Y is not None and metric in _ESTIMATED and not (issparse(left) or issparse(right)):
        rows = np.concatenate([left, right])
    fitted = settings.metric_for(encoder, right if issparse(right) else rows)
    return distance_matrix(left, right, fitted, n_jobs)


def _checked(name: str, table: Any, encoder: Encoder, metric: Any) -> Any:
    """The table's encoded rows. A bad cell is refused here, where its table is known."""
    rows = encoder.encode(table, "pairwise_distances")
    try:
        with locating(encoder, table):
            return checked_rows(rows, Metric(metric, {}, encoder.width).allows_gaps)
    except InputError as error:
        raise InputError(f"In {name}: {error}") from None
