"""The engine for sparse rows, which goes through the rows that share a query's columns."""

from collections.abc import Callable
from functools import cached_property
from hashlib import sha256
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from nearkin.core.threads import spans
from nearkin.kernels.jit.lanes import BLOCK
from nearkin.kernels.search import sparse
from nearkin.kernels.search.collector import Found, collector_for
from nearkin.kernels.search.sparse_pruning import Graded, Workspace, search_pruned
from nearkin.search.engines.scan import KnownDistances
from nearkin.search.metric import Metric

_GRADES = 10  # each has columns twice as long as the last, up to all the rows
_COMMON, _WEIGHTY = 0.2, 0.25  # shares of the rows, and of their squared lengths
_PRODUCTS_AT_ONCE = 1 << 20
_SPARSE_KINDS = {
    "euclidean": sparse.EUCLIDEAN,
    "manhattan": sparse.MANHATTAN,
    "cosine": sparse.COSINE,
    "jaccard": sparse.JACCARD,
}


class _Common(NamedTuple):
    """Columns as dense float32 lines. Equal ones, such as the n-grams of one word, share a line."""

    columns: np.ndarray
    to_lines: csr_array  # (all columns, lines): adds up a query's values for each line
    lines: np.ndarray


class InvertedIndex(KnownDistances):
    """The engine that lists, for each column, the sparse rows that have a value in it."""

    def __init__(self, metric: Metric, rows: csr_array) -> None:
        self.name, self.n_rows, self.cycles = "inverted index", rows.shape[0], 10 * rows.shape[0]
        self.kind = _SPARSE_KINDS[metric.name]
        self.scales = metric.params["w"] ** (1 / (metric.power or 1)) if metric.params else None
        rows, self.sizes = self._scaled(rows)
        self.rows, self.columns = _lines(rows, self.scales), _lines(rows.tocsc(), None)

    @property
    def uses_blas(self) -> bool:  # type: ignore[override]
        return self._graded is not None and len(self._common.lines) > 0

    def collect(self, queries: Any, picks: np.ndarray, found: Found) -> None:
        if self._graded:
            done = self._collect_pruned(self._graded, queries, picks, found)
            if done.all():
                return
            queries, picks = queries[~done], picks[~done]
        super().collect(queries, picks, found)

    def _collect_pruned(
        self, graded: Graded, queries: Any, picks: np.ndarray, found: Found
    ) -> np.ndarray:
        """Returns which of the queries are done."""
        done, size = np.empty(len(picks), bool), self.n_rows + BLOCK
        _, to_lines, block = self._common
        lists = (np.empty(size, kind) for kind in (np.uint16, np.uint16, np.int32))
        space = Workspace(np.zeros(queries.shape[1]), np.empty(size, np.float32), *lists)
        scaled, sizes = self._scaled(csr_array(queries, dtype=np.float64))
        lines = _lines(scaled, None)
        # A query that overflows float32 is not pruned.
        with np.errstate(all="ignore"):
            dense = (scaled @ to_lines).toarray().astype(np.float32) if len(block) else None
            at_once = len(picks) if dense is None else max(16, _PRODUCTS_AT_ONCE // self.n_rows)
            for span in spans(len(picks), at_once):
                products = block[:0] if dense is None else dense[span] @ block
                own = lines._replace(offsets=lines.offsets[span.start : span.stop + 1]), sizes[span]
                collector = collector_for(found, picks[span])
                search_pruned(graded, *own, products, collector, space, done[span])
        return done

    @cached_property
    def _common(self) -> _Common:
        """The columns that many rows have.

        A matrix product takes those far sooner than their lists do. There are none unless they
        weigh much, as numbers or a vector beside text do, since light ones are mostly skipped.
        """
        rows, is_common = self.rows, np.diff(self.columns.offsets) >= _COMMON * self.n_rows
        squares = np.bincount(rows.indices, rows.values**2, len(is_common))
        common = np.flatnonzero(is_common & (squares[is_common].sum() > _WEIGHTY * squares.sum()))
        block, columns = np.zeros((len(common), self.n_rows), np.float32), self.columns
        lines: dict[bytes, int] = {}  # by a hash of their values
        places = np.empty(len(common), np.int64)
        for place, column in enumerate(common):
            entries, line = slice(*columns.offsets[column : column + 2]), block[len(lines)]
            line[:] = 0
            line[columns.indices[entries]] = columns.values[entries]
            places[place] = lines.setdefault(sha256(line).digest(), len(lines))
        shape = len(is_common), len(lines)
        to_lines = csr_array((np.ones(len(common)), (common, places)), shape)
        return _Common(common, to_lines, block[: len(lines)])

    @cached_property
    def _graded(self) -> Graded | None:
        """None unless distances come from plain products, which float32 can hold."""
        rows, count = self.rows, self.n_rows
        products = self.kind in (sparse.COSINE, sparse.EUCLIDEAN)
        if not products or self.scales is not None or not self.sizes.max() < 1e30:
            return None
        grades = np.frexp(np.diff(self.columns.offsets) * 2 ** (_GRADES - 1) // (count + 1))[1]
        grades[self._common.columns] = -1  # they are all taken first
        by_grade = rows.values**2, grades.clip(0)[rows.indices], rows.offsets
        squares = csr_array(by_grade, shape=(count, _GRADES + 1)).toarray().T
        tails = np.sqrt(np.cumsum(squares[:0:-1], axis=0)[::-1]).astype(np.float32, "C")
        sizes = np.ones(count) if self.kind == sparse.COSINE else self.sizes
        bounds = (sizes / 2).astype(np.float32), grades.astype(np.int8), tails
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
