"""Adding rows gives the answers of one fit on them all."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from copy import copy

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

from nearkin import (
    InputError,
    KNeighborsClassifier,
    KNeighborsRegressor,
    KNNImputer,
    NearestNeighbors,
    RadiusNeighborsClassifier,
    load,
    pairwise_distances,
    save,
)
from nearkin.plain import model as plain_model

PARTS = [slice(0, 10), slice(10, 200), slice(200, 201), slice(201, None)]


@pytest.fixture
def penguins(examples):
    """Sorted by species and island, so that later batches bring new classes and levels."""
    return pd.read_csv(examples / "penguins.csv")


@pytest.mark.parametrize(
    "model",
    [
        KNeighborsClassifier(metric="gower", class_weight="balanced"),
        RadiusNeighborsClassifier(0.05, metric="gower", outlier_label="most_frequent"),
    ],
)
def test_new_classes_levels_and_ranges(penguins, model):
    y, weights = penguins.pop("species"), np.ones(len(penguins))
    weights[PARTS[1]] = np.arange(190) % 3
    grown = clone(model)
    for part in PARTS:
        grown.partial_fit(
            penguins[part], y[part], sample_weight=weights[part] if part.stop == 200 else None
        )
        assert grown.classes_.tolist() == sorted(set(y[: part.stop]))
        if part.stop == 200:
            grown.predict(penguins)
    whole = clone(model).fit(penguins, y, weights)
    assert grown.n_samples_fit_ == len(penguins)
    assert_array_equal(grown.predict(None), whole.predict(None))
    assert_allclose(grown.predict_proba(penguins), whole.predict_proba(penguins), atol=1e-12)


@pytest.mark.parametrize(
    ("metric", "container"), [("mahalanobis", np.array), ("cosine", sparse.csr_array)]
)
def test_regression_with_reused_buffers(metric, container):
    X, y = np.random.default_rng(0).random((2, 300, 3))
    grown = KNeighborsRegressor(metric=metric)
    for part in PARTS:
        rows, values = container(X[part]), y[part].copy()
        grown.partial_fit(rows, values)
        rows *= 0
        values *= 0
    assert_allclose(
        grown.predict(X), KNeighborsRegressor(metric=metric).fit(container(X), y).predict(X)
    )


def test_imputer(penguins):
    grown = KNNImputer(metric="gower", n_neighbors=4)
    for part in PARTS:
        grown.partial_fit(penguins[part])
    holed = penguins.mask(np.random.default_rng(0).random(penguins.shape) < 0.4)
    pd.testing.assert_frame_equal(
        grown.transform(holed), clone(grown).fit(penguins).transform(holed)
    )


def test_a_column_that_is_empty_at_first_takes_its_kind_from_a_later_batch():
    batches = [pd.DataFrame({"x": [0, 1], "cabin": cabins}) for cabins in (np.nan, ["a", "b"])]
    model = NearestNeighbors(n_neighbors=4, metric="gower").fit(batches[0])
    whole = clone(model).fit(pd.concat(batches))
    assert_array_equal(
        model.partial_fit(batches[1]).kneighbors(batches[1]), whole.kneighbors(batches[1])
    )
    assert pairwise_distances(*batches, "gower").tolist() == [[0, 1], [1, 0]]


def test_a_copy_does_not_get_later_rows():
    model = KNeighborsRegressor(1).fit([[0], [1]], [0, 1], sample_weight=[1, 0])
    twin = copy(model)
    assert model.partial_fit([[5]], [5]).predict([[5]]) == [5]
    assert twin.predict([[5]]) == [0]


def test_threads_may_race_to_the_first_query():
    X = np.random.default_rng(0).random((3000, 3))
    model = NearestNeighbors()
    for part in PARTS:
        model.partial_fit(X[part])
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda _: model.kneighbors(X[:50])[1], range(4)))
    assert_array_equal(answers, [NearestNeighbors().fit(X).kneighbors(X[:50])[1]] * 4)
    assert model.n_samples_fit_ == 3000


@pytest.mark.parametrize("metric", ["euclidean", "seuclidean"])
def test_threads_that_add_and_predict_lose_no_row_and_mix_no_models(metric):
    """Each row brings a class that sorts first, so a mixture would give a wrong label."""
    model = KNeighborsClassifier(1, metric=metric).fit([[0], [-1]], [0, 1])

    def add_and_predict(row):
        assert model.partial_fit([[row]], [-row]).predict([[0], [row]]).tolist() == [0, -row]

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_and_predict, range(1, 301)))
    assert model.n_samples_fit_ == 302


@given(seed=st.integers(0, 2**32 - 1))
def test_any_sequence_of_batches_and_queries_equals_one_fit(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(0, rng.choice([3, 40]), (700, 2)) * 1.0, rng.integers(1, 4, 700)
    X[rng.integers(650, 720) :, 0] += 1
    y[rng.integers(650, 720) :] = 0
    weights = rng.choice([[1, 1], [1, 3], [0, 1]])[rng.integers(0, 2, 700)]
    weights[: rng.choice([0, 660])] = 1
    params = [None, None, {"missing": "skip"}][(choice := rng.integers(3))]
    if choice:
        X[rng.integers(640, 740) :: 9, 1] = np.nan
    options = {
        "weights": "distance",
        "metric": "gower" if choice else "l1",
        "metric_params": params,
    }
    class_weight = rng.choice([None, "balanced", {1: 0.5}])
    model = rng.choice(
        [KNeighborsClassifier(class_weight=class_weight, **options), KNeighborsRegressor(**options)]
    )
    method = "predict_proba" if hasattr(model, "predict_proba") else "predict"
    model.fit(X[:640], y[:640], weights[:640])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plain_model, "_ROWS_PER_VOTE", 1)
        for stop in range(655, 701, 15):
            part, query = slice(stop - 15, stop), X[stop - 1 : stop] + 0.25
            model.partial_fit(X[part], y[part], sample_weight=weights[part])
            if rng.random() < 0.3:
                model = pickle.loads(pickle.dumps(model))
            if rng.random() < 0.7:
                whole = clone(model).fit(X[:stop], y[:stop], weights[:stop])
                assert_array_equal(model.kneighbors(query), whole.kneighbors(query))
                assert_allclose(
                    getattr(model, method)(query), getattr(whole, method)(X[:stop] + 0.25)[-1:]
                )


@pytest.mark.parametrize("metric", ["euclidean", "gower"])
def test_a_batch_and_a_query_neither_index_nor_tally_the_whole_table(metric, monkeypatch):
    X = np.random.default_rng(0).random((12_000, 2))
    model = KNeighborsClassifier(1, metric=metric).fit(X, X[:, 0] > 0.5)
    monkeypatch.setattr(plain_model, "Index", None)
    monkeypatch.setattr(plain_model.PlainModel, "votes", None)
    for cell in (0.2, 0.3):
        assert model.partial_fit([[cell, cell]], [True]).predict([[cell, cell]])


def test_a_loaded_model_estimates_its_metric_again(tmp_path):
    X = np.array([[0.0, 0], [1, 4], [9, 1]])
    save(NearestNeighbors(metric="gower").fit(X[:2]), tmp_path / "model.kin")
    model = load(tmp_path / "model.kin").partial_fit(X[2:])
    assert model.effective_metric_params_["ranges"].tolist() == [9, 4]


def test_categories_do_not_become_numbers_under_another_metric():
    model = NearestNeighbors(metric="gower").fit([["a"], ["b"]])
    with pytest.raises(InputError, match="call fit"):
        model.set_params(metric="euclidean").partial_fit([["a"]])


def test_announced_classes_have_a_column_and_fit_starts_afresh():
    model = KNeighborsClassifier(1).partial_fit([[0]], ["b"], classes=["a", "b", "c"])
    assert model.predict_proba([[0]]).tolist() == [[0, 1, 0]]
    assert model.partial_fit([[1]], ["d"]).fit([[0]], ["z"]).classes_.tolist() == ["z"]


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[1]], [1], "Use text for all"),
        ([[1]], [["a", "b"]], "must have 1 output"),
        (sparse.csr_array([[1]]), ["a"], "sparse batches only"),
    ],
)
def test_a_refused_batch_changes_nothing(X, y, message):
    model = KNeighborsClassifier(1).partial_fit([[0]], ["a"])
    with pytest.raises(InputError, match=message):
        model.partial_fit(X, y)
    assert model.n_samples_fit_ == 1
    assert model.predict([[1]]) == ["a"]


def test_a_level_with_no_rank_is_refused():
    sizes = pd.DataFrame({"size": pd.Categorical(["S", "L"], ["S", "L"], ordered=True)})
    model = NearestNeighbors(metric="gower").fit(sizes)
    with pytest.raises(InputError, match="no rank"):
        model.partial_fit(pd.DataFrame({"size": ["XL"]}))
