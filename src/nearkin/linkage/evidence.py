"""The probability that two records are of one thing, learned from the records with no labels.

A pair's log odds are the sum of:

- **The whole records:** their cosine, the rarest word that they share, and how far the pair stands
  above each record's other candidates. A telling column that disagrees counts against, and so
  does having little to compare.
- **Each column:** Fellegi and Sunter's match weight of its level of agreement, which is the log of
  how much more often likely pairs show that level than the other candidates do. A gap weighs 0.
  Columns repeat one another, so the weights are tempered, and most where a column has few values.
- **The rivals:** whether, by all that, the pair is among the best of both its records.
- **The prior:** the share of the records that have a partner at all.

The weights and the prior depend on which pairs are likely, so they are found in turns, as in
expectation maximisation. The `Coefficients` are the same for every table.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from nearkin.linkage.pairs import ALIKE, EQUAL, GAP, Pairs
from nearkin.linkage.records import Records
from nearkin.linkage.rivals import Rivals

_ROUNDS = 6
_TINY = 1e-6
_LIKELY_LEVELS = np.array([2, 0.8, 1.2, 2, 4, 10])  # made-up true pairs, which small tables need
_DISAGREEMENT = np.array([1, 0.55, 0.3, 0.12, 0.02, 0, 0], np.float32)  # of each level
_AGREEMENT = np.array([0.02, 0.4, 0.7, 0.9, 1, 1, 0], np.float32)
_USUAL_POWER, _LEAST_POWER = 2.5, 0.2  # the columns' squared powers, summed
_LEAST_SHARE = 0.011  # of records with a partner, so that a table's only pair can be found


class Coefficients(NamedTuple):
    """What each sort of evidence adds to the log odds. `benchmarks/linkage.py` checks them."""

    intercept: float = -3.4
    cosine: float = 1.9
    rarest_word: float = 2.1
    cosine_drop: float = 5.0  # from the pair's cosine down to those of its records' other pairs
    disagreement: float = -1.5  # in the most telling column that disagrees
    disagreeing: float = 15.0  # times the log of how far the share of agreeing columns is below:
    enough_agreeing: float = 0.44
    nameless: float = 10.0  # times the log of how far the most telling column's power is below:
    enough_power: float = 0.85
    tempering: float = 0.43  # of all the match weights
    crowding: float = 0.28  # how much more they are tempered where there are many columns
    power_for: float = 1.25  # the exponent of a column's power in its weights above 0
    power_against: float = 0.24  # and in those below
    drop_below: float = 0.47
    drop_above: float = -0.33
    behind: float = -0.3  # between two tables, where a record seldom has several partners
    prior: float = 1.9


COEFFICIENTS = Coefficients()


@dataclass(frozen=True, eq=False)
class Evidence:
    """Candidate pairs with their probabilities, and the match weights behind them."""

    pairs: Pairs
    probabilities: np.ndarray
    weights: np.ndarray  # columns by levels of agreement

    def voices(self, chosen: np.ndarray) -> np.ndarray:
        """Some pairs by the tables' own columns: 1 if it speaks for the pair, and -1 if against."""
        levels = self.pairs.levels[chosen, :-1]
        weights = self.weights[np.arange(levels.shape[1]), levels]
        return 1 * ((weights > 0) & (levels >= ALIKE)) - ((weights < 0) & (levels < EQUAL))


def weigh(records: Records, pairs: Pairs, by: Coefficients = COEFFICIENTS) -> Evidence:
    """Learn the match weights, and give each pair its probability."""
    rivals, columns = Rivals(pairs, len(records), records.split), pairs.levels.T
    of_records = _of_whole_records(records, pairs, rivals, by)
    doubt = _doubt(records, pairs, by)
    counts = np.array([np.bincount(levels, minlength=GAP + 1) for levels in columns])
    # A cautious start, at which only the plain pairs are likely.
    probabilities = expit(2 * of_records - 2 + doubt)
    for _ in range(_ROUNDS):
        likely = np.array([np.bincount(levels, probabilities, GAP + 1) for levels in columns])
        weights = _match_weights(likely, counts - likely, records.power, by)
        odds = of_records.copy()
        for own, levels in zip(weights, columns, strict=True):
            odds += own[levels]
        standing = rivals.standing(odds)
        odds += by.drop_below * standing.drop_below + by.drop_above * standing.drop_above
        odds += doubt + by.prior * np.log(rivals.share_with_partner(probabilities) + _LEAST_SHARE)
        if records.split is None:
            probabilities = expit(odds)
        else:
            probabilities = rivals.compete(odds, by.behind * standing.behind, probabilities)
    return Evidence(pairs, probabilities, weights)


def _of_whole_records(
    records: Records, pairs: Pairs, rivals: Rivals, by: Coefficients
) -> np.ndarray:
    """The part of each pair's log odds that needs no learning."""
    standing = rivals.standing(pairs.cosine)
    # A word that only the records of one thing have is as telling as one that only two have.
    rarity = (pairs.rarest + standing.log_size) / np.log(len(records) + 1, dtype=np.float32)
    worst = np.zeros(len(pairs.first), np.float32)
    for power, levels in zip(records.power * ~records.amounts, pairs.levels.T, strict=True):
        np.maximum(worst, (power**2 * _DISAGREEMENT)[levels], out=worst)
    return (
        by.intercept
        + by.cosine * pairs.cosine
        + by.rarest_word * np.minimum(rarity, pairs.rarest > 0)
        + by.cosine_drop * standing.drop_below
        + by.disagreement * worst
    )


def _doubt(records: Records, pairs: Pairs, by: Coefficients) -> np.ndarray:
    """Log odds of 0 or less, which no learning can undo.

    They go to pairs that mostly differ or are mostly empty, and to all the pairs of a table of
    measurements, in which no column names a thing.
    """
    agreeing, compared = np.full((2, len(pairs.first)), _TINY, np.float32)
    for power, amounts, levels in zip(records.power, records.amounts, pairs.levels.T, strict=True):
        # Among a few labels, two that look alike are seldom a typo.
        worth = np.where(np.arange(GAP + 1) == EQUAL, 1, _AGREEMENT * power * (not amounts))
        agreeing += (power**2 * worth)[levels]
        compared += power**2 * (levels != GAP)
    share = agreeing / np.maximum(compared, np.median(compared) / 2)
    naming = records.power[records.naming].max() + _TINY
    of_pairs = by.disagreeing * np.log(share / by.enough_agreeing).clip(max=0)
    return of_pairs + by.nameless * min(0, float(np.log(naming / by.enough_power)))


def _match_weights(
    likely: np.ndarray, others: np.ndarray, power: np.ndarray, by: Coefficients
) -> np.ndarray:
    """Columns by levels, from how many of the likely pairs and of the others show each."""
    m, u = likely[:, :GAP] + _LIKELY_LEVELS, others[:, :GAP].clip(0) + 1
    weights = np.log(m / m.sum(axis=1, keepdims=True) / (u / u.sum(axis=1, keepdims=True)))
    weights *= power[:, None] ** np.where(weights > 0, by.power_for, by.power_against)
    weights *= by.tempering / ((power**2).sum() / _USUAL_POWER + _LEAST_POWER) ** by.crowding
    return np.pad(weights, [(0, 0), (0, 1)]).astype(np.float32)
