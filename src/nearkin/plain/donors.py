"""k-NN imputation: fill a gap from its *donors*, the nearest rows that have a value in its column.

`Donors.values` gives each gap one best value, its donors' mean or vote. `Donors.completions` gives
a row several plausible versions, each from one donor, which is known as hot-deck imputation.

One search, a little deeper than k, usually finds the donors for all the gaps of a row. Gaps that
still lack donors get deeper searches, until it is cheaper to index just the rows that have a value
in their column.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from nearkin.core import progress
from nearkin.core.threads import spans
from nearkin.distance import ScaledSpace
from nearkin.search import Index, Neighborhoods
from nearkin.search.neighborhoods import offsets_of, ranges
from nearkin.table import CategoryField, Field, Schema
from nearkin.vote.tally import ClassVote, MeanVote, Weights

_CELLS_AT_ONCE = 1 << 22  # of the queries
_ENTRIES_AT_ONCE = 1 << 19
_RARE = 0.25  # a column known in a smaller share of the rows would need too deep a shared search


@dataclass(frozen=True, eq=False)
class Donors:
    """Stored rows as a source of values for gaps."""

    rows: np.ndarray  # encoded, with the values that they give
    index: Index  # of the same rows
    space: ScaledSpace | None = None  # for `completions`: it maps rows to the index's points
    schema: Schema | None = None  # that encoded the rows; without one, every column is averaged
    known_counts: np.ndarray | None = None  # `counts`, if the caller has them already

    @cached_property
    def counts(self) -> np.ndarray:
        """How many rows have a value in each column."""
        if self.known_counts is not None:
            return self.known_counts
        return (~np.isnan(self.rows)).sum(axis=0)

    @cached_property
    def voted(self) -> np.ndarray:
        """Which columns are filled by vote: those with levels, or that are compared as if so."""
        voted = np.zeros(self.rows.shape[1], bool)
        if self._fields:
            voted[:] = np.array(self.index.metric.params["columns"]) == "mismatch"
            voted |= [field.has_levels for field in self._fields]
        return voted

    @cached_property
    def priors(self) -> np.ndarray:
        """Each column's mean or commonest value."""
        priors = np.full(len(self.counts), np.nan)
        for column in np.flatnonzero(self.counts).tolist():
            known = self.rows[:, column].astype(np.float64)
            known = known[~np.isnan(known)]
            if self.voted[column]:
                values, counts = np.unique(known, return_counts=True)
                best = values[counts == counts.max()]
                priors[column] = best[self._ranked(best, np.full(len(best), column)).argmin()]
            else:
                priors[column] = known.mean()
        return priors

    def completions(self, queries: np.ndarray, gaps: np.ndarray, k: int) -> np.ndarray:
        """(k, queries, columns): the queries with their `gaps` copied from each of k nearest rows.

        All the gaps of one version come from one row, so that they fit together. Where that row has
        a gap too, the gap stays. With fewer than k stored rows, there are fewer versions.
        """
        points = self.space.points(queries) if self.space else queries
        nearest = self.index.nearest(points, min(k, self.index.n_rows))[1]
        return np.where(gaps, self.rows[nearest.T], queries)

    def values(self, queries: np.ndarray, gaps: np.ndarray, k: int, weights: Weights) -> np.ndarray:
        """A value for each true cell of `gaps`, in row order; NaN if its column has no donor."""
        rows, columns = np.nonzero(gaps)
        values, waiting = np.full(len(rows), np.nan), self.counts[columns] > 0

        def settle(source: Donors, cells: np.ndarray, depth: int) -> None:
            """Fill those of these gaps that have k donors among their `depth` nearest rows."""
            depth = min(depth, source.index.n_rows)
            for part, found in _neighbors(source.index, queries, rows, cells, depth):
                done, donors = _donors_among(source.rows, found, columns[part], k, depth)
                part = part[done]
                values[part] = self._tallied(source.rows, donors, columns[part], k, weights)
                waiting[part] = False
                advance(len(part))

        with progress.task("Filling gaps", int(waiting.sum())) as advance:
            for depth, served in self._shared_searches(columns, k):
                if len(cells := np.flatnonzero(waiting & served)):
                    settle(self, cells, depth)
            for column in np.unique(columns[waiting]):
                known = ~np.isnan(self.rows[:, column])
                settle(self._only(known), np.flatnonzero(waiting & (columns == column)), k)
        if (alone := np.isnan(values)).any():
            values[alone] = self.priors[columns[alone]]
        return values

    def _only(self, kept: np.ndarray) -> "Donors":
        """Some of the rows, with an index of their own."""
        index = self.index.over(self.index.rows[kept])
        return Donors(index.rows, index, schema=self.schema)

    def _shared_searches(self, columns: np.ndarray, k: int) -> Iterator[tuple[int, np.ndarray]]:
        """Ever greater depths to search to, each with a mask of the gaps that it may settle.

        A column's own search reads whole rows for one cell each, so in a wide table it comes later.
        """
        count, shallow = self.index.n_rows, _depth(k, _RARE)
        wanted = np.minimum(_depth(k, self.counts.clip(min=1) / count), count)[columns]
        deepest = max(shallow, len(self.counts))
        depth = wanted[wanted <= shallow].max(initial=_depth(k, 1.0))
        while depth <= 4 * deepest and depth < 4 * count:
            yield int(depth), wanted <= min(depth, deepest)
            depth *= 4

    def _tallied(
        self, rows: np.ndarray, donors: Neighborhoods, columns: np.ndarray, k: int, weights: Weights
    ) -> np.ndarray:
        """Each gap's vote or mean. Every entry of `donors` is treated as a row with one value."""
        values, lengths = np.full(len(columns), np.nan), np.diff(donors.offsets)
        n_jobs = self.index.n_jobs
        for voted in (False, True):
            if not (chosen := (lengths > 0) & (self.voted[columns] == voted)).any():
                continue
            found = _picked(donors, np.flatnonzero(chosen))
            owners, own_columns = found.owners, columns[chosen][found.owners]
            cells = rows[found.ids, own_columns].astype(np.float64)
            found = found.as_own_rows()
            if voted:
                ranks, codes = np.unique(self._ranked(cells, own_columns), return_inverse=True)
                vote = ClassVote(codes, len(ranks), found.sizes, n_jobs)
                won = codes == vote.winners(found, k, weights)[owners]
                values[np.flatnonzero(chosen)[owners[won]]] = cells[won]
            else:
                values[chosen] = MeanVote(cells, found.sizes, n_jobs).means(found, k, weights)
        return values

    def _ranked(self, cells: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """A rank for each cell of these columns, of which the lowest wins a tied vote."""
        ranks = cells.copy()
        for column, order in self._orders.items():
            ranks[columns == column] = order[cells[columns == column].astype(np.intp)]
        return ranks

    @cached_property
    def _orders(self) -> dict[int, np.ndarray]:
        """The rank of each code, for the categories whose codes are in order of arrival."""
        orders = {}
        for column, field in enumerate(self._fields):
            if isinstance(field, CategoryField):
                keys = [(isinstance(level, str), level) for level in field.levels]
                if keys != sorted(keys):
                    orders[column] = np.argsort(sorted(range(len(keys)), key=keys.__getitem__))
        return orders

    @cached_property
    def _fields(self) -> list[Field]:
        """Each column's field. There are none unless the metric tells levels from numbers."""
        if self.schema is None or self.index.metric.name != "gower":
            return []
        return [self.schema.used[coordinate.column] for coordinate in self.schema.coordinates]


def _depth(k: int, share: Any) -> Any:
    """How many neighbours nearly always include k donors, if that `share` of the rows have a value.

    This is about three standard deviations above the negative binomial mean, plus the query itself.
    """
    return np.ceil((k + 3 * np.sqrt(k * (1 - share)) + 1) / share) + 1


def _neighbors(
    index: Index, queries: np.ndarray, rows: np.ndarray, cells: np.ndarray, depth: int
) -> Iterator[tuple[np.ndarray, Neighborhoods]]:
    """Search once for each row that has one of these cells; yield cells with their neighbours."""
    asking, owners = np.unique(rows[cells], return_inverse=True)
    for span in spans(len(asking), 1 + _CELLS_AT_ONCE // queries.shape[1]):
        for found in index.neighborhoods(queries[asking[span]], depth):
            first = span.start + found.queries.start
            start, stop = np.searchsorted(owners, [first, span.start + found.queries.stop])
            own = owners[start:stop] - first
            blocks = np.diff(found.offsets)[own].cumsum() // _ENTRIES_AT_ONCE
            for part in np.split(np.arange(len(own)), np.flatnonzero(np.diff(blocks)) + 1):
                yield cells[start + part], _picked(found, own[part])


def _donors_among(
    stored: np.ndarray, found: Neighborhoods, columns: np.ndarray, k: int, depth: int
) -> tuple[np.ndarray, Neighborhoods]:
    """Which gaps have all their donors in `found`, and those donors, each by one of its rows."""
    owners, rows = found.owners, found.bundles.first[found.ids]
    gives = ~np.isnan(stored[rows, columns[owners]])
    seen = np.bincount(owners, found.sizes, len(columns))
    enough = np.bincount(owners, found.sizes * gives, len(columns)) >= k
    done = enough | (seen < depth) | (seen == len(stored))
    kept = gives & done[owners]
    offsets = offsets_of(np.bincount(owners[kept], minlength=len(columns))[done])
    return done, replace(found, ids=rows).take(kept, offsets)


def _picked(found: Neighborhoods, queries: np.ndarray) -> Neighborhoods:
    """The neighbours of some of the queries, which may repeat."""
    lengths = np.diff(found.offsets)[queries]
    return found.take(ranges(found.offsets[queries], lengths), offsets_of(lengths))
