"""Columns of labels: plain categories, ordered ones, and those whose levels are made of words."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy import sparse

from nearkin.core.codec import require
from nearkin.core.display import counted
from nearkin.table.kinds.field import ASKED, Field, Profile, Role
from nearkin.table.kinds.free_text import TextField, learn_vocabulary
from nearkin.table.parse.levels import (
    LevelFinder,
    as_level,
    count_levels,
    known_order,
    natural_order,
    typed_as,
)
from nearkin.table.table import Column
from nearkin.table.text import listed
from nearkin.table.words.terms import UNSPACED

_FEWEST_WORDED_LEVELS = 20
_FEWEST_WORDS = 1.5  # in the average level
_WORD = re.compile(rf"{UNSPACED}{{2}}|(?<![^\W_])[^\W\d_]{{2,}}(?![^\W_])")  # no digit within
_SPELLED = ", also compared by spelling"


@dataclass(frozen=True, repr=False)
class LevelsField(Field):
    """A column that is encoded as each cell's position among `levels`."""

    has_levels = True

    exact: bool = False  # whether a cell must equal a level exactly to match it

    @cached_property
    def code(self) -> LevelFinder:
        """The function from one cell that is not empty to its code, as `codes` gives it."""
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

    def check(self) -> None:
        super().check()
        require(all(isinstance(level, bool | int | float | str) for level in self.levels))
        require(len(set(self.levels)) == len(self.levels))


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


@dataclass(frozen=True, repr=False)
class OrderedField(LevelsField):
    """Ordered categoricals, words of a common scale, and bands. An unseen level is a gap.

    Examples
    --------
    >>> from nearkin.table import Schema
    >>> Schema.infer([["high"], ["low"], ["medium"]]).fields[0].levels
    ('low', 'medium', 'high')
    """

    kind = "ordered"
    aliases = ("ordinal",)

    declared: bool = False  # whether the levels came from a dtype or a list, and not from the cells

    @classmethod
    def infer(cls, profile: Profile) -> Self | None:
        order = _own_order(profile) if len(profile.counts) > 1 else None
        if not order:
            return None
        column = profile.column
        return cls(column.name, _chain(order), column.holds, order, declared=column.ordered)

    @classmethod
    def asked(cls, profile: Profile) -> Self:
        order = _own_order(profile) or natural_order([*profile.counts])
        return replace(cls.in_order(profile.column, order), declared=profile.column.ordered)

    @classmethod
    def in_order(cls, column: Column, order: Sequence[Any]) -> Self:
        """The field of a column whose levels the user gave, from low to high."""
        levels = tuple(dict.fromkeys(map(as_level, order)))
        field = cls(column.name, f"{ASKED}: {_chain(levels)}", column.holds, levels, declared=True)
        column.excuse(field.unseen(column), f"is not among the given levels ({listed(levels)})")
        return field

    @property
    def roles(self) -> tuple[Role, ...]:
        return ("number",)

    def encode(self, column: Column, *partners: Column) -> NDArray[np.float64]:
        codes = self.codes(column)
        codes[codes == len(self.levels)] = np.nan
        return codes


def _own_order(profile: Profile) -> tuple[Any, ...]:
    if profile.column.ordered:
        return tuple(map(as_level, profile.column.declared or ()))
    return tuple(known_order([*profile.counts]) or ())


def _chain(order: Sequence[Any]) -> str:
    shown = order if len(order) <= 6 else [*order[:3], "…", order[-1]]
    return " < ".join(map(str, shown))


@dataclass(frozen=True, repr=False)
class WordedCategoryField(TextField, CategoryField):
    """A category of many levels that are made of words, such as job titles.

    Its block is the level's code, followed by its words encoded as free text, so that levels with
    similar spellings are near each other.
    """

    has_levels = False

    @classmethod
    def infer(cls, profile: Profile) -> Self | None:  # type: ignore[override]
        levels = profile.counts if profile.column.holds == "text" else {}
        if len(levels) < _FEWEST_WORDED_LEVELS:
            return None
        if sum(len(_WORD.findall(level)) for level in levels) < _FEWEST_WORDS * len(levels):
            return None
        category = super(TextField, cls).infer(profile)
        vocabulary = learn_vocabulary(profile.column)
        worded = replace(category, reason=category.reason + _SPELLED, vocabulary=vocabulary)
        return worded if vocabulary.n_components else None

    @property
    def roles(self) -> tuple[Role, ...]:
        return ("category", *super().roles)

    def encode_text(self, column: Column) -> tuple[NDArray[np.float64], sparse.csr_array]:
        components, terms = super().encode_text(column)
        return np.column_stack([self.codes(column), components]), terms

    def encode_cell(self, value: Any, *partners: Any) -> tuple[float, ...] | None:
        components = super().encode_cell(value)
        return components and (self.code(value), *components)

    def decode_one(self, encoded: Any) -> Any:
        return super().decode_one(np.ravel(encoded)[0])

    def spell(self, encoded: Any) -> str:
        return super().spell(np.ravel(encoded)[0])

    def without_words(self) -> CategoryField:
        reason = self.reason.removesuffix(_SPELLED)
        return CategoryField(self.name, reason, self.holds, self.levels, self.exact)
