"""Mix the families' answers with the trend's, by how well they predict rows that they never saw."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy.special import softmax

from nearkin.auto import recipe
from nearkin.auto.estimates import Estimates
from nearkin.auto.features.link import Link
from nearkin.auto.metric.electorate import Votes
from nearkin.auto.metric.head import head_for, truth_of
from nearkin.auto.training_set import TrainingSet
from nearkin.core.arrays import floats
from nearkin.core.codec import require

_NEWTON_STEPS = 8
_UNLIMITED = 1e15


@dataclass(frozen=True, eq=False)
class Blend:
    """`parts` weigh the families, the trend and the prior: as logits, or as values."""

    link: Link
    parts: np.ndarray
    floor: float  # the probability that is spread evenly, so that no class is impossible
    limits: np.ndarray  # that a value never passes
    overshoot: float  # see `Constants`
    cap: float = _UNLIMITED  # on how far a value is adjusted from the bare vote

    @classmethod
    def even(cls, training: TrainingSet, link: Link) -> "Blend":
        """A value stops where many targets pile up, and at 0 if none is negative."""
        limits = np.array([-1, 1]) * _UNLIMITED
        if not link.n_classes:
            piles = (link.values(training) == link.tame[:, None]).sum(axis=1)
            limits[0] = link.zero if link.zero <= link.tame[0] else limits[0]
            limits = np.where(piles >= max(3, recipe.PILE * len(training)), link.tame, limits)
        parts = np.array([*recipe.BLEND_START, 0.0])
        return cls(link, parts, 1 / len(training), limits, training.constants.overshoot)

    def fitted(self, votes: Votes, training: TrainingSet) -> "Blend":
        """To the out-of-fold votes on the first rows."""
        truth, weights = truth_of(training, self.link), training.weights * training.say
        opinions = np.array(np.broadcast_arrays(*self._opinions(votes)))
        count = len(votes.answers)
        parts = _best_parts(self.link, self.parts, opinions, truth[:count], weights[:count])
        blend = replace(self, parts=parts)
        return blend if self.link.n_classes else blend._capped(votes, training)

    def _capped(self, votes: Votes, training: TrainingSet) -> "Blend":
        """Allow no larger adjustments than the held-out rows clearly bear out."""
        losses = self._losses(votes, training)
        sizes = np.abs(self.estimates(votes).values[:, 0] - votes.bare[:, 0])
        for cap in np.quantile(sizes, recipe.TRIED_CAPS).tolist():
            harms = replace(self, cap=cap)._losses(votes, training) - losses
            if harms.sum() <= np.sqrt(np.square(harms).sum()) + 1e-9:
                break
        return replace(self, cap=cap)

    def _losses(self, votes: Votes, training: TrainingSet) -> np.ndarray:
        count = len(votes.answers)
        misses = self.estimates(votes).values[:, 0] - self.link.values(training)[:count]
        return training.weights[:count] * np.square(misses)

    def estimates(self, votes: Votes) -> Estimates:
        link, bare, found = self.link, votes.bare, head_for(self.link).targets(votes.bare)
        if link.n_classes:
            spreads = np.sqrt(np.abs(1 - np.square(found).sum(axis=1)))
            return Estimates(self._probabilities(votes), found, spreads, 0 * spreads, votes.nearest)
        weighted = zip(self.parts.tolist(), self._opinions(votes), strict=True)
        mixed = reduce(np.add, (part * opinion for part, opinion in weighted))
        mixed = _within(mixed, found - self.cap, found + self.cap)
        values = _within(_within(mixed, *self._reach) + votes.beyond, *self.limits.tolist())
        scales = link.scales(votes.expected)[:, 0]
        spreads = scales * np.sqrt(np.abs(bare[:, 2] - np.square(bare[:, 1])))
        return Estimates(values, found, spreads, scales * np.sqrt(votes.doubts), votes.nearest)

    @property
    def n_families(self) -> int:
        return len(self.parts) - 2

    @cached_property
    def _reach(self) -> tuple[float, float]:
        """Of a value whose cells are all within their ranges."""
        low, high = self.link.tame.tolist()
        return low - self.overshoot * (high - low), high + self.overshoot * (high - low)

    @cached_property
    def _families(self) -> tuple[float, np.ndarray]:
        """Their parts together, and each one's share of that."""
        parts = self.parts[: self.n_families, None] + 1e-12
        return float(parts.sum()), parts / parts.sum()

    def _probabilities(self, votes: Votes) -> np.ndarray:
        """The families mix as probabilities, so one that is sure and wrong cannot drown the other.

        Classes that came after learning have no head, and keep their corrected vote.
        """
        (strength, shares), later, (trend, prior) = self._families, votes.later, self.parts[-2:]
        common = trend * np.log(votes.expected) + prior * np.log(self.link.prior)
        logits = strength * votes.answers + common[:, None]
        odds = np.exp(logits - logits.max(axis=2, keepdims=True))
        values = (odds * (shares / odds.sum(axis=2, keepdims=True))).sum(axis=1)
        if later.shape[1]:
            later = later.clip(0, 1)
            values = np.hstack([values * (1 - later.sum(axis=1, keepdims=True)).clip(0), later])
            values /= values.sum(axis=1, keepdims=True)
        return values + self.floor * (1 / values.shape[1] - values)

    def _opinions(self, votes: Votes) -> list[np.ndarray]:
        plain = [votes.expected, self.link.prior[None]]
        return [
            *votes.answers.swapaxes(0, 1),
            *(map(np.log, plain) if self.link.n_classes else plain),
        ]

    def to_state(self) -> dict[str, Any]:
        return {"parts": self.parts, "floor": self.floor, "limits": self.limits, "cap": self.cap}

    @classmethod
    def from_state(cls, state: dict[str, Any], link: Link, overshoot: float) -> "Blend":
        parts, floor = floats(state["parts"], (None,)), float(state["floor"])
        require(0 < floor < 1 and len(parts) > 2)
        return cls(
            link,
            parts,
            floor,
            floats(state["limits"], (2,)),
            overshoot,
            float(floats(state["cap"], (), least=0)),
        )


def _within(values: np.ndarray, low: Any, high: Any) -> np.ndarray:
    return np.minimum(np.maximum(values, low), high)  # on one row, half the time of `clip`


def _best_parts(
    link: Link, start: np.ndarray, opinions: np.ndarray, truth: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Those of least log loss, drawn towards where they start. Only the prior's may be negative."""
    parts, free = start.copy(), np.ones(len(start), bool)
    for _ in range(_NEWTON_STEPS):
        mixed = np.einsum("k,knc->nc", parts, opinions)
        if link.n_classes:
            curvatures = softmax(mixed, axis=1)
            misses = curvatures - (truth[:, None] == np.arange(link.n_classes))
            centred = opinions - np.einsum("knc,nc->kn", opinions, curvatures)[:, :, None]
        else:  # heavy tails leave fewer rows' worth of evidence than there are rows
            misses, centred = mixed - truth[:, None], opinions
            noise = np.mean(misses**4) / (3 * np.mean(misses**2) + 1e-30) + 1e-9
            misses, curvatures = misses / noise, np.full(misses.shape, 1 / noise)
        gradient = np.einsum("knc,nc->k", opinions, weights[:, None] * misses)
        gradient += recipe.BLEND_PRECISION * (parts - start)
        hessian = np.einsum("knc,lnc->kl", centred * (weights[:, None] * curvatures), centred)
        hessian += recipe.BLEND_PRECISION * np.eye(len(parts))
        free |= gradient < 0
        while True:
            step = -parts.copy()
            pushed = gradient[free] + hessian[np.ix_(free, ~free)] @ step[~free]
            step[free] = -np.linalg.solve(hessian[np.ix_(free, free)], pushed)
            if (parts + step)[:-1].min() >= 0:
                break
            free[(parts + step)[:-1].argmin()] = False
        parts += step
    return parts
