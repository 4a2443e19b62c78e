"""The rows of delimited text, each with the line that it starts on."""

import csv
import io
import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
from numpy.typing import NDArray

from nearkin.core.errors import InputError
from nearkin.core.threads import spans, thread_count
from nearkin.io.csv.formulas import may_be_guarded, unguarded, unguarded_rows
from nearkin.io.source import CELL_CHARACTERS, LINE_CHARACTERS
from nearkin.table.table import Source, matches
from nearkin.table.text_bytes import text_bytes

_UNDECODED = re.compile("[\ud800-\udfff]")
_PIECE = 2**18  # bytes. Arrow refuses a line of more than two, so no cell passes the limit.
_CSV_SETTINGS = threading.Lock()


def split_lines(text: str) -> list[str]:
    """The lines with their ends. `str.splitlines` would also cut at form feeds and the like."""
    return io.StringIO(text, newline="").readlines()


@contextmanager
def long_cells() -> Iterator[None]:
    """Raise the csv module's limit on cells, which is the whole process's, and put it back."""
    with _CSV_SETTINGS:
        found = csv.field_size_limit(CELL_CHARACTERS)
        try:
            yield
        finally:
            csv.field_size_limit(found)


def row_reader(lines: Iterable[str], separator: str, strict: bool = False) -> Any:
    """The rows of delimited text. A quote may follow the space after a separator."""
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


class Records:
    """A reader of a file's text, which splits it into rows once the separator is known."""

    def __init__(self, stream: TextIO, source: Source) -> None:
        self._stream, self._source = stream, source
        self._done = 0  # lines in the rows returned so far
        self._unread = io.StringIO(newline="")

    def unread(self, text: str) -> None:
        """Put back what `read` gave."""
        self._unread = io.StringIO(text + self._unread.read(), newline="")

    def read(self, characters: int, lines_held: int = 0) -> str:
        """That many characters and the rest of their line."""
        if text := self._unread.read(characters) + self._unread.readline():
            return text
        try:
            # In pieces, which reuse their memory. One long read waits for fresh pages three times.
            pieces = [self._stream.read(at.stop - at.start) for at in spans(characters, 2**16)]
            text = "".join([*pieces, rest := self._stream.readline(LINE_CHARACTERS)])
        except UnicodeError:
            raise self._undecodable(f"{self._source.name} is cut short or") from None

        def place(at: int) -> str:
            return self._source.where(self._done + lines_held + len(split_lines(text[: at + 1])))

        if len(rest) == LINE_CHARACTERS:
            most = f"{LINE_CHARACTERS:,} characters"
            raise InputError(f"{place(len(text))} is longer than the limit of {most}.")
        if not text.isascii() and (found := _UNDECODED.search(text)):
            raise self._undecodable(place(found.start()))
        if not self._done + lines_held and re.match(r"[^\r\n]*\0", text):
            raise self._undecodable(str(self._source.name))
        return text

    def advance(self, count: int) -> NDArray[np.int64]:
        """The numbers of the next `count` lines, which then are done."""
        self._done += count
        return np.arange(self._done - count, self._done) + 1

    def parse(self, lines: list[str]) -> tuple[list[list[str]], NDArray[np.int64]]:
        """The rows that start in the next `lines`. The last may need more, which are added."""
        given, rows, ends = len(lines), [], [0]
        reader = row_reader(self._continued(lines), str(self._source.separator))
        try:
            with long_cells():
                while ends[-1] < given:
                    rows.append(next(reader))
                    ends.append(reader.line_num)
        except csv.Error:
            raise InputError(
                f"{self._source.where(self._done + 1 + ends[-1])}: a cell is longer than the limit "
                f"of {CELL_CHARACTERS:,} characters. Is a quote left open?"
            ) from None
        starts = self.advance(ends[-1])[ends[:-1]]
        for row in np.flatnonzero(np.diff(ends) > 1):
            self._check_quotes(lines[ends[row] : ends[row + 1]], starts[row])
        return unguarded_rows(rows) if may_be_guarded("".join(lines)) else rows, starts

    def _continued(self, lines: list[str]) -> Iterator[str]:
        """`lines`, the file's further lines, and an empty one that only an open quote swallows."""
        yield from lines
        while line := self.read(0, len(lines)):
            lines.append(line)
            yield line
        yield "\n"

    def _check_quotes(self, lines: list[str], start: int) -> None:
        """Refuse a row of several lines that a stray quote ran together."""
        separator = str(self._source.separator)
        blanks = " " if separator == "\t" else " \t"
        padding = re.compile(rf'(?<=")[{blanks}]+(?={re.escape(separator)}|[\r\n]|$)')
        try:
            with long_cells():
                list(row_reader([padding.sub("", line) for line in lines], separator, strict=True))
        except csv.Error:
            raise InputError(
                f"{self._source.where(start)}: a quote opens and is not closed. If the file is not "
                'cut short, close the quote, and write a quote inside a cell as "".'
            ) from None

    def _undecodable(self, subject: str) -> InputError:
        fix = "Name the file's encoding, or save it again as UTF-8"
        return InputError(f"{subject} is not {self._source.encoding} text. {fix}.", "encoding")


def parse_plain(text: str, separator: str, width: int) -> pa.Table | None:
    """The cells of whole lines, if each line is `width` cells that all parsers read alike."""
    if separator == " " or not separator.isascii():
        return None
    whole, is_quoted = pa.array([text], pa.large_string()), '"' in text
    if is_quoted:
        mark = rf"\x{{{ord(separator):x}}}"
        cell = rf'(?:"(?:[^"\r\n]|"")*"|[^ "\r\n{mark}][^"\r\n{mark}]*|)'
        if not matches(whole, rf"{cell}(?:[\r\n{mark}]{cell})*")[0]:
            return None
    names = list(map(str, range(width)))
    types = dict.fromkeys(names, pa.large_string())
    threaded = len(text) > 2 * _PIECE and thread_count() > 1
    try:
        grid = arrow_csv.read_csv(
            pa.BufferReader(whole.buffers()[2]),
            arrow_csv.ReadOptions(column_names=names, use_threads=threaded, block_size=_PIECE),
            arrow_csv.ParseOptions(
                delimiter=separator, quote_char=is_quoted and '"', ignore_empty_lines=False
            ),
            arrow_csv.ConvertOptions(check_utf8=False, column_types=types),  # Python decoded it
        )
    except pa.ArrowInvalid:
        return None
    columns = grid.columns
    if not is_quoted and " " in text and _has_leading_space(text_bytes(whole), separator):
        columns = [pc.ascii_ltrim(cells, " ") for cells in columns]
    if may_be_guarded(text):
        columns = [unguarded(cells.combine_chunks()) for cells in columns]
    return pa.table(columns, names=names)


def _has_leading_space(text: NDArray[np.uint8], separator: str) -> bool:
    """Whether any cell of some lines starts with a space."""
    # Two bytes at a time, from an even place and from an odd one.
    pairs = [text[at : at + (len(text) - at) // 2 * 2].view("<u2") for at in (0, 1)]
    signs = np.frombuffer(f"{separator} \r \n ".encode(), "<u2")
    return text[0] == ord(" ") or any((own == sign).any() for own in pairs for sign in signs)
