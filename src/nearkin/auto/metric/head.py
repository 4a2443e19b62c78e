"""What the rows vote on, and how a member turns the corrected vote into its answer.

An answer is a line of logits, or a value in standard units. `sums` are the votes on the signals,
as (queries, members, signals), and `heads` has a line of parameters per member.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy import sparse
from scipy.special import softmax

from nearkin.auto import recipe
from nearkin.auto.features.link import Link
from nearkin.auto.training_set import TrainingSet
from nearkin.kernels.learning.local_fit import Signals


@dataclass(frozen=True, eq=False)
class ClassHead:
    """The signals are each row's class, and what the trend expected of it.

    A logit is the trend's, plus how the neighbours' classes differ from those expected of them:
    as a ratio, which ranks rare classes well, and as a difference, which is sure where they agree.
    """

    link: Link
    starts = recipe.CLASS_HEADS

    def signals(self, truth: np.ndarray, expected: np.ndarray, n_classes: int) -> sparse.csr_array:
        """Classes that came after learning have no trend, and come last."""
        count, shown = len(truth), expected[:, : expected.shape[1] * (self.link.n_trends > 0)]
        amounts = np.column_stack([shown, np.ones(count)])
        places = np.column_stack(
            [np.tile(np.arange(shown.shape[1]), (count, 1)), shown.shape[1] + truth]
        )
        parts = amounts.ravel(), places.ravel(), np.arange(count + 1) * amounts.shape[1]
        return sparse.csr_array(parts, (count, shown.shape[1] + n_classes))

    def targets(self, sums: np.ndarray) -> np.ndarray:
        return sums[..., self.link.n_classes * (self.link.n_trends > 0) :]

    def answers(self, sums: np.ndarray, expected: np.ndarray, heads: np.ndarray) -> np.ndarray:
        weighted = zip(heads.T[:, :, None], self._terms(sums, expected, heads), strict=False)
        return reduce(np.add, (weight * term for weight, term in weighted))

    def _terms(self, sums: np.ndarray, expected: np.ndarray, heads: np.ndarray) -> list[np.ndarray]:
        found, usual, floor = self._parts(sums, expected, heads)
        trend, prior = np.log(expected)[:, None], np.log(self.link.prior)
        return [trend, np.arcsinh(found / floor), -np.arcsinh(usual / floor), found, -usual, prior]

    def _parts(
        self, sums: np.ndarray, expected: np.ndarray, heads: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        count = self.link.n_classes
        usual = sums[..., :count] if self.link.n_trends else expected[:, None]
        return self.targets(sums)[..., :count], usual, np.exp(heads[:, -1:])

    def interest(self, expected: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """About how large each row's gradient will be: small where the trend is sure, and right."""
        return np.sqrt(1 - expected[np.arange(len(truth)), truth])

    def misses(self, answers: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """The gradient of the log loss on the answers."""
        misses = softmax(answers, axis=-1)
        misses[np.arange(len(truth)), :, truth] -= 1
        return misses

    def gradients(
        self, sums: np.ndarray, expected: np.ndarray, head: np.ndarray, misses: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """On the sums, and on one member's head, which only the corrected vote moves."""
        found, usual, floor = self._parts(sums, expected, head[None])
        on_found = misses * head[1] / np.hypot(found, floor)
        on_usual = -misses * head[2] / np.hypot(usual, floor)
        on_floor = -(on_found * found + on_usual * usual)[:, 0].sum()
        terms = self._terms(sums[:, :1], expected, head[None])
        on_head = np.array([*((misses[:, :1] * term).sum() for term in terms), on_floor])
        on_sums = [on_usual - misses * head[4]] * (self.link.n_trends > 0)
        return np.concatenate([*on_sums, on_found + misses * head[3]], axis=-1), on_head


@dataclass(frozen=True, eq=False)
class ValueHead:
    """The signals are each row's value, its residual from the trend, and that residual's square.

    An answer is the trend, moved towards the neighbours' values and by their residuals.
    """

    link: Link
    starts = recipe.VALUE_HEADS

    def signals(self, truth: np.ndarray, expected: np.ndarray, n_classes: int) -> sparse.csr_array:
        residuals = (truth - expected[:, 0]) / self.link.scales(expected)[:, 0]
        return sparse.csr_array(np.column_stack([truth, residuals, residuals * residuals]))

    def targets(self, sums: np.ndarray) -> np.ndarray:
        return sums[..., :1]

    def answers(self, sums: np.ndarray, expected: np.ndarray, heads: np.ndarray) -> np.ndarray:
        towards, by = self._terms(sums, expected)
        return expected[:, None] + heads[:, :1] * towards + heads[:, 1:] * by

    def _terms(self, sums: np.ndarray, expected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scales = self.link.scales(expected)[:, None]
        return sums[..., :1] - expected[:, None], scales * sums[..., 1:2]

    def interest(self, expected: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """About how large each row's gradient will be."""
        return self.link.scales(expected)[:, 0]

    def misses(self, answers: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """The gradient of half the squared error on the answers."""
        return answers - truth[:, None, None]

    def gradients(
        self, sums: np.ndarray, expected: np.ndarray, head: np.ndarray, misses: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """On the sums, and on one member's head, which only the corrected vote moves."""
        on_residuals = misses * head[1] * self.link.scales(expected)[:, None]
        on_head = [(misses * term)[:, 0].sum() for term in self._terms(sums, expected)]
        return np.concatenate([misses * head[0], on_residuals, 0 * misses], -1), np.array(on_head)


Head = ClassHead | ValueHead


def head_for(link: Link) -> Head:
    return ClassHead(link) if link.n_classes else ValueHead(link)


def kernel_signals(matrix: sparse.csr_array) -> Signals:
    parts = matrix.indptr, matrix.indices, matrix.data
    return Signals(*map(np.asarray, parts, (np.uint64, np.uint32, np.float32)))


def truth_of(training: TrainingSet, link: Link) -> np.ndarray:
    return training.targets if link.n_classes else link.values(training)
