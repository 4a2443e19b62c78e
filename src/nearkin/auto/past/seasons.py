"""Find the seasons that a panel supports, as lengths in periods.

The calendar suggests some, and peaks of the autocorrelation suggest others. A suggestion holds if
the panel's deviations agree with those of one season earlier.
"""

from collections.abc import Collection, Iterator

import numpy as np
from scipy.ndimage import uniform_filter1d

from nearkin.auto import recipe
from nearkin.auto.past.panel import Panel


def find_seasons(panel: Panel, calendar: Collection[int]) -> list[int]:
    """The clearest few, with the calendar's first. Others are no multiples of such."""
    pooled = panel.pooled
    values = np.interp(np.arange(panel.span), pooled.periods - pooled.periods[0], pooled.values)
    strengths = {}
    for season in {*calendar, *recipe.COMMON_SEASONS, *_peaks(values)}:
        if 1 < season <= (len(values) - 2) / recipe.FEWEST_SEASONS:
            evidence, least = recipe.CALENDAR_SEASON if season in calendar else recipe.OTHER_SEASON
            if (strength := _agreement(values, season, evidence)) > least:
                strengths[season] = strength / season**0.1  # a multiple agrees as well as its unit
    seasons: list[int] = []
    for season in sorted(strengths, key=lambda own: (own not in calendar, -strengths[own])):
        if season in calendar or all(
            season % own and own % season for own in (*seasons, *calendar)
        ):
            seasons.append(season)
    return seasons[: recipe.MOST_SEASONS]


def _peaks(values: np.ndarray) -> Iterator[int]:
    """The lag at which the autocorrelation rises highest again: of the steps, and of the values."""
    if len(values) < recipe.FEWEST_FOR_PEAKS:
        return
    line = np.linspace(-1, 1, len(values))
    detrended = values - line * (line * values).sum() / (line * line).sum()
    for own in (np.diff(values), detrended):
        spectrum = np.abs(np.fft.rfft(own - own.mean(), 2 * len(own))) ** 2
        correlations = np.fft.irfft(spectrum)[: len(own) // 2]
        correlations /= correlations[0] or 1
        rebounds = np.minimum(correlations, correlations - np.minimum.accumulate(correlations))
        is_peak = rebounds > max(recipe.LEAST_PEAK, 3 / np.sqrt(len(own)))
        if is_peak.any():
            yield int(np.argmax(correlations * is_peak))


def _agreement(values: np.ndarray, season: int, evidence: float) -> float:
    """How well deviations correlate with those a season earlier; 0 below so many standard errors.

    The steps from period to period show a sharp pattern, and the deviations from a moving mean show
    a smooth one, which is worth about twelve independent values in each season.
    """
    smooth = values - uniform_filter1d(values, season, mode="nearest")
    best = 0.0
    for own, run in ((np.diff(values), 1.0), (smooth, max(1.0, season / 12))):
        own = (own - own.mean()).clip(-4 * own.std(), 4 * own.std())
        later, earlier = own[season:], own[:-season]
        norm = np.sqrt(np.square(later).sum() * np.square(earlier).sum())
        correlation = float((later * earlier).sum() / (norm or 1))
        if correlation * np.sqrt(len(later) / run) > evidence:
            best = max(best, correlation)
    return best
