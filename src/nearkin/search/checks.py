"""Bring a table of numbers into a form that the kernels take, refusing values that they cannot."""

from typing import Any, NoReturn

import numpy as np
from scipy.sparse import csr_array, issparse

from nearkin.core.errors import InputError
from nearkin.core.threads import run_spans

_KEPT = tuple(map(np.dtype, (np.float64, np.float32, np.uint8, np.bool_)))


class CellError(InputError):
    """A value that cannot be used. Rows and columns count from 0."""

    def __init__(self, problem: str, row: int, column: int) -> None:
        super().__init__(f"Row {row}, column {column} {problem}")
        self.problem, self.row, self.column = problem, row, column

    def __reduce__(self) -> tuple[type, tuple[str, int, int]]:
        return CellError, (self.problem, self.row, self.column)


def checked_rows(
    X: Any,
    allow_gaps: bool,
    width: int | None = None,
    copy: bool = False,
    n_jobs: int | None = None,
) -> Any:
    """Return `X` as canonical float64 CSR, or as an array of a type that needs no widening."""
    sparse = not isinstance(X, np.ndarray) and issparse(X)
    X = X if sparse else np.asarray(X)
    if X.ndim != 2 or (width is not None and X.shape[1] != width):
        wanted = "a 2-D table" if width is None else f"{width} columns"
        raise InputError(f"Expected {wanted}, but the rows have shape {X.shape}.")
    if X.dtype.kind == "c":
        raise InputError("Complex numbers have no distance here; pass real ones.")
    if sparse:
        return _checked_sparse(X, allow_gaps)
    if X.dtype not in _KEPT:
        X, copy = X.astype(np.float64, order="C"), False
    if X.size < 256 and not copy and np.count_nonzero(np.isfinite(X)) == X.size:
        return X  # one query should not pay for threads
    rows = np.empty(X.shape, X.dtype) if copy else X

    def usable(span: slice) -> bool:
        if copy:
            rows[span] = X[span]
        return X.dtype.kind != "f" or bool(_usable(rows[span], allow_gaps).all())

    if not all(run_spans(usable, X.shape, n_jobs)):
        row, column = divmod(int(_usable(X, allow_gaps).argmin()), X.shape[1])
        _refuse(X[row, column], row, column)
    return rows


def dense_queries(queries: Any) -> np.ndarray:
    """A writable, contiguous float64 copy, so that the kernels need one specialisation."""
    dense = queries if isinstance(queries, np.ndarray) else queries.toarray()
    return np.array(dense, np.float64, order="C")


def _checked_sparse(X: Any, allow_gaps: bool) -> csr_array:
    rows = csr_array(X, dtype=np.float64, copy=True)
    rows.sum_duplicates()
    usable = _usable(rows.data, allow_gaps)
    if not usable.all():
        entry = int(usable.argmin())
        row = int(np.searchsorted(rows.indptr, entry, "right")) - 1
        _refuse(rows.data[entry], row, int(rows.indices[entry]))
    return rows


def _usable(values: np.ndarray, allow_gaps: bool) -> np.ndarray:
    return ~np.isinf(values) if allow_gaps else np.isfinite(values)


def _refuse(value: float, row: int, column: int) -> NoReturn:
    if np.isinf(value):
        raise CellError("holds infinity. Replace it with a number or leave it empty.", row, column)
    raise CellError(
        "is missing (NaN), which this metric cannot take. Fill it, or use metric='gower', "
        "metric='nan_euclidean' or an Auto estimator.",
        row,
        column,
    )
