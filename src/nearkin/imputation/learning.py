"""Learning how to fill one column, from *trials*: known cells that are hidden and filled again.

The trials are in two halves. Each half learns a metric, and is then filled under the other's. So
the blend, the draws and the printed error all rest on cells that no metric has seen.
"""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from scipy.optimize import nnls

from nearkin.core.codec import Floats
from nearkin.imputation.donors import Donors, Queries, Shortlist, Target
from nearkin.imputation.features import Number
from nearkin.imputation.gaussian import ridge_penalties
from nearkin.imputation.vote import N_SHAPES, KernelVote, axis_weights, heads, n_heads
from nearkin.search import LeaveOut

_TRIALS, _FEWEST_TRIALS = 1200, 8
_PATTERNS, _DROPPED = 6, 0.1  # of gaps, over which relevance is judged; the chance of a further gap
_STEPS, _BATCH, _RATE = 40, 128, 0.25
_FIRST_REACH, _LEAST_RELEVANCE, _FIRST_SHAPES = 6.0, 0.1, (-1.0, 1.0, 1.0)
_BOUNDS = -12, 6  # of the parameters
_BLEND_RIDGE = 3  # in trials

Asked = tuple[Queries, LeaveOut]


@dataclass(frozen=True, eq=False)
class Tuning:
    """What was learned of how to fill a column."""

    parameters: Annotated[np.ndarray, Floats(2, None)]  # of each half's `KernelVote`
    blend: Annotated[np.ndarray, Floats(None, least=0)]  # the share of each head
    helps: bool  # whether its best guess did better than the mean or the commonest level
    # For the draws of a number, the trials in the order of their estimates:
    estimates: Annotated[np.ndarray, Floats("trials")]
    residuals: Annotated[
        np.ndarray, Floats("trials")
    ]  # in the additive model's standard deviations


class Trials(NamedTuple):
    """Which donors are tried, and which are left out together."""

    halves: tuple[np.ndarray, np.ndarray]
    groups: np.ndarray  # of each donor; a row's duplicates would give it away
    seen: int  # how many of the donors the additive model was fitted on

    @classmethod
    def of(cls, groups: np.ndarray, seen: int) -> "Trials | None":
        """The first of the donors, which are shuffled. None if they are too few."""
        groups = np.unique(groups, return_inverse=True)[1]
        first = np.arange(min(len(groups), _TRIALS))
        even = np.unique(groups[first], return_inverse=True)[1] % 2 == 0
        enough = len(np.unique(groups[first])) >= _FEWEST_TRIALS
        return cls((first[even], first[~even]), groups, seen) if enough else None

    def asked(self, donors: Donors, half: int, rows: np.ndarray) -> Asked:
        """The queries of one half, as they stand in `rows`, and what each must leave out."""
        own = self.halves[half]
        shares = np.bincount(self.groups)[self.groups[own]] / self.seen
        return donors.trials(rows[own], own, shares), LeaveOut(self.groups, self.groups[own])

    @property
    def tried(self) -> np.ndarray:
        return np.concatenate(self.halves)


def learn_penalties(target: Target, rows: np.ndarray, seen: int) -> np.ndarray:
    """The ridge penalty of each input, for the patterns of gaps of some `rows`."""
    random, panel, inputs = np.random.default_rng(0), target.panel, target.inputs
    kept = random.random((_PATTERNS, len(panel.variables))) > _DROPPED
    present = kept[:, panel.owners] & ~np.isnan(panel.features(random.choice(rows, _PATTERNS)))
    # A number's straight effect and its bends are judged apart.
    bends = np.array([isinstance(own, Number) for own in panel.variables])[panel.owners]
    groups = (2 * panel.owners + (bends & (panel.places > 0)))[inputs]
    return ridge_penalties(
        target.gaussian, inputs, target.outputs, groups, present[:, inputs], seen
    )


def tune(donors: Donors, trials: Trials | None) -> Tuning:
    """Learn the metric and the blend. With too few trials, a fill is the mean."""
    start, variable = _first_parameters(donors), donors.target.variable
    if trials is None:
        residuals = donors.outcomes.sizes - donors.prior[0, 0]
        return Tuning(
            np.array([start] * 2),
            np.eye(n_heads(donors.constants))[0],
            False,
            0 * residuals,
            residuals,
        )
    asked = [trials.asked(donors, half, donors.rows) for half in (0, 1)]
    truths = [donors.outcomes.take(own).vectors() for own in trials.halves]
    search = donors.index(axis_weights(start))
    parameters = np.array(
        [
            _descend(donors, start, donors.near(queries, search, leave_out), truth)
            for (queries, leave_out), truth in zip(asked, truths, strict=True)
        ]
    )
    each, variances = cross_estimates(donors, parameters, asked)
    truth = np.concatenate(truths)
    blend = _stack(each - truth[:, :, None])
    estimates, cells = donors.possible(each @ blend), donors.cells[trials.tried]
    error, baseline = (
        variable.errors(cells, variable.best(e)).sum() for e in (estimates, donors.prior)
    )
    order = np.argsort(estimates[:, 0])
    residuals = (truth - estimates)[:, 0] / np.sqrt(variances)
    return Tuning(parameters, blend, bool(error < baseline), estimates[order, 0], residuals[order])


def cross_estimates(
    donors: Donors, parameters: np.ndarray, asked: list[Asked]
) -> tuple[np.ndarray, np.ndarray]:
    """Trials by outcome by heads, each half under the other's metric; and their variances."""
    estimates, variances = [], []
    for (queries, leave_out), other in zip(asked, parameters[::-1], strict=True):
        near = donors.near(queries, donors.index(axis_weights(other)), leave_out)
        own = [weights.estimates(near) for weights in heads(donors, other, queries, near)]
        estimates.append(np.stack(np.broadcast_arrays(donors.prior, *own), axis=-1))
        variances.append(near.variances)
    return np.concatenate(estimates), np.concatenate(variances)


def _axis_owners(target: Target) -> np.ndarray:
    """The variable of each axis. The additive estimate's axes go by the target."""
    return target.panel.owners[np.append(target.inputs[target.axes], target.outputs)]


def _first_parameters(donors: Donors) -> np.ndarray:
    """A start, at which each column counts for as much as it moves the additive model."""
    target, count = donors.target, len(donors.target.others)
    owners, covariance = target.panel.owners[target.inputs], target.gaussian.covariance
    within = covariance[np.ix_(target.inputs, target.inputs)] * (owners == owners[:, None])
    moves = (donors.slopes @ within * donors.slopes).sum(axis=0)
    relevance = np.sqrt(np.bincount(owners, moves, count).clip(0))
    relevance = relevance / (relevance.sum() + 1e-9) + _LEAST_RELEVANCE / np.sqrt(count)
    relevance *= _FIRST_REACH / relevance.sum()
    relevance[target.position] = 1
    axes, spreads = _axis_owners(target), np.sqrt(covariance.diagonal())
    spreads = np.bincount(axes, spreads[np.append(target.inputs[target.axes], target.outputs)])
    return np.append(np.log(relevance[axes] / spreads[axes]), _FIRST_SHAPES).clip(*_BOUNDS)


def _descend(donors: Donors, start: np.ndarray, near: Shortlist, truth: np.ndarray) -> np.ndarray:
    """Neighbourhood components analysis (NCA) of the axes' weights, by Adam.

    A weight is the product of its own factor, its variable's and a common one. So the axes of a
    variable move together unless the trials speak against it.
    """
    owners, random = _axis_owners(donors.target), np.random.default_rng(0)
    together = np.vstack([owners == np.unique(owners)[:, None], np.full(len(owners), 0.5)])
    moves = np.vstack([np.pad(together, [(0, 0), (0, N_SHAPES)]), np.eye(len(start))])
    moves[len(together) : -N_SHAPES] *= 0.5
    parameters, mean, square = start, 0.0, 0.0
    for step in range(1, _STEPS + 1):
        batch = random.integers(len(truth), size=min(_BATCH, len(truth)))
        gradient = moves @ KernelVote(parameters, near.take(batch)).gradient(truth[batch])
        mean, square = 0.8 * mean + 0.2 * gradient, 0.95 * square + 0.05 * gradient**2
        steps = mean / (1 - 0.8**step) / (np.sqrt(square / (1 - 0.95**step)) + 1e-12)
        parameters = (parameters - _RATE * (1 - 0.8 * step / _STEPS) * steps @ moves).clip(*_BOUNDS)
    return parameters


def _stack(errors: np.ndarray) -> np.ndarray:
    """The heads' shares of least squared error, none negative and summing to 1: stacking."""
    flat, count = errors.reshape(-1, errors.shape[-1]).astype(float), errors.shape[-1]
    products = flat.T @ flat
    products /= products.diagonal().min() + 1e-9 * products.trace() + 1e-30
    factor = np.linalg.cholesky(products + _BLEND_RIDGE / len(errors) * np.eye(count)).T
    shares = nnls(np.vstack([factor, np.ones(count)]), np.eye(count + 1)[-1])[0]
    return shares / shares.sum()
