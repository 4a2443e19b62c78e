"""What a sheet's own XML says of its cells, beyond the values that calamine gives."""

from dataclasses import dataclass, field
from typing import Any

UNSAVED = object()  # stands for a formula that was never calculated
Cell = tuple[int, int]  # a row and a column, from 0


@dataclass
class Details:
    """The cells of one sheet that need more than calamine's value."""

    values: dict[Cell, Any] = field(default_factory=dict)  # in place of those that it misreads
    percents: set[Cell] = field(default_factory=set)
    merged: list[tuple[Cell, Cell]] = field(default_factory=list)  # the corners of each range
