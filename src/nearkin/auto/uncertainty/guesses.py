"""Cells that training cannot speak for: a gap where it had hardly any, a number past its range."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nearkin.auto.scaled_space import ScaledSpace
from nearkin.auto.scaling import tame_range
from nearkin.auto.training_set import TrainingSet
from nearkin.search import Index

DONORS = 9
_EVEN_PART = 0.2  # of the weight by which donors are found, so that every column has a say
_RARE_GAPS = 0.05  # of the rows; calibration has already met gaps that are commoner
_FEWEST_GAPS = 5  # from which a learner can tell what a gap means
_FAR = 0.25  # of a column's range, beyond either end
_FARTHEST = 1e6
_SAMPLE = 2000


@dataclass(frozen=True, eq=False)
class Guesses:
    """Finds such cells in encoded rows, and what they might have been."""

    training: TrainingSet
    column_weights: np.ndarray
    clocks: np.ndarray  # the coordinates that are expected to run on past their range

    def filled(self, rows: np.ndarray) -> np.ndarray:
        """The gaps in columns that seldom had one."""
        return np.isnan(rows) & (self._gap_counts < _RARE_GAPS * len(self.training))

    def unlearned(self, rows: np.ndarray) -> np.ndarray:
        """Those of them about which nothing could be learned."""
        return self.filled(rows) & (self._gap_counts < _FEWEST_GAPS)

    def excess(self, rows: np.ndarray) -> np.ndarray:
        """How far each number lies outside its range, as a share of that range; otherwise 0."""
        lows, highs = self._ranges / 2  # halved, so that no difference overflows
        with np.errstate(over="ignore"):
            beyond = np.fmax(lows - rows / 2, rows / 2 - highs) / (highs - lows)
        return np.fmax(beyond, 0).clip(max=_FARTHEST)

    def farness(self, rows: np.ndarray) -> np.ndarray:
        """The excess on the scale of remoteness."""
        return self.excess(rows) / _FAR

    def far(self, rows: np.ndarray) -> np.ndarray:
        """The numbers that lie well outside their range."""
        return self.farness(rows) > 1

    def completions(self, rows: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """(donors, rows, coordinates): the marked cells, taken from each of the most like rows."""
        space, index = self._donors
        donors = index.nearest(space.points(rows), min(DONORS, index.n_rows))[1]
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
        rows = self.training.rows
        sample = np.vstack([np.fmin.reduce(rows), self.training.highs, rows[:_SAMPLE]])
        ranges = np.full((2, rows.shape[1]), np.nan)
        for place, coordinate in enumerate(self.training.coordinates):
            if coordinate.role in ("number", "date") and sample[0, place] < sample[1, place]:
                ranges[:, place] = tame_range(sample[~np.isnan(sample[:, place]), place])
        ranges[:, self.clocks] = np.nan
        return ranges

    @cached_property
    def _donors(self) -> tuple[ScaledSpace, Index]:
        weights = (1 - _EVEN_PART) * self.column_weights + _EVEN_PART / len(self.column_weights)
        space = ScaledSpace.fit(self.training, weights=weights)
        return space, space.index(self.training)
