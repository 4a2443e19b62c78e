"""Scores by segment: how a model does for each level of a column, or each band of a number."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nearkin.core.arrays import quantile_bins
from nearkin.core.display import cell, counted, figure, percent
from nearkin.core.errors import InputError
from nearkin.table import Column, Field, Schema, as_table
from nearkin.table.frames import as_column, table_of
from nearkin.validation.scores import Estimate, Evidence

SEGMENT_COVERAGE = 0.9  # of the intervals and sets that are checked
_MOST_VALUES, _BANDS = 12, 5  # a number with more values is cut into bands
_MOST_COLUMNS = 30  # a longer list was meant as the values of one
_MOST_LEVELS = 200  # the smaller ones are pooled
_MOST_DECISIONS, _SHOWN_DECISIONS = 20, 4  # the commonest classes, whose rates are given; printed


@dataclass(frozen=True)
class Segment:
    """The scored rows that share a level of a column.

    Each figure has a `value`, and a 95% interval from `low` to `high`. It is None where it does not
    apply.

    Attributes
    ----------
    column : str
    level : object
        The level, or the words for a band. None stands for a gap.
    low, high : object
        The least and the greatest value in a band.
    rows : int
    error : Estimate
        The mean absolute error, or the share of the rows that were given a wrong class.
    bias : Estimate or None
        The mean prediction less the mean target. Of two classes, the mean probability of the
        evaluation's `positive_label` less its actual share.
    coverage : Estimate or None
        The share of the rows whose 90% interval or set held the truth.
    decisions : dict
        For each class, the share of the rows that were given it.
    """

    column: str
    level: Any
    low: Any
    high: Any
    rows: int
    error: Estimate
    bias: Estimate | None
    coverage: Estimate | None
    decisions: dict[Any, Estimate]


class Outcomes(NamedTuple):
    """How the model did on each scored row."""

    errors: np.ndarray  # a size, or for classes whether the row is wrong
    excesses: np.ndarray | None  # predicted less actual
    covered: np.ndarray | None
    decisions: np.ndarray  # positions among the `labels`, or -1 for none
    labels: list[Any]  # empty for a value


def segment_columns(by: Any, named: Callable[[str], Column], n_rows: int) -> list[Column]:
    """The columns that the argument `by` stands for. `named` finds one by its name."""
    if by is None:
        return []
    if isinstance(by, str):
        return [named(by)]
    if isinstance(by, list | tuple) and (len(by) != n_rows or isinstance(by[0], Column)):
        if len(by) > _MOST_COLUMNS:
            raise InputError(f"by has {counted(len(by), 'value')} for {counted(n_rows, 'row')}.")
        return [column for each in by for column in segment_columns(each, named, n_rows)]
    is_table = len(getattr(by, "shape", ())) == 2
    columns = list(as_table(by).columns) if is_table else [as_column(by, "segment")]
    if wrong := [len(column) for column in columns if len(column) != n_rows]:
        raise InputError(f"by has {counted(wrong[0], 'value')} for {counted(n_rows, 'row')}.")
    return columns


def segments(column: Column, outcomes: Outcomes, evidence: Evidence) -> Iterator[Segment]:
    """The segments of a column that has a cell for each scored row."""
    errors, excesses, covered, decisions, labels = outcomes
    counts = np.bincount(decisions + 1, None, len(labels) + 1)
    classes = np.sort(np.argsort(-counts[1:], kind="stable")[:_MOST_DECISIONS]).tolist()
    for level, low, high, rows in _levels(column):
        own = evidence.take(rows)
        yield Segment(
            column.name,
            level,
            low,
            high,
            len(rows),
            own.estimate(errors[rows], least=0.0),
            None if excesses is None else own.estimate(excesses[rows]),
            None if covered is None else own.estimate(covered[rows]),
            {labels[code]: own.estimate(decisions[rows] == code) for code in classes},
        )


def _levels(column: Column) -> Iterator[tuple[Any, Any, Any, np.ndarray]]:
    """Each level or band, with its ends and its rows. Cells are read as a model reads them."""
    field = _field(column)
    values = field.encode(column).reshape(len(column), -1)[:, 0]
    known = np.flatnonzero(~np.isnan(values))
    distinct, places, counts = np.unique(values[known], return_inverse=True, return_counts=True)
    if not field.levels and len(distinct) > _MOST_VALUES:
        bands = quantile_bins(values[known], _BANDS)
        for rows in (known[bands == band] for band in np.unique(bands)):
            low, high = field.decode([values[rows].min(), values[rows].max()])
            yield " to ".join(dict.fromkeys(map(cell, (low, high)))), low, high, rows
    else:
        kept = np.sort(np.argsort(-counts, kind="stable")[:_MOST_LEVELS])
        for place, level in zip(kept, field.decode(distinct[kept]), strict=True):
            yield level, None, None, known[places == place]
        if rest := len(distinct) - len(kept):
            yield counted(rest, "other level"), None, None, known[~np.isin(places, kept)]
    if len(known) < len(values):
        yield None, None, None, np.flatnonzero(np.isnan(values))


def _field(column: Column) -> Field:
    """The column as numbers, dates or levels. Text and identifiers count as levels."""
    table = table_of([column], len(column), column.source)
    (field,) = Schema.infer(table, note_unused=False).fields
    if field.width != 1 and field.kind != "category":
        is_number = column.holds in ("integer", "number") and field.kind == "identifier"
        (field,) = Schema.infer(table, {column.name: "number" if is_number else "category"}).fields
    return field


class SegmentTable(NamedTuple):
    """One column's segments as text. Each cell is a figure and its interval."""

    header: list[str]
    lines: list[list[tuple[str, str]]]


def as_tables(found: list[Segment]) -> Iterator[SegmentTable]:
    """A table for each column. Of two decisions it has the rarer, since the other is the rest."""
    for column in dict.fromkeys(segment.column for segment in found):
        own = [segment for segment in found if segment.column == column]
        totals = {x: sum(s.rows * s.decisions[x].value for s in own) for x in own[0].decisions}
        labels = sorted(totals, key=lambda label: -totals[label])
        labels = labels[1:] if len(labels) == 2 else labels[:_SHOWN_DECISIONS]
        spell = percent if totals else figure
        figures: list[tuple[str, Any, list[Any]]] = [
            ("wrong" if totals else "mean error", spell, [x.error for x in own]),
            ("bias", spell, [x.bias for x in own]),
            ("coverage", percent, [x.coverage for x in own]),
            *((f"predicted {cell(x, 20)}", percent, [s.decisions[x] for s in own]) for x in labels),
        ]
        figures = [each for each in figures if each[2][0] is not None]
        names = [("(empty)" if x.level is None else cell(x.level, 44), "") for x in own]
        cells = [[_spelled(x, spell) for x in estimates] for _, spell, estimates in figures]
        lines = zip(names, [(f"{x.rows:,}", "") for x in own], *cells, strict=True)
        yield SegmentTable(
            [cell(column, 40), "rows", *(x[0] for x in figures)], [*map(list, lines)]
        )


def _spelled(estimate: Estimate, spell: Any) -> tuple[str, str]:
    interval = "" if estimate.low is None else f"{spell(estimate.low)} to {spell(estimate.high)}"
    return spell(estimate.value), interval
