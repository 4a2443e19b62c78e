"""The files that Arrow reads with their types: Parquet, a folder of its parts, and Feather."""

import os
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from nearkin.core.display import printable
from nearkin.core.errors import InputError
from nearkin.io.layout import check_names
from nearkin.io.source import Block, FileSource

_BLOCK_CELLS = 2**19
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
# In nanoseconds, the default, Spark's times would wrap around after the year 2262.
_TIMES = {"coerce_int96_timestamp_unit": "us"}

Contents = tuple[pa.Schema, Iterator[pa.RecordBatch]]


def read(file: BinaryIO | str, source: FileSource) -> Iterator[Block]:
    """The columns of an open file, or of the folder with that path, a block at a time."""
    try:
        opener = _feather if source.format == "feather" else _parquet
        schema, batches = _folder(file, source) if isinstance(file, str) else opener(file)
        names = [name for name in schema.names if not _UNNAMED_INDEX.fullmatch(name)]
        check_names(names, source)
        yield schema.empty_table().select(names), np.arange(0)
        done = 0
        for batch in batches:
            batch.validate(full=True)
            yield pa.table(batch).select(names), done + 1 + np.arange(len(batch))
            done += len(batch)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(
            f"{source.name} is damaged or incomplete {str(source.format).title()} "
            f"({printable(error, 120)}). Copy or export it again."
        ) from error


def _block_rows(schema: pa.Schema) -> int:
    return _BLOCK_CELLS // max(1, len(schema))


def _parquet(file: BinaryIO) -> Contents:
    parquet = pq.ParquetFile(file, buffer_size=2**16, pre_buffer=False, **_TIMES)
    schema = parquet.schema_arrow
    return schema, parquet.iter_batches(_block_rows(schema), use_threads=False)


def _feather(file: BinaryIO) -> Contents:
    is_stream = file.read(1) == b"\xff"
    file.seek(0)
    if is_stream:
        return (stream := pa.ipc.open_stream(file)).schema, iter(stream)
    reader = pa.ipc.open_file(file)
    return reader.schema, map(reader.get_batch, range(reader.num_record_batches))


def _folder(path: str, source: FileSource) -> Contents:
    """The parts in their numbered order. A subfolder such as `year=2020` adds a column."""
    import pyarrow.dataset as ds

    if os.path.isdir(os.path.join(path, "_delta_log")):  # its folder also holds deleted rows
        raise InputError(f"{source.name} is a Delta table, which is not read. Export it first.")
    try:
        dataset = ds.dataset(path, format=ds.ParquetFileFormat(**_TIMES), partitioning="hive")
        parts = sorted(dataset.get_fragments(), key=_numbered)
        schemas = [dataset.schema, *(part.physical_schema for part in parts)]
    except pa.ArrowInvalid:
        parts = []
    if not parts:
        raise InputError(
            f"Cannot read {source.name}: it is a folder, and not of Parquet files only."
        )
    schema = pa.unify_schemas(schemas, promote_options="permissive")
    settings = {"batch_size": _block_rows(schema), "batch_readahead": 0, "use_threads": False}
    return schema, (batch for part in parts for batch in part.to_batches(schema, **settings))


def _numbered(part: Any) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), part.path)
