"""The columns that a model was fitted on, and any later table as a matrix of those columns."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearkin.core.display import counted
from nearkin.core.errors import InputError
from nearkin.table.column import Column
from nearkin.table.frames import as_table
from nearkin.table.kinds.field import Coordinate, Field
from nearkin.table.kinds.registry import Kind, field_from_state, field_of_dtype, infer_fields
from nearkin.table.names import absent_columns, match_names, refuse_repeats
from nearkin.table.table import Table

_TOGETHER = 16  # fields written together, so that each cache line of the matrix is filled at once


@dataclass(frozen=True)
class Schema:
    """A field for each input column. Tables match it by name if both have names."""

    fields: tuple[Field, ...]
    named: bool = True

    @classmethod
    def from_dtypes(cls, X: Any) -> "Schema":
        """Take each column as its dtype says."""
        table = as_table(X)
        return cls(tuple(map(field_of_dtype, table.columns)), table.named)

    @classmethod
    def infer(cls, X: Any, kinds: Mapping[Any, Kind] | None = None) -> "Schema":
        """Infer each column's kind from its values, unless `kinds` gives it."""
        table = as_table(X)
        return cls(tuple(infer_fields(table, kinds)), table.named)

    @cached_property
    def used(self) -> tuple[Field, ...]:
        """The fields that make the columns of an encoded matrix, in order."""
        return tuple(field for field in self.fields if field.used)

    @cached_property
    def coordinates(self) -> tuple[Coordinate, ...]:
        """What each column of an encoded matrix stands for."""
        return tuple(
            Coordinate(column, field.name, role)
            for column, field in enumerate(self.used)
            for role in field.roles
        )

    @cached_property
    def names(self) -> list[str]:
        """The names of all the input columns."""
        return [field.name for field in self.fields]

    def field(self, name: str) -> Field:
        """The field of that name, in any letter case, spacing or Unicode form."""
        (position,) = match_names([name], self.names)
        if position is None:
            raise absent_columns([name], self.names, "The model")
        return self.fields[position]

    def extended(self, X: Any) -> "Schema":
        """This schema with the new levels of `X` after the old ones, whose codes stay."""
        grown = {field.name: field.extended(column) for field, column in self.paired(as_table(X))}
        return replace(self, fields=tuple(grown.get(field.name, field) for field in self.fields))

    def encode(self, X: Any) -> NDArray[np.float64]:
        """The used columns as numbers: dates in seconds since 1970, levels as codes, gaps as NaN.

        An unseen category gets the code after the last level. An unseen ordered level is a gap.
        """
        table = as_table(X)
        pairs = list(self.paired(table))
        columns = {field.name: column for field, column in pairs}
        matrix, filled = np.empty((len(table), len(self.coordinates))), 0
        for start in range(0, len(pairs), _TOGETHER):
            blocks = [
                field.encode(column, *(columns[name] for name in field.partners)).T
                for field, column in pairs[start : start + _TOGETHER]
            ]
            coordinates = np.vstack(blocks)
            matrix[:, filled : filled + len(coordinates)] = coordinates.T
            filled += len(coordinates)
        return matrix

    def blocks(self, matrix: ArrayLike) -> list[NDArray[np.float64]]:
        """Each used field's block of an encoded matrix, or of one encoded row."""
        ends = np.cumsum([field.width for field in self.used], dtype=int)
        parts = np.split(np.asarray(matrix), ends, axis=-1)[:-1]
        return [part[..., 0] if part.shape[-1] == 1 else part for part in parts]

    def unseen(self, X: Any) -> dict[str, int]:
        """For each column that has any, the number of cells whose level is not a known one."""
        pairs = self.paired(as_table(X))
        counts = {field.name: int(field.unseen(column).sum()) for field, column in pairs}
        return {name: count for name, count in counts.items() if count}

    def decode(self, matrix: ArrayLike) -> dict[str, list[Any]]:
        """Encoded rows as their original values, by column."""
        blocks = zip(self.used, self.blocks(matrix), strict=True)
        return {field.name: field.decode(block) for field, block in blocks}

    def paired(self, table: Table) -> Iterator[tuple[Field, Column]]:
        """Each used field with its column of `table`."""
        if not (self.named and table.named):
            if len(table.columns) != len(self.fields):
                raise InputError(
                    f"The table has {counted(len(table.columns), 'column')}, but the model was "
                    f"fitted on {len(self.fields)}. Without names, columns match by position."
                )
            return ((f, c) for f, c in zip(self.fields, table.columns, strict=True) if f.used)
        positions = match_names(self.names, table.names)
        found = [(f, p) for f, p in zip(self.fields, positions, strict=True) if f.used]
        if absent := [field.name for field, position in found if position is None]:
            spare = [name for p, name in enumerate(table.names) if p not in positions]
            owner = table.source.name or "The table"
            raise absent_columns(absent, table.names, owner, spare, ", which the model needs")
        return ((field, table.columns[p]) for field, p in found if p is not None)

    def state(self) -> dict[str, Any]:
        """The schema as JSON. It holds no value of an unused column."""
        return {"named": self.named, "columns": [field.state() for field in self.fields]}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Schema":
        """The schema that `state` wrote."""
        schema = cls(tuple(map(field_from_state, state["columns"])), bool(state["named"]))
        refuse_repeats(schema.names, "The model")
        return schema
