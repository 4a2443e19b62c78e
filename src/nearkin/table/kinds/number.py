"""Columns of amounts, durations and times of day."""

from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearkin.table.column import Column, flags
from nearkin.table.kinds.field import ASKED, Role
from nearkin.table.kinds.measured import MeasuredField, finite
from nearkin.table.kinds.profile import Profile
from nearkin.table.parse.dates import looks_timed, parse_times
from nearkin.table.parse.numbers import Parsed, are_whole, as_numbers, parse_numbers
from nearkin.table.parse.units import meaning
from nearkin.table.text import quoted


@dataclass(frozen=True, repr=False)
class NumberField(MeasuredField):
    """Numbers, encoded as they are written. Durations and times of day are in seconds.

    Examples
    --------
    >>> from nearkin.table import Schema
    >>> schema = Schema.infer([["$1,200.50"], ["$80"]])
    >>> schema.encode([["95 USD"]]).item(), schema.fields[0].spell(95)
    (95.0, '$95')
    """

    kind = "number"
    aliases = ("numeric",)

    unit: str = ""  # the currency sign or unit around its numbers, such as "${}"
    fractions: bool = False  # whether they all lie within ±1, so that a later 12% means 0.12

    @classmethod
    def infer(cls, profile: Profile) -> Self | None:
        parsed, values = profile.contents.parsed, profile.values
        if parsed is None or profile.holds_labels:
            return None
        timed = profile.contents.holds == "time"
        field = cls._of(profile.column, parsed, timed, "times" if timed else "numbers")
        low, high = values.min(), values.max()
        if low == high:
            return replace(field, reason="one value, or a gap")
        small = not (timed or field.unit or are_whole(values)) and low >= -1 and high <= 1
        return replace(field, fractions=bool(small))

    @classmethod
    def asked(cls, profile: Profile) -> Self:
        column = profile.column
        if column.holds not in ("text", "date"):
            return cls(column.name, ASKED, column.holds)
        timed = looks_timed(column.trimmed).sum() * 2 > len(column)
        parsed = parse_times(column) if timed else parse_numbers(column)
        return cls._of(column, parsed, timed, ASKED)._with_strays_as_gaps(column, parsed)

    @classmethod
    def _of(cls, column: Column, parsed: Parsed, timed: bool, reason: str) -> Self:
        holds = column.holds
        if holds == "text":
            holds = "duration" if timed else "integer" if are_whole(parsed.values) else "number"
        return cls(column.name, reason, holds, unit=parsed.style)

    @property
    def roles(self) -> tuple[Role, ...]:
        return ("number",)

    def encode(self, column: Column, *partners: Column) -> NDArray[np.float64]:
        if column.holds not in ("text", "date"):
            values = column.floats()
            if meaning(self.unit) == "%" and column.source.format == "workbook":
                values = _from_percent_cells(column, values)
            return finite(column, values)
        parsed = parse_times(column) if self.holds == "duration" else parse_numbers(column)
        self._refuse_strays(column, parsed, "number")
        return finite(column, self._in_own_unit(column, parsed))

    def decode_one(self, encoded: float) -> Any:
        if encoded != encoded:
            return None
        if self.holds == "duration":
            return timedelta(seconds=encoded)
        return int(encoded) if self.holds == "integer" and encoded.is_integer() else encoded

    def spell(self, encoded: Any) -> str:
        (value,) = self.decode([encoded])
        if not isinstance(value, int | float):
            return super().spell(encoded)
        digits = str(abs(value)) if isinstance(value, int) else f"{abs(value):.7g}"
        digits = f"{abs(value):.0f}" if 1e7 <= abs(value) < 1e15 else digits
        return "-" * (value < 0) + (self.unit or "{}").replace("{}", digits)

    def typed(self, column: Column) -> pa.Array:
        return as_numbers(self.encode(column))

    def _in_own_unit(self, column: Column, parsed: Parsed) -> NDArray[np.float64]:
        given, own = meaning(parsed.style), meaning(self.unit)
        if given and own and given != own:
            sign = parsed.style.replace("{}", "").strip()
            raise column.refuse(
                int(flags(pc.match_substring(column.trimmed, sign)).argmax()),
                f"is in {given}, but the model was fitted on amounts in {own}. Convert the column.",
            )
        if given == "%" and self.fractions:
            return parsed.values / np.where(flags(pc.match_substring(column.trimmed, "%")), 100, 1)
        return parsed.values


def _from_percent_cells(column: Column, values: NDArray[np.float64]) -> NDArray[np.float64]:
    """A workbook keeps a cell that shows 12% as 0.12."""
    if column.holds != "number" or (np.abs(values) > 1).any():
        return values
    column.source.note(f"Read column {quoted(column.name)} as percent cells: 0.12 is 12%.")
    return values * 100
