"""Time zones: reading an offset, telling a column's zone, and placing clock times in it."""

import re
from datetime import datetime, timedelta, timezone, tzinfo
from functools import cache
from itertools import chain
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
from numpy.typing import NDArray

from nearkin.table.parse.notation import BARE, Parsed
from nearkin.table.parse.shapes import Number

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
