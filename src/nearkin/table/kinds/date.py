"""Columns of dates, with or without a time."""

from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nearkin.core.codec import require
from nearkin.table.kinds.field import ASKED, Profile
from nearkin.table.kinds.measured import MeasuredField
from nearkin.table.parse.contents import Contents, read_as
from nearkin.table.parse.dates import (
    DATES,
    EPOCH,
    POSIX_LAST_YEAR,
    as_timestamps,
    dates_until,
    from_clock,
    has_offset,
    is_zone,
    zone_named,
    zone_of,
)
from nearkin.table.parse.notation import BARE, Notation
from nearkin.table.table import Column
from nearkin.table.text import quoted

_MICROSECOND = timedelta(microseconds=1)
_UNKNOWN = "which has several meanings or none that is known"


@dataclass(frozen=True, repr=False)
class DateField(MeasuredField):
    """Dates, encoded as seconds since 1970: in UTC if they have a zone, else by their own clock.

    Examples
    --------
    >>> from nearkin.table import Schema
    >>> schema = Schema.infer([["13/01/2024"], ["20/01/2024"]])
    >>> schema.decode(schema.encode([["01/03/2024"]]))
    {'x0': [datetime.date(2024, 3, 1)]}
    """

    kind = "date"
    aliases = ("datetime",)
    role = "date"

    date_order: str = ""  # day-first or month-first, if the training table had such an order
    zone: str = ""  # the training table's, such as "Europe/Paris" or "+02:00", if it had one
    last_year: int = POSIX_LAST_YEAR  # the latest that a year of two digits means

    @classmethod
    def infer(cls, profile: Profile) -> Self | None:
        column, contents = profile.column, profile.contents
        if contents.notation is not DATES:
            return None
        reason = f"dates, {order}" if (order := contents.parsed.convention) else "dates"
        return cls.of(column, contents, reason)._with_words(column, contents)

    @classmethod
    def asked(cls, profile: Profile) -> Self:
        column, contents = profile.column, read_as(profile.column, DATES)
        return cls.of(column, contents, ASKED)._as_asked(column, contents)

    @classmethod
    def of(cls, column: Column, contents: Contents, reason: str) -> Self:
        """The field that reads later cells as these `contents` were read."""
        parsed, zone = contents.parsed, column.zone or zone_of(contents.parsed)
        field = cls(column.name, reason, "date", zone=zone if is_zone(zone) else "UTC")
        return replace(field, date_order=parsed.convention, last_year=int(contents.last_year))

    @property
    def writing(self) -> tuple[Notation, str]:
        return dates_until(self.last_year), self.date_order

    def is_own(self, form: str) -> bool:
        return has_offset(form) if self.zone else form == BARE

    def converted(self, values: NDArray[np.float64], form: str, column: Column) -> Any:
        if self.zone:
            return from_clock(values, self.zone) if form == BARE else None
        if has_offset(form):
            fact = (
                "a zone, and the model knows of none in the training table. They were read in UTC"
            )
        else:
            fact = f"the zone {_zone_in(form)}, {_UNKNOWN}. They were read as the clock shows them"
        column.source.note(f"Column {quoted(column.name)} has times with {fact}.")
        return values

    def misfit(self, form: str) -> str:
        return (
            f"has the zone {_zone_in(form)}, {_UNKNOWN}, in the place of an offset such as +05:30"
        )

    def measure(self, value: Any) -> float | None:
        if type(value) is date:
            value = datetime.combine(value, time())
        if not isinstance(value, datetime) or (value.tzinfo is None) == bool(self.zone):
            return None
        start = EPOCH.replace(tzinfo=UTC) if self.zone else EPOCH
        return datetime.__sub__(value, start) // _MICROSECOND / 1e6  # pandas' own is slow

    def value_at(self, encoded: float) -> date:
        moment = EPOCH + timedelta(seconds=encoded)
        if self.zone not in ("", "UTC", "+00:00"):
            return moment.replace(tzinfo=UTC).astimezone(zone_named(self.zone))
        return moment.date() if moment.time() == time() else moment

    def typed(self, column: Column) -> pa.Array:
        zone = "UTC" if self.zone == "+00:00" else self.zone
        return as_timestamps(self.encode(column)).cast(pa.timestamp("us", zone or None))

    def check(self) -> None:
        super().check()
        require(is_zone(self.zone) and 100 <= self.last_year <= 9999)


def _zone_in(form: str) -> str:
    return quoted(form.removeprefix(BARE).strip())
