"""Columns of amounts, durations and times of day."""

from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nearkin.table.column import Column
from nearkin.table.kinds.field import ASKED
from nearkin.table.kinds.measured import MeasuredField
from nearkin.table.kinds.profile import Profile
from nearkin.table.parse.contents import Contents, likely_notation, read_as
from nearkin.table.parse.dates import DURATIONS
from nearkin.table.parse.notation import BARE, Notation, Parsed, parse
from nearkin.table.parse.numbers import NUMBERS, are_whole, as_numbers
from nearkin.table.parse.units import is_unmistakable, meaning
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
    role = "number"

    unit: str = ""  # the currency sign or unit around its numbers, such as "${}"
    decimal: str = ""  # its decimal mark, or what leads a time like 9:30, if its text showed it
    fractions: bool = False  # whether they all lie within ±1, so that a later 12% means 0.12

    @classmethod
    def infer(cls, profile: Profile) -> Self | None:
        if profile.holds_labels:
            return None
        column, contents, values = profile.column, profile.contents, profile.values
        field = cls.of(column, contents, f"{contents.holds}s")._with_words(column, contents)
        low, high = values.min(), values.max()
        if low == high:
            return replace(field, reason="one value, or a gap")
        small = low >= -1 and high <= 1 and field.holds == "number" and not field.unit
        return replace(field, fractions=bool(small and not are_whole(values)))

    @classmethod
    def asked(cls, profile: Profile) -> Self:
        column = profile.column
        contents = read_as(column, DURATIONS if likely_notation(column) is DURATIONS else NUMBERS)
        return cls.of(column, contents, ASKED)._with_gap_words(column, contents)

    @classmethod
    def of(cls, column: Column, contents: Contents, reason: str) -> Self:
        """The field that reads later cells as these `contents` were read."""
        parsed, holds = contents.parsed, column.holds
        if contents.notation is DURATIONS:
            holds = "duration"
        elif holds == "text":
            holds = "integer" if are_whole(parsed.values) else "number"
        field = cls(column.name, reason, holds, unit=contents.unit)
        return replace(field, decimal=parsed.convention, punctuation=parsed.punctuation)

    @property
    def writing(self) -> tuple[Notation, str]:
        return DURATIONS if self.holds == "duration" else NUMBERS, self.decimal

    def parsed(self, column: Column) -> Parsed:
        is_percent = meaning(self.unit) == "%" and column.source.format == "workbook"
        if is_percent and column.holds == "number" and not (np.abs(column.floats()) > 1).any():
            column.source.note(f"Read column {quoted(column.name)} as percent cells: 0.12 is 12%.")
            return Parsed.bare(100 * column.floats())
        # A file that has a mark which the training table lacked may be in another convention.
        punctuation = self.punctuation if column.source.name else ".,"
        if column.numbers is None:
            return parse(column, *self.writing, punctuation)
        typed = ~np.isnan(column.numbers)
        parsed = parse(column.emptied(typed), *self.writing, punctuation)
        return replace(parsed, values=np.where(typed, column.numbers, parsed.values))

    def is_own(self, form: str) -> bool:
        return meaning(form) in ("", meaning(self.unit))

    def converted(self, values: NDArray[np.float64], form: str, column: Column) -> Any:
        # A column with no unit may have lost it to `read_table` on its way to the model.
        if self.unit or not is_unmistakable(form.removesuffix("+")):
            return None
        if meaning(form) == "%" and self.fractions:
            return values / 100
        column.source.note(
            f"Column {quoted(column.name)} had no unit in the training table, so its amounts in "
            f"{quoted(_sign(form))} were read as they stand."
        )
        return values

    def measure(self, value: Any) -> float | None:
        return float(value) if isinstance(value, int | float) and not abs(value) > 1e300 else None

    def value_at(self, encoded: float) -> Any:
        if self.holds == "duration":
            return timedelta(seconds=encoded)
        return int(encoded) if self.holds == "integer" and encoded.is_integer() else encoded

    def spell(self, encoded: Any) -> str:
        (value,) = self.decode([encoded])
        if not isinstance(value, int | float):
            return super().spell(encoded)
        digits = str(abs(value)) if isinstance(value, int) else f"{abs(value):.7g}"
        digits = f"{abs(value):.0f}" if 1e7 <= abs(value) < 1e15 else digits
        return "-" * (value < 0) + (self.unit or BARE).replace(BARE, digits)

    def typed(self, column: Column) -> pa.Array:
        return as_numbers(self.encode(column))

    def _fault(self, form: str, parsed: Parsed) -> str:
        if not (self.unit and BARE in form):
            return super()._fault(form, parsed)
        return (
            f"is in {quoted(_sign(form))}, but the model was fitted on amounts in "
            f"{quoted(_sign(self.unit))}. Convert the column."
        )


def _sign(form: str) -> str:
    return form.replace(BARE, "").strip()
