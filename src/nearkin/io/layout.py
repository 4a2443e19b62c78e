"""Which cells of a text file or a sheet are its table: the named columns and the rows of data."""

import re
import unicodedata
from collections.abc import Sequence

import pyarrow as pa

from nearkin.core.display import counted
from nearkin.core.errors import InputError
from nearkin.io import limits
from nearkin.io.header import BLANK, Row, find_header, is_blank, looks_like_data
from nearkin.io.source import FileSource
from nearkin.table.names import refuse_repeats
from nearkin.table.parse.gaps import value_gaps
from nearkin.table.parse.numbers import looks_numeric
from nearkin.table.text import listed

_UNIT = re.compile(r"\D{1,14}[23]?\)?")


class Layout:
    """The header among a file's first `rows`, and what it says of the rows from `start` on."""

    def __init__(self, rows: Sequence[Row], places: Sequence[int], source: FileSource) -> None:
        if all(map(is_blank, rows)):
            raise InputError(f"{source.name} is empty. It needs column names, then the data.")
        at = find_header(rows, source.expected)
        if skipped := sum(not is_blank(row) for row in rows[:at]):
            source.note(
                f"{source.where(places[at])} is the header; "
                f"skipped {counted(skipped, source.row_word)} of text above it."
            )
        self.source, self.header, self.start = source, rows[at], at + 1
        self.names = _names(self.header, rows[self.start :])  # by position
        check_names(list(self.names.values()), source)
        if len(self.names) > 1 and _are_units(rows[at + 1 : at + 51]):
            source.note(f"{source.where(places[at + 1])} holds units or dashes; skipped it.")
            self.start += 1

    def is_data(self, row: Row) -> bool:
        """All but empty rows, and the header again where files were joined end to end."""
        if len(self.header) == 1:
            return row == [""] or not is_blank(row)  # a quoted gap is a row
        if not row or ((first := row[0].strip(BLANK)) == "" and is_blank(row)):
            if len(row) > 1 and not self.source.options.every_row:
                self.source.note(f"Skipped the rows of {self.source.name} with every cell empty.")
            return len(row) > 1 and self.source.options.every_row
        if first == self.header[0].strip(BLANK) and row[1:] == self.header[1:]:
            self.source.note(f"Skipped the rows of {self.source.name} that repeat its header.")
            return False
        return True


def check_names(names: Sequence[str], source: FileSource) -> None:
    """Refuse no columns, too many or a repeated name, and remark on names that look like data."""
    if not 0 < len(names) <= limits.COLUMNS:
        limit = f"; the limit is {limits.COLUMNS:,}" if names else ""
        raise InputError(f"{source.name} has {len(names):,} columns{limit}.")
    if looks_like_data(names):
        doubt = f"The first row of {source.name} looks like data ({listed(names, 3)})"
        if len(set(names)) < len(names):
            raise InputError(f"{doubt}. Add a row of column names above it.")
        source.note(f"{doubt}, but was taken as the column names.")
    refuse_repeats(names, str(source.name))


def _names(header: Row, below: Sequence[Row]) -> dict[int, str]:
    """A position with no name and no cells holds no column."""
    names = {}
    for position, cell in enumerate(header):
        if name := cell.strip(BLANK):
            names[position] = unicodedata.normalize("NFC", name)
        elif any(not is_blank(row[position : position + 1]) for row in below):
            names[position] = f"Unnamed: {position}"
    return names


def _are_units(rows: Sequence[Row]) -> bool:
    """Whether the first row has only dashes, or short words over columns of numbers."""
    units = dashes = 0
    for column in zip(*(row for row in rows if not is_blank(row)), strict=False):
        first, *below = cells = [cell.strip(BLANK) for cell in column]
        gaps = value_gaps(pa.array(cells))
        if first and not first.strip("-"):
            dashes += first not in below
        elif not gaps[0]:
            values = pa.array(cells).filter(~gaps)[1:]
            if not (_UNIT.fullmatch(first) and len(values) > 1 and looks_numeric(values).all()):
                return False
            units += 1
    return len(rows) > 2 and not is_blank(rows[0]) and (units > 0 or dashes > 1)
