"""Tables written batch by batch: CSV, Parquet or xlsx by the file's extension."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.atomic import FilePath, atomic, check_output
from nearkin.core.display import counted, printable
from nearkin.core.errors import InputError
from nearkin.table.column import Column, flags
from nearkin.table.frames import column_of
from nearkin.table.parse.numbers import looks_numeric
from nearkin.table.source import Source
from nearkin.table.table import Table
from nearkin.table.typed import typed

Batch = Mapping[str, Any]  # column name to a Column, an array or a list
Inputs = Iterable[FilePath | None]

_TYPED = (".parquet", ".pq", ".xlsx")
_UNWRITTEN = (".xls", ".xlsm", ".xlsb", ".ods", ".json", ".feather", ".gz", ".zip", ".html", ".kin")
# A sign alone, or signs only such as "+/-", is not evaluated.
_FORMULA = r"(?s)^\s*(?:=.|[-+@].*[\pL\pN(])"
_STEP_ROWS = 16_384


def check_table_output(path: FilePath | None, inputs: Inputs = ()) -> None:
    """Refuse a path that no table can be written to, before any long work."""
    if path is None or path == "-":
        return
    if _suffix(path) in _UNWRITTEN:
        raise InputError(
            f"Cannot write {printable(os.fspath(path))}: "
            "a table is written as .csv, .tsv, .parquet or .xlsx."
        )
    check_output(path, inputs)


def write_batches(
    batches: Iterable[Batch], path: FilePath | None, inputs: Inputs = (), like: Source | None = None
) -> list[str]:
    """Write at least one batch to `path`, or as CSV to standard output, and return any notes.

    Text keeps the separator of the file that it is `like`.
    """
    check_table_output(path, inputs)
    rest = map(_as_arrow, batches)
    tables = chain([next(rest)], rest)  # so that most errors come before any output
    like = like or Source()
    separator = "\t" if _suffix(path) in (".tsv", ".tab") else like.separator or ","
    if path is None or path == "-":
        return _print(tables, separator)
    with atomic(path) as file:
        if _suffix(path) == ".xlsx":
            from nearkin.io.excel.sheet_writing import write_sheet

            write_sheet(tables, file)
        elif _suffix(path) in _TYPED:
            _write_parquet(tables, file)
        else:
            # Spreadsheets read unmarked UTF-8 as a local encoding, which the input did not risk.
            file.write(b"" if like.encoding in (None, "utf-8") else "\ufeff".encode())
            csv_like = _suffix(path) == ".csv" and separator not in ",;"
            return _write_text(tables, file, "," if csv_like else separator)
    return []


def write_table(table: Table, path: FilePath | None, inputs: Inputs = ()) -> list[str]:
    """Write a table that was read from a file. Text becomes typed where the format has types."""
    retype = _suffix(path) in _TYPED and table.source.format != "parquet"
    batch = {column.name: _typed(column) if retype else column for column in table.columns}
    return write_batches([batch], path, inputs, like=table.source)


def _suffix(path: FilePath | None) -> str:
    return Path(path or "").suffix.lower()


def _typed(column: Column) -> pa.Array:
    with suppress(InputError):  # a column that is not plainly of one type stays as it was typed
        return typed(column)
    return column.cells


def _as_arrow(batch: Batch) -> pa.Table:
    columns = (v if isinstance(v, Column) else column_of(k, v, Source()) for k, v in batch.items())
    return pa.table([column.cells for column in columns], names=list(batch))


def _write_parquet(tables: Iterator[pa.Table], file: BinaryIO) -> None:
    import pyarrow.parquet as pq

    first = next(tables)
    # A column with no value in the first batch has no type yet; text can hold whatever follows.
    schema = pa.schema(
        field.with_type(pa.large_string()) if pa.types.is_null(field.type) else field
        for field in first.schema
    )
    with pq.ParquetWriter(file, schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table.cast(schema))


def _print(tables: Iterator[pa.Table], separator: str) -> list[str]:
    try:
        sys.stdout.flush()
        notes = _write_text(tables, sys.stdout.buffer, separator, sys.stdout.isatty())
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"Cannot write to standard output: {error.strerror}.") from error
    return notes


def _write_text(
    tables: Iterator[pa.Table], file: BinaryIO, separator: str, to_terminal: bool = False
) -> list[str]:
    first = next(tables)
    header = pa.table([[name] for name in first.column_names], names=first.column_names)
    escaped = 0
    for table in chain([header, first], tables):
        for batch in table.to_batches(_STEP_ROWS):
            columns, counts = zip(*map(_as_text, batch.columns), strict=True)
            escaped += sum(counts)
            lines = _lines(columns, separator)
            if to_terminal:
                lines = ["\t".join(map(printable, line.split("\t"))) for line in lines]
            file.write("\n".join([*lines, ""]).encode())
    if not escaped:
        return []
    return [
        f"Put an apostrophe before {counted(escaped, 'cell')} that a spreadsheet would run as a "
        "formula. Parquet and xlsx output keep such text as it is."
    ]


def _lines(columns: Sequence[pa.Array], separator: str) -> list[str]:
    """Rows of text with quotes where they are needed. The csv module leaves a lone CR bare."""
    special = rf'["\r\n\x{{{ord(separator):x}}}]|^ ' + "|^$" * (len(columns) == 1)
    cells = []
    for column in columns:
        text = column.cast(pa.string()).fill_null("")
        if (needy := pc.match_substring_regex(text, special)).true_count:
            doubled = pc.replace_substring(text, '"', '""')
            text = pc.if_else(needy, pc.binary_join_element_wise('"', doubled, '"', ""), text)
        cells.append(text)
    return pc.binary_join_element_wise(*cells, separator).to_pylist()


def _as_text(cells: pa.Array) -> tuple[pa.Array, int]:
    """The cells as text that no spreadsheet evaluates, and how many had to change for that."""
    column = column_of("", cells, Source())
    if column.holds in ("number", "integer"):
        return cells.cast(pa.string()), 0
    if column.holds != "text":
        return pa.array(column.texts(), pa.string()), 0
    cells = column.cells
    risky = flags(pc.match_substring_regex(cells, _FORMULA)).copy()
    if risky.any():
        risky[risky] = ~looks_numeric(column.trimmed.filter(risky))
        cells = pc.if_else(risky, pc.utf8_replace_slice(cells, 0, 0, "'"), cells)
    return cells, int(risky.sum())
