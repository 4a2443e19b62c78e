"""Reasons and adjustments: what each column adds to a prediction, as Shapley values.

They are estimated by permutation sampling. A *path* leads from one row to another by taking over
its cells one column at a time, in the order of a sampled permutation. The change in the model's
estimate at each step is that column's marginal contribution. The contributions add up to the whole
change, and their mean over all permutations is the Shapley value.

A query's *reasons* come from paths that start at background rows, a few training rows that stand
for them all. A neighbour's *adjustments* come from a path that starts at that neighbour. Nothing is
asked of the model but its estimates for encoded rows.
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
from nearkin.table.encoded import Encoded

MOST_PERMUTATIONS = 24
_LIGHT = 0.02  # the lightest columns, up to this share of the weight, take one step together

# Encoded rows, and the path that each lies on -> (rows, outputs)
Estimate = Callable[[Encoded, np.ndarray], np.ndarray]

_CANDIDATES = 192  # rows, from which the background rows are chosen
_ESTIMATES_PART = 0.25  # what a difference in estimates counts for, beside the distance
_SWAPS = 3  # passes that put the best candidate in each chosen row's place
_LEAST_WEIGHT = 0.2  # of an even share
_MAJORITY = 2 / 3  # the share of the rows that must have a level for it to be typical

_BUDGET = 160  # estimates for one query's permutations, well under the cost of 1,000 predictions
_FEWEST_PERMUTATIONS = 6
_MOST_CLASSES = 16  # up to this many classes, there is a background row for each
_CHECKED = 3  # the leading reasons, whose columns are also changed alone
_REPLACEMENTS = 32  # the background cells that each of those is replaced with
# The weights to try for a column's effect alone, which is tiny where a probability nears 0 or 1.
_BLEND_RATIOS = 2.0 ** np.arange(12)
NOBODY = -1  # in place of a stored row to leave out

_MOST_OUTCOMES = 3
_WORTH_SHOWING = 0.05  # the probability of a third class


@dataclass(frozen=True, eq=False)
class PermutationSampler:
    """A fixed sample of permutations of the columns, and the marginal contributions along each.

    The sampling is antithetic: each permutation is followed by its reverse, and the two together
    are exact for columns that interact only in pairs.
    """

    columns: np.ndarray  # per coordinate, the column that it belongs to; they change together
    weights: np.ndarray  # per column

    def lengths(self, starts: Encoded, ends: Encoded) -> np.ndarray:
        """How many estimates the path from each start to its end takes."""
        return self._evaluated(self._differing(starts, ends), self._steps[:1]).sum(axis=1)

    def contributions(
        self, estimate: Estimate, starts: Encoded, ends: Encoded, orders: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The estimates at `starts`, and the (paths, columns, outputs) that lead on to `ends`.

        `orders` picks each path's permutation; an odd one is the reverse of the one before it.
        """
        differing, steps = self._differing(starts, ends), self._steps[orders]
        evaluated = self._evaluated(differing, steps)
        paths, reached = np.nonzero(evaluated)
        changed = steps[paths][:, self.columns] <= reached[:, None]
        values = estimate(starts[paths].taking(changed, ends[paths]), paths)
        changes = np.zeros((*evaluated.shape, values.shape[1]))
        changes[paths[1:], reached[1:]] = np.diff(values, axis=0)
        contributions = changes[np.arange(len(steps))[:, None], steps]
        return values[reached == 0], contributions * self._parts(differing)[..., None]

    @cached_property
    def _light(self) -> np.ndarray:
        """Which columns weigh so little that they change in one step, to save estimates."""
        ascending = np.sort(self.weights)
        heavy = ascending[np.cumsum(ascending) >= _LIGHT * ascending.sum()]
        return self.weights < heavy[0]

    @cached_property
    def _steps(self) -> np.ndarray:
        """(orders, columns): the step, from 1, at which each column changes."""
        # Drawn by coordinate, whose order does not depend on the order of the table's columns.
        draws = np.random.default_rng(0).uniform(
            -1, 1, (MOST_PERMUTATIONS // 2, len(self.columns) + 1)
        )
        keys = np.zeros((len(draws), len(self.weights)))
        keys[:, self.columns] = draws[:, 1:]
        keys[:, self._light] = draws[:, :1]
        keys = np.stack([keys, -keys], axis=1).reshape(MOST_PERMUTATIONS, -1)
        return 1 + np.array([np.unique(own, return_inverse=True)[1] for own in keys])

    def _differing(self, starts: Encoded, ends: Encoded) -> np.ndarray:
        """(paths, columns): where the start and the end differ. A gap equals a gap."""
        first, last = starts.matrix, ends.matrix
        paths, coordinates = np.nonzero((first != last) & ~(np.isnan(first) & np.isnan(last)))
        differing = np.zeros((len(starts), len(self.weights)), bool)
        differing[paths, self.columns[coordinates]] = True
        return differing

    def _evaluated(self, differing: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """(paths, steps): where to ask the model: the start, and each step that changes a cell."""
        evaluated = np.zeros((len(differing), 1 + steps.max()), bool)
        evaluated[np.arange(len(differing))[:, None], steps * differing] = evaluated[:, 0] = True
        return evaluated

    def _parts(self, differing: np.ndarray) -> np.ndarray:
        """(paths, columns): each column's part of its step. The light ones share by weight."""
        weights = (differing & self._light) * (self.weights + 1e-12)
        shares = weights / weights.sum(axis=1, keepdims=True).clip(min=1e-12)
        return np.where(self._light, shares, differing)


class Background(NamedTuple):
    """A few weighted training rows that stand for all of them: the "typical row" of a reason."""

    rows: np.ndarray  # positions among the stored ones
    weights: np.ndarray  # under which their mean estimate is the mean target, or close


def _background_rows(
    stored: StoredRows, estimate: Callable[[np.ndarray], np.ndarray], counts: Iterable[int]
) -> Iterator[Background]:
    """A background of each size in `counts`. `estimate` takes positions among the stored rows.

    Its rows are spread as all the rows are, both in the model's space and in its estimates, which a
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
        yield Background(candidates[chosen], _calibration_weights(excess[chosen]))


def _relative(distances: np.ndarray) -> np.ndarray:
    """Distances over their mean. An infinite one counts as the largest of the others."""
    finite = np.isfinite(distances)
    distances = np.where(finite, distances, distances.max(initial=0, where=finite))
    return distances / (distances.mean() or 1)


def _support_points(between: np.ndarray, to_all: np.ndarray, count: int) -> np.ndarray:
    """Support points: the candidates of least energy distance from all the rows.

    They are near all the rows and far from each other. They are picked greedily, and then improved
    by swaps.
    """
    chosen: list[int] = []
    for turn in range(count * (1 + _SWAPS)):
        if turn >= count:
            chosen.pop(0)
        costs = to_all - between[chosen].sum(axis=0) / (len(chosen) + 1)
        chosen.append(int(costs.round(9).argmin()))
    return np.array(chosen)


def _calibration_weights(excess: np.ndarray) -> np.ndarray:
    """The weights nearest to even under which `excess` averages zero, by least squares.

    They are shrunk towards even as far as it takes for every row to keep some weight.
    """
    mean = excess.mean(axis=0)
    tilt = np.linalg.lstsq((excess - mean).T, -mean, rcond=1e-3)[0] * len(excess)
    tilt -= tilt.mean()
    return (1 + tilt / max(1, -tilt.min() / (1 - _LEAST_WEIGHT))) / len(excess)


def typical_cells(stored: StoredRows) -> dict[str, Any]:
    """Each column's mean, middle date or majority's level; None where no cell is typical."""
    cells = stored.decode(stored.sample)
    return {name: _typical_cell(cells[name], name in stored.categories) for name in cells}


def _typical_cell(column: Any, has_levels: bool) -> Any:
    known = [value for value in plain_values(column) if value is not None]
    if not known or isinstance(known[0], list):
        return None
    if not has_levels and all(isinstance(value, int | float) for value in known):
        return math.fsum(value / len(known) for value in known)
    if not has_levels and isinstance(known[0], dt.date):
        return median_low(known)
    value, count = Counter(known).most_common(1)[0]
    return value if count >= _MAJORITY * len(known) else None


@dataclass(frozen=True, eq=False)
class Reasoner:
    """Computes reasons and adjustments for one model, which it treats as a black box.

    `estimate` takes encoded rows and, for each, a stored row whose group must not vote, or NOBODY.
    It returns an output for each class, or one for the value.
    """

    stored: StoredRows
    rows: Encoded  # the stored rows
    groups: np.ndarray  # per stored row
    estimate: Estimate
    sampler: PermutationSampler
    # One row and some stored ones -> the distances in columns that the index does not hold
    hidden_distances: Callable[[Encoded, np.ndarray], np.ndarray]

    @property
    def cost(self) -> int:
        """About how many estimates one query's reasons take."""
        return int(len(self._backgrounds[0].rows) * self._path_length) + _CHECKED * _REPLACEMENTS

    def reasons(
        self, queries: Encoded, estimates: np.ndarray, without: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Baselines, and the (queries, columns, outputs) that lead from them to `estimates`."""
        background, weights = self._backgrounds[0]
        starts, contributions = self._sampled(
            np.tile(background, (len(queries), 1)), queries, without
        )
        baselines, shapley = np.average(starts, 1, weights), np.average(contributions, 1, weights)
        leading = np.argsort(-_sizes(shapley), axis=1, kind="stable")[:, :_CHECKED]
        alone = estimates[:, None] - self._with_typical_cells(queries, leading, without)
        blends = map(_blended, shapley, leading, alone, estimates - baselines)
        return baselines, np.array(list(blends))

    def adjustments(
        self, query: Encoded, estimate: np.ndarray, without: int, neighbors: np.ndarray
    ) -> np.ndarray:
        """(neighbours, columns, outputs): what it is worth to give each the query's cells."""
        ends, left_out = query[np.zeros(len(neighbors), int)], np.full(len(neighbors), without)
        starts, contributions = (x[:, 0] for x in self._sampled(neighbors[:, None], ends, left_out))
        return _adding_up(contributions, estimate - starts, _sizes(contributions))

    def _sampled(
        self, starts: np.ndarray, ends: Encoded, without: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The sampler's result by end and path. `starts` has a line of stored rows for each end."""
        end, order = np.indices(starts.shape).reshape(2, -1)
        values, contributions = self.sampler.contributions(
            lambda rows, paths: self.estimate(rows, without[end[paths]]),
            self.rows[starts.ravel()],
            ends[end],
            order,
        )
        return values.reshape(*starts.shape, -1), contributions.reshape(
            starts.shape + contributions.shape[1:]
        )

    def _with_typical_cells(
        self, queries: Encoded, columns: np.ndarray, without: np.ndarray
    ) -> np.ndarray:
        """Each query's mean estimate when one of its `columns` at a time takes typical values."""
        background, weights = self._backgrounds[1]
        query, place, typical = np.indices((*columns.shape, len(background))).reshape(3, -1)
        replaced = self.sampler.columns == columns[query, place][:, None]
        rows = queries[query].taking(replaced, self.rows[background][typical])
        estimates = self.estimate(rows, without[query])
        return np.average(estimates.reshape(*columns.shape, len(background), -1), 2, weights)

    @cached_property
    def _path_length(self) -> float:
        """How many estimates a path between two training rows takes, on average."""
        sample = self.stored.sample[:128]
        return float(self.sampler.lengths(self.rows[sample], self.rows[np.roll(sample, 1)]).mean())

    @cached_property
    def _backgrounds(self) -> list[Background]:
        """The rows that paths start from, and those whose cells replace single columns."""
        fewest = np.clip(np.size(self.stored.overall), _FEWEST_PERMUTATIONS, _MOST_CLASSES)
        count = int(np.clip(2 * (_BUDGET // (2 * self._path_length)), fewest, MOST_PERMUTATIONS))

        def estimate(positions: np.ndarray) -> np.ndarray:
            return self.estimate(self.rows[positions], np.full(len(positions), NOBODY))

        return list(_background_rows(self.stored, estimate, [count, _REPLACEMENTS]))


def _blended(
    shapley: np.ndarray, leading: np.ndarray, alone: np.ndarray, total: np.ndarray
) -> np.ndarray:
    """One query's Shapley values, the leading ones blended with their columns' effects alone.

    Shapley values average over mixtures of rows that are mostly unlike the query. Where columns
    interact, they therefore often put first a column that matters less at the query itself. The
    blend keeps the leading values' joint size. It is half and half, unless the effects alone need
    more weight for the largest of them to come first.
    """
    sizes, mixed = _sizes(shapley), shapley[leading] + _BLEND_RATIOS[:, None, None] * alone
    scales = sizes[leading].sum() / _sizes(mixed).sum(axis=1).clip(min=1e-300)
    blends = np.tile(shapley, (len(mixed), 1, 1))
    blends[:, leading] = mixed * scales[:, None, None]
    blends = _adding_up(blends, total, sizes)
    in_order = _sizes(blends).argmax(axis=1) == leading[_sizes(alone).argmax()]
    return blends[in_order.argmax()]


def _adding_up(contributions: np.ndarray, totals: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The contributions, made to add up to `totals` by sharing out the difference by size.

    Along a path the difference is only rounding. It is real after blending, and for a training row,
    whose own answer also leaves it out of the additive model.
    """
    sizes = sizes + ~sizes.any(axis=-1, keepdims=True)
    shares = sizes / sizes.sum(axis=-1, keepdims=True)
    return contributions + shares[..., None] * (totals - contributions.sum(axis=1))[:, None]


def _sizes(amounts: np.ndarray) -> np.ndarray:
    """The absolute size of each amount, summed over the outputs."""
    return np.abs(amounts).sum(axis=-1)


def with_reasons(
    answer: Answer, reasoner: Reasoner, row: Encoded, point: np.ndarray, without: int, limit: int
) -> Answer:
    """The answer with its reasons, adjustments and outcomes, each computed when first read.

    Its neighbours are put in order of their shares. The query is `row` when encoded, and `point` as
    the index takes it.
    """
    stored, estimate = reasoner.stored, np.atleast_1d(answer.estimate)
    outputs = slice(None) if stored.labels else 0

    @Deferred
    def reasons() -> tuple[np.ndarray, np.ndarray]:
        baselines, amounts = reasoner.reasons(row, estimate[None], np.array([without]))
        return baselines[0, outputs], amounts[0, :, outputs]

    @Deferred
    def adjustments() -> np.ndarray:
        rows = stored.rows_numbered([kin.row for kin in answer.neighbors])
        return reasoner.adjustments(row, estimate, without, rows)[..., outputs]

    outcomes = Deferred(partial(_outcomes, answer, reasoner, row, point, without, limit))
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
    answer: Answer, reasoner: Reasoner, row: Encoded, point: np.ndarray, without: int, limit: int
) -> list[SimilarRow]:
    """The nearest rows of the class explained and of its rivals.

    A rare class may have no row among the neighbours, so all the rows are searched.
    """
    stored, groups = reasoner.stored, reasoner.groups
    distances = distance_matrix(point[None], stored.index.rows, stored.index.metric, 1)[0]
    distances = distances + reasoner.hidden_distances(row, np.arange(len(distances)))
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
