"""Where a model goes wrong: by class, or by range of the target."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import kl_div
from sklearn import metrics

from nearkin.core.arrays import quantile_bins
from nearkin.core.python_values import plain_values

_RANGES = 5


@dataclass(frozen=True)
class ClassResult:
    """One class's recall and precision.

    `recall` is None if no scored row has the label, and `precision` if none was given it.
    """

    label: Any
    rows: int
    recall: float | None
    precision: float | None


@dataclass(frozen=True)
class Confusion:
    """One cell of the confusion matrix that is not zero."""

    actual: Any
    predicted: Any
    rows: int


@dataclass(frozen=True)
class Errors:
    """Errors in the target's units: mean and median absolute, root mean square, the baseline's."""

    mae: float
    median: float
    rmse: float
    baseline_mae: float


@dataclass(frozen=True)
class Totals:
    """The scores of a target that is never negative, such as an amount or a count.

    Attributes
    ----------
    predicted, actual : float
        The sum of the predictions and that of the targets, each row times its weight.
    deviance_explained, baseline_deviance_explained : float or None
        The share of the Poisson deviance around the mean that the model removes (D²), and that the
        baseline does. Unlike R², it is not decided by the largest values. It is None if a row
        that is above 0 was predicted not to be.
    """

    predicted: float
    actual: float
    deviance_explained: float | None
    baseline_deviance_explained: float | None


@dataclass(frozen=True)
class RangeResult:
    """The error where the actual value is from `low` to `high`. `bias` is predicted less actual."""

    low: float
    high: float
    rows: int
    mae: float
    bias: float


def class_places(actual: Any, predicted: Any) -> tuple[list[Any], np.ndarray, np.ndarray]:
    """The labels of both, in order, and each row's position among them."""
    both = plain_values(actual) + plain_values(predicted)
    labels = sorted(set(both), key=_reading_order)
    positions = {label: place for place, label in enumerate(labels)}
    places = np.array([positions[label] for label in both])
    return labels, places[: len(actual)], places[len(actual) :]


def _reading_order(label: Any) -> tuple[float, str]:
    """Numbers by size, also when they are spelled as text, then the rest by their text."""
    try:
        number = float(label)
    except (TypeError, ValueError):
        number = np.inf
    return np.inf if np.isnan(number) else number, str(label)


def by_class(
    actual: Any, predicted: Any, weights: np.ndarray | None = None
) -> tuple[list[ClassResult], list[Confusion]]:
    """Each class's recall and precision, and the confusion matrix from its largest cell down."""
    labels, truth, answers = class_places(actual, predicted)
    count = len(labels)
    precisions, recalls, *_ = metrics.precision_recall_fscore_support(
        truth, answers, sample_weight=weights, zero_division=np.nan
    )
    sizes = np.bincount(truth, minlength=count).tolist()
    classes = [
        ClassResult(label, size, *(None if np.isnan(share) else float(share) for share in shares))
        for label, size, *shares in zip(labels, sizes, recalls, precisions, strict=True)
    ]
    cells, rows = np.unique(truth * count + answers, return_counts=True)
    confusion = [
        Confusion(labels[cells[place] // count], labels[cells[place] % count], int(rows[place]))
        for place in np.argsort(-rows, kind="stable")
    ]
    return classes, confusion


def in_units(
    actual: np.ndarray, predicted: np.ndarray, baseline: np.ndarray, weights: np.ndarray | None
) -> Errors:
    """A regressor's errors in the target's units."""

    def error(measure: Any, answers: np.ndarray) -> float:
        unit = np.abs(answers - actual).max() or 1  # so that no square overflows
        return float(measure(actual / unit, answers / unit, sample_weight=weights) * unit)

    return Errors(
        mae=error(metrics.mean_absolute_error, predicted),
        median=error(metrics.median_absolute_error, predicted),
        rmse=error(metrics.root_mean_squared_error, predicted),
        baseline_mae=error(metrics.mean_absolute_error, baseline),
    )


def totals(
    actual: np.ndarray, predicted: np.ndarray, baseline: np.ndarray, weights: np.ndarray | None
) -> Totals | None:
    """None unless the targets vary and are never negative."""
    if actual.min() < 0 or actual.min() == actual.max():
        return None
    weights = np.ones(len(actual)) if weights is None else weights
    mean = np.average(actual, weights=weights)

    def deviance(answers: Any) -> float:
        return float((weights * kl_div(actual / mean, answers / mean)).sum())

    shares = (1 - deviance(answers) / deviance(mean) for answers in (predicted, baseline))
    explained = (share if np.isfinite(share) else None for share in shares)
    return Totals(float((weights * predicted).sum()), float((weights * actual).sum()), *explained)


def by_range(
    actual: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None = None
) -> list[RangeResult]:
    """The error in each fifth of the actual values. Equal values stay in one range."""
    places = quantile_bins(actual, _RANGES)
    results = []
    for inside in np.unique(places)[:, None] == places:
        values, residuals = actual[inside], (predicted - actual)[inside]
        own = None if weights is None else weights[inside]
        mae, bias = np.average([np.abs(residuals), residuals], axis=1, weights=own).tolist()
        results.append(
            RangeResult(float(values.min()), float(values.max()), len(values), mae, bias)
        )
    return results
