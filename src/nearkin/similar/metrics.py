"""The distance between rows: a table's own (`TableMetric`), or a fitted model's (`ModelMetric`).

Both turn a table into *points*, as an index takes them.

A table's metric is the default distance of `nearkin.distance`, with squared differences. It is laid
out as Euclidean coordinates, so that sparse text can stand beside the other columns. A gap has an
axis of its own. A query is searched without those axes, so that two gaps are no likeness.

Both metrics also have `column_distances`, with a line for each pair of rows. There 1 is the usual
distance between unrelated rows, less than `close` is close, and NaN is not compared.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any, Self

import numpy as np
from scipy import sparse

from nearkin.explain.protocols import StoredRows
from nearkin.search import Index, LeaveOut
from nearkin.search.shares import column_shares, paired_squares
from nearkin.similar.columns import SpelledField
from nearkin.similar.encoders import (
    Constants,
    Encoder,
    OneHot,
    PooledText,
    ScaledNumbers,
    TextEncoder,
)
from nearkin.table import Column, Schema, Table
from nearkin.table.kinds.vector import VectorField

_CLOSE, _CLOSE_SPELLING = 0.35, 0.7  # half a standard deviation; half the spelling in common
_MOST_EMPTY_AXES = 128  # in the average row; with more, the rows are searched as sparse ones
_ROUNDING = 1e-12
_USUAL_PAIRS = 1000  # random pairs of rows, which show how far apart each column usually is


@dataclass(frozen=True, eq=False)
class TableMetric:
    """A table's own metric: the weighted root mean square of the columns' distances.

    In a table of records, all the text of a row as one counts as a further, weighty column. Text
    that the query lacks is left out of the mean.
    """

    schema: Schema
    weights: dict[str, float]
    constants: Constants
    encoders: list[tuple[int, Encoder]]  # each with its position in `columns`
    pool: PooledText | None

    @classmethod
    def learn(
        cls,
        columns: Mapping[str, Column],
        schema: Schema,
        weights: dict[str, float],
        constants: Constants,
    ) -> Self:
        """The metric of a table's compared `columns`."""
        inputs = _inputs(columns, schema, weights)
        encoders = [(at, kind.learn(cells, constants)) for at, kind, cells in inputs]
        texts = _texts(columns, schema)
        pool = PooledText.learn(texts, constants) if constants.pooled_share else None
        return cls(schema, weights, constants, encoders, pool)

    @cached_property
    def widths(self) -> list[int]:
        """How many axes each encoder gives, and then the pool."""
        pooled = [self.pool.width] if self.pool else []
        return [encoder.width for _, encoder in self.encoders] + pooled

    @cached_property
    def dense(self) -> bool:
        """Whether the points are an array, or else a sparse matrix."""
        empty = (e.width - 1 for _, e in self.encoders if not isinstance(e, ScaledNumbers))
        return not self.pool and sum(empty) <= _MOST_EMPTY_AXES

    @property
    def columns(self) -> list[str]:
        """The names of the compared columns."""
        return list(self.weights)

    @property
    def text_encoders(self) -> dict[str, TextEncoder]:
        """The encoder of each column of text, under the column's name."""
        return {self.columns[at]: m for at, m in self.encoders if isinstance(m, TextEncoder)}

    @property
    def close(self) -> np.ndarray:
        """For each column, the distance below which two cells are close."""
        return np.where(self.spelled, _CLOSE_SPELLING, _CLOSE)

    def compared(self, table: Table) -> dict[str, Column]:
        """The table's column for each used field, under the field's name."""
        return {field.name: column for field, column in self.schema.paired(table)}

    def points(self, table: Table) -> Any:
        """A table's rows as the index takes them."""
        return self.points_of(self.compared(table))

    def points_of(self, columns: Mapping[str, Column]) -> Any:
        """The same from the `compared` columns."""
        inputs = zip(self.encoders, _inputs(columns, self.schema, self.weights), strict=True)
        blocks = [encoder.coordinates(cells) for (_, encoder), (*_, cells) in inputs]
        pooled = [self.pool.coordinates(_texts(columns, self.schema))] if self.pool else []
        return self._joined(blocks + pooled)

    def without_gaps(self, queries: Any) -> tuple[Any, np.ndarray]:
        """The queries as they are searched, and what their gaps add to each squared distance."""
        gaps = self._gaps(queries)
        if gaps.any():
            kept = np.isin(np.arange(queries.shape[1]), self._gap_axes, invert=True)
            queries = queries * kept if self.dense else sparse.csr_array(queries * kept)
        return queries, gaps.sum(axis=1)

    def nearest(
        self, index: Index, queries: Any, k: int, leave_out: LeaveOut | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each query's k nearest rows, as distances and positions, ignoring text that it lacks."""
        searched, unknown = self.without_gaps(queries)
        distances, rows = index.nearest(searched, k, leave_out)
        if not unknown.any():
            return distances, rows
        # With no coordinate at all in a column of text, a query is equally far from every row.
        lost = (self._missing(queries) * self._spelled_parts) @ self._shares
        squares, lost = distances**2 + (unknown - lost)[:, None], lost[:, None]
        squares[squares < _ROUNDING * lost] = 0
        blank = lost > 1 - _ROUNDING
        return np.sqrt(np.where(blank, 1, squares / np.where(blank, 1, 1 - lost))), rows

    def column_distances(
        self, queries: Any, asking: np.ndarray, rows: Any, found: np.ndarray
    ) -> np.ndarray:
        """Pairs by columns: each column's own distance between `queries[asking]`, `rows[found]`."""
        owners = np.repeat(self._owners, self.widths)
        squares = paired_squares(queries, asking, rows, found, owners, len(self._shares))
        distinct, places = np.unique(asking, return_inverse=True)
        distances = np.where(self._missing(queries[distinct])[places], np.nan, squares)
        return np.sqrt(distances / self._shares)[:, : len(self.weights)]

    @property
    def column_shares(self) -> dict[str, float]:
        """Each column's share of the squared distance. The columns of text share the pool's."""
        pooled = self.constants.pooled_share * self.spelled / max(1, self.spelled.sum())
        return dict(zip(self.columns, self._shares[: len(pooled)] + pooled, strict=True))

    @cached_property
    def spelled(self) -> np.ndarray:
        """Which of the columns are text."""
        return np.isin(self.columns, list(self.text_encoders))

    # The *parts* of the distance are the columns, and after them the pool if there is one.

    @cached_property
    def _shares(self) -> np.ndarray:
        pooled = self.constants.pooled_share
        return np.array([(1 - pooled) * w for w in self.weights.values()] + [pooled] * bool(pooled))

    @cached_property
    def _spelled_parts(self) -> np.ndarray:
        return np.append(self.spelled, True)[: len(self._shares)]

    @cached_property
    def _owners(self) -> np.ndarray:
        """The part that each block of axes belongs to."""
        return np.array([*(at for at, _ in self.encoders), len(self.weights)])[: len(self.widths)]

    @cached_property
    def _unlike_gaps(self) -> np.ndarray:
        """The blocks in which two gaps are no likeness."""
        return self._spelled_parts[self._owners] | (not self.constants.gaps_agree)

    @cached_property
    def _gap_axes(self) -> np.ndarray:
        return np.cumsum(self.widths)[self._unlike_gaps] - 1

    def _gaps(self, queries: Any) -> np.ndarray:
        """The squares of the queries' coordinates on the gaps' axes."""
        gaps = queries[:, self._gap_axes]
        return (gaps if self.dense else gaps.toarray()) ** 2

    def _missing(self, queries: Any) -> np.ndarray:
        """Queries by parts: where there is a gap."""
        missing = np.zeros((queries.shape[0], len(self._shares)), bool)
        missing[:, self._owners[self._unlike_gaps]] = self._gaps(queries) > 0
        return missing

    def _joined(self, blocks: list[Any]) -> Any:
        """The blocks of coordinates side by side, each scaled by its part's share."""
        for block, share in zip(blocks, self._shares[self._owners], strict=True):
            block *= np.sqrt(share)
        if self.dense:
            arrays = [b.toarray() if sparse.issparse(b) else b for b in blocks]
            return np.ascontiguousarray(np.hstack(arrays) if len(arrays) > 1 else arrays[0])
        return sparse.hstack([sparse.csr_array(block) for block in blocks], "csr")


def _texts(columns: Mapping[str, Column], schema: Schema) -> list[Column]:
    return [columns[field.name] for field in schema.used if isinstance(field, SpelledField)]


def _inputs(
    columns: Mapping[str, Column], schema: Schema, names: Iterable[str]
) -> Iterator[tuple[int, Any, Any]]:
    """For each encoder in turn: its position among `names`, its class, and the cells it reads."""
    fields = {field.name: field for field in schema.used}
    for position, name in enumerate(names):
        field, column = fields[name], columns[name]
        if isinstance(field, SpelledField):
            yield position, TextEncoder, column
            continue
        if isinstance(field, VectorField):
            yield position, ScaledNumbers, field.singles(column)
            continue
        block = field.encode(column, *(columns[partner] for partner in field.partners))
        block, start = block.reshape(len(column), field.width), 0
        for role, run in groupby(field.roles):
            stop = start + len(list(run))
            yield position, OneHot if role == "category" else ScaledNumbers, block[:, start:stop]
            start = stop


@dataclass(frozen=True, eq=False)
class ModelMetric:
    """The metric by which a fitted classifier or regressor finds its neighbours."""

    stored: StoredRows
    names: list[str]  # of all the columns that it was given, where some may be unused

    @cached_property
    def columns(self) -> list[str]:
        """The names of the compared columns."""
        return list(self.stored.decode(np.zeros(1, int)))

    @property
    def close(self) -> np.ndarray:
        """For each column, the distance below which two cells are close."""
        return np.full(len(self.columns), _CLOSE)

    def compared(self, table: Table) -> dict[str, Column]:
        """The table's column for each compared one, found by name or else by position."""
        if self.stored.required_names and table.named:
            return {name: table.column(name) for name in self.columns}
        by_position = zip(self.names or self.columns, table.columns, strict=True)
        return {name: column for name, column in by_position if name in self.columns}

    def points(self, table: Table) -> Any:
        """A table's rows as the model's index takes them."""
        return self.stored.encode(table)

    def column_distances(
        self, queries: Any, asking: np.ndarray, rows: Any, found: np.ndarray
    ) -> np.ndarray:
        """Pairs by columns: each column's part of the distance, over its usual part."""
        usual = np.where(self._usual > 0, self._usual, np.nan)
        terms = self._terms(queries[asking], rows[found])
        return (terms / usual) ** (1 / (self.stored.index.metric.power or 1))

    @cached_property
    def _usual(self) -> np.ndarray:
        """Each column's mean term between random rows."""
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
        return self.stored.by_column(parts)
