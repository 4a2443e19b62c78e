"""Results go to standard output and notes to standard error. Users' text is never markup."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from nearkin.core.display import printable

_PIPED_WIDTH = 120


def note(*messages: str) -> None:
    for message in messages:
        print(printable(message), file=sys.stderr)


def show(*parts: Any, aside: bool = False) -> None:
    """Print Rich renderables as they are, and strings as plain, unbroken lines.

    With `aside` they go to standard error, because a table has taken standard output.
    """
    file = sys.stderr if aside else sys.stdout
    console = Console(file=file, width=None if file.isatty() else _PIPED_WIDTH, highlight=False)
    for part in parts:
        plain = isinstance(part, str)
        console.print(Text(printable(part)) if plain else part, soft_wrap=plain)


def show_json(document: Any) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))


def heading(text: str) -> Text:
    return Text(printable(text), style="bold")


def table(header: Sequence[str], rows: Iterable[Sequence[object]], numbers: Sequence[int]) -> Table:
    """The columns at the places in `numbers` are set to the right."""
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for place, name in enumerate(header):
        justify: Any = "right" if place in numbers else "left"
        grid.add_column(Text(name), justify=justify, overflow="fold")
    for row in rows:
        grid.add_row(*(Text(printable(cell, 200)) for cell in row))
    return grid
