"""Fit a metric to rows that no one machine holds: the same numbers, from merged summaries."""

from collections.abc import Sequence
from typing import Any

import dask
import numpy as np

from nearkin.distributed.graphs import length, reduced, task
from nearkin.estimators.lazy import stacked
from nearkin.plain.model import Extents, merge_extents
from nearkin.search import Metric, fit_metric
from nearkin.search.metric import ValueCounts, typical_distance, value_counts


def completed(draft: Metric, tables: Sequence[Any]) -> Metric:
    """`draft`, with whatever it learned from other rows learned anew from the delayed `tables`."""
    if not draft.learned:
        return draft
    params = {name: value for name, value in draft.params.items() if name not in draft.learned}
    if draft.name == "gower":
        _fit_gower(params, draft.learned, tables)
    else:
        params["V"] = _spread(tables, draft.width, whole=draft.name == "mahalanobis")
    return fit_metric(draft.name, np.empty((0, draft.width)), **params)


def _spread(tables: Sequence[Any], width: int, whole: bool) -> np.ndarray:
    """The `whole` covariance, or each column's variance."""
    floats = list(map(task(np.asarray, dtype=np.float64), tables))
    rows = stacked(floats, dask.compute(*map(task(length), tables)), np.empty((0, width)))
    deviations = rows - rows[0]  # so that large values lose no digits
    deviations -= deviations.mean(axis=0)
    scatter = deviations.T @ deviations if whole else (deviations**2).sum(axis=0)
    return scatter.compute() / max(len(rows) - 1, 1)


def _fit_gower(params: dict[str, Any], learned: Sequence[str], tables: Sequence[Any]) -> None:
    low, high, gaps = reduced(task(merge_extents), list(map(task(Extents.of), tables))).compute()
    kinds = np.array(params["columns"])
    if "ranges" in learned:
        params["ranges"] = np.where(kinds == "mismatch", 1, np.nan_to_num(high - low))
    if "typical" in learned:
        # It is charged only for a training row's gap, so other columns are spared the sorting.
        params["typical"], spans = np.zeros(len(kinds)), params["ranges"]
        wanted = np.flatnonzero((gaps > 0) & (high > low) & (spans > 0))
        means = []
        for column in wanted.tolist():
            parts = [task(value_counts)(table[:, column]) for table in tables]
            counts = reduced(task(_merge_counts), parts)
            means.append(task(typical_distance, kind=kinds[column], span=spans[column])(counts))
        params["typical"][wanted] = dask.compute(*means)


def _merge_counts(*parts: ValueCounts) -> ValueCounts:
    values, counts = map(np.concatenate, zip(*parts, strict=True))
    distinct, places = np.unique(values, return_inverse=True)
    return distinct, np.bincount(places, counts)
