"""scikit-learn's commonest scores, computed for every fold and every k at once.

Each score measures something per query and k, then finishes it to one number per fold and k.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nearkin.search import Neighborhoods
from nearkin.vote.tally import Verdicts, Weights

_EPSILON = float(np.finfo(np.float64).eps)  # scikit-learn's floor on a probability


class ScoredRows(NamedTuple):
    """The rows being scored. Folds are numbered from 0."""

    truth: np.ndarray
    folds: np.ndarray
    weights: np.ndarray

    def fold_means(self, values: np.ndarray) -> np.ndarray:
        return per_weight(group_sums(self.folds, self.weights, values), self.folds, self.weights)


class Outcome:
    """The vote on one batch under one weighting, tallied only as far as the scores ask."""

    def __init__(
        self, vote: Any, found: Neighborhoods, ks: np.ndarray, weights: Weights, truth: np.ndarray
    ) -> None:
        self.vote = vote
        self.truth = truth
        self._question = (found, ks, weights)

    @cached_property
    def winners(self) -> np.ndarray:
        return self.vote.winners(*self._question)

    @cached_property
    def verdicts(self) -> Verdicts:
        return self.vote.verdicts(*self._question, self.truth)

    @cached_property
    def probabilities(self) -> np.ndarray:
        return self.vote.estimates(*self._question)

    @cached_property
    def errors(self) -> np.ndarray:
        """(queries, ks, outputs)"""
        return np.atleast_3d(self.vote.means(*self._question) - self.truth[:, None])


class SweptScore(NamedTuple):
    """With `averaged`, `finish` gets each fold's mean measure; without, every query's."""

    measure: Callable[[Outcome], np.ndarray]
    finish: Callable[[np.ndarray, ScoredRows], np.ndarray]
    averaged: bool = True


def group_sums(groups: np.ndarray, weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The weighted sum of the rows of `values` in each group, from 0 to the largest."""
    members = sparse.csc_array((weights, groups, np.arange(len(groups) + 1)))
    return (members @ values.reshape(len(values), -1)).reshape(-1, *values.shape[1:])


def per_weight(sums: np.ndarray, groups: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Turn `group_sums` into means, in place. A group of no weight has NaN."""
    sums /= np.bincount(groups, weights).reshape(-1, *[1] * (sums.ndim - 1))
    return sums


def _log_probabilities(outcome: Outcome) -> np.ndarray:
    return np.log(np.clip(outcome.verdicts.truth_probabilities, _EPSILON, 1 - _EPSILON))


def _negated_brier(outcome: Outcome) -> np.ndarray:
    _, right, squares = outcome.verdicts
    scale = 0.5 if len(outcome.vote.prior) <= 2 else 1.0  # two classes count one error twice
    return scale * (2 * right - squares - 1)


def _r2(squared_errors: np.ndarray, queries: ScoredRows) -> np.ndarray:
    """For a constant target it is 1 if that is predicted exactly, and otherwise 0."""
    truth = queries.truth.reshape(len(queries.truth), 1, -1)
    variances = queries.fold_means((truth - queries.fold_means(truth)[queries.folds]) ** 2)
    scores = np.where(variances == 0, squared_errors == 0, 1 - squared_errors / variances)
    return np.where(np.bincount(queries.folds)[:, None] < 2, np.nan, scores.mean(axis=2))


class _Classes:
    """Counts for each class that a fold holds: one row per such pair, one column per k."""

    def __init__(self, winners: np.ndarray, queries: ScoredRows) -> None:
        self._weights = queries.weights
        self._width = 1 + max(int(winners.max()), int(queries.truth.max()))
        bases = queries.folds * self._width
        self._keys, pairs = np.unique(bases + queries.truth, return_inverse=True)
        self._guesses = bases[:, None] + winners
        self.folds, self.labels = np.divmod(self._keys, self._width)
        self.support = np.bincount(pairs, queries.weights)[:, None]
        self.hits = group_sums(pairs, queries.weights, winners == queries.truth[:, None])

    def fold_sums(self, values: np.ndarray) -> np.ndarray:
        return group_sums(self.folds, np.ones(len(self.folds)), values)

    @cached_property
    def _guessed_pairs(self) -> tuple[np.ndarray, np.ndarray]:
        pairs = np.searchsorted(self._keys, self._guesses).clip(max=len(self._keys) - 1)
        return pairs, self._keys[pairs] == self._guesses

    def f1(self) -> np.ndarray:
        pairs, held = self._guessed_pairs
        cells = pairs * pairs.shape[1] + np.arange(pairs.shape[1])
        guessed = np.bincount(
            cells.ravel(), (held * self._weights[:, None]).ravel(), self.hits.size
        )
        return np.nan_to_num(2 * self.hits / (self.support + guessed.reshape(self.hits.shape)))

    def strangers(self) -> np.ndarray:
        """How many classes are predicted in a fold that has none of them."""
        n_folds, n_ks = self.folds[-1] + 1, self._guesses.shape[1]
        cells = (self._guesses * n_ks + np.arange(n_ks))[~self._guessed_pairs[1]]
        keys, steps = np.divmod(np.unique(cells), n_ks)
        counts = np.bincount(keys // self._width * n_ks + steps, minlength=n_folds * n_ks)
        return counts.reshape(n_folds, n_ks)


def _balanced_accuracy(winners: np.ndarray, queries: ScoredRows) -> np.ndarray:
    classes = _Classes(winners, queries)
    recalls = np.nan_to_num(classes.hits / classes.support)
    return classes.fold_sums(recalls) / classes.fold_sums(classes.support > 0)


def _f1_binary(winners: np.ndarray, queries: ScoredRows) -> np.ndarray:
    classes = _Classes(winners, queries)
    return classes.fold_sums(classes.f1() * (classes.labels == 1)[:, None])


def _f1_macro(winners: np.ndarray, queries: ScoredRows) -> np.ndarray:
    classes = _Classes(winners, queries)
    counts = np.bincount(classes.folds)[:, None] + classes.strangers()
    return classes.fold_sums(classes.f1()) / counts


def _f1_weighted(winners: np.ndarray, queries: ScoredRows) -> np.ndarray:
    classes = _Classes(winners, queries)
    return classes.fold_sums(classes.f1() * classes.support) / classes.fold_sums(classes.support)


def _auc(chances: np.ndarray, queries: ScoredRows, label: int = 1) -> np.ndarray:
    """The area under the ROC curve; NaN for a fold that lacks `label`, or has nothing else."""
    positive = queries.weights * (queries.truth == label)
    negative = queries.weights - positive
    pairs = np.bincount(queries.folds, positive) * np.bincount(queries.folds, negative)
    members = np.split(np.argsort(queries.folds), np.cumsum(np.bincount(queries.folds)))
    areas = np.full((len(pairs), chances.shape[1]), np.nan)
    for fold in np.flatnonzero(pairs):
        rows = members[fold]
        areas[fold] = _ordered_pairs(chances[rows].T, positive[rows], negative[rows]) / pairs[fold]
    return areas


def _ordered_pairs(chances: np.ndarray, positive: np.ndarray, negative: np.ndarray) -> np.ndarray:
    """Per row of `chances`, the weight of positive-above-negative pairs; a draw counts half."""
    order = np.argsort(chances, axis=1)
    rises = np.diff(np.take_along_axis(chances, order, 1), axis=1) > 0
    through = np.cumsum(negative[order], axis=1)
    below = np.zeros_like(through)
    below[:, 1:] = np.maximum.accumulate(np.where(rises, through[:, :-1], 0), axis=1)
    through[:, :-1][~rises] = np.inf
    through = np.minimum.accumulate(through[:, ::-1], axis=1)[:, ::-1]
    return (positive[order] * (below + through)).sum(axis=1) / 2


def _auc_one_against_rest(probabilities: np.ndarray, queries: ScoredRows) -> np.ndarray:
    labels = [1] if probabilities.shape[2] == 2 else list(range(probabilities.shape[2]))
    return np.mean([_auc(probabilities[..., label], queries, label) for label in labels], axis=0)


def _winners(outcome: Outcome) -> np.ndarray:
    return outcome.winners


def _squared_errors(outcome: Outcome) -> np.ndarray:
    return outcome.errors**2


def _as_is(means: np.ndarray, queries: ScoredRows) -> np.ndarray:
    return means


def _negated(means: np.ndarray, queries: ScoredRows) -> np.ndarray:
    return -means.mean(axis=2)


_ACCURACY = SweptScore(lambda outcome: outcome.winners == outcome.truth[:, None], _as_is)

BINARY_SCORES = {
    "f1": SweptScore(_winners, _f1_binary, averaged=False),
    "roc_auc": SweptScore(lambda outcome: outcome.probabilities[..., -1], _auc, averaged=False),
}
CLASS_SCORES = {
    "accuracy": _ACCURACY,
    "balanced_accuracy": SweptScore(_winners, _balanced_accuracy, averaged=False),
    "f1_macro": SweptScore(_winners, _f1_macro, averaged=False),
    "f1_micro": _ACCURACY,
    "f1_weighted": SweptScore(_winners, _f1_weighted, averaged=False),
    "roc_auc_ovr": SweptScore(
        lambda outcome: outcome.probabilities, _auc_one_against_rest, averaged=False
    ),
    "neg_log_loss": SweptScore(_log_probabilities, _as_is),
    "neg_brier_score": SweptScore(_negated_brier, _as_is),
}
MEAN_SCORES = {
    "r2": SweptScore(_squared_errors, _r2),
    "neg_mean_absolute_error": SweptScore(lambda outcome: np.abs(outcome.errors), _negated),
    "neg_mean_squared_error": SweptScore(_squared_errors, _negated),
    "neg_root_mean_squared_error": SweptScore(
        _squared_errors, lambda means, queries: _negated(np.sqrt(means), queries)
    ),
}
SCORES = BINARY_SCORES | CLASS_SCORES | MEAN_SCORES
