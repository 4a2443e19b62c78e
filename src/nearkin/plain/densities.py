"""The local outlier factor (LOF): how much denser a row's neighbours lie than the row itself.

The reachability distance to a neighbour is their distance, or that neighbour's own k-th distance if
that is larger. A row's density is 1 over its mean reachability distance, and its factor is its
neighbours' mean density over its own. Every mean is over the k nearest rows, where those tied at
the k-th distance share the last places.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple

import numpy as np

from nearkin.core.codec import AnyFloats, Floats
from nearkin.plain.model import PlainModel
from nearkin.plain.queries import Queries
from nearkin.vote.tally import MeanVote

_LEAST_REACH = 1e-10  # as in scikit-learn, so that duplicates have a finite density
_ENTRIES_KEPT_PER_PLACE = 4


class _Edges(NamedTuple):
    """The edges from a batch of queries to their neighbours. Identical rows may share one edge."""

    queries: slice
    counts: np.ndarray
    rows: np.ndarray
    distances: np.ndarray
    shares: np.ndarray

    def mean(self, values: np.ndarray) -> np.ndarray:
        owners = np.repeat(np.arange(len(self.counts)), self.counts)
        return np.bincount(owners, self.shares * values, len(self.counts))

    def reach(self, k_distances: np.ndarray) -> np.ndarray:
        """Each query's mean reachability distance."""
        return self.mean(np.maximum(self.distances, k_distances[self.rows])) + _LEAST_REACH


@dataclass(frozen=True, eq=False)
class Densities:
    """Each training row's k-th distance, local reachability density, and score."""

    k: int
    k_distances: Annotated[np.ndarray, AnyFloats("rows")]
    densities: Annotated[np.ndarray, Floats("rows", least=0)]
    scores: Annotated[np.ndarray, AnyFloats("rows")]  # minus its factor among the other rows

    @classmethod
    def fit(cls, model: PlainModel, k: int) -> "Densities":
        count = model.index.n_rows
        edges = _repeatable(Queries.of(model, None), k, _ENTRIES_KEPT_PER_PLACE * k * count)
        k_distances, densities, alone = np.zeros(count), np.empty(count), np.empty(count, bool)
        for batch in edges():
            alone[batch.queries] = lone = batch.counts == 0
            k_distances[batch.queries][~lone] = batch.distances[batch.counts.cumsum()[~lone] - 1]
        for batch in edges():
            densities[batch.queries] = 1 / batch.reach(k_distances)
        densities[alone] = 1 if alone.all() else np.median(densities[~alone])
        unscored = cls(k, k_distances, densities, np.zeros(count))
        return replace(unscored, scores=-unscored._factors(edges(), count))

    def factors(self, queries: Queries) -> np.ndarray:
        """Each query's factor. One that gaps leave with no neighbour has 1, the usual value."""
        return self._factors(_edges(queries, self.k), queries.rows.shape[0])

    def _factors(self, edges: Iterable[_Edges], count: int) -> np.ndarray:
        factors = np.empty(count)
        for batch in edges:
            ratios = batch.mean(self.densities[batch.rows]) * batch.reach(self.k_distances)
            factors[batch.queries] = np.where(batch.counts > 0, ratios, 1)
        return factors


def _edges(queries: Queries, k: int) -> Iterator[_Edges]:
    index = queries.model.index
    vote = MeanVote(np.zeros(index.n_rows), n_jobs=index.n_jobs)
    for found in queries.neighborhoods(k):
        rows, shares = found.bundles.first[found.ids], vote.shares(found, k, "uniform")
        yield _Edges(found.queries, np.diff(found.offsets), rows, found.distances, shares)


def _repeatable(queries: Queries, k: int, most: int) -> Callable[[], Iterable[_Edges]]:
    """A function that gives the edges again and again.

    It keeps one search's results, unless ties make them more than `most` entries. Then it searches
    again at each call, to bound the memory.
    """
    kept, entries = [], 0
    for batch in _edges(queries, k):
        kept.append(batch)
        if (entries := entries + len(batch.rows)) > most:
            return lambda: _edges(queries, k)
    return lambda: kept
