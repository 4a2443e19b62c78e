"""Which stored row an identifier means, and whether a new row's identifier is free."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from nearkin.auto.layout import Layout
from nearkin.core.display import counted
from nearkin.core.errors import InputError, warn
from nearkin.table import Table
from nearkin.table.frames import as_column
from nearkin.table.text import listed, quoted

_UNCHANGED = "The model is unchanged."
_UNSET = ("", "None", "NaN", "nan", "null", "NULL", "undefined")  # as programs print no value


def stored_positions(layout: Layout, ids: Any, numbers: Any) -> np.ndarray:
    """Where the rows with these identifiers, and those with these row numbers, are stored."""
    return np.union1d(_named_positions(layout, ids), _numbered_positions(layout, numbers))


def _named_positions(layout: Layout, ids: Any) -> np.ndarray:
    """Where the rows with these values of the id column are stored.

    With no id column they are row numbers, unless they could as well be a column's values.
    """
    wanted = _texts(ids)
    if layout.ids is not None:
        return _positions(wanted, layout.ids.tolist(), quoted(layout.id_name))
    if wanted and (rival := layout.originals.numbered_by):
        raise InputError(
            f"{listed(wanted, 3)} may mean a row's number or its {quoted(rival)}, and the model "
            f"has no id column. {_UNCHANGED} To forget rows by {quoted(rival)}, fit with that as "
            "the id column. To forget them by number, use forget(rows=...).",
            "rows",
        )
    return _numbered_positions(layout, wanted)


def _numbered_positions(layout: Layout, numbers: Any) -> np.ndarray:
    """Where the rows with these row numbers are stored."""
    return _positions(_texts(numbers), layout.row_numbers.astype(str).tolist(), "row number")


def _positions(wanted: list[str], names: list[str | None], noun: str) -> np.ndarray:
    if gaps := [text for text in wanted if text in _UNSET]:
        raise InputError(f"{quoted(gaps[0])} cannot be the {noun} of a row. {_UNCHANGED}")
    if repeated := [text for text, count in Counter(wanted).items() if count > 1]:
        raise InputError(f"The {noun} {listed(repeated)} is given more than once. {_UNCHANGED}")
    stored, sought = [text and text.strip() for text in names], set(wanted)
    positions = [position for position, text in enumerate(stored) if text in sought]
    found = Counter(stored[position] for position in positions)
    if unknown := [text for text in wanted if text not in found]:
        raise InputError(f"No stored row has the {noun} {listed(unknown)}. {_UNCHANGED}")
    if shared := [text for text in wanted if found[text] > 1]:
        count = counted(sum(found[text] for text in shared), "row")
        warn(f"Forgetting all {count} that share the {noun} {listed(shared)}.")
    return np.array(positions, np.int64)


def check_new_ids(layout: Layout, table: Table) -> None:
    """Each new row needs an identifier of its own, or it could not be forgotten."""
    if layout.ids is None:
        return
    column = layout.schema.find(table, layout.id_name)
    if column is None:
        raise InputError(
            f"{table.source.name or 'The table'} has no column {quoted(layout.id_name)}, which "
            f"names the model's rows. {_UNCHANGED}"
        )
    ids = [(text or "").strip() for text in column.texts()]
    taken = set(ids).intersection(map(str.strip, filter(None, layout.ids.tolist())))
    for row, text in enumerate(ids):
        if not text:
            raise InputError(f"{column.where(row)} is empty, but must name the row. {_UNCHANGED}")
        if text in taken:
            fault = "already names another row. To replace that one, forget it first."
            raise column.refuse(row, f"{fault} {_UNCHANGED}")
        taken.add(text)


def _texts(ids: Any) -> list[str]:
    if isinstance(ids, str) or not isinstance(ids, Iterable):
        ids = [ids]
    column = as_column(ids if hasattr(ids, "shape") else list(ids), "list of rows to forget")
    if column.holds == "boolean":
        raise InputError("Rows are forgotten by their identifiers or numbers, not by a mask.")
    return [(text or "").strip() for text in column.texts()]
