"""Maps of rows in the model's own space: all of them, or those around one query."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle
from matplotlib.text import Text
from scipy.spatial.distance import cdist

from nearkin.core.display import counted, figure, percent
from nearkin.core.errors import InputError
from nearkin.core.python_values import plain_values
from nearkin.explain.answers import Answer
from nearkin.explain.protocols import ModelLike, StoredRows
from nearkin.plots.models import MOST_DOTS, PlottedModel, rows_of, to_plot
from nearkin.plots.points import ClassKey, key_for
from nearkin.plots.projection import ClassicalScaling, distances_between, tsne
from nearkin.plots.style import (
    BLUE,
    COLORS,
    FAINT,
    INK,
    MUTED,
    SMALL,
    add_title,
    drop_overlapping,
    literal,
    prepared,
    sample,
)
from nearkin.table import as_table

_MOST_NEIGHBORS = 20
_MOST_OTHERS = 40  # near rows with no vote, which are drawn faintly
_LABELLED, _LEAST_LABELLED = 10, 0.015  # how many neighbours are named, and from what share
_LABEL: dict[str, Any] = {
    "ha": "center", "va": "center", "size": 8, "color": INK, "zorder": 5,
    "bbox": {"boxstyle": "round,pad=0.15", "fc": "#ffffffd0", "lw": 0},
}  # fmt: skip


def row_map(
    model: ModelLike,
    X: Any = None,
    y: Any = None,
    *,
    method: str = "pca",
    max_rows: int = MOST_DOTS,
    ax: Axes | None = None,
) -> Axes:
    """Draw rows on a map of the model's own space, marked by target.

    Parameters
    ----------
    model : fitted classifier or regressor
    X : table, optional
        The rows to draw; by default the training rows.
    y : array-like, optional
        The targets of `X`; by default the model's predictions.
    method : {"pca", "tsne"}
        "pca" keeps large distances, and takes its axes from the training rows. "tsne" keeps
        neighbourhoods, and is slower.
    max_rows : int
        If there are more rows, this many are picked at random.
    ax : matplotlib.axes.Axes, optional
    """
    if method not in ("pca", "tsne"):
        raise InputError(f"method must be 'pca' or 'tsne', not {method!r}.")
    if max_rows < 1:
        raise InputError(f"max_rows must be at least 1, not {max_rows}.")
    plotted = to_plot(model, max_rows)
    stored, index = plotted.stored, plotted.stored.index
    rows, targets = index.rows[plotted.rows], stored.targets[plotted.rows]
    components = ClassicalScaling(rows, index.metric)
    detail = f"{plotted.sampling} training rows, by {literal(stored.target_name)}"
    if X is not None:
        rows, targets = _given_rows(plotted, X, y)
        source = "predicted " if y is None else ""
        detail = f"{counted(len(targets), 'row')}, by {source}{literal(stored.target_name)}"
    points, labels = components.place(rows), components.labels
    if method == "tsne":
        points, labels = tsne(rows, index.metric, points), ["t-SNE 1", "t-SNE 2"]

    key = key_for(stored)
    ax = prepared(ax, (6.4, 5.4 + key.inches))
    key.scatter(ax, points, targets)
    key.describe(ax, targets, drop=0.3)
    if isinstance(key, ClassKey) and len(key.named) > len(COLORS):
        ax.autoscale_view()  # labels are measured now, not when the figure is drawn
        drop_overlapping(_class_names(ax, key, points, targets))
    ax.set(xticks=[], yticks=[], xlabel=labels[0], ylabel=labels[1])
    add_title(ax, "The rows as the model sees them", detail)
    return ax


def _given_rows(plotted: PlottedModel, X: Any, y: Any) -> tuple[Any, np.ndarray]:
    X = plotted.prepare(X)
    rows = plotted.stored.encode(X)
    y = np.column_stack([plotted.model.predict(X)])[:, 0] if y is None else y
    targets = plain_values(np.ravel(y))
    if len(targets) != rows.shape[0]:
        raise InputError(f"X has {rows.shape[0]:,} rows but y has {len(targets):,} values.")
    picked = sample(len(targets), plotted.most)
    if plotted.stored.classes is None:
        return rows[picked], np.array(targets, dtype=float)[picked]
    places = {label: place for place, label in enumerate(plain_values(plotted.stored.classes))}
    return rows[picked], np.array([places.get(targets[row], -1) for row in picked])


def _class_names(
    ax: Axes, key: ClassKey, points: np.ndarray, targets: np.ndarray
) -> Iterator[Text]:
    """Once colours repeat, write each class's name where its rows are thickest."""
    for place in np.intersect1d(key.named, targets):
        own = points[targets == place]
        thickest = own[np.quantile(cdist(own, own), 0.25, axis=1).argmin()]
        look: Any = _LABEL | {"bbox": _LABEL["bbox"] | {"ec": key.colors[place], "lw": 1}}
        yield ax.annotate(key.labels[place], thickest, **look)


def neighbors(model: ModelLike, X: Any, *, row: int = 0, ax: Axes | None = None) -> Axes:
    """Draw one query with the rows that voted on it, and other near rows faintly.

    Each row stands at its true distance from the query, and its dot grows with its share of the
    vote. Rows that are like each other lie in a similar direction. At most 20 neighbours are drawn.

    Parameters
    ----------
    model : fitted classifier or regressor
    X : table
    row : int
        The query's position in `X`.
    ax : matplotlib.axes.Axes, optional
    """
    plotted = to_plot(model)
    stored = plotted.stored
    count = X.shape[0] if hasattr(X, "shape") else len(as_table(X))
    if not 0 <= row < count:
        raise InputError(f"row must be from 0 to {count - 1:,}, not {row}.")
    query = rows_of(plotted.prepare(X), [row])
    answer = plotted.model.explain(query, limit=_MOST_NEIGHBORS)[0]
    rows, points = _surroundings(stored, stored.encode(query), answer)
    listed, targets = len(answer.neighbors), stored.targets[rows]
    shares = np.abs([neighbor.share for neighbor in answer.neighbors])

    ax = prepared(ax, (6.0, 6.0))
    key = key_for(stored)
    key.scatter(ax, points[listed:], targets[listed:], s=30, alpha=0.4)
    key.scatter(ax, points[:listed], targets[:listed], s=_areas(shares), alpha=1, zorder=3)
    key.describe(ax, targets, drop=0.1)
    ax.scatter(0, 0, marker="*", s=220, c=INK, edgecolors="white", zorder=4)
    edge = 1.08 * (np.hypot(*points.T).max() or 1)
    ax.set(xlim=(-edge, edge), ylim=(-edge, edge), aspect="equal", xticks=[], yticks=[])
    ax.spines[:].set_visible(False)
    if listed:
        _draw_votes(ax, answer, points[:listed], shares)
    if stored.labels is None:
        verdict = figure(answer.prediction, 4)
    else:
        chance = np.asarray(answer.estimate)[stored.labels.index(answer.prediction)]
        verdict = f"{literal(answer.prediction, 20)} ({percent(chance, 0)})"
    detail = f"The query (star) and {counted(listed, 'neighbour')}, at true distances"
    if answer.remainder_rows:
        share = percent(answer.remainder_share, 0)
        detail += f"\nThe other {answer.remainder_rows:,} have {share} of the vote"
    add_title(ax, f"Row {row} is predicted to be {verdict}", detail)
    return ax


def _surroundings(stored: StoredRows, query: Any, answer: Answer) -> tuple[np.ndarray, np.ndarray]:
    """The neighbours, then other near rows, and their places around a query at the origin."""
    index, count = stored.index, len(stored.targets)
    listed = stored.rows_numbered([kin.row for kin in answer.neighbors])
    wanted = len(listed) + min(_MOST_OTHERS, 10 + 2 * len(listed))
    nearest = index.nearest(query, min(count, wanted))[1][0]
    rows = np.concatenate([listed, nearest[~np.isin(nearest, listed)]])
    components = ClassicalScaling(index.rows[rows], index.metric)
    offsets = components.place(index.rows[rows]) - components.place(query)
    angles = np.arctan2(offsets[:, 1], offsets[:, 0])
    # Stretch the angles so that the neighbours stand evenly around the circle and hide nothing.
    if len(listed) > 1:
        own = np.sort(angles[: len(listed)])
        ranks = np.interp(
            angles, [own[-1] - 2 * np.pi, *own, own[0] + 2 * np.pi], range(len(own) + 2)
        )
        ranks[np.argsort(angles[: len(listed)])] = np.arange(len(own)) + 1
        angles = ranks * (2 * np.pi / len(own)) + 0.4
    radii = distances_between(query, index.rows[rows], index.metric)[0]
    return rows, radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])


def _draw_votes(ax: Axes, answer: Answer, points: np.ndarray, shares: np.ndarray) -> None:
    reach = max(kin.distance for kin in answer.neighbors)
    ax.add_patch(Circle((0, 0), reach, fc=BLUE + "0d", ec=FAINT, ls="--", zorder=0))
    scale = f"Ring: distance {figure(reach)}" if reach else "Only exact matches vote"
    ax.text(0, 0, scale, transform=ax.transAxes, size=SMALL, c=MUTED)
    for point, share in zip(points, shares, strict=True):
        ax.plot([0, point[0]], [0, point[1]], c=FAINT, lw=0.3 + 6 * share, zorder=1)
    drop_overlapping(_neighbor_names(ax, answer, points, shares))


def _neighbor_names(
    ax: Axes, answer: Answer, points: np.ndarray, shares: np.ndarray
) -> Iterator[Text]:
    for place in np.argsort(-shares, kind="stable")[:_LABELLED]:
        if (kin := answer.neighbors[place]).share >= _LEAST_LABELLED:
            name = f"row {kin.row}" if kin.id is None else literal(kin.id, 14)
            lift = np.copysign(7 + np.sqrt(_areas(shares[place])) / 2, points[place, 1])
            text = f"{name}: {percent(kin.share, 0)}"
            yield ax.annotate(text, points[place], (0, lift), textcoords="offset points", **_LABEL)


def _areas(shares: Any) -> Any:
    return 25 + 600 * shares**0.8
