"""Quantiles: their calibration, their limits, and the estimator beneath them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from nearkin import AutoRegressor, InputError, load, save
from nearkin.auto.calibration.distribution import _kaplan_meier

LEVELS = np.array([0.01, 0.05, 0.1, 0.3, 0.5, 0.7, 0.9, 0.95, 0.99])


def table(count, seed=0):
    rng = np.random.default_rng(seed)
    columns = {"size": rng.uniform(0, 1, count), "age": rng.normal(size=count).clip(-2, 2)}
    return pd.DataFrame(columns | {"kind": rng.choice(["u", "v"], count)}), rng


TARGETS = {
    "prices": lambda X, rng: np.exp(3 + 3 * X["size"] + rng.normal(0, 0.6, len(X))),
    "costs": lambda X, rng: (
        (rng.random(len(X)) < 0.02 + 0.12 * X["size"]) * rng.lognormal(7, 1, len(X))
    ),
    "counts": lambda X, rng: pd.Series(rng.poisson(np.exp(3 * X["size"] - 1))),
    "percents": lambda X, rng: (120 * X["size"] + rng.normal(0, 15, len(X))).clip(0, 100),
}


@pytest.fixture(scope="module", params=TARGETS)
def case(request):
    X, rng = table(6000)
    y = TARGETS[request.param](X, rng).to_numpy()
    return request.param, AutoRegressor().fit(X[:2000], y[:2000]), X[2000:], y[2000:]


def test_quantiles_are_possible_values_and_never_cross(case):
    name, model, X, _ = case
    odd = X[:200].assign(size=np.linspace(-0.2, 1.2, 200), age=[np.nan, 0] * 100)
    found = model.assess(pd.concat([X, odd]), quantiles=LEVELS).quantiles
    assert np.all(np.diff(found) >= 0)
    assert 0 <= found.min() <= found.max() <= (100 if name == "percents" else np.inf)
    assert np.array_equal(found, found.round()) == (name == "counts")


def test_each_quantile_has_its_level_for_cheap_rows_and_dear_ones(case):
    _, model, X, y = case
    found = model.predict_quantiles(X, LEVELS)
    for part in np.array_split(np.argsort(model.predict(X)), 3):
        slack = 0.01 + 0.1 * np.sqrt(LEVELS * (1 - LEVELS))
        assert np.all((y[part, None] <= found[part]).mean(axis=0) > LEVELS - slack)
        assert np.all((y[part, None] < found[part]).mean(axis=0) < LEVELS + slack)


def test_an_interval_and_an_explanation_are_quantiles(case):
    _, model, X, _ = case
    interval = model.predict_interval(X[:20], 0.8)
    np.testing.assert_allclose(interval, model.predict_quantiles(X[:20], [0.1, 0.9]))
    answer = model.explain(X[:1], coverage=0.8)[0]
    np.testing.assert_allclose(answer.interval, interval[0])
    drawn = model.predict_quantiles(X[:1], np.linspace(0.01, 0.99, 50))
    np.testing.assert_allclose(answer.outcome_sample, drawn[0])


def test_a_quantile_depends_on_no_other_row_or_level(case, tmp_path):
    _, model, X, _ = case
    save(model, tmp_path / "model.kin")
    found = model.predict_quantiles(X[:50], LEVELS)
    alone = load(tmp_path / "model.kin").predict_quantiles(X[7:8], LEVELS[::-2])
    np.testing.assert_allclose(alone[0], found[7, ::-2], rtol=1e-6)
    assert model.predict_quantiles(X[:0], 0.5).shape == (0, 1)


def test_a_rare_claim_has_a_range_from_zero():
    X, rng = table(4000)
    y = TARGETS["costs"](X, rng).to_numpy()
    model = AutoRegressor().fit(X[:2000], y[:2000])
    is_risky = (X["size"][2000:] > 0.8).to_numpy()
    low, high = model.predict_interval(X[2000:][is_risky]).T
    assert not low.any()
    assert np.mean(y[2000:][is_risky] <= high) > 0.9
    assert not model.predict_quantiles(X[2000:], 0.5).any()


def test_counts_get_the_poisson_quantiles():
    X, rng = table(3500)
    means = np.exp(3 * X["size"].to_numpy() - 1)
    model = AutoRegressor().fit(X[:3000], rng.poisson(means[:3000]))
    misses = model.predict_quantiles(X[3000:], LEVELS) - stats.poisson.ppf(
        LEVELS, means[3000:, None]
    )
    assert np.mean(misses == 0) > 0.75
    assert np.mean(np.abs(misses) > 1) < 0.02


@pytest.mark.parametrize("column", ["kind", "age"])
def test_skew_and_spread_follow_a_column_that_the_mean_ignores(column):
    X, rng = table(14_000, seed=1)
    side = (X["kind"] == "u" if column == "kind" else X["age"] > 0).to_numpy()
    noise = np.where(side, 3 * (rng.exponential(size=len(X)) - 1), rng.normal(size=len(X)))
    y, levels = 5 * X["size"].to_numpy() + noise, [0.1, 0.5, 0.95]
    model = AutoRegressor().fit(X[:4000], y[:4000])
    below = y[4000:, None] <= model.predict_quantiles(X[4000:], levels)
    for own in (side[4000:], ~side[4000:]):
        np.testing.assert_allclose(below[own].mean(axis=0), levels, atol=0.03)


def test_no_column_is_kept_for_noise_that_is_the_same_everywhere():
    X, rng = table(1500)
    model = AutoRegressor().fit(X, X["size"] + rng.normal(size=1500))
    spread = model.fitted_.main.calibration.spread
    assert spread.scale_effect is spread.skew_effect is None


def test_added_rows_lift_the_limits_that_they_disprove():
    X, rng = table(900)
    model = AutoRegressor().fit(X[:600], rng.poisson(1, 600))
    with pytest.warns(match="drifted"):
        model.partial_fit(X[600:], rng.normal(-1, 3, 300))
    found = model.predict_quantiles(X[:20], 0.05)
    assert np.all(found < 0)
    assert np.all(found != found.round())


def test_a_code_that_training_often_met_does_not_widen_an_interval():
    X, rng = table(1200)
    X["age"] = np.where(np.arange(1200) % 25, X["age"], 999)
    model = AutoRegressor().fit(X, X["size"] + X["age"].clip(upper=3) + rng.normal(size=1200))
    found = model.assess(X.iloc[[1, 1, 1]].assign(age=[0, 999, 500]), 0.9)
    usual, coded, unheard_of = np.diff(found.interval)[:, 0]
    assert coded < 2 * usual < unheard_of


@pytest.mark.parametrize("quantiles", [[], [0], [0.5, 1], 90, ["0.5"], [np.nan], [[0.5]], None])
def test_impossible_quantiles_are_refused(regressor, houses, quantiles):
    with pytest.raises(InputError, match="between 0 and 1"):
        regressor.predict_quantiles(houses(1)[0], quantiles)


def test_a_class_has_no_quantiles(classifier, houses):
    with pytest.raises(InputError, match="predicts a class"):
        classifier.assess(houses(1)[0], quantiles=[0.5])


def redistributed(weights, censored):
    """Efron's form of the estimator: each censored score shares its weight among those beyond."""
    masses, sides = np.r_[0, weights / weights.sum(), 0], np.r_[0, censored, 0]
    for side in (-1, 1):
        for at in np.flatnonzero(sides == side)[::side]:
            beyond = np.arange(1, at) if side < 0 else np.arange(at + 1, len(masses) - 1)
            if masses[beyond].sum() > 0:
                masses[beyond] *= 1 + masses[at] / masses[beyond].sum()
            else:
                masses[0 if side < 0 else -1] += masses[at]
            masses[at] = 0
    return masses.cumsum()


@given(st.lists(st.tuples(st.floats(0.01, 10), st.sampled_from([-1, 0, 0, 1])), min_size=1))
def test_kaplan_meier_redistributes_censored_weight(sample):
    weights, censored = map(np.array, zip(*sample, strict=True))
    expected = redistributed(weights, censored)
    np.testing.assert_allclose(_kaplan_meier(weights, censored), expected, atol=1e-9)
