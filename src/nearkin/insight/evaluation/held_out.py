"""Predict a fitted Auto estimator's own rows with models that never saw them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier

from nearkin.auto import fold_numbers
from nearkin.core import progress
from nearkin.table import Field

_FOLDS = 5
_SMALL_TABLE = 5000  # rows; up to here, every fold takes its turn
_ENOUGH_UNITS = 500  # one fold must hold this many independent rows or groups to stand alone


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Predictions, as class positions or values, for the training `rows`."""

    rows: np.ndarray
    predicted: np.ndarray
    folds: int  # how many were scored


def held_out(model: Any) -> HeldOut:
    """Repeat the whole of `fit`, tuning included, without each fold in turn, and predict it."""
    classify, targets, units = is_classifier(model), model.targets_, model.groups_
    count = min(_FOLDS, len(np.unique(units)))
    folds = fold_numbers(units, targets if classify else None, count)
    parts = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
    if len(targets) > _SMALL_TABLE:
        richest = max(parts, key=lambda part: len(np.unique(units[part])))
        parts = [richest] if len(np.unique(units[richest])) >= _ENOUGH_UNITS else parts

    table = _typed_table(model)
    predicted = []
    with progress.task("Scoring on held-out rows", len(parts)) as advance:
        for part in parts:
            rest = np.setdiff1d(np.arange(len(targets)), part)
            if _teaches_nothing(model.rows_[rest], targets[rest], units[rest]):
                predicted.append(np.full(len(part), trivial_guess(targets[rest], classify)))
            else:
                fitted = _fold_model(model, units[rest]).fit(
                    table.iloc[rest], targets[rest], groups=units[rest]
                )
                predicted.append(fitted.predict(table.iloc[part]))
            advance(1)
    return HeldOut(np.concatenate(parts), np.concatenate(predicted), len(parts))


def trivial_guess(targets: np.ndarray, classify: bool) -> Any:
    """The commonest class, or the mean."""
    return np.bincount(targets).argmax() if classify else targets.mean()


def _teaches_nothing(rows: np.ndarray, targets: np.ndarray, units: np.ndarray) -> bool:
    varies = np.fmax.reduce(rows) > np.fmin.reduce(rows)
    return np.ptp(targets) == 0 or np.ptp(units) == 0 or not varies.any()


def _typed_table(model: Any) -> pd.DataFrame:
    """The rows as already read, so that a fold cannot stumble on a cell that `fit` understood."""
    return pd.DataFrame(
        {
            field.name: (values * 1e6).astype("datetime64[us]") if field.kind == "date" else values
            for field, values in zip(model.schema_.used, model.rows_.T, strict=True)
        }
    )


def _fold_model(model: Any, units: np.ndarray) -> Any:
    fold = clone(model).set_params(
        kinds={field.name: _kind(field) for field in model.schema_.used}, id_column=None
    )
    if model.n_neighbors is not None:  # a k that suits the whole table may be too many for a fold
        others = len(units) - np.bincount(units).max()
        fold.set_params(n_neighbors=int(max(1, min(model.n_neighbors, others))))
    return fold


def _kind(field: Field) -> Any:
    return list(range(len(field.levels))) if field.kind == "ordered" else field.kind
