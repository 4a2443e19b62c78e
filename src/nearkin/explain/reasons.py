"""What each column is worth, measured by walking from one row to another a column at a time.

A walk starts at one row, takes the other's cells in some order, and credits each column with the
change in the model's estimate at its step. The credits add up to the whole change, and their mean
over all orders is the Shapley value. Each order here is followed by its reverse, which offsets the
luck of the order for columns that interact in pairs.
"""

import datetime as dt
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from statistics import median_low
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics.pairwise import euclidean_distances

from nearkin.core.python_values import plain_values
from nearkin.explain.answers import Answer, Deferred, SimilarRow
from nearkin.explain.protocols import StoredRows
from nearkin.explain.votes import similar_row
from nearkin.search import distance_matrix

MOST_WALKS = 24
_LIGHT = 0.02  # the lightest columns, up to this share of the weight, take one step together

# Encoded rows, and the walk that each belongs to -> (rows, outputs)
Estimate = Callable[[np.ndarray, np.ndarray], np.ndarray]

_CANDIDATES = 192
_ESTIMATES_PART = 0.25  # what a difference in estimates counts for, beside the distance
_SWAPS = 3  # passes that put the best candidate in each chosen row's place
_LEAST_WEIGHT = 0.2  # of an even share
_MOST = 2 / 3  # of the rows must have a level for it to be typical

_BUDGET = 160  # estimates for the walks of one query, well under the cost of 1,000 predictions
_FEWEST_WALKS = 6
_MOST_CLASSES = 16  # up to here, there are typical rows enough for every class
_CHECKED, _LENDERS = 3, 32  # the leading reasons, and the typical cells that each is tried with
_LEANINGS = 2.0 ** np.arange(12)  # all effects alone fade where a probability nears 0 or 1
NOBODY = -1

_MOST_OUTCOMES = 3
_WORTH_SHOWING = 0.05  # the probability of a third class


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


class Typical(NamedTuple):
    rows: np.ndarray  # positions among the stored ones
    weights: np.ndarray  # under which their mean estimate is the mean target, or close


def typical_rows(
    stored: StoredRows, estimate: Callable[[np.ndarray], np.ndarray], counts: Iterable[int]
) -> Iterator[Typical]:
    """For each count, that many rows. `estimate` takes positions.

    They are spread as all the rows are, both in the model's space and in its estimates, which a
    random handful is not.
    """
    sample, index = stored.sample, stored.index
    candidates, points = sample[:_CANDIDATES], index.rows[sample]
    excess = (estimate(candidates) - stored.overall) / stored.spread
    apart = _relative(distance_matrix(points[: len(candidates)], points, index.metric, 1))
    unlike = _ESTIMATES_PART * _relative(euclidean_distances(excess))
    between, to_all = apart[:, : len(candidates)] + unlike, apart.mean(axis=1) + unlike.mean(axis=1)
    for count in counts:
        chosen = _support_points(between, to_all, count)
        yield Typical(candidates[chosen], _tilted(excess[chosen]))


def _relative(distances: np.ndarray) -> np.ndarray:
    finite = np.isfinite(distances)
    distances = np.where(finite, distances, distances.max(initial=0, where=finite))
    return distances / (distances.mean() or 1)


def _support_points(between: np.ndarray, to_all: np.ndarray, count: int) -> np.ndarray:
    """Candidates near all the rows and far from each other: those of least energy distance."""
    chosen: list[int] = []
    for turn in range(count * (1 + _SWAPS)):
        if turn >= count:
            chosen.pop(0)
        costs = to_all - between[chosen].sum(axis=0) / (len(chosen) + 1)
        chosen.append(int(costs.round(9).argmin()))
    return np.array(chosen)


def _tilted(excess: np.ndarray) -> np.ndarray:
    """The weights nearest to even under which `excess` averages zero, as far as none vanishes."""
    mean = excess.mean(axis=0)
    tilt = np.linalg.lstsq((excess - mean).T, -mean, rcond=1e-3)[0] * len(excess)
    tilt -= tilt.mean()
    return (1 + tilt / max(1, -tilt.min() / (1 - _LEAST_WEIGHT))) / len(excess)


def typical_cells(stored: StoredRows) -> dict[str, Any]:
    """Each column's mean, middle date or majority's level; None where no cell is typical."""
    cells = stored.decode(stored.sample)
    return {name: _typical(cells[name], name in stored.categories) for name in cells}


def _typical(column: Any, has_levels: bool) -> Any:
    known = [value for value in plain_values(column) if value is not None]
    if not known or isinstance(known[0], list):
        return None
    if not has_levels and all(isinstance(value, int | float) for value in known):
        return math.fsum(value / len(known) for value in known)
    if not has_levels and isinstance(known[0], dt.date):
        return median_low(known)
    value, count = Counter(known).most_common(1)[0]
    return value if count >= _MOST * len(known) else None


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


def accounted(
    answer: Answer, reasoner: Reasoner, row: np.ndarray, point: np.ndarray, without: int, limit: int
) -> Answer:
    """The answer with all that a reasoner adds, and its largest shares first.

    The query is `row` when encoded, and `point` as the index takes it.
    """
    stored, estimate = reasoner.stored, np.atleast_1d(answer.estimate)
    outputs = slice(None) if stored.labels else 0

    @Deferred
    def reasons() -> tuple[np.ndarray, np.ndarray]:
        baselines, amounts = reasoner.reasons(row[None], estimate[None], np.array([without]))
        return baselines[0, outputs], amounts[0, :, outputs]

    @Deferred
    def adjustments() -> np.ndarray:
        rows = stored.rows_numbered([kin.row for kin in answer.neighbors])
        return reasoner.adjustments(row, estimate, without, rows)[..., outputs]

    outcomes = Deferred(partial(_outcomes, answer, reasoner, point, without, limit))
    neighbors = [
        replace(kin, _adjustments=adjustments, _place=place)
        for place, kin in enumerate(answer.neighbors)
    ]
    return replace(
        answer,
        neighbors=sorted(neighbors, key=lambda kin: -kin.share),
        _reasons=reasons,
        _outcomes=outcomes if stored.labels else None,
    )


def _outcomes(
    answer: Answer, reasoner: Reasoner, point: np.ndarray, without: int, limit: int
) -> list[SimilarRow]:
    """A rare class may have no voter, so all the rows are searched."""
    stored, groups = reasoner.stored, reasoner.groups
    distances = distance_matrix(point[None], stored.index.rows, stored.index.metric, 1)[0]
    eligible = np.isfinite(distances)
    if without != NOBODY:
        eligible &= groups != groups[without]
    classes = _rivals((stored.labels or []).index(answer.label), np.asarray(answer.estimate))
    rows = []
    for place in classes:
        members = np.flatnonzero(eligible & (stored.targets == place))
        rows += _nearest(members, distances[members], -(-limit // len(classes))).tolist()
    records = stored.records(np.array(rows, int))
    return [*map(partial(similar_row, stored, answer.values), records, distances[rows])]


def _rivals(own: int, chances: np.ndarray) -> list[int]:
    """The class explained, the likeliest other, and a third if it has a chance."""
    others = [x for x in np.argsort(-chances, kind="stable")[:_MOST_OUTCOMES] if x != own]
    likely = [x for x in others[1:] if chances[x] >= _WORTH_SHOWING]
    return [own, *others[:1], *likely][:_MOST_OUTCOMES]


def _nearest(rows: np.ndarray, distances: np.ndarray, count: int) -> np.ndarray:
    if len(rows) > count:
        close = distances <= np.partition(distances, count - 1)[count - 1]
        rows, distances = rows[close], distances[close]
    return rows[np.argsort(distances, kind="stable")[:count]]
