"""What the reader of an explanation should know about the query itself."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearkin.auto.estimates import Estimates
from nearkin.auto.layout import Layout
from nearkin.auto.model import Model
from nearkin.core.display import cell, printable

_BEYOND = 0.05  # of a column's range; a number no farther out than this is still near the last


@dataclass(frozen=True, eq=False)
class Cautions:
    """The queries as they were given."""

    layout: Layout
    cells: Mapping[str, list[Any]]
    unseen: Mapping[str, Collection[int]]  # by column, the queries with a new level
    equal: np.ndarray  # per query, a stored row that it equals, or -1
    left_out: bool  # whether such a row is answered without itself

    def training_row(self, query: int) -> int | None:
        return None if self.equal[query] < 0 else int(self.layout.row_numbers[self.equal[query]])

    def beyond(self, model: Model, rows: np.ndarray) -> list[list[str]]:
        """For each encoded row, the columns in which it lies outside the training rows."""
        return [*map(self._names, model.guesses.excess(rows) > _BEYOND)]

    def notes(
        self, model: Model, rows: np.ndarray, queries: np.ndarray, estimates: Estimates
    ) -> list[tuple[str, ...]]:
        """The sentences for some of the queries, whose encoded `rows` go to `model`."""
        beyond, filled = self.beyond(model, rows), model.guesses.filled(rows)
        remote = model.remoteness(rows, estimates) > 1
        far = model.far_cells(rows, remote)

        def sentences(place: int, query: int) -> Iterator[str]:
            if (number := self.training_row(query)) is not None:
                part = "was left out" if self.left_out else "votes on it and so flatters the answer"
                yield f"This row equals training row {number}, which {part}."
            if beyond[place]:
                ends = self.layout.decode(model.guesses.mirrored(rows[place : place + 1])[0])
                yield from (_outside(x, self.cells[x][query], ends[x][0]) for x in beyond[place])
            elif remote[place]:
                names = _listed(self._names(far[place]))
                chiefly = names and f", chiefly in {names}"
                yield f"This row is unlike any training row{chiefly}, so the answer is less sure."
            new = [name for name, found in self.unseen.items() if query in found]
            for name in new:
                level = cell(self.cells[name][query], 40)
                yield f"No training row has {level} as its {_listed([name])}."
            if gaps := _listed([x for x in self._names(filled[place]) if x not in new]):
                yield f"Not given: {gaps}. Few training rows lack that, so the answer is less sure."

        return [tuple(sentences(place, query)) for place, query in enumerate(queries.tolist())]

    def _names(self, marked: np.ndarray) -> list[str]:
        coordinates = sorted(self.layout.coordinates[place] for place in np.flatnonzero(marked))
        return list(dict.fromkeys(coordinate.name for coordinate in coordinates))


def _outside(name: str, value: Any, end: Any) -> str:
    numbers = isinstance(value, int | float) and isinstance(end, int | float)
    by = f"{cell(abs(value - end))} " if numbers else ""
    return (
        f"{_listed([name])} is {cell(value)}, which is {by}beyond the training rows' range; that "
        f"ends at {cell(end)}. No row shows what that is worth, so the answer is less sure."
    )


def _listed(names: list[str]) -> str:
    return printable(", ".join(names), 120)
