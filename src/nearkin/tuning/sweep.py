"""Score every k and weighting from one search."""

from collections.abc import Iterable, Sequence

import numpy as np

from nearkin.core.threads import spans
from nearkin.search import Neighborhoods
from nearkin.tuning.scores import SCORES, BatchVote, ScoredRows, SweptScore, group_sums, per_weight
from nearkin.vote.tally import Vote, Weights

_CELLS_AT_ONCE = 1 << 20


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
    """One score's measures under one weighting: summed by fold where it can be, or else kept."""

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
