"""The Auto estimators' plain model: a vote of the k nearest rows, with columns of equal weight.

The distance is that of `nearkin.distance`, and the vote is `nearkin.vote.tally`'s, as in the
scikit-learn estimators. This module adds what an Auto answer needs besides: no class is impossible,
outlying targets are set aside, and each estimate comes with its neighbours' spread.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, ClassVar, NamedTuple

import numpy as np

from nearkin.auto import recipe
from nearkin.auto.estimates import Estimates, with_floor
from nearkin.auto.task import Classification
from nearkin.auto.training_set import Shares, TrainingSet
from nearkin.core.codec import Floats, Integers, require
from nearkin.core.errors import InputError, check_count
from nearkin.distance import METRICS, ScaledSpace
from nearkin.search import Index, LeaveOut, Neighborhoods
from nearkin.table.encoded import Encoded
from nearkin.vote.tally import WEIGHTS, MeanVote


class VoteSettings(NamedTuple):
    """The estimator's settings of which any one asks for the plain model."""

    n_neighbors: int | None = None
    metric: str | None = None
    weights: str | None = None

    @property
    def are_given(self) -> bool:
        """Whether the user has set any of them."""
        return any(setting is not None for setting in self)

    def check(self) -> None:
        """Refuse a setting that the plain model cannot follow."""
        if self.n_neighbors is not None:
            check_count(self.n_neighbors)
        if self.weights is not None and self.weights not in WEIGHTS:
            raise InputError(f"weights must be one of {', '.join(WEIGHTS)}, not {self.weights!r}.")
        if self.metric is not None and self.metric not in METRICS:
            raise InputError(
                f"metric must be one of {', '.join(METRICS)}, not {self.metric!r}. For another, use"
                " KNeighborsClassifier or KNeighborsRegressor, which leave the columns as they are."
            )


def plain_space(training: TrainingSet, metric: str) -> ScaledSpace:
    """The space of the training set's compared columns, under a named metric."""
    return ScaledSpace.fit_named(
        metric,
        training.rows,
        training.coordinates,
        training.tails,
        compared=training.compared,
        sample=recipe.SCALE_ROWS,
    )


@dataclass(frozen=True, eq=False)
class Plain:
    """The plain model's parameters. The stored rows are kept apart, so that they can change."""

    kind: ClassVar[str] = "plain"

    space: ScaledSpace
    n_neighbors: Annotated[int, Integers(least=1)]
    weights: str  # how a neighbour's vote falls with its distance
    floor: float  # the part of the probability that is spread evenly over the classes
    column_weights: Annotated[np.ndarray, Floats("coordinates", least=0)]

    @property
    def description(self) -> str:
        """The model in a phrase."""
        return f"k = {self.n_neighbors}, {self.weights.replace('_', ' ')} weights"

    def over(self, training: TrainingSet) -> "PlainReferenceSet":
        """The model with these rows as its reference set."""
        return PlainReferenceSet(self, training)

    def recoded(self, codes: np.ndarray) -> "Plain":
        """The model for renumbered classes. It is the same, since it holds no class's code."""
        return self

    def check_reads(self, training: TrainingSet) -> None:
        """Refuse parameters that were not fitted on rows like these."""
        require(self.space.owners.max() < len(training.coordinates))
        require(self.floor > 0 or not isinstance(training.task, Classification))

    def check(self) -> None:
        """Refuse saved parameters that do not fit together."""
        require(self.weights in WEIGHTS and 0 <= self.floor < 1)


@dataclass(frozen=True, eq=False)
class PlainReferenceSet:
    """The plain model with its reference set: the stored rows among which it finds neighbours."""

    plain: Plain
    training: TrainingSet

    @cached_property
    def index(self) -> Index:
        """The search index of the stored rows."""
        return self.plain.space.index(self.training.rows, *self.training.hardware)

    @property
    def axis_shares(self) -> np.ndarray:
        """(axes, coordinates): 1 for the coordinate that each axis comes from, and otherwise 0."""
        return 1.0 * (self.plain.space.owners[:, None] == np.arange(self.training.rows.shape[1]))

    def points(self, rows: Encoded) -> np.ndarray:
        """Encoded rows as `index` takes them."""
        return self.plain.space.points(rows.matrix)

    def estimate(self, rows: Encoded, leave_out: LeaveOut | None = None) -> Estimates:
        """The answers for encoded rows. A row with no neighbour gets the prior."""
        count = len(rows)
        values, votes = np.empty((2, count, len(self.training.prior)))
        spreads, nearest = np.empty(count), np.empty(count)
        has_classes = isinstance(self.training.task, Classification)
        tally = self._tally_classes if has_classes else self._tally_values
        for found in self.index.neighborhoods(self.points(rows), self._k, leave_out):
            batch = found.queries
            values[batch], votes[batch], spreads[batch] = tally(found)
            nearest[batch] = found.nearest
        return Estimates(values, votes, spreads, np.zeros(count), nearest)

    def shares(self, rows: Encoded, leave_out: LeaveOut | None = None) -> Shares:
        """Batches of neighbours, with each one's share of its query's vote."""
        for found in self.index.neighborhoods(self.points(rows), self._k, leave_out):
            yield found, self.training.vote.shares(found, self._k, self.plain.weights)

    def estimate_training(self, positions: np.ndarray) -> Estimates:
        """The answers for stored rows, each without its own group."""
        return self.estimate(self.training.encoded[positions], self.training.leaving_out(positions))

    def shares_training(self, positions: np.ndarray) -> Shares:
        """The neighbours and shares behind `estimate_training`."""
        return self.shares(self.training.encoded[positions], self.training.leaving_out(positions))

    def extended(self, training: TrainingSet) -> "PlainReferenceSet":
        """Over a training set that begins with its own rows. Only the others are indexed."""
        grown, added = replace(self, training=training), training.encoded[len(self.training) :]
        vars(grown)["index"] = self.index.extended(self.points(added))
        return grown

    @property
    def _k(self) -> int:
        """How many neighbours vote. Forgetting rows may have left fewer than were asked for."""
        return min(self.plain.n_neighbors, len(self.training))

    def _tally_classes(self, found: Neighborhoods) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each query's probabilities, its bare vote, and the root Gini impurity of that vote."""
        votes = self.training.vote.estimates(found, self._k, self.plain.weights)
        impurities = (1 - np.square(votes).sum(axis=1)).clip(min=0)
        return with_floor(votes, self.plain.floor), votes, np.sqrt(impurities)

    def _tally_values(self, found: Neighborhoods) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each query's value, its bare vote, and the standard deviation of its neighbours' targets.

        Outlying targets count in the value and the deviation only where they hold most of the vote.
        """
        moments = self._moments.means(found, self._k, self.plain.weights)
        of_all, of_inliers = moments.T.reshape(2, 3, -1)
        share, sums, squares = np.where(of_inliers[0] >= 0.5, of_inliers, of_all)
        means, votes = sums / share, of_all[1]
        deviations = np.sqrt((squares / share - means**2).clip(min=0))
        alone = np.diff(found.offsets) == 0
        means[alone] = votes[alone] = self.training.prior[0]
        deviations[alone] = 1  # the targets' own, in standard units
        return means[:, None], votes[:, None], deviations

    @cached_property
    def _moments(self) -> MeanVote:
        """The vote on 1, the target and its square; then on the same, with 0 for an outlier's."""
        powers = self.training.standard_targets[:, None] ** np.arange(3)
        of_inliers = powers * ~self.training.outlying[:, None]
        return MeanVote(
            np.hstack([powers, of_inliers]), self.training.weights, self.training.n_jobs
        )
