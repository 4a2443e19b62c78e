"""Which columns bring a neighbour near a query, and which keep it far."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from nearkin.explain.fitted import StoredRows

_USUAL_ROWS = 32  # training rows sampled to learn how far each column usually is from a query
_NAMED_COLUMNS = 3
_WORTH_NAMING = 0.05  # of the whole


class Nearness(NamedTuple):
    near: tuple[str, ...] = ()
    far: tuple[str, ...] = ()
    parts: np.ndarray | None = None  # of the distance, by column


def nearness(
    stored: StoredRows, query: Any, rows: np.ndarray, names: list[str], beyond: Collection[str]
) -> Iterator[Nearness]:
    """For each of `rows`. The query's cells in `beyond` are out of the training rows' range.

    The distance may take such a cell for the last that it knows, but it is far from every row.
    """
    parts = _column_parts(stored, query, np.append(rows, stored.sample[:_USUAL_ROWS]))
    if parts is None:
        yield from [Nearness()] * len(rows)
        return
    usual, outside = parts[len(rows) :].mean(axis=0), np.isin(names, list(beyond))
    for own in parts[: len(rows)]:
        # A column is either: near if under half its usual distance, else a cause of distance.
        close = (own < usual / 2) & ~outside
        near = _strongest(names, np.where(close, usual - own, 0), usual.sum())
        far = _strongest(names, np.where(outside, np.inf, np.where(close, 0, own)), own.sum())
        yield Nearness(near, far, own)


def usual_parts(stored: StoredRows, query: Any) -> np.ndarray | None:
    """Each column's part of the mean distance from one query to the training rows at large."""
    parts = _column_parts(stored, query, stored.sample[:_USUAL_ROWS])
    return None if parts is None else parts.mean(axis=0)


def _column_parts(stored: StoredRows, query: Any, rows: np.ndarray) -> np.ndarray | None:
    """Each column's part of the distance to each of `rows`, if the metric splits by column."""
    parts = stored.index.column_shares(query, rows[None])
    if parts is None:
        return None
    parts = np.nan_to_num(parts[0], posinf=0)
    return parts if stored.axis_shares is None else parts @ stored.axis_shares


def _strongest(names: list[str], amounts: np.ndarray, whole: float) -> tuple[str, ...]:
    order = np.argsort(-amounts, kind="stable")[:_NAMED_COLUMNS]
    floor = whole * min(_WORTH_NAMING, 1 / len(names))
    return tuple(names[column] for column in order if amounts[column] > floor)
