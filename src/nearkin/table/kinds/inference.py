"""Inferring each column's kind. Only the values count, never the order of the rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from nearkin.core.display import counted
from nearkin.core.errors import InputError
from nearkin.table.column import Column, distinct, tally
from nearkin.table.field import KINDS, Field
from nearkin.table.kinds.identifiers import is_named_like_a_key, why_identifier
from nearkin.table.parse.contents import read_contents
from nearkin.table.parse.dates import looks_timed, parse_dates, parse_times
from nearkin.table.parse.gaps import value_gaps
from nearkin.table.parse.levels import as_level, count_levels
from nearkin.table.parse.numbers import Parsed, are_whole, parse_numbers
from nearkin.table.parse.scales import known_order, natural_order
from nearkin.table.table import Table
from nearkin.table.text import fold, listed, quoted

Kind = str | Sequence[Any]  # a kind's name, or an ordered column's levels from low to high

_ASKED = "as asked"
_ALIASES = {
    "numeric": "number",
    "categorical": "category",
    "ordinal": "ordered",
    "datetime": "date",
    "id": "identifier",
    "text": "free text",
}
_FEWEST_ROWS = 8  # with fewer, distinct words are no sign of an identifier
_LEAST_SHARING = 0.2  # of the rows of a category share their level with another row


def infer_fields(table: Table, kinds: Mapping[Any, Kind] | None = None) -> list[Field]:
    """A field for each column, of the kind given in `kinds` or else inferred."""
    asked = asked_kinds(table, kinds)
    repetition = cache(lambda: _repetition(table))
    fields = [
        field_of_kind(c, asked[c.name]) if c.name in asked else _infer(c, repetition)
        for c in table.columns
    ]
    if any(field.used for field in fields):
        return fields
    # With nothing else to go by, evenly spaced numbers are the x of a curve, not a row number.
    return [
        replace(field_of_kind(column, "number"), reason="numbers, and no other column is of use")
        if field.kind == "identifier" and field.holds == "integer"
        else field
        for column, field in zip(table.columns, fields, strict=True)
    ]


def asked_kinds(table: Table, kinds: Mapping[Any, Kind] | None) -> dict[str, Kind]:
    """The user's kinds, checked, under the table's own column names."""
    if not isinstance(kinds, Mapping | None):
        raise InputError("kinds must map columns to kinds, as in kinds={'zip': 'category'}.")
    asked: dict[str, Kind] = {}
    for key, kind in (kinds or {}).items():
        by_position = isinstance(key, int | np.integer) and str(key) not in table.names
        known = by_position and 0 <= key < len(table.columns)
        name = table.names[key] if known else table.column(str(key)).name
        if isinstance(kind, str):
            spelling = fold(kind).replace("_", " ").replace("-", " ")
            kind = _ALIASES.get(spelling, spelling)
        if not isinstance(kind, list | tuple) and kind not in KINDS:
            raise InputError(
                f"{quoted(kind)} is not a kind of column (given for {quoted(name)}). "
                f"The kinds are {', '.join(KINDS)}."
            )
        asked[name] = kind
    return asked


def field_of_kind(column: Column, kind: Kind) -> Field:
    """The field for a column whose kind is given."""
    if not isinstance(kind, str):
        return _in_given_order(column, kind)
    if kind in ("number", "date"):
        return _of_values(column, kind)
    if kind not in ("category", "ordered"):
        return Field(column.name, kind, _ASKED, "text")
    levels = list(count_levels(column))
    if kind == "category":
        return Field(column.name, kind, _ASKED, column.holds, tuple(levels))
    order = _declared_order(column) or known_order(levels) or natural_order(levels)
    return Field(column.name, kind, f"{_ASKED}: {_chain(order)}", column.holds, tuple(order))


def _in_given_order(column: Column, order: Sequence[Any]) -> Field:
    levels = tuple(dict.fromkeys(map(as_level, order)))
    field = Field(column.name, "ordered", f"{_ASKED}: {_chain(levels)}", column.holds, levels)
    if (unlisted := field.codes(column) == len(levels)).any():
        raise column.refuse(
            int(unlisted.argmax()), f"is not among the levels given for it: {listed(levels)}."
        )
    return field


def _of_values(column: Column, kind: str) -> Field:
    """A field of numbers or dates, in which any other word is a gap."""
    if column.holds != "text" and (column.holds == "date") == (kind == "date"):
        return Field(column.name, kind, _ASKED, column.holds)
    timed = kind == "number" and looks_timed(column.trimmed).sum() * 2 > len(column)
    holds = "time" if timed else kind
    parsed = {"date": parse_dates, "time": parse_times, "number": parse_numbers}[holds](column)
    field = _parsed_field(column, holds, parsed, _ASKED)
    if not parsed.strays.any():
        return field
    first = int(parsed.strays.argmax())
    if np.isnan(parsed.values).all():
        raise column.refuse(first, f"is not a {kind}, nor is any other cell of that column.")
    gaps = f"{counted(int(parsed.strays.sum()), 'such cell')} read as missing"
    column.source.note(str(column.refuse(first, f"is not a {kind}; {gaps}.")))
    words = sorted(column.trimmed.filter(parsed.strays).unique().to_pylist())
    return replace(field, reason=f"{_ASKED}; its words are gaps", gap_words=tuple(words))


def _parsed_field(column: Column, kind: str, parsed: Parsed, reason: str) -> Field:
    if kind == "date":
        return Field(column.name, kind, reason, "date", date_order=parsed.style)
    if kind == "time":
        return Field(column.name, "number", reason, "duration")
    holds = "integer" if are_whole(parsed.values) else "number"
    return Field(column.name, kind, reason, holds, unit=parsed.style)


def _infer(column: Column, repetition: Callable[[], float]) -> Field:
    if column.holds == "boolean" or column.declared is not None:
        return _infer_levels(column, repetition)
    if column.holds != "text":
        kind = "date" if column.holds == "date" else "number"
        field = Field(column.name, kind, f"{kind}s", column.holds)
        return _infer_values(column, field, column.floats(), repetition)
    contents = read_contents(column)
    if contents.parsed is None:
        return _infer_levels(column, repetition, contents.remark)
    field = _parsed_field(column, contents.holds, contents.parsed, f"{contents.holds}s")
    if field.date_order:
        field = replace(field, reason=f"dates, {field.date_order}")
    return _infer_values(column, field, contents.parsed.values, repetition)


def _infer_values(
    column: Column, field: Field, values: np.ndarray, repetition: Callable[[], float]
) -> Field:
    gaps = np.isnan(values)
    present = values[~gaps] if gaps.any() else values
    if not len(present):
        return Field(column.name, "constant", "always empty")
    low, high = present.min(), present.max()
    if np.isinf(low) or np.isinf(high):
        return field  # encoding refuses it, by its place
    if column.holds == "integer" and low > 2**53:
        return _infer_levels(column, repetition, "codes of more than 15 digits")
    if low == high:
        return _one_value(column, gaps.any(), field)
    if field.kind != "number" or field.unit or field.holds == "duration":
        return field
    if not are_whole(present):
        return replace(field, fractions=bool(low >= -1 and high <= 1))
    if reason := why_identifier(column.name, present, repetition):
        return Field(column.name, "identifier", reason, "integer")
    if is_named_like_a_key(column.name):
        return _infer_levels(column, repetition, "named like a code")
    return field


def _one_value(column: Column, has_gaps: bool, field: Field) -> Field:
    """A column of ticks and blanks still tells rows apart."""
    if has_gaps:
        return replace(field, reason="one value, or a gap")
    return Field(column.name, "constant", "the same in every row")


def _infer_levels(column: Column, repetition: Callable[[], float], remark: str = "") -> Field:
    if unshared := _unshared(column, repetition):
        return unshared
    counts = count_levels(column)
    levels = tuple(counts)
    if not levels:
        return Field(column.name, "constant", "always empty")
    reason = counted(len(levels), "level") + (f"; {remark}" if remark else "")
    field = Field(column.name, "category", reason, column.holds, levels)
    if len(levels) == 1:
        return _one_value(column, counts[levels[0]] < len(column), field)
    if order := _declared_order(column) or known_order(levels):
        return replace(field, kind="ordered", reason=_chain(order), levels=tuple(order))
    return field


def _unshared(column: Column, repetition: Callable[[], float]) -> Field | None:
    """The field of a column in which too few rows share a value for it to make them alike."""
    values, positions = distinct(column.cells)
    rows, words = tally(positions, len(values)), 1.0
    if column.ordered or len(values) < max(_FEWEST_ROWS, rows.sum() / 20):
        return None
    if column.holds == "text":
        trimmed = pc.utf8_trim_whitespace(values)
        present = ~value_gaps(trimmed)
        words += pc.mean(pc.count_substring(trimmed, " ")).as_py()
        rows = np.bincount(distinct(pc.utf8_lower(trimmed.filter(present)))[1], rows[present])
    if len(rows) < _FEWEST_ROWS:
        return None
    sharing = rows[rows > 1.5 * repetition()].sum() / rows.sum() if rows.max() > 1 else 0
    if sharing >= (0.5 if words >= 8 else _LEAST_SHARING):
        return None
    reason = f"{len(rows):,} different values in {counted(int(rows.sum()), 'row')}"
    return Field(column.name, "free text" if words >= 3 else "identifier", reason, "text")


def _declared_order(column: Column) -> list[Any] | None:
    return list(map(as_level, column.declared or ())) if column.ordered else None


def _chain(order: Sequence[Any]) -> str:
    shown = order if len(order) <= 6 else [*order[:3], "…", order[-1]]
    return " < ".join(map(str, shown))


def _repetition(table: Table) -> float:
    """How many times the table holds its average row: 1 if no row is a copy of another."""
    rows = np.zeros(len(table), np.int64)
    for column in table.columns:
        values, positions = distinct(column.cells)
        rows, different = pd.factorize(rows * (len(values) + 1) + positions + 1)
        if len(different) == len(table):
            break
    return len(table) / len(different)
