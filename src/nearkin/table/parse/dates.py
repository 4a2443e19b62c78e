"""Dates as people write them. The order of day and month is read off the table, never guessed."""

import unicodedata
from collections.abc import Iterator
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearkin.table.column import Column, distinct, flags, matches
from nearkin.table.parse.gaps import value_gaps
from nearkin.table.parse.numbers import Parsed
from nearkin.table.source import Source
from nearkin.table.text import quoted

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

_BARE_TIME = (
    r"(?P<hour>\d{1,3}):(?P<minute>[0-5]\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r"(?:[ \x{a0}\x{202f}]?(?P<half>[AaPp])\.?[Mm]\.?)?"
)
_ZONE = r" ?(?:Z|UTC|GMT)?(?:(?P<sign>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?"
_TIME = rf"(?:(?:T|,? +|,? at ){_BARE_TIME}{_ZONE})?"
_WEEKDAY = r"(?:(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_DAY, _MONTH = r"(?P<day>\d\d?)", r"(?P<month>\d\d?)"
_YEAR, _LONG_YEAR = r"(?P<year>\d{4}|\d\d)", r"(?P<year>[12]\d{3}|9999)"
_NAME = r"(?P<name>[A-Za-zÀ-ÿ]{3,10})\.?"
_ORDINAL = r"(?:st|nd|rd|th|er|\.)?"
# Each layout, and whether its day and month might be meant the other way round.
_LAYOUTS = (
    (rf"{_LONG_YEAR}[-/.年]{_MONTH}[-/.月]{_DAY}日?{_TIME}", False),
    (rf"{_WEEKDAY}{_DAY}[-/]{_MONTH}[-/]{_YEAR}{_TIME}", True),
    (rf"{_DAY}\. ?{_MONTH}\. ?{_LONG_YEAR}{_TIME}", True),
    (rf"(?P<day>\d\d)\.(?P<month>\d\d)\.(?P<year>\d\d){_TIME}", True),
    (
        rf"{_WEEKDAY}{_DAY}{_ORDINAL}(?:[-/ ]| de | of )?{_NAME}(?:[-/]|,? | de )?{_YEAR}{_TIME}",
        False,
    ),
    (rf"{_WEEKDAY}{_NAME}[-/ ]{_DAY}{_ORDINAL}(?:[-/,]|,? ){_YEAR}{_TIME}", False),
    (rf"{_LONG_YEAR}[-/ ]{_NAME}[-/ ]{_DAY}{_TIME}", False),
    (rf"{_NAME}[-/ ]{_LONG_YEAR}", False),
    (r"(?P<year>(?:19|20)\d\d)[-/](?P<month>\d\d)", False),
    (r"(?P<month>\d\d?)/(?P<year>(?:19|20)\d\d)", False),
    (rf"{_LONG_YEAR}(?P<month>\d\d)(?P<day>\d\d)", False),
)
_PIVOT = 69  # two-digit years from here up are in the 1900s, as in POSIX


def looks_dated(trimmed: pa.Array) -> NDArray[np.bool_]:
    """Which cells are dates under either order of day and month."""
    day_first, month_first = _read(trimmed)
    return ~(np.isnan(day_first) & np.isnan(month_first))


def parse_dates(column: Column, trained_order: str = "") -> Parsed:
    """Read a column as seconds since 1970. `trained_order` decides where the table does not."""
    cells, positions = distinct(column.trimmed)
    day_first, month_first = _read(cells)
    order = ""
    if not np.array_equal(day_first, month_first, equal_nan=True):
        source, key = column.source, ("dates", column.name)
        order = source.dates or source.settled.get(key, "")
        if not order:
            by_row = [np.append(seconds, np.nan)[positions] for seconds in (day_first, month_first)]
            order = _order(column, by_row[0], by_row[1], trained_order)
        source.settled[key] = order
    values = month_first if order == "month-first" else day_first
    return Parsed.spread(values, cells, positions, order)


def looks_timed(trimmed: pa.Array) -> NDArray[np.bool_]:
    """Which cells are times of day or durations, such as 9:30 PM or 36:05:10."""
    return matches(trimmed, _BARE_TIME)


def parse_times(column: Column) -> Parsed:
    """Read a column of times of day or durations as seconds."""
    cells, positions = distinct(column.trimmed)
    timed, values = looks_timed(cells), np.full(len(cells), np.nan)
    values[timed] = _clock(pc.extract_regex(cells.filter(timed), _BARE_TIME), most_hours=np.inf)
    return Parsed.spread(values, cells, positions)


def _order(
    column: Column, day_first: NDArray[np.float64], month_first: NDArray[np.float64], trained: str
) -> str:
    if order := _proven_order(day_first, month_first) or _order_of_source(column.source):
        return order
    row = int(np.argmax(np.abs(day_first - month_first) > 0))
    cell = column.trimmed[row].as_py()
    if "." in cell[:3]:
        order, why = "day-first", "as dates with dots are written"
    elif trained:
        order, why = trained, "as in the training table"
    else:
        raise column.refuse(
            row,
            "could have its day or its month first, and no date in the table tells which. "
            + column.source.remedy("--dates day-first or --dates month-first", "dates", "dates"),
        )
    column.source.note(
        f"Dates such as {quoted(cell)} in column {quoted(column.name)} were read {order}, {why}. "
        "--dates sets the order."
    )
    return order


def _proven_order(day_first: NDArray[np.float64], month_first: NDArray[np.float64]) -> str | None:
    """The order under which more cells are dates at all."""
    failures = [np.isnan(seconds).sum() for seconds in (day_first, month_first)]
    if failures[0] == failures[1] and np.array_equal(np.isnan(day_first), np.isnan(month_first)):
        return None
    return ORDERS[int(np.argmin(failures))]


def _order_of_source(source: Source) -> str | None:
    """The order that the source's other columns of dates agree on, if they show one."""
    shown = set()
    for witness in source.witnesses:
        cells = pc.utf8_trim_whitespace(witness).unique()
        cells = cells.filter(~value_gaps(cells))
        if matches(cells, r"\d\d?[-/.]\d\d?[-/.]\d\d.*").all():
            shown.add(_proven_order(*_read(cells)))
    shown.discard(None)
    return shown.pop() if len(shown) == 1 else None


def _read(cells: pa.Array) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each cell's time if days come first, and if months do; NaN where it is no date."""
    if (seconds := _read_iso(cells)) is not None:
        return seconds, seconds
    day_first, month_first = np.full((2, len(cells)), np.nan)
    for rows, parts, swappable in _split(cells):
        year, day, clock = _year(parts), _part(parts, "day", 1), _clock(parts)
        month = _month(parts)
        day_first[rows] = month_first[rows] = _midnight(year, month, day) + clock
        if swappable:
            month_first[rows] = _midnight(year, day, month) + clock
    return day_first, month_first


def _read_iso(cells: pa.Array) -> NDArray[np.float64] | None:
    try:
        cells[:16].cast(pa.timestamp("us"))
        return cells.cast(pa.timestamp("us")).cast(pa.int64()).to_numpy(False) / 1e6
    except pa.ArrowInvalid:
        return None


def _split(cells: pa.Array) -> Iterator[tuple[NDArray[np.intp], pa.StructArray, bool]]:
    """For each layout, the cells that have it and their parts."""
    rows = np.flatnonzero(matches(cells, r"\d{8}|.*\d\D+\d.*|\D{3,}\d{4}"))  # a quick sieve
    cells = cells.take(rows)
    for layout, swappable in _LAYOUTS:
        if not len(rows):
            return
        fitting = matches(cells, layout)
        if fitting.any():
            yield rows[fitting], pc.extract_regex(cells.filter(fitting), f"^{layout}$"), swappable
            rows, cells = rows[~fitting], cells.filter(~fitting)


def _part(parts: pa.StructArray, name: str, absent: float = 0) -> NDArray[np.float64]:
    if name not in parts.type.names:
        return np.full(len(parts), float(absent))
    digits = pc.replace_substring(parts.field(name), ",", ".")
    return pc.if_else(pc.equal(digits, ""), str(absent), digits).cast(pa.float64()).to_numpy()


def _year(parts: pa.StructArray) -> NDArray[np.float64]:
    year = _part(parts, "year")
    short = flags(pc.equal(pc.binary_length(parts.field("year")), 2))
    return np.where(short, year + np.where(year < _PIVOT, 2000, 1900), year)


def _month(parts: pa.StructArray) -> NDArray[np.float64]:
    if "month" in parts.type.names:
        return _part(parts, "month")
    names, positions = distinct(parts.field("name"))
    bare = (unicodedata.normalize("NFD", name.lower()) for name in names.to_pylist())
    numbers = [_MONTHS.get("".join(filter(str.isalpha, name)), 0) for name in bare]
    return np.array(numbers, float)[positions]


def _clock(parts: pa.StructArray, most_hours: float = 24) -> NDArray[np.float64]:
    """Seconds from midnight in UTC; NaN for a time that no clock shows."""
    if "hour" not in parts.type.names:
        return np.zeros(len(parts))
    hour, minute, second = (_part(parts, name) for name in ("hour", "minute", "second"))
    morning, afternoon = (matches(parts.field("half"), half) for half in ("[Aa]", "[Pp]"))
    valid = (hour <= np.where(morning | afternoon, 12, most_hours)) & (second < 61)
    hour = np.where(morning | afternoon, hour % 12 + 12 * afternoon, hour)
    offset = 3600 * _part(parts, "hours") + 60 * _part(parts, "minutes")
    if offset.any():
        offset[matches(parts.field("sign"), "-")] *= -1
    return np.where(valid, 3600 * hour + 60 * minute + second - offset, np.nan)


def _midnight(
    year: NDArray[np.float64], month: NDArray[np.float64], day: NDArray[np.float64]
) -> NDArray[np.float64]:
    months = (12 * (year - 1970) + month - 1).astype(np.int64).astype("datetime64[M]")
    first, following = (m.astype("datetime64[D]").astype(np.int64) for m in (months, months + 1))
    valid = (year >= 1) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= following - first)
    return np.where(valid, 86400.0 * (first + day - 1), np.nan)


def as_timestamps(seconds: NDArray[np.float64]) -> pa.Array:
    """Seconds since 1970 as an Arrow array."""
    microseconds = pa.array(np.rint(seconds * 1e6), from_pandas=True)
    return microseconds.cast(pa.int64(), safe=False).cast(pa.timestamp("us"))
