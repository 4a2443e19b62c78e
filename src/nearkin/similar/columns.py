"""The kinds and weights of a table's columns when there is no target.

Names and addresses, which a predictor would drop as identifiers, count here by their spelling.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.errors import InputError
from nearkin.estimators.raw_tables import check_comparable, given_kinds
from nearkin.table import Column, Field, OrderedField, Schema, Table
from nearkin.table.kinds.field import ASKED, Profile
from nearkin.table.kinds.free_text import FreeTextField, TextField
from nearkin.table.kinds.place import PointField
from nearkin.table.kinds.unused import IdentifierField
from nearkin.table.kinds.vector import VectorField
from nearkin.table.names import is_named_like_a_code, is_named_like_a_key, words_of
from nearkin.table.parse.gaps import without_gaps
from nearkin.table.table import QuietSource, distinct, matches
from nearkin.table.text import quoted

_MANY_LEVELS, _MOST_LEVELS = 20, 1000
_MOST_WORDS, _WORDS_TO_OTHERS = 8, 1.5
_CODE = r".*\pL.*\pN.*|.*\pN.*\pL.*"
_WEIGHTLESS = "its weight is 0"
_WORDED = r"(?s)(?:.*\s)?[^\s\pN]*\pL[\pL\pM][^\s\pN]*(?:\s.*)?"  # a word with no digit in it
_ADDRESS = r"\S+@\S+\.\S+|\w+://\S+|www\.\S+"


@dataclass(frozen=True, repr=False)
class SpelledField(Field):
    """A column of text that is compared by its spelling. The metric encodes it, not the schema."""

    kind = FreeTextField.kind

    @property
    def used(self) -> bool:
        return True


def infer_schema(table: Table, kinds: Any, id_column: Any) -> tuple[Schema, str | None]:
    """The schema, and the column that names the rows: the given one, or else an identifier."""
    asked, id_name = given_kinds(table, kinds, id_column)
    reasons = {name: ASKED for name, kind in asked.items() if kind == SpelledField.kind}
    for column in table.columns:
        if column.name not in asked and _is_spelled(Profile(column, table)):
            reasons[column.name] = "words, compared by their spelling"
    inferred = Schema.infer(table, asked | dict.fromkeys(reasons, "identifier"), note_unused=False)
    reasons |= {f.name: f.reason for f in inferred.fields if isinstance(f, TextField)}
    if mostly_text(table, inferred, reasons):
        reasons |= dict.fromkeys(
            _model_numbers(table, inferred, asked), "codes, compared by their spelling"
        )
    fields = [
        SpelledField(field.name, reasons[field.name], "text") if field.name in reasons else field
        for field in inferred.fields
    ]
    schema = replace(inferred, fields=tuple(fields))
    check_comparable(schema, "If one is text, to be compared by its spelling")
    identifiers = [field.name for field in fields if isinstance(field, IdentifierField)]
    identifiers.sort(key=lambda name: not is_named_like_a_key(name))
    return schema, id_name or next(iter(identifiers), None)


def mostly_text(table: Table, schema: Schema, texts: Collection[str]) -> bool:
    """Whether the rows are records, such as products or people, more than they are measurements.

    A cell of text counts its words, up to a few. Any other counts its coordinates.
    """
    words, others = 0.0, 0.0
    for field in schema.fields:
        if field.name in texts:
            cells = without_gaps(table.column(field.name).trimmed)
            counts = pc.count_substring(cells, " ").fill_null(-1).to_numpy() + 1
            words += counts.clip(max=_MOST_WORDS).mean()
        elif field.used:
            filled = 1 - table.column(field.name).held.null_count / len(table)
            others += filled * (field.width if isinstance(field, VectorField) else 1)
    return words > _WORDS_TO_OTHERS * others


def _model_numbers(table: Table, schema: Schema, asked: Collection[str]) -> Iterator[str]:
    """The identifiers that describe a thing, such as `KX-250`: no keys, addresses or telephones."""
    for field in schema.fields:
        if isinstance(field, IdentifierField) and field.name not in asked:
            cells = table.column(field.name).trimmed.drop_null()
            coded = (matches(cells, _CODE) & ~matches(cells, _ADDRESS)).mean() > 0.5
            if coded and _is_varied(cells) and not is_named_like_a_key(field.name):
                yield field.name


def column_weights(schema: Schema, given: Any) -> dict[str, float]:
    """Each compared column's share of the distance. A place goes by its latitude."""
    if not isinstance(given, Mapping | None):
        raise InputError("column_weights must map columns to numbers, as in {'name': 2}.")
    leaders = {partner: field.name for field in schema.used for partner in field.partners}
    weights = {field.name: 1.0 for field in schema.used if field.name not in leaders}
    for key, weight in (given or {}).items():
        field = _field(schema, key)
        if not (isinstance(weight, Real) and 0 <= float(weight) < np.inf):
            raise InputError(
                f"The weight of {quoted(field.name)} must be a number from 0 up, not {weight!r}."
            )
        if field.used:
            weights[leaders.get(field.name, field.name)] = float(weight)
        elif weight:
            raise InputError(
                f"{quoted(field.name)} has a weight but is not compared ({field.kind}: "
                f"{field.reason}). Give it a kind too, such as 'text'.",
                remedy="kind",
            )
    if not (largest := max(weights.values())):
        raise InputError("Every column has the weight 0, which leaves nothing to compare.")
    total = sum(weight / largest for weight in weights.values())
    return {name: weight / largest / total for name, weight in weights.items() if weight}


def _field(schema: Schema, key: Any) -> Field:
    """The field that a key of `column_weights` means."""
    by_position = isinstance(key, int) and not schema.named and 0 <= key < len(schema.fields)
    return schema.fields[key] if by_position else schema.field(str(key))


def only_weighted(schema: Schema, weights: Collection[str], given: Any) -> Schema:
    """The schema without the columns of no weight, which later tables then need not have."""
    kept = {*weights, *(partner for name in weights for partner in schema.field(name).partners)}
    dropped = {f.name for f in (*schema.used, *(_field(schema, key) for key in given or {}))} - kept
    fields = (
        IdentifierField(f.name, _WEIGHTLESS, f.holds) if f.name in dropped else f
        for f in schema.fields
    )
    return replace(schema, fields=tuple(fields))


def telling_columns(table: Table, schema: Schema) -> list[str]:
    """The columns that record linkage compares: the used ones and identifiers, but not keys.

    An e-mail address or a telephone number says little about how alike two people are, but much
    about whether they are the same one.
    """

    def is_telling(field: Field) -> bool:
        if field.reason in (ASKED, _WEIGHTLESS):  # the user has decided
            return field.used
        held = field.used or (isinstance(field, IdentifierField) and field.name in table.names)
        return held and not _is_key(field, table.column(field.name))

    return [f.name for f in schema.fields if is_telling(f)] or [f.name for f in schema.used]


def _is_key(field: Field, column: Column) -> bool:
    """Whether a column names the rows of its own table, and so means nothing in another."""
    row_number = isinstance(field, IdentifierField) and field.holds == "integer"
    if not (row_number or is_named_like_a_key(field.name)):
        return False
    different, positions = distinct(column.cells)
    return len(different) == (positions >= 0).sum() or words_of(field.name) == ["id"]


def _is_spelled(profile: Profile) -> bool:
    """Whether the cells are words, too varied to be a few labels."""
    column = profile.column
    if column.holds != "text" or column.vectors is not None:
        return False
    if column.ordered or is_named_like_a_code(column.name):
        return False
    if not _is_worded(column) or PointField.infer(profile):
        return False
    if profile.contents.holds != "text":
        return False
    if len(column.trimmed.unique()) > _MOST_LEVELS:
        return True
    # What would be said of merged levels is not true of text.
    profile = Profile(replace(column, source=QuietSource(column.source.name)), profile.table)
    levels = len(profile.counts)
    varied = levels >= _MANY_LEVELS or levels > max(1, len(column) / 2)
    return varied and not OrderedField.infer(profile)


def _is_worded(column: Column) -> bool:
    """Whether the cells are mostly words: not keys, hashes, e-mail addresses or `Customer 17`."""
    cells = column.trimmed.unique().drop_null()
    if 2 * (matches(cells, _WORDED) & ~matches(cells, _ADDRESS)).sum() <= len(cells):
        return False
    return _is_varied(cells)


def _is_varied(cells: pa.Array) -> bool:
    """Whether the cells differ in more than their digits."""
    return len(pc.replace_substring_regex(cells, r"\pN+", "").unique()) > min(4, len(cells) // 2)
