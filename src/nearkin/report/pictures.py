"""The report's plots, as images that travel inside the page."""

import base64
import io
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import matplotlib as mpl
import matplotlib.style
from matplotlib.figure import Figure

from nearkin import plots
from nearkin.insight.evaluation import Evaluation
from nearkin.plots.points import key_for
from nearkin.plots.style import COLORS

# The browser sets the text, so it stays sharp and any script that the reader has a font for shows.
_SETTINGS: Any = {"svg.fonttype": "none", "svg.hashsalt": "nearkin"}
_NO_METADATA = dict.fromkeys(["Date", "Creator", "Format", "Type"])
_MOST_OUTLINES = 100  # more dots than this are smaller as pixels
_HALF = 4.9  # inches: half the page, and still legible at a phone's width


def pictures(model: Any, evaluation: Evaluation) -> dict[str, str]:
    """The `src` of each image, by name."""
    outcomes = evaluation.actual, evaluation.predicted
    classes = len(evaluation.classes)
    many = classes > len(COLORS)
    if classes:
        side = 6.4 if many else _HALF
        errors = _drawn(
            partial(plots.confusion_matrix, *outcomes), side, min(side, 3.2 + classes / 3)
        )
    else:
        errors = _drawn(partial(plots.predicted_vs_actual, *outcomes), _HALF, _HALF)
    # Two components cannot pull many classes apart.
    layout = {"method": "tsne", "max_rows": 1000} if many else {"method": "pca"}
    drawn = {"errors": errors}
    if (stored := model.stored_rows()).index.metric.name != "precomputed":
        drawn["map"] = _drawn(
            partial(plots.row_map, model, **layout), 5.4, 4.6 + key_for(stored).inches
        )
    if hasattr(model, "selection_"):
        drawn["settings"] = _drawn(partial(plots.score_curve, model), _HALF, 4.0)
    return drawn


def _drawn(plot: Callable[..., Any], width: float, height: float) -> str:
    svg = io.BytesIO()
    with mpl.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure((width, height), layout="constrained")
        for dots in plot(ax=figure.add_subplot()).collections:
            dots.set_rasterized(len(dots.get_offsets()) > _MOST_OUTLINES)
        figure.savefig(svg, format="svg", dpi=200, metadata=_NO_METADATA)
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
