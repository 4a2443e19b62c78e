"""The gaps of one table, and their filling by a model: with best guesses, or with draws."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from nearkin.core.display import counted
from nearkin.core.errors import warn
from nearkin.core.threads import one_blas_thread, run_all, spans, thread_count
from nearkin.imputation.limits import nearest_among
from nearkin.imputation.model import Model
from nearkin.table import Column, Table
from nearkin.table.parse.gaps import value_gaps


@dataclass(frozen=True, eq=False)
class Gaps:
    """A table's encoded rows, with the gaps of some of the model's variables."""

    model: Model
    rows: np.ndarray
    empty: dict[int, np.ndarray]  # whether each cell of a variable is, even if it is to stay so
    wanted: dict[int, np.ndarray]  # the rows in which a variable is to be filled, if there are any
    fill_all: bool

    @classmethod
    def of(cls, model: Model, table: Table, columns: Any, fill_all: bool) -> Self:
        """The gaps in the named columns, or else in all."""
        rows, paired = model.schema.encode(table), [own for _, own in model.schema.paired(table)]
        blank, empty, wanted = np.asarray(np.isnan(rows).all(axis=1)), {}, {}
        is_record = ~_empty_lines(table, blank)
        if count := int((blank & is_record).sum()):
            warn(f"With no cell to compare by, so given typical values: {counted(count, 'row')}.")
        for at in model.chosen(columns):
            empty[at] = _empty_cells(paired[model.fields[at]], model.gaps(rows, at))
            applies = fill_all or ~model.inapplicable(rows, at)
            if len(own := np.flatnonzero(empty[at] & is_record & applies)):
                wanted[at] = own
        return cls(model, rows, empty, wanted, fill_all)

    def guessed(self, n_jobs: int | None) -> np.ndarray:
        """A copy of the rows with the best guess in each wanted gap."""
        rows, wanted = self.rows, self.wanted
        guesses = self.model.each(lambda at, filler: filler.best(rows[wanted[at]]), wanted, n_jobs)
        filled = rows.copy()
        for variable, cells in zip(wanted, guesses, strict=True):
            self._put(filled, variable, cells)
        return self._applicable(filled)

    def drawn(self, seeds: list[int], n_jobs: int | None) -> Iterator[np.ndarray]:
        """A plausible copy of the rows for each seed."""
        self.model.learn(self.wanted, n_jobs)
        for span in spans(len(seeds), thread_count(n_jobs)):
            with one_blas_thread():
                drawn = run_all(self._draw, seeds[span], n_jobs)
            yield from drawn

    def _draw(self, seed: int) -> np.ndarray:
        """A row's gaps are drawn in turn, each given the earlier ones, so they fit together."""
        random, filled = np.random.default_rng(seed), self.rows.copy()
        filler = self.model.resampled(random)
        for variable, own in self.wanted.items():
            self._put(filled, variable, filler(variable).drawn(filled[own], random))
        return self._applicable(filled)

    def _put(self, filled: np.ndarray, variable: int, cells: np.ndarray) -> None:
        """Write a variable's fills.

        Where a word wins among numbers, the number becomes one that it is seen with. That is 7
        for `>7`, and a gap for `N.V.`.
        """
        model, own = self.model, self.wanted[variable]
        at = model.variables[variable].coordinate
        filled[own, at] = cells
        if variable != model.siblings(variable)[0]:
            for word in np.unique(cells[cells > 0]):
                seen = np.unique(model.rows[model.rows[:, at] == word, at - 1])
                won = own[cells == word]
                filled[won, at - 1] = seen[nearest_among(seen, filled[won, at - 1])]

    def _applicable(self, filled: np.ndarray) -> np.ndarray:
        """Empty again the cells that do not apply by another fill, such as an age of 9."""
        ruled = {at: self.model.inapplicable(filled, at) for at in self.wanted if not self.fill_all}
        for variable, own in ruled.items():
            at = self.model.variables[variable].coordinate
            filled[own, at] = self.rows[own, at]
        return filled


def _empty_cells(column: Column, gaps: np.ndarray) -> np.ndarray:
    """Those of a column's encoded `gaps` that are empty. A cell that cannot be read is kept."""
    empty = gaps.copy()
    if column.holds == "text" and gaps.any():
        empty[gaps] = value_gaps(column.take(gaps).trimmed)
    return empty


def _empty_lines(table: Table, blank: np.ndarray) -> np.ndarray:
    """Which `blank` rows are a file's empty lines, and not records whose cells are missing."""
    empty = blank & bool(table.source.name)
    if empty.any():
        gaps = [value_gaps(column.trimmed) for column in table.take(empty).columns]
        empty[empty] = np.all(gaps, axis=0)
    return empty
