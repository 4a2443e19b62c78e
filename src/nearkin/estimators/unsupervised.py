"""Neighbours without a target: searches and graphs."""

from dataclasses import KW_ONLY
from typing import Any, Self

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from nearkin.core.errors import check_count
from nearkin.estimators.base import NeighborsEstimator, unless_precomputed
from nearkin.estimators.declaring import SearchParameters, declared
from nearkin.estimators.queries import KNeighborsQueries, RadiusQueries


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
