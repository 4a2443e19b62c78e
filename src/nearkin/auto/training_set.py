"""The training set: the stored rows as they are encoded, with their targets, weights and folds."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from nearkin.auto import recipe
from nearkin.auto.estimates import Estimates
from nearkin.auto.exposure import Exposure
from nearkin.auto.layout import NO_LAYOUT, Layout
from nearkin.auto.links import Link
from nearkin.auto.task import Classification, Regression, Task
from nearkin.core.arrays import appended
from nearkin.distance import TAILS, Tails
from nearkin.search import Index, LeaveOut, Neighborhoods
from nearkin.table import Coordinate
from nearkin.table.encoded import Encoded
from nearkin.validation.duplicates import fingerprints
from nearkin.validation.plan import fold_numbers
from nearkin.vote.tally import ClassVote, MeanVote

_LARGEST_INFLUENCE = 10  # of one group, in times that of the median group
_FEWEST_VALIDATED, _MOST_VALIDATED = 1000, 4000
_VALIDATION_WORK = 1 << 35  # cells that the plain model compares
_VALIDATION_CELLS = 1 << 22  # rows times classes
_WORST_LOSS = 25.0
_LIGHTEST = 1e-12  # of the mean weight, since the kernels sum weights in float32

Shares = Iterator[tuple[Neighborhoods, np.ndarray]]


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Encoded rows in canonical order, which is a shuffle that does not depend on how they came.

    So the first rows are a fair sample, and a model does not depend on the order of its table.
    """

    encoded: Encoded
    coordinates: tuple[Coordinate, ...]
    targets: np.ndarray  # class codes, or values
    task: Task
    weights: np.ndarray  # above 0, with a mean of 1 at fit
    groups: np.ndarray  # the rows of one group are left out together
    folds: np.ndarray  # the same within a group
    tails: Tails  # the rule for outliers that the model was fitted with
    n_jobs: int | None = None
    exposure: Exposure | None = None
    layout: Layout = NO_LAYOUT
    offset: "Offset | None" = None
    holds_rates: bool = False  # whether the exposure and the offset have been taken out
    device: str = "cpu"

    @classmethod
    def of(
        cls,
        encoded: Encoded,
        coordinates: Sequence[Coordinate],
        targets: np.ndarray,
        classes: Sequence[Any] | np.ndarray | None,
        groups: np.ndarray,
        weights: np.ndarray | None = None,
        n_jobs: int | None = None,
        exposure: Exposure | None = None,
        layout: Layout = NO_LAYOUT,
    ) -> "TrainingSet":
        """Rows to learn from, with a task and folds of their own. A regression has no `classes`."""
        weights = np.ones(len(targets)) if weights is None else weights
        task = Regression.of(targets, TAILS) if classes is None else Classification(len(classes))
        parts = targets, task, weights, groups, np.zeros_like(groups)
        return cls(encoded, tuple(coordinates), *parts, TAILS, n_jobs, exposure, layout).refolded()

    @property
    def hardware(self) -> tuple[int | None, str]:
        """What its rows are searched on: `n_jobs` and `device`."""
        return self.n_jobs, self.device

    def __len__(self) -> int:
        return len(self.targets)

    def take(self, positions: np.ndarray) -> "TrainingSet":
        """Some of the rows, with the same folds and task."""
        names = ("encoded", "targets", "weights", "groups", "folds")
        return replace(self, **{name: getattr(self, name)[positions] for name in names})

    def extended(
        self, rows: Encoded, targets: np.ndarray, weights: np.ndarray, groups: np.ndarray
    ) -> "TrainingSet":
        """With more rows at the end, in the same units. A known group keeps its fold."""
        fold_of = np.arange(max(self.groups.max(), groups.max(initial=0)) + 1)
        fold_of %= self.folds.max() + 1
        fold_of[self.groups] = self.folds
        grown = replace(
            self,
            encoded=self.encoded.followed_by(rows),
            targets=appended(self.targets, targets),
            task=self.task.including(targets),
            weights=appended(self.weights, weights),
            groups=appended(self.groups, groups),
            folds=appended(self.folds, fold_of[groups]),
        )
        vars(grown).update(  # or these cached properties would read every cell again
            fingerprints=appended(self.fingerprints, fingerprints(rows.matrix)),
            gap_counts=self.gap_counts + np.isnan(rows.matrix).sum(axis=0),
            lows=np.fmin(self.lows, np.fmin.reduce(rows.matrix)),
            highs=np.fmax(self.highs, np.fmax.reduce(rows.matrix)),
        )
        return grown

    def refolded(self) -> "TrainingSet":
        """Ready to be learned from, after a change of rows, groups or weights."""
        folds = fold_numbers(self.groups, self.task.strata(self.targets), recipe.FOLDS)
        return replace(self, folds=folds, weights=self.weights / self.weights.mean())

    def with_roles(self, roles: Mapping[int, Any]) -> "TrainingSet":
        """With some coordinates "unused", or seen only by their "cycles" if they are dates."""
        pairs = enumerate(self.coordinates)
        changed = (each._replace(role=roles.get(place, each.role)) for place, each in pairs)
        return replace(self, coordinates=tuple(changed))

    # The columns

    @cached_property
    def rows(self) -> np.ndarray:
        """The dense part of the encoding, as (rows, coordinates)."""
        return self.encoded.matrix

    @cached_property
    def compared(self) -> np.ndarray:
        """The coordinates whose values are seen; the hidden too, if that would leave none."""
        hidden = np.isin([each.role for each in self.coordinates], ("unused", "cycles"))
        return np.flatnonzero(~hidden | hidden.all())

    def blocks(self) -> list[np.ndarray]:
        """The coordinates of each text, vector and place, which are compared together."""
        blocks: dict[int, list[int]] = {}
        for place, coordinate in enumerate(self.coordinates):
            if coordinate.role == "part":
                blocks.setdefault(coordinate.column, []).append(place)
        return [np.array(own) for own in blocks.values()]

    @cached_property
    def fingerprints(self) -> np.ndarray:
        """A hash of each row."""
        return fingerprints(self.rows)

    @cached_property
    def lows(self) -> np.ndarray:
        """Each coordinate's smallest value."""
        return np.fmin.reduce(self.rows)

    @cached_property
    def highs(self) -> np.ndarray:
        """Each coordinate's largest value."""
        return np.fmax.reduce(self.rows)

    @cached_property
    def gap_counts(self) -> np.ndarray:
        """Each coordinate's number of gaps."""
        return np.isnan(self.rows).sum(axis=0)

    @cached_property
    def times(self) -> np.ndarray:
        """Each row's time, if the layout has one."""
        return self.layout.times(self.rows)

    @cached_property
    def latest(self) -> float:
        return float(np.fmax.reduce(self.times))

    # The targets

    @cached_property
    def standard_targets(self) -> np.ndarray:
        """Class codes, or values in standard units."""
        return self.task.standardised(self.targets)

    @cached_property
    def standard_zero(self) -> float:
        """Where a value of 0 lies, in standard units."""
        return float(self.task.standardised(np.zeros(1))[0])

    @cached_property
    def ideal_estimates(self) -> sparse.csr_array:
        """The estimate that would be exactly right for each row."""
        return self.task.ideal_estimates(self.standard_targets)

    @cached_property
    def outlying(self) -> np.ndarray:
        """Whether each row's target is a value cut off from the rest, such as 999999."""
        targets = self.targets
        if self.exposure and self.holds_rates:  # one claim in a day is a huge rate, and no slip
            targets = targets * self.exposure.relative(self.rows)
        return self.task.outlying(targets, self.tails)

    @cached_property
    def prior(self) -> np.ndarray:
        """The estimate that ignores the columns, and the outlying targets."""
        weights = self.weights * ~self.outlying
        return self.ideal_estimates.T @ weights / weights.sum()

    @cached_property
    def vote(self) -> ClassVote | MeanVote:
        """The plain vote on the standard targets, under the rows' weights."""
        return self.task.plain_vote(self.standard_targets, self.weights, self.n_jobs)

    def links(self) -> list[Link]:
        """The links that an additive model of these rows might have, the simplest first."""
        return self.task.links(self.targets[~self.outlying], self.prior, bool(self.blocks()))

    # Exposure and offset

    @cached_property
    def rates(self) -> "TrainingSet":
        """The rows as they are learned from and vote: per unit of exposure, and with no offset."""
        if self.offset is None or self.holds_rates:
            return self.per_exposure
        rows = self.offset.removed(self.per_exposure)
        return replace(rows, weights=rows.weights.clip(min=_LIGHTEST), holds_rates=True)

    @cached_property
    def per_exposure(self) -> "TrainingSet":
        """The rows with their targets divided by the exposure, and weighted by it."""
        if self.exposure is None or self.holds_rates:
            return self
        shares = self.exposure.relative(self.rows)
        return replace(
            self.with_roles({self.exposure.coordinate: "unused"}),
            targets=self.targets / shares,
            weights=(self.weights * shares).clip(min=_LIGHTEST),
            holds_rates=True,
        )

    def exposed(self, rows: Encoded, values: np.ndarray) -> np.ndarray:
        """The amounts that some rates, as a column in standard units, come to for these rows."""
        if self.exposure is None:
            return values
        zero = self.standard_zero
        return zero + (values - zero) * self.exposure.relative(rows.matrix)[:, None]

    def baseline(self, rows: Encoded) -> np.ndarray:
        """The estimates that ignore every column but the exposure."""
        return self.exposed(rows, np.tile(self.per_exposure.prior, (len(rows), 1)))

    def exposed_estimates(self, rows: Encoded, rates: Estimates) -> Estimates:
        """Whole estimates, from those that the `rates` give."""
        if self.offset:
            rates = self.offset.restored(self, rows, rates)
        if self.exposure is None:
            return rates
        shares = self.exposure.relative(rows.matrix)
        values, votes = self.exposed(rows, rates.values), self.exposed(rows, rates.votes)
        spreads, errors = shares * rates.spreads, shares * rates.standard_errors
        return Estimates(values, votes, spreads, errors, rates.nearest)

    # Validation

    @cached_property
    def validation_rows(self) -> np.ndarray:
        """The first rows, whose left-out estimates choose the model and calibrate it."""
        most = min(_VALIDATION_CELLS // self.task.n_outputs, _VALIDATION_WORK // self.rows.size)
        return np.arange(min(len(self), np.clip(most, _FEWEST_VALIDATED, _MOST_VALIDATED)))

    @cached_property
    def fewest_others(self) -> int:
        """How many rows remain when the largest group is left out."""
        return len(self) - int(np.bincount(self.groups).max())

    @cached_property
    def influence(self) -> np.ndarray:
        """Each row's part in choosing among models: a huge group errs as one, so it counts less."""
        sizes = np.bincount(self.groups)
        return np.minimum(1, _LARGEST_INFLUENCE * np.median(sizes[sizes > 0]) / sizes[self.groups])

    def leaving_out(self, positions: np.ndarray) -> LeaveOut:
        """The rule that keeps these rows from meeting their own groups."""
        return LeaveOut(self.groups, self.groups[positions])

    def residuals(self, values: np.ndarray) -> np.ndarray:
        """The estimates of the first rows less their targets. A class that they lack has 0."""
        residuals = -self.ideal_estimates[: len(values)].toarray()
        residuals[:, : values.shape[1]] += values
        return residuals

    def losses(self, values: np.ndarray) -> np.ndarray:
        """The first rows' weighted squared residuals, capped where outliers would swamp them."""
        squares = np.square(self.residuals(values)).sum(axis=1)
        weights, cap = self.weights[: len(values)], _WORST_LOSS if self.outlying.any() else None
        return squares.clip(max=cap) * weights / weights.mean()

    def error(self, values: np.ndarray) -> float:
        """The root Brier score, or the RMSE in the target's units, for the first rows."""
        return float(np.sqrt(self.losses(values).mean()) * self.task.unit)


class Offset(Protocol):
    """A known effect of some columns, which the rest of a model does not see; see `monotone`."""

    @property
    def coordinates(self) -> list[int]:
        """Those columns."""

    @property
    def shares(self) -> np.ndarray:
        """The part that each has in how the answers vary."""

    def curves(self, rows: np.ndarray) -> np.ndarray:
        """(rows, columns): the effect of each alone, for a dense matrix of encoded rows."""

    def removed(self, training: TrainingSet) -> TrainingSet:
        """The rows without those columns and their effect."""

    def restored(self, training: TrainingSet, rows: Encoded, found: Estimates) -> Estimates:
        """The estimates for some rows with the effect, from those without it."""


class ReferenceSet(Protocol):
    """A training set under a fixed metric, in which queries find their neighbours.

    The plain model and the learned one each have their own.
    """

    @property
    def training(self) -> TrainingSet:
        """The stored rows."""

    @property
    def index(self) -> Index:
        """The search."""

    @property
    def axis_shares(self) -> np.ndarray:
        """(axes, coordinates): the part of each of the index's axes that a coordinate supplies."""

    def points(self, rows: Encoded) -> np.ndarray:
        """The rows as `index` takes them."""

    def estimate(self, rows: Encoded, leave_out: LeaveOut | None = None) -> Estimates:
        """The answers for new rows, in arrays that the caller may change."""

    def shares(self, rows: Encoded) -> Shares:
        """Batches of neighbours, with each one's share of its query's vote."""

    def estimate_training(self, positions: np.ndarray) -> Estimates:
        """The answers for stored rows, in which their groups and their own targets have no part."""

    def shares_training(self, positions: np.ndarray) -> Shares:
        """The shares behind `estimate_training`."""

    def extended(self, training: TrainingSet) -> "ReferenceSet":
        """Over a training set that begins with its own rows, and may have new classes."""
