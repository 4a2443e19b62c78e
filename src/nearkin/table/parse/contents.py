"""Whether a column of text holds numbers, dates or words."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearkin.core.display import printable
from nearkin.table.column import Column, distinct, flags, matches, tally
from nearkin.table.names import is_named_like_a_code
from nearkin.table.parse.dates import looks_dated, looks_timed, parse_dates, parse_times
from nearkin.table.parse.gaps import value_gaps
from nearkin.table.parse.numbers import (
    Parsed,
    are_whole,
    looks_numeric,
    parse_numbers,
    plain_numbers,
)
from nearkin.table.parse.units import common_unit

_MOST_DIGITS = 15  # what a float64 keeps exactly


@dataclass(frozen=True)
class Contents:
    """What a text column holds: "number", "date", "time" or "text"."""

    holds: str
    parsed: Parsed | None = None
    remark: str = ""  # why cells that look like numbers stay text


def read_contents(column: Column, remedy: str = "") -> Contents:
    """Tell what a text column holds. A few words among values are refused, not made levels."""
    contents = _contents(column)
    if contents.parsed is None or not contents.parsed.strays.any():
        return contents
    name, holds, strays = printable(column.name), contents.holds, contents.parsed.strays
    remedy = remedy or (
        f'read such cells as gaps with --kind "{name}={holds}", or the column as labels with '
        f'--kind "{name}=category" (in Python, kinds=)'
    )
    more = f", and is the first of {strays.sum():,} such cells" if strays.sum() > 1 else ""
    raise column.refuse(
        int(strays.argmax()),
        f"is not a {holds} like the rest of that column{more}. Correct it, or {remedy}.",
    )


def _contents(column: Column) -> Contents:
    if plain := plain_numbers(column):
        return _numbers_or_codes(column, plain)
    words, positions = distinct(column.trimmed)
    present = ~value_gaps(words)
    words, rows = words.filter(present), tally(positions, len(present))[present]

    def mostly(fitting: NDArray[np.bool_]) -> bool:
        return bool(rows[fitting].sum() * 2 > rows.sum())

    if not mostly(flags(pc.match_substring_regex(words, r"\d"))):
        return Contents("text")
    numeric = looks_numeric(words)
    if mostly(numeric) and _are_values(column, words, rows, numeric):
        foreign = common_unit(words.filter(numeric), rows[numeric])[1]
        if rows[numeric][foreign].sum() <= max(1, 0.02 * rows.sum()):
            return _numbers_or_codes(column, None)
        return _mixed(column, words.filter(numeric).filter(foreign), "amounts in several units")
    dated = looks_dated(words)
    if mostly(dated & ~numeric) and _are_values(column, words, rows, dated):
        return Contents("date", parse_dates(column))
    if mostly(numeric | dated):
        remark = f"{'numbers' if mostly(numeric) else 'dates'} mixed with text"
        if rows[numeric | dated].sum() < 0.8 * rows.sum() or is_named_like_a_code(column.name):
            return Contents("text", remark=remark)
        return _mixed(column, words.filter(~(numeric if mostly(numeric) else dated)), remark)
    if looks_timed(words).all() and not (times := parse_times(column)).strays.any():
        return Contents("time", times)
    return Contents("text")


def _mixed(column: Column, odd: pa.Array, remark: str) -> Contents:
    """Text that is mostly values, of which the user should hear."""
    if len(odd):
        row = int(flags(pc.is_in(column.trimmed, odd)).argmax())
        column.source.note(str(column.refuse(row, f"makes that column one of labels: {remark}.")))
    return Contents("text", remark=remark)


def _are_values(
    column: Column, words: pa.Array, rows: NDArray[np.int64], fitting: NDArray[np.bool_]
) -> bool:
    """Whether the cells that do not fit are slips in a column of values, not levels of codes."""
    strays, spellings = rows[~fitting].sum(), (~fitting).sum()
    if not strays:
        return True
    if is_named_like_a_code(column.name):
        return False
    if strays == 1:
        return not matches(words.filter(~fitting), r"\d+\+")[0] or fitting.sum() > 20
    measured = not matches(words.filter(fitting), r"\d+").all()
    if not measured and matches(words.filter(~fitting), r"[A-Z]*\d+[A-Z+]*").all():
        return False  # codes such as 136A, or a last band such as 3+
    if fitting.sum() > 20 or measured:
        return spellings <= 3 or (measured and strays <= 0.1 * rows.sum())
    return strays <= 0.005 * rows.sum()


def _numbers_or_codes(column: Column, plain: tuple[NDArray[np.float64], str] | None) -> Contents:
    cells = column.trimmed
    if plain and np.isnan(plain[0]).all():
        only_gaps = flags(pc.is_in(pc.utf8_lower(cells), pa.array(["none", "unknown", "-"])))
        return Contents("text") if only_gaps.any() else Contents("number", parse_numbers(column))
    if plain is None or are_whole(plain[0]):
        lengths = pc.binary_length(cells).fill_null(0).to_numpy()
        zeroed = cells.filter(flags(pc.starts_with(cells, "0")) & (lengths > 1))
        if matches(zeroed, r"0\d+").any() and not matches(cells, r"-?\d*[.,]\d+").any():
            return Contents("text", remark="codes with leading zeros")
        long = matches(cells.filter(lengths > _MOST_DIGITS), r"\d+").sum()
        if long and long * 2 > (~value_gaps(cells)).sum():
            return Contents("text", remark=f"codes of more than {_MOST_DIGITS} digits")
    return Contents("number", parse_numbers(column, plain))
