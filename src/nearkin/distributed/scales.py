"""Fit a metric to rows that no one machine holds: the same numbers, from merged summaries."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import dask
import numpy as np

from nearkin.distributed.graphs import length, reduced, task
from nearkin.estimators.lazy import stacked
from nearkin.plain.extents import Extents, merge_extents
from nearkin.search import Metric, fit_metric

_SAMPLES_FOR_A_BUCKET = 8

Tally = tuple[np.ndarray, np.ndarray]  # a column's distinct values, ascending, and their counts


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
        # It is charged only for a training row's gap, so other columns are spared the shuffle.
        params["typical"] = np.zeros(len(kinds))
        wanted = np.flatnonzero((gaps > 0) & (high > low) & (params["ranges"] > 0))
        n_buckets = -(-len(tables) // len(kinds))  # each is then about as large as a partition
        sums = [
            _typical(
                tables, column, kinds[column], low[column], params["ranges"][column], n_buckets
            )
            for column in wanted.tolist()
        ]
        params["typical"][wanted] = dask.compute(*sums)


def _typical(
    tables: Sequence[Any], column: int, kind: str, low: float, span: float, n_buckets: int
) -> Any:
    """The mean distance between two of a column's values, delayed.

    That takes their ranks, so the values are sorted into buckets that each go to one worker.
    """
    tallies = list(map(task(_tally, column=column), tables))
    samples = map(task(_sample, most=_SAMPLES_FOR_A_BUCKET * n_buckets), tallies)
    cuts = task(_cuts, n_buckets=n_buckets)(*samples)
    buckets = [
        task(_bucket_sums, kind=kind, low=low, span=span)(
            *(task(_between)(tally, cuts, start, stop) for tally in tallies)
        )
        for start, stop in pairwise(range(n_buckets + 1))
    ]
    return task(_mean_over_pairs, kind=kind)(*buckets)


def _tally(rows: np.ndarray, column: int) -> Tally:
    values = rows[:, column].astype(np.float64)
    return np.unique(values[~np.isnan(values)], return_counts=True)


def _sample(tally: Tally, most: int) -> np.ndarray:
    return tally[0][:: 1 + len(tally[0]) // most].copy()


def _cuts(*samples: np.ndarray, n_buckets: int) -> np.ndarray:
    values = np.sort(np.concatenate(samples))
    inner = values[np.arange(1, n_buckets) * len(values) // n_buckets]
    return np.array([-np.inf, *inner, np.inf])


def _between(tally: Tally, cuts: np.ndarray, start: int, stop: int) -> Tally:
    part = slice(*np.searchsorted(tally[0], cuts[[start, stop]]))
    return tally[0][part], tally[1][part]


def _bucket_sums(*tallies: Tally, kind: str, low: float, span: float) -> tuple[float, ...]:
    """A bucket's count, its mean, and the distances summed over its own ordered pairs."""
    values, places = np.unique(np.concatenate([each[0] for each in tallies]), return_inverse=True)
    counts = np.bincount(places, np.concatenate([each[1] for each in tallies]))
    values, count = (values - low) / span, float(counts.sum())
    mean = counts @ values / (count or 1)
    return count, mean, pair_sum(values, counts, kind)


def _mean_over_pairs(*buckets: tuple[float, ...], kind: str) -> float:
    counts, means, within = np.array([bucket for bucket in buckets if bucket[0]]).T
    # Between two buckets, the pairs add up as if every value stood at its bucket's mean; except
    # for squares, where each value's deviation from that mean meets all the rows, not just its own.
    inside = within * counts.sum() / counts if kind == "squared" else within
    return float((inside.sum() + pair_sum(means, counts, kind)) / counts.sum() ** 2)


def pair_sum(values: np.ndarray, counts: np.ndarray, kind: str) -> float:
    total = counts.sum()
    if kind == "mismatch":
        return float(counts @ (total - counts))
    if kind == "squared":
        return float(2 * total * counts @ (values - counts @ values / (total or 1)) ** 2)
    below = np.cumsum(counts)[:-1]
    return float(2 * (np.diff(values) * below * (total - below)).sum())
