"""`DuplicateGroups`, which `AutoNeighbors.duplicates` returns: rows that are one thing."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self

import numpy as np
import pandas as pd
from rich.text import Text
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from nearkin.core.display import cell, counted, printable, rendered, text_table
from nearkin.core.python_values import jsonable
from nearkin.core.threads import spans
from nearkin.explain.rows import ShownRows, frame_of
from nearkin.linkage.records import Cells
from nearkin.linkage.resolving import Grouping, distinct_rows, with_equal_rows
from nearkin.search import LeaveOut
from nearkin.similar.catalog import Catalog
from nearkin.similar.metrics import TableMetric
from nearkin.table import Column

_SHOWN_GROUPS, _SHOWN_EQUAL = 15, 4  # the groups of equal rows give way to more telling ones
_SHOWN_VERSIONS, _SHOWN_CELLS, _CELL_WIDTH = 5, 8, 50
_PAIRS_AT_ONCE = 4096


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
    _probabilities: np.ndarray  # of each row's likeliest pair; NaN if a distance made the groups
    _n_equal: int  # the first groups, whose rows are all equal

    @classmethod
    def of(
        cls,
        found: Grouping,
        metric: TableMetric,
        compared: Mapping[str, Column],
        id_name: str | None,
        shown: Callable[[np.ndarray], ShownRows],
    ) -> Self:
        """The groups of equal rows, and then the others by their longest distance."""
        groups, count = found.groups, len(found.groups)
        ends, equal = np.append(found.first, found.second), found.probabilities == 1
        distances = np.zeros(len(equal))
        distances[~equal] = _distances(metric, compared, found.first[~equal], found.second[~equal])
        nearest, likeliest = np.full(count, np.inf), np.full(count, np.nan)
        np.minimum.at(nearest, ends, np.tile(distances, 2))
        np.fmax.at(likeliest, ends, np.tile(found.probabilities, 2))
        rows = np.flatnonzero(np.isfinite(nearest))
        lines = pd.DataFrame({"row": rows, "distance": nearest[rows]}).groupby(groups[rows])
        earliest, longest = lines["row"].transform("min"), lines["distance"].transform("max")
        varied = np.isin(groups[rows], groups[found.first[~equal]])
        n_equal, rows = earliest[~varied].nunique(), rows[np.lexsort((earliest, longest, varied))]
        members = np.split(rows, np.flatnonzero(np.diff(groups[rows])) + 1)
        listed = [group.tolist() for group in members if len(group)]
        return cls(listed, id_name, shown(rows), nearest[rows], likeliest[rows], n_equal)

    def __len__(self) -> int:
        return len(self.groups)

    def to_frame(self) -> pd.DataFrame:
        """One line per row: `group`, `row`, `id`, `distance`, `probability`, and its cells."""
        numbers = np.repeat(np.arange(len(self)), [len(group) for group in self.groups])
        ids = [("id", self._rows.ids)] if self.id_name else []
        own = [("group", numbers), ("row", self._rows.numbers), *ids, ("distance", self._distances)]
        return frame_of([*own, ("probability", self._probabilities), *self._rows.cells.items()])

    def to_dict(self) -> dict[str, Any]:
        """The groups, as the lists, dicts, text and numbers that JSON can hold."""
        rows = self._rows
        groups = [
            [
                {"row": rows.numbers[at], "id": rows.ids[at], "distance": self._distances[at]}
                | {"probability": self._probabilities[at], "values": rows.values(at)}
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
        rows, equal = self._rows, self._n_equal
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
            cells = _joined([f"{n}: {cell(v, _CELL_WIDTH)}" for n, v in own], " · ", _SHOWN_CELLS)
            names = [rows.numbers, rows.ids] if self.id_name else [rows.numbers]
            listed = (_joined([cell(n[at], _CELL_WIDTH) for at in equal], ", ", 2) for n in names)
            yield [number if version is first else "", *listed, Text(cells)]
        if (rest := len(versions) - _SHOWN_VERSIONS) > 0:
            yield ["", "…", *[""] * bool(self.id_name), f"and {counted(rest, 'more version')}"]

    def _members(self) -> Iterator[range]:
        start = 0
        for group in self.groups:
            yield range(start, start + len(group))
            start += len(group)


def _joined(texts: Sequence[str], between: str, most: int) -> str:
    """The first few of `texts`, made safe to show, and how many more there are."""
    rest = [f"and {len(texts) - most:,} more"] if len(texts) > most + 1 else texts[most:]
    return between.join(map(printable, [*texts[:most], *rest]))


def _distances(
    metric: TableMetric, columns: Mapping[str, Column], first: np.ndarray, second: np.ndarray
) -> np.ndarray:
    """The distance within each pair of rows, with every column counted."""
    squares = np.zeros(len(first))
    for span in spans(len(first), _PAIRS_AT_ONCE):
        rows, places = np.unique([first[span], second[span]], return_inverse=True)
        points = metric.points_of({name: column.take(rows) for name, column in columns.items()})
        one, other = (points[own] for own in places.reshape(2, -1))
        one, unknown = metric.without_gaps(one)
        squares[span] = ((one - other) ** 2).sum(axis=1) + unknown
    return np.sqrt(squares)


def groups_within(
    catalog: Catalog, metric: TableMetric, columns: Sequence[Cells], distance: float
) -> Grouping:
    """Join all the pairs within `distance`, by enough links to give each row its nearest.

    As in Borůvka's method, each round links every row to the nearest outside its group, so that
    even a distance that takes in all the rows never lists all the pairs.
    """
    kept, which = distinct_rows(columns)
    index = catalog.index.over(catalog.rows.points[kept])
    points, unknown = metric.without_gaps(index.rows)
    groups = asking = np.arange(len(kept))
    first = second = groups[:0]
    while len(asking) and groups.any():
        leave_out = LeaveOut(groups, groups[asking])
        distances, found = (a[:, 0] for a in index.nearest(points[asking], 1, leave_out))
        near = np.hypot(distances, np.sqrt(unknown[asking])) <= distance
        asking = asking[near]
        first, second = np.append(first, asking), np.append(second, found[near])
        graph = sparse.csr_array((np.ones(len(first)), (first, second)), (len(kept), len(kept)))
        groups = connected_components(graph, directed=False)[1]
    linked = Grouping(groups, first, second, np.full(len(first), np.nan))
    return with_equal_rows(linked, kept, which)
