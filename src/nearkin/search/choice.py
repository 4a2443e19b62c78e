"""Choose the engine from the data and the queries. Every choice gives the same answers.

Costs are in processor cycles, estimated from counted work and never from a clock, so the same job
always gets the same engine.
"""

from typing import NamedTuple

import numpy as np

from nearkin.search.batches import Request, collect
from nearkin.search.engines import Engine, Scan, Tree
from nearkin.search.filters import UNORDERED, BitFilter, ByteFilter, FloatFilter, scattered
from nearkin.search.geometry import Geometry

_FEW_ROWS = 1024
_FEW_COLUMNS = 6
_TRIAL_QUERIES = 12


class Choice(NamedTuple):
    engine: str
    reason: str


class Chooser:
    """Holds the best engine so far, and looks again each time the queries seen have quadrupled."""

    def __init__(
        self, geometry: Geometry, points: np.ndarray, algorithm: str, n_jobs: int | None
    ) -> None:
        self.geometry, self.points, self.algorithm, self.n_jobs = (
            geometry,
            points,
            algorithm,
            n_jobs,
        )
        self.columns = sum(map(len, geometry.terms.values()))
        self.engine: Engine | None = None
        self.reason = "no query has been made yet"
        self.seen, self.look_again_at, self.tree_tried = 0, 0.0, False

    def engine_for(self, request: Request) -> Engine:
        self.seen += len(request.reach)
        if self.engine is None or self.seen >= self.look_again_at:
            self.look_again_at = 4 * self.seen
            self.engine, self.reason = self._choose(request)
        return self.engine

    def _choose(self, request: Request) -> tuple[Engine, str]:
        rows, columns = len(self.points), self.columns
        if BitFilter.serves(self.geometry, self.points):
            bits = BitFilter(self.geometry, self.points, self.n_jobs)
            return self._for_good(Scan(bits, self.points), "the columns are binary")
        if self.algorithm in ("kd_tree", "ball_tree"):
            return self._for_good(self._tree(), "a tree was asked for")
        if rows < _FEW_ROWS:
            return self._for_good(self._float_scan(), f"{rows:,} rows are too few to index")
        if self.algorithm != "brute" and columns <= _FEW_COLUMNS:
            return self._for_good(self._tree(), f"boxes prune well in {columns} columns")
        best, reason = (self.engine, self.reason) if self.engine else self._best_scan(request)
        scan_cost = best.cycles if best else self._float_cost()
        if self.algorithm != "brute" and not self.tree_tried:
            if self._tree_build_cost() > 0.25 * scan_cost * self.seen:
                return best or self._float_scan(), reason
            self.tree_tried = True
            tree = self._tried(self._tree(), request)
            if tree.cycles < scan_cost:
                ratio = scan_cost / tree.cycles
                return self._for_good(
                    tree, f"trial queries took {ratio:.1f} times less work than a scan"
                )
            reason += ", and a tree pruned too little on trial queries"
        return self._for_good(best or self._float_scan(), reason)

    def _best_scan(self, request: Request) -> tuple[Engine | None, str]:
        """The byte scan if it beats the float32 one, which need not be built to know its cost."""
        if not ByteFilter.serves(self.geometry):
            return None, "this metric has no byte filter"
        packed = ByteFilter(self.geometry, self.points, self.n_jobs)
        scan = self._tried(Scan(packed, self.points), request)
        if scan.cycles < self._float_cost() + self._measuring_cost(
            6 * min(request.k, request.keep)
        ):
            return scan, "bytes rule out most rows"
        return None, "bytes are too coarse for these rows"

    def _for_good(self, engine: Engine, reason: str) -> tuple[Engine, str]:
        self.look_again_at = np.inf
        return engine, reason

    def _float_scan(self) -> Scan:
        packed = FloatFilter(self.geometry, self.points)
        packed.pack_rows(UNORDERED, packed.panel_rows, self.n_jobs)
        return Scan(packed, self.points)

    def _tree(self) -> Tree:
        return Tree(FloatFilter(self.geometry, self.points), self.n_jobs)

    def _tried(self, engine: Scan | Tree, request: Request) -> Engine:
        """Set the engine's cost from the work that it does on a few of the queries."""
        picks = scattered(len(request.reach), min(_TRIAL_QUERIES, 1 + len(request.reach) // 16))
        measured, panels, nodes = collect(engine, request.part(picks))[1] / len(picks)
        if isinstance(engine, Tree):
            share = panels * engine.filter.panel_rows / len(self.points)
            engine.cycles = (
                1.5 * share * self._float_cost() + 70 * panels + (80 + 5 * self.columns) * nodes
            )
        engine.cycles += self._measuring_cost(measured)
        return engine

    def _float_cost(self) -> float:
        operations = {"squared": 2, "absolute": 3, "mismatch": 3, "power": 8}
        terms = self.geometry.terms.items()
        per_row = sum(operations.get(term, 4) * len(columns) for term, columns in terms)
        return len(self.points) * (per_row + 2) / 26

    def _measuring_cost(self, rows: float) -> float:
        return rows * (60 + self.points.shape[1])

    def _tree_build_cost(self) -> float:
        return len(self.points) * (10 * np.log2(len(self.points) / 32) + 12 * self.columns)
