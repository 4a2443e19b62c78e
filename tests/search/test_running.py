"""The search under threads, forks and joblib, and the cache of compiled kernels."""

import multiprocessing
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_limits

from nearkin import InputError
from nearkin.core import progress, threads
from nearkin.core.threads import run_all, thread_count
from nearkin.kernels.jit import compiling
from nearkin.kernels.search import collector, scan
from nearkin.search import Index, fit_metric

ROWS = np.random.default_rng(0).normal(size=(20_000, 9))


def search(index):
    return index.nearest(ROWS[:900] + 0.1, 4)[1]


@pytest.fixture
def index():
    return Index(ROWS, fit_metric("euclidean", ROWS))


def test_threads_share_an_index_while_it_changes_engine(index):
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(search, [index] * 12))
    assert all((answer == answers[0]).all() for answer in answers)


@pytest.mark.cpu_only  # CUDA does not survive a fork
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_gets_threads_of_its_own(index):
    expected = search(index)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(search, [index]).get(120), expected)


def test_joblib_workers_with_read_only_rows(index):
    ask = joblib.delayed(Index.nearest)
    (answer,) = joblib.Parallel(2, max_nbytes=100)([ask(index, ROWS[:900] + 0.1, 4)])
    assert_array_equal(answer[1], search(index))


def test_thread_counts(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert (thread_count(None), thread_count(3), thread_count(-1000)) == (1, 3, 1)
    with pytest.raises(InputError, match="n_jobs"):
        thread_count(0)


def test_a_failure_stops_the_other_threads():
    started, pause = [], threading.Event()

    def work(job):
        started.append(job)
        if job == 2:
            raise KeyboardInterrupt
        pause.wait(0.005)

    with pytest.raises(KeyboardInterrupt):
        run_all(work, range(5000), 2)
    assert len(started) < 5000


def test_a_kernel_is_keyed_on_the_sources_that_it_calls():
    assert compiling._sources(collector.__name__) < compiling._sources(scan.__name__)


def test_a_damaged_or_unwritable_cache_is_only_a_miss(tmp_path, monkeypatch):
    monkeypatch.setattr(compiling, "_folder", lambda: tmp_path)
    assert compiling.cached_bytes(scan.__name__, "key", lambda: b"first") == b"first"
    assert compiling.cached_bytes(scan.__name__, "key", lambda: b"second") == b"first"
    (stored,) = tmp_path.iterdir()
    stored.write_bytes(stored.read_bytes()[:-1])
    assert compiling.cached_bytes(scan.__name__, "key", lambda: b"third") == b"third"
    monkeypatch.setattr(compiling, "_folder", lambda: stored / "under a file")
    assert compiling.cached_bytes(scan.__name__, "key", lambda: b"fourth") == b"fourth"


def test_only_cache_files_that_nobody_used_for_long_are_pruned(tmp_path, monkeypatch):
    monkeypatch.setattr(compiling, "_folder", lambda: tmp_path)
    now, long_ago = time.time(), time.time() - 90 * 24 * 3600
    times = {"a" * 32: (long_ago,) * 2, "b" * 32: (now, long_ago), "notes": (long_ago,) * 2}
    for name, (read, written) in times.items():
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (read, written))
    compiling.cached_bytes(scan.__name__, "key", lambda: b"code")
    assert [(tmp_path / name).exists() for name in times] == [False, True, True]

    own = compiling._path(scan.__name__, "key")
    os.utime(own, (long_ago, long_ago))
    assert compiling.cached_bytes(scan.__name__, "key", lambda: b"other") == b"code"
    assert own.stat().st_mtime > now - 60


def test_a_quota_of_cores_is_heeded(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 5)
    monkeypatch.setattr(threads, "_usable_cores", threads._usable_cores.__wrapped__)
    with threadpool_limits(8, "openmp"):
        assert (thread_count(None), thread_count(-2)) == (5, 4)


def test_compiling_a_kernel_is_announced_once_and_loading_it_is_not(tmp_path, monkeypatch):
    monkeypatch.setattr(compiling, "_folder", lambda: tmp_path)
    heard, inner = [], compiling.subroutine(lambda number: number + 1)

    def outer(number):
        return inner(number)

    def listener(label, total):
        heard.append(label)
        return nullcontext()

    with progress.listening(listener):
        assert [compiling.kernel(outer)(1) for _ in range(2)] == [2, 2]
    assert heard == [progress.COMPILING]
