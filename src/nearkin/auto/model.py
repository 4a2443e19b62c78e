"""One metric over the stored rows, and what it answers about encoded rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from nearkin.auto.estimates import Estimates, Shares, Voters
from nearkin.auto.metric import Ensemble
from nearkin.auto.plain import Plain
from nearkin.auto.training_set import TrainingSet
from nearkin.auto.uncertainty.conformal import Calibration, check_coverage
from nearkin.auto.uncertainty.guesses import Guesses, outside
from nearkin.auto.uncertainty.horizon import Horizon
from nearkin.auto.uncertainty.remoteness import chief_differences, usual_distance
from nearkin.search import LeaveOut


@dataclass(frozen=True, eq=False)
class Model:
    """All but `voters` is frozen at fit, so rows can come and go."""

    parameters: Plain | Ensemble
    voters: Voters
    calibration: Calibration
    reach: float  # the distance to the nearest row past which a row is far
    selection: dict[str, Any]
    horizon: Horizon | None = None  # if it may be asked about later rows

    @cached_property
    def training(self) -> TrainingSet:
        return self.voters.training

    @property
    def column_weights(self) -> np.ndarray:
        return self.parameters.column_weights

    @cached_property
    def guesses(self) -> Guesses:
        clocks = self.horizon.clocks if self.horizon else np.zeros(0, np.int64)
        return Guesses(self.training, self.column_weights, clocks)

    def over(self, training: TrainingSet) -> "Model":
        """The same parameters over other stored rows."""
        return replace(self, voters=self.parameters.over(training))

    def recoded(self, codes: np.ndarray) -> "Model":
        """The model in which each class has the new code `codes[old]`."""
        parameters = self.parameters.recoded(codes)
        training = replace(self.training, targets=codes[self.training.targets])
        calibration = replace(self.calibration, classes=codes[self.calibration.classes])
        voters = parameters.over(training)
        return replace(self, parameters=parameters, voters=voters, calibration=calibration)

    def estimate(self, rows: np.ndarray, without: np.ndarray | None = None) -> Estimates:
        """The answers for rows. For each, the group of the stored row `without` has no vote."""
        if not np.count_nonzero(np.isnan(rows)):  # for one row, quicker than `any`
            return self._estimate(rows, without)
        completed, needy, variants = self._completed(rows)
        estimates = self._estimate(completed, without)
        if len(needy):
            others = None if without is None else without[needy]
            estimates.values[needy] = self._values_of(variants, others).mean(axis=0)
        blank = self._is_blank(rows)
        estimates.values[blank] = estimates.votes[blank] = self.training.prior
        estimates.spreads[blank] = estimates.doubts[blank] = 1.0
        estimates.nearest[blank] = np.inf
        return estimates

    def predict(self, rows: np.ndarray) -> np.ndarray:
        """Each row's most probable class as a code, or its value in the target's units."""
        values = self.estimate(rows).values
        return values.argmax(axis=1) if self.training.n_classes else self.in_units(values)

    def points(self, rows: np.ndarray) -> np.ndarray:
        """The rows as the voters' index takes them."""
        return self.voters.points(self._completed(rows)[0])

    def shares(self, rows: np.ndarray) -> Shares:
        """The neighbours behind `estimate`, and their shares."""
        blank, beyond = self._is_blank(rows), self.distance_beyond(rows)
        for found, shares in self.voters.shares(self._completed(rows)[0]):
            found = replace(found, distances=found.distances + beyond[found.queries][found.owners])
            yield found, np.where(blank[found.queries][found.owners], 0, shares)

    def distance_beyond(self, rows: np.ndarray) -> np.ndarray:
        """What each row's numbers past the stored range add to its distance from every row.

        The search cannot see that: a learned warp ends with the training range, and the model for
        later rows may not look at the time at all.
        """
        training = self.training
        excess = outside(rows, training.lows, training.highs) * self._unseen_ends
        if not excess.any():
            return np.zeros(len(rows))
        # Two values at random are a third of their range apart.
        return 3 * usual_distance(self.voters.index) * (excess * self.guesses.weights).sum(axis=1)

    @cached_property
    def _unseen_ends(self) -> np.ndarray:
        """The coordinates along which the search does not follow a number past its range."""
        training = self.training
        roles = [coordinate.role for coordinate in training.coordinates]
        unseen = ~np.isin(roles, ("category", "term")) & (training.lows < training.highs)
        unseen[training.compared] &= isinstance(self.parameters, Ensemble)
        return unseen

    def in_units(self, values: np.ndarray) -> np.ndarray:
        """Probabilities as they are; values in the target's own units."""
        origin, unit = self.training.units
        return values if self.training.n_classes else origin + unit * values[:, 0]

    def interval(self, rows: np.ndarray, estimates: Estimates, coverage: float) -> np.ndarray:
        """A low and a high bound per row, in the target's units."""
        check_coverage(coverage)
        half = self.calibration.half_widths(estimates, self._slack(rows), coverage)[:, None]
        return np.column_stack([self.in_units(estimates.values + side * half) for side in (-1, 1)])

    def sets(self, rows: np.ndarray, estimates: Estimates, coverage: float) -> np.ndarray:
        """Per row and class, whether it cannot be ruled out."""
        check_coverage(coverage)
        return self.calibration.sets(estimates.values, self._slack(rows), coverage)

    def remoteness(self, rows: np.ndarray, estimates: Estimates) -> np.ndarray:
        """Above 1 for a row unusually far from its nearest, or a number far outside its range."""
        return np.maximum(estimates.nearest / self.reach, self.guesses.farness(rows).max(axis=1))

    def far_cells(self, rows: np.ndarray, remote: np.ndarray) -> np.ndarray:
        """The cells that make the `remote` rows so."""
        cells = self.guesses.far(rows)
        if (unexplained := remote & ~cells.any(axis=1) & ~self._is_blank(rows)).any():
            cells[unexplained] = chief_differences(self.voters, self.points(rows[unexplained]))
        return cells

    def _estimate(self, rows: np.ndarray, without: np.ndarray | None) -> Estimates:
        leave_out: LeaveOut | None = None if without is None else self.training.leaving_out(without)
        return self.voters.estimate(rows, leave_out)

    def _values_of(self, variants: np.ndarray, without: np.ndarray | None = None) -> np.ndarray:
        """The estimates for a stack of versions of some rows."""
        without = None if without is None else np.tile(without, len(variants))
        values = self._estimate(np.concatenate(variants), without).values
        return values.reshape(*variants.shape[:2], -1)

    def _completed(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows with a middling value in each gap that the parameters cannot read.

        Also which rows have such a gap, and their versions from all the donors.
        """
        cells = self.guesses.unlearned(rows) & isinstance(self.parameters, Ensemble)
        if not len(needy := np.flatnonzero(cells.any(axis=1))):
            return rows, needy, rows[None, :0]
        rows, variants = rows.copy(), self.guesses.completions(rows[needy], cells[needy])
        rows[needy] = np.sort(variants, axis=0)[len(variants) // 2]
        return rows, needy, variants

    def _slack(self, rows: np.ndarray) -> np.ndarray:
        """The standard error that lateness and guessed cells add; the cells', by trying others."""
        slack = np.zeros((len(rows), len(self.training.prior)))
        filled = self.guesses.filled(rows) & ~self._is_blank(rows)[:, None]
        if (needy := filled.any(axis=1)).any():
            values = self._values_of(self.guesses.completions(rows[needy], filled[needy]))
            # The true cell is one more draw, and the mean of the others is itself uncertain.
            slack[needy] = values.std(axis=0, ddof=1) * np.sqrt(1 + 1 / len(values))
        excess = self.guesses.excess(rows).max(axis=1)
        if (beyond := excess > 0).any():
            edge, inside = self._values_of(self.guesses.mirrored(rows[beyond]))
            change = (edge - inside) * excess[beyond, None].clip(min=1)
            slack[beyond] = np.hypot(slack[beyond], change)
        return np.hypot(slack, self.horizon.slack(rows, self.training)) if self.horizon else slack

    def _is_blank(self, rows: np.ndarray) -> np.ndarray:
        """Rows with no cell at all are like no others, and get the prior."""
        return np.isnan(rows[:, self.training.compared]).all(axis=1)
