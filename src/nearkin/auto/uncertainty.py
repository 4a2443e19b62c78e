"""What makes one query less sure than the calibration set: odd cells, lateness and remoteness.

Conformal calibration holds for queries like the training rows. This module finds the ways in which
a query is not like them, so that `Model` can widen its interval and say why.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Self

import numpy as np

from nearkin.auto import recipe
from nearkin.auto.task import Regression
from nearkin.auto.training_set import ReferenceSet, TrainingSet
from nearkin.core.codec import POSITIVE, Floats, Integers
from nearkin.distance import ScaledSpace, inlier_range
from nearkin.plain.donors import Donors
from nearkin.search import Index, distance_matrix

_FARTHEST = 1e6  # ranges, so that nothing overflows
_PERIODS = 30  # of the variogram
_USUAL_SHARE, _MARGIN = 0.99, 1.25  # of the rows are within the usual distance; far is this more
_LEAST_FAR = 0.1  # of the distance between two rows at random, for a table of close repeats
_SAMPLE = 1000


# Cells that training cannot speak for


@dataclass(frozen=True, eq=False)
class CellRules:
    """When a query's cell counts as unusual, and how it is then imputed; see `recipe`."""

    donor_weights: Annotated[np.ndarray, Floats(None, least=0)]  # of each coordinate
    donors: Annotated[int, Integers(least=1)]
    scale_rows: Annotated[int, Integers(least=1)]
    rare_gaps: Annotated[float, Floats(least=0)]
    fewest_gaps: Annotated[int, Integers()]
    far: Annotated[float, Floats(least=POSITIVE)]
    range_rows: Annotated[int, Integers()]

    @classmethod
    def for_weights(cls, column_weights: np.ndarray) -> Self:
        """Donors are found under the model's weights, evened out a little."""
        evened = (1 - recipe.EVEN_PART) * column_weights + recipe.EVEN_PART / len(column_weights)
        gaps = recipe.RARE_GAPS, recipe.FEWEST_GAPS
        return cls(evened, recipe.DONORS, recipe.SCALE_ROWS, *gaps, recipe.FAR, recipe.RANGE_ROWS)


@dataclass(frozen=True, eq=False)
class UnusualCells:
    """Finds a gap where training had hardly any, and a number past its training range.

    Its methods take the dense matrix of encoded rows.
    """

    training: TrainingSet
    rules: CellRules
    time_proxies: np.ndarray  # the coordinates that are expected to run on past their range

    def rare_gaps(self, rows: np.ndarray) -> np.ndarray:
        """The gaps in columns that seldom had one."""
        return np.isnan(rows) & (self._gap_counts < self.rules.rare_gaps * len(self.training))

    def unlearned_gaps(self, rows: np.ndarray) -> np.ndarray:
        """Those of the rare gaps about which nothing could be learned."""
        return self.rare_gaps(rows) & (self._gap_counts < self.rules.fewest_gaps)

    def excess(self, rows: np.ndarray) -> np.ndarray:
        """How far each number lies outside its range, as a share of that range; otherwise 0."""
        excess = outside(rows, *self._ranges)
        for place, codes in self._common_codes.items():
            excess[np.isin(rows[:, place], codes), place] = 0
        return excess

    def remoteness(self, rows: np.ndarray) -> np.ndarray:
        """The excess, on a scale where 1 is far."""
        return self.excess(rows) / self.rules.far

    def far(self, rows: np.ndarray) -> np.ndarray:
        """The numbers that lie well outside their range."""
        return self.remoteness(rows) > 1

    def imputations(self, rows: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """Hot-deck imputations of the marked cells, as (donors, rows, coordinates)."""
        return self._donors.completions(rows, cells, self.rules.donors)

    def mirrored(self, rows: np.ndarray) -> np.ndarray:
        """Two versions of the rows: each number outside put at its range's end, and as far in."""
        (lows, highs), excess = self._ranges, self.excess(rows).clip(max=1)
        near, other = np.where(rows < lows, lows, highs), np.where(rows < lows, highs, lows)
        return np.where(excess > 0, [near, (1 - excess) * near + excess * other], rows)

    @cached_property
    def _gap_counts(self) -> np.ndarray:
        """For each coordinate. One that is not compared counts as all gaps."""
        counts, compared = np.full(len(self.training.coordinates), np.inf), self.training.compared
        counts[compared] = self.training.gap_counts[compared]
        return counts

    @cached_property
    def _ranges(self) -> np.ndarray:
        """The lows and the highs, without outliers. NaN where a range means nothing."""
        training = self.training
        sample = np.vstack([training.lows, training.highs, training.rows[: self.rules.range_rows]])
        ranges = np.full((2, sample.shape[1]), np.nan)
        for place, (coordinate, values) in enumerate(
            zip(training.coordinates, sample.T, strict=True)
        ):
            if coordinate.role in ("number", "date") and values[0] < values[1]:
                ranges[:, place] = inlier_range(values[~np.isnan(values)], training.tails)
        ranges[:, self.time_proxies] = np.nan
        if training.exposure:  # its effect is known, however large it is
            ranges[:, training.exposure.coordinate] = np.nan
        return ranges

    @cached_property
    def _common_codes(self) -> dict[int, np.ndarray]:
        """By coordinate, the outliers that training met often enough to learn, such as 99."""
        sample, found = self.training.rows[: self.rules.range_rows], {}
        is_outside = outside(sample, *self._ranges) > 0
        for place in np.flatnonzero(is_outside.any(axis=0)).tolist():
            codes, counts = np.unique(sample[is_outside[:, place], place], return_counts=True)
            if counts.max() >= self.rules.fewest_gaps:
                found[place] = codes[counts >= self.rules.fewest_gaps]
        return found

    @cached_property
    def _donors(self) -> Donors:
        """They are found without any monotone column, or a change in it would bring others."""
        training = self.training
        seen = training.rates if training.offset else training
        space = ScaledSpace.fit(
            seen.rows,
            training.coordinates,
            training.tails,
            compared=seen.compared,
            sample=self.rules.scale_rows,
            weights=self.rules.donor_weights,
        )
        return Donors(training.rows, space.index(seen.rows, *training.hardware), space)


def outside(rows: np.ndarray, lows: np.ndarray, highs: np.ndarray) -> np.ndarray:
    """How far each cell lies outside its column's range, as a share of that range; otherwise 0."""
    lows, highs = lows / 2, highs / 2  # halved, so that no difference overflows
    with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
        beyond = np.fmax(lows - rows / 2, rows / 2 - highs) / (highs - lows)
    return np.fmax(beyond, 0).clip(max=_FARTHEST)


# Rows that come later


@dataclass(frozen=True, eq=False)
class Horizon:
    """How much less sure a value is, the later its row comes after the stored ones.

    The mean target is taken to be a random walk, whose variance grows in step with the time.
    """

    time_proxies: Annotated[np.ndarray, Integers(None)]  # the coordinates that run on with time
    half_span: Annotated[float, Floats(least=POSITIVE)]  # of some time; halved against overflow
    rate: Annotated[float, Floats(least=0)]  # the variance that one such span adds

    @classmethod
    def fit(cls, training: TrainingSet, proxies: np.ndarray) -> Self:
        """From how the mean target has wandered.

        Classes get no rate: a set covers each class, so it holds when their shares wander.
        """
        rows = training.take(np.flatnonzero(~np.isnan(training.times) & ~training.outlying))
        elapsed, rate = rows.times / 2 - rows.times.min() / 2, 0.0
        span = float(elapsed.max()) or 1.0
        if isinstance(rows.task, Regression):
            rate = _variogram_slope(elapsed / span, rows.standard_targets, rows.weights)
        return cls(proxies, span, rate)

    def added_errors(self, rows: np.ndarray, stored: TrainingSet) -> np.ndarray:
        """The standard error that each row's lateness adds, as a column."""
        with np.errstate(over="ignore"):
            spans = (stored.layout.times(rows)[:, None] / 2 - stored.latest / 2) / self.half_span
        return np.sqrt(self.rate * np.nan_to_num(spans).clip(0, _FARTHEST))


def _variogram_slope(times: np.ndarray, values: np.ndarray, weights: np.ndarray) -> float:
    """How the squared change in the mean value grows with the lag. Noise adds alike at any."""
    periods = np.sort(times).searchsorted(times) * _PERIODS // len(times)
    periods = np.unique(periods, return_inverse=True)[1]
    totals = np.bincount(periods, weights)
    times, means = (np.bincount(periods, weights * own) / totals for own in (times, values))
    if len(times) < 2:
        return 0.0
    later, earlier = np.tril_indices(len(times), -1)
    lags, changes = (times[later] - times[earlier]).clip(min=1e-3), means[later] - means[earlier]
    centred = (lags - np.average(lags, weights=1 / lags)) / lags  # long lags vary the most
    return max(0.0, float((centred * changes**2).sum() / max((centred * lags).sum(), 1e-3)))


# Rows that are far from all others


def far_distance(reference: ReferenceSet) -> float:
    """The distance to its nearest stored row past which a query is remote."""
    training = reference.training
    rows = training.validation_rows[:_SAMPLE]
    # By a whole answer, because an index keeps the engine that suited its first search.
    nearest = reference.estimate(training.encoded[rows], training.leaving_out(rows)).nearest
    return max(beyond_most(nearest), _MARGIN * _LEAST_FAR * mean_distance(reference.index))


def mean_distance(index: Index) -> float:
    """The mean distance between two stored rows at random."""
    apart = distance_matrix(index.rows[:32], index.rows[:32], index.metric, 1)
    return float(np.nan_to_num(apart, posinf=0).mean() or 1.0)


def beyond_most(distances: np.ndarray) -> float:
    """Somewhat more than nearly all of these distances."""
    usual = np.quantile(np.nan_to_num(distances, posinf=0), _USUAL_SHARE, method="higher")
    return _MARGIN * float(usual)


def largest_differences(reference: ReferenceSet, points: np.ndarray) -> np.ndarray:
    """Marks the coordinate that adds most to each point's distance from its nearest row."""
    parts = reference.index.column_shares(points, reference.index.nearest(points, 1)[1])
    if parts is None:
        return np.zeros((len(points), len(reference.training.coordinates)), bool)
    parts = np.nan_to_num(parts[:, 0], posinf=0) @ reference.axis_shares
    return (parts == parts.max(axis=1, keepdims=True)) & (parts > 0)
