"""The plain model: a vote of the k nearest rows, with columns of equal weight."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nearkin.auto.estimates import Estimates, Shares, weighted_sums
from nearkin.auto.scaled_space import ScaledSpace, check_metric
from nearkin.auto.training_set import TrainingSet
from nearkin.core.arrays import floats, whole_numbers
from nearkin.core.codec import require
from nearkin.core.errors import InputError, check_count
from nearkin.search import Index, LeaveOut, Neighborhoods
from nearkin.vote.tally import WEIGHTS, ClassVote


class VoteSettings(NamedTuple):
    """The estimator's settings of which any one asks for the plain model."""

    n_neighbors: int | None = None
    metric: str | None = None
    weights: str | None = None

    @property
    def are_given(self) -> bool:
        return any(setting is not None for setting in self)

    def check(self) -> None:
        if self.n_neighbors is not None:
            check_count(self.n_neighbors)
        if self.weights is not None and self.weights not in WEIGHTS:
            raise InputError(f"weights must be one of {', '.join(WEIGHTS)}, not {self.weights!r}.")
        check_metric(self.metric)


@dataclass(frozen=True, eq=False)
class Plain:
    """The plain model's frozen parameters."""

    space: ScaledSpace
    n_neighbors: int
    weights: str
    floor: float  # the part of the probability that is spread evenly over the classes
    column_weights: np.ndarray

    @property
    def description(self) -> str:
        return f"k = {self.n_neighbors}, {self.weights.replace('_', ' ')} weights"

    def over(self, training: TrainingSet) -> "PlainVoters":
        return PlainVoters(self, training)

    def recoded(self, codes: np.ndarray) -> "Plain":
        """Nothing in it depends on the classes' codes."""
        return self

    def to_state(self) -> dict[str, Any]:
        return vars(self) | {"space": self.space.to_state()}

    @classmethod
    def from_state(cls, state: dict[str, Any], training: TrainingSet) -> "Plain":
        width = len(training.coordinates)
        require(state["weights"] in WEIGHTS and 0 < state["floor"] < 1)
        space = ScaledSpace.from_state(state["space"], width)
        k = int(whole_numbers(state["n_neighbors"], (), 1, 2**31))
        column_weights = floats(state["column_weights"], (width,), least=0)
        return cls(space, k, state["weights"], state["floor"], column_weights)


@dataclass(frozen=True, eq=False)
class PlainVoters:
    """The plain model over stored rows."""

    plain: Plain
    training: TrainingSet

    @cached_property
    def index(self) -> Index:
        return self.plain.space.index(self.training)

    @property
    def axis_shares(self) -> np.ndarray:
        return 1.0 * (self.plain.space.owners[:, None] == np.arange(self.training.rows.shape[1]))

    def points(self, rows: np.ndarray) -> np.ndarray:
        return self.plain.space.points(rows)

    def estimate(self, rows: np.ndarray, leave_out: LeaveOut | None = None) -> Estimates:
        vote, count = self.training.vote, len(rows)
        values, votes = np.empty((2, count, len(self.training.prior)))
        estimates = Estimates(
            values, votes, np.zeros(count), np.zeros(count), np.full(count, np.inf)
        )
        for found in self.index.neighborhoods(self.points(rows), self._k, leave_out):
            part, voted = estimates.take(found.queries), np.diff(found.offsets) > 0
            part.nearest[voted] = found.distances[found.offsets[:-1][voted]]
            if isinstance(vote, ClassVote):
                part.votes[:] = vote.probabilities(found, self._k, self.plain.weights)
                part.values[:] = part.votes + self.plain.floor * (1 / votes.shape[1] - part.votes)
                part.spreads[:] = np.sqrt((1 - np.square(part.votes).sum(axis=1)).clip(min=0))
            else:
                self._average(found, part)
                part.values[~voted] = part.votes[~voted] = self.training.prior
                part.spreads[~voted] = 1
        return estimates

    def shares(self, rows: np.ndarray, leave_out: LeaveOut | None = None) -> Shares:
        for found in self.index.neighborhoods(self.points(rows), self._k, leave_out):
            yield found, self.training.vote.shares(found, self._k, self.plain.weights)

    def estimate_training(self, positions: np.ndarray) -> Estimates:
        return self.estimate(self.training.rows[positions], self.training.leaving_out(positions))

    def shares_training(self, positions: np.ndarray) -> Shares:
        return self.shares(self.training.rows[positions], self.training.leaving_out(positions))

    def extended(
        self, rows: np.ndarray, targets: np.ndarray, weights: np.ndarray, groups: np.ndarray
    ) -> "PlainVoters":
        grown = replace(self, training=self.training.extended(rows, targets, weights, groups))
        vars(grown)["index"] = self.index.extended(self.points(rows))
        return grown

    @property
    def _k(self) -> int:
        return min(self.plain.n_neighbors, len(self.training))

    def _average(self, found: Neighborhoods, part: Estimates) -> None:
        """Wild targets count only where they hold most of the vote."""
        shares = self.training.vote.shares(found, self._k, self.plain.weights)
        every, tame = weighted_sums(found, shares, self._powers).T.reshape(2, 3, -1)
        mass, sums, squares = np.where(tame[0] >= 0.5, tame, every)
        means = sums / mass.clip(min=0.5)
        part.votes[:, 0], part.values[:, 0] = every[1], means
        part.spreads[:] = np.sqrt((squares / mass.clip(min=0.5) - means**2).clip(min=0))

    @cached_property
    def _powers(self) -> sparse.csr_array:
        """Each row's 1, target and its square; then the same, but 0 for a wild target."""
        powers = self.training.target_matrix.data[:, None] ** np.arange(3)
        return sparse.csr_array(np.hstack([powers, powers * ~self.training.wild[:, None]]))
