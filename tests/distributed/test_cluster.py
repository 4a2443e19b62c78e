"""On real worker processes."""

import os

import cloudpickle
import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import nearkin
from nearkin import distributed


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    # With no dashboard, the scheduler would still take port 8787 for its HTTP routes.
    loopback = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, scheduler_kwargs=loopback, **options) as cluster:
        yield cluster


@pytest.fixture(autouse=True)
def client(cluster, one_thread):
    with Client(cluster) as client:
        yield client


def test_ties_across_shards_and_empty_shards(client):
    rng = np.random.default_rng(0)
    X, y, Q = (
        rng.integers(0, 4, (600, 3)) / 10,
        rng.integers(0, 3, 600),
        rng.random((40, 3)).round(1),
    )
    chunks = (0, 200, 3, 0, 397)
    model = distributed.KNeighborsClassifier(7, weights="distance")
    model.fit(da.from_array(X, (chunks, 2)), da.from_array(y, 250))
    local = nearkin.KNeighborsClassifier(7, weights="distance").fit(X, y)
    queries = da.from_array(Q, ((25, 0, 15), 3))
    assert_allclose(model.predict_proba(queries).compute(), local.predict_proba(Q), atol=1e-12)
    assert_array_equal(model.predict(queries).compute(), local.predict(Q))
    assert_array_equal(dask.compute(*model.kneighbors(queries)), local.kneighbors(Q))
    assert len(client.futures_of(model._shards)) == 3


def test_a_mixed_frame(examples):
    birds = pd.read_csv(examples / "penguins.csv")
    frame = dd.from_pandas(birds, npartitions=9)
    model = distributed.KNeighborsRegressor(metric="gower")
    model.fit(frame.drop(columns="year"), frame["year"])
    local = nearkin.KNeighborsRegressor(metric="gower").fit(
        birds.drop(columns="year"), birds["year"]
    )
    assert_allclose(model.predict(frame).compute(), local.predict(birds))


def test_training_rows_never_reach_the_client(client, monkeypatch):
    gathered, gather = [], Client.gather

    def measured(self, *args, **kwargs):
        results = gather(self, *args, **kwargs)
        gathered.append(len(cloudpickle.dumps(results)))
        return results

    monkeypatch.setattr(Client, "gather", measured)
    X = da.random.default_rng(0).random((40_000, 4), chunks=(5_000, 4))
    X = da.where(X < 0.01, np.nan, X)
    model = distributed.KNeighborsRegressor(metric="gower").fit(X, da.nansum(X, axis=1))
    assert model.score(X[:500], da.nansum(X[:500], axis=1)) > 0.9
    assert 0 < sum(gathered) < 20_000
    assert len(cloudpickle.dumps(model)) < 20_000


def test_a_worker_killed_during_a_query(client, tmp_path):
    fuse = tmp_path / "fuse"

    def manhattan(first, second):
        """Ends the first worker that measures a distance once the fuse is there."""
        try:
            fuse.unlink()
        except FileNotFoundError:
            return np.abs(first - second).sum()
        os._exit(1)

    rng = np.random.default_rng(1)
    X, y, Q = rng.integers(0, 5, (120, 2)), rng.random(120), rng.integers(0, 5, (20, 2))
    model = distributed.KNeighborsRegressor(metric=manhattan).fit(da.from_array(X, (20, 2)), y)
    before = set(client.run(os.getpid).values())
    fuse.touch()
    answers = model.predict(da.from_array(Q, (10, 2))).compute()
    client.wait_for_workers(2, timeout=60)
    assert len(before - set(client.run(os.getpid).values())) == 1
    assert_allclose(answers, nearkin.KNeighborsRegressor(p=1).fit(X, y).predict(Q))
