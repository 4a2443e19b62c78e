"""Columns of sentences."""

from dataclasses import dataclass
from typing import Self

from nearkin.table.kinds.field import Field
from nearkin.table.kinds.profile import Profile


@dataclass(frozen=True, repr=False)
class FreeTextField(Field):
    """Cells of three or more words on average, which few rows share.

    Examples
    --------
    >>> from nearkin.table import Schema
    >>> Schema.infer([[f"visit {n} went well"] for n in range(9)]).fields[0].kind
    'free text'
    """

    kind = "free text"
    aliases = ("text",)

    @classmethod
    def infer(cls, profile: Profile) -> Self | None:
        if profile.why_unshared and profile.words_per_cell >= 3:
            return cls(profile.name, profile.why_unshared, "text")
        return None
