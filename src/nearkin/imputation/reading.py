"""The kinds of a table's columns, as they are filled, and the writing of fills into the table."""

from dataclasses import replace
from typing import Any

import numpy as np

from nearkin.estimators.raw_tables import check_comparable
from nearkin.imputation.limits import LONGITUDE
from nearkin.table import CategoryField, Field, NumberField, Schema, Table
from nearkin.table.filling import fill_gaps
from nearkin.table.kinds.category import WordedCategoryField
from nearkin.table.kinds.field import ASKED, Profile
from nearkin.table.kinds.place import PlaceField
from nearkin.table.names import is_named_like_a_code


def infer_schema(table: Table, kinds: Any) -> Schema:
    """The schema in which a place is two numbers, and numbers named like codes are a category."""
    schema = Schema.infer(table, kinds)
    check_comparable(schema)
    profiles = {field.name: Profile(column, table) for field, column in schema.paired(table)}
    changed: dict[str, Field] = {}
    for field in schema.used:
        profile = profiles[field.name]
        if isinstance(field, PlaceField) and field.longitude:
            for name, reason in (field.name, "a latitude"), (field.longitude, LONGITUDE):
                changed[name] = replace(NumberField.asked(profiles[name]), reason=reason)
        elif _holds_codes(field, profile):
            known = profile.column.emptied(np.isnan(profile.contents.parsed.values))
            changed[field.name] = replace(
                CategoryField.asked(Profile(known, table)), reason="codes"
            )
    return replace(schema, fields=tuple(changed.get(field.name, field) for field in schema.fields))


def _holds_codes(field: Field, profile: Profile) -> bool:
    if not isinstance(field, NumberField) or field.reason.startswith(ASKED):
        return False
    return is_named_like_a_code(field.name) and profile.is_whole and not profile.contents.slips


def written(X: Any, schema: Schema, rows: np.ndarray) -> Any:
    """A copy of `X` with the fills of its encoded `rows`. A level's words follow from its code."""
    worded = {f.name: f.without_words() for f in schema.used if isinstance(f, WordedCategoryField)}
    kept = [own.role != "part" or own.name not in worded for own in schema.coordinates]
    plain = replace(schema, fields=tuple(worded.get(field.name, field) for field in schema.fields))
    return fill_gaps(X, plain, rows[:, kept])
