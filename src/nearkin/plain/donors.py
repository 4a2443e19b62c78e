"""Fill a gap by a vote of its donors: the nearest rows that have a value in its column.

One search, a little deeper than k, usually holds the donors for all of a row's gaps. Only the gaps
that it leaves short get a search of their own, among the rows that have their column.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nearkin.core import progress
from nearkin.core.threads import spans
from nearkin.search import Bundles, Index, LeaveOut, Neighborhoods
from nearkin.search.neighborhoods import offsets_of, ranges
from nearkin.table import CategoryField, Schema
from nearkin.vote.tally import ClassVote, MeanVote, Weights

_CELLS_AT_ONCE = 1 << 22  # of the queries
_ENTRIES_AT_ONCE = 1 << 19
_RARE = 0.25  # a column known in a smaller share of the rows would need too deep a shared search


class Donors:
    """The training rows as a source of values: a vote for a category, a mean for the rest."""

    def __init__(self, index: Index, schema: Schema) -> None:
        self.index = index
        self.categories = categories = _voted_columns(index, schema)
        self.counts = np.zeros(index.metric.width, np.int64)
        self.priors = np.full(index.metric.width, np.nan)
        for column, values in enumerate(index.rows.T):
            known = values[~np.isnan(values)]
            self.counts[column] = len(known)
            if len(known) and column in categories:
                commonest = np.bincount(self._codes(column, known)).argmax()
                self.priors[column] = categories[column][commonest]
            elif len(known):
                self.priors[column] = known.mean(dtype=np.float64)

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
        values = self.priors[columns]
        waiting = self.counts[columns] > 0
        shares = self.counts / self.index.n_rows

        def settle(index: Index, cells: np.ndarray, depth: int, leave_out: LeaveOut | None) -> None:
            depth = min(depth, index.n_rows)
            for part, found in _searched(index, queries, rows, cells, depth, leave_out):
                done, donors = _donors(index, found, columns[part], k, depth)
                part = part[done]
                values[part] = self._elected(index, donors, columns[part], k, weights)
                waiting[part] = False
                advance(len(part))

        with progress.task("Filling gaps", int(waiting.sum())) as advance:
            for effort in (1, 4):
                cells = np.flatnonzero(waiting & (shares >= _RARE)[columns])
                if len(cells):
                    depth = _depth(k, shares[columns[cells]].min())
                    settle(self.index, cells, effort * depth, leave_out)
            for column in np.unique(columns[waiting]):
                known = ~np.isnan(self.index.rows[:, column])
                own = Index(self.index.rows[known], self.index.metric, n_jobs=self.index.n_jobs)
                groups = leave_out and LeaveOut(leave_out.row_groups[known], leave_out.query_groups)
                settle(own, np.flatnonzero(waiting & (columns == column)), k, groups)
        return values

    def _elected(
        self, index: Index, donors: Neighborhoods, columns: np.ndarray, k: int, weights: Weights
    ) -> np.ndarray:
        """The vote for each gap. Every entry stands as a row of its own, holding one value."""
        values = self.priors[columns]
        lengths = np.diff(donors.offsets)
        voted = np.isin(columns, list(self.categories))
        for column in (None, *np.unique(columns[voted]).tolist()):
            chosen = (lengths > 0) & (~voted if column is None else columns == column)
            if not chosen.any():
                continue
            found = _picked(donors, np.flatnonzero(chosen))
            cells = index.rows[found.ids, columns[chosen][found.owners]].astype(np.float64)
            found = replace(
                found, ids=np.arange(len(cells)), bundles=Bundles.single_rows(len(cells))
            )
            if column is None:
                values[chosen] = MeanVote(cells, found.sizes, index.n_jobs).means(found, k, weights)
            else:
                levels = self.categories[column]
                vote = ClassVote(self._codes(column, cells), len(levels), found.sizes, index.n_jobs)
                values[chosen] = levels[vote.winners(found, k, weights)]
        return values

    def _codes(self, column: int, values: np.ndarray) -> np.ndarray:
        levels = self.categories[column]
        order = np.argsort(levels)
        return order[np.searchsorted(levels, values, sorter=order)]


def _depth(k: int, share: float) -> int:
    """How many rows hold k donors nearly always, if gaps fall at random; and the query itself."""
    return int(np.ceil((k + 3 * np.sqrt(k * (1 - share)) + 1) / share)) + 1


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
    return done, _entries(replace(found, ids=rows), kept, offsets)


def _picked(found: Neighborhoods, queries: np.ndarray) -> Neighborhoods:
    lengths = np.diff(found.offsets)[queries]
    return _entries(found, ranges(found.offsets[queries], lengths), offsets_of(lengths))


def _entries(found: Neighborhoods, entries: np.ndarray, offsets: np.ndarray) -> Neighborhoods:
    parts = (found.distances[entries], found.ids[entries], found.sizes[entries])
    return Neighborhoods(slice(0, len(offsets) - 1), offsets, *parts, found.bundles)


def _voted_columns(index: Index, schema: Schema) -> dict[int, np.ndarray]:
    """The columns that are filled by vote, each with its values in the order that wins a draw."""
    distances = index.metric.params["columns"] if index.metric.name == "gower" else ()
    categories = {}
    for column, (coordinate, distance) in enumerate(zip(schema.coordinates, distances, strict=False)):
        field = schema.used[coordinate.column]
        if isinstance(field, CategoryField):  # codes are in order of arrival after `partial_fit`
            keys = [(isinstance(level, str), level) for level in field.levels]
            categories[column] = np.array(sorted(range(len(keys)), key=keys.__getitem__), float)
        elif field.has_levels or distance == "mismatch":
            values = index.rows[:, column]
            categories[column] = np.unique(values[~np.isnan(values)]).astype(np.float64)
    return categories
