"""A few rows that stand for all the training rows, and each column's typical cell."""

import datetime as dt
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from statistics import median_low
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics.pairwise import euclidean_distances

from nearkin.core.python_values import plain_values
from nearkin.explain.fitted import StoredRows
from nearkin.search import distance_matrix

_CANDIDATES = 192
_ESTIMATES_PART = 0.25  # what a difference in estimates counts for, beside the distance
_SWAPS = 3  # passes that put the best candidate in each chosen row's place
_LEAST_WEIGHT = 0.2  # of an even share
_MOST = 2 / 3  # of the rows must have a level for it to be typical


class Typical(NamedTuple):
    rows: np.ndarray  # positions among the stored ones
    weights: np.ndarray  # under which their mean estimate is the mean target, or close


def typical_rows(
    stored: StoredRows, estimate: Callable[[np.ndarray], np.ndarray], counts: Iterable[int]
) -> Iterator[Typical]:
    """For each count, that many rows. `estimate` takes positions.

    They are spread as all the rows are, both in the model's space and in its estimates, which a
    random handful is not.
    """
    sample, index = stored.sample, stored.index
    candidates, points = sample[:_CANDIDATES], index.rows[sample]
    excess = (estimate(candidates) - stored.overall) / stored.spread
    apart = _relative(distance_matrix(points[: len(candidates)], points, index.metric, 1))
    unlike = _ESTIMATES_PART * _relative(euclidean_distances(excess))
    between, to_all = apart[:, : len(candidates)] + unlike, apart.mean(axis=1) + unlike.mean(axis=1)
    for count in counts:
        chosen = _support_points(between, to_all, count)
        yield Typical(candidates[chosen], _tilted(excess[chosen]))


def _relative(distances: np.ndarray) -> np.ndarray:
    finite = np.isfinite(distances)
    distances = np.where(finite, distances, distances.max(initial=0, where=finite))
    return distances / (distances.mean() or 1)


def _support_points(between: np.ndarray, to_all: np.ndarray, count: int) -> np.ndarray:
    """Candidates near all the rows and far from each other: those of least energy distance."""
    chosen: list[int] = []
    for turn in range(count * (1 + _SWAPS)):
        if turn >= count:
            chosen.pop(0)
        costs = to_all - between[chosen].sum(axis=0) / (len(chosen) + 1)
        chosen.append(int(costs.round(9).argmin()))
    return np.array(chosen)


def _tilted(excess: np.ndarray) -> np.ndarray:
    """The weights nearest to even under which `excess` averages zero, as far as none vanishes."""
    mean = excess.mean(axis=0)
    tilt = np.linalg.lstsq((excess - mean).T, -mean, rcond=1e-3)[0] * len(excess)
    tilt -= tilt.mean()
    return (1 + tilt / max(1, -tilt.min() / (1 - _LEAST_WEIGHT))) / len(excess)


def typical_cells(stored: StoredRows) -> dict[str, Any]:
    """Each column's mean, middle date or majority's level; None where no cell is typical."""
    cells = stored.decode(stored.sample)
    return {name: _typical(cells[name], name in stored.categories) for name in cells}


def _typical(column: Any, has_levels: bool) -> Any:
    known = [value for value in plain_values(column) if value is not None]
    if not known or isinstance(known[0], list):
        return None
    if not has_levels and all(isinstance(value, int | float) for value in known):
        return math.fsum(value / len(known) for value in known)
    if not has_levels and isinstance(known[0], dt.date):
        return median_low(known)
    value, count = Counter(known).most_common(1)[0]
    return value if count >= _MOST * len(known) else None
