"""The plot of decision regions: what a model predicts at every point of a plane."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from nearkin.core.errors import InputError
from nearkin.estimators.classifiers import KNeighborsClassifier
from nearkin.estimators.regressors import KNeighborsRegressor
from nearkin.explain.protocols import ModelLike
from nearkin.plots.models import PlottedModel, described, to_plot
from nearkin.plots.points import ClassKey, key_for
from nearkin.plots.projection import ClassicalScaling
from nearkin.plots.style import add_title, literal, prepared

_STEPS = 240
Predict = Callable[[np.ndarray], np.ndarray]  # points -> each class's probability, or the value


def decision_regions(
    model: ModelLike,
    columns: Sequence[str | int] | None = None,
    *,
    refit: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Shade a plane by what is predicted there, under the training rows.

    A plane can show the model itself only if the model has two columns. The subtitle always says
    which model is drawn.

    Parameters
    ----------
    model : fitted classifier or regressor
    columns : pair of str or int, optional
        Two columns of numbers. By default the model's own if it has just two, and otherwise the
        first two principal components of its space.
    refit : bool
        For two columns of a model that has more. True draws a stand-in fitted on those two alone.
        False draws the model itself, with the other columns held at their median or commonest
        value. Components always get a stand-in.
    ax : matplotlib.axes.Axes, optional
    """
    plotted = to_plot(model)
    if columns is None and len(plotted.names) == 2 == len(plotted.number_columns):
        columns = plotted.number_columns
    if columns is None:
        rows = plotted.stored.index.rows[plotted.rows]
        components = ClassicalScaling(rows, plotted.stored.index.metric)
        points, labels = components.place(rows), components.labels
        predict, detail = _stand_in(plotted, points, "these two components")
    else:
        points, labels, predict, detail = _on_columns(plotted, columns, refit)

    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    margin = np.where(high > low, 0.05 * (high - low), 0.5)
    across, up = np.linspace(low - margin, high + margin, _STEPS).T
    estimates = predict(np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2))

    key, targets = key_for(plotted.stored), plotted.stored.targets[plotted.rows]
    ax = prepared(ax, (6.4, 5.4 + key.inches))
    if isinstance(key, ClassKey):
        shades = 1 - 0.25 * (1 - key.colors[plotted.stored.rule.decide(estimates)])
    else:
        shades = 1 - 0.7 * (1 - key.scale.to_rgba(estimates[:, 0]))
    if (unreached := np.isnan(estimates[:, 0])).any():
        shades[unreached] = 1
        detail += "\nWhite: no training row is within the radius"
    extent = (across[0], across[-1], up[0], up[-1])
    image = shades.reshape(_STEPS, _STEPS, 4)
    ax.imshow(image, extent=extent, origin="lower", aspect="auto", interpolation="bilinear")
    key.scatter(ax, points, targets)
    key.describe(ax, targets)
    ax.set(xlabel=labels[0], ylabel=labels[1])
    add_title(ax, f"Predicted {literal(plotted.stored.target_name)}", detail)
    return ax


def _on_columns(
    plotted: PlottedModel, columns: Sequence[str | int], refit: bool
) -> tuple[np.ndarray, list[str], Predict, str]:
    """For a plane of two columns: the rows' points, the axis labels, what predicts, a subtitle."""
    if isinstance(columns, str) or len(columns) != 2 or columns[0] == columns[1]:
        raise InputError(f"columns must name two different columns, not {columns!r}.")
    names = [plotted.name(column, numbers=True) for column in columns]
    values = [plotted.cells[name].astype(float) for name in names]
    points, labels = np.column_stack(values), [literal(name, 40) for name in names]
    if refit and len(plotted.names) > 2:
        spreads = np.nanstd(points, axis=0)
        spreads[spreads == 0] = 1
        predict, detail = _stand_in(plotted, points / spreads, "these two columns, standardised")
        return points, labels, lambda grid: predict(grid / spreads), detail

    def predict_slice(grid: np.ndarray) -> np.ndarray:
        changes = {name: _typical(plotted, name) for name in plotted.names}
        changes.update(zip(names, grid.T, strict=True))
        return plotted.estimates(np.zeros(len(grid), int), changes)

    held = "\nOther columns are held at their median or commonest value" * (len(plotted.names) > 2)
    return points, labels, predict_slice, f"The model itself ({plotted.description}){held}"


def _typical(plotted: PlottedModel, name: str) -> Any:
    """A column's middle or commonest cell."""
    known = pd.Series(plotted.cells[name]).dropna()
    if known.empty or isinstance(known.iloc[0], list):
        return None
    return known.median() if name in plotted.number_columns else known.value_counts().idxmax()


def _stand_in(plotted: PlottedModel, points: np.ndarray, plane: str) -> tuple[Predict, str]:
    """A plain model on the plane alone, with the k and weights of the real one if it has them."""
    stored, settings = plotted.stored, plotted.model.get_params()
    whole = np.isfinite(points).all(axis=1)
    if not whole.any():
        raise InputError("No training row has a value in both of those columns.")
    points, targets = points[whole], stored.targets[plotted.rows][whole]
    k = min(settings.get("n_neighbors") or max(1, round(len(points) ** 0.4)), len(points))
    kind = KNeighborsRegressor if stored.classes is None else KNeighborsClassifier
    model = kind(k, weights=settings["weights"] or "uniform").fit(points, targets)
    detail = f"Not the model itself, but a stand-in ({described(model)})\nfitted on {plane}"
    if stored.classes is None:
        return lambda grid: model.predict(grid)[:, None], detail
    return lambda grid: model.predict(grid)[:, None] == np.arange(targets.max() + 1), detail
