"""Frames, text and sparse matrices as input, and what is refused."""

from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from nearkin import (
    InputError,
    KNeighborsClassifier,
    KNeighborsRegressor,
    NearestNeighbors,
    pairwise_distances,
)

import naive

PEOPLE = {"age": [20.0, 30, 60, None], "town": ["a", "b", "a", "c"], "paid": [True, False] * 2}
every_frame = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])


def distances_in_row_order(model, query):
    return model.kneighbors_graph(query, model.n_samples_fit_, "distance").toarray()[0]


@every_frame
def test_gower_by_column_name_with_an_unseen_category(frame):
    params = {"columns": {"age": "squared"}, "weights": {"town": 2}}
    model = NearestNeighbors(metric="gower", metric_params=params).fit(frame(PEOPLE))
    query = frame({"paid": [True], "note": ["unused"], "town": ["z"], "age": [40]})
    typical = 2 * np.var([0, 0.25, 1])
    expected = np.array([0.25 + 2, 0.0625 + 3, 0.25 + 2, typical + 3]) / 4
    assert_allclose(distances_in_row_order(model, query), expected)
    assert model.feature_names_in_.tolist() == ["age", "town", "paid"]


def test_gower_on_ranks_dates_and_numbered_categories():
    table = pd.DataFrame(
        {
            "size": pd.Categorical(["S", "L", "M"], ["S", "M", "L"], ordered=True),
            "day": pd.to_datetime(["2020-01-01", "2020-01-05", "2020-01-02"]),
            "zone": [1, 2, 9],
        }
    )
    distances = pairwise_distances(table, metric="gower", columns={"zone": "mismatch"})
    assert_allclose(distances[0] * 3, [0, 3, 0.5 + 0.25 + 1])


def test_dates_in_a_list_of_rows():
    rows = [[date(2020, 1, day), 0] for day in (1, 2, 5)]
    assert pairwise_distances(rows, metric="gower")[0].tolist() == [0, 0.125, 0.5]


def test_an_unseen_ordered_level_differs_under_hamming():
    table = pd.DataFrame({"size": pd.Categorical(["S", "L"], ["S", "L"], ordered=True)})
    model = NearestNeighbors(metric="hamming").fit(table)
    assert distances_in_row_order(model, pd.DataFrame({"size": ["XL"]})).tolist() == [1, 1]


@pytest.mark.parametrize("empty", [[np.nan] * 3, [None] * 3])
@pytest.mark.parametrize("later", ["C85", 7.5, date(2020, 1, 1)])
def test_a_column_that_was_empty_at_fit_may_hold_anything(empty, later):
    model = KNeighborsRegressor(1, metric="gower")
    model.fit(pd.DataFrame({"x": [0.0, 1, 2], "cabin": empty}), [5, 6, 7])
    assert model.predict(pd.DataFrame({"x": [1.9], "cabin": [later]})) == [7]


def test_text_of_string_dtype():
    X = np.array([["a", "x"], ["b", "x"]], np.dtypes.StringDType())
    assert pairwise_distances(X, metric="gower").tolist() == [[0, 0.5], [0.5, 0]]


def test_columns_named_by_integers_match_by_name():
    X = pd.DataFrame({2019: [0.0, 1], 2020: [1.0, 0]})
    assert KNeighborsRegressor(1).fit(X, [1, 2]).predict(X[[2020, 2019]]).tolist() == [1, 2]


def test_columns_of_an_array_are_named_by_position():
    distances = pairwise_distances([[0, 0], [2, 7]], metric="gower", weights={1: 0})
    assert distances[0].tolist() == [0, 1]


@every_frame
def test_numeric_frames_match_by_name_and_arrays_by_position(frame):
    columns = {"a": [0, 1, 5], "b": [10.0, 0, 3], "c": [True, False, True]}
    model = KNeighborsRegressor(1).fit(frame(columns), [1, 2, 3])
    assert model.predict(frame(dict(reversed(columns.items())))).tolist() == [1, 2, 3]
    assert model.predict([[1, 0, 0]]) == [2]


def test_a_numbered_categorical_is_its_numbers_under_a_numeric_metric():
    table = pd.DataFrame({"a": pd.Categorical([0, 10, 11])})
    assert pairwise_distances(table)[0].tolist() == [0, 10, 11]


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame])
def test_narrow_dtypes_are_kept(dtype, container):
    model = NearestNeighbors().fit(container(np.eye(6, dtype=dtype)))
    assert model.model_.index.rows.dtype == dtype
    assert model.model_.training.rows is model.model_.index.rows


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "jaccard", "manhattan"])
def test_sparse_rows_stay_sparse(metric):
    rng = np.random.default_rng(0)
    X = rng.random((80, 30)) * (rng.random((80, 30)) < 0.2)
    y, rows = rng.random(80), sparse.coo_matrix(X)
    model = KNeighborsRegressor(metric=metric).fit(rows, y)
    assert sparse.issparse(model.model_.index.rows)
    matrix = naive.distances(X, X, metric)
    for queries in (rows, X):
        assert_allclose(model.predict(queries), naive.shares(matrix, 5) @ y)
    assert_allclose(pairwise_distances(rows, X[:7], metric), matrix[:, :7], atol=1e-14)


def test_a_masked_cell_is_a_gap():
    X = np.ma.masked_equal([[0, -1], [3, 4]], -1)
    assert_allclose(pairwise_distances(X, metric="nan_euclidean")[0], [0, 3 * np.sqrt(2)])


def test_pairwise_variances_come_from_both_tables():
    X, Y = np.random.default_rng(0).random((2, 9, 3))
    for metric in ("seuclidean", "mahalanobis"):
        assert_allclose(pairwise_distances(X, Y, metric), cdist(X, Y, metric))


def test_no_queries_get_no_answers():
    model = KNeighborsClassifier(1).fit([[0], [1]], ["a", "b"])
    assert model.predict(np.empty((0, 1))).shape == (0,)
    assert model.predict_proba(np.empty((0, 1))).shape == (0, 2)
    assert model.kneighbors_graph(np.empty((0, 1))).shape == (0, 2)


@pytest.mark.parametrize(
    "X", [pd.DataFrame(PEOPLE), [[1, "a"], [2, "b"]], np.array([["a"], ["b"]])]
)
def test_text_under_a_numeric_metric_points_to_gower_and_auto(X):
    with pytest.raises(InputError, match=r'text in .(town|x1|x0).*metric="gower".*AutoClassifier'):
        NearestNeighbors().fit(X)


@pytest.mark.parametrize(("value", "word"), [(np.inf, "infinity"), (np.nan, "missing")])
def test_a_bad_cell_is_named_by_row_and_column(value, word):
    good = pd.DataFrame({"a": [0.0, 1, 2], "b": [0.0, 1, 2]})
    bad, message = good.assign(b=[0, 1, value]), rf"Row 2, column .b. .*{word}"
    model = KNeighborsRegressor(1)
    with pytest.raises(InputError, match=message):
        model.fit(bad, [1, 2, 3], sample_weight=[0, 1, 1])
    model.fit(good, [1, 2, 3])
    for call in (model.predict, model.kneighbors, lambda X: model.partial_fit(X, [1, 2, 3])):
        with pytest.raises(InputError, match=message):
            call(bad)
    with pytest.raises(InputError, match=f"In Y: {message}"):
        pairwise_distances(good, bad)
    assert_array_equal(model.predict(good), [1, 2, 3])


@pytest.mark.parametrize(
    ("X", "message"),
    [("birds.csv", "read_table"), ([1, 2], "Reshape"), ([[1, 2], [3]], "rows of one length")],
)
def test_what_is_not_a_table_is_refused(X, message):
    with pytest.raises(InputError, match=message):
        NearestNeighbors().fit(X)


def test_an_absent_column_is_named():
    model = NearestNeighbors(n_neighbors=1, metric="gower").fit(pd.DataFrame(PEOPLE))
    with pytest.raises(InputError, match=r"no column .town"):
        model.kneighbors(pd.DataFrame(PEOPLE).drop(columns="town"))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"weights": {"twon": 2}}, "no column .twon"),
        ({"columns": {"town": "absolute"}}, "no order"),
        ({"columns": {"age": "cubed"}}, "absolute, squared, mismatch"),
        ({"columns": ["absolute"]}, "each of the 3 columns"),
    ],
)
def test_bad_gower_parameters(params, message):
    with pytest.raises(InputError, match=message):
        NearestNeighbors(metric="gower", metric_params=params).fit(pd.DataFrame(PEOPLE))
