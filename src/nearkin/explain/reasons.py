"""Reasons and adjustments, from nothing but a model's estimates for encoded rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nearkin.explain.fitted import StoredRows
from nearkin.explain.shapley import MOST_WALKS, Walks
from nearkin.explain.typical import Typical, typical_rows

# How many estimates to spend, so that a whole explanation costs less than 1,000 predictions.
FOR_REASONS, _FOR_A_COMPARABLE = 320, 20
_FEWEST_TYPICAL = 4
_MOST_CLASSES = 16  # up to here, there are typical rows enough for every class
_CHECKED, _LENDERS = 3, 24  # the leading reasons, and the typical cells that each is tried with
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
        baselines, reasons = self._shapley_values(queries, without)
        leading = np.argsort(-np.abs(reasons).sum(axis=2), axis=1, kind="stable")[:, :_CHECKED]
        at = np.arange(len(queries))[:, None], leading
        # Shapley values average over mixtures that are mostly unlike the query. Where columns
        # interact, they put first a column that matters less at the query itself one time in five.
        alone = estimates[:, None] - self._with_typical_cells(queries, leading, without)
        reasons[at] = (reasons[at] + alone) / 2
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

    def _shapley_values(
        self, queries: np.ndarray, without: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """From each typical row there is one walk, and one in the reverse order."""
        typical, weights = (np.repeat(part, 2) for part in self._typical[0])
        query, order = np.divmod(np.arange(len(queries) * len(typical)), len(typical))
        starts, credits = self.walks.credits(
            lambda rows, walks: self.estimate(rows, without[query[walks]]),
            self.rows[typical[order]],
            queries[query],
            order,
        )
        return _means(starts, weights), _means(credits, weights)

    def _with_typical_cells(
        self, queries: np.ndarray, columns: np.ndarray, without: np.ndarray
    ) -> np.ndarray:
        """Each query's mean estimate when one of its `columns` at a time takes typical values."""
        typical, weights = self._typical[1]
        replaced = self.walks.columns == columns[:, :, None, None]
        rows = np.where(replaced, self.rows[typical], queries[:, None, None])
        left_out = np.repeat(without, columns.shape[1] * len(typical))
        estimates = self.estimate(rows.reshape(len(left_out), -1), left_out)
        return _means(estimates, weights).reshape(*columns.shape, -1)

    @cached_property
    def _typical(self) -> list[Typical]:
        """The rows that walks start from, and those that lend single cells."""
        sample = self.rows[self.stored.sample[:128]]
        length = self.walks.lengths(sample, np.roll(sample, 1, axis=0)).mean()
        affordable = (FOR_REASONS - _CHECKED * _LENDERS) // (2 * length)
        fewest = max(_FEWEST_TYPICAL, min(np.size(self.stored.overall), _MOST_CLASSES))

        def estimate(positions: np.ndarray) -> np.ndarray:
            return self.estimate(self.rows[positions], np.full(len(positions), NOBODY))

        count = int(np.clip(affordable, fewest, MOST_WALKS // 2))
        return list(typical_rows(self.stored, estimate, [count, _LENDERS]))


def _means(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted mean of each run of `len(weights)` lines."""
    return np.average(values.reshape(-1, len(weights), *values.shape[1:]), 1, weights)


def _settled(credits: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Share out, by size, what the credits lack of their totals.

    Walks alone lack only rounding, but a training row's own answer also leaves it out of the trend.
    """
    sizes = np.abs(credits).sum(axis=2, keepdims=True)
    sizes[sizes.sum(axis=1)[:, 0] == 0] = 1
    lacking = totals - credits.sum(axis=1)
    return credits + lacking[:, None] * (sizes / sizes.sum(axis=1, keepdims=True))
