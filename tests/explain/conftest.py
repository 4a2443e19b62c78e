import numpy as np
import pandas as pd
import pytest

from nearkin import AutoClassifier, AutoRegressor


def make_houses(count, seed):
    """A table, and what each column adds to its price."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "ref": [f"H{seed}-{number}" for number in range(count)],
            "sqft": rng.uniform(800, 3000, count).round(),
            "age": rng.uniform(0, 80, count).round(1),
            "town": rng.choice(["Ayr", "Bath", "Cork"], count),
            "noise": rng.normal(size=count).round(3),
        }
    )
    parts = {
        "sqft": 100 * (X["sqft"] - 1900),
        "age": 30 * ((X["age"] - 40) ** 2 - 1600 / 3),
        "town": X["town"].map({"Ayr": -30_000, "Bath": 0, "Cork": 30_000}),
        "noise": 0 * X["noise"],
    }
    return X, pd.DataFrame(parts)


@pytest.fixture(scope="package")
def sold():
    return make_houses(500, 0)


@pytest.fixture(scope="package")
def sales(sold):
    X, parts = sold
    noise = np.random.default_rng(1).normal(0, 3000, len(X))
    return X, (300_000 + parts.sum(axis=1) + noise).round().rename("price")


@pytest.fixture(scope="package")
def listings():
    return make_houses(20, 1)


@pytest.fixture(scope="package")
def appraiser(sales):
    return AutoRegressor(id_column="ref").fit(*sales)


@pytest.fixture(scope="package")
def loans():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"debt": rng.uniform(0, 1, 800), "years": rng.uniform(0, 20, 800)}).round(3)
    bad = rng.random(800) < 0.5 * X["debt"] ** 4
    return X, pd.Series(np.where(bad, "bad", "good"), name="outcome")


@pytest.fixture(scope="package")
def lender(loans):
    return AutoClassifier().fit(*loans)
