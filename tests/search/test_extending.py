"""An index that grew in batches answers as one built from all of its rows."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from nearkin import InputError
from nearkin.search import CellError, Index, LeaveOut, fit_metric
from nearkin.search import index as indexing

from search_cases import SHAPES, joined

ROWS = np.random.default_rng(0).normal(size=(20_000, 6))


def assert_same_answers(grown, fresh, Q, k, leave_out):
    assert_array_equal(grown.nearest(Q, k, leave_out), fresh.nearest(Q, k, leave_out))
    radii, count = fresh.nearest(Q, 3 * k, leave_out)[0][:, -1], fresh.n_rows
    for ask, extent in [(Index.neighborhoods, k), (Index.within, radii)]:
        found = (joined(ask(index, Q, extent, leave_out), count) for index in (grown, fresh))
        assert_array_equal(*found)


def check_growing(seed, name, convert=np.asarray):
    rng = np.random.default_rng(seed)
    shape = SHAPES[rng.choice(["normal", "grid", "binary", "duplicates"])]
    table = convert(shape(rng, (1010, int(rng.choice([2, 9])))))
    metric, Q = fit_metric(name, table), table[995:]
    grown = Index(table[:900], metric)
    for stop in [*np.sort(rng.integers(900, 1000, 5)), 1000]:
        grown = grown.extended(table[grown.n_rows : stop])
    assert len(grown._choosers) > 1
    leave_out = LeaveOut(rng.integers(5, size=1000), rng.integers(6, size=15))
    for groups in (None, leave_out):
        assert_same_answers(grown, Index(table[:1000], metric), Q, rng.choice([1, 7, 120]), groups)


@pytest.fixture
def short_runs(monkeypatch):
    monkeypatch.setattr(indexing, "_SHORT_RUN", 4)
    monkeypatch.setattr(indexing, "_RUN_GROWTH", 2)


@pytest.mark.parametrize("engine", ["int8", "int16", "tree", "int16 tree"], indirect=True)
@given(seed=st.integers(0, 2**31))
def test_ties_duplicates_and_groups_on_every_engine(engine, short_runs, seed):
    check_growing(seed, ["gower", "euclidean", "manhattan", "correlation"][seed % 4])


@pytest.mark.parametrize("seed", range(4))
def test_sparse_rows_and_the_general_path(short_runs, seed):
    check_growing(seed, "cosine", sparse.csr_array)
    check_growing(seed, "canberra")


def test_the_first_rows_keep_their_engine_until_the_table_has_grown_much():
    first = index = Index(ROWS[:16_000], fit_metric("euclidean", ROWS))
    packed = []
    for stop in range(16_010, 18_000, 10):
        index = index.extended(ROWS[stop - 10 : stop])
        assert index._choosers[0] is first._choosers[0]
        assert len(index._choosers) <= 3
        packed.append(index._choosers[-1].n_rows)
    assert np.mean(packed) < 600
    assert len(index.extended(ROWS[index.n_rows :])._choosers) == 1
    assert_array_equal(pickle.loads(pickle.dumps(index)).rows, ROWS[:17_990])


def test_two_extensions_of_one_index_leave_it_and_each_other_alone():
    base = Index(ROWS[:999], fit_metric("euclidean", ROWS)).extended(ROWS[999:1000])
    one, other = base.extended(ROWS[2000:2001]), base.extended(ROWS[3000:3001])
    assert one.nearest(ROWS[[2000, 3000]], 1)[0][:, 0].astype(bool).tolist() == [False, True]
    assert other.nearest(ROWS[[2000, 3000]], 1)[0][:, 0].astype(bool).tolist() == [True, False]
    assert base.nearest(ROWS[[2000, 3000]], 1)[0].all()


def test_finer_rows_are_not_rounded_to_the_type_of_the_first():
    index = Index(np.zeros((100, 1), np.float32), fit_metric("euclidean", ROWS[:, :1]))
    assert_array_equal(index.extended([[0.1]]).nearest([[0.1]], 1), [[[0]], [[100]]])


def test_rows_that_cannot_be_added():
    index = Index(ROWS[:100], fit_metric("euclidean", ROWS))
    with pytest.raises(CellError, match="Row 1, column 0"):
        index.extended([[0] * 6, [np.nan] * 6])
    with pytest.raises(InputError, match="sparse"):
        index.extended(sparse.csr_array(ROWS[:2]))


@pytest.mark.cpu_only
def test_other_threads_need_no_other_engine():
    index = Index(ROWS, fit_metric("euclidean", ROWS), n_jobs=1)
    expected, twin = index.nearest(ROWS[:500], 3), index.using(3, "cpu")
    assert (twin.n_jobs, index.n_jobs, twin.choice) == (3, 1, index.choice)
    assert_array_equal(twin.nearest(ROWS[:500], 3), expected)
