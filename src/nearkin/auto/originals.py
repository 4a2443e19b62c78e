"""What `fit` was given for each stored row beyond its encoding, so that it can be fitted again."""

from dataclasses import dataclass, field, replace
from hashlib import blake2b
from typing import Any

import numpy as np

from nearkin.core.arrays import floats, require, shaped, whole_numbers
from nearkin.core.growing import appended
from nearkin.table import Column, Schema, Table
from nearkin.table.column import spelled
from nearkin.table.frames import as_column
from nearkin.table.rebuilding import lost_cells
from nearkin.table.text import fold

ALONE = 0  # the key of a row that has no group
_FILLERS = {"weights": 1.0, "groups": ALONE, "subjects": ALONE}


@dataclass(frozen=True, eq=False)
class Originals:
    """Each array has a value per stored row. A label is kept only as a key, its hash."""

    n_given: int  # rows so far, with those left out or forgotten: the number of the next
    n_learned: int  # the rows that the parameters were learned from
    cells: dict[str, np.ndarray] = field(default_factory=dict)  # see `lost_cells`
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None  # keys
    subjects: np.ndarray | None = None  # keys, where the subject column is not used
    weight_name: str | None = None  # of the series that were given, if they had names
    group_name: str | None = None

    @classmethod
    def of(
        cls,
        schema: Schema,
        table: Table,
        subject_name: str | None,
        groups: Column | None,
        weights: np.ndarray | None,
    ) -> "Originals":
        """Of all the rows of a table."""
        hidden = subject_name and not schema.field(subject_name).used
        subjects = schema.find(table, subject_name) if subject_name and hidden else None
        cells, count = lost_cells(schema, table), len(table)
        return cls(count, count, cells, weights, _keys(groups), _keys(subjects))

    def take(self, positions: np.ndarray) -> "Originals":
        arrays = {name: own[positions] for name, own in self._arrays().items()}
        cells = {name: own[positions] for name, own in self.cells.items()}
        return replace(self, cells=cells, **arrays)

    def extended(self, more: "Originals", counts: tuple[int, int]) -> "Originals":
        """With `more` rows. `counts` says how many each of the two has."""
        arrays = _joined(self._arrays(), more._arrays(), counts, _FILLERS)
        cells = _joined(self.cells, more.cells, counts, {})
        return replace(self, n_given=self.n_given + more.n_given, cells=cells, **arrays)

    @classmethod
    def from_state(cls, state: dict[str, Any], count: int) -> "Originals":
        """From `vars` of one."""
        given = cls(**state)
        cells = {
            name: shaped(own, (count,), np.float64)
            if isinstance(own, np.ndarray)
            else np.array(own, object).reshape(count)
            for name, own in given.cells.items()
        }
        texts = (own for own in cells.values() if own.dtype == object)
        require(all(isinstance(cell, str | None) for own in texts for cell in own))
        require(all(isinstance(n, str | None) for n in (given.weight_name, given.group_name)))
        whole_numbers([given.n_given, given.n_learned], (2,), 1, 2**62)
        arrays: dict[str, Any] = {
            name: floats(own, (count,), least=5e-324)
            if name == "weights"
            else shaped(own, (count,), np.int64)
            for name, own in given._arrays().items()
        }
        return replace(given, cells=cells, **arrays)

    def _arrays(self) -> dict[str, Any]:
        return {name: own for name in _FILLERS if (own := getattr(self, name)) is not None}


def read_groups(groups: Any) -> Column | None:
    return None if groups is None else as_column(groups, "groups")


def name_of(series: Any) -> str | None:
    name = getattr(series, "name", None)
    return name if name and isinstance(name, str) else None


def _keys(column: Column | None) -> np.ndarray | None:
    """The same label gives the same key in any batch."""
    if column is None:
        return None
    values, positions = column.distinct()
    labels = (fold(spelled(value)).encode() for value in values)
    digests = (blake2b(label, digest_size=8).digest() if label else bytes(8) for label in labels)
    return np.append(np.frombuffer(b"".join(digests), "<i8"), ALONE)[positions]


def _joined(
    old: dict[str, Any], new: dict[str, Any], counts: tuple[int, int], fillers: dict[str, Any]
) -> dict[str, Any]:
    def part(arrays: dict[str, Any], name: str, count: int) -> np.ndarray:
        return arrays[name] if name in arrays else np.full(count, fillers.get(name))

    return {
        name: appended(part(old, name, counts[0]), part(new, name, counts[1])) for name in old | new
    }
