"""Every kind of column, and the choice among them for each column of a table."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nearkin.core.errors import InputError
from nearkin.table.column import Column, for_each
from nearkin.table.kinds.category import CategoryField
from nearkin.table.kinds.constant import ConstantField
from nearkin.table.kinds.date import DateField
from nearkin.table.kinds.doubts import doubts_about
from nearkin.table.kinds.field import ASKED, Field
from nearkin.table.kinds.free_text import FreeTextField
from nearkin.table.kinds.identifier import IdentifierField
from nearkin.table.kinds.number import NumberField, with_one_mark
from nearkin.table.kinds.ordered import OrderedField
from nearkin.table.kinds.place import PlaceField, PointField, with_places
from nearkin.table.kinds.profile import Profile
from nearkin.table.kinds.vector import VectorField
from nearkin.table.kinds.worded import WordedCategoryField
from nearkin.table.parse.contents import Contents
from nearkin.table.parse.levels import as_level
from nearkin.table.table import Table
from nearkin.table.text import fold, listed, quoted

Kind = str | Sequence[Any]  # a kind's name, or an ordered column's levels from low to high

# A column gets the first kind that recognises it. The last takes any.
_IN_TURN: tuple[type[Field], ...] = (
    PointField,
    PlaceField,
    VectorField,
    FreeTextField,
    IdentifierField,
    ConstantField,
    DateField,
    NumberField,
    OrderedField,
    WordedCategoryField,
    CategoryField,
)
KINDS = {cls.kind: cls for cls in _IN_TURN}
_SAVED = KINDS | {cls.saved_as: cls for cls in (PointField, WordedCategoryField)}
_ALIASES = {alias: cls.kind for cls in _IN_TURN for alias in cls.aliases}


def infer_fields(table: Table, kinds: Mapping[Any, Kind] | None = None) -> list[Field]:
    """A field for each column, of the kind given in `kinds` or else inferred."""
    asked = asked_kinds(table, kinds)
    doubts = defaultdict(list)

    def infer(column: Column) -> Field:
        profile = Profile(column, table)
        field = field_of(profile, asked.get(column.name))
        for doubt in () if column.name in asked else doubts_about(profile, field):
            doubts[doubt].append(column.name)
        return field

    fields = with_places(for_each(infer, table.columns), table, asked)
    fields = with_one_mark(fields) if table.source.name else fields
    if any(field.used for field in fields):
        for (doubt, remedy), names in doubts.items():
            columns = f"column{'s' * (len(names) > 1)} {listed(names)}"
            table.source.note(doubt.format(columns), remedy)
        return fields
    # With nothing else to go by, evenly spaced numbers are the x of a curve, not a row number.
    reason = "numbers, and no other column is of use"
    return [
        replace(NumberField.asked(Profile(column, table)), reason=reason)
        if isinstance(field, IdentifierField) and field.holds == "integer" and field.reason != ASKED
        else field
        for column, field in zip(table.columns, fields, strict=True)
    ]


def field_of(profile: Profile, kind: Kind | None) -> Field:
    """A column's field: of the given kind, or of the first that recognises the column."""
    if kind is None:
        return next(field for cls in _IN_TURN if (field := cls.infer(profile)))
    if isinstance(kind, str):
        return KINDS[kind].asked(profile)
    return OrderedField.in_order(profile.column, kind)


def field_of_dtype(column: Column) -> Field:
    """A column's field by its dtype alone. Levels must then match exactly."""
    name, holds = column.name, column.holds
    if column.ordered:
        return OrderedField(name, "", holds, tuple(map(as_level, column.declared or ())), True)
    if holds == "boolean":
        return CategoryField(name, "", holds, (False, True), exact=True)
    if holds == "text" or column.declared is not None:
        return CategoryField(name, "", holds, exact=True).extended(column)
    return DateField.of(column, Contents(), "") if holds == "date" else NumberField(name, "", holds)


def field_from_state(state: dict[str, Any]) -> Field:
    """The field that `Field.state` wrote."""
    if state["kind"] not in _SAVED:
        raise InputError(f"The description of column {quoted(state['name'])} is damaged.")
    return _SAVED[state["kind"]].restored(state)


def asked_kinds(table: Table, kinds: Mapping[Any, Kind] | None) -> dict[str, Kind]:
    """The user's kinds, checked, under the table's own column names."""
    if not isinstance(kinds, Mapping | None):
        raise InputError("kinds must map columns to kinds, as in kinds={'zip': 'category'}.")
    asked: dict[str, Kind] = {}
    for key, kind in (kinds or {}).items():
        by_position = isinstance(key, int | np.integer) and str(key) not in table.names
        known = by_position and 0 <= key < len(table.columns)
        name = table.names[key] if known else table.column(str(key)).name
        if isinstance(kind, str):
            spelling = fold(kind).replace("_", " ").replace("-", " ")
            kind = _ALIASES.get(spelling, spelling)
        if not isinstance(kind, list | tuple) and kind not in KINDS:
            raise InputError(
                f"{quoted(kind)} is not a kind of column (given for {quoted(name)}). "
                f"The kinds are {', '.join(KINDS)}."
            )
        asked[name] = kind
    return asked
