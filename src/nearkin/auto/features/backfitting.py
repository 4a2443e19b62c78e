"""Fit a trend. Each block of coefficients is shrunk as much as the data say (empirical Bayes)."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from nearkin.auto import recipe
from nearkin.auto.features.features import Cells, Features
from nearkin.auto.features.link import Link
from nearkin.auto.features.ridge import Ridge, by_term
from nearkin.auto.features.trend import Trend, block_starts, read_tables
from nearkin.kernels.learning import backfit
from nearkin.kernels.learning.float_lanes import aligned_zeros, padded

SLOPES, PRODUCTS, CURVES, STEPS, COMBINED_STEPS = range(5)


class TrendFit(NamedTuple):
    """A trend, and what it leaves: per signal and row, the gradient and curvature of its loss."""

    trend: Trend
    pulls: np.ndarray
    weights: np.ndarray
    surprises: np.ndarray  # laid out as the trend's tables; see `backfit.step_blocks`


class Design:
    """Rows laid out for fitting trends, under any weights."""

    def __init__(self, features: Features, cells: Cells, thorough: bool = True) -> None:
        self.features, self.cells = features, cells
        self.passes = recipe.TREND_PASSES if thorough else recipe.ROUGH_PASSES
        self.count, numbers = len(cells.positions), features.numbers
        self.heights = numbers.standard_knots(cells.positions[:, : len(numbers)])
        self.lines = aligned_zeros(1 + len(numbers), padded(self.count))
        self.lines[0] = 1
        for line, heights, at in zip(self.lines[1:], self.heights, cells.positions.T, strict=False):
            line[: self.count] = np.interp(at, np.arange(len(heights)), heights)
        counts = len(numbers), len(features.codes), len(features.combinations)
        kinds = np.repeat([CURVES, STEPS, COMBINED_STEPS], counts)
        self.blocks = np.flatnonzero((features.sizes > 2) | (kinds != CURVES))
        self.kinds, self.sizes = kinds[self.blocks], features.sizes[self.blocks]
        self.positions = np.ascontiguousarray(
            np.minimum(cells.positions[:, self.blocks].T, self.sizes[:, None]), np.float32
        )
        self.table_starts = block_starts(features.sizes)
        self.n_factors = min(recipe.MOST_FACTORS, features.n_singles)
        self.terms = [by_term(own) for own in cells.terms]

    def fit(self, signals: np.ndarray, row_weights: np.ndarray, link: Link) -> TrendFit:
        """Rows of weight 0 take no part."""
        fits = [_Fit(self, signal, row_weights, link).run() for signal in signals[: link.n_trends]]
        starts, side = self.table_starts, self.n_factors

        def lines(parts: Iterable[np.ndarray], *shape: int, kind: type = np.float64) -> np.ndarray:
            return np.array(list(parts), kind).reshape(len(fits), *shape)

        trend = Trend(
            starts,
            lines(fit.slopes[0] for fit in fits),
            lines((fit.effects() for fit in fits), starts[-1]),
            [
                lines((fit.ridges[block].slopes[:, 0] for fit in fits), size).T.copy()
                for block, size in enumerate(self.features.term_counts)
            ],
            lines((fit.chief for fit in fits), side, kind=np.int64),
            lines((fit.factors for fit in fits), starts[self.features.n_singles]),
            lines((fit.products() for fit in fits), side, side),
        )
        return TrendFit(
            trend,
            lines((fit.pulls[: self.count] for fit in fits), self.count, kind=np.float32),
            lines((fit.weights[: self.count] for fit in fits), self.count, kind=np.float32),
            lines((self.spread(fit.surprises) for fit in fits), starts[-1]),
        )

    def spread(self, table: np.ndarray) -> np.ndarray:
        """From a table of the `blocks` to one of all positions."""
        whole = np.zeros(self.table_starts[-1])
        in_blocks = np.isin(np.arange(len(self.features.sizes)), self.blocks)
        whole[np.repeat(in_blocks, np.diff(self.table_starts))] = table
        return whole


class _Fit:
    """One signal's coefficients, by Newton steps that also estimate each block's prior variance."""

    def __init__(
        self, design: Design, signal: np.ndarray, row_weights: np.ndarray, link: Link
    ) -> None:
        self.design, self.signal, self.row_weights, self.link = design, signal, row_weights, link
        self.starts, self.lines = block_starts(design.sizes), design.lines
        self.slopes, self.table = np.zeros(len(self.lines)), np.zeros(self.starts[-1])
        self.trend, self.pulls, self.weights = aligned_zeros(3, padded(design.count))
        self.kinds = np.append(np.full(len(self.lines) - 1, SLOPES), design.kinds)
        self.variances = np.full(
            len(self.kinds), recipe.TREND_SPREAD / np.sqrt(len(self.kinds) or 1)
        )
        self.evidence = np.zeros((2, len(design.blocks)))
        self.surprises = np.zeros(len(self.table))
        self.ridges = [Ridge(terms, design.count) for terms in design.terms]
        self.probe = np.zeros((2, padded(design.count)), np.float32)  # random signs, and their fit
        self.probe[0] = np.random.default_rng(0).choice([-1, 1], padded(design.count))
        self.freedom = 0.0
        if link.name == "logit":
            rate = np.clip(np.average(signal, weights=row_weights), 1e-4, 1 - 1e-4)
            self.trend[:] = self.slopes[0] = np.log(rate / (1 - rate))

    def run(self) -> "_Fit":
        """Each feature first takes what it can alone. What is left goes to pairs of them."""
        (alone, paired), kinds = self.design.passes, self.design.kinds
        for _ in range(alone):
            self._pass(int((kinds != COMBINED_STEPS).sum()))
        self._add_products(*self._freeze_factors())
        for _ in range(paired):
            self._pass(len(kinds))
        self._linearise()
        return self

    def effects(self) -> np.ndarray:
        """A table of each position's curve or steps, with its slope."""
        design, table = self.design, self.design.spread(self.table)
        numbers = zip(design.table_starts, self.slopes[1:], design.heights, strict=False)
        for start, slope, heights in numbers:
            table[start : start + len(heights)] += slope * heights
        return table

    def products(self) -> np.ndarray:
        products = np.zeros((len(self.chief),) * 2)
        products[np.tril_indices(len(self.chief), -1)] = self.slopes[len(self.design.lines) :]
        return products

    def _freeze_factors(self) -> tuple[np.ndarray, float]:
        """Keep the effects so far, centred. Returns the chief ones, and the largest's size.

        A factor is scaled to the root of its size beside the largest, so that one prior serves all
        products: strong effects interact more, but not in proportion.
        """
        design, count = self.design, self.design.features.n_singles
        starts, weights = design.table_starts[: count + 1], self.weights[: design.count]
        table = self.effects()[: starts[-1]]
        effects = read_tables(table, starts, design.cells.positions)
        means = np.average(effects, axis=1, weights=weights)
        effects -= means[:, None]
        sizes = np.sqrt(np.average(effects * effects, axis=1, weights=weights))
        many_levels = (design.kinds == STEPS) & (self.evidence[1] >= recipe.FACTOR_FREEDOM)
        sizes[design.blocks[many_levels]] = 0
        scales = (sizes > 1e-6 * sizes.max()) / np.sqrt(sizes * sizes.max()).clip(1e-30)
        self.chief = np.argsort(-sizes, kind="stable")[: design.n_factors]
        self.factors = (table - means.repeat(np.diff(starts))) * scales.repeat(np.diff(starts))
        return (effects * scales[:, None])[self.chief].astype(np.float32), sizes.max()

    def _add_products(self, factors: np.ndarray, size: float) -> None:
        """Give the product of each two factors a slope."""
        design, (first, second) = self.design, np.tril_indices(len(factors), -1)
        self.lines = aligned_zeros(len(design.lines) + len(first), padded(design.count))
        self.lines[: len(design.lines)] = design.lines
        for line, a, b in zip(self.lines[len(design.lines) :], first, second, strict=True):
            line[: design.count] = factors[a] * factors[b]
        places = np.full(len(first), len(design.heights))
        self.slopes = np.append(self.slopes, np.zeros(len(first)))
        self.kinds = np.insert(self.kinds, places, PRODUCTS)
        self.variances = np.insert(self.variances, places, recipe.PRODUCT_SPREAD * size**2 + 1e-6)

    def _pass(self, n_blocks: int) -> None:
        design, n_slopes = self.design, len(self.slopes) - 1
        work = np.zeros((3, design.sizes.max(initial=0) + 2))
        n_curves = int((design.kinds == CURVES).sum())
        self._linearise()
        precisions = np.append(1e-4, 1 / self.variances[:n_slopes])
        gram = np.zeros((n_slopes + 1,) * 2)
        backfit.gram(self.lines, self.weights, gram)
        covariance = gram + np.tril(gram, -1).T + np.diag(precisions + 1e-5 * gram.diagonal())
        backfit.invert(covariance)
        for _ in range(recipe.TREND_SWEEPS):
            backfit.step_slopes(
                self.lines, self.weights, covariance, precisions, self.slopes, self.pulls,
                self.trend, np.zeros(n_slopes + 1),
            )  # fmt: skip
            backfit.step_blocks(
                design.positions[:n_blocks], self.starts, n_curves, self.weights,
                self.variances[n_slopes:], self.table, self.pulls, self.trend, work, self.evidence,
                self.surprises,
            )  # fmt: skip
            for ridge in self.ridges:
                ridge.step(self.weights, self.pulls, self.trend, *self.probe)
        self._update_variances((1 - precisions * covariance.diagonal())[1:], n_slopes + n_blocks)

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

    def _update_variances(self, slope_freedom: np.ndarray, count: int) -> None:
        """Set the first `count` variances to their size per degree of freedom, shrunk by kind."""
        design, freedom = self.design, self.evidence[1]
        # A block alone counts its level, and a curve its slope, which others have already fitted.
        bends = np.maximum(freedom - 1, 0) ** 2 / np.maximum(freedom + 0.6, 1)
        freedom[:] = np.where(
            design.kinds == CURVES,
            bends + 0.2 * np.minimum(freedom, 1),
            freedom * (1 - 1 / design.sizes),
        )
        squares = (
            np.append(np.square(self.slopes[1:]), self.evidence[0])
            * np.array(recipe.OVERLAPS)[self.kinds]
        )
        freedom, kinds = np.append(slope_freedom, freedom).clip(1e-6), self.kinds
        usual = (np.bincount(kinds, squares) + 1e-5) / (np.bincount(kinds, freedom) + 1e-3)
        pooling = np.where(kinds == PRODUCTS, recipe.PRODUCT_POOLING, recipe.TREND_POOLING)
        pooled = (squares + pooling * usual[kinds]) / (freedom + pooling)
        self.variances[:count] = pooled[:count].clip(1e-6, 25)
        self.freedom = freedom.sum() + sum(ridge.update_variance() for ridge in self.ridges)
