"""Neighbours without a target: `NearestNeighbors`, and the graph transformers and functions."""

from dataclasses import KW_ONLY
from typing import Any, Self

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from nearkin.core.errors import InputError, check_count
from nearkin.estimators.base import NeighborsEstimator, unless_precomputed
from nearkin.estimators.parameters import SearchParameters, declared
from nearkin.estimators.queries import KNeighborsQueries, RadiusQueries
from nearkin.plain.queries import Queries
from nearkin.plain.settings import identity


class Unsupervised(NeighborsEstimator):
    """An estimator that remembers rows and no targets."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """Remember a copy of the rows: a frame, an array or a sparse matrix. `y` is ignored.

        Under `metric="precomputed"`, `X` holds the distances between the rows.
        """
        self.model_ = self._fitted(X)
        return self

    @unless_precomputed
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add rows, given as to `fit`. The answers are then those of one `fit` on them all."""
        return self._add(X)


@declared
class NearestNeighbors(SearchParameters, KNeighborsQueries, RadiusQueries, Unsupervised):
    """Find the nearest training rows, by count or by radius.

    Parameters
    ----------
    n_neighbors : int, default=5
        How many rows `kneighbors` finds.
    {radius}
    {search}

    Attributes
    ----------
    {fitted}

    Examples
    --------
    >>> distances, rows = NearestNeighbors(n_neighbors=2).fit([[0], [4], [5]]).kneighbors([[3]])
    >>> distances.tolist(), rows.tolist()
    ([[1.0, 2.0]], [[1, 2]])
    """

    _: KW_ONLY
    n_neighbors: int = 5
    radius: float = 1.0


class _GraphTransformer(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, SearchParameters, Unsupervised
):
    """The base of the transformers, whose output has a column for each training row."""

    @property
    def _n_features_out(self) -> int:
        return self.n_samples_fit_


@declared
class KNeighborsTransformer(_GraphTransformer, KNeighborsQueries):
    """Turn rows into a graph of their nearest training rows, for `metric="precomputed"`.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
        Whether an edge holds its length or 1.
    n_neighbors : int, default=5
        How many edges each row has. With `mode="distance"` it has one more, because a training
        row is its own nearest.
    {search}

    Attributes
    ----------
    {fitted}

    Examples
    --------
    >>> KNeighborsTransformer(n_neighbors=1).fit_transform([[0], [4], [5]]).toarray().tolist()
    [[0.0, 4.0, 0.0], [0.0, 0.0, 1.0], [0.0, 1.0, 0.0]]
    """

    _: KW_ONLY
    mode: str = "distance"
    n_neighbors: int = 5

    def transform(self, X: Any) -> Any:
        """The CSR graph from the rows of `X` to their nearest training rows."""
        edges = check_count(self.n_neighbors) + (self.mode == "distance")
        return self.kneighbors_graph(X, edges, self.mode)


@declared
class RadiusNeighborsTransformer(_GraphTransformer, RadiusQueries):
    """Turn rows into a graph of the training rows within a radius, for `metric="precomputed"`.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
        Whether an edge holds its length or 1.
    {radius}
    {search}

    Attributes
    ----------
    {fitted}

    Examples
    --------
    >>> RadiusNeighborsTransformer(radius=2).fit([[0], [4], [5]]).transform([[3]]).toarray()
    array([[0., 1., 2.]])
    """

    _: KW_ONLY
    mode: str = "distance"
    radius: float = 1.0

    def transform(self, X: Any) -> Any:
        """The CSR graph from the rows of `X` to the training rows in the radius, nearest first."""
        return self.radius_neighbors_graph(X, mode=self.mode, sort_results=True)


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
    device: str = "cpu",
) -> Any:
    """The graph from each row to its nearest rows, in order of distance and then row number.

    Parameters
    ----------
    X : frame, array or sparse matrix, or an estimator fitted under the same metric
    n_neighbors : int
    mode : {"connectivity", "distance"}, default="connectivity"
        Whether an edge holds 1 or its length.
    metric, p, metric_params, n_jobs, device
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
    fitted = _fitted(
        X, KNeighborsQueries, n_jobs, device, metric=metric, p=p, metric_params=metric_params
    )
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
    device: str = "cpu",
) -> Any:
    """The CSR graph from each row to the rows within `radius`, its boundary included.

    The other parameters are those of `kneighbors_graph`.

    Examples
    --------
    >>> radius_neighbors_graph([[0], [4], [5]], 1).toarray().tolist()
    [[0.0, 0.0, 0.0], [0.0, 0.0, 1.0], [0.0, 1.0, 0.0]]
    """
    fitted = _fitted(
        X, RadiusQueries, n_jobs, device, metric=metric, p=p, metric_params=metric_params
    )
    return fitted.radius_neighbors_graph(_own_rows(fitted, include_self, mode), radius, mode)


def _fitted(X: Any, kind: type, n_jobs: int | None, device: str, **metric: Any) -> Any:
    if not isinstance(X, kind):
        return NearestNeighbors(n_jobs=n_jobs, device=device, **metric).fit(X)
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
