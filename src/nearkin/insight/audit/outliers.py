"""Rows that are far from all others.

The distance here is not a fitted model's. That one mutes the columns that do not predict and
flattens extreme values, and so hides the very cells that an audit is for.
"""

from dataclasses import dataclass

import numpy as np

from nearkin.core.display import printable
from nearkin.search import Index, LeaveOut, Metric, fit_metric
from nearkin.table import Field, Schema

_NEIGHBORS = 5
_FENCE = 3.0  # quartile spreads above the upper quartile, on a log scale
_LEAST_EXCESS, _PLAIN_EXCESS = 2.5, 6.0  # standard deviations in one cell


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
    index = Index(_filled(schema, distinct), _metric(schema, distinct))
    asked, places = np.unique(places[:checked], return_inverse=True)
    k, itself = min(_NEIGHBORS, len(first) - 1), LeaveOut(np.arange(len(first)), asked)
    squares, nearest = index.nearest(distinct[asked], k, itself)
    distances = np.sqrt(np.where(np.isfinite(squares), squares, 0)).mean(axis=1)
    if not distances.any():
        return np.ones(checked), []
    usual, limit = _limit(distances, rows.shape[1])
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


def _limit(distances: np.ndarray, width: int) -> tuple[float, float]:
    """The usual distance, and that past which a row is an outlier."""
    low, usual, high, top = np.quantile(distances[distances > 0], [0.25, 0.5, 0.75, 0.99])
    least, plain = np.hypot(usual, np.array([_LEAST_EXCESS, _PLAIN_EXCESS]) / np.sqrt(width))
    # The fence alone is too tight where rows are dense, and too loose where density varies widely.
    return usual, np.clip(high * (high / low) ** _FENCE, least, max(plain, top))


def _filled(schema: Schema, rows: np.ndarray) -> np.ndarray:
    """Gaps in numbers as the median, or a wild value would find company among rows that lack it."""
    rows = rows.copy()
    for field, values in zip(schema.used, rows.T, strict=True):
        if field.kind != "category" and not (gaps := np.isnan(values)).all():
            values[gaps] = np.quantile(values[~gaps], 0.5, method="lower")
    return rows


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
    low, lower, upper, high = np.quantile(values, [0.01, 0.25, 0.75, 0.99], method="nearest")
    trimmed = np.clip(values, low, high) if upper > lower else values  # else the tail is all it has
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
