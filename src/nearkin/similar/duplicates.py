"""Record linkage within one table: which rows are likely records of the same thing.

Two rows are linked if they are equal, or if all of these hold:

- They mostly match: text by its spelling, and any other column exactly or not at all.
- What they share is too rare to be chance, by Fellegi and Sunter's match weights. Among thousands
  of customers some agree in sex, plan and town, but hardly in a street address.
- They are much nearer to each other than either is to the rows around them.

The groups are the connected components of those links.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from rich.text import Text
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from nearkin.core import progress
from nearkin.core.display import cell, counted, printable, rendered, text_table
from nearkin.core.python_values import jsonable
from nearkin.core.threads import spans
from nearkin.explain.rows import ShownRows, frame_of
from nearkin.search import Index, LeaveOut
from nearkin.similar.catalog import Catalog
from nearkin.similar.matches import EQUAL
from nearkin.similar.metrics import TableMetric
from nearkin.table.table import distinct
from nearkin.validation.duplicates import equal_rows

_SHOWN_GROUPS, _SHOWN_EQUAL = 15, 4  # the groups of equal rows give way to more telling ones
_SHOWN_VERSIONS, _SHOWN_CELLS, _CELL_WIDTH = 5, 8, 50

_CANDIDATES = 10  # for each row; the last stands for the rows around it
_MOST_MISMATCH = 0.45  # of the columns' weight
_STANDS_OUT = 0.78  # the most that a pair's distance may be, over that to the rows around it
_EVIDENCE_COLUMNS = 3  # only the strongest few count, since any others largely repeat them
_SPARE_BITS = 8  # the evidence needed beyond what singles out one row
_MISMATCH_BITS = 7  # the evidence against, from a column that does not match
_FEWEST_SPELLINGS = 1000  # a name is rare even if the table is too small to show it
_ROWS_AT_ONCE = 4096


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
        """One line per row: `group`, `row`, `id`, `distance` to its nearest, and its cells."""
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


class _Links(NamedTuple):
    """Pairs of linked rows, and their distances."""

    first: np.ndarray
    second: np.ndarray
    distances: np.ndarray  # the same both ways: text that one row lacks counts as different


def find_duplicates(
    catalog: Catalog, metric: TableMetric, cells: Mapping[str, pa.Array], within: float | None
) -> DuplicateGroups:
    """The groups of linked rows. Given a distance `within`, that alone links two rows."""
    _, firsts, which = np.unique(equal_rows(catalog.rows.points), True, True)
    index = Index(catalog.rows.points[firsts], catalog.index.metric, n_jobs=catalog.index.n_jobs)
    if within is None and len(firsts) > 1:
        bits = _agreement_bits(metric, [cells[name].take(firsts) for name in metric.columns])
        links = _likely(metric, index, bits)
    else:
        links = _within(index, within or 0)
    groups = _groups(links, len(firsts))
    nearest = np.where(np.bincount(which) > 1, 0, np.inf)
    np.minimum.at(nearest, np.concatenate(links[:2]), np.tile(links.distances, 2))
    return _in_order(catalog, groups[which], nearest[which])


def _in_order(catalog: Catalog, groups: np.ndarray, nearest: np.ndarray) -> DuplicateGroups:
    """The rows that have a link, by their group's longest distance and then by position."""
    rows = np.flatnonzero(np.isfinite(nearest))
    longest, earliest = np.zeros(len(groups)), np.full(len(groups), len(groups))
    np.maximum.at(longest, groups[rows], nearest[rows])
    np.minimum.at(earliest, groups[rows], rows)
    rows = rows[np.lexsort((earliest[groups[rows]], longest[groups[rows]]))]
    members = np.split(rows, np.flatnonzero(np.diff(groups[rows])) + 1)
    listed = [group.tolist() for group in members if len(group)]
    return DuplicateGroups(listed, catalog.id_name, catalog.rows.shown(rows), nearest[rows])


def _candidates(metric: TableMetric, index: Index) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The distances and positions of each row's nearest others, in batches."""
    every, k = np.arange(index.n_rows), min(_CANDIDATES, index.n_rows - 1)
    with progress.task("Looking for duplicates", index.n_rows) as advance:
        for span in spans(index.n_rows, _ROWS_AT_ONCE):
            yield metric.nearest(index, index.rows[span], k, LeaveOut(every, every[span]))
            advance(span.stop - span.start)


def _within(index: Index, distance: float) -> _Links:
    """Enough links to join all pairs within `distance`, and to give each row its nearest.

    As in Borůvka's method, each round links every row to the nearest outside its group, so that
    even a distance that takes in all the rows never lists all the pairs.
    """
    points, groups = index.rows, np.arange(index.n_rows)
    asking, links = groups, _Links(groups[:0], groups[:0], np.zeros(0))
    while len(asking) and groups.any():
        leave_out = LeaveOut(groups, groups[asking])
        distances, found = (a[:, 0] for a in index.nearest(points[asking], 1, leave_out))
        near = distances <= distance
        asking = asking[near]
        links = _Links(*map(np.append, links, (asking, found[near], distances[near])))
        groups = _groups(links, len(groups))
    return links


def _groups(links: _Links, count: int) -> np.ndarray:
    """Each row's connected component."""
    graph = sparse.csr_array((np.ones(len(links.first)), links[:2]), (count, count))
    return connected_components(graph, directed=False)[1]


def _likely(metric: TableMetric, index: Index, bits: np.ndarray) -> _Links:
    """The links among each row's nearest that pass the three tests in the module's docstring."""
    distances, found = map(np.vstack, zip(*_candidates(metric, index), strict=True))
    around = distances[:, -1] if found.shape[1] == _CANDIDATES else np.ones(len(found))
    stand_out = distances <= _STANDS_OUT * np.minimum(around[:, None], around[found])
    links = _Links(np.nonzero(stand_out)[0], found[stand_out], distances[stand_out])
    points, kept = index.rows, np.zeros(len(links.first), bool)
    for span in spans(len(kept), _ROWS_AT_ONCE):
        first, second = links.first[span], links.second[span]
        apart = metric.column_distances(points[first], points[second])
        mismatches = np.where(metric.spelled, np.nan_to_num(apart**2, nan=1), apart >= EQUAL)
        shared = np.sort((1 - mismatches) * np.minimum(bits[first], bits[second]))[
            :, -_EVIDENCE_COLUMNS:
        ]
        evidence = shared.sum(axis=1) - _MISMATCH_BITS * mismatches.sum(
            axis=1, where=~np.isnan(apart)
        )
        mismatch = np.where(np.isnan(apart), 0.5, mismatches) @ metric.shares
        kept[span] = (mismatch <= _MOST_MISMATCH) & (evidence >= np.log2(len(found)) + _SPARE_BITS)
    first, second = links.first[kept], links.second[kept]
    return _Links(first, second, np.sqrt(((points[first] - points[second]) ** 2).sum(axis=1)))


def _agreement_bits(metric: TableMetric, columns: list[pa.Array]) -> np.ndarray:
    """Rows by columns: the evidence, in bits, that another row gives by sharing that cell.

    Text counts three times over, since it can differ in more ways.
    """
    codes = [distinct(cells)[1] + 1 for cells in columns]
    counts, n_rows = np.column_stack([np.bincount(own)[own] for own in codes]), len(codes[0])
    spelled = 3 * np.log2(max(n_rows, _FEWEST_SPELLINGS) / counts)
    return np.where(metric.spelled, spelled, np.log2(n_rows / counts))
