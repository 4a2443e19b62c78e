"""Rows that are far from all others.

The distance here is not a fitted model's. That one mutes the columns that do not predict and
flattens extreme values, and so hides the very cells that an audit is for.
"""

from dataclasses import dataclass

import numpy as np

from nearkin.display import printable
from nearkin.search import Index, LeaveOut, Metric, fit_metric
from nearkin.table import Field, Schema

_NEIGHBORS = 5
_LEAST_SCORE = 3.0
_LEAST_GAP = 1.5  # standard deviations; where rows are dense, even a short way is unusual
_FENCE = 2.0  # quartile spreads above the upper quartile, on a log scale


@dataclass(frozen=True)
class Outlier:
    row: int
    neighbors: list[int]
    reason: str


def find_outliers(
    schema: Schema, rows: np.ndarray, copies: np.ndarray, checked: int
) -> tuple[np.ndarray, list[Outlier]]:
    """The scores of the first `checked` rows, and the outliers among them from the farthest in."""
    _, first, places = np.unique(copies, return_index=True, return_inverse=True)
    if len(first) < 3:
        return np.ones(checked), []
    distinct = rows[first]  # or a crowd of copies would vouch for each other
    index = Index(distinct, _metric(schema, distinct))
    asked, places = np.unique(places[:checked], return_inverse=True)
    k, itself = min(_NEIGHBORS, len(first) - 1), LeaveOut(np.arange(len(first)), asked)
    squares, nearest = index.nearest(distinct[asked], k, itself)
    distances = np.sqrt(np.where(np.isfinite(squares), squares, 0)).mean(axis=1)
    if not distances.any():
        return np.ones(checked), []
    low, usual, high = np.quantile(distances[distances > 0], [0.25, 0.5, 0.75])
    fence = high * (high / low) ** _FENCE
    limit = max(_LEAST_SCORE * usual, _LEAST_GAP / np.sqrt(rows.shape[1]), fence)
    scores = (distances / usual)[places]
    outliers = []
    for row in np.argsort(-scores, kind="stable")[: np.sum(distances[places] > limit)].tolist():
        others = nearest[places[row]]
        parts = np.asarray(index.column_shares(rows[row : row + 1], others[None]))
        column = int(parts[0].sum(axis=0).argmax())
        why = _contrast(schema.used[column], rows[row, column], distinct[others, column])
        reason = f"Its nearest rows are {scores[row]:,.1f} times as far as usual. {why}"
        outliers.append(Outlier(row, first[others].tolist(), reason))
    return scores, outliers


def _metric(schema: Schema, rows: np.ndarray) -> Metric:
    """The mean square of differences in standard deviations; a different category counts as 1."""
    columns = [values[~np.isnan(values)] for values in rows.T]
    kinds = [
        "mismatch" if field.kind == "category" or len(np.unique(values)) <= 2 else "squared"
        for field, values in zip(schema.used, columns, strict=True)
    ]
    return fit_metric("gower", rows, columns=kinds, ranges=list(map(_spread, columns)))


def _spread(values: np.ndarray) -> float:
    """A standard deviation that the outliers themselves do not inflate."""
    if not len(values) or not (span := np.ptp(values)):
        return 1.0
    low, high = np.quantile(values, [0.01, 0.99], method="nearest")
    trimmed = np.clip(values, low, high) if high > low else values
    return float(((trimmed - low) / span).std() * span) or span


def _contrast(field: Field, value: float, others: np.ndarray) -> str:
    """The row's cell against the neighbours' middle one, or their commonest other category."""
    known = np.sort(others[~np.isnan(others) & (others != value)])
    if not len(known):
        return f"They lack its {printable(field.name, 40)}."
    levels, counts = np.unique(known, return_counts=True)
    usual = levels[counts.argmax()] if field.kind == "category" else known[len(known) // 2]
    own, theirs = (printable(field.spell(encoded), 30) for encoded in (value, usual))
    return f"Its {printable(field.name, 40)} is {own}, against their {theirs}."
