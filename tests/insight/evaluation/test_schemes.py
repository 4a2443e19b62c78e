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
