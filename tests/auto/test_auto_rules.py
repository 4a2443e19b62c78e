"""What every answer of the Auto estimators must satisfy."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from nearkin import AutoClassifier, AutoRegressor, InputError, KNeighborsRegressor, load, save
from nearkin.core.errors import NearkinWarning


def estimates(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


def expected_failures(estimator):
    reason = "a weight multiplies a row's vote, while duplicates of the row take more places"
    return {"check_sample_weight_equivalence_on_dense_data": reason}


@parametrize_with_checks(
    [AutoClassifier(), AutoRegressor()], expected_failed_checks=expected_failures
)
def test_scikit_learn_protocol(estimator, check):
    check(estimator)


@pytest.mark.parametrize("levels", [3, 12, 10**6])
def test_order_threads_and_batches_change_nothing(levels):
    rng = np.random.default_rng(0)
    X = rng.integers(levels, size=(640, 3)) / levels
    y = X[:, 0] * X[:, 1] + rng.normal(0, 0.05, 640)
    order, queries = rng.permutation(600), X[600:]
    one = AutoRegressor(n_jobs=1).fit(X[:600], y[:600])
    other = AutoRegressor(n_jobs=3).fit(X[order, ::-1], y[order])
    unnamed = {"pairs": None}  # the columns are named by position
    assert one.selection_ | unnamed == other.selection_ | unnamed
    assert np.array_equal(one.predict_interval(queries), other.predict_interval(queries[:, ::-1]))
    singly = [other.predict(query[None, ::-1])[0] for query in queries]
    assert np.array_equal(one.predict(np.tile(queries, (60, 1)))[:40], singly)


def test_fresh_and_cached_kernels_learn_the_same_model(examples, tmp_path):
    program = (
        "import sys, nearkin; X = nearkin.read_table(sys.argv[1]); y = X.pop('body_mass_g'); "
        "print(nearkin.AutoRegressor().fit(X, y).selection_['families'])"
    )
    command = [sys.executable, "-c", program, examples / "penguins.csv"]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    fresh, cached = (subprocess.check_output(command, env=environment) for _ in range(2))
    assert b"error" in fresh
    assert fresh == cached


def test_the_remainder_is_the_vote_of_the_rows_that_are_not_listed(model, houses):
    X = houses(12, seed=1)[0]
    X.loc[0, "town"], X.loc[1, "area"] = "Dogwood", np.nan
    answers, in_full = model.explain(X, limit=4), model.explain(X, limit=1000)
    for answer, full in zip(answers, in_full, strict=True):
        listed = {neighbor.row for neighbor in answer.neighbors}
        others = [neighbor for neighbor in full.neighbors if neighbor.row not in listed]
        classes = getattr(model, "classes_", None)
        vote = sum(x.share * (x.target if classes is None else x.target == classes) for x in others)
        np.testing.assert_allclose(answer.remainder, vote, atol=1e-6)
        assert answer.remainder_share == pytest.approx(sum(x.share for x in others), abs=1e-9)
        shares = [neighbor.share for neighbor in answer.neighbors]
        assert shares == sorted(shares, reverse=True)
    assert answers[0].values["town"] == "Dogwood"


def test_neighbors_are_real_rows_under_their_own_numbers(regressor, houses):
    X, y = houses(500)
    for neighbor in regressor.explain(houses(1, seed=1)[0], limit=1000)[0].neighbors:
        row = X.iloc[neighbor.row]
        assert (neighbor.id, neighbor.values["area"]) == (row["name"], row["area"])
        assert neighbor.target == y[neighbor.row]
        assert neighbor.share > 0


def test_many_duplicates_vote_as_a_whole():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(3000, 2))
    y = X[:, 0] + rng.normal(size=3000)
    model = AutoRegressor().fit(X, y)
    assert model.predict([[1, 0]]) == pytest.approx(y[(X == [1, 0]).all(axis=1)].mean(), abs=0.02)
    (answer,) = model.explain([[1, 0]], limit=3)
    assert answer.remainder_rows == (X == [1, 0]).all(axis=1).sum() - 3
    listed = sum(neighbor.contribution for neighbor in answer.neighbors)
    assert listed + answer.remainder == pytest.approx(y[(X == [1, 0]).all(axis=1)].mean())


def test_a_training_row_meets_neither_its_copies_nor_its_group(houses):
    X, y = houses(120)
    X, y, groups = pd.concat([X, X]), np.tile(y, 2), np.arange(240) // 2
    model = AutoRegressor(id_column="name").fit(X, y, groups=groups)
    for row, answer in enumerate(model.explain_training(np.arange(20), limit=1000)):
        voters = {neighbor.row % 120 // 2 for neighbor in answer.neighbors}
        assert model.row_numbers_[row] % 120 // 2 not in voters


def test_given_settings_make_a_plain_vote():
    rng = np.random.default_rng(0)
    X, y, queries = rng.normal(size=(80, 2)), rng.normal(size=80), rng.normal(size=(9, 2))
    model = AutoRegressor(n_neighbors=4, metric="manhattan", weights="distance").fit(X, y)
    encode = model.stored_rows().encode
    plain = KNeighborsRegressor(4, metric="manhattan", weights="distance").fit(encode(X), y)
    np.testing.assert_allclose(model.predict(queries), plain.predict(encode(queries)))


@pytest.mark.parametrize("kind", [AutoClassifier, AutoRegressor])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_sweep_and_the_left_out_answers_agree(kind, n_classes):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 2)), rng.integers(n_classes, size=30)
    model = kind().fit(X, y)
    selection, left_out = model.selection_, model.assess_training()
    if is_classifier(model):
        misses = left_out.probabilities - np.eye(n_classes)[model.targets_]
    else:
        misses = left_out.prediction - model.targets_
    # A regressor's candidates are compared before the winner is balanced.
    tolerance = 1e-6 if is_classifier(model) else 0.02
    error = pytest.approx(np.sqrt(np.square(misses).sum() / 30), rel=tolerance)
    assert selection["model"] == "plain"
    assert selection["candidates"] == [{"name": "plain", "error": error, "chosen": True}]
    assert min(map(min, selection["sweep"]["errors"].values())) == pytest.approx(
        error.expected, rel=0.02
    )


def test_a_saved_or_pickled_model_answers_alike(model, houses, tmp_path):
    X = houses(30, seed=1)[0]
    save(model, tmp_path / "model.kin")
    for copy in load(tmp_path / "model.kin"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_equal(vars(copy.assess(X, 0.8)), vars(model.assess(X, 0.8)))
        assert copy.explain(X[:2]).to_json() == model.explain(X[:2]).to_json()
        assert (copy.feature_weights_, copy.selection_) == (
            model.feature_weights_,
            model.selection_,
        )


def arrays_in(state):
    for key, value in state.items() if isinstance(state, dict) else enumerate(state):
        if isinstance(value, np.ndarray) and value.size:
            yield state, key, value
        elif isinstance(value, dict | list):
            yield from arrays_in(value)


def test_a_damaged_state_is_refused_or_harmless(regressor, houses):
    state, X, refused = regressor.to_state(), houses(3)[0], 0
    for holder, key, array in list(arrays_in(state)):
        impossible = np.nan if key == "limits" else np.inf  # a limit may rightly be infinite
        wild = np.full_like(array, -(10**9) if array.dtype.kind == "i" else impossible)
        for damaged in array[..., :-1], array[None], wild:
            holder[key] = damaged
            copy = AutoRegressor()
            try:
                copy.restore_state(state)
            except ValueError:
                refused += 1
            else:
                assert damaged is not wild
                assert np.isfinite(copy.predict(X)).all()
        holder[key] = array
    assert refused > 40


@pytest.mark.parametrize(
    ("settings", "change", "message"),
    [
        ({"n_neighbors": 21}, {}, "21 neighbours.*only 20"),
        ({"n_neighbors": 0}, {}, "whole number from 1"),
        ({"metric": "haversine"}, {}, "metric must be one of"),
        ({"weights": "near"}, {}, "weights must be one of"),
        ({"id_column": "nme"}, {}, "nme"),
        ({}, {"y": [1.0] * 19}, "X has 20 rows, but y has 19"),
        ({}, {"groups": ["a"] * 20}, "all in one group"),
        ({}, {"X": pd.DataFrame({"a": [1] * 20})}, "No column can be used"),
        ({}, {"X": pd.DataFrame({"a": [0.5] * 19 + [np.inf]})}, "infinity"),
    ],
)
def test_bad_input_is_named(settings, change, message, houses):
    X, y = houses(20)
    with pytest.raises(InputError, match=message):
        AutoRegressor(**settings).fit(**{"X": X, "y": y, **change})


def test_rows_without_a_target_are_left_out(houses):
    X, y = houses(30)
    with pytest.warns(NearkinWarning, match="no target: 5 rows"):
        model = AutoRegressor(id_column="name").fit(X, y.mask(y.index < 5))
    assert sorted(model.row_numbers_) == list(range(5, 30))
    assert np.array_equal(model.predict(X), AutoRegressor().fit(X[5:], y[5:]).predict(X))
