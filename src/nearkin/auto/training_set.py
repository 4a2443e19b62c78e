"""The rows that a model stores and learns from, and how far an estimate is from their targets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from nearkin.auto.constants import CONSTANTS, Constants
from nearkin.auto.scaling import tame_range
from nearkin.core.growing import appended
from nearkin.search import LeaveOut
from nearkin.table import Coordinate
from nearkin.validation.duplicates import fingerprints
from nearkin.validation.plan import fold_numbers
from nearkin.vote.tally import ClassVote, MeanVote

FOLDS = 4
_LOUDEST_GROUP = 10  # times the median group
_FEWEST_CHECKED, _MOST_CHECKED = 1000, 4000
_CHECKED_WORK = 1 << 35  # cells that the plain model compares
_CHECKED_CELLS = 1 << 22  # rows times classes
_WORST_LOSS = 25.0
_FARTHEST = 1e15  # standard units, whose square a float32 still holds


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Encoded rows in canonical order, so that the first of them are a fair sample.

    Inside the package an estimate is always a line per row: a probability per class, or one
    number in standard units.
    """

    rows: np.ndarray
    coordinates: tuple[Coordinate, ...]
    targets: np.ndarray  # class codes, or values
    n_classes: int  # 0 for regression; a class may have no row
    weights: np.ndarray  # above 0, with a mean of 1 at fit
    groups: np.ndarray  # the rows of one group are left out together
    folds: np.ndarray  # below `FOLDS`, and the same within a group
    units: tuple[float, float]  # the origin and length of the standard unit
    constants: Constants  # those of the code that fitted the model
    n_jobs: int | None = None

    @classmethod
    def of(
        cls,
        rows: np.ndarray,
        coordinates: Sequence[Coordinate],
        targets: np.ndarray,
        n_classes: int,
        groups: np.ndarray,
        weights: np.ndarray | None = None,
        n_jobs: int | None = None,
    ) -> "TrainingSet":
        """Rows to learn from, with folds and units of their own."""
        weights = np.ones(len(rows)) if weights is None else weights
        units = (0.0, 1.0) if n_classes else _units(targets)
        parts = targets, n_classes, weights, groups, np.zeros_like(groups), units
        return cls(rows, tuple(coordinates), *parts, CONSTANTS, n_jobs).refolded()

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, positions: np.ndarray) -> "TrainingSet":
        """Some of the rows, with the same folds and units."""
        names = ("rows", "targets", "weights", "groups", "folds")
        return replace(self, **{name: getattr(self, name)[positions] for name in names})

    def extended(
        self, rows: np.ndarray, targets: np.ndarray, weights: np.ndarray, groups: np.ndarray
    ) -> "TrainingSet":
        """With more rows at the end, in the same units. A known group keeps its fold."""
        fold_of = np.arange(max(self.groups.max(), groups.max(initial=0)) + 1)
        fold_of %= self.folds.max() + 1
        fold_of[self.groups] = self.folds
        grown = replace(
            self,
            rows=appended(self.rows, rows),
            targets=appended(self.targets, targets),
            n_classes=self.n_classes and max(self.n_classes, int(targets.max(initial=0)) + 1),
            weights=appended(self.weights, weights),
            groups=appended(self.groups, groups),
            folds=appended(self.folds, fold_of[groups]),
        )
        vars(grown).update(  # or these would read every cell again
            prints=appended(self.prints, fingerprints(rows)),
            gap_counts=self.gap_counts + np.isnan(rows).sum(axis=0),
            lows=np.fmin(self.lows, np.fmin.reduce(rows)),
            highs=np.fmax(self.highs, np.fmax.reduce(rows)),
        )
        return grown

    def refolded(self) -> "TrainingSet":
        """Ready to be learned from, after a change of rows, groups or weights."""
        folds = fold_numbers(self.groups, self.targets if self.n_classes else None, FOLDS)
        return replace(self, folds=folds, weights=self.weights / self.weights.mean())

    def with_roles(self, roles: Mapping[int, Any]) -> "TrainingSet":
        """With some coordinates "unused", or seen only by their "cycles" if they are dates."""
        pairs = enumerate(self.coordinates)
        changed = (each._replace(role=roles.get(place, each.role)) for place, each in pairs)
        return replace(self, coordinates=tuple(changed))

    @cached_property
    def compared(self) -> np.ndarray:
        """The coordinates whose values are seen; the hidden too, if that would leave none."""
        roles = np.array([each.role for each in self.coordinates])
        hidden = np.isin(roles, ("unused", "cycles", "term"))
        return np.flatnonzero((roles != "term") & (~hidden | hidden.all()))

    @cached_property
    def prints(self) -> np.ndarray:
        """The rows' fingerprints."""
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
        return np.isnan(self.rows).sum(axis=0)

    @cached_property
    def target_matrix(self) -> sparse.csr_array:
        """The estimate that would be exactly right for each row."""
        count, (origin, unit) = len(self), self.units
        if self.n_classes:
            values, outputs = np.ones(count), self.targets
        else:
            with np.errstate(over="ignore"):
                values = ((self.targets - origin) / unit).clip(-_FARTHEST, _FARTHEST)
            outputs = np.zeros(count, np.int64)
        shape = count, self.n_classes or 1
        return sparse.csr_array((values, outputs, np.arange(count + 1)), shape)

    @cached_property
    def wild(self) -> np.ndarray:
        """Whether each row's target is a value cut off from the rest, such as 999999."""
        if self.n_classes:
            return np.zeros(len(self), bool)
        low, high = tame_range(self.targets, self.constants.tails)
        return (self.targets < low) | (self.targets > high)

    @cached_property
    def vote(self) -> ClassVote | MeanVote:
        """The plain vote on the target matrix, under the rows' weights."""
        if self.n_classes:
            return ClassVote(self.targets, self.n_classes, self.weights, self.n_jobs)
        return MeanVote(self.target_matrix.data, self.weights, self.n_jobs)

    @cached_property
    def prior(self) -> np.ndarray:
        """The estimate that ignores the columns, and the wild targets."""
        weights = self.weights * ~self.wild
        return self.target_matrix.T @ weights / weights.sum()

    @cached_property
    def checked(self) -> np.ndarray:
        """The first rows, whose left-out estimates choose the model and calibrate it."""
        affordable = min(_CHECKED_CELLS // (self.n_classes or 1), _CHECKED_WORK // self.rows.size)
        return np.arange(min(len(self), np.clip(affordable, _FEWEST_CHECKED, _MOST_CHECKED)))

    @cached_property
    def fewest_others(self) -> int:
        """How many rows remain when the largest group is left out."""
        return len(self) - int(np.bincount(self.groups).max())

    @cached_property
    def say(self) -> np.ndarray:
        """Each row's part in choosing among models: a huge group errs as one, so it counts less."""
        sizes = np.bincount(self.groups)
        return np.minimum(1, _LOUDEST_GROUP * np.median(sizes[sizes > 0]) / sizes[self.groups])

    def leaving_out(self, positions: np.ndarray) -> LeaveOut:
        """The rule that keeps these rows from meeting their own groups."""
        return LeaveOut(self.groups, self.groups[positions])

    def misses(self, values: np.ndarray) -> np.ndarray:
        """How far the estimates of the first rows are from their targets."""
        return values - self.target_matrix[: len(values)].toarray()

    def losses(self, values: np.ndarray) -> np.ndarray:
        """The first rows' weighted squared misses, capped where wild targets would swamp them."""
        squares, weights = np.square(self.misses(values)).sum(axis=1), self.weights[: len(values)]
        return squares.clip(max=_WORST_LOSS if self.wild.any() else None) * weights / weights.mean()

    def error(self, values: np.ndarray) -> float:
        """The root Brier score, or the RMSE in the target's units, for the first rows."""
        return float(np.sqrt(self.losses(values).mean()) * self.units[1])


def _units(targets: np.ndarray) -> tuple[float, float]:
    """The mean and standard deviation without the wild targets, found without overflow."""
    low, high = tame_range(targets, CONSTANTS.tails)
    size = max(abs(low), abs(high)) or 1.0
    scaled = targets[(low <= targets) & (targets <= high)] / size
    return float(scaled.mean() * size), float(scaled.std() * size) or 1.0
