"""Parquet files, a block at a time."""

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from nearkin.core.display import printable
from nearkin.core.errors import InputError
from nearkin.io.layout import check_names
from nearkin.io.source import Block, FileSource

_BLOCK_CELLS = 2**19


def read(file: BinaryIO, source: FileSource) -> Iterator[Block]:
    """The file's columns, with their types."""
    try:
        # In nanoseconds, the default, Spark's times would wrap around after the year 2262.
        parquet = pq.ParquetFile(
            file, buffer_size=2**16, pre_buffer=False, coerce_int96_timestamp_unit="us"
        )
        # That is where pandas keeps an index with no name.
        names = [n for n in parquet.schema_arrow.names if not n.startswith("__index_level_")]
        check_names(names, source)
        yield parquet.schema_arrow.empty_table().select(names), np.arange(0)
        done = 0
        for batch in parquet.iter_batches(_BLOCK_CELLS // len(names), use_threads=False):
            batch.validate(full=True)
            yield pa.table(batch).select(names), done + 1 + np.arange(len(batch))
            done += len(batch)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(
            f"{source.name} is a damaged or incomplete Parquet file "
            f"({printable(error, 80)}). Copy or export it again."
        ) from error
