"""Heads: what the neighbours vote on, how that becomes an answer, and the loss of the answer.

The quantities that are voted on are *signals*, such as a row's class or its residual. A head turns
their `sums`, as (queries, members, signals), into *answers*: a line of logits, or a value in
standard units. It has a few learned `weights` in each member, which are θ in docs/auto.md.

While learning there is one member, and the middle axis holds its corrected and its bare vote.
"""

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from scipy import sparse
from scipy.special import softmax

from nearkin.auto import recipe
from nearkin.auto.links import IdentityLink, Link, LogitLink, LogLink, PriorLink, ValueLink


@dataclass(frozen=True, eq=False)
class ClassHead:
    """The head for classes, under the log loss.

    The signals are what the additive model expected of each row, and then its class. A logit is
    the additive model's own, plus how the neighbours' classes differ from those expected of them:
    as a ratio, which ranks rare classes well, and as a difference, which is sure where they agree.
    """

    link: LogitLink | PriorLink

    n_weights = 7

    def first_weights(self, family: int) -> np.ndarray:
        """Where learning starts. With no additive model, both families start as a plain vote."""
        return np.array(recipe.CLASS_HEADS[family if self.link.n_predictors else 0])

    def signals(
        self, truth: np.ndarray, expected: np.ndarray, extrapolated: np.ndarray, n_outputs: int
    ) -> sparse.csr_array:
        """As (rows, signals). Classes that came after learning have no expectation, and go last."""
        count, width = len(truth), self._n_expected
        amounts = np.column_stack([expected[:, :width], np.ones(count)])
        places = np.column_stack([np.tile(np.arange(width), (count, 1)), width + truth])
        parts = amounts.ravel(), places.ravel(), np.arange(count + 1) * (width + 1)
        return sparse.csr_array(parts, (count, width + n_outputs))

    def targets(self, sums: np.ndarray) -> np.ndarray:
        """The part of the sums that is the vote on the target itself."""
        return sums[..., self._n_expected :]

    def answers(self, sums: np.ndarray, expected: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """As (queries, members, outputs). `weights` has a line for each member."""
        weighted = zip(weights.T[:, :, None], self._terms(sums, expected, weights), strict=False)
        return reduce(np.add, (weight * term for weight, term in weighted))

    def importance(self, expected: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """About how large each row's gradient will be: small where the GAM is sure, and right."""
        return np.sqrt(1 - expected[np.arange(len(truth)), truth])

    def precisions(self, expected: np.ndarray) -> np.ndarray:
        """What each row's loss is multiplied by, for being less noisy than others."""
        return np.ones(len(expected))

    def residuals(self, answers: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """The gradient of the loss with respect to the answers."""
        residuals = softmax(answers, axis=-1)
        residuals[np.arange(len(truth)), :, truth] -= 1
        return residuals

    def dispersion(self, squared_error: float) -> float:
        """What the loss is divided by to make it a log likelihood."""
        return 1.0

    def backward(
        self, sums: np.ndarray, expected: np.ndarray, weights: np.ndarray, grad_answers: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The gradients of the sums, and of the weights, which only the corrected vote moves."""
        found, usual, floor = self._parts(sums, expected, weights[None])
        grad_found = grad_answers * weights[1] / np.hypot(found, floor)
        grad_usual = -grad_answers * weights[2] / np.hypot(usual, floor)
        grad_floor = -(grad_found * found + grad_usual * usual)[:, 0].sum()
        terms = self._terms(sums[:, :1], expected, weights[None])
        grad_weights = [*((grad_answers[:, :1] * term).sum() for term in terms), grad_floor]
        grad_usual = (grad_usual - grad_answers * weights[4])[..., : self._n_expected]
        grad_sums = np.concatenate([grad_usual, grad_found + grad_answers * weights[3]], axis=-1)
        return grad_sums, np.array(grad_weights)

    @cached_property
    def _n_expected(self) -> int:
        """How many of the signals are the additive model's expectations."""
        return self.link.n_outputs if self.link.n_predictors else 0

    def _terms(
        self, sums: np.ndarray, expected: np.ndarray, weights: np.ndarray
    ) -> list[np.ndarray]:
        """What each weight but the last multiplies. The arcsinh is a logarithm that takes 0."""
        found, usual, floor = self._parts(sums, expected, weights)
        own, prior = np.log(expected)[:, None], self.link.log_prior
        return [own, np.arcsinh(found / floor), -np.arcsinh(usual / floor), found, -usual, prior]

    def _parts(
        self, sums: np.ndarray, expected: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The classes found among the neighbours, those expected of them, and the floor of both."""
        count = self.link.n_outputs
        usual = sums[..., :count] if self.link.n_predictors else expected[:, None]
        return self.targets(sums)[..., :count], usual, np.exp(weights[:, -1:])


@dataclass(frozen=True, eq=False)
class ValueHead:
    """The head for values. Its methods are those of `ClassHead`.

    The loss is the squared error. Under the log link it is divided by the additive model's mean,
    which makes it Pearson's approximation of the Poisson deviance.

    The signals are each row's value, its residual from the additive model, and that residual's
    square. An answer is the additive model's, moved towards the neighbours' values and by their
    residuals.
    """

    link: IdentityLink | LogLink

    n_weights = 2

    def first_weights(self, family: int) -> np.ndarray:
        return np.array(recipe.VALUE_HEADS[family])

    def signals(
        self, truth: np.ndarray, expected: np.ndarray, extrapolated: np.ndarray, n_outputs: int
    ) -> sparse.csr_array:
        # A row that was added past the training range counts as if it lay at the range's end.
        truth = truth - extrapolated[:, 0]
        residuals = (truth - expected[:, 0]) / self.link.scales(expected)[:, 0]
        return sparse.csr_array(np.column_stack([truth, residuals, residuals * residuals]))

    def targets(self, sums: np.ndarray) -> np.ndarray:
        return sums[..., :1]

    def answers(self, sums: np.ndarray, expected: np.ndarray, weights: np.ndarray) -> np.ndarray:
        towards, residual = self._terms(sums, expected)
        return expected[:, None] + weights[:, :1] * towards + weights[:, 1:] * residual

    def importance(self, expected: np.ndarray, truth: np.ndarray) -> np.ndarray:
        return np.sqrt(self.link.scales(expected)[:, 0])

    def precisions(self, expected: np.ndarray) -> np.ndarray:
        return 1 / self.link.scales(expected)[:, 0]

    def residuals(self, answers: np.ndarray, truth: np.ndarray) -> np.ndarray:
        return answers - truth[:, None, None]

    def dispersion(self, squared_error: float) -> float:
        return squared_error + recipe.ERROR_FLOOR

    def backward(
        self, sums: np.ndarray, expected: np.ndarray, weights: np.ndarray, grad_answers: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        grad_residuals = grad_answers * weights[1] * self.link.scales(expected)[:, None]
        grad_sums = [grad_answers * weights[0], grad_residuals, 0 * grad_answers]
        grad_weights = [(grad_answers * term)[:, 0].sum() for term in self._terms(sums, expected)]
        return np.concatenate(grad_sums, axis=-1), np.array(grad_weights)

    def _terms(self, sums: np.ndarray, expected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scales = self.link.scales(expected)[:, None]
        return sums[..., :1] - expected[:, None], scales * sums[..., 1:2]


Head = ClassHead | ValueHead


def head_for(link: Link) -> Head:
    """The head that goes with a link."""
    return ValueHead(link) if isinstance(link, ValueLink) else ClassHead(link)
