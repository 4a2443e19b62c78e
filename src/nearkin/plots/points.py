"""The keys by which a dot shows its target: a colour and shape per class, or a colour scale."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PathCollection
from matplotlib.colors import Normalize, to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.markers import MarkerStyle

from nearkin.core.display import counted
from nearkin.core.python_values import plain_values
from nearkin.explain.protocols import StoredRows
from nearkin.plots.style import (
    COLORS,
    FAINT,
    MARKERS,
    SMALL,
    dot_area,
    group_thousands,
    legend_below,
    legend_columns,
    literal,
)

_MOST_CLASSES = 30
_USUAL_WIDTH = 5.0  # inches
_BULK = {"o": 1, "^": 1.2, "s": 0.9, "D": 0.85, "v": 1.2, "P": 1.2}  # so that all look one size


class ClassKey:
    """The key for classes. The commonest get a colour and shape of their own; the rest are grey."""

    def __init__(self, stored: StoredRows) -> None:
        self.labels = [literal(label, 18) for label in plain_values(stored.classes)]
        sizes = np.bincount(stored.targets, minlength=len(self.labels))
        self.named = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_CLASSES])
        # The extra last place serves position -1, a label that the model has never seen.
        colors, self.markers = [FAINT] * (len(sizes) + 1), ["o"] * (len(sizes) + 1)
        for rank, place in enumerate(self.named):
            colors[place] = COLORS[rank % len(COLORS)]
            self.markers[place] = MARKERS[rank % len(MARKERS)]
        self.colors = to_rgba_array(colors)
        columns = legend_columns([self.labels[place] for place in self.named], _USUAL_WIDTH)
        self.inches = 0.2 * np.ceil(len(self.named) / columns)  # the height to allow for the legend

    def scatter(self, ax: Axes, points: np.ndarray, targets: np.ndarray, **style: Any) -> None:
        dots = _dots(ax, points, self.colors[targets], style)
        shapes = {name: MarkerStyle(name).scaled(_BULK[name]) for name in MARKERS}
        paths = {name: x.get_path().transformed(x.get_transform()) for name, x in shapes.items()}
        dots.set_paths([paths[self.markers[target]] for target in targets])

    def describe(self, ax: Axes, targets: np.ndarray, drop: float = 0.5) -> None:
        shown = np.intersect1d(self.named, targets).tolist()
        labels = [self.labels[place] for place in shown]
        if others := len(np.setdiff1d(targets, self.named)):
            shown.append(-1)
            labels.append("other" if others == 1 else counted(others, "other"))
        handles = [
            Line2D([], [], ls="", marker=self.markers[place], color=self.colors[place], mew=0, ms=7)
            for place in shown
        ]
        legend_below(ax, handles, labels, drop)


class ValueKey:
    """The key for values: a colour scale, clipped so that a few extremes cannot flatten it."""

    inches = 0.0

    def __init__(self, stored: StoredRows) -> None:
        self.name = literal(stored.target_name)
        self.scale = ScalarMappable(
            Normalize(*np.quantile(stored.targets, [0.02, 0.98])), "viridis"
        )

    def scatter(self, ax: Axes, points: np.ndarray, targets: np.ndarray, **style: Any) -> None:
        _dots(ax, points, self.scale.to_rgba(targets), style)

    def describe(self, ax: Axes, targets: np.ndarray, drop: float = 0.5) -> None:
        bar = ax.figure.colorbar(
            self.scale, ax=ax, label=self.name, extend="both", aspect=30, shrink=0.8
        )
        group_thousands(bar.ax.yaxis)
        bar.ax.tick_params(labelsize=SMALL, color=FAINT)
        bar.ax.spines[:].set_visible(False)


def key_for(stored: StoredRows) -> ClassKey | ValueKey:
    return ValueKey(stored) if stored.classes is None else ClassKey(stored)


def _dots(ax: Axes, points: np.ndarray, colors: Any, style: dict[str, Any]) -> PathCollection:
    usual: Any = {
        "s": dot_area(len(points)),
        "alpha": 0.85,
        "edgecolors": "white",
        "linewidths": 0.3,
    }
    style = usual | style
    return ax.scatter(points[:, 0], points[:, 1], c=colors, **style)
