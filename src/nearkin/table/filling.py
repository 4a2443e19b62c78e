"""Write imputed values into the gaps of the caller's own table.

The result keeps the table's library and dtypes. In a column of text, a new cell is written the way
the others are, so a gap among `$1,200.50` and `$80.00` gets a dollar sign and two decimals.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import product
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearkin.table.frames import as_table
from nearkin.table.kinds.date import DateField
from nearkin.table.kinds.field import Field
from nearkin.table.kinds.measured import MeasuredField
from nearkin.table.parse.dates import EPOCH, zone_named
from nearkin.table.parse.notation import BARE, Parsed, shown_by_table
from nearkin.table.parse.numbers import NUMBERS, shared_unit
from nearkin.table.schema import Schema
from nearkin.table.table import Column, Table, matches, spelled

Patch = tuple[NDArray[np.bool_], pa.Array]  # the rows to fill, and a value for each

_SAMPLE = 1000
_GROUPED = re.compile(r"\d([.,'’ \u00a0\u2009\u202f])\d{3}(?!\d)")
_DAYS = (
    *("{0:%Y-%m-%d}", "{0:%Y/%m/%d}", "{0:%Y%m%d}", "{0:%Y-%m}", "{0:%b %Y}", "{0:%B %Y}"),
    *("{0:%d %b %Y}", "{0:%d-%b-%Y}", "{0:%d-%b-%y}", "{0.day} {0:%b %Y}", "{0.day} {0:%B %Y}"),
    *("{0:%Y%m}", "{0:%G-W%V}", "{0:%G W%V}", "{0:%GW%V}", "{0:%G-W%V-%u}"),
    *("{0:%b %d, %Y}", "{0:%b} {0.day}, {0:%Y}", "{0:%B} {0.day}, {0:%Y}"),
)
_DAY_AND_MONTH = (("{0:%d}", "{0:%m}"), ("{0.day}", "{0.month}"))
_TIMES = ("", " {0:%H:%M:%S}", "T{0:%H:%M:%S}", " {0:%H:%M}", " {0:%I:%M %p}")


def fill_gaps(X: Any, schema: Schema, matrix: NDArray[np.float64]) -> Any:
    """A copy of `X`, of the same type and dtypes, with its gaps filled from the encoded `matrix`.

    Cells that were present stay untouched, and so does a gap that is NaN in `matrix`.
    """
    table = as_table(X)
    patches, places = {}, {name: place for place, name in enumerate(table.names)}
    for (field, column), values in zip(schema.paired(table), schema.blocks(matrix), strict=True):
        if not is_fillable(field):
            continue
        gaps = is_gap(field.encode(column)) & ~field.unseen(column) & ~is_gap(values)
        if gaps.any():
            patches[places[column.name]] = gaps, _cells(field, column, values[gaps])
    if isinstance(X, Table):
        filled = {at: _filled(X.columns[at], *patch) for at, patch in patches.items()}
        return replace(X, columns=[filled.get(at, own) for at, own in enumerate(X.columns)])
    if isinstance(X, pd.DataFrame):
        return _fill_pandas(X, patches)
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return _fill_frame(frame, table, patches)
    is_list = isinstance(X, list | tuple)
    array = np.array(X, dtype=object if is_list else None)
    for at, (gaps, cells) in patches.items():
        if array.dtype.kind == "U":
            array = array.astype(np.result_type(array, np.array(cells.to_pylist())))
        array[gaps, at] = cells.to_pylist()
    only_floats = is_list and all(isinstance(cell, float) for cell in array.flat)
    return array.astype(float) if only_floats else array


def is_fillable(field: Field) -> bool:
    """Whether a field's gaps can be imputed: it has one coordinate, or is a number or a date."""
    return field.width == 1 or isinstance(field, MeasuredField)


def is_gap(block: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Which rows of a field's block have no value."""
    return np.asarray(np.isnan(block).all(axis=tuple(range(1, block.ndim))))


def _cells(field: Field, column: Column, encoded: NDArray[np.float64]) -> pa.Array:
    """Encoded values in the column's own type, or in the field's if the column is all gaps."""
    kind = column.cells.type
    if column.holds == "text":
        return pa.array(spell_like(column, field, encoded), kind)
    if field.has_levels or isinstance(field, DateField) != (column.holds == "date"):
        retyped = column.cells.null_count == len(column) and column.holds != field.holds
        if field.has_levels:
            cells = pa.array(field.decode(encoded))
        elif retyped:
            cells = pa.array(np.rint(encoded).astype(np.int64), pa.timestamp("s"))
        else:  # dates kept as numbers, such as 20240131
            cells = pa.array(spell_like(column, field, encoded))
        return cells if retyped else cells.cast(kind)
    if column.holds in ("date", "duration"):
        known = column.floats()
        by_day = column.holds == "date" and not (known[~np.isnan(known)] % 86400).any()
        seconds = np.rint(encoded / 86400) * 86400 if by_day else encoded
        ticks = pa.duration("us") if column.holds == "duration" else pa.timestamp("us")
        return pa.array(np.rint(seconds * 1e6).astype(np.int64)).cast(ticks).cast(kind, safe=False)
    if column.holds == "number":
        return pa.array(encoded).cast(pa.float64() if pa.types.is_null(kind) else kind)
    return pa.array(np.rint(encoded)).cast(kind, safe=False)


def _filled(column: Column, gaps: NDArray[np.bool_], values: pa.Array) -> Column:
    """The column with `values` in its gaps, both in `cells` and in the type that it came in."""
    if values.type != column.cells.type:  # it had gaps only
        column = replace(column, held=pa.nulls(len(column), values.type), stored=None)
    rows = np.where(gaps, len(column) + gaps.cumsum() - 1, np.arange(len(column)))
    cells, stored = pa.concat_arrays([column.cells, values]).take(rows), column.stored
    if stored is None or (kind := stored.type) in (pa.string(), pa.string_view()):
        return replace(column, held=cells, stored=stored and cells.cast(kind))
    # A value that some row has already is taken from that row, which serves for any type.
    rows = np.where(gaps, pc.index_in(cells, column.cells).fill_null(-1), rows)
    if len(new := cells.filter(rows < 0)):
        if pa.types.is_time(kind):
            new = pc.utf8_replace_slice(new, 0, 0, "1970-01-01 ").cast(pa.timestamp("us"))
        elif pa.types.is_decimal(kind):
            new = new.cast(pa.float64(), safe=False)
        elif pa.types.is_dictionary(kind):
            new = new.cast(kind.value_type).dictionary_encode()
        rows[rows < 0] = len(cells) + np.arange(len(new))
        stored = pa.concat_arrays([stored, new.cast(kind, safe=False)])
    return replace(column, held=cells, stored=stored.take(rows))


def _fill_pandas(frame: pd.DataFrame, patches: dict[int, Patch]) -> pd.DataFrame:
    # Built anew, because replacing one column of a wide frame takes time in proportion to all.
    columns = {at: series.reset_index(drop=True) for at, (_, series) in enumerate(frame.items())}
    for at, (gaps, cells) in patches.items():
        series, values = columns[at], cells.to_pandas()
        if isinstance(series.dtype, pd.CategoricalDtype):
            new = pd.Index(values.unique()).difference(series.cat.categories)
            series = series.cat.add_categories(new) if len(new) else series
        elif series.isna().all() and series.dtype.kind == "f" and values.dtype.kind not in "iuf":
            series = series.astype(object)  # a column of gaps only was float for want of a type
        filled = series.array.copy()
        filled[gaps] = values.astype(series.dtype).array
        columns[at] = pd.Series(filled, dtype=series.dtype)
    result = pd.DataFrame(columns, copy=True)
    result.index, result.columns, result.attrs = frame.index, frame.columns, frame.attrs
    return result


def _fill_frame(frame: nw.DataFrame, table: Table, patches: dict[int, Patch]) -> Any:
    backend = frame.implementation
    for at, (gaps, values) in patches.items():
        column, own = _filled(table.columns[at], gaps, values), frame[table.names[at]]
        if own.dtype == nw.Object:
            objects = own.to_numpy().copy()
            objects[gaps] = values.to_pylist()
            series = nw.new_series(own.name, objects.tolist(), own.dtype, backend=backend)
        else:
            cells = pa.table({own.name: column.stored or column.cells})
            series = nw.from_arrow(cells, backend=backend)[own.name]
        is_retyped = column.cells.type != table.columns[at].cells.type
        keeps = is_retyped or series.dtype == own.dtype
        frame = frame.with_columns(series if keeps else series.cast(own.dtype))
    return frame.to_native()


def spell_like(column: Column, field: Field, encoded: NDArray[np.float64]) -> list[str]:
    """Write encoded values as text in the style of `column`: its marks, unit and date format."""
    decoded = field.decode(encoded)
    if not isinstance(field, MeasuredField):
        return list(map(spelled, decoded))
    parsed = field.parsed(column.without(field.gap_words, by_value=False))
    if isinstance(field, DateField):
        spell = _date_speller(column, parsed, field)
    elif field.holds == "duration":
        spell = partial(_clock, with_seconds=matches(column.trimmed, r"\d+:\d+:.*").any())
    else:
        spell = _number_speller(column, parsed)
    mark = "," if parsed.convention == "," else "."

    def cell(word: object, value: float) -> str:
        if not isinstance(word, str):
            return spell(value)
        return word.replace(spelled(value), spelled(value).replace(".", mark))  # as in `>2,5`

    return list(map(cell, decoded, encoded.reshape(len(encoded), -1)[:, 0].tolist()))


def _number_speller(column: Column, parsed: Parsed) -> Callable[[float], str]:
    cells = column.trimmed.filter(~np.isnan(parsed.values)).unique()[:_SAMPLE].to_pylist()
    source, unit = column.source, shared_unit(parsed) or BARE
    mark = source.decimal or parsed.convention or shown_by_table(source, NUMBERS)
    mark = mark or ("," if source.separator == ";" else ".")
    fraction = re.compile(re.escape(mark) + r"(\d+)")
    decimals = {len(found[1]) if (found := fraction.search(cell)) else 0 for cell in cells}
    between = next((m for cell in cells for m in _GROUPED.findall(cell) if m != mark), "")
    scientific = not cells or any(re.search(r"\d[eE][-+]?\d", cell) for cell in cells)

    def spell(value: float) -> str:
        digits = f"{abs(value):.7g}" if scientific else f"{abs(value):,.{max(decimals)}f}"
        negative = value < 0 and bool(digits.strip("0."))
        if len(decimals) > 1 and not scientific:
            digits = digits.rstrip("0").rstrip(".")
        digits = digits.translate({ord(","): between, ord("."): mark})
        return "-" * negative + unit.replace(BARE, digits)

    return spell


def _date_speller(column: Column, parsed: Parsed, field: DateField) -> Callable[[float], str]:
    if field.zone:
        zone = zone_named(field.zone)
        return lambda seconds: _moment(seconds).replace(tzinfo=UTC).astimezone(zone).isoformat()
    rows = np.flatnonzero(~np.isnan(parsed.values))[:30]
    moments = list(map(_moment, parsed.values[rows]))
    cells = column.trimmed.take(rows).to_pylist()
    step = -1 if (parsed.convention or field.date_order) == "month-first" else 1
    numeric = [
        mark.join([*pair[::step], year])
        for pair, mark, year in product(_DAY_AND_MONTH, "/.-", ("{0:%Y}", "{0:%y}"))
    ]
    layout = max(
        (day + clock for day, clock in product([*_DAYS, *numeric], _TIMES)),
        key=lambda form: sum(form.format(m) == c for m, c in zip(moments, cells, strict=True)),
    )
    return lambda seconds: layout.format(_moment(seconds))


def _clock(duration: float, with_seconds: object) -> str:
    seconds = round(duration)
    minutes = f"{seconds // 3600:02}:{seconds // 60 % 60:02}"
    return f"{minutes}:{seconds % 60:02}" if with_seconds else minutes


def _moment(seconds: float) -> datetime:
    return EPOCH + timedelta(seconds=round(seconds))
