"""Rows as a reader sees them: by number and identifier, with their cells in original units.

Explanations, similar rows, the audit and the command line all list rows in this form.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nearkin.core.python_values import plain_values

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Row:
    """One row of a table: its position from 0, identifier, target and cells."""

    row: int
    id: Any
    target: Any
    values: Mapping[str, Any]


class ShownRows(NamedTuple):
    """Some rows of a table, by column, as Python's own values. None is a gap."""

    numbers: list[int]
    ids: list[Any]
    cells: dict[str, list[Any]]

    @classmethod
    def of(
        cls, numbers: np.ndarray, ids: np.ndarray | None, cells: Mapping[str, Any]
    ) -> "ShownRows":
        """From arrays. A column that is a list must hold Python's values already."""
        names = [None] * len(numbers) if ids is None else plain_values(ids)
        columns = {name: x if isinstance(x, list) else plain_values(x) for name, x in cells.items()}
        return cls(numbers.tolist(), names, columns)

    def values(self, at: int) -> dict[str, Any]:
        """One row's cells, by column."""
        return {name: values[at] for name, values in self.cells.items()}

    def repeated(self, times: int) -> "ShownRows":
        """Each row several times in a run, to stand beside each of its neighbours."""

        def each(values: list[Any]) -> list[Any]:
            return [value for value in values for _ in range(times)]

        cells = {name: each(values) for name, values in self.cells.items()}
        return ShownRows(each(self.numbers), each(self.ids), cells)


def frame_of(columns: Iterable[tuple[str, Any]]) -> "pd.DataFrame":
    """A pandas frame of named columns. A name that is already taken gets a trailing underscore."""
    import pandas as pd

    unique: dict[str, Any] = {}
    for name, values in columns:
        while name in unique:
            name += "_"
        unique[name] = values
    return pd.DataFrame(unique)
