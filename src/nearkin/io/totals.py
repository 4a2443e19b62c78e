"""A last row of totals, which is not data."""

import re

import numpy as np

from nearkin.core.errors import InputError
from nearkin.io.header import Row, is_values
from nearkin.io.source import FileSource
from nearkin.table.column import Column, matches
from nearkin.table.parse.notation import parse
from nearkin.table.parse.numbers import NUMBERS
from nearkin.table.table import Table

SUM = r"(?i:(?:grand )?totals?|sum|summe|gesamt|totale|totaal):? *"
LABEL = rf"{SUM}|(?i:average|mean):? *"


def is_labelled(row: Row) -> bool:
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
