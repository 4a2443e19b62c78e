"""What was learned about one column, and how its cells become numbers and back."""

from dataclasses import MISSING, dataclass, fields
from datetime import datetime, time, timedelta
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray

from nearkin.core.errors import InputError
from nearkin.table.column import Column, flags, spelled
from nearkin.table.parse.dates import ORDERS, parse_dates, parse_times
from nearkin.table.parse.levels import LevelFinder
from nearkin.table.parse.numbers import Parsed, parse_numbers
from nearkin.table.parse.units import meaning
from nearkin.table.text import quoted

USED_KINDS = ("number", "category", "ordered", "date")
KINDS = (*USED_KINDS, "identifier", "free text", "constant")
_HOLDINGS = ("number", "integer", "boolean", "text", "date", "duration")
EPOCH = datetime(1970, 1, 1)


@dataclass(frozen=True)
class Field:
    """One input column of a fitted model.

    Attributes
    ----------
    name : str
    kind : str
        number, category, ordered, date, identifier, free text or constant.
    used : bool
        Whether the column takes part in distances.
    reason : str
        Why it has this kind.
    holds : str
        The type of its values: number, integer, boolean, text, date or duration.
    levels : tuple
        The levels of a category, or of an ordered column from low to high.
    unit : str
        The currency sign or unit around its numbers, such as ``"${}"``.
    fractions : bool
        Whether its numbers all lie within ±1, so that a later ``12%`` means 0.12.
    date_order : str
        day-first or month-first, if the training table's dates had such an order.
    gap_words : tuple of str
        Words among its numbers or dates that are read as gaps.
    exact : bool
        Whether a cell must equal a level exactly to match it.
    """

    name: str
    kind: str
    reason: str = ""
    holds: str = "number"
    levels: tuple[Any, ...] = ()
    unit: str = ""
    fractions: bool = False
    date_order: str = ""
    gap_words: tuple[str, ...] = ()
    exact: bool = False

    @property
    def used(self) -> bool:
        """Whether the column takes part in distances."""
        return self.kind in USED_KINDS

    @property
    def has_levels(self) -> bool:
        """Whether the column is encoded as codes of its levels."""
        return self.kind in ("category", "ordered")

    def __repr__(self) -> str:
        return (
            f"Field(name={self.name!r}, kind={self.kind!r}, used={self.used}, "
            f"reason={self.reason!r})"
        )

    def encode(self, column: Column) -> NDArray[np.float64]:
        """The column as numbers or codes, with NaN for gaps."""
        if not self.has_levels:
            return self._values(column)
        codes = self.codes(column)
        if self.kind == "ordered":
            codes[codes == len(self.levels)] = np.nan  # an unseen level has no rank
        return codes

    def codes(self, column: Column) -> NDArray[np.float64]:
        """Each cell's position among the levels: NaN for a gap, one past the last if unseen."""
        values, positions = column.distinct()
        return np.array([*map(self._find_level, values), np.nan], np.float64)[positions]

    def decode(self, encoded: ArrayLike) -> list[Any]:
        """Encoded values as the table had them; None for a gap or an unseen level."""
        return [self._decoded(value) for value in np.asarray(encoded, np.float64).tolist()]

    def spell(self, encoded: float) -> str:
        """One encoded value for a reader, with its unit; empty for a gap."""
        value = self._decoded(float(encoded))
        if value is None:
            return "" if np.isnan(encoded) else "(unseen)"
        if self.kind != "number" or self.holds == "duration":
            return spelled(value)
        digits = str(abs(value)) if isinstance(value, int) else f"{abs(value):.7g}"
        digits = f"{abs(value):.0f}" if 1e7 <= abs(value) < 1e15 else digits
        return "-" * (value < 0) + (self.unit or "{}").replace("{}", digits)

    def state(self) -> dict[str, Any]:
        """The field as JSON, without the attributes that have their default."""
        values = {f.name: v for f in fields(self) if (v := getattr(self, f.name)) != f.default}
        return {key: list(v) if isinstance(v, tuple) else v for key, v in values.items()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Field":
        """The field that `state` wrote. Anything else is refused."""
        given: Any = {key: tuple(v) if isinstance(v, list) else v for key, v in state.items()}
        field = cls(**given)
        types = {f.name: str if f.default is MISSING else type(f.default) for f in fields(cls)}
        if not (
            all(isinstance(getattr(field, name), kind) for name, kind in types.items())
            and field.kind in KINDS
            and field.holds in _HOLDINGS
            and field.date_order in ("", *ORDERS)
            and all(isinstance(level, bool | int | float | str) for level in field.levels)
            and len(set(field.levels)) == len(field.levels)
            and all(isinstance(word, str) for word in field.gap_words)
        ):
            raise InputError(f"The description of column {quoted(field.name)} is damaged.")
        return field

    @cached_property
    def _find_level(self) -> LevelFinder:
        return LevelFinder(self.levels, self.exact)

    def _values(self, column: Column) -> NDArray[np.float64]:
        dated = self.kind == "date"
        if column.holds != "text" and (column.holds == "date") == dated:
            values = column.floats()
            if meaning(self.unit) == "%" and column.source.format == "workbook":
                values = _from_percent_cells(column, values)
        else:
            parsed = self._parse(column)
            self._refuse_strays(column, parsed)
            values = parsed.values if dated else self._in_own_unit(column, parsed)
        if (infinite := np.isinf(values)).any():
            raise column.refuse(
                int(infinite.argmax()),
                "is infinity, which is at no distance from anything. "
                "Put a finite number there, or leave the cell empty.",
            )
        return values

    def _parse(self, column: Column) -> Parsed:
        if self.kind == "date":
            return parse_dates(column, self.date_order)
        return parse_times(column) if self.holds == "duration" else parse_numbers(column)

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

    def _refuse_strays(self, column: Column, parsed: Parsed) -> None:
        strays = parsed.strays
        if self.gap_words and strays.any():
            known = pa.array(self.gap_words, pa.large_string())
            strays = strays & ~flags(pc.is_in(column.trimmed, known))
        if strays.any():
            order = f"{parsed.style} " if self.kind == "date" and parsed.style else ""
            raise column.refuse(
                int(strays.argmax()),
                f"is not a {order}{self.kind}, which that column should hold. "
                "Correct the cell, or leave it empty.",
            )

    def _decoded(self, value: float) -> Any:
        if value != value:
            return None
        if self.has_levels:
            return self.levels[int(value)] if 0 <= value < len(self.levels) else None
        if self.kind == "date":
            moment = EPOCH + timedelta(seconds=value)
            return moment.date() if moment.time() == time() else moment
        if self.holds == "duration":
            return timedelta(seconds=value)
        return int(value) if self.holds == "integer" and value.is_integer() else value


def _from_percent_cells(column: Column, values: NDArray[np.float64]) -> NDArray[np.float64]:
    """A workbook keeps a cell that shows 12% as 0.12."""
    if column.holds != "number" or (np.abs(values) > 1).any():
        return values
    column.source.note(f"Read column {quoted(column.name)} as percent cells: 0.12 is 12%.")
    return values * 100
