"""Finding the header among a file's first rows, below any title or export notes."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice, pairwise

from nearkin.table.names import squeeze
from nearkin.table.parse.gaps import is_gap_word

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
