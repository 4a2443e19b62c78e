"""Learn a member by gradient descent on the loss of rows predicted from the other rows."""

import numpy as np

from nearkin.auto import recipe
from nearkin.auto.metric.lessons import Batch, Lesson
from nearkin.auto.metric.member import Member
from nearkin.auto.metric.parameters import Parameters
from nearkin.auto.training_set import FOLDS, TrainingSet
from nearkin.kernels.learning.float_lanes import LANES, padded
from nearkin.search import LeaveOut


def descend(
    parameters: Parameters,
    training: TrainingSet,
    lessons: list[Lesson],
    held_out: int,
    shortlist: int,
    effort: float,
    rng: np.random.Generator,
) -> Member:
    """Learn without the fold `held_out`. Each round takes its queries from one of the others."""
    rows = np.flatnonzero(training.folds != held_out).astype(np.uint32)
    others = len(rows) - int(np.bincount(training.groups[rows]).max())
    n_voters = min(int(shortlist * recipe.LEARNING_SHARE), others)
    steps = recipe.STEPS_PER_ROOT_ROW * np.sqrt(len(rows))
    steps = np.clip(steps, recipe.FEWEST_STEPS, recipe.MOST_STEPS) * effort
    rounds = max(FOLDS - 1, round(steps / recipe.STEPS_PER_ROUND))
    steps = rounds * recipe.STEPS_PER_ROUND
    waiting = [(fold, rows[training.folds[rows] == fold]) for fold in range(FOLDS)]
    waiting = [(fold, own) for fold, own in waiting if len(own) >= LANES]
    size = min(len(rows) * recipe.EPOCHS // steps, int(recipe.LARGEST_BATCH * effort**0.5))
    size = min(padded(size or 1), min(len(own) for _, own in waiting) // LANES * LANES)
    member, batch, noise = parameters.member(), None, 0.0
    kept = int(recipe.by_size(len(training), recipe.KEPT_VIEWS) * len(member.views))
    most_axes = max(recipe.MOST_AXES, kept // LANES * LANES)
    variance = 1 - np.square(training.prior).sum() if training.n_classes else 1.0
    for turn in range(rounds):
        if 1 < turn < rounds - 1:
            parameters.prune(member, most_axes, turn / (rounds - 2))
            member = parameters.member()
        if batch is None or batch.points.shape[2] > padded(member.n_axes):
            batch = Batch(training, lessons[0], size, n_voters, padded(member.n_axes))
        fold, own = waiting[turn % len(waiting)]
        lesson = lessons[fold]
        drawn, counts = lesson.draw(own, min(size * recipe.STEPS_PER_ROUND, len(own)), rng)
        candidates = _thinned(training, rows, fold, noise, n_voters, rng)
        voters = _voters(training, member, lesson, own[drawn], candidates, n_voters)
        for step in range(recipe.STEPS_PER_ROUND):
            picks = (step * size + np.arange(size)) % len(drawn)
            found = batch.gradients(member, lesson, own[drawn[picks]], counts[picks], voters[picks])
            rate = recipe.RATE * (1 - 0.8 * parameters.steps_done / steps)
            parameters.step(member, found, rate, len(rows))
            member = parameters.member()
        noise += max(1 / (turn + 1), 0.4) * (batch.usual_error / variance - noise)
    return member


def _thinned(
    training: TrainingSet,
    rows: np.ndarray,
    fold: int,
    noise: float,
    n_voters: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Some of the rows, so that chance likenesses between them are not learned by heart.

    The queries' fold goes first: its residuals are from a trend that never saw them, unlike any
    that a later query will meet.
    """
    caution = min(1, noise / recipe.NOISY) ** 2 * min(1, recipe.CAUTIOUS_ROWS / len(training))
    folds_gone = recipe.THINNED * caution * (FOLDS - 1)
    chances = np.where(training.folds[rows] == fold, folds_gone, (folds_gone - 1) / (FOLDS - 2))
    kept = rows[rng.random(len(rows)) > chances]
    others = len(kept) - np.bincount(training.groups[kept], minlength=1).max()
    return kept if others >= n_voters else rows


def _voters(
    training: TrainingSet,
    member: Member,
    lesson: Lesson,
    queries: np.ndarray,
    candidates: np.ndarray,
    count: int,
) -> np.ndarray:
    points, own = (member.points(lesson.seen.positions, rows) for rows in (candidates, queries))
    leave_out = LeaveOut(training.groups[candidates], training.groups[queries])
    return candidates[member.index(points).nearest(own, count, leave_out)[1]]
