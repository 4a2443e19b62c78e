"""Finding the header among a file's first rows, below any title or export notes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from nearkin.core.display import counted
from nearkin.core.errors import InputError
from nearkin.table import limits
from nearkin.table.names import refuse_repeats, squeeze
from nearkin.table.parse.gaps import is_gap_word
from nearkin.table.source import Source
from nearkin.table.text import listed

Row = Sequence[str]
SAMPLE_ROWS = 200

BLANK = "\0 \t\r\n\x1a\u00a0\ufeff"
_VALUE = re.compile(r"[-+($€£ ]*\d[\d.,:/ -]*[%$€£)]?")
_YEAR = re.compile(r"(?:19|20)\d\d")
_LONGEST_NAME = 1000


def is_blank(row: Row) -> bool:
    """Whether a row has nothing in any cell."""
    return not "".join(row).strip(BLANK)


def usual(counts: Sequence[int]) -> int:
    """The count that accounts for the most cells, the larger one if two do."""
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


def find_header(rows: Sequence[Row], expected: Sequence[str]) -> int:
    """The position of the header in `rows`, which are not all blank."""
    filled = {at: _filled(row) for at, row in enumerate(rows) if not is_blank(row)}
    width = usual(list(filled.values()))
    widest = _first_full_row(rows, filled, width)
    held = {at: names_held(rows[at], expected) for at in filled}
    most = max(held.values())
    holders = [at for at in filled if held[at] == most > 0]
    holders = [at for at in holders[:20] if at <= widest or not _is_data(rows[at], rows[at + 1 :])]
    # A note such as "Target:,species" holds the name too, but does not span the table.
    return next((at for at in holders if filled[at] >= width), holders[0] if holders else widest)


def _heads_values(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row is all names, one of them over a column of numbers or dates."""
    if (
        not below
        or _count_values(row)
        or any(map(is_gap_word, filter(None, row)))
        or _is_data(row, below)
    ):
        return False
    return any(_count_values(cells) * 2 > len(cells) for cells in zip(*below[:20], strict=False))


def _is_data(row: Row, others: Sequence[Row]) -> bool:
    """Whether a row has figures, or cells that recur in their column, as no header does."""
    recurs = any(other != row and any(map(_same_cell, row, other)) for other in others[:20])
    return recurs or _count_values(row) * 4 > len(row)


def _same_cell(one: str, other: str) -> bool:
    return one == other != ""


def _first_full_row(rows: Sequence[Row], filled: dict[int, int], width: int) -> int:
    order = list(filled)
    first = next(at for at in order if filled[at] + (not rows[at][0].strip()) >= width)
    place = order.index(first)
    if place and _is_short_header(rows[order[place - 1]], rows[first], width):
        return order[place - 1]
    # Notes as wide as the table hold a figure or end at an empty row, and the header follows it.
    for before, at in pairwise(order[place:12]):
        set_apart = at > before + 1 or (before == first and _count_values(rows[first]))
        if not set_apart or filled[at] < width or _is_data(rows[at], rows[first:at]):
            continue
        if _heads_values(rows[at], [rows[later] for later in order if later > at]):
            return at
    return first


def name_columns(header: Row, below: Sequence[Row], source: Source) -> dict[int, str]:
    """The name at each position that holds a column. One with no name and no cells is none."""
    names = {}
    _check_width(len(header), source)
    for position, cell in enumerate(header):
        if name := cell.strip(BLANK):
            names[position] = unicodedata.normalize("NFC", name)
        elif any(not is_blank(row[position : position + 1]) for row in below):
            names[position] = f"Unnamed: {position}"
    check_names(list(names.values()), source)
    return names


def check_names(names: Sequence[str], source: Source) -> None:
    """Refuse too many columns or a repeated name, and remark on names that look like data."""
    _check_width(len(names), source)
    numbered = list(names[:2]) in (["0", "1"], ["1", "2"])
    if not numbered and is_values([name for name in names if not _YEAR.fullmatch(name)]):
        doubt = f"The first row of {source.name} looks like data ({listed(names, 3)})"
        if len(set(names)) < len(names):
            raise InputError(f"{doubt}. Add a row of column names above it.")
        source.note(f"{doubt}, but was taken as the column names.")
    refuse_repeats(names, str(source.name))


def note_title(rows_above: Sequence[Row], header_place: int, source: Source) -> None:
    """Tell the user of anything that was passed over above the header."""
    if skipped := sum(not is_blank(row) for row in rows_above):
        source.note(
            f"{source.where(header_place)} is the header; "
            f"skipped {counted(skipped, source.row_word)} of text above it."
        )


def _check_width(width: int, source: Source) -> None:
    if width > limits.COLUMNS:
        raise InputError(f"{source.name} has {width:,} columns; the limit is {limits.COLUMNS:,}.")


def _filled(row: Row) -> int:
    return len(row) - [cell.strip(BLANK) for cell in row].count("")


def _count_values(row: Row) -> int:
    return sum(1 for cell in row if len(cell) < 40 and _VALUE.fullmatch(cell.strip()))


def _is_short_header(row: Row, following: Row, width: int) -> bool:
    """Whether `row` is a header that lacks some names, which would make `following` data."""
    wordy = not _count_values(row) and _count_values(following) > 0
    return wordy and _filled(row) * 2 >= width
