"""Parse numbers as people write them: either decimal mark, grouped thousands, signs and units.

A unit is kept as a *form*, such as "${}" or "{} km/h". `NUMBERS`, at the end, is the notation.
"""

import re
from collections import Counter
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearkin.table.parse.gaps import without_usual_gaps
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
from nearkin.table.table import Source, strings
from nearkin.table.text import narrow
from nearkin.table.text_bytes import any_holds

# Currencies, magnitudes and units.
SIGNS = "$¢£¥฿₠-₿"
_CURRENCY = (
    rf"[A-Z]{{0,2}}[{SIGNS}]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|BRL|MXN"
    r"|ZAR|kr\.?|zł|Kč|Rs\.?|Fr\."
)
# Any text may follow a number, but what leads one is mostly a code, as in `PC 17599`.
_BEFORE = re.compile(rf"(?:(?:[<>]=?|[≤≥~]) ?)?(?P<money>(?:{_CURRENCY}) *)?")
_AFTER = re.compile(rf" *(?:[^\W\d_]|[%‰°/\"'{SIGNS}]|\+(?!\d)).*|")
_MAGNITUDE = re.compile(r"(?:[kKMB]| ?(?:bn|thousand|million|billion))(?![\w/])")
_MONEY_MAGNITUDE = re.compile(rf"{_MAGNITUDE.pattern}| ?[kKmMB](?![\w/])")
_EXPONENTS = {"k": "e3", "t": "e3", "m": "e6", "b": "e9"}
_SYNONYMS = {"EUR": "€", "USD": "$", "US$": "$", "GBP": "£", "JPY": "¥", "INR": "₹"}
_SECONDS = {"week": 604800, "wk": 604800, "day": 86400, "d": 86400, "hour": 3600, "hr": 3600}
_SECONDS |= {"h": 3600, "minute": 60, "min": 60, "second": 1, "sec": 1, "s": 1}
_BOUND = re.compile(r"^(?:[<>]=?|[≤≥~]) ?|(?<=\})\+")

# The digits themselves.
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


class Around(NamedTuple):
    """The sign, the power of ten and the unit that the text around some digits gives them."""

    sign: str
    exponent: str
    form: str


@lru_cache(4096)
def read_around(before: str, after: str) -> Around | None:
    """The meaning of the text before and after some digits; None if they are no number."""
    signs = "".join(re.findall("[-+(]", before)) + after[-1:] * after.endswith(("-", ")"))
    before, after = re.sub("[-+(]", "", before), re.sub(r"[-)]\Z", "", after)
    lead = _BEFORE.fullmatch(before)
    if not (lead and signs in ("", "+", "-", "()") and _AFTER.fullmatch(after)):
        return None
    money = lead["money"] or re.search(f"[{SIGNS}]", after)  # `5m` alone may be metres
    size = (_MONEY_MAGNITUDE if money else _MAGNITUDE).match(after)
    exponent = _EXPONENTS[size[0].strip()[0].lower()] if size else ""
    form = before + BARE + after[size.end() if size else 0 :]
    return Around("-" if signs in ("-", "()") else "", exponent, form)


@lru_cache(4096)
def meaning(form: str) -> str:
    """What a unit stands for, however it is spaced or spelled; empty for a bare number."""
    sign = form.replace(BARE, "").replace(" ", "")
    sign = _SYNONYMS.get(sign, sign.removesuffix(".").removesuffix("s") if len(sign) > 2 else sign)
    return sign if len(sign) == 2 and sign[0] in "mM" else sign.casefold()  # mW is not MW


def seconds_in(unit: str) -> float | None:
    """The length of a unit of time; None for any other unit."""
    return 1e-3 if meaning(unit) == "ms" else _SECONDS.get(meaning(unit))


def is_bound(form: str, unit: str) -> bool:
    """Whether a form sets a limit in that unit, as `<0.05` and `3+` do."""
    return bool(_BOUND.search(form)) and meaning(_BOUND.sub("", form)) in ("", meaning(unit))


def is_unmistakable(form: str) -> bool:
    """Whether a form can only be a unit: not a bound as in `>3` or `3+`, or a code as in `7A`."""
    return not re.search(r"^[<>≤≥~]|\+|\d\w|[^a-z]\d$|\}[^\W\d]$", form)


def is_short_unit(form: str) -> bool:
    """Whether a form is too short to be words that happen to follow a number."""
    return bool(re.fullmatch(rf"(?:[^\W\d]|[%‰°/.{SIGNS}]){{0,5}}", meaning(form)))


def shared_unit(parsed: Parsed) -> str:
    """The unit that a column's numbers share, in its commonest spelling; empty if there is none."""
    units = {form: rows for form, rows in parsed.rows.items() if BARE in form and meaning(form)}
    if not units:
        return ""
    totals: Counter[str] = Counter()
    for form, rows in units.items():
        totals[meaning(form)] += rows
    unit = max(units, key=lambda form: (totals[meaning(form)], units[form], form))
    bare = np.abs(parsed.values[parsed.having(lambda form: form == BARE)]) > 0
    if totals[meaning(unit)] > bare.sum() or re.fullmatch(f"[%{SIGNS}]", meaning(unit)):
        return unit
    amounts = np.unique(parsed.values[parsed.having(lambda form: form == unit)])
    return unit if len(amounts) >= 3 and is_unmistakable(unit) else ""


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
    gaps = np.isnan(values)
    numbers = pa.array(values, mask=gaps if gaps.any() else None)
    whole = are_whole(values) and not (np.abs(values) >= 2**53).any()
    return numbers.cast(pa.int64()) if whole and numbers.null_count < len(values) else numbers


def _cast(trimmed: pa.Array) -> Parsed | None:
    """A column in which every cell is a gap, or digits with at most one mark."""
    head = without_usual_gaps(trimmed[:_HEAD])
    if (parsed := _cast_numerals(head)) is None or len(trimmed) <= _HEAD:
        return parsed
    # Looking for gaps takes nearly as long as the cast, and most columns have none.
    parsed = None if head.null_count else _cast_numerals(trimmed)
    return parsed or _cast_numerals(without_usual_gaps(trimmed))


def _cast_numerals(cells: pa.Array) -> Parsed | None:
    signs = (cells[:_HEAD], "."), (cells, "."), (cells[:_HEAD], ",")
    mark = next((mark for part, mark in signs if any_holds(part, mark)), "")
    try:
        values = (pc.replace_substring(cells, ",", ".") if mark == "," else cells).cast("f8")
    except pa.ArrowInvalid:
        return None
    return Parsed.bare(values.to_numpy(zero_copy_only=False), mark)


def _custom(source: Source, cells: list[str], readings: Readings) -> str:
    """The usual decimal mark of a training column whose marks all precede exactly three digits."""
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
    """The mark to assume for later cells if training showed none; empty if there is no usual one.

    It is the point in a comma-separated file. Unless semicolons separate the cells, it is also the
    point in cells such as `1.250` and `$1,250`.
    """
    usual = all("." in cell or re.search(f"[{SIGNS}]|[+]$", cell) for cell in cells)
    return "." if source.separator == "," or (usual and source.separator != ";") else ""


NUMBERS = Notation(
    "number", "decimal", (".", ","), _read_number, _custom, _expected, _cast, one_per_file=True
)
