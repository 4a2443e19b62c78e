"""`Field`, the interface of every kind of column, and the `Profile` that it is inferred from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray

from nearkin.core.codec import require
from nearkin.table.names import is_named_like_a_key
from nearkin.table.parse.contents import Contents, read_contents
from nearkin.table.parse.gaps import value_gaps, without_gaps
from nearkin.table.parse.levels import count_levels
from nearkin.table.parse.numbers import NUMBERS, are_whole
from nearkin.table.table import Column, Table, distinct, spelled, tally

_FEWEST_ROWS = 8  # in fewer rows, labels may all differ without being identifiers
_LEAST_SHARING = 0.2  # in a category, at least this share of the rows have a level that repeats

Role = Literal["number", "category", "date", "part"]

ASKED = "as asked"
_HOLDINGS = ("number", "integer", "boolean", "text", "date", "duration")


@dataclass(frozen=True, eq=False)
class Profile:
    """The facts about a training column by which the kinds recognise it, each computed once.

    They depend only on the column's values, never on their order.
    """

    column: Column
    table: Table

    @property
    def name(self) -> str:
        """The column's name."""
        return self.column.name

    @cached_property
    def contents(self) -> Contents:
        """What the cells hold, whether they are typed or text."""
        return read_contents(self.column)

    @cached_property
    def values(self) -> NDArray[np.float64]:
        """The numbers or dates that are present; none in a column of text."""
        values = self.contents.parsed.values
        gaps = np.isnan(values)
        return values[~gaps] if gaps.any() else values

    @cached_property
    def is_whole(self) -> bool:
        """Whether it holds different whole numbers and no more, as codes and row numbers do."""
        contents, values = self.contents, self.values
        if contents.notation is not NUMBERS or contents.unit or contents.odd or not len(values):
            return False
        return -np.inf < values.min() < values.max() < np.inf and are_whole(values)

    @cached_property
    def holds_labels(self) -> bool:
        """Whether the cells name things, rather than measure them."""
        return self.contents.holds == "text" or (self.is_whole and is_named_like_a_key(self.name))

    @cached_property
    def counts(self) -> dict[Any, int]:
        """Each level with its number of rows."""
        return count_levels(self.column)

    @cached_property
    def why_unshared(self) -> str | None:
        """Why the labels repeat too seldom to be a category; None if they repeat enough."""
        column = self.column
        if not self.holds_labels or column.ordered:
            return None
        values, positions = distinct(column.cells)
        rows = tally(positions, len(values))
        if len(values) < max(_FEWEST_ROWS, rows.sum() / 20):
            return None
        spaces = 0
        if column.holds == "text":
            trimmed = pc.utf8_trim_whitespace(values)
            spaces = pc.mean(pc.count_substring(trimmed, " ")).as_py()
            present = ~value_gaps(trimmed)
            rows = np.bincount(distinct(pc.utf8_lower(trimmed.filter(present)))[1], rows[present])
        if len(rows) < _FEWEST_ROWS:
            return None
        shared = rows[rows > 1.5 * self.table.repetition].sum() if rows.max() > 1 else 0
        if shared / rows.sum() >= (_LEAST_SHARING if spaces < 7 else 0.5):  # sentences need more
            return None
        return f"{len(rows):,} different values in {int(rows.sum()):,} rows"


class Coordinate(NamedTuple):
    """One column of the matrix that `Schema.encode` gives.

    Attributes
    ----------
    column : int
        The position, among the schema's used fields, of the one that it encodes.
    name : str
        That field's name.
    role : str
        How to compare its values: ``number`` by difference (ranks too), ``category`` by equality,
        ``date`` as seconds since 1970, and ``part`` together with the field's other parts.
    """

    column: int
    name: str
    role: Role


@dataclass(frozen=True, repr=False)
class Field:
    """One input column of a fitted model. Each kind of column is a subclass.

    A field encodes its column as a *block*: a value for each row, or a row of `width` values.

    Attributes
    ----------
    name : str
    kind : str
        One of the kinds in docs/tables.md, such as number, category or date.
    used : bool
        Whether the column takes part in distances.
    reason : str
        Why it has this kind.
    holds : str
        The type of its values: number, integer, boolean, text, date or duration.
    levels : tuple
        The levels of a category, or of an ordered column from low to high.
    """

    kind: ClassVar[str]
    aliases: ClassVar[tuple[str, ...]] = ()  # other names by which a user may ask for the kind
    has_levels: ClassVar[bool] = False  # whether the block is one column of codes of `levels`

    name: str
    reason: str = ""
    holds: str = "number"
    levels: tuple[Any, ...] = ()

    @classmethod
    def infer(cls, profile: Profile) -> Self | None:
        """The column's field if it is of this kind. The registry's earlier kinds have declined."""
        raise NotImplementedError

    @classmethod
    def asked(cls, profile: Profile) -> Self:
        """The field of a column that the user says is of this kind."""
        return cls(profile.name, ASKED, "text")

    @property
    def roles(self) -> tuple[Role, ...]:
        """The role of each coordinate of the block."""
        return ()

    @property
    def width(self) -> int:
        """The number of coordinates in the block."""
        return len(self.roles)

    @property
    def used(self) -> bool:
        """Whether the column takes part in distances."""
        return self.width > 0

    @property
    def partners(self) -> tuple[str, ...]:
        """The names of the other input columns that `encode` needs after the field's own."""
        return ()

    def __repr__(self) -> str:
        return (
            f"Field(name={self.name!r}, kind={self.kind!r}, used={self.used}, "
            f"reason={self.reason!r})"
        )

    def encode(self, column: Column, *partners: Column) -> NDArray[np.float64]:
        """The block, with NaN for gaps: of shape (rows,) if `width` is 1, else (rows, width)."""
        return np.empty((len(column), 0))

    def encode_cell(self, value: Any, *partners: Any) -> tuple[float, ...] | None:
        """What `encode` would give for one Python value. A gap is passed as None.

        This is the fast path for a few rows. It returns None to leave the cell to `encode`.
        """
        return None

    def unseen(self, column: Column) -> NDArray[np.bool_]:
        """Which cells have a level that the field does not know."""
        return np.zeros(len(column), bool)

    def extended(self, column: Column) -> Self:
        """The field with what is new in `column`. The rows encoded so far stay valid."""
        return self

    def decode(self, block: ArrayLike) -> list[Any]:
        """A block's rows as the table had them; None for a gap or an unseen level."""
        return [self.decode_one(row) for row in np.asarray(block, np.float64).tolist()]

    def decode_one(self, encoded: Any) -> Any:
        """One row of a block, which is a float or a list of them, as the table had it."""
        return None

    def spell(self, encoded: Any) -> str:
        """One row of a block as text for display; empty for a gap."""
        (value,) = self.decode([encoded])
        return "" if value is None else spelled(value)

    def typed(self, column: Column) -> pa.Array:
        """The cells in the Arrow type that suits the kind, with nulls for gaps."""
        return without_gaps(column.trimmed)

    def check(self) -> None:
        """Refuse attributes from a file that have the right types, but make no sense."""
        require(self.holds in _HOLDINGS)
