"""Columns of amounts, durations and times of day."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from nearkin.table.kinds.field import ASKED, Field, Profile
from nearkin.table.kinds.measured import MeasuredField
from nearkin.table.parse.contents import Contents, likely_notation, read_as
from nearkin.table.parse.dates import DURATIONS
from nearkin.table.parse.notation import BARE, Notation, Parsed, parse
from nearkin.table.parse.numbers import (
    NUMBERS,
    are_whole,
    as_numbers,
    is_bound,
    is_unmistakable,
    meaning,
    seconds_in,
)
from nearkin.table.table import Column, flags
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
    fractions: bool = False  # whether they are parts of 1, so that a later 12% means 0.12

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
        return replace(field, fractions=field.fractions or bool(small and not are_whole(values)))

    @classmethod
    def asked(cls, profile: Profile) -> Self:
        column = profile.column
        contents = read_as(column, DURATIONS if likely_notation(column) is DURATIONS else NUMBERS)
        return cls.of(column, contents, ASKED)._as_asked(column, contents)

    @classmethod
    def of(cls, column: Column, contents: Contents, reason: str) -> Self:
        """The field that reads later cells as these `contents` were read."""
        parsed, holds = contents.parsed, column.holds
        if contents.notation is DURATIONS:
            holds = "duration"
        elif holds == "text":
            holds = "integer" if are_whole(parsed.values) else "number"
        shown_as_percent = column.name in (column.source.percents or {}) and not contents.unit
        return cls(
            column.name, reason, holds, unit=contents.unit, decimal=parsed.convention,
            fractions=shown_as_percent,
        )  # fmt: skip

    @property
    def writing(self) -> tuple[Notation, str]:
        return DURATIONS if self.holds == "duration" else NUMBERS, self.decimal

    def parsed(self, column: Column) -> Parsed:
        if column.holds == "text":
            parsed = self._parsed_text(column)
        elif column.holds == "duration" and self.holds != "duration":
            parsed = Parsed.bare(column.floats() / self._seconds_per_unit(column))
        elif self.holds == "duration" and column.holds != "duration":
            fault = "is not a length of time, which that column should hold. Give it a unit."
            _refuse_any(column, fault)
            parsed = Parsed.bare(np.full(len(column), np.nan))
        else:
            parsed = parse(column, *self.writing)
        if meaning(self.unit) == "%" and column.source.format == "workbook":
            return replace(
                parsed, values=parsed.values * np.where(_shown_as_percent(column), 100, 1)
            )
        return parsed

    def _parsed_text(self, column: Column) -> Parsed:
        typed = np.zeros(len(column), bool) if column.numbers is None else ~np.isnan(column.numbers)
        parsed = parse(column.emptied(typed), *self.writing)
        if column.numbers is not None:
            parsed = replace(parsed, values=np.where(typed, column.numbers, parsed.values))
        if (unit := seconds_in(self.unit)) and None in map(self._code, parsed.forms):
            # Beside `85 days`, both `36 hours` and `2 days 06:00:00` are a number of days.
            other = parsed.having(lambda form: self._code(form) is None)
            times = parse(column.emptied(~other), DURATIONS, "").values / unit
            forms, timed = [*parsed.forms, BARE], ~np.isnan(times)
            form_of, places = pd.factorize(np.where(timed, len(forms) - 1, parsed.form_of))
            values = np.where(timed, times, parsed.values)
            return replace(parsed, values=values, forms=[forms[p] for p in places], form_of=form_of)
        return parsed

    def _seconds_per_unit(self, column: Column) -> float:
        if not (seconds := seconds_in(self.unit)):
            _refuse_any(
                column,
                "is a length of time, but the training table had numbers with no unit of time "
                "there. Convert the column to such numbers, or fit the model on lengths of time.",
            )
        return seconds or 1.0

    def is_own(self, form: str) -> bool:
        return meaning(form) in ("", meaning(self.unit))

    def converted(self, values: NDArray[np.float64], form: str, column: Column) -> Any:
        if is_bound(form, self.unit):
            column.source.note(f"Read bounds in column {quoted(column.name)} as their numbers.")
            return values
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
        is_number = isinstance(value, int | float) and not abs(value) > 1e300
        return float(value) if is_number and self.holds != "duration" else None

    def misfit(self, form: str) -> str:
        if not self.unit:
            return "is not a number"
        return (
            f"is in {quoted(_sign(form))}, but the model was fitted on amounts in "
            f"{quoted(_sign(self.unit))}"
        )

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


def with_one_mark(fields: Sequence[Field]) -> list[Field]:
    """The fields, with the file's decimal mark on every numeric one if there is just one mark."""
    numbers = [f for f in fields if isinstance(f, NumberField) and f.holds != "duration"]
    marks = {field.decimal for field in numbers} - {""}
    marked = {
        f.name: replace(f, decimal=mark) for f in numbers for mark in marks if len(marks) == 1
    }
    return [marked.get(field.name, field) for field in fields]


def _refuse_any(column: Column, fault: str) -> None:
    """Refuse the first cell that is not a gap, if there is one."""
    if column.cells.null_count < len(column):
        raise column.refuse(int(flags(column.cells.is_valid()).argmax()), fault)


def _shown_as_percent(column: Column) -> NDArray[np.bool_]:
    """Which cells of a workbook's column are formatted so that 0.12 shows as 12%."""
    if (percents := column.source.percents) is not None:
        return np.isin(np.asarray(column.places), percents.get(column.name, []))
    if column.holds != "text":
        fault = "may be shown as a percentage, which cannot be told in xls. Save the file as xlsx."
        _refuse_any(column, fault)
    return np.zeros(len(column), bool)


def _sign(form: str) -> str:
    return form.replace(BARE, "").strip()
