"""Predict a batch of rows from their voters, and find the gradients of the loss on a member."""

from dataclasses import dataclass

import numpy as np

from nearkin.auto import recipe
from nearkin.auto.features.features import Cells
from nearkin.auto.features.views import Seen, Views
from nearkin.auto.metric.head import Head, head_for, kernel_signals, truth_of
from nearkin.auto.metric.member import Member
from nearkin.auto.metric.parameters import Gradients
from nearkin.auto.training_set import TrainingSet
from nearkin.kernels.learning import local_fit, local_gradient, warp
from nearkin.kernels.learning.float_lanes import LANES, aligned_zeros, padded
from nearkin.kernels.learning.local_fit import Scratch, Shortlists, Signals


@dataclass(frozen=True, eq=False)
class Lesson:
    """All the rows under the views fitted without one fold, whose rows are the queries."""

    seen: Seen
    head: Head
    signals: Signals
    n_signals: int
    chances: np.ndarray  # of each row to be a query, in proportion

    @classmethod
    def of(cls, training: TrainingSet, views: Views, cells: Cells) -> "Lesson":
        seen, head = views.see(cells), head_for(views.link)
        truth = truth_of(training, views.link)
        signals = head.signals(truth, seen.expected, training.n_classes)
        interest = head.interest(seen.expected, truth) * training.weights
        chances = interest + recipe.EVEN_CHANCE * interest.mean() + 1e-12
        return cls(seen, head, kernel_signals(signals), signals.shape[1], chances)

    def draw(
        self, rows: np.ndarray, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Places of `count` distinct rows by priority sampling, and weights that undo its bias."""
        keys = np.append(rng.random(len(rows)) / self.chances[rows], np.inf)
        order = np.argpartition(keys, count)
        drawn = rng.permutation(np.sort(order[:count]))
        return drawn, 1 / np.minimum(
            self.chances[rows[drawn]] * keys[order[count]], 1
        ) * count / len(rows)


class Batch:
    """Room to predict `size` queries from their voters, and to find the gradients of the loss."""

    def __init__(
        self, training: TrainingSet, lesson: Lesson, size: int, n_voters: int, width: int
    ) -> None:
        head, n_signals = lesson.head, lesson.n_signals
        self.head, self.truth, self.row_weights = (
            head,
            truth_of(training, head.link),
            training.weights,
        )
        self.scratch = Scratch.of(size // LANES, n_voters, recipe.LEARNING_CLOSE, width, n_signals)
        rooms = self.scratch.shares, self.scratch.ridge_weights, self.scratch.slots
        self.work = tuple(aligned_zeros(*room.shape[1:]) for room in rooms)
        most = min(len(training), size * (n_voters + 1))
        self.points, self.on_points = aligned_zeros(most, 1, width), aligned_zeros(most + 1, width)
        self.numbers, self.met = np.zeros(len(training), np.uint32), np.zeros(most + 1, np.uint32)
        self.starts = np.arange(size + 1) * n_voters
        self.usual_error = 0.0  # the mean squared miss of late

    def gradients(
        self,
        member: Member,
        lesson: Lesson,
        queries: np.ndarray,
        counts: np.ndarray,
        voters: np.ndarray,
    ) -> Gradients:
        """The `queries` are distinct rows, each of which `counts` and has a line of `voters`."""
        size, positions = len(queries), lesson.seen.positions
        rows = np.concatenate([queries, voters], axis=None, dtype=np.uint32, casting="unsafe")
        anew = np.empty_like(rows)
        met = self.met[: warp.renumber(rows, self.numbers, self.met, anew)]
        member.place(positions, met, self.points, 0)
        masses = self.row_weights[voters]
        masses = np.append(masses / masses.mean(axis=1, keepdims=True), np.zeros(LANES))
        lists = Shortlists(self.starts, anew[size:], rows[size:], masses.astype(np.float32))
        weights = member.padded_weights(self.points.shape[2])
        sums = np.zeros((size, 1, 2, padded(lesson.n_signals)), np.float32)
        local_fit.smooth(
            self.points, self.points[:size], lists, lesson.signals, weights[None],
            member.settings[None], member.n_axes, self.scratch, sums,
            np.empty((size, 1), np.float32), np.empty(0),
        )  # fmt: skip
        sums, expected = sums[:, 0, :, : lesson.n_signals], lesson.seen.expected[queries]
        answers = self.head.answers(sums, expected, member.head[None])
        misses = self._scaled(
            self.head.misses(answers, self.truth[queries]), counts * self.row_weights[queries]
        )
        on_sums, on_head = self.head.gradients(sums, expected, member.head, misses)
        on_weights, on_settings = np.zeros_like(weights), np.zeros(2)
        local_gradient.add_gradients(
            self.points, lists, lesson.signals, weights, member.settings, member.n_axes,
            self.scratch, on_sums.astype(np.float32), self.work, self.on_points, on_weights,
            on_settings,
        )  # fmt: skip
        on_heights = np.zeros_like(member.heights)
        on_directions = np.zeros_like(member.padded_directions)
        warp.pull_back(
            positions, met, member.view_places, member.padded_directions, len(member.directions),
            self.points, self.on_points, on_heights, on_directions, self.scratch.offsets[0],
        )  # fmt: skip
        on_directions, on_weights = (
            on_directions[: len(on_heights), : len(member.directions)].T,
            on_weights[:3, : member.n_axes],
        )
        return Gradients(on_heights, on_directions, on_weights, on_settings, on_head)

    def _scaled(self, misses: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """For the mean log loss of the corrected vote and, more lightly, of the bare one."""
        error = np.average(np.square(misses[:, 0]).sum(axis=1), weights=weights)
        self.usual_error += 0.2 * (error - self.usual_error) if self.usual_error else error
        if not self.head.link.n_classes:  # over the variance, a squared error is a log likelihood
            misses = misses / (self.usual_error + recipe.ERROR_FLOOR)
        parts = np.outer(weights / len(weights), [1, recipe.VOTE_WEIGHT])
        return misses * parts[:, :, None]
