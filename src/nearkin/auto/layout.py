"""How a table was read, and where in it the training set's rows and columns stood."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nearkin.auto.originals import Originals
from nearkin.table import Coordinate, Schema, Target
from nearkin.table.kinds.free_text import FreeTextField


@dataclass(frozen=True, eq=False)
class Layout:
    """The way between a user's table and encoded rows, whose columns are in canonical order."""

    schema: Schema
    target: Target
    columns: np.ndarray  # positions among the schema's coordinates
    originals: Originals
    id_name: str | None
    time_name: str | None
    subject_name: str | None
    weight_unit: float | None  # the sample weight that a row weight of 1 stands for

    @property
    def row_numbers(self) -> np.ndarray:
        return self.originals.numbers

    @property
    def ids(self) -> np.ndarray | None:
        return self.originals.cells[self.id_name] if self.id_name else None

    @cached_property
    def texts(self) -> dict[str, np.ndarray]:
        """The stored rows' free text."""
        names = (field.name for field in self.schema.used if isinstance(field, FreeTextField))
        return {name: self.originals.cells[name] for name in names}

    @cached_property
    def coordinates(self) -> tuple[Coordinate, ...]:
        return tuple(self.schema.coordinates[column] for column in self.columns)

    @cached_property
    def time(self) -> int | None:
        """The coordinate that orders the rows."""
        return self._coordinate(self.time_name)

    @cached_property
    def subject(self) -> int | None:
        """The coordinate that names the subjects. None also where that column is not used."""
        return self._coordinate(self.subject_name)

    def encode(self, X: Any) -> np.ndarray:
        """A table's rows, with the columns in the training set's order."""
        return self.schema.encode(X).take(self.columns, axis=1)

    def in_table_order(self, rows: np.ndarray) -> np.ndarray:
        """Such rows as the schema has them."""
        return rows.take(np.argsort(self.columns), axis=-1)

    def decode(self, rows: np.ndarray) -> dict[str, list[Any]]:
        return self.schema.decode(self.in_table_order(rows))

    def counts(self, cells: np.ndarray) -> dict[str, int]:
        """For each input column that has any, the number of rows with a marked cell in it."""
        blocks = self.schema.blocks(self.in_table_order(cells)) if cells.any() else []
        marked = (block.any(axis=1) if block.ndim > 1 else block for block in blocks)
        pairs = zip(self.schema.used, marked, strict=False)
        return {used.name: int(rows.sum()) for used, rows in pairs if rows.any()}

    def _coordinate(self, name: str | None) -> int | None:
        return next((p for p, each in enumerate(self.coordinates) if each.name == name), None)
