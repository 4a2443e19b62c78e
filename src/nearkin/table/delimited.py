"""Delimited text, a batch at a time, with every cell's text and every row's line."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearkin.display import counted
from nearkin.errors import InputError
from nearkin.table import limits
from nearkin.table.column import Column, flags
from nearkin.table.dialect import declared_separator, detect_encoding, detect_separator, parse
from nearkin.table.frames import table_of
from nearkin.table.header import BLANK, SAMPLE_ROWS, find_header, is_blank, name_columns, note_title
from nearkin.table.margins import without_totals, without_units
from nearkin.table.options import ReadOptions
from nearkin.table.source import Source
from nearkin.table.table import Table
from nearkin.table.text import quoted

_ROWS = pa.list_(pa.large_string())
_STEP_ROWS = 400  # parsed at a time: few enough to stay in cache and young for the collector
_BLOCK_CHARACTERS = 2**16
_BATCH_CHARACTERS = 2**23
_LINE_END = re.compile(r"\r\n?|\n")
_UNDECODED = re.compile("[\ud800-\udfff]")


def read_delimited(
    file: BinaryIO, source: Source, options: ReadOptions, expected: Sequence[str]
) -> Iterator[Table]:
    """The file as tables of raw text; at least one, even if it has no rows."""
    source.row_word = "line"
    source.encoding = options.encoding or detect_encoding(file, str(source.name))
    if not options.encoding and not source.encoding.startswith("utf-8"):
        source.note(f"Read {source.name} as {source.encoding}. --encoding sets another.")
    csv.field_size_limit(max(csv.field_size_limit(), limits.CELL_CHARACTERS))
    records = _Records(file, source, options.sep, expected)

    rows, lines = records.take(SAMPLE_ROWS)
    while rows and all(map(is_blank, rows)):
        rows, lines = records.take(SAMPLE_ROWS)
    if not rows:
        raise InputError(f"{source.name} is empty. It needs a row of column names, then the data.")
    at = find_header(rows, expected)
    note_title(rows[:at], lines[at], source)
    below = rows[at + 1 :]
    widths = [len(row) for row in below if not is_blank(row)] or [0]
    names = name_columns(rows[at], below, source)
    layout = _Layout(source, rows[at], names, max(sorted(set(widths)), key=widths.count))

    steps, start, first = [(pa.array(below, _ROWS), lines[at + 1 :])], 0, True
    while True:
        rows, lines = records.take(_STEP_ROWS)
        ended = len(rows) < _STEP_ROWS
        steps.append((pa.array(rows, _ROWS), lines))
        if ended or records.characters - start > _BATCH_CHARACTERS:
            # The latest step waits for the next batch, so that the last batch has the last rows.
            table = layout.table(steps if ended else steps[:-1])
            table = without_units(table) if first else table
            steps, start, first = steps[-1:], records.characters, False
            yield without_totals(table) if ended else table
        if ended:
            return


class _Records:
    """A file's rows, each with the line that it starts on."""

    def __init__(
        self, file: BinaryIO, source: Source, separator: str | None, expected: Sequence[str]
    ) -> None:
        self._source = source
        self._text = io.TextIOWrapper(file, source.encoding, "surrogateescape", newline="")
        self._pending: list[str] = []  # lines that were read, and are in no returned row yet
        self._done = 0  # lines before those
        self._ended = False
        self.characters = 0

        blocks, head = self._blocks(), []
        while len(head) < SAMPLE_ROWS and self.characters < _BATCH_CHARACTERS and not self._ended:
            head += next(blocks)
        if "\0" in head[0]:
            raise self._undecodable(str(source.name))
        if declared := declared_separator(head[0]):
            head[0] = self._pending[0] = "\n"
        source.separator = separator or declared or detect_separator(head, expected)
        self._reader = parse(chain(head, chain.from_iterable(blocks)), source.separator)

    def take(self, count: int) -> tuple[list[list[str]], NDArray[np.int64]]:
        """The next rows and their lines; none at the end of the file."""
        rows: list[list[str]] = []
        try:
            rows.extend(islice(self._reader, count))
        except csv.Error:
            raise InputError(
                f"{self._source.where(self._done + 1 + sum(map(_height, rows)))}: a cell is longer "
                f"than the limit of {limits.CELL_CHARACTERS:,} characters. Is a quote left open?"
            ) from None
        used = self._reader.line_num - self._done
        starts = np.arange(len(rows))
        if used > len(rows):
            heights = np.array(list(map(_height, rows)))
            starts = np.cumsum(heights) - heights
            for start, height in zip(starts[heights > 1], heights[heights > 1], strict=True):
                self._check_quotes(start, height)
        lines = self._done + 1 + starts
        del self._pending[:used]
        self._done += used
        return rows, lines

    def _check_quotes(self, start: int, height: int) -> None:
        """Refuse a row of several lines that a stray quote ran together."""
        separator = str(self._source.separator)
        padding = re.compile(rf'(?<=") +(?={re.escape(separator)}|[\r\n]|$)')
        lines = [padding.sub("", line) for line in self._pending[start : start + height]]
        try:
            list(parse(lines, separator, strict=True))
        except csv.Error:
            raise InputError(
                f"{self._source.where(self._done + 1 + start)}: a quote opens and is not closed. "
                'If the file is not cut short, close the quote, and write a quote in a cell as "".'
            ) from None

    def _blocks(self) -> Iterator[list[str]]:
        """The lines in blocks, and last an empty line, which only an open quote would swallow."""
        while not self._ended:
            text = self._read()
            self._ended = not text
            lines = io.StringIO(text, newline="").readlines() or ["\n"]
            self.characters += len(text)
            self._pending += lines
            if not text.isascii():
                self._check_decoded(text, len(lines))
            yield lines

    def _read(self) -> str:
        try:
            text = self._text.read(_BLOCK_CHARACTERS)
            rest = self._text.readline(limits.LINE_CHARACTERS)
        except UnicodeError:
            raise self._undecodable(f"{self._source.name} is cut short or") from None
        if len(rest) == limits.LINE_CHARACTERS:
            line = self._done + len(self._pending) + _height([text])
            raise InputError(
                f"{self._source.where(line)} is longer than the limit of "
                f"{limits.LINE_CHARACTERS:,} characters."
            )
        return text + rest if self.characters else (text + rest).lstrip("\ufeff")

    def _check_decoded(self, text: str, n_lines: int) -> None:
        if found := _UNDECODED.search(text):
            line = self._done + len(self._pending) - n_lines + _height([text[: found.start()]])
            raise self._undecodable(self._source.where(line))

    def _undecodable(self, subject: str) -> InputError:
        return InputError(
            f"{subject} is not {self._source.encoding} text. Name the file's encoding with "
            "--encoding, or save it again as UTF-8."
        )


def _height(row: list[str]) -> int:
    """The number of lines that a row takes up."""
    return 1 + len(_LINE_END.findall(",".join(row)))


@dataclass(frozen=True)
class _Layout:
    """Which cells of a row are columns."""

    source: Source
    header: list[str]
    names: dict[int, str]
    usual_width: int  # of the first rows, which may end in a separator that the header lacks

    def table(self, steps: Sequence[tuple[pa.Array, NDArray[np.int64]]]) -> Table:
        """Rows of cells as columns, without the empty rows. A row of another shape is refused."""
        rows = pa.concat_arrays([rows for rows, _ in steps])
        lines = np.concatenate([lines for _, lines in steps])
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
        firsts = pc.utf8_trim(rows.values.take(starts[kept]), BLANK)
        doubtful = flags(pc.is_in(firsts, pa.array(["", self.header[0].strip()])))
        doubtful = np.flatnonzero(kept)[doubtful]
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
