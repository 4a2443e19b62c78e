import warnings

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from nearkin import InputError
from nearkin.core.errors import NearkinWarning
from nearkin.search import CellError, Index, distance_matrix, fit_metric
from nearkin.search.metric import SCIPY_METRICS

import naive
from search_cases import check_search

TABLE = np.random.default_rng(0).integers(4, size=(130, 12)).astype(float)
X, Q = TABLE[:100], TABLE[100:]


def city_blocks(a, b):
    return np.abs(a - b).sum()


@pytest.mark.parametrize("function", [city_blocks, numba.njit(city_blocks)])
def test_a_function_of_two_rows(function):
    found = Index(X, fit_metric(function, X)).nearest(Q, 5)
    assert_array_equal(found, naive.nearest(naive.distances(Q, X, "manhattan"), 5))


@pytest.mark.parametrize("name", SCIPY_METRICS)
def test_the_rarer_metrics_are_scipys(name):
    rows, queries = (X > 1) * 1.0, (Q > 1) * 1.0
    distances = Index(rows, fit_metric(name, rows)).nearest(queries, 5)[0]
    assert_allclose(distances, np.sort(cdist(queries, rows, name))[:, :5])


def test_precomputed_distances_dense_or_sparse():
    square, given = naive.distances(X, X), naive.distances(Q, X)
    index, expected = Index(square, fit_metric("precomputed", square)), naive.nearest(given, 3)
    assert_array_equal(index.nearest(given, 3), expected)
    graph = sparse.csr_array(given * (naive.places(given, 6) > 0))
    assert_array_equal(index.nearest(graph, 3), expected)
    with pytest.raises(InputError, match="rows to pick from"):
        index.nearest(graph, 50)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("value", "problem"), [(np.inf, "infinity"), (np.nan, "missing")])
def test_an_unusable_cell_is_named(convert, value, problem):
    rows = X.copy()
    rows[17, 4] = value
    with pytest.raises(CellError, match=f"Row 17, column 4 .*{problem}"):
        Index(convert(rows), fit_metric("euclidean", X))


@pytest.mark.parametrize(
    ("name", "params", "problem"),
    [
        ("nearness", {}, "Unknown metric"),
        ("minkowski", {"p": 0}, "above 0"),
        ("euclidean", {"w": [1, 2]}, "each of 12 columns"),
        ("euclidean", {"w": -np.ones(12)}, "at least 0"),
        ("cosine", {"V": 1}, "no parameter 'V'"),
        ("haversine", {}, "2 columns"),
        ("gower", {"missing": "zero"}, "'typical' or 'skip'"),
        ("mahalanobis", {"VI": -np.eye(12)}, "semi-definite"),
    ],
)
def test_bad_parameters_are_named(name, params, problem):
    with pytest.raises(InputError, match=problem):
        Index(X, fit_metric(name, X, **params))


@pytest.mark.parametrize("places", [[[51.5, -0.1], [48.9, 2.4]], [[-3.1, 0.5], [0.2, 0.1]]])
def test_latitudes_beyond_the_pole_get_a_warning(places):
    with pytest.warns(NearkinWarning, match="radians"):
        fit_metric("haversine", places)
    with warnings.catch_warnings(action="error"):
        fit_metric("haversine", np.float32([[np.pi / 2, 3], *np.radians(places)]))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("code", "kind"), [(-1.797e308, "absolute"), (1.797e308, "squared"), (-3.4e38, "absolute")]
)
def test_gower_with_a_huge_code_for_no_data(engine, code, kind):
    table = np.random.default_rng(0).normal(size=(420, 12))
    table[:, :9][np.random.default_rng(1).random((420, 9)) < 0.03] = code
    check_search(table[:400], table[400:], "gower", {"columns": [kind] * 12}, 1)


def test_a_range_beyond_all_floats_is_named():
    with pytest.raises(InputError, match="column 1 lie too far apart"):
        fit_metric("gower", [[0, -1.797e308], [1, 1.797e308]])


def test_a_matrix_past_the_limit_is_refused():
    rows = np.zeros((50_000, 1))
    with pytest.raises(InputError, match="past the limit"):
        distance_matrix(rows, rows, fit_metric("euclidean", rows))
