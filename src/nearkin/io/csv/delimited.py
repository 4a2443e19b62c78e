"""Read delimited text a block at a time, keeping every cell's text and every row's line number."""

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import mode
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearkin.core.display import counted
from nearkin.core.errors import InputError
from nearkin.io.csv.dialect import detect_encoding, detect_separator
from nearkin.io.csv.records import Records, parse_plain, split_lines
from nearkin.io.layout import (
    BLANK,
    FileLayout,
    Row,
    is_blank,
    is_values,
    set_aside,
    starts_like_totals,
)
from nearkin.io.source import Block, FileSource
from nearkin.table.frames import column_of
from nearkin.table.table import Table
from nearkin.table.text import quoted

_HEAD_CHARACTERS, _BLOCK_CHARACTERS, _LONGEST_BLOCK = 2**16, 2**18, 2**22
_FEWEST_LINES, _MOST_LINES = 20, 1000  # of the head, however long or short they are
_DECLARATION = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*\s*', re.IGNORECASE)  # for spreadsheets


def read(file: BinaryIO, source: FileSource) -> Iterator[Block]:
    """The file as text. Arrow parses the blocks of plain rows, and the csv module the others."""
    source.row_word = "line"
    source.encoding = source.options.encoding or detect_encoding(file, source)
    with io.TextIOWrapper(file, source.encoding, "surrogateescape", newline="") as stream:
        records = Records(stream, source)
        head = _head(records)
        source.line_end = "\r\n" if head and head[0].endswith("\r\n") else "\n"
        source.separator = source.options.sep
        if head and (declared := _DECLARATION.fullmatch(head[0])):
            head[0], source.separator = "\n", source.separator or declared[1]
        source.separator = source.separator or detect_separator(head, source.expected)
        rows, lines = records.parse(head)
        if source.options.header:
            _align_header(rows, source, is_quoted="".join(head[:1]).startswith('"'))
        layout = FileLayout(rows, lines.tolist(), source)
        rows, lines = rows[layout.start :], lines[layout.start :]
        # The rows may end in a separator that the header lacks.
        width = mode([len(row) for row in rows if not is_blank(row)] or [len(layout.header)])
        body = _Body(layout, width)
        yield body.block(rows, lines)
        size = _BLOCK_CHARACTERS
        while text := records.read(size):
            grid = parse_plain(text, source.separator, width)
            if grid is not None and _is_all_data(grid, layout):
                body.refuse_early_totals()
                named = grid.select(list(layout.names)).rename_columns(list(layout.names.values()))
                yield named, records.advance(len(grid))
                size = min(2 * size, _LONGEST_BLOCK)  # which Arrow shares among its threads
            elif size > _BLOCK_CHARACTERS:  # the csv module is slow, so it gets short blocks only
                records.unread(text)
                size = _BLOCK_CHARACTERS
            else:
                yield body.block(*records.parse(split_lines(text)))
        body.set_totals_aside()


@dataclass
class _Body:
    """The rows below the header. A short row of totals is held back until it proves to be last."""

    layout: FileLayout
    width: int  # of most rows
    totals: tuple[Row, int] | None = None  # with its line

    def block(self, rows: Sequence[Row], lines: NDArray[np.int64]) -> Block:
        """The rows of data as columns."""
        kept = [at for at, row in enumerate(rows) if self.layout.is_data(row, lines[at])]
        last = next((at for at in reversed(kept) if not is_blank(rows[at])), None)
        if last is not None:
            self.refuse_early_totals()
            if len(rows[last]) <= max(self.layout.names) and starts_like_totals(rows[last]):
                self.totals = rows[last], int(lines[last])
        if self.totals:  # any rows of empty cells below the totals are outside the table
            kept = [at for at in kept if lines[at] < self.totals[1]]
        return _block([rows[at] for at in kept], lines[kept], self.layout, self.width)

    def refuse_early_totals(self) -> None:
        """More data has come, so a row that was held back lacks cells like any other."""
        if self.totals:
            raise _ragged(*self.totals, self.layout)

    def set_totals_aside(self) -> None:
        """At the end of the file, give the source the row that was held back."""
        if self.totals:
            (row, line), source = self.totals, self.layout.source
            columns = [
                column_of(name, [row[at] if at < len(row) else ""], source, np.array([line]))
                for at, name in self.layout.names.items()
            ]
            set_aside(Table(columns, 1, source), source)


def _head(records: Records) -> list[str]:
    """The first lines, by which the separator and the header are found."""
    head = split_lines(records.read(0).lstrip("\ufeff"))
    while len(head) < (_MOST_LINES if sum(map(len, head)) < _HEAD_CHARACTERS else _FEWEST_LINES):
        if not (text := records.read(_HEAD_CHARACTERS // 16, len(head))):
            break
        head += split_lines(text)
    return head


def _align_header(rows: list[list[str]], source: FileSource, is_quoted: bool) -> None:
    """Mend a header that is one cell off: NumPy's has a `#` to spare, and R's no name for rows."""
    header, *body = [row for row in rows if not is_blank(row) and row[0] != "#"] or [[]]
    for row in rows:
        if row[:1] == ["#"] and len(row) == len(header) + 1:
            row[:2] = [" ".join(row[:2])]
    one_short = {len(row) for row in body} == {len(header) + 1} and any(row[-1] for row in body)
    named = one_short and len({row[0] for row in body}) == len(body)
    as_r_writes = len(header) > 1 and (is_quoted or source.separator in (" ", "\t"))
    if as_r_writes and named and not is_values(header):
        source.note(f"{source.name} has one name too few, so its first column is row names.")
        header.insert(0, "")


def _is_all_data(grid: pa.Table, layout: FileLayout) -> bool:
    """Whether no row of a plain block needs a closer look."""
    unnamed = (grid[at] for at in range(grid.num_columns) if at not in layout.names)
    if grid.num_columns <= max(layout.names) or any(
        pc.any(pc.not_equal(cells, "")).as_py() for cells in unnamed
    ):
        return False
    if pc.any(pc.starts_with(grid[0], "#")).as_py():
        return False
    suspects = grid  # of being empty, a title or a header: a cell or two clears nearly every row
    for position in list(layout.names)[1:] or layout.names:
        cells = pc.utf8_trim(suspects[position], BLANK)
        doubtful = pc.is_in(cells, pa.array(["", layout.header[position].strip(BLANK)]))
        if not pc.any(doubtful).as_py():
            return True
        suspects = suspects.filter(doubtful)
    rows = zip(*(cells.to_pylist() for cells in suspects.columns), strict=True)
    return not any(is_blank(row) or layout.sort_of(list(row)) for row in rows)


def _block(rows: Sequence[Row], lines: NDArray[np.int64], layout: FileLayout, width: int) -> Block:
    """Rows as columns. A row of another shape is refused."""
    needed = max(layout.names) + 1
    unnamed = [position for position in range(needed) if position not in layout.names]
    if unnamed or {*map(len, rows)} != {needed}:
        rows = [[""] * needed if is_blank(row) else row for row in rows]
        regular = (needed, len(layout.header), width)
        # Where the last column has gaps, a spare empty cell may be one that was pushed along.
        gappy = any(row[needed - 1 : needed] == [""] for row in rows if len(row) in regular)
        for row, line in zip(rows, lines, strict=True):
            misfit = len(row) < needed or (gappy and len(row) not in regular)
            if misfit or not is_blank([*(row[position] for position in unnamed), *row[needed:]]):
                raise _ragged(row, line, layout)
    columns = list(zip(*rows, strict=False)) or [()] * needed
    cells = {name: pa.array(columns[at], pa.large_string()) for at, name in layout.names.items()}
    return pa.table(cells), lines


def _ragged(row: Row, line: int, layout: FileLayout) -> InputError:
    separator, needed = str(layout.source.separator), max(layout.names) + 1
    where, shown = layout.source.where(line), quoted(separator.join(row))
    if needed <= len(row) <= len(layout.header):
        return InputError(f"{where} has a value in a column with no name: {shown}. Name it.")
    fix = (
        "Complete the row or remove it; the file may be cut short"
        if len(row) < needed
        else "Put quotes around a cell that holds the separator"
    )
    return InputError(
        f"{where} has {counted(len(row), 'cell')}, but the header has {needed}: {shown}. "
        f"{fix}. The separator was taken to be {quoted(separator)}.",
        remedy="sep",
    )
