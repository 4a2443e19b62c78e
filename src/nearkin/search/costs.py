"""What each engine is likely to cost, in processor cycles.

The figures come from counted work and never from a clock, so the same job always gets the same
engine. They were fitted on AVX2, and only their ratios matter.
"""

import math

from nearkin.search.engines import L2_BYTES
from nearkin.search.geometry import Geometry

_OPERATIONS = {"squared": 2, "absolute": 3, "mismatch": 3, "power": 8}
_MEAN_LEAF_ROWS = 44
_TRIAL = 3e5


class Costs:
    """Set-ups are counted beyond that of the float32 scan, which serves if nothing better is built."""

    def __init__(self, geometry: Geometry, rows: int, width: int) -> None:
        self.rows, self.width = rows, width
        self.columns = sum(map(len, geometry.terms.values()))
        terms = geometry.terms.items()
        self.operations = sum(_OPERATIONS.get(term, 4) * len(columns) for term, columns in terms)

    def measuring(self, rows: float) -> float:
        return rows * (70 + 0.7 * self.width)

    def float_scan(self, k: int) -> float:
        return self.rows * (0.3 + self.operations / 24) + self.measuring(2 * k)

    def byte_scan(self, measured: float, columns: int) -> float:
        return self.rows * (0.2 + columns / 38) + self.measuring(measured)

    def tree(self, measured: float, leaves: float, nodes: float) -> float:
        out_of_cache = 1.6 if 4 * self.rows * self.columns > 4 * L2_BYTES else 1
        walk = leaves * (60 + 4 * self.operations) + nodes * (70 + 3 * self.operations)
        return walk * out_of_cache + self.measuring(measured)

    def tree_from_sample(self, k: int, sampled: int, leaves: float) -> float:
        """Doubling the rows doubles the leaves scored if they are all of them, and adds few if few."""
        share = min(1, leaves * _MEAN_LEAF_ROWS / sampled)
        for _ in range(round(math.log2(self.rows / sampled))):
            share *= (1 + share) / 2
        leaves = share * self.rows / _MEAN_LEAF_ROWS
        return self.tree(2 * k, leaves, leaves / 2)

    def byte_set_up(self) -> float:
        return 5e5 + _TRIAL + self.rows * (30 - 2 * self.columns)

    def tree_set_up(self) -> float:
        levels = math.log2(1 + self.rows / _MEAN_LEAF_ROWS)
        return 3e5 + _TRIAL + self.rows * (8 * levels + 15 + 6 * self.columns)
