"""Find the table in a text file or a sheet: its header, its rows of data, and any last totals.

Exports often have titles and notes above the header, units below it, and comments or repeated
headers among the data. All of these are recognised by heuristics, and each kind that is skipped
gets a warning. `FileLayout` and `without_totals` are the entry points.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import islice, pairwise

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nearkin.core.display import counted
from nearkin.core.errors import InputError
from nearkin.io.source import FileSource
from nearkin.table.names import refuse_repeats, squeeze
from nearkin.table.parse.gaps import is_gap_word, is_value_gap, value_gaps
from nearkin.table.parse.notation import parse
from nearkin.table.parse.numbers import NUMBERS, looks_numeric
from nearkin.table.table import COLUMNS, Column, Table, matches
from nearkin.table.text import fold, listed, quoted

_UNIT = re.compile(r"\D{1,14}[23]?\)?")
_MOSTLY = 0.9  # of the cells of a column of numbers or dates
_ROWS_A_LEVEL = 5  # on average, in a column of categories
_COMMENT_SIGN = re.compile(r"#+(?: +(?! |of )|$)")  # "# of rooms" is a name

Row = Sequence[str]
SAMPLE_ROWS = 200

BLANK = "\0 \t\r\n\x1a\u00a0\ufeff"
_VALUE = re.compile(r"[-+($€£ ]*\d[\d.,:/ -]*[%$€£)]?")
_YEAR = re.compile(r"(?:19|20)\d\d")
_LONGEST_NAME = 1000

# The labels of a last row of totals.
SUM = r"(?i:(?:grand )?totals?|sum|summe|gesamt|totale|totaal):? *"
LABEL = rf"{SUM}|(?i:average|mean):? *"


class FileLayout:
    """A file's header, found among its first `rows`, and a test for the data from `start` on."""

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
            problem = f"The first row of {source.name} looks like data ({listed(self.header, 3)})"
            if len(set(filled := list(filter(None, self.header)))) < len(filled):
                raise InputError(f"{problem}. Add a row of column names above it.", "header")
            source.note(f"{problem}, but was taken as the column names.", "header")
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
        """Why a row is not data, as the rest of a sentence about its place; None if it is data."""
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
    """The columns' names by position. A position with no name and no cells is left out."""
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


def is_blank(row: Row) -> bool:
    """Whether a row has nothing in any cell."""
    return not "".join(row).strip(BLANK)


def usual(counts: Sequence[int]) -> int:
    """The commonest length of row, weighted by its cells. The larger wins a tie."""
    return max(Counter(counts).items(), key=lambda pair: (pair[0] * pair[1], pair[0]))[0]


def names_held(row: Row, expected: Sequence[str]) -> int:
    """How many of the expected names are whole cells of a row."""
    if not expected or is_values(row):
        return len(set(expected).intersection(row))
    cells = {squeeze(cell) for cell in row if len(cell) <= _LONGEST_NAME}
    return sum(squeeze(name) in cells for name in expected)


def is_values(row: Row) -> bool:
    """Whether most filled cells of a row are numbers or dates."""
    cells = [cell for cell in row[:50] if cell]
    return _count_values(cells) * 2 > len(cells)


def looks_like_data(header: Row, below: Sequence[Row]) -> bool:
    """Whether most names are figures, other than years or positions, or recur in their column."""
    names = {at: name for at, name in enumerate(header[:50]) if name and not _YEAR.fullmatch(name)}
    cells = {cell for row in below if row != header for cell in enumerate(row[:50])}
    alike = sum((at, name) in cells or is_values([name]) for at, name in names.items())
    return alike * 2 > len(names) and list(header[:2]) not in (["0", "1"], ["1", "2"])


def find_header(rows: Sequence[Row], expected: Sequence[str]) -> int:
    """The position of the header in `rows`, which are not all blank."""
    filled = dict(islice(((at, n) for at, n in enumerate(map(_filled, rows)) if n), SAMPLE_ROWS))
    width = usual(list(filled.values()))
    widest = _first_full_row(rows, filled, width)
    held = {at: names_held(rows[at], expected) for at in filled}
    most = max(held.values())
    holders = [at for at in filled if held[at] == most > 0]
    holders = [
        at for at in holders[:20] if at <= widest or not is_data(rows[at], rows[at + 1 : at + 21])
    ]
    # A note such as "Target:,species" holds the name too, but does not span the table.
    return next((at for at in holders if filled[at] >= width), holders[0] if holders else widest)


def heads_values(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row is all names, one of them over a column of numbers or dates."""
    if _count_values(row) or any(map(is_gap_word, filter(None, row))) or is_data(row, below):
        return False
    return any(_count_values(cells) * 2 > len(cells) for cells in zip(*below[:20], strict=False))


def is_data(row: Row, others: Sequence[Row]) -> bool:
    """Whether a row has figures, or cells that recur in their column, as no header does."""
    pairs = (zip(row, other, strict=False) for other in others[:20] if other != row)
    recurs = any(own == other != "" for pair in pairs for own, other in pair)
    return recurs or _count_values(row) * 4 > len(row)


def _first_full_row(rows: Sequence[Row], filled: dict[int, int], width: int) -> int:
    order = list(filled)
    first = next(at for at in order if filled[at] + (not rows[at][0].strip()) >= width)
    place = order.index(first)
    above = order[max(0, place - 1)]
    if filled[above] * 2 >= width and _count_values(rows[first]) and not _count_values(rows[above]):
        return above  # words over figures: a header that lacks some names
    # Notes as wide as the table hold a figure, end at an empty row, or start with "#".
    for before, at in pairwise(order[place:12]):
        set_apart = at > before + 1 or (before == first and _count_values(rows[first]))
        set_apart = set_apart or rows[before][0].startswith("#")
        if not set_apart or filled[at] < width or is_data(rows[at], rows[first:at]):
            continue
        if heads_values(rows[at], [rows[later] for later in order if later > at]):
            return at
    return first


def _filled(row: Row) -> int:
    return len(row) - [cell.strip(BLANK) for cell in row].count("")


def _count_values(row: Row) -> int:
    return sum(1 for cell in row if len(cell) < 40 and _VALUE.fullmatch(cell.strip()))


def starts_like_totals(row: Row) -> bool:
    """Whether the first filled cell of a row starts as totals do: `Total`, or `Sum of all`."""
    first = next(filter(None, map(str.strip, row)), "")
    return bool(re.match(rf"(?:{LABEL})(?!\w)", first))


def without_totals(table: Table, source: FileSource) -> Table:
    """Move a last row of totals to the source; under `every_row`, only if that is sure."""
    if source.totals is not None or len(table) < 3 or len(table.columns) < 2:
        return table
    filled = [column for column in table.columns if column.cells[-1].as_py() not in (None, "")]
    label = filled[0].cells[-1].as_py() if filled else None
    if not re.fullmatch(LABEL, str(label)) or matches(filled[0].cells, LABEL).sum() > 1:
        return table
    verdicts = [verdict for verdict in map(_sums_up, filled[1:]) if verdict is not None]
    is_sum, adds_up = re.fullmatch(SUM, str(label)), sum(verdicts) * 2 > len(verdicts)
    sure = (is_sum and adds_up) or is_values(filled[0].cells[-50:-1].drop_null().to_pylist())
    likely = adds_up or (is_sum and len(filled) < len(table.columns))
    if sure or (likely and not source.options.every_row):
        set_aside(table.take([-1]), source)
        return table.take(slice(-1))
    where = table.where(len(table) - 1)
    source.note(f"{where} looks like totals, but was read as data. If it is, delete it.")
    return table


def set_aside(totals: Table, source: FileSource) -> None:
    """Keep a row of totals for output that lines up with the file, and say so."""
    source.note(f"{totals.where(0)} holds totals, so it was not read as data.")
    source.totals = totals


def _sums_up(column: Column) -> bool | None:
    """Whether the last cell is the sum or the mean of the others; None if that tells nothing."""
    try:
        values = parse(column, NUMBERS).values
    except InputError:
        return None
    above = values[:-1][np.isfinite(values[:-1])]
    if np.isnan(values[-1]) or not len(above) or (above == values[-1]).all():
        return None
    return bool(np.isclose([above.sum(), above.mean()], values[-1], rtol=2e-3).any())
