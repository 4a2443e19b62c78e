"""Numbers as people write them: either decimal mark, grouped thousands, currency and percent."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearkin.table.column import Column, distinct, flags, matches
from nearkin.table.gaps import value_gaps
from nearkin.table.source import Source

_SPACE = "[ \u00a0\u2009\u202f]"
_MINUS = "[-−–]"
_SIGN = "[-+−–]"
_CURRENCY = (
    r"(?:[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|BRL|MXN"
    r"|ZAR|kr\.?|zł|Kč|Rs\.?|Fr\.)"
)
_OTHER = {".": ",", ",": "."}
_HEAD = 256  # cells looked at first, in the hope that they spare a pass over the rest


def _pattern(mark: str) -> str:
    point = re.escape(mark)
    groupings = (re.escape(_OTHER[mark]), _SPACE, "['’]")
    grouped = "|".join(rf"[1-9]\d{{0,2}}(?:{between}\d{{3}})+" for between in groupings)
    lakhs = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if mark == "." else ""
    whole = rf"(?:\d+|{grouped}{lakhs})"
    body = rf"(?:{whole}(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d+)?"
    before, after = rf"{_CURRENCY}{_SPACE}*", rf"{_SPACE}*(?:{_CURRENCY}|%)"
    return (
        rf"{_SIGN}?(?:{before})?{body}|{_SIGN}?{body}{after}|{before}{_SIGN}{_SPACE}?{body}"
        rf"|\((?:{before})?{body}(?:{after})?\)|{before}\({body}\)|{whole}{point}\d+{_MINUS}"
    )


_NUMBER = {mark: _pattern(mark) for mark in ".,"}
_INFINITY = rf"{_SIGN}?(?i:inf|infinity|∞)"
_TWO_WAYS = r"[-+]?[1-9]\d{0,2}\.\d{3}"


@dataclass(frozen=True)
class Parsed:
    """A column read as numbers or as dates."""

    values: NDArray[np.float64]  # NaN for gaps and for strays
    strays: NDArray[np.bool_]  # cells that are neither a value nor a gap
    style: str = ""  # the unit around a number, as in "${}"; or the order of day and month


def looks_numeric(trimmed: pa.Array) -> NDArray[np.bool_]:
    """Which cells are numbers under either decimal mark."""
    return matches(trimmed, f"{_NUMBER['.']}|{_NUMBER[',']}|{_INFINITY}")


def are_whole(values: NDArray[np.float64]) -> bool:
    """Whether no value has a fraction."""
    return not any((np.floor(part) < part).any() for part in (values[:_HEAD], values))


def plain_numbers(trimmed: pa.Array) -> NDArray[np.float64] | None:
    """The values if every cell is a gap or a number as a program writes it; otherwise None."""
    try:
        _cast(_without_gaps(trimmed[:_HEAD]))
        try:
            return _cast(trimmed)
        except pa.ArrowInvalid:
            return _cast(_without_gaps(trimmed))
    except pa.ArrowInvalid:
        return None


def parse_numbers(column: Column) -> Parsed:
    """Read a text column as numbers, refusing one whose decimal mark cannot be told."""
    source, key = column.source, ("decimal", column.name)
    mark = source.decimal or source.settled.get(key)
    values = plain_numbers(column.trimmed) if mark != "," else None
    if values is not None and (mark or _is_plainly_point(column)):
        return Parsed(values, np.zeros(len(values), bool))

    cells, positions = distinct(column.trimmed)
    readings = {mark: _read(cells, mark) for mark in ".,"}
    mark = mark or _choose_mark(column, cells, positions, readings)
    values = readings[mark or "."]
    if mark:
        source.settled[key] = mark
    unit, foreign = _common_unit(cells, positions, ~np.isnan(values))
    values[foreign] = np.nan
    strays = np.isnan(values) & ~value_gaps(cells)
    return Parsed(np.append(values, np.nan)[positions], np.append(strays, False)[positions], unit)


def decimal_mark(column: Column) -> str:
    """The mark that a number written into this parsed column should have."""
    source = column.source
    usual = "," if source.separator == ";" else "."
    known = source.decimal or source.settled.get(("decimal", column.name))
    return known or _mark_of_source(source) or usual


def _cast(cells: pa.Array) -> NDArray[np.float64]:
    return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)


def _without_gaps(trimmed: pa.Array) -> pa.Array:
    return pc.if_else(value_gaps(trimmed), None, trimmed)


def _is_plainly_point(column: Column) -> bool:
    """Whether cells that all read with a decimal point could not be read another way."""
    for cells in (column.trimmed[:_HEAD], column.trimmed):
        pointed = cells.filter(pc.match_substring(cells, "."))
        if matches(pointed, r".*\d.*").sum() > matches(pointed, _TWO_WAYS).sum():
            column.source.settled["decimal", column.name] = "."
            return True
    return len(pointed) == 0


def _read(cells: pa.Array, mark: str) -> NDArray[np.float64]:
    """Each cell's value under one decimal mark; NaN where it has none."""
    values = np.full(len(cells), np.nan)
    valid = matches(cells, _NUMBER[mark])
    numbers = cells.filter(valid)
    digits = pc.replace_substring(numbers, _OTHER[mark], "")
    if not matches(digits, r"[-+]?[\d.,]+").all():
        digits = pc.replace_substring_regex(numbers, _CURRENCY, "")
        digits = pc.replace_substring_regex(digits, rf"[^\d{mark}eE+-]|-$", "")
    negative = flags(pc.match_substring_regex(numbers, rf"(?:^|[^eE]){_MINUS}|\("))
    size = np.abs(_cast(pc.replace_substring(digits, ",", ".")))
    values[valid] = np.where(negative, -size, size)
    values[matches(cells, _INFINITY)] = np.inf
    return values


def _choose_mark(
    column: Column,
    cells: pa.Array,
    positions: NDArray[np.int64],
    readings: dict[str, NDArray[np.float64]],
) -> str | None:
    """The column's decimal mark, or None if nothing hangs on it."""
    counts = np.bincount(positions + 1, minlength=len(cells) + 1)[1:]
    point, comma = (~np.isnan(readings[mark]) for mark in ".,")
    for_point, for_comma = counts[point & ~comma].sum(), counts[comma & ~point].sum()
    if for_point or for_comma:
        return "." if for_point >= for_comma else ","
    doubtful = point & (readings["."] != readings[","])
    if not doubtful.any():
        return None
    mark = _mark_by_custom(column.source, cells.filter(doubtful), readings["."][point & ~doubtful])
    if mark is None:
        row = int(np.argmax(np.append(doubtful, False)[positions]))
        one, other = sorted(abs(readings[mark][positions[row]]) for mark in ".,")
        raise column.refuse(
            row,
            f"could mean {one:g} or {other:.0f}, and nothing else in the table tells which. "
            "Name the decimal mark with --decimal . or --decimal , "
            "(in Python, read_table's decimal=).",
        )
    return mark


def _mark_by_custom(source: Source, doubtful: pa.Array, bare: NDArray[np.float64]) -> str | None:
    """The decimal mark of a column whose only marks stand before exactly three digits."""
    used = [mark for mark in ".," if flags(pc.match_substring(doubtful, mark)).any()]
    if len(used) == 2:
        return _mark_of_source(source)
    # With a fixed three decimals, 987 would have them too; with free ones, some would be shorter.
    grouped = len(doubtful) >= 5 and np.any(bare) and np.abs(bare).max() < 1000
    # Decimal commas go with semicolons, so there a point may well group thousands.
    programs_point = used == ["."] and source.separator != ";"
    if grouped and not programs_point:
        return _OTHER[used[0]]
    if len(bare) and np.abs(bare).max() >= 1000:
        return used[0]
    if mark := _mark_of_source(source):
        return mark
    if flags(pc.match_substring_regex(doubtful, r"\p{Sc}")).all() and not programs_point:
        return _OTHER[used[0]]
    return "." if programs_point or source.separator == "," else None


def _mark_of_source(source: Source) -> str | None:
    """The decimal mark that the source's columns of numbers agree on, if they show one."""
    if ("decimal", None) not in source.settled:
        shown = set()
        for witness in source.witnesses:
            cells = pc.utf8_trim_whitespace(witness).unique()
            cells = cells.filter(~value_gaps(cells))
            fits = [mark for mark in ".," if matches(cells, _NUMBER[mark]).all()]
            shown.update(fits if len(fits) == 1 else [])
        source.settled["decimal", None] = shown.pop() if len(shown) == 1 else None
    return source.settled["decimal", None]


def _common_unit(
    cells: pa.Array, positions: NDArray[np.int64], numeric: NDArray[np.bool_]
) -> tuple[str, NDArray[np.bool_]]:
    """The usual currency or percent sign as a template, and the cells that have another."""
    marked = numeric & flags(pc.match_substring_regex(cells, f"{_CURRENCY}|%"))
    if not marked.any():
        return "", marked
    shapes = pc.replace_substring_regex(cells.filter(marked), rf"[()]|{_SIGN}", "")
    shapes = pc.replace_substring_regex(shapes, r"[.,]?\d(?:.*\d)?[.,]?", "{}")
    templates, which = distinct(shapes)
    uses = np.bincount(which, np.bincount(positions + 1, minlength=len(cells) + 1)[1:][marked])
    unit = max(zip(uses, templates.to_pylist(), strict=True))[1]
    signs = np.array([sign_of(template) for template in templates.to_pylist()])
    marked[marked] = signs[which] != sign_of(unit)
    return unit, marked


def sign_of(unit: str) -> str:
    """The currency or percent sign in a unit's template."""
    return unit.replace("{}", "").strip()
