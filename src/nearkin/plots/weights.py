"""The bar chart of how much each column counts in the distance."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from nearkin.core.display import counted, percent
from nearkin.core.errors import InputError
from nearkin.explain.protocols import ModelLike
from nearkin.explain.votes import USUAL_ROWS, column_parts
from nearkin.plots.models import PlottedModel, to_plot
from nearkin.plots.style import BLUE, INK, SMALL, add_title, literal, prepared

_QUERIES = 100


def column_weights(model: ModelLike, *, top: int = 20, ax: Axes | None = None) -> Axes:
    """Draw a bar for each column, heaviest first.

    An Auto estimator shows its `feature_weights_`. Any other model shows each column's part of
    the mean distance between training rows, which reveals a column that rules by its scale alone.

    Parameters
    ----------
    model : fitted classifier or regressor
    top : int
        How many columns get a bar of their own. The rest are summed.
    ax : matplotlib.axes.Axes, optional
    """
    if top < 1:
        raise InputError(f"top must be at least 1, not {top}.")
    plotted = to_plot(model)
    if plotted.weights:
        weights, detail = plotted.weights, "Share of the model's weight"
    else:
        weights, detail = _distance_shares(plotted), "Share of the mean distance between rows"
    ranked = sorted(weights, key=lambda name: -weights[name])
    kept = ranked if len(ranked) <= top + 1 else ranked[:top]
    labels, shares = [literal(name, 28) for name in kept], [weights[name] for name in kept]
    amounts = [percent(share) for share in shares]
    if rest := ranked[len(kept) :]:
        labels.append(counted(len(rest), "other column"))
        amounts.append(f"{percent(sum(weights[name] for name in rest))} together")
        shares.append(0)

    ax = prepared(ax, (6.4, 1.0 + 0.27 * len(labels)))
    bars = ax.barh(range(len(labels)), shares, height=0.7, color=BLUE)
    ax.bar_label(bars, amounts, padding=4, size=SMALL, color=INK)
    ax.set_yticks(range(len(labels)), labels)
    ax.tick_params(axis="y", length=0, labelcolor=INK)
    ax.set(xticks=[], xlim=(0, 1.18 * max(shares) or 1), ylim=(len(labels) - 0.5, -0.5))
    ax.spines["bottom"].set_visible(False)
    add_title(ax, "What makes rows alike", detail)
    return ax


def _distance_shares(plotted: PlottedModel) -> dict[str, float]:
    stored, index = plotted.stored, plotted.stored.index
    queries = (index.rows[row : row + 1] for row in plotted.rows[:_QUERIES])
    parts: list[Any] = [column_parts(stored, x, stored.sample[:USUAL_ROWS]) for x in queries]
    if parts[0] is None:
        raise InputError(f"The {index.metric.name} metric does not split by column.")
    totals = np.sum(parts, axis=(0, 1))
    return dict(zip(plotted.names, totals / (totals.sum() or 1), strict=True))
