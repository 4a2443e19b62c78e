from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.sparse import csr_array
from threadpoolctl import threadpool_info, threadpool_limits

from nearkin import AutoRegressor, KNeighborsRegressor
from nearkin.core import threads
from nearkin.core.threads import one_blas_thread, thread_count


@pytest.fixture(autouse=True)
def _four_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(threads, "_usable_cores", lambda process: 4)
    with threadpool_limits(4, "openmp"):
        yield


def test_the_default_follows_the_limit_of_the_moment():
    with threadpool_limits(3, "openmp"):
        assert (thread_count(None), thread_count(-1), thread_count(4)) == (3, 4, 4)
    with threadpool_limits(8, "openmp"), threadpool_limits(1, "blas"):
        assert thread_count(None) == 4


@pytest.mark.parametrize("model", [KNeighborsRegressor(), AutoRegressor()], ids=["plain", "auto"])
def test_predict_under_a_limit_of_one_uses_no_other_thread(monkeypatch, model):
    X = np.random.default_rng(0).normal(size=(20_000, 4))
    model.fit(X[:200], X[:200, 0] * X[:200, 1])
    pools, pool = [], threads._pool
    monkeypatch.setattr(threads, "_pool", lambda process: pools.append(process) or pool(process))
    with threadpool_limits(1):
        alone = model.predict(X)
    assert not pools
    assert model.predict(X) == pytest.approx(alone)
    assert pools


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_blas_gets_its_threads_back_from_jobs_that_overlap():
    first, second = one_blas_thread(), one_blas_thread()
    with one_blas_thread():
        pass  # loads the libraries
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as other:
        before = blas_threads()
        first.__enter__(), other.submit(second.__enter__).result()
        assert 1 in blas_threads()
        first.__exit__(None, None, None), other.submit(second.__exit__, None, None, None).result()
        assert blas_threads() == before


def test_a_search_that_uses_blas_leaves_every_library_its_threads():
    pytest.importorskip("faiss")  # whose BLAS runs on OpenMP
    threads._blas.cache_clear()
    rows = csr_array(np.random.default_rng(0).random((8000, 30)))
    model = KNeighborsRegressor(n_jobs=2).fit(rows, np.zeros(8000))
    with one_blas_thread():
        assert thread_count(None) == 4
    before = threadpool_info()
    for _ in range(5):
        model.kneighbors(rows[:3000])
        assert threadpool_info() == before
