"""Weka's ARFF files, as far as SciPy reads them."""

import csv
import io
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
import pyarrow as pa
from scipy.io.arff import loadarff

from nearkin.core.display import printable
from nearkin.core.errors import InputError
from nearkin.io.csv.dialect import detect_encoding
from nearkin.io.csv.records import long_cells
from nearkin.io.layout import check_names
from nearkin.io.source import Block, FileSource

_UNREAD = (OSError, ValueError, NotImplementedError, LookupError, StopIteration, csv.Error)


def read(file: BinaryIO, source: FileSource) -> Iterator[Block]:
    """Numbers, dates, and nominal attributes as categories."""
    encoding = source.options.encoding or detect_encoding(file, source)
    try:
        with long_cells():  # SciPy would leave that limit raised
            rows, attributes = loadarff(io.StringIO(file.read().decode(encoding), newline=None))
        columns = {name: _cells(rows[name]) for name in attributes.names()}
    except _UNREAD as error:
        raise InputError(
            f"{source.name} is an ARFF file that cannot be read ({printable(error, 80)}). Only "
            "dense rows of numbers, dates and ASCII nominal values are. Save it as CSV."
        ) from error
    check_names(list(columns), source)
    yield pa.table(columns), np.arange(len(rows)) + 1


def _cells(values: np.ndarray) -> pa.Array:
    if values.dtype.kind == "S":
        return pa.array(values.astype(str), mask=values == b"?").dictionary_encode()
    return pa.array(values.astype("M8[s]" if values.dtype.kind == "M" else float))
