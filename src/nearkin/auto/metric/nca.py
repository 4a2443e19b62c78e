"""Neighbourhood components analysis: learn members by the loss of rows predicted from other rows.

Learning goes in *rounds*. A round draws some queries from one fold, and searches for their
neighbours under the member as it stands. It then takes a few steps of stochastic gradient descent
with those neighbours held fixed, since a search is dearer than a step.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from nearkin.auto import recipe
from nearkin.auto.gam.cross_fitting import GamFit
from nearkin.auto.heads import Head, head_for
from nearkin.auto.metric.embedding import Member
from nearkin.auto.metric.inputs import InputRows, Inputs
from nearkin.auto.metric.parameters import Gradients, Initialiser, Parameters
from nearkin.auto.training_set import TrainingSet
from nearkin.core import progress
from nearkin.core.threads import run_all
from nearkin.kernels.learning import local_fit, local_gradient, warp
from nearkin.kernels.learning.float_lanes import LANES, aligned_zeros, padded
from nearkin.kernels.learning.local_fit import Scratch, Shortlists, Signals
from nearkin.search import LeaveOut


def learn_members(fit: GamFit, inputs: Inputs, shortlist: int, effort: float) -> list[Member]:
    """Family by family, a member for each fold, which learns without that fold's rows."""
    folds = [FoldData.of(fit, inputs, fold) for fold in range(recipe.FOLDS)]
    initialiser = Initialiser(inputs, fit.rows)
    jobs = [(family, fold) for family in range(len(recipe.FAMILIES)) for fold in range(len(folds))]

    def learned(job: tuple[int, int]) -> Member:
        (family, fold), rng = job, np.random.default_rng(job)
        parameters = initialiser.parameters(family, fold, rng)
        member = descend(parameters, fit.training, folds, fold, shortlist, effort, rng)
        advance(1)
        return member

    with progress.task("Learning the metric", len(jobs)) as advance:
        return run_all(learned, jobs, fit.training.n_jobs)


def kernel_signals(matrix: sparse.csr_array) -> Signals:
    """Signals as the kernels take them."""
    parts = matrix.indptr, matrix.indices, matrix.data
    return Signals(*map(np.asarray, parts, (np.uint64, np.uint32, np.float32)))


@dataclass(frozen=True, eq=False)
class FoldData:
    """All the training rows as one fold's queries meet them: by inputs fitted without that fold."""

    rows: InputRows
    truth: np.ndarray
    weights: np.ndarray
    loss_weights: np.ndarray  # of each row when it is a query
    head: Head
    signals: Signals
    n_signals: int
    priorities: np.ndarray  # in proportion to each row's chance of being a query

    @classmethod
    def of(cls, fit: GamFit, inputs: Inputs, fold: int) -> Self:
        rows, head, training = inputs.read(fit.rows, fold), head_for(fit.gam.link), fit.training
        truth = head.link.truth(training.standard_targets)
        signals = head.signals(truth, rows.expected, np.zeros((1, 1)), training.task.n_outputs)
        importance = head.importance(rows.expected, truth) * training.weights
        priorities = importance + recipe.EVEN_CHANCE * importance.mean() + 1e-12
        parts = head, kernel_signals(signals), signals.shape[1], priorities
        loss_weights = training.weights * head.precisions(rows.expected)
        return cls(rows, truth, training.weights, loss_weights, *parts)

    def draw(
        self, rows: np.ndarray, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """`count` of the `rows` by priority sampling, and weights that undo its bias."""
        keys = np.append(rng.random(len(rows)) / self.priorities[rows], np.inf)
        order = np.argpartition(keys, count)
        drawn = rows[rng.permutation(np.sort(order[:count]))]
        chances = np.minimum(self.priorities[drawn] * keys[order[count]], 1)
        return drawn, 1 / chances * count / len(rows)


class Batch(NamedTuple):
    """Some distinct rows as queries, each with its weight in the loss and its neighbours."""

    queries: np.ndarray
    weights: np.ndarray
    neighbors: np.ndarray  # (queries, neighbours)

    def take(self, places: np.ndarray) -> "Batch":
        return Batch(self.queries[places], self.weights[places], self.neighbors[places])


def descend(
    parameters: Parameters,
    training: TrainingSet,
    folds: list[FoldData],
    held_out: int,
    shortlist: int,
    effort: float,
    rng: np.random.Generator,
) -> Member:
    """Learn one member without the fold `held_out`. The other folds take turns as the queries."""
    rows = np.flatnonzero(training.folds != held_out).astype(np.uint32)
    turns = [(fold, rows[training.folds[rows] == fold]) for fold in range(len(folds))]
    turns = [(fold, own) for fold, own in turns if len(own) >= LANES]
    n_rounds, size = _schedule(len(rows), min(len(own) for _, own in turns), effort)
    n_others = len(rows) - int(np.bincount(training.groups[rows]).max())
    n_neighbors = min(int(shortlist * recipe.LEARNING_SHARE), n_others)
    kept = int(recipe.by_size(len(training), recipe.KEPT_INPUTS) * len(parameters.inputs))
    most_axes = max(recipe.MOST_AXES, kept // LANES * LANES)

    member, objective, unexplained = parameters.member(), None, 0.0
    for turn in range(n_rounds):
        if 1 < turn < n_rounds - 1:
            parameters.prune(member, most_axes, turn / (n_rounds - 2))
            member = parameters.member()
        if objective is None or objective.width > padded(member.n_axes):
            objective = Objective(folds[0], size, n_neighbors, padded(member.n_axes))
        fold, own = turns[turn % len(turns)]
        data = folds[fold]
        queries, weights = data.draw(own, min(size * recipe.STEPS_PER_ROUND, len(own)), rng)
        candidates = _after_dropout(training, rows, fold, unexplained, n_neighbors, rng)
        neighbors = _nearest(training, member, data, queries, candidates, n_neighbors)
        drawn = Batch(queries, weights * data.loss_weights[queries], neighbors)
        for step in range(recipe.STEPS_PER_ROUND):
            batch = drawn.take((step * size + np.arange(size)) % len(queries))
            found = objective.gradients(member, data, batch)
            rate = 1 - 0.8 * parameters.steps_done / (n_rounds * recipe.STEPS_PER_ROUND)
            gradient = parameters.gradient(member, found, len(rows))
            parameters.step(gradient, recipe.RATE * rate, len(rows))
            member = parameters.member()
        latest = objective.squared_error / training.task.variance(training.prior)
        unexplained += max(1 / (turn + 1), 0.4) * (latest - unexplained)
    return member


def _schedule(n_rows: int, smallest_fold: int, effort: float) -> tuple[int, int]:
    """The number of rounds, and the size of a batch."""
    steps = recipe.STEPS_PER_ROOT_ROW * np.sqrt(n_rows)
    steps = np.clip(steps, recipe.FEWEST_STEPS, recipe.MOST_STEPS) * effort
    n_rounds = max(recipe.FOLDS - 1, round(steps / recipe.STEPS_PER_ROUND))
    size = n_rows * recipe.EPOCHS // (n_rounds * recipe.STEPS_PER_ROUND)
    size = padded(min(size, int(recipe.LARGEST_BATCH * effort**0.5)) or 1)
    return n_rounds, min(size, smallest_fold // LANES * LANES)


def _after_dropout(
    training: TrainingSet,
    rows: np.ndarray,
    fold: int,
    unexplained: float,
    n_neighbors: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """The rows that may be neighbours in this round: fewer, the smaller and noisier the table.

    The queries' own fold is dropped first. Its residuals come from an additive model that never
    saw them, unlike any that a later query will meet.
    """
    noisy = min(1, unexplained / recipe.NOISY) ** 2
    caution = noisy * min(1, recipe.CAUTIOUS_ROWS / len(training))
    folds_gone = recipe.DROPOUT * caution * (recipe.FOLDS - 1)
    in_others = (folds_gone - 1) / (recipe.FOLDS - 2)
    kept = rows[
        rng.random(len(rows)) > np.where(training.folds[rows] == fold, folds_gone, in_others)
    ]
    n_others = len(kept) - np.bincount(training.groups[kept], minlength=1).max()
    return kept if n_others >= n_neighbors else rows


def _nearest(
    training: TrainingSet,
    member: Member,
    data: FoldData,
    queries: np.ndarray,
    candidates: np.ndarray,
    count: int,
) -> np.ndarray:
    """Each query's nearest candidates under the member, without its own group."""
    points, own = (member.points(data.rows.positions, rows) for rows in (candidates, queries))
    leave_out = LeaveOut(training.groups[candidates], training.groups[queries])
    return candidates[member.index(points).nearest(own, count, leave_out)[1]]


class Objective:
    """The gradient of a batch's loss, by a forward and a backward pass that share work arrays.

    The loss is the mean negative log likelihood of the answers from the corrected vote, plus
    `VOTE_WEIGHT` times that of the answers from the bare vote, for which the head is held fixed.
    """

    def __init__(self, data: FoldData, size: int, n_neighbors: int, width: int) -> None:
        n_rows, self.width = len(data.truth), width
        self.squared_error = 0.0  # a moving average over the batches
        self.scratch = Scratch.of(
            size // LANES, n_neighbors, recipe.LEARNING_CLOSE, width, data.n_signals
        )
        rooms = self.scratch.shares, self.scratch.ridge_weights, self.scratch.slots
        self.work = tuple(aligned_zeros(*room.shape[1:]) for room in rooms)
        most = min(n_rows, size * (n_neighbors + 1))  # distinct rows in a batch
        self.points, self.grad_points = (
            aligned_zeros(most, 1, width),
            aligned_zeros(most + 1, width),
        )
        self.numbers, self.met = np.zeros(n_rows, np.uint32), np.zeros(most + 1, np.uint32)
        self.starts = np.arange(size + 1) * n_neighbors

    def gradients(self, member: Member, data: FoldData, batch: Batch) -> Gradients:
        """The gradient of the batch's loss for each part of the member."""
        head, expected = data.head, data.rows.expected[batch.queries]
        met, lists = self._embed(member, data, batch)
        weights = member.kernel_weights(self.width)
        sums = self._vote(member, weights, data, lists)
        answers = head.answers(sums, expected, member.head[None])
        residuals = head.residuals(answers, data.truth[batch.queries])

        error = np.average(np.square(residuals[:, 0]).sum(axis=1), weights=batch.weights)
        self.squared_error += 0.2 * (error - self.squared_error) if self.squared_error else error
        parts = np.outer(batch.weights / len(batch.weights), [1, recipe.VOTE_WEIGHT])
        grad_answers = residuals / head.dispersion(self.squared_error) * parts[:, :, None]
        grad_sums, grad_head = head.backward(sums, expected, member.head, grad_answers)
        grad_weights, grad_settings = np.zeros_like(weights), np.zeros(2)
        local_gradient.add_gradients(
            self.points, lists, data.signals, weights, member.settings, member.n_axes, self.scratch,
            grad_sums.astype(np.float32), self.work, self.grad_points, grad_weights, grad_settings,
        )  # fmt: skip
        grad_heights, grad_directions = self._through_embedding(member, data, met)
        grad_weights = grad_weights[:3, : member.n_axes]
        return Gradients(grad_heights, grad_directions, grad_weights, grad_settings, grad_head)

    def _embed(self, member: Member, data: FoldData, batch: Batch) -> tuple[np.ndarray, Shortlists]:
        """Embed each row of the batch once, the queries first. Returns them, and the shortlists."""
        size = len(batch.queries)
        rows = np.concatenate([batch.queries, batch.neighbors.ravel()]).astype(np.uint32)
        renumbered = np.empty_like(rows)
        met = self.met[: warp.renumber(rows, self.numbers, self.met, renumbered)]
        member.embed(data.rows.positions, met, self.points, 0)
        masses = data.weights[batch.neighbors]
        masses = np.append(masses / masses.mean(axis=1, keepdims=True), np.zeros(LANES))
        lists = Shortlists(self.starts, renumbered[size:], rows[size:], masses.astype(np.float32))
        return met, lists

    def _vote(
        self, member: Member, weights: np.ndarray, data: FoldData, lists: Shortlists
    ) -> np.ndarray:
        """The corrected and the bare vote on each signal, as (queries, 2, signals)."""
        size = len(lists.starts) - 1
        sums = np.zeros((size, 1, 2, padded(data.n_signals)), np.float32)
        local_fit.smooth(
            self.points, self.points[:size], lists, data.signals, weights[None],
            member.settings[None], member.n_axes, self.scratch, sums,
            np.empty((size, 1), np.float32), np.empty(0),
        )  # fmt: skip
        return sums[:, 0, :, : data.n_signals]

    def _through_embedding(
        self, member: Member, data: FoldData, met: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """From the gradient of the points to those of the heights and the directions."""
        grad_heights = np.zeros_like(member.heights)
        grad_directions = np.zeros_like(member.kernel_directions)
        warp.pull_back(
            data.rows.positions, met, member.kernel_inputs, member.kernel_directions,
            len(member.directions), self.points, self.grad_points, grad_heights, grad_directions,
            self.scratch.offsets[0],
        )  # fmt: skip
        return grad_heights, grad_directions[: len(grad_heights), : len(member.directions)].T
