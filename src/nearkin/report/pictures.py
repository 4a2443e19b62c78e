"""The report's plots, as images that travel inside the page."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any

import matplotlib as mpl
import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nearkin import plots
from nearkin.explain.protocols import AutoPredictor, Predictor
from nearkin.insight.evaluation import Evaluation
from nearkin.plots.effects import sweep
from nearkin.plots.models import to_plot
from nearkin.plots.points import key_for
from nearkin.plots.style import COLORS, group_thousands

# The browser sets the text, so it stays sharp and any script that the reader has a font for shows.
_SETTINGS: Any = {"svg.fonttype": "none", "svg.hashsalt": "nearkin"}
_NO_METADATA = dict.fromkeys(["Date", "Creator", "Format", "Type"])
_MOST_OUTLINES = 100  # more dots than this are smaller as pixels
_EFFECTS, _LEAST_WEIGHT = 6, 0.05  # columns, and of the heaviest one's weight
_HALF = 4.9  # inches: half the page, and still legible at a phone's width


def pictures(
    model: Predictor, auto: AutoPredictor | None, evaluation: Evaluation, rows: bool
) -> dict[str, str]:
    """The `src` of each image, by name. Without `rows`, none has a dot for a row."""
    outcomes, stored = (evaluation.actual, evaluation.predicted), model.stored_rows()
    classes, axes = len(evaluation.classes), {}
    many = classes > len(COLORS)
    with _plain_style():
        if classes:
            side = 6.4 if many else _HALF
            axes["errors"] = plots.confusion_matrix(
                *outcomes, ax=_axes(side, min(side, 3.2 + classes / 3))
            )
        elif rows:
            axes["errors"] = plots.predicted_vs_actual(*outcomes, ax=_axes(_HALF, _HALF))
        if evaluation.calibration:
            axes["calibration"] = plots.calibration(evaluation, ax=_axes(_HALF, 4.4))
        if rows and stored.index.metric.name != "precomputed":
            # Two components cannot pull many classes apart.
            layout: dict[str, Any] = {"method": "tsne", "max_rows": 1000} if many else {}
            axes["map"] = plots.row_map(
                model, **layout, ax=_axes(5.4, 4.6 + key_for(stored).inches)
            )
        if auto is not None:
            axes["settings"] = plots.score_curve(auto, ax=_axes(_HALF, 4.0))
        return {name: _source(ax) for name, ax in axes.items()}


def effects(model: AutoPredictor) -> dict[str, str]:
    """By column, how the prediction moves with each of the main ones, all on one scale."""
    plotted, weights = to_plot(model), model.feature_weights_
    ranked = sorted(plotted.names, key=lambda name: -weights[name])
    main = (x for x in ranked if weights[x] >= _LEAST_WEIGHT * weights[ranked[0]])
    # The subject column would name real people or things, and half of a place says little.
    subject = model.group_column_
    skipped = {
        *([subject] if isinstance(subject, str) else subject or ()),
        *chain(*plotted.stored.places),
    }
    names = islice((x for x in main if x not in skipped and len(sweep(plotted, x))), _EFFECTS)
    height = 2.6 + (key_for(plotted.stored).inches if len(plotted.stored.labels or ()) > 2 else 0)
    with _plain_style():
        axes = {name: plots.column_effect(model, name, ax=_axes(3.3, height)) for name in names}
        limits = [limit for ax in axes.values() for limit in ax.get_ylim()]
        for ax in axes.values():
            ax.set_ylim(min(limits), max(limits))
            group_thousands(ax.yaxis)
        return {name: _source(ax) for name, ax in axes.items()}


@contextmanager
def _plain_style() -> Iterator[None]:
    with mpl.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def _axes(width: float, height: float) -> Axes:
    return Figure((width, height), layout="constrained").add_subplot()


def _source(ax: Any) -> str:
    """The figure of `ax` as an SVG in a data URL."""
    svg = io.BytesIO()
    for dots in ax.collections:
        dots.set_rasterized(len(dots.get_offsets()) > _MOST_OUTLINES)
    ax.figure.savefig(svg, format="svg", dpi=200, metadata=_NO_METADATA)
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
