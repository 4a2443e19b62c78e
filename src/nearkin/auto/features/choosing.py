"""Choose the features and the link, by what a first trend makes of the plain columns."""

import numpy as np

from nearkin.auto import recipe
from nearkin.auto.features.backfitting import Design
from nearkin.auto.features.cuts import sharp_cuts
from nearkin.auto.features.edges import Edges
from nearkin.auto.features.features import Cells, Features
from nearkin.auto.features.link import Link
from nearkin.auto.features.lookup import Cut, Source
from nearkin.auto.features.pairs import chief_combinations, telling_pairs
from nearkin.auto.features.trend import Trend
from nearkin.auto.features.views import Views, fit_views
from nearkin.auto.training_set import FOLDS, TrainingSet
from nearkin.core.threads import run_all
from nearkin.kernels.learning.lookup import COMBINATION


class _Choice:
    """Features under one link, and their trends without each of the first few folds."""

    def __init__(
        self, training: TrainingSet, features: Features, link: Link, thorough: bool
    ) -> None:
        self.training, self.link = training, link
        self.design = Design(features, features.read(training.rows), thorough)
        self.trends: list[Trend] = []

    def fit(self, n_folds: int) -> "_Choice":
        """The fold after the last leaves out no row."""
        training, signals = self.training, self.link.signals(self.training)

        def without(fold: int) -> Trend:
            weights = training.weights * (training.folds != fold)
            return self.design.fit(signals, weights, self.link).trend

        self.trends += run_all(without, range(len(self.trends), n_folds), training.n_jobs)
        return self

    def error(self) -> float:
        """The squared error of the trends for values, out of fold."""
        training, error = self.training, 0.0
        for fold, trend in enumerate(self.trends):
            expected = self.link.expected(trend.of(self.design.cells))
            misses = expected[:, 0] - self.link.values(training)
            error += (training.weights * misses * misses)[training.folds == fold].sum()
        return error


def choose_views(training: TrainingSet, thorough: bool = True) -> tuple[Cells, list[Views]] | None:
    """The rows' features and `fit_views`, without the texts and vectors that tell nothing.

    None if no feature varies. Unless `thorough`, no cuts or pairs of columns are sought.
    """
    links = Link.candidates(training)
    plain = Features.fit(training.rows, training.coordinates, links[0].signals(training))
    if not len(plain.sizes):
        return None
    judging = min(FOLDS, -(-FOLDS * recipe.LINK_ROWS // len(training))) * (len(links) > 1)

    def tried(link: Link) -> _Choice:
        features = _enriched(plain, training, link) if thorough else plain
        return _Choice(training, features, link, thorough).fit(judging)

    best = min(run_all(tried, links, training.n_jobs), key=_Choice.error).fit(FOLDS + 1)
    cells, (*by_fold, whole) = best.design.cells, best.trends
    trends = [*by_fold, whole.bagged(by_fold)]
    views = fit_views(training, best.design.features, cells, best.link, trends)
    if idle := _idle_coordinates(training, cells, views):
        return choose_views(training.with_roles(dict.fromkeys(idle, "unused")), thorough)
    return cells, views


def trend_alone(training: TrainingSet, rows: np.ndarray) -> np.ndarray:
    """What one trend on the plain columns expects of other `rows`: a first guess, found quickly."""
    training = training.take(np.arange(min(len(training), recipe.SAMPLE_ROWS // 2)))
    link = Link.candidates(training)[0]
    features = Features.fit(training.rows, training.coordinates, link.signals(training))
    if not (len(features.sizes) and link.n_trends):
        return np.tile(training.prior, (len(rows), 1))
    cells = features.read(training.rows)
    design = Design(features, cells, thorough=False)
    trend = design.fit(link.signals(training), training.weights, link).trend
    rises = Edges.fit(training, features, cells, link, trend).rises(rows)
    return link.expected(trend.of(features.read(rows)) + rises[:, None])


def _idle_coordinates(training: TrainingSet, cells: Cells, views: list[Views]) -> list[int]:
    """Those of each text and long vector whose effect does not hold for rows that it never saw."""
    features, link = views[0].features, views[0].link
    if not (link.n_trends and features.term_counts):
        return []
    owners, signals, count = features.owners(), link.signals(training), recipe.BLENDING_ROWS
    columns = np.array(
        [own.column if own.role in ("part", "term") else -1 for own in training.coordinates]
    )
    blocks = np.unique(columns[owners[len(features.sizes) :].argmax(axis=1)])
    members = (owners[:, None] * (columns == blocks[:, None])).any(axis=2)
    gains = np.zeros((len(blocks), len(signals[0, :count])))
    for fold in range(FOLDS):
        rows = np.flatnonzero(training.folds[:count] == fold)
        own = cells.take(rows)
        effects = np.einsum("sfn,fb->bsn", views[fold].trend.effects(own, count), members * 1.0)
        effects -= effects.mean(axis=2, keepdims=True)
        misses = signals[:, rows] - link.means(views[fold].trend.of(own).T - effects)
        gains[:, rows] = (misses * effects).sum(axis=1)
    idle = gains.sum(axis=1) <= recipe.USEFUL_EVIDENCE * np.sqrt(np.square(gains).sum(axis=1))
    return np.flatnonzero(np.isin(columns, blocks[idle])).tolist()


def _enriched(features: Features, training: TrainingSet, link: Link) -> Features:
    """With the cuts and the pairs of columns that a trend calls for."""
    rows = training.rows
    numbers: list[Source] = list(map(tuple, features.numbers.sources.tolist()))
    codes: list[Source] = list(map(tuple, features.codes.sources.tolist()))
    if not link.n_trends:
        return features
    design = Design(features, features.read(rows))
    fitted = design.fit(link.signals(training), training.weights, link)
    cuts: list[Cut] = []
    for _ in range(recipe.CUT_ROUNDS):
        if not (more := [cut for cut in sharp_cuts(design, rows, fitted) if cut not in cuts]):
            break
        cuts += more[: recipe.MOST_CUTS]
        features = features.reading(rows, numbers, codes, [], cuts)
        design = Design(features, features.read(rows))
        fitted = design.fit(link.signals(training), training.weights, link)
    pairs = telling_pairs(design, rows, fitted)
    pairs = list(dict.fromkeys(pairs + chief_combinations(design, fitted)))
    derived = [pair for pair in pairs if pair[0] != COMBINATION]
    moved = np.arange(len(features.sizes))
    moved[len(numbers) :] += len(derived)
    combined = [(how, moved[a], moved[b]) for how, a, b in pairs if how == COMBINATION]
    return features.reading(rows, numbers + derived, codes, combined, cuts)
