"""Partial dependence plots: how the prediction moves with one column."""

import datetime as dt
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import PercentFormatter

from nearkin.core.errors import InputError
from nearkin.core.python_values import plain_values
from nearkin.explain.protocols import ModelLike
from nearkin.plots.models import PlottedModel, to_plot
from nearkin.plots.style import (
    BLUE,
    COLORS,
    GRID,
    ORANGE,
    add_title,
    dot_area,
    legend_below,
    literal,
    prepared,
)

_STEPS, _MOST_LEVELS = 25, 8
_FEWEST_ROWS = 5  # of a level; a rarer one may be somebody's name
_TAIL = 0.02


def column_effect(model: ModelLike, column: str | int, *, ax: Axes | None = None) -> Axes:
    """Draw the mean prediction for 100 training rows as one column is changed in all of them.

    This is the column's partial dependence. Numbers and dates run over the middle 96% of the
    training rows, and a category shows its 8 commonest levels. No single row is drawn.

    Parameters
    ----------
    model : fitted classifier or regressor
        For a classifier, the lines are the probabilities of the rarer of two classes, or else of
        the 7 commonest.
    column : str or int
    ax : matplotlib.axes.Axes, optional
    """
    plotted = to_plot(model)
    stored, name = plotted.stored, plotted.name(column)
    if not len(grid := sweep(plotted, name)):
        raise InputError(f"Column {name!r} has no numbers, dates or common levels to go through.")
    means, by_level = plotted.mean_estimates(name, grid), grid.dtype == object
    commonest = np.argsort(-np.atleast_1d(stored.overall), kind="stable")
    outputs = commonest[1:] if len(commonest) == 2 else np.sort(commonest[: len(COLORS)])

    ax = prepared(ax, (5.4, 4.0))
    look: dict[str, Any] = {"marker": "o", "ls": ""} if by_level else {"lw": 2}
    along = np.arange(len(grid)) if by_level else grid
    lines = [
        ax.plot(along, means[:, output], color=color, **look)[0]
        for output, color in zip(outputs, COLORS, strict=False)
    ]
    if by_level:
        levels = [literal(level, 14) for level in grid]
        slant: dict[str, Any] = {"rotation": 35, "ha": "right"} if len("".join(levels)) > 20 else {}
        ax.set_xticks(along, levels, **slant)
        ax.set_xlim(-0.5, len(grid) - 0.5)
    elif grid.dtype.kind == "M":
        ticks = AutoDateLocator(minticks=2, maxticks=5)
        ax.xaxis.set(major_locator=ticks, major_formatter=ConciseDateFormatter(ticks))
    else:
        ax.locator_params("x", nbins=4)
    ax.grid(color=GRID)
    detail = f"Mean predicted {literal(stored.target_name, 20)}"
    if stored.labels:
        labels = [literal(stored.labels[output], 18) for output in outputs]
        detail = f"Mean chance of {labels[0] if len(labels) == 1 else 'each class'}"
        ax.yaxis.set_major_formatter(PercentFormatter(1))
        if len(labels) > 1:
            legend_below(ax, lines, labels, drop=0.7 if by_level else 0.3)
    add_title(ax, literal(name, 26), detail)
    return ax


def sweep(plotted: PlottedModel, name: str) -> np.ndarray:
    """The values to try in a column; none if it holds such things as text or vectors."""
    known = [value for value in plain_values(plotted.cells[name]) if value is not None]
    if name in plotted.number_columns:
        low, high = np.quantile(known, [_TAIL, 1 - _TAIL])
        return (
            np.linspace(low, high, _STEPS)
            if low < high
            else np.unique(known).astype(float)[[0, -1]]
        )
    if name not in plotted.stored.categories and known and isinstance(known[0], dt.date):
        start, end = (
            pd.Series(pd.to_datetime(known)).dt.tz_localize(None).quantile([_TAIL, 1 - _TAIL])
        )
        return pd.date_range(start, end, _STEPS).to_numpy()
    counts = Counter(value for value in known if not isinstance(value, list))
    common = [level for level, count in counts.most_common(_MOST_LEVELS) if count >= _FEWEST_ROWS]
    return np.array(sorted(common, key=lambda level: (isinstance(level, str), level)), object)


def regression_curve(
    model: ModelLike, column: str | int | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw a regressor's prediction against one column, over the training rows.

    If the model has more columns, the curve is the mean prediction for 100 training rows as that
    one column is changed in all of them: its partial dependence.

    Parameters
    ----------
    model : fitted regressor
    column : str or int, optional
        A column of numbers; by default the one with the most weight, or else the first.
    ax : matplotlib.axes.Axes, optional
    """
    plotted = to_plot(model)
    stored = plotted.stored
    if stored.classes is not None:
        raise InputError("regression_curve needs a regressor. For classes, use decision_regions.")
    if column is None:
        column = max(
            plotted.number_columns, key=lambda name: plotted.weights.get(name, 0), default=0
        )
    name = plotted.name(column, numbers=True)
    values = plotted.cells[name].astype(float)
    alone = len(plotted.names) == 1
    grid = np.linspace(np.nanmin(values), np.nanmax(values), 600 if alone else 60)
    curve = plotted.mean_estimates(name, grid)[:, 0]

    ax = prepared(ax, (6.4, 4.6))
    alpha = 0.85 if len(values) < 200 else 0.35
    targets = stored.targets[plotted.rows]
    dots = ax.scatter(values, targets, dot_area(len(values)), BLUE, alpha=alpha, linewidths=0)
    (line,) = ax.plot(grid, curve, color=ORANGE, lw=2)
    # Labelled, so that a later ax.legend() keeps them beside whatever the user adds.
    dots.set_label(f"{plotted.sampling} training rows")
    line.set_label("prediction" if alone else "mean prediction")
    legend_below(ax, *ax.get_legend_handles_labels())
    ax.set(xlabel=literal(name, 40), ylabel=literal(stored.target_name, 40))
    averaged = "" if alone else ", averaged over the other columns"
    add_title(ax, f"Predicted {literal(stored.target_name)}", plotted.description + averaged)
    return ax
