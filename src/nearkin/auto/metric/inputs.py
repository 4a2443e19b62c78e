"""The inputs of the metric: a row's features, and what the target says of them.

The inputs are, in order: the numbers; each category's *target encoding*, which is the mean target
of its level; the additive model's linear predictors; and the categories themselves. All but the
last are numbers with knots. The middle two use the target, so they are cross-fitted.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, NamedTuple, Self

import numpy as np

from nearkin.auto import recipe
from nearkin.auto.gam.cross_fitting import ALL_FOLDS, Gam, GamFit
from nearkin.auto.gam.features import FeatureRows, Features, Knots
from nearkin.core.arrays import side_by_side
from nearkin.core.codec import Floats, require
from nearkin.kernels.learning.lookup import VALUE


class InputRows(NamedTuple):
    """The inputs of some rows."""

    positions: np.ndarray
    expected: np.ndarray  # the estimates of the additive model alone


@dataclass(frozen=True, eq=False)
class Inputs:
    """How the inputs are computed, without any one fold or with `ALL_FOLDS`."""

    gam: Gam
    # For each fold: a line for every level of every category, with one more for an unseen level
    encodings: list[Annotated[np.ndarray, Floats("levels", "encodings")]]
    supervised: Knots  # of the target encodings and the linear predictors

    @classmethod
    def fit(cls, fit: GamFit) -> Self:
        """Encode the categories by the value, or by the commonest classes."""
        gam, training, rows = fit
        responses, features = gam.link.responses(training.standard_targets), gam.features
        room = recipe.FIRST_AXES // 2 // (len(features.categories) or 1)
        commonest = np.argsort(-responses.sum(axis=1), kind="stable")
        responses = responses[commonest[: np.clip(room, 1, recipe.MOST_ENCODINGS)]]
        encodings = [
            _target_encodings(
                features, rows, responses, training.weights * (training.folds != fold)
            )
            for fold in range(len(gam.models))
        ]
        inputs = cls(gam, encodings, Knots.of_categories(training.rows, []))
        values = inputs._supervised_values(rows, gam.models[ALL_FOLDS].predict(rows), ALL_FOLDS)
        sources = [(VALUE, column, 0) for column in range(values.shape[1])]
        return replace(inputs, supervised=Knots.of_numbers(values, sources))

    @property
    def n_numbers(self) -> int:
        return len(self.gam.features.numbers) + len(self.supervised)

    @property
    def width(self) -> int:
        return self.n_numbers + len(self.gam.features.categories)

    @property
    def knot_counts(self) -> np.ndarray:
        """How many knots each number has."""
        return np.append(self.gam.features.numbers.sizes, self.supervised.sizes)

    def read(self, rows: FeatureRows, fold: int) -> InputRows:
        """The inputs of some rows, by what was fitted without `fold`."""
        predictors = self.gam.models[fold].predict(rows)
        numbers = rows.positions[:, : len(self.gam.features.numbers)]
        supervised = self.supervised.locate(self._supervised_values(rows, predictors, fold))
        positions = side_by_side(numbers, supervised, self._levels(rows))
        return InputRows(positions, self.gam.link.expected(predictors))

    def by_input(self, by_feature: np.ndarray, by_predictor: np.ndarray) -> np.ndarray:
        """Give each input the line that is given for its feature, or the one for the predictors."""
        features, n_predictors = self.gam.features, self.gam.link.n_predictors
        numbers, categories = np.split(by_feature[: features.n_singles], [len(features.numbers)])
        encodings = np.repeat(categories, self.encodings[ALL_FOLDS].shape[1], axis=0)
        return np.concatenate([numbers, encodings, *[by_predictor] * n_predictors, categories])

    def check(self) -> None:
        categories = self.gam.features.categories
        n_levels, n_encodings = self.encodings[ALL_FOLDS].shape
        require(len(self.encodings) == len(self.gam.models) > 1)
        require(n_levels == len(categories.values) + len(categories))
        require(len(self.supervised) == len(categories) * n_encodings + self.gam.link.n_predictors)
        self.supervised.check_reads(len(self.supervised), numbers=True)

    def _supervised_values(
        self, rows: FeatureRows, predictors: np.ndarray, fold: int
    ) -> np.ndarray:
        categories = self.gam.features.categories
        if not len(categories):
            return predictors
        levels = np.minimum(self._levels(rows), categories.sizes).astype(np.int64)
        means = self.encodings[fold][levels + self._level_starts]
        return side_by_side(means.reshape(len(means), means.shape[1] * means.shape[2]), predictors)

    def _levels(self, rows: FeatureRows) -> np.ndarray:
        features = self.gam.features
        return rows.positions[:, len(features.numbers) : features.n_singles]

    @cached_property
    def _level_starts(self) -> np.ndarray:
        categories = self.gam.features.categories
        return categories.starts[:-1] + np.arange(len(categories))


def _target_encodings(
    features: Features, rows: FeatureRows, responses: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Each level's mean responses less those of all the rows, shrunk towards 0."""
    overall = (weights * responses).sum(axis=1, keepdims=True) / weights.sum()
    centred, means = weights * (responses - overall), [np.zeros((0, len(responses)))]
    levels = rows.positions[:, len(features.numbers) : features.n_singles].astype(np.int64)
    for codes, size in zip(levels.T, features.categories.sizes, strict=True):
        counts = np.bincount(codes, weights, size + 1) + recipe.ENCODING_PRIOR_ROWS
        sums = [np.bincount(codes, own, size + 1) for own in centred]
        means.append((np.reshape(sums, (-1, size + 1)) / counts).T)
    return np.vstack(means)
