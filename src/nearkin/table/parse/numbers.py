"""Numbers as people write them: either decimal mark, grouped thousands, signs and units."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearkin.table.column import strings
from nearkin.table.parse.gaps import USUAL_GAPS
from nearkin.table.parse.notation import (
    BARE,
    Notation,
    Parsed,
    Reading,
    Readings,
    differ,
    shown_by_table,
)
from nearkin.table.parse.shapes import Number, only_if
from nearkin.table.parse.units import SIGNS, is_short_unit, read_around
from nearkin.table.source import Source
from nearkin.table.text import narrow

MOST_DIGITS = 15  # what a float64 keeps exactly

_HEAD = 256  # cells looked at first, in the hope that they spare a pass over the rest
_OTHER = {".": ",", ",": "."}
# What stands before the digits, the digits with their marks, an exponent, and what follows.
_PARTS = re.compile(
    r"(\D*?)((?:(?<![a-z])[.,])?\d(?:[\d.,' ]*\d)?(?:[.,](?!\w)|[.,](?=[eE][-+]?\d))?)"
    r"([eE][-+]?\d+)?(.*)",
    re.DOTALL,
)
_GROUPS = r"\d{{1,3}}(?P<between>[{} '])\d{{3}}(?:(?P=between)\d{{3}})*"
_LAKHS = r"\d\d?(?:,\d\d)+,\d{3}"
_WITH_POINT = re.compile(rf"(?:\d*|(?P<grouped>{_GROUPS.format(',')}|{_LAKHS}))(?:\.\d*)?")
_WITH_COMMA = re.compile(rf"(?:\d*|(?P<grouped>{_GROUPS.format('.')}))(?:,\d*)?")
_INFINITY = re.compile(r"([-+]?)(?:inf|infinity|∞)", re.IGNORECASE)


def _read_number(cell: str, number: Number) -> Reading | None:
    """The cell's value with a decimal point and with a decimal comma, and its unit."""
    cell = narrow(cell)
    if not (parts := _PARTS.fullmatch(cell)):
        endless = _INFINITY.fullmatch(cell)
        return (value := float(f"{endless[1]}inf"), value, BARE) if endless else None
    before, digits, exponent, after = parts.groups("")
    around = read_around(before, after)
    if around is None or (exponent and around.exponent) or (after == "-" and digits.isdecimal()):
        return None
    text = around.sign + digits.replace(" ", "").replace("'", "") + (exponent or around.exponent)
    if digits.isdecimal():
        return (value := number(text)), value, around.form
    if digits[:-1].isdecimal():  # `1995.` and `1995,` prove nothing, and `(1995.)` is no debt
        value = number(text.replace(digits, digits[:-1]))
        return None if "(" in before else (value, value, around.form)
    point = comma = np.nan
    if fit := _WITH_POINT.fullmatch(digits):  # thousands are never led by a zero
        point = only_if(not fit["grouped"] or number(digits[0]) > 0, number(text.replace(",", "")))
    if fit := _WITH_COMMA.fullmatch(digits):
        text = text.replace(".", "").replace(",", ".")
        comma = only_if(not fit["grouped"] or number(digits[0]) > 0, number(text))
    return point, comma, around.form


def looks_numeric(trimmed: pa.Array) -> NDArray[np.bool_]:
    """Which cells are numbers on their own evidence, with at most a sign or a short unit."""
    readings = (NUMBERS.read(cell or "") for cell in strings(trimmed))
    return np.array([bool(found and is_short_unit(found[2])) for found in readings], bool)


def are_whole(values: NDArray[np.float64]) -> bool:
    """Whether no value has a fraction."""
    return not any((np.floor(part) < part).any() for part in (values[:_HEAD], values))


def as_numbers(values: NDArray[np.float64]) -> pa.Array:
    """Values as an Arrow array, of integers where that loses nothing."""
    numbers = pa.array(values, from_pandas=True)
    whole = are_whole(values) and not (np.abs(values) >= 2**53).any()
    return numbers.cast(pa.int64()) if whole and numbers.null_count < len(values) else numbers


def _cast(trimmed: pa.Array) -> Parsed | None:
    """A column in which every cell is a gap, or digits with at most one mark."""
    for cells in (trimmed[:_HEAD], trimmed)[len(trimmed) <= _HEAD :]:
        if (gaps := pc.is_in(cells, USUAL_GAPS)).true_count:
            cells = pc.if_else(gaps, None, cells)
        signs = (cells[:_HEAD], "."), (cells, "."), (cells[:_HEAD], ",")
        mark = next((mark for part, mark in signs if pc.match_substring(part, mark).true_count), "")
        try:
            values = (pc.replace_substring(cells, ",", ".") if mark == "," else cells).cast("f8")
        except pa.ArrowInvalid:
            return None
    return Parsed.bare(values.to_numpy(zero_copy_only=False), mark)


def _custom(source: Source, cells: list[str], readings: Readings) -> str:
    """The decimal mark of a column whose only marks stand before exactly three digits."""
    doubtful = [cells[place] for place in np.flatnonzero(differ(readings))]
    bare = np.abs(readings[0, readings[0] == readings[1]])
    used = [mark for mark in ".," if any(mark in cell for cell in doubtful)]
    if len(used) == 2:
        return shown_by_table(source, NUMBERS)
    (mark,) = used
    # Decimal commas go with semicolons, so there a point may well group thousands.
    programs_point = mark == "." and source.separator != ";"
    # With a fixed three decimals, 987 would have them too; with free ones, some would be shorter.
    thousands = len(doubtful) >= 5 or all(f"{mark}000" in cell for cell in doubtful)
    if thousands and bare.any() and bare.max() < 1000 and not programs_point:
        return _OTHER[mark]
    if bare.max(initial=0) >= 1000:
        return mark
    if shown := shown_by_table(source, NUMBERS):
        return shown
    if not programs_point and all(re.search(f"[{SIGNS}]|[+]$", cell) for cell in doubtful):
        return _OTHER[mark]
    return "." if programs_point or source.separator == "," else ""


def _expected(source: Source, cells: list[str]) -> str:
    """The point, in a comma-separated file, in `1.250` and in `$1,250`; but not by semicolons."""
    usual = all("." in cell or re.search(f"[{SIGNS}]|[+]$", cell) for cell in cells)
    return "." if source.separator == "," or (usual and source.separator != ";") else ""


NUMBERS = Notation(
    "number", "decimal", (".", ","), _read_number, _custom, _expected, _cast, one_per_file=True
)
