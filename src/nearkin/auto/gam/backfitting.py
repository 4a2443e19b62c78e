"""Fit an additive model by penalised Newton steps, each solved by backfitting.

The coefficients come in *blocks*: one slope, one number's curve, one category's steps, or one
text's terms. Each block has a Gaussian prior, whose variance is estimated along the way by
empirical Bayes (MacKay's update: the block's sum of squares over its degrees of freedom). So a
useless feature is shrunk to nothing, and there is no penalty to tune.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from nearkin.auto import recipe
from nearkin.auto.gam.features import FeatureRows, Features
from nearkin.auto.gam.model import AdditiveModel, block_starts, interpolate
from nearkin.auto.links import Link
from nearkin.core.arrays import coarsened
from nearkin.kernels.learning import backfit
from nearkin.kernels.learning.float_lanes import aligned_zeros, padded

SLOPES, PRODUCTS, CURVES, STEPS, CROSS_STEPS = range(5)  # the kinds of block

TermColumns = tuple[np.ndarray, np.ndarray, np.ndarray]  # the arrays of a CSC matrix


class Backfit(NamedTuple):
    """A fitted model, with what it leaves unexplained. Each array has a line per predictor."""

    model: AdditiveModel
    gradients: np.ndarray  # of each row's log likelihood, with respect to its predictor
    curvatures: np.ndarray  # the negative second derivative
    jumps: np.ndarray  # laid out as the tables: each rise of a curve in standard errors, squared


class Design:
    """The design matrix: some rows' features, laid out for fitting under any weights.

    A number is fitted twice: by a straight line in its standardised value, and by a curve that
    bends away from that line. The lines are dense and solved together; the tables one at a time.
    """

    def __init__(self, features: Features, rows: FeatureRows, thorough: bool = True) -> None:
        self.features, self.rows, self.count = features, rows, len(rows.positions)
        self.n_steps = recipe.NEWTON_STEPS if thorough else recipe.ROUGH_NEWTON_STEPS
        self.n_factors = min(recipe.MOST_FACTORS, features.n_singles)
        self.table_starts = block_starts(features.sizes)

        numbers = features.numbers
        self.knots = numbers.standardised(rows.positions[:, : len(numbers)])
        self.lines = aligned_zeros(1 + len(numbers), padded(self.count))
        self.lines[0] = 1  # for the intercept
        for line, knots, at in zip(self.lines[1:], self.knots, rows.positions.T, strict=False):
            line[: self.count] = np.interp(at, np.arange(len(knots)), knots)

        counts = len(numbers), len(features.categories), len(features.crosses)
        kinds = np.repeat([CURVES, STEPS, CROSS_STEPS], counts)
        self.tabled = np.flatnonzero((features.sizes > 2) | (kinds != CURVES))  # two knots: a line
        self.kinds, self.sizes = kinds[self.tabled], features.sizes[self.tabled]
        positions = np.minimum(rows.positions[:, self.tabled].T, self.sizes[:, None])
        self.positions = np.ascontiguousarray(positions, np.float32)
        self.terms = [by_term(own) for own in rows.terms]

    def fit(self, responses: np.ndarray, weights: np.ndarray, link: Link) -> Backfit:
        """Fit a predictor to each line of `responses`. Rows of weight 0 take no part."""
        fits = [_Predictor(self, own, weights, link) for own in responses[: link.n_predictors]]
        for fit in fits:
            fit.run()
        starts, side = self.table_starts, self.n_factors

        def stacked(lines: Iterable[np.ndarray], *shape: int, kind: type = float) -> np.ndarray:
            return np.array(list(lines), kind).reshape(len(fits), *shape)

        term_slopes = (
            stacked((fit.ridges[block].slopes[:, 0] for fit in fits), size)
            for block, size in enumerate(self.features.term_counts)
        )
        factors = stacked((fit.factor_table for fit in fits), starts[self.features.n_singles])
        model = AdditiveModel(
            starts,
            stacked(fit.slopes[0] for fit in fits),
            coarsened(stacked((fit.effects() for fit in fits), starts[-1]), recipe.EFFECT_BITS, 1),
            [coarsened(slopes, recipe.SLOPE_BITS, 1).T.copy() for slopes in term_slopes],
            stacked((fit.factors for fit in fits), side, kind=np.int64),
            coarsened(factors, recipe.EFFECT_BITS, 1),
            stacked((fit.products() for fit in fits), side, side),
        )
        return Backfit(
            model,
            stacked((fit.gradients[: self.count] for fit in fits), self.count, kind=np.float32),
            stacked((fit.curvatures[: self.count] for fit in fits), self.count, kind=np.float32),
            stacked((self.full_table(fit.jumps) for fit in fits), starts[-1]),
        )

    def full_table(self, table: np.ndarray) -> np.ndarray:
        """From a table of the `tabled` features to one of all the features."""
        full = np.zeros(self.table_starts[-1])
        is_tabled = np.isin(np.arange(len(self.features.sizes)), self.tabled)
        full[np.repeat(is_tabled, np.diff(self.table_starts))] = table
        return full


class _Predictor:
    """One linear predictor while it is being fitted."""

    def __init__(self, design: Design, response: np.ndarray, weights: np.ndarray, link: Link):
        self.design, self.response, self.weights, self.link = design, response, weights, link
        self.starts, self.lines = block_starts(design.sizes), design.lines
        self.slopes, self.table = np.zeros(len(self.lines)), np.zeros(self.starts[-1])
        self.jumps = np.zeros(len(self.table))
        self.fitted, self.gradients, self.curvatures = aligned_zeros(3, padded(design.count))
        self.fitted[:] = self.slopes[0] = link.intercept(response, weights)

        # For each block but the intercept and the terms: its kind, and its prior variance
        self.kinds = np.append(np.full(len(self.lines) - 1, SLOPES), design.kinds)
        first = recipe.FIRST_VARIANCE / np.sqrt(len(self.kinds) or 1)
        self.variances = np.full(len(self.kinds), first)
        self.evidence = np.zeros((2, len(design.tabled)))  # sums of squares, degrees of freedom
        self.freedom = 0.0  # of the whole predictor

        self.ridges = [_TermRidge(terms, design.count) for terms in design.terms]
        self.probe = np.zeros((2, padded(design.count)), np.float32)  # random signs, and their fit
        self.probe[0] = np.random.default_rng(0).choice([-1, 1], padded(design.count))

    def run(self) -> None:
        """Fit the main effects first, so that interactions get only what those leave."""
        (n_first, n_second), kinds = self.design.n_steps, self.design.kinds
        for _ in range(n_first):
            self._newton_step(n_tables=int((kinds != CROSS_STEPS).sum()))
        self._add_products(*self._freeze_factors())
        for _ in range(n_second):
            self._newton_step(n_tables=len(kinds))
        self._linearise()

    def effects(self) -> np.ndarray:
        """The table of all the features' effects, with each number's line added to its curve."""
        design, table = self.design, self.design.full_table(self.table)
        numbers = zip(design.table_starts, self.slopes[1:], design.knots, strict=False)
        for start, slope, knots in numbers:
            table[start : start + len(knots)] += slope * knots
        return table

    def products(self) -> np.ndarray:
        """The slope of each product of two factors, as a lower triangle."""
        products = np.zeros((len(self.factors),) * 2)
        products[np.tril_indices(len(self.factors), -1)] = self.slopes[len(self.design.lines) :]
        return products

    def _newton_step(self, n_tables: int) -> None:
        """Improve the lines, the terms and the first `n_tables` tables, and then their priors."""
        design, n_slopes = self.design, len(self.slopes) - 1
        self._linearise()
        precisions = np.append(1e-4, 1 / self.variances[:n_slopes])
        gram = np.zeros((n_slopes + 1,) * 2)
        backfit.gram(self.lines, self.curvatures, gram)
        covariance = gram + np.tril(gram, -1).T + np.diag(precisions + 1e-5 * gram.diagonal())
        backfit.invert(covariance)
        n_curves = int((design.kinds == CURVES).sum())
        work = np.zeros((3, design.sizes.max(initial=0) + 2))
        for _ in range(recipe.SWEEPS):
            backfit.step_slopes(
                self.lines, self.curvatures, covariance, precisions, self.slopes, self.gradients,
                self.fitted, np.zeros(n_slopes + 1),
            )  # fmt: skip
            backfit.step_blocks(
                design.positions[:n_tables], self.starts, n_curves, self.curvatures,
                self.variances[n_slopes:], self.table, self.gradients, self.fitted, work,
                self.evidence, self.jumps,
            )  # fmt: skip
            for ridge in self.ridges:
                ridge.step(self.curvatures, self.gradients, self.fitted, *self.probe)
        self._update_variances((1 - precisions * covariance.diagonal())[1:], n_slopes + n_tables)

    def _linearise(self) -> None:
        """Set each row's gradient and curvature at the predictor as it stands."""
        count, weights, dispersion = self.design.count, self.weights, 1.0
        means = self.link.means(self.fitted[:count].astype(np.float64))
        residuals = self.response - means
        curvatures = self.link.curvatures(means, residuals)
        if self.link.has_dispersion:  # Pearson's estimate
            squares, rows = (weights * residuals * residuals / curvatures).sum(), weights.sum()
            dispersion = max(squares / max(rows - self.freedom, rows / 4), 1e-5)
        self.curvatures[:count] = weights * curvatures / dispersion
        self.gradients[:count] = weights * residuals / dispersion

    def _update_variances(self, slope_freedom: np.ndarray, count: int) -> None:
        """MacKay's update of the first `count` variances, each drawn towards that of its kind."""
        design, kinds, (squares, freedom) = self.design, self.kinds, self.evidence
        # A table counts its mean, and a curve its slope, which the lines have already fitted.
        bends = np.maximum(freedom - 1, 0) ** 2 / np.maximum(freedom + 0.6, 1)
        freedom[:] = np.where(
            design.kinds == CURVES,
            bends + 0.2 * np.minimum(freedom, 1),
            freedom * (1 - 1 / design.sizes),
        )
        squares = np.append(np.square(self.slopes[1:]), squares) * np.array(recipe.OVERLAPS)[kinds]
        freedom = np.append(slope_freedom, freedom).clip(1e-6)
        usual = (np.bincount(kinds, squares) + 1e-5) / (np.bincount(kinds, freedom) + 1e-3)
        pooling = np.where(kinds == PRODUCTS, recipe.PRODUCT_POOLING, recipe.POOLING)
        pooled = (squares + pooling * usual[kinds]) / (freedom + pooling)
        self.variances[:count] = pooled[:count].clip(1e-6, 25)
        self.freedom = freedom.sum() + sum(ridge.update_variance() for ridge in self.ridges)

    def _freeze_factors(self) -> tuple[np.ndarray, float]:
        """Make factors of the largest effects so far. Returns their values, and the largest size.

        A factor is centred, and scaled to the root of its size beside the largest. One prior then
        serves all the products: strong effects interact more, but not in proportion.
        """
        design, count = self.design, self.design.features.n_singles
        starts, weights = design.table_starts[: count + 1], self.curvatures[: design.count]
        table = self.effects()[: starts[-1]]
        effects = interpolate(table, starts, design.rows.positions)
        means = np.average(effects, axis=1, weights=weights)
        effects -= means[:, None]
        sizes = np.sqrt(np.average(effects * effects, axis=1, weights=weights))
        many_levels = (design.kinds == STEPS) & (self.evidence[1] >= recipe.FACTOR_FREEDOM)
        sizes[design.tabled[many_levels]] = 0
        scales = (sizes > 1e-6 * sizes.max()) / np.sqrt(sizes * sizes.max()).clip(1e-30)
        self.factors = np.argsort(-sizes, kind="stable")[: design.n_factors]
        self.factor_table = (table - means.repeat(np.diff(starts))) * scales.repeat(np.diff(starts))
        return (effects * scales[:, None])[self.factors].astype(np.float32), sizes.max()

    def _add_products(self, factors: np.ndarray, size: float) -> None:
        """Give the product of each two factors a line."""
        design, (first, second) = self.design, np.tril_indices(len(factors), -1)
        self.lines = aligned_zeros(len(design.lines) + len(first), padded(design.count))
        self.lines[: len(design.lines)] = design.lines
        for line, a, b in zip(self.lines[len(design.lines) :], first, second, strict=True):
            line[: design.count] = factors[a] * factors[b]
        places = np.full(len(first), len(design.knots))
        self.slopes = np.append(self.slopes, np.zeros(len(first)))
        self.kinds = np.insert(self.kinds, places, PRODUCTS)
        self.variances = np.insert(self.variances, places, recipe.PRODUCT_VARIANCE * size**2 + 1e-6)


def by_term(terms: sparse.csr_array) -> TermColumns:
    """A block of terms by column, as the kernel takes it."""
    own = sparse.csc_array(terms)
    return own.indptr.astype(np.uint64), own.indices.astype(np.uint32), own.data.astype(np.float32)


class _TermRidge:
    """Ridge regression on one text's terms or one long vector, by coordinate descent.

    Terms overlap too much to count their degrees of freedom one by one. So those come from
    Hutchinson's trace estimator: random signs are fitted too, and how well gives the count.
    """

    def __init__(self, terms: TermColumns, n_rows: int) -> None:
        self.terms = terms
        self.slopes = np.zeros((len(terms[0]) - 1, 2))  # for the response, and for the signs
        self.freedom, self.own_fit = 0.0, np.zeros(1, np.float32)  # this block's fit of the signs
        squares = np.square(terms[2]).sum(dtype=float) or 1.0
        self.variance = recipe.FIRST_VARIANCE * n_rows / squares

    def step(
        self,
        curvatures: np.ndarray,
        gradients: np.ndarray,
        fitted: np.ndarray,
        signs: np.ndarray,
        fitted_signs: np.ndarray,
    ) -> None:
        """One sweep, which updates `gradients`, `fitted` and `fitted_signs` for all the blocks."""
        probe = signs * np.sqrt(curvatures)
        sign_gradients = probe - curvatures * fitted_signs
        before = np.column_stack([curvatures, gradients, sign_gradients, curvatures])
        after = before.copy()
        backfit.step_terms(*self.terms, 1 / self.variance, self.slopes, after.ravel())
        rises = (before - after).T[1:3] / np.maximum(curvatures, 1e-30)
        gradients[:], self.own_fit = after[:, 1], self.own_fit + rises[1]
        fitted += rises[0]
        fitted_signs += rises[1]
        self.freedom = max(float((probe * self.own_fit).sum()), 1e-3)

    def update_variance(self) -> float:
        """MacKay's update of the prior variance. Returns the degrees of freedom."""
        squares = float(np.square(self.slopes[:, 0]).sum())
        self.variance = max(recipe.TERM_OVERLAP * squares / self.freedom, 1e-9)
        return self.freedom
