"""Forecast combination: average a panel's candidates, by how they did from many earlier origins.

The weights are found for each *horizon*, the number of periods ahead, by greedy ensemble selection
(Caruana and others, 2004). It is repeated on Bayesian bootstrap samples of blocks of time, so that
candidates whose evidence is close share the weight, and no near tie flips a choice.
"""

from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np

from nearkin.auto import recipe
from nearkin.auto.past.candidates import Ahead, Candidates, Menu, Profile
from nearkin.auto.past.panel import Panel
from nearkin.core.codec import POSITIVE, Floats, require


@dataclass(frozen=True, eq=False)
class Combination:
    """The candidates' weights, and their combined error, at the horizons 1, 2, 4 and so on."""

    menu: Menu
    weights: Annotated[np.ndarray, Floats("horizons", None, least=0)]
    errors: Annotated[np.ndarray, Floats("horizons", least=POSITIVE)]
    # A seasonal swing of this many errors is no noise, and is believed more than its weight says.
    clear_swing: Annotated[float, Floats(least=POSITIVE)]

    @classmethod
    def fit(cls, panel: Panel, seasons: list[int]) -> Self:
        menu, rng = _menu(seasons), np.random.default_rng(0)
        candidates, weights, errors = Candidates(panel, menu), [], []
        for horizon in 2 ** np.arange(np.log2(max(1, panel.span * recipe.FARTHEST_AHEAD)) + 0.5):
            ahead, truth = _trials(panel, horizon, rng)
            if len(truth) < recipe.FEWEST_TRIALS:
                break
            misses = candidates.forecasts(ahead) - truth[:, None]
            ages = (panel.periods.max() - ahead.periods) / panel.span
            weights.append(_selected(misses, ages, panel.span / horizon, rng))
            errors.append(np.sqrt(np.square((misses * weights[-1]).sum(axis=1)).mean()))
        if not weights:  # too few to try anything on, so the latest value stands
            weights, errors = [np.eye(menu.size)[0]], [panel.values.std()]
        # Each horizon leans a little on its neighbours, and none is surer than a nearer one.
        padded, lean = np.vstack([weights[0], *weights, weights[-1]]), recipe.HORIZON_POOLING
        pooled = (1 - 2 * lean) * padded[1:-1] + lean * (padded[:-2] + padded[2:])
        rising = np.maximum.accumulate(errors) + 1e-9
        return cls(menu, pooled, rising, recipe.CLEAR_SWING)._pruned()

    def forecast(self, candidates: Candidates, ahead: Ahead, horizons: np.ndarray) -> np.ndarray:
        """The combined forecasts, which are so many periods past their series' latest cells."""
        places = np.log2(horizons).clip(max=len(self.errors) - 1)
        below, part = places.astype(np.int64), (places % 1)[:, None]
        above = np.minimum(below + 1, len(self.errors) - 1)
        weights = (1 - part) * self.weights[below] + part * self.weights[above]
        terms, first = weights * candidates.forecasts(ahead), self.menu.n_plain
        share = weights[:, first:].sum(axis=1).clip(1e-9, 1 - 1e-9)  # of the seasonal candidates
        swings = terms[:, first:].sum(axis=1) / share - terms[:, :first].sum(axis=1) / (1 - share)
        # Noise is what the seasonal share allows for, so a swing that dwarfs it counts in full.
        clearness = np.square(swings / (self.clear_swing * self.error(horizons)))
        raised = np.where((share > 0.15) & (share < 0.999), share ** (1 / (1 + clearness)), share)
        return terms.sum(axis=1) + (raised - share) * swings

    def error(self, horizons: np.ndarray) -> np.ndarray:
        """The root mean squared error to expect. Past the last horizon it goes on growing."""
        logs, places = np.log2(self.errors), np.log2(horizons)
        last = logs[-3:]
        growth = min((last[-1] - last[0]) / (len(last) - 1), 0.75) if len(last) > 1 else 0.5
        beyond = growth * (places - len(logs) + 1).clip(min=0)
        return 2 ** (np.interp(places, np.arange(len(logs)), logs) + beyond)

    @property
    def seasons(self) -> list[int]:
        """The lengths of the seasons that have any weight, the heaviest first."""
        shares: dict[int, float] = {}
        for profile, share in zip(self.menu.profiles, self._profile_shares.mean(0), strict=True):
            shares[profile.season] = shares.get(profile.season, 0) + share
        return sorted(shares, key=lambda season: -shares[season])

    def simplified(self) -> Menu:
        """A menu whose last candidate is one that is typical of the whole combination."""
        rates, weights = self.menu.level_rates, self.weights.mean(axis=0)
        plain, seasonal = np.split(weights, [self.menu.n_plain])
        seasonal = seasonal.reshape(-1, self.menu.n_per_profile)[:, 1:]
        by_rate = np.append(plain, seasonal).reshape(-1, len(rates)).sum(axis=0)
        rate = rates[by_rate.cumsum().searchsorted(by_rate.sum() / 2)]
        heaviest = np.argsort(-self._profile_shares.mean(axis=0))[: int(plain.sum() < 0.5)]
        profiles = [self.menu.profiles[place] for place in heaviest]
        return Menu(np.array([rate]), np.zeros(0), self.menu.damping, profiles)

    def check(self) -> None:
        require(len(self.errors) and self.weights.shape[1] == self.menu.size)

    @property
    def _profile_shares(self) -> np.ndarray:
        """As (horizons, profiles)."""
        shape = len(self.weights), len(self.menu.profiles), self.menu.n_per_profile
        return self.weights[:, self.menu.n_plain :].reshape(shape).sum(axis=2)

    def _pruned(self) -> Self:
        """Without the profiles that have hardly any weight, since each costs time and memory."""
        kept = self._profile_shares.max(axis=0) > recipe.FAINT_PROFILE
        columns = np.append(np.ones(self.menu.n_plain, bool), kept.repeat(self.menu.n_per_profile))
        profiles = [own for own, stays in zip(self.menu.profiles, kept, strict=True) if stays]
        weights = self.weights[:, columns]
        weights /= weights.sum(axis=1, keepdims=True)
        return replace(self, menu=replace(self.menu, profiles=profiles), weights=weights)


def _menu(seasons: list[int]) -> Menu:
    """Every candidate worth trying. A long season's profile may also pool the phases around."""
    profiles = []
    for season in seasons:
        profiles += [Profile(season, rate, np.zeros(1, np.int64)) for rate in recipe.PROFILE_RATES]
        if season >= recipe.LONG_SEASON:
            # Beside a week, a year pools the same weekday.
            stride = max((x for x in seasons if season % x == 0 and 12 * x < season), default=1)
            reach = max(1, round(season / stride * recipe.POOLED_PHASES))
            shifts = stride * np.unique(np.linspace(-reach, reach, 7).round().astype(np.int64))
            profiles += [Profile(season, rate, shifts) for rate in recipe.PROFILE_RATES[1:]]
    rates = np.array(recipe.LEVEL_RATES), np.array(recipe.DRIFT_RATES)
    return Menu(*rates, recipe.DAMPING, profiles)


def _trials(panel: Panel, horizon: float, rng: np.random.Generator) -> tuple[Ahead, np.ndarray]:
    """Cells to forecast from about that far before, with their values."""
    every = np.tile(np.arange(len(panel)), int(min(horizon, 1 + recipe.TRIALS // len(panel))))
    cells = rng.permutation(every)[: recipe.TRIALS]
    horizons = np.rint(horizon * 2 ** rng.uniform(-0.5, 0.5, len(cells))).astype(np.int64)
    ahead = Ahead(panel.series[cells], panel.periods[cells], panel.periods[cells] - horizons)
    # The first origins have too little past to tell how a candidate does with all of it.
    earliest = panel.periods.min() + min(recipe.WARM_UP * panel.span, panel.span - 2 * horizon - 1)
    is_usable = (panel.latest(ahead.series, ahead.origins) >= 0) & (ahead.origins >= earliest)
    return ahead.take(is_usable), panel.values[cells[is_usable]]


def _selected(
    misses: np.ndarray, ages: np.ndarray, n_windows: float, rng: np.random.Generator
) -> np.ndarray:
    """Weights for the candidates, from their `misses` as (trials, candidates).

    A trial counts less if it is old, or if every candidate missed it by far.
    """
    shocks = np.median(np.square(misses), axis=1)
    weights = 2**-ages / np.sqrt(1 + shocks / (recipe.SHOCK**2 * shocks.mean() or 1))
    n_blocks = int(np.clip(n_windows, *recipe.BOOTSTRAP_BLOCKS))
    blocks = np.minimum((ages - ages.min()) / (np.ptp(ages) or 1) * n_blocks, n_blocks - 1)
    scaled = misses * np.sqrt(weights)[:, None]
    parts = (scaled[blocks.astype(np.int64) == block] for block in range(n_blocks))
    # Unlike a matrix product, einsum sums in one order on any number of threads.
    grams = np.array([np.einsum("na,nb->ab", part, part) for part in parts])
    counts = np.zeros(misses.shape[1])
    for _ in range(recipe.BOOTSTRAPS):
        gram = np.einsum("k,kab->ab", rng.exponential(size=n_blocks), grams)
        overlaps = np.zeros(len(counts))  # of each candidate's misses with those chosen so far
        for _ in range(recipe.SELECTIONS):
            best = np.argmin(2 * overlaps + gram.diagonal())
            overlaps += gram[best]
            counts[best] += 1
    return counts / counts.sum()
