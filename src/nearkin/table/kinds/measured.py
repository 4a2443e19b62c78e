"""What numbers and dates have in common: cells on a line, and words that recur among them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from nearkin.core.display import counted
from nearkin.table.column import PADDING, Column, spelled
from nearkin.table.kinds.field import ASKED, Field, Role
from nearkin.table.parse.contents import Contents
from nearkin.table.parse.notation import BARE, Notation, Parsed, binds, parse, read_cell
from nearkin.table.text import fold, listed, quoted

_AND = ", and "  # in a reason, before the words


@dataclass(frozen=True, repr=False)
class MeasuredField(Field):
    """A column whose cells lie on a line.

    If words recur among them, a second coordinate is 0 for a value and 1, 2, ... for each word. The
    first is then a gap, unless the word has a number in it, as `>3` has.
    """

    role: ClassVar[Role]

    words: tuple[str, ...] = ()  # their forms, such as "N.V." and ">{}"
    gap_words: tuple[str, ...] = ()  # cells that are gaps because the user gave the kind
    punctuation: str = ""  # which of the point and the comma its text had

    @property
    def roles(self) -> tuple[Role, ...]:
        return (self.role, "category") if self.words else (self.role,)

    @property
    def writing(self) -> tuple[Notation, str]:
        """The notation of its text, and the convention that the training table showed."""
        raise NotImplementedError

    def parsed(self, column: Column) -> Parsed:
        """The values of a typed or a text column, as they are written."""
        return parse(column, *self.writing, self.punctuation)

    def is_own(self, form: str) -> bool:
        """Whether a value in this form needs no conversion."""
        raise NotImplementedError

    def converted(self, values: NDArray[np.float64], form: str, column: Column) -> Any:
        """Values of another form in the field's own; None if they cannot be converted."""
        raise NotImplementedError

    def measure(self, value: Any) -> float | None:
        """A typed cell's value, if it needs no conversion."""
        raise NotImplementedError

    def value_at(self, encoded: float) -> Any:
        """A point on the line, as the table had it."""
        raise NotImplementedError

    def encode(self, column: Column, *partners: Column) -> NDArray[np.float64]:
        parsed = self.parsed(column.without(self.gap_words, by_value=False))
        values = parsed.values
        for form in parsed.forms:
            if self._code(form) is None:
                rows = parsed.having(form.__eq__)
                converted = self.converted(values[rows], form, column) if BARE in form else None
                if converted is None:
                    raise column.refuse(int(rows.argmax()), self._fault(form, parsed))
                values = values.copy()
                values[rows] = converted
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
            first, second, form = read_cell(cell := value.strip(PADDING), notation)
            if abs(first - second) > 0 and not (convention and binds(cell, self.punctuation)):
                return None
            own, other = (
                (second, first) if convention == notation.conventions[1] else (first, second)
            )
            value, code = own if own == own else other, self._code(form)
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

    def is_sound(self) -> bool:
        texts = all(isinstance(word, str) for word in (*self.words, *self.gap_words))
        notation, convention = self.writing
        return texts and convention in ("", *notation.conventions) and super().is_sound()

    def with_only(self, words: tuple[str, ...]) -> Self:
        """The field with these as its words, and no trace of any others."""
        reason = self.reason.partition(_AND)[0] if self.words else self.reason
        return replace(self, reason=reason + (_AND + _shown(words) if words else ""), words=words)

    def _with_words(self, column: Column, contents: Contents) -> Self:
        """The field with the odd cells of an inferred column as its words."""
        if not contents.odd:
            return self
        commonest_last = sorted(contents.odd, key=contents.parsed.rows.__getitem__)
        words = tuple(sorted({fold(form): form for form in commonest_last}.values()))
        column.source.note(
            f"Column {quoted(column.name)} has {_shown(words)} among its {self.kind}s, read as "
            + ("a value of its own." if len(words) == 1 else "values of their own."),
            "kind",
        )
        return self.with_only(words)

    def _with_gap_words(self, column: Column, contents: Contents) -> Self:
        """The field with the odd cells of a column whose kind was given as gaps."""
        if not contents.odd:
            return self
        odd = contents.odd_rows()
        first, fault = int(odd.argmax()), f"is not a {self.kind}"
        if np.isnan(contents.parsed.values[~odd]).all():
            raise column.refuse(first, f"{fault}, nor is any other cell of that column.")
        gaps = f"{counted(int(odd.sum()), 'such cell')} read as gaps"
        column.source.note(str(column.refuse(first, f"{fault}; {gaps}.")))
        words = sorted(column.trimmed.filter(odd).unique().to_pylist())
        return replace(self, reason=f"{ASKED}; its words are gaps", gap_words=tuple(words))

    def _fault(self, form: str, parsed: Parsed) -> str:
        order = f"{parsed.convention} " * parsed.convention.endswith("first")
        return (
            f"is not a {order}{self.kind}, which that column should hold. "
            "Correct the cell, or leave it empty."
        )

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
