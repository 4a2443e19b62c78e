"""The layout of an answer: its sentences, a waterfall of reasons, and a grid of similar rows.

All is finished text here, so that the terminal and the HTML page show the same thing.
"""

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from nearkin.core.display import aligned, cell, counted, percent
from nearkin.explain.answers import Answer, Neighbor, SimilarRow, Topic
from nearkin.explain.dots import DotPlot, dot_plot
from nearkin.explain.grid import (
    WIDEST_CELL,
    Cell,
    Line,
    line,
    shared_words_line,
    telling_columns,
)
from nearkin.explain.places import Map, map_of
from nearkin.explain.wording import Wording

_MOST_ANSWERS = 5
_REASONS, _ADJUSTED_COLUMNS = 8, 10


class Step(NamedTuple):
    """A line of the waterfall. Its bar runs from `start` to `end`, on a scale from 0 to 1."""

    kind: str  # "total", "up" or "down"
    name: str
    value: str
    typical: str
    amount: str
    start: float
    end: float


class Sheet(NamedTuple):
    """Everything that is shown of one answer."""

    title: str
    noun: str  # for a row
    nouns: str
    figures: list[tuple[str, str]]  # a number and what it is, the answer first
    lead: list[str]
    notes: Sequence[str]
    steps_title: str
    steps: list[Step]
    grid_title: str
    grid: list[Line]  # the first is the header
    closing: str
    has_past: bool  # whether the answer starts from the row's own past
    map: Map | None
    distribution: DotPlot | None


def sheets(topic: Topic, answers: Sequence[Answer]) -> tuple[list[Sheet], str]:
    """The first few answers, and a sentence on the others."""
    left = len(answers) - _MOST_ANSWERS
    more = f"And {counted(left, 'more answer')}: slice, or use to_frame()." if left > 0 else ""
    return [sheet(Wording(topic, answer)) for answer in answers[:_MOST_ANSWERS]], more


def sheet(words: Wording, with_rows: bool = True) -> Sheet:
    """One answer, with or without the training rows behind it."""
    topic, answer, shown = words.topic, words.answer, with_rows and words.answer.neighbors
    rows: Sequence[SimilarRow] = (answer.outcomes or answer.neighbors) if shown else []
    title, lines, closing = "", list[Line](), ""
    if rows and answer.outcomes:
        title, lines, closing = _outcomes(words, answer.outcomes)
    elif rows:
        title, lines, closing = _comparables(words) if words.reasons else _plain_vote(words)
    unit = "" if topic.classes is None else ", in percentage points"
    return Sheet(
        title=words.title,
        noun=words.noun,
        nouns=words.nouns,
        figures=words.figures(),
        lead=words.lead(),
        notes=words.notes,
        steps_title=f"Reasons{unit}",
        steps=_waterfall(words) if words.reasons else [],
        grid_title=title,
        grid=lines and [*_headers(words, rows), *lines],
        closing=closing,
        has_past=answer.start is not None,
        map=map_of(topic.places[0], answer.values, rows) if topic.places else None,
        distribution=_distribution(words),
    )


def _distribution(words: Wording) -> DotPlot | None:
    answer = words.answer
    if answer.outcome_sample is None or answer.interval is None:
        return None
    return dot_plot(answer.outcome_sample, answer.prediction, answer.interval, words.outcome)


def _waterfall(words: Wording) -> list[Step]:
    """The steps from the baseline to the prediction, one for each main reason."""
    answer = words.answer
    shown, pooled = words.shown_and_pooled(words.reasons, _REASONS)
    shown = words.in_order_told(shown)
    labels = [(words.name(x), words.value(answer.values, x), _typical(words, x)) for x in shown]
    amounts = [words.reasons[name] for name in shown]
    if pooled:
        labels.append((words.others(len(pooled)), "", ""))
        amounts.append(sum(words.reasons[name] for name in pooled))
    totals = list(accumulate(amounts, initial=words.of(answer.baseline)))
    span = max(max(totals) - min(totals), 20 * 10.0**-words.decimals)
    places = [(total - min(totals)) / span for total in totals]
    steps = [
        Step("up" if end >= start else "down", *label, text, *sorted((start, end)))
        for label, text, (start, end) in zip(
            labels, words.adding_up(totals[0], amounts), pairwise(places), strict=True
        )
    ]
    last = "prediction" if words.topic.classes is None else words.chance_of(answer.label)
    last, first = last[0].upper() + last[1:], f"A typical {words.noun}"
    return [
        Step("total", first, "", "", words.total(totals[0]), places[0], places[0]),
        *steps,
        Step("total", last, "", "", words.total(totals[-1]), places[-1], places[-1]),
    ]


def _typical(words: Wording, column: str) -> str:
    """A column's typical cell, to stand beside the query's."""
    value = (words.topic.typical or {})[column]
    if value is None or column in dict(words.topic.places):
        return "various"
    return words.spelled(words.rounded(value) if isinstance(value, float) else value, column)


def _headers(words: Wording, rows: Sequence[SimilarRow]) -> list[Line]:
    """The grid's first lines: each row's number, identifier and target."""
    topic = words.topic
    targets = [row.target if topic.classes else words.total(row.target) for row in rows]
    return [
        *words.header_lines(rows),
        line(words.target, targets)._replace(strong=True),
    ]


def _column_line(words: Wording, column: str, cells: Iterable[Cell]) -> Line:
    return Line(words.name(column), words.value(words.answer.values, column), list(cells))


def _comparables(words: Wording) -> tuple[str, list[Line], str]:
    """The grid of an Auto regressor: each row's target, adjusted by column as an appraiser does."""
    neighbors = words.answer.neighbors
    worth: list[Any] = [kin.adjustments for kin in neighbors]

    def size(column: str) -> float:
        """How much a column matters. Its reason counts, so it shows even where all agree."""
        return sum(abs(own[column]) for own in worth) / len(worth) + abs(words.reasons[column]) / 4

    shown, pooled = words.shown_and_pooled(
        sorted(words.columns, key=size, reverse=True), _ADJUSTED_COLUMNS
    )
    amounts = [
        words.adding_up(kin.target, [*map(own.get, shown), sum(map(own.get, pooled))])
        for kin, own in zip(neighbors, worth, strict=True)
    ]
    lines = []
    for place, column in enumerate(shown):
        values = (words.value(kin.values, column) for kin in neighbors)
        texts = (_or_zero(own[place]) for own in amounts)
        lines.append(_column_line(words, column, map(Cell, values, texts)))
        lines += shared_words_line(column, neighbors)
    if pooled:
        cells = [Cell("", _or_zero(own[-1])) for own in amounts]
        lines.append(Line(words.others(len(pooled)), "", cells))
    adjusted = [words.total(words.of(kin.adjusted)) for kin in neighbors]
    listed = sum(kin.share for kin in neighbors)
    lines.append(line("adjusted", adjusted)._replace(strong=True))
    lines.append(line("weight", (percent(kin.share / listed, 0) for kin in neighbors)))
    title = f"Comparable {words.nouns}, adjusted for how this {words.noun} differs"
    return title, lines, words.remainder()


def _or_zero(amount: str) -> str:
    return amount if amount[0] in "+-" else "0"


def _outcomes(words: Wording, rows: list[SimilarRow]) -> tuple[str, list[Line], str]:
    """The grid of an Auto classifier: the nearest rows of each likely class."""
    shown, _ = words.shown_and_pooled(words.reasons, _REASONS)
    lines = []
    for column in shown:
        cells = (Cell(words.value(row.values, column)) for row in rows)
        lines += [_column_line(words, column, cells), *shared_words_line(column, rows)]
    lines.append(line("distance", aligned(row.distance for row in rows)))
    count = len(words.answer.neighbors) + words.answer.remainder_rows
    closing = f"The rate among similar rows counts {counted(count, 'row')}, the nearer ones more."
    return "The nearest rows of each outcome", lines, closing


def _plain_vote(words: Wording) -> tuple[str, list[Line], str]:
    """The grid of a plain model, with the cells marked that make each row near or far."""
    neighbors = words.answer.neighbors
    lines = [
        line("distance", aligned(kin.distance for kin in neighbors)),
        line("share", (percent(kin.share) for kin in neighbors)),
    ]
    if any(kin.near or kin.far for kin in neighbors):
        lines.append(line("near in", (kin.near[0] if kin.near else "" for kin in neighbors)))
        lines.append(line("far in", (kin.far[0] if kin.far else "" for kin in neighbors)))
    mentions = dict.fromkeys(words.columns, 0.0)
    for kin in neighbors:
        for name in kin.near + kin.far:
            mentions[name] += abs(kin.share)
    shown, closing = telling_columns(mentions)
    for column in shown:
        lines.append(_column_line(words, column, (_marked(kin, column) for kin in neighbors)))
    return "The rows that voted", lines, closing


def _marked(neighbor: Neighbor, column: str) -> Cell:
    mark = "near" if column in neighbor.near else "far" if column in neighbor.far else ""
    return Cell(cell(neighbor.values[column], WIDEST_CELL), mark=mark)
