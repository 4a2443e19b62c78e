"""Reasons and adjustments, from nothing but a model's estimates for encoded rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nearkin.explain.fitted import StoredRows
from nearkin.explain.shapley import MOST_WALKS, Walks
from nearkin.explain.typical import Typical, typical_rows

_BUDGET = 160  # estimates for the walks of one query, well under the cost of 1,000 predictions
_FEWEST_WALKS = 6
_MOST_CLASSES = 16  # up to here, there are typical rows enough for every class
_CHECKED, _LENDERS = 3, 32  # the leading reasons, and the typical cells that each is tried with
_LEANINGS = 2.0 ** np.arange(12)  # all effects alone fade where a probability nears 0 or 1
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

    @property
    def cost(self) -> int:
        """About how many estimates one query's reasons take."""
        return int(len(self._typical[0].rows) * self._walk_length) + _CHECKED * _LENDERS

    def reasons(
        self, queries: np.ndarray, estimates: np.ndarray, without: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Baselines, and the (queries, columns, outputs) that lead from them to `estimates`."""
        typical, weights = self._typical[0]
        starts, credits = self._walked(np.tile(typical, (len(queries), 1)), queries, without)
        baselines, shapley = np.average(starts, 1, weights), np.average(credits, 1, weights)
        leading = np.argsort(-_sizes(shapley), axis=1, kind="stable")[:, :_CHECKED]
        alone = estimates[:, None] - self._with_typical_cells(queries, leading, without)
        blends = map(_blended, shapley, leading, alone, estimates - baselines)
        return baselines, np.array(list(blends))

    def adjustments(
        self, query: np.ndarray, estimate: np.ndarray, without: int, neighbors: np.ndarray
    ) -> np.ndarray:
        """(neighbours, columns, outputs): what it is worth to give each the query's cells."""
        ends, left_out = np.tile(query, (len(neighbors), 1)), np.full(len(neighbors), without)
        starts, credits = (x[:, 0] for x in self._walked(neighbors[:, None], ends, left_out))
        return _settled(credits, estimate - starts, _sizes(credits))

    def _walked(
        self, starts: np.ndarray, ends: np.ndarray, without: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """`Walks.credits`, by end and walk. `starts` has a line of stored rows for each end."""
        end, order = np.indices(starts.shape).reshape(2, -1)
        values, credits = self.walks.credits(
            lambda rows, walks: self.estimate(rows, without[end[walks]]),
            self.rows[starts.ravel()],
            ends[end],
            order,
        )
        return values.reshape(*starts.shape, -1), credits.reshape(starts.shape + credits.shape[1:])

    def _with_typical_cells(
        self, queries: np.ndarray, columns: np.ndarray, without: np.ndarray
    ) -> np.ndarray:
        """Each query's mean estimate when one of its `columns` at a time takes typical values."""
        typical, weights = self._typical[1]
        replaced = self.walks.columns == columns[:, :, None, None]
        rows = np.where(replaced, self.rows[typical], queries[:, None, None])
        left_out = np.repeat(without, columns.shape[1] * len(typical))
        estimates = self.estimate(rows.reshape(len(left_out), -1), left_out)
        return np.average(estimates.reshape(*columns.shape, len(typical), -1), 2, weights)

    @cached_property
    def _walk_length(self) -> float:
        sample = self.rows[self.stored.sample[:128]]
        return float(self.walks.lengths(sample, np.roll(sample, 1, axis=0)).mean())

    @cached_property
    def _typical(self) -> list[Typical]:
        """The rows that walks start from, and those that lend single cells."""
        fewest = np.clip(np.size(self.stored.overall), _FEWEST_WALKS, _MOST_CLASSES)
        count = int(np.clip(2 * (_BUDGET // (2 * self._walk_length)), fewest, MOST_WALKS))

        def estimate(positions: np.ndarray) -> np.ndarray:
            return self.estimate(self.rows[positions], np.full(len(positions), NOBODY))

        return list(typical_rows(self.stored, estimate, [count, _LENDERS]))


def _blended(
    shapley: np.ndarray, leading: np.ndarray, alone: np.ndarray, total: np.ndarray
) -> np.ndarray:
    """One query's Shapley values, the leading ones blended with their columns' effects alone.

    Shapley values average over mixtures that are mostly unlike the query, so where columns interact
    they often put first one that matters less at the query itself. The blend keeps their joint
    size, and is even unless it must lean further for the largest effect to come first.
    """
    sizes, mixed = _sizes(shapley), shapley[leading] + _LEANINGS[:, None, None] * alone
    scales = sizes[leading].sum() / _sizes(mixed).sum(axis=1).clip(min=1e-300)
    blends = np.tile(shapley, (len(mixed), 1, 1))
    blends[:, leading] = mixed * scales[:, None, None]
    blends = _settled(blends, total, sizes)
    in_order = _sizes(blends).argmax(axis=1) == leading[_sizes(alone).argmax()]
    return blends[in_order.argmax()]


def _settled(credits: np.ndarray, totals: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Share out, by size, what the credits lack of their totals.

    Walks alone lack only rounding, but a training row's own answer also leaves it out of the trend.
    """
    sizes = sizes + ~sizes.any(axis=-1, keepdims=True)
    shares = sizes / sizes.sum(axis=-1, keepdims=True)
    return credits + shares[..., None] * (totals - credits.sum(axis=1))[:, None]


def _sizes(amounts: np.ndarray) -> np.ndarray:
    return np.abs(amounts).sum(axis=-1)
