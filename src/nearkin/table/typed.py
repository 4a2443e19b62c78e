"""Columns of raw text as typed arrays."""

from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.table.column import Column, distinct, flags, matches
from nearkin.table.field import Field
from nearkin.table.kinds.inference import Kind, field_of_kind
from nearkin.table.parse.contents import read_contents
from nearkin.table.parse.gaps import word_gaps
from nearkin.table.parse.numbers import are_whole


def typed(column: Column, kind: Kind | None = None) -> pa.Array:
    """The cells as numbers, dates, booleans or trimmed text, with nulls for gaps."""
    if kind is not None:
        return _of_kind(column, field_of_kind(column, kind))
    if column.holds != "text":
        return column.cells
    contents = read_contents(column)
    if contents.parsed is None or contents.holds == "time":
        return _words(column)
    values = contents.parsed.values
    if contents.holds == "date":
        return _moments(values)
    numbers = _numbers(values)
    if pa.types.is_floating(numbers.type) and _would_lose_digits(column, values):
        return _without_gaps(column.trimmed)
    return numbers


def _of_kind(column: Column, field: Field) -> pa.Array:
    if not field.used:
        return _without_gaps(column.trimmed)
    values = field.encode(column)
    if not field.has_levels:
        return _moments(values) if field.kind == "date" else _numbers(values)
    codes = pa.array(values, from_pandas=True).cast(pa.int32())
    levels = pa.array(field.levels, None if field.levels else pa.string())
    return pa.DictionaryArray.from_arrays(codes, levels, ordered=field.kind == "ordered")


def _numbers(values: np.ndarray) -> pa.Array:
    numbers = pa.array(values, from_pandas=True)
    whole = are_whole(values) and not (np.abs(values) >= 2**53).any()
    return numbers.cast(pa.int64()) if whole and numbers.null_count < len(values) else numbers


def _would_lose_digits(column: Column, values: np.ndarray) -> bool:
    large = column.trimmed.filter(np.abs(values) >= 2**53)
    return are_whole(values) and bool(matches(large, r"-?\d+").any())


def _moments(seconds: np.ndarray) -> pa.Array:
    microseconds = pa.array(np.rint(seconds * 1e6), from_pandas=True)
    return microseconds.cast(pa.int64(), safe=False).cast(pa.timestamp("us"))


def _words(column: Column) -> pa.Array:
    words = _without_gaps(column.trimmed)
    if not flags(pc.string_is_ascii(words.drop_null())).all():
        values, positions = distinct(words)
        composed = pa.array([normalize("NFC", word) for word in values.to_pylist()], words.type)
        return composed.take(pa.array(positions, mask=positions < 0))
    truths = pa.array(["true", "false"])
    for part in (words[:64], words):
        if not flags(pc.is_in(pc.utf8_lower(part.drop_null()), truths)).all():
            return words
    return pc.equal(pc.utf8_lower(words), "true")


def _without_gaps(trimmed: pa.Array) -> pa.Array:
    gaps = word_gaps(trimmed)
    return pc.if_else(gaps, None, trimmed) if gaps.any() else trimmed
