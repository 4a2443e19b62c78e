"""Read JSON: one record to a line, or one value that holds the table in any of pandas' orients."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from nearkin.core.display import printable
from nearkin.core.errors import InputError
from nearkin.io.cells import array_of
from nearkin.io.csv.dialect import detect_encoding
from nearkin.io.layout import check_names, heads_values, is_data, names_held
from nearkin.io.source import HELD_CELLS, Block, FileSource
from nearkin.table.names import record_columns
from nearkin.table.table import spelled
from nearkin.table.text import listed, quoted

_BETWEEN = re.compile(r"([\s\ufeff]|(#|//|```).*)*+")  # with comments and Markdown's fences

Record = dict[str, Any]

# Where an answer of a web service has its rows, as opposed to its fields, links or errors.
_USUAL_KEYS = ("records", "data", "rows", "results", "items", "features", "value", "values", "hits")
_ROW_LABEL = re.compile(r"-?\d+|\d{4}-\d\d-\d\d.*")  # a number or a date


def read(file: BinaryIO, source: FileSource) -> Iterator[Block]:
    """A column for each key, and for each key of a nested object. An absent key is a gap."""
    source.row_word = "record"
    encoding = source.options.encoding or detect_encoding(file, source)
    try:
        values = list(_values(file.read().decode(encoding)))
        records = records_of(values[0] if len(values) == 1 else values, source)
        if not records:
            raise InputError(f"{source.name} is JSON with no records.")
        if len(set().union(*records)) * len(records) > HELD_CELLS:
            most = f"{HELD_CELLS:,} cells"
            raise InputError(f"{source.name} is past JSON's limit of {most}. Use CSV or Parquet.")
        columns = {name: array_of(cells, source) for name, cells in record_columns(records).items()}
        check_names(list(columns), source)
    except InputError:
        raise
    except (ValueError, OverflowError, RecursionError) as error:
        raise InputError(f"{source.name} is not valid JSON: {printable(error, 120)}.") from error
    yield pa.table(columns), np.arange(len(records)) + 1


def _values(text: str) -> Iterator[Any]:
    decoder, end = json.JSONDecoder(), 0
    while (skip := _BETWEEN.match(text, end)) and skip.end() < len(text):
        value, end = decoder.raw_decode(text, skip.end())
        yield value


def records_of(value: Any, source: FileSource) -> list[Record]:
    """The flat records of the table in a JSON value, in any of pandas' orients and at any depth.

    An object that holds no table is one record.
    """
    if not isinstance(value, dict) or _is_table(value):
        return _records(value, source)
    inner = dict(_members(value))
    if not any(map(_is_table, inner.values())):
        if len(value) == 1 and _all_are(list, value.values()):  # a list of rows, or one column
            (cells,) = value.values()
            return _records(cells if _all_are(list, cells) else value, source)
        if _all_are(list, value.values()):
            raise InputError(f"{source.name} is JSON, but not records, nor columns of one length.")
        return _records(value, source) if _is_grid(value) else [_flat(value)]
    usual = [
        path
        for path, part in inner.items()
        if path[-1].lower() in _USUAL_KEYS and (isinstance(part, list) or _is_table(part))
    ]
    paths = [path for path in inner if path in usual or _is_table(inner[path])]
    chosen, *rivals = usual or paths
    records = [] if rivals else _records(inner[chosen], source)
    # One row to predict may have a list of objects among its cells.
    own, names = _flat(value), list(records[0]) if records else []
    if names_held(list(own), source.expected) > names_held(names, source.expected):
        return [own]
    if rivals:
        places = listed([".".join(path) for path in paths])
        raise InputError(f"{source.name} has tables under several keys: {places}. Keep one.")
    if len(paths) > 1:
        source.note(f"Read the table under {quoted('.'.join(chosen))} in {source.name}.")
    return records


def _members(value: Record, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Everything in an object and in the objects within it, except what is inside a table."""
    for key, part in value.items():
        yield (*path, key), part
        if isinstance(part, dict) and not _is_table(part):
            yield from _members(part, (*path, key))


def _is_table(value: Any) -> bool:
    """Whether a value is a table by its shape, wherever it stands."""
    if not isinstance(value, dict):
        return isinstance(value, list) and bool(value) and isinstance(value[0], dict)
    if _is_split(value) or _has_schema(value):
        return True
    if _is_grid(value):
        return _are_row_labels(value) or all(map(_are_row_labels, value.values()))
    columns = list(value.values())
    are_lists = _all_are(list, columns) and not any(map(_is_table, columns))
    return are_lists and len(columns) > 1 and len({*map(len, columns)}) == 1 and bool(columns[0])


def _is_split(value: Record) -> bool:
    names, rows = value.get("columns"), value.get("data")
    return isinstance(names, list) and isinstance(rows, list) and _all_are(list, rows)


def _has_schema(value: Record) -> bool:
    schema, rows = value.get("schema"), value.get("data")
    return isinstance(schema, dict) and isinstance(rows, list) and _all_are(dict, rows)


def _is_grid(value: Record) -> bool:
    """Whether an object is of objects that share a key, as its rows or as its columns."""
    parts = list(value.values())
    return bool(parts) and _all_are(dict, parts) and bool(set(parts[0]).intersection(*parts))


def _are_row_labels(keys: Collection[str]) -> bool:
    return all(map(_ROW_LABEL.fullmatch, keys))


def _all_are(kind: type, values: Iterable[Any]) -> bool:
    return all(isinstance(value, kind) for value in values)


def _records(table: Any, source: FileSource) -> list[Record]:
    index = None
    if isinstance(table, list) and _all_are(dict, table):
        records = table
    elif isinstance(table, list) and _all_are(list, table):
        records = _named(*_header_and_rows(table, source), source)
    elif not isinstance(table, dict):
        raise InputError(
            f"{source.name} is JSON, but not records: a list of objects, or one object to a line."
        )
    elif _is_split(table):
        records = _named(list(map(_name, table["columns"])), table["data"], source)
        index = table.get("index")
    elif _has_schema(table):
        records = table["data"]
        if table["schema"].get("primaryKey") == ["index"]:  # as pandas calls one with no name
            index = [record.pop("index", None) for record in records]
    elif not _is_grid(table):
        records = _named(list(table), list(zip(*table.values(), strict=True)), source)
    elif _is_by_column(table, source):
        index = list(dict.fromkeys(label for column in table.values() for label in column))
        records = [{name: cells.get(label) for name, cells in table.items()} for label in index]
    else:
        index, records = list(table), list(table.values())
    return list(map(_flat, _with_index(records, index, source)))


def _is_by_column(grid: dict[str, Record], source: FileSource) -> bool:
    """Whether an object of objects has columns at the top, as pandas' default has, or rows."""
    inner = list(dict.fromkeys(key for part in grid.values() for key in part))
    across = ([part.get(key) for part in grid.values()] for key in inner)
    # Each pair is a sign that columns are at the top, and the same sign that rows are.
    signs = [
        (names_held(list(grid), source.expected), names_held(inner, source.expected)),
        (_are_row_labels(inner), _are_row_labels(grid)),
        (
            all(_has_one_type(part.values()) for part in grid.values()),
            all(map(_has_one_type, across)),
        ),
    ]
    for for_columns, for_rows in signs:
        if for_columns != for_rows:
            return for_columns > for_rows
    if len(grid) > len(inner):
        raise InputError(
            f"The keys of {source.name} ({listed(list(grid), 3)}) may be its rows or its columns. "
            'Save it as a list of objects, or with orient="split".'
        )
    source.note(f"Took the keys of {source.name} ({listed(list(grid), 3)}) as its columns.")
    return True


def _has_one_type(cells: Iterable[Any]) -> bool:
    return len({float if type(cell) is int else type(cell) for cell in cells} - {type(None)}) < 2


def _header_and_rows(rows: list[list[Any]], source: FileSource) -> tuple[list[str], list[Any]]:
    """The names of a list of lists, and its data. The first list may be either."""
    first, *below = [["" if cell is None else spelled(cell) for cell in row] for row in rows[:21]]
    if source.options.header and _all_are(str, rows[0]):
        if names_held(first, source.expected) or heads_values(first, below):
            return first, rows[1:]
        if not is_data(first, below):
            raise InputError(
                f"The first list of {source.name} ({listed(first, 3)}) may be names or data. "
                "If it is names, save the table as a list of objects.",
                "header",
            )
    return [f"x{n}" for n in range(len(first))], rows


def _name(label: Any) -> str:
    """A column's name, from a label that may have several levels or be a description."""
    if isinstance(label, dict) and "name" in label:
        return spelled(label["name"])
    return ".".join(map(spelled, label)) if isinstance(label, list) else spelled(label)


def _named(names: list[str], rows: list[Any], source: FileSource) -> list[Record]:
    check_names(names, source)
    for place, row in enumerate(rows, 1):
        if len(row) != len(names):
            raise InputError(
                f"{source.where(place)} does not have a cell for each of {len(names):,} columns."
            )
    return [dict(zip(names, row, strict=True)) for row in rows]


def _with_index(records: list[Record], index: Any, source: FileSource) -> list[Record]:
    """The records with their labels in a first column, unless those only count the rows."""
    if not isinstance(index, list) or list(map(str, index)) == list(map(str, range(len(records)))):
        return records
    if len(index) != len(records):
        raise InputError(f"The index of {source.name} does not have one label for each row.")
    name = "Unnamed: 0" if any("index" in record for record in records) else "index"
    return [{name: label} | record for label, record in zip(index, records, strict=True)]


def _flat(record: Record) -> Record:
    if dict not in map(type, record.values()):
        return record
    flat: Record = {}
    for key, value in record.items():
        inner = _flat(value) if isinstance(value, dict) else None
        flat |= {key: value} if inner is None else {f"{key}.{k}": v for k, v in inner.items()}
    return flat
