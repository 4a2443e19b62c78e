"""`Links`, which `AutoNeighbors.link` returns: the rows of two tables that are one thing."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from rich.text import Text

from nearkin.core.display import cell, counted, printable, rendered, text_table
from nearkin.core.errors import InputError
from nearkin.core.python_values import jsonable
from nearkin.explain.rows import ShownRows, frame_of
from nearkin.similar.catalog import shown_rows
from nearkin.table import Table
from nearkin.table.names import is_named_like_a_key
from nearkin.table.text import listed

_SHOWN_SUREST, _SHOWN_DOUBTFUL, _SHOWN_CELLS, _CELL_WIDTH = 3, 5, 4, 60


class Side(NamedTuple):
    """One of two tables to be linked."""

    table: Table
    id_name: str | None
    compared: list[str]  # in the same order for both tables

    @classmethod
    def of(cls, table: Table, id_name: str | None, compared: list[str]) -> "Side":
        """Its rows are named by that column, or by one named like a key, if it is not compared."""
        names = [id_name and table.find(id_name), *filter(is_named_like_a_key, table.names)]
        return cls(table, next((n for n in names if n and n not in compared), None), compared)

    def shown(self, rows: np.ndarray) -> ShownRows:
        """Some rows, with all their cells but the identifier."""
        columns = {c.name: c for c in self.table.columns if c.name != self.id_name}
        return shown_rows(columns, self.table.column(self.id_name) if self.id_name else None, rows)


def paired_columns(
    queries: Table, fitted: Table, telling: Sequence[str], given: Any
) -> dict[str, str]:
    """For each compared column of the fitted table, its partner: a `given` one, or its namesake."""
    if not isinstance(given, Mapping | None):
        raise InputError("columns must map X's columns to fitted ones, as in {'title': 'name'}.")
    asked = {
        fitted.column(str(theirs)).name: queries.column(str(own)).name
        for own, theirs in (given or {}).items()
    }
    if len(asked) < len(given or {}):
        raise InputError("Two columns are paired with the same one.")
    namesakes = {name: queries.find(name) for name in telling}
    paired = {name: own for name, own in namesakes.items() if own and own not in asked.values()}
    if not paired | asked:
        raise InputError(
            f"The tables share no column to compare: one has {listed(queries.names)}, and the "
            f"other {listed(fitted.names)}. Pair those that hold the same.",
            remedy="pair",
        )
    return paired | asked


@dataclass(frozen=True, eq=False, repr=False)
class Links:
    """The pairs of a query and a fitted row that are likely one thing. It prints as a table.

    Attributes
    ----------
    queries, rows : ndarray
        Each pair's positions in the two tables, by query and then the likeliest first.
    probabilities : ndarray
    """

    queries: np.ndarray
    rows: np.ndarray
    probabilities: np.ndarray
    _voices: np.ndarray  # pairs by compared columns: 1 for the pair, -1 against it, or 0
    _asked: Side
    _fitted: Side

    def __len__(self) -> int:
        return len(self.queries)

    @property
    def unmatched_queries(self) -> np.ndarray:
        """The positions of the queries that have no partner."""
        return np.setdiff1d(np.arange(len(self._asked.table)), self.queries)

    @property
    def unmatched_rows(self) -> np.ndarray:
        """The positions of the fitted rows that have no partner."""
        return np.setdiff1d(np.arange(len(self._fitted.table)), self.rows)

    def to_frame(self, unmatched: bool = False) -> pd.DataFrame:
        """A pandas frame with one line per pair, and if asked one for each `unmatched` query.

        Its columns are `query`, `query_id`, `row`, `id`, `probability`, and the names of the
        columns `for` and `against`; then all the query's cells as `query_NAME`, and all the row's.
        """
        queries = np.append(self.queries, self.unmatched_queries if unmatched else self.queries[:0])
        asked, fitted = self._asked.shown(queries), self._fitted.shown(self.rows)

        def padded(values: Sequence[Any]) -> pd.Series:
            alone = len(queries) - len(self)
            return pd.Series([*values, *[None] * alone], dtype=object if alone else None)

        frame = frame_of(
            [
                ("query", queries),
                *[("query_id", asked.ids)] * bool(self._asked.id_name),
                ("row", padded(fitted.numbers).astype("Int64" if unmatched else int)),
                *[("id", padded(fitted.ids))] * bool(self._fitted.id_name),
                ("probability", padded(self.probabilities.tolist()).astype(float)),
                ("for", padded([", ".join(names) for names in self._columns(1)])),
                ("against", padded([", ".join(names) for names in self._columns(-1)])),
                *((f"query_{name}", cells) for name, cells in asked.cells.items()),
                *((name, padded(cells)) for name, cells in fitted.cells.items()),
            ]
        )
        return frame.sort_values("query", kind="stable", ignore_index=True)

    def to_dict(self) -> dict[str, Any]:
        """The pairs and the unmatched, as the lists, dicts, text and numbers that JSON can hold."""
        asked, fitted = self._asked.shown(self.queries), self._fitted.shown(self.rows)
        pairs = [
            {"query": asked.numbers[at], "query_id": asked.ids[at]}
            | {"row": fitted.numbers[at], "id": fitted.ids[at]}
            | {"probability": self.probabilities[at], "for": in_favour, "against": against}
            | {"query_values": asked.values(at), "values": fitted.values(at)}
            for at, (in_favour, against) in enumerate(
                zip(self._columns(1), self._columns(-1), strict=True)
            )
        ]
        unmatched = {"queries": self.unmatched_queries, "rows": self.unmatched_rows}
        return jsonable(
            {"pairs": pairs} | {f"unmatched_{n}": x.tolist() for n, x in unmatched.items()}
        )

    def __repr__(self) -> str:
        return rendered(self)

    def __rich_console__(self, console: Any, options: Any) -> Iterator[Any]:
        yield Text(printable(f"Compared {listed(self._asked.compared)}."))
        queries = counted(len(self._asked.table), "query", "queries")
        yield Text(
            f"{counted(len(self), 'likely pair')}. Without a partner: "
            f"{len(self.unmatched_queries):,} of {queries}, and "
            f"{len(self.unmatched_rows):,} of {counted(len(self._fitted.table), 'row')}.",
            "bold",
        )
        order = np.argsort(-self.probabilities, kind="stable")
        shown = np.append(order[:_SHOWN_SUREST], order[_SHOWN_SUREST:][-_SHOWN_DOUBTFUL:])
        if len(shown) < len(self):
            yield Text(f"Here are the {_SHOWN_SUREST} surest and the {_SHOWN_DOUBTFUL} least sure.")
        if len(shown):
            yield Text()
            yield text_table(["probability", "", "cells", "against"], self._lines(shown), [0])

    def _lines(self, shown: np.ndarray) -> Iterator[list[Any]]:
        """For each pair, a line for its query and one for its row."""
        asked, fitted = self._asked.shown(self.queries[shown]), self._fitted.shown(self.rows[shown])

        def cells(side: Side, rows: ShownRows, at: int) -> Text:
            values = rows.values(at)
            own = [values[name] for name in side.compared if values[name] is not None]
            return Text(" · ".join(cell(value, _CELL_WIDTH) for value in own[:_SHOWN_CELLS]))

        for at, (pair, against) in enumerate(zip(shown, self._columns(-1, shown), strict=True)):
            query, row = f"query {asked.numbers[at]}", f"row {fitted.numbers[at]}"
            chance = f"{self.probabilities[pair]:.2f}"
            yield [chance, query, cells(self._asked, asked, at), ", ".join(against)]
            yield ["", row, cells(self._fitted, fitted, at), ""]

    def _columns(self, voice: int, pairs: Any = slice(None)) -> list[list[str]]:
        """For each pair, the queries' names of the columns that speak that way."""
        chosen = (self._voices[pairs] == voice).tolist()
        return [list(compress(self._asked.compared, own)) for own in chosen]
