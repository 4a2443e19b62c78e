"""The folds of a search, and the data that they cut."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.model_selection import LeaveOneGroupOut, LeaveOneOut
from sklearn.utils import _safe_indexing

from nearkin.core.errors import InputError


@dataclass(frozen=True)
class Data:
    """What `fit` was given, or some of its rows."""

    X: Any
    y: Any
    params: Mapping[str, Any]

    def take(self, rows: np.ndarray, columns: np.ndarray | None = None) -> "Data":
        """These rows; of precomputed distances, only those to the training rows in `columns`."""
        X, count = _safe_indexing(self.X, rows), np.shape(self.y)[0]
        params = {
            name: _safe_indexing(value, rows) if np.shape(value)[:1] == (count,) else value
            for name, value in self.params.items()
        }
        X = X if columns is None else _safe_indexing(X, columns, axis=1)
        return Data(X, _safe_indexing(self.y, rows), params)

    def params_of(self, step: str | None) -> dict[str, Any]:
        """The fit parameters that are addressed to a pipeline's step; to a bare estimator, all."""
        prefix = "" if step is None else f"{step}__"
        named = self.params.items()
        return {key.removeprefix(prefix): value for key, value in named if key.startswith(prefix)}


class Splits:
    """Each fold's training and test rows.

    Where one row or one group is left out at a time, `fold_of` has each row's fold, and the folds
    are never listed, which would take memory in the square of the rows.
    """

    def __init__(self, splitter: Any, data: Data, groups: Any) -> None:
        count = np.shape(data.y)[0]
        self.fold_of: np.ndarray | None = None
        if type(splitter) in (LeaveOneOut, LeaveOneGroupOut):
            next(splitter.split(data.X, data.y, groups))  # for its refusals
            labels = np.arange(count) if type(splitter) is LeaveOneOut else np.ravel(groups)
            self.fold_of = np.unique(labels, return_inverse=True)[1]
            self.test_sizes = np.bincount(self.fold_of)
            self.train_sizes = count - self.test_sizes
            return
        rows = np.arange(count)  # indexing it turns masks and lists into row numbers
        pairs = splitter.split(data.X, data.y, groups)
        self._listed = [(rows[train], rows[test]) for train, test in pairs]
        if not self._listed:
            raise InputError("cv gave no folds. A generator of folds can be used only once.")
        self.train_sizes, self.test_sizes = np.array([[*map(len, pair)] for pair in self._listed]).T

    def __len__(self) -> int:
        return len(self.test_sizes)

    def __getitem__(self, fold: int) -> tuple[np.ndarray, np.ndarray]:
        if self.fold_of is None:
            return self._listed[fold]
        return np.flatnonzero(self.fold_of != fold), np.flatnonzero(self.fold_of == fold)
