import numpy as np
import pytest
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


def test_blas_gets_its_threads_back_only_when_the_last_job_ends():
    def counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    first, second = one_blas_thread(), one_blas_thread()
    with one_blas_thread():
        pass  # loads the libraries
    with threadpool_limits(2, "blas"):
        before = counts()
        first.__enter__(), second.__enter__()
        first.__exit__(None, None, None)
        assert 1 in counts()
        second.__exit__(None, None, None)
        assert counts() == before
