"""Outliers: rows whose mean distance to their k nearest neighbours is unusually large.

The distance here is not a fitted model's. That one mutes the columns that do not predict and
flattens extreme values, and so hides the very cells that an audit is for.
"""

from collections.abc import Callable

import numpy as np

from nearkin.auto.constants import TAILS
from nearkin.auto.scaling import Scaling, shares_of_columns
from nearkin.core.display import printable
from nearkin.explain.rows import Row
from nearkin.insight.audit.findings import OUTLIER, Finding
from nearkin.search import Index, LeaveOut, Metric, fit_metric
from nearkin.table import Schema
from nearkin.table.worded_columns import without_terms

_NEIGHBORS = 5
_FENCE = 3.0  # Tukey's fence: interquartile ranges above the upper quartile, on a log scale
_LEAST_EXCESS, _PLAIN_EXCESS = 2.5, 6.0  # standard deviations in one cell


def find_outliers(
    schema: Schema, rows: np.ndarray, equals: np.ndarray, checked: int, row_at: Callable[[int], Row]
) -> tuple[np.ndarray, list[Finding]]:
    """The scores of the first `checked` rows, and the outliers among them from the farthest in."""
    _, first, places = np.unique(equals, return_index=True, return_inverse=True)
    if len(first) < 3:
        return np.ones(checked), []
    schema, rows = without_terms(schema, rows)
    distinct = rows[first]  # or duplicates would vouch for each other
    index = Index(_filled(schema, distinct), _metric(schema, distinct))
    asked, places = np.unique(places[:checked], return_inverse=True)
    k, itself = min(_NEIGHBORS, len(first) - 1), LeaveOut(np.arange(len(first)), asked)
    squares, nearest = index.nearest(distinct[asked], k, itself)
    distances = np.sqrt(np.where(np.isfinite(squares), squares, 0)).mean(axis=1)
    if not distances.any():
        return np.ones(checked), []
    usual, limit = _limit(distances, len(schema.used))
    scores = (distances / usual)[places]
    outliers = []
    for row in np.argsort(-scores, kind="stable")[: np.sum(distances[places] > limit)].tolist():
        others = nearest[places[row]]
        parts = np.asarray(index.column_shares(rows[row : row + 1], others[None]))
        coordinate = int(parts[0].sum(axis=0).argmax())
        why = _contrast(schema, coordinate, rows[row], distinct[others])
        reason = f"Its nearest rows are {scores[row]:,.1f} times as far as usual. {why}"
        neighbors = list(map(row_at, first[others].tolist()))
        score = float(scores[row])
        outliers.append(Finding.of(row_at(row), OUTLIER, score, None, reason, neighbors))
    return scores, outliers


def _limit(distances: np.ndarray, width: int) -> tuple[float, float]:
    """The usual distance, and that past which a row is an outlier."""
    low, usual, high, top = np.quantile(distances[distances > 0], [0.25, 0.5, 0.75, 0.99])
    least, plain = np.hypot(usual, np.array([_LEAST_EXCESS, _PLAIN_EXCESS]) / np.sqrt(width))
    # The fence alone is too tight where rows are dense, and too loose where density varies widely.
    return usual, np.clip(high * (high / low) ** _FENCE, least, max(plain, top))


def _filled(schema: Schema, rows: np.ndarray) -> np.ndarray:
    """The rows with the median for each missing number, so that a gap is near no extreme value."""
    rows = rows.copy()
    for coordinate, values in zip(schema.coordinates, rows.T, strict=True):
        if coordinate.role != "category" and not (gaps := np.isnan(values)).all():
            values[gaps] = np.quantile(values[~gaps], 0.5, method="lower")
    return rows


def _metric(schema: Schema, rows: np.ndarray) -> Metric:
    """The mean square of differences in standard deviations; a different category counts as 1."""
    kinds = [
        "mismatch" if coordinate.role == "category" or _is_binary(values) else "squared"
        for coordinate, values in zip(schema.coordinates, rows.T, strict=True)
    ]
    spreads, parts = _spreads(rows), [each.role == "part" for each in schema.coordinates]
    weights = shares_of_columns(schema.coordinates, np.where(parts, spreads, 0) ** 2)
    return fit_metric("gower", rows, columns=kinds, weights=weights, ranges=spreads)


def _spreads(rows: np.ndarray) -> np.ndarray:
    """Each column's robust spread, or its standard deviation if its middle half is one value."""
    spreads = Scaling.fit(rows, TAILS).spreads
    for place, values in enumerate(rows.T):
        known = values[~np.isnan(values)]
        if len(known) and not np.ptp(np.quantile(known, [0.25, 0.75], method="nearest")):
            size = np.abs(known).max() or 1.0
            spreads[place] = (known / size).std() * size or 1.0
    return spreads


def _is_binary(values: np.ndarray) -> bool:
    return len(np.unique(values[~np.isnan(values)])) <= 2


def _contrast(schema: Schema, place: int, row: np.ndarray, others: np.ndarray) -> str:
    """The row's cell against the neighbours' middle one, or their commonest other category."""
    column, name, role = schema.coordinates[place]
    others = others[~np.isnan(others[:, place]) & (others[:, place] != row[place])]
    if not len(others):
        return f"They lack its {printable(name, 40)}."
    _, first, counts = np.unique(others[:, place], return_index=True, return_counts=True)
    middle = np.argsort(others[:, place])[len(others) // 2]
    usual = others[first[counts.argmax()] if role == "category" else middle]
    own, theirs = (
        printable(schema.used[column].spell(schema.blocks(each)[column]), 30)
        for each in (row, usual)
    )
    if not own or own == theirs:
        return f"Its {printable(name, 40)} is unlike theirs."
    return f"Its {printable(name, 40)} is {own}, against their {theirs}."
