"""All that the command line prints: results to standard output, and notes to standard error.

What is a warning in Python is a note here. A user's text is never read as markup.
"""

import json
import sys
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.text import Text

from nearkin.core.display import printable
from nearkin.core.errors import InputError, NearkinWarning

_PIPED_WIDTH = 120

# The library's errors and warnings name a remedy by a key, since only this package knows the flags.
REMEDIES = {
    "dates": "Say which with --dates day-first or --dates month-first.",
    "decimal": "Say which with --decimal point or --decimal comma.",
    "device": "--device cpu gives the same answers.",
    "encoding": "--encoding names the file's encoding.",
    "header": "If the file has no row of column names, give --no-header.",
    "kind": "--kind COLUMN=KIND gives a column's kind.",
    "leak": "If not, leave it out with --ignore.",
    "missing": "--missing VALUE reads a value as a gap.",
    "pair": "--pair LEFT=RIGHT does that.",
    "relearn": "nearkin update --relearn learns again.",
    "rows": "Here those are fit --id COLUMN, and update --forget-row NUMBER.",
    "sep": "--sep names the separator.",
    "sheet": "--sheet picks a sheet, by name or by number from 1.",
    "task": "--task chooses classification or regression.",
}


def note(*messages: str) -> None:
    """Print each message as a line on standard error."""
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


def check_one_prints(out: str | None, as_json: bool) -> None:
    """Refuse, before any long work, the options under which `present` would print twice."""
    if as_json and out == "-":
        raise InputError("--json and --out - would both print. Give --out a file.")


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


def with_remedy(problem: Exception | str) -> str:
    """The message of an error or a warning, followed by the sentence for its remedy."""
    key = getattr(problem, "remedy", None)  # other libraries' warnings have none
    return f"{problem} {REMEDIES[key]}" if key in REMEDIES else str(problem)


@contextmanager
def warnings_as_notes() -> Iterator[None]:
    """Show each warning once, although a table is read in batches and a model fitted in folds."""
    shown: set[str] = set()

    def show_once(message: Warning | str, *_: object) -> None:
        if (text := with_remedy(message)) not in shown:
            shown.add(text)
            note(f"Note: {text}")

    with warnings.catch_warnings(action="always", category=NearkinWarning):
        warnings.showwarning = show_once  # type: ignore[assignment]
        yield


@contextmanager
def withholding(remedies: Collection[str]) -> Iterator[None]:
    """Show no warning that has one of these remedies."""
    show = warnings.showwarning

    def show_others(message: Warning | str, *rest: Any) -> None:
        if getattr(message, "remedy", None) not in remedies:
            show(message, *rest)

    with warnings.catch_warnings():
        warnings.showwarning = show_others  # type: ignore[assignment]
        yield
