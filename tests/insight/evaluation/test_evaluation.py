import json

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from nearkin import (
    AutoClassifier,
    AutoRegressor,
    InputError,
    KNeighborsClassifier,
    KNeighborsRegressor,
    RadiusNeighborsRegressor,
)
from nearkin.insight.evaluation import assess, evaluate
from nearkin.validation import plan

QUICK = {"metric": "gower"}  # a given setting skips the learning of metrics


@pytest.fixture(scope="module")
def birds(examples):
    return pd.read_csv(examples / "penguins.csv")


def assess_species(birds):
    model = AutoClassifier(time_column=None, **QUICK)
    return assess(model.fit(birds.drop(columns="species"), birds["species"]))


def test_penguins_score_well_in_any_row_order(birds):
    result = assess_species(birds)
    assert result.score.low < result.score.value <= result.score.high
    assert result.score.value >= 0.96
    assert result.score.baseline == pytest.approx(152 / 344)
    assert sorted(result.positions) == list(range(344))
    assert result.actual.tolist() == birds["species"][result.positions].tolist()
    assert assess_species(birds.sample(frac=1, random_state=0)).to_dict() == result.to_dict()


@pytest.mark.parametrize(("repeats", "settings"), [(1, QUICK), (3, QUICK), (3, {})])
def test_a_shuffled_target_scores_as_chance(repeats, settings):
    rng = np.random.default_rng(0)
    X, values = (
        np.tile(rng.normal(size=(120, 3)), (repeats, 1)),
        np.tile(rng.normal(size=120), repeats),
    )
    labels = assess(AutoClassifier(**settings).fit(X, values > np.median(values))).score
    assert labels.low <= 0.5
    assert labels.value < 0.6
    assert assess(AutoRegressor(**QUICK).fit(X, values)).score.value < 0.03


def test_groups_are_held_out_whole():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(60), 4)
    X = rng.normal(size=(60, 4))[groups] + rng.normal(0, 0.01, (240, 4))
    y = rng.normal(size=60)[groups]
    assert assess(AutoRegressor(**QUICK).fit(X, y)).score.value > 0.7
    assert assess(AutoRegressor(**QUICK).fit(X, y, groups=groups)).score.value < 0.1


def test_a_large_table_holds_out_one_part(monkeypatch):
    monkeypatch.setattr(plan, "_SMALL_TABLE", 100)
    monkeypatch.setattr(plan, "_ENOUGH_GROUPS", 20)
    X = np.random.default_rng(0).normal(size=(200, 2))
    result = assess(AutoRegressor(**QUICK).fit(X, 100 * X[:, 0]))
    assert (result.rows, result.score.beats_baseline) == (40, True)
    assert result.errors.mae == pytest.approx(
        np.abs(result.predicted - 100 * X[result.positions, 0]).mean()
    )
    assert sum(part.rows for part in result.ranges) == 40


@pytest.mark.parametrize("rows", [2, 3, 4, 7])
def test_tiny_tables_get_a_score_and_a_warning(rows):
    X, y = np.sqrt(np.arange(rows))[:, None], np.arange(rows)
    for model in (AutoClassifier().fit(X, y > 0), AutoRegressor(n_neighbors=rows - 1).fit(X, y)):
        result = assess(model)
        assert result.rows == rows
        assert "rough guide" in result.notes[-1]
        assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["rows"] == rows


def test_a_rare_class_a_gap_in_the_target_and_a_stray_word(birds):
    birds = birds[::3].reset_index(drop=True).astype(object)
    birds["seen"] = pd.date_range("2020-01-01", periods=len(birds), freq="37h")[::-1]
    birds.loc[0, "species"], birds.loc[2, "species"] = None, "Emperor"
    birds.loc[5, "body_mass_g"] = "unknown"
    result = assess_species(birds)
    assert sorted(result.positions) == list(range(1, len(birds)))
    assert {found.label: found.recall for found in result.classes}["Emperor"] == 0
    assert "'Emperor'" in result.notes[0]


def test_test_labels_match_in_any_spelling_and_new_ones_are_errors():
    model = KNeighborsClassifier(1).fit([[0], [1], [10]], ["Cat", "Cat", "Dog"])
    result = evaluate(model, [[2], [9], [8], [3], [4]], [" cat", "DOG", "Eel", None, "dog"])
    assert (result.score.value, result.score.baseline) == (0.5, 0.25)
    assert result.positions.tolist() == [0, 1, 2, 4]
    found = [(part.label, part.rows, part.recall, part.precision) for part in result.classes]
    assert found == [("Cat", 1, 1, 0.5), ("Dog", 2, 0.5, 0.5), ("Eel", 1, 0, None)]
    assert "'Eel' (1 row)" in result.notes[0]
    assert "no target: 1 row" in result.notes[1]


@pytest.mark.parametrize("labels", [["0", "1"], [0.0, 1.0], ["0.0", "1.0"], [False, True]])
def test_numbers_as_labels_match_however_they_are_typed(labels):
    model = KNeighborsClassifier(1).fit([[0], [10]], [0, 1])
    assert evaluate(model, [[1], [9]], labels).score.value == 1


@pytest.mark.parametrize("searched", [False, True])
def test_a_pipeline_or_a_search_scores_as_it_does_itself(searched):
    X = np.random.default_rng(0).normal(size=(200, 2)) * [1, 1000]
    model = make_pipeline(StandardScaler(), KNeighborsClassifier())
    if searched:
        model = GridSearchCV(model, {"kneighborsclassifier__n_neighbors": [3]}, cv=2)
    model.fit(X[:100], X[:100, 0] > 0)
    assert (
        evaluate(model, X[100:], X[100:, 0] > 0).score.value
        == model.score(X[100:], X[100:, 0] > 0)
        > 0.8
    )


def test_a_row_with_no_neighbour_is_scored_as_the_mean():
    model = RadiusNeighborsRegressor(radius=1).fit([[0], [10]], [0, 4])
    with pytest.warns(UserWarning, match="scored as the mean: 1 row"):
        assert evaluate(model, [[0.5], [5]], [0, 3]).errors.mae == 0.5


def test_testing_on_the_training_rows_is_pointed_out():
    X = np.arange(40.0)[:, None]
    result = evaluate(KNeighborsRegressor(1).fit(X, X[:, 0]), X, X[:, 0])
    assert result.score.value == 1
    assert "100% of these rows match a training row" in result.notes[0]


def test_the_wrong_target_is_refused():
    model = KNeighborsClassifier(1).fit([[0], [10]], ["a", "b"])
    with pytest.raises(InputError, match="model's labels"):
        evaluate(model, [[1]], ["z"])
    with pytest.raises(InputError, match="1 rows, but y has 2"):
        evaluate(model, [[1]], ["a", "b"])
    with pytest.raises(InputError, match="several targets"):
        evaluate(KNeighborsRegressor(1).fit([[0]], [[1, 2]]), [[1]], [1])
    with pytest.raises(InputError, match="use evaluate"):
        assess(model)
