"""Columns of labels that run from low to high."""

from collections.abc import Sequence
from dataclasses import dataclass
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

    @classmethod
    def infer(cls, profile: Profile) -> Self | None:
        order = _own_order(profile) if len(profile.counts) > 1 else None
        return cls(profile.name, _chain(order), profile.column.holds, order) if order else None

    @classmethod
    def asked(cls, profile: Profile) -> Self:
        return cls.in_order(profile.column, _own_order(profile) or natural_order([*profile.counts]))

    @classmethod
    def in_order(cls, column: Column, order: Sequence[Any]) -> Self:
        """The field of a column whose levels the user gave, from low to high."""
        levels = tuple(dict.fromkeys(map(as_level, order)))
        field = cls(column.name, f"{ASKED}: {_chain(levels)}", column.holds, levels)
        if (unlisted := field.unseen(column)).any():
            raise column.refuse(
                int(unlisted.argmax()), f"is not among the levels given for it: {listed(levels)}."
            )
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
