"""A model: one metric over the stored rows, with its calibration. It answers for encoded rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from nearkin.auto.balance import Balance
from nearkin.auto.calibration import Calibration, Distribution, Sets, interval_levels
from nearkin.auto.ensemble import Ensemble
from nearkin.auto.estimates import Estimates
from nearkin.auto.forecaster import Forecaster, LaterReferenceSet
from nearkin.auto.past.history import History
from nearkin.auto.plain import Plain
from nearkin.auto.training_set import ReferenceSet, Shares, TrainingSet
from nearkin.auto.uncertainty import (
    CellRules,
    Horizon,
    UnusualCells,
    largest_differences,
    mean_distance,
    outside,
)
from nearkin.core.errors import InputError
from nearkin.table.encoded import Encoded


@dataclass(frozen=True, eq=False)
class Model:
    """The plain or the learned model, with what it needs for queries that are out of the ordinary.

    All but the stored rows is frozen at fit, so that rows can be added.
    """

    parameters: Plain | Ensemble | Forecaster
    training: TrainingSet
    reference: ReferenceSet  # over the training set's `rates`
    balance: Balance | None  # None for classes, and for a plain vote that was asked for
    calibration: Calibration
    cell_rules: CellRules
    far_distance: float  # to the nearest row, past which a query is remote
    selection: dict[str, Any]  # how it was chosen, for `selection_`
    horizon: Horizon | None = None  # if it may be asked about later rows

    @cached_property
    def unusual(self) -> UnusualCells:
        proxies = self.horizon.time_proxies if self.horizon else np.zeros(0, np.int64)
        return UnusualCells(self.training, self.cell_rules, proxies)

    @property
    def column_weights(self) -> np.ndarray:
        """Each coordinate's part in the answers. A monotone one has that of its term."""
        weights = self.parameters.column_weights
        if (offset := self.training.offset) is None:
            return weights
        weights = weights * (1 - offset.shares.sum())
        weights[offset.coordinates] = offset.shares
        return weights / (weights.sum() or 1)

    def over(self, training: TrainingSet) -> Self:
        """The same parameters over other stored rows."""
        return replace(self, training=training, reference=self.parameters.over(training.rates))

    def extended(self, training: TrainingSet) -> Self:
        """The same over stored rows that begin with its own."""
        return replace(self, training=training, reference=self.reference.extended(training.rates))

    def recoded(self, codes: np.ndarray) -> Self:
        """The model in which each class has the new code `codes[old]`."""
        scores = self.calibration.scores
        scores = replace(scores, categories=codes[scores.categories])
        calibration = replace(self.calibration, scores=scores)
        model = replace(self, parameters=self.parameters.recoded(codes), calibration=calibration)
        return model.over(replace(self.training, targets=codes[self.training.targets]))

    # Answers

    def estimate(self, rows: Encoded, without: np.ndarray | None = None) -> Estimates:
        """The answers for rows. For each, the group of the stored row `without` has no vote.

        A gap that nothing was learned about is imputed several times, and the answers averaged.
        """
        if not np.count_nonzero(np.isnan(rows.matrix)):  # for one row, quicker than `any`
            return self._estimate(rows, without)
        completed, needy, imputations = self._imputed(rows)
        estimates = self._estimate(completed, without)
        if len(needy):
            others = None if without is None else without[needy]
            estimates.values[needy] = self._values(rows[needy], imputations, others).mean(axis=0)
        blank = self._is_blank(rows)
        estimates.values[blank] = estimates.votes[blank] = self.training.prior
        estimates.spreads[blank] = estimates.standard_errors[blank] = 1.0
        estimates.nearest[blank] = np.inf
        return estimates

    def estimate_training(self, positions: np.ndarray) -> Estimates:
        """The answers for stored rows, in which their groups and their own targets have no part."""
        rates = self.reference.estimate_training(positions)
        return as_amounts(self.training, self.balance, self.training.encoded[positions], rates)

    def baseline(self, rows: Encoded) -> np.ndarray:
        """The obvious estimates: from a subject's own past if it has one, and else the prior."""
        estimates, reference = self.training.baseline(rows), self.reference
        if isinstance(reference, LaterReferenceSet) and reference.history.past.has_obvious_answer:
            history = self._real_history if self.training.offset else reference.history
            rates = reference.standard(history.obvious(rows.matrix))[:, None]
            return np.where(np.isnan(rates), estimates, self.training.exposed(rows, rates))
        return estimates

    def bounds(self, rows: Encoded, estimates: Estimates, coverage: float) -> np.ndarray:
        """Each row's interval in the target's units, or for each class whether it is in the set."""
        if isinstance(self.calibration, Sets):
            return self.calibration.sets(estimates, self._added_errors(rows), coverage)
        return self.quantiles(rows, estimates, interval_levels(coverage))

    def quantiles(self, rows: Encoded, estimates: Estimates, levels: np.ndarray) -> np.ndarray:
        """Each row's quantiles in the target's units, as (rows, levels)."""
        if not isinstance(self.calibration, Distribution):
            raise InputError("Quantiles are for a number, and this model predicts a class.")
        added = self._added_errors(rows)
        return self.calibration.quantiles(self.training.task, rows, estimates, added, levels)

    # Neighbours

    def points(self, rows: Encoded) -> np.ndarray:
        """The rows as the reference set's index takes them."""
        return self.reference.points(self._imputed(rows)[0])

    def shares(self, rows: Encoded) -> Shares:
        """The neighbours behind `estimate`, and their shares of the vote."""
        blank, beyond = self._is_blank(rows), self.distance_beyond(rows)
        for found, shares in self.reference.shares(self._imputed(rows)[0]):
            found = replace(found, distances=found.distances + beyond[found.queries][found.owners])
            yield found, np.where(blank[found.queries][found.owners], 0, shares)

    def distance_beyond(self, rows: Encoded) -> np.ndarray:
        """What each row's numbers past the stored range add to its distance from every row.

        The search cannot see that: a learned warp ends with the training range, and the model for
        later rows may not look at the time at all.
        """
        excess = outside(rows.matrix, self.training.lows, self.training.highs) * self._is_clamped
        if not excess.any():
            return np.zeros(len(rows))
        # Two values at random are a third of their range apart.
        unit = 3 * mean_distance(self.reference.index)
        return unit * (excess * self.cell_rules.donor_weights).sum(axis=1)

    def hidden_distances(self, row: Encoded, positions: np.ndarray) -> np.ndarray:
        """What monotone columns would add to one row's distances from some stored rows.

        They have no part in the vote, but a reader expects the rows shown to be alike in them too.
        """
        if (offset := self.training.offset) is None:
            return np.zeros(len(positions))
        apart = np.abs(offset.curves(self.training.rows[positions]) - offset.curves(row.matrix))
        return apart @ self._hidden_weights

    def remoteness(self, rows: Encoded, estimates: Estimates) -> np.ndarray:
        """Above 1 for a row unusually far from its nearest, or a number far outside its range."""
        by_cell = self.unusual.remoteness(rows.matrix).max(axis=1)
        return np.maximum(estimates.nearest / self.far_distance, by_cell)

    def far_cells(self, rows: Encoded, remote: np.ndarray) -> np.ndarray:
        """The cells that make the `remote` rows so."""
        cells = self.unusual.far(rows.matrix)
        if (others := remote & ~cells.any(axis=1) & ~self._is_blank(rows)).any():
            cells[others] = largest_differences(self.reference, self.points(rows[others]))
        return cells

    @cached_property
    def _hidden_weights(self) -> np.ndarray:
        """Each monotone column's weight in a distance, so that it counts as in `column_weights`."""
        offset = self.training.offset
        assert offset
        spreads = offset.curves(self.training.rows[self.training.validation_rows]).std(axis=0)
        unit = mean_distance(self.reference.index) / max(1 - offset.shares.sum(), 0.1)
        return unit * offset.shares / np.where(spreads > 0, spreads, np.inf)

    @cached_property
    def _real_history(self) -> History:
        """A forecaster's history of the targets as they were, with their offsets left in."""
        assert isinstance(self.parameters, Forecaster)
        return History(self.parameters.analogues.past, self.training.per_exposure)

    @cached_property
    def _is_clamped(self) -> np.ndarray:
        """The coordinates along which the search does not follow a number past its range."""
        training = self.training
        is_number = np.array([each.role != "category" for each in training.coordinates])
        clamped = is_number & (training.lows < training.highs)
        clamped[training.rates.compared] &= not isinstance(self.parameters, Plain)
        if training.exposure:
            clamped[training.exposure.coordinate] = False
        return clamped

    def _estimate(self, rows: Encoded, without: np.ndarray | None) -> Estimates:
        leave_out = None if without is None else self.training.leaving_out(without)
        return as_amounts(
            self.training, self.balance, rows, self.reference.estimate(rows, leave_out)
        )

    def _values(
        self, rows: Encoded, versions: np.ndarray, without: np.ndarray | None = None
    ) -> np.ndarray:
        """The estimates for a stack of versions of the rows, as (versions, rows, outputs)."""
        without = None if without is None else np.tile(without, len(versions))
        values = self._estimate(rows.versions(versions), without).values
        return values.reshape(*versions.shape[:2], -1)

    def _imputed(self, rows: Encoded) -> tuple[Encoded, np.ndarray, np.ndarray]:
        """The rows with the donors' median in each gap that the parameters cannot read.

        Also returns which rows have such a gap, and their imputations by each donor.
        """
        cells = self.unusual.unlearned_gaps(rows.matrix) & isinstance(self.parameters, Ensemble)
        if not len(needy := np.flatnonzero(cells.any(axis=1))):
            return rows, needy, rows.matrix[None, :0]
        matrix = rows.matrix.copy()
        imputations = self.unusual.imputations(matrix[needy], cells[needy])
        matrix[needy] = np.sort(imputations, axis=0)[len(imputations) // 2]
        return replace(rows, matrix=matrix), needy, imputations

    def _added_errors(self, rows: Encoded) -> np.ndarray:
        """The standard errors that rare gaps, numbers out of range and lateness add."""
        unusual, matrix = self.unusual, rows.matrix
        errors = np.zeros((len(rows), self.training.task.n_outputs))
        gaps = unusual.rare_gaps(matrix) & ~self._is_blank(rows)[:, None]
        if (needy := gaps.any(axis=1)).any():
            values = self._values(rows[needy], unusual.imputations(matrix[needy], gaps[needy]))
            # The true cell is one more draw, and the mean of the others is itself uncertain.
            errors[needy] = values.std(axis=0, ddof=1) * np.sqrt(1 + 1 / len(values))
        excess = unusual.excess(matrix).max(axis=1)
        if (beyond := excess > 0).any():
            # An estimate may change as much outside the range as it does over as long a way inside.
            edge, inside = self._values(rows[beyond], unusual.mirrored(matrix[beyond]))
            change = (edge - inside) * excess[beyond, None].clip(min=1)
            errors[beyond] = np.hypot(errors[beyond], change)
        if self.horizon:
            return np.hypot(errors, self.horizon.added_errors(matrix, self.training))
        return errors

    def _is_blank(self, rows: Encoded) -> np.ndarray:
        """Rows with no cell at all are like no others, and get the prior."""
        return np.isnan(rows.matrix[:, self.training.compared]).all(axis=1)


def as_amounts(
    training: TrainingSet, balance: Balance | None, rows: Encoded, rates: Estimates
) -> Estimates:
    """A reference set's estimates, balanced and then given any offset and exposure."""
    if balance:
        rates = Estimates(balance(rates.values), *rates[1:])
    return training.exposed_estimates(rows, rates)
