"""Compute scikit-learn's commonest scores for every fold, k and weighting from one search.

The nearest k rows contain the answer for every smaller k, so one pass over the neighbours gives all
the votes. The scores are written out here because calling `sklearn.metrics` for each fold and
setting would take longer than the search.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nearkin.core.threads import spans
from nearkin.search import Neighborhoods
from nearkin.vote.tally import Vote, Weights

_EPSILON = float(np.finfo(np.float64).eps)  # scikit-learn's floor on a probability

_CELLS_AT_ONCE = 1 << 20


class ScoredRows(NamedTuple):
    """The true targets, folds and weights of the rows being scored. Folds are numbered from 0."""

    truth: np.ndarray
    folds: np.ndarray
    weights: np.ndarray

    def fold_means(self, values: np.ndarray) -> np.ndarray:
        return per_weight(group_sums(self.folds, self.weights, values), self.folds, self.weights)


class BatchVote:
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
    def fits(self) -> tuple[np.ndarray, np.ndarray]:
        return self.vote.fits(*self._question, self.truth)

    @cached_property
    def probabilities(self) -> np.ndarray:
        return self.vote.estimates(*self._question)

    @cached_property
    def errors(self) -> np.ndarray:
        """(queries, ks, outputs)"""
        return np.atleast_3d(self.vote.estimates(*self._question) - self.truth[:, None])


class SweptScore(NamedTuple):
    """A score in two steps: `measure` each query under each k, then `finish` each fold.

    If `averaged`, `finish` gets every fold's mean measure. Otherwise it gets one fold's measures.
    """

    measure: Callable[[BatchVote], np.ndarray]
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


def _log_probabilities(voted: BatchVote) -> np.ndarray:
    return np.log(np.clip(voted.fits[0], _EPSILON, 1 - _EPSILON))


def _negated_brier(voted: BatchVote) -> np.ndarray:
    right, squares = voted.fits
    scale = 0.5 if len(voted.vote.prior) <= 2 else 1.0  # two classes count one error twice
    return scale * (2 * right - squares - 1)


def _r2(squared_errors: np.ndarray, queries: ScoredRows) -> np.ndarray:
    """For a constant target it is 1 if that is predicted exactly, and otherwise 0."""
    truth = queries.truth.reshape(len(queries.truth), 1, -1)
    variances = queries.fold_means((truth - queries.fold_means(truth)[queries.folds]) ** 2)
    scores = np.where(variances == 0, squared_errors == 0, 1 - squared_errors / variances)
    return np.where(np.bincount(queries.folds)[:, None] < 2, np.nan, scores.mean(axis=2))


class _ClassCounts(NamedTuple):
    """One fold's weighted counts of true, predicted and correct rows, by class and k."""

    codes: np.ndarray  # of the classes that are true or predicted there
    support: np.ndarray
    predicted: np.ndarray
    hits: np.ndarray
    met: np.ndarray  # whether any row, even of no weight, has that class or is given it

    @classmethod
    def of(cls, winners: np.ndarray, fold: ScoredRows) -> "_ClassCounts":
        codes = np.union1d(fold.truth, np.flatnonzero(np.bincount(winners.ravel())))
        truth, n_ks = np.searchsorted(codes, fold.truth), winners.shape[1]
        cells = (np.searchsorted(codes, winners) * n_ks + np.arange(n_ks)).ravel()
        weights, right = np.repeat(fold.weights, n_ks), (winners == fold.truth[:, None]).ravel()
        predicted, hits, n_predicted = (
            np.bincount(cells, each, len(codes) * n_ks).reshape(-1, n_ks)
            for each in (weights, weights * right, None)
        )
        support = np.bincount(truth, fold.weights, len(codes))[:, None]
        return cls(
            codes, support, predicted, hits, np.isin(codes, fold.truth)[:, None] | (n_predicted > 0)
        )

    def mean_f1(self, weights: np.ndarray) -> np.ndarray:
        f1 = np.nan_to_num(2 * self.hits / (self.support + self.predicted))
        return np.nan_to_num((f1 * weights).sum(axis=0) / weights.sum(axis=0))


def _of_counts(score: Callable[[_ClassCounts], np.ndarray]) -> SweptScore:
    return SweptScore(
        lambda voted: voted.winners,
        lambda winners, fold: score(_ClassCounts.of(winners, fold)),
        averaged=False,
    )


def _mean_recall(counts: _ClassCounts) -> np.ndarray:
    return np.nansum(counts.hits / counts.support, axis=0) / np.count_nonzero(counts.support)


def _auc(chances: np.ndarray, fold: ScoredRows, code: int = 1) -> np.ndarray:
    """ROC AUC by the Mann-Whitney statistic, for class `code` against the rest. Ties count half."""
    chances, positive = chances.T, fold.weights * (fold.truth == code)
    negative = fold.weights - positive
    order = np.argsort(chances, axis=1)
    rises = np.diff(np.take_along_axis(chances, order, 1), axis=1) > 0
    through = np.cumsum(negative[order], axis=1)
    below = np.zeros_like(through)
    below[:, 1:] = np.maximum.accumulate(np.where(rises, through[:, :-1], 0), axis=1)
    through[:, :-1][~rises] = np.inf
    through = np.minimum.accumulate(through[:, ::-1], axis=1)[:, ::-1]
    return (positive[order] * (below + through)).sum(axis=1) / (2 * positive.sum() * negative.sum())


def _auc_one_against_rest(probabilities: np.ndarray, fold: ScoredRows) -> np.ndarray:
    codes = [1] if probabilities.shape[2] == 2 else list(range(probabilities.shape[2]))
    return np.mean([_auc(probabilities[..., code], fold, code) for code in codes], axis=0)


def _squared_errors(voted: BatchVote) -> np.ndarray:
    return voted.errors**2


def _as_is(means: np.ndarray, queries: ScoredRows) -> np.ndarray:
    return means


def _negated(means: np.ndarray, queries: ScoredRows) -> np.ndarray:
    return -means.mean(axis=2)


_ACCURACY = SweptScore(lambda voted: voted.winners == voted.truth[:, None], _as_is)

BINARY_SCORES = {
    "f1": _of_counts(lambda counts: counts.mean_f1(counts.codes[:, None] == 1)),
    "roc_auc": SweptScore(lambda voted: voted.probabilities[..., -1], _auc, averaged=False),
}
CLASS_SCORES = {
    "accuracy": _ACCURACY,
    "balanced_accuracy": _of_counts(_mean_recall),
    "f1_macro": _of_counts(lambda counts: counts.mean_f1(counts.met)),
    "f1_micro": _ACCURACY,
    "f1_weighted": _of_counts(lambda counts: counts.mean_f1(counts.support)),
    "roc_auc_ovr": SweptScore(
        lambda voted: voted.probabilities, _auc_one_against_rest, averaged=False
    ),
    "neg_log_loss": SweptScore(_log_probabilities, _as_is),
    "neg_brier_score": SweptScore(_negated_brier, _as_is),
}
MEAN_SCORES = {
    "r2": SweptScore(_squared_errors, _r2),
    "neg_mean_absolute_error": SweptScore(lambda voted: np.abs(voted.errors), _negated),
    "neg_mean_squared_error": SweptScore(_squared_errors, _negated),
    "neg_root_mean_squared_error": SweptScore(
        _squared_errors, lambda means, queries: _negated(np.sqrt(means), queries)
    ),
}
SCORES = BINARY_SCORES | CLASS_SCORES | MEAN_SCORES


def sweep(
    batches: Iterable[Neighborhoods],
    vote: Vote,
    truth: np.ndarray,
    ks: Sequence[int] | np.ndarray,
    weightings: Sequence[Weights],
    scores: Sequence[str],
    *,
    folds: np.ndarray | None = None,
    query_weights: np.ndarray | None = None,
) -> dict[str, np.ndarray]:
    """For each of the `scores`, an array of (weightings, ks); with `folds`, one for each fold.

    `batches` are a search for at least the last of the ascending `ks`, and are read once. `truth`
    has each query's value or class code, which is past the last for a class that `vote` lacks.
    Folds are numbered from 0, with none skipped.
    """
    steps = np.asarray(ks, np.int64)
    queries = ScoredRows(
        truth,
        np.zeros(len(truth), np.int64) if folds is None else np.asarray(folds, np.int64),
        np.ones(len(truth)) if query_weights is None else np.asarray(query_weights, np.float64),
    )
    measures = [{name: _Measures(SCORES[name], queries) for name in scores} for _ in weightings]
    for found in batches:
        for weights, by_name in zip(weightings, measures, strict=True):
            voted = BatchVote(vote, found, steps, weights, truth[found.queries])
            for each in by_name.values():
                each.enter(found.queries, voted)
    with np.errstate(divide="ignore", invalid="ignore"):
        tables = {name: np.stack([each[name].close() for each in measures], 1) for name in scores}
    return tables if folds is not None else {name: table[0] for name, table in tables.items()}


class _Measures:
    """The measures of one score under one weighting: summed by fold if it allows, or else kept."""

    def __init__(self, score: SweptScore, queries: ScoredRows) -> None:
        self._score = score
        self._queries = queries
        self._length = int(queries.folds.max()) + 1 if score.averaged else len(queries.folds)
        self._values: np.ndarray = np.empty(0)

    def enter(self, rows: slice, voted: BatchVote) -> None:
        batch = self._score.measure(voted)
        if not self._values.size:
            dtype = np.float64 if self._score.averaged else batch.dtype
            self._values = np.zeros((self._length, *batch.shape[1:]), dtype)
        if self._score.averaged:
            folds, groups = np.unique(self._queries.folds[rows], return_inverse=True)
            self._values[folds] += group_sums(groups, self._queries.weights[rows], batch)
        else:
            self._values[rows] = batch

    def close(self) -> np.ndarray:
        """The score of each fold and k."""
        queries = self._queries
        if self._score.averaged:
            return self._score.finish(
                per_weight(self._values, queries.folds, queries.weights), queries
            )
        members = np.split(np.argsort(queries.folds), np.cumsum(np.bincount(queries.folds))[:-1])
        return np.array([self._finished(rows) for rows in members])

    def _finished(self, rows: np.ndarray) -> np.ndarray:
        fold = ScoredRows(*(part[rows] for part in self._queries))
        steps = spans(self._values.shape[1], 1 + _CELLS_AT_ONCE // len(rows))
        return np.hstack([self._score.finish(self._values[rows, part], fold) for part in steps])
