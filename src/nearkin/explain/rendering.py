"""Lay worded answers out for a terminal or a page."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from rich.cells import cell_len
from rich.text import Text

from nearkin.core.display import cell, counted, figure, percent, printable, text_table
from nearkin.explain.wording import Cell, Sheet

_STYLES = {"near": "blue", "far": "bold yellow", "": ""}


def for_terminal(sheets: list[Sheet], more: str, width: int) -> Iterator[Any]:
    """Rich's pieces. All are `Text`, so that nothing in a cell is read as markup."""
    for place, sheet in enumerate(sheets):
        yield Text("\n" * bool(place) + sheet.title, style="bold")
        yield Text(sheet.sum)
        for header, *lines in _blocks(sheet.grid, width):
            yield Text()
            rows = ([Text(x.text, _STYLES[x.mark]) for x in line] for line in lines)
            yield text_table([x.text for x in header], rows, range(1, len(header)))
        if sheet.hidden:
            yield Text(sheet.hidden, style="dim")
    if more:
        yield Text("\n" + more, style="dim")


def _blocks(grid: list[list[Cell]], width: int) -> Iterator[list[list[Cell]]]:
    """Split the neighbours into runs that each fit `width` beside the names and the query."""
    names, query, *others = (
        max(cell_len(x.text) for x in part) + 2 for part in zip(*grid, strict=True)
    )
    count = max(1, (width - names - query) // max(others, default=1))
    for start in range(2, len(grid[0]), count):
        yield [line[:2] + line[start : start + count] for line in grid]


def filled(template: str, **values: Any) -> str:
    """One of the package's HTML templates, with every value escaped."""
    return _templates().get_template(template).render(values)


@cache
def _templates() -> Any:
    from jinja2 import Environment, PackageLoader, StrictUndefined  # slow, and seldom needed

    templates = Environment(
        loader=PackageLoader("nearkin", "."), autoescape=True, undefined=StrictUndefined
    )
    templates.trim_blocks = templates.lstrip_blocks = True
    templates.filters |= {f.__name__: f for f in (cell, counted, figure, percent, printable)}
    return templates
