"""What a column of an encoded matrix stands for."""

from typing import Literal, NamedTuple

Role = Literal["number", "category", "date", "part"]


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
