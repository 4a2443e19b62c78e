import numpy as np
import pandas as pd
import pytest

from nearkin import AutoClassifier, AutoRegressor


def _houses(n_rows, seed=0):
    """Prices from a curve, a step and a category, beside noise. Large houses vary more."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "name": [f"house-{seed}-{row}" for row in range(n_rows)],
            "area": rng.uniform(30, 200, n_rows),
            "age": rng.integers(100, size=n_rows).astype(float),
            "town": rng.choice(["Ash", "Birch", "Cedar"], n_rows),
            "noise": rng.normal(size=n_rows),
        }
    )
    y = 20 * np.sqrt(X["area"]) - 40 * (X["age"] > 60) + 50 * (X["town"] == "Birch")
    X.loc[rng.random(n_rows) < 0.05, "age"] = np.nan
    return X, (y + rng.normal(size=n_rows) * X["area"] / 8).rename("price")


def _bands(prices):
    return pd.cut(prices, [-np.inf, 180, 250, np.inf], labels=["low", "mid", "high"]).astype(str)


@pytest.fixture(scope="session")
def houses():
    return _houses


@pytest.fixture(scope="session")
def bands():
    return _bands


@pytest.fixture(scope="session")
def regressor():
    return AutoRegressor(id_column="name").fit(*_houses(500))


@pytest.fixture(scope="session")
def classifier():
    X, y = _houses(500)
    return AutoClassifier(id_column="name").fit(X, _bands(y))


@pytest.fixture(scope="session", params=["regressor", "classifier", "plain"])
def model(request):
    if request.param == "plain":
        return AutoRegressor(metric="euclidean", id_column="name").fit(*_houses(200))
    return request.getfixturevalue(request.param)
