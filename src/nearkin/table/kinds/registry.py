"""The list of all kinds, the choice of one for each column, and warnings on doubtful choices."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.core.codec import decode, encode
from nearkin.core.errors import InputError
from nearkin.table.kinds.category import CategoryField, OrderedField, WordedCategoryField
from nearkin.table.kinds.date import DateField
from nearkin.table.kinds.field import ASKED, Field, Profile
from nearkin.table.kinds.free_text import FreeTextField
from nearkin.table.kinds.number import NumberField, with_one_mark
from nearkin.table.kinds.place import PlaceField, PointField, with_places
from nearkin.table.kinds.unused import ConstantField, IdentifierField, numbers_rows
from nearkin.table.kinds.vector import VectorField
from nearkin.table.names import name_meant
from nearkin.table.parse.contents import Contents
from nearkin.table.parse.levels import as_level
from nearkin.table.table import Column, Table, for_each, spelled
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
# These two share their kind with another class, so a model file needs other names for them.
_SAVED_AS: dict[type[Field], str] = {PointField: "point", WordedCategoryField: "worded category"}
_SAVED = KINDS | {kind: cls for cls, kind in _SAVED_AS.items()}
_ALIASES = {alias: cls.kind for cls in _IN_TURN for alias in cls.aliases}

_ROW_NUMBER_WARNING = (
    "Used {} as numbers, though each row has its own, as in a row number. If the table was sorted "
    "by the target and then numbered, that is a leak."
)
_GAP_CODE_WARNING = (
    "In {{}}, {} is frequent and far from the other values, as a code for missing would be. It was "
    "read as a number."
)


def infer_fields(
    table: Table, kinds: Mapping[Any, Kind] | None = None, note_unused: bool = True
) -> list[Field]:
    """A field for each column, of the kind given in `kinds` or else inferred."""
    asked = asked_kinds(table, kinds)
    warnings = defaultdict(list)

    def infer(column: Column) -> Field:
        profile = Profile(column, table)
        field = field_of(profile, asked.get(column.name))
        quiet = column.name in asked or not (field.used or note_unused)
        for warning in () if quiet else _warnings_about(profile, field):
            warnings[warning].append(column.name)
        return field

    fields = with_places(for_each(infer, table.columns), table, asked)
    fields = with_one_mark(fields) if table.source.name else fields
    if any(field.used for field in fields):
        for (warning, remedy), names in warnings.items():
            columns = f"column{'s' * (len(names) > 1)} {listed(names)}"
            table.source.note(warning.format(columns), remedy)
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


def field_state(field: Field) -> dict[str, Any]:
    """The field as JSON, without the attributes that are empty."""
    given = {key: value for key, value in encode(field).items() if getattr(field, key)}
    return given | {"kind": _SAVED_AS.get(type(field), field.kind), "name": field.name}


def field_from_state(state: dict[str, Any]) -> Field:
    """The field that `field_state` wrote. An absent attribute has its default."""
    try:
        cls = _SAVED[state["kind"]]
        return decode(cls, encode(cls(state["name"])) | state)
    except (KeyError, ValueError) as error:
        raise InputError(
            f"The description of column {quoted(state['name'])} is damaged."
        ) from error


def asked_kinds(table: Table, kinds: Mapping[Any, Kind] | None) -> dict[str, Kind]:
    """The user's kinds, checked, under the table's own column names."""
    if not isinstance(kinds, Mapping | None):
        raise InputError("kinds must map columns to kinds, as in kinds={'zip': 'category'}.")
    asked: dict[str, Kind] = {}
    for key, kind in (kinds or {}).items():
        name = table.column(name_meant(key, table.names)).name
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


def _warnings_about(profile: Profile, field: Field) -> Iterator[tuple[str, str]]:
    """Each warning on an inferred kind, with `{}` for the columns that share it, and its remedy."""
    if not field.used and not isinstance(field, ConstantField):
        yield "Left out {}: too few rows share a value to be alike by it.", "kind"
    elif field.used and profile.contents.holds == "number" and not profile.holds_labels:
        for code in _codes_for_gaps(profile.values):
            yield _GAP_CODE_WARNING.format(spelled(code)), "missing"
        if numbers_rows(profile):
            yield _ROW_NUMBER_WARNING, "kind"


def _codes_for_gaps(values: NDArray[np.float64]) -> list[float]:
    """The lowest and the highest value, if they look like -999 or 9999 in place of a gap."""
    codes = []
    for end in (float(values.min()), float(values.max())):
        at_end = values == end
        if abs(end) < 9 or at_end.sum() < max(3, len(values) / 100):
            continue
        rest = values[~at_end]
        if len(rest) < 10 or len(np.unique(rest)) < 4:
            continue
        low, high = np.quantile(rest, [0.01, 0.99], method="nearest").tolist()
        distance = max(float(rest.min()) - end, end - float(rest.max()))
        spreads = 2 if end < 0 or spelled(end).startswith("9") else 20
        if distance > spreads * (high - low) > 0 or end < 0 <= rest.min():
            codes.append(end)
    return codes
