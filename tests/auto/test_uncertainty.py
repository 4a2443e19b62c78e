import numpy as np
import pytest

from nearkin import AutoClassifier, AutoRegressor, InputError


@pytest.mark.parametrize("coverage", [0.8, 0.95])
def test_intervals_cover_as_asked(regressor, houses, coverage):
    X, y = houses(2000, seed=1)
    low, high = regressor.predict_interval(X, coverage).T
    assert np.mean((low <= y) & (y <= high)) == pytest.approx(coverage + 0.01, abs=0.05)


def test_intervals_are_wider_where_the_target_varies_more(regressor, houses):
    X = houses(500, seed=1)[0]
    widths = np.diff(regressor.predict_interval(X))[:, 0]
    assert widths[X["area"] > 170].mean() > 1.3 * widths[X["area"] < 60].mean()


def test_sets_cover_as_asked_and_hold_the_prediction(classifier, houses, bands):
    X, y = houses(2000, seed=1)
    sets = classifier.predict_set(X, 0.95)
    assert 0.93 < sets[bands(y).to_numpy()[:, None] == classifier.classes_].mean() < 0.98
    predicted = classifier.predict(X)[:, None] == classifier.classes_
    assert sets[predicted].all()
    assert np.array_equal(classifier.predict_set(X, 0.5), predicted)


def test_copies_do_not_narrow_the_intervals():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1200, 3)), rng.normal(size=1200)
    model = AutoRegressor().fit(np.tile(X[:200], (3, 1)), np.tile(y[:200], 3))
    low, high = model.predict_interval(X[200:]).T
    assert np.mean((low <= y[200:]) & (y[200:] <= high)) > 0.85


def test_too_few_rows_promise_nothing():
    X = np.array([[0.1], [0.5], [1.2], [2.0], [2.4]])
    assert AutoRegressor().fit(X, X[:, 0]).predict_interval(X[:1]).tolist() == [[-np.inf, np.inf]]
    assert AutoClassifier().fit(X, list("aabbb")).predict_set(X).all()


@pytest.mark.parametrize("coverage", [0, 1, 90, "0.9", np.nan])
def test_an_impossible_coverage_is_refused(regressor, houses, coverage):
    with pytest.raises(InputError, match="between 0 and 1"):
        regressor.predict_interval(houses(1)[0], coverage)


def test_far_rows_are_marked_and_ordinary_ones_are_not(model, houses):
    X = houses(300, seed=1)[0]
    X.loc[0, "area"], X.loc[1, "noise"], X.loc[2, "area"] = 600, 1e308, -1e308
    found = model.assess(X)
    assert found.remote[:3].all()
    assert found.remote[3:].mean() < 0.03
    assert np.array_equal(found.prediction, model.predict(X))


def test_an_unheard_of_combination_is_remote():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 1)) + rng.normal(0, 0.1, (300, 2))
    found = AutoRegressor().fit(X, X.sum(axis=1)).assess([[1.5, 1.5], [1.5, -1.5]])
    assert found.remote.tolist() == [False, True]


def test_no_rows_get_no_answers(model, houses):
    found = model.assess(houses(3)[0][:0], coverage=0.9)
    assert len(found.prediction) == len(found.remote) == 0
