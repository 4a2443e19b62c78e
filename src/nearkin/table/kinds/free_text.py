"""Columns of free text, and the base class of all columns that are encoded by their words."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearkin.table.kinds.field import ASKED, Field, Profile, Role
from nearkin.table.parse.gaps import is_gap_word
from nearkin.table.table import Column, distinct, tally
from nearkin.table.text import fold
from nearkin.table.words.terms import UNSPACED
from nearkin.table.words.vocabulary import Vocabulary

_FEWEST_WORDS = 2.5  # in the average cell: more than people's names have
_NO_HELP = "its words did not help"


@dataclass(frozen=True, repr=False)
class TextField(Field):
    """A column whose block ends with the TF-IDF encoding of each cell by a `vocabulary`."""

    vocabulary: Vocabulary = Vocabulary()  # noqa: RUF009 (it is frozen)

    def without_words(self) -> Field:
        """The field that is left once the words have proved useless. It holds no vocabulary."""
        raise NotImplementedError

    def without_terms(self) -> Self:
        """The field whose block lacks the term slots, for a metric that has no use for them."""
        return replace(self, vocabulary=replace(self.vocabulary, n_slots=0))

    def state(self) -> dict[str, Any]:
        learned = {"vocabulary": self.vocabulary.state()} if self.vocabulary else {}
        return super().state() | learned

    @classmethod
    def restored(cls, state: dict[str, Any]) -> Self:
        if "vocabulary" in state:
            state = state | {"vocabulary": Vocabulary.from_state(state["vocabulary"])}
        return super().restored(state)

    @cached_property
    def _word_roles(self) -> tuple[Role, ...]:
        part: Role = "part"
        term: Role = "term"
        return (part,) * self.vocabulary.n_components + (term,) * self.vocabulary.n_slots

    def _encode_words(self, column: Column) -> NDArray[np.float64]:
        """A gap has NaN for its parts, and empty slots."""
        texts, positions = distinct_texts(column)
        block = self.vocabulary.encode([*texts, ""])
        block[-1, : self.vocabulary.n_components] = np.nan
        return block[positions]

    def _encode_word_cell(self, value: Any) -> tuple[float, ...] | None:
        if not isinstance(value, str) or is_gap_word(fold(value)):
            return None
        return tuple(self.vocabulary.encode([value])[0].tolist())


@dataclass(frozen=True, repr=False)
class FreeTextField(TextField):
    """Cells of about three or more words on average, which few rows share.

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
        column = profile.column
        if column.holds != "text" or not profile.why_unshared:
            return None
        if _words_per_cell(column.trimmed.unique()) < _FEWEST_WORDS:
            return None
        return cls.learned(column, profile.why_unshared)

    @classmethod
    def asked(cls, profile: Profile) -> Self:
        return cls.learned(profile.column, ASKED)

    @classmethod
    def learned(cls, column: Column, reason: str) -> Self:
        """The field with the column's vocabulary; unused if its cells cannot be told apart."""
        vocabulary = learn_vocabulary(column)
        if not vocabulary.n_components:
            return cls(column.name, f"{reason}; no word sets some apart from others", "text")
        return cls(column.name, reason, "text", vocabulary=vocabulary)

    @property
    def roles(self) -> tuple[Role, ...]:
        return self._word_roles

    def encode(self, column: Column, *partners: Column) -> NDArray[np.float64]:
        return self._encode_words(column)

    def encode_cell(self, value: Any, *partners: Any) -> tuple[float, ...] | None:
        return self._encode_word_cell(value)

    def without_words(self) -> Self:
        return replace(self, reason=_NO_HELP, vocabulary=Vocabulary())


def distinct_texts(column: Column) -> tuple[list[str], NDArray[np.int64]]:
    """The distinct cells as text, and each row's position among them; -1 for a gap."""
    values, positions = distinct(column.trimmed)
    texts = values.to_pylist()
    present = np.array([*(not is_gap_word(text) for text in texts), False])
    renumbered = np.where(present, np.cumsum(present) - 1, -1)
    return [text for text, kept in zip(texts, present, strict=False) if kept], renumbered[positions]


def learn_vocabulary(column: Column) -> Vocabulary:
    """The vocabulary of a training column."""
    texts, positions = distinct_texts(column)
    rows = tally(positions, len(texts)).tolist()
    return Vocabulary.learn(dict(zip(texts, rows, strict=True)))


def _words_per_cell(cells: pa.Array) -> float:
    """Two characters of a script without spaces count as a word."""
    spaced = pc.list_value_length(pc.utf8_split_whitespace(cells))
    foreign = cells.filter(pc.invert(pc.string_is_ascii(cells)))
    unspaced = pc.sum(pc.count_substring_regex(foreign, UNSPACED)).as_py() or 0
    return float((pc.sum(spaced).as_py() + unspaced / 2) / (len(cells) - cells.null_count))
