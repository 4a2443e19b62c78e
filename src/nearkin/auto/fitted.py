"""Everything that `fit` makes: how to read a table, and a model for each kind of query."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from nearkin.auto.layout import Layout
from nearkin.auto.model import Model
from nearkin.auto.plain import VoteSettings
from nearkin.auto.training_set import TrainingSet
from nearkin.core.errors import InputError
from nearkin.core.threads import spans
from nearkin.estimators.raw_tables import by_input_column
from nearkin.search import Index
from nearkin.table import Table, Target, as_table
from nearkin.validation.duplicates import RowFinder
from nearkin.validation.plan import Plan, Scheme

_MOST_QUERIES, _CELLS_AT_ONCE = 8192, 1 << 21


@dataclass(frozen=True, eq=False)
class Fitted:
    """The `models` share their stored rows. There is always one for rows like those, "random".

    A table with a time column has another for "later" rows, and one with subjects has another for
    a new "group". Each learned and was calibrated on rows held out in that way.
    """

    layout: Layout
    models: dict[Scheme, Model]
    settings: VoteSettings
    leaks: dict[str, float]

    @cached_property
    def main(self) -> Model:
        return self.models["random"]

    @cached_property
    def training(self) -> TrainingSet:
        return self.main.training

    @cached_property
    def plan(self) -> Plan:
        return plan_of(self.layout, self.training)

    @cached_property
    def matches(self) -> Callable[[np.ndarray], np.ndarray]:
        """For encoded rows, the position of a stored row that each equals, or -1."""
        return RowFinder(self.training.rows)

    @cached_property
    def input_weights(self) -> dict[str, float]:
        names = (coordinate.name for coordinate in self.layout.coordinates)
        weights = zip(names, self.main.column_weights, strict=True)
        return by_input_column(self.layout.schema, weights)

    def table(self, X: Any) -> Table:
        """`X` as a table. Without names it must have the width of the training table."""
        table, schema = as_table(X), self.layout.schema
        if len(table.columns) != len(schema.fields) and not schema.matches_by_name(
            table.names, table.named
        ):
            owner = "AutoClassifier" if self.training.n_classes else "AutoRegressor"
            raise InputError(
                f"X has {len(table.columns)} features, but {owner} is expecting "
                f"{len(schema.fields)} features as input. Without names, columns match by position."
            )
        return table

    def encode(self, X: Any) -> np.ndarray:
        try:
            return self.layout.encode(X)  # as given, since a few rows have a faster way
        except InputError:
            self.table(X)  # a wrong width is refused in the words that scikit-learn expects
            raise

    def is_later(self, rows: np.ndarray) -> np.ndarray:
        """Whether each row is dated after all the stored ones."""
        if self.layout.time is None:
            return np.zeros(len(rows), bool)
        return rows[:, self.layout.time] > self.training.highs[self.layout.time]

    def is_new_subject(self, rows: np.ndarray) -> np.ndarray:
        """Whether each row's subject has no stored row, or is not given."""
        if self.layout.subject is None:
            return np.zeros(len(rows), bool)
        known, subjects = self._subjects, rows[:, self.layout.subject]
        return known.take(known.searchsorted(subjects), mode="clip") != subjects

    def routed(self, rows: np.ndarray) -> list[tuple[Model, np.ndarray]]:
        """Each model with the positions of its rows. Of two, the one that errs more gets a row."""
        left, routes = np.arange(len(rows)), []
        for scheme in self._other_schemes:
            own = (self.is_later if scheme == "later" else self.is_new_subject)(rows)[left]
            routes.append((self.models[scheme], left[own]))
            left = left[~own]
        routes.append((self.main, left))
        return [route for route in routes if len(route[1])] or routes[-1:]

    def batches(self, rows: np.ndarray) -> Iterator[tuple[Model, np.ndarray]]:
        """`routed`, in pieces of modest size. There is one even for no rows."""
        for model, positions in self.routed(rows):
            for span in spans(max(1, len(positions)), self.batch_size):
                yield model, positions[span]

    def answer(self, rows: np.ndarray, ask: Callable[[Model, np.ndarray], Any]) -> np.ndarray:
        """The line that `ask` gives for each row, from the model that serves that row."""
        if len(self.models) == 1 and len(rows) <= self.batch_size:
            return ask(self.main, rows)
        lines: Any = None
        for model, positions in self.batches(rows):
            part = ask(model, rows[positions])
            lines = np.empty((len(rows), *part.shape[1:]), part.dtype) if lines is None else lines
            lines[positions] = part
        return lines

    def nearest(self, rows: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The distances and row numbers of each row's k nearest, by distance and then number."""
        numbers, indexes = self._by_number
        found = self.answer(
            rows, lambda model, part: np.stack(indexes[model].nearest(model.points(part), k), 1)
        )
        beyond = self.answer(rows, Model.distance_beyond)
        return found[:, 0] + beyond[:, None], numbers[found[:, 1].astype(int)]

    def extended(
        self,
        layout: Layout,
        rows: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray,
        groups: np.ndarray,
    ) -> "Fitted":
        """With more stored rows under the same parameters. `layout` already lists them."""
        models = {}
        for scheme, model in self.models.items():
            own = self._subject_groups(rows) if scheme == "group" else groups
            # Where older rows weigh less, a new one weighs as much as the latest.
            recency = (model.training.weights / self.training.weights).max()
            voters = model.voters.extended(rows, targets, weights * recency, own)
            models[scheme] = replace(model, voters=voters)
        return replace(self, layout=layout, models=models)

    def with_target(self, target: Target, codes: np.ndarray) -> "Fitted":
        """With the classes in another order, in which each has the new code `codes[old]`."""
        models = {scheme: model.recoded(codes) for scheme, model in self.models.items()}
        return replace(self, layout=replace(self.layout, target=target), models=models)

    def changed(self, change: Callable[[TrainingSet], TrainingSet]) -> "Fitted":
        """With the same change to each model's stored rows, such as taking some of them."""
        models = {scheme: each.over(change(each.training)) for scheme, each in self.models.items()}
        return replace(self, models=models)

    @cached_property
    def batch_size(self) -> int:
        width = max(self.training.rows.shape[1], self.training.n_classes)
        return min(_MOST_QUERIES, 1 + _CELLS_AT_ONCE // width)

    @cached_property
    def _by_number(self) -> tuple[np.ndarray, dict[Model, Index]]:
        """The row numbers in order, and each model's rows so, because the first wins a tie."""
        order, indexes = np.argsort(self.layout.row_numbers), {}
        for model in self.models.values():
            own = model.voters.index
            indexes[model] = Index(own.rows[order], own.metric, n_jobs=own.n_jobs)
        return self.layout.row_numbers[order], indexes

    @cached_property
    def _other_schemes(self) -> list[Scheme]:
        others = (scheme for scheme in self.models if scheme != "random")
        return sorted(others, key=lambda scheme: -self.models[scheme].calibration.error)

    @cached_property
    def _subjects(self) -> np.ndarray:
        return np.unique(self.training.rows[:, self.layout.subject])

    def _subject_groups(self, rows: np.ndarray) -> np.ndarray:
        """For new rows, the stored group of their subject, or else a new one."""
        stored = self.models["group"].training
        codes = np.append(stored.rows[:, self.layout.subject], rows[:, self.layout.subject])
        _, first, places = np.unique(codes, True, True, equal_nan=False)
        groups = np.append(stored.groups, stored.groups.max() + 1 + np.arange(len(rows)))
        return groups[first[places[len(stored) :]]]


def plan_of(layout: Layout, training: TrainingSet) -> Plan:
    columns = (layout.time, layout.subject)
    return Plan(training.groups, *(None if c is None else training.rows[:, c] for c in columns))
