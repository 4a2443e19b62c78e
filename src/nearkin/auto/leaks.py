"""Which columns give the target away."""

import numpy as np

from nearkin.auto.training_set import TrainingSet
from nearkin.validation.copies import fold_numbers

_SAMPLE = 2000
_LEAK_SKILL = 0.95
_LEAK_FOLDS, _FEWEST_FOR_A_LEAK = 5, 20


def likely_leaks(training: TrainingSet) -> dict[str, float]:
    """The columns that alone remove nearly all the error of the prior, with the share removed."""
    labels, targets = training.groups[:_SAMPLE], training.targets[:_SAMPLE]
    if len(np.unique(labels)) < _FEWEST_FOR_A_LEAK or np.ptp(targets) == 0:
        return {}
    folds = fold_numbers(labels, targets if training.n_classes else None, _LEAK_FOLDS)
    values = targets if training.n_classes else training.target_matrix.data[:_SAMPLE]
    counts = np.bincount(targets) if training.n_classes else None
    chance = values.var() if counts is None else 1 - np.square(counts / len(values)).sum()
    leaks = {}
    for field, column in zip(training.coordinates, training.rows[:_SAMPLE].T, strict=True):
        column, error = np.where(np.isnan(column), np.finfo(np.float64).min, column), 0.0
        for fold in range(_LEAK_FOLDS):
            new = folds == fold
            guesses = _look_up(column[~new], values[~new], column[new], counts is not None)
            misses = np.square(guesses - values[new]) if counts is None else guesses != values[new]
            error += misses.sum() / len(values) / chance
            if error > 1 - _LEAK_SKILL:
                break
        else:
            leaks[field.name] = float(1 - error)
    return leaks


def _look_up(known: np.ndarray, values: np.ndarray, new: np.ndarray, classes: bool) -> np.ndarray:
    """For each new cell, the mean value or the middle class of the rows at the nearest level."""
    order = np.lexsort((values, known))
    levels, starts, counts = np.unique(known[order], return_index=True, return_counts=True)
    ordered = values[order]
    answers = (
        ordered[starts + counts // 2] if classes else np.add.reduceat(ordered, starts) / counts
    )
    return answers[np.searchsorted(levels[:-1] / 2 + levels[1:] / 2, new)]
