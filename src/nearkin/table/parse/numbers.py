"""Numbers as people write them: either decimal mark, grouped thousands, currency and percent."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearkin.table.column import Column, distinct, flags, matches, tally
from nearkin.table.parse.gaps import value_gaps
from nearkin.table.parse.units import CURRENCY, LETTER, MEASURE, common_unit
from nearkin.table.source import Source

_SPACE = "[ \u00a0\u2009\u202f]"
_MINUS = "[-−–]"
_SIGN = "[-+−–]"
_OTHER = {".": ",", ",": "."}
_HEAD = 256  # cells looked at first, in the hope that they spare a pass over the rest


def _pattern(mark: str) -> str:
    point = re.escape(mark)
    groupings = (re.escape(_OTHER[mark]), _SPACE, "['’]")
    grouped = "|".join(rf"[1-9]\d{{0,2}}(?:{between}\d{{3}})+" for between in groupings)
    lakhs = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if mark == "." else ""
    whole = rf"(?:\d+|{grouped}{lakhs})"
    body = rf"(?:{whole}(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d+)?"
    before = rf"{CURRENCY}{_SPACE}*"
    after = rf"(?:{_SPACE}*(?:{CURRENCY}|{MEASURE})|{_SPACE}{LETTER})"
    return (
        rf"{_SIGN}?(?:{before})?{body}|{_SIGN}?{body}{after}|{before}{_SIGN}{_SPACE}?{body}"
        rf"|\((?:{before})?{body}(?:{after})?\)|{before}\({body}\)|{whole}{point}\d+{_MINUS}"
    )


_NUMBER = {mark: _pattern(mark) for mark in ".,"}
_INFINITY = rf"{_SIGN}?(?i:inf|infinity|∞)"
_TWO_WAYS = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"


@dataclass(frozen=True)
class Parsed:
    """A column read as numbers or as dates."""

    values: NDArray[np.float64]  # NaN for gaps and for strays
    strays: NDArray[np.bool_]  # cells that are neither a value nor a gap
    style: str = ""  # the unit around a number, as in "${}"; or the order of day and month

    @classmethod
    def spread(
        cls, values: NDArray[np.float64], cells: pa.Array, rows: NDArray[np.int64], style: str = ""
    ) -> "Parsed":
        """The reading of a column, from the values of its `distinct` cells and their positions."""
        strays = np.isnan(values) & ~value_gaps(cells)
        return cls(np.append(values, np.nan)[rows], np.append(strays, False)[rows], style)


def looks_numeric(trimmed: pa.Array) -> NDArray[np.bool_]:
    """Which cells are numbers under either decimal mark."""
    return matches(trimmed, f"{_NUMBER['.']}|{_NUMBER[',']}|{_INFINITY}")


def are_whole(values: NDArray[np.float64]) -> bool:
    """Whether no value has a fraction."""
    return not any((np.floor(part) < part).any() for part in (values[:_HEAD], values))


def plain_numbers(column: Column) -> tuple[NDArray[np.float64], str] | None:
    """The values and their mark, if every cell is a gap or digits with at most one mark."""
    cells = column.trimmed
    if (values := _try_cast(cells)) is not None:
        return values, "."
    if _try_cast(pc.replace_substring(cells[:_HEAD], ",", ".")) is None:
        return None
    if (values := _try_cast(pc.replace_substring(cells, ",", "."))) is None:
        return None
    return None if flags(pc.match_substring(cells, ".")).any() else (values, ",")


def parse_numbers(column: Column, plain: tuple[NDArray[np.float64], str] | None = None) -> Parsed:
    """Read a text column as numbers, refusing one whose decimal mark cannot be told.

    `plain` is what `plain_numbers` gave, if the caller has it already.
    """
    source, key = column.source, ("decimal", column.name)
    mark = source.decimal or source.settled.get(key)
    plain = plain or plain_numbers(column)
    if plain and (mark == plain[1] or _is_beyond_doubt(column, plain[1], settled=bool(mark))):
        return Parsed(plain[0], np.zeros(len(column), bool))

    cells, positions = distinct(column.trimmed)
    rows = tally(positions, len(cells))
    fits = {mark: matches(cells, _NUMBER[mark]) for mark in ".,"}
    mark = mark or _choose_mark(column, cells, rows, fits)
    if mark:
        source.settled[key] = mark
    valid = fits[mark or "."]
    numbers = cells.filter(valid)
    unit, foreign = common_unit(numbers, rows[valid])
    values = np.where(matches(cells, _INFINITY), np.inf, np.nan)
    values[valid] = np.where(foreign, np.nan, _read(numbers, mark or "."))
    return Parsed.spread(values, cells, positions, unit)


def decimal_mark(column: Column) -> str:
    """The mark that a number written into this parsed column should have."""
    source = column.source
    usual = "," if source.separator == ";" else "."
    known = source.decimal or source.settled.get(("decimal", column.name))
    return known or _mark_of_source(source) or usual


def _cast(cells: pa.Array) -> NDArray[np.float64]:
    return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)


def _try_cast(trimmed: pa.Array) -> NDArray[np.float64] | None:
    try:
        for cells in (trimmed[:_HEAD], trimmed)[len(trimmed) <= _HEAD :]:
            gaps = value_gaps(cells)
            values = _cast(pc.if_else(gaps, None, cells) if gaps.any() else cells)
    except pa.ArrowInvalid:
        return None
    return values


def _is_beyond_doubt(column: Column, mark: str, settled: bool) -> bool:
    """Whether plain numbers with `mark` have no other reading. If so, that settles the mark."""
    for cells in (column.trimmed[:_HEAD], column.trimmed):
        marked = cells.filter(pc.match_substring(cells, mark))
        marked = marked.filter(~value_gaps(marked))
        if len(marked) and not settled and not matches(marked, _TWO_WAYS).all():
            column.source.settled["decimal", column.name] = mark
            return True
    return len(marked) == 0


def _read(numbers: pa.Array, mark: str) -> NDArray[np.float64]:
    """The values of cells that are all numbers under one decimal mark."""
    digits = pc.replace_substring(numbers, _OTHER[mark], "")
    if matches(digits, r"[-+]?[\d.,]+").all():
        return _cast(pc.replace_substring(digits, ",", "."))
    digits = pc.extract_regex(numbers, r"(?P<body>(?:^[.,]|[^rs][.,])?\d(?:.*\d)?)").field("body")
    digits = pc.replace_substring_regex(digits, rf"^[^\d.,]|[^\d{mark}eE+-]", "")
    size = _cast(pc.replace_substring(digits, ",", "."))
    negative = flags(pc.match_substring_regex(numbers, rf"(?:^|[^eE]){_MINUS}|\("))
    return np.where(negative, -size, size)


def _choose_mark(
    column: Column, cells: pa.Array, rows: NDArray[np.int64], fits: dict[str, NDArray[np.bool_]]
) -> str | None:
    """The column's decimal mark, or None if nothing hangs on it."""
    point, comma = fits["."], fits[","]
    for_point, for_comma = rows[point & ~comma].sum(), rows[comma & ~point].sum()
    if for_point or for_comma:
        return "." if for_point >= for_comma else ","
    numbers = cells.filter(point)
    as_point, as_comma = _read(numbers, "."), _read(numbers, ",")
    doubtful = as_point != as_comma
    if not doubtful.any():
        return None
    if mark := _mark_by_custom(column.source, numbers.filter(doubtful), as_point[~doubtful]):
        return mark
    first = int(doubtful.argmax())
    one, other = sorted([abs(as_point[first]), abs(as_comma[first])])
    raise column.refuse(
        pc.index(column.trimmed, numbers[first]).as_py(),
        f"could mean {one:g} or {other:.0f}, and nothing else in the table tells which. "
        + column.source.remedy("--decimal point or --decimal comma", "decimal", "numbers"),
    )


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


def as_numbers(values: NDArray[np.float64]) -> pa.Array:
    """Values as an Arrow array, of integers where that loses nothing."""
    numbers = pa.array(values, from_pandas=True)
    whole = are_whole(values) and not (np.abs(values) >= 2**53).any()
    return numbers.cast(pa.int64()) if whole and numbers.null_count < len(values) else numbers
