"""`Matches`, which `AutoNeighbors.explain` returns: each query's nearest rows, column by column."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, Self

import numpy as np
import pandas as pd
from rich.text import Text

from nearkin.core.display import cell, counted, figure, printable, rendered, text_table
from nearkin.core.python_values import jsonable
from nearkin.explain.rows import ShownRows, unique_names
from nearkin.similar.metrics import TfIdf
from nearkin.table import Field
from nearkin.table.frames import as_column
from nearkin.table.kinds.place import PlaceField, kilometres
from nearkin.table.kinds.vector import VectorField
from nearkin.table.words.terms import words_in

_MOST_WORDS = 4

Cells = Mapping[str, list[Any]]

EQUAL = 1e-7  # a column's distance below this is rounding
_VERDICTS = ("agree", "close", "differ")
_SHOWN_QUERIES, _SHOWN_CELLS, _SHOWN_NAMES = 5, 6, 12
_QUERY_WIDTH, _CELL_WIDTH = 240, 60


@dataclass(frozen=True, eq=False)
class SpecialColumns:
    """The compared columns that are not shown as plain values.

    A place is shown by its distance in kilometres, a vector by its distance, and a long text with
    the words that it shares with the query.
    """

    places: list[PlaceField]
    vectors: list[str]
    long_texts: dict[str, TfIdf]

    @classmethod
    def of(cls, fields: Iterable[Field], text_encoders: Mapping[str, TfIdf] | None = None) -> Self:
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
            return place.encode(*(as_column(pd.Series(cells[n], dtype=object), n) for n in names))

        return {p.name: kilometres(block(p, queries), block(p, rows)) for p in self.places}

    def shared_words(
        self, query: Mapping[str, Any], row: Mapping[str, Any]
    ) -> dict[str, list[str]]:
        """For each column of long text, the rarest words of the row that the query has too."""
        shared = {}
        for name, encoder in self.long_texts.items():
            words = list({w.casefold(): w for w in words_in(str(row[name] or ""))}.values())
            weights = encoder.weights([str(query[name] or ""), *words])
            products = (weights[1:] @ weights[[0]].T).toarray().ravel()
            ranked = np.argsort(-products, kind="stable")[:_MOST_WORDS]
            shared[name] = [words[at] for at in ranked if products[at]]
        return shared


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
        count, k = self._distances.shape
        queries, rows = self._queries.repeated(k), self._rows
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
            named.append((verdict, [", ".join(compress(self.columns, c)) for c in chosen.tolist()]))
        ways = self._special.kilometres(queries.cells, rows.cells)
        named += [("km" if len(ways) == 1 else f"km_{name}", way) for name, way in ways.items()]
        for name in rows.cells:
            if name not in self._special.vectors:
                named += [(f"query_{name}", queries.cells[name]), (name, rows.cells[name])]
        return frame_of(named)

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
            answer = self[query]
            name = "" if answer.id is None else f" ({answer.id})"
            yield Text("\n" * bool(query) + printable(f"Rows like row {answer.row}{name}"), "bold")
            cells = [f"{printable(n)}: {cell(v, self._width(n))}" for n, v in answer.values.items()]
            yield Text(joined(cells, " · ", 2 * _SHOWN_NAMES))
            yield Text()
            yield self._table(answer.neighbors)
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

    def _table(self, matches: list[Match]) -> Any:
        columns: dict[str, list[Any]] = {
            "row": [match.row for match in matches],
            "id": [cell(match.id, _CELL_WIDTH) if self.id_name else "" for match in matches],
            "distance": [f"{match.distance:.3f}" for match in matches],
            "agrees in": [Text(joined(m.agree, ", ", _SHOWN_NAMES)) for m in matches],
            "is close in": [self._cells(match, match.close) for match in matches],
            "differs in": [self._cells(match, match.differ) for match in matches],
        }
        columns = {name: cells for name, cells in columns.items() if any(map(str, cells))}
        header = [str(self.id_name) if name == "id" else name for name in columns]
        numbers = 0, list(columns).index("distance")
        table = text_table(header, zip(*columns.values(), strict=True), numbers)
        table.leading = any("\n" in str(c) for cells in columns.values() for c in cells)
        return table

    def _cells(self, match: Match, names: Sequence[str]) -> Text:
        """A match's cells in some columns, one to a line."""
        lines = []
        for name in names:
            label, text = name, cell(match.values[name], _CELL_WIDTH)
            if name in match.kilometres:
                label = name if len(self._special.places) > 1 else "place"
                text = f"{figure(match.kilometres[name])} km away"
            elif name in self._special.vectors and match.values[name] is not None:
                text = f"distance {match.column_distances[name]:.2f}"
            elif match.words.get(name):
                text += f" (shares {', '.join(match.words[name])})"
            lines.append(f"{label}: {text}")
        return Text(joined(lines, "\n", _SHOWN_CELLS))

    def _width(self, name: str) -> int:
        return _CELL_WIDTH // 2 if name in self._special.vectors else _QUERY_WIDTH


def frame_of(columns: Sequence[tuple[str, Any]]) -> pd.DataFrame:
    """A frame of named columns. A name that is taken gets a trailing underscore."""
    names, values = zip(*columns, strict=True)
    return pd.DataFrame(dict(zip(unique_names(names), values, strict=True)))


def joined(texts: Sequence[str], between: str, most: int) -> str:
    """The first few of `texts`, made safe to show, and how many more there are."""
    rest = [f"and {len(texts) - most:,} more"] if len(texts) > most + 1 else texts[most:]
    return between.join(map(printable, [*texts[:most], *rest]))
