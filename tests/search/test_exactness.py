import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from nearkin.search import Index, LeaveOut, distance_matrix, fit_metric
from nearkin.search.engines import batches

import naive
from search_cases import METRICS, SHAPES, case, check_search, joined, tolerance

seeds = st.integers(0, 2**31)


@pytest.mark.parametrize("metric", METRICS)
@given(seed=seeds)
def test_every_engine_matches_the_reference(engine, metric, seed):
    X, Q, params = case(metric, seed)
    check_search(X, Q, metric, params, seed)


@pytest.mark.parametrize("engine", ["int16 tree"], indirect=True)
@pytest.mark.parametrize("metric", ["manhattan", "hamming", "gower"])
@given(seed=seeds)
def test_the_flat_tree_matches_the_reference(engine, metric, seed):
    X, Q, params = case(metric, seed)
    check_search(X, Q, metric, params, seed)


@pytest.mark.parametrize("engine", ["int8 tree"], indirect=True)
@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "seuclidean", "cosine"])
@given(seed=seeds)
def test_the_tiled_tree_matches_the_reference(engine, metric, seed):
    X, Q, params = case(metric, seed)
    check_search(X, Q, metric, params, seed)


@pytest.mark.parametrize("engine", ["tree", "int8 tree"], indirect=True)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("width", [2, 7, 10])
def test_trees_that_rule_most_leaves_out(engine, shape, width):
    table = SHAPES[shape](np.random.default_rng(width), (6300, width))
    table = table * 0.6 ** np.arange(width) if table.dtype.kind == "f" else table
    check_search(table[:6000], table[5990:], "euclidean", {}, width)


@pytest.mark.parametrize("engine", ["int16", "int16 tree"], indirect=True)
@given(seed=seeds)
def test_sums_of_very_unequal_weights_with_gaps_on_either_side(engine, seed):
    rng = np.random.default_rng(seed)
    width = int(rng.choice([2, 9, 40]))
    table = SHAPES[rng.choice(["normal", "grid", "heavy"])](rng, (3012, width)) / 1.0
    mismatch = rng.random(width) < 0.3
    levels = rng.geometric(0.3, (3012, mismatch.sum()))
    table[:, mismatch] = levels * rng.choice([1, 0.01, 1e6])
    for part in (table[:3000], table[3000:]):
        part[rng.random(part.shape) < rng.choice([0, 0.1])] = np.nan
    params = {
        "columns": np.where(mismatch, "mismatch", "absolute"),
        "weights": rng.choice([0.5, 0.9]) ** rng.permutation(width),
        "missing": str(rng.choice(["typical", "skip"])),
    }
    index = check_search(table[:3000], table[2998:], "gower", params, seed)
    assert index.choice.engine.startswith(engine if index.device == "cpu" else "GPU")


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "jaccard"])
@given(seed=seeds)
def test_sparse_rows_match_the_reference(metric, seed):
    X, Q, params = case(metric, seed)
    kept = np.random.default_rng(seed).random(X.shape) < 0.4
    index = check_search(X * kept, Q * kept[0], metric, params, seed, sparse.csr_array)
    assert sparse.issparse(index.rows)


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
@given(seed=seeds)
def test_sparse_search_skips_common_columns_and_loses_no_row(metric, seed):
    rng = np.random.default_rng(seed)
    columns = rng.zipf(rng.choice([1.1, 1.5]), (1510, rng.choice([2, 25]))) % 90
    table = np.zeros((1510, 90))
    np.put_along_axis(table, columns, rng.choice([1, rng.choice([1, -1])], columns.shape), axis=1)
    table *= np.log(1511 / (1 + (table != 0).sum(axis=0))) ** rng.integers(2)
    table *= rng.choice([1e-12, 1, 1e12]) * rng.lognormal(0, rng.choice([0, 0.1, 2]), (1510, 1))
    table[-6:] = table[:6] * (rng.random((6, 90)) < 0.8)  # near duplicates
    table[rng.integers(1510, size=30)] = 0
    check_search(table[:1500], table[1499::2], metric, {}, seed, sparse.csr_array)


@given(seed=seeds)
def test_metrics_that_transform_the_rows(engine, seed):
    rng = np.random.default_rng(seed)
    places = rng.uniform(-1, 1, (320, 2)) * [1.57, 3.14] * rng.choice([1, 1e-3])
    check_search(places[:300], places[295:], "haversine", {}, seed)
    turn = np.linalg.qr(rng.normal(size=(5, 5)))[0]  # nearly singular rows would lose digits
    rows = rng.normal(size=(320, 5)) * [0.03, 0.3, 1, 2, 3] @ turn + 1e6
    check_search(rows[:300], rows[295:], "mahalanobis", {}, seed)


@pytest.mark.parametrize("metric", METRICS)
@given(seed=seeds)
def test_the_matrix_and_its_column_shares(metric, seed):
    X, Q, params = case(metric, seed)
    fitted = fit_metric(metric, X[:70], **params)
    truth = naive.distances(Q, X[:70], fitted.name, **fitted.params)
    assert_allclose(distance_matrix(Q, X[:70], fitted), truth, rtol=tolerance(metric))
    shares = Index(X[:70], fitted).column_shares(Q, np.zeros((len(Q), 1), int))
    if metric != "correlation":
        finite = np.isfinite(truth[:, 0]) & ((metric != "cosine") | Q.any(axis=1))
        assert_allclose(shares.sum(axis=2)[finite, 0], truth[finite, 0], rtol=tolerance(metric))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("width", [3, 24])
def test_the_chosen_engine_on_thousands_of_rows_and_any_threads(shape, width):
    table = SHAPES[shape](np.random.default_rng(0), (5600, width))
    X, Q = table[:5000], table[4900:]
    check_search(X, Q[::20], "euclidean", {}, 3)
    metric = fit_metric("euclidean", X)
    together = Index(X, metric, n_jobs=3).nearest(Q, 6)
    brute = Index(X, metric, "brute", n_jobs=1)
    assert_array_equal(together, brute.nearest(Q, 6))
    assert_array_equal(np.array(together)[:, 150:151], brute.nearest(Q[150:151], 6))


@pytest.mark.parametrize("shape", ["normal", "heavy", "binary", "bytes"])
@pytest.mark.parametrize(("count", "width"), [(20_000, 5), (1500, 400)])
def test_every_engine_on_long_and_on_wide_tables(engine, shape, count, width):
    table = SHAPES[shape](np.random.default_rng(1), (count + 9, width))
    for seed in range(3):
        check_search(table[:count], table[count - 4 :], "euclidean", {}, seed)


@pytest.mark.parametrize("width", [1, 2, 56, 113, 3000])
def test_opposite_corners_overflow_no_total(engine, width):
    rng = np.random.default_rng(width)
    corners = rng.choice([-1.0, 1.0], (120, 1)) * rng.choice([1, 1, 1, 1e3], (120, 1))
    table = corners + rng.normal(size=(120, width)) / 100
    for seed in range(4):
        check_search(table[:110], table[106:], "euclidean", {}, seed)


@given(seed=seeds)
def test_duplicates_are_listed_by_row_number_among_their_ties(seed):
    rng = np.random.default_rng(seed)
    X = np.vstack([rng.integers(2, size=(500, 2)), rng.integers(-4, 5, size=(60, 2))]) / 1.0
    X, Q, k = rng.permutation(X), rng.integers(-4, 5, size=(20, 2)) / 2, int(rng.integers(1, 400))
    index = Index(X, fit_metric("euclidean", X))
    assert index.bundles.n_sets
    assert_array_equal(index.nearest(Q, k), naive.nearest(naive.distances(Q, X), k))
    groups = np.arange(560) // rng.choice([1, 7, 150])
    own = rng.choice(groups, 20)
    truth = np.where(own[:, None] == groups, np.inf, naive.distances(Q, X))
    assert_array_equal(index.nearest(Q, k, LeaveOut(groups, own)), naive.nearest(truth, k))


def test_ties_past_the_room_held_come_in_bounded_batches(engine, monkeypatch):
    monkeypatch.setattr(batches, "ENTRIES_AT_ONCE", 1000)
    X = np.eye(200)
    Q = np.vstack([np.zeros((20, 200)), X[:20], X[:20] + X[20:40]])[np.arange(60) * 7 % 60]
    found = list(Index(X, fit_metric("euclidean", X)).neighborhoods(Q, 2))
    assert max(len(batch.ids) for batch in found) <= 1200
    assert_array_equal(~np.isnan(joined(found, 200)), naive.places(naive.distances(Q, X), 2) > 0)


def test_identical_rows_are_one_entry_and_sum_without_the_row_left_out():
    X, y = np.ones((100_000, 3)), np.arange(100_000.0)
    index = Index(X, fit_metric("euclidean", X))
    (found,) = index.neighborhoods(X[:5] + 1, 5)
    assert found.sizes.tolist() == [100_000] * 5
    assert_array_equal(found.bundles.totals(y)[found.ids] / found.sizes, 49999.5)
    totals = [
        batch.bundles.totals(y)[batch.ids]
        for batch in index.neighborhoods(X, 5, LeaveOut(*[np.arange(len(X))] * 2))
    ]
    assert_array_equal(np.concatenate(totals), y.sum() - y)
    rows = index.nearest(X, 2, LeaveOut(*[np.arange(len(X))] * 2))[1]
    assert rows[:4].tolist() == [[1, 2], [0, 2], [0, 1], [0, 1]]


@given(seed=seeds)
def test_gower_fits_ranges_and_typical_distances(seed):
    X, _, params = case("gower", seed)
    fitted = fit_metric("gower", X, columns=params["columns"]).params
    expected, sized = (
        naive.gower_scales(X, params["columns"]),
        np.array(params["columns"]) != "mismatch",
    )
    assert_allclose(fitted["ranges"][sized], expected["ranges"][sized])
    assert_allclose(fitted["typical"], expected["typical"], atol=1e-12)


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
@given(seed=seeds)
def test_dense_columns_beside_sparse_ones_go_through_a_product(metric, seed):
    rng = np.random.default_rng(seed)
    dense = SHAPES[rng.choice(["normal", "float32", "heavy", "grid"])](rng, (910, 12))
    rare = rng.normal(size=(910, 60)) * (rng.random((910, 60)) < 0.05)
    table = np.hstack([dense, dense[:, :3], rare * np.abs(dense).mean(axis=1, keepdims=True)])
    table[900:, 12:15] = table[900:, 3:6]  # columns that are equal in the rows need not be here
    index = check_search(table[:900], table[895:], metric, {}, seed, sparse.csr_array)
    common = index._choosers[0]._common
    assert (common.columns.tolist(), len(common.lines)) == (list(range(15)), 12)
