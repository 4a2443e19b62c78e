"""The gaps between a number's knots, which a warp stretches or shrinks."""

from dataclasses import dataclass

import numpy as np

from nearkin.auto.features.knots import among
from nearkin.auto.features.views import Rehearsal
from nearkin.auto.scaling import Scaling, tamed


@dataclass(frozen=True, eq=False)
class Gaps:
    """Per number and pair of adjacent knots, how far apart they start out."""

    by_rank: np.ndarray
    tilts: np.ndarray  # the logarithm of the gap by value over that by rank
    along: np.ndarray  # where the pair lies among the knots, from 0 to 1
    masses: np.ndarray  # the share of the rows nearest to each knot

    @classmethod
    def measure(cls, rehearsal: Rehearsal) -> "Gaps":
        numbers, all_knots = rehearsal.numbers, rehearsal.views.knots
        most, scaling = max(map(len, all_knots), default=1), Scaling.fit(numbers)
        by_rank, tilts, along = np.zeros((3, len(all_knots), most))
        masses = np.zeros((len(all_knots), most + 1))
        for view, knots in enumerate(all_knots):
            ordered, pairs = np.sort(numbers[:, view]), len(knots) - 1
            ranks = np.searchsorted(ordered, knots) + np.searchsorted(ordered, knots, "right")
            values = tamed((knots - scaling.centres[view]) / scaling.spreads[view])
            by_rank[view, :pairs] = np.diff(ranks) / len(ordered)
            tilts[view, :pairs] = np.log(np.diff(values).clip(1e-12) / by_rank[view, :pairs])
            along[view, :pairs] = (np.arange(pairs) + 0.5) / max(1, pairs)
            nearest = among(ordered, knots).round().astype(np.int64)
            masses[view] = np.bincount(nearest, minlength=most + 1) / len(ordered)
        return cls(by_rank, tilts, along, masses)

    def take(self, views: np.ndarray) -> "Gaps":
        return Gaps(self.by_rank[views], self.tilts[views], self.along[views], self.masses[views])

    def warps(self, log_factors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gaps times these factors, and the knots' heights, scaled to unit variance."""
        rises = self.by_rank * np.exp(log_factors)
        heights = np.zeros(self.masses.shape)
        np.cumsum(rises, axis=1, out=heights[:, 1:])
        heights -= (heights * self.masses).sum(axis=1, keepdims=True)
        spreads = np.sqrt((heights * heights * self.masses).sum(axis=1, keepdims=True)) + 1e-12
        return rises / spreads, (heights / spreads).astype(np.float32)
