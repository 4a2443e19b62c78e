"""Projections of rows on a plane. They use only the model's distances, so any metric will do."""

from typing import Any

import numpy as np

from nearkin.core.errors import InputError
from nearkin.search import Metric, distance_matrix

_LANDMARKS = 600


def distances_between(rows: Any, others: Any, metric: Metric) -> np.ndarray:
    """Finite distances: rows with no column in common count as far apart as any."""
    if metric.name == "precomputed":
        raise InputError("A model fitted on precomputed distances has no rows to lay out.")
    distances = distance_matrix(rows, others, metric)
    finite = np.isfinite(distances)
    return np.where(finite, distances, distances.max(initial=0, where=finite))


class ClassicalScaling:
    """The two principal axes of a set of rows, by landmark classical multidimensional scaling.

    Under the Euclidean metric this is PCA. The landmarks are the first few hundred of `rows`, which
    must therefore be in random order.
    """

    def __init__(self, rows: Any, metric: Metric) -> None:
        self._landmarks, self._metric = rows[:_LANDMARKS], metric
        distances = distances_between(self._landmarks, self._landmarks, metric)
        self._unit = distances.max() or 1.0  # squares must not overflow
        squares = (distances / self._unit) ** 2
        squares = (squares + squares.T) / 2
        self._means = squares.mean(axis=0)
        values, vectors = np.linalg.eigh(
            (self._means + self._means[:, None] - squares - self._means.mean()) / 2
        )
        self._axes = np.zeros((len(values), 2))
        self.shares = np.zeros(2)
        for axis, (value, vector) in enumerate(zip(values[:-3:-1], vectors.T[::-1], strict=False)):
            if value > 1e-9:
                self._axes[:, axis] = vector * np.sign((vector**3).sum() or 1) / np.sqrt(value)
                self.shares[axis] = value / values[values > 0].sum()

    def place(self, rows: Any) -> np.ndarray:
        """The rows' coordinates on the two axes, from their distances to the landmarks."""
        squares = (distances_between(rows, self._landmarks, self._metric) / self._unit) ** 2
        return (self._means - squares) @ self._axes * (self._unit / 2)

    @property
    def labels(self) -> list[str]:
        return [
            f"Component {axis + 1} ({share:.0%} of the spread)"
            for axis, share in enumerate(self.shares)
        ]


def tsne(rows: Any, metric: Metric, start: np.ndarray) -> np.ndarray:
    """A t-SNE layout that grows out of the positions `start`."""
    from sklearn.manifold import TSNE

    if len(start) < 4:
        raise InputError(f"t-SNE needs at least 4 rows, not {len(start)}. Use method='pca'.")
    distances = distances_between(rows, rows, metric)
    jitter = np.random.default_rng(0).normal(0, 1e-6, start.shape)
    layout = TSNE(
        metric="precomputed",
        init=start / (start[:, 0].std() or 1) * 1e-4 + jitter,
        perplexity=min(30, (len(start) - 1) / 3),
        max_iter=500,
        random_state=0,
    )
    return layout.fit_transform(distances / (distances.max() or 1))
