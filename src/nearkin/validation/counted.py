"""The rows that count for learning or scoring: those with a target and a weight above zero."""

from typing import Any, NamedTuple

import numpy as np

from nearkin.core.display import counted
from nearkin.core.errors import InputError
from nearkin.table import Column
from nearkin.table.frames import as_column
from nearkin.vote.targets import read_sample_weight


class Counted(NamedTuple):
    """Their positions among the `n_given` rows, and their own groups and weights."""

    n_given: int
    positions: np.ndarray
    groups: Column | None
    weights: np.ndarray | None
    notes: list[str]  # on what was left out

    @classmethod
    def among(cls, n_rows: int, targets: np.ndarray, groups: Any, sample_weight: Any) -> "Counted":
        """`targets` are encoded, with NaN where a row has none."""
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
