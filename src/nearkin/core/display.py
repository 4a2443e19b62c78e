"""Turn cells and figures into short text that is safe to show."""

import datetime as dt
import io
import math
import re
from collections.abc import Container, Iterable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.table import Table

# Controls (the escape character among them), line breaks, direction overrides, lone surrogates.
_UNPRINTABLE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
GAP = "–"
_WIDEST_CELL = 400


def printable(value: Any, width: int | None = None) -> str:
    """`value` as one line, with control characters spelled out, cut in the middle to `width`."""
    text = _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(value))
    if width is None or len(text) <= width:
        return text
    tail = width // 3  # names often differ only at the end
    return f"{text[: width - tail - 1]}…{text[len(text) - tail :]}"


def cell(value: Any, width: int | None = None) -> str:
    """A table's cell, close to how it was typed."""
    if value is None:
        return GAP
    if isinstance(value, float):
        return f"{value:.0f}" if 1e6 <= abs(value) < 1e15 else f"{value:.7g}"
    if isinstance(value, dt.datetime) and value.time() == dt.time():
        value = value.date()
    return printable(value, width)


def figure(value: float | None, digits: int = 3) -> str:
    """A computed number, with `digits` significant digits or all those before the point."""
    if value is None or math.isnan(value):
        return GAP
    if 10 ** (digits - 1) <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value + 0.0:.{digits}g}"


def aligned(values: Iterable[float], digits: int = 3) -> list[str]:
    """Numbers with the same decimals: enough to give the largest of them `digits` digits."""
    values = list(values)
    largest = max(map(abs, values), default=0)
    if not 1e-4 <= largest < 1e15:
        return [figure(value, digits) for value in values]
    most = max(0, digits - 1 - math.floor(math.log10(largest)))
    exact = (d for d in range(most) if all(round(x, d) == round(x, most) for x in values))
    decimals = next(exact, most)
    return [f"{value:,.{decimals}f}" for value in values]


def percent(share: float | None, decimals: int = 1) -> str:
    """A share of 1 as a percentage, which reads 0 or 100 only if it is."""
    if share is None or math.isnan(share):
        return GAP
    step = 10.0 ** (-2 - decimals)
    if 1e-12 < share <= step / 2:
        return f"<{step:.{decimals}%}"
    if 1e-12 < 1 - share <= step / 2:
        return f">{1 - step:.{decimals}%}"
    return f"{share:.{decimals}%}"


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """For example '1 row' or '1,200 rows'."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def text_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], numbers: Container[int] = ()
) -> "Table":
    """A table for a terminal, with the columns at the places in `numbers` set to the right.

    Nothing is read as markup. To style a cell, give it as Rich's `Text`.
    """
    from rich import box
    from rich.table import Table
    from rich.text import Text

    def literal(value: object) -> Text:
        return value if isinstance(value, Text) else Text(printable(value, _WIDEST_CELL))

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for place, name in enumerate(header):
        if place in numbers:
            table.add_column(literal(name), justify="right", no_wrap=True)
        else:
            table.add_column(literal(name), overflow="fold")
    for row in rows:
        table.add_row(*map(literal, row))
    return table


def rendered(renderable: Any) -> str:
    """What Rich would print for `renderable`, without colour."""
    from rich.console import Console

    text = io.StringIO()
    Console(file=text, width=100, color_system=None, force_jupyter=False).print(renderable)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())
