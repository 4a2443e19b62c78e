"""Link functions, which relate the additive model's linear predictors to the target.

A link first turns the targets into *responses*, with one line for each linear predictor. It then
says which mean response a predictor stands for, and which estimate follows from those means.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, ClassVar

import numpy as np
from scipy.special import expit

from nearkin.auto import recipe
from nearkin.core.arrays import side_by_side
from nearkin.core.codec import POSITIVE, Floats, require


@dataclass(frozen=True, eq=False)
class ValueLink:
    """What the links for values share. Targets and estimates are in standard units."""

    low: float  # the range of the targets that are not outliers
    high: float
    zero: float  # where a target of 0 lies

    n_predictors: ClassVar[int] = 1
    n_outputs: ClassVar[int] = 1
    has_dispersion: ClassVar[bool] = True  # the noise has a size that must be estimated

    def truth(self, targets: np.ndarray) -> np.ndarray:
        """The targets to learn from, winsorised: an outlier is put at the end of the range.

        Rows that are added later may rightly exceed the range, so only those far outside count.
        """
        span = self.high - self.low
        is_near = (self.low - span <= targets) & (targets <= self.high + span)
        return np.where(is_near, targets, targets.clip(self.low, self.high))

    def intercept(self, response: np.ndarray, weights: np.ndarray) -> float:
        """The predictor that fitting starts from, which stands for the mean target."""
        return 0.0


@dataclass(frozen=True, eq=False)
class IdentityLink(ValueLink):
    """Effects add, and the noise is the same everywhere: least squares."""

    kind: ClassVar[str] = "identity"

    def responses(self, targets: np.ndarray) -> np.ndarray:
        """As (predictors, rows)."""
        return self.truth(targets)[None]

    def means(self, predictors: np.ndarray) -> np.ndarray:
        """The inverse of the link: the mean response at each linear predictor."""
        return predictors

    def curvatures(self, means: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        """The second derivative of each row's loss, which is its weight in a Newton step."""
        return np.ones(len(means))

    def expected(self, predictors: np.ndarray) -> np.ndarray:
        """The estimates, as (rows, outputs), for (rows, predictors)."""
        return predictors

    def scales(self, expected: np.ndarray) -> np.ndarray:
        """What the residual of each estimate is likely to be in proportion to."""
        return np.ones(expected.shape)

    def response_scales(self, means: np.ndarray) -> np.ndarray:
        """What the residual of each mean response is divided by, to be on the link's scale."""
        return np.ones(means.shape)

    def imbalance(self, response: float, mean: float) -> float:
        """What a predictor lacks if its mean response is not the real one."""
        return response - mean

    def along_tangent(self, expected: np.ndarray, rises: np.ndarray) -> np.ndarray:
        """What rises of the predictor add to the estimates, to first order."""
        return rises


@dataclass(frozen=True, eq=False)
class LogLink(ValueLink):
    """Effects multiply, and the noise grows with the mean: quasi-Poisson regression.

    The response is the target over its mean.
    """

    kind: ClassVar[str] = "log"

    scale_floor: Annotated[float, Floats(least=POSITIVE)]

    def responses(self, targets: np.ndarray) -> np.ndarray:
        return 1 - self.truth(targets)[None] / self.zero

    def means(self, predictors: np.ndarray) -> np.ndarray:
        return np.exp(np.minimum(predictors, self._highest))

    def curvatures(self, means: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        return _damped(means, residuals)

    def expected(self, predictors: np.ndarray) -> np.ndarray:
        return (1 - self.means(predictors)) * self.zero

    def scales(self, expected: np.ndarray) -> np.ndarray:
        return 1 - expected / self.zero + self.scale_floor

    def response_scales(self, means: np.ndarray) -> np.ndarray:
        return np.maximum(means, self.scale_floor)

    def imbalance(self, response: float, mean: float) -> float:
        return float(np.log(response / mean))

    def along_tangent(self, expected: np.ndarray, rises: np.ndarray) -> np.ndarray:
        return rises * (expected - self.zero)

    def check(self) -> None:
        require(self.zero < min(0, self.high))

    @cached_property
    def _highest(self) -> float:
        """A predictor stops a little past the largest target."""
        return float(np.log(1 - self.high / self.zero) + 0.5)


@dataclass(frozen=True, eq=False)
class ClassLink:
    """What the links for classes share. Targets are class codes, and estimates probabilities."""

    prior: Annotated[np.ndarray, Floats(None, least=POSITIVE)]

    has_dispersion: ClassVar[bool] = False

    @cached_property
    def n_outputs(self) -> int:
        return len(self.prior)

    @cached_property
    def log_prior(self) -> np.ndarray:
        return np.log(self.prior)

    def truth(self, targets: np.ndarray) -> np.ndarray:
        return targets

    def intercept(self, response: np.ndarray, weights: np.ndarray) -> float:
        rate = np.clip(np.average(response, weights=weights), 1e-4, 1 - 1e-4)
        return float(np.log(rate / (1 - rate)))

    def means(self, predictors: np.ndarray) -> np.ndarray:
        return expit(predictors.clip(-16, 16))

    def curvatures(self, means: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        return _damped(means * (1 - means), residuals)

    def along_tangent(self, expected: np.ndarray, rises: np.ndarray) -> np.ndarray:
        """Nothing: a probability levels off by itself, so it is not extrapolated."""
        return np.zeros(rises.shape)

    def check(self) -> None:
        require(self.n_outputs > 1)


@dataclass(frozen=True, eq=False)
class LogitLink(ClassLink):
    """Logistic regression of each class against the rest. Two classes need only one predictor."""

    kind: ClassVar[str] = "logit"

    @cached_property
    def n_predictors(self) -> int:
        return 1 if self.n_outputs == 2 else self.n_outputs

    def responses(self, targets: np.ndarray) -> np.ndarray:
        return 1.0 * (targets == np.arange(self.n_outputs)[-self.n_predictors :, None])

    def expected(self, predictors: np.ndarray) -> np.ndarray:
        means = self.means(predictors)
        means = side_by_side(1 - means, means) if self.n_predictors == 1 else means
        return means / means.sum(axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class PriorLink(ClassLink):
    """For too many classes to give each a predictor: the additive model just says the prior.

    The commonest classes still have responses, to choose features and encode categories by.
    """

    kind: ClassVar[str] = "none"
    n_predictors: ClassVar[int] = 0

    def responses(self, targets: np.ndarray) -> np.ndarray:
        commonest = np.argsort(-self.prior, kind="stable")[: recipe.MOST_PREDICTORS[0]]
        return 1.0 * (targets == commonest[:, None])

    def expected(self, predictors: np.ndarray) -> np.ndarray:
        return np.broadcast_to(self.prior, (len(predictors), self.n_outputs))


Link = IdentityLink | LogLink | LogitLink | PriorLink


def _damped(curvatures: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """The curvatures, raised where a row's own Newton step would be too long."""
    return np.maximum(curvatures, np.abs(residuals) / recipe.LONGEST_STEP)
