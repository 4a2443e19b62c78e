"""Monotone columns: the *offset*, through which alone they act on an answer.

No vote of neighbours can promise that more debt never lowers a risk, since more debt brings other
neighbours. So the rest of the model never sees such a column. Its effect is taken out of the stored
targets before they are learned from, and the query's own is put back into the answer::

    offset(x) = Σⱼ fⱼ(xⱼ) + (sⱼ(x) − 1) · clip(fⱼ(xⱼ) − pⱼ(x), ±rⱼ)

Each curve f only rises or only falls. The second part is an interaction, by which mileage can cost
one model of car more than another. Its strength s is never negative, and like its pivot p it reads
only the free columns. So the slope in xⱼ is that of f, times s or 1. `fitting/monotone.py` finds
them all.
"""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np
from scipy.special import expit, logit

from nearkin.auto.estimates import Estimates, within
from nearkin.auto.gam.features import FeatureRows, Features
from nearkin.auto.gam.model import AdditiveModel
from nearkin.auto.training_set import TrainingSet
from nearkin.core.codec import Floats, Integers, require
from nearkin.table.encoded import Encoded

LinkName = Literal["identity", "log", "logit"]

_LARGEST = 15.0  # logarithm of a factor, so that no probability or amount is rounded to 0


@dataclass(frozen=True, eq=False)
class Interaction:
    """How the free columns make a curve steeper or flatter, around the height that they suggest."""

    strength: AdditiveModel  # less 1
    strength_range: tuple[float, float]
    pivot: AdditiveModel  # the height that is usual for such a row, over `unit`
    unit: float
    reach: Annotated[float, Floats(least=0)]  # from the pivot; beyond it the curve is as it was

    def strengths(self, rows: FeatureRows) -> np.ndarray:
        return within(1 + self.strength.predict(rows)[:, 0], *self.strength_range)

    def __call__(self, rows: FeatureRows, heights: np.ndarray) -> np.ndarray:
        """What it adds to the rows' heights on the curve."""
        levers = heights - self.unit * self.pivot.predict(rows)[:, 0]
        return (self.strengths(rows) - 1) * within(levers, -self.reach, self.reach)

    def check_reads(self, features: Features) -> None:
        """Refuse models that are not laid out for these features."""
        require(min(self.strength_range) >= 0)
        for model in (self.strength, self.pivot):
            require(len(model.tables) == 1)
            model.check_reads(features)


@dataclass(frozen=True, eq=False)
class Term:
    """One monotone column's part of the offset. Its curve is flat beyond the knots."""

    coordinate: Annotated[int, Integers()]
    knots: Annotated[np.ndarray, Floats("knots")]
    heights: Annotated[np.ndarray, Floats("knots")]
    gap: float  # the height of an empty cell
    interaction: Interaction | None

    def curve(self, rows: np.ndarray) -> np.ndarray:
        values = rows[:, self.coordinate]
        heights = np.interp(values / 2, self.knots / 2, self.heights)  # halved against overflow
        return np.where(np.isnan(values), self.gap, heights)

    def __call__(self, rows: Encoded, features: FeatureRows | None) -> np.ndarray:
        heights = self.curve(rows.matrix)
        if features and self.interaction:
            return heights + self.interaction(features, heights)
        return heights

    def check(self) -> None:
        rises = np.diff(self.heights)
        require(len(self.knots) and np.all(self.knots[1:] > self.knots[:-1]))
        require(np.all(rises >= 0) or np.all(rises <= 0))


@dataclass(frozen=True, eq=False)
class MonotoneOffset:
    """The sum of the terms, and how it enters an answer; see `training_set.Offset`.

    Under the identity link it is added to a value, under the logarithm it multiplies an amount, and
    under the logit it is added to the log odds of the second class.
    """

    link: LinkName
    terms: list[Term]
    shares: Annotated[np.ndarray, Floats(None, least=0)]  # of each, in how the answers vary
    features: Features | None  # of the free columns, for the interactions
    limits: tuple[float, float]  # of a value
    usual: float  # under the logit, the log odds of a row whose offset is 0

    @property
    def coordinates(self) -> list[int]:
        return [term.coordinate for term in self.terms]

    def __call__(self, rows: Encoded) -> np.ndarray:
        """Each row's offset."""
        features = self.features.read(rows) if self.features else None
        total = sum((term(rows, features) for term in self.terms), np.zeros(len(rows)))
        return total if self.link == "identity" else within(total, -_LARGEST, _LARGEST)

    def curves(self, rows: np.ndarray) -> np.ndarray:
        return np.column_stack([term.curve(rows) for term in self.terms])

    def removed(self, training: TrainingSet) -> TrainingSet:
        """The rows as they would be with an offset of 0, and with the monotone columns blanked.

        A class cannot be shifted, so its row is weighted instead. These weights give logistic
        regression the same likelihood equations as an offset would.
        """
        offsets, targets, weights = self(training.encoded), training.targets, training.weights
        if self.link == "identity":
            targets = targets - offsets * training.task.unit
        elif self.link == "log":
            targets, weights = targets / np.exp(offsets), weights * np.exp(offsets)
        else:
            signs = 1 - 2 * targets
            weights = weights * expit(signs * (self.usual + offsets)) / expit(signs * self.usual)
        matrix = training.rows.copy()
        matrix[:, self.coordinates] = 0
        return replace(
            training.with_roles(dict.fromkeys(self.coordinates, "unused")),
            encoded=replace(training.encoded, matrix=matrix),
            targets=targets,
            weights=weights,
        )

    def restored(self, training: TrainingSet, rows: Encoded, found: Estimates) -> Estimates:
        """The estimates for these rows, from those that hold at an offset of 0."""
        offsets, zero = self(rows)[:, None], training.standard_zero
        values, votes, spreads, errors, nearest = found
        if self.link == "logit":
            signs = np.array([-1, 1])
            values, votes = (expit(logit(x) + signs * offsets) for x in (values, votes.clip(0, 1)))
            return Estimates(values, votes, spreads, errors, nearest)
        if self.link == "identity":
            values, votes = values + offsets, votes + offsets
        else:
            factors = np.exp(offsets)
            values, votes = (zero + (x - zero).clip(min=0) * factors for x in (values, votes))
            spreads, errors = spreads * factors[:, 0], errors * factors[:, 0]
        return Estimates(within(values, *self.limits), votes, spreads, errors, nearest)

    def check_reads(self, training: TrainingSet) -> None:
        """Refuse an offset that was not fitted on rows like these."""
        width, n_outputs = len(training.coordinates), training.task.n_outputs
        require(max(self.coordinates) < width and n_outputs == 1 + (self.link == "logit"))
        require(self.features is None or (self.features.width == width and not self.features.texts))

    def check(self) -> None:
        require(self.terms and len(self.shares) == len(self.terms))
        for interaction in filter(None, (term.interaction for term in self.terms)):
            if self.features:
                interaction.check_reads(self.features)
