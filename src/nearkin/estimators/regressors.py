"""Regressors: the weighted mean of the nearest rows' values."""

import warnings
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from nearkin.estimators.base import Indexed, unless_precomputed
from nearkin.estimators.docstrings import with_shared_parts
from nearkin.estimators.lazy import lazy_for_dask
from nearkin.estimators.supervised import NearestVoting, RadiusVoting, Rule, Voting
from nearkin.estimators.targets import read_values
from nearkin.search import Neighborhoods
from nearkin.vote.tally import MeanVote, Weights


class _Regressor(RegressorMixin, Voting):
    @unless_precomputed
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows. The answers are then those of one `fit` on all the rows so far.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.
        """
        return self._add(X, y, sample_weight)

    @lazy_for_dask
    def predict(self, X: Any) -> np.ndarray:
        """The weighted mean of each query's neighbours.

        Parameters
        ----------
        X : table or None
            The queries. None stands for the training rows, each without itself.

        Returns
        -------
        ndarray of shape (queries,) or (queries, outputs), as `y` was
        """
        return self._predictions(*self._poll(X))

    def _read_targets(self, y: Any, n_rows: int) -> np.ndarray:
        return read_values(y, n_rows)

    def _prepare(self, indexed: Indexed) -> None:
        self._votes = [MeanVote(indexed.targets, indexed.weights, self.n_jobs)]

    def _predictions(self, batches: Iterable[Neighborhoods], count: int, rule: Rule) -> np.ndarray:
        (vote,) = self._votes
        means = np.empty(count if vote.flat else (count, len(vote.prior)))
        for found in batches:
            means[found.queries] = self._means(vote, found, rule)
        return means

    def _estimate(
        self, batches: Iterable[Neighborhoods], count: int, rule: Rule, output: int
    ) -> np.ndarray:
        means = self._predictions(batches, count, rule)
        return means if means.ndim == 1 else means[:, output]

    def _means(self, vote: MeanVote, found: Neighborhoods, rule: Rule) -> np.ndarray:
        return vote.means(found, *rule)


@with_shared_parts
class KNeighborsRegressor(_Regressor, NearestVoting):
    """Predict the weighted mean of the k nearest training rows.

    Parameters
    ----------
    {n_neighbors}
    {weights}
    {search}

    Attributes
    ----------
    {fitted}

    Examples
    --------
    Two rows tie for the one place, so they share it.

    >>> KNeighborsRegressor(1).fit([[-1], [1]], [0, 10]).predict([[0]]).tolist()
    [5.0]
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        recall: float = 0.95,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.recall = recall


@with_shared_parts
class RadiusNeighborsRegressor(_Regressor, RadiusVoting):
    """Predict the weighted mean of the training rows within a radius; NaN if there is none.

    Parameters
    ----------
    {radius}
    {weights}
    {search}

    Attributes
    ----------
    {fitted}

    Examples
    --------
    >>> RadiusNeighborsRegressor(2).fit([[0], [1], [5]], [1, 2, 9]).predict([[0]]).tolist()
    [1.5]
    """

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        recall: float = 0.95,
    ) -> None:
        self.radius = radius
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.recall = recall

    def _means(self, vote: MeanVote, found: Neighborhoods, rule: Rule) -> np.ndarray:
        means, alone = vote.means(found, *rule), np.diff(found.offsets) == 0
        if alone.any():
            means[alone] = np.nan
            warnings.warn(
                f"Some queries have no training row within {self.radius}, so they get NaN.",
                UserWarning,
                stacklevel=4,
            )
        return means
