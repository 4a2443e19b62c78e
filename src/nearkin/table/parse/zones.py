"""Time zones: reading an offset, telling a column's zone, and placing clock times in it."""

import re
from datetime import datetime, timedelta, timezone, tzinfo
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
from numpy.typing import NDArray

from nearkin.table.parse.notation import BARE, Parsed
from nearkin.table.parse.shapes import Number

_HOURS = {"Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "EET": 2}
_HOURS |= {"EEST": 3, "JST": 9, "AEST": 10, "AEDT": 11, "EST": -5, "EDT": -4, "CST": -6, "CDT": -5}
_HOURS |= {"MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_OFFSET = re.compile(r"([-+])(\d\d?):?(\d\d)?$")
_QUARTER = 900  # clocks change on a quarter of an hour
_FIRST, _LAST = -6e10, 2.5e11  # seconds that stay within Python's years, whatever the offset


def offset_in(text: str) -> str:
    """An offset or a zone's abbreviation, in the form `+05:30`. An unknown name is no offset."""
    if found := _OFFSET.search(text):
        return f"{found[1]}{found[2]:0>2}:{found[3] or '00'}"
    return f"{_HOURS[text]:+03}:00" if text in _HOURS else ""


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
    forms = [form for form in parsed.forms if BARE in form and form != BARE]
    if len(forms) < 2:
        return forms[0].removeprefix(BARE) if forms else ""
    samples = []
    for form in forms:
        seconds = np.unique(parsed.values[parsed.having(form.__eq__)]).clip(_FIRST, _LAST)
        offset = timedelta(seconds=seconds_ahead(offset_in(form)))
        samples += [(moment, offset) for moment in seconds[:: len(seconds) // 200 + 1].tolist()]
    for name in sorted(available_timezones()):
        if all(datetime.fromtimestamp(at, ZoneInfo(name)).utcoffset() == by for at, by in samples):
            return name
    return "UTC"


def from_clock(seconds: NDArray[np.float64], zone: str) -> NDArray[np.float64]:
    """Times as a clock in `zone` shows them, in UTC. An hour that comes twice is the first."""
    known = np.nan_to_num(seconds).clip(_FIRST, _LAST)
    quarters, positions = np.unique(known // _QUARTER * _QUARTER, return_inverse=True)
    start = datetime(1970, 1, 1, tzinfo=zone_named(zone))
    offsets = [at - (start + timedelta(seconds=at)).timestamp() for at in quarters.tolist()]
    return seconds - np.array(offsets)[positions]
