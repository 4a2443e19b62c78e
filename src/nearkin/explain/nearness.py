"""Which columns bring a neighbour near a query, and which keep it far."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from nearkin.explain.fitted import StoredRows

USUAL_ROWS = 32  # training rows sampled to learn how far each column usually is from a query
_NAMED_COLUMNS = 3
_WORTH_NAMING = 0.05  # of the whole

Names = tuple[str, ...]


def nearness(
    stored: StoredRows, query: Any, rows: np.ndarray, names: list[str], beyond: Collection[str]
) -> Iterable[tuple[Names, Names, np.ndarray | None]]:
    """For each of `rows`, its near columns, its far ones, and each column's part of its distance.

    The query's cells in `beyond` are out of the training rows' range. The distance may take such a
    cell for the last that it knows, but it is far from every row.
    """
    parts = column_parts(stored, query, np.append(rows, stored.sample[:USUAL_ROWS]))
    if parts is None:
        return [((), (), None)] * len(rows)
    own, usual = parts[: len(rows)], parts[len(rows) :].mean(axis=0, keepdims=True)
    outside = np.array([name in beyond for name in names])
    # A column is either: near if under half its usual distance, else a cause of distance.
    close = (own < usual / 2) & ~outside
    near = _strongest(names, np.where(close, usual - own, 0), usual)
    far = _strongest(names, np.where(outside, np.inf, np.where(close, 0, own)), own)
    return zip(near, far, own, strict=True)


def column_parts(stored: StoredRows, query: Any, rows: np.ndarray) -> np.ndarray | None:
    """Each column's part of the distance to each of `rows`, if the metric splits by column."""
    parts = stored.index.column_shares(query, rows[None])
    if parts is None:
        return None
    parts = np.nan_to_num(parts[0], posinf=0)
    return parts if stored.axis_shares is None else parts @ stored.axis_shares


def _strongest(names: list[str], amounts: np.ndarray, parts: np.ndarray) -> list[Names]:
    orders = np.argsort(-amounts, kind="stable")[:, :_NAMED_COLUMNS].tolist()
    named = amounts > parts.sum(axis=1, keepdims=True) * min(_WORTH_NAMING, 1 / len(names))
    return [tuple(names[x] for x in order if named[row, x]) for row, order in enumerate(orders)]
