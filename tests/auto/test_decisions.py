"""A threshold that belongs to the model, and the changes that would reverse its decisions."""

import json
from copy import copy

import numpy as np
import pandas as pd
import pytest

import nearkin
from nearkin import AutoClassifier, InputError
from nearkin.insight.evaluation import assess, evaluate

JOBS = [
    f"{rank} {trade} worker"
    for rank in ("junior", "senior", "chief", "acting", "trainee")
    for trade in ("steel", "farm", "office", "dock", "care")
]


def applicants(count, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "debt": rng.uniform(0, 1, count).round(3),
            "age": rng.integers(18, 80, count),
            "home": rng.choice(["own", "rent", "other"], count),
            "savings": np.where(rng.random(count) < 0.1, np.nan, rng.integers(0, 5000, count)),
            "job": rng.choice(JOBS, count),
            "since": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, count), "D"),
        }
    )
    risk = 6 * X["debt"] - X["age"] / 20 + (X["home"] == "rent") - X["savings"].fillna(0) / 2500
    risk += 1.5 * X["job"].str.contains("trainee") - (X["since"].dt.year == 2020) - 1.5
    return X, np.where(rng.logistic(size=count) < risk, "bad", "good")


@pytest.fixture(scope="module")
def lender():
    return AutoClassifier(threshold={"bad": 0.2}, time_column=None).fit(*applicants(900))


@pytest.fixture(scope="module")
def new():
    return applicants(120, seed=1)


def changed(rows, changes):
    return [row | own for row, own in zip(rows.to_dict("records"), changes, strict=True)]


def test_everything_follows_the_threshold(lender, new, tmp_path):
    (X, y), chances = new, lender.predict_proba(new[0])[:, 0]
    wanted = np.where(chances >= 0.2, "bad", "good")
    assert ((chances >= 0.2) & (chances < 0.5)).sum() > 5
    nearkin.save(lender, tmp_path / "lender.kin")
    for predicted in (
        lender.predict(X),
        lender.assess(X).prediction,
        [answer.prediction for answer in lender.explain(X)],
        evaluate(lender, X, y).predicted,
        nearkin.load(tmp_path / "lender.kin").predict(X),
    ):
        assert list(predicted) == list(wanted)
    assert lender.score(X, y) == evaluate(lender, X, y).score.value == (wanted == y).mean()
    assert lender.predict_set(X, 0.3)[wanted == "bad", 0].all()


def test_a_threshold_changes_without_a_fit_and_outlasts_updates(lender, new):
    X, y = new
    model = copy(lender).set_params(threshold={"good": 0.6})
    assert list(model.predict(X) == "good") == list(lender.predict_proba(X)[:, 1] >= 0.6)
    with pytest.warns(nearkin.NearkinWarning, match="New among the classes"):
        model.partial_fit(X[:3], ["awful", *y[1:3]])
    assert list(model.predict(X) == "good") == list(model.predict_proba(X)[:, 2] >= 0.6)
    with pytest.raises(InputError, match="no class 'Bad loan'"):
        AutoClassifier(threshold={"Bad loan": 0.2}).fit(X, y)


def test_held_out_rows_are_decided_by_the_threshold_too(new):
    model = AutoClassifier(threshold={"bad": 0.05}, time_column=None).fit(*new)
    (held,), found = model.held_out(), assess(model)
    assert list(found.predicted == "bad") == list(held.estimates[:, 0] >= 0.05)
    assert found.to_dict()["threshold"] == {"bad": 0.05}


def test_an_explanation_gives_the_decision_and_the_reasons_that_pushed_towards_it(lender, new):
    X, told = new[0][:25], 0
    for place, answer in enumerate(explanation := lender.explain(X)):
        text = " ".join(repr(explanation[place : place + 1]).split("Reasons")[0].split())
        side = "below" if answer.prediction == "good" else "above"
        assert f"predicted to be {answer.prediction}." in text
        assert "likeliest" not in text
        assert f"{side} the threshold of 20%" in text
        main = text.partition("The main reason")[2].partition("Pushing the other way")[0]
        for name in (name for name in X if f" {name} (" in main):
            told += 1
            assert answer.reasons[name][explanation.classes.index(answer.prediction)] > 0
    assert told > 25


def test_counterfactuals_work_are_real_and_leave_fixed_columns_alone(lender, new):
    X, (known, _) = new[0], applicants(900)
    found = lender.counterfactuals(X, to="GOOD", fixed=["Age", 2])
    assert [own == {} for own in found] == list(lender.predict(X) == "good")
    assert set(lender.predict(changed(X, found))) == {"good"}
    approved = known[lender.predict(known) == "good"].assign(since=known["since"].dt.date)
    for changes in found:
        assert not {"age", "home"} & set(changes)
        assert all((approved[name] == value).any() for name, value in changes.items())
    assert np.median([len(own) for own in found if own]) == 1
    assert found[5:9] == [
        lender.counterfactuals(X[x : x + 1], to="good", fixed=["age", "home"])[0]
        for x in range(5, 9)
    ]


@pytest.mark.parametrize("column", ["job", "since", "savings"])
def test_any_kind_of_cell_survives_being_typed_in(lender, new, column):
    X = new[0]
    found = lender.counterfactuals(X, fixed=X.columns.drop(column))
    has_one = np.array([own is not None for own in found])
    assert 5 < has_one.sum() < len(X)
    after = lender.predict(changed(X[has_one], filter(None, found)))
    assert (after != lender.predict(X[has_one])).all()


def test_a_change_is_about_as_small_as_any_that_works(new):
    known, y = applicants(900)
    model = AutoClassifier(monotonic={"debt": -1}, time_column=None).fit(known, y)
    X = new[0][model.predict(new[0]) == "bad"]
    found = model.counterfactuals(X, fixed=X.columns.drop("debt"))
    grid = np.arange(1000) / 1000
    for row, changes in zip(X.to_dict("records"), found, strict=True):
        works = model.predict(pd.DataFrame([row] * 1000).assign(debt=grid)) == "good"
        assert (changes is not None) == works[10]
        assert changes is None or 0 <= grid[works].max() - changes["debt"] < 0.03


def test_columns_that_only_act_together_are_changed_together():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(0, 2, (1200, 5)), columns=[*"abcde"])
    model = AutoClassifier().fit(X, np.where(X[[*"abc"]].all(axis=1), "all", "some"))
    assert model.counterfactuals([dict.fromkeys(X, 0)]) == [{"a": 1, "b": 1, "c": 1}]
    assert model.counterfactuals([dict.fromkeys(X, 0)], fixed="a") == [None]


def test_a_place_and_a_text_never_change_though_they_matter():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(40, 41, (400, 3)), columns=["latitude", "longitude", "rent"])
    words = rng.choice(["damp", "sunny", "quiet", "loud", "small", "large", "old", "new"], (400, 9))
    X["note"] = list(map(" ".join, words))
    score = X["latitude"] - 2 * X["rent"] + (words == "sunny").sum(axis=1) / 4
    model = AutoClassifier().fit(X, np.where(score > score.median(), "let", "empty"))
    assert all(field.used for field in model.columns_)
    found = model.counterfactuals(X[:20])
    assert {name for changes in filter(None, found) for name in changes} == {"rent"}


def test_an_explanation_says_what_would_have_to_change_or_that_nothing_would_do(lender, new):
    row = new[0][lender.predict(new[0]) == "bad"][:1]
    explanation = lender.explain(row, to="good")
    found = json.loads(explanation.to_json())["answers"][0]["counterfactual"]
    after = lender.predict_proba(changed(row, [explanation[0].counterfactual.changes]))[0]
    assert found["to"] == "good"
    assert found["estimate"] == pytest.approx(after)
    assert "It would be good if" in repr(explanation)
    assert "No change was found" in repr(lender.explain(row, fixed=[*row]))
    assert "Nothing has to change" in repr(lender.explain(row, to="bad"))


def test_a_counterfactual_needs_a_class_and_a_column_that_exist(lender, new, regressor, houses):
    with pytest.raises(InputError, match="no class 'fine'"):
        lender.counterfactuals(new[0], to="fine")
    with pytest.raises(InputError, match="no column 'sex'"):
        lender.counterfactuals(new[0], fixed="sex")
    with pytest.raises(InputError, match="predicts a number"):
        regressor.explain(houses(1)[0], to="high")
    assert lender.counterfactuals(new[0][:0]) == []
