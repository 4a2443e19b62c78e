"""Columns of one length, whatever library or file they came from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from nearkin.table.column import Column, distinct
from nearkin.table.names import absent_columns, match_names
from nearkin.table.source import Source


@dataclass(frozen=True, eq=False)
class Table:
    """A table whose rows know their place in the source, so that errors can name it."""

    columns: Sequence[Column]
    n_rows: int
    source: Source
    named: bool = True  # if not, the names are made up and columns match by position

    def __len__(self) -> int:
        return self.n_rows

    @cached_property
    def names(self) -> list[str]:
        """The column names, in order."""
        return [column.name for column in self.columns]

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns."""
        return self.n_rows, len(self.columns)

    @cached_property
    def repetition(self) -> float:
        """How many times the table holds its average row: 1 if there are no duplicates."""
        rows = np.zeros(len(self), np.int64)
        for column in self.columns:
            values, positions = distinct(column.cells)
            rows, different = pd.factorize(rows * (len(values) + 1) + positions + 1)
            if len(different) == len(self):
                break
        return len(self) / len(different)

    def find(self, name: str) -> str | None:
        """The table's own spelling of a column name, or None if it has no such column."""
        (position,) = match_names([name], self.names)
        return None if position is None else self.names[position]

    def column(self, name: str) -> Column:
        """The column of that name, in any letter case, spacing or Unicode form."""
        return self.select([name]).columns[0]

    def select(self, names: Sequence[str]) -> "Table":
        """The named columns, in the order asked for."""
        positions = match_names(names, self.names)
        absent = [name for name, found in zip(names, positions, strict=True) if found is None]
        if absent:
            raise absent_columns(absent, self.names, self.source.name or "The table")
        return replace(self, columns=[self.columns[p] for p in positions if p is not None])

    def drop(self, names: Iterable[str]) -> "Table":
        """The table without the named columns."""
        dropped = {self.column(name).name for name in names}
        return replace(self, columns=[c for c in self.columns if c.name not in dropped])

    def take(self, rows: Any) -> "Table":
        """The given rows: positions, a mask or a slice."""
        chosen = np.arange(self.n_rows)[rows]
        return replace(self, columns=[c.take(chosen) for c in self.columns], n_rows=len(chosen))

    def where(self, row: int) -> str:
        """A row's place in the source, for a message."""
        places = self.columns[0].places
        return self.source.where(row if places is None else int(places[row]))
