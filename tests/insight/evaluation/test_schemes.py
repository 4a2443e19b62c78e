"""Which score leads."""

import numpy as np
import pandas as pd
import pytest

from nearkin import AutoClassifier, AutoRegressor
from nearkin.insight.evaluation import assess

QUICK = {"metric": "gower"}  # a given setting skips the learning of metrics


def days(count):
    return pd.date_range("2020-01-01", periods=count)


@pytest.mark.parametrize("seed", [0, 1])
def test_a_random_walk_is_unpredictable(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"date": days(400)})
    result = assess(AutoRegressor(**QUICK).fit(X, rng.normal(size=400).cumsum()))
    (random,) = result.other_scores
    assert (result.scheme, result.column, result.scope) == ("later", "date", " on later rows")
    assert result.score.value < 0.05 < 0.5 < random.score.value
    assert "unpredictable" in result.verdict
    assert "holds only for rows within the table's span" in random.sentence
    assert result.positions.min() >= 200


def test_an_irrelevant_date_leaves_the_score_as_it_is():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"date": days(400), "x": rng.normal(size=400)})
    result = assess(AutoRegressor(**QUICK).fit(X, X["x"] + rng.normal(size=400)))
    assert (result.scheme, result.rows, result.score.beats_baseline) == ("random", 400, True)
    assert "on later rows" in result.other_scores[0].sentence


@pytest.mark.parametrize("spell", [int, "P{}".format])
def test_knowing_the_subject_is_no_skill(spell):
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(60), 6)
    X = pd.DataFrame({"patient": list(map(spell, patient)), "x": rng.normal(size=360)})
    X["height"] = rng.normal(size=60)[patient]
    model = AutoClassifier(**QUICK).fit(X, rng.permutation(60)[patient] < 30)
    result = assess(model)
    assert (result.scheme, result.column) == ("group", "patient")
    assert result.score.value < 0.65
    assert not result.score.beats_baseline
    assert not model.leaks_


def noise(rows, width):
    return pd.DataFrame(np.random.default_rng(width).normal(size=(rows, width))).add_prefix("x")


@pytest.mark.parametrize(
    ("rows", "width", "share", "refitted"),
    [(2400, 12, 0.5, False), (1500, 3, 0.5, True), (2400, 70, 0.5, True), (2400, 12, 0.02, True)],
)
def test_only_a_well_determined_model_is_scored_without_a_refit(rows, width, share, refitted):
    y = np.random.default_rng(0).random(rows) < share
    (part,) = AutoClassifier(**QUICK).fit(noise(rows, width), y).held_out()
    assert (part.refitted, len(part.rows)) == (refitted, rows)


def test_without_a_refit_noise_is_still_noise_and_a_subject_does_not_vouch_for_itself():
    rng, X = np.random.default_rng(0), noise(2500, 5)
    subjects = np.arange(2500) // 5
    X, y = X.iloc[subjects] + rng.normal(0, 0.01, X.shape), rng.normal(size=500)[subjects]
    model = AutoRegressor().fit(X, y + rng.normal(0, 0.1, 2500), groups=subjects)
    assert not model.held_out()[0].refitted
    result = assess(model)
    assert result.score.value < 0.02
    assert "parts of the model that learned without it" in result.method


def test_without_a_refit_the_score_is_that_of_new_rows():
    X = noise(9000, 6)
    y = np.sin(2 * X.x0) * X.x1 + np.random.default_rng(0).normal(0, 0.5, 9000)
    model = AutoRegressor().fit(X[:3000], y[:3000])
    (part,) = model.held_out(0.9)
    assert assess(model).score.value == pytest.approx(model.score(X[3000:], y[3000:]), abs=0.03)
    assert part.covered.mean() == pytest.approx(0.9, abs=0.02)
