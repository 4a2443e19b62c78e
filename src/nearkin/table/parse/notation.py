"""Reading a column of text, cell by cell, in the one convention that its cells follow.

Numbers and dates pose the same problem. Most cells have one reading, but `1,250` and `03/04/2024`
have two, one for each convention. A notation reads a single cell both ways, and `parse` picks the
column's convention. Nothing else about a cell's value depends on the other cells.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import takewhile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearkin.table.column import Column, distinct, strings, tally
from nearkin.table.parse.gaps import is_value_gap
from nearkin.table.parse.shapes import Number, common_shapes
from nearkin.table.source import Source
from nearkin.table.text import quoted

BARE, IN_UTC = "{}", "{}+00:00"
# A cell's value under each convention, NaN where it does not fit, and its *form*: what stands
# around the value, as in "${}" or "{}+02:00". The form of a cell that is no value is its text.
Reading = tuple[float, float, str]
Readings = NDArray[np.float64]  # of shape (2, cells)

_EMPTY = pa.array([""], pa.large_string())
_WITNESS_CELLS = 1000


@dataclass(frozen=True)
class Parsed:
    """A column that was read in some notation."""

    values: NDArray[np.float64]  # NaN for a gap or a word
    forms: list[str]
    form_of: NDArray[np.int64]  # each row's position in `forms`
    convention: str = ""  # empty if no cell shows one
    punctuation: str = ""  # which of the point and the comma occur in its values
    plain: bool = False  # whether no cell had to be read on its own

    @classmethod
    def bare(cls, values: NDArray[np.float64], mark: str = "") -> "Parsed":
        """Values with nothing around them."""
        return cls(values, [BARE], np.broadcast_to(0, len(values)), mark, mark, True)

    @cached_property
    def rows(self) -> dict[str, int]:
        """The number of rows in each form."""
        return dict(zip(self.forms, np.bincount(self.form_of, minlength=1).tolist(), strict=False))

    def having(self, forms: Callable[[str], object]) -> NDArray[np.bool_]:
        """Which rows are in one of the chosen forms."""
        return np.array([bool(forms(form)) for form in self.forms])[self.form_of]


@dataclass(frozen=True, eq=False)
class Notation:
    """A way of writing values, with two conventions."""

    noun: str
    setting: str  # the attribute of a source, and the remedy, by which a user states the convention
    conventions: tuple[str, str]
    reader: Callable[[str, Number], Reading | None]  # under the terms of `shapes`
    # The convention that is usual for a column's distinct cells and their two readings, if any.
    custom: Callable[[Source, list[str], Readings, str], str]
    # A whole column in one library call, if it is that plain. It must agree with `read`.
    cast: Callable[[pa.Array], Parsed | None] = lambda cells: None

    def read(self, cell: str) -> Reading | None:
        """The reading of a cell that is a value under either convention."""
        found = self.reader(cell, float)
        return found if found and (found[0] == found[0] or found[1] == found[1]) else None

    def proof(self, reading: Reading) -> str:
        """The convention that a cell fits, if it fits only one."""
        first, second = map(math.isnan, reading[:2])
        return self.conventions[first] if first != second else ""


def parse(
    column: Column, notation: Notation, fitted: str | None = None, punctuation: str = ""
) -> Parsed:
    """Read a column. One that is typed as the notation's values needs no reading.

    `fitted` is the convention of the training column, and `punctuation` what it had. They
    decide a cell with two readings, unless the user states otherwise or a file's column proves it.
    """
    if column.holds != "text" and (column.holds == "date") == (notation.noun == "date"):
        return replace(Parsed.bare(column.floats()), forms=[IN_UTC if column.zone else BARE])
    source, key = column.source, (notation.setting, column.name)
    stated, settled = getattr(source, notation.setting, None), source.settled.get(key, "")
    in_memory = source.name is None
    if parsed := notation.cast(column.trimmed):
        expected = stated or (in_memory and fitted) or settled
        if not expected and fitted in (None, "", parsed.convention):
            expected = parsed.convention and _proven(column.trimmed, notation)
        if parsed.convention in ("", expected):
            source.settled[key] = settled or parsed.convention
            return parsed

    cells, positions = distinct(column.trimmed)
    readings, forms = read_cells(pa.concat_arrays([cells, _EMPTY]), notation)  # one for the nulls
    texts = [*strings(cells), ""]
    fitting = ~np.isnan(readings[:, :-1]) @ tally(positions, len(cells))
    shown = "" if fitting[0] == fitting[1] else notation.conventions[fitting.argmax()]
    convention, doubtful = stated or settled or shown, differ(readings).any()
    if doubtful and not stated:
        convention = _decide(
            column, notation, texts, readings, convention, fitted or "", punctuation
        )
    source.settled[key] = convention
    values = readings[int(convention == notation.conventions[1])]
    if fitted is not None and in_memory and not doubtful:
        values = np.fmax(*readings)  # rows that were put together need not be written alike

    for place in np.flatnonzero(np.isnan(values)).tolist():
        forms[place] = _form_of_word(texts[place])
    form_of, forms = pd.factorize(forms)
    cells = cells.filter(~np.isnan(values[:-1]))
    punctuation = "".join(mark for mark in ".," if pc.match_substring(cells, mark).true_count)
    return Parsed(values[positions], forms.tolist(), form_of[positions], convention, punctuation)


def read_cells(cells: pa.Array, notation: Notation) -> tuple[Readings, NDArray[np.object_]]:
    """The readings of distinct cells, and the forms of those that have any."""
    readings, forms = np.full((2, len(cells)), np.nan), np.full(len(cells), BARE, object)
    alone = np.ones(len(cells), bool)
    for shape in common_shapes(cells):
        rows, alone[shape.rows] = shape.rows, False
        if found := notation.reader(shape.stand_in, shape.number):
            readings[0, rows], readings[1, rows], forms[rows] = *found[:2], shape.text(found[2])
    for row, cell in zip(np.flatnonzero(alone).tolist(), strings(cells.filter(alone)), strict=True):
        if found := notation.reader(cell, float):
            readings[0, row], readings[1, row], forms[row] = found
    return readings, forms


@lru_cache(4096)
def read_cell(cell: str, notation: Notation) -> Reading:
    """The reading of any cell, be it a value, a gap or a word."""
    return notation.read(cell) or (np.nan, np.nan, _form_of_word(cell))


def differ(readings: Readings) -> NDArray[np.bool_]:
    """Which cells have two readings."""
    return (readings[0] < readings[1]) | (readings[0] > readings[1])


def binds(cell: str, punctuation: str) -> bool:
    """Whether a training column with this punctuation has shown how to read `cell`."""
    return all(mark in punctuation for mark in ".," if mark in cell)


def shown_by_table(source: Source, notation: Notation) -> str:
    """The convention that the source's columns in this notation agree on, if they show one."""
    key = notation.setting, None
    if key not in source.settled:
        shown = set()
        for witness in source.witnesses:
            cells = pc.utf8_trim_whitespace(witness).drop_null().unique()[:_WITNESS_CELLS]
            readings = (read_cell(cell, notation) for cell in strings(cells))
            values = list(takewhile(lambda reading: BARE in reading[2], readings))
            proofs = set(map(notation.proof, values)) - {""}
            shown |= proofs if len(values) == len(cells) and len(proofs) == 1 else set()
        source.settled[key] = shown.pop() if len(shown) == 1 else ""
    return source.settled[key]


def _form_of_word(cell: str) -> str:
    return BARE if is_value_gap(cell) else cell.replace(BARE, "{ }")


def _proven(trimmed: pa.Array, notation: Notation) -> str:
    """The convention of the first cell that fits only one, if it comes early."""
    cells = strings(trimmed[:_WITNESS_CELLS].drop_null())
    return next(filter(None, (notation.proof(read_cell(cell, notation)) for cell in cells)), "")


def _decide(
    column: Column,
    notation: Notation,
    cells: list[str],
    readings: Readings,
    shown: str,
    fitted: str,
    punctuation: str,
) -> str:
    """The convention of a column that has cells with two readings."""
    source, cell = column.source, cells[differ(readings).argmax()]
    if fitted and binds(cell, punctuation) and not (shown and source.name):
        return fitted
    convention = shown or notation.custom(source, cells, readings, fitted)
    if not convention:
        either = " or ".join(map(_named, notation.conventions))
        fix = f"In Python, read_table takes {notation.setting}=."
        raise column.refuse(
            pc.index(column.trimmed, cell).as_py(),
            f"could be {either}, and nothing else in the table tells which. "
            + (fix if source.name else f"Convert the column to {notation.noun}s first."),
            notation.setting,
        )
    if fitted not in ("", convention):
        source.note(
            f"Column {quoted(column.name)} is not written as in the training table: "
            f"{quoted(cell)} was read as {_named(convention)}.",
            notation.setting,
        )
    return convention


def _named(convention: str) -> str:
    names = {".": "a number with a decimal point", ",": "a number with a decimal comma"}
    return names.get(convention, f"a {convention} date")
