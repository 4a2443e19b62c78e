"""Read a training table's columns: their kinds, and which are the id, the time and the subject."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np

from nearkin.auto.layout import Layout
from nearkin.core.errors import InputError
from nearkin.estimators.raw_tables import check_comparable, given_kinds
from nearkin.table import CategoryField, DateField, Field, NumberField, Schema, Table
from nearkin.table.kinds.category import WordedCategoryField
from nearkin.table.kinds.field import Profile
from nearkin.table.kinds.registry import Kind, asked_kinds, field_of
from nearkin.table.kinds.unused import ConstantField
from nearkin.table.parse.dates import month_order
from nearkin.table.text import quoted
from nearkin.validation.structure import (
    evident_subject,
    find_occasion,
    find_panel,
    find_time,
    finer_times,
    is_named_like_a_subject,
    named_subject,
    names_a_moment,
)

AUTO = "auto"
_WIDEST_SEARCHED = 100  # columns; in a wider table, only its name makes a column the subject


class ColumnSettings(NamedTuple):
    """The estimator's settings that say what its columns are, and the way to infer the rest."""

    kinds: Any = None
    id_column: Any = None
    time_column: Any = AUTO
    group_column: Any = AUTO
    exposure_column: Any = None
    monotonic: Any = None
    infer: Callable[[Table, Any], Schema] = Schema.infer


class Columns(NamedTuple):
    """A schema, and the table's own names for the columns that have a part to play."""

    schema: Schema
    id_name: str | None
    time_names: tuple[str, ...]
    subject_names: tuple[str, ...]
    monotonic: dict[str, Literal[-1, 1]]


def read_columns(
    table: Table, settings: ColumnSettings, exposure_name: str | None, y: np.ndarray
) -> Columns:
    """Infer whatever the settings leave open."""
    asked, id_name = given_kinds(table, settings.kinds, settings.id_column)
    times, subjects = (_given(table, own) for own in (settings.time_column, settings.group_column))
    asked = _kinds_of_time(table, times) | asked
    if len(subjects) > 1:
        asked |= dict.fromkeys(subjects, "category")
    if exposure_name is not None and (
        exposure_name in times + subjects or asked.setdefault(exposure_name, "number") != "number"
    ):
        raise InputError(
            f"Column {quoted(exposure_name)} is the exposure, so it must be a number, and "
            "cannot also be the identifier, the time or the group."
        )
    monotonic = _directions(table, settings.monotonic, [id_name, exposure_name, *times, *subjects])
    schema = settings.infer(table, asked)
    if misread := [name for name in monotonic if _passes_for_another_kind(schema, name)]:
        schema = settings.infer(table, dict.fromkeys(misread, "number") | asked)
    _check_times(schema, times)
    _check_monotone(schema, monotonic)
    numbers = [
        field
        for field in schema.used
        if isinstance(field, NumberField)
        and field.name not in (exposure_name, *subjects)
        and field.name not in monotonic
    ]
    if _is_auto(settings.time_column):
        times = _find_time(table, schema, numbers)
    if _is_auto(settings.group_column) and table.named:
        subjects = _find_subject(table, schema, {*asked, *monotonic}, times, y)
    if _is_auto(settings.time_column) and subjects and not times:
        codes = np.unique(
            [table.column(name).group_codes() for name in subjects], False, True, axis=1
        )
        times = find_occasion(_first_coordinates(table, numbers), codes[1].ravel())
    for name in subjects:
        if name in times:
            raise InputError(f"Column {quoted(name)} cannot be both the time and the group.")
        schema = _with_subject_as_category(table, schema, name)
    check_comparable(schema)
    return Columns(schema, id_name, times, subjects, monotonic)


def column_name(table: Table, key: Any) -> Any:
    """The table's own name for a column that is given by name or by position; None for None."""
    return None if key is None else next(iter(asked_kinds(table, {key: "identifier"})))


def _is_auto(setting: Any) -> bool:
    return isinstance(setting, str) and setting == AUTO


def _given(table: Table, setting: Any) -> tuple[str, ...]:
    """The names of the columns that a setting lists."""
    if setting is None or _is_auto(setting):
        return ()
    keys = [setting] if isinstance(setting, str | int | np.integer) else setting
    return tuple(dict.fromkeys(column_name(table, key) for key in keys))


# Monotone columns


def _directions(table: Table, given: Any, taken: Collection[str | None]) -> dict[str, Any]:
    """The setting `monotonic` by the table's own names, without the columns that it leaves free."""
    if given is None:
        return {}
    if not isinstance(given, Mapping) or not all(own in (-1, 0, 1) for own in given.values()):
        raise InputError(
            'monotonic takes 1 or -1 for each column, as in {"debt": 1, "income": -1}, '
            f"not {quoted(given)}."
        )
    directions: dict[str, int] = {}
    for name, direction in ((column_name(table, key), int(own)) for key, own in given.items()):
        if directions.setdefault(name, direction) != direction:
            raise InputError(f"Column {quoted(name)} cannot be both increasing and decreasing.")
        if direction and name in taken:
            raise InputError(
                f"Column {quoted(name)} is monotone, so it cannot also be the identifier, the "
                "exposure, the time or the group."
            )
    return {name: direction for name, direction in sorted(directions.items()) if direction}


def _passes_for_another_kind(schema: Schema, name: str) -> bool:
    """Whether a column of numbers was taken for codes, row numbers or half of a place."""
    field = schema.field(name)
    is_misread = field.roles != ("number",) and not isinstance(field, ConstantField)
    return is_misread and field.holds in ("number", "integer", "boolean")


def _check_monotone(schema: Schema, names: Collection[str]) -> None:
    for field in map(schema.field, names):
        if field.used and field.roles != ("number",):
            raise InputError(
                f"The monotone column {quoted(field.name)} must hold numbers or ordered levels, "
                f"but its kind is {field.kind} ({field.reason}).",
                remedy="kind",
            )


# The time


def _kinds_of_time(table: Table, names: Sequence[str]) -> dict[str, Kind]:
    """The kinds to ask for parts of the time that would pass for a row number, or for words."""
    kinds: dict[str, Kind] = {}
    for name in names:
        field = field_of(Profile(table.column(name), table), None)
        if not field.used and field.holds == "integer":
            kinds[name] = "number"
        elif months := month_order(field.levels):
            kinds[name] = months
    return kinds


def _check_times(schema: Schema, names: Sequence[str]) -> None:
    for field in map(schema.field, names):
        if field.roles[:1] not in (("date",), ("number",)):
            raise InputError(
                f"The time column {quoted(field.name)} must hold dates or numbers, but its kind is "
                f"{field.kind} ({field.reason}).",
                remedy="kind",
            )


def _find_time(table: Table, schema: Schema, numbers: Sequence[Field]) -> tuple[str, ...]:
    """The column that the values point to, followed by any that divide it, as months do years."""
    dates = _first_coordinates(table, [x for x in schema.used if isinstance(x, DateField)])
    named = [x for x in numbers if x.holds != "duration" and names_a_moment(x.name)]
    moments = _first_coordinates(table, named)
    if (name := find_time(dates, moments)) is None:
        return ()
    return name, *finer_times(name, (dates | moments)[name], name in dates, moments)


# The subject


def _find_subject(
    table: Table, schema: Schema, asked: Collection[str], times: Sequence[str], y: np.ndarray
) -> tuple[str, ...]:
    """The columns that make the rows a panel; or else one, by its name or by its values."""
    categories = {field.name for field in schema.fields if isinstance(field, CategoryField)}
    candidates = categories | {
        field.name
        for field in schema.fields
        if not field.used or (field.holds == "integer" and field.name not in asked)
    }
    candidates -= set(times)
    scalars = [field for field in schema.used if field.width == 1 or field.name in categories]
    free = candidates & {field.name for field in scalars}
    values = _first_coordinates(table, scalars) if free and len(scalars) <= _WIDEST_SEARCHED else {}
    if times and values:
        parts = np.column_stack([values[name] for name in times])
        coordinates = [own for name in times for own in schema.coordinates if own.name == name]
        moments = Layout.of(coordinates, parts, times, ()).times(parts)
        if keys := find_panel({name: values[name] for name in free}, categories, moments):
            return keys
    named = filter(is_named_like_a_subject, candidates)
    name = named_subject({x: table.column(x).group_codes().astype(np.float64) for x in named})
    name = name or (evident_subject(values, categories, free, y) if values else None)
    return (name,) if name else ()


def _with_subject_as_category(table: Table, schema: Schema, name: str) -> Schema:
    """The schema in which the subject column, if it is used at all, is a plain category."""
    field = schema.field(name)
    if not field.used or field.roles == ("category",):
        return schema
    category = field_of(Profile(table.column(name), table), "category")
    category = replace(category, reason="it names the subjects")
    return replace(schema, fields=tuple(category if f is field else f for f in schema.fields))


def _first_coordinates(table: Table, fields: Sequence[Field]) -> dict[str, np.ndarray]:
    """The first encoded coordinate of each of these fields: its value, or its level's code."""
    bare = [own.without_words() if isinstance(own, WordedCategoryField) else own for own in fields]
    blocks = {field.name: field.encode(table.column(field.name)) for field in bare}
    return {name: block.reshape(len(table), -1)[:, 0] for name, block in blocks.items()}
