"""The stored rows of an Auto model in format 2, as the cells that format 3 holds.

Format 2 kept the encoded matrix, and beside it only the cells that encoding lost: identifiers, free
text, degrees, other spellings of a level, and words that were read as gaps.
"""

from typing import Any

import numpy as np
import pyarrow as pa

from nearkin.core.codec import require
from nearkin.table import Column, Field, Schema
from nearkin.table.cells import Degrees, Labels, Measures, Vectors, cell_type, text_cells
from nearkin.table.store import Cells
from nearkin.table.table import Source, spelled


def cells_of(state: dict[str, Any]) -> np.ndarray:
    """The saved form of the cells behind the matrix of a format 2 state."""
    schema, lost = Schema.from_state(state["schema"]), state["originals"]["cells"]
    rows = state["rows"].take(np.argsort(state["columns"]), axis=1)
    cells = {
        field.name: _cells(field, block, lost.get(field.name, [None] * len(rows)))
        for field, block in zip(schema.used, schema.blocks(rows), strict=True)
    }
    if id_name := state["id_name"]:
        cells[id_name] = text_cells(lost[id_name])
    return Cells.of(cells).state()


def _cells(field: Field, block: np.ndarray, lost: Any) -> pa.Array:
    """One field's cells, from its block of the matrix and its lost cells."""
    stored = cell_type(field)
    if isinstance(stored, Measures):
        gap_words = Column(field.name, pa.array(lost, pa.large_string()), Source())
        return stored.from_block(block, gap_words)
    if isinstance(stored, Vectors):
        return stored.from_block(block)
    if isinstance(stored, Degrees):  # a latitude was kept even if it was out of range
        return pa.array(np.where(np.abs(lost) > (90 if field.partners else 360), np.nan, lost))
    if isinstance(stored, Labels):
        codes = block.reshape(len(block), -1)[:, 0]
        require(not np.any(codes < 0))
        levels = [*map(spelled, field.levels), None]
        positions = np.nan_to_num(codes, nan=len(field.levels)).astype(np.int64)
        return text_cells([own or levels[at] for own, at in zip(lost, positions, strict=True)])
    return text_cells(lost)
