"""Gaps that mean "does not apply": a child's income, or the pool of a house that has none.

A rule says that a column is always empty where another has a certain level, or lies beyond a
bound. It must hold for every row, and be too sharp to be chance, or merely a rising rate of gaps.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import betaln

from nearkin.imputation.features import Category, Number, Variable
from nearkin.table import Schema

_FEWEST = 5  # rows under a rule
_CHANCE = 1e-5  # the most that any of a column's rules may be chance


@dataclass(frozen=True)
class Rule:
    """The rows whose encoded cell in a coordinate is, or is beyond, a value."""

    coordinate: int
    relation: Literal["is", "is below", "is above"]
    value: float

    def holds(self, rows: np.ndarray) -> np.ndarray:
        compare = {"is": np.equal, "is below": np.less, "is above": np.greater}[self.relation]
        return compare(rows[:, self.coordinate], self.value)

    def described(self, schema: Schema) -> str:
        """Such as "age is below 16"."""
        column, name, role = schema.coordinates[self.coordinate]
        field = schema.used[column]
        block = [self.value * (own == role) for own in field.roles]
        if role == "category" and field.width > 1 and not field.levels and not self.value:
            return f"{name} is a number"
        return f"{name} {self.relation} {field.spell(block if field.width > 1 else self.value)}"


class RuleFinder:
    """It finds the rules of any column of these encoded rows."""

    def __init__(self, rows: np.ndarray, variables: Sequence[Variable]) -> None:
        self._rows = rows
        self._candidates = [each for own in variables for each in _candidates(rows, own)]
        probes = [probe for _, probe in self._candidates]
        self._probes = np.array(probes, np.int64).reshape(-1, _FEWEST)

    def rules(self, gaps: np.ndarray) -> list[Rule]:
        """The rules that explain some of a column's `gaps`, the surest first."""
        # Nearly every candidate fails on its first few rows.
        passed = np.flatnonzero(gaps[self._probes].all(axis=1))
        rules = [self._bounded(self._candidates[at][0], gaps) for at in passed]
        holding = {rule: own for rule in rules if gaps[own := rule.holds(self._rows)].all()}
        found, unexplained = [], np.ones(len(gaps), bool)
        while holding:
            chances = {
                r: self._log_chance(r, own & unexplained, gaps) for r, own in holding.items()
            }
            surest = min(chances, key=chances.__getitem__)
            if chances[surest] > np.log(_CHANCE / len(self._probes)):
                break
            found.append(surest)
            unexplained &= ~holding.pop(surest)
        return found

    def _bounded(self, rule: Rule, gaps: np.ndarray) -> Rule:
        """A rule of a bound, moved up to the first row that has a value."""
        if rule.relation == "is":
            return rule
        extreme = np.fmin if rule.relation == "is below" else np.fmax
        bound = extreme.reduce(self._rows[~gaps, rule.coordinate])
        return Rule(rule.coordinate, rule.relation, float(bound))

    def _log_chance(self, rule: Rule, covered: np.ndarray, gaps: np.ndarray) -> float:
        """That the `covered` rows would all be empty, by the rows beside them: a beta-binomial."""
        cells, count = self._rows[:, rule.coordinate], int(covered.sum())
        beside = np.flatnonzero(~rule.holds(self._rows) & ~np.isnan(cells))
        if rule.relation != "is":
            beside = beside[np.argsort(abs(cells[beside] - rule.value), kind="stable")[:count]]
        empty, filled = gaps[beside].sum() + 1, (~gaps[beside]).sum() + 1
        return betaln(empty + count, filled) - betaln(empty, filled)


def _candidates(rows: np.ndarray, variable: Variable) -> Iterator[tuple[Rule, np.ndarray]]:
    """A variable's possible rules, each with a few rows that it would have to cover."""
    cells = rows[:, variable.coordinate]
    order = np.argsort(cells, kind="stable")[: np.count_nonzero(~np.isnan(cells))]
    if isinstance(variable, Number) and len(order) > _FEWEST:
        yield Rule(variable.coordinate, "is below", 0.0), order[:_FEWEST]
        yield Rule(variable.coordinate, "is above", 0.0), order[-_FEWEST:]
    elif isinstance(variable, Category):
        levels = np.unique(cells[order], return_index=True, return_counts=True)
        for code, first, count in zip(*levels, strict=True):
            if count >= _FEWEST:
                yield Rule(variable.coordinate, "is", float(code)), order[first : first + _FEWEST]
