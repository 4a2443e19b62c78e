"""Linear extrapolation of a number's effect past its training range, where the data support it.

The additive model's curves are flat beyond their last knots, and no neighbour lies out there. So a
slope is fitted at each *edge* of a number's range, and kept if the outermost rows confirm it.
"""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from nearkin.auto import recipe
from nearkin.auto.gam.features import FeatureRows, Features, feature_values
from nearkin.auto.gam.model import AdditiveModel
from nearkin.auto.links import Link, ValueLink
from nearkin.auto.training_set import TrainingSet
from nearkin.core.codec import Floats, Integers, require
from nearkin.kernels.learning.lookup import DIFFERENCE, VALUE

_NARROWEST = 1e-6  # of the range; beside an outlying cell, all others are one point


@dataclass(frozen=True, eq=False)
class Extrapolation:
    """The edges that have a slope."""

    sources: Annotated[np.ndarray, Integers("edges", 3)]
    ends: Annotated[np.ndarray, Floats("edges")]
    ranges: Annotated[np.ndarray, Floats("edges")]  # negative at a lower edge
    slopes: Annotated[np.ndarray, Floats("edges")]  # the predictor's rise per range beyond the end
    farthest: Annotated[float, Floats(least=0)]  # ranges, past which no slope is believed

    @classmethod
    def fit(
        cls,
        training: TrainingSet,
        features: Features,
        rows: FeatureRows,
        link: Link,
        model: AdditiveModel,
    ) -> Self:
        """From each number's partial residuals. Classes get none: a probability levels off."""
        found = []
        if isinstance(link, ValueLink):
            rows = rows.take(slice(recipe.EDGE_ROWS))
            means, count = link.means(model.predict(rows))[:, 0], len(rows.positions)
            responses = link.responses(training.standard_targets[:count])[0]
            partial = model.effects(rows)[0] + (responses - means) / link.response_scales(means)
            for source, residuals in zip(features.numbers.sources.tolist(), partial, strict=False):
                if source[0] not in (VALUE, DIFFERENCE) or source[1] >= features.width:
                    continue
                values = feature_values(training.rows, [source])[0]
                low, high = np.nanmin(values), np.nanmax(values)
                for end, span in ((high, high - low), (low, low - high)):
                    if slope := _confirmed_slope((values[:count] - end) / span, residuals):
                        found.append((*source, end, span, slope))
        table = np.reshape(found, (-1, 6))
        ends, ranges, slopes = table[:, 3:].T.copy()
        return cls(table[:, :3].astype(np.int64), ends, ranges, slopes, recipe.FARTHEST_EDGE)

    def rises(self, rows: np.ndarray) -> np.ndarray:
        """What each row's numbers beyond the edges add to its linear predictor, as a column."""
        if not len(self.slopes):
            return np.zeros((len(rows), 1))
        with np.errstate(over="ignore"):
            past = (feature_values(rows, self.sources).T - self.ends) / self.ranges
        rises = np.minimum(np.fmax(past, 0), self.farthest) * self.slopes
        return rises.cumsum(axis=1)[:, -1:]  # unlike `sum`, in one order for any number of rows

    def check(self) -> None:
        require(self.ranges.all() and np.all(self.sources[:, 0] <= DIFFERENCE))


def _confirmed_slope(past: np.ndarray, effects: np.ndarray) -> float:
    """The slope of a line fitted without the outermost rows, as far as those rows bear it out.

    `past` is how far each row lies past the end, so it is negative.
    """
    past, effects = past[~np.isnan(past)], effects[~np.isnan(past)]
    if len(past) < recipe.FEWEST_NEIGHBORS:
        return 0.0
    start, cut = np.quantile(past, [1 - recipe.EDGE_INNER, 1 - recipe.EDGE_OUTER], method="lower")
    inner, outer = (start <= past) & (past <= cut), past > cut
    if cut - start < _NARROWEST or -cut < _NARROWEST or outer.sum() < 3:
        return 0.0
    x, y = past[inner] - past[inner].mean(), effects[inner]
    slope = (x * y).sum() / ((x * x).sum() or np.inf)
    run = past[outer] - cut
    rise = effects[outer] - y.mean() - slope * (cut - past[inner].mean())
    outer_slope = (run * rise).sum() / (run * run).sum()
    error = np.square(rise - outer_slope * run).mean() ** 0.5 / np.square(run).sum() ** 0.5
    is_confirmed = np.sign(slope) * outer_slope > recipe.EDGE_EVIDENCE * error
    return float(min(slope, outer_slope, key=abs)) if is_confirmed else 0.0
