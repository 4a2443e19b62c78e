"""Monotone columns: the promise holds for every query, and costs little."""

import pickle
from copy import copy

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nearkin
from nearkin import AutoClassifier, AutoRegressor, InputError
from nearkin.insight.evaluation import assess

pytestmark = pytest.mark.filterwarnings("ignore::nearkin.NearkinWarning")

GRADES = ["poor", "fair", "good"]
DIRECTIONS = {"debt": 1, "income": -1, "grade": -1}


def loans(count, seed=0):
    """The score waves with the debt, so a free model is not monotone. Months repeat by shop."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "debt": rng.uniform(0, 3, count),
            "income": rng.lognormal(3, 0.5, count).round(),
            "grade": pd.Categorical(rng.choice(GRADES, count), GRADES, ordered=True),
            "age": rng.integers(18, 80, count).astype(float),
            "shop": [f"shop {row % 10}" for row in range(count)],
            "month": np.arange(count) // 10 + seed * 1000,
            "years": rng.uniform(0.5, 2, count),
        }
    )
    score = X["debt"] * (0.3 + X["age"] / 60) + np.sin(5 * X["debt"]) / 2 - np.log(X["income"])
    score += 2.5 - X["grade"].cat.codes / 3 + rng.normal(0, 0.3, count)
    X.loc[rng.random(count) < 0.08, "income"] = np.nan
    return X, score


TARGETS = {"value": lambda y: y, "amount": np.exp, "class": lambda y: np.where(y > 1, "yes", "no")}
CASES = {
    "value": ("value", 500, {}),
    "amount": ("amount", 500, {"exposure_column": "years"}),
    "class": ("class", 500, {}),
    "few rows": ("value", 30, {}),
    "plain class": ("class", 200, {"n_neighbors": 5}),
    "panel": ("amount", 400, {"time_column": "month", "group_column": "shop"}),
    "panel of classes": ("class", 400, {"time_column": "month", "group_column": "shop"}),
    "no free column": (
        "class",
        200,
        {"kinds": dict.fromkeys(["age", "shop", "month", "years"], "constant")},
    ),
}


@pytest.fixture(scope="module", params=CASES)
def models(request, tmp_path_factory):
    """A model as fitted, and after it has taken in wilder rows, been saved and been loaded."""
    kind, count, settings = CASES[request.param]
    estimator = AutoClassifier if kind == "class" else AutoRegressor
    settings = {"time_column": None, "group_column": None} | settings
    (X, y), (more, their_y) = loans(count), loans(60, seed=1)
    fitted = estimator(monotonic=DIRECTIONS, **settings).fit(X, TARGETS[kind](y))
    grown = copy(fitted).partial_fit(more.assign(debt=more["debt"] * 3), TARGETS[kind](-their_y))
    nearkin.save(grown, path := tmp_path_factory.mktemp("monotone") / "model.kin")
    loaded = nearkin.load(path)
    np.testing.assert_allclose(answers(loaded, X), answers(grown, X), rtol=1e-5, atol=1e-6)
    return fitted, loaded


def answers(model, X):
    return model.predict_proba(X)[:, -1] if hasattr(model, "classes_") else model.predict(X)


@given(seed=st.integers(0, 10**6), column=st.sampled_from([*DIRECTIONS]))
def test_no_query_moves_the_wrong_way(models, seed, column):
    rng, (rows, _) = np.random.default_rng(seed), loans(10, seed)
    rows["month"] = rng.choice([5, 45, 1003, 1100], len(rows))
    rows["shop"] = rng.choice(["shop 1", "shop 7", "new shop"], len(rows))
    rows[["debt", "age"]] *= rng.choice([1, 1, -5, 40], (len(rows), 2))
    rows = rows.mask(rng.random(rows.shape) < 0.15)
    scales = {"debt": 3, "income": 60}
    values = GRADES
    if column in scales:
        inside = rng.uniform(-0.5, 1.5, 20) * scales[column]
        values = np.sort(np.append(inside, [-1e300, -1e6, 1e6, 1e300]))
    grid = rows.loc[rows.index.repeat(len(values))].assign(**{column: np.tile(values, len(rows))})
    for model in models:
        found = answers(model, grid).reshape(len(rows), -1)
        assert np.isfinite(found).all()
        assert (DIRECTIONS[column] * np.diff(found) >= -1e-9 * (1 + abs(found[:, 1:]))).all()


def test_the_columns_still_act_and_are_explained(models):
    model, (rows, _) = models[0], loans(20)
    low, high = (answers(model, rows.assign(debt=debt)) for debt in (0.1, 2.9))
    assert (high > low).all()
    assert model.feature_weights_["debt"] > 0.1
    assert sum(model.feature_weights_.values()) == pytest.approx(1)
    (answer,) = model.explain(rows[:1].assign(debt=2.9, month=1100))
    assert np.ravel(answer.reasons["debt"])[-1] > 0
    np.testing.assert_allclose(answer.baseline + sum(answer.reasons.values()), answer.estimate)


@pytest.mark.parametrize("link", ["identity", "log"])
def test_a_true_constraint_costs_little_even_where_its_slope_depends_on_another_column(link):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"miles": rng.uniform(0, 1, 3000), "make": rng.choice([*"abc"], 3000)})
    X["size"] = rng.normal(size=3000)
    y = X["size"] / 2 - X["miles"] * X["make"].map({"a": 0.5, "b": 1.0, "c": 2.0})
    y = (y if link == "identity" else np.exp(y)) + rng.normal(0, 0.1, 3000) ** (1 + (link == "log"))
    free, bound = (
        AutoRegressor(monotonic=own).fit(X[:2000], y[:2000]) for own in (None, {"miles": -1})
    )
    errors = [np.sqrt(np.mean((own.predict(X[2000:]) - y[2000:]) ** 2)) for own in (free, bound)]
    assert errors[1] < errors[0] + 0.03 * y.std()
    assert bound.predict(X[:2000]).sum() == pytest.approx(y[:2000].sum(), rel=0.01)
    low, high = bound.predict_interval(X[2000:]).T
    assert 0.85 < ((low <= y[2000:]) & (y[2000:] <= high)).mean() < 0.95


def test_the_rows_shown_are_alike_in_a_monotone_column_too():
    X = pd.DataFrame({"miles": np.arange(400.0) % 100, "make": np.repeat([*"abcd"], 100)})
    y = 200 - X["miles"] + np.random.default_rng(0).normal(size=400)
    model = AutoRegressor(monotonic={"miles": -1}).fit(X, y)
    (answer,) = model.explain([{"miles": 61.5, "make": "b"}], limit=4)
    assert all(abs(kin.values["miles"] - 61.5) < 10 for kin in answer.neighbors)


def test_the_baseline_for_later_rows_is_the_real_latest_value():
    X, y = loans(400)
    y = y + X["month"] / 2
    settings = {"time_column": "month", "group_column": "shop", "monotonic": DIRECTIONS}
    model = AutoRegressor(**settings).fit(X[:390], y[:390])
    np.testing.assert_allclose(model.assess(X[390:]).baseline, y[380:390])
    assert assess(model).score.value > 0


def test_neither_order_nor_a_pickle_nor_relearning_changes_the_model():
    X, y = loans(200)
    model = AutoRegressor(monotonic=DIRECTIONS, time_column=None, group_column=None).fit(X, y)
    turned = copy(model).fit(X.iloc[::-1, ::-1], y[::-1])
    for other in (turned, pickle.loads(pickle.dumps(model)), copy(model).relearn()):
        np.testing.assert_allclose(other.predict(X), model.predict(X), rtol=1e-9)


def test_a_monotone_column_is_read_as_a_number_and_never_taken_for_the_time():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"year": rng.integers(2000, 2020, 200), "owned": rng.random(200) < 0.5})
    X["zip_code"], X["same"] = rng.integers(1, 6, 200), 1
    model = AutoRegressor(monotonic=dict.fromkeys(["YEAR", "owned", 2, "same"], 1))
    model.fit(X, X.sum(axis=1) + rng.normal(0, 0.1, 200))
    assert model.time_column_ is None
    assert (model.predict(X.assign(owned=True)) > model.predict(X.assign(owned=False))).all()
    assert [field.kind for field in model.columns_] == ["number"] * 3 + ["constant"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"monotonic": {"debt": 2}}, "takes 1 or -1"),
        ({"monotonic": ["debt"]}, "takes 1 or -1"),
        ({"monotonic": {"debts": 1}}, "no column 'debts'"),
        ({"monotonic": {"debt": 1, "DEBT": -1}}, "both increasing and decreasing"),
        ({"monotonic": {"shop": 1}}, "numbers or ordered levels"),
        ({"monotonic": {"month": 1}, "time_column": "month"}, "cannot also be"),
    ],
)
def test_a_constraint_that_cannot_be_kept_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        AutoRegressor(**settings).fit(*loans(50))


def test_a_third_class_is_refused_at_fit_and_later():
    X, y = loans(60)
    model = AutoClassifier(monotonic={"debt": 1}, time_column=None)
    with pytest.raises(InputError, match="has 3 classes"):
        model.fit(X, np.arange(60) % 3)
    with pytest.raises(InputError, match="cannot take in 'maybe'"):
        model.fit(X, TARGETS["class"](y)).partial_fit(X[:1], ["maybe"])
