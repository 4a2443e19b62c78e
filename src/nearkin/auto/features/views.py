"""The views of a row that a member weighs: its features, and what the target says of them.

What uses the target, the trend and each level's mean, is also fitted without each fold, so that
learning and calibration meet every row as a new one.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nearkin.auto import recipe
from nearkin.auto.features.features import Cells, Features
from nearkin.auto.features.link import Link
from nearkin.auto.features.lookup import Lookup
from nearkin.auto.features.trend import Trend
from nearkin.auto.training_set import TrainingSet
from nearkin.core.arrays import floats, side_by_side
from nearkin.core.codec import require
from nearkin.kernels.learning.lookup import VALUE


class Seen(NamedTuple):
    """Some rows as the members take them."""

    positions: np.ndarray  # the numbers, the level means, the trends, then the codes
    expected: np.ndarray  # by the trend alone: probabilities, or a value in standard units


@dataclass(frozen=True, eq=False)
class Views:
    features: Features
    link: Link
    trend: Trend
    level_means: np.ndarray  # (the levels of all codes, each ending with the unseen one; means)
    supervised: Lookup  # reads the level means and the trends

    @property
    def n_numbers(self) -> int:
        return len(self.features.numbers) + len(self.supervised)

    @property
    def width(self) -> int:
        return self.n_numbers + len(self.features.codes)

    @property
    def knot_counts(self) -> np.ndarray:
        return np.append(self.features.numbers.sizes, self.supervised.sizes)

    def see(self, cells: Cells) -> Seen:
        trends, numbers = self.trend.of(cells), cells.positions[:, : len(self.features.numbers)]
        supervised = self.supervised.locate(self.supervised_values(cells, trends))
        return Seen(
            side_by_side(numbers, supervised, self._codes(cells)), self.link.expected(trends)
        )

    def supervised_values(self, cells: Cells, trends: np.ndarray) -> np.ndarray:
        if not len(self.features.codes):
            return trends
        levels = np.minimum(self._codes(cells), self.features.codes.sizes).astype(np.int64)
        means = self.level_means[levels + self._level_starts]
        return side_by_side(means.reshape(len(means), means.shape[1] * means.shape[2]), trends)

    def by_view(self, by_feature: np.ndarray, by_trend: np.ndarray) -> np.ndarray:
        """Give each view what is given for its feature."""
        first, count = len(self.features.numbers), len(self.features.codes)
        codes = by_feature[first : first + count]
        means = np.repeat(codes, self.level_means.shape[1], axis=0)
        return np.concatenate([by_feature[:first], means, *[by_trend] * self.link.n_trends, codes])

    def _codes(self, cells: Cells) -> np.ndarray:
        return cells.positions[:, len(self.features.numbers) : self.features.n_singles]

    @cached_property
    def _level_starts(self) -> np.ndarray:
        return self.features.codes.starts[:-1] + np.arange(len(self.features.codes))

    def to_state(self) -> dict[str, Any]:
        """What differs between folds."""
        return {"trend": self.trend.to_state(), "level_means": self.level_means}

    @classmethod
    def from_state(
        cls, state: dict[str, Any], features: Features, link: Link, supervised: dict[str, Any]
    ) -> "Views":
        codes = features.codes
        means = floats(state["level_means"], (int(codes.starts[-1]) + len(codes), None))
        width = len(codes) * means.shape[1] + link.n_trends
        lookup = Lookup.from_state(supervised, width, codes=False)
        require(len(lookup) == width)
        trend = Trend.from_state(state["trend"], features, link.n_trends)
        return cls(features, link, trend, means, lookup)


def fit_views(
    training: TrainingSet, features: Features, cells: Cells, link: Link, trends: list[Trend]
) -> list[Views]:
    """The views without each fold, and last those on all the rows, around a trend for each."""
    signals = link.signals(training)
    counts = signals.sum(axis=1) if link.n_classes else np.ones(1)
    most = np.clip(recipe.FIRST_AXES // 2 // (len(features.codes) or 1), 1, recipe.MOST_LEVEL_MEANS)
    averaged, all_views = signals[np.argsort(-counts, kind="stable")[:most]], []
    for fold, trend in enumerate(trends):
        means = _level_means(features, cells, averaged, training.weights * (training.folds != fold))
        all_views.append(Views(features, link, trend, means, features.codes))
    values = all_views[-1].supervised_values(cells, trends[-1].of(cells))
    supervised = Lookup.of_numbers(values, [(VALUE, k, 0) for k in range(values.shape[1])])
    return [replace(views, supervised=supervised) for views in all_views]


def _level_means(
    features: Features, cells: Cells, signals: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Shrunk towards the mean of all rows, which is 0."""
    first, means = len(features.numbers), [np.zeros((0, len(signals)))]
    centred = weights * (signals - (weights * signals).sum(axis=1, keepdims=True) / weights.sum())
    for codes, size in zip(cells.positions.T[first:], features.codes.sizes, strict=False):
        codes = codes.astype(np.int64)
        rows = np.bincount(codes, weights, size + 1) + recipe.LEVEL_PRIOR_ROWS
        sums = [np.bincount(codes, own, size + 1) for own in centred]
        means.append((np.reshape(sums, (-1, size + 1)) / rows).T)
    return np.vstack(means)
