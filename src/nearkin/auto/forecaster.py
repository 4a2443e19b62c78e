"""The model for later rows: start from the subject's own past, and let analogues say the change.

Each stored row is set beside a forecast that was made for it from an earlier origin. It then shows
how a subject in that state went on to differ from its forecast: by a factor for an amount, and
otherwise by a sum. The usual learner finds which states and columns make rows alike in that. This
is the *method of analogues*. For classes, the state is only some more columns.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, ClassVar, Self

import numpy as np

from nearkin.auto.ensemble import Ensemble
from nearkin.auto.estimates import Estimates
from nearkin.auto.past.history import History, Past, States
from nearkin.auto.plain import Plain
from nearkin.auto.task import Classification, Regression
from nearkin.auto.training_set import ReferenceSet, Shares, TrainingSet
from nearkin.core.arrays import appended
from nearkin.core.codec import POSITIVE, Floats, require
from nearkin.search import Index, LeaveOut
from nearkin.table.encoded import Encoded


@dataclass(frozen=True, eq=False)
class Analogues:
    """How stored rows become the training set of their changes."""

    past: Past
    roles: list[str]  # of the stored rows' coordinates, among which a trend is unused
    task: Regression | None  # the units of a change; None for classes
    usual_error: Annotated[float, Floats(least=POSITIVE)]  # of a change, beside which rows weigh
    farthest: Annotated[float, Floats(least=POSITIVE)]  # errors; a larger change is winsorised
    weight_range: Annotated[float, Floats(least=1)]  # by which a row may outweigh the usual one

    @property
    def no_change(self) -> float:
        return 1.0 if self.past.transform else 0.0

    def of(self, training: TrainingSet, states: States) -> TrainingSet:
        """The rows with their states as columns, and their changes as targets."""
        rows = replace(
            training.with_roles(dict(enumerate(self.roles))),
            encoded=with_states(training.encoded, states),
            exposure=None,
        )
        owners = (training.coordinates[place] for place in self.owners(training))
        rows = replace(
            rows, coordinates=(*rows.coordinates, *(x._replace(role="number") for x in owners))
        )
        if self.task is None:
            return rows
        changes, errors = self.changes(training, states)
        if self.past.is_mixed:  # then a row's own noise dwarfs the forecast's
            return replace(rows, targets=changes, task=self.task)
        # A start near 0 makes any change a huge factor, which says little of other rows.
        reaches = self.farthest * np.minimum(errors, self.usual_error * self.weight_range**0.5)
        changes = changes.clip(self.no_change - reaches, self.no_change + reaches)
        lightest = self.weight_range**-3
        precisions = np.square(self.usual_error / errors).clip(lightest, self.weight_range)
        is_telling = states.known & ~training.outlying
        return replace(
            rows,
            targets=np.where(is_telling, changes, self.no_change),
            task=self.task,
            weights=training.weights * np.where(is_telling, precisions, lightest),
        )

    def changes(self, training: TrainingSet, states: States) -> tuple[np.ndarray, np.ndarray]:
        """How each row's target differs from its start, and the error of that start as a change."""
        if not self.past.transform:
            return training.standard_targets - states.starts, states.errors
        amounts = 1 - training.standard_targets / training.standard_zero
        return amounts / states.starts, states.errors / states.starts

    def owners(self, training: TrainingSet) -> np.ndarray:
        """The coordinate that each feature of a state counts under: the time, or a covariate."""
        covariates = self.past.covariates
        return np.append(
            np.full(self.past.n_features - len(covariates), training.layout.time[0]), covariates
        )


@dataclass(frozen=True, eq=False)
class Forecaster:
    """The parameters of the model for later rows. The stored rows are kept apart."""

    kind: ClassVar[str] = "forecaster"

    analogues: Analogues
    learned: Plain | Ensemble  # from the training set of the analogues
    # What the analogues say is drawn towards a `centre`, as far as held-out periods called for.
    trust: Annotated[float, Floats(least=0)]
    centre: float
    column_weights: Annotated[np.ndarray, Floats(None, least=0)]

    def over(self, training: TrainingSet) -> "LaterReferenceSet":
        history = History(self.analogues.past, training)
        states = history.stored_states(training)
        inner = self.learned.over(self.analogues.of(training, states))
        return LaterReferenceSet(self, training, history, states, inner)

    def recoded(self, codes: np.ndarray) -> Self:
        """For classes of which each has got the new code `codes[old]`."""
        past = replace(self.analogues.past, classes=codes[self.analogues.past.classes])
        analogues = replace(self.analogues, past=past)
        return replace(self, analogues=analogues, learned=self.learned.recoded(codes))

    def check_reads(self, training: TrainingSet) -> None:
        """Refuse parameters that were not learned from rows like these."""
        analogues, count = self.analogues, len(training)
        analogues.past.check_reads(training)
        require((analogues.task is None) == isinstance(training.task, Classification))
        pairs = zip(analogues.roles, training.coordinates, strict=True)
        require(all(role in (own.role, "cycles", "unused") for role, own in pairs))
        ones, features = np.ones(count), np.zeros((count, analogues.past.n_features))
        self.learned.check_reads(analogues.of(training, States(ones > 0, ones, ones, features)))


@dataclass(frozen=True, eq=False)
class LaterReferenceSet:
    """A forecaster over stored rows; see `ReferenceSet`. Its neighbours are the analogues."""

    forecaster: Forecaster
    training: TrainingSet
    history: History
    states: States  # of the stored rows
    inner: ReferenceSet

    @property
    def index(self) -> Index:
        return self.inner.index

    @cached_property
    def axis_shares(self) -> np.ndarray:
        return self.by_coordinate(self.inner.axis_shares)

    def by_coordinate(self, parts: np.ndarray) -> np.ndarray:
        """Parts for each column of the analogues, with those of the state added to their owners."""
        width = len(self.training.coordinates)
        totals = parts[..., :width].copy()
        for place, owner in enumerate(self.forecaster.analogues.owners(self.training), width):
            totals[..., owner] += parts[..., place]
        return totals

    def points(self, rows: Encoded) -> np.ndarray:
        return self.inner.points(with_states(rows, self.history.states(rows)))

    def estimate(self, rows: Encoded, leave_out: LeaveOut | None = None) -> Estimates:
        states = self.history.states(rows)
        return self.applied(self.inner.estimate(with_states(rows, states), leave_out), states)

    def shares(self, rows: Encoded) -> Shares:
        return self.inner.shares(with_states(rows, self.history.states(rows)))

    def estimate_training(self, positions: np.ndarray) -> Estimates:
        states = States(*(part[positions] for part in self.states))
        return self.applied(self.inner.estimate_training(positions), states)

    def shares_training(self, positions: np.ndarray) -> Shares:
        return self.inner.shares_training(positions)

    def extended(self, training: TrainingSet) -> "LaterReferenceSet":
        """Rows that fill in earlier periods change the states of others, so all start afresh."""
        analogues = self.forecaster.analogues
        added, clock = (
            training.take(np.arange(len(self.training), len(training))),
            analogues.past.clock,
        )
        is_after = clock.periods(added.times) >= clock.periods(np.array([self.training.latest]))
        if (
            not is_after.all()
            or (training.outlying[: len(self.training)] != self.training.outlying).any()
        ):
            return self.forecaster.over(training)
        history = History(analogues.past, training)
        pairs = zip(self.states, history.stored_states(added), strict=True)
        states = States(*(appended(old, new) for old, new in pairs))
        inner = self.inner.extended(analogues.of(training, states))
        return LaterReferenceSet(self.forecaster, training, history, states, inner)

    def standard(self, values: np.ndarray) -> np.ndarray:
        """Values of the past in standard units. It has an amount over the mean."""
        is_amount = self.forecaster.analogues.past.transform
        return (1 - values) * self.training.standard_zero if is_amount else values

    def applied(self, changes: Estimates, states: States) -> Estimates:
        """The estimates that follow from the starts, and from what the analogues say of changes."""
        forecaster, analogues = self.forecaster, self.forecaster.analogues
        if (task := analogues.task) is None:
            return changes
        voted, starts = task.in_units(np.hstack([changes.values, changes.votes])), states.starts
        voted = forecaster.centre + forecaster.trust * (voted - forecaster.centre)
        if analogues.past.transform:
            values, unit = starts[:, None] * voted.clip(min=0), -self.training.standard_zero
            own_unit, errors = unit * starts * task.unit, unit * states.errors * np.abs(voted[:, 0])
        else:
            values, own_unit, errors = starts[:, None] + voted, task.unit, states.errors
        if analogues.past.is_mixed:
            errors = np.hypot(errors, own_unit * changes.standard_errors)
        values, votes = np.hsplit(self.standard(values), 2)
        return Estimates(values, votes, own_unit * changes.spreads, errors, changes.nearest)


def with_states(rows: Encoded, states: States) -> Encoded:
    """Encoded rows, followed by the features of their states."""
    return replace(rows, matrix=np.hstack([rows.matrix, states.features]))
