"""Outliers: rows whose mean distance to their k nearest neighbours is unusually large.

The distance is the default one. A fitted model's would mute the columns that do not predict and
flatten extreme values, and so hide the very cells that an audit is for. To make those cells stand
out, differences are squared here, and the tails are not compressed.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from nearkin.core.display import printable
from nearkin.distance import TAILS, ScaledSpace
from nearkin.explain.rows import Row
from nearkin.insight.audit.findings import OUTLIER, Finding
from nearkin.search import Index, LeaveOut
from nearkin.table import Coordinate, Schema

# A column that is nearly always 0 is not winsorised. That would shrink its spread until most of its
# other values were outliers.
_TAILS = replace(TAILS, trims_sparse=False, linear_up_to=None, farthest=1e100)
_NEIGHBORS = 5
_FENCE = 3.0  # Tukey's fence: interquartile ranges above the upper quartile, on a log scale
# How much farther than usual a row is, as the standard deviations by which one cell would be off.
_LEAST_EXCESS = 2.5  # below this it is never an outlier
_CLEAR_EXCESS = 6.0  # above this it is one even inside the fence, if it is among the farthest 1%


def find_outliers(
    schema: Schema, rows: np.ndarray, equals: np.ndarray, checked: int, row_at: Callable[[int], Row]
) -> tuple[np.ndarray, list[Finding]]:
    """The scores of the first `checked` rows, and the outliers among them from the farthest in.

    A score is the row's mean distance to its neighbours, over the usual such distance. `equals` has
    a number for each row, which equal rows share.
    """
    _, first, places = np.unique(equals, return_index=True, return_inverse=True)
    if len(first) < 3:
        return np.ones(checked), []
    distinct = rows[first]  # or duplicates would vouch for each other
    space = _space(schema.coordinates, distinct)
    points = space.points(distinct)
    # A stored row's missing number lies at the centre, or it would be near every extreme value.
    index = Index(np.where(space.is_number, np.nan_to_num(points), points), space.metric)
    asked, places = np.unique(places[:checked], return_inverse=True)
    k, itself = min(_NEIGHBORS, len(first) - 1), LeaveOut(np.arange(len(first)), asked)
    squares, nearest = index.nearest(points[asked], k, itself)
    distances = np.sqrt(np.where(np.isfinite(squares), squares, 0)).mean(axis=1)
    if not distances.any():
        return np.ones(checked), []
    usual, limit = _limit(distances, len(schema.used))
    scores = (distances / usual)[places]
    outliers = []
    for row in np.argsort(-scores, kind="stable")[: np.sum(distances[places] > limit)].tolist():
        others = nearest[places[row]]
        parts = np.asarray(index.column_shares(space.points(rows[row : row + 1]), others[None]))
        coordinate = int(parts[0].sum(axis=0).argmax())
        why = _contrast(schema, coordinate, rows[row], distinct[others])
        reason = f"Its nearest rows are {scores[row]:,.1f} times as far as usual. {why}"
        neighbors = list(map(row_at, first[others].tolist()))
        score = float(scores[row])
        outliers.append(Finding.of(row_at(row), OUTLIER, score, None, reason, neighbors))
    return scores, outliers


def _limit(distances: np.ndarray, width: int) -> tuple[float, float]:
    """The usual distance, and that past which a row is an outlier, among `width` columns."""
    low, usual, high, top = np.quantile(distances[distances > 0], [0.25, 0.5, 0.75, 0.99])
    least, clear = np.hypot(usual, np.array([_LEAST_EXCESS, _CLEAR_EXCESS]) / np.sqrt(width))
    # The fence alone is too tight where rows are dense, and too loose where density varies widely.
    return usual, np.clip(high * (high / low) ** _FENCE, least, max(clear, top))


def _space(coordinates: Sequence[Coordinate], rows: np.ndarray) -> ScaledSpace:
    """The default distance, with a column of only two values compared as a category.

    As a number, the rarer of the two would lie many spreads out, and outweigh a real fault.
    """
    coordinates = [
        own._replace(role="category") if own.role != "part" and _is_binary(values) else own
        for own, values in zip(coordinates, rows.T, strict=True)
    ]
    return ScaledSpace.fit(rows, coordinates, _TAILS, squared=True)


def _is_binary(values: np.ndarray) -> bool:
    """Whether there are at most two values, besides gaps."""
    return len(np.unique(values[~np.isnan(values)])) <= 2


def _contrast(schema: Schema, place: int, row: np.ndarray, others: np.ndarray) -> str:
    """A sentence that sets the row's cell against its neighbours' median or commonest other one."""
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
