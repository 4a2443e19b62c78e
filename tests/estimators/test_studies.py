"""Published studies, reproduced on their public data."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import neighbors
from sklearn.decomposition import PCA
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from nearkin import KNeighborsClassifier, KNeighborsRegressor, pairwise_distances


def test_mnist(data):
    with np.load(data / "mnist.npz") as digits:
        X, y = StandardScaler().fit_transform(digits["X"]), digits["y"]
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.2, random_state=1)
    assert KNeighborsClassifier(5).fit(X, y).score(X_test, y_test) == pytest.approx(0.9447857)


@pytest.mark.parametrize("encode", [pd.get_dummies, pd.DataFrame], ids=["one-hot", "letters"])
def test_mushroom(data, encode):
    table = pd.read_csv(data / "mushroom.csv")
    y = table.pop("class")
    X, X_test, y, y_test = train_test_split(encode(table), y, random_state=1)
    model = KNeighborsClassifier(15, metric="hamming").fit(X, y)
    assert model.score(X_test, y_test) == pytest.approx(0.9975382)


@pytest.fixture
def titanic(data):
    table = pd.read_csv(data / "titanic.csv")[["Pclass", "Sex", "Age", "Embarked", "Survived"]]
    table = table.dropna()
    return train_test_split(table.drop(columns="Survived"), table["Survived"], random_state=1)


def test_titanic_matrix(titanic):
    X, X_test, _, _ = titanic
    published = [
        [0.60681075, 0.43782985, 0.36623523, 0.5376979],
        [0.7939809, 0.375, 0.5534054, 0.27513194],
        [0.5659714, 0.14699046, 0.32539585, 0.00314149],
        [0.48495224, 0.5659714, 0.7443767, 0.66583943],
    ]
    assert_allclose(pairwise_distances(X_test, X, "gower")[:4, :4], published, atol=1e-6)


def test_titanic_with_shared_ties_and_with_the_first_tied_row(titanic):
    X, X_test, y, y_test = titanic
    model = KNeighborsClassifier(1, metric="gower").fit(X, y)
    assert model.score(X_test, y_test) == pytest.approx(0.7808989)
    first = model.kneighbors(X_test, return_distance=False)[:, 0]
    assert np.mean(y.to_numpy()[first] == y_test) == pytest.approx(0.7528090)


def test_titanic_in_any_row_order(titanic):
    X, X_test, y, y_test = titanic
    for seed in range(10):
        order = np.random.default_rng(seed).permutation(len(X))
        model = KNeighborsClassifier(1, metric="gower").fit(X.iloc[order], y.iloc[order])
        assert model.score(X_test, y_test) == pytest.approx(0.7808989)


def test_penguins(examples):
    table = pd.read_csv(examples / "penguins.csv").dropna()
    X, y = table.filter(regex="_(mm|g)$"), table["species"]
    model = make_pipeline(StandardScaler(), PCA(2), KNeighborsClassifier(8)).fit(X, y)
    assert model.score(X, y) == pytest.approx(0.904, abs=5e-4)


def test_noisy_sine():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 5, (30, 1))
    y = np.sin(x[:, 0]) + rng.normal(0, 0.2, 30)
    grid = np.linspace(0, 5, 200)[:, None]
    curve = KNeighborsRegressor(8).fit(x, y).predict(grid)
    assert_allclose(curve, neighbors.KNeighborsRegressor(8).fit(x, y).predict(grid), atol=1e-14)
    assert np.abs(curve - np.sin(grid[:, 0])).mean() < 0.2
