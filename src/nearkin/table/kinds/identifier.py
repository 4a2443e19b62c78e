"""Columns that name or number the rows, and so say nothing about a new one."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from nearkin.table.kinds.field import Field
from nearkin.table.kinds.profile import Profile
from nearkin.table.names import is_named_like_a_key, words_of

_ROW_NAMES = frozenset(["index", "idx", "row", "rownames", "rownumber", "rowid", "unnamed"])
_MEASURE_WORDS = frozenset(["year", "yr", "age", "date", "day", "days", "time", "timestamp"])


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
        if profile.is_whole and (why := _why(profile.name, profile.values, profile.repetition)):
            return cls(profile.name, why, "integer")
        return cls(profile.name, why, "text") if (why := profile.why_unshared) else None


def _why(name: str, values: NDArray[np.float64], repetition: Callable[[], float]) -> str | None:
    """Why these whole numbers identify rows, or None if they measure something.

    Only the set of values counts, never their order. `repetition` gives the number of times that
    the table holds its average row, so that copies of rows do not hide a row number.
    """
    span = values.max() - values.min() + 1
    by_name = is_named_like_a_key(name) or "".join(words_of(name)) in _ROW_NAMES
    if not by_name and (span < max(8, len(values) / 20) or _MEASURE_WORDS & {*words_of(name)}):
        return None
    n_distinct = len(np.unique(values))
    if n_distinct < max(3, len(values) / 20):
        return None
    n_rows = len(values) if n_distinct == len(values) else len(values) / repetition()
    repeats = n_rows - n_distinct
    if by_name and repeats <= 0.5 * n_rows:
        return "named like an identifier, and its values hardly repeat"
    # Measurements this dense would coincide; numbers that were handed out do not.
    by_chance = n_rows + span * math.expm1(-n_rows / span)
    consecutive = span == n_distinct and repeats < 0.5 and n_distinct >= 8
    if consecutive or (by_chance >= 10 and repeats <= 0.05 * (by_chance - 10)):
        return "a row number: close whole numbers, a different one for each row"
    return None
