"""`partial_fit`: what it takes in, what it keeps calibrated, and what threads see meanwhile."""

import re
import warnings
from concurrent.futures import ThreadPoolExecutor
from copy import copy

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import get_scorer

from nearkin import AutoClassifier, AutoRegressor, InputError, NearkinWarning, load, save


def test_added_rows_vote_under_the_frozen_metric(model, houses, bands, tmp_path):
    grown, count, (X, y) = copy(model), len(model.targets_), houses(60, seed=3)
    y = bands(y) if hasattr(model, "classes_") else y
    for start in range(0, 60, 20):
        grown.partial_fit(X[start : start + 20], y[start : start + 20])
    assert grown.feature_weights_ == model.feature_weights_
    assert len(model.targets_) == count
    whole = X.dropna()
    assert np.array_equal(grown.kneighbors(whole, 1)[1][:, 0], count + whole.index)
    assert "house-3-0" in str(grown.explain(X[:1]).to_dict())

    save(grown, tmp_path / "model.kin")  # loading builds everything anew, from all the rows
    queries = houses(50, seed=4)[0]
    answers = [each.assess(queries, 0.9) for each in (grown, load(tmp_path / "model.kin"))]
    for part in ("probabilities", "sets") if hasattr(model, "classes_") else ("interval",):
        np.testing.assert_allclose(*(getattr(each, part) for each in answers), rtol=1e-5)


def test_new_levels_are_told_apart(regressor, houses):
    X, y = houses(120, seed=5)
    X["town"], y = ["Elm", "Fir", "ELM", "Fir"] * 30, 20 * np.sqrt(X["area"]) + [150, -100] * 60
    model = copy(regressor).partial_fit(X, y)
    assert model.schema_.field("town").levels[3:] == ("ELM", "Fir")
    queries = houses(30, seed=6)[0]
    elm, fir = (model.predict(queries.assign(town=town)) for town in ("elm", "Fir"))
    assert (elm - fir).min() > 10
    assert not model.assess(queries.assign(town="Elm")).unseen


@pytest.mark.parametrize("settings", [None, {"n_neighbors": 5}], ids=["learned", "plain"])
def test_a_new_class_is_predicted(settings, classifier, houses, bands):
    X, y = houses(200)
    model = AutoClassifier(**settings).fit(X, bands(y)) if settings else copy(classifier)
    new = houses(100, seed=7)[0].assign(town="Elm", area=np.linspace(195, 200, 100))
    with pytest.warns(NearkinWarning, match="New among the classes.*'estate'"):
        model.partial_fit(new[::2], ["estate"] * 50)
    assert model.classes_.tolist() == ["estate", "high", "low", "mid"]
    assert np.mean(model.predict(new[1::2]) == "estate") > 0.8
    assert model.predict_proba(X).min() > 0
    assert model.predict_set(X)[:, 0].mean() < 0.2
    assert model.explain(new[:1]).to_dict()
    assert model.assess_training([0, -1]).probabilities.shape == (2, 4)


@pytest.mark.parametrize("settings", [{}, {"n_neighbors": 5}], ids=["learned", "plain"])
@pytest.mark.parametrize("labels", [["b", "c", "a", "ab"], [7, 30, 10, -1]])
def test_classes_stay_sorted_in_whatever_order_they_come(settings, labels, tmp_path):
    rng = np.random.default_rng(0)
    which = np.repeat(np.arange(4), 150)
    X, y = (
        rng.normal(size=(600, 2)) + 4.0 * np.array([[0, 0], [1, 1], [1, 0], [0, 1]])[which],
        np.array(labels)[which],
    )
    model = AutoClassifier(**settings).fit(X[:300], y[:300])
    assert model.selection_["model"] == ("plain" if settings else "learned")
    model.partial_fit(X[300:450], y[300:450]).partial_fit(X[450:], y[450:])
    save(model, tmp_path / "m.kin")
    for each in (model, load(tmp_path / "m.kin")):
        assert each.classes_.tolist() == sorted(labels)
        assert get_scorer("roc_auc_ovr")(each, X, y) > 0.97
        assert (each.classes_[each.targets_] == y[each.row_numbers_]).all()
        assert np.mean(each.assess_training().prediction == y[each.row_numbers_]) > 0.85
        assert each.predict_set(X)[np.arange(600), np.searchsorted(each.classes_, y)].mean() > 0.9
        answer = each.explain(X[:1])[0]
        assert answer.prediction == answer.neighbors[0].target == labels[0]


@pytest.mark.parametrize("count", [1, 30])
def test_rows_that_are_stored_already_are_named(regressor, houses, count):
    X, y = houses(500)
    again = X[3 : 3 + count].assign(name=[f"again-{row}" for row in range(count)])
    with pytest.warns(NearkinWarning, match=f"{count} new rows? of .* Row 0 equals row 3"):
        copy(regressor).partial_fit(again, y[3 : 3 + count])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        copy(regressor).partial_fit(again, y[3 : 3 + count] + 1)
    assert not any("stored already" in str(each.message) for each in caught)


def test_a_column_that_was_left_out_is_named_when_more_rows_come():
    rng, words = np.random.default_rng(0), [f"word{n}" for n in range(30)]
    X = pd.DataFrame({"x": rng.normal(size=400), "agent": rng.choice(90, 400).astype(str)})
    X["agent"] = "agent-" + X["agent"].where(X.index >= 70, X.index.astype(str))
    X["notes"] = [" ".join(rng.choice(words, 6)) for _ in range(400)]
    X["mail"] = [f"{row}@example.org" for row in range(400)]
    y = X["x"] + rng.normal(size=400) / 10
    model = AutoRegressor().fit(X[:70], y[:70])
    assert [field.name for field in model.columns_ if field.used] == ["x"]
    with pytest.warns(NearkinWarning) as caught:
        model.partial_fit(X[70:], y[70:])
    named = re.findall(r"Column '(\w+)' was left out", " ".join(str(w.message) for w in caught))
    assert named == ["agent", "notes"]


def test_new_levels_and_classes_take_the_type_of_the_old():
    X = pd.DataFrame({"zone": pd.Categorical([1, 2] * 5), "x": np.arange(10) / 3})
    model = AutoClassifier(n_neighbors=1).fit(X, np.array([0, 1] * 5, np.int8))
    model.partial_fit({"zone": ["7", "2"], "x": [9.0, 8.0]}, ["300", "1"])
    assert (model.classes_.tolist(), model.columns_[0].levels) == ([0, 1, 300], (1, 2, 7))
    for label in ("x", 0.5):
        with pytest.raises(InputError, match="cannot be a new class"):
            model.partial_fit(X[:1], [label])


def test_a_new_rank_waits_for_relearning_unless_the_order_was_given():
    X = pd.DataFrame({"risk": ["low", "medium", "high"] * 4, "x": np.arange(12) / 3})
    row, model = {"risk": "very high", "x": 1.0}, AutoRegressor(n_neighbors=1).fit(X, X["x"])
    with pytest.warns(NearkinWarning, match="a gap until relearning"):
        model.partial_fit(row, [5])
    assert model.relearn().columns_[0].levels == ("low", "medium", "high", "very high")
    model = AutoRegressor(kinds={"risk": ["low", "medium", "high"]}).fit(X, X["x"])
    with pytest.raises(InputError, match="not among"):
        model.partial_fit([row] * 4, [5] * 4)


def test_the_calibration_follows_the_new_rows_and_drift_is_named(regressor, houses):
    model, rng = copy(regressor), np.random.default_rng(0)
    with warnings.catch_warnings(action="error"):
        X, y = houses(600, seed=8)
        for start in range(0, 600, 30):
            model.partial_fit(X[start : start + 30], y[start : start + 30])
    X, y = houses(5000, seed=9)
    y += rng.normal(0, 60, 5000)

    def coverage():
        low, high = model.predict_interval(X[4200:]).T
        return np.mean((low <= y[4200:]) & (y[4200:] <= high))

    assert coverage() < 0.6
    with pytest.warns(NearkinWarning, match="drifted"):
        model.partial_fit(X[:40], y[:40])
    with pytest.warns(NearkinWarning, match="learned from 500 rows"):
        model.partial_fit(X[40:4200], y[40:4200])
    assert 0.86 < coverage() < 0.97
    assert len(model.fitted_.main.calibration.scores) == 4000


def test_a_duplicate_neither_flatters_the_calibration_nor_judges_its_twin(regressor, houses):
    X, y = houses(500)
    model = copy(regressor).partial_fit(X[:50].assign(name=range(50)), y[:50])
    in_order = model.groups_[np.argsort(model.row_numbers_)]
    assert np.array_equal(in_order[500:], in_order[:50])
    plain = AutoRegressor(n_neighbors=1).fit(X, y).partial_fit(X[:50], y[:50])
    assert plain.fitted_.main.calibration.recent_losses.min() > 0


def test_added_rows_are_no_longer_later_or_of_a_new_subject():
    rng = np.random.default_rng(0)
    people = np.append(rng.integers(20, size=100), [77] * 20)
    X = pd.DataFrame({"day": pd.date_range("2024", periods=120), "patient": people})
    y = people % 4 + rng.normal(size=120)
    model = AutoRegressor(n_neighbors=5, time_column="day", group_column="patient")
    before = model.fit(X[:100], y[:100]).assess(X[100:])
    after = model.partial_fit(X[100:], y[100:]).assess(X[100:])
    assert (before.later & before.new_subject).all()
    assert not (after.later | after.new_subject).any()
    assert sum(len(each.calibration.recent_losses) for each in model.fitted_.models.values()) == 20
    assert [part.scheme for part in model.held_out()] == ["random", "later", "group"]


def test_a_constant_column_that_comes_to_vary_is_named():
    X = pd.DataFrame({"x": np.arange(12) / 3, "site": ["A"] * 10 + ["B", "C"]})
    model = AutoRegressor(n_neighbors=1).fit(X[:10], X["x"][:10])
    with pytest.warns(NearkinWarning, match="'site' was left out at fit"):
        model.partial_fit(X[10:], X["x"][10:])


def test_weights_keep_their_scale():
    X, y = np.arange(10.0)[:, None] / 3, np.zeros(10)
    model = AutoRegressor(n_neighbors=2, weights="uniform").fit(X, y, sample_weight=100)
    model.partial_fit([[3.1], [9.0]], [4.0, 7.0], sample_weight=[300, 0])
    assert model.predict([[3.05]]) == pytest.approx(3)
    with pytest.warns(NearkinWarning, match="the weight 1"):
        model.partial_fit([[5.0]], [1.0])
    assert model.sample_weight_[-2:] == pytest.approx([300, 1])
    assert model.row_numbers_[-2:].tolist() == [10, 12]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"name": ["house-0-3", "b"]}, "Row 0.*'house-0-3' already names another row"),
        ({"name": ["a", "a"]}, "Row 1.*'a' already names"),
        ({"name": ["a", None]}, "must name the row"),
        ({"name": None}, "has no column 'name'"),
        ({"area": ["1", "inf"]}, "'inf' is infinity"),
    ],
)
def test_a_refused_batch_changes_nothing(change, message, regressor, houses):
    model, (X, y) = copy(regressor), houses(2, seed=10)
    with pytest.raises(InputError, match=message):
        model.partial_fit(X.assign(**change).dropna(axis=1, how="all"), y)
    with pytest.raises(InputError, match="y has 1"):
        model.partial_fit(X, y[:1])
    assert model.fitted_ is regressor.fitted_


def test_threads_lose_no_rows_and_see_whole_models():
    """Each new row has its own class and level, so a mixture of two models would show."""
    X = pd.DataFrame({"x": np.arange(20) / 3, "tag": ["a", "b"] * 10})
    model = AutoClassifier(n_neighbors=1).fit(X, X["tag"])
    new = pd.DataFrame({"x": 10.0 + np.arange(40), "tag": [f"t{n}" for n in range(40)]})

    def work(row):
        model.partial_fit(new[row : row + 1], new["tag"][row : row + 1])
        assert model.predict(new[row : row + 1])[0] == f"t{row}"
        seen = copy(model)
        added = np.sum(seen.predict(new) == new["tag"])
        assert added == len(seen.targets_) - 20 == len(seen.classes_) - 2

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(40)))
    assert sorted(model.row_numbers_) == list(range(60))


@pytest.mark.parametrize("seed", range(4))
def test_sequences_keep_every_row_that_they_should_and_only_those(seed, tmp_path):
    rng, named = np.random.default_rng(seed), seed % 2
    table = pd.DataFrame({"id": rng.permutation(400) + 1000, "x": rng.normal(size=400)})
    table["c"] = [f"level {rng.integers(2 + row // 20)}" for row in range(400)]
    table = table if named else table.drop(columns="id")
    y = pd.Series(rng.normal(size=400)).mask(rng.random(400) < 0.1)
    model = AutoRegressor(n_neighbors=2, id_column="id" if named else None)
    expected, given = set(), 0
    for step in ["add", *rng.choice(["add", "forget", "reload"], 14, p=[0.5, 0.25, 0.25])]:
        if step == "add":
            rows = slice(given, given := given + (rng.integers(15) if given else 40))
            model.partial_fit(table[rows], y[rows])
            expected |= set(y[rows].dropna().index)
        elif step == "forget":
            gone = rng.choice(sorted(expected), 3, replace=False)
            model.forget(table["id"][gone] if named else gone)
            expected -= set(gone)
        else:
            save(model, tmp_path / "model.kin")
            model = load(tmp_path / "model.kin")
        numbers, cells = model.row_numbers_, model.schema_.decode(model.rows_)
        assert sorted(numbers) == sorted(expected)
        assert np.array_equal(model.targets_, y[numbers])
        assert cells == table.loc[numbers, ["x", "c"]].to_dict("list")
        if named:
            assert model.stored_rows().ids.tolist() == table["id"][numbers].astype(str).tolist()
