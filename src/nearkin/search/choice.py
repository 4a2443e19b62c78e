"""Choose the engine from the data and the queries. Every choice gives the same answers.

Costs are in processor cycles, estimated from counted work and never from a clock, so the same job
always gets the same engine.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearkin.search.batches import NO_GROUPS, Request, collect
from nearkin.search.engines import Engine, Scan, Tree
from nearkin.search.filters import UNORDERED, BitFilter, ByteFilter, FloatFilter, scattered
from nearkin.search.geometry import Geometry

_FEW_ROWS = 1024
_FEW_COLUMNS = 8
_TRIAL_QUERIES = 12
_LEAST_TREE_CYCLES = 6000


class Choice(NamedTuple):
    engine: str
    reason: str


class Chooser:
    """Holds the best engine so far. While a tree might yet repay its build, it looks again."""

    def __init__(
        self, geometry: Geometry, points: np.ndarray, algorithm: str, n_jobs: int | None
    ) -> None:
        self.geometry, self.points, self.n_jobs = geometry, points, n_jobs
        self.algorithm, self.columns = algorithm, sum(map(len, geometry.terms.values()))
        self.engine: Engine | None = None
        self.reason = "no query has been made yet"
        self.seen, self.look_again_at = 0, 0.0

    def engine_for(self, request: Request) -> Engine:
        self.seen += len(request.reach)
        if self.engine is None or self.seen >= self.look_again_at:
            self.look_again_at = np.inf
            self.engine, self.reason = self._choose(request)
        return self.engine

    def _choose(self, request: Request) -> tuple[Engine, str]:
        rows = len(self.points)
        if BitFilter.serves(self.geometry, self.points):
            bits = BitFilter(self.geometry, self.points, self.n_jobs)
            return Scan(bits, self.points), "the columns are binary"
        if self.algorithm in ("kd_tree", "ball_tree"):
            return self._tree(self.points), "a tree was asked for"
        if rows < _FEW_ROWS:
            return self._float_scan(), f"{rows:,} rows are too few to index"
        if self.algorithm != "brute" and self.columns <= _FEW_COLUMNS:
            return self._tree(self.points), f"boxes prune well in {self.columns} columns"
        scan, reason = (self.engine, self.reason) if self.engine else self._byte_scan(request)
        scan_cost = scan.cycles if scan else self._float_scan_cost(request)
        if self.algorithm == "brute":
            return scan or self._float_scan(), reason
        most_saved = max(scan_cost - _LEAST_TREE_CYCLES, 1)
        if (repaid_at := 3 * self._tree_build_cost() / most_saved) > self.seen:
            self.look_again_at = repaid_at
            return scan or self._float_scan(), reason
        if self._likely_tree_cost(request) < scan_cost:
            tree = self._tried(self._tree(self.points), request)
            if (gain := scan_cost / tree.cycles) > 1:
                return tree, f"trial queries took {gain:.1f} times less work than a scan"
        return scan or self._float_scan(), f"{reason}, and a tree would prune too little"

    def _byte_scan(self, request: Request) -> tuple[Engine | None, str]:
        """The byte scan if it beats the float32 one, which need not be built to know its cost."""
        if not ByteFilter.serves(self.geometry):
            return None, "this metric has no byte filter"
        packed = ByteFilter(self.geometry, self.points, self.n_jobs)
        scan = self._tried(Scan(packed, self.points), request)
        if packed.coarsened and scan.cycles > 1.8 * Scan.cycles_for(packed):  # mostly measuring
            finer = ByteFilter(self.geometry, self.points, self.n_jobs, fine=True)
            scan = min(scan, self._tried(Scan(finer, self.points), request), key=lambda s: s.cycles)
        if scan.cycles < self._float_scan_cost(request):
            return scan, "bytes rule out most rows"
        return None, "bytes are too coarse for these rows"

    def _float_scan(self) -> Scan:
        packed = FloatFilter(self.geometry, self.points)
        packed.pack_rows(UNORDERED, packed.panel_rows, self.n_jobs)
        return Scan(packed, self.points)

    def _tree(self, points: np.ndarray) -> Tree:
        return Tree(FloatFilter(self.geometry, points), self.n_jobs)

    def _tried(self, engine: Scan | Tree, request: Request) -> Engine:
        """Set the engine's cost from the work that it does on a few of the queries."""
        measured, rows, nodes = _trial(engine, request)
        if isinstance(engine, Tree):
            engine.cycles = rows * self._leaf_row_cost() + nodes * (80 + 5 * self.columns)
        elif self.points.shape[1] > 32:  # where measuring costs much more than waiting
            engine.undecided = min(int(2 * measured), 2048)
        engine.cycles += self._measuring_cost(measured)
        return engine

    def _likely_tree_cost(self, request: Request) -> float:
        """Judged from a tree over a sample. Each doubling of the rows prunes further."""
        rows = len(self.points)
        sampled = max(2048, rows // 32)
        if rows < 4 * sampled or request.k > sampled // 8:
            return 0
        tree = self._tree(self.points[scattered(rows, sampled)])
        among_all = replace(request, row_groups=NO_GROUPS, query_groups=NO_GROUPS)
        share = min(1, _trial(tree, among_all)[1] / sampled)
        return rows * share ** (1 + np.log2(rows / sampled)) * self._leaf_row_cost()

    def _float_row_cost(self) -> float:
        operations = {"squared": 2, "absolute": 3, "mismatch": 3, "power": 8}
        terms = self.geometry.terms.items()
        return (2 + sum(operations.get(term, 4) * len(columns) for term, columns in terms)) / 24

    def _leaf_row_cost(self) -> float:
        return 2 + 1.5 * self._float_row_cost()

    def _float_scan_cost(self, request: Request) -> float:
        measuring = self._measuring_cost(4 * min(request.k, request.keep))
        return len(self.points) * self._float_row_cost() + measuring

    def _measuring_cost(self, rows: float) -> float:
        return rows * (60 + self.points.shape[1])

    def _tree_build_cost(self) -> float:
        rows = len(self.points)
        return 3e6 + rows * (15 * np.log2(rows / Tree.leaf_rows) + 15 * self.columns)


def _trial(engine: Scan | Tree, request: Request) -> np.ndarray:
    """Rows measured, rows scored and nodes opened, per query."""
    picks = scattered(len(request.reach), min(_TRIAL_QUERIES, 1 + len(request.reach) // 16))
    return collect(engine, request.part(picks))[1] * [1, engine.filter.panel_rows, 1] / len(picks)
