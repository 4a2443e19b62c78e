"""What every kind of column can do: be recognised, be encoded, and be decoded."""

from dataclasses import MISSING, dataclass, fields
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from nearkin.core.errors import InputError
from nearkin.table.column import Column, spelled
from nearkin.table.kinds.profile import Profile
from nearkin.table.parse.gaps import without_gaps
from nearkin.table.text import quoted

Role = Literal["number", "category", "date", "part", "term"]

ASKED = "as asked"
_HOLDINGS = ("number", "integer", "boolean", "text", "date", "duration")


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
        ``date`` as seconds since 1970, and ``part`` together with the field's other parts. A
        ``term`` is a slot for sparse text: a term's number plus half its weight, or 0 if empty.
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
        """The column's field, if it is of this kind. Earlier kinds in the registry have passed."""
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
        """What `encode` gives for one cell in memory, which is None if it is a gap.

        This spares a few rows the cost of columns. It returns None to leave the cell to `encode`.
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
        """One row of a block for a reader; empty for a gap."""
        (value,) = self.decode([encoded])
        return "" if value is None else spelled(value)

    def typed(self, column: Column) -> pa.Array:
        """The cells in the Arrow type that suits the kind, with nulls for gaps."""
        return without_gaps(column.trimmed)

    def state(self) -> dict[str, Any]:
        """The field as JSON, without the attributes that are empty."""
        values = {f.name: value for f in fields(self) if (value := getattr(self, f.name))}
        plain = {key: list(v) if isinstance(v, tuple) else v for key, v in values.items()}
        return {"kind": self.kind, "name": self.name} | plain

    @classmethod
    def restored(cls, state: dict[str, Any]) -> Self:
        """The field that `state` wrote. Anything else is refused."""
        types = {f.name: str if f.default is MISSING else type(f.default) for f in fields(cls)}
        given: Any = {
            key: tuple(value) if isinstance(value, list) else value
            for key, value in state.items()
            if key in types
        }
        field = cls(**given)
        if not (all(isinstance(given[key], types[key]) for key in given) and field.is_sound()):
            raise InputError(f"The description of column {quoted(field.name)} is damaged.")
        return field

    def is_sound(self) -> bool:
        """Whether attributes that were read from a file, and have the right types, make sense."""
        return self.holds in _HOLDINGS
