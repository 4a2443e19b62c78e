"""Columns of raw text as typed arrays."""

from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.table.column import Column, distinct, flags, matches
from nearkin.table.kinds.profile import Profile
from nearkin.table.kinds.registry import Kind, field_of
from nearkin.table.parse.contents import read_contents
from nearkin.table.parse.dates import as_timestamps
from nearkin.table.parse.gaps import without_gaps
from nearkin.table.parse.numbers import are_whole, as_numbers
from nearkin.table.table import Table


def typed(column: Column, kind: Kind | None = None) -> pa.Array:
    """The cells as numbers, dates, booleans or trimmed text, with nulls for gaps."""
    if kind is not None:
        alone = Table([column], len(column), column.source)
        return field_of(Profile(column, alone), kind).typed(column)
    if column.holds != "text":
        return column.cells
    contents = read_contents(column)
    if contents.parsed is None or contents.holds == "time":
        return _words(column)
    values = contents.parsed.values
    if contents.holds == "date":
        return as_timestamps(values)
    numbers = as_numbers(values)
    if pa.types.is_floating(numbers.type) and _would_lose_digits(column, values):
        return without_gaps(column.trimmed)
    return numbers


def _would_lose_digits(column: Column, values: np.ndarray) -> bool:
    large = column.trimmed.filter(np.abs(values) >= 2**53)
    return are_whole(values) and bool(matches(large, r"-?\d+").any())


def _words(column: Column) -> pa.Array:
    words = without_gaps(column.trimmed)
    if not flags(pc.string_is_ascii(words.drop_null())).all():
        values, positions = distinct(words)
        composed = pa.array([normalize("NFC", word) for word in values.to_pylist()], words.type)
        return composed.take(pa.array(positions, mask=positions < 0))
    truths = pa.array(["true", "false"])
    for part in (words[:64], words):
        if not flags(pc.is_in(pc.utf8_lower(part.drop_null()), truths)).all():
            return words
    return pc.equal(pc.utf8_lower(words), "true")
