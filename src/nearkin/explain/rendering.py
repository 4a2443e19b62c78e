"""Lay an Explanation out for a terminal or a page."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from rich import box
from rich.cells import cell_len
from rich.console import RenderResult
from rich.table import Table
from rich.text import Text

from nearkin.core.display import aligned, cell, counted, percent, printable
from nearkin.explain.result import Answer, Explanation, Neighbor

_MOST_ANSWERS = 5
_FEW_COLUMNS, _MOST_COLUMNS = 12, 20
_WIDEST_CELL = 28
_STYLES = {"near": "blue", "far": "bold yellow", "": ""}


@dataclass(frozen=True)
class _Line:
    """A neighbour, worded."""

    vote: list[str]
    near: str
    far: str
    cells: list[tuple[str, str]]  # the text, and "near", "far" or ""


@dataclass(frozen=True)
class _Layout:
    """An answer, worded."""

    title: str
    sum: str
    vote_header: list[str]
    columns: list[str]
    query: list[str]
    lines: list[_Line]
    rest: str
    hidden: str

    @property
    def splits(self) -> bool:
        return any(line.near or line.far for line in self.lines)


def _layout(explanation: Explanation, answer: Answer) -> _Layout:
    columns = _telling_columns(explanation.columns, answer)
    hidden = len(explanation.columns) - len(columns)
    names = ["row", explanation.id_name, explanation.target_name, "distance", "share"]
    rest = f"{counted(answer.remainder_rows, 'more row')}: {percent(answer.remainder_share)}"
    distances = aligned([neighbor.distance for neighbor in answer.neighbors])
    return _Layout(
        title=_title(explanation, answer),
        sum=_sum(explanation, answer),
        vote_header=[printable(name, _WIDEST_CELL) for name in names if name is not None],
        columns=[printable(name, _WIDEST_CELL) for name in columns],
        query=[cell(answer.values[name], _WIDEST_CELL) for name in columns],
        lines=[
            _line(neighbor, distance, columns, explanation.id_name)
            for neighbor, distance in zip(answer.neighbors, distances, strict=True)
        ],
        rest=f"{rest} of the vote." if answer.remainder_rows else "",
        hidden=f"Not shown: {counted(hidden, 'less telling column')}." if hidden else "",
    )


def _telling_columns(columns: list[str], answer: Answer) -> list[str]:
    """A few columns in the table's order; of many, those most often named as near or far first."""
    if len(columns) <= _FEW_COLUMNS:
        return columns
    mentions = dict.fromkeys(columns, 0.0)
    for neighbor in answer.neighbors:
        for name in neighbor.near + neighbor.far:
            mentions[name] += abs(neighbor.share)
    return sorted(columns, key=lambda name: -mentions[name])[:_MOST_COLUMNS]


def _title(explanation: Explanation, answer: Answer) -> str:
    start = f"Row {answer.row}: {printable(explanation.target_name, 40)} is predicted to be"
    if explanation.classes is None:
        return f"{start} {aligned([answer.prediction], 5)[0]}"
    if not answer.neighbors:
        return f"{start} {cell(answer.prediction, 40)}"
    estimate = np.asarray(answer.estimate)
    first, *others = (
        f"{cell(explanation.classes[place], 40)} ({percent(estimate[place])})"
        for place in np.argsort(-estimate, kind="stable")[:3]
        if estimate[place] >= min(0.01, estimate.max())
    )
    return f"{start} {first}" + f", ahead of {' and '.join(others)}" * bool(others)


def _sum(explanation: Explanation, answer: Answer) -> str:
    """The arithmetic that leads to the predicted value, or to the predicted class's probability."""
    if not answer.neighbors:
        return "No training row is near enough to vote, so this is the model's fallback."
    listed = sum(neighbor.contribution for neighbor in answer.neighbors)
    amounts = np.array([answer.estimate, listed, answer.remainder, answer.correction])
    if explanation.classes is None:
        words = aligned(np.abs(amounts), 5)
    else:
        amounts = amounts[:, np.argmax(answer.estimate)]
        words = [f"{amount:.1%}" for amount in np.abs(amounts)]
    signs = ["-" if amount < 0 else "+" for amount in amounts]
    text = f"{signs[0].strip('+')}{words[0]} = {signs[1].strip('+')}{words[1]}"
    text += f" from the {counted(len(answer.neighbors), 'row')} listed"
    if answer.remainder_rows:
        text += f" {signs[2]} {words[2]} from the rest"
    if words[3].strip("0.%"):  # unless it rounds to nothing
        text += f" {signs[3]} {words[3]} of local correction"
    return text + "."


def _line(neighbor: Neighbor, distance: str, columns: list[str], id_name: str | None) -> _Line:
    marks = {**dict.fromkeys(neighbor.near, "near"), **dict.fromkeys(neighbor.far, "far")}
    return _Line(
        vote=[
            str(neighbor.row),
            *([] if id_name is None else [cell(neighbor.id, _WIDEST_CELL)]),
            cell(neighbor.target, _WIDEST_CELL),
            distance,
            percent(neighbor.share),
        ],
        near=", ".join(printable(name, _WIDEST_CELL) for name in neighbor.near[:2]),
        far=", ".join(printable(name, _WIDEST_CELL) for name in neighbor.far[:2]),
        cells=[
            (cell(neighbor.values[name], _WIDEST_CELL), marks.get(name, "")) for name in columns
        ],
    )


def _more(explanation: Explanation) -> str:
    left = len(explanation) - _MOST_ANSWERS
    return f"And {counted(left, 'more answer')}: slice, or use to_frame()." if left > 0 else ""


def for_terminal(explanation: Explanation, width: int) -> RenderResult:
    """Rich's pieces. All are `Text`, so that nothing in a cell is read as markup."""
    for place, answer in enumerate(explanation[:_MOST_ANSWERS]):
        layout = _layout(explanation, answer)
        yield Text("\n" * bool(place) + layout.title, style="bold")
        yield Text(layout.sum + "\n")
        if layout.lines:
            yield _vote_table(layout)
        if layout.rest:
            yield Text(layout.rest, style="dim")
        for block in _blocks(layout, width):
            yield Text()
            yield _cell_table(layout, block)
        if layout.hidden:
            yield Text(layout.hidden, style="dim")
    if more := _more(explanation):
        yield Text("\n" + more, style="dim")


def _bare_table() -> Table:
    return Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))


def _vote_table(layout: _Layout) -> Table:
    table = _bare_table()
    for name in layout.vote_header:
        table.add_column(Text(name), justify="right", no_wrap=True)
    for name in ("near in", "far in") * layout.splits:
        table.add_column(name, overflow="fold")
    for line in layout.lines:
        why = [Text(line.near, _STYLES["near"]), Text(line.far, _STYLES["far"])] * layout.splits
        table.add_row(*map(Text, line.vote), *why)
    return table


def _blocks(layout: _Layout, width: int) -> Iterator[list[int]]:
    """Split the columns into runs that each fit `width` beside the row numbers."""
    room = width - max(len(text) for text in ["query", *(line.vote[0] for line in layout.lines)])
    block: list[int] = []
    used = 0
    for place, name in enumerate(layout.columns):
        texts = [name, layout.query[place], *(line.cells[place][0] for line in layout.lines)]
        needed = max(map(cell_len, texts)) + 2
        if block and used + needed > room:
            yield block
            block, used = [], 0
        block.append(place)
        used += needed
    if block:
        yield block


def _cell_table(layout: _Layout, block: list[int]) -> Table:
    table = _bare_table()
    for name in ["row", *(layout.columns[place] for place in block)]:
        table.add_column(Text(name), justify="right", no_wrap=True)
    table.add_row("query", *(Text(layout.query[place]) for place in block), style="bold")
    for line in layout.lines:
        cells = [line.cells[place] for place in block]
        table.add_row(line.vote[0], *(Text(text, _STYLES[mark]) for text, mark in cells))
    return table


def as_html(explanation: Explanation) -> str:
    """A fragment with its own styles, for a notebook or the report."""
    layouts = [_layout(explanation, answer) for answer in explanation[:_MOST_ANSWERS]]
    return _template().render(layouts=layouts, more=_more(explanation))


@cache
def _template() -> Any:
    from jinja2 import Environment, PackageLoader

    loader = PackageLoader("nearkin.explain", ".")
    pages = Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return pages.get_template("explanation.html")
