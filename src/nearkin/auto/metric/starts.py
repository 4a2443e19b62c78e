"""Where each member's parameters start."""

import numpy as np

from nearkin.auto import recipe
from nearkin.auto.features.components import main_directions
from nearkin.auto.features.features import Cells
from nearkin.auto.features.views import Views
from nearkin.auto.metric.head import head_for
from nearkin.auto.metric.parameters import Parameters, Spacing
from nearkin.kernels.learning.float_lanes import LANES


class Starts:
    """The members share their first directions, so that those can later be averaged."""

    def __init__(self, all_views: list[Views], cells: Cells) -> None:
        """From the views without each fold, and last those on all the rows."""
        views, shares = all_views[-1], [own.trend.shares(cells) for own in all_views[:-1]]
        positions = views.see(cells).positions
        self.views, self.shares = views, shares
        self.spacing = Spacing.measure(views, positions)
        weights = self._weights(np.mean(shares, axis=0), with_trend=False)[: views.n_numbers]
        heights = self.spacing.first_heights()
        knots = positions[: recipe.SAMPLE_ROWS // 2, : len(heights)].round().astype(np.int64)
        scales = weights / (weights.mean() or 1.0)
        count = recipe.by_size(len(positions), recipe.DIRECTIONS)
        directions, variances = main_directions(
            heights[np.arange(len(heights)), knots] * scales,
            min(int(count), int(np.count_nonzero(scales))),
        )
        kept = variances > recipe.FAINT_DIRECTION
        self.directions = directions[kept] * scales / np.sqrt(variances[kept] + 0.05)[:, None]

    def parameters(self, with_trend: bool, fold: int, rng: np.random.Generator) -> Parameters:
        weights = self._weights(self.shares[fold], with_trend)
        kept = np.sort(np.argsort(-weights, kind="stable")[: recipe.FIRST_AXES])
        kept = kept[weights[kept] > 0]
        numbers = kept[kept < self.views.n_numbers]
        turned = not with_trend and len(numbers) > 1
        count, spare = len(self.directions) * turned, LANES - len(kept)
        count = spare if count / 2 <= spare < count else count  # one vector of axes is much faster
        directions = self.directions[:count, numbers]
        weights = np.insert(weights[kept], len(numbers), np.full(len(directions), 0.5))
        weights *= recipe.FIRST_WEIGHT / np.sqrt(len(weights))
        link = self.views.link
        head = np.array(head_for(link).starts[with_trend and link.n_trends > 0])
        return Parameters(kept, self.spacing.take(numbers), weights, directions, head, rng)

    def _weights(self, shares: np.ndarray, with_trend: bool) -> np.ndarray:
        """Features start heavier the more the trend draws on them, but any may matter locally."""
        views, count = self.views, self.views.features.n_singles
        weights = recipe.EVEN_START[with_trend] + shares[:count] / shares[:count].sum() * count
        others = min(views.width, recipe.FIRST_AXES) / max(1, views.link.n_trends)
        trend = with_trend * np.sqrt(others)
        return views.by_view(weights / weights.mean(), np.array([trend]))
