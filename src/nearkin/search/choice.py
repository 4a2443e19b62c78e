"""Choose the engine from the data and the queries. Every choice gives the same answers."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearkin.search.batches import NO_GROUPS, Request, nothing_found
from nearkin.search.costs import Costs
from nearkin.search.engines import Engine, Scan
from nearkin.search.filters import BitFilter, ByteFilter, FloatFilter
from nearkin.search.geometry import Geometry
from nearkin.search.sampling import scattered
from nearkin.search.tree import Tree

_FEW_ROWS = 2048
_FEW_COLUMNS = 8
_TRIAL_QUERIES = 12
_MARGIN = (
    3  # a set-up must promise to repay itself so many times: it may fail, and uses fewer cores
)


class Choice(NamedTuple):
    engine: str
    reason: str


class Chooser:
    """Holds the best engine so far. While another might yet repay its set-up, it looks again."""

    def __init__(
        self, geometry: Geometry, points: np.ndarray, algorithm: str, n_jobs: int | None
    ) -> None:
        self.geometry, self.points, self.algorithm, self.n_jobs = (
            geometry,
            points,
            algorithm,
            n_jobs,
        )
        self.engine: Engine | None = None
        self.reason = "no query has been made yet"
        self.seen, self.look_again_at = 0, 0.0
        self._costs = Costs(geometry, *points.shape)
        self._bytes_untried, self._tree_untried = ByteFilter.serves(geometry), algorithm != "brute"
        self._tree_hope: float | None = None

    def engine_for(self, request: Request) -> Engine:
        self.seen += len(request.reach)
        if self.engine is None or self.seen >= self.look_again_at:
            self.look_again_at = np.inf
            self.engine, self.reason = self._choose(request)
        return self.engine

    def _choose(self, request: Request) -> tuple[Engine, str]:
        if BitFilter.serves(self.geometry, self.points):
            return Scan(
                BitFilter(self.geometry, self.points), self.n_jobs
            ), "the columns are binary"
        if self.algorithm in ("kd_tree", "ball_tree"):
            return self._tree(self.points), "a tree was asked for"
        if (
            self._tree_untried
            and self._costs.columns <= _FEW_COLUMNS
            and len(self.points) >= _FEW_ROWS
        ):
            return self._tree(self.points), f"boxes prune well in {self._costs.columns} columns"
        return self._by_trial(request)

    def _by_trial(self, request: Request) -> tuple[Engine, str]:
        """Start from the float32 scan, and try each other engine that promises to repay its set-up."""
        costs, k = self._costs, min(request.k, request.keep)
        best, reason = (
            self.engine,
            self.reason if self.engine else "nothing faster would repay its set-up",
        )
        cost = best.cycles if best else costs.float_scan(k)
        while True:
            byte_hope = costs.byte_scan(3 * k, costs.columns)
            if not (self._bytes_untried and self._repays(costs.byte_set_up(), cost - byte_hope)):
                byte_hope = np.inf
            if self._tree_promises(request, min(cost, byte_hope)):
                tried, why = self._tried_tree(request), "boxes rule out most rows"
            elif byte_hope < cost:
                tried, why = self._tried_bytes(request), "bytes rule out most rows"
            else:
                return best or self._float_scan(k), reason
            if tried.cycles < cost:
                reason = f"{why}: trial queries took {costs.float_scan(k) / tried.cycles:.1f} times less work than a float32 scan"
                best, cost = tried, tried.cycles
            elif best is None:
                reason = f"the {tried.name} took more work on trial queries"

    def _repays(self, set_up: float, saving: float) -> bool:
        """Whether the queries so far repay a set-up. If more of them would, look again then."""
        if saving <= 0:
            return False
        if (repaid_at := _MARGIN * set_up / saving) > self.seen:
            self.look_again_at = min(self.look_again_at, repaid_at)
        return repaid_at <= self.seen

    def _tree_promises(self, request: Request, cost: float) -> bool:
        """Judged from the least that a tree can cost, and then from a tree over a sample."""
        costs, rows, k = self._costs, len(self.points), min(request.k, request.keep)
        saving = cost - costs.tree(2 * k, 3, 4)
        if not self._tree_untried or not self._repays(costs.tree_set_up(), saving):
            return False
        sampled = max(1024, rows // 32)
        if rows < 4 * sampled or k > sampled // 8:
            doubt = (
                max(1, costs.columns / 12) ** 2
            )  # too few rows to sample, and wide ones prune badly
            return self._repays(costs.tree_set_up() * doubt, saving)
        if self._tree_hope is None:
            among_all = replace(request, row_groups=NO_GROUPS, query_groups=NO_GROUPS)
            leaves = _trial(self._tree(self.points[scattered(rows, sampled)]), among_all)[1]
            self._tree_hope = costs.tree_from_sample(k, sampled, leaves)
        return self._repays(costs.tree_set_up() / 2, cost - self._tree_hope)

    def _tried_tree(self, request: Request) -> Engine:
        tree, self._tree_untried = self._tree(self.points), False
        tree.cycles = self._costs.tree(*_trial(tree, request))
        return tree

    def _tried_bytes(self, request: Request) -> Engine:
        packed, self._bytes_untried = ByteFilter(self.geometry, self.points), False
        scan = Scan(packed, self.n_jobs)
        measured = _trial(scan, request)[0]
        scan.cycles = self._costs.byte_scan(measured, len(packed.grid.columns))
        if self.points.shape[1] > 32:  # where measuring costs much more than waiting
            scan.undecided = min(int(2 * measured), 2048)
        return scan

    def _float_scan(self, k: int) -> Scan:
        scan = Scan(FloatFilter(self.geometry, self.points), self.n_jobs)
        scan.cycles = self._costs.float_scan(k)
        return scan

    def _tree(self, points: np.ndarray) -> Tree:
        return Tree(FloatFilter(self.geometry, points), self.n_jobs)


def _trial(engine: Scan | Tree, request: Request) -> list[float]:
    """Rows measured, panels or leaves scored and nodes opened, per query."""
    picks = scattered(len(request.reach), min(_TRIAL_QUERIES, 1 + len(request.reach) // 16))
    part = request.part(picks)
    return (
        engine.collect(part.queries, np.arange(len(picks)), nothing_found(part)) / len(picks)
    ).tolist()
