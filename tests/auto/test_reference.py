"""A whole prediction against the formulas of docs/auto.md, in plain NumPy."""

import numpy as np
import pandas as pd
import pytest

from nearkin import AutoClassifier, AutoRegressor

import naive_auto


def loans(count, seed):
    """With a ratio, a threshold, a cross, a weekly cycle and gaps, so that each has a feature."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(1, 10, (count, 3)), columns=["debt", "income", "age"])
    X["town"], X["owner"] = rng.choice([*"pqrs"], count), rng.choice(["yes", "no"], count)
    X["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=count), "D")
    risk = np.log(X["debt"] / X["income"]) + 2 * (X["age"] > 6) + (X["day"].dt.day_of_week > 4)
    risk += 2 * ((X["town"] == "p") & (X["owner"] == "no")) + rng.normal(0, 0.3, count)
    X.loc[rng.random(count) < 0.1, "age"] = np.nan
    return X, risk


TARGETS = {
    "identity": lambda risk: risk,
    "log": lambda risk: np.exp(risk / 3),
    "two classes": lambda risk: risk > 1,
    "four classes": lambda risk: pd.cut(risk, [-np.inf, 0, 1, 2.5, np.inf], labels=[*"abcd"]),
}


@pytest.fixture(scope="module", params=TARGETS)
def case(request):
    """A model, some queries, and the reference's estimates, votes and distances for them."""
    X, risk = loans(640, seed=0)
    kind = AutoClassifier if "classes" in request.param else AutoRegressor
    weights = np.random.default_rng(1).uniform(0.5, 2, 600)
    model = kind(time_column=None).fit(X[:600], TARGETS[request.param](risk)[:600], None, weights)
    ends = X[:600][["debt", "income", "age", "day"]].agg(["min", "max"])
    queries = X[600:].assign(**{name: X[name][600:].clip(*ends[name]) for name in ends})

    state = model.to_state()["models"]["random"]
    link = state["parameters"]["members"]["inputs"]["gam"]["link"]["kind"]
    assert link == ("logit" if kind is AutoClassifier else request.param)
    stored, asked = model.fitted_.training.rows, model.encode(queries)
    return model, queries, *naive_auto.predict(state, stored, model.targets_, asked)


def nearly_all_close(found, expected, tolerance):
    """In float32, a rare query may have another row just inside its shortlist."""
    errors = np.abs(np.reshape(found, expected.shape) - expected).max(axis=1) / expected.std()
    return np.quantile(errors, 0.9) < tolerance and errors.max() < 100 * tolerance


def test_the_estimate_is_that_of_the_formulas(case):
    model, queries, estimates, _, _ = case
    found = getattr(model, "predict_proba", model.predict)(queries)
    assert nearly_all_close(found, estimates, 2e-4)


def test_the_neighbors_are_those_of_the_mean_metric(case):
    model, queries, _, _, distances = case
    found, rows = model.kneighbors(queries, 3)
    np.testing.assert_allclose(found, np.sort(distances)[:, :3], rtol=1e-3, atol=1e-5)
    np.testing.assert_array_equal(rows[:, 0], model.row_numbers_[distances.argmin(axis=1)])


def test_an_explanation_has_the_vote_and_its_correction(case):
    model, queries, estimates, votes, _ = case
    answers = model.explain(queries, limit=4)
    voted = [sum(kin.contribution for kin in own.neighbors) + own.remainder for own in answers]
    assert nearly_all_close(voted, votes, 2e-4)
    assert nearly_all_close([own.correction for own in answers], estimates - votes, 5e-3)
