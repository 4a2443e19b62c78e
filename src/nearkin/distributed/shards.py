"""One partition of the training rows, on the worker that holds it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from dask.sizeof import sizeof
from scipy import sparse

from nearkin.distributed.cards import Hardware
from nearkin.distributed.graphs import in_partition, length
from nearkin.distributed.merging import Hits, PooledVotes, merge_votes
from nearkin.distributed.survey import Survey
from nearkin.plain.encoding import Encoder, locating
from nearkin.plain.settings import Settings
from nearkin.search import Index, LeaveOut, Metric, check_device
from nearkin.search.checks import checked_rows
from nearkin.vote.tally import ClassVote, MeanVote
from nearkin.vote.targets import Labels


@dataclass(frozen=True)
class QueryBlock:
    """Encoded rows. Training rows know the number of their first, and each skips itself."""

    rows: Any
    start: int | None = None

    def __len__(self) -> int:
        return length(self.rows)

    def __sizeof__(self) -> int:
        return int(sizeof(self.rows))


@dataclass(frozen=True)
class Shard:
    """Encoded rows. The index and the target `matrix` have those in `kept`, of weight above 0."""

    rows: Any
    start: int  # the number of its first row among all the training rows
    kept: np.ndarray | None  # None for all
    matrix: sparse.csr_array | None  # with the classes of several outputs side by side
    index: Index | None = None

    def __sizeof__(self) -> int:
        """Dask moves the smaller of a task's inputs, which must be the queries and not this."""
        return int(2 * sizeof(self.rows) + sizeof(self.matrix))

    def reference_rows(self) -> Any:
        return self.rows if self.kept is None else self.rows[self.kept]

    def searched(self, hardware: Hardware) -> Index:
        assert self.index is not None
        return self.index.using(hardware.n_jobs, hardware.own_device())

    def numbers(self, places: np.ndarray) -> np.ndarray:
        """Rows of the index, by their numbers among all the training rows."""
        return self.start + (places if self.kept is None else self.kept[places])


def encode(X: Any, encoder: Encoder, allows_gaps: bool, number: int, owner: str) -> Any:
    """One partition as the search takes it."""
    with in_partition(number), locating(encoder, X):
        return checked_rows(encoder.encode(X, owner), allows_gaps)


def prepare(
    settings: Settings, survey: Survey, rows: Any, weighed: tuple[Any, np.ndarray], start: int
) -> Shard:
    """A shard that has yet to be indexed. Its weights are on one scale with the other shards'."""
    targets, sample_weight = weighed
    weights, matrix = np.ldexp(sample_weight, -np.frexp(survey.heaviest)[1]), None
    if isinstance(targets, Labels):
        targets = targets.including(survey.classes)
        if settings.class_weight is not None:
            weights *= targets.factors(settings.class_weight, survey.masses)
        casts = [ClassVote.cast(codes, len(each), weights) for each, codes in targets.outputs()]
        matrix = sparse.hstack(casts, "csr")
    elif targets is not None:
        matrix = MeanVote.cast(targets, weights)
    kept = None if weights.all() else np.flatnonzero(weights)
    return Shard(rows, start, kept, matrix if kept is None or matrix is None else matrix[kept])


def indexed(shard: Shard, settings: Settings, metric: Metric, hardware: Hardware) -> Shard:
    check_device(hardware.own_device())
    reference_rows = shard.reference_rows()
    if not length(reference_rows):
        return shard
    index = Index(reference_rows, metric, settings.algorithm, hardware.n_jobs, settings.recall)
    return replace(shard, rows=index.rows if shard.kept is None else shard.rows, index=index)


def totals(shard: Shard) -> tuple[int, Any]:
    """How many rows can vote, and the sum of their target matrix."""
    count = shard.index.n_rows if shard.index else 0
    return count, 0 if shard.matrix is None else shard.matrix.sum(axis=0)


def own_rows(shard: Shard) -> QueryBlock:
    return QueryBlock(shard.rows, shard.start)


def nearest(shard: Shard, queries: QueryBlock, k: int, hardware: Hardware) -> Hits:
    """Each query's k nearest rows here, or all there are."""
    index = shard.searched(hardware)
    k = min(k + (queries.start is not None), index.n_rows)
    distances, places = index.nearest(queries.rows, k)
    owners = np.repeat(np.arange(len(queries)), k)
    hits = Hits(len(queries), owners, distances.ravel(), shard.numbers(places.ravel()))
    return hits.without_own(queries.start)


def within(shard: Shard, queries: QueryBlock, radius: Any, hardware: Hardware) -> Hits:
    """The rows here that are within the radius of each query."""
    parts = [(np.empty(0, np.int64), np.empty(0), np.empty(0, np.int64))]
    for batch in shard.searched(hardware).within(queries.rows, radius):
        found = batch.listed()
        parts.append((found.queries.start + found.owners, found.distances, found.ids))
    owners, distances, places = map(np.concatenate, zip(*parts, strict=True))
    return Hits(len(queries), owners, distances, shard.numbers(places)).without_own(queries.start)


def votes(shard: Shard, queries: QueryBlock, k: int, hardware: Hardware) -> PooledVotes:
    """What each query's k nearest rows here cast, and those that tie with the last."""
    assert shard.matrix is not None
    index, count, leave_out = shard.searched(hardware), len(queries), None
    if queries.start == shard.start:
        leave_out = LeaveOut(shard.numbers(np.arange(index.n_rows)), shard.start + np.arange(count))
    parts, cast = [PooledVotes.empty(count, shard.matrix.shape[1])], None
    for found in index.neighborhoods(queries.rows, min(k, index.n_rows), leave_out):
        cast = found.bundles.totals(shard.matrix) if cast is None else cast
        owners = found.queries.start + found.owners
        parts.append(
            PooledVotes(count, owners, found.distances, found.sizes, cast[found.ids]).by_distance()
        )
    return merge_votes(*parts, k=k)
