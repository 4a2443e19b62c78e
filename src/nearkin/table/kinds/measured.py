"""The base class of numbers and dates: values on a line, perhaps with a few words among them.

A cell's *form* is what stands around its value, as in "${}" or ">{}"; see `parse.notation`.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from nearkin.core.codec import require
from nearkin.table.kinds.field import ASKED, Field, Role
from nearkin.table.parse.contents import Contents
from nearkin.table.parse.gaps import is_zero_word
from nearkin.table.parse.notation import BARE, Notation, Parsed, parse, read_cell
from nearkin.table.table import PADDING, Column, spelled
from nearkin.table.text import fold, listed, quoted

_AND = ", and "  # in a reason, before the words


@dataclass(frozen=True, repr=False)
class MeasuredField(Field):
    """A column of values on a line: numbers or dates.

    Words may recur among the values, such as `N.V.` in a column of years. Then the block has a
    second coordinate, which is 0 for a value and 1, 2, ... for each word. The first coordinate of a
    word is a gap, unless the word holds a number, as `>3` does.
    """

    role: ClassVar[Role]

    words: tuple[str, ...] = ()  # their forms, such as "N.V." and ">{}"
    gap_words: tuple[str, ...] = ()  # odd cells of the training table that were read as gaps

    @property
    def roles(self) -> tuple[Role, ...]:
        return (self.role, "category") if self.words else (self.role,)

    @property
    def writing(self) -> tuple[Notation, str]:
        """The notation of its text, and the convention that the training table showed."""
        raise NotImplementedError

    def parsed(self, column: Column) -> Parsed:
        """The values of a typed or a text column, as they are written."""
        return parse(column, *self.writing)

    def is_own(self, form: str) -> bool:
        """Whether a value in this form needs no conversion."""
        raise NotImplementedError

    def converted(self, values: NDArray[np.float64], form: str, column: Column) -> Any:
        """Values of another form in the field's own; None if they cannot be converted."""
        raise NotImplementedError

    def measure(self, value: Any) -> float | None:
        """A typed cell's value, if it needs no conversion."""
        raise NotImplementedError

    def misfit(self, form: str) -> str:
        """Why a value in this form cannot be converted, to end a sentence about its cell."""
        raise NotImplementedError

    def value_at(self, encoded: float) -> Any:
        """An encoded value as a Python object of the table's own type."""
        raise NotImplementedError

    def encode(self, column: Column, *partners: Column) -> NDArray[np.float64]:
        parsed = self.parsed(column.without(self.gap_words, by_value=False))
        unknown = any(self._code(form) is None for form in parsed.forms)
        values = self._with_other_forms(parsed, column) if unknown else parsed.values
        if (infinite := np.isinf(values)).any():
            raise column.refuse(
                int(infinite.argmax()),
                "is infinity, which is at no distance from anything. "
                "Put a finite number there, or leave the cell empty.",
            )
        if not self.words:
            return values
        codes = np.array([self._code(form) or 0 for form in parsed.forms])[parsed.form_of]
        return np.column_stack([values, np.where(np.isnan(values) & (codes == 0), np.nan, codes)])

    def encode_cell(self, value: Any, *partners: Any) -> tuple[float, ...] | None:
        code: int | None = 0
        if type(value) is str:
            notation, convention = self.writing
            first, second, form = read_cell(value.strip(PADDING), notation)
            value, code = (first, second)[convention == notation.conventions[1]], self._code(form)
            is_value = first == first or second == second
            if is_value and first != second and not (convention and value == value):
                return None  # it is ambiguous or contradicts training, so `parse` decides
        else:
            value = np.nan if value is None else self.measure(value)
        if value is None or code is None or abs(value) == np.inf:
            return None
        return (value, code or (0 if value == value else np.nan)) if self.words else (value,)

    def decode_one(self, encoded: Any) -> Any:
        value, code = encoded if self.words else (encoded, 0)
        if code > 0:
            return self.words[int(code) - 1].replace(BARE, spelled(value))
        return self.value_at(value) if value == value else None

    def check(self) -> None:
        super().check()
        notation, convention = self.writing
        require(convention in ("", *notation.conventions))

    def with_only(self, words: tuple[str, ...]) -> Self:
        """The field with these as its words, and no trace of any others."""
        reason = self.reason.partition(_AND)[0] if self.words else self.reason
        return replace(self, reason=reason + (_AND + _shown(words) if words else ""), words=words)

    def _with_words(self, column: Column, contents: Contents) -> Self:
        """The field with the odd cells of an inferred column as its words, and slips as gaps."""
        field = self.with_slips(column, contents)
        if not contents.odd:
            return field
        commonest_last = sorted(contents.odd, key=contents.parsed.rows.__getitem__)
        words = tuple(sorted({fold(form): form for form in commonest_last}.values()))
        column.source.note(
            f"Column {quoted(column.name)} has {_shown(words)} among its {self.kind}s, read as "
            + ("a value of its own." if len(words) == 1 else "values of their own."),
            "kind",
        )
        return field.with_only(words)

    def with_slips(self, column: Column, contents: Contents) -> Self:
        """The field that reads the stray cells of `contents` as gaps. It warns about them."""
        if not contents.slips:
            return self
        slips = contents.slipped_rows()
        if np.isnan(contents.parsed.values[~slips]).all():
            fault = f"is not a {self.kind}, nor is any other cell of that column."
            raise column.refuse(int(slips.argmax()), fault)
        column.remark(slips, f"is not a {contents.holds} like the others, so it was read as a gap")
        return replace(
            self, gap_words=tuple(sorted(column.trimmed.filter(slips).unique().to_pylist()))
        )

    def _as_asked(self, column: Column, contents: Contents) -> Self:
        """The field of a column whose kind was given, so that it has no words."""
        field = self.with_slips(column, contents.without_words())
        return replace(field, reason=f"{ASKED}; its words are gaps") if field.gap_words else field

    def _with_other_forms(self, parsed: Parsed, column: Column) -> NDArray[np.float64]:
        """The values, with those in another unit or zone converted, and new words as gaps."""
        values = parsed.values.copy()
        new = {form for form in parsed.forms if self._code(form) is None and not is_zero_word(form)}
        for form in sorted(form for form in new if BARE in form):
            rows = parsed.having(form.__eq__)
            if (converted := self.converted(values[rows], form, column)) is None:
                if 2 * rows.sum() > (~np.isnan(parsed.values)).sum():
                    raise column.refuse(int(rows.argmax()), f"{self.misfit(form)}. Convert it.")
                column.excuse(rows, self.misfit(form))
            values[rows] = np.nan if converted is None else converted
        order = f"{parsed.convention} " * parsed.convention.endswith("first")
        words = parsed.having(lambda form: form in new and BARE not in form)
        column.excuse(words, f"is not a {order}{self.writing[0].noun}")
        return values

    def _code(self, form: str) -> int | None:
        """0 for a value as it stands, more for a word, and None for any other form."""
        if BARE in form and self.is_own(form):
            return 0
        return self._word_codes.get(fold(form))

    @cached_property
    def _word_codes(self) -> dict[str, int]:
        return {fold(word): code for code, word in enumerate(self.words, 1)}


def _shown(words: tuple[str, ...]) -> str:
    return listed([word.replace(BARE, "…") for word in words])
