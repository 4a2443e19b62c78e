"""Feature engineering: screen an additive model's residuals for features that it lacks.

Three kinds are sought. A *change point* is a threshold at which the target jumps, as at a rule's
limit. A *pair* is the difference or the ratio of two numbers, such as debt / income. A *cross* has
a level for each combination of some columns' levels. Crosses grow by one column in each round, so
a large one is tried only if a part of it has proved useful.
"""

import heapq
from collections.abc import Iterator, Sequence
from itertools import combinations, islice, product
from typing import NamedTuple

import numpy as np

from nearkin.auto import recipe
from nearkin.auto.gam.backfitting import Backfit, Design
from nearkin.auto.gam.features import ChangePoint, Features, Source, feature_values
from nearkin.auto.links import Link
from nearkin.auto.training_set import TrainingSet
from nearkin.core.threads import spans
from nearkin.kernels.learning import pairs
from nearkin.kernels.learning.float_lanes import LANES
from nearkin.kernels.learning.lookup import COMBINATION, DIFFERENCE, RATIO, VALUE
from nearkin.table import Coordinate

_EDGE_SAMPLE = 256
_CELLS_AT_ONCE = 1 << 18
_TINY = 1e-30
_SIGNS = {DIFFERENCE: "-", RATIO: "/"}


def with_interactions(features: Features, training: TrainingSet, link: Link) -> Features:
    """The features, with the change points, pairs and crosses that the target calls for."""
    if not link.n_predictors:
        return features
    rows, responses = training.rows, link.responses(training.standard_targets)
    numbers: list[Source] = list(map(tuple, features.numbers.sources.tolist()))
    categories: list[Source] = list(map(tuple, features.categories.sources.tolist()))

    def fit(features: Features) -> tuple[Design, Backfit]:
        design = Design(features, features.read(training.encoded))
        return design, design.fit(responses, training.weights, link)

    design, fitted = fit(features)
    jumps: list[ChangePoint] = []
    for _ in range(recipe.JUMP_ROUNDS):
        if not (more := [own for own in change_points(design, rows, fitted) if own not in jumps]):
            break
        jumps += more[: recipe.MOST_JUMPS]
        design, fitted = fit(features.with_sources(rows, numbers, categories, jumps))

    if derived := screened_pairs(design, rows, fitted):
        design, fitted = fit(features.with_sources(rows, numbers + derived, categories, jumps))

    # Many weak crosses add up though none stands out, so those of the leading features all join.
    count = int(recipe.by_size(len(rows), recipe.LEADING_FEATURES))
    leading = _by_importance(design, fitted)[:count]
    crosses = [(COMBINATION, *pair) for pair in combinations(leading, 2)]
    features = design.features.with_crosses(design.rows.positions, crosses)
    for _ in range(recipe.CROSS_ROUNDS if crosses else 0):
        design, fitted = fit(features)
        crosses = screened_crosses(design, rows, fitted)
        features = features.with_crosses(design.rows.positions, crosses)
        if len(crosses) < recipe.FEWEST_TO_GROW:
            break
    return features


def pair_names(
    features: Features, importances: np.ndarray, coordinates: Sequence[Coordinate]
) -> list[str]:
    """Names such as `debt / income`, and `month × contact` for a cross that matters."""
    names = [
        f"{coordinates[a].name} {_SIGNS[form]} {coordinates[b].name}"
        for form, a, b in features.numbers.sources.tolist()
        if form in _SIGNS
    ]
    named = importances[features.n_singles : len(features.sizes)] >= recipe.NAMED_SHARE
    if named.any():
        owners = np.argmax(features.coordinate_shares(), axis=1)
        for cross in features.n_singles + np.flatnonzero(named):
            crossed = owners[sorted(features.members[cross])]
            names.append(" × ".join(coordinates[place].name for place in crossed))
    return list(dict.fromkeys(names))


def _by_importance(design: Design, fitted: Backfit) -> list[int]:
    """The features, from the one with the largest effect."""
    importances = fitted.model.importances(design.rows)[: len(design.features.sizes)]
    return np.argsort(-importances, kind="stable").tolist()


# Change points


class _Jump(NamedTuple):
    """The likeliest place for a change point in one number."""

    strength: float  # its evidence, over that which is needed
    number: int
    knot: int  # the last one below it
    gradients: np.ndarray  # the residuals in which it shows


def change_points(design: Design, rows: np.ndarray, fitted: Backfit) -> list[ChangePoint]:
    """At most one per number, the clearest first."""
    best: dict[int, _Jump] = {}
    clear = [jump for jump in _jumps(design, fitted) if jump.strength > 1]
    for jump in sorted(clear, key=lambda jump: -jump.strength):
        best.setdefault(jump.number, jump)
    rows = design.features.with_components(rows) if best else rows
    return [_located(design.features, rows, jump) for jump in best.values()]


def _jumps(design: Design, fitted: Backfit) -> Iterator[_Jump]:
    """Where a curve rises more steeply than its smoothness allows, or where a factor's slope does.

    The second finds a limit that holds for some rows only, such as for smokers.
    """
    starts, positions, model = design.table_starts, design.rows.positions, fitted.model
    sizes = design.features.numbers.sizes
    numbers = np.flatnonzero(sizes > recipe.FEWEST_JUMP_KNOTS).tolist()
    n_tests = recipe.JUMP_FACTORS * len(fitted.gradients) * sizes[numbers].sum()
    needed = np.sqrt(2 * (np.log1p(n_tests) + recipe.JUMP_MARGIN))
    for predictor, gradients in enumerate(fitted.gradients):
        for number in numbers:
            squares = fitted.jumps[predictor, starts[number] : starts[number + 1]]
            strengths = np.sqrt(squares) / recipe.JUMP_EVIDENCE
            yield _Jump(strengths.max(), number, int(strengths.argmax()), gradients)
        for feature in model.factors[predictor, : recipe.JUMP_FACTORS].tolist():
            factor = model.factor(predictor, feature, positions)
            scaled = gradients * factor, fitted.curvatures[predictor] * factor * factor
            for number in set(numbers) - {feature}:
                strengths = _contrasts(positions[:, number], *scaled) / needed
                yield _Jump(strengths.max(), number, int(strengths.argmax()), scaled[0])


def _contrasts(positions: np.ndarray, gradients: np.ndarray, curvatures: np.ndarray) -> np.ndarray:
    """By how many standard errors the residuals just after each knot differ from those before."""
    knots, window = np.ceil(positions).astype(np.int64), recipe.JUMP_WINDOW
    sums, weights, squares = (
        np.convolve(np.bincount(knots, own), np.ones(window))
        for own in (gradients, curvatures, gradients**2)
    )
    weights += 1e-30
    means, variances = sums / weights, np.maximum(weights, squares) / weights**2
    rises = np.abs(means[window:] - means[:-window])
    return rises / np.sqrt(variances[window:] + variances[:-window])


def _located(features: Features, rows: np.ndarray, jump: _Jump) -> ChangePoint:
    """The threshold between the jump's knot and the next, where the residuals' CUSUM peaks."""
    numbers = features.numbers
    form, first, second = numbers.sources[jump.number].tolist()
    low, high = numbers.values[numbers.starts[jump.number] + jump.knot :][:2]
    values = feature_values(rows, [(form, first, second)])[0]
    levels = np.unique(values[(low <= values) & (values <= high)])
    places = np.where(np.isnan(values), len(levels), levels.searchsorted(values))
    best = np.abs(np.bincount(places, jump.gradients).cumsum()[: len(levels) - 1]).argmax()
    return ChangePoint((form, first, second), levels[best], levels[best + 1])


# Pairs and crosses


def screened_pairs(design: Design, rows: np.ndarray, fitted: Backfit) -> list[Source]:
    """The differences and ratios that explain more than the best of them all would by chance."""
    features, numbers = design.features, design.features.numbers
    forms, columns = numbers.sources[:, :2].T
    amounts = (forms == VALUE) & (numbers.sizes > 2) & (columns < features.width)
    ranked = (k for k in _by_importance(design, fitted) if k < len(numbers) and amounts[k])
    both = list(combinations([int(columns[k]) for k in ranked][: recipe.PAIRED_NUMBERS], 2))
    if not (sources := [(form, *pair) for form in (DIFFERENCE, RATIO) for pair in both]):
        return []
    screen = _Screen(design, rows, fitted)
    count = max(recipe.SAMPLE_ROWS // 2, recipe.PAIR_CELLS // len(sources) // len(fitted.gradients))
    scores = screen.scores(sources, count)
    ahead = np.argsort(-scores, kind="stable")[: recipe.PAIR_FINALISTS]
    bar = np.log(len(sources)) + recipe.PAIR_MARGIN  # Bonferroni's correction
    return screen.selected([sources[k] for k in ahead if scores[k] > 0], bar, recipe.MOST_PAIRS)


def screened_crosses(design: Design, rows: np.ndarray, fitted: Backfit) -> list[Source]:
    """The crosses that explain the residuals, each of a feature with one that is no cross."""
    affordable = recipe.CROSS_CELLS // len(rows) // len(fitted.gradients)
    count = min(affordable, int(recipe.CROSSES_PER_ROW * len(rows)))
    screen = _Screen(design, rows, fitted)
    sources = islice(_new_crosses(design, _by_importance(design, fitted), screen.sizes), count)
    return screen.selected(list(sources), recipe.CROSS_EVIDENCE, recipe.MOST_CROSSES)


def _new_crosses(design: Design, ranked: list[int], sizes: np.ndarray) -> Iterator[Source]:
    """Each set of columns once, those of the largest effects first, if the rows can fill it."""
    features, members = design.features, design.features.members
    singles = [k for k in ranked if k < features.n_singles][: recipe.CROSSED_FEATURES]
    seen = set(members)
    for first, second in product(ranked, singles):
        both = members[first] | members[second]
        if both not in seen and sizes[first] * sizes[second] <= design.count:
            seen.add(both)
            yield COMBINATION, first, second


class _Screen:
    """Scores a candidate by the log Bayes factor for its bins having an effect on the residuals."""

    def __init__(self, design: Design, rows: np.ndarray, fitted: Backfit) -> None:
        features = design.features
        self.rows = features.with_components(rows)
        self.binned = features.binned(design.rows.positions).T.astype(np.float32, order="C")
        # The levels of a cross that are too rare to have a position share the one after the last.
        crosses = self.binned[features.n_singles :]
        np.minimum(crosses, features.crosses.sizes[:, None], out=crosses)
        self.sizes = self.binned.max(axis=1).astype(np.int64) + 1
        self.gradients, self.curvatures = fitted.gradients.copy(), fitted.curvatures
        evidence, self.shares = np.array(recipe.BIN_PRIORS).T.copy()
        self.precisions = np.outer(self.curvatures.mean(axis=1), evidence)

    def selected(self, sources: list[Source], bar: float, most: int) -> list[Source]:
        """Forward selection of those that score above `bar`, each on what the others have left.

        A score seldom rises as others are taken, so only the leader's needs to be found again.
        """
        count = len(self.rows)
        scores = self.scores(sources, count).tolist()
        queue = sorted((-score, place) for place, score in enumerate(scores) if score > bar)
        chosen: list[Source] = []
        while queue and len(chosen) < most:
            place = heapq.heappop(queue)[1]
            bins = self._bins([sources[place]], count)
            factors = self._bayes_factors(bins)[0]
            if factors.max() <= bar:
                continue
            if queue and factors.max() < -queue[0][0]:
                heapq.heappush(queue, (-factors.max(), place))
            else:
                chosen.append(sources[place])
                self._remove_effect(bins[0].astype(np.int64), int(factors.argmax()))
        return chosen

    def scores(self, sources: list[Source], count: int) -> np.ndarray:
        """Each one's log Bayes factor on the first `count` rows, under the prior that suits it."""
        pieces = spans(len(sources), 1 + _CELLS_AT_ONCE // min(count, len(self.rows)))
        factors = (self._bayes_factors(self._bins(sources[span], count)) for span in pieces)
        return np.concatenate([[], *(own.max(axis=1) for own in factors)])

    def _bins(self, sources: list[Source], count: int) -> np.ndarray:
        """The bins of the first `count` rows, as (sources, rows). All or none are crosses."""
        count = min(count, len(self.rows)) // LANES * LANES
        if sources[0][0] == COMBINATION:
            _, first, second = np.transpose(sources)
            strides = self.sizes[second, None].astype(np.float32)
            return self.binned[first, :count] * strides + self.binned[second, :count]
        with np.errstate(over="ignore"):
            values = feature_values(self.rows[:count], sources).astype(np.float32)
        sample = np.sort(values[:, :_EDGE_SAMPLE], axis=1)
        edges = sample[:, np.arange(1, recipe.PAIR_BINS) * sample.shape[1] // recipe.PAIR_BINS]
        # Where the lowest edges are tied, they are spent on giving 0 a bin of its own.
        edges[:, :2] = np.where(edges[:, :2] == edges[:, 2:3], [-_TINY, _TINY], edges[:, :2])
        pairs.bin_values(values, np.ascontiguousarray(edges), values)
        return values

    def _remove_effect(self, codes: np.ndarray, prior: int) -> None:
        """Take one candidate's effect out of the residuals."""
        for predictor, precision in enumerate(self.precisions[:, prior]):
            gradients = self.gradients[predictor, : len(codes)]
            curvatures = self.curvatures[predictor, : len(codes)]
            effects = np.bincount(codes, gradients) / (np.bincount(codes, curvatures) + precision)
            gradients -= curvatures * effects[codes]

    def _bayes_factors(self, bins: np.ndarray) -> np.ndarray:
        """As (candidates, priors), summed over the predictors."""
        count, sums = bins.shape[1], np.zeros((int(bins.max()) + 1, 3))
        gains = np.zeros((len(self.gradients), len(bins), len(self.shares)))
        for predictor, own in enumerate(gains):
            residuals = self.gradients[predictor, :count], self.curvatures[predictor, :count]
            pairs.evidence(bins, *residuals, self.precisions[predictor], self.shares, sums, own)
        return gains.sum(axis=0)
