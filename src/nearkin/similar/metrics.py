"""The distance between rows: a table's own (`TableMetric`), or a fitted model's (`ModelMetric`).

Both turn a table into *points*, as an index takes them. A table's metric does so with an encoder
for each column, which gives coordinates in which two unrelated cells are about 1 apart.

A table's metric is the default distance of `nearkin.distance`, with squared differences. It is laid
out as Euclidean coordinates, so that sparse text can stand beside the other columns. Such
coordinates cannot leave a gap out, so here a gap is a value of its own, with its own axis.

Both metrics also have `column_distances`, with a line for each pair of rows. There 1 is the usual
distance between unrelated rows, less than `close` is close, and NaN is not compared.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any, Self

import numpy as np
from scipy import sparse

from nearkin.core.codec import require
from nearkin.distance import TAILS, Scaling, Tails, compress_tails
from nearkin.explain.protocols import StoredRows
from nearkin.search import Index, LeaveOut
from nearkin.search.shares import column_shares
from nearkin.similar.columns import SpelledField
from nearkin.table import Column, Schema, Table
from nearkin.table.kinds.free_text import distinct_texts
from nearkin.table.words.terms import Found, Letters, count_terms
from nearkin.table.words.tfidf import TfIdf

_HALF = np.sqrt(0.5)  # two coordinates of this size at right angles are 1 apart

_CLOSE, _CLOSE_SPELLING = 0.35, 0.7  # half a standard deviation; half the spelling in common
_MOST_EMPTY_AXES = 128  # in the average row; with more, the rows are searched as sparse ones
_ROUNDING = 1e-12
_USUAL_PAIRS = 1000  # random pairs of rows, which show how far apart each column usually is


@dataclass(frozen=True)
class Constants:
    """The constants that the distance depends on. A model saves its own copy in its file."""

    tails: Tails
    spelled_up_to: int  # characters in the average cell; longer cells are compared by their words
    spare_terms: int  # coordinates that the terms which no training cell has are hashed to

    def check(self) -> None:
        """Refuse a saved constant that is not positive, or is so large as to fill the memory."""
        require(0 < self.spelled_up_to < 2**20 and 0 < self.spare_terms < 2**20)


# Z-scores are hardly ever clipped, because only equal cells may be 0 apart and said to agree.
CONSTANTS = Constants(
    replace(TAILS, linear_up_to=2.0, farthest=1e100), spelled_up_to=100, spare_terms=4096
)


@dataclass(frozen=True, eq=False)
class ScaledNumbers:
    """The encoder of a number or a date, or of a vector or a place, whose parts scale together.

    It takes robust z-scores. A single number's tails are then compressed; a block keeps its shape.
    """

    scaling: Scaling

    @classmethod
    def learn(cls, block: np.ndarray, constants: Constants) -> Self:
        """The encoder on the scale of these cells."""
        one_block = np.zeros(block.shape[1], np.int64)
        return cls(Scaling.fit(block, constants.tails).pooled(one_block, squared=True))

    def coordinates(self, block: np.ndarray) -> np.ndarray:
        """The z-scores, and a last axis that marks a gap. On the others, a gap is at the centre."""
        scores = self.scaling.z_scores(block)
        if block.shape[1] == 1:
            scores = compress_tails(scores, self.scaling.tails)
        return _HALF * np.column_stack([np.nan_to_num(scores), np.isnan(block[:, 0])])


@dataclass(frozen=True)
class OneHot:
    """The encoder of a category: an axis for each level, one for unseen levels, one for a gap."""

    count: int

    @classmethod
    def learn(cls, block: np.ndarray, constants: Constants) -> Self:
        """The encoder of the levels among these codes."""
        return cls(int(np.nanmax(block, initial=-1)) + 1)

    def coordinates(self, block: np.ndarray) -> sparse.csr_array:
        """A line for each cell, with one entry, on the axis of its level."""
        axes = np.nan_to_num(block[:, 0].clip(max=self.count), nan=self.count + 1).astype(np.int64)
        lines = np.full(len(axes), _HALF), axes, np.arange(len(axes) + 1)
        return sparse.csr_array(lines, (len(axes), self.count + 2))


@dataclass(frozen=True, eq=False)
class TextEncoder:
    """The encoder of text: TF-IDF, scaled so that a squared distance is 1 less the cosine.

    A gap has the last axis.
    """

    by_words: bool  # or else by runs of three characters, of which a typo spoils only a few
    tfidf: TfIdf

    @classmethod
    def learn(cls, column: Column, constants: Constants) -> Self:
        texts = distinct_texts(column)[0]
        by_words = sum(map(len, texts)) > constants.spelled_up_to * len(texts)
        terms = count_terms(texts, _words if by_words else _trigrams)
        tfidf = TfIdf.learn(terms, np.ones(len(texts)), spare_axes=constants.spare_terms)
        return cls(by_words, tfidf)

    def coordinates(self, column: Column) -> sparse.csr_array:
        texts, positions = distinct_texts(column)
        terms = count_terms([*texts, ""], _words if self.by_words else _trigrams)
        vectors = self.tfidf.transform(terms)
        gaps = sparse.csr_array((np.diff(vectors.indptr) == 0)[:, None])
        return (_HALF * sparse.hstack([vectors, gaps], "csr"))[positions]

    def shared_words(self, text: str, other: str) -> list[str]:
        """The words of `text` that `other` has too, the rarest first. It is for long texts."""
        return self.tfidf.shared_words(text, other, _words)


def _words(letters: Letters) -> list[Found]:
    return [letters.words]


def _trigrams(letters: Letters) -> list[Found]:
    joined = letters.run_together()
    return [joined.runs(3), joined.ends]


Encoder = ScaledNumbers | OneHot | TextEncoder


@dataclass(frozen=True, eq=False)
class TableMetric:
    """A table's own metric: the weighted root mean square of the columns' distances.

    A column of text that the query lacks is left out of that mean.
    """

    schema: Schema
    weights: dict[str, float]
    encoders: list[tuple[int, Encoder]]  # each with its position in `columns`
    widths: list[int]  # how many axes each encoder gives
    dense: bool  # whether the points are an array, or else a sparse matrix

    @classmethod
    def learn(
        cls,
        columns: Mapping[str, Column],
        schema: Schema,
        weights: dict[str, float],
        constants: Constants,
    ) -> tuple[Self, Any]:
        """The metric of a table's compared `columns`, and its points."""
        encoders, blocks = [], []
        for column, kind, cells in _inputs(columns, schema, weights):
            encoders.append((column, kind.learn(cells, constants)))
            blocks.append(encoders[-1][1].coordinates(cells))
        widths = [block.shape[1] for block in blocks]
        empty = sum(block.shape[1] - block.size / block.shape[0] for block in blocks)
        metric = cls(schema, weights, encoders, widths, empty <= _MOST_EMPTY_AXES)
        return metric, metric._joined(blocks)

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
        columns = self.compared(table)
        inputs = zip(self.encoders, _inputs(columns, self.schema, self.weights), strict=True)
        return self._joined([encoder.coordinates(cells) for (_, encoder), (*_, cells) in inputs])

    def nearest(
        self, index: Index, queries: Any, k: int, leave_out: LeaveOut | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each query's k nearest rows, as distances and positions, ignoring text that it lacks."""
        if self.dense or not (missing := self._missing_text(queries)).any():
            return index.nearest(queries, k, leave_out)
        # With no coordinate at all in a column of text, a query is equally far from every row.
        kept = np.isin(np.arange(queries.shape[1]), self._gap_axes, invert=True)
        distances, rows = index.nearest(sparse.csr_array(queries * kept), k, leave_out)
        lost = (missing @ self.shares)[:, None]
        squares = distances**2 - lost / 2
        squares[squares < _ROUNDING * lost] = 0
        blank = missing.all(axis=1, keepdims=True)
        return np.sqrt(np.where(blank, 1, squares / np.where(blank, 1, 1 - lost))), rows

    def column_distances(self, queries: Any, rows: Any) -> np.ndarray:
        """Pairs by columns: each column's own distance between two paired points."""
        owners = np.repeat([column for column, _ in self.encoders], self.widths)
        lines = 1 / self.shares[owners], owners, np.arange(len(owners) + 1)
        squares = (queries - rows) ** 2 @ sparse.csr_array(lines, (len(owners), len(self.weights)))
        if self.dense:
            return np.sqrt(squares)
        return np.where(self._missing_text(queries), np.nan, np.sqrt(squares.toarray()))

    @cached_property
    def shares(self) -> np.ndarray:
        """Each column's share of the squared distance."""
        return np.array(list(self.weights.values()))

    @cached_property
    def spelled(self) -> np.ndarray:
        """Which of the columns are text."""
        return np.isin(self.columns, list(self.text_encoders))

    @cached_property
    def _gap_axes(self) -> np.ndarray:
        """For each column of text, the axis that marks a gap."""
        spelled = [isinstance(encoder, TextEncoder) for _, encoder in self.encoders]
        return np.cumsum(self.widths)[spelled] - 1

    def _missing_text(self, queries: sparse.csr_array) -> np.ndarray:
        """Queries by columns: where there is no text."""
        missing = np.zeros((queries.shape[0], len(self.weights)), bool)
        missing[:, self.spelled] = queries[:, self._gap_axes].toarray() > 0
        return missing

    def _joined(self, blocks: list[Any]) -> Any:
        """The encoders' coordinates side by side, each scaled by its column's share."""
        scales = [np.sqrt(self.shares[column]) for column, _ in self.encoders]
        blocks = [block * scale for block, scale in zip(blocks, scales, strict=True)]
        if self.dense:
            return np.hstack([b.toarray() if sparse.issparse(b) else b for b in blocks])
        return sparse.hstack([sparse.csr_array(block) for block in blocks], "csr")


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

    def column_distances(self, queries: Any, rows: Any) -> np.ndarray:
        """Pairs by columns: each column's part of the distance, over its usual part."""
        usual = np.where(self._usual > 0, self._usual, np.nan)
        return (self._terms(queries, rows) / usual) ** (1 / (self.stored.index.metric.power or 1))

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
