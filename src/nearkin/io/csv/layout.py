"""Which cells of a text file's rows are its columns, and which rows do not fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearkin.core.display import counted
from nearkin.core.errors import InputError
from nearkin.io.header import BLANK, is_blank
from nearkin.table.source import Source
from nearkin.table.text import quoted

Block = tuple[pa.Table, NDArray[np.int64]]  # named columns of text, and each row's line


@dataclass(frozen=True)
class Layout:
    """The shape that the header and the first rows promise."""

    source: Source
    header: list[str]
    names: dict[int, str]  # by position; the other positions are empty
    usual_width: int  # of the first rows, which may end in a separator that the header lacks

    @cached_property
    def _needed(self) -> int:
        return max(self.names) + 1

    def block(self, rows: Sequence[list[str]], lines: NDArray[np.int64]) -> Block:
        """Rows as columns, without the empty rows. A row of another shape is refused."""
        kept = [at for at, row in enumerate(rows) if self._is_data(row)]
        rows, lines = [rows[at] for at in kept], lines[kept]
        if {*map(len, rows)} != {len(self.names)} or self._needed > len(self.names):
            self._check_widths(rows, lines)
        columns = list(zip(*rows, strict=False)) or [()] * self._needed
        cells = [pa.array(columns[position], pa.large_string()) for position in self.names]
        return pa.table(cells, names=list(self.names.values())), lines

    def plain(self, grid: pa.Table) -> pa.Table | None:
        """The named columns of rows of the usual width, unless some row needs a closer look."""
        if grid.num_columns < self._needed:
            return None
        unnamed = (grid[at] for at in range(grid.num_columns) if at not in self.names)
        if any(pc.any(pc.not_equal(cells, "")).as_py() for cells in unnamed):
            return None
        suspects = grid  # of being empty or a header: a cell or two clears nearly every row
        for position, name in self.names.items():
            cells = pc.utf8_trim(suspects[position], BLANK)
            doubtful = pc.is_in(cells, pa.array(["", name, self.header[position].strip(BLANK)]))
            if not pc.any(doubtful).as_py():
                return grid.select(list(self.names)).rename_columns(list(self.names.values()))
            suspects = suspects.filter(doubtful)
        return None

    def _is_data(self, row: list[str]) -> bool:
        """All but empty rows, and the header again where files were joined end to end."""
        if len(self.header) == 1:
            return row == [""] or not is_blank(row)  # a quoted gap is a row
        if not row or ((first := row[0].strip(BLANK)) == "" and is_blank(row)):
            return False
        if first == self.header[0].strip(BLANK) and row[1:] == self.header[1:]:
            self.source.note(f"Skipped the rows of {self.source.name} that repeat its header.")
            return False
        return True

    def _check_widths(self, rows: Sequence[list[str]], lines: NDArray[np.int64]) -> None:
        needed, regular = self._needed, (self._needed, len(self.header), self.usual_width)
        unnamed = [position for position in range(needed) if position not in self.names]
        # Where the last column has gaps, a spare empty cell may be one that was pushed along.
        gappy = any(row[needed - 1 : needed] == [""] for row in rows if len(row) in regular)
        for row, line in zip(rows, lines, strict=True):
            if len(row) < needed or (gappy and len(row) not in regular):
                raise self._ragged(line, row)
            if not is_blank([*(row[position] for position in unnamed), *row[needed:]]):
                raise self._ragged(line, row)

    def _ragged(self, line: int, row: list[str]) -> InputError:
        separator, needed = str(self.source.separator), self._needed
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
