"""Find the differences, ratios and combinations of two columns that explain what a trend leaves."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from nearkin.auto import recipe
from nearkin.auto.features.backfitting import Design, TrendFit
from nearkin.auto.features.lookup import Source, read
from nearkin.kernels.learning import pairs
from nearkin.kernels.learning.float_lanes import LANES
from nearkin.kernels.learning.lookup import COMBINATION, DIFFERENCE, RATIO, VALUE

_EDGE_SAMPLE = 256
_CELLS_AT_ONCE = 1 << 18
_TINY = 1e-30


class _Screen:
    """The evidence for features cut into bins, against a trend's residuals on the first rows."""

    def __init__(self, fitted: TrendFit, rows: np.ndarray, bins: np.ndarray) -> None:
        self.rows, self.bins = rows, bins
        self.pulls, self.weights = fitted.pulls.copy(), fitted.weights
        self.precisions = np.outer(self.weights.mean(axis=1), recipe.PAIR_PRIORS)

    def cut(self, sources: list[Source], count: int) -> np.ndarray:
        """As (sources, rows). Differences and ratios come together, or combinations do."""
        count = min(count, len(self.rows)) // LANES * LANES
        if sources[0][0] == COMBINATION:
            return np.array([self._combined(a, b, count) for _, a, b in sources], np.float32)
        with np.errstate(over="ignore"):
            values = read(self.rows[:count], sources).astype(np.float32)
        sample = np.sort(values[:, :_EDGE_SAMPLE], axis=1)
        edges = sample[:, np.arange(1, recipe.PAIR_BINS) * sample.shape[1] // recipe.PAIR_BINS]
        edges[:, :2] = np.where(edges[:, :2] == edges[:, 2:3], [-_TINY, _TINY], edges[:, :2])
        pairs.bin_values(values, np.ascontiguousarray(edges), values)
        return values

    def _combined(self, first: int, second: int, count: int) -> np.ndarray:
        a, b = self.bins[first, :count], self.bins[second, :count]
        keys = a * (b.max() + 1) + b
        return keys if keys.max() < count else np.unique(keys, return_inverse=True)[1]

    def gains(self, bins: np.ndarray) -> np.ndarray:
        """As (signals, lines of bins, priors)."""
        count, sums = bins.shape[1], np.zeros((int(bins.max()) + 1, 3))
        gains = np.zeros((len(self.pulls), len(bins), len(recipe.PAIR_PRIORS)))
        for signal, own in enumerate(gains):
            residuals = self.pulls[signal, :count], self.weights[signal, :count]
            pairs.evidence(bins, *residuals, self.precisions[signal], sums, own)
        return gains

    def scores(self, bins: np.ndarray) -> np.ndarray:
        return self.gains(bins).sum(axis=0).max(axis=1)

    def explain(self, bins: np.ndarray) -> None:
        """Take one feature's effects out of the residuals."""
        prior, codes = self.gains(bins).sum(axis=0).argmax(), bins[0].astype(np.int64)
        for pulls, weights, precisions in zip(
            self.pulls, self.weights, self.precisions, strict=True
        ):
            pulls, weights = pulls[: len(codes)], weights[: len(codes)]
            effects = np.bincount(codes, pulls) / (np.bincount(codes, weights) + precisions[prior])
            pulls -= weights * effects[codes]


def telling_pairs(design: Design, rows: np.ndarray, fitted: TrendFit) -> list[Source]:
    """The best first. Each explains more than the best of all candidates would by chance."""
    features, cells = design.features, design.cells
    bins = features.bins(cells.positions).T.astype(np.int64, order="C")
    screen = _Screen(fitted, features.with_components(rows), bins)
    finalists: list[tuple[float, Source, np.ndarray]] = []
    for sources in _candidates(design, _by_share(design, fitted)):
        count = max(recipe.SAMPLE_ROWS // 2, recipe.PAIR_CELLS // len(sources) // len(fitted.pulls))
        step = 1 + _CELLS_AT_ONCE // min(count, len(rows))
        batches = (sources[start : start + step] for start in range(0, len(sources), step))
        scores = np.concatenate([screen.scores(screen.cut(batch, count)) for batch in batches])
        bar = np.log(len(sources)) + recipe.PAIR_MARGIN
        ahead = np.argsort(-scores, kind="stable")[: recipe.PAIR_FINALISTS]
        finalists += [
            (bar, sources[k], screen.cut([sources[k]], len(rows))) for k in ahead if scores[k] > 0
        ]
    chosen: list[Source] = []
    while finalists and len(chosen) < recipe.MOST_PAIRS:
        leads = np.array([screen.scores(own)[0] - bar for bar, _, own in finalists])
        if leads[best := leads.argmax()] <= 0:
            break
        chosen.append(finalists[best][1])
        screen.explain(finalists[best][2])
        finalists = [each for k, each in enumerate(finalists) if leads[k] > 0 and k != best]
    return chosen


def chief_combinations(design: Design, fitted: TrendFit) -> list[Source]:
    """Those of the trend's chief features. Many weak ones add up, though none stands out alone."""
    count = recipe.by_size(design.count, recipe.CHIEF_FEATURES)
    chief = _by_share(design, fitted)[: int(count)]
    return [(COMBINATION, *pair) for pair in combinations(chief, 2)]


def _by_share(design: Design, fitted: TrendFit) -> list[int]:
    """The features, from the one that the trend draws on most."""
    shares = fitted.trend.shares(design.cells)[: design.features.n_singles]
    return np.argsort(-shares, kind="stable").tolist()


def _candidates(design: Design, order: list[int]) -> Iterator[list[Source]]:
    """Among the first features in that order."""
    numbers = design.features.numbers
    forms, columns = numbers.sources[:, :2].T
    amounts = (forms == VALUE) & (numbers.sizes > 2) & (columns < design.features.width)
    paired = [int(columns[k]) for k in order if k < len(numbers) and amounts[k]]
    if len(paired) > 1:
        both = list(combinations(paired[: recipe.PAIRED_NUMBERS], 2))
        yield [(how, *pair) for how in (DIFFERENCE, RATIO) for pair in both]
    combined = order[: recipe.COMBINED_FEATURES]
    if len(combined) > 1:
        yield [(COMBINATION, *pair) for pair in combinations(combined, 2)]
