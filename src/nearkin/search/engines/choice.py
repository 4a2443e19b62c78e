"""Choose the engine from the data and the queries. Every choice gives the same answers."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nearkin.search.checks import dense_queries
from nearkin.search.engines.batches import Request, nothing_found
from nearkin.search.engines.costs import Costs
from nearkin.search.engines.scan import Engine, Scan
from nearkin.search.engines.tree import FEWEST_SORTED, FlatTree, TiledTree, Tree
from nearkin.search.filters.floats import BitFilter, FloatFilter, Grid
from nearkin.search.filters.integers import ByteFilter, ShortFilter
from nearkin.search.filters.sums import SumFilter
from nearkin.search.geometry import Geometry
from nearkin.search.sampling import scattered

_FEW_ROWS = 2048
_FEW_COLUMNS = 8
_TRIAL_QUERIES, _SCREENED_QUERIES, _SCREENED_CELLS = 12, 400, 1 << 16
_SAMPLED_NEIGHBORS, _FEWEST_SAMPLED = 10, 1024  # the second counts rows
_LONG_JOB = 1e8  # cycles
_MARGIN = 3  # how many times a set-up must promise to repay itself: it may fail, and is more serial
_LONG_SHOT = 0.1  # of the cost, which a tree that only comes close is expected to save

Rounded = type[ByteFilter] | type[ShortFilter] | type[SumFilter]


class Choice(NamedTuple):
    """An engine's name, and why it was chosen."""

    engine: str
    reason: str


class Chooser:
    """Holds the best engine so far. While another might yet repay its set-up, it looks again."""

    def __init__(self, geometry: Geometry, points: np.ndarray, algorithm: str) -> None:
        self.geometry, self.points, self.algorithm = geometry, points, algorithm
        self.engine: Engine | None = None
        self.n_rows, self.name, self.reason = len(points), "none", "no query has been made yet"
        self.seen, self.look_again_at = 0, 0.0
        self._costs = Costs(geometry, *points.shape)
        self._untried: list[Rounded] = [
            kind for kind in (ByteFilter, ShortFilter, SumFilter) if kind.serves(geometry)
        ]
        self._tree_untried = algorithm != "brute"
        self._tiles_untried = self._tree_untried and TiledTree.serves(geometry)
        self._built = False
        self._opened: float | None = None  # the share of a tree's leaves that a query opens
        self.on_gpus: dict[str, Any] = {}  # the same rows, by device

    def engine_for(self, request: Request) -> Engine:
        self.seen += len(request.reach)
        if self.engine is None or self.seen >= self.look_again_at:
            self.look_again_at = np.inf
            self.engine, self.reason = self._choose(request)
            self.name = self.engine.name
        return self.engine

    def _choose(self, request: Request) -> tuple[Engine, str]:
        columns = self._costs.columns
        if BitFilter.serves(self.geometry, self.points):
            bits = BitFilter(self.geometry, self.points)
            return Scan(bits, request.n_jobs), "the columns are binary"
        if self.algorithm in ("kd_tree", "ball_tree"):
            return Tree(self._floats, request.n_jobs), "a tree was asked for"
        narrow = columns <= _FEW_COLUMNS and self.n_rows >= _FEW_ROWS
        if self._tree_untried and narrow and not self._costs.prefers_flat_tree(request.few):
            self.engine, self._untried = self._tried_tree(request), []
            self.reason = f"boxes prune well in {columns} columns"
        return self._by_trial(request)

    def _by_trial(self, request: Request) -> tuple[Engine, str]:
        """Start from the float32 scan, and try each engine that promises to do better."""
        k, best = request.few, self.engine
        plain = self._costs.float_scan(k)
        reason = self.reason if best else "no other engine would repay its set-up"
        while True:
            cost = best.cycles if best else plain
            hope, kind = self._best_rounded(k, cost)
            if self._tiles_promise(request, hope):
                tried = self._tried_tiles(request)
            elif self._tree_promises(request, hope):
                tried = self._tried_tree(request)
            elif kind:
                tried = self._tried_rounded(kind, request)
            else:
                return best or self._float_scan(request), reason
            if tried.cycles < cost:
                best, gain = tried, plain / tried.cycles
                reason = f"trial queries took {gain:.1f} times less work than a float32 scan"
            elif best is None:
                reason = f"the {tried.name} took more work on trial queries"

    def _repays(self, set_up: float, saving: float) -> bool:
        """Whether the queries so far repay a set-up. If more of them would, look again then."""
        if saving <= 0:
            return False
        if (repaid_at := _MARGIN * set_up / saving) > self.seen:
            self.look_again_at = min(self.look_again_at, repaid_at)
        return repaid_at <= self.seen

    def _best_rounded(self, k: int, cost: float) -> tuple[float, Rounded | None]:
        """The hoped cost of the most promising filter of integers, or else `cost`; and which."""
        costs = self._costs
        best: tuple[float, Rounded | None] = cost, None
        for kind in self._untried:
            hope = costs.rounded_hope(kind.name, k)
            set_up = costs.rounded_set_up(kind.name, self._built)
            if hope < best[0] and self._repays(set_up, cost - hope):
                best = hope, kind
        return best

    def _tree_promises(self, request: Request, cost: float) -> bool:
        """Judged from the least that a tree can cost, and then from a sample of the rows."""
        costs, k = self._costs, request.few
        saving = cost - costs.tree(k, 2 * k, 3, 4)
        if not self._tree_untried or saving <= 0:
            return False
        if self.n_rows < 8 * _FEWEST_SAMPLED:
            doubt = max(0.3, self._floats.effective_columns() / 8) ** 2
            return self._repays(costs.tree_set_up() * doubt, saving)
        if not self._repays(costs.tree_set_up(), saving):
            return False
        hope = costs.tree_hope(k, self._opened_share(request))
        # A sample underrates a tree on clustered rows, so a long job tries one that comes close.
        long_shot = _LONG_SHOT * cost * (hope < 2 * cost)
        return self._repays(costs.tree_set_up() / 2, max(cost - hope, long_shot))

    def _tiles_promise(self, request: Request, cost: float) -> bool:
        """The same for a tree that is searched by tiles of queries, which takes a batch of them."""
        costs, k = self._costs, request.few
        if not self._tiles_untried or self.n_rows < 8 * _FEWEST_SAMPLED:
            return False
        if not self._repays(costs.tree_set_up(), cost - costs.tiled_hope(k, 0)):
            return False
        if len(request.reach) < FEWEST_SORTED:
            self.look_again_at = min(self.look_again_at, self.seen + FEWEST_SORTED)
            return False
        opened = self._opened_share(request)
        cost = min(cost, costs.tree_hope(k, opened)) if self._tree_untried else cost
        return self._repays(costs.tree_set_up(), cost - costs.tiled_hope(k, opened))

    def _opened_share(self, request: Request) -> float:
        """Unless a tree has been tried, one is built of a sample of the rows."""
        if self._opened is None:
            sampled = max(_FEWEST_SAMPLED, self.n_rows // 32)
            sample = FloatFilter(self.geometry, self.points[scattered(self.n_rows, sampled)])
            few = min(request.few, _SAMPLED_NEIGHBORS)
            among_all = Request(request.queries, few, request.reach, few, request.n_jobs)
            leaves = _trial(Tree(sample, request.n_jobs), among_all)[1]
            self._opened = self._costs.opened_share(request.few, few, sampled, leaves)
        return self._opened

    def _tried_tree(self, request: Request) -> Engine:
        kind = FlatTree if self._costs.prefers_flat_tree(request.few) else Tree
        tree, self._tree_untried = kind(self._floats, request.n_jobs), False
        measured, leaves, nodes = _trial(tree, request)
        tree.cycles = self._costs.tree(request.few, measured, leaves, nodes)
        self._opened = leaves / (len(tree.edges) - 1)
        return tree

    def _tried_tiles(self, request: Request) -> Engine:
        """The trial takes whole tiles, as the search will make them up."""
        tree, self._tiles_untried = TiledTree(self._floats, request.n_jobs), False
        order = tree.visiting_order(request.queries, request.n_jobs)
        assert order is not None
        firsts = scattered(len(order) - tree.together, _TRIAL_QUERIES // 2)
        picks = order[firsts[:, None] + np.arange(tree.together)].ravel()
        measured, scored, _ = _trial(tree, request, picks)
        measured = max(measured, _measured_with_outliers(tree, tree.grid, request))
        tree.cycles = self._costs.tiled_tree(measured, scored)
        return tree

    def _tried_rounded(self, kind: Rounded, request: Request) -> Engine:
        self._untried.remove(kind)
        packed, self._built = kind(self.geometry, self.points), True
        scan = Scan(packed, request.n_jobs)
        measured = _measured_with_outliers(scan, packed.grid, request)
        scan.cycles = self._costs.rounded_scan(kind.name, measured, len(packed.grid.columns))
        if self.points.shape[1] > 32:  # where measuring costs much more than waiting
            scan.undecided = min(int(2 * measured), 2048)
        return scan

    def _float_scan(self, request: Request) -> Scan:
        scan, self._built = Scan(self._floats, request.n_jobs), True
        scan.cycles = self._costs.float_scan(request.few)
        return scan

    @cached_property
    def _floats(self) -> FloatFilter:
        return FloatFilter(self.geometry, self.points)


def _trial(engine: Engine, request: Request, picks: np.ndarray | None = None) -> list[float]:
    """Rows measured, panels or leaves scored and nodes opened, for each of a few queries."""
    if picks is None:
        picks = scattered(len(request.reach), min(_TRIAL_QUERIES, 1 + len(request.reach) // 16))
    part = request.part(picks)
    work = engine.collect(part.queries, np.arange(len(picks)), nothing_found(part))
    return (work / len(picks)).tolist()


def _measured_with_outliers(engine: Engine, grid: Grid, request: Request) -> float:
    """A query far outside the grid measures most rows. A plain trial would meet too few or many."""
    count = len(request.reach)
    if count * engine.cycles < _LONG_JOB:
        return _trial(engine, request)[0]
    most = min(_SCREENED_QUERIES, _TRIAL_QUERIES + _SCREENED_CELLS // len(grid.columns))
    sample = request.part(scattered(count, most))
    far = grid.far_outside(dense_queries(sample.queries))
    groups = [np.flatnonzero(far), np.flatnonzero(~far)]
    return sum(_trial(engine, sample.part(g))[0] * len(g) / len(far) for g in groups if len(g))
