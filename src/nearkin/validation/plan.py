"""Which rows judge which: at random, by whole subjects, or forward in time."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from nearkin.validation.duplicates import joined

Scheme = Literal["random", "later", "group"]

_FOLDS = 5
_SMALL_TABLE = 5000  # rows; up to here, every fold takes its turn
_ENOUGH_GROUPS = 500  # in one fold, for it to stand alone
_FORWARD_CUTS = (0.55, 0.85, 1.0)  # shares of the rows, in time order
_FEWEST_EARLIER, _FEWEST_LATER = 20, 15  # rows before the first cut, and after it
_BLOCKS, _FEWEST_BLOCKS = 30, 8


class Split(NamedTuple):
    """The positions of the rows that a model learns from, and of those that then judge it."""

    learned: np.ndarray
    judged: np.ndarray


@dataclass(frozen=True, eq=False)
class Plan:
    """What is known about rows in canonical order. Times and subjects may have gaps."""

    groups: np.ndarray  # duplicates, and the groups that the user gave
    times: np.ndarray | None = None
    subjects: np.ndarray | None = None  # codes

    def take(self, positions: np.ndarray) -> "Plan":
        """The plan for some of the rows."""
        parts = (None if part is None else part[positions] for part in (self.times, self.subjects))
        return Plan(self.groups[positions], *parts)

    def groups_for(self, scheme: Scheme) -> np.ndarray:
        """The rows that are left out together. A row with no subject is one by itself."""
        if scheme != "group" or self.subjects is None:
            return self.groups
        codes = np.where(np.isnan(self.subjects), -1 - self.groups, self.subjects)
        return joined(self.groups, np.unique(codes, return_inverse=True)[1])

    def evidence(self, scheme: Scheme, judged: np.ndarray) -> np.ndarray:
        """A number shared by the rows whose errors rise and fall together."""
        if scheme == "later" and self.times is not None:
            times = self.times[judged]
            blocks = np.searchsorted(np.sort(times), times) * _BLOCKS // len(times)
            if len(np.unique(blocks)) >= _FEWEST_BLOCKS:
                return blocks
        return self.groups_for(scheme)[judged]

    def splits(self, scheme: Scheme, classes: np.ndarray | None = None) -> list[Split]:
        """The folds of a score. There is none forward if the rows span too little time."""
        if scheme == "later":
            return self.forward()
        groups = self.groups_for(scheme)
        folds = fold_numbers(groups, classes, _FOLDS)
        sizes = np.bincount(folds[np.unique(groups, return_index=True)[1]])
        alone = len(groups) > _SMALL_TABLE and sizes[0] >= _ENOUGH_GROUPS
        return [
            Split(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold))
            for fold in range(1 if alone else len(sizes))
        ]

    def forward(self, *, to_the_end: bool = False) -> list[Split]:
        """Each period judges the rows before it. A row with no time counts as early.

        `to_the_end`, all later periods judge too, which shows what lasts.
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
        return splits if sum(len(split.judged) for split in splits) >= _FEWEST_LATER else []

    def _apart(self, earlier: np.ndarray, later: np.ndarray) -> Split:
        """Of the groups with rows on both sides, half only teach and half only judge."""
        both = np.intersect1d(self.groups[earlier], self.groups[later])
        judges, teachers = np.isin(self.groups, both[::2]), np.isin(self.groups, both[1::2])
        return Split(np.flatnonzero(earlier & ~judges), np.flatnonzero(later & ~teachers))

    def _is_usable(self, split: Split) -> bool:
        learned, judged = split
        return len(learned) >= _FEWEST_EARLIER and len(judged) > 0 < np.ptp(self.groups[learned])


def fold_numbers(groups: np.ndarray, classes: np.ndarray | None, n_folds: int) -> np.ndarray:
    """Deal rows in canonical order into folds of like size, those of one group together.

    Each of the `classes`, if given, is spread over the folds.
    """
    _, first, places, sizes = np.unique(groups, True, True, True)
    strata = np.zeros(len(first)) if classes is None else classes[first]
    folds = np.empty(len(first), np.int64)
    folds[np.lexsort((first, -sizes, strata))] = np.arange(len(first)) % n_folds
    return folds[places]
