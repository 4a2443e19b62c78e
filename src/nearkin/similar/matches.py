"""`Matches`, which `AutoNeighbors.explain` returns: each query's nearest rows, column by column."""

import json
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from rich.text import Text

from nearkin.core.display import cell, counted, figure, printable, rendered
from nearkin.core.python_values import jsonable
from nearkin.explain.grid import (
    WIDEST_CELL,
    Cell,
    Line,
    grid_for_terminal,
    header_lines,
    line,
    shared_words_line,
    telling_columns,
)
from nearkin.explain.rows import ShownRows, batch_of, frame_of
from nearkin.similar.encoders import TextEncoder
from nearkin.table import Field
from nearkin.table.frames import as_column
from nearkin.table.kinds.place import PlaceField, kilometres
from nearkin.table.kinds.vector import VectorField

_MOST_WORDS = 4

Cells = Mapping[str, Sequence[Any]]

EQUAL = 1e-7  # a column's distance below this is rounding
_VERDICTS = ("agree", "close", "differ")
_SHOWN_QUERIES = 5
_QUERY_WIDTH, _CELL_WIDTH, _WRAPPED_WIDTH = 240, 60, 20  # in characters
_LEGEND = "= marks a cell that agrees with this row's, and ≈ one that is close to it."


@dataclass(frozen=True, eq=False)
class SpecialColumns:
    """The compared columns that are not shown as plain values.

    A place is shown by its distance in kilometres, a vector by its distance, and a long text with
    the words that it shares with the query.
    """

    places: list[PlaceField]
    vectors: list[str]
    long_texts: dict[str, TextEncoder]

    @classmethod
    def of(
        cls, fields: Iterable[Field], text_encoders: Mapping[str, TextEncoder] | None = None
    ) -> Self:
        fields = list(fields)
        return cls(
            [field for field in fields if isinstance(field, PlaceField) and field.width],
            [field.name for field in fields if isinstance(field, VectorField) and field.used],
            {name: encoder for name, encoder in (text_encoders or {}).items() if encoder.by_words},
        )

    def kilometres(self, queries: Cells, rows: Cells) -> dict[str, np.ndarray]:
        """For each place, by its latitude's name, how far each query is from its row."""

        def block(place: PlaceField, cells: Cells) -> np.ndarray:
            names = place.name, *place.partners
            return place.encode(
                *(as_column(pd.Series(list(cells[n]), dtype=object), n) for n in names)
            )

        return {p.name: kilometres(block(p, queries), block(p, rows)) for p in self.places}

    def shared_words(
        self, query: Mapping[str, Any], row: Mapping[str, Any]
    ) -> dict[str, list[str]]:
        """For each column of long text, the rarest words of the row that the query has too."""
        return {
            name: encoder.shared_words(str(row[name] or ""), str(query[name] or ""))[:_MOST_WORDS]
            for name, encoder in self.long_texts.items()
        }


@dataclass(frozen=True)
class Match:
    """A row that is like a query.

    Attributes
    ----------
    row : int
        Its position in the table given to `fit`.
    id : str or None
    distance : float
        0 for an equal row, and about 1 for an unrelated one.
    values : dict
        Its cells in the compared columns.
    agree, close, differ : tuple of str
        The columns in which it equals the query, is close to it, and is not; the farthest first.
    column_distances : dict
        Each compared column's own distance, on the same scale.
    kilometres : dict
        For each place, under its latitude's name, the way along the globe.
    words : dict
        For each column of long text, the rarest words that it shares with the query.
    """

    row: int
    id: Any
    distance: float
    values: dict[str, Any]
    agree: tuple[str, ...]
    close: tuple[str, ...]
    differ: tuple[str, ...]
    column_distances: dict[str, float]
    kilometres: dict[str, float]
    words: dict[str, list[str]]


@dataclass(frozen=True)
class QueryMatches:
    """One query's `row`, `id` and `values`, and its `neighbors`: each a `Match`, nearest first."""

    row: int
    id: Any
    values: dict[str, Any]
    neighbors: list[Match]


@dataclass(frozen=True, eq=False, repr=False)
class Matches:
    """The nearest rows of each query. It prints as tables; index it to get a `QueryMatches`."""

    columns: list[str]
    id_name: str | None
    _queries: ShownRows
    _rows: ShownRows  # those of each query in turn
    _distances: np.ndarray
    _by_column: np.ndarray  # queries by rows by columns
    _close: np.ndarray
    _special: SpecialColumns

    def __len__(self) -> int:
        return len(self._distances)

    def __iter__(self) -> Iterator[QueryMatches]:
        return (self[query] for query in range(len(self)))

    def __getitem__(self, query: int) -> QueryMatches:
        query, queries = range(len(self))[query], self._queries
        values = queries.values(query)
        neighbors = [self._match(query, rank, values) for rank in range(self._distances.shape[1])]
        return QueryMatches(queries.numbers[query], queries.ids[query], values, neighbors)

    def to_frame(self) -> pd.DataFrame:
        """A pandas frame with one line per query and neighbour.

        Its columns are `query`, `query_id`, `rank`, `row`, `id`, `distance`, `agree`, `close`,
        `differ` and each place's `km`; then each compared column but vectors, the query's cell
        before the row's. A name that is taken gets a trailing underscore.
        """
        return frame_of(self._named_columns())

    def to_batch(self) -> dict[str, Any]:
        """The columns of `to_frame`, for writing to a file."""
        return batch_of(self._named_columns())

    def _named_columns(self) -> list[tuple[str, Any]]:
        count, k = self._distances.shape
        listed = {n: c for n, c in self._queries.cells.items() if n not in self._special.vectors}
        queries, rows = self._queries._replace(cells=listed).repeated(k), self._rows
        ids = self.id_name is not None
        named: list[tuple[str, Any]] = [
            ("query", queries.numbers),
            *[("query_id", queries.ids)] * ids,
            ("rank", np.tile(np.arange(1, k + 1), count)),
            ("row", rows.numbers),
            *[("id", rows.ids)] * ids,
            ("distance", self._distances.ravel()),
        ]
        sorted_out = self._verdicts(self._by_column.reshape(-1, len(self.columns)))
        for verdict, chosen in zip(_VERDICTS, sorted_out, strict=True):
            named.append((verdict, _names(self.columns, chosen)))
        ways = self._special.kilometres(queries.cells, rows.cells)
        named += [("km" if len(ways) == 1 else f"km_{name}", way) for name, way in ways.items()]
        for name in listed:
            named += [(f"query_{name}", queries.cells[name]), (name, rows.cells[name])]
        return named

    def to_dict(self) -> dict[str, Any]:
        """Everything, as the lists, dicts, text and numbers that JSON can hold."""
        answers = [{**vars(a), "neighbors": [vars(m) for m in a.neighbors]} for a in self]
        return jsonable({"columns": self.columns, "id_name": self.id_name, "answers": answers})

    def to_json(self, indent: int | None = None) -> str:
        """`to_dict` as JSON text."""
        return json.dumps(self.to_dict(), indent=indent)

    def __repr__(self) -> str:
        return rendered(self)

    def __rich_console__(self, console: Any, options: Any) -> Iterator[Any]:
        for query in range(min(len(self), _SHOWN_QUERIES)):
            yield from [Text()] * bool(query)
            yield from self._for_terminal(self[query], options.max_width)
        yield Text(_LEGEND, "dim")
        if len(self) > _SHOWN_QUERIES:
            more = counted(len(self) - _SHOWN_QUERIES, "more query", "more queries")
            yield Text(f"\n{more}: see to_frame().", "dim")

    def _verdicts(self, distances: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Masks of the columns that agree, that are close, and that differ."""
        close = (distances >= EQUAL) & (distances < self._close)
        return distances < EQUAL, close, distances >= self._close

    def _match(self, query: int, rank: int, asked: dict[str, Any]) -> Match:
        at, distances = query * self._distances.shape[1] + rank, self._by_column[query, rank]
        values, farthest = self._rows.values(at), np.argsort(-distances, kind="stable")
        agree, close, differ = (
            tuple(self.columns[column] for column in farthest if chosen[column])
            for chosen in self._verdicts(distances)
        )
        compared = {n: d for n, d in zip(self.columns, distances.tolist(), strict=True) if d == d}
        pair = ({name: [value] for name, value in row.items()} for row in (asked, values))
        ways = {n: way.item() for n, way in self._special.kilometres(*pair).items() if way == way}
        return Match(
            self._rows.numbers[at], self._rows.ids[at], float(self._distances[query, rank]), values,
            agree, close, differ, compared, ways, self._special.shared_words(asked, values),
        )  # fmt: skip

    def _for_terminal(self, query: QueryMatches, width: int) -> Iterator[Any]:
        """One query's title, the cells that are too long for the grid, and the grid."""
        name = "" if query.id is None else f" ({query.id})"
        yield Text(printable(f"Rows like row {query.row}{name}"), "bold")
        for column, value in query.values.items():
            if isinstance(value, str) and len(value) > _CELL_WIDTH:
                yield Text(f"{printable(column)}: {cell(value, _QUERY_WIDTH)}")
        matches = query.neighbors
        grid = header_lines(matches, self.id_name, query.id)
        grid.append(line("distance", (f"{match.distance:.3f}" for match in matches)))
        apart = {n: sum(m.column_distances.get(n, 0) for m in matches) for n in self.columns}
        shown, closing = telling_columns(apart)
        for column in shown:
            grid += [self._line(query, column), *shared_words_line(column, matches)]
        yield from grid_for_terminal(grid, width)
        if closing:
            yield Text(closing)

    def _line(self, query: QueryMatches, column: str) -> Line:
        """A column's line of the grid. A place has one line for both its columns."""
        partners = {place.name: place.partners for place in self._special.places}
        names = [column, *partners.get(column, ())]
        width = _WRAPPED_WIDTH if column in self._special.vectors else _CELL_WIDTH
        own = ", ".join(cell(query.values[name], width) for name in names)
        cells = [self._cell(match, column) for match in query.neighbors]
        return Line(printable(", ".join(names), WIDEST_CELL), _wrapped(own), cells)

    def _cell(self, match: Match, column: str) -> Cell:
        if column in match.agree:
            return Cell("=", mark="near")
        if column in match.kilometres:
            text = f"{figure(match.kilometres[column])} km away"
        elif column in self._special.vectors and match.values[column] is not None:
            text = f"distance {match.column_distances[column]:.2f}"
        else:
            text = cell(match.values[column], _CELL_WIDTH)
        if column in match.close:
            return Cell(_wrapped(f"≈ {text}"), mark="near")
        return Cell(_wrapped(text))


def _names(columns: list[str], chosen: np.ndarray) -> pa.Array:
    """For each line of a mask, the names of the chosen columns, with commas."""
    starts = np.append(0, chosen.sum(axis=1).cumsum()).astype(np.int32)
    lists = pa.ListArray.from_arrays(starts, pa.array(columns).take(chosen.nonzero()[1]))
    return pc.binary_join(lists, ", ")


def _wrapped(text: str) -> str:
    """Text on several lines. Spelling is what is compared, so it is not cut short to fit."""
    return textwrap.fill(text, _WRAPPED_WIDTH)
