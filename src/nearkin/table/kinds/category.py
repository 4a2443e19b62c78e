"""Columns of labels that are equal or different, and nothing in between."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nearkin.core.display import counted
from nearkin.table.column import Column
from nearkin.table.kinds.field import ASKED, Field, Role
from nearkin.table.kinds.profile import Profile
from nearkin.table.parse.levels import LevelFinder, as_level, count_levels, typed_as


@dataclass(frozen=True, repr=False)
class LevelsField(Field):
    """A column that is encoded as each cell's position among `levels`."""

    has_levels = True

    exact: bool = False  # whether a cell must equal a level exactly to match it

    @cached_property
    def code(self) -> LevelFinder:
        """Gives what `codes` does, for one cell that is not empty."""
        return LevelFinder(self.levels, self.exact)

    def codes(self, column: Column) -> NDArray[np.float64]:
        """Each cell's position among the levels: NaN for a gap, one past the last if unseen."""
        values, positions = column.distinct()
        return np.array([*map(self.code, values), np.nan], np.float64)[positions]

    def encode(self, column: Column, *partners: Column) -> NDArray[np.float64]:
        return self.codes(column)

    def encode_cell(self, value: Any, *partners: Any) -> tuple[float, ...] | None:
        if self.width > 1 or not isinstance(value, str | int | float | None):
            return None
        code = np.nan if value is None else self.code(value)
        return (code,) if code != len(self.levels) or self.roles == ("category",) else (np.nan,)

    def unseen(self, column: Column) -> NDArray[np.bool_]:
        return self.codes(column) == len(self.levels)

    def decode_one(self, encoded: float) -> Any:
        return self.levels[int(encoded)] if 0 <= encoded < len(self.levels) else None

    def spell(self, encoded: float) -> str:
        return "(unseen)" if encoded >= len(self.levels) else super().spell(encoded)

    def typed(self, column: Column) -> pa.Array:
        codes = pa.array(self.encode(column), from_pandas=True).cast(pa.int32())
        levels = pa.array(self.levels, None if self.levels else pa.string())
        return pa.DictionaryArray.from_arrays(codes, levels, ordered=self.roles == ("number",))

    def is_sound(self) -> bool:
        plain = all(isinstance(level, bool | int | float | str) for level in self.levels)
        return plain and len(set(self.levels)) == len(self.levels) and super().is_sound()


@dataclass(frozen=True, repr=False)
class CategoryField(LevelsField):
    """Words, booleans and codes. An unseen level gets the code after the last.

    Examples
    --------
    >>> from nearkin.table import Schema
    >>> Schema.infer([["red"], ["green"]]).encode([["RED"], ["blue"], ["n/a"]]).ravel().tolist()
    [1.0, 2.0, nan]
    """

    kind = "category"
    aliases = ("categorical",)

    @classmethod
    def infer(cls, profile: Profile) -> Self:
        count = len(profile.counts)
        remark = profile.contents.remark if not profile.is_whole else "named like a code"
        reason = counted(count, "level") + (f"; {remark}" if remark else "")
        return replace(cls.asked(profile), reason=reason if count > 1 else "one value, or a gap")

    @classmethod
    def asked(cls, profile: Profile) -> Self:
        return cls(profile.name, ASKED, profile.column.holds, tuple(profile.counts))

    @property
    def roles(self) -> tuple[Role, ...]:
        return ("category",)

    def extended(self, column: Column) -> Self:
        if self.levels and not len(column := column.take(self.unseen(column))):
            return self
        if self.exact:
            new = sorted(map(as_level, column.distinct()[0]))
        else:
            new = list(dict.fromkeys(typed_as(level, self.holds) for level in count_levels(column)))
        return replace(self, levels=(*self.levels, *new))
