"""Weights, targets, settings and explanations of the classifiers and regressors."""

import doctest
import importlib

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context, get_config
from sklearn.base import clone

from nearkin import (
    InputError,
    KNeighborsClassifier,
    KNeighborsRegressor,
    KNeighborsTransformer,
    NearestNeighbors,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
    load,
    pairwise_distances,
    save,
)

import naive

X = np.arange(6.0)[:, None]
LABELS = np.array(list("aaaabb"))


@pytest.mark.filterwarnings("ignore:Some queries have no neighbour")
@pytest.mark.parametrize(
    "module",
    ["classifiers", "imputer", "outliers", "pairwise", "regressors", "unsupervised"],
)
def test_docstring_examples(module):
    results = doctest.testmod(importlib.import_module(f"nearkin.estimators.{module}"))
    assert results.attempted
    assert not results.failed


@pytest.mark.parametrize(
    ("class_weight", "sample_weight", "share_of_b"),
    [
        (None, None, 1 / 3),
        ("balanced", None, 1 / 2),
        ({"b": 6}, None, 3 / 4),
        ({"b": 6}, [3, 3, 3, 3, 1, 1], 1 / 2),
        ("balanced", [9, 1, 1, 1, 1, 2], 1 / 2),
    ],
)
def test_class_and_sample_weights_multiply(class_weight, sample_weight, share_of_b):
    model = KNeighborsClassifier(6, class_weight=class_weight).fit(X, LABELS, sample_weight)
    assert_allclose(model.predict_proba([[0]]), [[1 - share_of_b, share_of_b]])
    assert model.predict([[0]]) == ["b" if share_of_b > 0.5 else "a"]


def test_rows_of_weight_zero_are_left_out_and_the_rest_keep_their_numbers():
    weights = [0, 1, 0, 1, 1, 0]
    model = KNeighborsRegressor(1, metric="gower").fit(X, X[:, 0], weights)
    assert model.effective_metric_params_["ranges"] == [3]
    assert model.kneighbors([[0]], 3, return_distance=False).tolist() == [[1, 3, 4]]
    assert model.predict(None).tolist() == [1, 3, 2, 4, 3, 4]
    assert model.kneighbors_graph().shape == (6, 6)
    by_radius = RadiusNeighborsRegressor(2).fit(X, X[:, 0], weights)
    assert by_radius.radius_neighbors([[5]], return_distance=False)[0].tolist() == [3, 4]


@pytest.mark.parametrize("as_graph", [False, True])
def test_weights_of_zero_with_precomputed_distances(as_graph):
    graph = KNeighborsTransformer(n_neighbors=5).fit_transform(X)
    distances = graph if as_graph else pairwise_distances(X)
    model = KNeighborsRegressor(1, metric="precomputed").fit(distances, X[:, 0], [0, 1, 0, 1, 1, 0])
    assert model.predict(distances).tolist() == [1, 1, 2, 3, 4, 4]
    assert model.predict(None).tolist() == [1, 3, 2, 4, 3, 4]


def test_a_query_that_gaps_leave_alone_gets_the_prior():
    model = KNeighborsClassifier(metric="gower").fit(X, LABELS)
    assert_allclose(model.predict_proba([[np.nan]]), [[2 / 3, 1 / 3]])


def test_settings_of_the_vote_and_threads_take_effect_without_a_new_fit():
    model = KNeighborsRegressor(1).fit(X, X[:, 0])
    assert model.set_params(n_neighbors=2, weights="distance").predict([[0.25]]) == [0.25]
    assert model.set_params(n_jobs=3).predict([[0.25]]) == [0.25]
    assert model.model_.index.n_jobs == 3


@pytest.mark.parametrize("change", [{"class_weight": {"b": 9}}, {"metric": "cosine"}])
def test_a_setting_changed_after_fit_waits_for_the_next_fit(change, tmp_path):
    model = KNeighborsClassifier(3).fit(X + 1, LABELS)
    expected = model.predict_proba(X + 1)
    assert_array_equal(
        model.set_params(**change).set_params(n_jobs=1).predict_proba(X + 1), expected
    )
    save(model, tmp_path / "model.kin")
    assert_array_equal(load(tmp_path / "model.kin").predict_proba(X + 1), expected)
    whole = clone(model).fit(np.r_[X + 1, [[9]]], [*LABELS, "b"]).predict_proba(X + 1)
    assert_array_equal(model.partial_fit([[9]], ["b"]).predict_proba(X + 1), whole)


@pytest.mark.parametrize(
    "y",
    [
        pd.cut(pd.Series([0, 1, 2, 3, 8, 9]), 2),
        pd.Series([True] * 4 + [False] * 2, dtype=object),
        np.array([1, 1, 1, 1, 2, 2], "M8[D]"),
        LABELS.astype(np.dtypes.StringDType()),
        sparse.csr_array(np.c_[LABELS == "a", LABELS == "b"] * 1),
    ],
)
def test_score_takes_the_labels_that_fit_takes(y):
    model = KNeighborsClassifier(1).fit(X, y)
    assert model.score(X, y, sample_weight=2) == 1
    assert model.score(X[::-1], y, [1, 1, 3, 3, 1, 1]) == 0.6


def test_score_takes_the_values_that_fit_takes_and_names_the_rest():
    y = ["1.5", "2", "0", "4", "5", "6"]
    assert KNeighborsRegressor(1).fit(X, y).score(X, y, 2) == 1
    model = KNeighborsClassifier(1).fit(X, LABELS)
    for labels, message in [([None, *"aaabb"], "missing .* row 0"), ([1] * 6, "Use text for all")]:
        with pytest.raises(InputError, match=message):
            model.score(X, labels)


@pytest.mark.parametrize("options", [{}, {"na_object": None}])
def test_labels_of_string_dtype_are_saved(options, tmp_path):
    model = KNeighborsClassifier(1).fit(X, LABELS.astype(np.dtypes.StringDType(**options)))
    save(model, tmp_path / "model.kin")
    assert_array_equal(load(tmp_path / "model.kin").predict(X), LABELS)


def test_an_outlier_label_may_be_longer_than_the_classes():
    model = RadiusNeighborsClassifier(outlier_label="unknown").fit(X, LABELS)
    with pytest.warns(UserWarning, match="not one of the classes"):
        labels = model.predict([[0], [50]]), [a.prediction for a in model.explain([[0], [50]])]
    assert_array_equal(labels, [["a", "unknown"]] * 2)


def test_a_radius_for_each_query():
    rows = NearestNeighbors().fit(X).radius_neighbors([[0], [0]], [0.5, 2], return_distance=False)
    assert [found.tolist() for found in rows] == [[0], [0, 1, 2]]


@pytest.mark.skipif("sparse_interface" not in get_config(), reason="an older scikit-learn")
@pytest.mark.parametrize(
    ("interface", "kind"), [("spmatrix", sparse.csr_matrix), ("sparray", sparse.csr_array)]
)
def test_graphs_follow_scikit_learns_sparse_interface(interface, kind):
    with config_context(sparse_interface=interface):
        graph = NearestNeighbors().fit(X).kneighbors_graph()
    assert type(graph) is kind
    assert graph.indices.dtype == np.int32


def test_an_approximate_search_reports_its_recall_straight_after_fit():
    rows = np.random.default_rng(0).normal(size=(6500, 16))
    model = NearestNeighbors(algorithm="approximate", recall=0.8).fit(rows[500:])
    assert 0.8 <= model.recall_ < 0.9
    assert model.engine_ == "approximate"
    exact = NearestNeighbors().fit(rows[500:]).kneighbors(rows[:500])[0]
    found = model.kneighbors(rows[:500])[0] <= exact[:, -1:]
    assert found.mean() == pytest.approx(model.recall_, abs=0.03)


def test_the_engine_and_its_reason_can_be_read():
    model = NearestNeighbors(algorithm="kd_tree").fit(np.random.default_rng(0).random((99, 2)))
    assert "tree" in model.engine_
    assert "asked for" in model.engine_reason_
    assert model.effective_metric_ == "euclidean"
    assert model.recall_ is None


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({"n_neighbors": 0}, {}, "n_neighbors must be a whole number"),
        ({"n_neighbors": 2.5}, {}, "n_neighbors must be a whole number"),
        ({"n_neighbors": 7}, {}, "n_neighbors is 7, but the number of training rows is 6"),
        ({"weights": "inverse"}, {}, "weights must be one of"),
        ({"metric": "euclid"}, {}, "Unknown metric"),
        ({"algorithm": "fast"}, {}, "algorithm must be one of"),
        ({"metric_params": [1]}, {}, "metric_params must be a dict"),
        ({"class_weight": {"B": 2}}, {}, r"class_weight names \['B'\]"),
        ({"class_weight": {"a": -1}}, {}, "not negative"),
        ({"class_weight": "even"}, {}, "class_weight must be"),
        ({}, {"sample_weight": [1, 1, -1, 1, 1, 1]}, "in row 2"),
        ({}, {"sample_weight": [0, 0, 1, 1, 1, 1]}, "of weight above zero is 4"),
        ({}, {"y": [*"aaa", None, *"bb"]}, "missing .* row 3"),
        ({}, {"y": [*"aaaa", np.nan, "b"]}, "missing .* row 4"),
        ({}, {"y": np.array([*"aaaa", 1, 1], object)}, "mixes labels"),
        ({}, {"y": [0, 1]}, "X has 6 rows"),
    ],
)
def test_mistakes_are_named(settings, arguments, message):
    with pytest.raises(InputError, match=message):
        KNeighborsClassifier(**settings).fit(X, **{"y": LABELS, **arguments}).predict(X)


def test_a_regressor_points_labels_to_a_classifier():
    with pytest.raises(InputError, match="use a classifier"):
        KNeighborsRegressor().fit(X, LABELS)


def plain_shares(model, distances, weights):
    """Each row's share of one query's vote, by the formulas in docs/metrics.md."""
    if hasattr(model, "radius"):
        reach, places = model.radius, distances <= model.radius
    else:
        reach, places = np.sort(distances)[4], naive.places(distances[None], 5)[0]
    count = places.sum()
    closeness = {
        "uniform": 1,
        "distance": 1 / distances,
        "gaussian": np.exp(-2 * (distances / reach) ** 2),
        "triangular": 1 - distances / reach * count / (count + 1),
    }
    votes = places * closeness[model.weights] * weights
    return votes / votes.sum()


@pytest.mark.parametrize(
    "model",
    [
        KNeighborsClassifier(class_weight={2007: 3, 2008: 1, 2009: 1}),
        KNeighborsRegressor(weights="gaussian"),
        RadiusNeighborsClassifier(0.3, weights="triangular"),
        RadiusNeighborsRegressor(0.3, weights="distance"),
    ],
)
def test_explanations_are_those_of_a_numpy_vote(examples, model):
    table = pd.read_csv(examples / "penguins.csv").dropna(ignore_index=True)
    y, weights = table.pop("year").to_numpy(), np.arange(len(table)) % 3
    model.set_params(metric="gower").fit(table, pd.Series(y, name="year"), weights)
    queries = table.iloc[::39, ::-1]  # of weight zero, so that none is its own neighbour
    explanation = model.explain(queries, limit=3)
    assert explanation.target_name == "year"
    assert_array_equal([answer.prediction for answer in explanation], model.predict(queries))

    levels = ["species", "island", "sex"]
    rows = table.assign(**{name: pd.factorize(table[name])[0] for name in levels}).to_numpy()
    kinds, kept = ["mismatch" if name in levels else "absolute" for name in table], weights > 0
    targets = y[:, None] == model.classes_ if hasattr(model, "classes_") else y
    if getattr(model, "class_weight", None):
        weights = weights * np.where(y == 2007, 3, 1)
    matrix = naive.distances(rows[queries.index], rows[kept], "gower", columns=kinds)
    for answer, distances in zip(explanation, matrix, strict=True):
        shares = np.zeros(len(table))
        shares[kept] = plain_shares(model, distances, weights[kept])
        assert_allclose(answer.estimate, shares @ targets)
        for neighbor in answer.neighbors:
            assert_allclose(neighbor.contribution, shares[neighbor.row] * targets[neighbor.row])
            assert neighbor.target == y[neighbor.row]
            assert neighbor.values["island"] == table["island"][neighbor.row]
            shares[neighbor.row] = 0
        assert answer.remainder_rows == np.count_nonzero(shares) > 0
        assert_allclose(answer.remainder, shares @ targets)
        assert not np.any(answer.correction)


@pytest.mark.parametrize("form", ["dense", "sparse", "precomputed"])
def test_explaining_one_output_of_the_training_rows(form):
    rows = np.column_stack([X**2, np.zeros(6)])
    rows = {
        "dense": rows,
        "sparse": sparse.csr_array(rows),
        "precomputed": pairwise_distances(rows),
    }
    model = KNeighborsRegressor(1, metric="precomputed" if form == "precomputed" else "l1")
    explanation = model.fit(rows[form], np.hstack([X, -X])).explain(None, output=1)
    assert [answer.neighbors[0].row for answer in explanation] == [1, 0, 1, 2, 3, 4]
    assert [answer.prediction for answer in explanation] == [-1, 0, -1, -2, -3, -4]
    assert "Row" in str(explanation) or "row" in str(explanation)
