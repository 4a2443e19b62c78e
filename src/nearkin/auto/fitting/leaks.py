"""Target leakage: find the columns that alone give the target away."""

import numpy as np

from nearkin.auto.task import Classification
from nearkin.auto.training_set import TrainingSet
from nearkin.core.errors import warn
from nearkin.table.text import quoted
from nearkin.validation.plan import fold_numbers

_SAMPLE = 2000
_LEAK_SKILL = 0.95  # the share of the prior's error that a leak removes
_FOLDS, _FEWEST_GROUPS = 5, 20


def likely_leaks(training: TrainingSet, groups: np.ndarray) -> dict[str, float]:
    """The columns that alone remove nearly all the error of the prior, with the share removed.

    Each is cross-validated as a look-up table, which answers from the nearest level that it knows.
    """
    has_classes = isinstance(training.task, Classification)
    rows = np.flatnonzero(~training.outlying[:_SAMPLE])
    groups, targets = groups[rows], training.standard_targets[rows]
    if len(np.unique(groups)) < _FEWEST_GROUPS or np.ptp(targets) == 0:
        return {}
    folds = fold_numbers(groups, training.task.strata(targets), _FOLDS)
    if has_classes:
        chance = training.task.variance(np.bincount(targets) / len(targets))
    else:
        chance = targets.var()
    leaks = {}
    for coordinate, cells in zip(training.coordinates, training.rows[rows].T, strict=True):
        cells, error = np.where(np.isnan(cells), np.finfo(np.float64).min, cells), 0.0
        for fold in range(_FOLDS):
            new = folds == fold
            found = _look_up(cells[~new], targets[~new], cells[new], has_classes)
            losses = found != targets[new] if has_classes else np.square(found - targets[new])
            error += losses.sum() / len(targets) / chance
            if error > 1 - _LEAK_SKILL:
                break
        else:
            leaks[coordinate.name] = float(1 - error)
    return leaks


def warn_of_leaks(leaks: dict[str, float]) -> None:
    for name in leaks:
        warn(
            f"Column {quoted(name)} alone all but gives the target away. Check that it will be "
            "known when a prediction is needed.",
            remedy="leak",
        )


def _look_up(known: np.ndarray, targets: np.ndarray, new: np.ndarray, classes: bool) -> np.ndarray:
    """For each new cell, the mean value or the middle class of the rows at the nearest level."""
    order = np.lexsort((targets, known))
    levels, starts, counts = np.unique(known[order], return_index=True, return_counts=True)
    ordered = targets[order]
    answers = (
        ordered[starts + counts // 2] if classes else np.add.reduceat(ordered, starts) / counts
    )
    return answers[np.searchsorted(levels[:-1] / 2 + levels[1:] / 2, new)]
