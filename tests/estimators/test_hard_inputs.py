"""Small inputs that other tools get wrong, put to the estimators."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nearkin import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    NearestNeighbors,
    pairwise_distances,
)

import naive

every_algorithm = pytest.mark.parametrize("algorithm", ["auto", "brute", "kd_tree", "ball_tree"])


def column(values):
    return np.array(values, float)[:, None]


def nearest(rows, query, **settings):
    distances, found = NearestNeighbors(n_neighbors=1, **settings).fit(rows).kneighbors(query)
    return found.item(), distances.item()


@every_algorithm
@pytest.mark.parametrize("offset", [1.7e9, 1e15])
def test_a_large_offset(offset, algorithm):
    assert nearest(offset + column([3, 2, 1]), [[offset]], algorithm=algorithm) == (2, 1)


@every_algorithm
@pytest.mark.parametrize(
    ("p", "scale"), [(2, 1e39), (2, 1e-30), (2, 1e200), (2, 1e-200), (100, 1e4), (100, 1e-4)]
)
def test_extreme_scales(p, scale, algorithm):
    row, distance = nearest(scale * column([3, 2, 1]), [[0]], p=p, algorithm=algorithm)
    assert row == 2
    assert_allclose(distance, scale, rtol=1e-14)


def test_float32_rows_far_from_zero_find_themselves():
    rows = np.random.default_rng(0).normal(1e4, 1, (1000, 200)).astype(np.float32)
    distances, found = NearestNeighbors(n_neighbors=1).fit(rows).kneighbors(rows)
    assert_array_equal(found[:, 0], np.arange(1000))
    assert not distances.any()


@every_algorithm
@pytest.mark.parametrize("shift", ["clusters", "outlier"])
def test_far_clusters_and_a_wild_value(shift, algorithm):
    rows = np.random.default_rng(0).normal(size=(2100, 8))
    if shift == "clusters":
        rows[::2] += 1e5
    else:
        rows[500, 3] = 1e12
    queries, rows = rows[:100], rows[100:]
    found = NearestNeighbors(n_neighbors=10, algorithm=algorithm).fit(rows).kneighbors(queries)
    expected = naive.nearest(naive.distances(queries, rows), 10)
    assert_array_equal(found[1], expected[1])
    assert_allclose(found[0], expected[0], rtol=1e-13)


@every_algorithm
@pytest.mark.parametrize(("rows", "query"), [([-1, 1], 0), ([1, -1], 0), ([0.1, 0.3], 0.2)])
def test_two_rows_tie(rows, query, algorithm):
    model = KNeighborsRegressor(1, algorithm=algorithm).fit(column(rows), [0, 10])
    assert model.predict([[query]]) == [5]


def test_all_rows_at_distance_zero_share_the_vote():
    model = KNeighborsRegressor(2, weights="distance").fit(column([0, 0, 0, 1]), [0, 0, 30, 99])
    assert_allclose(model.predict([[0]]), [10], rtol=1e-15)


def test_identical_rows_share_the_vote_without_being_listed():
    model = KNeighborsRegressor(5).fit(np.ones((100_000, 1)), np.arange(100_000))
    model.predict([[1]])
    tracemalloc.start()
    predictions = model.predict(np.ones((200, 1)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(predictions, 49999.5, rtol=1e-14)
    assert peak < 800_000, "listing the ties of even one query takes this much"


def test_a_shuffle_changes_no_letter(data):
    table = pd.read_parquet(data / "suite" / "letter.parquet")
    y, X = table.pop("target").to_numpy(), table.to_numpy()
    orders = np.arange(16_000), np.random.default_rng(0).permutation(16_000)
    plain, shuffled = (KNeighborsClassifier().fit(X[o], y[o]).predict(X[16_000:]) for o in orders)
    assert_array_equal(plain, shuffled)


def test_cosine_of_tiny_vectors():
    rows, query = np.array([[0, 1], [1, 0]]) * 1e-20, [[1e-20, 0]]
    assert pairwise_distances(query, rows, "cosine").tolist() == [[1, 0]]
    assert nearest(rows, query, metric="cosine") == (1, 0)


@pytest.mark.parametrize("values", [[-10, -5, 0], 1.7e9 + np.array([0, 10, 20])])
def test_gower_of_negative_or_offset_numbers(values):
    assert pairwise_distances(column(values), metric="gower")[0].tolist() == [0, 0.5, 1]


def test_gower_takes_ranges_from_both_tables():
    distances = pairwise_distances(column([0, 1]), column([3, 4]), "gower")
    assert distances.tolist() == [[0.75, 1], [0.5, 0.75]]


def test_gower_keeps_its_ranges_beside_an_outlying_query():
    model = NearestNeighbors(n_neighbors=3, metric="gower").fit(column([1, 3, 5]))
    distances, rows = model.kneighbors(column([2, 101]))
    assert distances.tolist() == [[0.25, 0.25, 0.75], [24, 24.5, 25]]
    assert rows[1].tolist() == [2, 1, 0]


@pytest.mark.parametrize(
    ("values", "first_row"),
    [
        ([1, 2, 5], [0, 0.25, 1]),
        (["a", "b", "a"], [0, 1, 0]),
        (pd.Categorical([1, 2, 5]), [0, 1, 1]),
    ],
)
def test_gower_on_integers_strings_and_categoricals(values, first_row):
    assert pairwise_distances(pd.DataFrame({"a": values}), metric="gower")[0].tolist() == first_row


def test_pairwise_gower_skips_a_gap():
    assert pairwise_distances([[0, 0]], [[1, np.nan]], "gower", ranges=[1, 1]).tolist() == [[1]]


@pytest.mark.parametrize(("missing", "accuracy"), [("typical", 0.985), ("skip", 0.939)])
def test_nearly_empty_penguins_are_not_everyones_neighbours(examples, missing, accuracy):
    X = pd.read_csv(examples / "penguins.csv")
    y = X.pop("species")
    params = None if missing == "typical" else {"missing": missing}
    model = KNeighborsClassifier(weights="distance", metric="gower", metric_params=params)
    assert model.fit(X, y).score(None, y) == pytest.approx(accuracy, abs=0.004)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_a_row_with_no_column_in_common_has_no_vote(weights):
    model = KNeighborsRegressor(2, weights=weights, metric="nan_euclidean")
    assert model.fit([[np.nan, 1], [1, 1]], [1000, 10]).predict([[0, np.nan]]) == [10]


@pytest.mark.parametrize("container", [np.asarray, lambda rows: pd.DataFrame(rows, copy=False)])
def test_the_training_rows_and_targets_are_copied(container):
    rows, y = column(np.arange(100)), np.arange(100.0)
    model = KNeighborsRegressor(1).fit(container(rows), y)
    rows[:], y[:] = rows[::-1].copy(), -1
    assert model.kneighbors([[0]], return_distance=False) == [[0]]
    assert model.predict([[7]]) == [7]


def test_a_header_with_two_spaces_is_found_with_one():
    table = pd.DataFrame({"Call  Failure": [0, 8], "Age": [30, 20]})
    model = NearestNeighbors(metric="gower", metric_params={"weights": {"Call Failure": 3}})
    query = pd.DataFrame({"Age": [30], "Call Failure": [8]})
    assert model.fit(table).kneighbors(query, 2)[0].tolist() == [[0.25, 0.75]]
