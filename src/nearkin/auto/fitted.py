"""Everything that `fit` makes: the encoder, and a model for each kind of query."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from nearkin.auto.encoder import Encoder
from nearkin.auto.estimates import Estimates
from nearkin.auto.forecaster import Forecaster, LaterReferenceSet
from nearkin.auto.model import Model
from nearkin.auto.plain import VoteSettings
from nearkin.auto.training_set import TrainingSet
from nearkin.core.errors import InputError
from nearkin.core.threads import spans
from nearkin.estimators.raw_tables import by_input_column, table_for
from nearkin.search import Index
from nearkin.table import Table, Target
from nearkin.table.encoded import Encoded
from nearkin.validation.duplicates import RowFinder
from nearkin.validation.plan import Plan, Scheme
from nearkin.vote.decision import DecisionRule

_MOST_QUERIES, _CELLS_AT_ONCE = 8192, 1 << 21


@dataclass(frozen=True, eq=False)
class Fitted:
    """A fitted Auto estimator's state, which routes each query to the model that suits it.

    The `models` share their stored rows. There is always one for rows like those, "random". A table
    with a time column has another for "later" rows, and one with subjects has another for a new
    "group". Each learned and was calibrated on rows held out in that way.
    """

    encoder: Encoder
    models: dict[Scheme, Model]
    settings: VoteSettings
    leaks: dict[str, float]
    threshold: Mapping[Any, float] | None = None  # by label, so that it outlasts new classes

    @cached_property
    def rule(self) -> DecisionRule:
        return DecisionRule.of(self.threshold, self.encoder.target.classes)

    @cached_property
    def main(self) -> Model:
        return self.models["random"]

    @cached_property
    def training(self) -> TrainingSet:
        return self.main.training

    @cached_property
    def plan(self) -> Plan:
        return plan_of(self.training)

    @cached_property
    def input_weights(self) -> dict[str, float]:
        """Each input column's share of the main model's distance and offset."""
        names = (coordinate.name for coordinate in self.encoder.coordinates)
        weights = zip(names, self.main.column_weights, strict=True)
        return by_input_column(self.encoder.schema, weights)

    @property
    def obvious_answer(self) -> str | None:
        """What the baseline for later rows is, in words; None if it is the prior."""
        later = self.models.get("later")
        if not (later and isinstance(later.parameters, Forecaster)):
            return None
        past = later.parameters.analogues.past
        if not past.has_obvious_answer:
            return None
        whose = "each subject's" if past.by_subject else "the"
        if past.obvious_season == 1:
            return f"{whose} latest value"
        return (
            f"{whose} value of {self.encoder.layout.phrase(past.clock.step, past.obvious_season)}"
        )

    # Reading queries

    def table(self, X: Any) -> Table:
        """`X` as a table. Without names it must have the width of the training table."""
        owner = "AutoRegressor" if self.encoder.target.classes is None else "AutoClassifier"
        return table_for(X, self.encoder.schema, owner)

    def encode(self, X: Any) -> Encoded:
        """Stage 1."""
        try:
            return self.encoder.encode(X)  # as given, since a few rows have a faster way
        except InputError:
            self.table(X)  # a wrong width is refused in the words that scikit-learn expects
            raise

    def matches(self, rows: Encoded) -> np.ndarray:
        """The position of a stored row that each row equals, or -1."""
        return self._row_finder(rows.matrix)

    def is_later(self, rows: Encoded) -> np.ndarray:
        """Whether each row is dated after all the stored ones."""
        if not len(self.encoder.layout.time):
            return np.zeros(len(rows), bool)
        return self.encoder.layout.times(rows.matrix) > self.training.latest

    def is_new_subject(self, rows: Encoded) -> np.ndarray:
        """Whether each row's subject has no stored row, or is not given."""
        if not len(self.encoder.layout.subject):
            return np.zeros(len(rows), bool)
        known, subjects = self._subjects, self.encoder.layout.subjects(rows.matrix)
        return known.take(known.searchsorted(subjects), mode="clip") != subjects

    # Answering

    def routed(self, rows: Encoded) -> list[tuple[Model, np.ndarray]]:
        """Each model with the positions of its rows. Of two, the one that errs more gets a row."""
        left, routes = np.arange(len(rows)), []
        for scheme in self._other_schemes:
            own = self._is_for(scheme, rows)[left]
            routes.append((self.models[scheme], left[own]))
            left = left[~own]
        routes.append((self.main, left))
        return [route for route in routes if len(route[1])] or routes[-1:]

    def batches(self, rows: Encoded) -> Iterator[tuple[Model, np.ndarray]]:
        """`routed`, in pieces of modest size. There is one even for no rows."""
        for model, positions in self.routed(rows):
            for span in spans(max(1, len(positions)), self.batch_size):
                yield model, positions[span]

    def answer(self, rows: Encoded, ask: Callable[[Model, Encoded], Any]) -> np.ndarray:
        """The line that `ask` gives for each row, from the model that serves that row."""
        if len(self.models) == 1 and len(rows) <= self.batch_size:
            return ask(self.main, rows)
        lines: Any = None
        for model, positions in self.batches(rows):
            part = ask(model, rows[positions])
            lines = np.empty((len(rows), *part.shape[1:]), part.dtype) if lines is None else lines
            lines[positions] = part
        return lines

    def estimates(self, rows: Encoded) -> np.ndarray:
        """Each row's probabilities, or its value in standard units as a column."""
        return self.answer(rows, lambda model, part: model.estimate(part).values)

    def predictions(self, model: Model, rows: Encoded) -> np.ndarray:
        """The class that the rule decides on, as a code; or the value in the target's units."""
        estimates = model.estimate(rows).values
        if self.encoder.target.classes is None:
            return model.training.task.reported(estimates)
        return self.rule.decide(estimates)

    def bounds(
        self, model: Model, rows: Encoded, estimates: Estimates, coverage: float
    ) -> np.ndarray:
        """A model's intervals or sets. A set has the prediction, and skips no ordered class."""
        bounds = model.bounds(rows, estimates, coverage)
        if self.rule.thresholds:
            bounds[np.arange(len(rows)), self.rule.decide(estimates.values)] = True
        return self.encoder.target.as_runs(bounds)

    def nearest(self, rows: Encoded, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The distances and row numbers of each row's k nearest, by distance and then number."""
        numbers, indexes = self._by_number
        found = self.answer(
            rows, lambda model, part: np.stack(indexes[model].nearest(model.points(part), k), 1)
        )
        beyond = self.answer(rows, Model.distance_beyond)
        return found[:, 0] + beyond[:, None], numbers[found[:, 1].astype(int)]

    @cached_property
    def batch_size(self) -> int:
        """How many queries are answered at once."""
        width = max(len(self.training.coordinates), self.training.task.n_outputs)
        return min(_MOST_QUERIES, 1 + _CELLS_AT_ONCE // width)

    # Changing

    def extended(
        self,
        encoder: Encoder,
        rows: Encoded,
        targets: np.ndarray,
        weights: np.ndarray,
        groups: np.ndarray,
    ) -> Self:
        """With more stored rows under the same parameters. `encoder` already lists them."""
        models = {}
        for scheme, model in self.models.items():
            own = self._subject_groups(rows) if scheme == "group" else groups
            # Where older rows weigh less, a new one weighs as much as the latest.
            recency = (model.training.weights / self.training.weights).max()
            training = model.training.extended(rows, targets, weights * recency, own)
            models[scheme] = model.extended(training)
        return replace(self, encoder=encoder, models=models)

    def with_target(self, target: Target, codes: np.ndarray) -> Self:
        """With the classes in another order, in which each has the new code `codes[old]`."""
        models = {scheme: model.recoded(codes) for scheme, model in self.models.items()}
        return replace(self, encoder=replace(self.encoder, target=target), models=models)

    def using(self, n_jobs: int | None, device: str) -> Self:
        """The same models, answering on other threads or on another device."""
        models = {
            scheme: model.over(replace(model.training, n_jobs=n_jobs, device=device))
            for scheme, model in self.models.items()
        }
        return replace(self, models=models)

    def _is_for(self, scheme: Scheme, rows: Encoded) -> np.ndarray:
        """Whether each row is of the kind that a scheme's model serves."""
        if scheme == "group":
            return self.is_new_subject(rows)
        reference = self.models[scheme].reference
        if isinstance(reference, LaterReferenceSet):  # a subject's row may come after only its own
            return reference.history.is_ahead(rows.matrix)
        return self.is_later(rows)

    @cached_property
    def _row_finder(self) -> RowFinder:
        return RowFinder(self.training.rows)

    @cached_property
    def _by_number(self) -> tuple[np.ndarray, dict[Model, Index]]:
        """The row numbers in order, and each model's rows so, because the first wins a tie."""
        order, indexes = np.argsort(self.encoder.row_numbers), {}
        for model in self.models.values():
            own = model.reference.index
            indexes[model] = own.over(own.rows[order])
        return self.encoder.row_numbers[order], indexes

    @cached_property
    def _other_schemes(self) -> list[Scheme]:
        others = (scheme for scheme in self.models if scheme != "random")
        return sorted(others, key=lambda scheme: -self.models[scheme].calibration.error)

    @cached_property
    def _subjects(self) -> np.ndarray:
        return np.unique(self.encoder.layout.subjects(self.training.rows))

    def _subject_groups(self, rows: Encoded) -> np.ndarray:
        """For new rows, the stored group of their subject, or else a new one."""
        stored, subjects = self.models["group"].training, self.encoder.layout.subjects
        codes = np.append(subjects(stored.rows), subjects(rows.matrix))
        _, first, places = np.unique(codes, True, True, equal_nan=False)
        groups = np.append(stored.groups, stored.groups.max() + 1 + np.arange(len(rows)))
        return groups[first[places[len(stored) :]]]


def plan_of(training: TrainingSet) -> Plan:
    """The ways in which these rows can be held out."""
    layout = training.layout
    subjects = layout.subjects(training.rows) if len(layout.subject) else None
    return Plan(training.groups, training.times if len(layout.time) else None, subjects)
