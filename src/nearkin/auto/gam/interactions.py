"""Feature engineering: screen an additive model's residuals for features that it lacks.

Two kinds are sought. A *change point* is a threshold at which the target jumps, as it does where a
rule has a limit. A *pair* is the difference, ratio or cross of two columns, such as debt / income.
Each must explain more than the best of all the candidates would by chance.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from nearkin.auto import recipe
from nearkin.auto.gam.backfitting import Backfit, Design
from nearkin.auto.gam.features import ChangePoint, Features, Source, feature_values
from nearkin.auto.links import Link
from nearkin.auto.training_set import TrainingSet
from nearkin.kernels.learning import pairs
from nearkin.kernels.learning.float_lanes import LANES
from nearkin.kernels.learning.lookup import COMBINATION, DIFFERENCE, RATIO, VALUE
from nearkin.table import Coordinate

_EDGE_SAMPLE = 256
_CELLS_AT_ONCE = 1 << 18
_TINY = 1e-30
_SIGNS = {DIFFERENCE: "-", RATIO: "/"}


def with_interactions(features: Features, training: TrainingSet, link: Link) -> Features:
    """The features, with the change points and the pairs that the target calls for."""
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
        design, fitted = fit(features.with_sources(rows, numbers, categories, jumps=jumps))

    ranked = _by_importance(design, fitted)
    # Many weak crosses add up though none stands out, so those of the leading features all join.
    leading = ranked[: int(recipe.by_size(len(rows), recipe.LEADING_FEATURES))]
    found = screened_pairs(design, rows, fitted, ranked)
    found = list(dict.fromkeys(found + [(COMBINATION, *pair) for pair in combinations(leading, 2)]))
    derived = [pair for pair in found if pair[0] != COMBINATION]
    # A cross names features by position, and the derived numbers shift those that follow them.
    moved = np.arange(len(design.features.sizes))
    moved[len(numbers) :] += len(derived)
    crosses = [(form, moved[a], moved[b]) for form, a, b in found if form == COMBINATION]
    return features.with_sources(rows, numbers + derived, categories, crosses, jumps)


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
        crossed = owners[features.crosses.sources[named, 1:]].tolist()
        names += [f"{coordinates[a].name} × {coordinates[b].name}" for a, b in crossed]
    return list(dict.fromkeys(names))


def _by_importance(design: Design, fitted: Backfit) -> list[int]:
    """The features that are not crosses, from the one with the largest effect."""
    importances = fitted.model.importances(design.rows)[: design.features.n_singles]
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


# Pairs of columns


def screened_pairs(
    design: Design, rows: np.ndarray, fitted: Backfit, ranked: list[int]
) -> list[Source]:
    """The pairs that explain the residuals, by forward selection. The best comes first."""
    screen = _Screen(design, rows, fitted)
    finalists: list[tuple[float, Source, np.ndarray]] = []
    for sources in _candidates(design.features, ranked):
        affordable = recipe.PAIR_CELLS // len(sources) // len(fitted.gradients)
        count = max(recipe.SAMPLE_ROWS // 2, affordable)
        step = 1 + _CELLS_AT_ONCE // min(count, len(rows))
        batches = (sources[start : start + step] for start in range(0, len(sources), step))
        scores = np.concatenate([screen.scores(screen.bins(batch, count)) for batch in batches])
        bar = np.log(len(sources)) + recipe.PAIR_MARGIN  # Bonferroni's correction
        ahead = np.argsort(-scores, kind="stable")[: recipe.PAIR_FINALISTS]
        finalists += [
            (bar, sources[k], screen.bins([sources[k]], len(rows))) for k in ahead if scores[k] > 0
        ]
    chosen: list[Source] = []
    while finalists and len(chosen) < recipe.MOST_PAIRS:
        leads = np.array([screen.scores(bins)[0] - bar for bar, _, bins in finalists])
        if leads[best := leads.argmax()] <= 0:
            break
        chosen.append(finalists[best][1])
        screen.remove_effect(finalists[best][2])
        finalists = [each for k, each in enumerate(finalists) if leads[k] > 0 and k != best]
    return chosen


def _candidates(features: Features, ranked: list[int]) -> Iterator[list[Source]]:
    """The differences and ratios, and then the crosses, among the first of the `ranked`."""
    numbers = features.numbers
    forms, columns = numbers.sources[:, :2].T
    amounts = (forms == VALUE) & (numbers.sizes > 2) & (columns < features.width)
    paired = [int(columns[k]) for k in ranked if k < len(numbers) and amounts[k]]
    if both := list(combinations(paired[: recipe.PAIRED_NUMBERS], 2)):
        yield [(form, *pair) for form in (DIFFERENCE, RATIO) for pair in both]
    if both := list(combinations(ranked[: recipe.CROSSED_FEATURES], 2)):
        yield [(COMBINATION, *pair) for pair in both]


class _Screen:
    """Scores a candidate by the log Bayes factor for its bins having an effect on the residuals."""

    def __init__(self, design: Design, rows: np.ndarray, fitted: Backfit) -> None:
        features = design.features
        self.rows = features.with_components(rows)
        self.binned = features.binned(design.rows.positions).T.astype(np.int64, order="C")
        self.gradients, self.curvatures = fitted.gradients.copy(), fitted.curvatures
        self.precisions = np.outer(self.curvatures.mean(axis=1), recipe.PAIR_PRIORS)

    def bins(self, sources: list[Source], count: int) -> np.ndarray:
        """The bins of the first `count` rows, as (sources, rows). All or none are crosses."""
        count = min(count, len(self.rows)) // LANES * LANES
        if sources[0][0] == COMBINATION:
            return np.array([self._crossed(a, b, count) for _, a, b in sources], np.float32)
        with np.errstate(over="ignore"):
            values = feature_values(self.rows[:count], sources).astype(np.float32)
        sample = np.sort(values[:, :_EDGE_SAMPLE], axis=1)
        edges = sample[:, np.arange(1, recipe.PAIR_BINS) * sample.shape[1] // recipe.PAIR_BINS]
        # Where the lowest edges are tied, they are spent on giving 0 a bin of its own.
        edges[:, :2] = np.where(edges[:, :2] == edges[:, 2:3], [-_TINY, _TINY], edges[:, :2])
        pairs.bin_values(values, np.ascontiguousarray(edges), values)
        return values

    def scores(self, bins: np.ndarray) -> np.ndarray:
        """Each candidate's log Bayes factor, under the prior that suits it best."""
        return self._bayes_factors(bins).max(axis=1)

    def remove_effect(self, bins: np.ndarray) -> None:
        """Take one candidate's effect out of the residuals."""
        prior, codes = self._bayes_factors(bins).argmax(), bins[0].astype(np.int64)
        for predictor, precision in enumerate(self.precisions[:, prior]):
            gradients = self.gradients[predictor, : len(codes)]
            curvatures = self.curvatures[predictor, : len(codes)]
            effects = np.bincount(codes, gradients) / (np.bincount(codes, curvatures) + precision)
            gradients -= curvatures * effects[codes]

    def _crossed(self, first: int, second: int, count: int) -> np.ndarray:
        a, b = self.binned[first, :count], self.binned[second, :count]
        keys = a * (b.max() + 1) + b
        return keys if keys.max() < count else np.unique(keys, return_inverse=True)[1]

    def _bayes_factors(self, bins: np.ndarray) -> np.ndarray:
        """As (candidates, priors), summed over the predictors."""
        count, sums = bins.shape[1], np.zeros((int(bins.max()) + 1, 3))
        gains = np.zeros((len(self.gradients), len(bins), len(recipe.PAIR_PRIORS)))
        for predictor, own in enumerate(gains):
            residuals = self.gradients[predictor, :count], self.curvatures[predictor, :count]
            pairs.evidence(bins, *residuals, self.precisions[predictor], sums, own)
        return gains.sum(axis=0)
