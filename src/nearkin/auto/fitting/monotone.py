"""Fit the offset of the monotone columns, which `auto/monotone.py` describes.

A *free model*, with no constraint, is fitted first. It is asked what a small step in each monotone
column does to its answer for real rows. Summing the mean steps gives the column's accumulated local
effects (Apley and Zhu, 2020), and isotonic regression makes that curve monotone. How each row's own
step compares with the curve's gives the interaction.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import logit

from nearkin.auto import recipe
from nearkin.auto.balance import Balance
from nearkin.auto.ensemble import Learner
from nearkin.auto.estimates import within
from nearkin.auto.fitting.selection import tune_plain
from nearkin.auto.gam.backfitting import Design
from nearkin.auto.gam.features import Features, quantile_knots
from nearkin.auto.links import IdentityLink
from nearkin.auto.monotone import Interaction, LinkName, MonotoneOffset, Term
from nearkin.auto.plain import VoteSettings
from nearkin.auto.task import Classification
from nearkin.auto.training_set import ReferenceSet, TrainingSet
from nearkin.core import progress
from nearkin.table.encoded import Encoded

_LEAST_SQUARES = IdentityLink(-1e6, 1e6, 0.0)


def with_offset(
    training: TrainingSet, directions: Mapping[str, int], learner: Learner | None = None
) -> TrainingSet:
    """The rows with the offset of the named columns. Pass a `learner` that has already begun."""
    names = [coordinate.name for coordinate in training.coordinates]
    if not (monotone := {at: directions[x] for at, x in enumerate(names) if x in directions}):
        return training
    rates = training.rates
    free = _FreeModel.fit(rates, learner or Learner(rates))
    with progress.task("Finding monotone effects"):
        steps = [_Steps.of(free, *each) for each in monotone.items()]
        features = _free_features(rates, list(monotone))
        fits = {link: [own.term(link, features) for own in steps] for link in free.links}
    link = min(fits, key=lambda link: sum(fit.misfit for fit in fits[link]))
    usual = float(logit(rates.prior[-1].clip(1e-6, 1 - 1e-6))) if link == "logit" else 0.0
    terms = [fit.term for fit in fits[link]]
    shares = _shares(
        terms, features, rates.encoded[: len(free.left_out)], free.linked(link, free.left_out)[0]
    )
    offset = MonotoneOffset(link, terms, shares, features, free.limits, usual)
    return replace(training, offset=offset)


def _shares(
    terms: list[Term], features: Features | None, rows: Encoded, answers: np.ndarray
) -> np.ndarray:
    """How much each term varies, over the sum of that for all of them and for what they leave."""
    read = features.read(rows) if features else None
    parts = np.array([term(rows, read) for term in terms])
    sizes = parts.std(axis=1)
    return sizes / (sizes.sum() + (answers - parts.sum(axis=0)).std() or 1.0)


def _free_features(training: TrainingSet, monotone: list[int]) -> Features | None:
    """The features of the other columns, without the terms of any text. None if none varies."""
    rows = replace(training, encoded=Encoded(training.rows))
    rows = rows.with_roles(dict.fromkeys(monotone, "unused"))
    features = Features.fit(rows, rows.standard_targets[None] * 1.0)
    return features if len(features.sizes) else None


class _FreeModel(NamedTuple):
    """The model without constraints. An answer is a value, or the second class's probability."""

    reference: ReferenceSet
    limits: tuple[float, float]
    left_out: np.ndarray  # its answers for the first rows

    @classmethod
    def fit(cls, training: TrainingSet, learner: Learner) -> "_FreeModel":
        parameters, left_out, _ = learner.learn() or tune_plain(training, VoteSettings())
        reference = parameters.over(training)
        limits = 0.0, 1.0
        if not isinstance(training.task, Classification):
            limits = Balance.fit(reference, left_out.values, adds_up=False).limits
        return cls(reference, limits, within(left_out.values[:, -1], *limits))

    @property
    def links(self) -> list[LinkName]:
        training = self.reference.training
        if isinstance(training.task, Classification):
            return ["logit"]
        return ["identity", "log"] if self.limits[0] > training.standard_zero else ["identity"]

    def answers(self, rows: np.ndarray, coordinate: int, cells: np.ndarray) -> np.ndarray:
        """For stored rows, each without itself, with each line of `cells` in one column."""
        training, rows = self.reference.training, np.tile(rows, len(cells))
        changed = training.encoded[rows]
        changed.matrix[:, coordinate] = cells.ravel()
        values = self.reference.estimate(changed, training.leaving_out(rows)).values
        return within(values[:, -1], *self.limits).reshape(cells.shape)

    def linked(self, link: LinkName, answers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Answers on a link's scale, and how fast each changes with that."""
        if link == "logit":
            return logit(answers), answers * (1 - answers)
        if link == "log":
            amounts = answers - self.reference.training.standard_zero
            return np.log(amounts), amounts
        return answers, np.ones(answers.shape)


class _FittedTerm(NamedTuple):
    term: Term
    misfit: float  # the squared error of its steps, on the target's own scale


@dataclass(frozen=True, eq=False)
class _Steps:
    """The free model's answers for some rows, as one column moves to the knots around its value."""

    free: _FreeModel
    coordinate: int
    direction: int
    knots: np.ndarray
    masses: np.ndarray  # the weight of the rows that are nearest to each knot
    rows: np.ndarray
    places: np.ndarray  # (3, rows): the knot below a row's nearest, that one, and the one above
    answers: np.ndarray  # with the column at each of those
    gap_answers: np.ndarray  # (2, rows that have a gap): at the middle knot, and as they are

    @classmethod
    def of(cls, free: _FreeModel, coordinate: int, direction: int) -> Self:
        training = free.reference.training
        values = training.rows[:, coordinate]
        known, gaps = np.flatnonzero(~np.isnan(values)), np.flatnonzero(np.isnan(values))
        ordered = np.sort(values[known]) if len(known) else np.zeros(1)
        knots = quantile_knots(ordered, recipe.MONOTONE_KNOTS)
        nearest = np.searchsorted(knots[:-1] / 2 + knots[1:] / 2, values[known])
        masses = np.bincount(nearest, training.weights[known], len(knots)) + 1e-12

        probed = _evenly(nearest, recipe.PROBED_ROWS)
        places = (nearest[probed] + np.array([[-1], [0], [1]])).clip(0, len(knots) - 1)
        answers = free.answers(known[probed], coordinate, knots[places])
        gaps = gaps[: recipe.PROBED_ROWS // 4]
        cells = np.repeat([[knots[len(knots) // 2]], [np.nan]], len(gaps), axis=1)
        found = known[probed], places, answers, free.answers(gaps, coordinate, cells)
        return cls(free, coordinate, direction, knots, masses, *found)

    def term(self, link: LinkName, features: Features | None) -> _FittedTerm:
        """The term that best repeats these steps, on the scale of a link."""
        training, (linked, slopes) = (
            self.free.reference.training,
            self.free.linked(link, self.answers),
        )
        weights = training.weights[self.rows] * slopes[1]  # as in a Newton step
        heights = self._curve(np.diff(linked, axis=0), weights)
        said, real = heights[self.places[2]] - heights[self.places[0]], linked[2] - linked[0]
        interaction = None
        if features and said.any():
            design = Design(features, features.read(training.encoded[self.rows]), False)
            interaction = _interaction(design, heights[self.places[1]], said, real, weights)
            said = said * interaction.strengths(design.rows)
        gap = heights[len(heights) // 2] + self._mean_rise(link, self.gap_answers)
        term = Term(self.coordinate, *self._extended(link, heights), float(gap), interaction)
        return _FittedTerm(term, float((weights * slopes[1] * np.square(real - said)).sum()))

    def _mean_rise(self, link: LinkName, answers: np.ndarray) -> float:
        """From the first line of answers to the second; 0 if there are none."""
        rises = np.diff(self.free.linked(link, answers)[0], axis=0)
        return float(rises.sum() / max(rises.size, 1))

    def _extended(self, link: LinkName, heights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The knots and heights with one more past each end, where the free model extrapolates."""
        knots, reach = self.knots, recipe.MONOTONE_EDGE * (self.knots[-1] / 2 - self.knots[0] / 2)
        for end, side in ((len(knots) - 1, 1), (0, -1)):
            with np.errstate(over="ignore"):
                far = knots[end] + 2 * side * reach
            if np.isfinite(far) and far != knots[end]:
                rows = self.rows[self.places[1] == end][: recipe.FEWEST_NEIGHBORS]
                cells = np.repeat([[knots[end]], [far]], len(rows), axis=1)
                rise = self._mean_rise(link, self.free.answers(rows, self.coordinate, cells))
                height, place = (
                    heights[end] + rise * (rise * side * self.direction > 0),
                    end + (side > 0),
                )
                knots, heights = np.insert(knots, place, far), np.insert(heights, place, height)
        return knots, heights

    def _curve(self, rises: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The heights at the knots, from each row's rise up to its knot and on to the next."""
        from sklearn.isotonic import isotonic_regression  # which predicting has no need of

        starts, count = self.places[:2].ravel(), len(self.knots)
        weights = weights * (np.diff(self.places, axis=0) > 0)
        sums, totals = (np.bincount(starts, x.ravel(), count) for x in (weights * rises, weights))
        effects = np.append(0, (sums / totals.clip(min=1e-300))[:-1].cumsum())
        rising = isotonic_regression(self.direction * effects, sample_weight=self.masses)
        return self.direction * (rising - np.average(rising, weights=self.masses))


def _evenly(bins: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` positions, taken from each of the bins in turn, so that a thin tail is met."""
    order, turns = np.argsort(bins, kind="stable"), np.empty(len(bins), np.int64)
    turns[order] = np.arange(len(bins)) - bins[order].searchsorted(bins[order])
    return np.argsort(turns, kind="stable")[:count]


def _interaction(
    design: Design, heights: np.ndarray, said: np.ndarray, real: np.ndarray, weights: np.ndarray
) -> Interaction:
    """From the rows' `heights` on the curve, its steps around them, and the free model's steps."""
    excess = np.divide(real - said, said, out=np.zeros(len(said)), where=said != 0)
    weights = weights * np.square(said / np.abs(said).max())
    strength = design.fit(excess[None], weights / weights.mean(), _LEAST_SQUARES).model
    unit = float(heights.std()) or 1.0
    pivot = design.fit(heights[None] / unit, np.ones(len(heights)), _LEAST_SQUARES).model

    # An odd row would otherwise have both an extreme strength and a long lever.
    usual = recipe.USUAL_INTERACTION
    least, most = np.quantile(1 + strength.predict(design.rows), [1 - usual, usual]).clip(min=0)
    reach = np.quantile(np.abs(heights - unit * pivot.predict(design.rows)[:, 0]), usual)
    return Interaction(strength, (float(least), float(most)), pivot, unit, float(reach))
