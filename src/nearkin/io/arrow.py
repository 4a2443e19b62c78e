"""Read the files that carry Arrow's types: Parquet, a folder of Parquet parts, and Feather.

In a folder, subfolders named like `year=2020` (Hive partitions) become columns.
"""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow.fs import FileSelector, LocalFileSystem

from nearkin.core.display import printable
from nearkin.core.errors import InputError
from nearkin.io.layout import check_names
from nearkin.io.source import Block, FileSource
from nearkin.table.table import Source
from nearkin.table.text import quoted

_BLOCK_CELLS = 2**19
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
# In nanoseconds, the default, Spark's times would wrap around after the year 2262.
_PARQUET = {"coerce_int96_timestamp_unit": "us", "buffer_size": 2**16, "pre_buffer": False}

# The folders of these also hold rows that were since changed or deleted.
_TABLE_FORMATS = {
    "a Delta": "_delta_log",
    "a Hudi": ".hoodie",
    "an Iceberg": "metadata/*.metadata.json*",
    "a Paimon": "snapshot/snapshot-*",
    "a DuckLake": "ducklake-*.parquet",
}
_HIDDEN = re.compile(r"\..*|_[^=]*")  # as `_SUCCESS` is, but not the partition `_id=1`
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


@dataclass
class _Part:
    """One file of a table, with the columns that its batches lack."""

    schema: pa.Schema
    batches: Callable[[], Iterator[pa.RecordBatch]]
    count_rows: Callable[[], int]
    partition: dict[str, pa.Scalar] = field(default_factory=dict)
    index: dict[str, range] = field(default_factory=dict)


def read(file: BinaryIO | str, source: FileSource) -> Iterator[Block]:
    """The columns of an open file, or of the folder with that path, a block at a time."""
    # pandas tells Arrow of its periods and intervals only when it first converts one.
    pa.array(pd.array([], "period[D]"))
    try:
        if isinstance(file, str):
            parts = _folder(file, source)
        else:
            parts = [_feather(file, source) if source.format == "feather" else _parquet(file)]
        _restore_index(parts, source)
        schema, done = _joint_schema(parts, source), 0
        yield pa.table({own.name: pa.nulls(0, own.type) for own in schema}), np.arange(0)
        for part in parts:
            for table in _tables(part, schema):
                yield table, done + 1 + np.arange(len(table))
                done += len(table)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(
            f"{source.name} is damaged or incomplete {str(source.format).title()} "
            f"({printable(error, 120)}). Copy or export it again."
        ) from error


def _parquet(file: BinaryIO | Path) -> _Part:
    with pq.ParquetFile(file, **_PARQUET) as parquet:
        schema, n_rows = parquet.schema_arrow, parquet.metadata.num_rows

    def batches() -> Iterator[pa.RecordBatch]:
        # Opened again, since a folder may have more parts than a process may keep open.
        with pq.ParquetFile(file, **_PARQUET) as parquet:
            yield from parquet.iter_batches(_block_rows(parquet.metadata), use_threads=False)

    return _Part(schema, batches, lambda: n_rows)


def _block_rows(metadata: pq.FileMetaData) -> int:
    """How many rows to read at once. Each item of a list counts as a cell."""
    if not metadata.num_row_groups:
        return 1
    group = metadata.row_group(0)
    cells = sum(group.column(at).num_values for at in range(group.num_columns))
    return 1 + _BLOCK_CELLS // max(1, group.num_columns, cells // max(1, group.num_rows))


def _feather(file: BinaryIO, source: FileSource) -> _Part:
    is_stream = file.read(1) == b"\xff"

    def opened() -> pa.RecordBatchStreamReader | pa.RecordBatchFileReader:
        file.seek(0)
        return pa.ipc.open_stream(file) if is_stream else pa.ipc.open_file(file)

    def batches() -> Iterator[pa.RecordBatch]:
        reader = opened()
        return (
            iter(reader) if is_stream else map(reader.get_batch, range(reader.num_record_batches))
        )

    try:
        schema = opened().schema
    except TypeError as error:  # from pandas, which cannot read such a column back either
        raise InputError(
            f"{source.name} has a column that is not read, such as the categories of intervals "
            "that pandas.cut gives. Save that column as text."
        ) from error
    return _Part(schema, batches, lambda: sum(map(len, batches())))


def _folder(folder: str, source: FileSource) -> list[_Part]:
    refusal = f"Cannot read {source.name}: it is a folder, and not of Parquet files only"
    parts = []
    for path, partition in list_parts(folder, source).items():
        try:
            part = _parquet(path)
        except pa.ArrowInvalid as error:
            raise InputError(f"{refusal}: it holds {quoted(path.name)}.") from error
        # polars also keeps a partition's column in its files, where it has its own type.
        part.partition = {key: partition[key] for key in partition if key not in part.schema.names}
        parts.append(part)
    if not parts:
        raise InputError(f"{refusal}.")
    return parts


def _restore_index(parts: list[_Part], source: FileSource) -> None:
    """Give the parts their named `RangeIndex`, of which pandas saves only the ends and the step."""
    indexes = [_range_index(part.schema) for part in parts]
    for part, index in zip(parts, indexes, strict=True):
        for name, values in index.items():
            if len(values) != part.count_rows():  # its rows were divided up, or filtered
                source.note(
                    f"{source.name} does not hold its pandas index {quoted(name)}: only a range "
                    "was saved, which is not that of the rows. Save it with index=True."
                )
                return
    for part, index in zip(parts, indexes, strict=True):
        part.index = index


def _range_index(schema: pa.Schema) -> dict[str, range]:
    try:
        return {
            str(index["name"]): range(index["start"], index["stop"], index["step"])
            for index in (schema.pandas_metadata or {}).get("index_columns", [])
            if isinstance(index, dict) and index["name"] not in (None, *schema.names)
        }
    except (ValueError, KeyError, TypeError) as error:
        raise pa.ArrowInvalid("its pandas metadata cannot be read") from error


def _joint_schema(parts: list[_Part], source: FileSource) -> pa.Schema:
    """The columns of all parts, each in a type that holds the cells of all."""
    schemas = []
    for part in parts:
        fields = [(own.name, _without_views(own.type)) for own in part.schema]
        fields += [(name, pa.int64()) for name in part.index]
        fields += [(name, cell.type) for name, cell in part.partition.items()]
        schemas.append(pa.schema(pair for pair in fields if not _UNNAMED_INDEX.fullmatch(pair[0])))
        check_names(schemas[-1].names, source)
    try:
        return pa.unify_schemas(schemas, promote_options="permissive")
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise InputError(
            f"The parts of {source.name} are not of one table ({printable(error, 120)})."
        ) from error


def _without_views(kind: pa.DataType) -> pa.DataType:
    """A type with plain text and bytes for the views that polars writes and few kernels take."""
    types = pa.types

    def plain(inner: pa.Field) -> pa.Field:
        return inner.with_type(_without_views(inner.type))

    if types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, _without_views(kind.value_type), kind.ordered)
    if types.is_struct(kind):
        return pa.struct(map(plain, kind))
    if types.is_large_list(kind):
        return pa.large_list(plain(kind.value_field))
    if types.is_list(kind) or types.is_fixed_size_list(kind):
        return pa.list_(plain(kind.value_field), getattr(kind, "list_size", -1))
    if types.is_string_view(kind):
        return pa.large_string()
    return pa.large_binary() if types.is_binary_view(kind) else kind


def _tables(part: _Part, schema: pa.Schema) -> Iterator[pa.Table]:
    """The batches of a part with all the columns of `schema`. Those that it lacks are gaps."""
    done = 0
    for batch in part.batches():
        batch.validate(full=True)
        n_rows = len(batch)
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        columns |= {name: pa.repeat(cell, n_rows) for name, cell in part.partition.items()}
        for name, values in part.index.items():
            columns[name] = pa.array(values[done : done + n_rows], pa.int64())
        columns |= {
            own.name: pa.nulls(n_rows, own.type) for own in schema if own.name not in columns
        }
        yield pa.table({own.name: columns[own.name].cast(own.type) for own in schema})
        done += n_rows


def list_parts(folder: str, source: Source) -> dict[Path, dict[str, pa.Scalar]]:
    """The files in their numbered order, each with the cells that its path gives all its rows."""
    root = Path(os.path.abspath(folder))
    entries = LocalFileSystem().get_file_info(FileSelector(str(root), recursive=True))
    paths = [Path(entry.path).relative_to(root) for entry in entries if entry.is_file]
    paths = [path for path in paths if not any(map(_HIDDEN.fullmatch, path.parts))]
    paths.sort(key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.as_posix()))
    folders = {root / parent for path in paths for parent in path.parents}
    _refuse_table_formats(folders | {_table_around(root)}, source)
    partitions = list(map(_partition, paths))
    # A key is a number only if that changes none of its spellings: 2020, but not 01234.
    cells = {cell for partition in partitions for cell in partition.items()}
    texts = {key for key, value in cells if value is not None and not _INTEGER.fullmatch(value)}
    return {
        root / path: {
            key: pa.scalar(value, pa.string()).cast(pa.string() if key in texts else pa.int64())
            for key, value in partition.items()
        }
        for path, partition in zip(paths, partitions, strict=True)
    }


def _partition(path: Path) -> dict[str, str | None]:
    """The keys and values of the subfolders that are named like `year=2020`."""
    pairs = (name.split("=", 1) for name in path.parent.parts if "=" in name)
    return {unquote(key): None if value == _NO_VALUE else unquote(value) for key, value in pairs}


def _table_around(folder: Path) -> Path:
    """Where the whole table is, if the folder is only its data or one of its partitions."""
    while folder.name == "data" or "=" in folder.name:
        folder = folder.parent
    return folder


def _refuse_table_formats(folders: set[Path], source: Source) -> None:
    for name, marker in _TABLE_FORMATS.items():
        if any(any(folder.glob(marker)) for folder in folders):
            raise InputError(
                f"{source.name} holds files of {name} table, which is not read: they include "
                "rows that were since changed or deleted. Export the table first."
            )
