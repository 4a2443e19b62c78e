"""Neighbours without a target: searches and graphs."""

from typing import Any, Self

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from nearkin.estimators.base import NeighborsEstimator, unless_precomputed
from nearkin.estimators.docstrings import with_shared_parts
from nearkin.estimators.queries import KNeighborsQueries, RadiusQueries
from nearkin.estimators.settings import check_count


class Unsupervised(NeighborsEstimator):
    """An estimator that remembers rows and no targets."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """Remember a copy of the training rows.

        Parameters
        ----------
        X : frame, array or sparse matrix of shape (rows, columns)
            Under `metric="precomputed"`, the distances between the rows.
        y : ignored
        """
        return self._fit(X)

    @unless_precomputed
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add rows. The answers are then those of one `fit` on all the rows so far.

        Parameters
        ----------
        X, y
            As for `fit`.
        """
        return self._add(X)


@with_shared_parts
class NearestNeighbors(KNeighborsQueries, RadiusQueries, Unsupervised):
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

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        recall: float = 0.95,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.recall = recall


@with_shared_parts
class KNeighborsTransformer(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, KNeighborsQueries, Unsupervised
):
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

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        recall: float = 0.95,
    ) -> None:
        self.mode = mode
        self.n_neighbors = n_neighbors
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.recall = recall

    @property
    def _n_features_out(self) -> int:
        return self.n_samples_fit_

    def transform(self, X: Any) -> Any:
        """The graph from the rows of `X` to their nearest training rows.

        Parameters
        ----------
        X : table

        Returns
        -------
        CSR matrix of shape (rows of X, training rows)
        """
        edges = check_count(self.n_neighbors) + (self.mode == "distance")
        return self.kneighbors_graph(X, edges, self.mode)
