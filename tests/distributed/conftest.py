import dask
import dask.array as da
import numpy as np
import pytest


@pytest.fixture(autouse=True)
def one_thread():
    """The merging is the same under any scheduler, and this one is quick to start."""
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture(scope="session")
def cut():
    """Cut an array into a Dask array at random places, some of which make empty partitions."""

    def cut(rows, rng, parts=5):
        ends = np.sort(rng.integers(0, len(rows) + 1, parts - 2))
        sizes = np.diff([0, ends[0], *ends, len(rows)])
        return da.from_array(rows, chunks=(tuple(sizes.tolist()), *rows.shape[1:]))

    return cut
