"""Dates, times and durations as people write them, read as seconds."""

import re
import unicodedata
from datetime import date, datetime
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearkin.table.column import distinct, flags, matches
from nearkin.table.parse.gaps import value_gaps
from nearkin.table.parse.notation import (
    BARE,
    Notation,
    Parsed,
    Reading,
    Readings,
    StandIns,
    differ,
    shown_by_table,
)
from nearkin.table.parse.zones import read_offset
from nearkin.table.source import Source
from nearkin.table.text import narrow

EPOCH = datetime(1970, 1, 1)
ORDERS = ("day-first", "month-first")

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

_CLOCK = (
    r"(\d{1,3}):([0-5]\d(?:\.\d+)?)(?::([0-6]\d(?:[.,]\d+)?))?(?: ?([AaPp])\.?[Mm]\.?(?![A-Z]))?"
)
_ZONE = r" ?((?:Z|UTC|GMT)?[-+]\d\d?(?::?\d\d)?|Z|[A-Z]{2,4}T|UTC)"
_TIME = re.compile(rf"(?:T|,? +|,? at ){_CLOCK}(?:{_ZONE})?(?![^ ])")
_WEEKDAY = re.compile(r"^(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +")
_DAY, _MONTH = r"(?P<day>\d\d?)", r"(?P<month>\d\d?)"
_YEAR, _LONG_YEAR = r"(?P<year>\d{4}|\d\d)", r"(?P<year>[12]\d{3}|9999)"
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
    r"(?P<year>(?:19|20)\d\d)[-/](?P<month>\d\d)",
    rf"{_MONTH}/(?P<year>(?:19|20)\d\d)",
    rf"{_LONG_YEAR}[- ]?Q(?P<quarter>[1-4])",
    rf"{_LONG_YEAR}(?P<month>\d\d)(?P<day>\d\d)",
)
_MATCHERS = [re.compile(layout).fullmatch for layout in _LAYOUTS]
_PIVOT = 69  # two-digit years from here up are in the 1900s, as in POSIX
_ISO = r"[12]\d{3}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?)?"
_AROUND_CLOCK = (
    r"^(?P<head>[^:]*[ T])(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-5]\d(?:\.\d{1,6})?))?(?P<tail>[-+ A-Za-z].*|)$"
)
_PARTS_OF_DAY = np.array([0, 12, 13])  # within each, AM and PM do the same to every hour

_SPANS = {"w(?:eeks?)?": 604800, "d(?:ays?)?": 86400, "h(?:ours?|rs?)?": 3600}
_SPANS |= {"m(?:in(?:ute)?s?)?": 60, "s(?:ec(?:ond)?s?)?": 1}
_DURATION = re.compile(
    "".join(rf"(?:(\d+(?:\.\d+)?) ?{span}\.?,? ?)?" for span in _SPANS) + f"(?:{_CLOCK})?"
)


def read_date(cell: str) -> Reading | None:
    """The cell's seconds since 1970 with its day first and with its month first, and its offset.

    A time with an offset is given in UTC, and one with none as the clock shows it.
    """
    cell, clock, form = narrow(cell), 0.0, BARE
    if ":" in cell and (time := _TIME.search(cell)):
        hour, minute, second, half, zone = time.groups("")
        offset, form = read_offset(zone)
        clock = _microseconds(hour, minute, second, half, most_hours=24) - offset * 10**6
        cell = cell[: time.start()] + cell[time.end() :]
    days = _days(cell) if len(cell) < 50 else None
    if days is None or clock != clock:
        return None
    return (days[0] * 86_400_000_000 + clock) / 1e6, (days[1] * 86_400_000_000 + clock) / 1e6, form


def read_duration(cell: str) -> Reading | None:
    """The seconds in a time of day or a duration, such as `9:30 PM`, `36:05:10` or `10h 55m`."""
    if not (cell and (found := _DURATION.fullmatch(narrow(cell)))):
        return None
    *amounts, hour, minute, second, half = found.groups("")
    spans = zip(amounts, _SPANS.values(), strict=True)
    seconds = sum(float(amount or 0) * span for amount, span in spans)
    seconds += _microseconds(hour, minute, second, half, most_hours=999) / 1e6 if hour else 0
    return (seconds, seconds, BARE) if seconds == seconds else None


def as_timestamps(seconds: NDArray[np.float64]) -> pa.Array:
    """Seconds since 1970 as an Arrow array."""
    microseconds = pa.array(np.rint(seconds * 1e6), from_pandas=True)
    return microseconds.cast(pa.int64(), safe=False).cast(pa.timestamp("us"))


def _microseconds(hour: str, minute: str, second: str, half: str, most_hours: int) -> float:
    """The time since midnight; NaN for one that no clock shows."""
    hours, seconds = int(hour), float(second[:9].replace(",", ".") or 0)
    if hours > (12 if half else most_hours) or seconds >= 61:
        return np.nan
    hours = hours % 12 + 12 * (half in "Pp") if half else hours
    return 3600 * 10**6 * hours + round((60 * float(minute) + seconds) * 1e6)


@lru_cache(2**15)
def _days(text: str) -> tuple[float, float] | None:
    """The days since 1970 of a date without its time, under each order."""
    text = _WEEKDAY.sub("", text)
    for place, layout in enumerate(_MATCHERS):
        if found := layout(text):
            parts = found.groupdict()
            year, day = int(parts["year"]), int(parts.get("day", 1))
            year += 0 if len(parts["year"]) == 4 else 2000 if year < _PIVOT else 1900
            month = _month(parts)
            first = _day_number(year, month, day)
            second = _day_number(year, day, month) if place < _SWAPPABLE else first
            return (first, second) if first == first or second == second else None
    return None


def _month(parts: dict[str, str]) -> int:
    if "name" not in parts:
        return int(parts["month"]) if "month" in parts else 3 * int(parts["quarter"]) - 2
    letters = filter(str.isalpha, unicodedata.normalize("NFD", parts["name"].lower()))
    return _MONTHS.get("".join(letters), 0)


def _day_number(year: int, month: int, day: int) -> float:
    try:
        return (date(year, month, day) - EPOCH.date()).days
    except ValueError:
        return np.nan


def _cast(trimmed: pa.Array) -> Parsed | None:
    """A column in which every cell is a gap, or an ISO date with no offset."""
    cells, positions = distinct(trimmed)
    present = ~value_gaps(cells)
    cells, seconds = cells.filter(present), np.full(len(present) + 1, np.nan)
    if not (matches(cells[:1], _ISO).all() and matches(cells, _ISO).all()):
        return None
    try:
        seconds[:-1][present] = cells.cast(pa.timestamp("us")).cast(pa.int64()).to_numpy() / 1e6
    except pa.ArrowInvalid:
        return None
    return Parsed.bare(seconds[positions])


def _stand_ins(cells: pa.Array) -> StandIns:
    """A time is read at the start of its part of the day, and the rest is added."""
    parts = pc.extract_regex(cells, _AROUND_CLOCK)
    timed = flags(parts.is_valid())
    head, *clock, tail = parts.filter(timed).flatten()
    hour, minute, second = (
        pc.utf8_lpad(digits, 1, "0").cast(pa.float64()).to_numpy() for digits in clock
    )
    part = np.searchsorted(_PARTS_OF_DAY, hour, "right") - 1
    starts = pa.array([f"{start}:00" for start in _PARTS_OF_DAY], cells.type).take(part)
    added = np.rint((3600 * (hour - _PARTS_OF_DAY[part]) + 60 * minute + second) * 1e6)

    def restore(readings: Readings) -> Readings:
        readings[:, timed] = (readings[:, timed] * 1e6 + added) / 1e6
        return readings

    joined = pc.binary_join_element_wise(head, starts, tail, pa.scalar("", cells.type))
    return pc.replace_with_mask(cells, timed, joined), restore


def _custom(source: Source, cells: list[str], readings: Readings, fitted: str) -> str:
    if shown := shown_by_table(source, DATES):
        return shown
    if "." not in cells[np.argmax(differ(readings))][:3]:
        return fitted
    source.note("Dates such as 03.04.2024 were read day-first, as dates with dots are.", "dates")
    return ORDERS[0]


DATES = Notation("date", "dates", ORDERS, read_date, _custom, _cast, _stand_ins)
DURATIONS = Notation("time", "dates", ORDERS, read_duration, _custom)
