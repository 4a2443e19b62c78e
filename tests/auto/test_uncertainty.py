import numpy as np
import pytest

from nearkin import AutoClassifier, AutoRegressor, InputError
from nearkin.core.errors import NearkinWarning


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
    for y, lowest in ((X[:, 0], 0), (X[:, 0] - 1, -np.inf)):
        assert AutoRegressor().fit(X, y).predict_interval(X[:1]).tolist() == [[lowest, np.inf]]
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


@pytest.mark.parametrize("column", ["area", "town"])
def test_a_blank_cell_widens_the_interval_and_is_named(model, houses, column):
    X, y = houses(300, seed=1)
    X = X.fillna({"age": 50})
    whole, found = model.assess(X, 0.9), model.assess(X.assign(**{column: None}), 0.9)
    assert (column in whole.filled, found.filled) == (False, {column: 300})
    if found.sets is not None:
        assert found.sets.sum() > 1.1 * whole.sets.sum()
        return
    assert np.mean((found.interval[:, 0] <= y) & (y <= found.interval[:, 1])) > 0.85
    with pytest.warns(NearkinWarning, match=f"300 rows: '{column}' is blank"):
        assert np.array_equal(model.predict_interval(X.assign(**{column: None})), found.interval)


@pytest.mark.parametrize(("edge", "beyond"), [(199, 330), (31, -60)])
def test_a_number_past_its_range_is_marked_named_and_less_sure(regressor, houses, edge, beyond):
    X = houses(1, seed=1)[0].iloc[[0, 0]].assign(area=[edge, beyond])
    found = regressor.assess(X, 0.9)
    assert found.remote.tolist() == [False, True]
    assert found.far_columns == found.outside == {"area": 1}
    near, far = np.diff(found.interval)[:, 0]
    assert far > 1.5 * near
    with pytest.warns(NearkinWarning, match="1 row: 'area' is far outside"):
        regressor.predict_interval(X)


@pytest.mark.parametrize("shares", [(0.95, 0.05), (0.94, *[0.01] * 6)])
def test_sets_cover_a_rare_class_and_pool_the_smallest(shares):
    rng = np.random.default_rng(0)
    y = rng.choice(len(shares), 7000, p=shares)
    X = rng.normal(size=(7000, 2)) + 1.5 * (y > 0)[:, None]
    sets = AutoClassifier().fit(X[:1000], y[:1000]).predict_set(X[1000:])
    hits, is_rare = sets[np.arange(6000), y[1000:]], y[1000:] > 0
    assert min(hits[is_rare].mean(), hits[~is_rare].mean()) > 0.85
    assert len(shares) > 2 or sets[~is_rare, 1].mean() < 0.7
