"""Categories of many levels that are made of words, such as job titles."""

import re
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nearkin.table.column import Column
from nearkin.table.kinds.category import CategoryField
from nearkin.table.kinds.field import Role
from nearkin.table.kinds.free_text import TextField, learn_vocabulary
from nearkin.table.kinds.profile import Profile
from nearkin.table.words.terms import UNSPACED

_FEWEST_LEVELS = 20
_FEWEST_WORDS = 1.5  # in the average level
_WORD = re.compile(rf"{UNSPACED}{{2}}|(?<![^\W_])[^\W\d_]{{2,}}(?![^\W_])")  # no digit within
_SPELLED = ", also compared by spelling"


@dataclass(frozen=True, repr=False)
class WordedCategoryField(TextField, CategoryField):
    """A category whose block has the level's code, and then its words as free text has them."""

    has_levels = False
    saved_as = "worded category"

    @classmethod
    def infer(cls, profile: Profile) -> Self | None:  # type: ignore[override]
        levels = profile.counts if profile.column.holds == "text" else {}
        if len(levels) < _FEWEST_LEVELS:
            return None
        if sum(len(_WORD.findall(level)) for level in levels) < _FEWEST_WORDS * len(levels):
            return None
        category = super(TextField, cls).infer(profile)
        vocabulary = learn_vocabulary(profile.column)
        worded = replace(category, reason=category.reason + _SPELLED, vocabulary=vocabulary)
        return worded if vocabulary.n_components else None

    @property
    def roles(self) -> tuple[Role, ...]:
        return ("category", *self._word_roles)

    def encode(self, column: Column, *partners: Column) -> NDArray[np.float64]:
        return np.column_stack([self.codes(column), self._encode_words(column)])

    def encode_cell(self, value: Any, *partners: Any) -> tuple[float, ...] | None:
        words = self._encode_word_cell(value)
        return words and (self.code(value), *words)

    def decode_one(self, encoded: Any) -> Any:
        return super().decode_one(np.ravel(encoded)[0])

    def spell(self, encoded: Any) -> str:
        return super().spell(np.ravel(encoded)[0])

    def without_words(self) -> CategoryField:
        reason = self.reason.removesuffix(_SPELLED)
        return CategoryField(self.name, reason, self.holds, self.levels, self.exact)

    def state(self) -> dict[str, Any]:
        return super().state() | {"kind": self.saved_as}
