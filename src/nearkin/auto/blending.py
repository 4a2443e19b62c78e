"""Learn the committee's spaces, and blend them by how well they predict rows they never saw."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nearkin import progress
from nearkin.auto.committee import Committee, Member
from nearkin.auto.copies import deal
from nearkin.auto.features import Features
from nearkin.auto.learning import Gaps, learn_space, trend_space
from nearkin.auto.polling import Poll
from nearkin.auto.space import Space
from nearkin.auto.training_set import TrainingSet
from nearkin.auto.views import LEARNING_ROWS, Rehearsal, fit_views
from nearkin.search.threads import run_all

_FOLDS = 4
_FEWEST_VOTERS = 32  # for a row in learning; a table that cannot supply them gets the plain model
_DIRECTIONS = 6
_TREND_VOTERS = 128
_BLEND_PRIOR = 10  # rows' worth of evidence for an even blend
_LEAST_PART = 0.05


@dataclass(frozen=True, eq=False)
class Learned:
    """A committee, its poll of the checked rows, and the error of each family of its spaces."""

    committee: Committee
    poll: Poll
    families: list[dict[str, object]]


def learn_committee(training: TrainingSet) -> Learned | None:
    """None where there is too little to learn from."""
    folds = deal(training.labels, training.targets if training.n_classes else None, _FOLDS)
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
    labels, folds = training.labels[:LEARNING_ROWS], folds[:LEARNING_ROWS]
    if np.ptp(training.targets[:LEARNING_ROWS]) == 0 or len(np.unique(folds)) < _FOLDS:
        return False
    others = (labels[folds != fold] for fold in range(_FOLDS))
    return all(len(kept) - np.bincount(kept).max() >= _FEWEST_VOTERS for kept in others)


def _recipes(training: TrainingSet, rehearsal: Rehearsal) -> dict[str, Callable[[int], Space]]:
    """For each family, how its space is made without a fold."""
    views, gaps = rehearsal.views, Gaps.measure(rehearsal)
    trends, columns = views.trend_views, np.ones(views.width)
    if components := views.features.components:
        place = slice(len(views.features.kept), len(views.features.kept) + components.count)
        columns[place] = np.sqrt(rehearsal.numbers[:, place].std(axis=0))
        columns[place] /= columns[place].mean() or 1.0
    columns[trends] = 0
    both = columns.copy()
    both[trends] = np.sqrt(views.width / max(1, len(trends)))
    recipes = {
        "columns and directions": lambda fold: learn_space(
            training, rehearsal, gaps, columns, _DIRECTIONS, fold
        ),
        "columns and trend" if len(trends) else "columns": lambda fold: learn_space(
            training, rehearsal, gaps, both, 0, fold
        ),
    }
    if len(trends):
        n_voters = min(_TREND_VOTERS, int(0.8 * training.fewest_others))
        space = trend_space(rehearsal, gaps, n_voters)
        recipes["trend"] = lambda fold: space
    return recipes


def _blended(
    training: TrainingSet,
    rehearsal: Rehearsal,
    spaces: dict[tuple[str, int], Space],
    polls: dict[str, Poll],
) -> Learned:
    estimates = {name: training.bounded(poll.estimates) for name, poll in polls.items()}
    misses = np.array([training.misses(each).ravel() for each in estimates.values()])
    parts = dict(zip(polls, _best_parts(misses, len(training.checked)).tolist(), strict=True))
    poll, blend = Poll.blank(len(training.checked), training), dict[Space, float]()
    for name, part in parts.items():
        poll.add(slice(None), polls[name], part)
    for (name, _), space in spaces.items():
        if parts[name]:
            blend[space] = blend.get(space, 0) + parts[name] / _FOLDS
    committee = Committee(training, rehearsal.views, list(blend), np.array(list(blend.values())))
    families = [
        {"name": name, "error": training.error(estimates[name]), "part": part}
        for name, part in parts.items()
    ]
    return Learned(committee, poll, families)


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
