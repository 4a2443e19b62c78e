"""Reasons and adjustments, from nothing but a model's estimates for encoded rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nearkin.explain.fitted import StoredRows
from nearkin.explain.shapley import MOST_WALKS, Walks
from nearkin.explain.typical import typical_rows

# How many estimates to spend, so that a whole explanation costs less than 1,000 predictions.
FOR_REASONS, _FOR_A_COMPARABLE = 400, 24
_FEWEST_TYPICAL = 8
NOBODY = -1


@dataclass(frozen=True, eq=False)
class Reasoner:
    """A model as a function. An estimate has an output for each class, or one for the value.

    `estimate` takes encoded rows and, for each, a stored row whose group must not vote, or NOBODY.
    """

    stored: StoredRows
    rows: np.ndarray  # the stored rows, encoded
    groups: np.ndarray  # per stored row
    estimate: Callable[[np.ndarray, np.ndarray], np.ndarray]
    walks: Walks

    def reasons(
        self, queries: np.ndarray, estimates: np.ndarray, without: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Baselines, and the (queries, columns, outputs) that lead from them to `estimates`."""
        typical, weights = self._typical
        query, order = np.divmod(np.arange(len(queries) * len(typical)), len(typical))
        starts, credits = self.walks.credits(
            lambda rows, walks: self.estimate(rows, without[query[walks]]),
            self.rows[typical[order]],
            queries[query],
            order,
        )
        baselines, reasons = (
            np.einsum("t,qt...->q...", weights, part.reshape(-1, len(typical), *part.shape[1:]))
            for part in (starts, credits)
        )
        return baselines, _settled(reasons, estimates - baselines)

    def adjustments(
        self, query: np.ndarray, estimate: np.ndarray, without: int, neighbors: np.ndarray
    ) -> np.ndarray:
        """(neighbours, columns, outputs): what it is worth to give each the query's cells."""
        rows = self.rows[neighbors]
        counts = 2 * (_FOR_A_COMPARABLE // (2 * self.walks.lengths(rows, query))).clip(max=2)
        counts = counts.clip(min=1)
        neighbor, order = np.nonzero(np.arange(counts.max()) < counts[:, None])
        starts, credits = self.walks.credits(
            lambda rows, walks: self.estimate(rows, np.full(len(rows), without)),
            rows[neighbor],
            np.tile(query, (len(neighbor), 1)),
            order,
        )
        means = np.add.reduceat(credits, np.flatnonzero(order == 0)) / counts[:, None, None]
        return _settled(means, estimate - starts[order == 0])

    @cached_property
    def _typical(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each walk starts, and its weight."""
        sample = self.rows[self.stored.sample[:128]]
        length = self.walks.lengths(sample, np.roll(sample, 1, axis=0)).mean()
        count = 2 * int(np.clip(FOR_REASONS / length, _FEWEST_TYPICAL, MOST_WALKS) / 2)

        def estimate(positions: np.ndarray) -> np.ndarray:
            return self.estimate(self.rows[positions], np.full(len(positions), NOBODY))

        return typical_rows(self.stored, estimate, count)


def _settled(credits: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Share out, by size, what the credits lack of their totals.

    That is rounding, except for a training row: its own answer uses level means that leave it out.
    """
    sizes = np.abs(credits).sum(axis=2, keepdims=True)
    sizes[sizes.sum(axis=1)[:, 0] == 0] = 1
    lacking = totals - credits.sum(axis=1)
    return credits + lacking[:, None] * (sizes / sizes.sum(axis=1, keepdims=True))
