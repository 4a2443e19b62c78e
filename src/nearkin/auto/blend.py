"""Stacking: blend the families' answers with the additive model's, by their out-of-fold loss."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from scipy.special import log_softmax

from nearkin.auto import recipe
from nearkin.auto.estimates import UNLIMITED, Estimates, Votes, with_floor, within
from nearkin.auto.heads import ClassHead, ValueHead
from nearkin.auto.limits import hard_limits
from nearkin.core.codec import POSITIVE, Floats, require

# From blended answers to each row's loss, and its gradient with respect to them
Loss = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True, eq=False)
class ClassBlend:
    """The blend of logits. Each family's are added to the additive model's and the prior's."""

    kind: ClassVar[str] = "classes"

    parts: Annotated[np.ndarray, Floats(None, least=0)]  # of each family, then the additive model
    prior_part: float
    floor: Annotated[float, Floats(least=POSITIVE)]  # spread evenly, so no class is impossible

    @classmethod
    def fit(
        cls,
        head: ClassHead,
        votes: Votes,
        truth: np.ndarray,
        weights: np.ndarray,
        influence: np.ndarray,
    ) -> Self:
        """The blend of least log loss. The `votes` are on the first rows of the other arrays."""
        count = len(votes.answers)
        is_true = truth[:count, None] == np.arange(head.link.n_outputs)

        def log_loss(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            logs = log_softmax(logits, axis=1)
            return -logs[is_true], np.exp(logs) - is_true

        logits = *votes.answers.swapaxes(0, 1), np.log(votes.expected), head.link.log_prior
        parts = _best_parts(np.broadcast_arrays(*logits), log_loss, (weights * influence)[:count])
        return cls(parts[:-1], float(parts[-1]), 1 / len(truth))

    def alone(self, place: int) -> Self:
        """The blend that has only one of its parts."""
        return replace(self, parts=np.eye(len(self.parts))[place], prior_part=0.0)

    def estimates(self, head: ClassHead, votes: Votes) -> Estimates:
        """The blended answers to the `votes`."""
        found = head.targets(votes.bare)
        spreads = np.sqrt(np.abs(1 - np.square(found).sum(axis=1)))
        values = self._probabilities(votes, head.link.log_prior)
        return Estimates(values, found, spreads, 0 * spreads, votes.nearest)

    def check(self) -> None:
        require(len(self.parts) > 1 and self.floor < 1)

    def _probabilities(self, votes: Votes, log_prior: np.ndarray) -> np.ndarray:
        """The families mix as probabilities, so one that is sure and wrong cannot drown the other.

        Classes that came after learning have no logit, and keep their corrected vote.
        """
        strength, shares = self._families
        common = self.parts[-1] * np.log(votes.expected) + self.prior_part * log_prior
        logits = strength * votes.answers + common[:, None]
        odds = np.exp(logits - logits.max(axis=2, keepdims=True))
        values = (odds * (shares / odds.sum(axis=2, keepdims=True))).sum(axis=1)
        if votes.new_classes.shape[1]:
            new = votes.new_classes.clip(0, 1)
            values = np.hstack([values * (1 - new.sum(axis=1, keepdims=True)).clip(0), new])
            values /= values.sum(axis=1, keepdims=True)
        return with_floor(values, self.floor)

    @cached_property
    def _families(self) -> tuple[float, np.ndarray]:
        """The families' parts together, and each one's share of that."""
        parts = self.parts[:-1, None] + 1e-12
        return float(parts.sum()), parts / parts.sum()


@dataclass(frozen=True, eq=False)
class ValueBlend:
    """The blend of values, which is a weighted sum held within three kinds of bound."""

    kind: ClassVar[str] = "values"

    parts: Annotated[np.ndarray, Floats(None, least=0)]  # of each family, then the additive model
    cap: Annotated[float, Floats(least=0)]  # on how far a value is corrected from the bare vote
    reach: tuple[float, float]  # the lowest and highest value before extrapolation
    limits: tuple[float, float]  # and after it

    @classmethod
    def fit(
        cls,
        head: ValueHead,
        votes: Votes,
        truth: np.ndarray,
        weights: np.ndarray,
        influence: np.ndarray,
    ) -> Self:
        """The blend of least loss. The `votes` are on the first rows of the other arrays."""
        count, link = len(votes.answers), head.link
        values, wanted = [*votes.answers.swapaxes(0, 1), votes.expected], truth[:count, None]
        parts, precisions = np.array(recipe.BLEND_START), head.precisions(votes.expected)
        evidence = (weights * influence)[:count] * precisions / precisions.mean()
        for _ in range(2):  # the noise, which sets the weight of the prior, depends on the parts
            loss = _gaussian_loss(wanted, _weighted_sum(parts, values) - wanted)
            parts = _best_parts(values, loss, evidence)
        overshoot = recipe.OVERSHOOT * (link.high - link.low)
        reach = link.low - overshoot, link.high + overshoot
        uncapped = cls(parts, UNLIMITED, reach, hard_limits(truth, link.zero))
        return uncapped._capped(head, votes, truth[:count], weights[:count])

    def alone(self, place: int) -> Self:
        """The blend that has only one of its parts."""
        return replace(self, parts=np.eye(len(self.parts))[place])

    def estimates(self, head: ValueHead, votes: Votes) -> Estimates:
        """The blended answers to the `votes`."""
        found = head.targets(votes.bare)
        mixed = _weighted_sum(self.parts, [*votes.answers.swapaxes(0, 1), votes.expected])
        mixed = within(mixed, found - self.cap, found + self.cap)
        values = within(within(mixed, *self.reach) + votes.extrapolated, *self.limits)
        scales = head.link.scales(votes.expected)[:, 0]
        spreads = scales * np.sqrt(np.abs(votes.bare[:, 2] - np.square(votes.bare[:, 1])))
        return Estimates(values, found, spreads, scales * np.sqrt(votes.variances), votes.nearest)

    def check(self) -> None:
        require(len(self.parts) > 1)

    def _capped(
        self, head: ValueHead, votes: Votes, truth: np.ndarray, weights: np.ndarray
    ) -> Self:
        """With the lowest cap that does no clear harm to the held-out rows."""

        def losses(blend: ValueBlend) -> np.ndarray:
            return weights * np.square(blend.estimates(head, votes).values[:, 0] - truth)

        corrections = np.abs(self.estimates(head, votes).values[:, 0] - votes.bare[:, 0])
        uncapped = losses(self)
        for cap in np.quantile(corrections, recipe.TRIED_CAPS).tolist():
            harms = losses(replace(self, cap=cap)) - uncapped
            if harms.sum() <= np.sqrt(np.square(harms).sum()) + 1e-9:
                break
        return replace(self, cap=cap)


Blend = ClassBlend | ValueBlend


def _best_parts(answers: Any, loss: Loss, weights: np.ndarray) -> np.ndarray:
    """The parts of the `answers` that have the least loss, under a Gaussian prior.

    Those of the families and the additive model may not be negative.
    """
    from scipy.optimize import minimize  # which predicting has no need of

    answers, start = np.array(answers), np.zeros(len(answers))
    start[: len(recipe.BLEND_START)] = recipe.BLEND_START

    def penalised(parts: np.ndarray) -> tuple[float, np.ndarray]:
        # Unlike a matrix product, einsum sums in one order on any number of threads.
        losses, gradients = loss(np.einsum("k,knc->nc", parts, answers))
        pull = recipe.BLEND_PRECISION * (parts - start)
        total = (weights * losses).sum() + (pull * (parts - start)).sum() / 2
        return total, np.einsum("knc,nc->k", answers, weights[:, None] * gradients) + pull

    bounds = [(0 if place < len(recipe.BLEND_START) else None, None) for place in range(len(start))]
    return minimize(penalised, start, method="L-BFGS-B", jac=True, bounds=bounds).x


def _gaussian_loss(wanted: np.ndarray, residuals: np.ndarray) -> Loss:
    """Half the squared error, over the variance of these residuals.

    Heavy tails leave fewer rows' worth of evidence than there are rows, so kurtosis inflates it.
    """
    noise = np.mean(residuals**4) / (3 * np.mean(residuals**2) + 1e-30) + 1e-9
    return lambda mixed: (np.square(mixed - wanted)[:, 0] / (2 * noise), (mixed - wanted) / noise)


def _weighted_sum(parts: np.ndarray, values: list[np.ndarray]) -> np.ndarray:
    return reduce(np.add, (part * own for part, own in zip(parts.tolist(), values, strict=True)))
