"""A Gaussian model of the features, which gives an additive model for every pattern of gaps.

The regression of one column on those that a row happens to have follows from one covariance
matrix. So a row's other gaps are integrated out, and no guess at them is taken for a fact.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Self

import numpy as np

from nearkin.core.codec import Floats
from nearkin.kernels import imputation as kernels

_ARD_ROUNDS = 4
_FIRST_PENALTY = 10  # in rows
_PENALTIES = 1e-9, 30


@dataclass(frozen=True, eq=False)
class Gaussian:
    """The mean and covariance of some features."""

    mean: Annotated[np.ndarray, Floats("features")]
    covariance: Annotated[np.ndarray, Floats("features", "features")]

    @classmethod
    def fit(cls, features: np.ndarray, rounds: int, ridge_rows: float) -> Self:
        """By expectation maximisation (EM), from rows with gaps. A ridge keeps it invertible."""
        count, width = features.shape
        known = np.maximum((~np.isnan(features)).sum(axis=0), 1)
        mean, ridge = np.nansum(features, axis=0) / known, ridge_rows / count * np.eye(width)
        rows = np.nan_to_num(features - mean)
        unknown = np.diag((rows**2).sum(axis=0) * (count / known - 1))
        model = cls(mean, (rows.T @ rows + unknown) / count + ridge)
        for _ in range(rounds * bool(known.min() < count)):
            rows, unknown = features - model.mean, np.zeros((width, width))
            kernels.complete(model.precision, rows, unknown)
            rows -= (shift := rows.mean(axis=0))
            model = cls(model.mean + shift, (rows.T @ rows + unknown) / count + ridge)
        return model

    @cached_property
    def precision(self) -> np.ndarray:
        return np.linalg.inv(self.covariance)

    def completed(self, features: np.ndarray) -> np.ndarray:
        """The rows less the mean, with its conditional mean in each gap."""
        rows = np.ascontiguousarray(features - self.mean)
        kernels.complete(self.precision, rows, np.empty((0, 0)))
        return rows

    def of(self, features: np.ndarray, noise: np.ndarray) -> "Gaussian":
        """The model of some of the features, seen through noise of these variances."""
        covariance = self.covariance[np.ix_(features, features)] + np.diag(noise)
        return Gaussian(self.mean[features], covariance)


def ridge_penalties(
    model: Gaussian,
    inputs: np.ndarray,
    outputs: np.ndarray,
    groups: np.ndarray,
    present: np.ndarray,
    count: int,
) -> np.ndarray:
    """A penalty on the slope of each input, by MacKay's automatic relevance determination.

    The inputs of a group share one. It is estimated over several patterns of `present` inputs, so
    that a column keeps its say if it matters only where a better one is missing.
    """
    within = model.covariance[np.ix_(inputs, inputs)] * present[:, None] * present[:, :, None]
    between = model.covariance[np.ix_(inputs, outputs)] * present[:, :, None]
    total = model.covariance[outputs, outputs].sum()
    penalties = np.full(len(inputs), _FIRST_PENALTY / count)
    for _ in range(_ARD_ROUNDS):
        inverse = np.linalg.inv(within + np.diag(penalties))
        slopes = inverse @ between
        freedom = 1 - penalties * np.diagonal(inverse, axis1=1, axis2=2)
        noise = (total - (slopes * between).sum(axis=(1, 2))).clip(1e-9 * total + 1e-12)
        signal = ((slopes**2).sum(axis=2) / noise[:, None]).mean(axis=0)
        signal, freedom = (
            np.bincount(groups, own)[groups] for own in (signal, freedom.mean(axis=0))
        )
        penalties = ((freedom + 1e-3) / (count * signal + 1e-3)).clip(*_PENALTIES)
    return penalties
