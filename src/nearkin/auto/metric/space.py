"""One learned metric: where it puts the rows, and what each neighbour found in it counts for."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nearkin.core.threads import run_all, spans
from nearkin.kernels.learning import local_fit, warp
from nearkin.kernels.learning.local_fit import VOTE
from nearkin.search import TIE, Index, Neighborhoods, fit_metric

_QUERIES_PER_JOB = 128
MOST_CLOSE = 128


def usual_weight(n_axes: int) -> float:
    """A weight for axes of unit variance at which a vote is neither one row's nor everyone's."""
    return 2 / n_axes**0.5


@dataclass(frozen=True, eq=False)
class Space:
    """Its `axes` are some of: the warped numbers among `views`, their codes, the `directions`."""

    views: np.ndarray  # ascending, so numbers come first
    heights: np.ndarray  # (numbers, knots + 1): where each knot lands
    directions: np.ndarray  # (directions, numbers)
    axes: np.ndarray
    weights: np.ndarray  # (3, axes); see kernels/local_fit.py
    ridge: float
    n_voters: int
    n_close: int
    contrast: float = 1.0  # multiplies the differences between class probabilities

    @cached_property
    def caps(self) -> np.ndarray:
        codes = (len(self.heights) <= self.axes) & (self.axes < len(self.views))
        return np.where(codes, 1, np.inf).astype(np.float32)

    def points(self, positions: np.ndarray) -> np.ndarray:
        """Place rows, given their positions in this space's own views."""
        return self.candidates(positions).take(self.axes, axis=1)

    def candidates(self, positions: np.ndarray) -> np.ndarray:
        """The rows' coordinates on all that `axes` picks from."""
        points = np.empty((len(positions), len(self.views) + len(self.directions)), np.float32)
        warp.place(positions, self.heights, self.directions, points)
        return points

    def own(self, positions: np.ndarray) -> np.ndarray:
        """This space's views among all of them."""
        return np.ascontiguousarray(positions.take(self.views, axis=1))

    def index(self, points: np.ndarray, n_jobs: int | None, algorithm: str = "auto") -> Index:
        """A search of `points` by the vote's distance."""
        columns, weights = np.where(self.caps == 1, "mismatch", "absolute"), self.weights[VOTE]
        metric = fit_metric("gower", points, columns=columns, weights=weights, ranges=1, typical=1)
        return Index(points, metric, algorithm, n_jobs)

    def weigh(
        self,
        points: np.ndarray,
        queries: np.ndarray,
        found: Neighborhoods,
        masses: np.ndarray,
        values: np.ndarray,
        n_jobs: int | None,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each entry's share of the vote, and its coefficient once the vote is corrected.

        Also each query's likely error, given the entries' `values`, which may be empty.
        """
        rows, closes = found.bundles.first[found.ids], self._closes(found)
        shares, reliances = np.zeros(len(rows), np.float32), np.zeros(len(rows))
        doubts = np.zeros(len(queries))
        masses, most = masses.astype(np.float32), int(np.diff(found.offsets).max())

        def weigh(span: slice) -> None:
            local_fit.weigh_neighbors(
                points, queries[span], found.offsets[span.start : span.stop + 1], rows, masses,
                values, closes[span], self.weights, self.caps, self.ridge, self.scratch(most),
                shares, reliances, doubts[span],
            )  # fmt: skip

        run_all(weigh, spans(len(queries), _QUERIES_PER_JOB), n_jobs)
        owners = found.owners
        exact_shares = shares / np.bincount(owners, shares)[owners]
        kept = 1 - np.bincount(owners, reliances)
        return exact_shares, reliances + exact_shares * kept[owners], doubts

    def scratch(self, n_voters: int) -> tuple[np.ndarray, ...]:
        """Room for the kernels to work on one query."""
        axes, side = len(self.caps), self.n_close + 1
        shapes = [(axes, n_voters), axes, (side, side), side]
        return (*(np.zeros(shape, np.float32) for shape in shapes), np.zeros((side, side)))

    def _closes(self, found: Neighborhoods) -> np.ndarray:
        """How many entries join the correction: none that ties with one that does not."""
        counts, owners = np.diff(found.offsets), found.owners
        limits = np.full(len(counts), np.inf)
        cut = counts > self.n_close
        limits[cut] = found.distances[found.offsets[:-1][cut] + self.n_close] * (1 - TIE)
        return np.bincount(owners[found.distances < limits[owners]], minlength=len(counts))
