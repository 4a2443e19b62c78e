"""Parse a column of text in the one convention that its cells follow.

Numbers and dates pose the same problem. Most cells have one reading, and are read so wherever they
stand. But `1,250` and `03/04/2024` have two, one for each convention, and so are *doubtful*. A cell
such as `0,5` or `13/04/2024` fits only one convention, and so *proves* it.

A notation reads a single cell both ways, and `parse` picks the convention for the doubtful cells.
In training, the proofs decide. Later, training decides, and a proof to the contrary in another row
is an error, so that no cell's value depends on the rows that come with it.
"""

from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearkin.table.parse.gaps import is_value_gap, is_zero_word
from nearkin.table.parse.shapes import Number, common_shapes
from nearkin.table.table import (
    PADDING,
    Column,
    Source,
    TextColumns,
    distinct,
    flags,
    strings,
    tally,
)
from nearkin.table.text import quoted

BARE, IN_UTC = "{}", "{}+00:00"
# A cell's value under each convention, NaN where it does not fit, and its *form*: what stands
# around the value, as in "${}" or "{}+02:00". The form of a cell that is no value is its text.
Reading = tuple[float, float, str]
Readings = NDArray[np.float64]  # of shape (2, cells)
Proofs = dict[str, str]  # each convention that is proved, with a cell that proves it

_EMPTY = pa.array([""], pa.large_string())
_FIRST_CELLS = 200  # of a column, which nearly always hold a proof if there is one
_SLIPS = 0.1  # a convention with at most this share of the proofs is taken for typos


@dataclass(frozen=True)
class Parsed:
    """A parsed column: each row's value and form, and the convention that they follow."""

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
        counts = (
            [len(self.values)] if self.plain else np.bincount(self.form_of, minlength=1).tolist()
        )
        return dict(zip(self.forms, counts, strict=False))

    def having(self, forms: Callable[[str], object]) -> NDArray[np.bool_]:
        """Which rows are in one of the chosen forms."""
        return np.array([bool(forms(form)) for form in self.forms])[self.form_of]


@dataclass(frozen=True, eq=False)
class Notation:
    """A way of writing values that has two conventions, such as decimal point and decimal comma."""

    noun: str
    setting: str  # the attribute of a source, and the remedy, by which a user states the convention
    conventions: tuple[str, str]
    reader: Callable[[str, Number], Reading | None]  # must follow the rules in `shapes`
    # For a training column that proves nothing: the usual convention for its cells, or "".
    custom: Callable[[Source, list[str], Readings], str]
    # For later cells, if training showed no convention: the one to assume without proof, or "".
    expected: Callable[[Source, list[str]], str]
    # A whole column in one library call, if it is that plain. It must agree with `read`.
    cast: Callable[[pa.Array], Parsed | None] = lambda cells: None
    one_per_file: bool = False  # whether the columns of one file can be trusted to agree

    def read(self, cell: str) -> Reading | None:
        """The reading of a cell that is a value under either convention."""
        found = self.reader(cell, float)
        return found if found and (found[0] == found[0] or found[1] == found[1]) else None


def parse(column: Column, notation: Notation, fitted: str | None = None) -> Parsed:
    """Read a column. One that is typed as the notation's values needs no reading.

    `fitted` is None in training. Afterwards it is the convention of the training column, which is
    empty if that showed none.
    """
    if column.holds != "text" and (column.holds == "date") == (notation.noun == "date"):
        return replace(Parsed.bare(column.floats()), forms=[IN_UTC if column.zone else BARE])
    source, key = column.source, (notation.setting, column.name)
    stated = getattr(source, notation.setting, None)
    settled = stated or source.settled.get(key)
    if parsed := notation.cast(column.trimmed):
        mark = parsed.convention
        if mark in ("", settled):
            return parsed
        is_expected = not settled and fitted in (None, "", mark)
        heads = (column.trimmed[:count] for count in (_FIRST_CELLS // 25, _FIRST_CELLS))
        if is_expected and any(_proofs_among(head, notation) for head in heads):
            return parsed

    cells, positions = distinct(column.trimmed)
    readings, forms = read_cells(pa.concat_arrays([cells, _EMPTY]), notation)  # one for the nulls
    texts = [*strings(cells), ""]
    proofs = _proofs(texts, readings, np.append(tally(positions, len(cells)), 0), notation)
    doubtful = [texts[place] for place in np.flatnonzero(differ(readings)).tolist()]
    if settled or not doubtful:
        convention = settled or next(iter(proofs), "")
    elif fitted is None:
        usual = "" if proofs else notation.custom(source, texts, readings)
        convention = source.settled[key] = usual or _only(column, notation, doubtful[0], proofs)
    else:
        convention = _as_fitted(column, notation, doubtful, proofs, fitted)

    values, other = readings[:: -1 if convention == notation.conventions[1] else 1]
    if (contrary := np.isnan(values) & ~np.isnan(other)).any() and not stated:
        values = np.where(contrary, other, values)
        column.remark(
            contrary[positions], f"is not written like the rest of that column, and was read as "
            f"{_named(notation.conventions[convention == notation.conventions[0]])}"
        )  # fmt: skip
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


def shown_by_table(source: Source, notation: Notation) -> str:
    """The convention that the source's columns in this notation agree on, if they show one."""
    key = notation.setting, None
    if key not in source.settled:
        source.settled[key] = _agreed(source.witnesses.values(), notation)
    return next(iter(source.settled[key]), "")


def _form_of_word(cell: str) -> str:
    return BARE if is_value_gap(cell) and not is_zero_word(cell) else cell.replace(BARE, "{ }")


def _proofs(
    cells: list[str], readings: Readings, rows: NDArray[np.int64], notation: Notation
) -> Proofs:
    """The conventions that distinct cells prove, the commoner first. `rows` counts each cell."""
    proving = np.isnan(readings)[::-1] & ~np.isnan(readings)
    counts = proving @ rows
    return {
        notation.conventions[which]: cells[proving[which].argmax()]
        for which in np.argsort(-counts, kind="stable").tolist()
        if counts[which] > _SLIPS * counts.sum()
    }


def _proofs_among(cells: pa.Array, notation: Notation) -> Proofs:
    """The conventions that text cells prove. The rest are read only if the first prove nothing."""
    for part in (cells[:_FIRST_CELLS], cells[_FIRST_CELLS:]):
        marked = part.filter(pc.match_substring_regex(part, r"[-/.,]\d"))
        different, positions = distinct(pc.utf8_trim(marked, PADDING).cast(pa.large_string()))
        readings = read_cells(different, notation)[0] if len(different) else np.empty((2, 0))
        rows = tally(positions, len(different))
        if proofs := _proofs(strings(different), readings, rows, notation):
            return proofs
    return {}


def _agreed(columns: Iterable[pa.Array], notation: Notation) -> Proofs:
    """The one convention that the columns of values prove, and nothing if they disagree."""
    proofs: Proofs = {}
    for cells in columns:
        first = pc.utf8_trim(cells[:_FIRST_CELLS].drop_null().unique(), PADDING)
        if all(
            is_value_gap(cell) or BARE in read_cell(cell, notation)[2] for cell in strings(first)
        ):
            proofs |= _proofs_among(cells, notation)
    return proofs if len(proofs) == 1 else {}


def _proofs_elsewhere(column: Column, notation: Notation, other_columns: bool) -> Proofs:
    """The first proof in the rest of the source: in the column's other rows or other columns."""
    source = column.source

    def among(block: TextColumns) -> Proofs:
        own = _proofs_among(block[column.name], notation) if column.name in block else {}
        return own or (_agreed(block.values(), notation) if other_columns else {})

    key = notation.setting, column.name, other_columns
    if key not in source.settled:
        source.settled[key] = among(source.witnesses)
        if source.reread and not source.settled[key]:
            with closing(source.reread()) as blocks:
                source.settled[key] = next(filter(None, map(among, blocks)), {})
    return source.settled[key]


def _as_fitted(
    column: Column, notation: Notation, doubtful: list[str], proofs: Proofs, fitted: str
) -> str:
    """The convention of a later column: that of training, unless its source contradicts it."""
    source = column.source
    as_one = notation.one_per_file and source.name is not None and not source.mixes_marks
    proofs = proofs or _proofs_elsewhere(column, notation, other_columns=as_one or not fitted)
    first = "first proof", notation.setting, column.name  # which binds the later batches of a file
    if not (expected := fitted or source.settled.get(first) or notation.expected(source, doubtful)):
        return source.settled.setdefault(first, _only(column, notation, doubtful[0], proofs))
    proved = notation.conventions[expected == notation.conventions[0]]
    if proved not in proofs:
        return expected
    # A row that holds the proof itself would be read the same way alone.
    rows = flags(pc.is_in(column.trimmed, pa.array(doubtful, pa.large_string())))
    if as_one and expected not in proofs:
        rows = rows & ~_rows_that_prove(column, notation, proved)
        if not rows.any():
            source.note(f"{source.name} is not written as the training table was: it has "
                        f"{quoted(proofs[proved])}, which is {_named(proved)}.")  # fmt: skip
            return proved
    raise column.refuse(
        int(rows.argmax()),
        f"would be {_named(expected)}{', as in the training table' * bool(fitted)}, but "
        f"{quoted(proofs[proved])} is {_named(proved)}. {_fix(column, notation)}",
        notation.setting,
    )


def _rows_that_prove(column: Column, notation: Notation, convention: str) -> NDArray[np.bool_]:
    """Which rows of a file's column have a cell, in any column, that fits only this convention."""
    source, which = column.source, notation.conventions.index(convention)
    proving = np.zeros(len(source.places), bool)
    for cells in source.witnesses.values():
        if convention in _agreed([cells], notation):
            different, positions = distinct(pc.utf8_trim(cells, PADDING))
            gaps = np.isnan(read_cells(different, notation)[0])
            proving |= np.append(gaps[1 - which] & ~gaps[which], False)[positions]
    return np.isin(np.asarray(column.places), source.places[proving])


def _only(column: Column, notation: Notation, cell: str, proofs: Proofs) -> str:
    """The one convention that is proved. With none or both, the doubtful `cell` is refused."""
    if len(proofs) == 1:
        return next(iter(proofs))
    either = " or ".join(map(_named, notation.conventions))
    both = " and ".join(map(quoted, proofs.values()))
    why = f"the column has both {both}" if both else "nothing else in the table tells which"
    raise column.refuse(
        pc.index(column.trimmed, cell).as_py(),
        f"could be {either}, and {why}. {_fix(column, notation)}",
        notation.setting,
    )


def _fix(column: Column, notation: Notation) -> str:
    if not hasattr(column.source, notation.setting):
        return "Write it with hours, minutes and seconds."
    if column.source.name:
        return f"In Python, read_table takes {notation.setting}=."
    return f"Convert the column to {notation.noun}s first."


def _named(convention: str) -> str:
    names = {".": "a number with a decimal point", ",": "a number with a decimal comma"}
    names |= {"hours": "hours and minutes", "minutes": "minutes and seconds"}
    return names.get(convention, f"a {convention} date")
