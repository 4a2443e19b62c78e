"""The rows behind a model: their weights, the nearest of them, and more of them."""

from copy import copy

import numpy as np
import pytest

from nearkin import AutoClassifier, AutoRegressor, InputError, load, save
from nearkin.search import distance_matrix


def test_kneighbors_are_the_nearest_under_the_models_metric(model, houses):
    X, stored = houses(9, seed=1)[0], model.stored_rows()
    every = distance_matrix(stored.encode(X), stored.index.rows, stored.index.metric, 1)
    distances, positions = model.kneighbors(X, 4)
    np.testing.assert_allclose(distances, np.sort(every)[:, :4], rtol=1e-6)
    assert np.array_equal(positions, model.row_numbers_[np.argsort(every)[:, :4]])
    assert np.array_equal(model.kneighbors(X, 4, return_distance=False), positions)


def test_a_training_row_is_recognised_and_can_be_left_out(model, houses):
    X = houses(len(model.targets_))[0][:5]
    X.loc[4, "area"] += 1
    found = model.assess(X, 0.9, training=True)
    assert found.training_row.tolist() == [0, 1, 2, 3, -1]
    own = model.assess_training(np.argsort(model.row_numbers_)[:4], 0.9)
    assert np.array_equal(found.prediction, [*own.prediction, model.predict(X[4:])[0]])


def test_rows_are_added_under_frozen_parameters(model, houses):
    fitted, count = model.fitted_, len(model.targets_)
    X = houses(20, seed=2)[0].assign(area=np.linspace(10, 900, 20))
    rows, y = fitted.encode(X), model.predict(X)
    grown = copy(model).partial_fit(X, y).fitted_
    assert np.array_equal(grown.main.points(rows), fitted.main.points(rows), equal_nan=True)
    assert np.array_equal(grown.matches(rows), count + np.arange(20))
    assert grown.nearest(rows, 1)[1][:, 0].tolist() == list(range(count, count + 20))
    shrunk = grown.main.over(grown.training.take(np.arange(count)))
    np.testing.assert_allclose(shrunk.estimate(rows).values, fitted.main.estimate(rows).values)


@pytest.mark.parametrize("settings", [{}, {"metric": "gower"}], ids=["auto", "plain"])
def test_weights_count_in_the_vote_the_intervals_and_the_file(settings, tmp_path):
    rng = np.random.default_rng(0)
    X, trusted = rng.uniform(size=(600, 2)), np.arange(600) % 2 == 0
    y = 3 * X[:, 0] + np.where(trusted, rng.normal(0, 0.1, 600), rng.normal(2, 1, 600))
    weights = np.where(trusted, 500.0, 1.0)
    save(AutoRegressor(**settings).fit(X, y, sample_weight=weights), tmp_path / "model.kin")
    model, new = load(tmp_path / "model.kin"), rng.uniform(size=(100, 2))
    assert np.abs(model.predict(new) - 3 * new[:, 0]).mean() < 0.12
    assert np.diff(model.predict_interval(new)).mean() < 1
    np.testing.assert_allclose(model.sample_weight_, weights[model.row_numbers_])


def test_a_weight_of_zero_leaves_a_row_out_and_order_changes_nothing():
    rng = np.random.default_rng(0)
    X, y = rng.integers(3, size=(90, 2)), rng.integers(2, size=90)
    weights = rng.integers(4, size=90)
    kept = rng.permutation(np.flatnonzero(weights))
    one = AutoClassifier().fit(X, y, sample_weight=weights)
    other = AutoClassifier().fit(X[kept], y[kept], sample_weight=weights[kept])
    assert np.array_equal(one.predict_proba(X), other.predict_proba(X))
    with pytest.raises(InputError, match="zero"):
        AutoClassifier().fit(X, y, sample_weight=0 * weights)


def test_of_rows_that_tie_kneighbors_takes_the_first():
    X = np.column_stack([np.repeat(np.arange(5.0), 40), np.tile([0.0, 1.0], 100)])
    model = AutoRegressor(metric="gower").fit(X, np.arange(200.0))
    assert model.kneighbors(X[[0, 41]], 3)[1].tolist() == [[0, 2, 4], [41, 43, 45]]


@pytest.mark.parametrize("lightest", [-60, -320])
def test_weights_that_decay_to_almost_nothing_are_taken(houses, lightest):
    X, y = houses(120)
    weights = np.append(np.logspace(lightest, 0, 20), np.ones(100))
    assert AutoRegressor().fit(X, y, sample_weight=weights).score(X[20:], y[20:]) > 0.7
