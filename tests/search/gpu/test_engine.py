"""The GPU engine's own kernels against the float64 reference, on a GPU or in the interpreter."""

import gc
import json
import os
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from nearkin.search import Index, LeaveOut, fit_metric
from nearkin.search.geometry import geometry_of

import naive
from search_cases import SHAPES, case, check_search

pytestmark = [pytest.mark.usefixtures("gpu"), pytest.mark.cpu_only]


def on_gpu(X, name="euclidean", **params):
    return Index(X, fit_metric(name, X, **params), "brute", device="cuda")


def assert_as_on_cpu(index, Q, k, leave_out=None):
    found = index.nearest(Q, k, leave_out)
    assert index.choice.engine.startswith("GPU")
    assert_array_equal(found, index.using(None, "cpu").nearest(Q, k, leave_out))
    return found


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan", "gower"])
def test_every_question_matches_the_reference(metric, shape):
    seed = 31 * len(metric) + list(SHAPES).index(shape)
    X, Q, params = case(metric, seed, shape)
    index = check_search(X, Q, metric, params, seed, algorithm="brute", device="cuda")
    assert index.choice.engine.startswith("GPU")


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("metric", ["sqeuclidean", "seuclidean", "correlation", "nan_euclidean"])
def test_metrics_that_share_a_kernel(in_parts, metric, seed):
    X, Q, params = case(metric, seed)
    check_search(X, Q, metric, params, seed, algorithm="brute", device="cuda")


@pytest.mark.parametrize(
    ("metric", "width"), [("euclidean", 20), ("euclidean", 128), ("cosine", 200), ("manhattan", 6)]
)
def test_the_first_shortlist_is_enough_even_for_sorted_rows_with_an_outlier(
    monkeypatch, metric, width
):
    monkeypatch.setattr("nearkin.search.gpu.engine._GROWTH", 10**6)
    X = normal(5000, width) + 100 * (np.arange(5000) // 1000)[:, None] * (metric == "manhattan")
    X = X[np.argsort(X[:, 0])]
    X[7, 1] = 1e12
    index, Q = on_gpu(X, metric), X[100::250] + 0.01
    distances, _ = assert_as_on_cpu(index, Q, 3)
    assert_allclose(distances, naive.nearest(naive.distances(Q, X, metric), 3)[0], rtol=1e-7)
    assert "CPU" not in index.choice.reason


@pytest.mark.parametrize(
    ("values", "query", "distance"),
    [(offset + np.array([3.0, 2, 1]), offset, 1) for offset in (1.7e9, 1e15)]
    + [(np.array([3, 2, 1]) * size, 0, size) for size in (1e39, 1e-30, 1e200, 1e-200)],
)
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_far_from_the_origin_and_at_the_ends_of_the_range(metric, values, query, distance):
    X = np.append(values[0] + np.arange(200, 0, -1) * distance, values)[:, None]
    assert_array_equal(on_gpu(X, metric).nearest([[query]], 1), [[[distance]], [[202]]])


def test_rows_far_from_the_origin_find_themselves_at_zero():
    X = (1e4 + normal(1000, 200)).astype(np.float32)
    distances, rows = on_gpu(X).nearest(X[:40], 1)
    assert not distances.any()
    assert rows[:, 0].tolist() == list(range(40))


def test_clusters_that_float16_cannot_tell_apart_go_to_the_cpu_and_say_so():
    X = normal(4000, 8) + 1e5 * (np.arange(4000) % 3)[:, None]
    index = on_gpu(X)
    assert_as_on_cpu(index, X[:9] + 0.1, 4)
    assert "the CPU finished 6 of" in index.choice.reason  # the middle cluster is at the origin


def test_ties_and_groups_that_outgrow_a_shortlist():
    X = np.vstack([np.eye(100), -np.eye(100), 3 * normal(800, 100)])
    index = on_gpu(X)
    (found,) = index.neighborhoods(np.zeros((1, 100)), 2)
    assert found.ids.tolist() == list(range(200))
    leave_out = LeaveOut(np.arange(1000) // 200, np.zeros(5, int))
    assert assert_as_on_cpu(index, X[:5], 3, leave_out)[1].min() >= 200
    assert "CPU" not in index.choice.reason


def test_rows_beyond_the_cards_memory_visit_it_in_parts(card_full, small_batches):
    X = normal(700, 9)
    index = on_gpu(X[:650]).extended(X[650:])
    assert_as_on_cpu(index, X[640:660], 5, LeaveOut(np.arange(700), np.arange(640, 660)))
    assert "3 of 3 parts" in index.choice.reason


def test_queries_of_any_type_and_from_many_threads():
    X = np.random.default_rng(0).integers(2, size=(300, 12))
    index = on_gpu(X + normal(300, 12) / 10)
    Q = X[:9]
    kinds = [Q > 0, Q.astype(np.uint8), np.asfortranarray(Q, np.float32), sparse.csr_array(Q)]
    expected = assert_as_on_cpu(index, Q, 3)
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(lambda queries: index.nearest(queries, 3), kinds):
            assert_array_equal(found, expected)


def test_the_cards_memory_is_freed_with_the_index():
    index = on_gpu(normal(300, 9))
    index.nearest(normal(2, 9), 1)
    cells = weakref.ref(index._choosers[0].on_gpus["cuda"].parts[0].kept.table[0])
    gc.disable()
    try:
        del index
        assert cells() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("width", [9, 128, 1500])
def test_no_product_is_rounded_by_more_than_the_bound_allows(gpu, width):
    """Tensor cores cut sums short. The worst for them is one large term among many small ones."""
    import torch

    from nearkin.search.filters.halves import HalfFilter
    from nearkin.search.gpu.shortlists import CardRows, Form

    rng = np.random.default_rng(width)
    X = rng.uniform(0.9, 1, (128, width)) * 2.0 ** -rng.integers(0, 14, (128, 1))
    X[:, 0] = rng.choice([1, -1], 128)
    X = X.astype(np.float16).astype(np.float64)
    packed = HalfFilter(geometry_of(fit_metric("euclidean", X)), X)
    packed.grid.lines[:] = [[0], [1]]  # so that the product alone is rounded
    form = Form(packed, gpu)
    rows = CardRows(form, slice(0, 128), 1)
    with gpu.turn():
        queries = form.queries(torch.from_numpy(packed.pack_queries(X).words.view(np.float32)))
        scores = rows.least(queries, 128, every_row=True).cpu().numpy().view(np.float32)
        numbers = rows.numbers.cpu().numpy()
    halves = naive.distances(X[numbers], X) ** 2 / 2
    assert (scores <= halves).all()
    assert_allclose(scores, halves, atol=(width + 8) * 2.0**-20 * (X**2).sum(axis=1).max())


@pytest.mark.parametrize(
    ("X", "settings", "why"),
    [
        (normal(50, 3), ("euclidean", "auto"), "a tree is as fast"),
        (normal(50, 9), ("chebyshev", "auto"), "no kernel for this metric"),
        (normal(50, 9) > 0, ("jaccard", "auto"), "no kernel for bits"),
        (normal(50, 9), ("euclidean", "kd_tree"), "no tree"),
        (sparse.csr_array(normal(50, 9)), ("euclidean", "auto"), "dense rows"),
    ],
)
def test_what_stays_on_the_cpu_says_why(X, settings, why):
    index = Index(X, fit_metric(settings[0], X), settings[1], device="cuda")
    assert not index.nearest(X[:4], 1)[0].any()
    assert "stays on the CPU" in index.choice.reason
    assert why in index.choice.reason


@pytest.mark.parametrize(("capability", "shared_kib"), [(75, 64), (80, 163), (86, 99), (90, 227)])
def test_the_kernels_compile_and_fit_each_card(capability, shared_kib):
    script = Path(__file__).with_name("compile_for.py")
    printed = subprocess.check_output(
        [sys.executable, script, str(capability), str(shared_kib << 10)],
        env=os.environ | {"TRITON_INTERPRET": "0"},
    )
    kernels = list(map(json.loads, printed.splitlines()))
    assert len(kernels) == 28
    assert max(kernel["shared"] for kernel in kernels) <= shared_kib << 10
    products = [kernel["tensor_cores"] for kernel in kernels if kernel.get("STEP")]
    assert all(products) or capability < 80
