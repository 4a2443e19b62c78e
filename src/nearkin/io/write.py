"""Tables written batch by batch: CSV, Parquet or xlsx by the file's extension."""

import codecs
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.atomic import FilePath, atomic, check_output
from nearkin.core.display import counted, printable
from nearkin.core.errors import InputError, warn
from nearkin.core.threads import run_all, spans
from nearkin.io.csv.formulas import guarded
from nearkin.io.source import TYPED_FORMATS, FileSource
from nearkin.table.frames import column_of
from nearkin.table.table import Column, Source, Table, strings
from nearkin.table.text_bytes import any_holds, starts_with_any
from nearkin.table.typed import typed

Batch = Mapping[str, Any]  # column name to a Column, an array or a list

_TYPED = (".parquet", ".pq", ".xlsx")
_UNWRITTEN = re.compile(r"\.(xls[mb]?|ods|\w*jsonl?|feather|arrow|arff|[gx]z|bz2|zst|zip|html|kin)")
_STEP_ROWS, _STEPS_AT_ONCE = 8192, 8


def check_table_output(path: FilePath | None, inputs: Iterable[FilePath | None] = ()) -> None:
    """Refuse a path that no table can be written to, before any long work."""
    if path is None or path == "-":
        return
    if _UNWRITTEN.fullmatch(_suffix(path)):
        formats = ".csv, .tsv, .parquet or .xlsx"
        raise InputError(f"Cannot write {printable(path)}: a table is written as {formats}.")
    check_output(path, inputs)


def write_batches(batches: Iterable[Batch], path: FilePath | None) -> None:
    """Write at least one batch to `path`, or as CSV to standard output."""
    _write(map(_as_arrow, batches), path, FileSource())


def write_table(table: Table, path: FilePath | None) -> None:
    """Write a table as its file was written. Text becomes typed where the format has types."""
    like = table.source if isinstance(table.source, FileSource) else FileSource()
    parts, suffix = [table], _suffix(path)
    if totals := like.totals:
        added = table.columns[len(totals.columns) :]
        empty = [Column(c.name, pa.nulls(len(totals), c.cells.type), c.source) for c in added]
        totals = replace(totals, columns=[*totals.columns, *empty])
        # Only in a sheet can a column have cells of two types.
        parts = [table, totals] if suffix == ".xlsx" else [_joined(table, totals)]
    _write((_as_written(part, suffix, like) for part in parts), path, like)


def _joined(table: Table, below: Table) -> Table:
    columns = [
        Column(top.name, pa.concat_arrays([top.cells, end.cells.cast(top.cells.type)]), top.source)
        for top, end in zip(table.columns, below.columns, strict=True)
    ]
    return Table(columns, len(table) + len(below), table.source)


def _as_written(table: Table, suffix: str, like: FileSource) -> pa.Table:
    def cells(column: Column) -> pa.Array:
        if suffix in _TYPED and like.format not in TYPED_FORMATS:
            with suppress(InputError):  # a column that is not plainly of one type stays text
                return typed(column, keep_slips=True)
        return column.cells if suffix == ".xlsx" else column.stored or column.cells

    return pa.table(list(map(cells, table.columns)), table.names)


def _write(tables: Iterator[pa.Table], path: FilePath | None, like: FileSource) -> None:
    check_table_output(path)
    first = next(tables)  # so that most errors come before any output
    tables, suffix = chain([first], tables), _suffix(path)
    with nullcontext(sys.stdout.buffer) if path is None or path == "-" else atomic(path) as file:
        if suffix == ".xlsx":
            from nearkin.io.excel.writing import write_sheet

            write_sheet(first.column_names, tables, file)
        elif suffix in _TYPED:
            _write_parquet(first.schema, tables, file)
        else:
            header = pa.table({name: [name] for name in first.column_names})
            tables = chain([header], tables) if like.options.header else tables
            _write_text(tables, file, _separator(suffix, like), like)


def _separator(suffix: str, like: FileSource) -> str:
    if suffix in (".tsv", ".tab"):
        return "\t"
    return "," if suffix == ".csv" and like.separator != ";" else like.separator or ","


def _suffix(path: FilePath | None) -> str:
    return Path(path or "").suffix.lower()


def _as_arrow(batch: Batch) -> pa.Table:
    return pa.table({name: column_of(name, cells, Source()).cells for name, cells in batch.items()})


def _write_parquet(first: pa.Schema, tables: Iterable[pa.Table], file: BinaryIO) -> None:
    import pyarrow.parquet as pq

    # A column with no value in the first batch has no type yet; text can hold whatever follows.
    schema = pa.schema(f.with_type(pa.large_string()) if f.type == pa.null() else f for f in first)
    with pq.ParquetWriter(file, schema) as writer:
        for table in tables:
            writer.write_table(table.cast(schema))


def _write_text(
    tables: Iterable[pa.Table], file: BinaryIO, separator: str, like: FileSource
) -> None:
    encoding = sys.stdout.encoding if file.isatty() else like.encoding or "utf-8"
    encoder, escaped = codecs.getincrementalencoder(encoding)("backslashreplace"), 0
    for table in tables:
        steps = table.to_batches(_STEP_ROWS)
        for group in spans(len(steps), _STEPS_AT_ONCE):
            for lines, count in run_all(partial(_lines, separator=separator), steps[group]):
                escaped += count
                if file.isatty():
                    lines = ["\t".join(map(printable, line.split("\t"))) for line in lines]
                file.write(encoder.encode(like.line_end.join([*lines, ""])))
    file.flush()
    if escaped:
        warn(
            f"Put an apostrophe before {counted(escaped, 'cell')} that a spreadsheet would run as "
            "a formula. nearkin reads such cells without it; Parquet and xlsx output need none."
        )


def _lines(batch: pa.RecordBatch, separator: str) -> tuple[list[str], int]:
    """The rows as lines of text, and how many cells had to be guarded."""
    columns, counts = zip(*map(_as_text, batch.columns), strict=True)
    quote_empty = len(columns) == 1 or separator == " "
    cells = [
        _quoted(text.cast(pa.string()).fill_null(""), separator, quote_empty) for text in columns
    ]
    return strings(pc.binary_join_element_wise(*cells, separator)), sum(counts)


def _quoted(text: pa.Array, separator: str, quote_empty: bool) -> pa.Array:
    """The cells with quotes where they are needed. The csv module leaves a lone CR bare."""
    is_marked = any(any_holds(text, mark) for mark in f'"\r\n{separator}')
    if not (quote_empty or is_marked or starts_with_any(text, " ").any()):
        return text
    special = rf'["\r\n\x{{{ord(separator):x}}}]|^ ' + "|^$" * quote_empty
    if not (needy := pc.match_substring_regex(text, special)).true_count:
        return text
    doubled = pc.replace_substring(text, '"', '""')
    return pc.if_else(needy, pc.binary_join_element_wise('"', doubled, '"', ""), text)


def _as_text(cells: pa.Array) -> tuple[pa.Array, int]:
    """The cells as text that no spreadsheet evaluates, and how many had to change for that."""
    column = column_of("", cells, Source())
    if pa.types.is_decimal(cells.type) or column.holds in ("number", "integer"):
        return cells.cast(pa.string()), 0
    if column.holds != "text":
        return pa.array(column.texts(), pa.string()), 0
    return guarded(column.cells)
