"""New cells for a column of text, written the way its other cells are."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import product

import numpy as np
from numpy.typing import NDArray

from nearkin.table.column import Column, matches, spelled
from nearkin.table.kinds.date import DateField
from nearkin.table.kinds.field import Field
from nearkin.table.kinds.measured import MeasuredField
from nearkin.table.parse.dates import EPOCH
from nearkin.table.parse.notation import BARE, Parsed, shown_by_table
from nearkin.table.parse.numbers import NUMBERS
from nearkin.table.parse.units import shared_unit
from nearkin.table.parse.zones import zone_named

_SAMPLE = 1000
_GROUPED = re.compile(r"\d([.,'’ \u00a0\u2009\u202f])\d{3}(?!\d)")
_DAYS = (
    *("{0:%Y-%m-%d}", "{0:%Y/%m/%d}", "{0:%Y%m%d}", "{0:%Y-%m}", "{0:%b %Y}", "{0:%B %Y}"),
    *("{0:%d %b %Y}", "{0:%d-%b-%Y}", "{0:%d-%b-%y}", "{0.day} {0:%b %Y}", "{0.day} {0:%B %Y}"),
    *("{0:%Y%m}", "{0:%G-W%V}", "{0:%G W%V}", "{0:%GW%V}", "{0:%G-W%V-%u}"),
    *("{0:%b %d, %Y}", "{0:%b} {0.day}, {0:%Y}", "{0:%B} {0.day}, {0:%Y}"),
)
_DAY_AND_MONTH = (("{0:%d}", "{0:%m}"), ("{0.day}", "{0.month}"))
_TIMES = ("", " {0:%H:%M:%S}", "T{0:%H:%M:%S}", " {0:%H:%M}", " {0:%I:%M %p}")


def spell_like(column: Column, field: Field, encoded: NDArray[np.float64]) -> list[str]:
    """A block's rows as text that fits in among the cells of `column`."""
    decoded = field.decode(encoded)
    if not isinstance(field, MeasuredField):
        return list(map(spelled, decoded))
    parsed = field.parsed(column.without(field.gap_words, by_value=False))
    if isinstance(field, DateField):
        spell = _date_speller(column, parsed, field)
    elif field.holds == "duration":
        spell = partial(_clock, with_seconds=matches(column.trimmed, r"\d+:\d+:.*").any())
    else:
        spell = _number_speller(column, parsed)
    mark = "," if parsed.convention == "," else "."

    def cell(word: object, value: float) -> str:
        if not isinstance(word, str):
            return spell(value)
        return word.replace(spelled(value), spelled(value).replace(".", mark))  # as in `>2,5`

    return list(map(cell, decoded, encoded.reshape(len(encoded), -1)[:, 0].tolist()))


def _number_speller(column: Column, parsed: Parsed) -> Callable[[float], str]:
    cells = column.trimmed.filter(~np.isnan(parsed.values)).unique()[:_SAMPLE].to_pylist()
    source, unit = column.source, shared_unit(parsed) or BARE
    mark = source.decimal or parsed.convention or shown_by_table(source, NUMBERS)
    mark = mark or ("," if source.separator == ";" else ".")
    fraction = re.compile(re.escape(mark) + r"(\d+)")
    decimals = {len(found[1]) if (found := fraction.search(cell)) else 0 for cell in cells}
    between = next((m for cell in cells for m in _GROUPED.findall(cell) if m != mark), "")
    scientific = not cells or any(re.search(r"\d[eE][-+]?\d", cell) for cell in cells)

    def spell(value: float) -> str:
        digits = f"{abs(value):.7g}" if scientific else f"{abs(value):,.{max(decimals)}f}"
        negative = value < 0 and bool(digits.strip("0."))
        if len(decimals) > 1 and not scientific:
            digits = digits.rstrip("0").rstrip(".")
        digits = digits.translate({ord(","): between, ord("."): mark})
        return "-" * negative + unit.replace(BARE, digits)

    return spell


def _date_speller(column: Column, parsed: Parsed, field: DateField) -> Callable[[float], str]:
    if field.zone:
        zone = zone_named(field.zone)
        return lambda seconds: _moment(seconds).replace(tzinfo=UTC).astimezone(zone).isoformat()
    rows = np.flatnonzero(~np.isnan(parsed.values))[:30]
    moments = list(map(_moment, parsed.values[rows]))
    cells = column.trimmed.take(rows).to_pylist()
    step = -1 if (parsed.convention or field.date_order) == "month-first" else 1
    numeric = [
        mark.join([*pair[::step], year])
        for pair, mark, year in product(_DAY_AND_MONTH, "/.-", ("{0:%Y}", "{0:%y}"))
    ]
    layout = max(
        (day + clock for day, clock in product([*_DAYS, *numeric], _TIMES)),
        key=lambda form: sum(form.format(m) == c for m, c in zip(moments, cells, strict=True)),
    )
    return lambda seconds: layout.format(_moment(seconds))


def _clock(duration: float, with_seconds: object) -> str:
    seconds = round(duration)
    minutes = f"{seconds // 3600:02}:{seconds // 60 % 60:02}"
    return f"{minutes}:{seconds % 60:02}" if with_seconds else minutes


def _moment(seconds: float) -> datetime:
    return EPOCH + timedelta(seconds=round(seconds))
