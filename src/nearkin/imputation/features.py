"""Features: each column as a few numbers, in which a straight line can follow a bent effect.

A *variable* is a number, a category, or a block such as a text's components. Its first features
are its *outputs*, which a fill predicts. Some are *axes*, along which rows are near or far.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from nearkin.core.codec import POSITIVE, Floats, Integers, require
from nearkin.core.pca import principal_axes
from nearkin.distance import TAILS
from nearkin.distance.scaling import inlier_range
from nearkin.imputation.limits import DAY, Limits
from nearkin.table import DateField, Field, Schema
from nearkin.table.words.terms import mixed

_QUANTILES, _BUMPS = 64, 3
_COMMON_LEVELS, _HASHED_AXES = 20, 6
_COMPONENTS, _ROWS_FOR_COMPONENTS = 10, 5000
_FARTHEST = 10  # a component's score, in standard deviations of the first
_SEASONS = (DAY, 7 * DAY, 365.2425 * DAY)


class Outcomes(NamedTuple):
    """Cells as the vectors that a fill estimates: a z-score, or a level's one-hot vector."""

    places: np.ndarray  # of each vector's one entry
    sizes: np.ndarray  # of that entry
    width: int

    def take(self, chosen: Any) -> "Outcomes":
        return Outcomes(self.places[chosen], self.sizes[chosen], self.width)

    def summed(self, weights: Any) -> np.ndarray:
        """The weighted sum of the vectors of each line."""
        places = self.places + self.width * np.arange(len(self.places))[:, None]
        sums = np.bincount(places.ravel(), (weights * self.sizes).ravel(), len(places) * self.width)
        return sums.reshape(-1, self.width).astype(np.float32)

    def vectors(self) -> np.ndarray:
        """The whole vectors, one to a line."""
        return self.take(np.s_[:, None]).summed(1)


@dataclass(frozen=True, eq=False)
class Number:
    """A number or a date: its z-score, its rank, bumps along the rank, and a date's seasons."""

    kind: ClassVar[str] = "number"
    n_outputs: ClassVar[int] = 1

    coordinate: int
    limits: Limits
    knots: Annotated[np.ndarray, Floats("knots")]  # from the least to the greatest inlier
    ranks: Annotated[np.ndarray, Floats("knots")]  # of the knots, from 0 to 1
    centre: float
    spread: Annotated[float, Floats(least=POSITIVE)]
    bumps: Annotated[int, Integers()]
    periods: Annotated[np.ndarray, Floats(None, least=POSITIVE)]

    @classmethod
    def learn(cls, coordinate: int, known: np.ndarray, field: Field) -> Self:
        limits = Limits.learn(known, field)
        known = limits.unrolled(known)
        known = np.sort(known.clip(*inlier_range(known, TAILS)))
        knots = np.unique(known[np.linspace(0, len(known) - 1, _QUANTILES).astype(int)])
        ranks = (known.searchsorted(knots) + known.searchsorted(knots, "right")) / len(known) / 2
        size = abs(knots).max() or 1.0  # divided out, so that no square overflows
        centre, spread = (known / size).mean() * size, (known / size).std() * size or 1.0
        seasons, steps = _SEASONS * isinstance(field, DateField), np.diff(known)
        step = steps.min(initial=np.inf, where=steps > 0)
        periods = np.array([p for p in seasons if 2 * step < p < np.ptp(knots) / 1.5])
        bumps = int(np.clip(len(knots) - 3, 0, _BUMPS))
        return cls(coordinate, limits, knots, ranks, centre, spread, bumps, periods)

    def check(self) -> None:
        require(len(self.knots) and self.bumps < 100)

    @property
    def n_axes(self) -> int:
        return 1 + (len(self.knots) > 2) + 2 * len(self.periods)

    @property
    def width(self) -> int:
        return self.n_axes + self.bumps

    def scores(self, cells: np.ndarray) -> np.ndarray:
        """Z-scores, in which an outlier counts as the farthest inlier."""
        inliers = self.limits.unrolled(cells).clip(self.knots[0], self.knots[-1])
        return (inliers - self.centre) / self.spread

    def outcomes(self, cells: np.ndarray) -> Outcomes:
        return Outcomes(np.zeros(len(cells), np.int64), self.scores(cells).astype(np.float32), 1)

    def best(self, estimates: np.ndarray) -> np.ndarray:
        """The possible cell that is nearest to each estimate of the outcome."""
        values = estimates[:, 0].astype(float) * self.spread + self.centre
        return self.limits.nearest(values.clip(self.knots[0], self.knots[-1]))

    def errors(self, cells: np.ndarray, fills: np.ndarray) -> np.ndarray:
        return abs(self.limits.unrolled(cells) - self.limits.unrolled(fills))

    def features(self, rows: np.ndarray) -> list[np.ndarray]:
        cells = rows[:, self.coordinate]
        ranks = np.interp(self.limits.unrolled(cells), self.knots, self.ranks)
        angles = [2 * np.pi * cells / period for period in self.periods]
        places = ranks * (self.bumps + 1) - 1
        return [
            self.scores(cells),
            *[(ranks - 0.5) * np.sqrt(12)] * (len(self.knots) > 2),
            *(wave(angle) for angle in angles for wave in (np.sin, np.cos)),
            *(2 - 2 * abs(places - at).clip(max=1) for at in range(self.bumps)),
        ]


@dataclass(frozen=True, eq=False)
class Category:
    """A category: 1 or 0 for each common level, its order if any, and a hash of the rare levels."""

    kind: ClassVar[str] = "category"

    coordinate: int
    codes: Annotated[np.ndarray, Integers(None)]  # of the levels, the commonest first
    n_outputs: Annotated[int, Integers()]  # the common levels
    ordered: bool

    @classmethod
    def learn(cls, coordinate: int, known: np.ndarray, ordered: bool) -> Self:
        counts = np.bincount(known.astype(int))
        codes = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        return cls(coordinate, codes, min(len(codes), _COMMON_LEVELS), ordered and len(codes) > 2)

    def check(self) -> None:
        require(0 < self.n_outputs <= len(self.codes))

    @property
    def n_axes(self) -> int:
        return self.width

    @property
    def width(self) -> int:
        return self.n_outputs + self.ordered + _HASHED_AXES * (len(self.codes) > self.n_outputs)

    def outcomes(self, cells: np.ndarray) -> Outcomes:
        places = pd.Index(self.codes).get_indexer(cells.astype(np.int64))
        return Outcomes(places, np.ones(len(cells), np.float32), len(self.codes))

    def best(self, estimates: np.ndarray) -> np.ndarray:
        """The likeliest level by each estimate of the outcome."""
        return self.codes[estimates.argmax(axis=1)].astype(float)

    def errors(self, cells: np.ndarray, fills: np.ndarray) -> np.ndarray:
        return (cells != fills).astype(float)

    def features(self, rows: np.ndarray) -> list[np.ndarray]:
        values = rows[:, self.coordinate, None]
        blocks = [values == self.codes[: self.n_outputs]]
        if self.ordered:
            blocks.append(values / self.codes.std())
        if len(self.codes) > self.n_outputs:
            keys = np.nan_to_num(values) * _HASHED_AXES + np.arange(1, _HASHED_AXES + 1)
            blocks.append(mixed(keys.astype(np.uint64)) / 2.0**64 * ~blocks[0].any(axis=1)[:, None])
        return [np.where(np.isnan(values), np.nan, np.hstack(blocks))]


@dataclass(frozen=True, eq=False)
class Block:
    """A text, a vector or a place in one cell: its principal components. It is never filled."""

    kind: ClassVar[str] = "block"
    n_outputs: ClassVar[int] = 0

    coordinate: int  # the first
    centre: Annotated[np.ndarray, Floats("parts")]
    loadings: Annotated[np.ndarray, Floats("parts", None)]

    @classmethod
    def learn(cls, coordinate: int, known: np.ndarray) -> Self:
        known = known[:: 1 + len(known) // _ROWS_FOR_COMPONENTS]
        centre = known.mean(axis=0)
        size = abs(known - centre).max() or 1.0
        axes, variances = principal_axes((known - centre) / size, _COMPONENTS)
        return cls(coordinate, centre, axes.T / size / np.sqrt(variances[:1]))

    @property
    def n_axes(self) -> int:
        return self.width

    @property
    def width(self) -> int:
        return self.loadings.shape[1]

    def features(self, rows: np.ndarray) -> list[np.ndarray]:
        parts = rows[:, self.coordinate : self.coordinate + len(self.centre)]
        return [((parts - self.centre) @ self.loadings).clip(-_FARTHEST, _FARTHEST)]


Variable = Number | Category | Block


def learn_variables(schema: Schema, rows: np.ndarray) -> Iterator[Variable]:
    """The variables of some encoded rows. A coordinate that is all gaps has none."""
    for at, (column, _, role) in enumerate(schema.coordinates):
        field, present = schema.used[column], ~np.isnan(rows[:, at])
        if not present.any() or (at and schema.coordinates[at - 1] == schema.coordinates[at]):
            continue
        if role == "part":
            yield Block.learn(at, rows[present, at : at + field.roles.count(role)])
        elif role == "category" or field.has_levels:
            yield Category.learn(at, rows[present, at], role != "category")
        else:
            yield Number.learn(at, rows[present, at], field)


@dataclass(frozen=True, eq=False)
class Panel:
    """Some variables, with their features side by side."""

    variables: list[Variable]

    @cached_property
    def owners(self) -> np.ndarray:
        """The position of each feature's variable."""
        return np.repeat(np.arange(len(self.variables)), [own.width for own in self.variables])

    @cached_property
    def places(self) -> np.ndarray:
        """Each feature's position within its variable."""
        return np.arange(len(self.owners)) - self.owners.searchsorted(self.owners)

    @cached_property
    def is_axis(self) -> np.ndarray:
        """Whether each feature takes part in the distance."""
        return self.places < np.array([own.n_axes for own in self.variables])[self.owners]

    def features(self, rows: np.ndarray) -> np.ndarray:
        """Rows by features, with NaN for gaps."""
        return np.column_stack([part for own in self.variables for part in own.features(rows)])
