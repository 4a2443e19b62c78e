"""JSON: one record to a line, or one value that holds the table."""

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
from nearkin.io.orients import records_of
from nearkin.io.source import Block, FileSource
from nearkin.table.names import record_columns

_BETWEEN = re.compile(r"([\s\ufeff]|(#|//|```).*)*+")  # with comments and Markdown's fences


def read(file: BinaryIO, source: FileSource) -> Iterator[Block]:
    """A column for each key, and for each key of a nested object. An absent key is a gap."""
    source.row_word = "record"
    encoding = source.options.encoding or detect_encoding(file, source)
    try:
        values = list(_values(file.read().decode(encoding)))
        records = records_of(values[0] if len(values) == 1 else values, source)
        if not records:
            raise InputError(f"{source.name} is JSON with no records.")
        if len(set().union(*records)) * len(records) > limits.HELD_CELLS:
            most = f"{limits.HELD_CELLS:,} cells"
            raise InputError(f"{source.name} is past JSON's limit of {most}. Use CSV or Parquet.")
        columns = {name: array_of(cells, source) for name, cells in record_columns(records).items()}
        check_names(list(columns), source)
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
