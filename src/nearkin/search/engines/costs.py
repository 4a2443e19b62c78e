"""What each engine is likely to cost, in processor cycles.

The figures come from counted work and never from a clock, so the same job always gets the same
engine on one processor. They were fitted on AVX2, and only their ratios matter.
"""

import math

from nearkin.kernels.codegen.steps import byte_step
from nearkin.kernels.jit import processor
from nearkin.search.engines.scan import L2_BYTES
from nearkin.search.filters.sums import SumFilter
from nearkin.search.geometry import Geometry

_OPERATIONS = {"squared": 2, "absolute": 3, "mismatch": 3, "power": 8}
_ROUNDED_ROW = {"int8": (0.2, 1 / 38), "int16": (0.3, 1 / 21.5)}  # for a row, and for each column
_SUMMED_ROW = 0.1, 1 / 19
_DOT_PRODUCT = 1.7  # times as fast as a product and a sum
_MEAN_LEAF_ROWS = 44


class Costs:
    """A set-up includes its trial, and is what it takes beyond the float32 scan's."""

    def __init__(self, geometry: Geometry, rows: int, width: int) -> None:
        self.rows, self.width = rows, width
        self.columns = sum(map(len, geometry.terms.values()))
        terms = geometry.terms.items()
        self.operations = sum(_OPERATIONS.get(term, 4) * len(columns) for term, columns in terms)
        self.summed = SumFilter.serves(geometry)
        # Against the float32 tree, a scan gains from wider vectors and a dot product of bytes.
        host = processor.host()
        self.wider = 1 if self.summed else max(1, host.vector_bits // 256)
        self.fused = _DOT_PRODUCT if byte_step(host, not self.summed).has_wide_products else 1

    def measuring(self, rows: float) -> float:
        return rows * (75 + 0.6 * self.width)

    def float_scan(self, k: int) -> float:
        return self.rows * (0.3 + self.operations / 24 / self.wider) + self.measuring(1.5 * k)

    def rounded_scan(self, name: str, measured: float, columns: int, share: float = 1) -> float:
        """The cost of scoring that `share` of the rows."""
        for_row, for_column = _SUMMED_ROW if self.summed and name == "int16" else _ROUNDED_ROW[name]
        for_column /= self.wider * (self.fused if name == "int8" else 1)
        return share * self.rows * (for_row + for_column * columns) + self.measuring(measured)

    def rounded_hope(self, name: str, k: int) -> float:
        """Bytes leave more rows in doubt, and the more so the more columns there are."""
        measured = 3 * k + 4 * math.sqrt(self.columns) if name == "int8" else 1.5 * k
        return self.rounded_scan(name, measured, self.columns)

    def rounded_set_up(self, name: str, repacking: bool) -> float:
        """Wide rows pack faster as integers than as floats, but that is no saving once they are."""
        fixed = 8e5 if name == "int8" else 5e5
        return fixed + self.rows * (30 + (3 if repacking else -2) * self.columns)

    def prefers_flat_tree(self, k: int) -> bool:
        """Scoring every box costs more than a descent where the rows are very many for k."""
        return self.summed and self.rows <= 20_000 * (k + 4)

    def tree(self, k: int, measured: float, leaves: float, nodes: float) -> float:
        out_of_cache = 1.6 if 4 * self.rows * self.columns > 4 * L2_BYTES else 1
        walk = leaves * (60 + 4 * self.operations) + nodes * (70 + 3 * self.operations)
        if self.prefers_flat_tree(k):
            walk = leaves * (70 + 4 * self.columns) + self.rows / _MEAN_LEAF_ROWS * self.columns / 6
        return walk * out_of_cache + self.measuring(measured)

    def opened_share(self, k: int, few: int, sampled: int, leaves: float) -> float:
        """Of a tree's leaves, from those opened for a `few` neighbours among some of the rows.

        Twice the rows means twice the leaves if those were all of them, and few more if few.
        """
        share = min(1, leaves * _MEAN_LEAF_ROWS / sampled)
        for _ in range(round(math.log2(self.rows / sampled))):
            share *= (1 + share) / 2
        return min(1, share * (k / few) ** 0.4)

    def tree_hope(self, k: int, opened: float) -> float:
        leaves = opened * self.rows / _MEAN_LEAF_ROWS
        return self.tree(k, 1.1 * k if self.prefers_flat_tree(k) else 2 * k, leaves, leaves / 2)

    def tree_set_up(self) -> float:
        levels = math.log2(1 + self.rows / _MEAN_LEAF_ROWS)
        return 6e5 + self.rows * (8 * levels + 15 + 11 * self.columns)

    def tiled_tree(self, measured: float, scored: float) -> float:
        boxes = 1000 + self.rows * self.columns / 2000 / self.wider
        return boxes + self.rounded_scan("int8", measured, self.columns, scored / self.rows)

    def tiled_hope(self, k: int, opened: float) -> float:
        """A tile of queries takes far more of the large leaves than one query does of the small."""
        return self.tiled_tree(2 * k, self.rows * min(1.2, 1.7 * math.sqrt(opened)))
