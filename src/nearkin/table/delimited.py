"""Delimited text, a batch at a time, with every cell's text and every row's line."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearkin.display import counted
from nearkin.errors import InputError
from nearkin.table.column import Column, flags
from nearkin.table.dialect import declared_separator, detect_encoding, detect_separator
from nearkin.table.frames import table_of
from nearkin.table.header import BLANK, SAMPLE_ROWS, find_header, is_blank, name_columns, note_title
from nearkin.table.margins import without_totals, without_units
from nearkin.table.options import ReadOptions
from nearkin.table.records import ROW_TYPE, Records, Rows
from nearkin.table.source import Source
from nearkin.table.table import Table
from nearkin.table.text import quoted

_BATCH_CHARACTERS = 2**23


def read_delimited(
    file: BinaryIO, source: Source, options: ReadOptions, expected: Sequence[str]
) -> Iterator[Table]:
    """The file as tables of raw text; at least one, even if it has no rows."""
    source.row_word = "line"
    source.encoding = options.encoding or detect_encoding(file, str(source.name))
    if not options.encoding and not source.encoding.startswith("utf-8"):
        source.note(f"Read {source.name} as {source.encoding}. --encoding sets another.")
    records = Records(file, source)
    layout, first_rows = _read_head(records, source, options.sep, expected)
    blocks, start, trim = [first_rows], 0, without_units
    for block in records:
        if records.characters - start > _BATCH_CHARACTERS:
            yield trim(layout.table(blocks))
            blocks, start, trim = [], records.characters, lambda table: table
        blocks.append(block)
    yield without_totals(trim(layout.table(blocks)))


def _read_head(
    records: Records, source: Source, separator: str | None, expected: Sequence[str]
) -> tuple["_Layout", Rows]:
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
    widths = [len(row) for row in below if not is_blank(row)] or [0]
    names = name_columns(rows[at], below, source)
    layout = _Layout(source, rows[at], names, max(sorted(set(widths)), key=widths.count))
    return layout, (pa.array(below, ROW_TYPE), lines[at + 1 :])


@dataclass(frozen=True)
class _Layout:
    """Which cells of a row are columns."""

    source: Source
    header: list[str]
    names: dict[int, str]
    usual_width: int  # of the first rows, which may end in a separator that the header lacks

    def table(self, blocks: Sequence[Rows]) -> Table:
        """Rows of cells as columns, without the empty rows. A row of another shape is refused."""
        rows = pa.concat_arrays([rows for rows, _ in blocks])
        lines = np.concatenate([lines for _, lines in blocks])
        cells, offsets = rows.values, rows.offsets.to_numpy().astype(np.int64)
        starts, widths = offsets[:-1], np.diff(offsets)
        kept = self._are_data(rows, starts, widths)
        starts, widths, lines = starts[kept], widths[kept], lines[kept]
        self._check_widths(cells, starts, widths, lines)
        columns = [
            Column(name, cells.take(starts + position), self.source, lines)
            for position, name in self.names.items()
        ]
        return table_of(columns, len(lines), self.source)

    def _are_data(
        self, rows: pa.Array, starts: NDArray[np.int64], widths: NDArray[np.int64]
    ) -> NDArray[np.bool_]:
        """All but empty rows, and the header again where files were joined end to end."""
        kept = widths > 0
        doubtful = np.flatnonzero(kept)
        for position in range(min(len(self.header), 8)):  # a few cells clear nearly every row
            reached = np.minimum(position, widths[doubtful] - 1)
            cells = pc.utf8_trim(rows.values.take(starts[doubtful] + reached), BLANK)
            suspects = pa.array(["", self.header[position].strip(BLANK)])
            doubtful = doubtful[flags(pc.is_in(cells, suspects))]
        for at, row in zip(doubtful, rows.take(doubtful).to_pylist(), strict=True):
            if len(self.header) == 1:
                kept[at] = row == [""] or not is_blank(row)  # a quoted gap is a row
            elif row[1:] == self.header[1:] and not is_blank(row[1:]):
                kept[at] = False
                self.source.note(f"Skipped the rows of {self.source.name} that repeat its header.")
            else:
                kept[at] = not is_blank(row)
        return kept

    def _check_widths(
        self,
        cells: pa.Array,
        starts: NDArray[np.int64],
        widths: NDArray[np.int64],
        lines: NDArray[np.int64],
    ) -> None:
        needed = max(self.names) + 1
        faulty = widths < needed
        if (widths > len(self.names)).any():
            empty = flags(pc.equal(pc.utf8_trim_whitespace(cells), ""))
            filled = np.concatenate([[0], np.cumsum(~empty)])
            outside = filled[starts + widths] - filled[starts]
            whole = starts[~faulty]
            outside[~faulty] -= sum(~empty[whole + position] for position in self.names)
            # Where the last column has gaps, a spare empty cell may be one that was pushed along.
            odd = (widths != len(self.header)) & (widths != self.usual_width) & (widths > needed)
            pushed = empty[starts[~faulty & ~odd] + needed - 1].any()
            faulty |= (outside > 0) | (odd & pushed)
        if faulty.any():
            at = int(faulty.argmax())
            raise self._ragged(lines[at], cells[starts[at] : starts[at] + widths[at]].to_pylist())

    def _ragged(self, line: int, row: list[str]) -> InputError:
        separator, needed = str(self.source.separator), max(self.names) + 1
        where, shown = self.source.where(line), quoted(separator.join(row))
        if needed <= len(row) <= len(self.header):
            return InputError(f"{where} has a value in a column with no name: {shown}. Name it.")
        remedy = (
            "Complete the row or remove it; the file may be cut short"
            if len(row) < needed
            else f"Put quotes around a cell that holds {quoted(separator)}"
        )
        return InputError(
            f"{where} has {counted(len(row), 'cell')}, but the header has {needed}: {shown}. "
            f"{remedy}. If the separator is not {quoted(separator)}, name it with --sep."
        )
