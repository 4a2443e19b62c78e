"""Columns whose cells are lists of numbers of one length, such as embeddings."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearkin.core.codec import require
from nearkin.table.kinds.field import ASKED, Field, Profile, Role
from nearkin.table.parse.gaps import value_gaps
from nearkin.table.table import COLUMNS, Column, flags, matches

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_ITEM = rf"(?:{_NUMBER}|(?i:-?nan|-?inf(?:inity)?|null|none))"
_LIST = rf"\[\s*(?:{_ITEM}(?:(?:\s*,\s*|\s+){_ITEM})*)?\s*\]"  # as JSON or NumPy prints it
_NEARLY_ALL = 0.8


@dataclass(frozen=True, repr=False)
class VectorField(Field):
    """Lists of numbers, compared as a whole.

    They are read as float32, so that a list gives the same bits from Parquet and from text.

    Examples
    --------
    >>> from nearkin.table import Schema
    >>> Schema.infer([["[1, 0.5]"], ["[0, 2]"]]).encode([["[3 4]"]]).tolist()
    [[3.0, 4.0]]
    """

    kind = "vector"
    aliases = ("embedding",)

    length: int = 0

    @classmethod
    def infer(cls, profile: Profile) -> Self | None:
        column = profile.column
        if column.holds != "text" or column.declared is not None:
            return None
        if column.vectors is not None:
            cells, lengths = column.vectors, _numbers(column)[1]
        else:
            if not pc.starts_with(cells := column.trimmed, "[").true_count:
                return None
            lists = matches(cells, _LIST)
            if lists.sum() < _NEARLY_ALL * (~value_gaps(cells)).sum():
                return None
            lengths = _items(cells.filter(lists))[1]
        rows = np.bincount(lengths[lengths > 0], minlength=1)
        if rows.max() < _NEARLY_ALL * rows.sum():
            unused = cls(column.name, "lists of different lengths", "text")
            return unused if profile.why_unshared else None
        known = cells.drop_null() if cells.null_count else cells
        if rows.argmax() < 2 or known[1:].equals(known[:-1]):
            return None
        length = int(rows.argmax())
        return cls._of(column, f"lists of {length:,} numbers", length)

    @classmethod
    def asked(cls, profile: Profile) -> Self:
        lengths = _numbers(profile.column)[1]
        commonest = np.bincount(lengths[lengths > 0], minlength=1).argmax()
        return cls._of(profile.column, ASKED, int(commonest))

    @classmethod
    def _of(cls, column: Column, reason: str, length: int) -> Self:
        if length > COLUMNS:
            row = int(np.argmax(_numbers(column)[1] == length))
            raise column.refuse(row, f"has {length:,} numbers, and the limit is {COLUMNS:,}.")
        return cls(column.name, reason, "text", length=length)

    @property
    def roles(self) -> tuple[Role, ...]:
        part: Role = "part"
        return (part,) * self.length

    def encode(self, column: Column, *partners: Column) -> NDArray[np.float64]:
        return self.singles(column).astype(np.float64)

    def singles(self, column: Column) -> NDArray[np.float32]:
        """The block as float32, which loses nothing."""
        values, lengths = _numbers(column)
        whole = lengths == self.length
        column.excuse((lengths > 0) & ~whole, f"is not a list of {self.length:,} numbers")
        block = np.full((len(column), self.length), np.nan, np.float32)
        values = values if whole.all() else values[whole.repeat(lengths)]
        block[whole] = values.reshape(-1, max(1, self.length))
        broken: Any = ~(np.isfinite(block).all(axis=1) | np.isnan(block).all(axis=1))
        column.excuse(broken, "has a missing or infinite number")
        block[broken] = np.nan
        return block

    def decode_one(self, encoded: Any) -> list[float] | None:
        values = np.ravel(encoded).astype(np.float32)
        return None if np.isnan(values).all() else values.astype(str).astype(float).tolist()

    def spell(self, encoded: Any) -> str:
        values = self.decode_one(encoded) or []
        first = ", ".join(f"{value:.3g}" for value in values[:3])
        return f"[{first}{', …' * (len(values) > 3)}]" if values else ""

    def typed(self, column: Column) -> pa.Array:
        block = self.singles(column)
        starts = np.arange(len(block) + 1) * self.length
        gaps = pa.array(np.isnan(block).all(axis=1))
        return pa.LargeListArray.from_arrays(starts, block.ravel(), mask=gaps)

    def check(self) -> None:
        super().check()
        require(0 <= self.length <= COLUMNS)


def _numbers(column: Column) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """The numbers of all a column's lists in turn, and how many each list has."""
    if (vectors := column.vectors) is None:
        return _items(_lists(column))
    lengths = pc.list_value_length(vectors).fill_null(0).to_numpy()
    return _as_float32(vectors.flatten()), lengths.astype(np.int64)


def _as_float32(items: pa.Array) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):  # what float32 cannot hold is refused as infinite
        return items.to_numpy(False).astype(np.float32, copy=False)


def _lists(column: Column) -> pa.Array:
    """The cells, with an empty list for each gap and for the few that are no lists."""
    lists = matches(column.trimmed, _LIST)
    column.excuse(~lists & ~value_gaps(column.trimmed), "is not a list of numbers")
    return column.trimmed if lists.all() else pc.if_else(lists, column.trimmed, "[]")


def _items(lists: pa.Array) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """The numbers of all the lists in turn, and how many each list has."""
    inner = pc.replace_substring(pc.ascii_trim(lists, "[] \t\r\n\f"), ",", " ")
    words = pc.ascii_split_whitespace(inner)
    lengths = pc.list_value_length(words).to_numpy() * flags(pc.not_equal(inner, ""))
    items = words.filter(lengths > 0).flatten()
    absent = pc.or_(pc.starts_with(items, "n"), pc.starts_with(items, "N"))
    items = pc.if_else(absent, None, items) if absent.true_count else items
    return _as_float32(items.cast(pa.float64())), lengths.astype(np.int64)
