"""What a model predicts at every point of a plane."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from nearkin.core.errors import InputError
from nearkin.estimators.classifiers import KNeighborsClassifier
from nearkin.estimators.regressors import KNeighborsRegressor
from nearkin.explain.protocols import ModelLike
from nearkin.plots.models import Subject, described, subject_of
from nearkin.plots.points import ClassKey, key_for
from nearkin.plots.projection import Components
from nearkin.plots.style import entitle, literal, prepared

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
    subject = subject_of(model)
    if columns is None and len(subject.names) == 2 == len(subject.number_columns):
        columns = subject.number_columns
    if columns is None:
        rows = subject.stored.index.rows[subject.rows]
        components = Components(rows, subject.stored.index.metric)
        points, labels = components.place(rows), components.labels
        predict, detail = _stand_in(subject, points, "these two components")
    else:
        points, labels, predict, detail = _on_columns(subject, columns, refit)

    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    margin = np.where(high > low, 0.05 * (high - low), 0.5)
    across, up = np.linspace(low - margin, high + margin, _STEPS).T
    estimates = predict(np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2))

    key, targets = key_for(subject.stored), subject.stored.targets[subject.rows]
    ax = prepared(ax, (6.4, 5.4 + key.inches))
    if isinstance(key, ClassKey):
        shades = 1 - 0.25 * (1 - key.colors[estimates.argmax(axis=1)])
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
    entitle(ax, f"Predicted {literal(subject.stored.target_name)}", detail)
    return ax


def _on_columns(
    subject: Subject, columns: Sequence[str | int], refit: bool
) -> tuple[np.ndarray, list[str], Predict, str]:
    if isinstance(columns, str) or len(columns) != 2 or columns[0] == columns[1]:
        raise InputError(f"columns must name two different columns, not {columns!r}.")
    names = [subject.name(column, numbers=True) for column in columns]
    values = [subject.cells[name].astype(float) for name in names]
    points, labels = np.column_stack(values), [literal(name, 40) for name in names]
    if refit and len(subject.names) > 2:
        spreads = np.nanstd(points, axis=0)
        spreads[spreads == 0] = 1
        predict, detail = _stand_in(subject, points / spreads, "these two columns, standardised")
        return points, labels, lambda grid: predict(grid / spreads), detail

    def predict_slice(grid: np.ndarray) -> np.ndarray:
        changes = {name: _typical(subject, name) for name in subject.names}
        changes.update(zip(names, grid.T, strict=True))
        return subject.estimates(np.zeros(len(grid), int), changes)

    held = "\nOther columns are held at their median or commonest value" * (len(subject.names) > 2)
    return points, labels, predict_slice, f"The model itself ({subject.description}){held}"


def _typical(subject: Subject, name: str) -> Any:
    """A column's middle or commonest cell."""
    known = pd.Series(subject.cells[name]).dropna()
    if known.empty or isinstance(known.iloc[0], list):
        return None
    return known.median() if name in subject.number_columns else known.value_counts().idxmax()


def _stand_in(subject: Subject, points: np.ndarray, plane: str) -> tuple[Predict, str]:
    """A plain model on the plane alone, with the k and weights of the real one if it has them."""
    stored, settings = subject.stored, subject.model.get_params()
    whole = np.isfinite(points).all(axis=1)
    if not whole.any():
        raise InputError("No training row has a value in both of those columns.")
    points, targets = points[whole], stored.targets[subject.rows][whole]
    k = min(settings.get("n_neighbors") or max(1, round(len(points) ** 0.4)), len(points))
    kind = KNeighborsRegressor if stored.classes is None else KNeighborsClassifier
    model = kind(k, weights=settings["weights"] or "uniform").fit(points, targets)
    detail = f"Not the model itself, but a stand-in ({described(model)})\nfitted on {plane}"
    if stored.classes is None:
        return lambda grid: model.predict(grid)[:, None], detail
    return lambda grid: model.predict(grid)[:, None] == np.arange(targets.max() + 1), detail
