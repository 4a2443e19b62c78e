"""Regressors: the weighted mean of the nearest rows' values."""

from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np

from nearkin.core.errors import warn
from nearkin.estimators.base import unless_precomputed
from nearkin.estimators.lazy import lazy_for_dask
from nearkin.estimators.parameters import declared
from nearkin.estimators.supervised import NearestVoting, RadiusVoting, ScoresR2, Voting
from nearkin.plain.queries import VotingRows
from nearkin.vote.tally import Weights
from nearkin.vote.targets import read_values


class _Regressor(ScoresR2, Voting):
    """The methods that the k-nearest and the radius regressor share."""

    @unless_precomputed
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows, given as to `fit`. The answers are then those of one `fit` on them all."""
        return self._add(X, y, sample_weight)

    @lazy_for_dask
    def predict(self, X: Any) -> np.ndarray:
        """The weighted mean of each query's neighbours, with a column per output if `y` had.

        `X=None` means the training rows, each without itself.
        """
        return self._estimates(self._voting_rows(X))[0]

    def _read_targets(self, y: Any, n_rows: int) -> np.ndarray:
        return read_values(y, n_rows)


@declared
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

    n_neighbors: int = 5
    _: KW_ONLY
    weights: Weights = "uniform"


@declared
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

    radius: float = 1.0
    _: KW_ONLY
    weights: Weights = "uniform"

    def _estimates(self, voting: VotingRows) -> list[np.ndarray]:
        (means,), alone = voting.tally()
        if alone.any():
            means[alone] = np.nan
            warn(f"Some queries have no training row within {self.radius}, so they get NaN.")
        return [means]
