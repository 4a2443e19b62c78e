"""JSON records: one to a line, or in a list."""

import json
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from nearkin.core.display import printable
from nearkin.core.errors import InputError
from nearkin.io import limits
from nearkin.io.cells import array_of
from nearkin.io.csv.dialect import detect_encoding
from nearkin.io.layout import check_names
from nearkin.io.source import Block, FileSource

_BETWEEN = re.compile(r"([\s\ufeff]|(#|//|```).*)*+")  # with comments and Markdown's fences


def read(file: BinaryIO, source: FileSource) -> Iterator[Block]:
    """A column for each key, and for each key of a nested object. An absent key is a gap."""
    source.row_word = "record"
    encoding = source.options.encoding or detect_encoding(file, source)
    try:
        text = file.read().decode(encoding)
        records = [_flat(record) for record in _records(list(_values(text)), source)]
        names = list(dict.fromkeys(name for record in records for name in record))
        check_names(names, source)
        if len(names) * len(records) > limits.HELD_CELLS:
            most = f"{limits.HELD_CELLS:,} cells"
            raise InputError(f"{source.name} is past JSON's limit of {most}. Use CSV or Parquet.")
        columns = {name: array_of([each.get(name) for each in records], source) for name in names}
    except InputError:
        raise
    except (ValueError, OverflowError, RecursionError) as error:
        raise InputError(f"{source.name} is not valid JSON: {printable(error, 120)}.") from error
    yield pa.table(columns), np.arange(len(records)) + 1


def _values(text: str) -> Iterator[Any]:
    decoder, end = json.JSONDecoder(), 0
    while (skip := _BETWEEN.match(text, end)) and skip.end() < len(text):
        value, end = decoder.raw_decode(text, skip.end())
        yield value


def _records(values: list[Any], source: FileSource) -> list[dict[str, Any]]:
    """The objects, which a file's only value may hold as a list, or as its one list of objects."""
    if len(values) == 1 and isinstance(values[0], dict):
        parts = list(values[0].values())
        lists = [part for part in parts if isinstance(part, list) and dict in map(type, part[:1])]
        if lists or all(isinstance(part, list | dict) for part in parts):
            values = lists
    records = values[0] if len(values) == 1 and isinstance(values[0], list) else values
    if not records or not all(isinstance(record, dict) for record in records):
        raise InputError(
            f"{source.name} is JSON, but not records: a list of objects, or one object to a line."
        )
    return records


def _flat(record: dict[str, Any]) -> dict[str, Any]:
    if dict not in map(type, record.values()):
        return record
    flat: dict[str, Any] = {}
    for key, value in record.items():
        inner = _flat(value) if isinstance(value, dict) else None
        flat |= {key: value} if inner is None else {f"{key}.{k}": v for k, v in inner.items()}
    return flat
