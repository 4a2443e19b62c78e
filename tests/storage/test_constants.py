"""A saved model's answers depend on its file, and on no constant in the code."""

import pkgutil
from dataclasses import fields, is_dataclass, replace
from importlib import import_module

import numpy as np
import pandas as pd
import pytest

import nearkin

PACKAGES = ("auto", "distance", "estimators", "plain", "similar", "validation", "vote")
# These name things, as the format does, or say how a kernel lays out its memory.
NOT_QUANTITIES = {"NO_GROUP", "ALL_FOLDS", "_CODE", "_NUMBER", "CAP", "VOTE", "KERNEL", "SLOPE"}
NOT_QUANTITIES |= {"LANES", "TILE"}
NOT_QUANTITIES |= {"VALUE", "LEVEL", "DIFFERENCE", "RATIO", "COMBINATION", "TIE", "_HALF", "_CODES"}


def changed(value):
    """Another value of the same type, which is still a share if it was one."""
    if isinstance(value, bool | np.bool_):
        return value
    if isinstance(value, int):
        return value * 2 // 3 + 2 * (value < 3)
    if isinstance(value, float):
        return value * 0.7
    if type(value) is tuple:
        return tuple(map(changed, value))
    if type(value) is dict:
        return {key: changed(each) for key, each in value.items()}
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{f.name: changed(getattr(value, f.name)) for f in fields(value)})
    return value


def change_every_constant(monkeypatch):
    count = 0
    for package in PACKAGES:
        root = import_module(f"nearkin.{package}")
        for found in pkgutil.walk_packages(root.__path__, f"{root.__name__}."):
            module = import_module(found.name)
            for name, value in list(vars(module).items()):
                if name.isupper() and name not in NOT_QUANTITIES and changed(value) is not value:
                    monkeypatch.setattr(module, name, changed(value))
                    count += 1
    assert count > 200


def table(count, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.lognormal(size=(count, 4)) ** [1, 0.5, 0.2, 1], columns=[*"abcd"])
    X["kind"] = rng.choice([*"pqrst"], count)
    X["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=count), "D")
    X["words"] = [
        " ".join(rng.choice(["red", "old", "big", "new", "wet"], 4)) + f" {n}" for n in X["d"]
    ]
    amount = X["a"] * X["b"] * (1 + (X["kind"] == "p")) * rng.lognormal(0, 0.1, count)
    X.loc[rng.random(count) < 0.04, "c"] = np.nan
    X.loc[:2, "d"], amount[3] = 1e4, 1e5
    return X, amount


def queries():
    """With gaps where training had none, and numbers and dates past its range."""
    X = table(60, seed=1)[0]
    X.loc[:9, "a"], X.loc[10:14, "b"] = np.nan, [-1, 6, 8, 30, 200]
    X.loc[15:19, "a"], X.loc[20:29, "c"] = [20, 40, 80, 160, 320], np.nan
    X.loc[30:39, "day"] += pd.Timedelta(days=1000)
    return X


def answers(model, X):
    if isinstance(model, nearkin.AutoNeighbors):
        return model.kneighbors(X)
    if isinstance(model, nearkin.KNeighborsRegressor):
        return [model.predict(X)]
    found = model.assess(X, 0.9)
    bounds = found.sets if found.interval is None else found.interval
    values = found.prediction if found.probabilities is None else found.probabilities
    return [values, bounds, found.remoteness, *model.kneighbors(X)]


@pytest.mark.parametrize(
    "model",
    [
        nearkin.AutoRegressor(),
        nearkin.AutoClassifier(),
        nearkin.AutoRegressor(metric="euclidean"),
        nearkin.KNeighborsRegressor(metric="gower", weights="gaussian"),
        nearkin.AutoNeighbors(),
    ],
    ids=repr,
)
def test_a_saved_model_answers_alike_after_every_constant_has_changed(model, tmp_path, monkeypatch):
    (X, y), asked = table(500, seed=0), queries()
    if isinstance(model, nearkin.AutoClassifier):
        y = pd.cut(y, [0, 0.1, 1, 3, 12, np.inf], labels=False)
    nearkin.save(model.fit(X, y), tmp_path / "model.kin")
    expected = answers(nearkin.load(tmp_path / "model.kin"), asked)
    change_every_constant(monkeypatch)
    found = answers(nearkin.load(tmp_path / "model.kin"), asked)
    for own, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(own, other, rtol=1e-12, atol=1e-11)


@pytest.mark.parametrize("name", ["donors", "scale_rows", "rare_gaps", "far", "trimmed", "leap"])
def test_a_constant_that_is_negative_is_refused(name):
    state = nearkin.AutoRegressor(n_neighbors=1).fit([[0.5], [1], [3]], [1, 2, 3]).to_state()
    rules = state["tails"] if name in state["tails"] else state["models"]["random"]["cell_rules"]
    rules[name] *= -1
    with pytest.raises(nearkin.InputError):
        nearkin.AutoRegressor().restore_state(state)


def test_a_plain_classifier_that_could_rule_a_class_out_is_refused():
    state = nearkin.AutoClassifier(n_neighbors=1).fit([[0.5], [1], [3]], [*"aab"]).to_state()
    state["models"]["random"]["parameters"]["floor"] = 0.0
    with pytest.raises(nearkin.InputError):
        nearkin.AutoClassifier().restore_state(state)
