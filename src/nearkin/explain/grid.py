"""The grid that shows a query beside its neighbours, for explanations and for similar rows.

It has a column for the query and one for each neighbour, and a line for each column of the table::

                this row      row 9     row 10
    distance                  0.632      0.652
    island     Torgersen  Torgersen     Biscoe

A grid holds finished text, made safe to show, so that a terminal and a page show the same thing.
The `rows` given to these functions are neighbours with a `row`, an `id` and shared `words`.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from rich.cells import cell_len
from rich.text import Text

from nearkin.core.display import cell, counted, printable, text_table

WIDEST_CELL = 28
_MOST_COLUMNS = 20
_TOO_FEW_TO_POOL = 2
_STYLES = {"near": "blue", "far": "bold yellow"}


class Cell(NamedTuple):
    """A cell of the grid: a neighbour's value, and the adjustment for it."""

    text: str
    amount: str = ""
    mark: str = ""  # "near" or "far"


class Line(NamedTuple):
    """A line of the grid: a name, the query's cell, and a cell for each neighbour."""

    name: str
    query: str
    cells: list[Cell]
    strong: bool = False


def line(name: str, values: Iterable[Any], query: Any = "") -> Line:
    """The line with these values, each cut to the width of a cell."""
    cells = [Cell(cell(value, WIDEST_CELL)) for value in values]
    return Line(printable(name, WIDEST_CELL), cell(query, WIDEST_CELL), cells)


def header_lines(
    rows: Sequence[Any], id_name: str | None, query_id: Any, numbered: bool = False
) -> list[Line]:
    """The first lines: each row's position and identifier. `numbered` counts them, for a map."""
    titles = (f"{n} · " * numbered + f"row {row.row}" for n, row in enumerate(rows, 1))
    lines = [line("", titles, "this row")]
    if id_name:
        lines.append(line(id_name, (row.id for row in rows), "" if query_id is None else query_id))
    return lines


def shared_words_line(column: str, rows: Sequence[Any]) -> list[Line]:
    """The line under a column of text, if any row has words in common with the query."""
    shared = [", ".join(row.words.get(column, ())) for row in rows]
    return [line("  words in common", shared)] if any(shared) else []


def shown_and_pooled(names: Iterable[str], most: int) -> tuple[list[str], list[str]]:
    """The first columns, which get a line each, and the rest, which share one."""
    names = list(names)
    count = most if len(names) > most + _TOO_FEW_TO_POOL else len(names)
    return names[:count], names[count:]


def telling_columns(importance: Mapping[str, float]) -> tuple[list[str], str]:
    """The columns to show, and a sentence on any others. A narrow table has all, in its order."""
    ranked = sorted(importance, key=lambda name: -importance[name])
    shown, hidden = shown_and_pooled(ranked, _MOST_COLUMNS)
    if not hidden:
        return list(importance), ""
    return shown, f"Not shown: {counted(len(hidden), 'less telling column')}."


def grid_for_terminal(lines: list[Line], width: int) -> Iterator[Any]:
    """The grid as Rich's tables, each with as many neighbours as fit `width` beside the query."""
    names = [Text(line.name) for line in lines]
    query = [Text(line.query) for line in lines]
    others = [_column(cells) for cells in zip(*(line.cells for line in lines), strict=True)]
    runs = [[names, query, others[0]]]
    for column in others[1:]:
        if sum(_width(texts) + 2 for texts in [*runs[-1], column]) > width:
            runs.append([names, query])
        runs[-1].append(column)
    for place, run in enumerate(runs):
        header, *rows = zip(*run, strict=True)
        table = text_table([text.plain for text in header], rows, range(1, len(run)))
        for row, line in zip(table.rows, lines[1:], strict=True):
            row.style = "bold" if line.strong else None
        yield from [Text(), table] if place else [table]


def _column(cells: Sequence[Cell]) -> list[Text]:
    """One neighbour's cells. Its totals stand under its adjustments, right of its values."""
    room = max(len(x.amount) for x in cells)
    texts = [Text(x.text, _STYLES.get(x.mark, "")) for x in cells]
    for text, (_, amount, _) in zip(texts, cells, strict=True):
        if amount:
            text.append(f" {amount:>{room}}")
    return texts


def _width(texts: list[Text]) -> int:
    return max(cell_len(part) for text in texts for part in text.plain.split("\n"))
