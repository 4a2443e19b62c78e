"""Ordinary input that once got a wrong answer with no word of warning."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

from nearkin import AutoClassifier, AutoRegressor, InputError
from nearkin.core.errors import NearkinWarning
from nearkin.insight.evaluation import evaluate

BOTH_MODELS = pytest.mark.parametrize("settings", [{}, {"metric": "gower"}], ids=["auto", "plain"])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("kind", [AutoClassifier, AutoRegressor])
def test_rows_repeated_many_times_do_not_judge_themselves(rng, kind):
    originals = np.repeat(np.arange(150), rng.integers(6, 13, 150))
    X, y = rng.normal(size=(150, 5))[originals], rng.integers(2, size=150)[originals]
    model = kind(metric="gower").fit(X, y)
    (found,) = model.held_out()
    chances = found.estimates.reshape(len(y), -1)[:, -1]
    assert np.mean(chances.round() == model.targets_[found.rows]) < 0.62


@pytest.mark.parametrize("n_levels", [500, 250])
def test_a_training_rows_own_target_has_no_part_in_its_answer(rng, n_levels):
    shops, x = rng.integers(n_levels, size=1800), rng.normal(size=1800)
    X = pd.DataFrame({"make": [f"m{n}" for n in shops], "x": x})
    y = rng.normal(size=n_levels)[shops] + x + rng.normal(size=1800)
    model = AutoRegressor().fit(X[:1200], y[:1200])
    own = (model.assess_training().prediction - model.targets_).std()
    assert own > 0.94 * (model.predict(X[1200:]) - y[1200:]).std()


@pytest.mark.parametrize("settings", [{}, {"n_neighbors": 1}])
def test_no_class_is_impossible(rng, settings):
    y = np.arange(120) % 3
    X = 10 * y[:, None] + rng.normal(size=(120, 2))
    probabilities = AutoClassifier(**settings).fit(X, y).predict_proba(X)
    assert probabilities.min() > 0
    assert probabilities[np.arange(120), y].min() > 0.9
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)


@BOTH_MODELS
@pytest.mark.parametrize("wild", [999999, -1e300])
def test_wild_targets_are_named_and_harm_only_their_neighbours(rng, settings, wild):
    X = rng.normal(size=(600, 3))
    y = 2 * np.sign(X[:, 0]) + rng.normal(0, 0.3, 600)
    y[[7, 90]] = wild
    with pytest.warns(NearkinWarning, match=r"in 2 rows.*Row 7\b.*Row 90\b"):
        model = AutoRegressor(**settings).fit(X[:400], y[:400])
    assert np.quantile(np.abs(model.predict(X[400:]) - y[400:]), 0.75) < 0.8
    assert np.median(np.diff(model.predict_interval(X[400:]))) < 4


@BOTH_MODELS
@pytest.mark.parametrize("code", [-1.797e308, 3.4e38])
def test_cells_that_hold_a_code_for_no_data(rng, settings, code):
    X = rng.normal(size=(400, 3))
    y = X[:, 0] + X[:, 1]
    X[:300][rng.random((300, 3)) < 0.03] = code
    model = AutoRegressor(**settings).fit(X[:300], y[:300])
    assert model.score(X[300:], y[300:]) > 0.8
    assert np.isfinite(model.assess(X, 0.9).interval).all()


@pytest.mark.parametrize(
    "labels",
    [
        lambda high: np.where(high, 2.5, 1.5),
        lambda high: pd.cut(high * 1.0, 2),
        lambda high: pd.Series(["a" if each else 1 for each in high], dtype=object),
        lambda high: pd.Series(np.where(high, "yes", "no")).mask(np.arange(len(high)) < 5),
    ],
    ids=["fractions", "bands", "mixed", "gaps"],
)
@pytest.mark.filterwarnings("ignore::nearkin.core.errors.NearkinWarning")
def test_score_takes_what_fit_takes(labels):
    X = np.append(np.linspace(0, 1, 15), np.linspace(5, 6, 15))[:, None]
    y = labels(X[:, 0] > 3)
    model = AutoClassifier().fit(X, y)
    assert (model.score(X, y), model.score(X[::-1], y)) == (1, 0)


def test_score_weighs_rows_and_skips_those_with_no_target(regressor, houses):
    X, y = houses(60, seed=1)
    assert regressor.score(X, y.mask(y.index < 9)) == regressor.score(X[9:], y[9:])
    assert regressor.score(X, y, y.index >= 9) == pytest.approx(regressor.score(X[9:], y[9:]))
    with pytest.raises(InputError, match="X has 60 rows, but y has 59"):
        regressor.score(X, y[1:])


def test_a_later_n_jobs_changes_the_threads_and_nothing_else(houses):
    X, y = houses(80)
    model = AutoRegressor(id_column="name", n_jobs=2).fit(X, y)
    before = model.predict(X)
    model.set_params(n_neighbors=1).set_params(n_jobs=1)
    assert np.array_equal(model.predict(X), before)
    assert model.stored_rows().index.n_jobs == 1


def test_a_guess_that_drops_a_column_or_finds_a_leak_is_told(houses, recwarn):
    X, y = houses(40)
    AutoRegressor(id_column="name").fit(X.assign(same=1), y)
    assert not recwarn.list
    AutoRegressor().fit(X.assign(tax=y / 5), y)
    assert [warning.message.remedy for warning in recwarn] == ["kind", "leak"]
    assert "'name'" in str(recwarn[0].message)
    assert "'tax'" in str(recwarn[1].message)


def test_memory_does_not_follow_rows_times_classes(rng):
    y = np.arange(8000) % 4000
    X = rng.normal(size=(4000, 3))[y] + rng.normal(0, 0.001, (8000, 3))
    model = AutoClassifier(n_neighbors=1).fit(X, y)
    tracemalloc.start()
    assert np.array_equal(model.predict(X), y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8000 * 4000 * 8 / 2


@pytest.mark.parametrize("name", ["x", "year"])
def test_a_row_past_the_range_is_not_at_a_training_row(name):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({name: 2000 + np.linspace(0, 10, 400)})
    y = np.sin(X[name]) + rng.normal(size=400) / 10
    model, later = AutoRegressor().fit(X, y), pd.DataFrame({name: np.linspace(2011, 2012, 30)})
    assert model.selection_["model"] == "learned"
    distances = model.kneighbors(later, 1)[0][:, 0]
    assert distances[0] > 0
    assert (np.diff(distances) > 0).all()
    assert (
        min(row.distance for row in model.explain(later[:1])[0].neighbors) >= distances[0] * 0.999
    )
    assert not any(
        "match a training row" in note for note in evaluate(model, later, later[name]).notes
    )
    assert any("100% of these rows match" in note for note in evaluate(model, X, y).notes)
    assert model.kneighbors(X[-1:], 1)[0].item() == 0


def test_a_test_table_is_scored_in_the_unit_of_training():
    X, days = np.arange(40.0)[:, None] ** 1.5, np.arange(40)
    model = AutoRegressor(n_neighbors=1).fit(X, [f"{day} days" for day in days])
    assert evaluate(model, X, pd.to_timedelta(days, "D").to_series()).score.value == 1
