"""Put answers into words, once for the terminal and the page."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nearkin.core.display import aligned, cell, counted, percent, printable
from nearkin.explain.answers import Answer, Neighbor, Topic

_MOST_ANSWERS = 5
_FEW_COLUMNS, _MOST_COLUMNS = 12, 20
_WIDEST_CELL = 28


class Cell(NamedTuple):
    text: str
    mark: str = ""  # "near" or "far"


class Sheet(NamedTuple):
    """An answer, worded. The grid has a column for the query and one for each neighbour."""

    title: str
    sum: str
    grid: list[list[Cell]]
    hidden: str


def sheets(topic: Topic, answers: Sequence[Answer]) -> tuple[list[Sheet], str]:
    """The first few answers, and a sentence on the others."""
    left = len(answers) - _MOST_ANSWERS
    more = f"And {counted(left, 'more answer')}: slice, or use to_frame()." if left > 0 else ""
    return [_sheet(topic, answer) for answer in answers[:_MOST_ANSWERS]], more


def _sheet(topic: Topic, answer: Answer) -> Sheet:
    columns, neighbors = _telling_columns(topic.columns, answer), answer.neighbors
    lines = [
        ["", "query", *(f"row {kin.row}" for kin in neighbors)],
        [topic.target_name, "", *(kin.target for kin in neighbors)],
        ["distance", "", *aligned(kin.distance for kin in neighbors)],
        ["share", "", *(percent(kin.share) for kin in neighbors)],
    ]
    if topic.id_name:
        lines.insert(1, [topic.id_name, "", *(kin.id for kin in neighbors)])
    for name in columns:
        lines.append([name, answer.values[name], *(_marked(kin, name) for kin in neighbors)])
    grid = [
        [x if isinstance(x, Cell) else Cell(cell(x, _WIDEST_CELL)) for x in line] for line in lines
    ]
    hidden = len(topic.columns) - len(columns)
    note = f"Not shown: {counted(hidden, 'less telling column')}." if hidden else ""
    return Sheet(_title(topic, answer), _sum(topic, answer), grid, note)


def _marked(neighbor: Neighbor, name: str) -> Cell:
    mark = "near" if name in neighbor.near else "far" if name in neighbor.far else ""
    return Cell(cell(neighbor.values[name], _WIDEST_CELL), mark)


def _telling_columns(columns: list[str], answer: Answer) -> list[str]:
    """A few columns in the table's order; of many, those most often named as near or far first."""
    if len(columns) <= _FEW_COLUMNS:
        return columns
    mentions = dict.fromkeys(columns, 0.0)
    for neighbor in answer.neighbors:
        for name in neighbor.near + neighbor.far:
            mentions[name] += abs(neighbor.share)
    return sorted(columns, key=lambda name: -mentions[name])[:_MOST_COLUMNS]


def _title(topic: Topic, answer: Answer) -> str:
    start = f"Row {answer.row}: {printable(topic.target_name, 40)} is predicted to be"
    if topic.classes is None:
        return f"{start} {aligned([answer.prediction], 5)[0]}"
    if not answer.neighbors:
        return f"{start} {cell(answer.prediction, 40)}"
    estimate = np.asarray(answer.estimate)
    first, *others = (
        f"{cell(topic.classes[place], 40)} ({percent(estimate[place])})"
        for place in np.argsort(-estimate, kind="stable")[:3]
        if estimate[place] >= min(0.01, estimate.max())
    )
    return f"{start} {first}" + f", ahead of {' and '.join(others)}" * bool(others)


def _sum(topic: Topic, answer: Answer) -> str:
    """The arithmetic that leads to the predicted value, or to the predicted class's probability."""
    if not answer.neighbors:
        return "No training row is near enough to vote, so this is the model's fallback."
    listed = sum(neighbor.contribution for neighbor in answer.neighbors)
    amounts = np.array([answer.estimate, listed, answer.remainder, answer.correction])
    if topic.classes is None:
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
