"""Simple forecasts of a panel, each a form of exponential smoothing.

A forecast is made at an *origin*, and reads no cell after it. It is a *level*, which is a mean of
the series' latest values, perhaps plus a damped *drift*. A seasonal one starts from a *profile*,
the mean of the same phase in earlier seasons, and takes the level of what that leaves.
"""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from nearkin.auto.past.panel import PERIODS, Panel
from nearkin.core.codec import POSITIVE, Floats, Integers, require


class Ahead(NamedTuple):
    """Some forecasts to make: of which series, for which period, and from which origin."""

    series: np.ndarray
    periods: np.ndarray
    origins: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Ahead":
        return Ahead(self.series[rows], self.periods[rows], self.origins[rows])


@dataclass(frozen=True, eq=False)
class Profile:
    """How earlier seasons are averaged."""

    season: Annotated[int, Integers(least=2)]
    rate: Annotated[float, Floats(least=0)]  # 1 reads only the last season
    shifts: Annotated[np.ndarray, Integers(None, least=-PERIODS)]  # the phases that are pooled

    def check(self) -> None:
        require(self.rate <= 1 and self.season < PERIODS and len(self.shifts))
        require(np.abs(self.shifts).max() < self.season)


@dataclass(frozen=True, eq=False)
class Menu:
    """Which candidates there are. The rates of smoothing go from the quickest to the slowest."""

    level_rates: Annotated[np.ndarray, Floats(None, least=0)]
    drift_rates: Annotated[np.ndarray, Floats(None, least=POSITIVE)]
    damping: Annotated[float, Floats(least=POSITIVE)]  # a drift fades after this over its rate
    profiles: list[Profile]

    @property
    def n_plain(self) -> int:
        """How many candidates have no season. They come first."""
        return len(self.level_rates) * (1 + 2 * len(self.drift_rates))

    @property
    def n_per_profile(self) -> int:
        return 2 * len(self.level_rates) + 1

    @property
    def size(self) -> int:
        return self.n_plain + self.n_per_profile * len(self.profiles)

    def check(self) -> None:
        require(
            len(self.level_rates) and np.all(np.append(self.level_rates, self.drift_rates) <= 1)
        )


class Candidates:
    """A panel's smoothed states after each of its cells, from which any forecast is a look-up."""

    def __init__(self, panel: Panel, menu: Menu) -> None:
        self.panel, self.menu = panel, menu
        self.levels = panel.smoothed(panel.values, menu.level_rates)
        self._seasonal = [_Seasonal(panel, own, menu.level_rates) for own in menu.profiles]
        if len(menu.drift_rates):
            # A level is the value of some periods ago, which a drift must make up for.
            self._dates = panel.smoothed(panel.periods, menu.level_rates)
            self._drifts = panel.drifts(menu.drift_rates), panel.pooled.drifts(menu.drift_rates)

    def forecasts(self, ahead: Ahead) -> np.ndarray:
        """As (forecasts, candidates). A series with no cell up to its origin gets NaN."""
        menu, cells = self.menu, self.panel.latest(ahead.series, ahead.origins)
        levels = self.levels[cells]
        found = [levels]
        if len(menu.drift_rates):
            last = self.panel.periods[cells][:, None]
            lags, horizons = last - self._dates[cells], ahead.periods[:, None] - last
            shared = self.panel.pooled.latest(np.zeros_like(cells), ahead.origins)
            for drifts in (self._drifts[0][cells], self._drifts[1][shared]):
                for drift, rate in zip(drifts.T, menu.drift_rates, strict=True):
                    periods = lags + _damped(horizons, menu.damping / rate)
                    found.append(levels + drift[:, None] * periods)
        found += [own.forecasts(ahead, cells, levels, menu.damping) for own in self._seasonal]
        return np.hstack(found)


class _Seasonal:
    """One profile of a panel, and the smoothed states of what it leaves."""

    def __init__(self, panel: Panel, profile: Profile, rates: np.ndarray) -> None:
        self.profile = profile
        phases = panel.series * profile.season + panel.periods % profile.season
        order = np.lexsort((panel.periods, phases))
        by_phase = self._by_phase = Panel(phases[order], panel.periods[order], panel.values[order])
        lines = by_phase.values, by_phase.periods
        self._means = np.hstack([by_phase.smoothed(own, [profile.rate]) for own in lines])

        usual, ages = self._usual(Ahead(panel.series, panel.periods, panel.periods))
        self._remainders = panel.smoothed(panel.values - usual, rates)
        # What a profile leaves is the growth since its mean date.
        slow = [0.5 / profile.season]
        self._ages = panel.smoothed(ages, slow)
        self._growth = np.nan_to_num(panel.smoothed(panel.values - usual, slow) / self._ages)

    def forecasts(
        self, ahead: Ahead, cells: np.ndarray, levels: np.ndarray, damping: float
    ) -> np.ndarray:
        """The profile alone, plus each level, and plus growth too. Without one, the `levels`."""
        usual, ages = (own[:, None] for own in self._usual(ahead))
        with_levels = usual + np.nan_to_num(self._remainders[cells])
        farther = _damped(ages - self._ages[cells], 2 * damping * self.profile.season)
        with_growth = with_levels + np.nan_to_num(self._growth[cells] * farther)
        found = np.hstack([usual, with_levels, with_growth])
        return np.where(np.isnan(found), np.hstack([levels[:, :1], levels, levels]), found)

    def _usual(self, ahead: Ahead) -> tuple[np.ndarray, np.ndarray]:
        """The profile at each period, from the seasons before it, and how old it is on average."""
        season, sums, counts = self.profile.season, np.zeros((len(ahead.series), 2)), 0
        for shift in self.profile.shifts:
            periods = ahead.periods + shift
            phases = ahead.series * season + periods % season
            cells = self._by_phase.latest(phases, np.minimum(ahead.origins, periods - season))
            is_known = ~np.isnan(self._means[cells, :1])
            sums, counts = sums + np.where(is_known, self._means[cells], 0), counts + is_known
        with np.errstate(invalid="ignore"):
            usual, dates = (sums / counts).T
        return usual, ahead.periods - dates


def _damped(periods: np.ndarray, most: float) -> np.ndarray:
    """How many periods' worth of a drift to add: all of the first few, and never over `most`."""
    return most * np.tanh(periods / most)
