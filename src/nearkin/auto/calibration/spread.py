"""What the residual of an estimate is likely to be like: its scale, and its shape.

The *scale* comes from how much a query's neighbours disagree, corrected by a gamma regression of
the calibration set's absolute residuals. The *shape* is left to the calibration rows themselves:
each gets a category, by the size of its estimate and by the skew that its columns suggest.

A column can matter to the spread or the skew and not to the mean, so that the metric ignores it.
Two small additive models look for such columns, and each is kept only if it holds out of fold.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Self

import numpy as np
from scipy.special import ndtri

from nearkin.auto import recipe
from nearkin.auto.calibration.scores import CalibrationSet
from nearkin.auto.estimates import Estimates, within
from nearkin.auto.gam.backfitting import Design
from nearkin.auto.gam.features import Features
from nearkin.auto.gam.model import AdditiveModel
from nearkin.auto.links import IdentityLink
from nearkin.core.arrays import mid_ranks
from nearkin.core.codec import POSITIVE, Floats, require
from nearkin.core.threads import run_all
from nearkin.table.encoded import Encoded
from nearkin.validation.plan import fold_numbers

_WIDEST = 10  # standard units, so that the rows around an outlying target choose nothing
_N_COVARIATES = 6
_LEAST_SQUARES = IdentityLink(0.0, 0.0, 0.0)


@dataclass(frozen=True, eq=False)
class ColumnEffect:
    """An additive model that predicts some trait of a residual from the row's columns."""

    features: Features
    model: AdditiveModel

    def predict(self, rows: Encoded) -> np.ndarray:
        return self.model.predict(self.features.read(rows))[:, 0]

    def check(self) -> None:
        require(len(self.model.tables) == 1 and not self.features.texts)
        self.model.check_reads(self.features)


@dataclass(frozen=True, eq=False)
class Spread:
    """The scale and the category of each estimate's residual. All is in standard units."""

    # The first guess of a scale is a mix of the kernel ridge fit's standard error, with the weight
    # `trust`, and the spread of the neighbours' targets, plus a `cushion`.
    trust: Annotated[float, Floats(least=0)]
    cushion: Annotated[float, Floats(least=POSITIVE)]

    # Its logarithm is corrected by a linear model, whose covariates stay within their range at fit.
    slopes: Annotated[np.ndarray, Floats(_N_COVARIATES)]
    ranges: Annotated[np.ndarray, Floats(2, _N_COVARIATES)]
    pivot: float  # an estimate's size is its distance from this,
    least_size: Annotated[float, Floats(least=POSITIVE)]  # plus this
    scale_effect: ColumnEffect | None

    edges: Annotated[np.ndarray, Floats(None)]  # between bins of estimates, equally filled
    skew_effect: ColumnEffect | None
    skew_edges: Annotated[np.ndarray, Floats(None)]  # between bins of that effect
    bandwidths: Annotated[np.ndarray, Floats(2, least=POSITIVE)]  # of a kernel over each, in bins

    @classmethod
    def fit(cls, known: CalibrationSet) -> tuple[Self, np.ndarray, np.ndarray]:
        """The model, and the scale and the category of each of its own rows, out of fold."""
        estimates, rows = known.estimates, known.rows
        residuals, columns = rows.standard_targets - estimates.values[:, 0], _ColumnSearch(known)
        spread, nothing = cls._first_guess(known), np.zeros(len(rows))

        spread = spread._regressed(known, nothing)
        sizes = np.abs(residuals) / spread._scales(estimates, nothing)
        sizes = np.sqrt((sizes / (sizes.mean() or 1)).clip(max=recipe.LARGEST_SIZE))
        bins = spread._bins(estimates)
        effect, widths = columns.effect(2 * sizes, bins, recipe.SCALE_EVIDENCE)
        if effect:
            spread = replace(spread._regressed(known, widths), scale_effect=effect)
        scales = spread._scales(estimates, widths)

        effect, skews = columns.effect(_skewness(residuals / scales), bins, recipe.SKEW_EVIDENCE)
        if effect:
            edges = skews.mean() + skews.std() * np.array(recipe.SKEW_EDGES)
            spread = replace(spread, skew_effect=effect, skew_edges=edges)
        return spread, scales, spread._categories(estimates, skews)

    def scales(self, rows: Encoded, estimates: Estimates) -> np.ndarray:
        """What each query's residual is expected to be in proportion to."""
        return self._scales(estimates, _predicted(self.scale_effect, rows))

    def categories(self, rows: Encoded, estimates: Estimates) -> np.ndarray:
        """A number for each query, shared by those whose residuals have the same shape."""
        return self._categories(estimates, _predicted(self.skew_effect, rows))

    @property
    def n_categories(self) -> int:
        return (len(self.edges) + 1) * (len(self.skew_edges) + 1)

    def kernel(self, category: int) -> np.ndarray:
        """How much a residual of each category says about one of this category. It is never 0."""
        skews, sizes = np.divmod(np.arange(self.n_categories), len(self.edges) + 1)
        pairs = zip((sizes, skews), self.bandwidths, strict=True)
        apart = np.hypot(*((at - at[category]) / width for at, width in pairs))
        return np.exp(-apart * apart / 2) + 1e-12

    def check_reads(self, width: int) -> None:
        """Refuse a model that does not read encoded rows of this width."""
        effects = self.scale_effect, self.skew_effect
        require(all(effect.features.width == width for effect in effects if effect))

    @classmethod
    def _first_guess(cls, known: CalibrationSet) -> Self:
        """The model before any correction."""
        values, zero = known.estimates.values[:, 0], known.rows.standard_zero
        usual = max(known.estimates.spreads.clip(max=_WIDEST).mean(), 1e-6)
        if known.rows.targets.min() >= 0:  # an amount's noise grows with the amount
            pivot, least_size = zero, recipe.SCALE_FLOOR * abs(zero)
        else:  # other noise may grow towards both ends
            pivot, least_size = float(np.median(values)), float(values.std())
        return cls(
            recipe.TRUST,
            float(recipe.CUSHION * usual),
            np.zeros(_N_COVARIATES),
            np.zeros((2, _N_COVARIATES)),
            pivot,
            least_size + 1e-9,
            None,
            np.quantile(values, np.arange(1, recipe.SIZE_BINS) / recipe.SIZE_BINS),
            None,
            np.zeros(0),
            np.array([recipe.SIZE_BANDWIDTH / len(values) ** 0.25, recipe.SKEW_BANDWIDTH]),
        )

    def _regressed(self, known: CalibrationSet, widths: np.ndarray) -> Self:
        """With the slopes that best predict the size of the residuals."""
        _, covariates = self._covariates(known.estimates, widths)
        sizes = np.abs(known.rows.standard_targets - known.estimates.values[:, 0])
        ranges = np.quantile(covariates, [recipe.TRIMMED, 1 - recipe.TRIMMED], axis=0)
        slopes = _gamma_regression(within(covariates, *ranges), sizes, known.rows.weights)
        slopes[0] -= 1  # the first guess is a factor already
        return replace(self, slopes=slopes, ranges=ranges)

    def _scales(self, estimates: Estimates, widths: np.ndarray) -> np.ndarray:
        guesses, covariates = self._covariates(estimates, widths)
        rises = within(covariates, *self.ranges) - self._middles
        return guesses * np.exp((rises * self.slopes).sum(axis=1))

    def _covariates(self, estimates: Estimates, widths: np.ndarray) -> tuple[np.ndarray, ...]:
        """The first guess of each scale, and the covariates that correct it."""
        errors, spreads = estimates.standard_errors, estimates.spreads
        guesses = self.trust * errors + (1 - self.trust) * spreads + self.cushion
        sizes = np.abs(estimates.values[:, 0] - self.pivot) + self.least_size
        ranks = (self._bins(estimates) + 0.5) / (len(self.edges) + 1) - 0.5
        lines = np.log(guesses), errors / guesses, np.log(sizes), ranks, ranks * ranks, widths
        return guesses, np.array(lines).T

    def _bins(self, estimates: Estimates) -> np.ndarray:
        """The bin of each estimate. One that equals several edges is in the middle of them."""
        values = estimates.values[:, 0]
        return (self.edges.searchsorted(values) + self.edges.searchsorted(values, "right")) // 2

    def _categories(self, estimates: Estimates, skews: np.ndarray) -> np.ndarray:
        return self._bins(estimates) + (len(self.edges) + 1) * self.skew_edges.searchsorted(skews)

    @cached_property
    def _middles(self) -> np.ndarray:
        return self.ranges.mean(axis=0)


class _ColumnSearch:
    """Cross-fits additive models to traits of a calibration set's residuals."""

    def __init__(self, known: CalibrationSet) -> None:
        # The words of a text are left out: its components are enough, and far smaller to save.
        self.rows = replace(known.rows, encoded=Encoded(known.rows.rows))
        self.clusters = np.unique(known.clusters, return_inverse=True)[1]
        self.folds = fold_numbers(self.clusters, None, recipe.FOLDS)

    def effect(
        self, traits: np.ndarray, bins: np.ndarray, evidence: float
    ) -> tuple[ColumnEffect | None, np.ndarray]:
        """The columns' effect on the traits within each bin, and its value out of fold.

        Without that many standard errors of `evidence` for one, they are None and zeros.
        """
        rows, nothing = self.rows, np.zeros(len(traits))
        if len(rows) < recipe.FEWEST_FOR_COLUMNS or self.folds.max() < recipe.FOLDS - 1:
            return None, nothing
        bins = bins // recipe.POOLED_BINS
        responses = (traits - (np.bincount(bins, traits) / np.bincount(bins).clip(1))[bins])[None]
        features = Features.fit(rows, responses)
        if not len(features.sizes):
            return None, nothing
        design = Design(features, features.read(rows.encoded), thorough=False)

        def without(fold: int) -> AdditiveModel:
            return design.fit(responses, rows.weights * (self.folds != fold), _LEAST_SQUARES).model

        models = run_all(without, range(recipe.FOLDS), rows.n_jobs)
        found = np.choose(self.folds, [model.predict(design.rows)[:, 0] for model in models])
        gains = np.bincount(self.clusters, rows.weights * (found - found.mean()) * responses[0])
        if gains.sum() <= evidence * np.sqrt(np.square(gains).sum()):
            return None, nothing
        return ColumnEffect(features, without(recipe.FOLDS)), found


def _predicted(effect: ColumnEffect | None, rows: Encoded) -> np.ndarray:
    return np.zeros(len(rows)) if effect is None else effect.predict(rows)


def _skewness(scores: np.ndarray) -> np.ndarray:
    """What each score adds to the skew: the third Hermite polynomial of its normal score."""
    normal = ndtri(mid_ranks(scores)).clip(-recipe.SKEW_REACH, recipe.SKEW_REACH)
    return (normal**3 - 3 * normal) / 2


def _gamma_regression(covariates: np.ndarray, sizes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The slopes of the logarithm of the mean size, under a ridge penalty, by Fisher scoring."""
    sizes, weights = sizes / (sizes.mean() or 1) + 1e-3, weights / weights.mean()
    design = np.column_stack([np.ones(len(sizes)), covariates - covariates.mean(axis=0)])
    penalties = np.append(0, np.full(covariates.shape[1], recipe.SCALE_PRECISION))
    # Unlike a matrix product, einsum sums in one order on any number of threads.
    information = np.einsum("n,na,nb->ab", weights, design, design) + np.diag(penalties)
    coefficients = np.zeros(design.shape[1])
    for _ in range(recipe.SCORING_STEPS):
        ratios = sizes / np.exp(np.einsum("na,a->n", design, coefficients))
        gradient = np.einsum("n,na->a", weights * (ratios.clip(max=_WIDEST) - 1), design)
        coefficients += np.linalg.solve(information, gradient - penalties * coefficients)
    return coefficients[1:]
