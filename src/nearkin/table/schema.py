"""The schema: the fields that a model was fitted on, which encode any later table as a matrix."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearkin.core.display import counted
from nearkin.core.errors import InputError
from nearkin.table.encoded import Encoded
from nearkin.table.frames import as_table, few_rows, plain_cell
from nearkin.table.kinds.field import Coordinate, Field
from nearkin.table.kinds.free_text import TextField
from nearkin.table.kinds.number import NumberField
from nearkin.table.kinds.registry import (
    Kind,
    field_from_state,
    field_of_dtype,
    field_state,
    infer_fields,
)
from nearkin.table.names import absent_columns, match_names, refuse_repeats
from nearkin.table.table import Column, Table, for_each

_TOGETHER = 4096  # rows of the matrix that are filled at once, so that they stay in cache


@dataclass(frozen=True)
class Schema:
    """A `Field` for each input column of a model.

    A later table's columns are matched to them by name if both have names, and otherwise by
    position.
    """

    fields: tuple[Field, ...]
    named: bool = True
    missing: tuple[str, ...] = ()  # further cells that the user said are gaps

    @classmethod
    def from_dtypes(cls, X: Any) -> "Schema":
        """Take each column as its dtype says."""
        table = as_table(X)
        return cls(tuple(map(field_of_dtype, table.columns)), table.named)

    @classmethod
    def infer(
        cls, X: Any, kinds: Mapping[Any, Kind] | None = None, *, note_unused: bool = True
    ) -> "Schema":
        """Infer each column's kind from its values, unless `kinds` gives it.

        With `note_unused`, a warning names the identifiers, which are left out.
        """
        table = as_table(X)
        return cls(
            tuple(infer_fields(table, kinds, note_unused)), table.named, table.source.missing
        )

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
        if all(grown[field.name] is field for field in self.used):
            return self
        return replace(self, fields=tuple(grown.get(field.name, field) for field in self.fields))

    def encode(self, X: Any) -> NDArray[np.float64]:
        """The used columns as numbers: dates in seconds since 1970, levels as codes, gaps as NaN.

        An unseen category gets the code after the last level. An unseen ordered level is a gap.
        """
        return self.encode_with_terms(X).matrix

    def encode_with_terms(self, X: Any) -> Encoded:
        """The matrix of `encode`, with the TF-IDF weights of each column of text."""
        rows = None if self.missing else few_rows(X)
        if rows and (encoded := self._encode_cells(*rows)) is not None:
            return encoded
        table, terms = as_table(X), {}
        columns = {field.name: column for field, column in self.paired(table)}

        def encode(field: Field) -> NDArray[np.float64]:
            if not isinstance(field, TextField):
                return field.encode(*(columns[name] for name in (field.name, *field.partners)))
            block, terms[field.name] = field.encode_text(columns[field.name])
            return block

        return self.side_by_side(for_each(encode, self.used), terms, len(table))

    def side_by_side(
        self, blocks: Sequence[NDArray[np.float64]], terms: Mapping[str, Any], n_rows: int
    ) -> Encoded:
        """Encoded rows from each used field's block, and from each text's terms by its name."""
        matrix = np.empty((n_rows, len(self.coordinates)))
        for start in range(0, n_rows * bool(blocks), _TOGETHER):
            rows = slice(start, start + _TOGETHER)
            matrix[rows] = np.vstack([block[rows].T for block in blocks]).T
        return Encoded(matrix, {self._text_starts[name]: own for name, own in terms.items()})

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
        positions = self._positions(table.names, table.named, table.source.name or "The table")
        table.source.mixes_marks = self._mixes_marks
        columns = (table.columns[position].without(self.missing) for position in positions)
        return zip(self.used, columns, strict=True)

    def find(self, table: Table, name: str | None) -> Column | None:
        """The column of `table` for a field, used or not; None if there is no name or no column."""
        if name is None:
            return None
        if not self.matches_by_name(table.names, table.named):
            return table.columns[self.names.index(name)]
        return None if table.find(name) is None else table.column(name)

    def matches_by_name(self, names: Sequence[str], named: bool) -> bool:
        """Whether a table's columns are found by these names, rather than by position.

        Whole numbers count as names, unless they are just the default labels 0, 1, 2, ...
        """
        if self.named or not all(name.lstrip("-").isdecimal() for name in self.names):
            return self.named and named
        counted_up = [str(position) for position in range(len(self.names))]
        numbered = all(name.lstrip("-").isdecimal() for name in names)
        return {*self.names} <= {*names} or (numbered and counted_up not in (self.names, names))

    def state(self) -> dict[str, Any]:
        """The schema as JSON. It holds no value of an unused column."""
        columns = list(map(field_state, self.fields))
        return {"named": self.named, "columns": columns, "missing": list(self.missing)}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Schema":
        """The schema that `state` wrote."""
        fields = tuple(map(field_from_state, state["columns"]))
        schema = cls(fields, bool(state["named"]), tuple(map(str, state.get("missing", ()))))
        refuse_repeats(schema.names, "The model")
        return schema

    @cached_property
    def _mixes_marks(self) -> bool:
        """Whether training had both decimal marks, so that no column can tell another's."""
        return {".", ","} <= {f.decimal for f in self.used if isinstance(f, NumberField)}

    @cached_property
    def _text_starts(self) -> dict[str, int]:
        """For each used column of text, the coordinate of its first component."""
        texts = (field for field in self.used if isinstance(field, TextField))
        named = [(coordinate.name, coordinate.role) for coordinate in self.coordinates]
        return {field.name: named.index((field.name, "part")) for field in texts}

    def _positions(self, names: Sequence[str], named: bool, owner: str) -> list[int]:
        """Where each used field's column is among `names`."""
        if not self.matches_by_name(names, named):
            if len(names) != len(self.fields):
                raise InputError(
                    f"The table has {counted(len(names), 'column')}, but the model was "
                    f"fitted on {len(self.fields)}. Without names, columns match by position."
                )
            return [position for position, field in enumerate(self.fields) if field.used]
        places: dict[str, Any] = {name: position for position, name in enumerate(names)}
        if not all(field.name in places for field in self.used):
            places = dict(zip(self.names, match_names(self.names, names), strict=True))
            if absent := [field.name for field in self.used if places[field.name] is None]:
                taken = set(places.values())
                spare = [name for position, name in enumerate(names) if position not in taken]
                raise absent_columns(absent, names, owner, spare, ", which the model needs")
        return [places[field.name] for field in self.used]

    def _encode_cells(
        self, names: Sequence[str], named: bool, rows: Sequence[Sequence[Any]]
    ) -> Encoded | None:
        """Encode a few rows cell by cell. None means that some cell needs the general path."""
        positions = self._positions(names, named, "The table")
        places = {field.name: place for field, place in zip(self.used, positions, strict=True)}
        encoded: list[float] = []
        for row in rows:
            for field, position in zip(self.used, positions, strict=True):
                partners = field.partners and [plain_cell(row[places[n]]) for n in field.partners]
                if (block := field.encode_cell(plain_cell(row[position]), *partners)) is None:
                    return None
                encoded += block
        matrix = np.array(encoded, np.float64).reshape(len(rows), len(self.coordinates))
        terms = {}
        for start in self._text_starts.values():
            text: Any = self.used[self.coordinates[start].column]
            cells = [plain_cell(row[places[text.name]]) for row in rows]
            components, terms[start] = text.vocabulary.encode(cells)
            matrix[:, start : start + components.shape[1]] = components
        return Encoded(matrix, terms)
