"""The look that all plots share. Nothing here touches Matplotlib's global settings."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.text import Text
from matplotlib.transforms import Bbox, ScaledTranslation

from nearkin.core.display import cell

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
COLORS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#3b3b3b")
MARKERS = ("o", "^", "s", "D", "v", "P")  # coprime with the colours, so 42 pairs differ
BLUE, ORANGE = COLORS[0], COLORS[5]
INK, MUTED, FAINT, GRID = "#1f2933", "#5f6b76", "#c9d0d6", "#eef1f3"
SMALL = 9


def literal(value: Any, width: int = 32) -> str:
    """A user's text as Matplotlib must be given it, so that `$x$` is not typeset."""
    return cell(value, width).replace("$", r"\$")


def prepared(ax: Axes | None, size: tuple[float, float] = (6.4, 5.0)) -> Axes:
    """`ax`, or the axes of a new figure, with a light frame."""
    if ax is None:
        import matplotlib.pyplot as plt  # only here: it picks a window system

        ax = plt.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(FAINT)
    ax.tick_params(color=FAINT, labelcolor=MUTED, labelsize=SMALL)
    ax.set_axisbelow(True)
    return ax


def add_title(ax: Axes, title: str, detail: str) -> None:
    """Finish a plot with a title, and under it a quieter line that says exactly what is drawn."""
    group_thousands(ax.xaxis, ax.yaxis)
    lines = detail.count("\n") + 1
    ax.set_title(title, loc="left", pad=10 + 11 * lines, color=INK, size=11.5, weight="bold")
    ax.annotate(
        detail, (0, 1), (0, 6), "axes fraction", "offset points", va="bottom", c=MUTED, size=SMALL
    )


def legend_columns(labels: Sequence[str], inches: float) -> int:
    widths = [0.42 + 0.068 * len(label) for label in labels]
    return len(labels) if sum(widths) <= inches else max(1, int(inches / max(widths)))


def legend_below(
    ax: Axes, handles: Sequence[Any], labels: Sequence[str], drop: float = 0.5
) -> None:
    """A legend `drop` inches under the axes, where it hides nothing, in as many columns as fit."""
    figure: Any = ax.figure
    columns = legend_columns(labels, 1.15 * ax.bbox.width / figure.dpi)
    order = np.argsort(np.arange(len(labels)) % columns, kind="stable")  # to be read across
    ax.legend(
        [handles[place] for place in order],
        [labels[place] for place in order],
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=ax.transAxes + ScaledTranslation(0, -drop, figure.dpi_scale_trans),
        ncols=columns,
        frameon=False,
        fontsize=SMALL,
        borderaxespad=0,
        handletextpad=0.3,
        handlelength=1.6,
        columnspacing=1.0,
    )


def drop_overlapping(texts: Iterable[Text]) -> None:
    """Remove each of these labels that would cover an earlier one."""
    taken: list[Bbox] = []
    for text in texts:
        text.set_in_layout(False)
        if (box := text.get_window_extent().padded(2)).count_overlaps(taken):
            text.remove()
        else:
            taken.append(box)


def group_thousands(*axes: Axis) -> None:
    """Write long numbers as 250,000."""
    for axis in axes:
        low, high = axis.get_view_interval()
        if high - low >= 1e3 and 1e4 <= max(-low, high) < 1e10:
            axis.set_major_formatter("{x:,.0f}")


def sample(count: int, most: int) -> np.ndarray:
    """Up to `most` positions, shuffled so that no class is drawn on top of the others."""
    return np.random.default_rng(0).permutation(count)[:most]


def dot_area(count: int) -> float:
    """Smaller dots for more rows."""
    return float(np.clip(600 / np.sqrt(max(count, 1)), 10, 36))
