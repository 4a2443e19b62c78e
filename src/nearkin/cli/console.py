"""Results go to standard output and notes to standard error. Users' text is never markup."""

import json
import sys
from typing import Any

from rich.console import Console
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


def present(result: Any, out: str | None, as_json: bool) -> None:
    """Print a result or its JSON, and write its frame to `out`."""
    from nearkin.io.write import write_batches

    if out is not None:
        write_batches([dict(result.to_frame().items())], out)
    if as_json:
        show_json(result.to_dict())
    else:
        show(result, aside=out == "-")


def heading(text: str) -> Text:
    return Text(printable(text), style="bold")
