"""Convert a list of Python values, as a sheet or JSON holds them, to one Arrow array."""

import re
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from typing import Any

import numpy as np
import pyarrow as pa

from nearkin.table.frames import column_of
from nearkin.table.parse.gaps import is_gap_word
from nearkin.table.parse.numbers import as_numbers
from nearkin.table.table import Source, spelled

_DECIMAL_COMMA = re.compile(r"\d,(?:\d{1,2}|\d{4,})(?![\d.,])")


def array_of(cells: Sequence[Any], source: Source) -> pa.Array:
    """Typed cells if the filled ones have one type, and otherwise text."""
    if set(map(type, cells)) <= {str}:
        return pa.array(cells, pa.large_string())
    values = [None if isinstance(cell, str) and is_gap_word(cell) else cell for cell in cells]
    types = {type(value) for value in values if value is not None}
    if types == {date, datetime}:
        return pa.array([datetime.combine(v, time()) if type(v) is date else v for v in values])
    if types == {time, timedelta}:
        return pa.array([_since_midnight(v) if type(v) is time else v for v in values])
    if types in ({float}, {int, float}):
        return as_numbers(np.array(values, float))
    if len(types) == 1 and str not in types:
        return column_of("", values, source).cells
    # Numbers take the text's decimal mark. 1.234 gets a fourth decimal, so it is not thousands.
    commas = any(isinstance(cell, str) and _DECIMAL_COMMA.search(cell) for cell in cells)
    mark = source.decimal or ("," if commas else ".")
    return pa.array([_text(cell, mark) for cell in cells], pa.large_string())


def _since_midnight(clock: time) -> timedelta:
    return datetime.combine(date.min, clock) - datetime.min


def _text(cell: Any, mark: str) -> str | None:
    if not isinstance(cell, float):
        return None if cell is None else spelled(cell)
    return re.sub(r"^-?[1-9]\d{0,2}\.\d{3}$", r"\g<0>0", spelled(cell)).replace(".", mark)
