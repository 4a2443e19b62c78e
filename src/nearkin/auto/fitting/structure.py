"""Settle the time column and the subject column, and give each the kind that it needs."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nearkin.core.errors import InputError
from nearkin.table import CategoryField, DateField, Field, NumberField, Schema, Table
from nearkin.table.kinds.category import WordedCategoryField
from nearkin.table.kinds.field import Profile
from nearkin.table.kinds.registry import Kind, asked_kinds, field_of
from nearkin.table.text import quoted
from nearkin.validation.structure import (
    evident_subject,
    find_time,
    is_named_like_a_subject,
    named_subject,
    names_a_moment,
)

AUTO = "auto"
_WIDEST = 100  # columns; in a wider table, only its name makes a column the subject


def column_name(table: Table, key: Any) -> str:
    """The table's own name for a column that is given by name or by position."""
    (name,) = asked_kinds(table, {key: "identifier"})
    return name


def counting_time(table: Table, setting: Any) -> dict[str, Kind]:
    """The kind of a given time column that would otherwise be left out as a row number."""
    if setting in (None, AUTO):
        return {}
    field = field_of(Profile(table.column(column_name(table, setting)), table), None)
    return {field.name: "number"} if not field.used and field.holds == "integer" else {}


def settle_time(table: Table, schema: Schema, setting: Any) -> str | None:
    """The time column's name."""
    if setting is None:
        return None
    if setting == AUTO:
        dates = [field for field in schema.used if isinstance(field, DateField)]
        numbers = [
            field
            for field in schema.used
            if isinstance(field, NumberField)
            and field.holds != "duration"
            and names_a_moment(field.name)
        ]
        return find_time(_values(table, dates), _values(table, numbers))
    field = schema.field(column_name(table, setting))
    if field.roles[:1] not in (("date",), ("number",)):
        raise InputError(
            f"The time column {quoted(field.name)} must hold dates or numbers, but its kind is "
            f"{field.kind} ({field.reason}).",
            remedy="kind",
        )
    return field.name


def settle_subject(
    table: Table, schema: Schema, setting: Any, asked: Collection[str], time: str | None, y: Any
) -> tuple[Schema, str | None]:
    """The subject column's name, and the schema in which it is a category, or is not used."""
    if setting is None:
        return schema, None
    if setting == AUTO:
        name = _find_subject(table, schema, asked, time, y) if table.named else None
    else:
        name = column_name(table, setting)
    if name is None:
        return schema, None
    if name == time:
        raise InputError(f"Column {quoted(name)} cannot be both the time and the group.")
    field = schema.field(name)
    if field.used and field.roles != ("category",):
        field = field_of(Profile(table.column(name), table), "category")
        field = replace(field, reason="it names the subjects")
    fields = tuple(field if each.name == name else each for each in schema.fields)
    return replace(schema, fields=fields), name


def _find_subject(
    table: Table, schema: Schema, asked: Collection[str], time: str | None, y: np.ndarray
) -> str | None:
    categories = {field.name for field in schema.fields if isinstance(field, CategoryField)}
    free = categories | {
        field.name
        for field in schema.fields
        if not field.used or (field.holds == "integer" and field.name not in asked)
    }
    free -= {time}
    named = filter(is_named_like_a_subject, free)
    if name := named_subject({name: _codes(table, name) for name in named}):
        return name
    plain = [field for field in schema.used if field.width == 1 or field.name in categories]
    free &= {field.name for field in plain}
    if not free or len(plain) > _WIDEST:
        return None
    return evident_subject(_values(table, plain), categories, free, y)


def _values(table: Table, fields: Sequence[Field]) -> dict[str, np.ndarray]:
    """The first coordinate of each of these fields."""
    bare = [own.without_words() if isinstance(own, WordedCategoryField) else own for own in fields]
    blocks = {field.name: field.encode(table.column(field.name)) for field in bare}
    return {name: block.reshape(len(table), -1)[:, 0] for name, block in blocks.items()}


def _codes(table: Table, name: str) -> np.ndarray:
    return table.column(name).group_codes().astype(np.float64)
