"""Run short, GIL-free jobs on a thread pool that is safe under fork, nesting and Ctrl-C."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache
from numbers import Integral
from typing import Any, TypeVar

from nearkin.core.errors import InputError

Job = TypeVar("Job")
Result = TypeVar("Result")

_MOST_THREADS = 256
_CELLS_AT_ONCE = 1 << 17
_inside = threading.local()
_BLAS_LOCK = threading.Lock()


def thread_count(n_jobs: int | None = None) -> int:
    """How many threads `n_jobs` stands for: -1 is every usable core, and -2 all but one.

    None is every core within OpenMP's limit, from `OMP_NUM_THREADS` or `threadpool_limits`.
    """
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}.")
    if n_jobs is not None and n_jobs > 0:
        return min(int(n_jobs), _MOST_THREADS)
    cores = _usable_cores(os.getpid())
    if n_jobs is not None:
        return max(1, cores + 1 + int(n_jobs))
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
    if asked.isdecimal() and int(asked) > 0:
        cores = min(cores, int(asked))
    # scikit-learn is what loads OpenMP, so looking any sooner would remember that there is none.
    runtimes = _openmp_runtimes() if "sklearn" in sys.modules else []
    return min([cores, *(runtime.num_threads for runtime in runtimes)])


def spans(count: int, size: int) -> list[slice]:
    """Cut `range(count)` into slices of at most `size`."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def run_all(
    work: Callable[[Job], Result], jobs: Sequence[Job], n_jobs: int | None = None
) -> list[Result]:
    """Return `work(job)` for each job, in order. Calls made from inside a job run serially."""
    if len(jobs) < 2 or getattr(_inside, "job", False) or (threads := thread_count(n_jobs)) < 2:
        return [work(job) for job in jobs]
    results: list[Any] = [None] * len(jobs)
    waiting = iter(range(len(jobs)))
    failed = threading.Event()

    def drain() -> None:
        _inside.job = True
        try:
            for place in waiting:
                if failed.is_set():
                    break
                results[place] = work(jobs[place])
        except BaseException:
            failed.set()
            raise
        finally:
            _inside.job = False

    pool = _pool(os.getpid())
    futures = [pool.submit(copy_context().run, drain) for _ in range(min(threads, len(jobs)) - 1)]
    drain()  # the calling thread works too, and so hears Ctrl-C between jobs
    for future in futures:
        if not future.cancel():
            future.result()
    return results


def run_spans(
    work: Callable[[slice], Result], shape: tuple[int, ...], n_jobs: int | None
) -> list[Result]:
    """Return `work(span)` for each cache-sized span of the rows of a table of that `shape`.

    It is meant for work of a few cycles a cell. A small table is one span, because it would be
    finished before another thread had woken.
    """
    rows, width = shape
    if rows * width <= 2 * _CELLS_AT_ONCE:
        return [work(slice(0, rows))]
    # Many threads would spend short spans queueing for the GIL.
    threads = thread_count(n_jobs)
    cells = max(_CELLS_AT_ONCE, min(_CELLS_AT_ONCE * threads // 2, rows * width // (2 * threads)))
    return run_all(work, spans(rows, 1 + cells // width), n_jobs)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Hold BLAS to one thread, for jobs that take the cores themselves.

    The limit is the whole process's, and only the thread that set it can be sure to lift it. So a
    job that finds it held already leaves it alone.
    """
    if not _BLAS_LOCK.acquire(blocking=False):
        yield
        return
    try:
        with _blas().limit(limits=1):
            yield
    finally:
        _BLAS_LOCK.release()


@cache
def _blas() -> Any:
    """The loaded BLAS libraries, SciPy's among them.

    One that runs on OpenMP, as FAISS's does, is left out: its limit would be OpenMP's, and so ours.
    """
    import scipy.linalg  # noqa: F401
    from threadpoolctl import ThreadpoolController

    loaded = ThreadpoolController().select(user_api="blas")
    own = [each["filepath"] for each in loaded.info() if each.get("threading_layer") != "openmp"]
    return loaded.select(filepath=own)


@cache
def _usable_cores(process: int) -> int:
    """The cores that this process may use. Cached, as a container's quota is read from files."""
    from joblib import cpu_count  # not at start-up: the import takes a tenth of a second

    return cpu_count()


@cache
def _openmp_runtimes() -> list[Any]:
    """The loaded OpenMP libraries. Finding them takes milliseconds; asking one, a microsecond.

    BLAS is not asked: some builds always say 1, and programs limit it to make room for threads.
    """
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="openmp").lib_controllers


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool per process: threads do not survive a fork."""
    return ThreadPoolExecutor(_MOST_THREADS, "nearkin")
