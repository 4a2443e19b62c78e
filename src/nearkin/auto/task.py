"""Tasks: all that differs between predicting a class and predicting a value.

A task says how targets become the numbers that are learned, and supplies the candidate links and
the blend with its loss. A new kind of target is a new task.
"""

from dataclasses import dataclass, replace
from typing import Annotated, ClassVar, Self

import numpy as np
from scipy import sparse

from nearkin.auto import recipe
from nearkin.auto.blend import ClassBlend, ValueBlend
from nearkin.auto.estimates import UNLIMITED
from nearkin.auto.links import (
    ClassLink,
    IdentityLink,
    Link,
    LogitLink,
    LogLink,
    PriorLink,
    ValueLink,
)
from nearkin.core.codec import POSITIVE, Floats, Integers
from nearkin.distance import Tails, inlier_range
from nearkin.vote.tally import ClassVote, MeanVote


@dataclass(frozen=True)
class Classification:
    """Targets are class codes, and an estimate is a probability for each class."""

    kind: ClassVar[str] = "classification"
    error_name: ClassVar[str] = "root Brier score"
    scoring: ClassVar[str] = "neg_brier_score"
    unit: ClassVar[float] = 1.0
    link_kind = ClassLink
    blend = ClassBlend

    n_outputs: Annotated[int, Integers(least=1)]  # the classes, of which some may have no row

    @property
    def n_close(self) -> int:
        """How many neighbours take part in the kernel ridge fit."""
        return recipe.CLOSE_FOR_CLASSES

    def including(self, targets: np.ndarray) -> Self:
        """The task for these targets too, which may be of new classes."""
        return replace(self, n_outputs=max(self.n_outputs, int(targets.max(initial=0)) + 1))

    def standardised(self, targets: np.ndarray) -> np.ndarray:
        """The targets as learning takes them."""
        return targets

    def ideal_estimates(self, standard: np.ndarray) -> sparse.csr_array:
        """The estimate that would be exactly right for each of these standardised targets."""
        parts = np.ones(len(standard)), standard, np.arange(len(standard) + 1)
        return sparse.csr_array(parts, (len(standard), self.n_outputs))

    def outlying(self, targets: np.ndarray, tails: Tails) -> np.ndarray:
        """Which targets are cut off from all the others, as a code such as 999999 is."""
        return np.zeros(len(targets), bool)

    def strata(self, targets: np.ndarray) -> np.ndarray | None:
        """What folds are stratified by."""
        return targets

    def variance(self, prior: np.ndarray) -> float:
        """The mean squared error of the prior."""
        return float(1 - np.square(prior).sum())

    def plain_vote(
        self, standard: np.ndarray, weights: np.ndarray, n_jobs: int | None
    ) -> ClassVote:
        """The k-nearest-neighbour vote on these rows."""
        return ClassVote(standard, self.n_outputs, weights, n_jobs)

    def links(self, inliers: np.ndarray, prior: np.ndarray, has_text: bool) -> list[Link]:
        """The links worth trying, given the targets that are not outliers."""
        count = len(inliers)
        smoothed = (prior * count + 0.5) / (count + 0.5 * self.n_outputs)
        has_predictors = self.n_outputs <= recipe.MOST_PREDICTORS[has_text]
        return [LogitLink(smoothed) if has_predictors else PriorLink(smoothed)]

    def in_units(self, estimates: np.ndarray) -> np.ndarray:
        """Estimates in the target's own units."""
        return estimates

    def reported(self, estimates: np.ndarray) -> np.ndarray:
        """Estimates as a user gets them."""
        return estimates


@dataclass(frozen=True)
class Regression:
    """Targets are numbers, and an estimate is one number in standard units.

    Its methods are those of `Classification`.
    """

    kind: ClassVar[str] = "regression"
    error_name: ClassVar[str] = "RMSE"
    scoring: ClassVar[str] = "neg_mean_squared_error"
    n_outputs: ClassVar[int] = 1
    link_kind = ValueLink
    blend = ValueBlend

    origin: float
    unit: Annotated[float, Floats(least=POSITIVE)]

    @classmethod
    def of(cls, targets: np.ndarray, tails: Tails) -> Self:
        """With the mean and standard deviation of the inliers, found without overflow."""
        low, high = inlier_range(targets, tails)
        size = max(abs(low), abs(high)) or 1.0
        scaled = targets[(low <= targets) & (targets <= high)] / size
        return cls(float(scaled.mean() * size), float(scaled.std() * size) or 1.0)

    @property
    def n_close(self) -> int:
        return recipe.CLOSE_FOR_VALUES

    def including(self, targets: np.ndarray) -> Self:
        return self

    def standardised(self, targets: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return ((targets - self.origin) / self.unit).clip(-UNLIMITED, UNLIMITED)

    def ideal_estimates(self, standard: np.ndarray) -> sparse.csr_array:
        parts = standard, np.zeros(len(standard), np.int64), np.arange(len(standard) + 1)
        return sparse.csr_array(parts, (len(standard), 1))

    def outlying(self, targets: np.ndarray, tails: Tails) -> np.ndarray:
        low, high = inlier_range(targets, tails)
        return (targets < low) | (targets > high)

    def strata(self, targets: np.ndarray) -> np.ndarray | None:
        return None

    def variance(self, prior: np.ndarray) -> float:
        return 1.0

    def plain_vote(self, standard: np.ndarray, weights: np.ndarray, n_jobs: int | None) -> MeanVote:
        return MeanVote(standard, weights, n_jobs)

    def links(self, inliers: np.ndarray, prior: np.ndarray, has_text: bool) -> list[Link]:
        """Effects on a skewed amount that is never negative may multiply instead of adding."""
        standard = self.standardised(inliers)
        place = float(standard.min()), float(standard.max()), -self.origin / self.unit
        if inliers.min() >= 0 and np.mean(standard**3) > recipe.SKEWED:
            return [IdentityLink(*place), LogLink(*place, recipe.SCALE_FLOOR)]
        return [IdentityLink(*place)]

    def in_units(self, estimates: np.ndarray) -> np.ndarray:
        is_other = estimates != -self.origin / self.unit  # rounding must not make 0 negative
        return (self.origin + self.unit * estimates) * is_other + 0.0

    def reported(self, estimates: np.ndarray) -> np.ndarray:
        return self.in_units(estimates[:, 0])


Task = Classification | Regression
