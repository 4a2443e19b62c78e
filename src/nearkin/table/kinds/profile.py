"""What the kinds need to know of a column to recognise it, each fact worked out once."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearkin.table.column import Column, distinct, tally
from nearkin.table.names import is_named_like_a_key
from nearkin.table.parse.contents import Contents, read_contents
from nearkin.table.parse.gaps import value_gaps
from nearkin.table.parse.levels import count_levels
from nearkin.table.parse.numbers import NUMBERS, are_whole
from nearkin.table.table import Table

_FEWEST_ROWS = 8  # with fewer, distinct labels are no sign that they name the rows
_LEAST_SHARING = 0.2  # of the rows of a category share their level with another row


@dataclass(frozen=True, eq=False)
class Profile:
    """A column of a training table. Only its values count, never their order."""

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
        """Why too few rows share a label for it to make them alike; None if enough do."""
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
