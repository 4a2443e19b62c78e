"""Cells that training cannot speak for: a gap where it had hardly any, a number past its range."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nearkin.auto.scaled_space import ScaledSpace
from nearkin.auto.scaling import tame_range
from nearkin.auto.training_set import TrainingSet
from nearkin.search import Index

_FARTHEST = 1e6  # ranges, so that nothing overflows


@dataclass(frozen=True, eq=False)
class Guesses:
    """Finds such cells in encoded rows, and what they might have been."""

    training: TrainingSet
    column_weights: np.ndarray
    clocks: np.ndarray  # the coordinates that are expected to run on past their range

    def filled(self, rows: np.ndarray) -> np.ndarray:
        """The gaps in columns that seldom had one."""
        rare = self.training.constants.rare_gaps * len(self.training)
        return np.isnan(rows) & (self._gap_counts < rare)

    def unlearned(self, rows: np.ndarray) -> np.ndarray:
        """Those of them about which nothing could be learned."""
        return self.filled(rows) & (self._gap_counts < self.training.constants.fewest_gaps)

    def excess(self, rows: np.ndarray) -> np.ndarray:
        """How far each number lies outside its range, as a share of that range; otherwise 0."""
        return outside(rows, *self._ranges)

    def farness(self, rows: np.ndarray) -> np.ndarray:
        """The excess on the scale of remoteness."""
        return self.excess(rows) / self.training.constants.far

    def far(self, rows: np.ndarray) -> np.ndarray:
        """The numbers that lie well outside their range."""
        return self.farness(rows) > 1

    def completions(self, rows: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """(donors, rows, coordinates): the marked cells, taken from each of the most like rows."""
        space, index = self._donors
        count = min(self.training.constants.donors, index.n_rows)
        donors = index.nearest(space.points(rows), count)[1]
        return np.where(cells, self.training.rows[donors.T], rows)

    def mirrored(self, rows: np.ndarray) -> np.ndarray:
        """(2, rows, coordinates): the numbers outside at the end of their range, and as far in."""
        (lows, highs), excess = self._ranges, self.excess(rows).clip(max=1)
        near, other = np.where(rows < lows, lows, highs), np.where(rows < lows, highs, lows)
        return np.where(excess > 0, [near, (1 - excess) * near + excess * other], rows)

    @cached_property
    def _gap_counts(self) -> np.ndarray:
        """A column that is not compared counts as all gaps."""
        counts, compared = np.full(len(self.column_weights), np.inf), self.training.compared
        counts[compared] = self.training.gap_counts[compared]
        return counts

    @cached_property
    def _ranges(self) -> np.ndarray:
        """The lows and the highs, without wild values. NaN where a range means nothing."""
        rows, constants = self.training.rows, self.training.constants
        sample = np.vstack([self.training.lows, self.training.highs, rows[: constants.range_rows]])
        ranges = np.full((2, rows.shape[1]), np.nan)
        for place, coordinate in enumerate(self.training.coordinates):
            if coordinate.role in ("number", "date") and sample[0, place] < sample[1, place]:
                known = sample[~np.isnan(sample[:, place]), place]
                ranges[:, place] = tame_range(known, constants.tails)
        ranges[:, self.clocks] = np.nan
        return ranges

    @cached_property
    def weights(self) -> np.ndarray:
        """The columns' weights, evened out a little so that every column has a say."""
        even = self.training.constants.even_part
        return (1 - even) * self.column_weights + even / len(self.column_weights)

    @cached_property
    def _donors(self) -> tuple[ScaledSpace, Index]:
        space = ScaledSpace.fit(self.training, weights=self.weights)
        return space, space.index(self.training)


def outside(rows: np.ndarray, lows: np.ndarray, highs: np.ndarray) -> np.ndarray:
    """How far each cell lies outside its column's range, as a share of that range; otherwise 0."""
    lows, highs = lows / 2, highs / 2  # halved, so that no difference overflows
    with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
        beyond = np.fmax(lows - rows / 2, rows / 2 - highs) / (highs - lows)
    return np.fmax(beyond, 0).clip(max=_FARTHEST)
