"""Amounts and counts: totals, long tails, and exposure."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import d2_tweedie_score, mean_poisson_deviance

from nearkin import AutoRegressor, InputError, NearkinWarning, load, save
from nearkin.insight.evaluation import assess, evaluate


def policies(count, seed=0):
    """Policies, their claims, and the number that each was expected to have."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.integers(18, 80, count), "region": rng.choice([*"abc"], count)})
    X["power"], X["years"] = rng.uniform(50, 200, count), rng.uniform(0.01, 2, count)
    rates = 0.2 * np.exp((X["age"] < 30) + X["power"] / 100 - (X["region"] == "a"))
    means = (rates * X["years"]).to_numpy()
    return X, rng.poisson(means), means


@pytest.fixture(scope="module")
def insurer():
    return AutoRegressor(exposure_column="years").fit(*policies(1500)[:2])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("shift", [0, -50])
def test_predictions_add_up_under_a_long_tail(seed, shift):
    X, _, means = policies(1000, seed)
    rng = np.random.default_rng(seed)
    y = means * (rng.random(1000) < 0.7) * 100 * rng.pareto(1.2, 1000) + shift
    model = AutoRegressor().fit(X, y)  # a warning of a slip would fail the test
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=0.01)


@pytest.mark.parametrize("n_codes", [1, 40])
def test_a_code_in_a_long_tail_is_contained(n_codes):
    X, _, means = policies(1000)
    y = 100 * means * np.random.default_rng(0).lognormal(size=1000)
    with pytest.warns(NearkinWarning, match=f"in {n_codes} row"):
        model = AutoRegressor().fit(X, np.where(np.arange(1000) < n_codes, 999_999, y))
    assert model.predict(X[n_codes:]).mean() == pytest.approx(y[n_codes:].mean(), rel=0.02)
    assert model.predict_quantiles(X, 0.98).mean() < 30 * y.mean()


def test_an_expected_count_is_never_zero():
    X, y, _ = policies(800)
    y = y * (X["power"] > 120)
    found = AutoRegressor().fit(X, y).predict(X)
    assert 0 < found.min() <= np.median(found[X["power"] < 100]) < 0.1 * y.mean()


def test_a_plain_vote_that_was_asked_for_is_not_balanced():
    X, y, _ = policies(300)
    np.testing.assert_allclose(AutoRegressor(n_neighbors=1).fit(X, y).predict(X), y, atol=1e-12)


def test_a_prediction_is_proportional_to_its_exposure(insurer):
    X = policies(50, seed=1)[0]
    for factor in (0, 0.5, 1000):
        found = insurer.assess(X.assign(years=X["years"] * factor))
        np.testing.assert_allclose(found.prediction, factor * insurer.predict(X), atol=1e-12)
        assert "years" not in found.outside
    assert insurer.feature_weights_["years"] == 0
    assert insurer.time_column_ is None
    np.testing.assert_equal(insurer.kneighbors(X), insurer.kneighbors(X.assign(years=50)))


def test_the_rates_are_learned_and_add_up(insurer):
    X, y, means = policies(4000, seed=1)
    found = insurer.predict(X)
    assert mean_poisson_deviance(y, found) < 1.05 * mean_poisson_deviance(y, means)
    known, claims, _ = policies(1500)
    assert insurer.predict(known).sum() == pytest.approx(claims.sum(), rel=0.005)
    assert sorted(insurer.targets_) == sorted(claims)
    assert insurer.sample_weight_ is None
    high = insurer.predict_quantiles(X, 0.9)[:, 0]
    for part in (X["years"] < 0.5, X["years"] > 1.5):
        assert np.mean(y[part] < high[part]) < 0.9 < np.mean(y[part] <= high[part])


def test_an_explanation_gives_the_exposure_a_reason(insurer):
    answer = insurer.explain(policies(1, seed=1)[0].assign(years=2.0))[0]
    assert answer.reasons["years"] > 0
    assert answer.baseline + sum(answer.reasons.values()) == pytest.approx(answer.prediction)
    assert all(kin.target == round(kin.target) for kin in answer.neighbors)


def test_scores_of_a_count_and_its_baseline(insurer):
    X, y, _ = policies(1000, seed=1)
    weights = np.random.default_rng(0).uniform(0.5, 2, 1000)
    totals, found = evaluate(insurer, X, y, sample_weight=weights).totals, insurer.predict(X)
    assert (totals.predicted, totals.actual) == pytest.approx((weights @ found, weights @ y))
    known, claims, _ = policies(1500)
    flat = X["years"] * claims.sum() / known["years"].sum()
    expected = [d2_tweedie_score(y, own, sample_weight=weights, power=1) for own in (found, flat)]
    assert [totals.deviance_explained, totals.baseline_deviance_explained] == pytest.approx(
        expected
    )
    assert evaluate(insurer, X, y - 1).totals is None


def test_exposure_survives_saving_adding_scoring_and_forgetting(tmp_path):
    X, y, _ = policies(400)
    save(AutoRegressor(exposure_column=3).fit(X[:300], y[:300]), tmp_path / "model.kin")
    model = load(tmp_path / "model.kin").partial_fit(X[300:], y[300:])
    np.testing.assert_allclose(model.predict(X.assign(years=2 * X["years"])), 2 * model.predict(X))
    fresh = clone(model).fit(X[1:], y[1:])
    np.testing.assert_array_equal(model.forget(rows=0).predict(X), fresh.predict(X))
    totals = assess(fresh).totals
    assert totals.deviance_explained > totals.baseline_deviance_explained > 0.1


def test_a_row_with_no_exposure_shows_no_rate_and_gets_a_guess(insurer):
    X, y, _ = policies(100)
    X.loc[:2, "years"] = [0, np.nan, 0]
    with pytest.warns(NearkinWarning, match="no exposure: 3 rows"):
        assert len(AutoRegressor(exposure_column="years").fit(X, y).targets_) == 97
    found = insurer.assess(X[:2], 0.9)
    assert found.filled == {"years": 1}
    assert found.interval[0].tolist() == [0, 0]
    assert found.prediction[0] == 0 < found.prediction[1]


def test_a_bad_exposure_is_refused(insurer):
    X, y, _ = policies(100)
    negative = X.assign(years=np.where(X.index == 7, -1, 1))
    for call in (insurer.predict, lambda rows: clone(insurer).fit(rows, y)):
        with pytest.raises(InputError, match=r"Row 7.*negative"):
            call(negative)
    for settings, rows, message in [
        ({"exposure_column": "yeers"}, X, "years"),
        ({"exposure_column": "region"}, X, "region"),
        ({"exposure_column": "years", "time_column": "years"}, X, "is the exposure"),
        ({"exposure_column": "years"}, X[["years"]], "but the exposure"),
    ]:
        with pytest.raises(InputError, match=message):
            AutoRegressor(**settings).fit(rows, y)
