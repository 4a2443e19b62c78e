"""Accuracy and R², each with a 95% confidence interval from cluster-robust standard errors.

Duplicates, the rows of one subject and the rows of one period tend to err together. Such a cluster
is called a *unit*, and counts as one independent observation.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

# R²'s interval is widened on the side of a heavy tail by _SKEW_REACH times the errors' skew. So
# that one outlying row cannot blow it up, that is capped at _SKEW_LIMIT / √max(units, 100).
# Both come from simulating lognormal errors, as `python benchmarks/insight.py intervals` does.
_SKEW_REACH, _SKEW_LIMIT = 8.0, 6.0
_FEWEST_DEGREES, _MOST_LEVERAGE = 4, 0.5


@dataclass(frozen=True)
class Score:
    """A score, its 95% interval, and what a model that ignores every column would get.

    A figure that the rows cannot give, such as R² for a constant target, is None.
    """

    metric: str  # "accuracy" or "r2"
    value: float | None
    low: float | None
    high: float | None
    baseline: float | None
    beats_baseline: bool = False  # clearly, by a proper score
    measures: dict[str, float | None] = field(default_factory=dict)
    measure_baselines: dict[str, float | None] = field(default_factory=dict)


@dataclass(frozen=True)
class Estimate:
    """A mean and its 95% interval, which one unit alone cannot give."""

    value: float
    low: float | None
    high: float | None


@dataclass(frozen=True, eq=False)
class Evidence:
    """The units and weights of the scored rows, with the means and standard errors under them."""

    units: np.ndarray
    weights: np.ndarray | None = None

    @cached_property
    def shares(self) -> np.ndarray:
        """Each row's part of the whole weight."""
        weights = np.ones(len(self.units)) if self.weights is None else self.weights
        return weights / weights.sum()

    @cached_property
    def count(self) -> int:
        """How many units there are."""
        return int(self._numbers.max()) + 1

    def take(self, rows: np.ndarray) -> "Evidence":
        return Evidence(self.units[rows], None if self.weights is None else self.weights[rows])

    def estimate(self, values: np.ndarray, least: float = -np.inf) -> Estimate:
        """The mean of `values`, with Student's interval; or of a mask the share, with Wilson's."""
        if values.dtype == bool:
            return self._share(values)
        unit = float(np.abs(values).max()) or 1.0  # so that no square overflows
        mean = unit * self.mean(values / unit)
        if self.count < 2:
            return Estimate(mean, None, None)
        reach = unit * _quantile(self.count - 1) * self.standard_error(values / unit)
        return Estimate(mean, max(mean - reach, least), mean + reach)

    def _share(self, marked: np.ndarray) -> Estimate:
        """Wilson's score interval, on the effective sample size.

        That is the number of independent rows whose mean would vary as much as the units' does.
        """
        value, error = self.mean(marked), self.standard_error(marked)
        count = 1 / np.square(self.by_unit(1.0)).sum()  # Kish's, if a unit's rows all agree
        if error > 0:
            count = np.clip(value * (1 - value) / error**2, count, len(marked))
        squared = _quantile(self.count - 1) ** 2
        middle = (value * count + squared / 2) / (count + squared)
        half = np.sqrt(squared * (value * (1 - value) * count + squared / 4)) / (count + squared)
        low, high = np.clip(middle - half, 0, value), np.clip(middle + half, value, 1)
        return Estimate(value, float(low), float(high))

    def mean(self, values: np.ndarray) -> float:
        return float(np.average(values, weights=self.weights))

    def by_unit(self, values: np.ndarray | float) -> np.ndarray:
        """What each unit adds to the mean of `values`."""
        return np.bincount(self._numbers, self.shares * values)

    def standard_error(self, values: np.ndarray) -> float:
        """The cluster-robust standard error of the mean of `values`."""
        return _standard_error(self.by_unit(values - self.mean(values)))

    def clearly_positive(self, values: np.ndarray) -> bool:
        """Whether the whole 95% interval of the mean of `values` lies above zero."""
        reach = _quantile(self.count - 1) * self.standard_error(values)
        return self.count > 1 and self.mean(values) > reach + 1e-12

    @cached_property
    def _numbers(self) -> np.ndarray:
        return np.unique(self.units, return_inverse=True)[1]


def accuracy(right: np.ndarray, baseline_right: np.ndarray, evidence: Evidence) -> Score:
    """Accuracy, with Wilson's interval."""
    share = evidence.estimate(right)
    return Score("accuracy", share.value, share.low, share.high, evidence.mean(baseline_right))


def r2(
    actual: np.ndarray,
    predicted: np.ndarray,
    baseline: np.ndarray,
    evidence: Evidence,
    periods: np.ndarray | None = None,
) -> Score:
    """R², with an interval that is computed for log(1 - R²), so that it never passes 1."""
    spreads, errors, baseline_errors = squares(actual, [predicted, baseline], evidence, periods)
    if np.ptp(actual) == 0 or (spread := evidence.mean(spreads)) < 1e-24:
        return Score("r2", None, None, None, None)
    unexplained = evidence.mean(errors) / spread
    baseline_value = 1 - evidence.mean(baseline_errors) / spread
    if evidence.count < 3:
        return Score("r2", 1 - unexplained, None, None, baseline_value)
    down, up = _reaches(evidence.by_unit(errors), evidence.by_unit(spreads))
    low, high = 1 - unexplained * float(np.exp(up)), 1 - unexplained / float(np.exp(down))
    beats = low > max(baseline_value, 0) or all(
        evidence.clearly_positive(trivial - errors) for trivial in (spreads, baseline_errors)
    )
    return Score("r2", 1 - unexplained, low, high, baseline_value, beats)


def squares(
    actual: np.ndarray,
    predictions: list[np.ndarray],
    evidence: Evidence,
    periods: np.ndarray | None,
) -> list[np.ndarray]:
    """The squared error of the mean and then of each prediction, scaled against overflow.

    The mean is that of the row's period, if there are any. Across periods, repeating the latest
    value would seem to explain a random walk.
    """
    places = np.zeros(len(actual), int) if periods is None else np.unique(periods, False, True)[1]
    totals, sizes = (np.bincount(places, evidence.shares * values) for values in (actual, 1.0))
    means, unit = (totals / sizes)[places], np.ptp(actual) or 1
    return [np.square((actual - predicted) / unit) for predicted in (means, *predictions)]


def _reaches(errors: np.ndarray, spreads: np.ndarray) -> tuple[float, float]:
    """How far below and above its estimate log(sum of errors / sum of spreads) may lie.

    This is the delta method, widened where a few units hold most of the error. A sample of heavy
    tails usually lacks the worst of them, and then looks both better and surer than it is.
    """
    leverages = spreads / spreads.sum()
    influences = (errors / (errors.sum() or 1) - leverages) / (
        1 - leverages.clip(0, _MOST_LEVERAGE)
    )
    second, third, fourth = (float(np.sum(influences**power)) for power in (2, 3, 4))
    if fourth == 0:
        return 0.0, 0.0
    degrees = min(max(2 * second**2 / fourth, _FEWEST_DEGREES), len(errors) - 1)  # Satterthwaite's
    both = _quantile(degrees) * _standard_error(influences)
    lean = min(_SKEW_REACH * abs(third) / second, _SKEW_LIMIT / np.sqrt(max(len(errors), 100)))
    return (both, both + lean) if third > 0 else (both + lean, both)


def _standard_error(influences: np.ndarray) -> float:
    count = len(influences)
    return float(np.sqrt(np.square(influences).sum() * count / max(count - 1, 1)))


def _quantile(degrees: float) -> float:
    """The 97.5% quantile of Student's t distribution."""
    return float(stdtrit(max(degrees, 1), 0.975))
