"""The two renderers of a `Sheet`: Rich for a terminal, and Jinja templates for a page."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from rich.cells import cell_len
from rich.text import Text

from nearkin.core.display import cell, counted, figure, percent, printable, text_table
from nearkin.explain.grid import grid_for_terminal
from nearkin.explain.sheet import Sheet, Step

_STYLES = {"up": "blue", "down": "yellow"}
_LONGEST_BAR = 24


def for_terminal(sheets: list[Sheet], more: str, width: int, ascii_only: bool) -> Iterator[Any]:
    """The sheets as Rich's renderables. Cells are `Text`, so that none is read as markup."""
    for place, sheet in enumerate(sheets):
        yield Text("\n" * bool(place) + sheet.lead[0], style="bold")
        yield from map(Text, sheet.lead[1:])
        yield from (Text(f"Note: {note}", style="yellow") for note in sheet.notes)
        if sheet.steps:
            yield Text(f"\n{sheet.steps_title}", style="bold")
            yield _waterfall(sheet.steps, width, "#" if ascii_only else "█")
        if sheet.grid:
            yield Text(f"\n{sheet.grid_title}", style="bold")
            yield from grid_for_terminal(sheet.grid, width)
        if sheet.closing:
            yield Text(sheet.closing)
    if more:
        yield Text("\n" + more, style="dim")


def _waterfall(steps: list[Step], width: int, ink: str) -> Any:
    header = ["", "this row", "typical", "adds"]
    lines = [[step.name, step.value, step.typical, step.amount] for step in steps]
    used = sum(max(map(cell_len, texts)) + 2 for texts in zip(header, *lines, strict=True))
    room = max(0, min(_LONGEST_BAR, width - used - 1))

    def bar(step: Step) -> Text:
        start, end = round(room * step.start), round(room * step.end)
        return Text(" " * start + ink * (end - start), _STYLES.get(step.kind, ""))

    rows = (
        [*(Text(text, "bold" * (step.kind == "total")) for text in line), bar(step)]
        for step, line in zip(steps, lines, strict=True)
    )
    return text_table([*header, ""], rows, numbers=(1, 2, 3))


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
