"""The validation curve: the score against k."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from nearkin.core.display import figure, printable
from nearkin.core.errors import InputError
from nearkin.explain.protocols import AutoPredictor, Search
from nearkin.plots.style import COLORS, GRID, INK, SMALL, add_title, legend_below, literal, prepared

_DASHES = ("-", "--", "-.", ":")  # coprime with the colours, so that all lines differ
_MOST_LINES = 14

# By the line's settings, a row of (k, mean, spread) for each k.
Lines = dict[tuple[str, ...], np.ndarray]


def score_curve(
    search: Search | Mapping[str, Any] | AutoPredictor,
    *,
    by: str | Sequence[str] | None = None,
    score: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the cross-validated score against k, with its spread, and mark the best.

    Parameters
    ----------
    search : fitted search, its `cv_results_`, or a fitted Auto estimator
        An Auto estimator shows the leave-one-out error of its plain candidate.
    by : str or list of str, optional
        The parameters whose values each get a line; by default `weights` and `metric`, where they
        vary. Over any other parameter, each point is the best setting. The best 14 lines are drawn.
    score : str, optional
        Which score, if the search has several; by default the one it refits by, or the first.
    ax : matplotlib.axes.Axes, optional
    """
    if isinstance(search, AutoPredictor):
        check_is_fitted(search)
        return _auto_curve(search.selection_, ax)
    results: Any = getattr(search, "cv_results_", search)
    if not hasattr(results, "keys") or "params" not in results:
        raise InputError(
            "score_curve needs a fitted search, its cv_results_, or an Auto estimator."
        )
    score = _score_name(search, results, score)
    settings = list(results["params"])
    along = _parameter(settings, "n_neighbors", "radius")
    varied = _varied(settings, along)
    if by is None:
        split = [name for name in varied if _short(name) in ("weights", "metric")]
    else:
        split = [_parameter(settings, name) for name in ([by] if isinstance(by, str) else by)]
    lines = _lines(results, score, along, split)
    label = max(lines, key=lambda label: lines[label][:, 1].max())
    best = lines[label][np.argmax(lines[label][:, 1])]

    axis = "radius" if _short(along) == "radius" else "k"
    detail = "Mean and one standard deviation over the folds"
    if others := [_short(name) for name in varied if name not in split]:
        detail += f", at the best {literal(', '.join(others))}"
    scoring = getattr(search, "scoring", None)
    if scoring is None and hasattr(search, "estimator"):
        scoring = "accuracy" if is_classifier(search.estimator) else "R²"
    name = scoring if score == "score" and isinstance(scoring, str) else score
    ax = _draw(lines, best[:2], axis, literal(name.replace("_", " ")), ax)
    winner = f"{axis} = {best[0]:g}" + "".join(f", {word}" for word in label)
    add_title(ax, f"Best: {figure(best[1], 4)} at {winner}", detail)
    return ax


def _auto_curve(selection: Mapping[str, Any], ax: Axes | None) -> Axes:
    ks, errors = selection["sweep"]["k"], selection["sweep"]["errors"]
    lines: Lines = {
        (name.replace("_", " "),): np.column_stack([ks, values, np.zeros(len(ks))])
        for name, values in errors.items()
    }
    k = selection["n_neighbors"]
    chosen = (k, np.interp(k, ks, errors[selection["weights"]]))
    ax = _draw(lines, chosen, "k", selection["score_name"], ax)
    if selection["model"] == "learned":
        (error,) = (entry["error"] for entry in selection["candidates"] if entry["chosen"])
        ax.axhline(error, color=INK, lw=1.2)
        ax.set_ylim(bottom=min(ax.get_ylim()[0], error - 0.1 * np.ptp(ax.get_ylim())))
        label = f"chosen: {selection['summary']}"
        ax.annotate(
            label, (0, error), (4, -11), ("axes fraction", "data"), "offset points", size=SMALL
        )
    subject = "Chosen" if selection["model"] == "plain" else "Best plain vote"
    weights = selection["weights"].replace("_", " ").capitalize()
    add_title(ax, f"{subject}: k = {k}", f"{weights} weights. Leave-one-out error; lower is better")
    return ax


def _draw(lines: Lines, marked: Any, axis: str, score: str, ax: Axes | None) -> Axes:
    ax = prepared(ax, (6.4, 4.6))
    handles = []
    for line, color, dashes in zip(lines.values(), cycle(COLORS), cycle(_DASHES)):
        ks, means, spreads = line.T
        handles += ax.plot(
            ks, means, color=color, ls=dashes, lw=1.8, marker="o" * (len(ks) < 12), ms=4
        )
        alpha = 0.22 / len(lines) ** 0.7
        ax.fill_between(ks, means - spreads, means + spreads, color=color, alpha=alpha, lw=0)
    ax.scatter(
        marked[0], marked[1], marker="*", s=240, c=INK, edgecolors="white", zorder=5, clip_on=False
    )
    steps = np.unique(np.concatenate([line[:, 0] for line in lines.values()]))
    if steps[0] > 0 and np.median(steps) < 0.25 * steps[-1]:  # spaced by ratio, not by difference
        ax.set_xscale("log")
        ax.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_locator=NullLocator())
        ax.xaxis.set_major_formatter("{x:g}")
    else:
        ax.xaxis.set_major_locator(MaxNLocator(integer=axis == "k", steps=[1, 2, 5, 10]))
    ax.grid(color=GRID)
    ax.set(
        xlabel="Neighbours (k)" if axis == "k" else "Radius", ylabel=score[:1].upper() + score[1:]
    )
    if any(lines):
        legend_below(ax, handles, [", ".join(label) or "default" for label in lines])
    return ax


def _lines(results: Any, score: str, along: str, split: list[str]) -> Lines:
    """A line for each value of the `split` parameters, at the best of any others."""
    points: dict[tuple[str, ...], dict[float, tuple[float, float]]] = defaultdict(dict)
    columns = (results[name] for name in ("params", f"mean_test_{score}", f"std_test_{score}"))
    for setting, mean, spread in zip(*columns, strict=True):
        if along in setting and np.isfinite(mean):
            line = points[tuple(_worded(name, setting[name]) for name in split if name in setting)]
            if setting[along] not in line or mean > line[setting[along]][0]:
                line[setting[along]] = (mean, spread)
    if not points:
        raise InputError("No setting of this search has a finite score.")
    best = sorted(points, key=lambda label: -max(points[label].values())[0])[:_MOST_LINES]
    return {
        label: np.array([(k, *line[k]) for k in sorted(line)], dtype=float)
        for label, line in points.items()
        if label in best
    }


def _score_name(search: object, results: Any, score: str | None) -> str:
    scores = [name.removeprefix("mean_test_") for name in results if name.startswith("mean_test_")]
    if score is None:
        refit = getattr(search, "refit", None)
        return str(refit) if refit in scores else scores[0]
    if score not in scores:
        raise InputError(f"The search has no score {score!r}. It has: {', '.join(scores)}.")
    return score


def _parameter(settings: list[dict[str, Any]], *wanted: str) -> str:
    """The full name of a parameter, which in a pipeline starts with its step's."""
    names = list(dict.fromkeys(name for setting in settings for name in setting))
    for name in reversed(names):
        if name in wanted or _short(name) in wanted:
            return name
    raise InputError(f"The search does not vary {wanted[0]!r}, only {printable(', '.join(names))}.")


def _varied(settings: list[dict[str, Any]], along: str) -> list[str]:
    names = dict.fromkeys(name for setting in settings for name in setting if name != along)
    return [name for name in names if len({repr(setting.get(name)) for setting in settings}) > 1]


def _short(name: str) -> str:
    return name.rpartition("__")[2]


def _worded(name: str, value: Any) -> str:
    text = literal(getattr(value, "__name__", value), 24)
    return text if isinstance(value, str) else f"{_short(name)} = {text}"
