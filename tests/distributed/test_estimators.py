import subprocess
import sys
from inspect import signature

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import nearkin
from nearkin import InputError, distributed
from nearkin.vote.tally import WEIGHTS

seeds = st.integers(0, 2**32 - 1)
few = settings(max_examples=max(1, settings().max_examples // 6))


def pair(name, **params):
    return getattr(nearkin, name)(**params), getattr(distributed, name)(**params)


def lattice(rng, count):
    rows = rng.integers(0, 4, (count, 2)) / 10
    rows[: rng.choice([0, count // 2])] = 0.1
    return rows


def random_settings(rng):
    weights = [*WEIGHTS, lambda d: 1 / (1 + d)][rng.integers(6)]
    return {"n_neighbors": int(rng.integers(1, 40)), "weights": weights, "p": rng.choice([1, 2, 3])}


@pytest.mark.parametrize("name", distributed.__all__)
def test_the_signatures_are_the_local_ones(name):
    local, sharded = map(type, pair(name))
    for method in ("__init__", "fit", "kneighbors", "kneighbors_graph"):
        names = [list(signature(getattr(cls, method)).parameters) for cls in (local, sharded)]
        assert names[0] == names[1]
    assert clone(sharded(n_neighbors=3)).get_params() == local(n_neighbors=3).get_params()


@few
@given(seed=seeds, outputs=st.sampled_from([(), (2,)]), weighted=st.booleans())
def test_classes_are_the_local_ones(cut, seed, outputs, weighted):
    rng = np.random.default_rng(seed)
    X, Q = lattice(rng, 200), lattice(rng, 12)
    y = np.sort(rng.choice(["a", "bb", "ccc"], (200, *outputs)), axis=0)  # shards lack classes
    masses = np.sort(rng.choice([0, 1e-3, 1, 40], 200)) if weighted else None
    options = random_settings(rng) | {"class_weight": "balanced" if weighted else None}
    local, sharded = pair("KNeighborsClassifier", **options)
    local.fit(X, y, masses)
    sharded.fit(cut(X, rng, 12), cut(y, rng), masses)
    for queries, lazy in [(Q, cut(Q, rng, 3)), (None, None)]:
        labels, probabilities = dask.compute(sharded.predict(lazy), sharded.predict_proba(lazy))
        assert_allclose(probabilities, local.predict_proba(queries), atol=1e-12)
        assert_array_equal(labels, local.predict(queries))
    assert sharded.score(Q, y[::17], np.arange(12)) == pytest.approx(
        np.average((local.predict(Q) == y[::17]).reshape(12, -1).all(axis=1), weights=range(12))
    )


@few
@given(seed=seeds, outputs=st.sampled_from([(), (1,), (3,)]))
def test_means_are_the_local_ones(cut, seed, outputs):
    rng = np.random.default_rng(seed)
    X, Q, y, masses = (
        lattice(rng, 200),
        lattice(rng, 12),
        rng.random((200, *outputs)),
        rng.random(200),
    )
    local, sharded = pair("KNeighborsRegressor", **random_settings(rng))
    local.fit(X, y, masses)
    sharded.fit(cut(X, rng), y, cut(masses, rng))
    means = sharded.predict(cut(Q, rng, 3))
    assert means.shape == (12, *outputs)
    assert_allclose(means.compute(), local.predict(Q))
    assert_allclose(sharded.score(cut(Q, rng), cut(y[:12], rng)), local.score(Q, y[:12]))


@few
@given(seed=seeds, own=st.booleans())
def test_neighbours_are_the_local_ones(cut, seed, own):
    rng = np.random.default_rng(seed)
    X, Q = lattice(rng, 90), None if own else lattice(rng, 9)
    local, sharded = pair("NearestNeighbors", n_neighbors=int(rng.integers(1, 89)), radius=0.15)
    local.fit(X)
    sharded.fit(cut(X, rng))
    lazy = None if own else cut(Q, rng, 3)
    assert_array_equal(dask.compute(*sharded.kneighbors(lazy)), local.kneighbors(Q))
    for order in (False, True):
        found = dask.compute(*sharded.radius_neighbors(lazy, sort_results=order))
        for ours, theirs in zip(found, local.radius_neighbors(Q, sort_results=order), strict=True):
            assert list(map(list, ours)) == list(map(list, theirs))
    for method in ("kneighbors_graph", "radius_neighbors_graph"):
        graph = getattr(sharded, method)(lazy, mode="distance").compute()
        assert_array_equal(graph.toarray(), getattr(local, method)(Q, mode="distance").toarray())


@pytest.mark.parametrize("metric", ["gower", "mahalanobis", "seuclidean"])
@few
@given(seed=seeds)
def test_what_a_metric_learns_is_global(cut, metric, seed):
    rng = np.random.default_rng(seed)
    X = 1e12 + np.sort(rng.integers(0, 50, (120, 3)), axis=0) + rng.integers(0, 9, (120, 3))
    params = None
    if metric == "gower":
        X[rng.random(X.shape) < 0.2] = np.nan
        params = {"columns": ["absolute", "squared", "mismatch"]}
    local, sharded = pair("NearestNeighbors", metric=metric, metric_params=params)
    learned = sharded.fit(cut(X, rng, 11)).effective_metric_params_
    for name, expected in local.fit(X).effective_metric_params_.items():
        if isinstance(expected, np.ndarray):
            assert_allclose(learned[name], expected, rtol=1e-12, err_msg=name)


@pytest.mark.parametrize("metric", ["gower", "hamming"])
@pytest.mark.parametrize("strings", [True, False])
def test_a_mixed_frame_has_global_levels(examples, metric, strings):
    birds = pd.read_csv(examples / "penguins.csv")
    birds.loc[:60, "sex"] = None
    birds["size"] = pd.cut(birds["body_mass_g"], 3, labels=["small", "medium", "large"])
    birds["seen"] = pd.to_datetime(birds.pop("year").astype(str), format="%Y")
    birds = birds if metric == "gower" else birds[["species", "island", "seen"]]
    birds = birds if strings else birds.astype({"island": object, "species": object})
    X, y = birds.drop(columns="species"), birds["species"]
    queries = X[::9].iloc[:, ::-1].replace({"island": {"Dream": "Atlantis"}})
    local, sharded = pair("KNeighborsClassifier", metric=metric, weights="distance")
    with dask.config.set({"dataframe.convert-string": strings}):
        frame = dd.from_pandas(birds, npartitions=7)
        frame = frame[frame.index.to_series() // 50 != 3]  # an empty partition
        sharded.fit(frame.drop(columns="species"), frame["species"])
        lazy = dd.from_pandas(queries, npartitions=2)
    local.fit(X[X.index // 50 != 3], y[X.index // 50 != 3])
    assert_allclose(sharded.predict_proba(lazy).compute(), local.predict_proba(queries), atol=1e-12)
    assert_array_equal(sharded.predict(lazy).compute(), local.predict(queries))
    assert_array_equal(sharded.feature_names_in_, local.feature_names_in_)


def test_a_query_with_no_neighbour_gets_the_global_prior():
    X = da.from_array(np.array([[0, np.nan], [1, np.nan], [2, np.nan]]), chunks=1)
    model = distributed.KNeighborsRegressor(1, metric="nan_euclidean").fit(X, [0, 3, 9], [1, 1, 2])
    assert model.predict([[np.nan, 0]]).compute() == pytest.approx(21 / 4)


def test_duplicates_travel_as_one_entry():
    X = da.zeros((100_000, 1), chunks=10_000)
    model = distributed.KNeighborsRegressor().fit(X, da.arange(100_000, chunks=30_000))
    assert model.predict(np.zeros((500, 1))).compute() == pytest.approx(49999.5)


def test_sparse_blocks_stay_sparse():
    X = sparse.random(60, 40, 0.2, "csr", random_state=0)
    lazy = da.from_array(X.toarray(), chunks=(25, 40)).map_blocks(sparse.csr_matrix)
    local, sharded = pair("NearestNeighbors", metric="cosine")
    found = dask.compute(*sharded.fit(lazy).kneighbors(X[:5]))
    assert_allclose(found, local.fit(X).kneighbors(X[:5]))


def test_queries_are_lazy():
    model = distributed.KNeighborsRegressor(1).fit(da.eye(3, chunks=2), [1, 2, 3])
    queries = da.from_delayed(dask.delayed(np.ones)(-1), (4, 3), float)
    answer = model.predict(queries)
    assert answer.shape == (4,)
    with pytest.raises(ValueError, match="negative dimensions"):
        answer.compute()


def test_mistakes_are_named():
    X, model = da.ones((6, 2), chunks=3), distributed.KNeighborsRegressor(7)
    with pytest.raises(NotFittedError):
        model.predict(X)
    with pytest.raises(InputError, match="X has 6 rows, but y has 5"):
        model.fit(X, da.ones(5))
    with pytest.raises(InputError, match="no rows"):
        model.fit(X[:0], [])
    with pytest.raises(InputError, match="weight of zero"):
        model.fit(X, np.ones(6), 0)
    with pytest.raises(InputError, match="In partition 1: Row 2, column 0 holds infinity"):
        model.fit(da.where(da.arange(6)[:, None] == 5, np.inf, X), np.ones(6))
    with pytest.raises(InputError, match="only 6 training rows"):
        model.fit(X, np.ones(6)).predict(X)
    with pytest.raises(InputError, match="expecting 2 features"):
        model.kneighbors(X[:, :1], 1)[0].compute()
    with pytest.raises(InputError, match="for one machine"):
        distributed.NearestNeighbors(metric="precomputed").fit(X)


def test_a_missing_extra_names_itself():
    code = "import sys; sys.modules['dask'] = None; import nearkin.distributed"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "nearkin's 'distributed' extra" in result.stderr
