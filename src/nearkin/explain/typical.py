"""A few rows that stand for all the training rows, and each column's typical cell."""

import datetime as dt
import math
from collections import Counter
from collections.abc import Callable
from statistics import median_low
from typing import Any

import numpy as np
from sklearn.metrics.pairwise import euclidean_distances

from nearkin.core.python_values import plain_values
from nearkin.explain.fitted import StoredRows
from nearkin.search import distance_matrix

_CANDIDATES = 192
_SWAPS = 3  # passes that put the best candidate in each chosen row's place
_LEAST_WEIGHT = 0.2  # of an even share
_COMMON = 0.02  # of the rows; a rarer cell is not typical, and may be one person's


def typical_rows(
    stored: StoredRows, estimate: Callable[[np.ndarray], np.ndarray], count: int
) -> tuple[np.ndarray, np.ndarray]:
    """`count` stored rows, and weights under which their mean estimate is the mean target.

    They are spread as all the rows are, both in the model's space and in its estimates, which a
    random handful is not. `estimate` takes positions.
    """
    sample, index = stored.sample, stored.index
    candidates = sample[:_CANDIDATES]
    estimates = estimate(candidates)
    points = index.rows[sample]
    apart = _relative(distance_matrix(points[: len(candidates)], points, index.metric, 1))
    unlike = _relative(euclidean_distances((estimates - stored.overall) / stored.spread))
    chosen = _support_points(
        apart[:, : len(candidates)] + unlike / 4,
        apart.mean(axis=1) + unlike.mean(axis=1) / 4,
        count,
    )
    return candidates[chosen], _tilted((estimates[chosen] - stored.overall) / stored.spread)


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
    """Each column's mean, middle date or commonest level; None where no cell is typical."""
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
    return value if count >= max(2, _COMMON * len(known)) else None
