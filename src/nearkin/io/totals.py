"""A last row of totals, which is not data."""

import numpy as np

from nearkin.core.errors import InputError
from nearkin.table.column import Column, matches
from nearkin.table.parse.numbers import parse_numbers
from nearkin.table.table import Table

_TOTAL = r"(?i:(?:grand )?totals?|sum|summe|gesamt|totale|totaal|average|mean):? *"


def without_totals(table: Table) -> Table:
    """Drop a last row that is labelled as a total, if it has gaps or its numbers add up."""
    if len(table) < 3 or len(table.columns) < 2:
        return table
    filled = [column for column in table.columns if column.cells[-1].as_py() not in (None, "")]
    labels = filled[0].cells if filled and filled[0].holds == "text" else None
    if labels is None or not matches(labels[-1:], _TOTAL)[0] or matches(labels, _TOTAL).sum() > 1:
        return table
    where = table.where(len(table) - 1)
    if len(filled) < len(table.columns) or any(map(_adds_up, filled[1:])):
        table.source.note(f"{where} holds totals; skipped it.")
        return table.take(slice(-1))
    table.source.note(f"{where} looks like totals, but was read as data. If it is, delete it.")
    return table


def _adds_up(column: Column) -> bool:
    try:
        values = parse_numbers(column).values if column.holds == "text" else column.floats()
    except InputError:
        return False
    return bool(values[-1] != 0 and np.isclose(np.nansum(values[:-1]), values[-1], rtol=1e-3))
