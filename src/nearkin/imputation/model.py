"""The fitted imputer, on encoded rows: what it has learned of each column, and their fillers.

A column is learned when it is first asked for, since most tables have gaps in only a few. In a
narrow table all columns share one Gaussian. In a wide one each has a panel of those that are most
correlated with it, so that the time grows in proportion to the columns.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from nearkin.core import progress
from nearkin.core.codec import Floats, Integers, require
from nearkin.core.errors import InputError
from nearkin.core.threads import run_all, spans, thread_count
from nearkin.imputation.donors import Constants, Donors, Target
from nearkin.imputation.features import Block, Panel, Variable, learn_variables
from nearkin.imputation.filler import Filler
from nearkin.imputation.gaussian import Gaussian
from nearkin.imputation.inapplicable import Rule, RuleFinder
from nearkin.imputation.learning import Trials, Tuning, learn_penalties, tune
from nearkin.imputation.limits import nearest_among
from nearkin.imputation.screening import Screen
from nearkin.imputation.vote import N_SHAPES, n_heads
from nearkin.table import Schema
from nearkin.table.names import absent_columns, match_names
from nearkin.table.text import quoted
from nearkin.validation.duplicates import leave_out_groups

Result = TypeVar("Result")
Wanted = dict[int, np.ndarray]  # for some variables, the rows in which to fill them

_MOST_SHARED = 200  # features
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
    """The stored rows, which are shuffled, with what has been learned of them."""

    def __init__(self, schema: Schema, rows: np.ndarray, learned: Learned | None = None) -> None:
        self.schema, self.numbers = schema, np.random.RandomState(0).permutation(len(rows))
        self.rows = rows[self.numbers]
        self.learned = learned or self._begin()
        self.variables = self.learned.variables

    def _begin(self) -> Learned:
        """Learn what the columns share."""
        self.variables = variables = [v for v in learn_variables(self.schema, self.rows) if v.width]
        finder, constants, shared = RuleFinder(self.rows, variables), Constants(), None
        rules = [finder.rules(self.gaps(self.rows, at)) for at in range(len(variables))]
        if sum(own.width for own in variables) <= _MOST_SHARED:
            with threadpool_limits(1, "blas"):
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

    def gaps(self, rows: np.ndarray, variable: int) -> np.ndarray:
        """Where a variable's cell is empty. A word among numbers is a value."""
        own = [self.variables[at].coordinate for at in self._siblings(variable)]
        return np.asarray(np.isnan(rows[:, own]).all(axis=1))

    def inapplicable(self, rows: np.ndarray, variable: int) -> np.ndarray:
        """The rows to which a variable does not apply."""
        holding = [rule.holds(rows) for rule in self.learned.rules[variable]]
        return np.logical_or.reduce([np.zeros(len(rows), bool), *holding])

    def filled(self, rows: np.ndarray, wanted: Wanted, n_jobs: int | None) -> np.ndarray:
        """A copy of the rows with the best guess in each wanted gap."""
        guesses = self.each(lambda at, filler: filler.best(rows[wanted[at]]), wanted, n_jobs)
        filled = rows.copy()
        for (variable, own), cells in zip(wanted.items(), guesses, strict=True):
            self._put(filled, own, variable, cells)
        return filled

    def drawn(
        self, rows: np.ndarray, wanted: Wanted, seeds: list[int], n_jobs: int | None
    ) -> Iterator[np.ndarray]:
        """A plausible copy of the rows for each seed.

        A row's gaps are drawn one after another, each given the earlier ones, so they fit together.
        """
        self.learn(wanted, n_jobs)

        def draw(seed: int) -> np.ndarray:
            random, filled = np.random.default_rng(seed), rows.copy()
            filler = self._resampled(random)
            for variable, own in wanted.items():
                self._put(filled, own, variable, filler(variable).drawn(filled[own], random))
            return filled

        for span in spans(len(seeds), thread_count(n_jobs)):
            with threadpool_limits(1, "blas"):
                drawn = run_all(draw, seeds[span], n_jobs)
            yield from drawn

    def donors(self, query: np.ndarray, variable: int) -> tuple[np.ndarray, np.ndarray]:
        """One query's donors among the `rows`, and their weights, the greatest first."""
        for sibling in self._siblings(variable):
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
        """The `work` of each variable's filler. Only a few are in memory at a time."""
        chosen = list(variables)
        # The columns take the threads, and their matrices are too small to gain from more.
        with threadpool_limits(1, "blas"), progress.task("Filling gaps", len(chosen)) as advance:

            def run(variable: int) -> Result:
                result = work(variable, self.filler(variable))
                advance(1)
                return result

            return run_all(run, chosen, n_jobs)

    def filler(self, variable: int) -> Filler:
        """A variable's filler, which is learned if it has not been."""
        if column := self.learned.columns[variable]:
            gaussian = column.gaussian or self.learned.shared
            return self._filler(variable, column, gaussian, self.rows)
        constants, panel, own = self.learned.constants, self._panel(variable), None
        if not self.learned.shared:
            own = _fit_gaussian(
                [self.variables[at] for at in panel], self.rows, _PANEL_ROWS, constants
            )
        target = self._target(variable, panel, own or self.learned.shared)
        rows = self.rows[self.known(variable)]
        penalties = learn_penalties(target, rows, self._seen(variable))
        donors = Donors(target, penalties, rows, constants)
        tuning = tune(donors, self.trials(variable))
        self.learned.columns[variable] = Column(panel, own, penalties, tuning)
        return Filler(donors, tuning)

    def _resampled(self, random: np.random.Generator) -> Callable[[int], Filler]:
        """The fillers of learned variables, over a bootstrap sample of the rows.

        Draws from several such samples differ by as much as the rows leave the model in doubt.
        """
        rows, learned = (
            self.rows[random.integers(len(self.rows), size=len(self.rows))],
            self.learned,
        )
        shared = learned.shared and _fit_gaussian(
            self.variables, rows, _SHARED_ROWS, learned.constants
        )

        def filler(variable: int) -> Filler:
            column: Any = learned.columns[variable]
            if np.isnan(rows[:, self.variables[variable].coordinate]).all():
                return self.filler(variable)  # its few values were all passed over
            panel = [self.variables[at] for at in column.panel]
            gaussian = shared or _fit_gaussian(panel, rows, _PANEL_ROWS, learned.constants)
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
        coordinates = [
            own.coordinate for own in (*self.variables, *(r for own in learned.rules for r in own))
        ]
        require(all(0 <= at < self.rows.shape[1] for at in coordinates))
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

    def _put(self, rows: np.ndarray, own: np.ndarray, variable: int, cells: np.ndarray) -> None:
        """Write fills.

        Where a word wins among numbers, the number becomes one that it is seen with. That is 7
        for `>7`, and a gap for `N.V.`.
        """
        at = self.variables[variable].coordinate
        rows[own, at] = cells
        if variable and self.fields[variable - 1] == self.fields[variable]:
            for word in np.unique(cells[cells > 0]):
                seen, won = (
                    np.unique(self.rows[self.rows[:, at] == word, at - 1]),
                    own[cells == word],
                )
                rows[won, at - 1] = seen[nearest_among(seen, rows[won, at - 1])]

    def _filler(self, variable: int, column: Column, gaussian: Any, rows: np.ndarray) -> Filler:
        target, known = self._target(variable, column.panel, gaussian), self.known(variable, rows)
        donors = Donors(target, column.penalties, rows[known], self.learned.constants)
        return Filler(donors, column.tuning)

    def _target(self, variable: int, panel: np.ndarray, gaussian: Any) -> Target:
        position, others = (
            panel.tolist().index(variable),
            self.fields[panel] != self.fields[variable],
        )
        return Target(Panel([self.variables[at] for at in panel]), gaussian, position, others)

    def _siblings(self, variable: int) -> np.ndarray:
        """The variables of the same field."""
        return np.flatnonzero(self.fields == self.fields[variable])

    def _seen(self, variable: int) -> int:
        """About how many of a variable's donors its Gaussian is fitted on."""
        known, most = self.known(variable), _SHARED_ROWS if self.learned.shared else _PANEL_ROWS
        return max(int((known < most).sum()), min(len(known), _KNOWN_ROWS))

    def _panel(self, variable: int) -> np.ndarray:
        """The variables that one is modelled with."""
        return (
            np.arange(len(self.variables)) if self.learned.shared else self._screen.panel(variable)
        )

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
