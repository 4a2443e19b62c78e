"""Convert the frames, arrays, lists and dicts of any library to a `Table` or a `Column`."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearkin.core.arrays import in_main_memory
from nearkin.core.display import counted
from nearkin.core.errors import InputError
from nearkin.table.names import record_columns, refuse_repeats
from nearkin.table.table import Column, Source, Table, spelled
from nearkin.table.text import quoted

_UNCONVERTIBLE = (pa.ArrowException, OverflowError, TypeError, ValueError)
_FEW_ROWS = 32
_SCALARS = frozenset([str, int, bool, type(None)])


def as_table(data: Any) -> Table:
    """View a frame of any library, a 2-D array, a list of rows or a dict as a table.

    A row may be a list or a dict. A dict on its own is one row, or has a column for each name.
    """
    if isinstance(data, Table):
        return data
    labels, values, n_rows = _parts(data)
    names, named = _labels(labels) if labels else ([f"x{n}" for n in range(len(values))], False)
    source = Source()
    columns = [column_of(name, cells, source) for name, cells in zip(names, values, strict=True)]
    if uneven := [column for column in columns if len(column) != n_rows]:
        raise InputError(
            f"Column {quoted(uneven[0].name)} has {counted(len(uneven[0]), 'value')}, but column "
            f"{quoted(names[0])} has {n_rows:,}. Give each a value for every row."
        )
    return table_of(columns, n_rows, source, named)


def few_rows(data: Any) -> tuple[list[str], bool, Sequence[Sequence[Any]]] | None:
    """The labels, whether they are names, and the cells of a few dicts or of a one-row frame.

    This is the fast path for single predictions, which builds no columns. Other input gives None.
    """
    if type(data) is pd.DataFrame and len(data) == 1:
        row = data.iloc[0]  # the quicker way, but it turns whole numbers beside floats into floats
        cells = row.tolist() if row.dtype == object else data.to_numpy(object)[0].tolist()
        return *_labels(data.columns.tolist()), [cells]
    records = None if isinstance(data, list) and len(data) > _FEW_ROWS else _records(data)
    return records and (*_labels(records[0]), records[1])


def plain_cell(value: Any) -> Any:
    """A cell as a Python value, and None for each library's gap."""
    if type(value) in _SCALARS:
        return value
    if isinstance(value, np.number | np.bool_ | np.str_) and not isinstance(value, np.timedelta64):
        value = value.item()
    gap = value is pd.NA or value is pd.NaT or (isinstance(value, float) and value != value)
    return None if gap else value


def as_column(data: Any, name: str = "target") -> Column:
    """View a series, a flat array, a list or a table of one column as a column."""
    values = _flat(data, name)
    if isinstance(values, Column):
        return values
    own = values.name if isinstance(values, pd.Series | nw.Series) else None
    return column_of(name if own in (None, "") else str(own), values, Source())


def table_of(columns: Sequence[Column], n_rows: int, source: Source, named: bool = True) -> Table:
    """Make a table of columns, and record its text in their `source` as evidence of notation."""
    columns = [column.without(source.missing) for column in columns]
    source.names = [column.name for column in columns]
    texts = (c for c in columns if c.holds == "text" and c.numbers is None and c.vectors is None)
    source.witnesses = {column.name: column.cells for column in texts}
    source.places = columns[0].places if columns else None
    return Table(columns, n_rows, source, named)


def column_of(
    name: str, values: Any, source: Source, places: NDArray[np.int64] | None = None
) -> Column:
    """Make a column of a list, an array or any library's series, in one of a few Arrow types."""
    if isinstance(values, Column):
        return replace(values, name=name, source=source)
    if isinstance(values, nw.Series) and isinstance(values.dtype, nw.Enum):
        column = column_of(name, values.to_arrow(), source)  # old polars drops the order
        return replace(column, declared=tuple(values.dtype.categories), ordered=True)
    if getattr(getattr(values, "dtype", None), "kind", "") == "c":
        raise InputError(f"Complex data not supported: column {quoted(name)} has no order.")
    try:
        given = _to_arrow(values)
    except _UNCONVERTIBLE:
        objects = list(map(plain_cell, values))
        numbers = [v if isinstance(v, int | float) and abs(v) < 1e300 else np.nan for v in objects]
        return Column(name, _as_text(objects), source, places, numbers=np.array(numbers, float))
    given = given.combine_chunks() if isinstance(given, pa.ChunkedArray) else given
    if pa.types.is_dictionary(given.type):
        levels, ordered = _simplified(given.dictionary), given.type.ordered
        cells, declared = levels.take(given.indices), tuple(levels.drop_null().to_pylist())
        return Column(name, cells, source, places, declared, ordered, stored=given)
    cells = _simplified(given)
    is_other = given.type != cells.type or pa.types.is_nested(given.type)
    return Column(name, cells, source, places, stored=given if is_other else None)


def _parts(data: Any) -> tuple[list[Any], Sequence[Any], int]:
    """The labels, the values of each column, and the number of rows. An array has no labels."""
    if records := _records(data):
        return records[0], list(map(list, zip(*records[1], strict=True))), len(records[1])
    if isinstance(data, Mapping):
        values = [v if isinstance(v, list) else _flat(v, str(label)) for label, v in data.items()]
        return list(data), values, len(values[0]) if values else 0
    if isinstance(data, pd.DataFrame):
        return list(data.columns), [series for _, series in data.items()], len(data)
    if isinstance(data, pa.Table | pa.RecordBatch):
        return data.column_names, data.columns, len(data)
    frame = nw.from_native(data, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return frame.columns, list(frame.iter_columns()), len(frame)
    array = _as_matrix(data)
    return [], _columns_of(array), len(array)


def _flat(data: Any, name: str) -> Any:
    """What `column_of` takes, from anything that holds one column."""
    if isinstance(data, Column | pd.Series | pa.Array | pa.ChunkedArray):
        return data
    if isinstance(data, pd.Categorical):  # an array would lose its order
        return pd.Series(data)
    data = nw.from_native(data, allow_series=True, eager_only=True, pass_through=True)
    data = data if isinstance(data, nw.Series | nw.DataFrame | Table) else _as_array(data)
    if not data.shape or data.shape[1:] not in ((), (1,)):
        raise InputError(
            f"The {name} must be one column, with a value per row; its shape is {data.shape}."
        )
    if isinstance(data, nw.DataFrame | Table):
        return as_table(nw.to_native(data, pass_through=True)).columns[0]
    return data if isinstance(data, nw.Series) else data.ravel()


def _records(data: Any) -> tuple[list[Any], Sequence[Sequence[Any]]] | None:
    """The labels and the rows of one dict of cells, or of a list of them."""
    if isinstance(data, Mapping):
        is_row = any(isinstance(v, str | bytes) or not hasattr(v, "__len__") for v in data.values())
        return (list(data), [list(data.values())]) if is_row else None
    if isinstance(data, list | tuple) and data and all(isinstance(row, Mapping) for row in data):
        keys = list(data[0])
        if all(list(row) == keys for row in data):  # so there are no spellings to match
            return keys, [list(row.values()) for row in data]
        columns = record_columns(data)
        return list(columns), list(zip(*columns.values(), strict=True)) or [()] * len(data)
    return None


def _labels(labels: Sequence[Any]) -> tuple[list[str], bool]:
    """Labels as text, and whether they are names rather than numbers."""
    names = list(map(str, labels))
    if len(set(names)) < len(names):
        refuse_repeats(names, "The table")
    return names, any(isinstance(label, str) for label in labels)


def _as_array(data: Any) -> NDArray[Any]:
    if np.ma.isMaskedArray(data):
        return np.where(np.ma.getmaskarray(data), None, data.data)  # type: ignore[call-overload]
    # As objects, so that the numbers in a list do not turn into text beside a word.
    return np.asarray(
        in_main_memory(data), dtype=object if isinstance(data, list | tuple) else None
    )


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


def _columns_of(array: NDArray[Any]) -> list[NDArray[Any]]:
    """Contiguous copies of the columns, transposed by blocks of rows that stay in cache."""
    dtype = array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")
    transposed = np.empty(array.shape[::-1], dtype)
    for start in range(0, len(array), 512):
        transposed[:, start : start + 512] = array[start : start + 512].T
    return list(transposed)


def _to_arrow(values: Any) -> pa.Array | pa.ChunkedArray:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if isinstance(values, nw.Series):
        if values.dtype not in (nw.Object, nw.Int128, nw.UInt128):  # Arrow has no such types
            return values.to_arrow()
        values = values.to_list()
    elif isinstance(
        dtype := getattr(values, "dtype", None), pd.SparseDtype | np.dtypes.StringDType
    ):
        values = np.asarray(values, object if dtype.kind == "T" else None)
    cells = pa.array(values, from_pandas=True)
    objects = isinstance(values, list) or values.dtype == object
    if objects and pa.types.is_temporal(cells.type):
        # Arrow would read them all as the first one is: with its zone or none, with a time or none.
        sorts = {
            (isinstance(v, datetime), getattr(v, "tzinfo", None) is None)
            for v in values
            if not pd.isna(v)
        }
        if len(sorts) > 1 or any(isinstance(v, int | float) and v == v for v in values):
            raise TypeError("dates of several sorts")
    return cells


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
    if types.is_decimal(kind) and kind.scale:
        return cells.cast(pa.string()).cast(pa.float64())
    if types.is_decimal(kind):
        with suppress(pa.ArrowInvalid):  # too long, and so text
            return cells.cast(pa.int64())
    if types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind):
        return cells.cast(pa.large_string())
    plain = (types.is_integer, types.is_boolean, types.is_null, types.is_duration)
    if any(test(kind) for test in (*plain, types.is_timestamp, types.is_date)):
        return cells
    if types.is_binary(kind) or types.is_large_binary(kind):
        return _as_text(c and c.decode(errors="backslashreplace") for c in cells.to_pylist())
    if isinstance(kind, pa.ExtensionType):  # pandas periods and intervals
        return _as_text(cells.to_pandas())
    lists = (types.is_list, types.is_large_list, types.is_fixed_size_list)
    if any(test(kind) for test in lists) and kind.value_type in (pa.float32(), pa.float64()):
        return cells
    return _as_text(cells.to_pylist())
