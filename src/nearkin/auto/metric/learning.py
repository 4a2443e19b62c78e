"""Learn a space by gradient descent on the error of rows predicted from the other rows."""

from dataclasses import dataclass, replace

import numpy as np

from nearkin.auto.features.components import main_directions
from nearkin.auto.features.views import Rehearsal
from nearkin.auto.metric.gaps import Gaps
from nearkin.auto.metric.space import Space, usual_weight
from nearkin.auto.training_set import TrainingSet
from nearkin.kernels.learning import local_fit, warp
from nearkin.search import LeaveOut

_VOTERS = 64
_CLOSE, _FINAL_CLOSE = 24, 40  # rows in the correction while learning, when time matters, and after
_MOST_ROUNDS, _STEPS_PER_ROUND = 16, 6  # each round searches afresh
_ROUND_ROOT = 2.5  # fewer rows get fewer rounds, by their square root, or they are learned by heart
_BATCH, _EPOCHS = 64, 4
_RATE, _MOMENTUM, _MEMORY = 0.15, 0.7, 0.97
_VOTE_WEIGHT = 0.1  # keeps the bare vote, which picks the neighbours, good by itself
_SPARSITY = 1.0
_MANY_AXES, _SURVIVING = 40, 0.75  # past that many, each round keeps this share of the axes
_FAINT = 0.08  # of the mean weight
_ERROR_FLOOR = 0.003  # of the target's variance
_STRETCHES = (4, 16)  # a warp is also learned in this many pieces, which move faster than one knot


class _Parameter:
    """Values under Adam, with a normal prior of the given precision around where they start.

    The lines of a matrix each share one step size, so that only strong evidence moves one knot.
    """

    def __init__(self, start: np.ndarray, pace: float, precision: float) -> None:
        self.value = self.start = start
        self.pace, self.precision = pace, precision
        self.mean: np.ndarray | float = 0.0
        self.square: np.ndarray | float = 0.0

    def step(self, gradient: np.ndarray, rate: float, done: int, n_rows: int) -> None:
        if not gradient.size:
            return
        gradient = gradient + (self.value - self.start) * (self.precision / n_rows)
        square = gradient * gradient
        if square.ndim == 2:
            square = square.sum(axis=1, keepdims=True) / square.shape[1]
        self.mean = _MOMENTUM * self.mean + (1 - _MOMENTUM) * gradient
        self.square = _MEMORY * self.square + (1 - _MEMORY) * square
        pace = rate * self.pace * np.sqrt(1 - _MEMORY**done) / (1 - _MOMENTUM**done)
        self.value = self.value - pace * self.mean / (np.sqrt(self.square) + 1e-12)


class _Learner:
    """The free parameters behind a space. All but the directions are logarithms."""

    def __init__(
        self, views: np.ndarray, gaps: Gaps, start: np.ndarray, rng: np.random.Generator
    ) -> None:
        self.views, self.gaps = views, gaps
        numbers, knots = gaps.by_rank.shape
        lines = np.arange(numbers)[:, None]
        self.pieces = [
            lines * count + (gaps.along * (count - 1) + rng.random((numbers, 1))).astype(np.int64)
            for count in _STRETCHES
        ] + [lines * knots + np.arange(knots)]
        self.stretches = [
            _Parameter(np.zeros((numbers, count)), pace, 2)
            for count, pace in zip((*_STRETCHES, knots), (0.5, 0.5, 0.3), strict=True)
        ]
        self.tilts = _Parameter(np.full(numbers, 0.5), 0.4, 4)
        self.weights = _Parameter(np.log(start), 1, 0)
        self.kernel = _Parameter(np.zeros(len(start)), 0.5, 1)
        self.slopes = _Parameter(np.zeros(len(start)), 1, 1)
        self.overall = _Parameter(np.log([1, 0.3, 0.3, 1]), 1, 0)  # vote, kernel, slopes, ridge
        self.directions = _Parameter(np.zeros((len(start) - len(views), numbers)), 0.2, 10)
        self.axes = np.arange(len(start))
        self.steps_done = 0

    def prune(self) -> None:
        """Give up the lightest axes, which cost as much time as any."""
        weights = np.exp(self.weights.value[self.axes])
        count = max(_MANY_AXES, int(_SURVIVING * len(weights)))
        kept = np.argsort(-weights, kind="stable")[:count]
        self.axes = np.sort(self.axes[kept[weights[kept] > _FAINT * weights.mean()]])

    def space(self, n_voters: int) -> Space:
        stretch = self.tilts.value[:, None] * self.gaps.tilts
        for part, pieces in zip(self.stretches, self.pieces, strict=True):
            stretch += part.value.take(pieces)
        self.rises, heights = self.gaps.warps(stretch)
        base, overall = self.weights.value, self.overall.value
        logs = np.array([base, base + self.kernel.value, base + self.slopes.value])
        weights = np.exp(np.clip(logs + overall[:3, None], -14, 6)).astype(np.float32)
        weights[local_fit.SLOPE, len(heights) : len(self.views)] = 0
        directions, ridge = self.directions.value.astype(np.float32), np.exp(overall[3]) + 1e-3
        close = min(_CLOSE, n_voters)
        weights = weights.take(self.axes, axis=1)
        return Space(
            self.views, heights, directions, self.axes, weights, float(ridge), n_voters, close
        )

    def step(self, space: Space, found: "_Gradients", scale: float, rate: float, rows: int) -> None:
        """Move every parameter against the gradients that were found for `space`."""
        heights, on_weights = space.heights, np.zeros((3, len(self.weights.value)))
        on_weights[:, self.axes] = found.weights * scale
        on_heights = found.heights * scale
        on_heights -= (on_heights * heights).sum(axis=1, keepdims=True) * heights * self.gaps.masses
        on_rises = np.cumsum(on_heights[:, :0:-1], axis=1)[:, ::-1] * self.rises
        sparsity = _SPARSITY / rows * np.exp(self.weights.value + self.overall.value[0])
        gradients = [
            (self.weights, on_weights.sum(axis=0) + sparsity),
            (self.kernel, on_weights[local_fit.KERNEL]),
            (self.slopes, on_weights[local_fit.SLOPE]),
            (self.overall, np.append(on_weights.sum(axis=1), found.ridge * scale)),
            (self.tilts, (on_rises * self.gaps.tilts).sum(axis=1)),
            (self.directions, found.directions * scale),
        ]
        for part, pieces in zip(self.stretches, self.pieces, strict=True):
            sums = np.bincount(pieces.ravel(), on_rises.ravel(), part.value.size)
            gradients.append((part, sums.reshape(part.value.shape)))
        self.steps_done += 1
        for parameter, gradient in gradients:
            parameter.step(gradient, rate, self.steps_done, rows)


@dataclass(frozen=True, eq=False)
class _Gradients:
    """Of half a batch's summed squared `error`."""

    error: float
    heights: np.ndarray
    directions: np.ndarray
    weights: np.ndarray  # on their logarithms, like `ridge`
    ridge: float


def gradients(
    space: Space,
    positions: np.ndarray,
    queries: np.ndarray,
    voters: np.ndarray,
    marks: tuple[np.ndarray, np.ndarray],
    n_classes: int,
) -> _Gradients:
    """How the error of predicting the rows `queries` from their `voters` depends on the space."""
    candidates, count, close = space.candidates(positions), space.n_voters, space.n_close
    points = candidates.take(space.axes, axis=1)
    on_points, on_weights = np.zeros_like(points), np.zeros(space.weights.shape)
    work = (
        *np.ones((3, count), np.float32),
        np.zeros((points.shape[1], count), np.float32),
        *np.zeros((2, close)),
        *np.zeros((2, n_classes or 1)),
    )
    error, on_ridge = local_fit.add_gradients(
        points, queries, voters, close, space.weights, space.caps, space.ridge, *marks,
        0.0 if n_classes else -np.inf, _VOTE_WEIGHT, space.scratch(count), work,
        on_points, on_weights,
    )  # fmt: skip
    on_heights, on_directions = np.zeros_like(space.heights), np.zeros_like(space.directions)
    warp.pull_back(
        positions, space.directions, candidates, space.axes, on_points,
        np.zeros(candidates.shape[1], np.float32), on_heights, on_directions,
    )  # fmt: skip
    return _Gradients(error, on_heights, on_directions, on_weights, on_ridge)


def learn_space(
    training: TrainingSet,
    rehearsal: Rehearsal,
    gaps: Gaps,
    start: np.ndarray,
    n_directions: int,
    held_out: int,
) -> Space:
    """Learn weights for the views whose `start` is above 0, without the fold `held_out`."""
    rng, views = np.random.default_rng([held_out, n_directions]), np.flatnonzero(start)
    gaps = gaps.take(views[views < len(gaps.masses)])
    rows = np.flatnonzero(rehearsal.folds[: len(rehearsal.numbers)] != held_out)
    labels, folds = training.groups[rows], rehearsal.folds[rows]
    n_voters = min(_VOTERS, int(0.8 * len(rows)), len(rows) - int(np.bincount(labels).max()))
    n_directions = min(n_directions, len(gaps.masses)) if len(gaps.masses) > 1 else 0
    weights = np.append(start[views], np.full(n_directions, 0.5))
    learner = _Learner(views, gaps, weights * usual_weight(len(weights)), rng)
    space = learner.space(n_voters)
    turns = [
        (
            space.own(rehearsal.fold_positions[fold][rows]),
            rng.permutation(np.flatnonzero(folds == fold)),
        )
        for fold in np.unique(folds)
    ]
    if n_directions:
        learner.directions.start[:] = _first_directions(space, turns[0][0][:2000], weights)
    _descend(learner, training, rows, turns, n_voters)
    return replace(learner.space(n_voters), n_close=min(n_voters, _FINAL_CLOSE))


def _descend(
    learner: _Learner,
    training: TrainingSet,
    rows: np.ndarray,
    turns: list[tuple[np.ndarray, np.ndarray]],
    n_voters: int,
) -> None:
    """A turn is the positions of `rows` in views fitted without a fold, and that fold's rows."""
    marks = training.target_matrix.indices[rows].astype(np.int64), training.target_matrix.data[rows]
    rounds = int(np.clip(np.sqrt(len(rows)) / _ROUND_ROOT, 4, _MOST_ROUNDS))
    steps = rounds * _STEPS_PER_ROUND
    batch = int(np.clip(len(rows) * _EPOCHS / steps, 16, _BATCH))
    usual_error, variance = None, np.square(marks[1]).mean() - np.square(training.prior).sum()
    for turn in range(rounds):
        if 1 < turn < rounds - 1:
            learner.prune()
        lap, fold = divmod(turn, len(turns))
        positions, waiting = turns[fold]
        queries = np.roll(waiting, -lap * batch * _STEPS_PER_ROUND)[: batch * _STEPS_PER_ROUND]
        voters = _voters(learner.space(n_voters), positions, queries, training.groups[rows])
        for step in range(_STEPS_PER_ROUND):
            picks = (step * batch + np.arange(min(batch, len(queries)))) % len(queries)
            space = learner.space(n_voters)
            found = gradients(
                space, positions, queries[picks], voters[picks], marks, training.n_classes
            )
            # Dividing by the error makes this a log likelihood, against which priors have a scale.
            error = found.error / len(picks) + _ERROR_FLOOR * variance
            usual_error = error if usual_error is None else 0.8 * usual_error + 0.2 * error
            rate = _RATE * (1 - 0.8 * learner.steps_done / steps)
            learner.step(space, found, 1 / (len(picks) * usual_error), rate, len(rows))


def _first_directions(space: Space, positions: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The main directions of the weighted numbers, each scaled to about unit variance."""
    scales = weights[: len(space.heights)] / weights[: len(space.heights)].mean()
    warped = space.candidates(positions)[:, : len(scales)] * scales
    directions, variances = main_directions(warped, len(space.directions))
    return directions * scales / np.sqrt(variances + 0.05)[:, None]


def _voters(
    space: Space, positions: np.ndarray, queries: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    points = space.points(positions)
    index, leave_out = space.index(points, 1, "brute"), LeaveOut(labels, labels[queries])
    return index.nearest(points[queries], space.n_voters, leave_out)[1]
