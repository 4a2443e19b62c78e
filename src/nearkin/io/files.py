"""Files as raw tables, whole or in batches. A file's contents tell its format, not its name."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from importlib import import_module
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from nearkin.core import progress
from nearkin.core.atomic import FilePath
from nearkin.core.display import printable
from nearkin.core.errors import InputError
from nearkin.io.options import ReadOptions
from nearkin.table.source import Source
from nearkin.table.table import Table

__all__ = ["ReadOptions", "read_batches", "read_raw"]

_READERS = {"delimited": "csv.delimited", "workbook": "excel.workbook", "parquet": "parquet"}
_FORMATS = {b"PAR1\x15": "parquet", b"PK\x03\x04": "workbook", b"\xd0\xcf\x11\xe0": "workbook"}


def read_raw(
    path: FilePath, options: ReadOptions | None = None, expected: Sequence[str] = ()
) -> Table:
    """A whole file, or standard input for "-". A row that holds `expected` names is the header."""
    first, *rest = read_batches(path, options, expected)
    if not rest:
        return first
    batches = [first, *rest]
    places = np.concatenate([batch.columns[0].places for batch in batches])
    pieces = [list(batch.columns) for batch in batches]
    table = replace(first, columns=[], n_rows=len(places))
    del first, rest, batches  # so that each column's pieces are freed once they are joined
    columns = []
    while pieces[0]:
        parts = [piece.pop(0) for piece in pieces]
        cells = pa.concat_arrays([part.cells for part in parts])
        levels = tuple(dict.fromkeys(level for part in parts for level in part.declared or ()))
        columns.append(replace(parts[0], cells=cells, places=places, declared=levels or None))
    table.source.witnesses = [column.cells for column in columns if column.holds == "text"]
    return replace(table, columns=columns)


def read_batches(
    path: FilePath,
    options: ReadOptions | None = None,
    expected: Sequence[str] = (),
    label: str = "Reading",
) -> Iterator[Table]:
    """A file in at least one batch of bounded size. Its first batches settle how it is spelled."""
    options = options or ReadOptions()
    name = "standard input" if path == "-" else printable(os.fspath(path))
    source = Source(name, decimal=options.decimal, dates=options.dates)
    with _opened(path, name) as file:
        size, done = os.fstat(file.fileno()).st_size, 0
        with progress.task(f"{label} {name}", size) as advance:
            for table in _tables(file, source, options, expected):
                place = max(done, file.tell())
                yield table
                advance(place - done)
                done = place
            advance(size - done)


def _tables(
    file: BinaryIO, source: Source, options: ReadOptions, expected: Sequence[str]
) -> Iterator[Table]:
    """Read by the file's format, whose reader is imported only now: each brings a library."""
    start = file.read(8)
    file.seek(0)
    kind = next((kind for magic, kind in _FORMATS.items() if start.startswith(magic)), "delimited")
    source.format = kind
    read = getattr(import_module(f"nearkin.io.{_READERS[kind]}"), f"read_{kind}")
    return read(file, source, options, expected)


@contextmanager
def _opened(path: FilePath, name: str) -> Iterator[BinaryIO]:
    """The file, open for reading. A pipe is first copied to disk, to be read more than once."""
    with ExitStack() as stack:
        try:
            file = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
            if path == "-" or not file.seekable():
                pipe, file = file, stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(pipe, file)
                file.seek(0)
        except OSError as error:
            raise InputError(f"Cannot read {name}: {error.strerror}.") from error
        yield file
