"""What each stored row was given with beyond its encoding: enough to show it and fit it again."""

from dataclasses import dataclass, replace
from hashlib import blake2b
from typing import Any

import numpy as np

from nearkin.core.arrays import floats, shaped, whole_numbers
from nearkin.core.codec import require
from nearkin.core.growing import appended
from nearkin.table import Column, Schema, Table
from nearkin.table.rebuilding import lost_cells
from nearkin.table.table import spelled
from nearkin.table.text import fold
from nearkin.table.worded_columns import free_texts
from nearkin.validation.plan import Counted

ALONE = 0  # the key of a row that has no group
_FILLERS = {"numbers": None, "weights": 1.0, "groups": ALONE, "subjects": ALONE}


@dataclass(frozen=True, eq=False)
class Originals:
    """Each array has a value per stored row. A label is kept only as a key, its hash."""

    n_given: int  # rows so far, with those left out or forgotten: the number of the next
    n_learned: int  # the rows that the parameters were learned from
    numbers: np.ndarray  # among all that `fit` and `partial_fit` got
    cells: dict[str, np.ndarray]  # by column: identifiers, free text, and the `lost_cells`
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None  # keys
    subjects: np.ndarray | None = None  # keys, where the subject column is not used
    weight_name: str | None = None  # of the series that were given, if they had names
    group_name: str | None = None
    numbered_by: str | None = None  # a column whose values could be mistaken for row numbers

    @classmethod
    def of(
        cls, schema: Schema, table: Table, rows: Counted, id_name: str | None, subject: str | None
    ) -> "Originals":
        """Of a table that holds just those `rows`."""
        cells = lost_cells(schema, table) | free_texts(schema, table)
        if id_name and (ids := schema.find(table, id_name)) is not None:
            cells[id_name] = np.array(ids.texts(), object)
        hidden = subject and not schema.field(subject).used
        keys = _keys(rows.groups), _keys(schema.find(table, subject) if hidden else None)
        return cls(rows.n_given, len(table), rows.positions, cells, rows.weights, *keys)

    def take(self, positions: np.ndarray) -> "Originals":
        arrays = {name: own[positions] for name, own in self._arrays().items()}
        cells = {name: own[positions] for name, own in self.cells.items()}
        return replace(self, cells=cells, **arrays)

    def extended(self, more: "Originals") -> "Originals":
        """With `more` rows, which are numbered on from these."""
        more = replace(more, numbers=self.n_given + more.numbers)

        def joined(old: dict[str, Any], new: dict[str, Any], name: str, filler: Any) -> np.ndarray:
            first = old[name] if name in old else np.full(len(self.numbers), filler)
            return appended(first, new[name] if name in new else np.full(len(more.numbers), filler))

        old, new = self._arrays(), more._arrays()
        arrays: dict[str, Any] = {n: joined(old, new, n, _FILLERS[n]) for n in old | new}
        cells = {n: joined(self.cells, more.cells, n, None) for n in self.cells | more.cells}
        return replace(self, n_given=self.n_given + more.n_given, cells=cells, **arrays)

    @classmethod
    def from_state(cls, state: dict[str, Any], count: int) -> "Originals":
        """From `vars` of one."""
        given = cls(**state)
        cells = {
            name: shaped(own, (count,), getattr(own, "dtype", object))
            for name, own in given.cells.items()
        }
        texts = (own for own in cells.values() if own.dtype == object)
        require(all(isinstance(cell, str | None) for own in texts for cell in own))
        names = given.weight_name, given.group_name, given.numbered_by
        require(all(isinstance(name, str | None) for name in names))
        whole_numbers([given.n_given, given.n_learned], (2,), 1, 2**62)
        whole_numbers(given.numbers, (count,), 0, given.n_given)
        arrays: dict[str, Any] = {
            name: floats(own, (count,), least=5e-324)
            if name == "weights"
            else shaped(own, (count,), np.int64)
            for name, own in given._arrays().items()
        }
        return replace(given, cells=cells, **arrays)

    def _arrays(self) -> dict[str, Any]:
        return {name: own for name in _FILLERS if (own := getattr(self, name)) is not None}


def _keys(column: Column | None) -> np.ndarray | None:
    """The same label gives the same key in any batch."""
    if column is None:
        return None
    values, positions = column.distinct()
    labels = (fold(spelled(value)).encode() for value in values)
    digests = (blake2b(label, digest_size=8).digest() if label else bytes(8) for label in labels)
    return np.append(np.frombuffer(b"".join(digests), "<i8"), ALONE)[positions]
