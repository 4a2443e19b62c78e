"""What the Auto estimators must be able to learn, and must not pretend to."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from nearkin import AutoClassifier, AutoRegressor, load, save
from nearkin.auto import recipe
from nearkin.auto.fitting.selection import _learning_helps
from nearkin.auto.training_set import TrainingSet
from nearkin.table import Coordinate
from nearkin.table.encoded import Encoded


def held_out_score(model, X, y):
    """Fitted on the first two thirds."""
    cut = 2 * len(y) // 3
    return model.fit(X[:cut], y[:cut]).score(X[cut:], y[cut:])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_weights_find_the_columns_that_matter(regressor, houses):
    weights = regressor.feature_weights_
    assert sum(weights.values()) == pytest.approx(1)
    assert weights["name"] == 0 < weights["noise"] < 0.05
    assert min(weights["area"], weights["age"], weights["town"]) > 0.1
    assert regressor.score(*houses(500, seed=1)) > 0.85
    assert regressor.leaks_ == {}


def test_an_interaction_among_noise(rng):
    X = rng.uniform(-1, 1, (900, 10))
    assert held_out_score(AutoClassifier(), X, X[:, 0] * X[:, 1] > 0) > 0.93


def test_a_threshold_in_a_heavy_tail(rng):
    X = rng.lognormal(0, 3, (900, 3))
    X[5, 0] = 1e300
    assert held_out_score(AutoClassifier(), X, (X[:, 0] > 5) & (X[:, 1] < 9)) > 0.97


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_units_of_any_size(rng, scale):
    X = rng.normal(size=(200, 2))
    model = AutoRegressor().fit(X[:150] * scale, X[:150].sum(axis=1) * scale)
    assert np.abs(model.predict(X[150:] * scale) / scale - X[150:].sum(axis=1)).mean() < 0.1


def test_a_thousand_levels_and_unseen_ones(rng):
    shops, x = rng.integers(1000, size=6000), rng.normal(size=6000)
    X, y = (
        pd.DataFrame({"shop": [f"s{n}" for n in shops], "x": x}),
        rng.normal(size=1000)[shops] + x,
    )
    model = AutoRegressor()
    assert held_out_score(model, X, y) > 0.9
    new = model.assess(pd.DataFrame({"shop": ["new"], "x": [1.5]}))
    assert new.unseen == {"shop": 1}
    assert new.prediction[0] == pytest.approx(1.5, abs=0.7)


def test_a_hundred_classes_and_one_with_a_single_row(rng):
    y = np.append(100, rng.integers(100, size=1200))
    X = rng.normal(size=(101, 6))[y] + rng.normal(0, 0.2, (len(y), 6))
    model = AutoClassifier()
    assert held_out_score(model, X, y) > 0.93
    probabilities = model.predict_proba(X[:50])
    assert probabilities.shape == (50, 101)
    assert probabilities.min() >= 0
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)


def test_seasons_and_weekends_carry_into_the_future(rng):
    days = pd.date_range("2020-01-01", periods=1100)
    y = np.sin(days.day_of_year / 58.1) + (days.day_of_week > 4) + rng.normal(0, 0.1, len(days))
    assert held_out_score(AutoRegressor(), pd.DataFrame({"day": days}), np.array(y)) > 0.9


def test_a_wide_table(rng):
    hidden = rng.normal(size=(450, 2))
    X = hidden @ rng.normal(size=(2, 120)) + rng.normal(size=(450, 120))
    X[:, 7] = rng.normal(size=450)
    model = AutoRegressor()
    assert held_out_score(model, X, hidden[:, 0] + X[:, 7]) > 0.9
    assert max(model.feature_weights_, key=model.feature_weights_.get) == "x7"


def test_a_gap_that_training_never_had_is_filled_from_like_rows(rng):
    size = rng.uniform(0, 10, 300)
    X = np.column_stack([size, size + rng.normal(0, 0.5, 300)])
    model = AutoRegressor().fit(X, size)
    np.testing.assert_allclose(
        model.predict([[np.nan, 9], [np.nan] * 2]), [9, size.mean()], atol=0.5
    )


@pytest.mark.parametrize("repeats", [1, 3])
def test_a_shuffled_target_is_seen_to_be_noise(rng, repeats):
    X, y = rng.normal(size=(200, 8)), rng.normal(size=200)
    model = AutoRegressor().fit(np.tile(X, (repeats, 1)), np.tile(y, repeats))
    assert min(each["error"] for each in model.selection_["candidates"]) > 0.96 * y.std()
    assert model.predict(rng.normal(size=(200, 8))).std() < 0.3


def test_a_column_that_gives_the_target_away_is_flagged(houses, bands):
    X, y = houses(150)
    assert list(AutoRegressor().fit(X.assign(tax=np.log(y)), y).leaks_) == ["tax"]
    band = bands(y)
    assert list(AutoClassifier().fit(X.assign(code=band.str[0]), band).leaks_) == ["code"]


@pytest.mark.parametrize("model", [AutoClassifier(), AutoRegressor()])
@pytest.mark.parametrize("n_rows", [2, 100])
def test_a_constant_target(rng, model, n_rows):
    X = rng.normal(size=(n_rows, 2))
    assert clone(model).fit(X, np.full(n_rows, 7)).predict(X + 1).tolist() == [7] * n_rows


@pytest.mark.parametrize(
    ("name", "target", "floor"),
    [("penguins", "species", 0.96), ("titanic", "Survived", 0.76), ("churn", "Churn", 0.935)],
)
def test_real_tables(data, name, target, floor):
    X = pd.read_csv(data / f"{name}.csv").sample(frac=1, random_state=0)
    y = X.pop(target)
    assert held_out_score(AutoClassifier(), X, y) >= floor


@pytest.mark.parametrize(("sign", "combine"), [("/", np.divide), ("-", np.subtract)])
def test_a_telling_pair_of_columns_is_found_and_named(rng, sign, combine):
    income = rng.lognormal(3, 1.5, 1500) if sign == "/" else rng.uniform(0, 1000, 1500)
    small = rng.uniform(1.6, 2.4, 1500)
    X = pd.DataFrame(rng.normal(size=(1500, 4))).add_prefix("other ")
    X["debt"], X["income"] = income * small if sign == "/" else income + small, income
    model = AutoClassifier()
    assert held_out_score(model, X, combine(X["debt"], X["income"]) > 2) > 0.97
    assert {f"debt {sign} income", f"income {sign} debt"} & set(model.selection_["pairs"])


def test_a_combination_of_two_categories(rng):
    shop, item = rng.integers(20, size=(2, 3000))
    X = pd.DataFrame({"a": [f"s{n}" for n in shop], "b": [f"i{n}" for n in item]})
    y = rng.normal(size=(20, 20))[shop, item] + rng.normal(0, 0.2, 3000)
    assert held_out_score(AutoRegressor(), X, y) > 0.9


@pytest.mark.parametrize(("bend", "expected"), [(np.inf, [30, -6]), (7, [14, -6])])
def test_a_trend_goes_on_past_an_edge_only_where_it_holds(rng, bend, expected):
    X = rng.uniform(0, 10, (400, 2))
    model = AutoRegressor().fit(
        X, 2 * np.minimum(X[:, 0], bend) - X[:, 1] + rng.normal(0, 0.1, 400)
    )
    found = model.predict([[15, 5], [-3, 5]]) + 5
    np.testing.assert_allclose(found, expected, atol=1)


def test_no_class_is_impossible_and_the_tails_are_calibrated(rng):
    X = rng.normal(size=(6000, 3))
    chances = 1 / (1 + np.exp(3 - 2 * X[:, 0]))
    model = AutoClassifier().fit(X[:2000], (rng.random(6000) < chances)[:2000])
    found = model.predict_proba(np.vstack([X[2000:], [-50, 0, 0]]))[:, 1]
    assert found.min() > 0
    assert np.median(np.abs(np.log(found[:-1] / chances[2000:]))) < 0.35


def test_one_large_set_of_duplicates_does_not_hand_the_table_to_the_plain_model(rng):
    X = rng.normal(size=(1500, 8))
    y = rng.random(1500) < 1 / (1 + np.exp(-X[:, 0] - X[:, 1]))
    X[:200], y[:200] = -3, rng.random(200) < 0.5  # a code for "no record", against the trend
    assert AutoClassifier().fit(X, y).selection_["model"] == "learned"


@pytest.mark.parametrize(("least", "learned_wins"), [(1e-4, True), (0.02, False)])
def test_a_plain_model_that_rules_a_rare_class_out_is_not_ahead(rng, least, learned_wins):
    chances = np.where(np.arange(4000) % 10, 0.02, 0.6)
    y = (rng.random(4000) < chances).astype(np.int64)
    training = TrainingSet.of(
        Encoded(chances[:, None]), [Coordinate(0, "x", "number")], y, [0, 1], np.arange(4000)
    )
    learned, plain = (
        np.column_stack([1 - p, p])
        for p in (chances.clip(max=0.4), np.where(chances < 0.5, least, 0.6))
    )
    assert training.error(plain) < training.error(learned)
    assert _learning_helps(training, learned, plain) == learned_wins


def test_a_limit_is_kept_to_within_a_few_rows(rng):
    X = rng.uniform(0, 100, (1200, 3))
    y = 10 * (X[:, 0] > 61.3) + X[:, 0] / 20 + X[:, 1] / 10 + rng.normal(size=1200)
    below, above = AutoRegressor().fit(X, y).predict([[61.0, 50, 50], [61.6, 50, 50]])
    assert above - below > 8


def test_a_limit_that_holds_for_some_rows_only(rng):
    X = pd.DataFrame({"bmi": rng.uniform(18, 42, 1000), "smokes": rng.random(1000) < 0.2})
    y = X["smokes"] * (10 + 15 * (X["bmi"] > 30)) + rng.normal(0, 3, 1000)
    queries = pd.DataFrame({"bmi": [29.5, 30.5] * 2, "smokes": [True, True, False, False]})
    assert AutoRegressor().fit(X, y).predict(queries) == pytest.approx([10, 25, 0, 0], abs=2)


def test_effects_that_multiply_each_other_faintly(rng):
    X = rng.normal(size=(600, 10))
    y = X.sum(axis=1) + 0.15 * (X.sum(axis=1) ** 2 - np.square(X).sum(axis=1))
    families = AutoRegressor().fit(X, y).selection_["families"]
    assert families[-1]["name"] == "trend"
    assert families[-1]["error"] < 0.25 * np.std(y - X.sum(axis=1))


def test_merged_members_answer_as_well_and_are_saved_so(houses, monkeypatch, tmp_path):
    (X, y), test = houses(600), houses(500, seed=1)
    apart = AutoRegressor().fit(X, y)
    monkeypatch.setattr(recipe, "MERGED_ROWS", 500)
    merged = AutoRegressor().fit(X, y)
    assert not np.array_equal(merged.predict(test[0]), apart.predict(test[0]))
    assert merged.score(*test) == pytest.approx(apart.score(*test), abs=0.01)
    monkeypatch.undo()
    save(merged, tmp_path / "merged.kin")
    assert np.array_equal(load(tmp_path / "merged.kin").predict(test[0]), merged.predict(test[0]))
