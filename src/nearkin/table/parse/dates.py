"""Dates, times and durations as people write them, read as seconds."""

import re
import unicodedata
from contextlib import suppress
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearkin.table.column import matches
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
from nearkin.table.parse.zones import offset_in, seconds_ahead
from nearkin.table.source import Source
from nearkin.table.text import narrow

EPOCH = datetime(1970, 1, 1)
ORDERS = ("day-first", "month-first")
_LEADS = ("hours", "minutes")

_MONTH_NAMES = (
    "january february march april may june july august september october november december",
    "januar februar marz april mai juni juli august september oktober november dezember",
    "janvier fevrier mars avril mai juin juillet aout septembre octobre novembre decembre",
    "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
    "janeiro fevereiro marco abril maio junho julho agosto setembro outubro novembro dezembro",
    "gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre dicembre",
    "januari februari maart april mei juni juli augustus september oktober november december",
)
_MONTHS = {
    name[:length]: number
    for names in _MONTH_NAMES
    for number, name in enumerate(names.split(), 1)
    for length in (3, 4, None)
    if name[:length] != "jui"
} | {"mrz": 3, "mrt": 3, "juil": 7}

_CLOCK = r"(\d{1,3}):(\d\d(?:\.\d+)?)(?::(\d\d(?:[.,]\d+)?))?(?: ?([AaPp])\.?[Mm]\.?(?![A-Z]))?"
_ZONE = r" ?((?:Z|UTC|GMT)?[-+]\d\d?(?::?\d\d)?|Z|[A-Z]{2,4}T|UTC)"
_TIME = re.compile(rf"(?:T|,? +|,? at ){_CLOCK}(?:{_ZONE})?(?![^ ])")
_WEEKDAY = re.compile(r"^(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +")
_DAY, _MONTH = r"(?P<day>\d\d?)", r"(?P<month>\d\d?)"
_YEAR, _LONG_YEAR = r"(?P<year>\d{4}|\d\d)", r"(?P<year>\d{4})"
_NAME = r"(?P<name>[^\W\d_]{3,10})\.?"
_ORDINAL = r"(?:st|nd|rd|th|er|\.)?"
# The day and the month of the first three might be meant the other way round.
_SWAPPABLE = 3
_LAYOUTS = (
    rf"{_DAY}[-/]{_MONTH}[-/]{_YEAR}",
    rf"{_DAY}\. ?{_MONTH}\. ?{_LONG_YEAR}\.?",
    r"(?P<day>\d\d)\.(?P<month>\d\d)\.(?P<year>\d\d)",
    rf"{_LONG_YEAR}[-/.年년] ?{_MONTH}[-/.月월] ?{_DAY}[.日일]?",
    rf"{_DAY}{_ORDINAL}(?:[-/ ]| de | of )?{_NAME}(?:[-/]|,? | de )?{_YEAR}",
    rf"{_NAME}(?:[-/]| +){_DAY}{_ORDINAL}(?:[-/,]|,? ){_YEAR}",
    rf"{_LONG_YEAR}[-/ ]{_NAME}[-/ ]{_DAY}",
    rf"{_NAME}[-/ ]{_LONG_YEAR}",
    rf"{_LONG_YEAR}[-/](?P<month>\d\d)",
    rf"{_MONTH}/{_LONG_YEAR}",
    rf"{_LONG_YEAR}[- ]?Q(?P<quarter>\d)",
    rf"{_LONG_YEAR}(?P<month>\d\d)(?P<day>\d\d)",
)
_MATCHERS = [re.compile(layout).fullmatch for layout in _LAYOUTS]
_PIVOT = 69  # two-digit years from here up are in the 1900s, as in POSIX
_ISO = r"[12]\d{3}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?)?"
# The days since 1970 at which month 12 * year + month starts, for any digits in those places.
_MONTH_STARTS = (np.arange(121_000) - 12 * 1970 - 1).astype("M8[M]").astype("M8[D]").astype(float)

_SPANS = {"w(?:eeks?)?": 604800, "d(?:ays?)?": 86400, "h(?:ours?|rs?)?": 3600}
_SPANS |= {"m(?:in(?:ute)?s?)?": 60, "s(?:ec(?:ond)?s?)?": 1}
_DURATION = re.compile(
    "".join(rf"(?:(\d+(?:\.\d+)?) ?{span}\.?,? ?)?" for span in _SPANS) + f"(?:{_CLOCK})?"
)


def as_timestamps(seconds: NDArray[np.float64]) -> pa.Array:
    """Seconds since 1970 as an Arrow array."""
    microseconds = pa.array(np.rint(seconds * 1e6), from_pandas=True)
    return microseconds.cast(pa.int64(), safe=False).cast(pa.timestamp("us"))


def _read_date(cell: str, number: Number) -> Reading | None:
    """The cell's seconds since 1970 with its day first and with its month first, and its offset.

    A time with an offset is given in UTC, and one with none as the clock shows it.
    """
    cell, clock, offset = narrow(cell), 0.0, ""
    if ":" in cell and (time := _TIME.search(cell)):
        ahead = seconds_ahead(offset := offset_in(time[5] or ""), number)
        clock = _microseconds(time.groups("")[:4], number, most_hours=24) - ahead * 1e6
        clock = only_if(abs(ahead) < 86400, clock)
        cell = cell[: time.start()] + cell[time.end() :]
    cell = _WEEKDAY.sub("", cell)
    for place, layout in enumerate(_MATCHERS if len(cell) < 50 else ()):
        if found := layout(cell):
            parts = found.groupdict()
            year, month = _year(parts, number), _month(parts, number)
            day = number(parts.get("day", "1"))
            first = _seconds(year, month, day, clock)
            second = _seconds(year, day, month, clock) if place < _SWAPPABLE else first
            return first, second, BARE + offset
    return None


def _read_duration(cell: str, number: Number) -> Reading | None:
    """The seconds in `9:30 PM`, `36:05:10` or `10h 55m`. `9:30` is led by hours or by minutes."""
    if not (cell and (found := _DURATION.fullmatch(narrow(cell)))):
        return None
    amounts, clock = found.groups("0")[: len(_SPANS)], found.groups("")[len(_SPANS) :]
    seconds = sum(number(n) * span for n, span in zip(amounts, _SPANS.values(), strict=True))
    seconds += _microseconds(clock, number, most_hours=999) / 1e6 if clock[0] else 0
    is_short = found.start(len(_SPANS) + 1) == 0 and not any(clock[2:])
    return seconds, seconds / 60 if is_short else seconds, BARE


def _microseconds(clock: tuple[str, ...], number: Number, most_hours: int) -> Any:
    """The time since midnight; NaN for one that no clock shows."""
    hour, minute, second, half = clock
    hours, minutes = number(hour), number(minute)
    seconds = number(second[:9].replace(",", ".") or "0")
    valid = (hours <= (12 if half else most_hours)) & (minutes < 60) & (seconds < 61)
    hours = hours % 12 + 12 * (half in "Pp") if half else hours
    return only_if(valid, 3600e6 * hours + ((60 * minutes + seconds) * 1e6 + 0.5) // 1)


def _year(parts: dict[str, str], number: Number) -> Any:
    """0 for one that is likelier part of a code, as in `4500-01-02`, or `1001-01` with no day."""
    year = number(parts["year"])
    if len(parts["year"]) == 2:
        return year + 1900 + 100 * (year < _PIVOT)
    likely = abs(year - 2000) <= (1000 if "day" in parts else 400)
    return year * (likely | (year == 1) | (year == 9999))  # as programs write "never"


def _month(parts: dict[str, str], number: Number) -> Any:
    if "name" not in parts:
        return number(parts["month"]) if "month" in parts else 3 * number(parts["quarter"]) - 2
    letters = filter(str.isalpha, unicodedata.normalize("NFD", parts["name"].lower()))
    return _MONTHS.get("".join(letters), 0)


def _seconds(year: Any, month: Any, day: Any, microseconds: Any) -> Any:
    """The seconds since 1970; NaN if the calendar has no such day."""
    months = 12 * year + month
    if isinstance(months, np.ndarray):
        start, end = _MONTH_STARTS[np.array([months, months + 1], int)]
    else:
        start, end = _MONTH_STARTS.item(int(months)), _MONTH_STARTS.item(int(months) + 1)
    valid = (year > 0) & (month > 0) & (month <= 12) & (day > 0) & (day <= end - start)
    return only_if(valid, ((start + day - 1) * 86400e6 + microseconds) / 1e6)


def _cast(trimmed: pa.Array) -> Parsed | None:
    """A column in which every cell is a gap, or an ISO date with no offset."""
    cells = pc.if_else(pc.is_in(trimmed, USUAL_GAPS), None, trimmed)
    if matches(cells, _ISO).sum() + cells.null_count == len(cells):
        with suppress(pa.ArrowInvalid):
            microseconds = cells.cast(pa.timestamp("us")).cast(pa.int64())
            return Parsed.bare(microseconds.to_numpy(zero_copy_only=False) / 1e6)
    return None


def _usual_order(source: Source, cells: list[str], readings: Readings, fitted: str) -> str:
    if shown := shown_by_table(source, DATES):
        return shown
    if "." not in cells[np.argmax(differ(readings))][:3]:
        return fitted
    source.note("Dates such as 03.04.2024 were read day-first, as dates with dots are.", "dates")
    return ORDERS[0]


def _usual_lead(source: Source, cells: list[str], readings: Readings, fitted: str) -> str:
    """As in the results of a race, `59:10` beside `1:02:03` is minutes, being no time of day."""
    longest = readings[0, differ(readings)].max() / 3600
    by_minutes = 24 < longest < 60 and any(cell.count(":") == 2 for cell in cells)
    return fitted or _LEADS[bool(by_minutes)]


DATES = Notation("date", "dates", ORDERS, _read_date, _usual_order, _cast)
DURATIONS = Notation("time", "times", _LEADS, _read_duration, _usual_lead)
