"""Where a model goes wrong: by class, or by range of the target."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearkin.core.python_values import plain_values

_RANGES = 5


@dataclass(frozen=True)
class ClassResult:
    """`recall` is None if no scored row has the label, and `precision` if none was given it."""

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
class RangeResult:
    """The rows whose actual value is from `low` to `high`. `bias` is predicted minus actual."""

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


def by_class(actual: Any, predicted: Any) -> tuple[list[ClassResult], list[Confusion]]:
    """Each class's recall and precision, and the confusion matrix from its largest cell down."""
    labels, truth, guess = class_places(actual, predicted)
    count = len(labels)
    hits, sizes, calls = (
        np.bincount(places, minlength=count).tolist()
        for places in (truth[truth == guess], truth, guess)
    )
    classes = [
        ClassResult(label, size, hit / size if size else None, hit / called if called else None)
        for label, hit, size, called in zip(labels, hits, sizes, calls, strict=True)
    ]
    cells, rows = np.unique(truth * count + guess, return_counts=True)
    confusion = [
        Confusion(labels[cells[place] // count], labels[cells[place] % count], int(rows[place]))
        for place in np.argsort(-rows, kind="stable")
    ]
    return classes, confusion


def in_units(actual: np.ndarray, predicted: np.ndarray, baseline: np.ndarray) -> Errors:
    misses = np.abs(predicted - actual)
    return Errors(
        mae=float(misses.mean()),
        median=float(np.median(misses)),
        rmse=float(np.hypot.reduce(misses) / np.sqrt(len(misses))),
        baseline_mae=float(np.abs(baseline - actual).mean()),
    )


def by_range(actual: np.ndarray, predicted: np.ndarray) -> list[RangeResult]:
    """The error in each fifth of the actual values. Equal values stay in one range."""
    edges = np.quantile(actual, np.arange(1, _RANGES) / _RANGES, method="lower")
    places = np.searchsorted(edges, actual)
    results = []
    for place in np.unique(places):
        values, misses = actual[places == place], (predicted - actual)[places == place]
        low, high, mae = float(values.min()), float(values.max()), float(np.abs(misses).mean())
        results.append(RangeResult(low, high, len(values), mae, float(misses.mean())))
    return results
