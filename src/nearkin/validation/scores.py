"""Accuracy and R², each with a 95% interval that counts related rows as one piece of evidence."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit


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

    @property
    def beats_baseline(self) -> bool:
        """Whether the whole interval lies above the baseline, and above zero."""
        return self.low is not None and self.low > max(self.baseline or 0, 0)


def accuracy(right: np.ndarray, baseline_right: np.ndarray, units: np.ndarray) -> Score:
    """Wilson's interval, on as many independent rows as would vary as much as the `units` do."""
    value, sizes = float(right.mean()), np.unique(units, return_counts=True)[1]
    variance = _variance_of_sum((right - value) / len(right), units)
    count = sizes.sum() ** 2 / (sizes**2).sum()  # if every unit's rows stand or fall together
    if variance > 0:
        count = np.clip(value * (1 - value) / variance, count, len(right))
    squared = _quantile(len(sizes)) ** 2
    middle = (value * count + squared / 2) / (count + squared)
    half = np.sqrt(squared * (value * (1 - value) * count + squared / 4)) / (count + squared)
    low, high = float(np.clip(middle - half, 0, value)), float(np.clip(middle + half, value, 1))
    return Score("accuracy", value, low, high, float(baseline_right.mean()))


def r2(actual: np.ndarray, predicted: np.ndarray, baseline: np.ndarray, units: np.ndarray) -> Score:
    """The delta method on log(1 - R²), so that the interval never passes 1."""
    unit = np.ptp(actual)
    if unit == 0:
        return Score("r2", None, None, None, None)
    spreads, errors, baseline_errors = (
        ((actual - guess) / unit) ** 2 for guess in (actual.mean(), predicted, baseline)
    )
    unexplained = float(errors.sum() / spreads.sum())
    baseline_value = float(1 - baseline_errors.sum() / spreads.sum())
    if (count := len(np.unique(units))) < 3:
        return Score("r2", 1 - unexplained, None, None, baseline_value)
    influences = errors / (errors.sum() or 1) - spreads / spreads.sum()
    factor = float(np.exp(_quantile(count) * np.sqrt(_variance_of_sum(influences, units))))
    low, high = 1 - unexplained * factor, 1 - unexplained / factor
    return Score("r2", 1 - unexplained, low, high, baseline_value)


def _variance_of_sum(influences: np.ndarray, units: np.ndarray) -> float:
    totals = np.bincount(np.unique(units, return_inverse=True)[1], influences)
    return float((totals**2).sum() * len(totals) / max(len(totals) - 1, 1))


def _quantile(units: int) -> float:
    return float(stdtrit(max(units - 1, 1), 0.975))
