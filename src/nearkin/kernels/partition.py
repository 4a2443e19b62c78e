"""Order rows into the leaves of a k-d tree, and find each leaf's box.

The tree is implicit. A run of leaves splits at the largest power of two below its length, so that
every aligned run of 8, 64, 512... leaves is one cell. `points` are packed one row to a panel.
"""

import math

import numpy as np

from nearkin.kernels.collector import POSITION
from nearkin.kernels.compiling import kernel, subroutine
from nearkin.kernels.intrinsics import Pointer, bits, prefetch, start_of
from nearkin.kernels.ordering import select


@subroutine
def _key(value: float) -> int:
    """An integer that orders as the float does, with gaps last."""
    pattern = bits(value)
    return pattern ^ (pattern >> 31 & 0x7FFFFFFF) if value == value else 0x7FFFFFFF


@subroutine
def _widest(
    table: Pointer, words: int, cell: Pointer, count: int, caps: Pointer, spreads: Pointer
) -> int:
    """The word in which some pairs of the cell's rows differ most.

    A gap beside a value counts as far, because a box that holds a gap prunes nothing in that word.
    """
    pairs = 16 if count < 256 else 64 if count < 4096 else 256
    for word in range(words):
        spreads[word] = 0
    for pair in range(pairs):
        one = cell[pair * count // pairs] & POSITION
        other = cell[((pair * 5 + 3) % pairs * 2 + 1) * count // (2 * pairs)] & POSITION
        for word in range(1, words):
            a, b = table[one * words + word], table[other * words + word]
            gap = np.float32((a == a) != (b == b)) if a != a or b != b else abs(a - b)
            spreads[word] += gap if gap < caps[word] else caps[word]
    widest = 1
    for word in range(2, words):
        widest = word if spreads[word] > spreads[widest] else widest
    return widest


@kernel(_nrt=False)
def split_cells(
    points: np.ndarray, caps: np.ndarray, entries: np.ndarray, leaf_rows: int, first: int,
    span: int, smallest: int, splits: np.ndarray, spreads: np.ndarray,
) -> None:  # fmt: skip
    """Halve the cell of `span` leaves at leaf `first`, again and again, down to `smallest` leaves.

    The low half of each of the `entries` is a row. `splits[leaf]` gets the word and the key of the
    cut just before that leaf. `caps` is the most that each word can add to a score.
    """
    words, table = points.shape[1], start_of(points, 0)
    for leaf in range(first, first + span, smallest):
        size = span if leaf == first else (leaf - first) & (first - leaf)
        while size > smallest:  # every cell that starts at this leaf, largest first
            start, half = leaf * leaf_rows, size // 2 * leaf_rows
            count = 2 * half if start + 2 * half < entries.size else entries.size - start
            size //= 2
            if count <= half:
                continue
            cell = start_of(entries, start)
            widest = _widest(table, words, cell, count, start_of(caps, 0), start_of(spreads, 0))
            for i in range(count):
                soon = cell[i + 24 if i + 24 < count else i] & POSITION
                prefetch(table, (soon * words + widest) * 4)
                row = cell[i] & POSITION
                cell[i] = _key(table[row * words + widest]) << 32 | row
            select(cell, count, half)
            splits[leaf + size, 0], splits[leaf + size, 1] = widest, cell[half] >> 32


@kernel(_nrt=False)
def home_leaves(points: np.ndarray, splits: np.ndarray, span: int, homes: np.ndarray) -> None:
    """Add to `homes` the leaf that each point falls in. Level by level, so lookups overlap."""
    leaves, words = splits.shape[0], points.shape[1]
    cuts, table, home = start_of(splits, 0), start_of(points, 0), start_of(homes, 0)
    while span > 1:
        span //= 2
        for point in range(homes.size):
            cut = home[point] + span
            if cut < leaves:
                key = _key(table[point * words + cuts[2 * cut]])
                home[point] += span & (cuts[2 * cut + 1] - 1 - key) >> 63  # no branch to mispredict


@kernel(_nrt=False)
def leaf_boxes(panels: np.ndarray, leaf_panels: int, low: np.ndarray, high: np.ndarray) -> None:
    """Widen each leaf's box around its rows. A gap could be anything, so it opens the box."""
    words, lanes = panels.shape[1], panels.shape[2]
    for panel in range(panels.shape[0]):
        leaf = panel // leaf_panels
        for word in range(words):
            values, gaps = start_of(panels, (panel * words + word) * lanes), False
            least, most = low[leaf, word], high[leaf, word]
            for lane in range(lanes):
                least = values[lane] if values[lane] < least else least
                most = values[lane] if values[lane] > most else most
                gaps |= values[lane] != values[lane]
            low[leaf, word] = -math.inf if gaps else least
            high[leaf, word] = math.inf if gaps else most
