"""Follow a number's effect past the edge of its training range, where the rows there support it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearkin.auto import recipe
from nearkin.auto.features.features import Cells, Features
from nearkin.auto.features.link import Link
from nearkin.auto.features.lookup import read
from nearkin.auto.features.trend import Trend
from nearkin.auto.training_set import TrainingSet
from nearkin.core.arrays import floats, whole_numbers
from nearkin.core.codec import require
from nearkin.kernels.learning.lookup import DIFFERENCE, VALUE

_NARROWEST = 1e-6  # of the range; beside a wild cell, all others are one point


@dataclass(frozen=True, eq=False)
class Edges:
    """Per edge: the feature, where it ends, its range, and the trend's rise per range beyond it.

    The range of a lower edge is negative.
    """

    sources: np.ndarray
    ends: np.ndarray
    ranges: np.ndarray
    slopes: np.ndarray
    farthest: float  # ranges, past which no slope is believed

    @classmethod
    def fit(
        cls, training: TrainingSet, features: Features, cells: Cells, link: Link, trend: Trend
    ) -> "Edges":
        """Classes have none: a probability levels off by itself."""
        found = []
        if not link.n_classes:
            means = link.means(trend.of(cells))[:, 0]
            scales = np.maximum(means, link.scale_floor) if link.name == "log" else 1
            misses, numbers = (link.signals(training)[0] - means) / scales, features.numbers
            effects = trend.effects(cells, recipe.EDGE_ROWS)[0]
            for source, effect in zip(numbers.sources.tolist(), effects, strict=False):
                if source[0] in (VALUE, DIFFERENCE) and source[1] < features.width:
                    values = read(training.rows, [source])[0]
                    low, high = np.nanmin(values), np.nanmax(values)
                    for end, span in ((high, high - low), (low, low - high)):
                        past = (values[: len(effect)] - end) / span
                        if slope := _supported_slope(past, effect + misses[: len(effect)]):
                            found.append((*source, end, span, slope))
        table = np.reshape(found, (-1, 6))
        ends, ranges, slopes = table[:, 3:].T.copy()
        sources = table[:, :3].astype(np.int64)
        return cls(sources, ends, ranges, slopes, training.constants.farthest_edge)

    def rises(self, rows: np.ndarray) -> np.ndarray:
        """What each row's cells beyond the edges add to its trend."""
        if not len(self.slopes):
            return np.zeros(len(rows))
        with np.errstate(over="ignore"):
            past = (read(rows, self.sources).T - self.ends) / self.ranges
        rises = np.minimum(np.fmax(past, 0), self.farthest) * self.slopes
        return rises.cumsum(axis=1)[:, -1]  # unlike `sum`, in one order for any number of rows

    def to_state(self) -> dict[str, Any]:
        names = ("sources", "ends", "ranges", "slopes")
        return {name: getattr(self, name) for name in names}

    @classmethod
    def from_state(cls, state: dict[str, Any], training: TrainingSet) -> "Edges":
        width = len(training.coordinates)
        limits = np.array([DIFFERENCE + 1, width, width])
        sources = whole_numbers(state["sources"], (None, 3), 0, limits)
        ends, ranges, slopes = (
            floats(state[n], (len(sources),)) for n in ("ends", "ranges", "slopes")
        )
        require(ranges.all())
        return cls(sources, ends, ranges, slopes, training.constants.farthest_edge)


def _supported_slope(past: np.ndarray, effects: np.ndarray) -> float:
    """A line is fitted without the outermost rows. Of its slope, keep as much as they bear out."""
    past, effects = past[~np.isnan(past)], effects[~np.isnan(past)]
    if len(past) < recipe.FEWEST_VOTERS:
        return 0.0
    start, cut = np.quantile(past, [1 - recipe.EDGE_INNER, 1 - recipe.EDGE_OUTER], method="lower")
    inner, outer = (start <= past) & (past <= cut), past > cut
    if cut - start < _NARROWEST or -cut < _NARROWEST or outer.sum() < 3:
        return 0.0
    x, y = past[inner] - past[inner].mean(), effects[inner]
    slope = (x * y).sum() / ((x * x).sum() or np.inf)
    run = past[outer] - cut
    rise = effects[outer] - y.mean() - slope * (cut - past[inner].mean())
    borne = (run * rise).sum() / (run * run).sum()
    doubt = np.square(rise - borne * run).mean() ** 0.5 / np.square(run).sum() ** 0.5
    supported = np.sign(slope) * borne > recipe.EDGE_EVIDENCE * doubt
    return float(min(slope, borne, key=abs)) if supported else 0.0
