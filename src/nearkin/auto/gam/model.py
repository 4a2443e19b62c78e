"""The additive model: a linear predictor that is the sum of one effect per feature.

A number's effect is a curve through its knots, a category's is a step for each level, and a term's
is a slope. The largest effects, the *factors*, also multiply each other in pairs.

The effects of all the features lie end to end in one *table*, in a *block* for each.
"""

from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np

from nearkin.auto import recipe
from nearkin.auto.gam.features import FeatureRows, Features
from nearkin.core.codec import Floats, Integers, require
from nearkin.kernels.learning import backfit


def block_starts(sizes: np.ndarray) -> np.ndarray:
    """Where each block starts. It ends with two zeros: for unseen levels, and to interpolate to."""
    return np.append(0, np.cumsum(sizes + 2))


def interpolate(tables: np.ndarray, starts: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """What each block of the tables holds at the rows' positions, as (tables, blocks, rows)."""
    positions = np.minimum(positions[:, : len(starts) - 1], np.diff(starts) - 2).T
    knots = positions.astype(np.int64)
    low, high = (tables[..., starts[:-1, None] + knots + up] for up in (0, 1))
    return low + (positions - knots) * (high - low)


@dataclass(frozen=True, eq=False)
class AdditiveModel:
    """The coefficients of one or more linear predictors, such as one for each class."""

    starts: Annotated[np.ndarray, Integers(None)]  # of the blocks
    intercepts: Annotated[np.ndarray, Floats("predictors")]
    tables: Annotated[np.ndarray, Floats("predictors", None)]
    term_slopes: list[Annotated[np.ndarray, Floats(None, "predictors")]]  # for each block of terms
    factors: Annotated[np.ndarray, Integers("predictors", "factors")]  # which features they are
    factor_tables: Annotated[np.ndarray, Floats("predictors", None)]  # as `tables`, without crosses
    # The slope of each product of two factors, in lower triangles
    products: Annotated[np.ndarray, Floats("predictors", "factors", "factors")]

    def predict(self, rows: FeatureRows) -> np.ndarray:
        """The linear predictors, as (rows, predictors)."""
        sums = np.empty((len(rows.positions), len(self.tables)))
        sums[:] = self.intercepts
        backfit.add_effects(
            rows.positions, self.starts, self.tables, self.factors, self.factor_tables,
            self.products, np.empty(self.factors.shape[1]), sums,
        )  # fmt: skip
        for terms, slopes in zip(rows.terms, self.term_slopes, strict=True):
            sums += terms @ slopes
        return sums

    def effects(self, rows: FeatureRows) -> np.ndarray:
        """Each effect by itself, as (predictors, features and then blocks of terms, rows).

        A product counts half for each of its factors.
        """
        effects = interpolate(self.tables, self.starts, rows.positions)
        for predictor, (factors, slopes) in enumerate(
            zip(self.factors, self.products, strict=True)
        ):
            own = np.array([self.factor(predictor, feature, rows.positions) for feature in factors])
            own = own.reshape(len(factors), len(rows.positions))
            effects[predictor, factors] += own * np.einsum("ab,bn->an", slopes + slopes.T, own) / 2
        blocks = zip(rows.terms, self.term_slopes, strict=True)
        return np.hstack([effects, *((terms @ slopes).T[:, None] for terms, slopes in blocks)])

    def factor(self, predictor: int, feature: int, positions: np.ndarray) -> np.ndarray:
        """What one factor multiplies the others by, in each row."""
        starts = self.starts[feature : feature + 2]
        return interpolate(self.factor_tables[predictor], starts, positions[:, feature:])[0]

    def importances(self, rows: FeatureRows) -> np.ndarray:
        """Each feature's and each block of terms' share of the variation in the predictors."""
        effects = self.effects(rows.take(slice(recipe.SAMPLE_ROWS // 4)))
        sizes = effects.std(axis=2).sum(axis=0) + 1e-12
        return sizes / sizes.sum()

    def bagged(self, others: list[Self]) -> Self:
        """With its effects drawn towards the mean of other models' on the same features."""
        tables = np.mean([each.tables for each in others], axis=0)
        intercepts = np.mean([each.intercepts for each in others], axis=0)
        return replace(
            self,
            tables=self.tables + recipe.BAGGING * (tables - self.tables),
            intercepts=self.intercepts + recipe.BAGGING * (intercepts - self.intercepts),
        )

    def check_reads(self, features: Features) -> None:
        """Refuse coefficients that are not laid out for these features."""
        require(np.array_equal(self.starts, block_starts(features.sizes)))
        require(self.tables.shape[1] == self.starts[-1])
        require(self.factor_tables.shape[1] == self.starts[features.n_singles])
        require(np.all(self.factors < features.n_singles))
        require([len(slopes) for slopes in self.term_slopes] == features.term_counts)
