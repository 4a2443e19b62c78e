"""Spaces that need no learning, and so have none of its noise."""

import numpy as np

from nearkin.auto.features.views import Rehearsal
from nearkin.auto.metric.gaps import Gaps
from nearkin.auto.metric.space import Space, usual_weight


def trend_space(rehearsal: Rehearsal, gaps: Gaps, most_voters: int) -> Space:
    """The trends alone. Many rows vote, and the correction is nearly a straight line."""
    views = rehearsal.views.trend_views
    weights = np.outer([1, 0.05, 1], np.ones(len(views)))
    return _unwarped(gaps, views, weights, 2.0, min(128, most_voters), 48)


def component_space(rehearsal: Rehearsal, gaps: Gaps, most_voters: int) -> Space:
    """A wide table's principal components at their own sizes, which suits images and spectra."""
    views = rehearsal.views.features.component_places
    sizes = rehearsal.numbers[:, views].std(axis=0)
    weights = np.outer([2, 0.25, 0.6], sizes / (sizes.mean() or 1.0))
    return _unwarped(gaps, views, weights, 0.2, min(64, most_voters), 48)


def _unwarped(
    gaps: Gaps, views: np.ndarray, weights: np.ndarray, ridge: float, n_voters: int, n_close: int
) -> Space:
    gaps, count = gaps.take(views), len(views)
    heights, directions = gaps.warps(gaps.tilts)[1], np.zeros((0, count), np.float32)
    weights = (weights * usual_weight(count)).astype(np.float32)
    axes, n_close = np.arange(count), min(n_close, n_voters)
    return Space(views, heights, directions, axes, weights, ridge, n_voters, n_close)
