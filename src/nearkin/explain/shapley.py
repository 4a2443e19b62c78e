"""What each column is worth, measured by walking from one row to another a column at a time.

A walk starts at one row, takes the other's cells in some order, and credits each column with the
change in the model's estimate at its step. The credits add up to the whole change, and their mean
over all orders is the Shapley value. Each order here is followed by its reverse, which offsets the
luck of the order for columns that interact in pairs.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

MOST_WALKS = 24
_LIGHT = 0.02  # the lightest columns, up to this share of the weight, take one step together

# Encoded rows, and the walk that each belongs to -> (rows, outputs)
Estimate = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class Walks:
    """Fixed orders in which to change the columns of encoded rows."""

    columns: np.ndarray  # per coordinate, the column that it belongs to; they change together
    weights: np.ndarray  # per column

    def lengths(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """How many estimates each walk takes."""
        return self._taken(self._differing(starts, ends), self._steps[:1]).sum(axis=1)

    def credits(
        self, estimate: Estimate, starts: np.ndarray, ends: np.ndarray, orders: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The estimates at `starts`, and the (walks, columns, outputs) that lead on to `ends`.

        `orders` picks each walk's order; an odd one is the reverse of the one before it.
        """
        differing, steps = self._differing(starts, ends), self._steps[orders]
        taken = self._taken(differing, steps)
        walks, reached = np.nonzero(taken)
        changed = steps[walks][:, self.columns] <= reached[:, None]
        values = estimate(np.where(changed, ends[walks], starts[walks]), walks)
        changes = np.zeros((*taken.shape, values.shape[1]))
        changes[walks[1:], reached[1:]] = np.diff(values, axis=0)
        credits = changes[np.arange(len(steps))[:, None], steps]
        return values[reached == 0], credits * self._parts(differing)[..., None]

    @cached_property
    def _light(self) -> np.ndarray:
        ascending = np.sort(self.weights)
        heavy = ascending[np.cumsum(ascending) >= _LIGHT * ascending.sum()]
        return self.weights < heavy[0]

    @cached_property
    def _steps(self) -> np.ndarray:
        """(orders, columns): the step, from 1, at which each column changes."""
        # Drawn by coordinate, whose order does not depend on the order of the table's columns.
        draws = np.random.default_rng(0).uniform(-1, 1, (MOST_WALKS // 2, len(self.columns) + 1))
        turns = np.zeros((len(draws), len(self.weights)))
        turns[:, self.columns] = draws[:, 1:]
        turns[:, self._light] = draws[:, :1]
        turns = np.stack([turns, -turns], axis=1).reshape(MOST_WALKS, -1)
        return 1 + np.array([np.unique(turn, return_inverse=True)[1] for turn in turns])

    def _differing(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        walks, coordinates = np.nonzero((starts != ends) & ~(np.isnan(starts) & np.isnan(ends)))
        differing = np.zeros((len(starts), len(self.weights)), bool)
        differing[walks, self.columns[coordinates]] = True
        return differing

    def _taken(self, differing: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """(walks, steps): the start, and the steps that change a cell."""
        taken = np.zeros((len(differing), 1 + steps.max()), bool)
        taken[np.arange(len(differing))[:, None], steps * differing] = taken[:, 0] = True
        return taken

    def _parts(self, differing: np.ndarray) -> np.ndarray:
        """(walks, columns): each column's part of its step. The light ones share by weight."""
        weights = (differing & self._light) * (self.weights + 1e-12)
        shares = weights / weights.sum(axis=1, keepdims=True).clip(min=1e-12)
        return np.where(self._light, shares, differing)
