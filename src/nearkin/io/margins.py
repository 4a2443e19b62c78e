"""Rows at a table's edges that are not data: units below the header, and totals at the end."""

import numpy as np

from nearkin.core.errors import InputError
from nearkin.table.column import Column, matches
from nearkin.table.parse.gaps import value_gaps
from nearkin.table.parse.numbers import looks_numeric, parse_numbers
from nearkin.table.table import Table
from nearkin.table.text import quoted

_TOTAL = r"(?i:(?:grand )?totals?|sum|summe|gesamt|totale|totaal|average|mean):? *"
_UNIT = r"[^\d]{1,14}[23]?\)?"
_SAMPLE = 50


def without_units(table: Table) -> Table:
    """Drop a first row that has short words over columns of numbers, and nothing else."""
    if len(table) < 3:
        return table
    units, dashes = [], 0
    for column in table.columns:
        cells = column.take(slice(_SAMPLE)).trimmed
        gaps = value_gaps(cells)
        dashed = matches(cells, "-+")
        dashes += dashed[0] and not dashed[1:].any()
        if gaps[0] or dashed[0]:
            continue
        below = cells[1:].filter(~gaps[1:])
        if not (matches(cells[:1], _UNIT)[0] and len(below) > 1 and looks_numeric(below).all()):
            return table
        units.append(cells[0].as_py())
    if not (units or dashes > 1) or len(table.columns) == 1:
        return table
    what = f"units such as {quoted(units[0])}" if units else "dashes"
    table.source.note(f"{table.where(0)} holds {what}, not data; skipped it.")
    return table.take(slice(1, None))


def without_totals(table: Table) -> Table:
    """Drop a last row that is labelled as a total, if it has gaps or its numbers add up."""
    if len(table) < 3 or len(table.columns) < 2:
        return table
    filled = [column for column in table.columns if column.cells[-1].as_py() not in (None, "")]
    if not filled or filled[0].holds != "text" or not matches(filled[0].cells[-1:], _TOTAL)[0]:
        return table
    if matches(filled[0].cells, _TOTAL).sum() > 1:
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
