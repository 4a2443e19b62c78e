"""Columns of labels that run from low to high."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nearkin.table.column import Column
from nearkin.table.kinds.category import LevelsField
from nearkin.table.kinds.field import ASKED, Role
from nearkin.table.kinds.profile import Profile
from nearkin.table.parse.levels import as_level
from nearkin.table.parse.scales import known_order, natural_order
from nearkin.table.text import listed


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
