"""Decode stored rows back into a table, so that a schema can be inferred from them alone.

After rows are forgotten, the model must be the one that the remaining rows would give. So the new
schema gets its own kinds, levels, words and origins. It parses text as the old one did, and leaves
unused any column whose cells were not stored.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from nearkin.table.frames import column_of
from nearkin.table.kinds.category import LevelsField, OrderedField
from nearkin.table.kinds.date import DateField
from nearkin.table.kinds.field import ASKED, Field, Profile
from nearkin.table.kinds.measured import MeasuredField
from nearkin.table.kinds.number import NumberField
from nearkin.table.kinds.place import PlaceField, PointField, degrees
from nearkin.table.kinds.registry import Kind
from nearkin.table.kinds.unused import ConstantField
from nearkin.table.kinds.vector import VectorField
from nearkin.table.names import is_named_like_a_key
from nearkin.table.parse.dates import as_durations, as_timestamps
from nearkin.table.parse.levels import is_other_spelling, known_order
from nearkin.table.parse.notation import BARE
from nearkin.table.parse.numbers import as_numbers
from nearkin.table.schema import Schema
from nearkin.table.table import PADDING, Column, Source, Table, spelled

Cells = Mapping[str, np.ndarray]  # by column: floats, or text and None


def lost_cells(schema: Schema, table: Table) -> dict[str, np.ndarray]:
    """The cells that encoding rounds off, respells or turns into gaps. Free text is not here."""
    lost = {}
    for field, column in schema.paired(table):
        if isinstance(field, PointField):
            points = zip(*field.degrees(column), strict=True)
            wkt = [
                f"POINT ({east:.12f} {north:.12f})" if east == east else None
                for north, east in points
            ]
            lost[field.name] = np.array(wkt, object)
        elif isinstance(field, PlaceField):
            lost[field.name] = degrees(column, "longitude")
        elif field.levels or (isinstance(field, MeasuredField) and field.gap_words):
            values, positions = column.distinct()
            texts = [_lost_text(field, value, column.source) for value in values]
            if any(texts):
                lost[field.name] = np.array([*texts, None], object)[positions]
    return lost


def _lost_text(field: Field, value: Any, source: Source) -> str | None:
    text = spelled(value)
    if isinstance(field, MeasuredField):
        return text.strip(PADDING) if text.strip(PADDING) in field.gap_words else None
    assert isinstance(field, LevelsField)
    code, text = field.code(value), text.strip() if source.name else text
    if code < len(field.levels):
        respelled = field.holds == "text" and is_other_spelling(text, field.levels[int(code)])
        return text if respelled else None
    return text if code == len(field.levels) else None


class _ReadBefore(Source):
    """A source that gives no warnings, since its cells got theirs when they were first read."""

    def note(self, text: str, remedy: str | None = None) -> None:
        pass


@dataclass(frozen=True, eq=False)
class Rebuilt:
    """The table behind some encoded rows."""

    schema: Schema
    table: Table
    words: dict[str, MeasuredField]  # these fields, with only the words that their cells have

    @classmethod
    def of(
        cls, schema: Schema, rows: np.ndarray, cells: Cells, places: np.ndarray, subject: str | None
    ) -> "Rebuilt":
        """`cells` has the lost cells, the free text, and any unused column that is still known."""
        source = _ReadBefore(missing=schema.missing)
        blocks = dict(zip((f.name for f in schema.used), schema.blocks(rows), strict=True))
        columns, words = [], {}
        for field in schema.fields:
            block, own = blocks.get(field.name), cells.get(field.name)
            if block is not None and isinstance(field, MeasuredField):
                column = _measures(field, block, own, source)
                words[field.name] = _with_words_of(field, block, own)
            elif block is not None and isinstance(field, LevelsField):
                column = _labels(field, block, own, source, field.name == subject)
            else:
                column = column_of(field.name, _others(field, block, own, len(rows)), source)
            columns.append(replace(column, places=places))
        return cls(schema, Table(columns, len(rows), source, schema.named), words)

    def infer(self, table: Table, asked: Mapping[str, Kind]) -> Schema:
        """Infer a schema as `Schema.infer` does, keeping what decoded cells can no longer show."""
        kept = {field.name: field for field in self.schema.fields if not field.used}
        for name, field in self.words.items():
            if _is_known_by_its_text(field) and asked.get(name, field.kind) == field.kind:
                stays, profile = name in asked or field.words, Profile(table.column(name), table)
                kept[name] = field if stays else ConstantField.infer(profile) or field
        fresh = Schema.infer(table, {**asked, **dict.fromkeys(kept, "identifier")})
        old = {field.name: field for field in self.schema.fields} | self.words
        fields = (kept.get(f.name) or _reading_as(old[f.name], f) for f in fresh.fields)
        return replace(fresh, fields=tuple(fields))


def _is_known_by_its_text(field: MeasuredField) -> bool:
    """Whether its bare values would not show what kind of column it is."""
    has_unit = isinstance(field, NumberField) and field.unit
    return bool(field.words or field.gap_words or has_unit or field.holds == "duration")


def _reading_as(old: Field, fresh: Field) -> Field:
    """A field that was inferred from typed values, with the old one's way of reading text."""
    if isinstance(old, PointField) and isinstance(fresh, PointField):
        return replace(fresh, swapped=old.swapped)
    if not isinstance(old, MeasuredField) or type(fresh) is not type(old):
        return fresh
    if isinstance(old, NumberField) and isinstance(fresh, NumberField):
        holds = "boolean" if old.holds == "boolean" else fresh.holds
        return replace(old, reason=fresh.reason, holds=holds, fractions=fresh.fractions)
    return old


def _with_words_of(
    field: MeasuredField, block: np.ndarray, lost: np.ndarray | None
) -> MeasuredField:
    codes = np.unique(block[:, 1]) if field.words else ()
    field = field.with_only(tuple(field.words[int(code) - 1] for code in codes if code > 0))
    present = set() if lost is None else set(lost)
    return replace(field, gap_words=tuple(word for word in field.gap_words if word in present))


def _measures(
    field: MeasuredField, block: np.ndarray, lost: np.ndarray | None, source: Source
) -> Column:
    """Typed values, unless there are words among them."""
    values, codes = block.T if field.words else (block, np.zeros(len(block)))
    if not (codes > 0).any() and (lost is None or not any(lost)):
        return column_of(field.name, _typed(field, np.ascontiguousarray(values)), source)
    mark = field.decimal or "." if isinstance(field, NumberField) else "."

    def spell(value: float, code: float) -> str | None:
        if code > 0:
            digits = np.format_float_positional(value, trim="-").replace(".", mark)
            return field.words[int(code) - 1].replace(BARE, digits)
        return spelled(field.value_at(value)) if value == value else None

    texts = _with_lost(list(map(spell, values.tolist(), codes.tolist())), lost)
    return Column(field.name, texts, source, numbers=np.where(codes > 0, np.nan, values))


def _with_lost(texts: list[str | None], lost: np.ndarray | None) -> pa.Array:
    if lost is not None:
        texts = [stray or text for stray, text in zip(lost, texts, strict=True)]
    return pa.array(texts, pa.large_string())


def _typed(field: MeasuredField, values: np.ndarray) -> pa.Array:
    if isinstance(field, DateField):
        return as_timestamps(values).cast(pa.timestamp("us", "UTC" if field.zone else None))
    if field.holds == "duration":
        return as_durations(values)
    return as_numbers(values) if field.holds == "integer" else pa.array(values, from_pandas=True)


def _labels(
    field: LevelsField, block: np.ndarray, lost: np.ndarray | None, source: Source, is_subject: bool
) -> Column:
    """Declared as labels, unless they are numbers that became labels for a reason of their own."""
    codes = block.reshape(len(block), -1)[:, 0]
    levels = column_of(field.name, list(field.levels), source).cells
    column = Column(
        field.name, levels.take(pa.array(codes, from_pandas=True).cast("int64")), source
    )
    has_unranked = lost is not None and any(lost[np.isnan(codes)])
    if lost is not None and any(lost):
        column = replace(column, cells=_with_lost(column.texts(), lost))
    if column.holds != "text" and (is_subject or is_named_like_a_key(field.name)):
        return column
    return replace(column, declared=field.levels, ordered=_is_declared(field) and not has_unranked)


def _is_declared(field: Field) -> bool:
    if not isinstance(field, OrderedField):
        return False
    # Format 1 did not say so, but an order that is neither known nor asked for has no other source.
    found = field.reason.startswith(ASKED) or known_order(field.levels) == list(field.levels)
    return field.declared or not found


def _others(field: Field, block: np.ndarray | None, cells: np.ndarray | None, count: int) -> Any:
    if cells is not None:
        return cells
    if isinstance(field, VectorField) and block is not None:
        return [vector and str(vector) for vector in field.decode(block)]
    return np.zeros(count) if isinstance(field, ConstantField) else np.arange(count)
