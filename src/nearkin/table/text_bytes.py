"""Screen Arrow's cells of text by their raw bytes, which rules most out sooner than a pattern."""

from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray


def text_buffers(cells: pa.Array) -> tuple[NDArray[np.int64], NDArray[np.uint8]]:
    """Where each cell of text starts and the last one ends, and the bytes of them all."""
    cells = cells.cast(pa.large_string())
    _, offsets, data = cells.buffers()
    starts = np.frombuffer(offsets, np.int64, len(cells) + 1, 8 * cells.offset)
    return starts, np.frombuffer(data or b"", np.uint8)


def text_bytes(cells: pa.Array) -> NDArray[np.uint8]:
    """The bytes of cells of text, end to end."""
    starts, data = text_buffers(cells)
    return data[starts[0] : starts[-1]]


def any_holds(cells: pa.Array, character: str) -> bool:
    """Whether any cell of text holds a character."""
    is_there = character.encode() in text_bytes(cells).tobytes()
    return is_there and (
        not cells.null_count or bool(pc.match_substring(cells, character).true_count)
    )


def starts_with_any(cells: pa.Array, characters: str) -> NDArray[np.bool_]:
    """Which cells start with one of some ASCII characters. NUL stands for an empty cell too."""
    return _byte_flags(characters).take(_edge_bytes(cells, last=False, empty=0))


def may_be_padded(cells: pa.Array) -> bool:
    """Whether any cell starts or ends with a space, a control character or more than ASCII."""
    ends = (_edge_bytes(cells, last, empty=ord("a")) for last in (False, True))
    return not (_are_visible(text_bytes(cells)) or all(map(_are_visible, ends)))


@cache
def _byte_flags(characters: str) -> NDArray[np.bool_]:
    return np.isin(np.arange(256), list(characters.encode()))


def _are_visible(characters: NDArray[np.uint8]) -> bool:
    """Whether all are ASCII, and none is a space or a control character."""
    return bool(characters.view(np.int8).min(initial=127) > ord(" "))


def _edge_bytes(cells: pa.Array, last: bool, empty: int) -> NDArray[np.uint8]:
    """The first or the last byte of each cell, or else `empty`."""
    starts, data = text_buffers(cells)
    if not data.size:
        return np.full(len(cells), empty, np.uint8)
    edges = data.take(starts[1:] - 1 if last else starts[:-1], mode="clip")
    edges[starts[:-1] == starts[1:]] = empty
    return edges
