"""Principal components, computed without BLAS, whose rounding depends on threads and batch size."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

_COUNT = 40
_SAMPLE_CELLS = 3_000_000
_SWEEPS = 4


@dataclass(frozen=True, eq=False)
class Components:
    """The main directions of many numbers, each first held within its range and divided by it."""

    lows: np.ndarray
    highs: np.ndarray
    loadings: np.ndarray  # (numbers, components)

    @classmethod
    def fit(cls, numbers: np.ndarray) -> "Components":
        """Ranges, not deviations, so that a pixel that is seldom lit stays faint."""
        lows, highs = numbers.min(axis=0), numbers.max(axis=0)
        sample = numbers[: _SAMPLE_CELLS // numbers.shape[1]] / (highs - lows)
        return cls(lows, highs, main_directions(sample, _COUNT)[0].T.copy())

    @property
    def count(self) -> int:
        return self.loadings.shape[1]

    def project(self, numbers: np.ndarray) -> np.ndarray:
        """The rows' coordinates along the components."""
        held = numbers.clip(self.lows, self.highs)
        return sparse.csr_array(held) @ (self.loadings / (self.highs - self.lows)[:, None])


def main_directions(points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to `count` orthogonal directions of most variance, as lines, and those variances."""
    points = np.ascontiguousarray(points - points.mean(axis=0), np.float64)
    shape = min(count, *points.shape), points.shape[1]
    directions = np.random.default_rng(0).normal(size=shape)
    for _ in range(_SWEEPS):
        directions = np.einsum("nk,nd->kd", np.einsum("nd,kd->nk", points, directions), points)
        for place, direction in enumerate(directions):
            earlier = directions[:place]
            direction -= np.einsum("k,kd->d", np.einsum("kd,d->k", earlier, direction), earlier)
            direction /= np.sqrt(np.square(direction).sum()) or 1.0
    return directions, np.einsum("nd,kd->nk", points, directions).var(axis=0)
