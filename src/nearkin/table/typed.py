"""Convert a column of raw text to the Arrow type that its cells suggest."""

from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.table.kinds.date import DateField
from nearkin.table.kinds.number import NumberField
from nearkin.table.parse.contents import Contents, read_contents
from nearkin.table.parse.dates import as_durations, as_timestamps
from nearkin.table.parse.gaps import without_gaps
from nearkin.table.parse.notation import BARE
from nearkin.table.parse.numbers import are_whole, as_numbers, meaning
from nearkin.table.table import Column, distinct, flags, matches, spelled
from nearkin.table.text_bytes import text_bytes


def typed(column: Column, keep_slips: bool = False) -> pa.Array:
    """The cells as numbers, dates, booleans or trimmed text, with nulls for gaps.

    A few stray words among values become gaps. With `keep_slips`, such a column stays text.
    """
    if column.holds != "text":
        return column.cells
    contents = read_contents(column)
    if contents.holds in ("text", "time"):
        return _labels(column)
    if contents.odd or (contents.slips and keep_slips):
        return _with_words(column, contents)
    if contents.holds == "date":
        if contents.parsed.forms == [BARE]:
            return as_timestamps(contents.parsed.values)
        return DateField.of(column, contents, "").with_slips(column, contents).typed(column)
    values = contents.parsed.values
    if contents.slips:
        NumberField(column.name).with_slips(column, contents)  # which warns of them
        values = np.where(contents.slipped_rows(), np.nan, values)
    if meaning(contents.unit) == "day":  # as pandas writes a length of time
        return as_durations(values * 86400)
    numbers = as_numbers(values)
    if pa.types.is_floating(numbers.type) and _would_lose_digits(column, values):
        return without_gaps(column.trimmed)
    return numbers


def _would_lose_digits(column: Column, values: np.ndarray) -> bool:
    if not are_whole(values):
        return False
    return bool(matches(column.trimmed.filter(np.abs(values) >= 2**53), r"-?\d+").any())


def _with_words(column: Column, contents: Contents) -> pa.Array:
    """Text, whose values are spelled so that they have one reading away from their file."""
    parsed, cells = contents.parsed, column.trimmed
    known = ~np.isnan(parsed.values)
    if parsed.convention == "," or "," in parsed.punctuation or parsed.convention.endswith("first"):
        bare = known & parsed.having(BARE.__eq__) if contents.holds == "date" else known
        values = parsed.values[bare]
        given = as_timestamps(values).to_pylist() if contents.holds == "date" else values.tolist()
        forms = (parsed.forms[place] for place in parsed.form_of[bare])
        texts = [form.replace(BARE, spelled(v)) for form, v in zip(forms, given, strict=True)]
        cells = pc.replace_with_mask(cells, bare, pa.array(texts, cells.type))
    return pc.if_else(known | contents.odd_rows() | contents.slipped_rows(), cells, None)


def _labels(column: Column) -> pa.Array:
    words = without_gaps(column.trimmed)
    if words.null_count == len(words):
        return pa.nulls(len(words), pa.float64())
    if text_bytes(words.drop_null()).max(initial=0) > 127:
        values, positions = distinct(words)
        composed = pa.array([normalize("NFC", word) for word in values.to_pylist()], words.type)
        return composed.take(pa.array(positions, mask=positions < 0))
    truths = pa.array(["true", "false"])
    for part in (words[:64], words):
        if not flags(pc.is_in(pc.utf8_lower(part.drop_null()), truths)).all():
            return words
    return pc.equal(pc.utf8_lower(words), "true")
