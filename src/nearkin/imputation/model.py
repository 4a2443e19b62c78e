"""The fitted imputer, on encoded rows: what it has learned of each column, and their fillers.

A column is learned when it is first asked for, since most tables have gaps in only a few. In a
narrow table all columns share one Gaussian. In a wide one each has a panel of those that explain
it best, so that the time grows in proportion to the columns.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Annotated, Any, TypeVar

import numpy as np
import pandas as pd

from nearkin.core import progress
from nearkin.core.codec import Floats, Integers, require
from nearkin.core.errors import InputError
from nearkin.core.threads import one_blas_thread, run_all
from nearkin.imputation.donors import Constants, Donors, Target
from nearkin.imputation.features import Block, Panel, Variable, learn_variables
from nearkin.imputation.filler import Filler
from nearkin.imputation.gaussian import Gaussian
from nearkin.imputation.inapplicable import Rule, RuleFinder
from nearkin.imputation.learning import Trials, Tuning, learn_penalties, tune
from nearkin.imputation.screening import Screen
from nearkin.imputation.vote import N_SHAPES, n_heads
from nearkin.table import Schema
from nearkin.table.names import absent_columns, match_names
from nearkin.table.text import quoted
from nearkin.validation.duplicates import canonical_order, fingerprints, leave_out_groups

Result = TypeVar("Result")

_MOST_SHARED = 200  # features
_MOST_KEPT = 1 << 26  # numbers, in the donors that stay in memory
_SHARED_ROWS, _PANEL_ROWS, _KNOWN_ROWS = 20_000, 3000, 1500  # that a Gaussian is fitted on


@dataclass(frozen=True, eq=False)
class Column:
    """What was learned of one variable."""

    panel: Annotated[np.ndarray, Integers(None)]  # its variables, with this one
    gaussian: Gaussian | None  # of that panel, unless all columns share one
    penalties: Annotated[np.ndarray, Floats(None, least=0)]
    tuning: Tuning


@dataclass(eq=False)
class Learned:
    """All that a model file holds beside the rows. Each list has an entry for each variable."""

    constants: Constants
    variables: list[Variable]
    rules: list[list[Rule]]
    shared: Gaussian | None
    columns: list[Column | None]


class Model:
    """The stored rows, shuffled by their contents, with what has been learned of them."""

    def __init__(self, schema: Schema, rows: np.ndarray, learned: Learned | None = None) -> None:
        copies, zeros = pd.Series(prints := fingerprints(rows)).groupby(prints), np.zeros(len(rows))
        order = canonical_order(rows, zeros, copies.cumcount().to_numpy(), zeros)
        self.numbers = order[~np.isnan(rows).all(axis=1)[order]]  # a blank row teaches nothing
        self.schema, self.rows = schema, rows[self.numbers]
        self._kept: dict[int, Filler] = {}
        self._device = "cpu"
        self.learned = learned or self._begin()
        self.variables = self.learned.variables

    def search_on(self, device: str) -> None:
        """Look for donors on this device from now on."""
        if device != self._device:
            self._device, self._kept = device, {}

    def _begin(self) -> Learned:
        """Learn what the columns share."""
        self.variables = variables = [v for v in learn_variables(self.schema, self.rows) if v.width]
        if not variables:
            raise InputError("No column has values by which to compare rows, or to fill a gap.")
        finder, constants, shared = RuleFinder(self.rows, variables), Constants(), None
        rules = [finder.rules(self.gaps(self.rows, at)) for at in range(len(variables))]
        if sum(own.width for own in variables) <= _MOST_SHARED:
            with one_blas_thread():
                shared = _fit_gaussian(variables, self.rows, _SHARED_ROWS, constants)
        return Learned(constants, variables, rules, shared, [None] * len(variables))

    @cached_property
    def fields(self) -> np.ndarray:
        """The position of each variable's field among the used ones."""
        return np.array([self.schema.coordinates[own.coordinate].column for own in self.variables])

    @cached_property
    def fillable(self) -> list[int]:
        """The variables that can be filled."""
        return [at for at, own in enumerate(self.variables) if not isinstance(own, Block)]

    def chosen(self, columns: Any) -> list[int]:
        """The variables of the named columns, or else of all that can be filled."""
        if columns is None:
            return self.fillable
        chosen = []
        for key in [columns] if isinstance(columns, str | int) else columns:
            (position,) = match_names([str(key)], self.schema.names)
            if position is None:
                raise absent_columns([str(key)], self.schema.names, "The table")
            field = self.schema.fields[position]
            own = [at for at in self.fillable if self.schema.used[self.fields[at]] is field]
            if not own:
                raise InputError(
                    f"{quoted(field.name)} cannot be filled ({field.kind}: {field.reason}). Only "
                    "numbers, dates and categories can.",
                    remedy="kind",
                )
            chosen += own
        return sorted(set(chosen))

    def siblings(self, variable: int) -> np.ndarray:
        """The variables of the same field, such as a number and the words among its values."""
        return np.flatnonzero(self.fields == self.fields[variable])

    def gaps(self, rows: np.ndarray, variable: int) -> np.ndarray:
        """Where a variable's cell is empty. A word among numbers is a value."""
        own = [self.variables[at].coordinate for at in self.siblings(variable)]
        return np.asarray(np.isnan(rows[:, own]).all(axis=1))

    def inapplicable(self, rows: np.ndarray, variable: int) -> np.ndarray:
        """The rows to which a variable does not apply."""
        holding = [rule.holds(rows) for rule in self.learned.rules[variable]]
        return np.logical_or.reduce([np.zeros(len(rows), bool), *holding])

    def donors(self, query: np.ndarray, variable: int) -> tuple[np.ndarray, np.ndarray]:
        """One query's donors among the `rows`, and their weights, the greatest first."""
        for sibling in self.siblings(variable):
            query[:, self.variables[sibling].coordinate] = np.nan
        (filler,) = self.each(lambda _, filler: filler, [variable], 1)
        near, weights = filler.weighed(query)
        shares = weights.outcomes[0] * (1 - filler.tuning.blend[0]) * filler.tuning.helps
        order = np.argsort(-shares, kind="stable")
        return self.known(variable)[near.found[0, order]], shares[order].astype(float)

    def learn(self, variables: Iterable[int], n_jobs: int | None) -> None:
        """Learn those of these variables that have not been."""
        self.each(lambda *_: None, (at for at in variables if not self.learned.columns[at]), n_jobs)

    def each(
        self, work: Callable[[int, Filler], Result], variables: Iterable[int], n_jobs: int | None
    ) -> list[Result]:
        """The `work` of each variable's filler."""
        chosen = list(variables)
        # The columns take the threads, and their matrices are too small to gain from more.
        with one_blas_thread(), progress.task("Filling gaps", len(chosen)) as advance:

            def run(variable: int) -> Result:
                result = work(variable, self.filler(variable))
                advance(1)
                return result

            return run_all(run, chosen, n_jobs)

    def filler(self, variable: int) -> Filler:
        """A variable's filler, which is learned if it has not been."""
        if kept := self._kept.get(variable):
            return kept
        if column := self.learned.columns[variable]:
            gaussian = column.gaussian or self.learned.shared
            filler = self._filler(variable, column, gaussian, self.rows)
        else:
            self.learned.columns[variable], filler = self._learn(variable)
        # A small request would otherwise spend its time on indexing the donors again.
        if sum(own.donors.size for own in [filler, *self._kept.values()]) <= _MOST_KEPT:
            self._kept[variable] = filler
        return filler

    def resampled(self, random: np.random.Generator) -> Callable[[int], Filler]:
        """The fillers of learned variables, over a bootstrap sample of the rows.

        Draws from several such samples differ by as much as the rows leave the model in doubt.
        """
        rows, constants = random.choice(self.rows, len(self.rows)), self.learned.constants
        shared = self.learned.shared and _fit_gaussian(
            self.variables, rows, _SHARED_ROWS, constants
        )

        def filler(variable: int) -> Filler:
            column: Any = self.learned.columns[variable]
            if not len(self.known(variable, rows)):  # its few values were all passed over
                return self.filler(variable)
            gaussian = shared or self._gaussian_of(column.panel, rows)
            return self._filler(variable, column, gaussian, rows)

        return filler

    def known(self, variable: int, rows: np.ndarray | None = None) -> np.ndarray:
        """The positions of a variable's donors."""
        cells = (self.rows if rows is None else rows)[:, self.variables[variable].coordinate]
        return np.flatnonzero(~np.isnan(cells))[: self.learned.constants.most_donors]

    def trials(self, variable: int) -> Trials | None:
        """A variable's trials, among its donors."""
        return Trials.of(self._duplicates[self.known(variable)], self._seen(variable))

    def check(self) -> None:
        """Refuse what was learned, if it comes from a file and does not fit the rows."""
        learned, count = self.learned, len(self.variables)
        require(len(learned.rules) == len(learned.columns) == count)
        placed: list[Any] = [*self.variables, *chain(*learned.rules)]
        require(all(0 <= own.coordinate < self.rows.shape[1] for own in placed))
        for variable in self.fillable:
            column: Any = learned.columns[variable]
            require(column and variable in column.panel and column.panel.max() < count)
            target = self._target(variable, column.panel, column.gaussian or learned.shared)
            require(len(target.gaussian.mean) == target.panel.features(self.rows[:1]).shape[1])
            require(len(column.penalties) == len(target.inputs))
            n_axes = len(target.axes) + len(target.outputs)
            require(column.tuning.parameters.shape[1] == n_axes + N_SHAPES)
            require(len(column.tuning.blend) == n_heads(learned.constants))
            cells = self.rows[self.known(variable), target.variable.coordinate]
            require(len(column.tuning.estimates) and len(cells))
            require(target.variable.outcomes(cells).places.min() >= 0)

    def _filler(self, variable: int, column: Column, gaussian: Any, rows: np.ndarray) -> Filler:
        target, known = self._target(variable, column.panel, gaussian), self.known(variable, rows)
        donors = Donors(target, column.penalties, rows[known], self.learned.constants, self._device)
        return Filler(donors, column.tuning)

    def _learn(self, variable: int) -> tuple[Column, Filler]:
        shared = self.learned.shared
        panel = np.arange(len(self.variables)) if shared else self._screen.panel(variable)
        own = None if shared else self._gaussian_of(panel, self.rows)
        target, rows = self._target(variable, panel, own or shared), self.rows[self.known(variable)]
        penalties = learn_penalties(target, rows, self._seen(variable))
        donors = Donors(target, penalties, rows, self.learned.constants, self._device)
        tuning = tune(donors, self.trials(variable))
        return Column(panel, own, penalties, tuning), Filler(donors, tuning)

    def _gaussian_of(self, panel: np.ndarray, rows: np.ndarray) -> Gaussian:
        variables = [self.variables[at] for at in panel]
        return _fit_gaussian(variables, rows, _PANEL_ROWS, self.learned.constants)

    def _target(self, variable: int, panel: np.ndarray, gaussian: Any) -> Target:
        members = Panel([self.variables[at] for at in panel])
        others = self.fields[panel] != self.fields[variable]
        return Target(members, gaussian, panel.tolist().index(variable), others)

    def _seen(self, variable: int) -> int:
        """About how many of a variable's donors its Gaussian is fitted on."""
        known, most = self.known(variable), _SHARED_ROWS if self.learned.shared else _PANEL_ROWS
        return max(int((known < most).sum()), min(len(known), _KNOWN_ROWS))

    @cached_property
    def _screen(self) -> Screen:
        return Screen(Panel(self.variables), self.rows[:_PANEL_ROWS])

    @cached_property
    def _duplicates(self) -> np.ndarray:
        return leave_out_groups(self.rows, np.zeros(len(self.rows)))


def _fit_gaussian(
    variables: list[Variable], rows: np.ndarray, most: int, constants: Constants
) -> Gaussian:
    """From the first rows, and from more that have a variable which few of those have."""
    chosen = np.arange(len(rows)) < most
    for variable in variables:
        chosen[np.flatnonzero(~np.isnan(rows[:, variable.coordinate]))[:_KNOWN_ROWS]] = True
    features = Panel(variables).features(rows[chosen])
    return Gaussian.fit(features, constants.em_rounds, constants.ridge_rows)
