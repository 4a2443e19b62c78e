"""The target as the trend sees it: one signal per trend, and the link between the two."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit

from nearkin.auto import recipe
from nearkin.auto.training_set import TrainingSet
from nearkin.core.arrays import floats, side_by_side
from nearkin.core.codec import require

LINKS = ("identity", "log", "logit", "none")


@dataclass(frozen=True, eq=False)
class Link:
    """How the trend gives an expected target. With too many classes there is `none`."""

    name: str
    prior: np.ndarray  # never 0 for a class
    zero: float  # in standard units; under the log link, the signal is in means from here
    tame: np.ndarray  # the range of the targets that are not wild, in standard units
    scale_floor: float  # see `Constants`

    @classmethod
    def candidates(cls, training: TrainingSet) -> list["Link"]:
        """Effects on a skewed amount that is never negative may multiply instead of adding."""
        floor = training.constants.scale_floor
        if count := training.n_classes:
            prior = (training.prior * len(training) + 0.5) / (len(training) + 0.5 * count)
            worded = any(each.role in ("term", "part") for each in training.coordinates)
            name = "logit" if count <= recipe.MOST_TRENDS[worded] else "none"
            return [cls(name, prior, 0.0, np.ones(2), floor)]
        values, (origin, unit) = training.target_matrix.data[~training.wild], training.units
        skewed = training.targets[~training.wild].min() >= 0 and np.mean(values**3) > recipe.SKEWED
        tame, zero = np.array([values.min(), values.max()]), -origin / unit
        return [cls(name, np.zeros(1), zero, tame, floor) for name in LINKS[: 1 + skewed]]

    @cached_property
    def n_classes(self) -> int:
        return 0 if self.name in LINKS[:2] else len(self.prior)

    @cached_property
    def n_trends(self) -> int:
        return 0 if self.name == "none" else 1 if len(self.prior) == 2 else len(self.prior)

    def values(self, training: TrainingSet) -> np.ndarray:
        """The targets in standard units, with a wild one at the end of the others' range."""
        values = training.target_matrix.data
        reach = self.tame + np.ptp(self.tame) * np.array(
            [-1, 1]
        )  # later rows may rightly exceed it
        return np.where(values == values.clip(*reach), values, values.clip(*self.tame))

    def signals(self, training: TrainingSet) -> np.ndarray:
        """A line per trend; with none, for the commonest classes."""
        if not self.n_classes:
            values = self.values(training)[None]
            return 1 - values / self.zero if self.name == "log" else values
        classes = np.arange(self.n_classes)[-self.n_trends :]
        if self.name == "none":
            classes = np.argsort(-self.prior, kind="stable")[: recipe.MOST_TRENDS[0]]
        return (training.targets == classes[:, None]) * 1.0

    def means(self, trends: np.ndarray) -> np.ndarray:
        """What the signals are expected to be."""
        if self.name == "log":
            return np.exp(np.minimum(trends, self._highest))
        return expit(trends.clip(-16, 16)) if self.name == "logit" else trends

    @cached_property
    def _highest(self) -> float:
        """Under the log link, a trend stops a little past the largest target."""
        return float(np.log(1 - self.tame[1] / self.zero) + 0.5)

    def expected(self, trends: np.ndarray) -> np.ndarray:
        """From (rows, trends): the probabilities, or the value in standard units."""
        means = self.means(trends)
        if self.name == "none":
            return np.broadcast_to(self.prior, (len(trends), len(self.prior)))
        if self.name == "logit":
            means = side_by_side(1 - means, means) if self.n_trends == 1 else means
            return means / means.sum(axis=1, keepdims=True)
        return (1 - means) * self.zero if self.name == "log" else means

    def scales(self, expected: np.ndarray) -> np.ndarray:
        """What a residual is likely to be in proportion to."""
        if self.name != "log":
            return np.ones(expected.shape)
        return 1 - expected / self.zero + self.scale_floor

    def moves(self, expected: np.ndarray, rises: np.ndarray) -> np.ndarray:
        """What rises of the trend add to a value, along the tangent: a curve could run away."""
        return rises * (expected - self.zero) if self.name == "log" else rises

    def to_state(self) -> dict[str, Any]:
        return {"name": self.name, "prior": self.prior, "zero": self.zero, "tame": self.tame}

    @classmethod
    def from_state(cls, state: dict[str, Any], training: TrainingSet) -> "Link":
        n_classes, floor = training.n_classes, training.constants.scale_floor
        prior, zero = floats(state["prior"], (None,)), float(floats(state["zero"], ()))
        link = cls(state["name"], prior, zero, floats(state["tame"], (2,)), floor)
        require(link.name in (LINKS[2:] if n_classes else LINKS[:2]))
        require(1 < len(prior) <= n_classes and prior.min() > 0 if n_classes else len(prior) == 1)
        require(link.name != "log" or zero < min(0, link.tame[1]))
        return link
