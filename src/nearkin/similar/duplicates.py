"""What `AutoNeighbors.duplicates` returns."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from rich.text import Text

from nearkin.core.display import cell, counted, rendered, text_table
from nearkin.core.python_values import jsonable
from nearkin.similar.matches import ShownRows, frame_of, joined

_SHOWN_GROUPS, _SHOWN_EQUAL = 15, 4  # the groups of equal rows give way to more telling ones
_SHOWN_VERSIONS, _SHOWN_CELLS, _CELL_WIDTH = 5, 8, 50


@dataclass(frozen=True, eq=False, repr=False)
class DuplicateGroups:
    """Likely duplicate records, the surest first. It prints as a table.

    Attributes
    ----------
    groups : list of list of int
        The positions of the rows that are likely one record, for each such record.
    """

    groups: list[list[int]]
    id_name: str | None
    _rows: ShownRows  # those of each group in turn
    _distances: np.ndarray  # from each to the nearest other row of its group

    def __len__(self) -> int:
        return len(self.groups)

    def to_frame(self) -> pd.DataFrame:
        """One line per row: `group`, `row`, `id`, `distance` to its likest, and its cells."""
        numbers = np.repeat(np.arange(len(self)), [len(group) for group in self.groups])
        ids = [("id", self._rows.ids)] if self.id_name else []
        own = [("group", numbers), ("row", self._rows.numbers), *ids, ("distance", self._distances)]
        return frame_of([*own, *self._rows.cells.items()])

    def to_dict(self) -> dict[str, Any]:
        """The groups, as the lists, dicts, text and numbers that JSON can hold."""
        rows = self._rows
        groups = [
            [
                {"row": rows.numbers[at], "id": rows.ids[at], "distance": self._distances[at]}
                | {"values": rows.values(at)}
                for at in members
            ]
            for members in self._members()
        ]
        return jsonable({"id_name": self.id_name, "groups": groups})

    def __repr__(self) -> str:
        return rendered(self)

    def __rich_console__(self, console: Any, options: Any) -> Iterator[Any]:
        if not self.groups:
            yield Text("No likely duplicates.")
            return
        rows, equal = self._rows, sum(not self._distances[at].any() for at in self._members())
        yield Text(
            f"{counted(len(self), 'group')} of likely duplicates, with "
            f"{counted(len(rows.numbers), 'row')}. In {equal:,} the compared cells are all equal.",
            "bold",
        )
        header = ["group", "rows", *[self.id_name or ""] * bool(self.id_name), "cells"]
        groups = list(enumerate(self._members()))
        inexact = groups[equal:][: _SHOWN_GROUPS - min(equal, _SHOWN_EQUAL)]
        shown = groups[:equal][: _SHOWN_GROUPS - len(inexact)] + inexact
        yield Text("Each line after a group's first gives only the cells that differ.\n")
        yield text_table(header, (line for group in shown for line in self._lines(*group)), [0])
        if len(self) > _SHOWN_GROUPS:
            yield Text(f"and {counted(len(self) - _SHOWN_GROUPS, 'more group')}", "dim")

    def _lines(self, number: int, members: range) -> Iterator[list[Any]]:
        """A line for each distinct row of a group."""
        rows, versions = self._rows, defaultdict(list)
        for at in members:
            versions[tuple(rows.values(at).items())].append(at)
        first = next(iter(versions))
        for version, equal in islice(versions.items(), _SHOWN_VERSIONS):
            own = [pair for pair in version if version is first or pair not in first]
            cells = joined([f"{n}: {cell(v, _CELL_WIDTH)}" for n, v in own], " · ", _SHOWN_CELLS)
            names = [rows.numbers, rows.ids] if self.id_name else [rows.numbers]
            listed = (joined([cell(n[at], _CELL_WIDTH) for at in equal], ", ", 2) for n in names)
            yield [number if version is first else "", *listed, Text(cells)]
        if (rest := len(versions) - _SHOWN_VERSIONS) > 0:
            yield ["", "…", *[""] * bool(self.id_name), f"and {counted(rest, 'more version')}"]

    def _members(self) -> Iterator[range]:
        start = 0
        for group in self.groups:
            yield range(start, start + len(group))
            start += len(group)
