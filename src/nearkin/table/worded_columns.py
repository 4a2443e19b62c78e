"""A schema's text columns: reading their raw cells, and dropping their words from the schema."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from nearkin.table.kinds.field import Field
from nearkin.table.kinds.free_text import FreeTextField, TextField, distinct_texts
from nearkin.table.kinds.vector import VectorField
from nearkin.table.schema import Schema
from nearkin.table.table import Table


def free_texts(schema: Schema, table: Table) -> dict[str, np.ndarray]:
    """The cells of each used column of free text, to be shown: trimmed, and None for a gap."""
    cells = {}
    for field, column in schema.paired(table):
        if isinstance(field, FreeTextField):
            texts, positions = distinct_texts(column)
            cells[field.name] = np.array([*texts, None], object)[positions]
    return cells


def without_words(schema: Schema, names: Collection[str]) -> Schema:
    """The schema in which the named columns of text, or of embeddings, are no longer used."""

    def emptied(field: Field) -> Field:
        if isinstance(field, VectorField):
            return replace(field, reason="it did not help", length=0)
        return field.without_words() if isinstance(field, TextField) else field

    return replace(
        schema, fields=tuple(emptied(f) if f.name in names else f for f in schema.fields)
    )
