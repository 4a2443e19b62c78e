"""Choose the link and the features, and fit the additive model without each fold in turn.

This is *cross-fitting*. Later stages learn from a row only through a model that never saw it, so
they meet every row as they will meet a query, and do not learn to trust an overfitted effect.
"""

from dataclasses import dataclass, replace
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from scipy.special import kl_div

from nearkin.auto import recipe
from nearkin.auto.gam.backfitting import Design
from nearkin.auto.gam.extrapolation import Extrapolation
from nearkin.auto.gam.features import FeatureRows, Features
from nearkin.auto.gam.interactions import pair_names, with_interactions
from nearkin.auto.gam.model import AdditiveModel
from nearkin.auto.links import IdentityLink, Link, LogLink
from nearkin.auto.training_set import TrainingSet
from nearkin.core.codec import Floats, require
from nearkin.core.threads import run_all
from nearkin.kernels.learning.lookup import GAP
from nearkin.table.encoded import Encoded

ALL_FOLDS = -1  # in place of a fold, where none is left out


@dataclass(frozen=True, eq=False)
class Gam:
    """A cross-fitted generalised additive model."""

    features: Features
    link: Link
    models: list[AdditiveModel]  # without each fold, and last on `ALL_FOLDS`
    extrapolation: Extrapolation
    importances: Annotated[np.ndarray, Floats(None, least=0)]  # of each feature and block of terms
    pairs: list[str]  # the names of the features that are made of several columns

    def coordinate_importances(self) -> np.ndarray:
        """Each encoded coordinate's share of the model's variation."""
        return np.einsum("f,fc->c", self.importances, self.features.coordinate_shares())

    def check(self) -> None:
        features = self.features
        require(len(self.importances) == len(features.sizes) + len(features.term_counts))
        require(np.all(self.extrapolation.sources[:, 1:] < features.width))
        for model in self.models:
            require(len(model.tables) == self.link.n_predictors)
            model.check_reads(features)


class GamFit(NamedTuple):
    """A `Gam` with the rows that it was fitted on, which the next stage learns from too."""

    gam: Gam
    training: TrainingSet  # in which a text or vector that did not help is "unused"
    rows: FeatureRows


def fit_gam(training: TrainingSet, thorough: bool = True) -> GamFit | None:
    """Fit the additive model, or return None if no feature varies.

    Unless `thorough`, it takes fewer steps and seeks no interactions.
    """
    links = training.links()
    features = Features.fit(training, links[0].responses(training.standard_targets))
    if not len(features.sizes):
        return None
    best = _best_candidate(training, features, links, thorough)
    best.fit_folds(recipe.FOLDS + 1)
    if useless := best.useless_coordinates():
        return fit_gam(training.with_roles(dict.fromkeys(useless, "unused")), thorough)
    features, rows, link = best.design.features, best.design.rows, best.link
    *by_fold, whole = best.models
    whole = best.balanced(whole.bagged(by_fold))
    importances = whole.importances(rows)
    extrapolation = Extrapolation.fit(training, features, rows, link, whole)
    pairs = pair_names(features, importances, training.coordinates)
    gam = Gam(features, link, [*by_fold, whole], extrapolation, importances, pairs)
    return GamFit(gam, training, rows)


@dataclass(frozen=True, eq=False)
class QuickGam:
    """One rough additive model of a value, from a sample of the rows."""

    features: Features
    link: IdentityLink | LogLink
    model: AdditiveModel

    @classmethod
    def fit(cls, training: TrainingSet) -> Self:
        training = training.take(np.arange(min(len(training), recipe.SAMPLE_ROWS)))
        link: Any = training.links()[-1]
        responses = link.responses(training.standard_targets)
        features = Features.fit(replace(training, encoded=Encoded(training.rows)), responses)
        if not len(features.sizes):  # a feature that is the same everywhere
            features = features.with_sources(training.rows, [(GAP, 0, 0)], [])
        design = Design(features, features.read(training.encoded), thorough=False)
        return cls(features, link, design.fit(responses, training.weights, link).model)

    def expected(self, rows: Encoded) -> np.ndarray:
        return self.link.expected(self.model.predict(self.features.read(rows)))

    def check(self) -> None:
        require(len(self.model.tables) == 1 and not self.features.texts)
        self.model.check_reads(self.features)


class _Candidate:
    """Some features under one link, with their models without each of the first few folds."""

    def __init__(self, training: TrainingSet, features: Features, link: Link, thorough: bool):
        self.training, self.link = training, link
        self.responses = link.responses(training.standard_targets)
        self.design = Design(features, features.read(training.encoded), thorough)
        self.models: list[AdditiveModel] = []

    def fit_folds(self, n_folds: int) -> None:
        """Fit the models that are missing. The fold after the last leaves out no row."""
        training = self.training

        def without(fold: int) -> AdditiveModel:
            weights = training.weights * (training.folds != fold)
            return self.design.fit(self.responses, weights, self.link).model

        self.models += run_all(without, range(len(self.models), n_folds), training.n_jobs)

    def deviance(self) -> float:
        """The Poisson deviance of the amounts, in the folds that have been fitted.

        Unlike the squared error, it is not decided by the few rows at the end of a long tail.
        """
        training, total = self.training, 0.0
        for fold, model in enumerate(self.models):
            expected = self.link.expected(model.predict(self.design.rows))[:, 0]
            values = np.array([self.link.truth(training.standard_targets), expected])
            amounts, means = 1 - values / training.standard_zero
            deviances = kl_div(amounts.clip(min=0), means.clip(min=recipe.SCALE_FLOOR))
            total += (training.weights * deviances)[training.folds == fold].sum()
        return total

    def balanced(self, model: AdditiveModel) -> AdditiveModel:
        """The model with the intercept at which its values add up to the targets.

        Bagging mixes effects that were fitted beside different products, which can lose a fifth.
        """
        if not isinstance(self.link, IdentityLink | LogLink):
            return model
        means = self.link.means(model.predict(self.design.rows).T)
        pair = np.average(np.vstack([self.responses, means]), 1, self.training.weights)
        return replace(model, intercepts=model.intercepts + self.link.imbalance(*pair))

    def useless_coordinates(self) -> list[int]:
        """Those of each text and long vector whose effect does not hold out of fold.

        This is a score test: the column's effect must agree with the residuals without it.
        """
        features, training = self.design.features, self.training
        if not (self.link.n_predictors and features.term_counts):
            return []
        shares = features.coordinate_shares()
        blocks = [own for own in training.blocks() if shares[len(features.sizes) :, own].any()]
        in_block = np.column_stack([shares[:, own].any(axis=1) for own in blocks]) * 1.0
        folds = training.folds[: recipe.BLENDING_ROWS]
        gains = np.zeros((len(blocks), len(folds)))
        for fold, model in enumerate(self.models[:ALL_FOLDS]):
            held_out = np.flatnonzero(folds == fold)
            rows = self.design.rows.take(held_out)
            effects = np.einsum("pfn,fb->bpn", model.effects(rows), in_block)
            effects -= effects.mean(axis=2, keepdims=True)
            means = self.link.means(model.predict(rows).T - effects)
            gains[:, held_out] = ((self.responses[:, held_out] - means) * effects).sum(axis=1)
        helps = gains.sum(axis=1) > recipe.TEXT_EVIDENCE * np.sqrt(np.square(gains).sum(axis=1))
        return [int(at) for own, kept in zip(blocks, helps, strict=True) if not kept for at in own]


def _best_candidate(
    training: TrainingSet, features: Features, links: list[Link], thorough: bool
) -> _Candidate:
    """The link with the least out-of-fold deviance, with the interactions that it calls for."""
    enough = min(recipe.FOLDS, -(-recipe.FOLDS * recipe.LINK_ROWS // len(training)))

    def tried(link: Link) -> _Candidate:
        own = with_interactions(features, training, link) if thorough else features
        candidate = _Candidate(training, own, link, thorough)
        candidate.fit_folds(enough if len(links) > 1 else 0)
        return candidate

    return min(run_all(tried, links, training.n_jobs), key=_Candidate.deviance)
