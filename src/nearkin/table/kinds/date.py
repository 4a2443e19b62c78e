"""Columns of dates, with or without a time."""

from dataclasses import dataclass
from datetime import date, time, timedelta
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nearkin.table.column import Column
from nearkin.table.kinds.field import ASKED, Role
from nearkin.table.kinds.measured import MeasuredField
from nearkin.table.kinds.profile import Profile
from nearkin.table.parse.dates import EPOCH, ORDERS, as_timestamps, parse_dates


@dataclass(frozen=True, repr=False)
class DateField(MeasuredField):
    """Dates, encoded as seconds since 1970.

    Examples
    --------
    >>> from nearkin.table import Schema
    >>> schema = Schema.infer([["13/01/2024"], ["20/01/2024"]])
    >>> schema.decode(schema.encode([["1 March 2024"]]))
    {'x0': [datetime.date(2024, 3, 1)]}
    """

    kind = "date"
    aliases = ("datetime",)

    date_order: str = ""  # day-first or month-first, if the training table had such an order

    @classmethod
    def infer(cls, profile: Profile) -> Self | None:
        parsed = profile.contents.parsed
        if parsed is None or profile.contents.holds != "date":
            return None
        reason = f"dates, {parsed.style}" if parsed.style else "dates"
        return cls(profile.name, reason, "date", date_order=parsed.style)

    @classmethod
    def asked(cls, profile: Profile) -> Self:
        column = profile.column
        if column.holds == "date":
            return cls(column.name, ASKED, "date")
        parsed = parse_dates(column)
        field = cls(column.name, ASKED, "date", date_order=parsed.style)
        return field._with_strays_as_gaps(column, parsed)

    @property
    def roles(self) -> tuple[Role, ...]:
        return ("date",)

    def encode(self, column: Column, *partners: Column) -> NDArray[np.float64]:
        if column.holds == "date":
            return column.floats()
        parsed = parse_dates(column, self.date_order)
        self._refuse_strays(column, parsed, f"{parsed.style} date".strip())
        return parsed.values

    def decode_one(self, encoded: float) -> date | None:
        if encoded != encoded:
            return None
        moment = EPOCH + timedelta(seconds=encoded)
        return moment.date() if moment.time() == time() else moment

    def typed(self, column: Column) -> pa.Array:
        return as_timestamps(self.encode(column))

    def is_sound(self) -> bool:
        return self.date_order in ("", *ORDERS) and super().is_sound()
