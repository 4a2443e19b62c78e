"""Split a distance among the columns that make it up, for explanations."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from nearkin.core.threads import spans
from nearkin.kernels.search.sparse import Lines, add_squared_differences
from nearkin.search.geometry import geometry_of
from nearkin.search.metric import Metric

_CELLS_AT_ONCE = 1 << 17


def column_shares(metric: Metric, queries: np.ndarray, rows: np.ndarray) -> np.ndarray | None:
    """For (q, columns) queries and their (q, k, columns) rows, parts that sum to each distance."""
    geometry = geometry_of(metric)
    if geometry is None or geometry.transform:
        return None
    listed = np.arange(rows.shape[0] * rows.shape[1]).reshape(rows.shape[:2])
    distances = geometry.measured(rows.reshape(-1, metric.width), queries, listed)
    with np.errstate(all="ignore"):
        parts = np.nan_to_num(_parts(metric, geometry.scales, queries[:, None], rows))
        shares = parts / parts.sum(axis=2, keepdims=True)
        return np.where(shares > 0, shares * distances[..., None], 0.0)


def _parts(metric: Metric, scales: np.ndarray, queries: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Each column's term of the metric's sum, up to a factor."""
    if metric.name == "jaccard":
        return ((queries != 0) != (rows != 0)) * 1.0
    if metric.name == "cosine":
        queries, rows = _unit(queries), _unit(rows)
    apart = np.abs(queries - rows)
    if metric.name == "hamming":
        return (apart > 0) * scales
    if metric.name == "gower":
        params, kinds = metric.params, np.array(metric.params["columns"])
        sized = np.where(kinds == "squared", (apart * scales) ** 2, apart * scales)
        parts = np.where(kinds == "mismatch", np.sign(apart) * scales, sized)
        typical = params["typical"] if params["missing"] == "typical" else 0
        charges = typical * params["weights"] / params["weights"].sum()
        return np.where(np.isnan(rows) & ~np.isnan(queries), charges, parts)
    return _over_largest(np.nan_to_num(apart) * scales) ** (metric.power or 2)


def _over_largest(values: np.ndarray) -> np.ndarray:
    return np.nan_to_num(values / np.abs(values).max(axis=2, keepdims=True))


def _unit(rows: np.ndarray) -> np.ndarray:
    rows = _over_largest(rows)
    return np.nan_to_num(rows / np.linalg.norm(rows, axis=2, keepdims=True))


def paired_squares(
    queries: Any, asking: np.ndarray, rows: Any, found: np.ndarray, owners: np.ndarray, count: int
) -> np.ndarray:
    """Pairs by owners: the squared differences of `queries[asking]` and `rows[found]`, summed over
    the columns of each of `count` owners. The rows are both dense or both CSR."""
    out = np.zeros((len(asking), count))
    if issparse(rows):
        add_squared_differences(_own_lines(queries), asking, _own_lines(rows), found, owners, out)
        return out
    owned = csr_array(
        (np.ones(len(owners)), owners, np.arange(len(owners) + 1)), (len(owners), count)
    )
    for span in spans(len(asking), 1 + _CELLS_AT_ONCE // len(owners)):
        out[span] = (queries[asking[span]] - rows[found[span]]) ** 2 @ owned
    return out


def _own_lines(matrix: csr_array) -> Lines:
    """The matrix's own arrays, whatever their types, since converting would take a copy."""
    matrix.sort_indices()
    return Lines(matrix.indptr, matrix.indices, matrix.data, matrix.data[:0])
