"""Split rows into training and test sets: at random, by whole subjects, or forward in time.

These correspond to scikit-learn's StratifiedGroupKFold and TimeSeriesSplit. They take no seed: the
rows come in the canonical order of `duplicates`, which is already a shuffle, so a table gets the
same folds in whatever order it was given.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np

from nearkin.core.display import counted
from nearkin.core.errors import InputError
from nearkin.table import Column
from nearkin.table.frames import as_column
from nearkin.validation.duplicates import joined
from nearkin.vote.targets import read_sample_weight

Scheme = Literal["random", "later", "group"]

_FOLDS = 5
_SMALL_TABLE = 5000  # rows; up to here, every fold is tested
_ENOUGH_GROUPS = 500  # in a larger table, a fold with this many is the only one tested
_FORWARD_CUTS = (0.55, 0.85, 1.0)  # shares of the rows, in time order
_FEWEST_EARLIER, _FEWEST_LATER = 20, 15  # rows before the first cut, and after it
_FEWEST_FORECAST = 6  # rows after it, where no other score would do
_BLOCKS, _FEWEST_BLOCKS = 30, 8  # periods of time, whose errors count as independent

# A forecast is scored on windows of an eighth of the periods, but of no more than 60. The latest
# few are scored, which together hold up to a third of the periods.
_WINDOW_SHARE, _LONGEST_WINDOW = 1 / 8, 60
_SCORED_SHARE, _WINDOWS = 1 / 3, (2, 8)
_RECENT, _RECURRING = 0.2, 0.6  # of the rows; of those, whose subject must have been met before
_FEWEST_VISITS = 2.5  # times for each subject, on average
_ON_GRID, _LEAST_FILL = 0.9, 0.2  # of the steps between times are whole; of the periods have a row
_ROWS_PER_PERIOD = 5  # where times are irregular
_DAY = 86_400
_CALENDAR = (60, 3600, _DAY, 7 * _DAY, 30.4375 * _DAY, 365.25 * _DAY)  # lengths of a period


def scored_horizon(n_periods: int) -> int:
    """How many periods ahead a forecast from so many is scored."""
    return int(np.clip(n_periods * _WINDOW_SHARE, 1, _LONGEST_WINDOW))


class Counted(NamedTuple):
    """The rows that count for learning or scoring: those with a target and a weight above zero."""

    n_given: int  # the number of rows in the table
    positions: np.ndarray  # of the rows that count
    groups: Column | None  # of those rows only, as are the weights
    weights: np.ndarray | None
    notes: list[str]  # on what was left out

    @classmethod
    def among(cls, n_rows: int, targets: np.ndarray, groups: Any, sample_weight: Any) -> "Counted":
        """Select from a table's rows. `targets` are encoded, with NaN where a row has none."""
        labels = None if groups is None else as_column(groups, "groups")
        for name, column in (("y", targets), ("groups", labels)):
            if column is not None and len(column) != n_rows:
                raise InputError(f"X has {n_rows:,} rows, but {name} has {len(column):,}.")
        weights, gaps = read_sample_weight(sample_weight, n_rows), np.isnan(targets)
        kept = np.flatnonzero(~gaps if weights is None else ~gaps & (weights > 0))
        note = f"Left out for having no target: {counted(int(gaps.sum()), 'row')}."
        return cls(
            n_rows,
            kept,
            None if labels is None else labels.take(kept),
            None if weights is None else weights[kept],
            [note] if gaps.any() else [],
        )

    def where(self, kept: np.ndarray, why_not: str) -> "Counted":
        """Those of the rows that a mask marks, with a note that counts the others."""
        if kept.all():
            return self
        return Counted(
            self.n_given,
            self.positions[kept],
            None if self.groups is None else self.groups.take(np.flatnonzero(kept)),
            None if self.weights is None else self.weights[kept],
            [*self.notes, f"{why_not}: {counted(int((~kept).sum()), 'row')}."],
        )


class Split(NamedTuple):
    """The positions of one fold's training rows and test rows."""

    train: np.ndarray
    test: np.ndarray


@dataclass(frozen=True, eq=False)
class Plan:
    """A table's groups, times and subjects, from which its folds are made.

    The rows are in canonical order. Times and subjects may have gaps.
    """

    groups: np.ndarray  # duplicates, and the groups that the user gave
    times: np.ndarray | None = None
    subjects: np.ndarray | None = None  # codes

    def take(self, positions: np.ndarray) -> "Plan":
        """The plan for some of the rows."""
        parts = (None if part is None else part[positions] for part in (self.times, self.subjects))
        return Plan(self.groups[positions], *parts)

    def groups_for(self, scheme: Scheme) -> np.ndarray:
        """Number the groups that are held out whole: duplicates, and for "group" also subjects.

        Rows whose subject is missing are not taken to share one.
        """
        if scheme != "group" or self.subjects is None:
            return self.groups
        codes = np.where(np.isnan(self.subjects), -1 - self.groups, self.subjects)
        return joined(self.groups, np.unique(codes, return_inverse=True)[1])

    @cached_property
    def subjects_recur(self) -> bool:
        """Whether the same subjects are met again and again, and the latest rows are of those."""
        if self.times is None or self.subjects is None or not self._is_placed.any():
            return False
        times, subjects = self.times[self._is_placed], self.subjects[self._is_placed]
        is_recent = times >= np.quantile(times, 1 - _RECENT, method="higher")
        is_known = np.isin(subjects[is_recent], subjects[~is_recent])
        visits = self._n_cells(subjects, times) / len(np.unique(subjects))
        return bool(is_known.mean() >= _RECURRING and visits >= _FEWEST_VISITS)

    @cached_property
    def has_one_row_per_period(self) -> bool:
        """Whether the rows are a regular series, or one for each recurring subject."""
        if self.times is None:
            return False
        if self.subjects is not None and self.subjects_recur:
            times, subjects = self.times[self._is_placed], self.subjects[self._is_placed]
        else:
            times = self.times[~np.isnan(self.times)]
            subjects = np.zeros(len(times))
        is_regular = self.subjects_recur or self._regular_step is not None
        return is_regular and self._n_cells(subjects, times) >= _ON_GRID * len(times)

    @property
    def has_histories(self) -> bool:
        """Whether the job is to forecast: a series, or subjects that recur through time."""
        return self.subjects_recur or self.has_one_row_per_period

    @property
    def horizon(self) -> int | None:
        """How many periods each forward fold looks ahead, if the job is to forecast."""
        return scored_horizon(self._n_periods) if self.has_histories else None

    def period(self, is_dated: bool = False) -> float:
        """The length of a period: the step between regular times, or else one with a few rows."""
        if self._regular_step is not None:
            return self._regular_step
        times = self._distinct_times
        count = len(times) / _ROWS_PER_PERIOD
        if self.subjects is not None and self.subjects_recur:
            count = 2 * self._is_placed.sum() / len(np.unique(self.subjects[self._is_placed]))
        step = float(times[-1] / 2 - times[0] / 2) / max(count, 4) * 2 or 1.0
        return (
            min(_CALENDAR, key=lambda own: abs(np.log(own / step)))
            if is_dated and _CALENDAR[0] < step
            else step
        )

    def evidence(self, scheme: Scheme, test: np.ndarray) -> np.ndarray:
        """Number the `test` rows by cluster, for standard errors: by period, or else by group."""
        if scheme == "later" and self.times is not None:
            times = self.times[test]
            blocks = np.searchsorted(np.sort(times), times) * _BLOCKS // len(times)
            if len(np.unique(blocks)) >= _FEWEST_BLOCKS:
                return blocks
        return self.groups_for(scheme)[test]

    def splits(self, scheme: Scheme, classes: np.ndarray | None = None) -> list[Split]:
        """The folds for a score, stratified by any `classes`.

        For the scheme "later", the list is empty if the rows span too little time.
        """
        if scheme == "later":
            return self.forward()
        groups = self.groups_for(scheme)
        folds = fold_numbers(groups, classes, _FOLDS)
        sizes = np.bincount(folds[np.unique(groups, return_index=True)[1]])
        one_is_enough = len(groups) > _SMALL_TABLE and sizes[0] >= _ENOUGH_GROUPS
        return [
            Split(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold))
            for fold in range(1 if one_is_enough else len(sizes))
        ]

    def forward(self) -> list[Split]:
        """Expanding-window folds: each window is tested on a model of all the rows before it.

        A row with no time counts as early.
        """
        if self.times is None or np.isnan(self.times).all():
            return []
        times = np.nan_to_num(self.times, nan=np.nanmin(self.times))
        ends = np.unique(np.quantile(times, _FORWARD_CUTS, method="lower"))
        if window := self.horizon:
            n_windows = int(np.clip(_SCORED_SHARE * self._n_periods / window, *_WINDOWS))
            ends = times.max() + self.period() * (0.5 - window * np.arange(n_windows, -1, -1))
        if len(ends) == 1 and ends[0] > times.min():  # the last time holds nearly half the rows
            ends = np.array([times[times < ends[0]].max(), ends[0]])
        periods = (
            self._apart(times <= start, (start < times) & (times <= end))
            for start, end in pairwise(ends)
        )
        splits = [split for split in periods if self._is_usable(split)]
        fewest = _FEWEST_FORECAST if self.has_histories else _FEWEST_LATER
        return splits if sum(len(split.test) for split in splits) >= fewest else []

    @cached_property
    def _n_periods(self) -> int:
        times = self._distinct_times
        return round((times[-1] / 2 - times[0] / 2) / self.period() * 2) + 1

    @cached_property
    def _is_placed(self) -> np.ndarray:
        """Whether each row has both a time and a subject."""
        return ~np.isnan(np.array([self.times, self.subjects], float)).any(axis=0)

    @cached_property
    def _distinct_times(self) -> np.ndarray:
        times = np.unique(np.asarray(self.times, float))
        return times[~np.isnan(times)]

    @cached_property
    def _regular_step(self) -> float | None:
        """The step of a grid that the times lie on and mostly fill, such as a month; or None."""
        steps = np.diff(self._distinct_times / 2)
        if len(steps) < 2:
            return None
        counts = steps / np.quantile(steps, 0.5, method="lower")
        whole = np.rint(counts).clip(min=1)
        if (
            np.mean(np.abs(counts - whole) < 0.15) < _ON_GRID
            or len(steps) < _LEAST_FILL * whole.sum()
        ):
            return None
        short = (whole <= 3) & (np.abs(counts - whole) < 0.15)  # a long gap may be miscounted
        return float(steps[short].sum() / whole[short].sum() * 2)

    @staticmethod
    def _n_cells(subjects: np.ndarray, times: np.ndarray) -> int:
        return len(np.unique(subjects + 1j * times))

    def _apart(self, earlier: np.ndarray, later: np.ndarray) -> Split:
        """A split that divides no group. Groups with rows on both sides go to each side in turn."""
        both = np.intersect1d(self.groups[earlier], self.groups[later])
        test_only, train_only = np.isin(self.groups, both[::2]), np.isin(self.groups, both[1::2])
        return Split(np.flatnonzero(earlier & ~test_only), np.flatnonzero(later & ~train_only))

    def _is_usable(self, split: Split) -> bool:
        train, test = split
        return len(train) >= _FEWEST_EARLIER and len(test) > 0 < np.ptp(self.groups[train])


def fold_numbers(groups: np.ndarray, classes: np.ndarray | None, n_folds: int) -> np.ndarray:
    """Deal rows in canonical order into folds of similar size, keeping each group together.

    Each of the `classes`, if given, is spread over the folds.
    """
    _, first, places, sizes = np.unique(groups, True, True, True)
    strata = np.zeros(len(first)) if classes is None else classes[first]
    folds = np.empty(len(first), np.int64)
    folds[np.lexsort((first, -sizes, strata))] = np.arange(len(first)) % n_folds
    return folds[places]
