"""The filter for a GPU's tensor cores: rows as float16. docs/exactness.md has the bound."""

import numpy as np

from nearkin.kernels.search.packing import pack_floats
from nearkin.kernels.search.ranker import Bound
from nearkin.search.filters.floats import FloatFilter, PackedQueries
from nearkin.search.geometry import Geometry

_ROUNDING = 2.0**-11 + 2.0**-21  # of float16, after that of float32


class HalfFilter(FloatFilter):
    """Float32 words that the GPU rounds to float16. A score is half a squared distance.

    A row starts from `start_share` of its squared length. That is a little under a half, by more
    than the rounding of the product can add.
    """

    name = "float16"
    edge = 2.0**15

    def __init__(self, geometry: Geometry, points: np.ndarray) -> None:
        super().__init__(geometry, points)
        summing = (self.numbers + 8) * 2.0**-22
        self.start_share = 0.5 - summing
        self.bound = Bound(
            gain=0.5 + 2.0**-23,
            outer=2.0,
            factor=float(geometry.factor * self.zoom * (1 + _ROUNDING)),
            inner=geometry.inner,
            per_error=2 * _ROUNDING * (1 + summing),
            slack=geometry.floor * self.zoom * (1 + _ROUNDING) + self.numbers**0.5 * 2.0**-23,
        )

    @staticmethod
    def serves(geometry: Geometry) -> bool:
        return list(geometry.terms) == ["squared"]

    def pack_queries(self, queries: np.ndarray, out: np.ndarray | None = None) -> PackedQueries:
        """A query's error is its length, which rounding is in proportion to."""
        words = np.empty((len(queries), self.words), np.float32) if out is None else out
        pack_floats(self.grid.source(queries), self.gaps, words, 0, np.zeros(0))
        lengths = np.sqrt(np.vecdot(words, words), dtype=np.float64)
        return PackedQueries(self.step, words.view(np.int32), lengths)
