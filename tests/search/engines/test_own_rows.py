"""When the queries are the rows themselves, each pair is scored once and no answer changes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from nearkin.search import Index, LeaveOut, fit_metric
from nearkin.search.engines import own_rows

import naive
from search_cases import SHAPES, joined, tolerance

pytestmark = pytest.mark.cpu_only


@pytest.fixture
def made(monkeypatch):
    """Lists for tables of any size. Returns those that were made."""
    monkeypatch.setattr(own_rows, "_CELLS_PER_NEIGHBOR", 1)
    made, lists = [], own_rows._lists
    monkeypatch.setattr(own_rows, "_lists", lambda *given: made.append(lists(*given)) or made[-1])
    return made


@pytest.mark.parametrize("engine", ["int8", "int16"], indirect=True)
@given(seed=st.integers(0, 2**31))
def test_all_against_all_matches_the_reference(engine, made, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(own_rows, "_ROOM", int(rng.choice([8, 100, 2048])))
    shape = SHAPES[rng.choice(list(SHAPES))]
    X = shape(rng, (int(rng.choice([40, 500, 900])), int(rng.choice([3, 20, 70]))))
    name = rng.choice(["euclidean", "cosine", "manhattan"])
    k, numbers = int(rng.choice([1, 5, 30])), np.arange(len(X))
    leave_out = [None, LeaveOut(numbers, numbers), LeaveOut(numbers // 3, numbers)][seed % 3]
    index, truth = Index(X, fit_metric(name, X)), naive.distances(X, X, name)
    if leave_out:
        truth[leave_out.query_groups[:, None] == leave_out.row_groups] = np.nan
    found, tied = index.nearest(X, k, leave_out), index.neighborhoods(X, k, leave_out)
    tied = joined(tied, len(X))
    assert_allclose(found[0], naive.nearest(truth, k)[0], rtol=tolerance(name))

    backwards = X[::-1], k, leave_out and LeaveOut(leave_out.row_groups, numbers[::-1])
    assert_array_equal(found, np.array(index.nearest(*backwards))[:, ::-1])
    assert_array_equal(tied, joined(index.neighborhoods(*backwards), len(X))[::-1])


@pytest.mark.parametrize("engine", ["int8"], indirect=True)
def test_nearly_every_row_is_answered_from_its_list(engine, made, monkeypatch):
    X, scanned = np.random.default_rng(0).normal(size=(3000, 24)), []
    index, collect = Index(X, fit_metric("euclidean", X), n_jobs=1), own_rows.Scan.collect

    def counted(self, queries, picks, found):
        scanned.append(len(picks) * self.n_rows)
        return collect(self, queries, picks, found)

    monkeypatch.setattr(own_rows.Scan, "collect", counted)
    assert index.nearest(X, 10)[1][:, 0].tolist() == list(range(3000))
    assert len(made[0].rows) < 150 * len(X)
    assert sum(scanned) < 0.15 * len(X) ** 2


@pytest.mark.parametrize("engine", ["int8"], indirect=True)
def test_rows_that_all_tie_are_not_listed(engine, made, monkeypatch):
    monkeypatch.setattr(own_rows, "_ROOM", 8)
    X = np.eye(600)
    assert Index(X, fit_metric("euclidean", X)).nearest(X, 2)[1][:3].tolist() == [
        [0, 1],
        [1, 0],
        [2, 0],
    ]
    assert made == [None]
