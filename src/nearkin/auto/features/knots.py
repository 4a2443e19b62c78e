"""A number's knots, and its position among them."""

import numpy as np

from nearkin.auto.training_set import TrainingSet


def knots_of(values: np.ndarray, most: int) -> np.ndarray:
    """At most `most` of the values: some spread evenly over the rows, the rest over the levels."""
    levels = np.unique(values)
    if len(levels) <= most:
        return levels
    by_rows = np.unique(_evenly(np.sort(values), max(2, most // 2)))
    return np.union1d(by_rows, _evenly(levels, most - len(by_rows) + 2))


def _evenly(ordered: np.ndarray, count: int) -> np.ndarray:
    return ordered[np.linspace(0, len(ordered) - 1, count).round().astype(np.int64)]


def among(values: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Each value's position among the knots: 2.25 is a quarter of the way from knot 2 to 3."""
    return np.interp(values, knots, np.arange(len(knots)))


def side_by_side(columns: list[np.ndarray], count: int, dtype: type = np.float64) -> np.ndarray:
    """The columns, of which there may be none, as a matrix of `count` rows."""
    return np.array(columns, dtype).reshape(len(columns), count).T


def target_signals(training: TrainingSet, most: int) -> list[np.ndarray]:
    """The target as columns of numbers: the value, or marks for the commonest classes."""
    if not training.n_classes:
        return [training.target_matrix.data]
    commonest = np.argsort(-training.prior, kind="stable")[: 1 if training.n_classes == 2 else most]
    return [(training.targets == code) * 1.0 for code in commonest]
