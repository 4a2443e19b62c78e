"""Listing neighbours, by count and by radius, as arrays and as graphs."""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import get_config

from nearkin.core.errors import InputError, check_count
from nearkin.estimators.base import NeighborsEstimator
from nearkin.estimators.parameters import check_mode, check_radius


class KNeighborsQueries(NeighborsEstimator):
    """An estimator with `kneighbors` and `kneighbors_graph`."""

    n_neighbors: int

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Find each query's nearest training rows, in order of distance and then row number.

        Parameters
        ----------
        X : table, optional
            The queries. By default they are the training rows, each without itself.
        n_neighbors : int, optional
            How many to find, if not the estimator's own number.
        return_distance : bool, default=True

        Returns
        -------
        distances : ndarray of shape (queries, n_neighbors)
            Only if `return_distance` is true.
        rows : ndarray of shape (queries, n_neighbors)
            Positions in the training table.
        """
        distances, rows = self._queries(X).nearest(self._k(n_neighbors))
        return (distances, rows) if return_distance else rows

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """`kneighbors` as a CSR graph of queries by training rows.

        An edge holds 1 if `mode` is "connectivity", and its length if it is "distance".
        """
        check_mode(mode)
        queries = self._queries(X)
        distances, rows = queries.nearest(self._k(n_neighbors))
        offsets = np.arange(len(rows) + 1) * rows.shape[1]
        return graph_of(distances.ravel(), rows.ravel(), offsets, len(queries.model.training), mode)

    def _k(self, n_neighbors: int | None) -> int:
        return check_count(self.n_neighbors if n_neighbors is None else n_neighbors)


class RadiusQueries(NeighborsEstimator):
    """An estimator with `radius_neighbors` and `radius_neighbors_graph`."""

    radius: float

    def radius_neighbors(
        self,
        X: Any = None,
        radius: float | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Find the training rows within a radius of each query, its boundary included.

        Parameters
        ----------
        X : table, optional
            The queries. By default they are the training rows, each without itself.
        radius : float or array of one per query, optional
            If not the estimator's own radius.
        return_distance : bool, default=True
        sort_results : bool, default=False
            Order each query's neighbours by distance, and not by row number.

        Returns
        -------
        distances : ndarray of ndarrays, one per query
            Only if `return_distance` is true.
        rows : ndarray of ndarrays, one per query
            Positions in the training table.
        """
        if sort_results and not return_distance and not self._latest.encoder.precomputed:
            raise InputError("sort_results=True goes with return_distance=True.")
        distances, rows = listed(self.radius_neighbors_graph(X, radius, "distance", sort_results))
        return (distances, rows) if return_distance else rows

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: float | None = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """`radius_neighbors` as a CSR graph, whose edges hold 1 or, by `mode`, their "distance"."""
        check_mode(mode)
        queries, radius = self._queries(X), self.radius if radius is None else radius
        reach = np.asarray(radius, np.float64) if np.ndim(radius) else check_radius(radius)
        batches = [found.listed() for found in queries.within(reach)]
        distances = np.concatenate([np.empty(0), *(found.distances for found in batches)])
        rows = np.concatenate([np.empty(0, np.int64), *(found.ids for found in batches)])
        offsets = np.concatenate([[0], *(np.diff(found.offsets) for found in batches)]).cumsum()
        model = queries.model
        graph = graph_of(distances, model.numbered(rows), offsets, len(model.training), mode)
        if not sort_results:
            graph.sort_indices()
        return graph


def graph_of(
    distances: np.ndarray, rows: np.ndarray, offsets: np.ndarray, width: int, mode: str
) -> Any:
    """Ragged neighbours as a CSR graph, of the class that scikit-learn is set to return."""
    as_array = get_config().get("sparse_interface") == "sparray"  # a setting since 1.9
    edges = distances if mode == "distance" else np.ones(len(rows))
    # The matrix class narrows the indices to 32 bits where it can, which many consumers require.
    graph = sparse.csr_matrix((edges, rows, offsets), shape=(len(offsets) - 1, width))
    return sparse.csr_array(graph) if as_array else graph


def listed(graph: Any) -> tuple[np.ndarray, ...]:
    """A graph's distances and rows, as object arrays that hold an array for each query."""
    bounds = list(pairwise(graph.indptr.tolist()))
    return tuple(
        np.fromiter((values[start:stop] for start, stop in bounds), object, len(bounds))
        for values in (graph.data, graph.indices.astype(np.int64))
    )
