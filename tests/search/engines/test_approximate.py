import pickle
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nearkin import InputError
from nearkin.search import Index, LeaveOut, fit_metric

import naive


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    return rng.normal(size=(13_000, 31)) + rng.normal(size=(30, 31))[rng.integers(30, size=13_000)]


@pytest.mark.parametrize(("name", "recall"), [("euclidean", 0.95), ("cosine", 0.8)])
def test_recall_on_unseen_queries_is_the_one_asked_for(table, name, recall):
    X, Q = table[:11_000], table[11_000:]
    metric = fit_metric(name, X)
    index = Index(X, metric, "approximate", recall=recall)
    distances, rows = index.nearest(Q, 10)
    exact = Index(X, metric).nearest(Q, 10)[1]
    assert (rows[:, :, None] == exact[:, None]).any(axis=2).mean() == pytest.approx(
        recall, abs=0.012
    )
    assert index.measured_recall == pytest.approx(recall, abs=0.01)
    assert index.choice.engine == "approximate"
    assert_allclose(distances[0], naive.distances(Q[:1], X[rows[0]], name)[0], rtol=1e-12)
    assert_array_equal(pickle.loads(pickle.dumps(index)).nearest(Q[:50], 10)[1], rows[:50])


def test_a_query_whose_whole_cluster_is_left_out_still_gets_k_rows(table):
    groups = (table[:, 0] > 0).astype(int)
    index = Index(table, fit_metric("euclidean", table), "approximate")
    rows = index.nearest(table[:200], 5, LeaveOut(groups, groups[:200]))[1]
    assert (groups[rows] != groups[:200, None]).all()


def test_few_rows_are_searched_exactly(table):
    index = Index(table[:300], fit_metric("euclidean", table), "approximate")
    rows = index.nearest(table[-5:], 3)[1]
    assert_array_equal(rows, naive.nearest(naive.distances(table[-5:], table[:300]), 3)[1])
    assert index.measured_recall == 1


def test_refusals_name_the_cause(table, monkeypatch):
    with pytest.raises(InputError, match="not manhattan"):
        Index(table, fit_metric("l1", table), "approximate")
    with pytest.raises(InputError, match="recall must be"):
        Index(table, fit_metric("l2", table), "approximate", recall=95)
    monkeypatch.setitem(sys.modules, "faiss", None)
    with pytest.raises(ImportError, match=r"\[approximate\]"):
        Index(table, fit_metric("l2", table), "approximate")


def test_an_index_over_other_rows_is_exact():
    X = np.random.default_rng(0).normal(size=(100, 8))
    rough = Index(X, fit_metric("euclidean", X), "approximate")
    assert (rough.over(X[:50]).algorithm, rough.extended(X).algorithm) == ("auto", "approximate")
