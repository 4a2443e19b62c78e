"""Features read from encoded rows, each as a position among its own knots or levels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nearkin.auto import recipe
from nearkin.auto.constants import TAILS
from nearkin.auto.scaling import Scaling
from nearkin.core.arrays import floats, whole_numbers
from nearkin.core.codec import require
from nearkin.kernels.learning import lookup
from nearkin.kernels.learning.lookup import COMBINATION, LEVEL

Source = tuple[int, int, int]  # a form, and the two columns that it may read


class Cut(NamedTuple):
    """Whether a number is above a limit, which lies between two of its values."""

    source: Source
    below: float
    above: float


def read(rows: np.ndarray, sources: Sequence[Source] | np.ndarray) -> np.ndarray:
    """The features' values, as (features, rows)."""
    values = np.empty((len(sources), len(rows)))
    lookup.read(np.ascontiguousarray(rows), np.array(sources, np.int64).reshape(-1, 3), values)
    return values


@dataclass(frozen=True, eq=False)
class Lookup:
    """Feature i has the knots `starts[i]:starts[i + 1]`; see kernels/learning/lookup.py."""

    sources: np.ndarray
    starts: np.ndarray
    knots: np.ndarray
    fallbacks: np.ndarray

    @classmethod
    def of_numbers(
        cls, rows: np.ndarray, sources: Sequence[Source], cuts: Sequence[Cut] = ()
    ) -> "Lookup":
        """A gap stands at the median. So does an unseen level, between a category's only two."""
        most = int(np.clip(len(rows) // recipe.ROWS_PER_KNOT, 8, recipe.MOST_KNOTS))
        all_knots, fallbacks = [], []
        given = [None] * len(sources) + [np.array(cut[1:]) for cut in cuts]
        sources = [*sources, *(cut.source for cut in cuts)]
        for source, values, knots in zip(sources, read(rows, sources), given, strict=True):
            ordered = np.sort(values[~np.isnan(values)])
            knots = _knots(ordered, most) if knots is None else knots
            middle = np.interp(ordered[len(ordered) // 2], knots, np.arange(len(knots)))
            all_knots.append(knots)
            fallbacks.append(0.5 if source[0] == LEVEL else middle)
        return cls._of(sources, all_knots, fallbacks)

    @classmethod
    def of_codes(cls, rows: np.ndarray, sources: Sequence[Source], fewest: int = 1) -> "Lookup":
        """An unseen level, or one with too few rows, comes after the last."""
        counted = [np.unique(values, return_counts=True) for values in read(rows, sources)]
        levels = [own[counts >= min(fewest, counts.max())] for own, counts in counted]
        return cls._of(sources, levels, [len(own) for own in levels])

    @classmethod
    def _of(cls, sources: Sequence[Source], knots: list[np.ndarray], fallbacks: Any) -> "Lookup":
        return cls(
            np.array(sources, np.int64).reshape(-1, 3),
            np.cumsum([0, *map(len, knots)]),
            np.concatenate([[], *knots]),
            np.array(fallbacks, np.float64),
        )

    def __len__(self) -> int:
        return len(self.sources)

    @cached_property
    def sizes(self) -> np.ndarray:
        """How many knots or levels each feature has."""
        return np.diff(self.starts)

    def locate(self, rows: np.ndarray) -> np.ndarray:
        """The rows' positions, as (rows, features)."""
        positions = np.empty((len(rows), len(self.sources)), np.float32)
        lookup.locate(rows, self.sources, self.starts, self.knots, self.fallbacks, positions)
        return positions

    def standard_knots(self, positions: np.ndarray) -> list[np.ndarray]:
        """Each number's knots in spreads from its centre, and logarithmic far out in the tails."""
        nearest = positions[: recipe.SAMPLE_ROWS].round().astype(np.int64)
        scaling, all_knots = Scaling.fit(self.knots[self.starts[:-1] + nearest], TAILS), []
        for number, (centre, spread) in enumerate(
            zip(scaling.centres, scaling.spreads, strict=True)
        ):
            knots = self.knots[self.starts[number] : self.starts[number + 1]]
            standard = Scaling(centre, spread).standard(knots)
            straight = standard.clip(-recipe.STRAIGHT, recipe.STRAIGHT)
            all_knots.append(straight + np.arcsinh(standard - straight) / 2)
        return all_knots

    def to_state(self) -> dict[str, Any]:
        return {
            "sources": self.sources,
            "starts": self.starts,
            "knots": self.knots,
            "fallbacks": self.fallbacks,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], width: int, codes: bool) -> "Lookup":
        """Of rows with `width` columns."""
        limits = np.array([COMBINATION + 1, width, width])
        sources, knots = (
            whole_numbers(state["sources"], (None, 3), 0, limits),
            floats(state["knots"], (None,)),
        )
        starts = whole_numbers(state["starts"], (len(sources) + 1,), 0, len(knots) + 1)
        fallbacks, sizes = floats(state["fallbacks"], (len(sources),), least=0), np.diff(starts)
        require(np.all(sizes > 0) and np.all(fallbacks <= sizes - (not codes)))
        return cls(sources, starts, knots, fallbacks)


def _knots(ordered: np.ndarray, most: int) -> np.ndarray:
    """At most `most` of the values: half spread evenly over the rows, the rest over the levels."""
    levels = ordered[np.append(True, ordered[1:] > ordered[:-1])]
    if len(levels) <= most:
        return levels
    by_rows = np.unique(_evenly(ordered, most // 2))
    return np.union1d(by_rows, _evenly(levels, most - len(by_rows) + 2))


def _evenly(ordered: np.ndarray, count: int) -> np.ndarray:
    return ordered[np.linspace(0, len(ordered) - 1, count).round().astype(np.int64)]
