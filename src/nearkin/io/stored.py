"""A filled column in the type that its file has, with every present cell as it was stored."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.table.column import Column, flags
from nearkin.table.frames import column_of


def as_stored(column: Column, stored: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """`stored`, with the cells that were filled in `column` since it was read from there."""
    cells, before, kind = column.cells, column_of("", stored, column.source).cells, stored.type
    if cells.equals(before):
        return stored
    if kind in (pa.string(), pa.string_view()):
        return cells.cast(kind)
    # A value that some row had already is taken from that row, which serves for any type.
    same = flags(pc.equal(cells, before)) | flags(cells.is_null())
    rows = np.where(same, np.arange(len(cells)), pc.index_in(cells, before).fill_null(-1))
    if not len(new := cells.filter(rows < 0)):
        return stored.take(rows)
    if pa.types.is_time(kind):
        new = pc.utf8_replace_slice(new, 0, 0, "1970-01-01 ").cast(pa.timestamp("us"))
    elif pa.types.is_decimal(kind):
        new = new.cast(pa.float64(), safe=False)
    elif pa.types.is_dictionary(kind):
        new = new.cast(kind.value_type).dictionary_encode()
    rows[rows < 0] = len(cells) + np.arange(len(new))
    return pa.chunked_array([*stored.chunks, new.cast(kind, safe=False)]).take(rows)
