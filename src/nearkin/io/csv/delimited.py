"""Delimited text, a batch at a time, with every cell's text and every row's line."""

import io
from collections.abc import Iterator, Sequence
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from nearkin.core.errors import InputError
from nearkin.io.csv.dialect import declared_separator, detect_encoding, detect_separator
from nearkin.io.csv.layout import Block, Layout
from nearkin.io.csv.records import Records
from nearkin.io.header import SAMPLE_ROWS, find_header, is_blank, name_columns, note_title
from nearkin.io.margins import without_totals, without_units
from nearkin.io.options import ReadOptions
from nearkin.table.column import Column
from nearkin.table.frames import table_of
from nearkin.table.source import Source
from nearkin.table.table import Table

_BATCH_CHARACTERS = 2**23


def read_delimited(
    file: BinaryIO, source: Source, options: ReadOptions, expected: Sequence[str]
) -> Iterator[Table]:
    """The file as tables of raw text; at least one, even if it has no rows."""
    source.row_word = "line"
    source.encoding = options.encoding or detect_encoding(file, str(source.name))
    if not options.encoding and not source.encoding.startswith("utf-8"):
        source.note(f"Read {source.name} as {source.encoding}. --encoding sets another.")
    with io.TextIOWrapper(file, source.encoding, "surrogateescape", newline="") as text:
        records = Records(text, source)
        layout, first_block = _read_head(records, source, options.sep, expected)
        blocks, start = [first_block], 0
        for block in records.blocks(layout):
            if records.characters - start > _BATCH_CHARACTERS:
                yield _table(blocks, source, first=not start)
                blocks, start = [], records.characters
            blocks.append(block)
        yield without_totals(_table(blocks, source, first=not start))


def _read_head(
    records: Records, source: Source, separator: str | None, expected: Sequence[str]
) -> tuple[Layout, Block]:
    """Settle the separator and the header from the first lines, and return the rows among them."""
    head = records.head(SAMPLE_ROWS, _BATCH_CHARACTERS)
    if declared := head and declared_separator(head[0]):
        head[0] = "\n"
    source.separator = separator or declared or detect_separator(head, expected)
    rows, lines = records.parse(head)
    if all(map(is_blank, rows)):
        raise InputError(f"{source.name} is empty. It needs a row of column names, then the data.")
    at = find_header(rows, expected)
    note_title(rows[:at], lines[at], source)
    below = rows[at + 1 :]
    widths = [len(row) for row in below if not is_blank(row)] or [len(rows[at])]
    names = name_columns(rows[at], below, source)
    layout = Layout(source, rows[at], names, max(sorted(set(widths)), key=widths.count))
    return layout, layout.block(below, lines[at + 1 :])


def _table(blocks: Sequence[Block], source: Source, first: bool) -> Table:
    grid = pa.concat_tables([grid for grid, _ in blocks])
    lines = np.concatenate([lines for _, lines in blocks])
    columns = [
        Column(name, cells.combine_chunks(), source, lines)
        for name, cells in zip(grid.column_names, grid.columns, strict=True)
    ]
    table = table_of(columns, len(lines), source)
    return without_units(table) if first else table
