"""Learn the committee's spaces, and blend them by how well they predict rows they never saw."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nearkin.auto.estimates import Estimates
from nearkin.auto.features.features import Features
from nearkin.auto.features.views import LEARNING_ROWS, Rehearsal, fit_views
from nearkin.auto.metric.committee import Ensemble, Member, column_weights
from nearkin.auto.metric.fixed_spaces import component_space, trend_space
from nearkin.auto.metric.gaps import Gaps
from nearkin.auto.metric.learning import learn_space
from nearkin.auto.metric.polling import Poll, bounded
from nearkin.auto.metric.space import Space
from nearkin.auto.training_set import TrainingSet
from nearkin.core import progress
from nearkin.core.threads import run_all

_FOLDS = 4
_FEWEST_VOTERS = 32  # for a row in learning; a table that cannot supply them gets the plain model
_DIRECTIONS = 6
_EVEN_START = (0.3, 0.05)  # beside the shares of the trend, in spaces without it and with it
_BLEND_PRIOR = 10  # rows' worth of evidence for an even blend
_LEAST_PART = 0.05
_CONTRASTS, _CONTRAST_DOUBT = (1.0, 1.1, 1.25, 1.5, 2.0), 0.015


@dataclass(frozen=True, eq=False)
class Learning:
    """An ensemble, its estimates for the checked rows, and the error of each family."""

    ensemble: Ensemble
    estimates: Estimates
    families: list[dict[str, object]]


def learn(training: TrainingSet, effort: float = 1.0) -> Learning | None:
    """None where there is too little to learn from."""
    folds = training.folds
    if not _has_room(training, folds):
        return None
    features = Features.fit(training)
    if not len(features.number_sources) + len(features.code_sources):
        return None
    with progress.task("Fitting the trends"):
        rehearsal = fit_views(training, features, folds)
    recipes = _recipes(training, rehearsal)
    jobs = [(name, fold) for name in recipes for fold in range(_FOLDS)]
    polls = {name: Poll.blank(len(training.checked), training) for name in recipes}

    def rehearse(job: tuple[str, int]) -> Space:
        name, fold = job
        space, positions = recipes[name](fold), rehearsal.fold_positions[fold]
        rows = training.checked[folds[training.checked] == fold]
        ballots = Member(space, positions, training).ballots(
            positions[rows], training.leaving_out(rows)
        )
        polls[name].add(rows, Poll.take(ballots, len(rows), training))
        advance(1)
        return space

    with progress.task("Learning the metrics", len(jobs)) as advance:
        spaces = dict(zip(jobs, run_all(rehearse, jobs, training.n_jobs), strict=True))
    return _blended(training, rehearsal, spaces, polls)


def _has_room(training: TrainingSet, folds: np.ndarray) -> bool:
    labels, folds = training.groups[:LEARNING_ROWS], folds[:LEARNING_ROWS]
    if np.ptp(training.targets[:LEARNING_ROWS]) == 0 or len(np.unique(folds)) < _FOLDS:
        return False
    others = (labels[folds != fold] for fold in range(_FOLDS))
    return all(len(kept) - np.bincount(kept).max() >= _FEWEST_VOTERS for kept in others)


def _recipes(training: TrainingSet, rehearsal: Rehearsal) -> dict[str, Callable[[int], Space]]:
    """For each family, how its space is made without a fold."""
    gaps, has_trend = Gaps.measure(rehearsal), len(rehearsal.views.trends) > 0

    def learn(with_trend: bool, n_directions: int, fold: int) -> Space:
        start = _starting_weights(rehearsal, fold, with_trend)
        return learn_space(training, rehearsal, gaps, start, n_directions, fold)

    recipes: dict[str, Callable[[int], Space]] = {
        "columns and directions": partial(learn, False, _DIRECTIONS),
        "columns and trend" if has_trend else "columns": partial(learn, has_trend, 0),
    }
    most_voters = int(0.8 * training.fewest_others)
    if has_trend:
        trend = trend_space(rehearsal, gaps, most_voters)
        recipes["trend"] = lambda fold: trend
    if rehearsal.views.features.components:
        components = component_space(rehearsal, gaps, most_voters)
        recipes["components"] = lambda fold: components
    return recipes


def _starting_weights(rehearsal: Rehearsal, fold: int, with_trend: bool) -> np.ndarray:
    """Features start heavier the more a trend draws on them, but any may matter in interactions."""
    views, shares = rehearsal.views, rehearsal.fold_shares[fold]
    weights = np.ones(shares.shape[1])
    if len(shares):
        weights = _EVEN_START[with_trend] + shares.mean(axis=0) * len(weights)
    if len(place := views.features.component_places):
        sizes = np.sqrt(rehearsal.numbers[:, place].std(axis=0))
        weights[place] *= sizes / (sizes.mean() or 1.0)
    count = len(views.trend_views)
    trends = np.full(count, with_trend * np.sqrt(views.width / max(1, count)))
    return views.by_view(weights / weights.mean(), trends)


def _blended(
    training: TrainingSet,
    rehearsal: Rehearsal,
    spaces: dict[tuple[str, int], Space],
    polls: dict[str, Poll],
) -> Learning:
    contrasts = {name: _best_contrast(training, poll.estimates) for name, poll in polls.items()}
    for name, poll in polls.items():
        poll.estimates[:] = bounded(training, contrasts[name] * poll.estimates)
    misses = np.array([training.misses(poll.estimates).ravel() for poll in polls.values()])
    parts = dict(zip(polls, _best_parts(misses, len(training.checked)).tolist(), strict=True))
    blended, chosen, blend = Poll.blank(len(training.checked), training), [], []
    for name in filter(parts.get, parts):
        blended.add(slice(None), polls[name], parts[name])
        own = dict.fromkeys(spaces[name, fold] for fold in range(_FOLDS))  # a fixed one, once
        chosen += [replace(space, contrast=contrasts[name]) for space in own]
        blend += [parts[name] / len(own)] * len(own)
    blended.hedge(training)
    families = [
        {"name": name, "error": training.error(polls[name].estimates), "part": part}
        for name, part in parts.items()
    ]
    weights = column_weights(rehearsal.views, chosen, np.array(blend), training.rows[:2000])
    ensemble, checked = (
        Ensemble(rehearsal.views, chosen, np.array(blend), weights),
        training.checked,
    )
    index = Member(chosen[0], rehearsal.fold_positions[0], training).index
    nearest = index.nearest(index.rows[checked], 1, training.leaving_out(checked))[0][:, 0]
    return Learning(ensemble, blended.final(nearest), families)


def _best_contrast(training: TrainingSet, estimates: np.ndarray) -> float:
    """A smooth correction ranks classes well but too timidly. A small gain is not believed."""
    if not training.n_classes:
        return 1.0
    errors = np.array([training.error(bounded(training, c * estimates)) for c in _CONTRASTS])
    return _CONTRASTS[int(np.argmax(errors <= (1 + _CONTRAST_DOUBT) * errors.min()))]


def _best_parts(misses: np.ndarray, n_rows: int) -> np.ndarray:
    """The mix of least squared error, drawn towards an even one, without negligible parts."""
    products = np.einsum("ai,bi->ab", misses, misses) + 1e-12
    products += np.eye(len(misses)) * products.diagonal().min() * _BLEND_PRIOR / n_rows
    kept = np.ones(len(misses), bool)
    while True:
        parts = np.zeros(len(misses))
        parts[kept] = np.linalg.solve(products[np.ix_(kept, kept)], np.ones(kept.sum()))
        parts /= parts.sum()
        if parts[kept].min() >= _LEAST_PART:
            return parts
        kept[np.where(kept, parts, np.inf).argmin()] = False
