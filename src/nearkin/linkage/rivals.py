"""A pair beside its rivals: the other candidate pairs of its two records."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit

from nearkin.kernels import linkage as kernels
from nearkin.linkage.pairs import Pairs

_MESSAGES = 4  # rounds of belief propagation
_HOPELESS, _PLAIN, _SURE = -6, 5, 30  # log odds
_LOW = 0.25  # the quantile of the scores that stands for an unrelated pair
_RAREST_SEVERAL = 0.003


class Standing(NamedTuple):
    """Where each pair's score stands in the ranked candidates of its two records."""

    drop_below: np.ndarray  # the widest drop from one score to the next below it; the lesser of two
    drop_above: np.ndarray  # the widest above it; the greater of two
    behind: np.ndarray  # the best score less its own; the mean of two
    log_size: np.ndarray  # of the group of records that ends at the drop below; the mean of two


class Rivals:
    """The candidate pairs of each of `count` records, of which those from `split` are a table."""

    def __init__(self, pairs: Pairs, count: int, split: int | None) -> None:
        self._ends, self._count, self._split = (pairs.first, pairs.second), count, split
        ends = np.column_stack(self._ends).ravel()
        lines = np.ones(len(ends), bool), ends, np.arange(0, len(ends) + 1, 2, dtype=np.int32)
        self._by_record = sparse.csr_array(lines, (len(pairs.first), count)).tocsc()

    def standing(self, scores: np.ndarray) -> Standing:
        """The standing of the pairs by these scores."""
        starts, pairs = self._by_record.indptr, self._by_record.indices
        scores, low = scores.astype(np.float32, copy=False), float(np.quantile(scores, _LOW))
        return Standing(*kernels.standing(starts, pairs, scores, low))

    def share_with_partner(self, probabilities: np.ndarray) -> float:
        """The expected share of records with a partner, in the table that has the greater one."""
        best = np.zeros(self._count, probabilities.dtype)
        for end in self._ends:
            np.maximum.at(best, end, probabilities)
        return max(float(part.mean()) for part in np.split(best, [self._split or 0]) if len(part))

    def compete(self, odds: np.ndarray, behind: np.ndarray, before: np.ndarray) -> np.ndarray:
        """The pairs' probabilities from their log `odds`, where records seldom have two partners.

        The plain pairs, and those that were likely `before`, show how often the records of each
        table have several. That gives a factor on the odds of each partner beyond the first: near
        0 if they never do, and 1 if they often do. The pairs compete by belief propagation, and
        the log odds of being `behind` a rival count as far as records have only one partner.
        """
        linked = (odds > _PLAIN) | (before > 0.5)
        several = [_several_partners(end[linked]) for end in self._ends]
        odds = odds + (1 - max(several)) * behind
        alive = np.flatnonzero(odds > _HOPELESS)
        own = odds[alive].astype(float).clip(max=_SURE)
        first, second = ((end[alive], s**2) for end, s in zip(self._ends, several, strict=True))
        from_second = np.zeros(len(own))
        for _ in range(_MESSAGES):
            from_first = _message(*first, own + from_second)
            from_second = _message(*second, own + from_first)
        probabilities = expit(odds)
        probabilities[alive] = expit(own + from_first + from_second)
        return probabilities


def _several_partners(linked: np.ndarray) -> float:
    """From one end of each pair: 1 if half the records have several partners, and 0 if none has."""
    partners = np.bincount(linked)
    share = ((partners > 1).sum() + 0.1) / ((partners > 0).sum() + 1)
    return float(np.clip(2 * share, _RAREST_SEVERAL, 1))


def _message(records: np.ndarray, factor: float, odds: np.ndarray) -> np.ndarray:
    """What the other pairs of its record add to each pair's log odds; never above 0."""
    own = np.logaddexp(0, odds + np.log(factor))
    others = (np.bincount(records, own)[records] - own).clip(0)
    return -np.log(np.exp(-others) - np.expm1(-others) / factor)
