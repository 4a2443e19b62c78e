"""The trend: a sum of one effect per feature, along which the target rises.

A number has a slope and a curve through its knots, a level has a step, and a term has a slope.
Each block of coefficients is shrunk by as much as the data say (empirical Bayes).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nearkin.auto import recipe
from nearkin.auto.features.features import Cells, Features
from nearkin.auto.features.link import Link
from nearkin.core.arrays import floats
from nearkin.kernels.learning import backfit
from nearkin.kernels.learning.float_lanes import aligned_zeros, padded
from nearkin.kernels.learning.lookup import LEVEL

SLOPES, CURVES, STEPS, NUMBER_STEPS, COMBINED_STEPS = range(5)


def block_starts(sizes: np.ndarray) -> np.ndarray:
    """Each block of a table ends with two zeros: for unseen levels, and to interpolate towards."""
    return np.append(0, np.cumsum(sizes + 2))


@dataclass(frozen=True, eq=False)
class Trend:
    """A line per signal: each position's effect at its knots or levels, and each term's slope."""

    starts: np.ndarray
    intercepts: np.ndarray
    tables: np.ndarray
    slopes: list[np.ndarray]  # per block of terms, (terms, signals)

    def of(self, cells: Cells) -> np.ndarray:
        """As (rows, signals)."""
        sums = np.empty((len(cells.positions), len(self.tables)))
        sums[:] = self.intercepts
        backfit.add_blocks(cells.positions, self.starts, self.tables, sums)
        for terms, slopes in zip(cells.terms, self.slopes, strict=True):
            sums += terms @ slopes
        return sums

    def effects(self, cells: Cells, count: int) -> np.ndarray:
        """For the first rows, as (signals, positions and then blocks of terms, rows)."""
        positions = np.minimum(cells.positions[:count], np.diff(self.starts) - 2).T
        knots = positions.astype(np.int64)
        low, high = (self.tables[:, self.starts[:-1, None] + knots + up] for up in (0, 1))
        blocks = zip(cells.terms, self.slopes, strict=True)
        terms = [(own[:count] @ slopes).T[:, None] for own, slopes in blocks]
        return np.hstack([low + (positions - knots) * (high - low), *terms])

    def shares(self, cells: Cells) -> np.ndarray:
        """The part of the trend's variation that each position and block of terms supplies."""
        sizes = self.effects(cells, recipe.SAMPLE_ROWS // 4).std(axis=2).sum(axis=0) + 1e-12
        return sizes / sizes.sum()

    def to_state(self) -> dict[str, Any]:
        return {"intercepts": self.intercepts, "tables": self.tables, "slopes": self.slopes}

    @classmethod
    def from_state(cls, state: dict[str, Any], features: Features, count: int) -> "Trend":
        starts, blocks = block_starts(features.sizes), features.term_counts
        return cls(
            starts,
            floats(state["intercepts"], (count,)),
            floats(state["tables"], (count, int(starts[-1]))),
            [floats(own, (size, count)) for own, size in zip(state["slopes"], blocks, strict=True)],
        )


class TrendFit(NamedTuple):
    """A trend, and what it leaves: per signal and row, the gradient and curvature of its loss."""

    trend: Trend
    pulls: np.ndarray
    weights: np.ndarray
    freedom: np.ndarray  # per position, the degrees of freedom of its curve or steps


class Design:
    """Rows laid out for fitting trends, under any weights."""

    def __init__(self, features: Features, cells: Cells) -> None:
        self.features, self.cells = features, cells
        self.count, numbers = len(cells.positions), features.numbers
        self.heights = numbers.standard_knots(cells.positions[:, : len(numbers)])
        self.lines = aligned_zeros(1 + len(numbers), padded(self.count))
        self.lines[-1] = 1
        for line, heights, at in zip(self.lines, self.heights, cells.positions.T, strict=False):
            line[: self.count] = np.interp(at, np.arange(len(heights)), heights)
        self.blocks = np.flatnonzero((features.sizes > 2) | (self.position_kinds != CURVES))
        self.kinds, self.sizes = self.position_kinds[self.blocks], features.sizes[self.blocks]
        self.positions = np.ascontiguousarray(
            np.minimum(cells.positions[:, self.blocks].T, self.sizes[:, None]), np.float32
        )
        self.terms = [sparse.csc_array(own) for own in cells.terms]

    @cached_property
    def position_kinds(self) -> np.ndarray:
        features = self.features
        numbers = features.numbers.sources[:, 1]
        forms, columns = features.codes.sources[:, :2].T
        steps = np.where((forms == LEVEL) & np.isin(columns, numbers), NUMBER_STEPS, STEPS)
        combined = np.full(len(features.combinations), COMBINED_STEPS)
        return np.concatenate([np.full(len(numbers), CURVES), steps, combined])

    def fit(self, signals: np.ndarray, row_weights: np.ndarray, link: Link) -> TrendFit:
        """Rows of weight 0 take no part."""
        fits = [_Fit(self, signal, row_weights, link) for signal in signals[: link.n_trends]]
        starts = block_starts(self.features.sizes)
        tables, freedom = np.zeros((len(fits), starts[-1])), np.zeros(len(self.features.sizes))
        for table, fit in zip(tables, fits, strict=True):
            fit.run()
            for block, own in zip(self.blocks, np.split(fit.table, fit.starts[1:-1]), strict=False):
                table[starts[block] : starts[block + 1]] = own
            for start, slope, heights in zip(starts, fit.slopes, self.heights, strict=False):
                table[start : start + len(heights)] += slope * heights
            freedom[self.blocks] += fit.evidence[1] / len(fits)
        slopes = [
            np.reshape([fit.ridges[block].slopes for fit in fits], (-1, own.shape[1])).T.copy()
            for block, own in enumerate(self.terms)
        ]
        trend = Trend(starts, np.array([fit.slopes[-1] for fit in fits]), tables, slopes)
        pulls = np.array([fit.pulls[: self.count] for fit in fits], np.float32)
        weights = np.array([fit.weights[: self.count] for fit in fits], np.float32)
        return TrendFit(trend, pulls, weights, freedom)


class _Fit:
    """One signal's coefficients, by Newton steps that also estimate each block's prior variance."""

    def __init__(
        self, design: Design, signal: np.ndarray, row_weights: np.ndarray, link: Link
    ) -> None:
        self.design, self.signal, self.row_weights, self.link = design, signal, row_weights, link
        self.starts, n_slopes = block_starts(design.sizes), len(design.heights)
        self.slopes, self.table = np.zeros(n_slopes + 1), np.zeros(self.starts[-1])
        self.trend, self.pulls, self.weights = aligned_zeros(3, padded(design.count))
        self.kinds = np.append(np.full(n_slopes, SLOPES), design.kinds)
        self.variances = np.full(
            len(self.kinds), recipe.TREND_SPREAD / np.sqrt(len(self.kinds) or 1)
        )
        self.evidence = np.zeros((2, len(design.blocks)))
        self.ridges = [_Ridge(terms) for terms in design.terms]
        self.probe = np.zeros((2, padded(design.count)), np.float32)  # random signs, and their fit
        self.probe[0] = np.random.default_rng(0).choice([-1, 1], padded(design.count))
        self.freedom = 0.0
        if link.name == "logit":
            rate = np.clip(np.average(signal, weights=row_weights), 1e-4, 1 - 1e-4)
            self.trend[:] = self.slopes[-1] = np.log(rate / (1 - rate))

    def run(self) -> None:
        design, n_slopes = self.design, len(self.slopes) - 1
        work = np.zeros((3, design.sizes.max(initial=0) + 2))
        n_curves = int((design.kinds == CURVES).sum())
        for _ in range(recipe.TREND_PASSES):
            self._linearise()
            precisions = np.append(1 / self.variances[:n_slopes], 1e-4)
            products = np.zeros((n_slopes + 1,) * 2)
            backfit.gram(design.lines, self.weights, products)
            covariance = (
                products
                + np.tril(products, -1).T
                + np.diag(precisions + 1e-5 * products.diagonal())
            )
            backfit.invert(covariance)
            for _ in range(recipe.TREND_SWEEPS):
                backfit.step_slopes(
                    design.lines, self.weights, covariance, precisions, self.slopes, self.pulls,
                    self.trend, np.zeros(n_slopes + 1),
                )  # fmt: skip
                backfit.step_blocks(
                    design.positions, self.starts, n_curves, self.weights,
                    self.variances[n_slopes:], self.table, self.pulls, self.trend, work,
                    self.evidence,
                )  # fmt: skip
                for ridge in self.ridges:
                    ridge.step(self.weights, self.pulls, self.trend, *self.probe)
            self._update_variances((1 - precisions * covariance.diagonal())[:-1])
        self._linearise()

    def _linearise(self) -> None:
        count, row_weights = self.design.count, self.row_weights
        means = self.link.means(self.trend[:count].astype(np.float64))
        misses, curvatures, noise = self.signal - means, np.ones(count), 1.0
        if self.link.name != "identity":
            curvatures = means * (1 - means) if self.link.name == "logit" else means
            curvatures = np.maximum(curvatures, np.abs(misses) / recipe.LONGEST_STEP)
        if self.link.name != "logit":
            rows = row_weights.sum()
            squares = (row_weights * misses * misses / curvatures).sum()
            noise = max(squares / max(rows - self.freedom, rows / 4), 1e-5)
        self.weights[:count] = row_weights * curvatures / noise
        self.pulls[:count] = row_weights * misses / noise

    def _update_variances(self, slope_freedom: np.ndarray) -> None:
        """Set each variance to its block's size per degree of freedom, shrunk to its kind's."""
        design, freedom = self.design, self.evidence[1]
        # A block alone counts its level, and a curve its slope, which others have already fitted.
        bends = np.maximum(freedom - 1, 0) ** 2 / np.maximum(freedom + 0.6, 1)
        freedom[:] = np.where(
            design.kinds == CURVES,
            bends + 0.2 * np.minimum(freedom, 1),
            freedom * (1 - 1 / design.sizes),
        )
        squares = (
            np.append(np.square(self.slopes[:-1]), self.evidence[0])
            * np.array(recipe.OVERLAPS)[self.kinds]
        )
        freedom, kinds = np.append(slope_freedom, freedom).clip(1e-6), self.kinds
        usual = (np.bincount(kinds, squares) + 1e-5) / (np.bincount(kinds, freedom) + 1e-3)
        pooled = (squares + recipe.TREND_POOLING * usual[kinds]) / (freedom + recipe.TREND_POOLING)
        self.variances = pooled.clip(1e-6, 25)
        self.freedom = freedom.sum() + sum(ridge.update_variance() for ridge in self.ridges)


class _Ridge:
    """The slopes of one block of terms, under one prior variance.

    Terms overlap too much to count their degrees of freedom one by one. The same steps are taken
    towards random signs, and how well those are fitted gives the count.
    """

    def __init__(self, terms: sparse.csc_array) -> None:
        self.terms, (count, size) = terms, terms.shape
        self.parts = terms.indptr.astype(np.int64), terms.indices.astype(np.uint32), terms.data
        self.slopes, self.probe_slopes = np.zeros((2, size))
        self.freedom = 0.0
        self.variance = recipe.TREND_SPREAD * count / (np.square(terms.data).sum() or 1.0)

    def step(
        self,
        weights: np.ndarray,
        pulls: np.ndarray,
        trend: np.ndarray,
        signs: np.ndarray,
        signs_fitted: np.ndarray,
    ) -> None:
        backfit.step_terms(*self.parts, weights, 1 / self.variance, self.slopes, pulls, trend)
        probe = signs * np.sqrt(weights)
        backfit.step_terms(
            *self.parts, weights, 1 / self.variance, self.probe_slopes,
            probe - weights * signs_fitted, signs_fitted,
        )  # fmt: skip
        self.freedom = max(
            float((probe[: self.terms.shape[0]] * (self.terms @ self.probe_slopes)).sum()), 1e-3
        )

    def update_variance(self) -> float:
        """Returns the degrees of freedom."""
        self.variance = max(
            recipe.TERM_OVERLAP * float(np.square(self.slopes).sum()) / self.freedom, 1e-9
        )
        return self.freedom
