"""Columns of free text, and the base class of all columns that are encoded by their words."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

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
    """A column whose block ends with the principal components of each cell's TF-IDF weights."""

    vocabulary: Vocabulary = Vocabulary()  # noqa: RUF009 (it is frozen)

    def without_words(self) -> Field:
        """The field that is left once the words have proved useless. It holds no vocabulary."""
        raise NotImplementedError

    @property
    def roles(self) -> tuple[Role, ...]:
        part: Role = "part"
        return (part,) * self.vocabulary.n_components

    def encode(self, column: Column, *partners: Column) -> NDArray[np.float64]:
        return self.encode_text(column)[0]

    def encode_text(self, column: Column) -> tuple[NDArray[np.float64], sparse.csr_array]:
        """The block, and the cells' TF-IDF weights. A gap has NaN for components, and no terms."""
        texts, positions = distinct_texts(column)
        components, terms = self.vocabulary.encode([*texts, ""])
        components[-1] = np.nan
        return components[positions], terms[positions]

    def encode_cell(self, value: Any, *partners: Any) -> tuple[float, ...] | None:
        """Room for the components, which the schema fills in when it finds the terms."""
        if not isinstance(value, str) or is_gap_word(fold(value)):
            return None
        return (np.nan,) * self.vocabulary.n_components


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
