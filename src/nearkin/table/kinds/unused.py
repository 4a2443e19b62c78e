"""Columns that say nothing about a new row and are left out: constants and identifiers."""

import math
import re
from dataclasses import dataclass
from typing import Self

import numpy as np

from nearkin.table.kinds.field import Field, Profile
from nearkin.table.names import is_named_like_a_key, is_named_like_time, words_of

_ROW_NAMES = frozenset(["index", "idx", "row", "rownames", "rownumber", "rowid", "unnamed"])
# These name a row number only if the values agree: `Serial No.` and `patid`, but `cetane number`.
_COUNTER = re.compile(r"id.*|.*(id|no|nr|num|number|index|code|key)|serial|obs|record|case|seqn?|")


@dataclass(frozen=True, repr=False)
class ConstantField(Field):
    """One value in every row, or none in any. One value among gaps is not constant.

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


@dataclass(frozen=True, repr=False)
class IdentifierField(Field):
    """Row numbers, keys, and labels that few rows share.

    Examples
    --------
    >>> from nearkin.table import Schema
    >>> Schema.infer([[f"u{n}"] for n in range(9)]).fields[0].reason
    '9 different values in 9 rows'
    """

    kind = "identifier"
    aliases = ("id",)

    @classmethod
    def infer(cls, profile: Profile) -> Self | None:
        name = "".join(words_of(profile.name)) if profile.table.named else ""
        if profile.is_whole and (name in _ROW_NAMES or is_named_like_a_key(profile.name)):
            if _hardly_repeat(profile):
                reason = "named like an identifier, and its values hardly repeat"
                return cls(profile.name, reason, "integer")
        elif _COUNTER.fullmatch(name) and numbers_rows(profile):
            reason = "a row number: close whole numbers, a different one for each row"
            return cls(profile.name, reason, "integer")
        return cls(profile.name, why, "text") if (why := profile.why_unshared) else None


def numbers_rows(profile: Profile) -> bool:
    """Whether whole numbers are too close together to be all different by chance.

    That holds for a row number in a shuffled table, in a sample of one, and among duplicates. It
    compares the repeats with those that uniform draws would give, as in the birthday problem. A
    count of time is never a row number.
    """
    if not profile.is_whole or is_named_like_time(profile.name):
        return False
    values = profile.values
    span = values.max() - values.min() + 1
    if not max(8, len(values) / 20) <= span <= len(values) ** 2 / 10 + len(values):
        return False
    n_rows, n_distinct = _counts(profile)
    repeats, by_chance = n_rows - n_distinct, n_rows + span * math.expm1(-n_rows / span)
    consecutive = span == n_distinct and repeats < 0.5
    return bool(consecutive or (by_chance >= 10 and repeats <= 0.05 * (by_chance - 10)))


def _hardly_repeat(profile: Profile) -> bool:
    n_rows, n_distinct = _counts(profile)
    return n_distinct >= max(3, n_rows / 2)


def _counts(profile: Profile) -> tuple[float, int]:
    """The number of rows, with duplicates counted once, and of different values."""
    n_rows, n_distinct = len(profile.values), len(np.unique(profile.values))
    doubtful = n_rows / 20 <= n_distinct < n_rows
    return n_rows / profile.table.repetition if doubtful else n_rows, n_distinct
