"""Blocks of exact distances for any metric: the general path, and what a full matrix is made of."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from nearkin.core.errors import InputError
from nearkin.kernels.search.rowwise import apply_compiled, is_compiled
from nearkin.search.checks import dense_queries
from nearkin.search.engines.inverted import InvertedIndex
from nearkin.search.engines.scan import KnownDistances
from nearkin.search.metric import BOOLEAN_SCIPY_METRICS, Metric


def general_engine(metric: Metric, rows: Any) -> KnownDistances:
    """The engine for sparse rows, precomputed distances, functions and SciPy's rarer metrics."""
    count, width = rows.shape
    if metric.name == "precomputed":
        return KnownDistances("precomputed", lambda given: partial(_given, given), count, 2 * count)
    if isinstance(metric.name, str) and issparse(rows):
        return InvertedIndex(metric, rows)
    between: Callable[[Any, Any], Any]
    if isinstance(metric.name, str):
        between, cycles = partial(_from_scipy, metric), 5 * width
    elif not callable(metric.name):
        between, cycles = metric.name.pairwise, 5 * width
    elif is_compiled(metric.name) and not metric.params and not issparse(rows):
        between, cycles = partial(_from_compiled, metric.name), 5 * width
    else:
        between, cycles = partial(_from_python, partial(metric.name, **metric.params)), 10_000
    table = rows if issparse(rows) else np.ascontiguousarray(rows, np.float64)

    def blocks_of(queries: Any) -> Callable[[slice], np.ndarray]:
        queries = csr_array(queries) if issparse(table) else dense_queries(queries)
        return lambda span: _as_distances(between(queries[span], table))

    engine = KnownDistances("general path", blocks_of, count, cycles * count)
    engine.threaded = cycles != 10_000  # a Python function holds the GIL, and may not be safe
    return engine


def refuse_negative(distances: Any) -> None:
    values = distances.data if issparse(distances) else distances
    if values.size and values.min() < 0:
        raise InputError(f"Negative values in data: a distance cannot be {values.min():g}.")


def _given(distances: Any, span: slice) -> Any:
    return distances[span] if issparse(distances) else dense_queries(distances[span])


def _as_distances(block: Any) -> np.ndarray:
    """A function's NaN means no neighbour, and its rounding below zero means zero."""
    block = np.array(block, np.float64, order="C")
    block[np.isnan(block)] = np.inf
    block[(block < 0) & (block > -1e-7)] = 0
    refuse_negative(block)
    return block


def _from_scipy(metric: Metric, queries: np.ndarray, table: np.ndarray) -> np.ndarray:
    from scipy.spatial.distance import cdist

    if metric.name in BOOLEAN_SCIPY_METRICS:
        queries, table = queries != 0, table != 0
    with np.errstate(invalid="ignore"):
        block = cdist(queries, table, metric.name, **metric.params)
    if np.isnan(block).any():  # SciPy's 0 / 0 between two empty rows
        block[np.isnan(block) & np.outer(~queries.any(axis=1), ~table.any(axis=1))] = 0
    return block


def _from_compiled(function: Any, queries: np.ndarray, table: np.ndarray) -> np.ndarray:
    block = np.empty((len(queries), len(table)))
    apply_compiled(function, queries, table, block)
    return block


def _from_python(function: Callable[[Any, Any], float], queries: Any, table: Any) -> list[Any]:
    def each(rows: Any) -> Any:
        return [rows[[i]] for i in range(rows.shape[0])] if issparse(rows) else rows

    rows = each(table)
    return [[function(query, row) for row in rows] for query in each(queries)]
