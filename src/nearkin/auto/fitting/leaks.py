"""Which columns give the target away."""

import numpy as np

from nearkin.auto.training_set import TrainingSet
from nearkin.core.errors import warn
from nearkin.table.text import quoted
from nearkin.validation.plan import fold_numbers

_SAMPLE = 2000
_LEAK_SKILL = 0.95
_LEAK_FOLDS, _FEWEST_FOR_A_LEAK = 5, 20


def likely_leaks(training: TrainingSet, groups: np.ndarray) -> dict[str, float]:
    """The columns that alone remove nearly all the error of the prior, with the share removed."""
    rows = np.flatnonzero(~training.wild[:_SAMPLE])
    groups, targets = groups[rows], training.targets[rows]
    if len(np.unique(groups)) < _FEWEST_FOR_A_LEAK or np.ptp(targets) == 0:
        return {}
    folds = fold_numbers(groups, targets if training.n_classes else None, _LEAK_FOLDS)
    values = targets if training.n_classes else training.target_matrix.data[rows]
    counts = np.bincount(targets) if training.n_classes else None
    chance = values.var() if counts is None else 1 - np.square(counts / len(values)).sum()
    leaks = {}
    for coordinate, column in zip(training.coordinates, training.rows[rows].T, strict=True):
        if coordinate.role == "term":
            continue
        column, error = np.where(np.isnan(column), np.finfo(np.float64).min, column), 0.0
        for fold in range(_LEAK_FOLDS):
            new = folds == fold
            guesses = _look_up(column[~new], values[~new], column[new], counts is not None)
            misses = np.square(guesses - values[new]) if counts is None else guesses != values[new]
            error += misses.sum() / len(values) / chance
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


def _look_up(known: np.ndarray, values: np.ndarray, new: np.ndarray, classes: bool) -> np.ndarray:
    """For each new cell, the mean value or the middle class of the rows at the nearest level."""
    order = np.lexsort((values, known))
    levels, starts, counts = np.unique(known[order], return_index=True, return_counts=True)
    ordered = values[order]
    answers = (
        ordered[starts + counts // 2] if classes else np.add.reduceat(ordered, starts) / counts
    )
    return answers[np.searchsorted(levels[:-1] / 2 + levels[1:] / 2, new)]
