"""A regressor's prediction along one column."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from nearkin.core.errors import InputError
from nearkin.plots.models import described, subject_of
from nearkin.plots.style import BLUE, ORANGE, dot_area, entitle, legend_below, literal, prepared


def regression_curve(
    model: Any, column: str | int | None = None, *, ax: Axes | None = None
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
    subject = subject_of(model)
    stored = subject.stored
    if stored.classes is not None:
        raise InputError("regression_curve needs a regressor. For classes, use decision_regions.")
    if column is None:
        column = max(
            subject.number_columns, key=lambda name: subject.weights.get(name, 0), default=0
        )
    name = subject.name(column, numbers=True)
    values = subject.cells[name].astype(float)
    alone = len(subject.names) == 1
    grid = np.linspace(np.nanmin(values), np.nanmax(values), 600 if alone else 60)
    curve = subject.mean_estimates(name, grid)[:, 0]

    ax = prepared(ax, (6.4, 4.6))
    alpha = 0.85 if len(values) < 200 else 0.35
    targets = stored.targets[subject.rows]
    dots = ax.scatter(values, targets, dot_area(len(values)), BLUE, alpha=alpha, linewidths=0)
    (line,) = ax.plot(grid, curve, color=ORANGE, lw=2)
    # Labelled, so that a later ax.legend() keeps them beside whatever the user adds.
    dots.set_label(f"{subject.sampling} training rows")
    line.set_label("prediction" if alone else "mean prediction")
    legend_below(ax, *ax.get_legend_handles_labels())
    ax.set(xlabel=literal(name, 40), ylabel=literal(stored.target_name, 40))
    averaged = "" if alone else ", averaged over the other columns"
    entitle(ax, f"Predicted {literal(stored.target_name)}", described(subject.model) + averaged)
    return ax
