"""The default distance for a raw table: Gower's, on robust z-scores in place of ranges.

It is the mean of one term for each input column:

- A number or a date gives the difference of two z-scores, or its square.
- A category gives 0 for equal levels, and otherwise 1.
- A block, such as a vector or a place, gives the same as a number, from all its parts together.
- A gap is no likeness. A column that the query lacks is left out of the mean, and a gap in a stored
  row costs the column's mean term between two of its values.

The same z-scores can also go under another named metric, such as the cosine.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np

from nearkin.core.codec import Integers, require
from nearkin.core.threads import spans
from nearkin.distance.scaling import Scaling, Tails, compress_tails
from nearkin.search import Index, Metric, fit_metric
from nearkin.table import Coordinate

METRICS = (  # those that make sense of z-scores
    *("gower", "euclidean", "manhattan", "chebyshev", "minkowski", "cosine", "correlation"),
    *("hamming", "mahalanobis", "seuclidean", "sqeuclidean", "cityblock", "l1", "l2"),
)
_MOST_LEVELS = 100  # of one category that are one-hot encoded
_CELLS_AT_ONCE = 1 << 18
_NUMBER, _CODE = -1, -2  # what an axis holds, unless it marks one level


@dataclass(frozen=True, eq=False)
class ScaledSpace:
    """A map from encoded rows to *points*, with the metric that compares the points.

    Each axis of a point comes from one coordinate of the row. It holds a number's z-score, a
    category's code, or whether a category has one particular level.
    """

    owners: Annotated[np.ndarray, Integers("axes")]  # each axis's coordinate
    levels: Annotated[np.ndarray, Integers("axes", least=_CODE)]  # its level, _NUMBER or _CODE
    scaling: Scaling  # of each axis; only those of numbers use it
    metric_name: str
    metric_params: dict[str, Any]

    @classmethod
    def fit(
        cls,
        rows: np.ndarray,
        coordinates: Sequence[Coordinate],
        tails: Tails,
        *,
        compared: np.ndarray | None = None,
        sample: int | None = None,
        weights: np.ndarray | None = None,
        squared: bool = False,
    ) -> Self:
        """The default distance, on the scales of these rows.

        Parameters
        ----------
        compared : array of int, optional
            The coordinates that count. By default, all.
        sample : int, optional
            Measure the scales on only this many of the first rows, which must be shuffled.
        weights : array of float, optional
            A weight for each coordinate. By default, every input column weighs the same.
        squared : bool
            Whether differences are squared, so that one large difference outweighs many small ones.
            The metric then gives the square of the distance.
        """
        owners = np.arange(len(coordinates)) if compared is None else compared
        axes = [coordinates[owner] for owner in owners.tolist()]
        is_category = np.array([axis.role == "category" for axis in axes])
        scaling = Scaling.fit(rows[:sample, owners], tails)
        space = cls(owners, np.where(is_category, _CODE, _NUMBER), scaling, "gower", {})
        return space._with_estimates(
            rows[:sample],
            columns=np.where(is_category, "mismatch", "squared" if squared else "absolute"),
            weights=_equal_weights(axes, scaling, squared) if weights is None else weights[owners],
            ranges=1.0,
        )

    @classmethod
    def fit_named(
        cls,
        metric: str,
        rows: np.ndarray,
        coordinates: Sequence[Coordinate],
        tails: Tails,
        *,
        compared: np.ndarray | None = None,
        sample: int | None = None,
    ) -> Self:
        """The same z-scores under any of `METRICS`. Gower's gives the default distance.

        The others know neither gaps nor categories. So a gap lies at its column's centre, and a
        category's commonest levels are one-hot encoded; Hamming's distance compares its codes.
        """
        if metric == "gower":
            return cls.fit(rows, coordinates, tails, compared=compared, sample=sample)
        owners_and_levels = [
            (owner, level)
            for owner in (range(len(coordinates)) if compared is None else compared)
            for level in _levels(rows[:, owner], coordinates[owner], one_hot=metric != "hamming")
        ]
        owners, levels = np.array(owners_and_levels).T.copy()
        # These metrics have no weights, so a block's parts are held together by one spread.
        blocks = _blocks([coordinates[owner] for owner in owners])
        scaling = Scaling.fit(rows[:sample, owners], tails).pooled(blocks, squared=True)
        return cls(owners, levels, scaling, metric, {})._with_estimates(rows[:sample])

    @cached_property
    def metric(self) -> Metric:
        """The metric between points."""
        return fit_metric(self.metric_name, np.zeros((1, len(self.owners))), **self.metric_params)

    @cached_property
    def is_number(self) -> np.ndarray:
        """Which axes hold z-scores."""
        return self.levels == _NUMBER

    def points(self, rows: np.ndarray) -> np.ndarray:
        """Encoded rows as the metric takes them."""
        points = np.empty((len(rows), len(self.owners)))
        for span in spans(len(rows), 1 + _CELLS_AT_ONCE // len(self.owners)):
            cells = rows[span].take(self.owners, axis=1)
            scores = compress_tails(self.scaling.z_scores(cells), self.scaling.tails)
            values = np.where(self.is_number, scores, cells)
            if self.metric_name != "gower":
                # A missing number lies at the centre, and a missing code is a code of its own.
                values = np.where(np.isnan(values), np.where(self.is_number, 0, -1), values)
                values = np.where(self.levels >= 0, cells == self.levels, values)
            points[span] = values
        return points

    def index(self, rows: np.ndarray, n_jobs: int | None = None, device: str = "cpu") -> Index:
        """A search index of these encoded rows. Give it its queries as `points`."""
        return Index(self.points(rows), self.metric, n_jobs=n_jobs, device=device)

    def check(self) -> None:
        """Refuse a saved space whose parts do not fit together."""
        require(self.metric_name in METRICS)
        require(self.metric.width == len(self.scaling.centres))

    def _with_estimates(self, rows: np.ndarray, **params: Any) -> Self:
        """This space with the metric's `params`, and with the rest estimated from the rows."""
        metric = fit_metric(self.metric_name, self.points(rows), **params)
        return replace(self, metric_name=metric.name, metric_params=metric.params)


def _equal_weights(axes: Sequence[Coordinate], scaling: Scaling, squared: bool) -> np.ndarray:
    """A weight for each axis, such that those of each input column add up to 1.

    A column may have several blocks, such as a category and its words, which share it equally.
    Within a block, each part weighs as its spread does. That undoes the parts' separate scales.
    """
    blocks = _blocks(axes)
    pooled = scaling.pooled(blocks, squared).spreads
    evenly = 1 / np.bincount(blocks)[blocks]  # for a block in which nothing varies
    sizes = (scaling.spreads / np.where(pooled > 0, pooled, 1)) ** (2 if squared else 1)
    within_block = np.where(pooled > 0, sizes, evenly)

    columns = np.array([axis.column for axis in axes])
    first_of_each_block = np.unique(blocks, return_index=True)[1]
    return within_block / np.bincount(columns[first_of_each_block])[columns]


def _blocks(axes: Sequence[Coordinate]) -> np.ndarray:
    """A number for each axis, which the parts of one input column share. Others are alone."""
    first_parts: dict[int, int] = {}
    return np.array([
        first_parts.setdefault(axis.column, place) if axis.role == "part" else place
        for place, axis in enumerate(axes)
    ])  # fmt: skip


def _levels(cells: np.ndarray, coordinate: Coordinate, one_hot: bool) -> list[int]:
    """What each axis of this coordinate holds: _NUMBER, _CODE, or one of its commonest levels."""
    if coordinate.role != "category":
        return [_NUMBER]
    if not one_hot:
        return [_CODE]
    counts = np.bincount(cells[~np.isnan(cells)].astype(np.int64), minlength=1)
    return np.sort(np.argsort(-counts, kind="stable")[:_MOST_LEVELS]).tolist()
