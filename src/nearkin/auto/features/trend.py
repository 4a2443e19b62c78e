"""The trend: a sum of one effect per feature, along which the target rises.

A number has a slope and a curve through its knots, a level has a step, and a term has a slope. The
chief features also strengthen or weaken each other, in proportion to the product of their effects.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearkin.auto import recipe
from nearkin.auto.features.features import Cells, Features
from nearkin.core.arrays import floats, whole_numbers
from nearkin.kernels.learning import backfit


def block_starts(sizes: np.ndarray) -> np.ndarray:
    """Each block of a table ends with two zeros: for unseen levels, and to interpolate towards."""
    return np.append(0, np.cumsum(sizes + 2))


def read_tables(tables: np.ndarray, starts: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """What each block of the tables holds at the rows' positions, as (tables, blocks, rows)."""
    positions = np.minimum(positions[:, : len(starts) - 1], np.diff(starts) - 2).T
    knots = positions.astype(np.int64)
    low, high = (tables[..., starts[:-1, None] + knots + up] for up in (0, 1))
    return low + (positions - knots) * (high - low)


@dataclass(frozen=True, eq=False)
class Trend:
    """A line per signal: each position's effect at its knots or levels, and each term's slope."""

    starts: np.ndarray
    intercepts: np.ndarray
    tables: np.ndarray
    slopes: list[np.ndarray]  # per block of terms, (terms, signals)
    chief: np.ndarray  # (signals, factors): the positions whose effects multiply
    factors: np.ndarray  # as the tables, without combinations: the effects that are multiplied
    products: np.ndarray  # (signals, factors, factors): each product's slope, in lower triangles

    def of(self, cells: Cells) -> np.ndarray:
        """As (rows, signals)."""
        sums = np.empty((len(cells.positions), len(self.tables)))
        sums[:] = self.intercepts
        backfit.add_effects(
            cells.positions, self.starts, self.tables, self.chief, self.factors, self.products,
            np.empty(self.chief.shape[1]), sums,
        )  # fmt: skip
        for terms, slopes in zip(cells.terms, self.slopes, strict=True):
            sums += terms @ slopes
        return sums

    def effects(self, cells: Cells, count: int) -> np.ndarray:
        """For the first rows, as (signals, positions and then blocks of terms, rows).

        A product counts half for each of its factors.
        """
        positions, starts = cells.positions[:count], self.starts
        effects = read_tables(self.tables, starts, positions)
        for signal, (chief, products) in enumerate(zip(self.chief, self.products, strict=True)):
            own = np.array([self.factor(signal, block, positions) for block in chief])
            own = own.reshape(len(chief), len(positions))
            effects[signal, chief] += own * np.einsum("ab,bn->an", products + products.T, own) / 2
        blocks = zip(cells.terms, self.slopes, strict=True)
        return np.hstack([effects, *((own[:count] @ slopes).T[:, None] for own, slopes in blocks)])

    def factor(self, signal: int, block: int, positions: np.ndarray) -> np.ndarray:
        """What one chief position multiplies the others by, in each row."""
        starts = self.starts[block : block + 2]
        return read_tables(self.factors[signal], starts, positions[:, block:])[0]

    def shares(self, cells: Cells) -> np.ndarray:
        """The part of the trend's variation that each position and block of terms supplies."""
        sizes = self.effects(cells, recipe.SAMPLE_ROWS // 4).std(axis=2).sum(axis=0) + 1e-12
        return sizes / sizes.sum()

    def bagged(self, others: list["Trend"]) -> "Trend":
        """With its effects drawn towards the mean of others' on the same features."""
        tables = np.mean([each.tables for each in others], axis=0)
        intercepts = np.mean([each.intercepts for each in others], axis=0)
        return replace(
            self,
            tables=self.tables + recipe.BAGGING * (tables - self.tables),
            intercepts=self.intercepts + recipe.BAGGING * (intercepts - self.intercepts),
        )

    def to_state(self) -> dict[str, Any]:
        names = ("intercepts", "tables", "slopes", "chief", "factors", "products")
        return {name: getattr(self, name) for name in names}

    @classmethod
    def from_state(cls, state: dict[str, Any], features: Features, count: int) -> "Trend":
        starts, blocks = block_starts(features.sizes), features.term_counts
        chief = whole_numbers(state["chief"], (count, None), 0, features.n_singles)
        return cls(
            starts,
            floats(state["intercepts"], (count,)),
            floats(state["tables"], (count, int(starts[-1]))),
            [floats(own, (size, count)) for own, size in zip(state["slopes"], blocks, strict=True)],
            chief,
            floats(state["factors"], (count, int(starts[features.n_singles]))),
            floats(state["products"], (*chief.shape, chief.shape[1])),
        )
