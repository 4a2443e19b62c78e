"""Parquet files, a batch at a time."""

from collections.abc import Iterator, Sequence
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from nearkin.core.display import printable
from nearkin.core.errors import InputError
from nearkin.io.header import check_names
from nearkin.io.options import ReadOptions
from nearkin.table.frames import column_of, table_of
from nearkin.table.source import Source
from nearkin.table.table import Table

_BATCH_CELLS = 2**20


def read_parquet(
    file: BinaryIO, source: Source, options: ReadOptions, expected: Sequence[str]
) -> Iterator[Table]:
    """The file as typed tables; at least one, even if it has no rows."""
    done = 0
    for batch in _batches(file, source):
        places = np.arange(done + 1, done + 1 + len(batch))
        columns = [
            column_of(name, cells, source, places)
            for name, cells in zip(batch.column_names, batch.columns, strict=True)
            if not name.startswith("__index_level_")  # where pandas keeps an index with no name
        ]
        if not columns:
            raise InputError(f"{source.name} has no columns.")
        done += len(batch)
        yield table_of(columns, len(batch), source)


def _batches(file: BinaryIO, source: Source) -> Iterator[pa.RecordBatch | pa.Table]:
    try:
        parquet = pq.ParquetFile(file, buffer_size=2**16, pre_buffer=False)
        names = parquet.schema_arrow.names
        check_names(names, source)
        if not parquet.metadata.num_rows:
            yield parquet.schema_arrow.empty_table()
        for batch in parquet.iter_batches(_BATCH_CELLS // (len(names) or 1), use_threads=False):
            batch.validate(full=True)
            yield batch
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(
            f"{source.name} is a damaged or incomplete Parquet file "
            f"({printable(error, 80)}). Copy or export it again."
        ) from error
