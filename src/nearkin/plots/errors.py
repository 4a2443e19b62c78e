"""Plots of predictions against the truth: the confusion matrix, a scatter, and calibration."""

from dataclasses import astuple
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, PowerNorm
from matplotlib.ticker import PercentFormatter
from scipy.stats import beta

from nearkin.core.display import counted, figure, percent
from nearkin.core.errors import InputError
from nearkin.insight.evaluation import Evaluation
from nearkin.insight.evaluation.breakdown import class_places
from nearkin.plots.style import (
    BLUE,
    GRID,
    INK,
    MUTED,
    SMALL,
    add_title,
    dot_area,
    literal,
    prepared,
    sample,
)

_MOST_CLASSES = 30
_MOST_DOTS = 3000
_SLANTED = {"ha": "right", "va": "center", "rotation_mode": "anchor"}
_SHADES = LinearSegmentedColormap.from_list("shares", ["#ffffff", "#8cc3e6", BLUE, "#00456b"])


def confusion_matrix(y_true: Any, y_pred: Any, *, ax: Axes | None = None) -> Axes:
    """Draw how often each class was taken for each other.

    Cells hold counts and are shaded by their share of the actual class, so that a rare class is
    as visible as a common one. Past 30 classes, the rarest are pooled.

    Parameters
    ----------
    y_true, y_pred : array-like
    ax : matplotlib.axes.Axes, optional
    """
    classes, actual, predicted = class_places(*_paired(y_true, y_pred))
    right = np.mean(actual == predicted)
    labels, counts = _pooled(classes, actual, predicted)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    size = len(labels)

    ax = prepared(ax, (min(4.6 + 0.13 * size, 8.0), min(4.2 + 0.13 * size, 7.8)))
    edges = np.arange(size + 1) - 0.5
    ax.pcolormesh(
        edges, edges, shares, cmap=_SHADES, norm=PowerNorm(0.6, 0, 1), ec="#e8ecef", lw=0.5
    )
    cell_points = ax.bbox.width / ax.figure.dpi * 72 / size
    points = min(11, cell_points / (0.62 * len(f"{counts.max():,}") + 0.3))
    for row, column in zip(*np.nonzero(counts + (size <= 6)), strict=True):
        text = f"{counts[row, column]:,}"
        if size <= 6 and counts[row, column]:
            text += f"\n{percent(shares[row, column], 0)}"
        color = "white" if shares[row, column] > 0.3 else INK
        ax.text(column, row, text, ha="center", va="center", size=points, color=color)
    crowded = max(map(len, labels)) * 6.5 > cell_points * 1.1 and max(map(len, labels)) > 1
    ax.set_xticks(range(size), labels)
    if crowded:
        for label in ax.get_xticklabels():
            label.update(_SLANTED | {"rotation": 40 if size <= 12 else 90})
    ax.set_yticks(range(size), labels)
    ax.tick_params(length=0, labelcolor=INK, labelsize=min(SMALL, cell_points * 0.75))
    ax.set(xlabel="Predicted", ylabel="Actual", ylim=(size - 0.5, -0.5))
    ax.spines[:].set_visible(False)
    detail = f"{percent(right)} of {counted(len(actual), 'row')} are right"
    add_title(ax, "What is taken for what", detail)
    return ax


def _pooled(
    classes: list[Any], actual: np.ndarray, predicted: np.ndarray
) -> tuple[list[str], np.ndarray]:
    """The labels and counts of the confusion matrix, with the rarest classes as one."""
    sizes = np.bincount(actual, minlength=len(classes))
    room = _MOST_CLASSES - (len(classes) > _MOST_CLASSES)
    kept = np.sort(np.argsort(-sizes, kind="stable")[:room])
    labels = [literal(classes[place], 18) for place in kept]
    if len(kept) < len(classes):
        labels.append(counted(len(classes) - len(kept), "other"))
    places = np.full(len(classes), len(kept))
    places[kept] = np.arange(len(kept))
    counts = np.zeros((len(labels), len(labels)), dtype=int)
    np.add.at(counts, (places[actual], places[predicted]), 1)
    return labels, counts


def predicted_vs_actual(y_true: Any, y_pred: Any, *, ax: Axes | None = None) -> Axes:
    """Draw predicted values against actual ones, with the line on which they would be equal.

    At most 3,000 rows are drawn, picked at random; the error in the subtitle counts them all.

    Parameters
    ----------
    y_true, y_pred : array-like
    ax : matplotlib.axes.Axes, optional
    """
    actual, predicted = (values.astype(float) for values in _paired(y_true, y_pred))
    if not (known := np.isfinite(actual + predicted)).any():
        raise InputError("No row has both an actual and a predicted value.")
    actual, predicted = actual[known], predicted[known]
    rows = sample(len(actual), _MOST_DOTS)
    ax = prepared(ax, (5.4, 5.4))
    alpha = float(np.clip(14 / np.sqrt(len(rows)), 0.25, 0.8))
    ax.scatter(actual[rows], predicted[rows], dot_area(len(rows)), BLUE, alpha=alpha, linewidths=0)
    ends = [*ax.get_xlim(), *ax.get_ylim()]
    limits = (min(ends), max(ends))
    ax.plot(limits, limits, color=MUTED, lw=1, ls="--")
    ax.set(xlim=limits, ylim=limits, xlabel="Actual", ylabel="Predicted")
    ax.locator_params(nbins=6)
    ax.grid(color=GRID)
    error = figure(np.mean(np.abs(predicted - actual)))
    detail = f"Off by {error} on average, over {counted(len(actual), 'row')}"
    add_title(ax, "Predicted against actual", detail)
    return ax


def calibration(evaluation: Evaluation, *, ax: Axes | None = None) -> Axes:
    """Draw how often a classifier's probabilities came true, with 95% intervals.

    Of two classes the rarer is drawn; of more, each row's predicted class.

    Parameters
    ----------
    evaluation : Evaluation
        From `assess` or `evaluate`.
    ax : matplotlib.axes.Axes, optional
    """
    if not evaluation.calibration:
        raise InputError("calibration needs the evaluation of a classifier.")
    given, observed, rows = np.array([astuple(part) for part in evaluation.calibration]).T
    low, high = beta.ppf([[0.025], [0.975]], observed * rows + 0.5, (1 - observed) * rows + 0.5)
    ax = prepared(ax, (5.4, 5.4))
    ax.vlines(given, np.minimum(low, observed), np.maximum(high, observed), color=BLUE, alpha=0.4)
    ax.plot(given, observed, "o", color=BLUE, clip_on=False)
    limits = (0, min(1, 1.1 * max(given.max(), high.max())))
    ax.plot(limits, limits, color=MUTED, lw=1, ls="--", zorder=1)
    label = evaluation.positive_label
    subject = "the predicted class" if label is None else literal(label, 20)
    ax.set(xlim=limits, ylim=limits, xlabel=f"Predicted chance of {subject}")
    ax.set(ylabel="How often it came true")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    ax.grid(color=GRID)
    add_title(ax, "Can the chances be believed?", "On the dashed line, they are exactly right")
    return ax


def _paired(y_true: Any, y_pred: Any) -> tuple[np.ndarray, np.ndarray]:
    actual, predicted = np.ravel(y_true), np.ravel(y_pred)
    if len(actual) != len(predicted) or not len(actual):
        raise InputError(
            "y_true and y_pred must hold one value for each of the same rows, but they have "
            f"{len(actual):,} and {len(predicted):,}."
        )
    return actual, predicted
