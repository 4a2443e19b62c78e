"""Frames and arrays of any library, as tables."""

from collections.abc import Iterator, Sequence
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearkin.core.errors import InputError
from nearkin.table.column import Column, spelled
from nearkin.table.names import refuse_repeats
from nearkin.table.source import Source
from nearkin.table.table import Table
from nearkin.table.text import quoted

_UNCONVERTIBLE = (pa.ArrowException, OverflowError, TypeError, ValueError)


def as_table(data: Any) -> Table:
    """View a pandas, polars or PyArrow frame, a 2-D array or a list of rows as a table."""
    if isinstance(data, Table):
        return data
    source = Source()
    if isinstance(data, pa.RecordBatch):
        data = pa.Table.from_batches([data])
    if isinstance(data, pd.DataFrame | pa.Table):
        labels = data.column_names if isinstance(data, pa.Table) else data.columns
        refuse_repeats([str(label) for label in labels], "The table")
    frame = nw.from_native(data, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        columns = [_from_series(series, source) for series in frame.iter_columns()]
        named = any(isinstance(label, str) for label in frame.columns)
        return table_of(columns, len(frame), source, named)
    array = _as_matrix(data)
    columns = [
        column_of(f"x{position}", values, source)
        for position, values in enumerate(_columns_of(array))
    ]
    return table_of(columns, len(array), source, named=False)


def as_column(data: Any, name: str = "target") -> Column:
    """View a series, a flat array, a list or a table of one column as a column."""
    if isinstance(data, Column):
        return data
    if isinstance(data, pa.Array | pa.ChunkedArray):
        return column_of(name, data, Source())
    series = nw.from_native(data, allow_series=True, eager_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        return _from_series(series.alias(name) if series.name in (None, "") else series, Source())
    if isinstance(series, nw.DataFrame | Table):
        if series.shape[1] == 1:
            return as_table(data).columns[0]
        shape: tuple[int, ...] = series.shape
    else:
        array = _as_array(data)
        if array.ndim == 1 or array.shape[1:] == (1,):
            return column_of(name, array.ravel(), Source())
        shape = array.shape
    raise InputError(f"The {name} must be one column, with a value per row; its shape is {shape}.")


def table_of(columns: Sequence[Column], n_rows: int, source: Source, named: bool = True) -> Table:
    """Join columns of one source, whose first table speaks for its spelling."""
    source.witnesses = source.witnesses or [c.cells for c in columns if c.holds == "text"]
    return Table(columns, n_rows, source, named)


def column_of(
    name: str, values: Any, source: Source, places: NDArray[np.int64] | None = None
) -> Column:
    """Make a column of anything Arrow can read, in one of the few types that columns have."""
    if getattr(getattr(values, "dtype", None), "kind", "") == "c":
        raise InputError(f"Complex data not supported: column {quoted(name)} has no order.")
    cells = _to_arrow(values)
    if not pa.types.is_dictionary(cells.type):
        return Column(name, _simplified(cells), source, places)
    levels = _simplified(cells.dictionary)
    declared = tuple(levels.drop_null().to_pylist())
    return Column(name, levels.take(cells.indices), source, places, declared, cells.type.ordered)


def _from_series(series: nw.Series, source: Source) -> Column:
    name, native = str(series.name), series.to_native()
    if isinstance(native, pd.Series):
        sparse = isinstance(native.dtype, pd.SparseDtype)
        return column_of(name, native.sparse.to_dense() if sparse else native, source)
    if series.dtype == nw.Object:
        return column_of(name, series.to_list(), source)
    return column_of(name, series.to_arrow(), source)


def _as_array(data: Any) -> NDArray[Any]:
    if np.ma.isMaskedArray(data):
        return np.where(np.ma.getmaskarray(data), None, data.data)  # type: ignore[call-overload]
    # As objects, so that the numbers in a list do not turn into text beside a word.
    return np.asarray(data, dtype=object if isinstance(data, list | tuple) else None)


def _as_matrix(data: Any) -> NDArray[Any]:
    if hasattr(data, "tocsr"):
        raise InputError("Sparse input is not supported here. Make it dense with .toarray().")
    array = _as_array(data)
    if array.ndim == 0:
        raise InputError(
            "Expected a table (a pandas, polars or PyArrow frame, or a 2-D array), not "
            f"{type(data).__name__}. A file is read with nearkin.read_table."
        )
    if array.ndim != 2:
        raise InputError(
            f"Expected a 2-D table with rows of one length, not an array of shape {array.shape}. "
            "Reshape your data: .reshape(-1, 1) makes one column and .reshape(1, -1) one row."
        )
    return array


def _columns_of(array: NDArray[Any]) -> Iterator[NDArray[Any]]:
    """Contiguous copies of the columns, transposed by blocks of rows that stay in cache."""
    transposed = np.empty(array.shape[::-1], array.dtype.newbyteorder("="))
    for start in range(0, len(array), 512):
        transposed[:, start : start + 512] = array[start : start + 512].T
    return iter(transposed)


def _to_arrow(values: Any) -> pa.Array:
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        try:
            values = pa.array(values, from_pandas=True)
        except _UNCONVERTIBLE:
            return _as_text(values)
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def _as_text(values: Any) -> pa.Array:
    texts = [None if pd.isna(value) is True else spelled(value) for value in values]
    return pa.array(texts, pa.large_string())


def _simplified(cells: pa.Array) -> pa.Array:
    kind, types = cells.type, pa.types
    if types.is_float16(kind):
        return _simplified(cells.cast(pa.float32()))
    if types.is_floating(kind):
        gaps = pc.is_nan(cells)
        return pc.if_else(gaps, None, cells) if gaps.true_count else cells
    if types.is_decimal(kind):
        return cells.cast(pa.string()).cast(pa.float64()) if kind.scale else _whole(cells)
    if types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind):
        return cells.cast(pa.large_string())
    plain = (types.is_integer, types.is_boolean, types.is_null, types.is_duration)
    if any(test(kind) for test in (*plain, types.is_timestamp, types.is_date)):
        return cells
    if types.is_binary(kind) or types.is_large_binary(kind):
        return _as_text(c and c.decode(errors="backslashreplace") for c in cells.to_pylist())
    if isinstance(kind, pa.ExtensionType):  # pandas periods and intervals
        return _as_text(cells.to_pandas())
    return _as_text(cells.to_pylist())


def _whole(decimals: pa.Array) -> pa.Array:
    try:
        return decimals.cast(pa.int64())
    except pa.ArrowInvalid:
        return decimals.cast(pa.large_string())
