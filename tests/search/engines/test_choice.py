import numpy as np
import pytest
from numpy.testing import assert_allclose

from nearkin.kernels.jit import processor
from nearkin.search import Index, fit_metric
from nearkin.search.engines import batches

RNG = np.random.default_rng(0)


def searched(table, metric="euclidean", queries=2000):
    index = Index(table[queries:], fit_metric(metric, table))
    index.nearest(table[:queries], 10)
    return index


def work_for(index, queries):
    """Rows measured, panels or leaves scored and nodes opened, per query."""
    found = batches.nothing_found(index._request(queries, 10, np.inf, 10, None)[0])
    return index._choosers[0].engine.collect(queries, np.arange(len(queries)), found) / len(queries)


@pytest.mark.parametrize(
    ("table", "metric", "engine"),
    [
        (RNG.normal(size=(30_000, 3)), "euclidean", "tree"),
        (RNG.normal(size=(30_000, 64)), "euclidean", "int8 scan"),
        (RNG.standard_t(2, size=(30_000, 64)), "euclidean", "int16 scan"),
        (RNG.normal(size=(5000, 40)) * 0.5 ** np.arange(40), "euclidean", "tree"),
        (RNG.normal(size=(30_000, 64)), "chebyshev", "float32 scan"),
        (RNG.normal(size=(60_000, 2)) @ RNG.normal(size=(2, 30)), "manhattan", "int16 tree"),
        (RNG.normal(size=(30_000, 2)) @ RNG.normal(size=(2, 30)), "gower", "int16 tree"),
        (RNG.normal(size=(30_000, 30)), "gower", "int16 scan"),
        (RNG.normal(size=(300_000, 2)), "gower", "tree"),
        (RNG.random((30_000, 64)) < 0.5, "hamming", "bits scan"),
    ],
)
@pytest.mark.cpu_only
def test_the_engine_suits_the_rows(table, metric, engine):
    if engine == "int16 scan" and not processor.host().has("sse2"):
        pytest.skip("only x86 has the int16 filter")
    assert searched(table, metric).choice.engine == engine


@pytest.mark.cpu_only
def test_a_tree_is_built_once_the_queries_repay_it():
    table = RNG.normal(size=(20_000, 2)) @ RNG.normal(size=(2, 12))
    index = searched(table, "chebyshev", queries=1)
    assert index.choice.engine == "float32 scan"
    index.nearest(table[:5000], 10)
    assert index.choice.engine == "tree"
    assert "less work" in index.choice.reason


@pytest.mark.cpu_only
def test_many_queries_of_middling_width_share_their_leaves():
    table = np.random.default_rng(1).normal(size=(60_000, 8))
    index = searched(table, queries=1)
    assert index.choice.engine == "tree"
    for _ in range(2):
        index.nearest(table[:30_000], 10)
    assert index.choice.engine == "int8 tree"
    measured, scored, _ = work_for(index, table[:1])
    assert measured < 100
    assert scored < len(table) / 2


@pytest.mark.cpu_only
def test_queries_far_outside_the_grid_keep_bytes_from_replacing_the_tree():
    table = np.random.default_rng(1).normal(size=(90_000, 8))
    table[:30_000:41] = 1000
    assert searched(table, queries=30_000).choice.engine == "tree"


@pytest.mark.cpu_only
def test_one_query_of_a_wide_table_gets_bytes_at_once():
    assert searched(RNG.normal(size=(20_000, 100)), queries=1).choice.engine == "int8 scan"


@pytest.mark.cpu_only
def test_one_wild_value_does_not_end_the_fast_path():
    table = RNG.normal(size=(22_000, 24))
    table[2000, 3] = 1e12
    index = searched(table)
    assert index.choice.engine == "int8 scan"
    assert work_for(index, table[:50])[0] < 200


@pytest.mark.cpu_only
def test_a_tree_keeps_equal_values_together():
    table = np.column_stack([5 * (RNG.random((22_000, 4)) < 0.1), RNG.random(22_000)])
    assert work_for(searched(table), table[:200])[1] < 3


@pytest.mark.parametrize("width", [20, 300])
@pytest.mark.cpu_only
def test_bytes_leave_few_rows_to_measure_in_sorted_rows_too(width):
    table = RNG.normal(size=(42_000, width))
    table[2000:] = table[2000:][np.argsort(table[2000:, 0])]
    index = searched(table)
    assert index.choice.engine == "int8 scan"
    assert work_for(index, table[:60])[0] < 60 + width / 2


@pytest.mark.parametrize("scale", [1e39, 1e-30, 1e200, 1e-200, 1e-310])
@pytest.mark.parametrize("p", [1, 2, 3, 7.5, 100, np.inf])
def test_every_engine_at_the_ends_of_the_range(engine, scale, p):
    X = np.array([[3.0], [2], [1]]) * scale
    distances, rows = Index(X, fit_metric("minkowski", X, p=p)).nearest([[0]], 1)
    assert rows.item() == 2
    assert_allclose(distances, scale, rtol=1e-12)
