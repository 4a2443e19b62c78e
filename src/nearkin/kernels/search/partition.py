"""Cut rows into the leaves of a k-d tree.

A cell is cut at the mean of its widest word. Unlike the median, that keeps equal values together
and sets outliers apart, so boxes stay small on real tables. The shape affects speed alone.

A cell is a run of `order`, and has a line of `cuts`: where it is cut, or 0 if it is a leaf, then
the word and the bits of the value. The root has line 0, and `halves_of` gives its halves' lines.
"""

import numpy as np

from nearkin.kernels.jit.compiling import kernel, subroutine
from nearkin.kernels.jit.intrinsics import Pointer, advanced, bits, start_of
from nearkin.kernels.jit.lanes import BLOCK

LEAF_ROWS = BLOCK
SMALLEST_LEAF = 16


def cut_lines(rows: int) -> int:
    return 2 * (rows // SMALLEST_LEAF) + 2


@subroutine
def halves_of(cut: int) -> int:
    return 2 * (cut // SMALLEST_LEAF)


@subroutine
def _sampled(count: int, draws: int, draw: int) -> int:
    """One position from each of `draws` stretches, in step with no period of the rows."""
    return ((draw << 10) + (draw * draw * 389 + 211 & 1023)) * count // (draws << 10)


@subroutine
def _widest(
    table: Pointer, words: int, cell: Pointer, count: int, caps: Pointer, spreads: Pointer
) -> int:
    """The word in which some pairs of the cell's rows differ most."""
    pairs = 8 if count < 256 else 16 if count < 2048 else 64
    for word in range(words):
        spreads[word] = 0
    for pair in range(pairs):
        one = advanced(table, cell[_sampled(count, 2 * pairs, pair)] * words)
        other = advanced(table, cell[_sampled(count, 2 * pairs, pairs + pair)] * words)
        for word in range(1, words):
            apart = abs(one[word] - other[word])
            spreads[word] += apart if apart < caps[word] else caps[word]
    widest = 1
    for word in range(2, words):
        widest = word if spreads[word] > spreads[widest] else widest
    return widest


@subroutine
def _mean(column: Pointer, words: int, cell: Pointer, count: int) -> np.float32:
    total = 0.0
    for draw in range(32):
        total += column[cell[_sampled(count, 32, draw)] * words]
    return np.float32(total / 32)


@subroutine
def _partition(
    column: Pointer, words: int, cell: Pointer, count: int, value: float, spare: Pointer
) -> int:
    """Move the rows below `value` to the front. Both parts keep their order, which suits caches."""
    below = 0
    for place in range(count):
        row = cell[below] = spare[place - below] = cell[place]
        below += column[row * words] < value
    for place in range(count - below):
        cell[below + place] = spare[place]
    return below


@subroutine
def _cut(column: Pointer, words: int, cell: Pointer, count: int, spare: Pointer) -> tuple:
    """Cut at the mean. While that leaves too small a part, add to it from the mean of the rest."""
    low, high = 0, count
    while True:
        rest, size = advanced(cell, low), high - low
        value = _mean(column, words, rest, size)
        cut = low + _partition(column, words, rest, size, value, spare)
        if cut in (low, high):  # the rest are alike
            return (
                SMALLEST_LEAF if low else count - SMALLEST_LEAF if high < count else count // 2
            ), value
        if cut < SMALLEST_LEAF:
            low = cut
        elif count - cut < SMALLEST_LEAF:
            high = cut
        else:
            return cut, value


@kernel(_nrt=False)
def cut_cells(
    points: np.ndarray, caps: np.ndarray, order: np.ndarray, cuts: np.ndarray,
    cells: np.ndarray, leaf_rows: int, most_cuts: int, spare: np.ndarray, spreads: np.ndarray,
) -> int:  # fmt: skip
    """Cut the first of the `cells`, and its parts, till all are leaves or `most_cuts` are made.

    `cells` is a stack of (line, start, stop); the number still on it is returned. `caps` is the
    most that each word can add to a score.
    """
    words, table, pending = points.shape[1], start_of(points, 0), 1
    while pending and most_cuts:
        pending, most_cuts = pending - 1, most_cuts - 1
        line, start, stop = cells[pending, 0], cells[pending, 1], cells[pending, 2]
        cell, count = start_of(order, start), stop - start
        word = _widest(table, words, cell, count, start_of(caps, 0), start_of(spreads, 0))
        cut, value = _cut(advanced(table, word), words, cell, count, start_of(spare, 0))
        cut += start
        cuts[line, 0], cuts[line, 1], cuts[line, 2] = cut, word, bits(value)
        for turn in range(2):  # the smaller half goes on top, which keeps the stack short
            side = turn ^ (cut - start < stop - cut)
            first, last = (cut, stop) if side else (start, cut)
            cells[pending, 0], cells[pending, 1] = halves_of(cut) + side, first
            cells[pending, 2] = last
            pending += last - first > leaf_rows
    return pending


@kernel(_nrt=False)
def follow_cuts(
    points: np.ndarray, cuts: np.ndarray, values: np.ndarray, depth: int, homes: np.ndarray
) -> None:
    """Move each point's cell in `homes` down `depth` cuts. Level by level, so lookups overlap."""
    table, lines, home = start_of(points, 0), start_of(cuts, 0), start_of(homes, 0)
    for _ in range(depth):
        for point in range(homes.size):
            line = home[point]
            cut, word = lines[3 * line], lines[3 * line + 1]
            side = table[point * points.shape[1] + word] >= start_of(values, 2)[3 * line]
            home[point] = line + (halves_of(cut) + side - line) * (cut > 0)
