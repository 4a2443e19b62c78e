"""One partition of the training rows, on the worker that holds it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from dask.sizeof import sizeof
from scipy import sparse

from nearkin.distributed.graphs import in_partition, length
from nearkin.distributed.merging import Hits, Poll, merge_polls
from nearkin.distributed.survey import Survey, read_targets
from nearkin.estimators.encoding import Encoder, located
from nearkin.estimators.targets import Labels
from nearkin.search import CellError, Index, LeaveOut, Metric
from nearkin.search.checks import checked_rows
from nearkin.vote.tally import ClassVote, MeanVote


@dataclass(frozen=True)
class Queries:
    """Encoded rows. Training rows know the number of their first, and each skips itself."""

    rows: Any
    start: int | None = None

    def __len__(self) -> int:
        return length(self.rows)

    def __sizeof__(self) -> int:
        return int(sizeof(self.rows))


@dataclass(frozen=True)
class Shard:
    """Encoded rows. The index and the ballots have those in `kept`, whose weight is not zero."""

    rows: Any
    start: int  # the number of its first row among all the training rows
    kept: np.ndarray | None  # None for all
    ballots: sparse.csr_array | None  # with the classes of several outputs side by side
    index: Index | None = None

    def __sizeof__(self) -> int:
        """Dask moves the smaller of a task's inputs, which must be the queries and not this."""
        return int(2 * sizeof(self.rows) + sizeof(self.ballots))

    def voters(self) -> Any:
        return self.rows if self.kept is None else self.rows[self.kept]

    def numbers(self, places: np.ndarray) -> np.ndarray:
        """Rows of the index, by their numbers among all the training rows."""
        return self.start + (places if self.kept is None else self.kept[places])


def encode(X: Any, encoder: Encoder, allows_gaps: bool, number: int, owner: str) -> Any:
    """One partition as the search takes it."""
    with in_partition(number):
        try:
            return checked_rows(encoder.encode(X, owner), allows_gaps)
        except CellError as error:
            raise located(error, encoder, X) from None


def prepare(
    estimator: Any, survey: Survey, rows: Any, y: Any, sample_weight: Any, start: int
) -> Shard:
    """A shard that has yet to be indexed."""
    targets, weights = read_targets(estimator, y, sample_weight, length(rows))
    if isinstance(targets, Labels):
        targets = targets.including(survey.classes)
    weights = survey.row_weights(targets, weights, getattr(estimator, "class_weight", None))
    kept = None if weights.all() else np.flatnonzero(weights)
    if targets is None:
        return Shard(rows, start, kept, None)
    if isinstance(targets, Labels):
        outputs = zip(targets.codes.T, map(len, survey.classes), strict=True)
        ballots = sparse.hstack([ClassVote.cast(*output, weights) for output in outputs], "csr")
    else:
        ballots = MeanVote.cast(targets, weights)
    return Shard(rows, start, kept, ballots if kept is None else ballots[kept])


def indexed(shard: Shard, estimator: Any, metric: Metric) -> Shard:
    voters = shard.voters()
    if not length(voters):
        return shard
    index = Index(voters, metric, estimator.algorithm, estimator.n_jobs, estimator.recall)
    return replace(shard, rows=index.rows if shard.kept is None else shard.rows, index=index)


def totals(shard: Shard) -> tuple[int, Any]:
    """How many rows can vote, and the sum of their ballots."""
    count = shard.index.n_rows if shard.index else 0
    return count, 0 if shard.ballots is None else shard.ballots.sum(axis=0)


def own_rows(shard: Shard) -> Queries:
    return Queries(shard.rows, shard.start)


def nearest(shard: Shard, queries: Queries, k: int) -> Hits:
    """Each query's k nearest rows here, or all there are."""
    assert shard.index is not None
    k = min(k + (queries.start is not None), shard.index.n_rows)
    distances, places = shard.index.nearest(queries.rows, k)
    owners = np.repeat(np.arange(len(queries)), k)
    hits = Hits(len(queries), owners, distances.ravel(), shard.numbers(places.ravel()))
    return hits.without_own(queries.start)


def within(shard: Shard, queries: Queries, radius: Any) -> Hits:
    """The rows here that are within the radius of each query."""
    assert shard.index is not None
    parts = [(np.empty(0, np.int64), np.empty(0), np.empty(0, np.int64))]
    for batch in shard.index.within(queries.rows, radius):
        found = batch.listed()
        parts.append((found.queries.start + found.owners, found.distances, found.ids))
    owners, distances, places = map(np.concatenate, zip(*parts, strict=True))
    return Hits(len(queries), owners, distances, shard.numbers(places)).without_own(queries.start)


def poll(shard: Shard, queries: Queries, k: int) -> Poll:
    """What each query's k nearest rows here cast, and those that tie with the last."""
    assert shard.index is not None
    assert shard.ballots is not None
    index, count, leave_out = shard.index, len(queries), None
    if queries.start == shard.start:
        leave_out = LeaveOut(shard.numbers(np.arange(index.n_rows)), shard.start + np.arange(count))
    parts, cast = [Poll.empty(count, shard.ballots.shape[1])], None
    for found in index.neighborhoods(queries.rows, min(k, index.n_rows), leave_out):
        cast = found.bundles.totals(shard.ballots) if cast is None else cast
        owners = found.queries.start + found.owners
        parts.append(Poll(count, owners, found.distances, found.sizes, cast[found.ids]).pooled())
    return merge_polls(*parts, k=k)
