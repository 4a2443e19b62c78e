"""A table's own graph of neighbours, in one call."""

from typing import Any

from nearkin.core.errors import InputError
from nearkin.estimators.queries import KNeighborsQueries, RadiusQueries
from nearkin.estimators.unsupervised import NearestNeighbors
from nearkin.plain.queries import Queries
from nearkin.plain.settings import identity


def kneighbors_graph(
    X: Any,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float | None = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Any:
    """The graph from each row to its nearest rows, in order of distance and then row number.

    Parameters
    ----------
    X : frame, array or sparse matrix, or an estimator fitted under the same metric
    n_neighbors : int
    mode : {"connectivity", "distance"}, default="connectivity"
        Whether an edge holds 1 or its length.
    metric, p, metric_params, n_jobs
        As for `NearestNeighbors`.
    include_self : bool or "auto", default=False
        Whether a row may be its own neighbour; "auto" is true under `mode="connectivity"`.

    Returns
    -------
    CSR matrix of shape (rows, rows)

    Examples
    --------
    >>> kneighbors_graph([[0], [4], [5]], 1, mode="distance").toarray().tolist()
    [[0.0, 4.0, 0.0], [0.0, 0.0, 1.0], [0.0, 1.0, 0.0]]
    """
    fitted = _fitted(X, KNeighborsQueries, n_jobs, metric=metric, p=p, metric_params=metric_params)
    return fitted.kneighbors_graph(_own_rows(fitted, include_self, mode), n_neighbors, mode)


def radius_neighbors_graph(
    X: Any,
    radius: float,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float | None = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Any:
    """The CSR graph from each row to the rows within `radius`, its boundary included.

    The other parameters are those of `kneighbors_graph`.

    Examples
    --------
    >>> radius_neighbors_graph([[0], [4], [5]], 1).toarray().tolist()
    [[0.0, 0.0, 0.0], [0.0, 0.0, 1.0], [0.0, 1.0, 0.0]]
    """
    fitted = _fitted(X, RadiusQueries, n_jobs, metric=metric, p=p, metric_params=metric_params)
    return fitted.radius_neighbors_graph(_own_rows(fitted, include_self, mode), radius, mode)


def _fitted(X: Any, kind: type, n_jobs: int | None, **metric: Any) -> Any:
    if not isinstance(X, kind):
        return NearestNeighbors(n_jobs=n_jobs, **metric).fit(X)
    for name, value in metric.items():
        own = getattr(X, name)
        if own != value if name == "p" else identity(own) != identity(value):
            raise InputError(f"{name} is {value!r}, but the estimator was given {own!r}.")
    return X


def _own_rows(fitted: Any, include_self: Any, mode: str) -> Queries:
    if include_self not in (True, False, "auto"):
        raise InputError(f"include_self must be True, False or 'auto', not {include_self!r}.")
    included = mode == "connectivity" if include_self == "auto" else include_self
    queries = Queries.of(fitted.model_, None)
    return queries._replace(leave_out=None) if included else queries
