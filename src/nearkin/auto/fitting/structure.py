"""Settle the time column and the subject column, and give each the kind that it needs."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from nearkin.core.errors import InputError
from nearkin.table import CategoryField, DateField, Field, NumberField, Schema, Table
from nearkin.table.kinds.registry import asked_kinds
from nearkin.table.text import quoted
from nearkin.validation.subject_column import (
    evident_subject,
    is_named_like_a_subject,
    named_subject,
)
from nearkin.validation.time_column import find_time, is_named_like_time

AUTO = "auto"
_WIDEST = 100  # columns; in a wider table, only its name makes a column the subject


def column_name(table: Table, key: Any) -> str:
    """The table's own name for a column that is given by name or by position."""
    (name,) = asked_kinds(table, {key: "identifier"})
    return name


def settle_time(
    table: Table, schema: Schema, setting: Any, asked: Collection[str]
) -> tuple[Schema, str | None]:
    """The time column's name, and the schema in which that column is used."""
    if setting is None:
        return schema, None
    if setting == AUTO:
        dates = [field for field in schema.fields if isinstance(field, DateField)]
        numbers = [
            field if field.used else _as_kind(table, field, "number", "")
            for field in schema.fields
            if is_named_like_time(field.name) and _holds_numbers(field, asked)
        ]
        name = find_time(_values(table, dates), _values(table, numbers))
    else:
        name = column_name(table, setting)
    if name is None:
        return schema, None
    field = schema.field(name)
    if not field.used and _holds_numbers(field, asked):
        field = _as_kind(table, field, "number", "numbers that count time")
    if field.roles[:1] not in (("date",), ("number",)):
        raise InputError(
            f"The time column {quoted(name)} must hold dates or numbers, but its kind is "
            f"{field.kind} ({field.reason}).",
            remedy="kind",
        )
    return _with_field(schema, field), name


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
    if field.used and not isinstance(field, CategoryField):
        field = _as_kind(table, field, "category", "it names the subjects")
    return _with_field(schema, field), name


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
    plain = [field for field in schema.used if field.width == 1]
    free &= {field.name for field in plain}
    if not free or len(plain) > _WIDEST:
        return None
    return evident_subject(_values(table, plain), categories, free, y)


def _holds_numbers(field: Field, asked: Collection[str]) -> bool:
    """A column that was taken for a row number does, unless the user said that it is one."""
    if field.used:
        return isinstance(field, NumberField) and field.holds != "duration"
    return field.holds == "integer" and field.name not in asked


def _values(table: Table, fields: list[Field]) -> dict[str, np.ndarray]:
    blocks = {field.name: field.encode(table.column(field.name)) for field in fields}
    return {name: block.reshape(len(table), -1)[:, 0] for name, block in blocks.items()}


def _codes(table: Table, name: str) -> np.ndarray:
    return table.column(name).group_codes().astype(np.float64)


def _as_kind(table: Table, field: Field, kind: str, reason: str) -> Field:
    (changed,) = Schema.infer(table.select([field.name]), {field.name: kind}).fields
    return replace(changed, reason=reason)


def _with_field(schema: Schema, new: Field) -> Schema:
    return replace(schema, fields=tuple(new if f.name == new.name else f for f in schema.fields))
