"""Split rows into training and test sets: at random, by whole subjects, or forward in time.

These correspond to scikit-learn's StratifiedGroupKFold and TimeSeriesSplit. They take no seed: the
rows come in the canonical order of `duplicates`, which is already a shuffle, so a table gets the
same folds in whatever order it was given.
"""

from dataclasses import dataclass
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
_BLOCKS, _FEWEST_BLOCKS = 30, 8  # periods of time, whose errors count as independent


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

    def forward(self, *, to_the_end: bool = False) -> list[Split]:
        """Expanding-window folds: each period is tested on a model of all the rows before it.

        With `to_the_end`, a fold's test rows include all later periods too, which shows whether a
        model lasts. A row with no time counts as early.
        """
        if self.times is None or np.isnan(self.times).all():
            return []
        times = np.nan_to_num(self.times, nan=np.nanmin(self.times))
        ends = np.unique(np.quantile(times, _FORWARD_CUTS, method="lower"))
        if len(ends) == 1 and ends[0] > times.min():  # the last time holds nearly half the rows
            ends = np.array([times[times < ends[0]].max(), ends[0]])
        periods = (
            self._apart(times <= start, (start < times) & ((times <= end) | to_the_end))
            for start, end in pairwise(ends)
        )
        splits = [split for split in periods if self._is_usable(split)]
        return splits if sum(len(split.test) for split in splits) >= _FEWEST_LATER else []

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
