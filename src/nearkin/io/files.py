"""Files as raw tables, whole or in batches."""

import os
import shutil
import sys
import tempfile
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from nearkin.core import progress
from nearkin.core.atomic import FilePath
from nearkin.core.display import printable
from nearkin.core.errors import InputError
from nearkin.core.threads import run_all
from nearkin.io.formats import unpacked
from nearkin.io.layout import without_totals
from nearkin.io.source import Block, FileSource, ReadOptions
from nearkin.table.frames import column_of, table_of
from nearkin.table.table import Column, Table, TextColumns

__all__ = ["ReadOptions", "read_batches", "read_raw", "threads_for"]

_LONG = 20_000  # rows, from which columns are worth sharing among threads
_BATCH_BYTES = 2**24
_READERS = {"delimited": "csv.delimited", "workbook": "excel.workbook", "json": "json"}
_READERS |= {"parquet": "arrow", "feather": "arrow", "arff": "arff"}


def read_raw(
    path: FilePath, options: ReadOptions | None = None, expected: Sequence[str] = ()
) -> Table:
    """A whole file, or standard input for "-". A row that holds `expected` names is the header."""
    (table,) = read_batches(path, options, expected, whole=True)
    if any(column.vectors is not None for column in table.columns):
        pa.default_memory_pool().release_unused()  # NumPy is about to need what the pieces took
    return table


def read_batches(
    path: FilePath,
    options: ReadOptions | None = None,
    expected: Sequence[str] = (),
    label: str = "Reading",
    whole: bool = False,
) -> Iterator[Table]:
    """Every row of a file, in at least one batch of bounded size."""
    options = options or ReadOptions()
    options = options if whole else replace(options, every_row=True)
    name = "standard input" if path == "-" else printable(os.fspath(path))
    source = FileSource(name, options=options, expected=expected)
    with ExitStack() as stack:
        file = _opened(path, source, stack)
        size = 0 if isinstance(file, str) else os.fstat(file.fileno()).st_size
        advance = stack.enter_context(progress.task(f"{label} {name}", size or None))
        batch: list[Block] = []
        done = held = 0  # bytes of the file, and of the batch
        for block in _blocks(file, source):
            if held > _BATCH_BYTES:
                if not whole:
                    source.reread = partial(_text_again, file, source)
                    yield _drained(batch, source)
                place = done if isinstance(file, str) else max(done, file.tell())
                advance(place - done)
                done, held = place, 0
            batch.append(block)
            held += block[0].get_total_buffer_size()
        table = _drained(batch, source)
        if source.format in ("delimited", "workbook"):
            table = without_totals(table, source)
        yield table
        advance(size - done)


def threads_for(n_rows: int) -> int | None:
    """The `n_jobs` for working on a table's columns side by side."""
    return None if n_rows >= _LONG else 1


def _blocks(file: BinaryIO | str, source: FileSource) -> Iterator[Block]:
    """Each format's reader brings a library, so it is imported only now."""
    return import_module(f"nearkin.io.{_READERS[str(source.format)]}").read(file, source)


def _text_again(file: BinaryIO | str, source: FileSource) -> Generator[TextColumns, None, None]:
    """The text columns of the whole file. The reading that is under way keeps its place."""
    with ExitStack() as stack:
        if not isinstance(file, str):
            descriptor = file.fileno()
            stack.callback(os.lseek, descriptor, os.lseek(descriptor, 0, os.SEEK_CUR), os.SEEK_SET)
            os.lseek(descriptor, 0, os.SEEK_SET)
            file = stack.enter_context(open(descriptor, "rb", closefd=False))
        for grid, _ in _blocks(file, replace(source)):
            columns = (column_of(name, grid[name], source) for name in grid.column_names)
            yield {column.name: column.cells for column in columns if column.holds == "text"}


def _opened(path: FilePath, source: FileSource, stack: ExitStack) -> BinaryIO | str:
    """The open file, or a folder's path. A pipe is copied to disk, to be read more than once."""
    if (path := os.path.expanduser(path)) != "-" and os.path.isdir(path):
        source.format = "parquet"
        return path
    try:
        file = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))  # noqa: SIM115
        if path == "-" or not file.seekable():
            pipe, file = file, stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            shutil.copyfileobj(pipe, file)
            file.seek(0)
    except OSError as error:
        raise InputError(f"Cannot read {source.name}: {error.strerror}.") from error
    return unpacked(file, source, stack)


def _drained(blocks: list[Block], source: FileSource) -> Table:
    """Empty the list of blocks into one table, so that each column's pieces are freed in turn."""
    names, places = blocks[0][0].column_names, np.concatenate([places for _, places in blocks])
    pieces = pa.concat_tables([grid for grid, _ in blocks]).columns
    blocks.clear()

    def joined(at: int) -> Column:
        cells, pieces[at] = pieces[at], None
        return column_of(names[at], cells, source, places)

    columns = run_all(joined, range(len(names)), threads_for(len(places)))
    return table_of(columns, len(places), source)
