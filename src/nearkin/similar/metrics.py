"""The distance between rows: a table's own, or that of a fitted model.

Both turn a table into *points*, as an index takes them. `column_distances` has a line per pair, in
which 1 is as usual between unrelated rows, NaN is not compared, and less than `close` is close.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any, Self

import numpy as np
from scipy import sparse

from nearkin.explain.fitted import StoredRows
from nearkin.search import Index, LeaveOut
from nearkin.search.shares import column_shares
from nearkin.similar.columns import SpelledField
from nearkin.similar.measures import Amounts, Constants, LevelAxes, Spelling
from nearkin.table import Column, Schema, Table

Measure = Amounts | LevelAxes | Spelling

_CLOSE, _CLOSE_SPELLING = 0.35, 0.7  # half a standard deviation; half the spelling in common
_MOST_EMPTY_AXES = 128  # in the average row; with more, the rows are searched as sparse ones
_ROUNDING = 1e-12
_USUAL_PAIRS = 1000


@dataclass(frozen=True, eq=False)
class TableMetric:
    """The weighted root mean square of the columns' distances, but for text that a query lacks."""

    schema: Schema
    weights: dict[str, float]
    measures: list[tuple[int, Measure]]  # each with its position in `columns`
    widths: list[int]
    dense: bool

    @classmethod
    def learn(
        cls,
        columns: Mapping[str, Column],
        schema: Schema,
        weights: dict[str, float],
        constants: Constants,
    ) -> tuple[Self, Any]:
        """The metric of a table's compared `columns`, and its points."""
        measures, blocks = [], []
        for column, sort, cells in _inputs(columns, schema, weights):
            measures.append((column, sort.learn(cells, constants)))
            blocks.append(measures[-1][1].coordinates(cells))
        widths = [block.shape[1] for block in blocks]
        empty = sum(block.shape[1] - block.size / block.shape[0] for block in blocks)
        metric = cls(schema, weights, measures, widths, empty <= _MOST_EMPTY_AXES)
        return metric, metric._joined(blocks)

    @property
    def columns(self) -> list[str]:
        return list(self.weights)

    @property
    def spellings(self) -> dict[str, Spelling]:
        return {self.columns[at]: m for at, m in self.measures if isinstance(m, Spelling)}

    @property
    def close(self) -> np.ndarray:
        return np.where(self.spelled, _CLOSE_SPELLING, _CLOSE)

    def compared(self, table: Table) -> dict[str, Column]:
        """The table's column for each used field, under the field's name."""
        return {field.name: column for field, column in self.schema.paired(table)}

    def points(self, table: Table) -> Any:
        columns = self.compared(table)
        inputs = zip(self.measures, _inputs(columns, self.schema, self.weights), strict=True)
        return self._joined([measure.coordinates(cells) for (_, measure), (*_, cells) in inputs])

    def nearest(
        self, index: Index, queries: Any, k: int, leave_out: LeaveOut | None
    ) -> tuple[np.ndarray, np.ndarray]:
        if self.dense or not (lacked := self._lacked(queries)).any():
            return index.nearest(queries, k, leave_out)
        # With no coordinate at all in a column of text, a query is equally far from every row.
        kept = np.isin(np.arange(queries.shape[1]), self._gap_axes, invert=True)
        distances, rows = index.nearest(sparse.csr_array(queries * kept), k, leave_out)
        lost = (lacked @ self.shares)[:, None]
        squares = distances**2 - lost / 2
        squares[squares < _ROUNDING * lost] = 0
        blank = lacked.all(axis=1, keepdims=True)
        return np.sqrt(np.where(blank, 1, squares / np.where(blank, 1, 1 - lost))), rows

    def column_distances(self, queries: Any, rows: Any) -> np.ndarray:
        owners = np.repeat([column for column, _ in self.measures], self.widths)
        lines = 1 / self.shares[owners], owners, np.arange(len(owners) + 1)
        squares = (queries - rows) ** 2 @ sparse.csr_array(lines, (len(owners), len(self.weights)))
        if self.dense:
            return np.sqrt(squares)
        return np.where(self._lacked(queries), np.nan, np.sqrt(squares.toarray()))

    @cached_property
    def shares(self) -> np.ndarray:
        return np.array(list(self.weights.values()))

    @cached_property
    def spelled(self) -> np.ndarray:
        """Which of the columns are text."""
        return np.isin(self.columns, list(self.spellings))

    @cached_property
    def _gap_axes(self) -> np.ndarray:
        spelled = [isinstance(measure, Spelling) for _, measure in self.measures]
        return np.cumsum(self.widths)[spelled] - 1

    def _lacked(self, queries: sparse.csr_array) -> np.ndarray:
        """Queries by columns: where there is no text."""
        lacked = np.zeros((queries.shape[0], len(self.weights)), bool)
        lacked[:, self.spelled] = queries[:, self._gap_axes].toarray() > 0
        return lacked

    def _joined(self, blocks: list[Any]) -> Any:
        scales = [np.sqrt(self.shares[column]) for column, _ in self.measures]
        blocks = [block * scale for block, scale in zip(blocks, scales, strict=True)]
        if self.dense:
            return np.hstack([b.toarray() if sparse.issparse(b) else b for b in blocks])
        return sparse.hstack([sparse.csr_array(block) for block in blocks], "csr")


def _inputs(
    columns: Mapping[str, Column], schema: Schema, names: Iterable[str]
) -> Iterator[tuple[int, Any, Any]]:
    """For each measure in turn: its position among `names`, its class, and the cells it reads."""
    fields = {field.name: field for field in schema.used}
    for position, name in enumerate(names):
        field, column = fields[name], columns[name]
        if isinstance(field, SpelledField):
            yield position, Spelling, column
            continue
        block = field.encode(column, *(columns[partner] for partner in field.partners))
        block, start = block.reshape(len(column), field.width), 0
        for role, run in groupby(field.roles):
            stop = start + len(list(run))
            yield position, LevelAxes if role == "category" else Amounts, block[:, start:stop]
            start = stop


@dataclass(frozen=True, eq=False)
class ModelMetric:
    """The distance by which a classifier or a regressor finds its voters."""

    stored: StoredRows
    names: list[str]  # of all the columns that it was given, where some may be unused

    @cached_property
    def columns(self) -> list[str]:
        return list(self.stored.decode(np.zeros(1, int)))

    @property
    def close(self) -> np.ndarray:
        return np.full(len(self.columns), _CLOSE)

    def compared(self, table: Table) -> dict[str, Column]:
        if self.stored.required_names and table.named:
            return {name: table.column(name) for name in self.columns}
        by_position = zip(self.names or self.columns, table.columns, strict=True)
        return {name: column for name, column in by_position if name in self.columns}

    def points(self, table: Table) -> Any:
        return self.stored.encode(table)

    def column_distances(self, queries: Any, rows: Any) -> np.ndarray:
        usual = np.where(self._usual > 0, self._usual, np.nan)
        return (self._terms(queries, rows) / usual) ** (1 / (self.stored.index.metric.power or 1))

    @cached_property
    def _usual(self) -> np.ndarray:
        rows = self.stored.index.rows
        first, second = np.random.default_rng(0).integers(rows.shape[0], size=(2, _USUAL_PAIRS))
        return self._terms(rows[first], rows[second]).mean(axis=0)

    def _terms(self, queries: Any, rows: Any) -> np.ndarray:
        """What each column adds to the metric's sum; nothing if it is no sum over columns."""
        metric, terms = self.stored.index.metric, np.zeros((rows.shape[0], len(self.columns)))
        if sparse.issparse(rows):
            return terms
        parts = column_shares(metric, np.array(queries, float), np.array(rows, float)[:, None])
        if parts is None:
            return terms
        parts = np.nan_to_num(parts[:, 0], posinf=0)
        parts *= parts.sum(axis=1, keepdims=True) ** ((metric.power or 1) - 1)
        return parts if self.stored.axis_shares is None else parts @ self.stored.axis_shares
