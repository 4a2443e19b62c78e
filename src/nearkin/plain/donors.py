"""k-NN imputation: fill a gap from its *donors*, the nearest rows that have a value in its column.

One search, a little deeper than k, usually finds the donors for all the gaps of a row. Gaps that
still lack donors get deeper searches, until it is cheaper to index just the rows that have a value
in their column.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from nearkin.core import progress
from nearkin.core.threads import spans
from nearkin.plain.encoding import Encoder
from nearkin.plain.settings import Settings
from nearkin.search import Index, LeaveOut, Neighborhoods
from nearkin.search.neighborhoods import offsets_of, ranges
from nearkin.table import CategoryField, Field, Schema
from nearkin.vote.tally import ClassVote, MeanVote, Weights

_CELLS_AT_ONCE = 1 << 22  # of the queries
_ENTRIES_AT_ONCE = 1 << 19
_RARE = 0.25  # a column known in a smaller share of the rows would need too deep a shared search
_MOST_ROUNDS = 32


class Donors:
    """The training rows as a source of values: a vote for a category, a mean for the rest."""

    def __init__(self, index: Index, schema: Schema, counts: np.ndarray | None = None) -> None:
        self.index = index
        self.counts = (~np.isnan(index.rows)).sum(axis=0) if counts is None else counts
        self.voted = np.zeros(index.metric.width, bool)
        self._orders: dict[int, np.ndarray] = {}
        if index.metric.name == "gower":
            fields = [schema.used[coordinate.column] for coordinate in schema.coordinates]
            self.voted |= np.array(index.metric.params["columns"]) == "mismatch"
            self.voted |= [field.has_levels for field in fields]
            self._orders = dict(_unsorted_levels(fields))

    @classmethod
    def under_gower(cls, schema: Schema, rows: np.ndarray, weights: np.ndarray) -> "Donors":
        """The donors among rows that `schema` encoded, with a weight for each coordinate."""
        settings = Settings("gower", {"weights": weights})
        metric = settings.metric_for(Encoder(rows.shape[1], schema), rows)
        return cls(Index(rows, metric), schema)

    @cached_property
    def priors(self) -> np.ndarray:
        """Each column's mean or commonest value."""
        priors = np.full(len(self.counts), np.nan)
        for column in np.flatnonzero(self.counts).tolist():
            known = self.index.rows[:, column].astype(np.float64)
            known = known[~np.isnan(known)]
            if self.voted[column]:
                values, counts = np.unique(known, return_counts=True)
                best = values[counts == counts.max()]
                priors[column] = best[self._ranked(best, np.full(len(best), column)).argmin()]
            else:
                priors[column] = known.mean()
        return priors

    def values(
        self,
        queries: np.ndarray,
        gaps: np.ndarray,
        k: int,
        weights: Weights,
        leave_out: LeaveOut | None = None,
    ) -> np.ndarray:
        """A value for each true cell of `gaps`, in row order; NaN if its column has no donor."""
        rows, columns = np.nonzero(gaps)
        values, waiting = np.full(len(rows), np.nan), self.counts[columns] > 0

        def settle(index: Index, cells: np.ndarray, depth: int, leave_out: LeaveOut | None) -> None:
            depth = min(depth, index.n_rows)
            for part, found in _searched(index, queries, rows, cells, depth, leave_out):
                done, donors = _donors(index, found, columns[part], k, depth)
                part = part[done]
                values[part] = self._elected(index, donors, columns[part], k, weights)
                waiting[part] = False
                advance(len(part))

        with progress.task("Filling gaps", int(waiting.sum())) as advance:
            for depth, served in self._shared_searches(columns, k):
                if len(cells := np.flatnonzero(waiting & served)):
                    settle(self.index, cells, depth, leave_out)
            for column in np.unique(columns[waiting]):
                known = ~np.isnan(self.index.rows[:, column])
                own = Index(self.index.rows[known], self.index.metric, n_jobs=self.index.n_jobs)
                groups = leave_out and LeaveOut(leave_out.row_groups[known], leave_out.query_groups)
                settle(own, np.flatnonzero(waiting & (columns == column)), k, groups)
        if (alone := np.isnan(values)).any():
            values[alone] = self.priors[columns[alone]]
        return values

    def refilled(
        self, tested: np.ndarray, k: int, weights: Weights, groups: np.ndarray
    ) -> np.ndarray:
        """Hide each true cell of `tested`, and impute it from rows outside its own row's group.

        This shows how well known cells can be imputed. Columns are hidden one at a time. With more
        than 32 tested columns, every 32nd is hidden at once, which bounds the number of searches.
        """
        filled, columns = self.index.rows.astype(np.float64), np.flatnonzero(tested.any(axis=0))
        for first in range(min(len(columns), _MOST_ROUNDS)):
            hidden, together = np.zeros_like(tested), columns[first::_MOST_ROUNDS]
            hidden[:, together] = tested[:, together]
            asking = np.flatnonzero(hidden.any(axis=1))
            queries = np.where(hidden[asking], np.nan, self.index.rows[asking])
            leave_out = LeaveOut(groups, groups[asking])
            filled[hidden] = self.values(queries, hidden[asking], k, weights, leave_out)
        return filled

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

    def _elected(
        self, index: Index, donors: Neighborhoods, columns: np.ndarray, k: int, weights: Weights
    ) -> np.ndarray:
        """Each gap's vote or mean. Every entry of `donors` is treated as a row with one value."""
        values, lengths = np.full(len(columns), np.nan), np.diff(donors.offsets)
        for voted in (False, True):
            if not (chosen := (lengths > 0) & (self.voted[columns] == voted)).any():
                continue
            found = _picked(donors, np.flatnonzero(chosen))
            owners, own_columns = found.owners, columns[chosen][found.owners]
            cells = index.rows[found.ids, own_columns].astype(np.float64)
            found = found.as_own_rows()
            if voted:
                ranks, codes = np.unique(self._ranked(cells, own_columns), return_inverse=True)
                vote = ClassVote(codes, len(ranks), found.sizes, index.n_jobs)
                won = codes == vote.winners(found, k, weights)[owners]
                values[np.flatnonzero(chosen)[owners[won]]] = cells[won]
            else:
                values[chosen] = MeanVote(cells, found.sizes, index.n_jobs).means(found, k, weights)
        return values

    def _ranked(self, cells: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """A rank for each cell of these columns, of which the lowest wins a tied vote."""
        ranks = cells.copy()
        for column, order in self._orders.items():
            ranks[columns == column] = order[cells[columns == column].astype(np.intp)]
        return ranks


def _depth(k: int, share: Any) -> Any:
    """How many neighbours nearly always include k donors, if that `share` of the rows have a value.

    This is about three standard deviations above the negative binomial mean, plus the query itself.
    """
    return np.ceil((k + 3 * np.sqrt(k * (1 - share)) + 1) / share) + 1


def _searched(
    index: Index,
    queries: np.ndarray,
    rows: np.ndarray,
    cells: np.ndarray,
    depth: int,
    leave_out: LeaveOut | None,
) -> Iterator[tuple[np.ndarray, Neighborhoods]]:
    """Search once for each row that has one of these cells; yield cells with their neighbours."""
    asking, owners = np.unique(rows[cells], return_inverse=True)
    for span in spans(len(asking), 1 + _CELLS_AT_ONCE // queries.shape[1]):
        groups = leave_out and LeaveOut(leave_out.row_groups, leave_out.query_groups[asking[span]])
        for found in index.neighborhoods(queries[asking[span]], depth, groups):
            first = span.start + found.queries.start
            start, stop = np.searchsorted(owners, [first, span.start + found.queries.stop])
            own = owners[start:stop] - first
            blocks = np.diff(found.offsets)[own].cumsum() // _ENTRIES_AT_ONCE
            for part in np.split(np.arange(len(own)), np.flatnonzero(np.diff(blocks)) + 1):
                yield cells[start + part], _picked(found, own[part])


def _donors(
    index: Index, found: Neighborhoods, columns: np.ndarray, k: int, depth: int
) -> tuple[np.ndarray, Neighborhoods]:
    """Which gaps have all their donors in `found`, and those donors, each by one of its rows."""
    owners, rows = found.owners, found.bundles.first[found.ids]
    gives = ~np.isnan(index.rows[rows, columns[owners]])
    seen = np.bincount(owners, found.sizes, len(columns))
    enough = np.bincount(owners, found.sizes * gives, len(columns)) >= k
    done = enough | (seen < depth) | (seen == index.n_rows)
    kept = gives & done[owners]
    offsets = offsets_of(np.bincount(owners[kept], minlength=len(columns))[done])
    return done, replace(found, ids=rows).take(kept, offsets)


def _picked(found: Neighborhoods, queries: np.ndarray) -> Neighborhoods:
    lengths = np.diff(found.offsets)[queries]
    return found.take(ranges(found.offsets[queries], lengths), offsets_of(lengths))


def _unsorted_levels(fields: list[Field]) -> Iterator[tuple[int, np.ndarray]]:
    """The rank of each code, for the categories whose codes are in order of arrival."""
    for column, field in enumerate(fields):
        if isinstance(field, CategoryField):
            keys = [(isinstance(level, str), level) for level in field.levels]
            if keys != sorted(keys):
                yield column, np.argsort(sorted(range(len(keys)), key=keys.__getitem__))
