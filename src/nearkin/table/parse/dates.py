"""Parse dates, times, time zones and durations as people write them, as seconds.

`DATES` and `DURATIONS`, at the end, are the notations. The functions that take `number` serve one
cell or an array of them (see `shapes`), so they use arithmetic where a branch would be usual.
"""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta, timezone, tzinfo
from functools import cache, partial
from itertools import chain
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from nearkin.table.parse.gaps import without_usual_gaps
from nearkin.table.parse.notation import (
    BARE,
    IN_UTC,
    Notation,
    Parsed,
    Reading,
    Readings,
    differ,
    shown_by_table,
)
from nearkin.table.parse.shapes import Number, only_if
from nearkin.table.table import Source, matches
from nearkin.table.text import narrow

# Hours ahead of UTC. IST is left out, because India, Ireland and Israel all use it.
_ABBREVIATIONS = {
    -10: "HST", -9: "AKST", -8: "PST AKDT", -7: "MST PDT", -6: "CST MDT", -5: "EST CDT", -4: "EDT",
    -3.5: "NST", -3: "ADT ART BRT", -2.5: "NDT", 0: "Z UTC GMT WET", 1: "BST CET WAT WEST",
    2: "CAT CEST EET SAST", 3: "EAT EEST IDT MSK TRT", 5: "PKT", 5.75: "NPT", 7: "ICT WIB",
    8: "AWST HKT MYT PHT SGT", 9: "JST KST", 9.5: "ACST", 10: "AEST", 10.5: "ACDT", 11: "AEDT",
    12: "NZST", 13: "NZDT",
}  # fmt: skip
_OFFSETS = {
    name: f"{int(hours):+03}:{round(60 * (abs(hours) % 1)):02}"
    for hours, names in _ABBREVIATIONS.items()
    for name in names.split()
}
# Many zones keep the same time. These are tried first, as the names that a reader knows.
_FAMILIAR = (
    *("America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles"),
    *("Europe/London", "Europe/Berlin", "Europe/Athens", "Asia/Kolkata", "Australia/Darwin"),
    *("Australia/Sydney", "Pacific/Auckland"),
)
_OFFSET = re.compile(r"([-+])(\d\d?):?(\d\d)?$")
_QUARTER = 900  # clocks change on a quarter of an hour
_FIRST, _LAST = -6e10, 2.5e11  # seconds that stay within Python's years, whatever the offset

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
_ZONE = r" ?((?:Z|UTC|GMT)?[-+]\d\d?(?::?\d\d)?|Z|[A-Z]{2,4}T|UTC|MSK|WIB)"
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
    rf"{_LONG_YEAR}[-/ ]{_NAME}",
    rf"{_LONG_YEAR}[-/](?P<month>\d\d)",
    rf"{_MONTH}/{_LONG_YEAR}",
    rf"{_LONG_YEAR}[- ]?Q(?P<quarter>\d)",
    rf"{_LONG_YEAR}[- ]?W(?P<week>\d\d?)(?:-(?P<weekday>\d))?",
    rf"{_LONG_YEAR}(?P<month>\d\d)(?P<day>\d\d)?(?:\.0)?",
)
_MATCHERS = [re.compile(layout).fullmatch for layout in _LAYOUTS]
_SERIAL = re.compile(r"\d{5}(?:[.,]\d+)?")  # a spreadsheet's days since 1899-12-30
_MILLISECONDS = re.compile(r"-?\d{11,13}")  # since 1970, as pandas writes JSON
SERIAL_RANGE = (10_000, 73_000)  # from 1927 to 2099
POSIX_LAST_YEAR = 2068  # the latest that two digits mean, unless a column shows otherwise
_ISO = r"[12]\d{3}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?)?"
# The days since 1970 at which month 12 * year + month starts, for any digits in those places.
_MONTH_STARTS = (np.arange(121_000) - 12 * 1970 - 1).astype("M8[M]").astype("M8[D]").astype(float)

_SPANS = {"w(?:eeks?)?": 604800, "d(?:ays?)?": 86400, "h(?:ours?|rs?)?": 3600}
_SPANS |= {"m(?:in(?:ute)?s?)?": 60, "s(?:ec(?:ond)?s?)?": 1}
_DURATION = re.compile(
    "".join(rf"(?:(\d+(?:\.\d+)?) ?{span}\.?,? ?)?" for span in _SPANS) + f"(?:{_CLOCK})?"
)
_ISO_DURATION = re.compile(r"P(?=T?\d)((?:[\d.]+[WD])*)(?:T((?:[\d.]+[HMS])+))?")


def offset_in(text: str) -> str:
    """An offset or a zone's abbreviation, in the form `+05:30`. An unknown name is no offset."""
    if found := _OFFSET.search(text):
        return f"{found[1]}{found[2]:0>2}:{found[3] or '00'}"
    return _OFFSETS.get(text, "")


def has_offset(form: str) -> bool:
    """Whether a time in this form, such as `{}+05:30`, was converted to UTC."""
    return form.startswith((f"{BARE}+", f"{BARE}-"))


def seconds_ahead(offset: str, number: Number = float) -> Any:
    """How far an offset in the form `+05:30` is ahead of UTC."""
    return 3600 * number(offset[:3]) + 60 * number(offset[0] + offset[4:]) if offset else 0


@cache
def zone_named(name: str) -> tzinfo:
    """The zone with a name such as `Europe/Paris` or `+02:00`."""
    if name[0] in "+-" or name == "UTC":
        return timezone(timedelta(seconds=seconds_ahead(offset_in(name))))
    return ZoneInfo(name)


def is_zone(name: str) -> bool:
    """Whether a name is empty, or one that `zone_named` knows."""
    try:
        return not name or bool(zone_named(name))
    except (KeyError, ValueError, OSError):
        return False


def zone_of(parsed: Parsed) -> str:
    """The zone whose offsets a column's times have; UTC if no one zone has, and empty if none."""
    forms = list(filter(has_offset, parsed.forms))
    if len(forms) < 2 and all(form.endswith(":00") for form in forms):  # polars takes no others
        return forms[0].removeprefix(BARE) if forms else ""
    samples = []
    for form in forms:
        seconds = np.unique(parsed.values[parsed.having(form.__eq__)]).clip(_FIRST, _LAST)
        offset = timedelta(seconds=seconds_ahead(offset_in(form)))
        samples += [(moment, offset) for moment in seconds[:: len(seconds) // 200 + 1].tolist()]
    for name in filter(is_zone, chain(_FAMILIAR, sorted(available_timezones()))):
        if all(datetime.fromtimestamp(at, ZoneInfo(name)).utcoffset() == by for at, by in samples):
            return name
    return "UTC" if len(forms) > 1 else forms[0].removeprefix(BARE)


def from_clock(seconds: NDArray[np.float64], zone: str) -> NDArray[np.float64]:
    """Times as a clock in `zone` shows them, in UTC. An hour that comes twice is the first."""
    known = np.nan_to_num(seconds).clip(_FIRST, _LAST)
    quarters, positions = np.unique(known // _QUARTER * _QUARTER, return_inverse=True)
    start = datetime(1970, 1, 1, tzinfo=zone_named(zone))
    offsets = [at - (start + timedelta(seconds=at)).timestamp() for at in quarters.tolist()]
    return seconds - np.array(offsets)[positions]


def as_timestamps(seconds: NDArray[np.float64]) -> pa.Array:
    """Seconds since 1970 as an Arrow array."""
    microseconds = pa.array(np.rint(seconds * 1e6), from_pandas=True)
    return microseconds.cast(pa.int64(), safe=False).cast(pa.timestamp("us"))


def as_durations(seconds: NDArray[np.float64]) -> pa.Array:
    """Lengths of time as an Arrow array."""
    return as_timestamps(seconds).cast(pa.int64()).cast(pa.duration("us"))


def _read_date(cell: str, number: Number, last_year: int) -> Reading | None:
    """The cell's seconds since 1970 with its day first and with its month first, and its zone.

    A time with a known zone is given in UTC, and any other as the clock shows it.
    """
    cell, clock, zone = narrow(cell), 0.0, ""
    if _SERIAL.fullmatch(cell):
        days = number(cell.replace(",", "."))
        valid = (SERIAL_RANGE[0] <= days) & (days <= SERIAL_RANGE[1])
        return (seconds := only_if(valid, ((days - 25_569) * 86400 + 0.5) // 1)), seconds, BARE
    if _MILLISECONDS.fullmatch(cell):
        seconds = number(cell) / 1000
        seconds = only_if(abs(seconds - 2e8) > 1e7, seconds)  # 202401311230 means something else
        return seconds, seconds, IN_UTC
    if ":" in cell and (time := _TIME.search(cell)):
        ahead = seconds_ahead(offset := offset_in(time[5] or ""), number)
        clock = _microseconds(time.groups("")[:4], number, most_hours=24) - ahead * 1e6
        clock, zone = only_if(abs(ahead) < 86400, clock), offset or f" {time[5] or ''}".rstrip()
        cell = cell[: time.start()] + cell[time.end() :]
    cell = _WEEKDAY.sub("", cell)
    for place, layout in enumerate(_MATCHERS if len(cell) < 50 else ()):
        if found := layout(cell):
            parts = {name: text for name, text in found.groupdict().items() if text}
            year = _year(parts, number, last_year)
            if "week" in parts:
                return (seconds := _iso_week(year, parts, number, clock)), seconds, BARE + zone
            month, day = _month(parts, number), number(parts.get("day", "1"))
            first = _seconds(year, month, day, clock)
            second = _seconds(year, day, month, clock) if place < _SWAPPABLE else first
            return first, second, BARE + zone
    return None


def _read_duration(cell: str, number: Number) -> Reading | None:
    """The seconds in `9:30 PM`, `36:05:10`, `10h 55m` or `PT36H5M`.

    `9:30` has two readings: it is led by hours or by minutes.
    """
    cell = narrow(cell)
    if iso := _ISO_DURATION.fullmatch(cell):
        cell = "".join(iso.groups("")).lower()
    if not (cell and (found := _DURATION.fullmatch(cell))):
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


def _year(parts: dict[str, str], number: Number, last_year: int) -> Any:
    """0 for one that is likelier part of a code, as in `4500-01-02`, or `1001-01` with no day."""
    year = number(parts["year"])
    if len(parts["year"]) == 2:
        return last_year - (last_year - year) % 100
    likely = abs(year - 2000) <= (1000 if "day" in parts else 400)
    return year * (likely | (year == 1) | (year == 9999))  # as programs write "never"


def _month(parts: dict[str, str], number: Number) -> Any:
    if "name" not in parts:
        return number(parts["month"]) if "month" in parts else 3 * number(parts["quarter"]) - 2
    return _month_number(parts["name"])


def _month_number(name: str) -> int:
    """From 1 for January; 0 if it is no month's name."""
    letters = filter(str.isalpha, unicodedata.normalize("NFD", name.lower()))
    return _MONTHS.get("".join(letters), 0)


def month_order(levels: Sequence[Any]) -> list[Any] | None:
    """The twelve months in order, spelled as the levels are, if those are names of months."""
    spellings = {_month_number(str(level)): level for level in levels}
    if not levels or len(spellings) < len(levels) or 0 in spellings:
        return None
    length = 3 if all(len(str(level)) <= 4 for level in levels) else None
    names = enumerate(_MONTH_NAMES[0].split(), 1)
    return [spellings.get(number, name[:length]) for number, name in names]


def _iso_week(year: Any, parts: dict[str, str], number: Number, microseconds: Any) -> Any:
    """The seconds since 1970. Week 1 is the one that holds 4 January, and starts on a Monday."""
    week, weekday = number(parts["week"]), number(parts.get("weekday", "1"))
    fourth = _seconds(year, 1, 4, 0) / 86400
    days = fourth - (fourth + 3) % 7 + 7 * (week - 1) + weekday - 1  # 1970 began on a Thursday
    valid = (week > 0) & (week <= 53) & (weekday > 0) & (weekday <= 7)
    return only_if(valid, days * 86400 + microseconds / 1e6)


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
    cells = without_usual_gaps(trimmed)
    if matches(cells, _ISO).sum() + cells.null_count == len(cells):
        with suppress(pa.ArrowInvalid):
            microseconds = cells.cast(pa.timestamp("us")).cast(pa.int64())
            return Parsed.bare(microseconds.to_numpy(zero_copy_only=False) / 1e6)
    return None


def _usual_order(source: Source, cells: list[str], readings: Readings) -> str:
    """The order for ambiguous dates: that of the other columns, or day-first if they have dots."""
    if shown := shown_by_table(source, DATES):
        return shown
    if not _have_dots([cells[np.argmax(differ(readings))]]):
        return ""
    source.note("Dates such as 03.04.2024 were read day-first, as dates with dots are.", "dates")
    return ORDERS[0]


def _expected_order(source: Source, cells: list[str]) -> str:
    return ORDERS[0] if _have_dots(cells) else ""


def _have_dots(cells: list[str]) -> bool:
    return all("." in cell[:3] for cell in cells)


def _usual_lead(source: Source, cells: list[str], readings: Readings) -> str:
    """As in the results of a race, `59:10` beside `1:02:03` is minutes, being no time of day."""
    longest = readings[0, differ(readings)].max() / 3600
    by_minutes = 24 < longest < 60 and any(cell.count(":") == 2 for cell in cells)
    return _LEADS[bool(by_minutes)]


def _expected_lead(source: Source, cells: list[str]) -> str:
    of_a_race = any(24 < int(narrow(cell).partition(":")[0]) < 60 for cell in cells)
    return "" if of_a_race else _LEADS[0]


@cache
def dates_until(last_year: int) -> Notation:
    """The notation of dates in which two digits mean one of the 100 years up to `last_year`."""
    reader = partial(_read_date, last_year=last_year)
    return Notation("date", "dates", ORDERS, reader, _usual_order, _expected_order, _cast)


def years_of(seconds: NDArray[np.float64]) -> NDArray[np.int64]:
    """The different years of some dates, in order."""
    days = pd.unique(np.floor(seconds[~np.isnan(seconds)] / 86400)).astype("M8[D]")
    return np.unique(days.astype("M8[Y]").astype(np.int64)) + 1970


def likely_last_year(years: NDArray[np.int64], of_births: bool) -> int:
    """The latest year that two digits mean, in a column with these `years` by the POSIX rule.

    Years that lie ahead belong a century back if they are nearer to 1969 than to the other years,
    so the hundred years are cut at the widest stretch that has no date.
    """
    now = datetime.now().year
    if of_births or years.max(initial=0) <= now:
        return now if of_births else POSIX_LAST_YEAR
    steps = np.append(years[years <= POSIX_LAST_YEAR], POSIX_LAST_YEAR + 1)
    steps = steps if steps[0] <= now else np.append(now, steps)
    widths = np.diff(steps) * (steps[1:] > now - 10)  # an earlier stretch is just a pause
    widest = len(widths) - 1 - int(widths[::-1].argmax())
    return POSIX_LAST_YEAR if widest == len(widths) - 1 else int(steps[widest + 1] - 1)


DATES = dates_until(POSIX_LAST_YEAR)
DURATIONS = Notation("time", "times", _LEADS, _read_duration, _usual_lead, _expected_lead)
