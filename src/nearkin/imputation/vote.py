"""How the donors on a shortlist are weighed, and the estimate that their weights give.

Every estimate has one form. A donor gives its outcome by one weight, and its adjustment by another.
Whatever the first weights leave of 1 goes to the additive model, or to the column's mean.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from nearkin.imputation.donors import Constants, Donors, Queries, Shortlist
from nearkin.kernels import imputation as kernels

N_SHAPES = 3  # the parameters of a `KernelVote` after the weights of its axes
_ADDITIVE_SPEED = 3  # how much faster than the other parameters the additive model's weight learns


class Weights(NamedTuple):
    """Queries by donors."""

    outcomes: np.ndarray
    adjustments: np.ndarray

    def estimates(self, near: Shortlist) -> np.ndarray:
        """The estimate of each query's outcome."""
        rest = 1 - self.outcomes.sum(axis=1, keepdims=True)
        estimates = near.outcomes.summed(self.outcomes) + rest * near.additive
        shifts = (near.adjustments @ self.adjustments[:, :, None])[:, :, 0]
        estimates[:, : shifts.shape[1]] += shifts
        return estimates


def axis_weights(parameters: np.ndarray) -> np.ndarray:
    """The weights of the axes, among a `KernelVote`'s parameters."""
    return np.exp(parameters[:-N_SHAPES], dtype=np.float32)


class KernelVote:
    """A Nadaraya–Watson vote, in which a donor at the distance d has the weight (1 + d / t)^-t.

    The `parameters` are the log weight of each axis; that of the additive model, which votes as one
    more donor; the log odds of how far donors are adjusted; and the log of the tail t.
    """

    def __init__(self, parameters: np.ndarray, near: Shortlist) -> None:
        additive, adjusted, tail = parameters[-N_SHAPES:].tolist()
        self._near, self._axes = near, axis_weights(parameters)
        self._adjusted, self._tail = float(expit(adjusted)), float(np.exp(tail))
        self._flat = near.differences.reshape(-1, len(self._axes))
        self.distances = (self._flat @ self._axes).reshape(near.found.shape)
        self._logs = np.log1p(self.distances / self._tail)
        kernel, own = np.exp(-self._tail * self._logs), float(np.exp(_ADDITIVE_SPEED * additive))
        shares = kernel / (kernel.sum(axis=1, keepdims=True) + own + 1e-30)
        self.weights = Weights(shares, self._adjusted * shares)

    def gradient(self, truth: np.ndarray) -> np.ndarray:
        """Of half the mean squared error of the estimates, by the parameters."""
        near, shares = self._near, self.weights.outcomes
        errors = (estimates := self.weights.estimates(near)) - truth
        by_estimate = (errors * estimates).sum(axis=1, keepdims=True)
        by_adjustment = (errors[:, None, : near.adjustments.shape[1]] @ near.adjustments)[:, 0]
        by_outcome = np.take_along_axis(errors, near.outcomes.places, 1) * near.outcomes.sizes
        by_logit = shares * (by_outcome + self._adjusted * by_adjustment - by_estimate)
        by_distance = -by_logit / (1 + self.distances / self._tail)
        by_additive = (errors * near.additive).sum(axis=1) - by_estimate[:, 0]
        shapes = [
            _ADDITIVE_SPEED * (1 - shares.sum(axis=1)) @ by_additive,
            self._adjusted * (1 - self._adjusted) * (shares * by_adjustment).sum(),
            -(by_distance * self.distances + self._tail * by_logit * self._logs).sum(),
        ]
        return np.append(by_distance.ravel() @ self._flat * self._axes, shapes) / len(truth)


def n_heads(constants: Constants) -> int:
    """How many estimates are blended: the mean, and then those of `heads`."""
    return 3 + 2 * len(constants.processes)


def heads(
    donors: Donors, parameters: np.ndarray, queries: Queries, near: Shortlist
) -> list[Weights]:
    """The additive model alone, the kernel vote, and each Gaussian process, plain and adjusted."""
    vote, constants = KernelVote(parameters, near), donors.constants
    nearest = np.argsort(vote.distances, axis=1)[:, : constants.kriged]
    kriged = kernels.kriging(
        queries.points,
        queries.trust * axis_weights(parameters),
        donors.points,
        donors.doubts,
        np.take_along_axis(near.found, nearest, 1),
        np.array(constants.processes, np.float32),
    )
    none, *processes = spread = np.zeros((1 + len(kriged), *near.found.shape), np.float32)
    np.put_along_axis(spread[1:], nearest[None], kriged, 2)
    adjusted = (Weights(own, adjustments) for own in processes for adjustments in (none, own))
    return [Weights(none, none), vote.weights, *adjusted]
