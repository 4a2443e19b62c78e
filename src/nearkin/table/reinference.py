"""Infer a schema again, from stored rows alone.

After rows are forgotten, the model must be the one that the others would give. A level, a word or
a whole kind may have depended on the forgotten rows, so the old schema cannot simply be kept.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from nearkin.table.cells import Measures, cell_type
from nearkin.table.frames import column_of
from nearkin.table.kinds.field import Field, Profile
from nearkin.table.kinds.measured import MeasuredField
from nearkin.table.kinds.number import NumberField
from nearkin.table.kinds.place import PointField
from nearkin.table.kinds.registry import Kind
from nearkin.table.kinds.unused import ConstantField
from nearkin.table.schema import Schema
from nearkin.table.store import NO_GROUP, Store
from nearkin.table.table import QuietSource, Table


def stored_table(
    store: Store, schema: Schema, id_name: str | None, subject_name: str | None
) -> Table:
    """The stored rows as a table with all the columns of `schema`, for `infer_again`."""
    # The cells got their warnings when they were first read.
    source, columns = QuietSource(missing=schema.missing), []
    for field in schema.fields:
        if field.used or field.name == id_name:
            column = cell_type(field).column(store.cells[field.name], source)
        else:
            column = column_of(field.name, _stand_ins(store, field, subject_name), source)
        if field.name == subject_name and column.holds != "text":
            # These numbers are labels only for as long as they name the subjects.
            column = replace(column, declared=None, ordered=False)
        columns.append(replace(column, places=store.row_numbers))
    return Table(columns, len(store), source, schema.named)


def infer_again(store: Store, schema: Schema, table: Table, asked: Mapping[str, Kind]) -> Schema:
    """The schema of a `stored_table`, as `Schema.infer` would find it in those rows alone.

    It has its own kinds, levels, vocabularies and origins. From the old `schema` it keeps what the
    stored cells cannot show: how numbers and dates were written, and which columns are unused.
    """
    old = {field.name: _with_stored_words(store, field) for field in schema.fields}
    settled = {name: field for name, field in old.items() if not field.used}
    for name, field in old.items():
        if _was_known_by_its_text(field) and asked.get(name, field.kind) == field.kind:
            may_be_constant = name not in asked and field.width == 1
            constant = may_be_constant and ConstantField.infer(Profile(table.column(name), table))
            settled[name] = constant or field
    # Asking for an identifier is the way to have inference pass over a column.
    fresh = Schema.infer(table, {**asked, **dict.fromkeys(settled, "identifier")})
    fields = (settled.get(new.name) or _reading_as(old[new.name], new) for new in fresh.fields)
    return replace(fresh, fields=tuple(fields))


def _stand_ins(store: Store, field: Field, subject_name: str | None) -> Any:
    """Cells for a column that is not stored, which tell rows apart as its own did."""
    if field.name == subject_name and store.subjects is not None:
        return np.where(store.subjects == NO_GROUP, "", store.subjects.astype(str))
    return np.zeros(len(store)) if isinstance(field, ConstantField) else np.arange(len(store))


def _with_stored_words(store: Store, field: Field) -> Field:
    """A field of numbers or dates without the words that no stored row has any longer."""
    if not isinstance(field, MeasuredField):
        return field
    present = Measures(field).words_in(store.cells[field.name])
    field = field.with_only(tuple(word for word in field.words if word in present))
    return replace(field, gap_words=tuple(word for word in field.gap_words if word in present))


def _was_known_by_its_text(field: Field) -> bool:
    """Whether it holds numbers or dates whose bare values would not show their kind."""
    if not isinstance(field, MeasuredField):
        return False
    has_unit = isinstance(field, NumberField) and field.unit
    return bool(field.words or field.gap_words or has_unit or field.holds == "duration")


def _reading_as(old: Field, new: Field) -> Field:
    """A field that was inferred from stored cells, with the old one's way of reading text."""
    if type(new) is not type(old):
        return new
    if isinstance(old, PointField) and isinstance(new, PointField):
        return replace(new, swapped=old.swapped)
    if isinstance(old, NumberField) and isinstance(new, NumberField):
        holds = "boolean" if old.holds == "boolean" else new.holds
        return replace(old, reason=new.reason, holds=holds, fractions=new.fractions)
    return old if isinstance(old, MeasuredField) else new
