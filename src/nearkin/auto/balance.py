"""The last correction of a value, which makes it a mean: predictions add up to the real total.

A vote of near rows runs low under a long tail, because the rows with the largest targets lie where
rows are sparse, and are seldom anyone's neighbours. Actuaries call the cure the *balance property*.
"""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from nearkin.auto import recipe
from nearkin.auto.estimates import within
from nearkin.auto.limits import hard_limits
from nearkin.auto.training_set import ReferenceSet, TrainingSet
from nearkin.core.codec import POSITIVE, Floats


@dataclass(frozen=True)
class Balance:
    """A straight line that values go through, and the limits that they then keep to.

    An amount that is never negative is multiplied by a factor. Any other value is shifted.
    """

    slope: Annotated[float, Floats(least=POSITIVE)]
    shift: float
    limits: tuple[float, float]

    @classmethod
    def fit(cls, reference: ReferenceSet, left_out: np.ndarray, adds_up: bool = True) -> Self:
        """`left_out` holds the estimates of the first rows, each made without itself.

        Unless the values are to add up, they are only kept within their limits.
        """
        training, zero = reference.training, reference.training.standard_zero
        rows = np.flatnonzero(~training.outlying[: len(left_out)])
        sample = training.take(rows)
        lowest, highest = hard_limits(training.standard_targets[~training.outlying], zero)
        is_amount = zero <= lowest and zero < training.prior[0]
        if is_amount and lowest == zero:
            lowest = zero + _least_mean(sample, left_out[rows, 0])
        limits = lowest, highest
        if not adds_up:
            return cls(1.0, 0.0, limits)

        predicted = within(reference.estimate(sample.encoded).values[:, 0], *limits)
        wanted, found = float(training.prior[0]), _mean_for_all_rows(predicted, sample, training)
        if not is_amount:
            return cls(1.0, wanted - found, limits)
        slope = float(np.clip((wanted - zero) / max(found - zero, 1e-300), *recipe.BALANCES))
        return cls(slope, zero * (1 - slope), limits)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return within(self.slope * values + self.shift, *self.limits)


def _least_mean(sample: TrainingSet, estimates: np.ndarray) -> float:
    """How far above 0 every prediction stays, since no row is sure to have nothing.

    It is the least mean target of the rows with the lowest estimates, as in isotonic regression,
    with half of the smallest amount added to their sum.
    """
    amounts = sample.standard_targets - sample.standard_zero
    half = np.min(amounts, where=amounts > 0, initial=1.0) / 2
    if amounts.min() > 0:  # then a prediction gets there only by extrapolation
        return float(max(recipe.LEAST_AMOUNT * half, -1e-12 * sample.standard_zero))
    order = np.argsort(estimates, kind="stable")
    weights = sample.weights[order]
    least = (((weights * amounts[order]).cumsum() + half) / weights.cumsum()).min()
    return float(max(least, -1e-12 * sample.standard_zero))  # or rounding could undo it


def _mean_for_all_rows(predicted: np.ndarray, sample: TrainingSet, training: TrainingSet) -> float:
    """The mean prediction, from a sample's. The targets serve as a control variate."""
    targets, weights = sample.standard_targets, sample.weights / sample.weights.sum()
    mean, target_mean = (weights * predicted).sum(), (weights * targets).sum()
    covariance, variance = (
        (weights * (targets - target_mean) * x).sum() for x in (predicted, targets)
    )
    return float(mean + covariance / max(variance, 1e-12) * (training.prior[0] - target_mean))
