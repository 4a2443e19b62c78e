"""Principal components, computed without BLAS, whose rounding depends on threads and batch size."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from nearkin.auto import recipe
from nearkin.auto.constants import TAILS
from nearkin.auto.scaling import tame_range
from nearkin.core.arrays import floats, whole_numbers
from nearkin.core.codec import require

_SWEEPS = 4


@dataclass(frozen=True, eq=False)
class MainDirections:
    """The main directions of many `columns`, each held within its range. A gap is its mean."""

    columns: np.ndarray
    lows: np.ndarray
    means: np.ndarray
    highs: np.ndarray
    units: np.ndarray
    loadings: np.ndarray  # (columns, components)

    @classmethod
    def fit(
        cls, rows: np.ndarray, columns: np.ndarray, count: int, alike: bool
    ) -> "MainDirections":
        """Unless `alike`, columns count in ranges, so that a seldom lit pixel stays faint."""
        sample = rows[: recipe.SAMPLE_ROWS, columns]
        known = [np.append(own[~np.isnan(own)], [0] * int(np.isnan(own).all())) for own in sample.T]
        lows, highs = np.array([tame_range(own, TAILS) for own in known]).T.clip(-1e300, 1e300)
        means = np.array(
            [
                (own.clip(*ends) / len(own)).sum()
                for own, *ends in zip(known, lows, highs, strict=True)
            ]
        )
        units = np.full(len(columns), (highs - lows).max()) if alike else highs - lows
        unturned = cls(columns, lows, means, highs, np.where(units > 0, units, 1), np.zeros(0))
        directions = main_directions(unturned.centred(rows[: recipe.SAMPLE_ROWS]), count)[0]
        return cls(columns, lows, means, highs, unturned.units, directions.T.copy())

    def centred(self, rows: np.ndarray) -> np.ndarray:
        held = rows[:, self.columns].clip(self.lows, self.highs)
        return np.nan_to_num((held - self.means) / self.units, copy=False)

    def project(self, rows: np.ndarray) -> np.ndarray:
        """The rows' coordinates along the components."""
        return every_cell(self.centred(rows)) @ self.loadings

    def to_state(self) -> dict[str, Any]:
        names = ("columns", "lows", "means", "highs", "units", "loadings")
        return {name: getattr(self, name) for name in names}

    @classmethod
    def from_state(cls, state: dict[str, Any], width: int) -> "MainDirections":
        columns = whole_numbers(state["columns"], (None,), 0, width)
        names = ("lows", "means", "highs", "units")
        lows, means, highs, units = (floats(state[name], columns.shape) for name in names)
        require(np.all(units > 0))
        loadings = floats(state["loadings"], (len(columns), None))
        return cls(columns, lows, means, highs, units, loadings)


def every_cell(matrix: np.ndarray) -> sparse.csr_array:
    """A dense matrix as a sparse one, whose products sum each line in one fixed order."""
    count, width = matrix.shape
    columns, starts = np.tile(np.arange(width, dtype=np.int32), count), np.arange(count + 1) * width
    return sparse.csr_array((matrix.ravel(), columns, starts), matrix.shape)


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
