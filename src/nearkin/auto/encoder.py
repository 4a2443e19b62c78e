"""Stage 1: the encoder, which turns a table into numbers.

The later stages see only those. The encoder also holds the stored rows as cells, from which their
numbers are derived, and maps results back to the user's columns, identifiers and rows.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np

from nearkin.auto.exposure import Exposure, read_exposures
from nearkin.auto.layout import Layout
from nearkin.auto.strays import Strays
from nearkin.auto.training_set import TrainingSet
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
    id_name : str or None
        The column that names the rows.
    time_names, subject_names : tuple of str
        The columns that order the rows, and those that say whose they are.
    layout : Layout
        The same as coordinates. It has no subject if that column is not used.
    strays : Strays
        The stored rows whose time is far from all others, and so counts as a gap.
    weight_unit : float or None
        The sample weight that a weight of 1 in the training set stands for.
    weight_name, group_name : str or None
        The names of the series that were given as `sample_weight` and `groups`.
    numbered_by : str or None
        A column such as ``id``, whose values could be mistaken for row numbers.
    exposure : Exposure or None
        The column to which the expected target is proportional.
    monotonic : dict
        For each monotone column, 1 if the answer may only rise with it, or -1 if only fall.
    """

    schema: Schema
    target: Target
    columns: Annotated[np.ndarray, Integers(None)]
    store: Store
    n_learned: int
    id_name: str | None
    time_names: tuple[str, ...]
    subject_names: tuple[str, ...]
    layout: Layout
    strays: Strays
    weight_unit: Annotated[float, Floats(least=POSITIVE)] | None
    weight_name: str | None
    group_name: str | None
    numbered_by: str | None
    exposure: Exposure | None
    monotonic: dict[str, Literal[-1, 1]]

    def check(self) -> None:
        """Refuse an encoder from a file unless its parts agree."""
        require(sorted(self.columns) == list(range(len(self.schema.coordinates))))
        require({self.id_name, *self.time_names, *self.subject_names} <= {None, *self.schema.names})
        self.layout.check_reads(len(self.columns))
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

    @property
    def keyed_subject(self) -> str | None:
        """The subject's column, if it has just one. Only such a one can be stored as keys alone."""
        return self.subject_names[0] if len(self.subject_names) == 1 else None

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
        rows = self.store.cells.encode(self.schema).reordered(self.columns)
        return self.strays.hidden(rows, self.row_numbers, self.layout)

    def training_set(
        self,
        rows: Encoded,
        targets: np.ndarray,
        groups: np.ndarray,
        weights: np.ndarray | None,
        n_jobs: int | None,
    ) -> TrainingSet:
        """The stored rows, as they are encoded, ready to be learned from."""
        labels = targets, self.target.classes, groups, weights
        return TrainingSet.of(rows, self.coordinates, *labels, n_jobs, self.exposure, self.layout)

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
