"""Vectorise a cell parser over all the cells that differ only in their digits.

Cells such as `12/03/2024` and `25/11/1999` have one *shape*. A reader parses a shape once, and its
arithmetic then runs on arrays.

For that, a reader takes a cell and a function `number`, and must get the value of any digits only
through that function. For a single cell it is `float`. For a shape, the reader gets a stand-in cell
whose digits are placeholders, and `number` fills them from every cell and returns an array.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nearkin.table.table import distinct
from nearkin.table.text_bytes import text_buffers

Number = Callable[[str], Any]

_SLOTS = range(0x1D7CE, 0x1D800)  # Unicode's mathematical digits, which patterns take for digits
_MANY_CELLS = 40  # of one shape, from which arrays pay


class Shape:
    """The `rows` of a column that look like `stand_in`, and their digits."""

    def __init__(self, zeros: str, rows: NDArray[np.intp], digits: NDArray[np.uint8]) -> None:
        slots = map(chr, _SLOTS)
        self.stand_in = re.sub("0", lambda _: next(slots), zeros)
        self.rows, self._digits = rows, digits

    def number(self, piece: str) -> Any:
        """The number that a piece of the stand-in spells in each cell."""
        if piece.isascii():
            return float(piece)
        text = self._filled(piece.removeprefix("+"), np.uint8)
        ends = np.arange(0, text.size + 1, text.shape[1], dtype=np.int64)
        return _strings(ends, text).cast(pa.float64()).to_numpy()

    def text(self, piece: str) -> Any:
        """What a piece of the stand-in is in each cell."""
        varies = any(ord(character) in _SLOTS for character in piece)
        return self._filled(piece, np.uint32).view(f"U{len(piece)}").ravel() if varies else piece

    def _filled(self, piece: str, dtype: type) -> NDArray[Any]:
        text: NDArray[Any] = np.empty((len(self.rows), len(piece)), dtype)
        for at, code in enumerate(map(ord, piece)):
            text[:, at] = self._digits[code - _SLOTS.start] if code in _SLOTS else code
        return text


def common_shapes(cells: pa.Array) -> Iterator[Shape]:
    """The shapes that many of the cells have. No cell may be null."""
    ends, text = text_buffers(cells)
    shapes, shape_of = distinct(_strings(ends, np.where(text - ord("0") < 10, ord("0"), text)))
    order, sizes = np.argsort(shape_of), np.bincount(shape_of)
    stops = sizes.cumsum()
    for at in np.flatnonzero(sizes >= _MANY_CELLS):
        zeros, rows = shapes[at].as_py(), order[stops[at] - sizes[at] : stops[at]]
        places = np.flatnonzero(np.frombuffer(zeros.encode(), np.uint8) == ord("0"))
        if len(places) <= len(_SLOTS) and not re.search(r"[^\D0]", zeros):  # no other script's
            yield Shape(zeros, rows, text[places[:, None] + ends[rows]])


def only_if(valid: Any, value: Any) -> Any:
    """`value` where it is `valid`, and NaN elsewhere; for one cell or for many."""
    if isinstance(valid, np.ndarray):
        return np.where(valid, value, np.nan)
    return value if valid else np.nan


def _strings(ends: NDArray[np.int64], text: NDArray[np.uint8]) -> pa.Array:
    return pa.LargeStringArray.from_buffers(len(ends) - 1, pa.py_buffer(ends), pa.py_buffer(text))
