"""The candidates against plain loops, and the seasons and weights that are found."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearkin.auto.past.candidates import Ahead, Candidates, Menu, Profile
from nearkin.auto.past.combination import Combination
from nearkin.auto.past.panel import Panel
from nearkin.auto.past.seasons import find_seasons

RATES = np.array([1, 0.3, 0])
MENU = Menu(RATES, np.array([0.2]), 2.0, [Profile(4, 0.5, np.array([0]))])
POOLED = replace(MENU, profiles=[*MENU.profiles, Profile(6, 1.0, np.array([-1, 0, 1]))])


def ragged(seed):
    rng = np.random.default_rng(seed)
    series, periods = np.nonzero(rng.random((3, 30)) < 0.8)
    return Panel(series, periods + 100, rng.normal(size=len(series)).cumsum()), rng


def mean(values, rate):
    weights = (1 - rate) ** np.arange(len(values))[::-1]
    return weights @ values / weights.sum() if len(values) else np.nan


@given(st.integers(0, 2**32), st.integers(112, 129), st.integers(1, 9))
def test_candidates_are_those_of_the_formulas(seed, origin, horizon):
    panel, period = ragged(seed)[0], origin + horizon
    own = (panel.series == 1) & (panel.periods <= origin)
    times, values = panel.periods[own], panel.values[own]

    def profile(at):
        return mean(values[(times < at) & (times % 4 == at % 4)], 0.5)

    levels = np.array([mean(values, rate) for rate in RATES])
    drift = mean(np.diff(values), 0.2) / mean(np.diff(times), 0.2)
    lags = times[-1] - np.array([mean(times, rate) for rate in RATES])
    drifting = levels + drift * (lags + 10 * np.tanh((period - times[-1]) / 10))
    rests = values - np.array([*map(profile, times)])
    seasonal = profile(period) + np.array([mean(rests[~np.isnan(rests)], rate) for rate in RATES])

    found = Candidates(panel, MENU).forecasts(Ahead(*np.array([[1], [period], [origin]])))[0]
    np.testing.assert_allclose(found[:6], np.append(levels, drifting), atol=1e-9)
    expected = levels if np.isnan(profile(period)) else seasonal
    np.testing.assert_allclose(found[MENU.n_plain + 1 :][:3], expected, atol=1e-9)
    assert len(found) == MENU.size


@given(st.integers(0, 2**32), st.integers(100, 128))
def test_no_candidate_reads_past_its_origin(seed, origin):
    panel, rng = ragged(seed)
    ahead = Ahead(rng.integers(3, size=20), origin + rng.integers(1, 15, 20), np.full(20, origin))
    other = replace(panel, values=np.where(panel.periods > origin, 1e6, panel.values))
    np.testing.assert_array_equal(*(Candidates(x, POOLED).forecasts(ahead) for x in (panel, other)))


def series(values):
    return Panel(np.zeros(len(values), np.int64), np.arange(len(values)), values)


@pytest.mark.parametrize("season", [5, 12, 37, 169])
@pytest.mark.parametrize("smooth", [True, False])
def test_a_season_is_found_without_a_calendar(season, smooth):
    rng, steps = np.random.default_rng(0), np.arange(8 * season + 60)
    shape = (
        2 * np.sin(2 * np.pi * np.arange(season) / season) if smooth else rng.normal(size=season)
    )
    values = shape[steps % season] + steps / len(steps) + rng.normal(0, 0.2, len(steps))
    assert find_seasons(series(values), ())[0] == pytest.approx(season, rel=0.01 * smooth)


def test_noise_and_walks_seldom_have_a_season():
    draws = np.random.default_rng(0).normal(size=(20, 300))
    assert sum(bool(find_seasons(series(x), ())) for x in (*draws, *draws.cumsum(axis=1))) <= 4


def test_a_near_tie_moves_the_weights_only_a_little():
    rng = np.random.default_rng(0)
    values = rng.normal(size=300).cumsum() + rng.normal(size=300)
    first, second = (Combination.fit(series(values + rng.normal(0, 0.01, 300)), []) for _ in "ab")
    assert np.abs(first.weights - second.weights).sum(axis=1).max() < 0.15
    assert np.all(np.diff(first.error(np.arange(1, 2000))) >= 0)
