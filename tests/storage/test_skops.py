"""skops, with which MLflow saves estimators, holds nearkin's as pickle does."""

from copy import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import nearkin

skops = pytest.importorskip("skops.io")

_random = np.random.default_rng(0)
NUMBERS = _random.normal(size=(120, 3))
VALUES = NUMBERS[:, 0] * 3 + NUMBERS[:, 1] ** 2
LABELS = np.where(VALUES > 1, "high", "low")
GAPPY = np.where(_random.random(NUMBERS.shape) < 0.1, np.nan, NUMBERS)
MIXED = pd.DataFrame(
    {
        "id": [f"row-{number}" for number in range(120)],
        "size": GAPPY[:, 0],
        "price": [f"${abs(number) * 100:.2f}" for number in NUMBERS[:, 1]],
        "colour": _random.choice(["red", "green", "blue"], 120),
        "sold": NUMBERS[:, 0] + NUMBERS[:, 2] > 0,
        "grade": pd.Categorical(_random.choice(["S", "M", "L"], 120), ["S", "M", "L"], True),
        "day": pd.date_range("2024-01-01", periods=120, tz="Europe/Paris"),
        "wait": pd.to_timedelta(_random.integers(1, 90, 120), "h"),
        "latitude": 48 + NUMBERS[:, 2],
        "longitude": 2 + NUMBERS[:, 1],
        "note": [
            f"a {label} and {' '.join(_random.choice(['old', 'new', 'big', 'dry', 'wet'], 5))} one"
            for label in LABELS
        ],
    }
)
SIMPLE = MIXED[["size", "colour", "sold", "grade", "day"]]

CASES = {
    "classifier": (nearkin.KNeighborsClassifier(), NUMBERS, LABELS),
    "duplicates": (nearkin.KNeighborsClassifier(), NUMBERS.round(), LABELS),
    "gower": (nearkin.KNeighborsClassifier(metric="gower"), SIMPLE, LABELS),
    "regressor": (nearkin.KNeighborsRegressor(algorithm="kd_tree"), NUMBERS, VALUES),
    "sparse": (nearkin.KNeighborsRegressor(), sparse.csr_array(NUMBERS), VALUES),
    "radius classifier": (nearkin.RadiusNeighborsClassifier(2), NUMBERS, LABELS),
    "radius regressor": (nearkin.RadiusNeighborsRegressor(2), NUMBERS, VALUES),
    "neighbours": (nearkin.NearestNeighbors(metric="mahalanobis"), NUMBERS, None),
    "transformer": (nearkin.KNeighborsTransformer(), NUMBERS, None),
    "radius transformer": (nearkin.RadiusNeighborsTransformer(), NUMBERS, None),
    "outliers": (nearkin.LocalOutlierFactor(novelty=True), NUMBERS, None),
    "imputer": (nearkin.KNNImputer(), GAPPY, None),
    "auto imputer": (nearkin.AutoImputer(), GAPPY, None),
    "mixed imputer": (nearkin.KNNImputer(metric="gower"), SIMPLE, None),
    "search": (
        nearkin.NeighborsSearchCV(nearkin.KNeighborsRegressor(), {"n_neighbors": [1, 3]}),
        NUMBERS,
        VALUES,
    ),
    "auto classifier": (nearkin.AutoClassifier(id_column="id"), MIXED, LABELS),
    "auto regressor": (nearkin.AutoRegressor(id_column="id"), MIXED, VALUES),
    "auto plain": (nearkin.AutoClassifier(n_neighbors=3), MIXED, VALUES > 1),
    "auto neighbours": (nearkin.AutoNeighbors(id_column="id"), MIXED, None),
}
METHODS = (
    *("predict", "predict_proba", "predict_interval", "score_samples", "transform"),
    *("kneighbors", "kneighbors_graph", "reasons"),
)


def through_skops(model):
    saved = skops.dumps(model)
    return skops.loads(saved, trusted=skops.get_untrusted_types(data=saved))


def answers(model, X):
    found = {name: getattr(model, name)(X) for name in METHODS if hasattr(model, name)}
    if hasattr(model, "explain"):
        found["explain"] = str(model.explain(X[:1]))
    return {name: each.toarray() if sparse.issparse(each) else each for name, each in found.items()}


def assert_same(found, expected):
    assert found.keys() == expected.keys() != set()
    for name in expected:
        assert_array_equal(found[name], expected[name], name)


def test_every_estimator_has_a_case():
    public = {name for name in nearkin.__all__ if hasattr(getattr(nearkin, name), "fit")}
    assert public == {type(model).__name__ for model, _, _ in CASES.values()}


@pytest.mark.parametrize("case", CASES)
def test_the_answers_are_the_same_before_and_after_use(case):
    unfitted, X, y = CASES[case]
    model = through_skops(unfitted).fit(X, y)
    unused = through_skops(model)
    expected = answers(model, X[:8])
    assert_same(answers(unused, X[:8]), expected)
    assert_same(answers(through_skops(model), X[:8]), expected)


@pytest.mark.parametrize("case", ["classifier", "gower", "auto regressor"])
def test_added_rows_are_kept(case):
    unfitted, X, y = CASES[case]
    model = through_skops(unfitted).fit(X[:100], y[:100]).partial_fit(X[100:110], y[100:110])
    again = through_skops(model).partial_fit(X[110:], y[110:])
    assert_same(answers(again, X[-8:]), answers(model.partial_fit(X[110:], y[110:]), X[-8:]))


def test_a_shallow_copy_builds_nothing_again():
    model = nearkin.AutoRegressor(n_neighbors=3).fit(NUMBERS, VALUES)
    assert copy(model).fitted_ is model.fitted_
