"""The catalog: rows under a metric, searched for those nearest to some queries."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from nearkin.core import progress
from nearkin.core.errors import InputError
from nearkin.core.threads import spans
from nearkin.explain.protocols import ModelLike, unwrap
from nearkin.explain.rows import ArrowCells, ShownRows
from nearkin.search import Index, LeaveOut
from nearkin.similar.matches import EQUAL, Cells, Matches, SpecialColumns
from nearkin.similar.metrics import ModelMetric, TableMetric
from nearkin.table import Column, Table
from nearkin.table.names import is_named_like_a_key
from nearkin.table.table import spelled
from nearkin.table.text import fold

_PAIRS_AT_ONCE, _FEW = 1 << 15, 64  # neighbours, of which every row may hold its own at once


@dataclass(frozen=True, eq=False)
class Rows:
    """A table's rows, both as points to search and as a reader sees them."""

    points: Any
    numbers: np.ndarray  # each row's position in its table
    shown: Callable[[np.ndarray], ShownRows]  # takes positions in `points`
    beyond: np.ndarray | None = None  # what each row's out-of-range cells add to its distances


@dataclass(frozen=True, eq=False)
class Catalog:
    """The rows that are searched, with their metric and its index.

    Where a method is given no `queries`, each of these rows is a query, and is not its own match.
    """

    metric: TableMetric | ModelMetric
    index: Index
    rows: Rows
    id_name: str | None
    special: SpecialColumns

    @classmethod
    def of_model(cls, model: ModelLike) -> Self:
        """A classifier's or regressor's training rows, under its own metric."""
        stored, fields = unwrap(model).model.stored_rows(), getattr(model, "columns_", ())
        metric, index = ModelMetric(stored, [field.name for field in fields]), stored.index
        rows = Rows(index.rows, stored.numbers, stored.shown)
        return cls(metric, index, rows, stored.id_name, SpecialColumns.of(fields))

    def over(self, table: Table, id_name: str | None = None) -> Self:
        """Another table's rows, under the same metric."""
        id_name = id_name or self._identifier_in(table)
        rows = self.read(table, id_name)
        index = self.index.over(rows.points)
        return replace(self, index=index, rows=replace(rows, points=index.rows), id_name=id_name)

    def read(self, table: Table, id_name: str | None = None) -> Rows:
        """A table's rows. Its identifiers are in the same column, or else one named so."""
        check_has_rows(table)
        points, columns = self.metric.points(table), self.metric.compared(table)
        rows = table_rows(table, points, columns, id_name or self._identifier_in(table))
        if isinstance(self.metric, ModelMetric) and (stored := self.metric.stored).beyond:
            return replace(rows, beyond=stored.beyond(table) * (self.index is stored.index))
        return rows

    def nearest(
        self, queries: Rows | None, k: int, chosen: slice | np.ndarray = slice(None)
    ) -> tuple[np.ndarray, np.ndarray]:
        """The distances and the positions in `rows` of the nearest to the `chosen` queries."""
        points, every = (queries or self.rows).points[chosen], np.arange(self.index.n_rows)
        leave_out = None if queries else LeaveOut(every, every[chosen])
        if isinstance(self.metric, ModelMetric):
            distances, found = self.index.nearest(points, k, leave_out)
            beyond = (
                0 if queries is None or queries.beyond is None else queries.beyond[chosen, None]
            )
            return distances + beyond, found
        return self.metric.nearest(self.index, points, k, leave_out)

    def matches(self, queries: Rows | None, limit: int, chosen: np.ndarray) -> Matches:
        """Up to `limit` nearest rows of the `chosen` queries, column by column."""
        return self._matches(
            queries, chosen, *self.nearest(queries, self._k(queries, limit), chosen)
        )

    def _k(self, queries: Rows | None, limit: int) -> int:
        if not (others := self.index.n_rows - (queries is None)):
            raise InputError("The table has one row, so there is no other to compare it with.")
        return min(limit, others)

    def _matches(
        self, queries: Rows | None, chosen: np.ndarray, distances: np.ndarray, found: np.ndarray
    ) -> Matches:
        asked, own = queries or self.rows, found.ravel()
        asking = np.repeat(chosen, found.shape[1])
        by_column = self.metric.column_distances(asked.points, asking, self.rows.points, own)
        first, second = asked.shown(chosen), self.rows.shown(own)
        if isinstance(self.metric, ModelMetric):  # whose axes mix the columns
            equal = self._equal_cells(first.repeated(found.shape[1]).cells, second.cells)
            by_column = by_column.clip(min=EQUAL) * ~equal
        return Matches(
            self.metric.columns, self.id_name, first, second, distances,
            by_column.reshape(*found.shape, len(self.metric.columns)), self.metric.close,
            self.special,
        )  # fmt: skip

    def batches(self, queries: Rows | None, limit: int) -> Iterator[Matches]:
        """The matches of every query, in the order of their table and in bounded memory."""
        order, k = np.argsort((queries or self.rows).numbers), self._k(queries, limit)
        # A search of all rows at once scores each pair once.
        at_once = queries is None and isinstance(self.rows.points, np.ndarray) and k <= _FEW
        with progress.task("Finding similar rows", len(order)) as advance:
            every = self.nearest(None, k) if at_once else None
            for span in spans(len(order), 1 + _PAIRS_AT_ONCE // limit):
                chosen = order[span]
                found = (
                    (each[chosen] for each in every) if every else self.nearest(queries, k, chosen)
                )
                yield self._matches(queries, chosen, *found)
                advance(span.stop - span.start)

    def _equal_cells(self, queries: Cells, rows: Cells) -> np.ndarray:
        """Pairs by columns. A place is equal if both its halves are."""
        equal = {
            name: np.array([*map(_are_equal, queries[name], cells)]) for name, cells in rows.items()
        }
        for place in self.special.places:
            for longitude in place.partners:
                equal[place.name] &= equal[longitude]
        return np.column_stack([equal[name] for name in self.metric.columns])

    def _identifier_in(self, table: Table) -> str | None:
        """The column that names another table's rows: the same one, or else one named like it."""
        keys = (name for name in table.names if is_named_like_a_key(name))
        spare = (name for name in keys if name not in self.metric.columns)
        return (self.id_name and table.find(self.id_name)) or next(spare, None)


def check_has_rows(table: Table) -> None:
    """Refuse a table of no rows."""
    if not len(table):
        raise InputError(f"{table.source.name or 'The table'} has no rows.")


def table_rows(table: Table, points: Any, columns: Mapping[str, Any], id_name: str | None) -> Rows:
    """The rows of `table`, whose compared `columns` gave the `points`."""
    ids = table.column(id_name) if id_name else None
    return Rows(points, np.arange(len(table)), partial(shown_rows, columns, ids))


def shown_rows(columns: Mapping[str, Any], ids: Column | None, rows: np.ndarray) -> ShownRows:
    """Some rows as they were typed. Empty text is a gap."""
    cells = {name: ArrowCells(column, rows) for name, column in columns.items()}
    return ShownRows.of(
        rows, None if ids is None else np.array(ids.take(rows).texts(), object), cells
    )


def _are_equal(cell: Any, other: Any) -> bool:
    """Whether two cells are equal, where one may be as typed and the other as the model read it."""
    try:
        return bool(cell == other or float(cell) == float(other))
    except (TypeError, ValueError):
        return fold(spelled(cell)) == fold(spelled(other))
