"""Columns that are the same in every row."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nearkin.table.kinds.field import Field
from nearkin.table.kinds.profile import Profile


@dataclass(frozen=True, repr=False)
class ConstantField(Field):
    """One value in every row, or none in any. A column of ticks and gaps is not constant.

    Examples
    --------
    >>> from nearkin.table import Schema
    >>> Schema.infer([["Earth"], ["EARTH"]]).fields[0]
    Field(name='x0', kind='constant', used=False, reason='the same in every row')
    """

    kind = "constant"

    @classmethod
    def infer(cls, profile: Profile) -> Self | None:
        if profile.holds_labels:
            present, alike = sum(profile.counts.values()), len(profile.counts) == 1
        else:
            values = profile.values
            present = len(values)
            alike = present > 0 and values.min() == values.max() and np.isfinite(values[0])
        if not present:
            return cls(profile.name, "always empty")
        full = present == len(profile.column)
        return cls(profile.name, "the same in every row") if alike and full else None
