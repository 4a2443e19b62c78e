"""Which cells of a text file or a sheet are its table: the named columns and the rows of data."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nearkin.core.display import counted
from nearkin.core.errors import InputError
from nearkin.io.header import BLANK, Row, find_header, is_blank, is_values, looks_like_data, usual
from nearkin.io.source import FileSource
from nearkin.io.totals import LABEL
from nearkin.table.limits import COLUMNS
from nearkin.table.names import refuse_repeats
from nearkin.table.parse.gaps import is_gap_word, is_value_gap, value_gaps
from nearkin.table.parse.numbers import looks_numeric
from nearkin.table.text import fold, listed, quoted

_UNIT = re.compile(r"\D{1,14}[23]?\)?")
_MOSTLY = 0.9  # of the cells of a column of numbers or dates
_ROWS_A_LEVEL = 5  # on average, in a column of categories
_COMMENT_SIGN = re.compile(r"#+(?: +(?! |of )|$)")  # "# of rooms" is a name


class FileLayout:
    """The header among a file's first `rows`, and what it says of the rows from `start` on."""

    def __init__(self, rows: Sequence[Row], places: Sequence[int], source: FileSource) -> None:
        if all(map(is_blank, rows)):
            raise InputError(f"{source.name} is empty. It needs column names, then the data.")
        self.source, self.start = source, 0
        if source.options.header:
            self._take_header(rows, places)
        else:
            self.header: Row = [f"x{n}" for n in range(usual([len(row) for row in rows if row]))]
        self.names = _names(self.header, rows[self.start :], source)  # by position
        check_names(list(self.names.values()), source)
        firsts = {row[0].strip(BLANK) for row in rows[self.start :] if len(row) >= len(self.header)}
        self._firsts = {cell for cell in firsts if cell[:1] != "#" and not is_gap_word(cell)}
        self._starts_with_values = is_values(sorted(self._firsts))
        self._noted: set[str] = set()

    def _take_header(self, rows: Sequence[Row], places: Sequence[int]) -> None:
        source, at = self.source, find_header(rows, self.source.expected)
        self.header, self.start, below = rows[at], at + 1, rows[at + 1 : at + 51]
        if above := sum(not is_blank(row) for row in rows[:at]):
            skipped = f"skipped {counted(above, source.row_word)} of text above it"
            source.note(f"{source.where(places[at])} is the header; {skipped}.")
        if looks_like_data(self.header, below):
            doubt = f"The first row of {source.name} looks like data ({listed(self.header, 3)})"
            if len(set(filled := list(filter(None, self.header)))) < len(filled):
                raise InputError(f"{doubt}. Add a row of column names above it.", "header")
            source.note(f"{doubt}, but was taken as the column names.", "header")
        while len(self.header) > 1 and (sort := _more_header(self.header, below)):
            shown = listed(list(filter(None, below[0])), 3)
            source.note(f"{source.where(places[self.start])} holds {sort} ({shown}); skipped it.")
            self.start, below = self.start + 1, below[1:]

    def is_data(self, row: Row, place: int) -> bool:
        """Whether a row below the header belongs to the table. Each sort of other row is noted."""
        if len(row) < 2 and is_blank(row):
            return len(self.header) == 1 and row == [""]  # a quoted gap is a row
        if (sort := self.sort_of(row)) and sort not in self._noted:
            self._noted.add(sort)
            shown = "" if is_blank(row) else f" ({quoted(row[0])})"
            self.source.note(f"{self.source.where(place)} {sort}{shown}; skipped all such rows.")
        return not sort

    def sort_of(self, row: Row) -> str | None:
        """What a row is, in words that go on from its place; None for data."""
        first, wide = row[0].strip(BLANK), len(self.header)
        if first[:1] == "#" and not is_gap_word(first):
            rest = first.lstrip("#")
            fits = rest in self._firsts or (self._starts_with_values and is_values([rest]))
            if len(row) < wide or (self._firsts and (fits or _COMMENT_SIGN.match(first))):
                return "is a comment"
        if wide > 1 and first == self.header[0].strip(BLANK) and row[1:] == self.header[1:]:
            return "repeats the header"
        if wide == 1 or not is_blank(row[1:]):
            return None
        every_row = self.source.options.every_row
        if not first:
            return None if every_row else "has every cell empty"
        if every_row and len(row) >= wide and re.fullmatch(LABEL, first):
            return None  # left for the check on totals
        # With its separators, a lone word may be a row of gaps, unless its column holds values.
        wordy = (first == "```" or any(map(str.isalpha, first))) and not is_gap_word(first)
        run_together = len(re.split(r"[\t;|,]", first)) >= wide or is_values(first.split())
        apart = self._starts_with_values if len(row) > 1 or wide == 2 else first not in self._firsts
        return "is a title" if wordy and apart and not run_together else None


def check_names(names: Sequence[str], source: FileSource) -> None:
    """Refuse no columns, too many, or a repeated name."""
    if not 0 < len(names) <= COLUMNS:
        limit = f"; the limit is {COLUMNS:,}" if names else ""
        raise InputError(f"{source.name} has {len(names):,} columns{limit}.")
    refuse_repeats(names, str(source.name))


def _names(header: Row, below: Sequence[Row], source: FileSource) -> dict[int, str]:
    """A position with no name and no cells holds no column."""
    cells, names = [cell.strip(BLANK) for cell in header], {}
    sign = _COMMENT_SIGN.match(cells[0])
    if sign and cells[0] not in source.expected and sum(cell[:1] == "#" for cell in cells) == 1:
        cells[0] = cells[0][sign.end() :] or cells[0]
    for position, name in enumerate(cells):
        if name or any(not is_blank(row[position : position + 1]) for row in below):
            names[position] = unicodedata.normalize("NFC", name) or f"Unnamed: {position}"
    return names


def _more_header(header: Row, below: Sequence[Row]) -> str | None:
    """What the first of the rows below the header holds, if it belongs to the header."""
    if _are_units(below):
        return "units or dashes"
    return "the column names in other words" if _are_names(header, below) else None


def _are_names(header: Row, rows: Sequence[Row]) -> bool:
    """Whether the first row names the columns again, as in another language.

    A row of data may have a stray word among numbers, so a second column has to agree.
    """
    below = [row for row in rows[1:] if len(row) >= len(header) and not is_blank(row)]
    names = [cell.strip(BLANK) for cell in rows[0]] if below else []
    filled = list(filter(None, names))
    if not filled or len(set(filled)) < len(filled) or any(map(is_value_gap, filled)):
        return False
    if _are_values(filled).any():
        return False
    over_values = other_signs = 0
    for own, name, *column in zip(header, names, *below, strict=False):
        cells = [cell for cell in (cell.strip(BLANK) for cell in column) if not is_value_gap(cell)]
        if name in cells:
            return False
        if not (name and cells):
            continue
        if _are_values(cells).mean() >= _MOSTLY:
            over_values += not re.search(r"\b\d", name)  # `<5` and `about 5` are data
        else:
            is_no_level = len(cells) >= _ROWS_A_LEVEL * len(set(cells))
            other_signs += is_no_level or fold(name) == fold(own)
    return over_values > 0 and over_values + other_signs > 1


def _are_values(cells: list[str]) -> NDArray[np.bool_]:
    """Which cells are numbers or dates."""
    return looks_numeric(pa.array(cells)) | np.array([is_values([cell]) for cell in cells])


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
