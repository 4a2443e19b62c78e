"""Learn the ensemble: its views, two families with a member per fold, and their blend."""

from dataclasses import dataclass, replace

import numpy as np

from nearkin.auto import recipe
from nearkin.auto.estimates import Estimates
from nearkin.auto.features.choosing import choose_views
from nearkin.auto.features.edges import Edges
from nearkin.auto.features.features import Cells
from nearkin.auto.features.names import pair_names
from nearkin.auto.features.views import Views
from nearkin.auto.metric.blend import Blend
from nearkin.auto.metric.descent import descend
from nearkin.auto.metric.electorate import Votes
from nearkin.auto.metric.ensemble import WHOLE, Ensemble, out_of_fold
from nearkin.auto.metric.lessons import Lesson
from nearkin.auto.metric.member import Member
from nearkin.auto.metric.starts import Starts
from nearkin.auto.training_set import FOLDS, TrainingSet
from nearkin.core import progress
from nearkin.core.threads import run_all
from nearkin.kernels.learning.float_lanes import LANES


@dataclass(frozen=True, eq=False)
class Learning:
    """An ensemble, its out-of-fold estimates of the checked rows, and how each family did."""

    ensemble: Ensemble
    estimates: Estimates
    families: list[dict[str, object]]


def learn(training: TrainingSet, effort: float = 1.0) -> Learning | None:
    """None where there is too little to learn from. Less `effort` gives a rougher fit, sooner."""
    n_checked, width = len(training.checked), min(training.rows.shape[1], recipe.MOST_NUMBERS)
    most = max(n_checked, min(recipe.LEARNING_ROWS, recipe.LEARNING_CELLS // width))
    sample = training.take(np.arange(most)) if len(training) > most else training
    if not _has_room(sample):
        return None
    with progress.task("Fitting the trend"):
        chosen = choose_views(sample, thorough=effort == 1)
    return None if chosen is None else _learn_from(sample, *chosen, n_checked, effort)


def _learn_from(
    training: TrainingSet, cells: Cells, views: list[Views], n_checked: int, effort: float
) -> Learning:
    whole, shares = views[WHOLE], views[WHOLE].trend.shares(cells)
    shortlist = min(recipe.SHORTLIST, int(recipe.MOST_VOTING * training.fewest_others))
    ensemble = Ensemble(
        views,
        Edges.fit(training, whole.features, cells, whole.link, whole.trend),
        _learn_members(training, cells, views, shortlist, effort),
        len(training) >= recipe.MERGED_ROWS,
        shortlist,
        Blend.even(training, whole.link),
        shares,
        np.zeros(0),
        pair_names(whole.features, shares, training.coordinates),
        training.constants.faint_axis,
        np.zeros(0, np.int64),
    )
    rows = np.arange(min(len(training), max(n_checked, int(recipe.BLENDING_ROWS * effort))))
    electorates = run_all(
        lambda fold: ensemble.placing(fold).over(training, cells), range(FOLDS), training.n_jobs
    )
    votes = out_of_fold(electorates.__getitem__, training, rows)
    blend = ensemble.blend.fitted(votes, training)
    ensemble = replace(ensemble, blend=blend, column_weights=_column_weights(ensemble, training))
    votes, families = Votes(*(part[:n_checked] for part in votes)), []
    for place, name in enumerate((*recipe.FAMILIES, "trend")):
        alone = replace(blend, parts=np.eye(len(blend.parts))[place])
        error = training.error(alone.estimates(votes).values)
        families.append({"name": name, "error": error, "part": float(blend.parts[place])})
    return Learning(ensemble, blend.estimates(votes), families)


def _has_room(training: TrainingSet) -> bool:
    sizes = np.bincount(training.folds, minlength=FOLDS)
    if training.n_classes > recipe.MOST_CLASSES or (sizes >= LANES).sum() < 2 or not sizes.all():
        return False
    others = (training.groups[training.folds != fold] for fold in range(FOLDS))
    enough = all(len(own) - np.bincount(own).max() >= recipe.FEWEST_VOTERS for own in others)
    return enough and bool(np.ptp(training.targets[~training.wild]) > 0)


def _learn_members(
    training: TrainingSet,
    cells: Cells,
    views: list[Views],
    shortlist: int,
    effort: float,
) -> list[Member]:
    lessons = [Lesson.of(training, own, cells) for own in views[:WHOLE]]
    starts = Starts(views, cells)
    jobs = [(family, fold) for family in range(len(recipe.FAMILIES)) for fold in range(FOLDS)]

    def learned(job: tuple[int, int]) -> Member:
        (family, fold), rng = job, np.random.default_rng(job)
        parameters = starts.parameters(family > 0, fold, rng)
        member = descend(parameters, training, lessons, fold, shortlist, effort, rng)
        advance(1)
        return member

    with progress.task("Learning the metric", len(jobs)) as advance:
        return run_all(learned, jobs, training.n_jobs)


def _column_weights(ensemble: Ensemble, training: TrainingSet) -> np.ndarray:
    """Each coordinate's share of the distance between two rows at random, and of the trend."""
    placing = ensemble.placing(WHOLE)
    space, seen = placing.space, placing.see(training.rows[: recipe.SAMPLE_ROWS // 2])[0]
    points = space.points(space.member_points(seen.positions))
    apart = np.abs(points - np.roll(points, 1, axis=0))
    sizes = np.where(space.is_code, apart > 0, apart).mean(axis=0, dtype=np.float64) * space.weights
    weights = np.einsum("a,ac->c", sizes / (sizes.sum() or 1.0), ensemble.axis_shares(space))
    if placing.views.link.n_trends or not weights.any():
        owners = placing.views.features.owners()
        weights += recipe.TREND_IN_WEIGHTS * np.einsum("f,fc->c", ensemble.trend_shares, owners)
    return weights / weights.sum()
