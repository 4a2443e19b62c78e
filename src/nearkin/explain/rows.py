"""Rows as a reader sees them: by number and identifier, with their cells in original units.

Explanations, similar rows, the audit and the command line all list rows in this form.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.python_values import plain_values
from nearkin.table.table import Column, Source, flags

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Row:
    """One row of a table: its position from 0, identifier, target and cells."""

    row: int
    id: Any
    target: Any
    values: Mapping[str, Any]


class ArrowCells(Sequence[Any]):
    """Some cells of a column, which are gathered only when they are read. Empty text is a gap.

    Listing many rows in a file then never leaves Arrow, nor copies the vectors that it omits.
    """

    def __init__(self, whole: Column, rows: np.ndarray) -> None:
        self._whole, self._rows = whole, rows

    @cached_property
    def column(self) -> Column:
        column = self._whole.take(self._rows)
        is_text = column.holds == "text" and column.vectors is None
        return column.emptied(flags(pc.equal(column.cells, ""))) if is_text else column

    def repeated(self, times: int) -> "ArrowCells":
        return ArrowCells(self._whole, self._rows.repeat(times))

    def __reduce__(self) -> tuple[type, tuple[Column, np.ndarray]]:
        """A pickle holds no cell but these. A column's source would bring the table's text."""
        return ArrowCells, (replace(self.column, source=Source()), np.arange(len(self)))

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, at: Any) -> Any:
        return self._values[at]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._values)

    @cached_property
    def _values(self) -> list[Any]:
        return plain_values(self.column.cells.to_pylist())


class ShownRows(NamedTuple):
    """Some rows of a table, by column, as Python's own values. None is a gap."""

    numbers: list[int]
    ids: list[Any]
    cells: dict[str, Sequence[Any]]

    @classmethod
    def of(
        cls, numbers: np.ndarray, ids: np.ndarray | None, cells: Mapping[str, Any]
    ) -> "ShownRows":
        """From arrays. A column that is a sequence must hold Python's values already."""
        names = [None] * len(numbers) if ids is None else plain_values(ids)
        columns = {
            name: x if isinstance(x, Sequence) else plain_values(x) for name, x in cells.items()
        }
        return cls(numbers.tolist(), names, columns)

    def values(self, at: int) -> dict[str, Any]:
        """One row's cells, by column."""
        return {name: values[at] for name, values in self.cells.items()}

    def repeated(self, times: int) -> "ShownRows":
        """Each row several times in a run, to stand beside each of its neighbours."""

        def each(values: Sequence[Any]) -> Any:
            if isinstance(values, ArrowCells):
                return values.repeated(times)
            return [value for value in values for _ in range(times)]

        cells = {name: each(values) for name, values in self.cells.items()}
        return ShownRows(each(self.numbers), each(self.ids), cells)


def frame_of(columns: Iterable[tuple[str, Any]]) -> "pd.DataFrame":
    """A pandas frame of named columns. A name that is already taken gets a trailing underscore."""
    import pandas as pd

    def values(cells: Any) -> Any:
        if isinstance(cells, pa.Array):
            return cells.to_numpy(zero_copy_only=False)
        return list(cells) if isinstance(cells, ArrowCells) else cells

    return pd.DataFrame({name: values(cells) for name, cells in _by_unique_name(columns).items()})


def batch_of(columns: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """The same columns as they are written to a file."""
    named = _by_unique_name(columns).items()
    return {name: x.column if isinstance(x, ArrowCells) else x for name, x in named}


def _by_unique_name(columns: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    unique: dict[str, Any] = {}
    for name, values in columns:
        while name in unique:
            name += "_"
        unique[name] = values
    return unique
