"""Guard against CSV injection, in which a spreadsheet runs a cell as a formula, and undo that.

The guard is an apostrophe. A formula that has apostrophes before it already gets one more, so that
taking one off always gives the original cell.
"""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearkin.table.parse.numbers import looks_numeric
from nearkin.table.table import PADDING, flags, matches
from nearkin.table.text_bytes import starts_with_any

# A sign alone, or signs only such as "+/-", is not evaluated.
_FORMULA = r"(?s)^'*\s*(?:=.|[-+@].*[\pL\pN(])"
_LEADS = "'=-+@ \t\n\f\r"  # what that may start with
_NUMERAL = r"^-[0-9]+(?:\.[0-9]+)?(?:e-?[0-9]+)?$"  # most of those, and soon told
_GUARD = re.compile(r"'\s*[-=+@]")
_CONSTANT = r'="(?:[^"]|"")*"'  # as in ="007", by which an export keeps its zeros in a spreadsheet


def guarded(cells: pa.Array) -> tuple[pa.Array, int]:
    """Text cells that no spreadsheet evaluates, and how many had to change for that."""
    if not (risky := _are_formulas(cells)).any():
        return cells, 0
    return pc.if_else(risky, pc.utf8_replace_slice(cells, 0, 0, "'"), cells), int(risky.sum())


def may_be_guarded(text: str) -> bool:
    """Whether `unguarded` could change a cell of this text. Most files need no closer look."""
    # One character is found much sooner than a pattern.
    has_guard = "'" in text and _GUARD.search(text) is not None
    return has_guard or ("=" in text and '="' in text)


def unguarded(cells: pa.Array) -> pa.Array:
    """Text cells without the apostrophe of `guarded`, and `="007"` as `007`."""
    plain = cells
    if (marked := flags(pc.starts_with(cells, "'"))).any():
        plain = pc.if_else(marked & _are_formulas(cells), pc.utf8_slice_codeunits(cells, 1), plain)
    if pc.any(pc.starts_with(cells, '="')).as_py():
        inner = pc.replace_substring(pc.utf8_slice_codeunits(cells, 2, -1), '""', '"')
        plain = pc.if_else(matches(cells, _CONSTANT), inner, plain)
    return plain


def unguarded_rows(rows: list[list[str]]) -> list[list[str]]:
    """`unguarded` for cells that are held as rows."""
    marked = list({cell for row in rows for cell in row if cell.startswith(("'", '="'))})
    if not marked:
        return rows
    plain = dict(zip(marked, unguarded(pa.array(marked)).to_pylist(), strict=True))
    return [[plain.get(cell, cell) for cell in row] for row in rows]


def _are_formulas(cells: pa.Array) -> NDArray[np.bool_]:
    """Which cells are formulas, apart from any apostrophes before them. A signed number is none."""
    found = starts_with_any(cells, _LEADS)
    for pattern, wanted in [(_NUMERAL, False), (_FORMULA, True)]:
        if found.any():
            found[found] = flags(pc.match_substring_regex(cells.filter(found), pattern)) == wanted
    if found.any():
        bare = pc.utf8_ltrim(cells.filter(found), "'")
        found[found] = ~looks_numeric(pc.utf8_trim(bare, PADDING))
    return found
