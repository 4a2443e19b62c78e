"""The rows that a model learns from, and the one measure of error that every choice is made by."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from nearkin.search import LeaveOut
from nearkin.table import Field
from nearkin.vote.tally import ClassVote, MeanVote

_FEWEST_CHECKED, _MOST_CHECKED = 1000, 4000
_CHECKED_WORK = 1 << 35  # cells that the plain model compares
_CHECKED_CELLS = 1 << 22  # rows times classes


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Encoded rows in canonical order, so that the first of them are a fair sample.

    Inside the package an estimate is always a line per row: a probability per class, or one
    number in standard units, whose squares cannot overflow.
    """

    fields: tuple[Field, ...]
    rows: np.ndarray
    targets: np.ndarray  # class codes, or values
    n_classes: int  # 0 for regression
    labels: np.ndarray  # rows with one label are left out together
    n_jobs: int | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def units(self) -> tuple[float, float]:
        """The origin and the length of the standard unit."""
        if self.n_classes:
            return 0.0, 1.0
        size = np.abs(self.targets).max() or 1.0
        scaled = self.targets / size
        return float(scaled.mean() * size), float(scaled.std() * size) or 1.0

    @cached_property
    def marks(self) -> sparse.csr_array:
        """The estimate that would be exactly right for each row."""
        count, (origin, unit) = len(self), self.units
        if self.n_classes:
            values, outputs = np.ones(count), self.targets
        else:
            values, outputs = (self.targets - origin) / unit, np.zeros(count, np.int64)
        shape = count, self.n_classes or 1
        return sparse.csr_array((values, outputs, np.arange(count + 1)), shape)

    @cached_property
    def squared_marks(self) -> sparse.csr_array:
        return sparse.csr_array(np.square(self.marks.data)[:, None])

    @cached_property
    def vote(self) -> ClassVote | MeanVote:
        """The plain vote on the marks."""
        if self.n_classes:
            return ClassVote(self.targets, self.n_classes, n_jobs=self.n_jobs)
        return MeanVote(self.marks.data, n_jobs=self.n_jobs)

    @cached_property
    def prior(self) -> np.ndarray:
        """The estimate that ignores the columns."""
        return self.marks.sum(axis=0) / len(self)

    @cached_property
    def variance(self) -> float:
        """The mean squared error of the prior."""
        return float(np.square(self.marks.data).mean() - np.square(self.prior).sum())

    @cached_property
    def checked(self) -> np.ndarray:
        """The rows whose left-out estimates choose the model and calibrate it."""
        affordable = min(_CHECKED_CELLS // (self.n_classes or 1), _CHECKED_WORK // self.rows.size)
        return np.arange(min(len(self), np.clip(affordable, _FEWEST_CHECKED, _MOST_CHECKED)))

    @cached_property
    def fewest_others(self) -> int:
        """How many rows remain when the largest group is left out."""
        return len(self) - int(np.bincount(self.labels).max())

    def leaving_out(self, rows: np.ndarray) -> LeaveOut:
        """The rule that keeps these training rows from meeting their own copies and groups."""
        return LeaveOut(self.labels, self.labels[rows])

    def signals(self, most: int) -> list[np.ndarray]:
        """The target as columns of numbers: the value, or marks for the commonest classes."""
        if not self.n_classes:
            return [self.marks.data]
        commonest = np.argsort(-self.prior, kind="stable")[: 1 if self.n_classes == 2 else most]
        return [(self.targets == code) * 1.0 for code in commonest]

    def bounded(self, estimates: np.ndarray) -> np.ndarray:
        """The nearest valid probabilities, or values held within the range of the targets."""
        if not self.n_classes:
            return estimates.clip(*self._range)
        tops = np.sort(estimates, axis=1)[:, ::-1].cumsum(axis=1)
        excess = ((tops - 1) / np.arange(1, self.n_classes + 1)).max(axis=1, keepdims=True)
        return (estimates - excess).clip(0, 1)

    def misses(self, estimates: np.ndarray) -> np.ndarray:
        """How far the estimates of the first rows are from their marks."""
        return estimates - self.marks[: len(estimates)].toarray()

    def error(self, estimates: np.ndarray) -> float:
        """The root Brier score, or the RMSE in the target's units, for the first rows."""
        return float(np.sqrt(np.square(self.misses(estimates)).sum(axis=1).mean()) * self.units[1])

    @cached_property
    def _range(self) -> tuple[float, float]:
        return self.marks.data.min(), self.marks.data.max()
