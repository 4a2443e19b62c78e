"""Stage 1: the encoder, which turns a table into numbers.

The later stages see only those. The encoder also holds the stored rows as cells, from which their
numbers are derived, and maps results back to the user's columns, identifiers and rows.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np

from nearkin.auto.exposure import Exposure, read_exposures
from nearkin.core.codec import POSITIVE, Floats, Integers, require
from nearkin.table import Coordinate, Schema, Table, Target, as_table
from nearkin.table.encoded import Encoded
from nearkin.table.kinds.free_text import FreeTextField
from nearkin.table.store import Store


@dataclass(frozen=True, eq=False)
class Encoder:
    """How a model reads a table, and the rows that it has stored.

    Attributes
    ----------
    schema, target : Schema, Target
        How each input column is encoded, and how the target is.
    columns : ndarray
        The positions among the schema's coordinates, in the order that the model has them. That
        order comes from their values, so that the order of a table's columns changes nothing.
    store : Store
        The stored rows, in the order of the training set.
    n_learned : int
        How many rows the model's parameters were learned from. Any others were added later.
    id_name, time_name, subject_name : str or None
        The columns that name the rows, order them, and say whose they are.
    weight_unit : float or None
        The sample weight that a weight of 1 in the training set stands for.
    weight_name, group_name : str or None
        The names of the series that were given as `sample_weight` and `groups`.
    numbered_by : str or None
        A column such as ``id``, whose values could be mistaken for row numbers.
    exposure : Exposure or None
        The column to which the expected target is proportional.
    """

    schema: Schema
    target: Target
    columns: Annotated[np.ndarray, Integers(None)]
    store: Store
    n_learned: int
    id_name: str | None
    time_name: str | None
    subject_name: str | None
    weight_unit: Annotated[float, Floats(least=POSITIVE)] | None
    weight_name: str | None
    group_name: str | None
    numbered_by: str | None
    exposure: Exposure | None

    def check(self) -> None:
        """Refuse an encoder from a file unless its parts agree."""
        require(sorted(self.columns) == list(range(len(self.schema.coordinates))))
        require({self.id_name, self.time_name, self.subject_name} <= {None, *self.schema.names})
        require(len(self.columns) and len(self.store) > 1 and self.n_learned > 0)
        if self.exposure:
            require(self.exposure.coordinate < len(self.columns) and self.target.classes is None)
        self.store.cells.check_against(self.schema, self.id_name)

    @property
    def row_numbers(self) -> np.ndarray:
        """Each stored row's position among all that `fit` and `partial_fit` were given."""
        return self.store.row_numbers

    @cached_property
    def ids(self) -> np.ndarray | None:
        """The stored rows' identifiers as text, if there is an id column."""
        return self.store.cells.texts(self.id_name) if self.id_name else None

    @cached_property
    def texts(self) -> dict[str, np.ndarray]:
        """The stored rows' free text, by column."""
        names = (field.name for field in self.schema.used if isinstance(field, FreeTextField))
        return {name: self.store.cells.texts(name) for name in names}

    @cached_property
    def coordinates(self) -> tuple[Coordinate, ...]:
        """What each column of an encoded matrix stands for."""
        return tuple(self.schema.coordinates[column] for column in self.columns)

    @cached_property
    def time(self) -> int | None:
        """The coordinate that orders the rows, if there is one."""
        return self._coordinate(self.time_name)

    @cached_property
    def subject(self) -> int | None:
        """The coordinate that names the subjects. None also where that column is not used."""
        return self._coordinate(self.subject_name)

    @property
    def exposure_name(self) -> str | None:
        return self.coordinates[self.exposure.coordinate].name if self.exposure else None

    def encode(self, X: Any) -> Encoded:
        """A table's rows as numbers, with the coordinates in the model's order."""
        rows = self.schema.encode_with_terms(X).reordered(self.columns)
        if self.exposure and (rows.matrix[:, self.exposure.coordinate] < 0).any():
            self.exposures(as_table(X))  # which refuses the cell by its place
        return rows

    def exposures(self, table: Table) -> np.ndarray | None:
        """Each row's exposure, if the model has that column."""
        pairs = (own for own in self.schema.paired(table) if own[0].name == self.exposure_name)
        return next((read_exposures(*pair) for pair in pairs), None) if self.exposure else None

    def encode_stored(self) -> Encoded:
        """The stored rows as numbers, derived anew from their cells."""
        return self.store.cells.encode(self.schema).reordered(self.columns)

    def in_table_order(self, rows: np.ndarray) -> np.ndarray:
        """Encoded rows with their columns back in the schema's order."""
        return rows.take(np.argsort(self.columns), axis=-1)

    def decode(self, rows: np.ndarray) -> dict[str, list[Any]]:
        """Encoded rows as values to show, by input column."""
        return self.schema.decode(self.in_table_order(rows))

    def counts(self, marked: np.ndarray) -> dict[str, int]:
        """For a mask of an encoded matrix, how many rows it marks in each input column, if any."""
        if not marked.any():
            return {}
        blocks = self.schema.blocks(self.in_table_order(marked))
        by_row = (block.any(axis=1) if block.ndim > 1 else block for block in blocks)
        pairs = zip(self.schema.used, by_row, strict=True)
        return {field.name: int(rows.sum()) for field, rows in pairs if rows.any()}

    def _coordinate(self, name: str | None) -> int | None:
        """The first coordinate of an input column."""
        names = [coordinate.name for coordinate in self.coordinates]
        return names.index(name) if name in names else None
