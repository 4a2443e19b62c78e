"""A file as a typed pandas frame."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.atomic import FilePath
from nearkin.core.errors import InputError
from nearkin.core.threads import run_all
from nearkin.io.files import read_raw, threads_for
from nearkin.io.source import TYPED_FORMATS, ReadOptions
from nearkin.table.kinds.field import Profile
from nearkin.table.kinds.registry import Kind, asked_kinds, field_of
from nearkin.table.table import Column, Source, Table, for_each
from nearkin.table.typed import typed


def read_table(
    path: FilePath,
    *,
    encoding: str | None = None,
    sep: str | None = None,
    sheet: str | int | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    header: bool = True,
    missing: str | float | Sequence[str | float] | None = None,
    kinds: Mapping[Any, Kind] | None = None,
) -> pd.DataFrame:
    """Read delimited text, a workbook, JSON records, Parquet, Feather or ARFF, as it was saved.

    Each option is worked out from the file unless it is given. Where the file leaves real doubt,
    the error names the cell and the option that settles it.

    Parameters
    ----------
    path : str or path
        The file, compressed or not and under any name, a folder of Parquet parts, or ``"-"`` for
        standard input.
    encoding : str, optional
        Needed for text that is not UTF-8, UTF-16 or Windows-1252.
    sep : str, optional
        The character between cells.
    sheet : str or int, optional
        A workbook's sheet, by name or by number from 1.
    decimal : {".", ","}, optional
        The decimal mark.
    dates : {"day-first", "month-first"}, optional
        The order in a date such as 03/04/2024.
    header : bool, default True
        With False every row is data, and the columns are called ``x0``, ``x1`` and so on.
    missing : value or list of values, optional
        Further cells to read as gaps, such as ``-999``.
    kinds : mapping, optional
        Column name to kind, for columns that should not be read as they look. ``"number"`` and
        ``"date"`` make any other cell a gap, ``"category"`` and ``"ordered"`` give a categorical,
        and ``"identifier"`` and ``"free text"`` keep the text.

    Returns
    -------
    pandas.DataFrame
        Numbers, dates, booleans and text. Times keep their zone, and ``85 days`` is a timedelta.
        Codes with leading zeros and long identifiers stay text.
        ``attrs["notes"]``, if present, lists what was assumed or skipped; each is also a warning.

    Raises
    ------
    InputError
        If the file is missing, ragged, ambiguous or past a limit.

    Examples
    --------
    >>> from nearkin import read_table
    >>> read_table("examples/penguins.csv").shape
    (344, 8)
    """
    gaps = [] if missing is None else np.ravel(np.array(missing, object)).tolist()
    table = read_raw(path, ReadOptions(encoding, sep, sheet, decimal, dates, header, gaps))
    asked = asked_kinds(table, kinds)
    series = _for_each_column(lambda c: _to_pandas(_cells(c, table, asked.get(c.name))), table)
    frame = pd.DataFrame(dict(zip(table.names, series, strict=True)), copy=False)
    if table.source.notes:
        frame.attrs["notes"] = list(table.source.notes)
    return frame


@dataclass(eq=False)
class _DeferringSource(Source):
    """A source that keeps its remarks back."""

    deferred: list[tuple[str, str | None]] = field(default_factory=list)

    def note(self, text: str, remedy: str | None = None) -> None:
        self.deferred.append((text, remedy))


def _for_each_column(convert: Callable[[Column], pd.Series], table: Table) -> list[pd.Series]:
    """Convert the columns on threads. Warnings and refusals still come in the columns' order."""
    shared = {own.name: getattr(table.source, own.name) for own in fields(Source)}

    def attempt(column: Column) -> tuple[_DeferringSource, pd.Series | InputError]:
        source = _DeferringSource(**shared)
        try:
            return source, convert(replace(column, source=source))
        except InputError as fault:
            return source, fault

    def outcome(attempted: tuple[_DeferringSource, pd.Series | InputError]) -> pd.Series:
        source, result = attempted
        for remark in source.deferred:
            table.source.note(*remark)
        if isinstance(result, InputError):
            raise result
        return result

    return for_each(outcome, run_all(attempt, table.columns, threads_for(len(table))))


def _cells(column: Column, table: Table, kind: Kind | None) -> pa.Array:
    if kind is not None:
        return field_of(Profile(column, table), kind).typed(column)
    if column.declared is not None:
        levels = pa.array(column.declared, column.cells.type)
        codes = pc.index_in(column.cells, levels)
        return pa.DictionaryArray.from_arrays(codes, levels, ordered=column.ordered)
    if column.stored and pa.types.is_nested(column.stored.type):
        return column.stored
    return column.cells if table.source.format in TYPED_FORMATS else typed(column)


def _to_pandas(cells: pa.Array) -> pd.Series:
    if pa.types.is_date(cells.type):
        cells = cells.cast(pa.timestamp("us"))
    elif pa.types.is_null(cells.type):
        cells = cells.cast(pa.float64())
    elif cells.null_count and pa.types.is_boolean(cells.type):
        return cells.to_pandas(types_mapper=lambda _: pd.BooleanDtype())
    elif cells.null_count and pa.types.is_integer(cells.type):
        ends = pc.min_max(cells).as_py().values()
        if any(abs(end or 0) >= 2**53 for end in ends):  # as floats they would lose digits
            return cells.to_pandas(types_mapper=pd.ArrowDtype)
    return cells.to_pandas().copy()  # Arrow's own memory is read-only
