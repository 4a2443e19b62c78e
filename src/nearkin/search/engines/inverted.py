"""The engine for sparse rows, which goes through the rows that share a query's columns."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from nearkin.kernels.jit.lanes import BLOCK
from nearkin.kernels.search import sparse
from nearkin.kernels.search.collector import Found, collector_for
from nearkin.kernels.search.sparse_pruning import Graded, Workspace, search_pruned
from nearkin.search.engines.scan import KnownDistances
from nearkin.search.metric import Metric

_GRADES = 10  # each has columns twice as long as the last, up to all the rows
_SPARSE_KINDS = {
    "euclidean": sparse.EUCLIDEAN,
    "manhattan": sparse.MANHATTAN,
    "cosine": sparse.COSINE,
    "jaccard": sparse.JACCARD,
}


class InvertedIndex(KnownDistances):
    """The engine that lists, for each column, the sparse rows that have a value in it."""

    def __init__(self, metric: Metric, rows: csr_array) -> None:
        self.name, self.n_rows, self.cycles = "inverted index", rows.shape[0], 10 * rows.shape[0]
        self.kind = _SPARSE_KINDS[metric.name]
        self.scales = metric.params["w"] ** (1 / (metric.power or 1)) if metric.params else None
        rows, self.sizes = self._scaled(rows)
        self.rows, self.columns = _lines(rows, self.scales), _lines(rows.tocsc(), None)

    def collect(self, queries: Any, picks: np.ndarray, found: Found) -> None:
        if self._graded:
            done, size = np.empty(len(picks), bool), self.n_rows + BLOCK
            lists = (np.empty(size, kind) for kind in (np.float32, np.uint16, np.uint16, np.int32))
            space = Workspace(np.zeros(queries.shape[1]), *lists)
            scaled, sizes = self._scaled(csr_array(queries, dtype=np.float64))
            collector = collector_for(found, picks)
            search_pruned(self._graded, _lines(scaled, None), sizes, collector, space, done)
            if done.all():
                return
            queries, picks = queries[~done], picks[~done]
        super().collect(queries, picks, found)

    @cached_property
    def _graded(self) -> Graded | None:
        """None unless distances come from plain products, which float32 can hold."""
        rows, count = self.rows, self.n_rows
        products = self.kind in (sparse.COSINE, sparse.EUCLIDEAN)
        if not products or self.scales is not None or not self.sizes.max() < 1e30:
            return None
        grades = np.frexp(np.diff(self.columns.offsets) * 2 ** (_GRADES - 1) // (count + 1))[1]
        by_grade = rows.values**2, grades[rows.indices], rows.offsets
        squares = csr_array(by_grade, shape=(count, _GRADES + 1)).toarray().T
        tails = np.sqrt(np.cumsum(squares[:0:-1], axis=0)[::-1]).astype(np.float32, "C")
        sizes = np.ones(count) if self.kind == sparse.COSINE else self.sizes
        bounds = (sizes / 2).astype(np.float32), grades.astype(np.uint8), tails
        return Graded(self.kind, rows, self.columns, sizes, float(np.median(sizes)), *bounds)

    def blocks_of(self, queries: Any) -> Callable[[slice], np.ndarray]:
        queries, sizes = self._scaled(csr_array(queries, dtype=np.float64))
        both = (_lines(queries, self.scales), sizes, self.rows, self.sizes, self.columns)

        def block(span: slice) -> np.ndarray:
            out = np.zeros((span.stop - span.start, self.n_rows))
            sparse.sparse_distances(self.kind, *both, span.start, out)
            return out

        return block

    def _scaled(self, rows: csr_array) -> tuple[csr_array, np.ndarray]:
        """The rows as the kernel takes them, and their sizes."""
        counts, values, sizes = np.diff(rows.indptr), rows.data, np.zeros(rows.shape[0])
        starts, lengths = rows.indptr[:-1][counts > 0], counts[counts > 0]
        if self.kind == sparse.JACCARD:
            values = (values != 0) * 1.0
        elif self.kind == sparse.COSINE:
            largest = np.maximum.reduceat(np.abs(values), starts).clip(5e-324)
            values = values / np.repeat(largest, lengths)
            values /= np.repeat(np.sqrt(np.add.reduceat(values**2, starts)).clip(1e-300), lengths)
        with np.errstate(over="ignore"):
            sized = values if self.scales is None else values * self.scales[rows.indices]
            parts = np.abs(sized) if self.kind == sparse.MANHATTAN else sized * sized
            sizes[counts > 0] = np.add.reduceat(parts, starts)
        return csr_array((values, rows.indices, rows.indptr), rows.shape), sizes


def _lines(matrix: Any, scales: np.ndarray | None) -> sparse.Lines:
    offsets, indices = matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32)
    values = np.require(matrix.data, np.float64, ["C", "W"])
    return sparse.Lines(offsets, indices, values, values[:0] if scales is None else scales[indices])
