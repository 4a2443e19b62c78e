"""The rows of delimited text, each with the line that it starts on."""

import csv
import io
import re
from collections.abc import Iterator
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
from numpy.typing import NDArray

from nearkin.core.errors import InputError
from nearkin.io.csv.dialect import parse
from nearkin.io.csv.layout import Block, Layout
from nearkin.table import limits
from nearkin.table.column import matches
from nearkin.table.source import Source

_BLOCK_CHARACTERS = 2**18
_MOST_HEAD_LINES = 10_000
_LINE_END = re.compile(r"\r\n?|\n")
_UNDECODED = re.compile("[\ud800-\udfff]")


class Records:
    """Reads a file's first lines, and then, once the source has its separator, its rows."""

    def __init__(self, text: TextIO, source: Source) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), limits.CELL_CHARACTERS))
        self._source = source
        self._text = text
        self._done = 0  # lines in the rows returned so far
        self.characters = 0

    def head(self, count: int, characters: int) -> list[str]:
        """The first lines, up to `count` that are not empty, or about that many characters."""
        lines: list[str] = []
        while count and self.characters < characters and len(lines) < _MOST_HEAD_LINES:
            if not (line := self._read(0, len(lines))):
                break
            lines.append(line if lines else line.lstrip("\ufeff"))
            count -= bool(line.strip())
        if lines and "\0" in lines[0]:
            raise self._undecodable(str(self._source.name))
        return lines

    def blocks(self, layout: Layout) -> Iterator[Block]:
        """The rest of the file. Arrow parses the blocks in which every line is a plain row."""
        while text := self._read(_BLOCK_CHARACTERS):
            grid = _parse_plain(text, str(self._source.separator), layout.usual_width)
            if grid is None or (columns := layout.plain(grid)) is None:
                yield layout.block(*self.parse(io.StringIO(text, newline="").readlines()))
            else:
                first, self._done = self._done + 1, self._done + len(grid)
                yield columns, np.arange(first, self._done + 1)

    def parse(self, lines: list[str]) -> tuple[list[list[str]], NDArray[np.int64]]:
        """The rows that start in the next `lines`. The last may need more, which are added."""
        given, rows, ends = len(lines), [], [0]
        reader = parse(self._continued(lines), str(self._source.separator))
        try:
            while ends[-1] < given:
                rows.append(next(reader))
                ends.append(reader.line_num)
        except csv.Error:
            raise InputError(
                f"{self._source.where(self._done + 1 + ends[-1])}: a cell is longer than the limit "
                f"of {limits.CELL_CHARACTERS:,} characters. Is a quote left open?"
            ) from None
        starts = self._done + 1 + np.array(ends[:-1], np.int64)
        for row in np.flatnonzero(np.diff(ends) > 1):
            self._check_quotes(lines[ends[row] : ends[row + 1]], starts[row])
        self._done += ends[-1]
        return rows, starts

    def _continued(self, lines: list[str]) -> Iterator[str]:
        """`lines`, the file's further lines, and an empty one that only an open quote swallows."""
        yield from lines
        while line := self._read(0, len(lines)):
            lines.append(line)
            yield line
        yield "\n"

    def _check_quotes(self, lines: list[str], start: int) -> None:
        """Refuse a row of several lines that a stray quote ran together."""
        separator = str(self._source.separator)
        padding = re.compile(rf'(?<=") +(?={re.escape(separator)}|[\r\n]|$)')
        try:
            list(parse([padding.sub("", line) for line in lines], separator, strict=True))
        except csv.Error:
            raise InputError(
                f"{self._source.where(start)}: a quote opens and is not closed. If the file is not "
                'cut short, close the quote, and write a quote inside a cell as "".'
            ) from None

    def _read(self, characters: int, lines_held: int = 0) -> str:
        """That many characters and the rest of their line."""
        try:
            text = self._text.read(characters)
            rest = self._text.readline(limits.LINE_CHARACTERS)
        except UnicodeError:
            raise self._undecodable(f"{self._source.name} is cut short or") from None

        def place(before: str) -> str:
            return self._source.where(self._done + lines_held + 1 + len(_LINE_END.findall(before)))

        if len(rest) == limits.LINE_CHARACTERS:
            most = f"{limits.LINE_CHARACTERS:,} characters"
            raise InputError(f"{place(text)} is longer than the limit of {most}.")
        text += rest
        if not text.isascii() and (found := _UNDECODED.search(text)):
            raise self._undecodable(place(text[: found.start()]))
        self.characters += len(text)
        return text

    def _undecodable(self, subject: str) -> InputError:
        return InputError(
            f"{subject} is not {self._source.encoding} text. Name the file's encoding with "
            "--encoding, or save it again as UTF-8."
        )


def _parse_plain(text: str, separator: str, width: int) -> pa.Table | None:
    """The cells of whole lines, if each line is `width` cells that all parsers read alike."""
    if len(text) > limits.CELL_CHARACTERS or separator == " " or not separator.isascii():
        return None
    whole = pa.array([text], pa.large_string())
    if '"' in text:
        mark = rf"\x{{{ord(separator):x}}}"
        cell = rf'(?:"(?:[^"\r\n]|"")*"|[^ "\r\n{mark}][^"\r\n{mark}]*|)'
        if not matches(whole, rf"{cell}(?:[\r\n{mark}]{cell})*")[0]:
            return None
    names = list(map(str, range(width)))
    try:
        grid = arrow_csv.read_csv(
            pa.BufferReader(whole.buffers()[2]),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=2**23),
            arrow_csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid:
        return None
    if '"' in text or " " not in text:
        return grid
    return pa.table([pc.ascii_ltrim(cells, " ") for cells in grid.columns], names=names)
