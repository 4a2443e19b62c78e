"""Selection and sorting on raw pointers, written to avoid unpredictable branches."""

from nearkin.kernels.compiling import subroutine
from nearkin.kernels.intrinsics import Pointer

SHORT_RUN = 16


@subroutine
def select(values: Pointer, count: int, nth: int) -> None:
    """Put the `nth` smallest integer in its place, with none larger before or smaller after."""
    low, high, seed = 0, count, count
    while high - low > 1:
        size = high - low
        # Scattered pivots, so that no ordinary order of the values is a bad case.
        seed = seed * 6364136223846793005 + 1442695040888963407
        a = values[low + (((seed >> 48) & 65535) * size >> 16)]
        b = values[low + (((seed >> 32) & 65535) * size >> 16)]
        c = values[low + (((seed >> 16) & 65535) * size >> 16)]
        if a > b:
            a, b = b, a
        pivot = a if c < a else b if c > b else c
        split = _partition(values, low, high, pivot)
        if nth < split:
            high = split
        elif split > low:
            low = split
        else:
            low = _partition(values, low, high, pivot + 1)
            if nth < low:
                return


@subroutine
def _partition(values: Pointer, low: int, high: int, pivot: int) -> int:
    split = low
    for place in range(low, high):
        value = values[place]
        values[place] = values[split]
        values[split] = value
        split += value < pivot
    return split


@subroutine
def sort_pairs(
    distances: Pointer, rows: Pointer, count: int, spare: Pointer, spare_rows: Pointer
) -> None:
    """Sort by distance, then row: short runs by insertion, then merges through the spare room."""
    for place in range(count):
        distance, row, slot = distances[place], rows[place], place
        while slot % SHORT_RUN and (
            distances[slot - 1] > distance
            or (distances[slot - 1] == distance and rows[slot - 1] > row)
        ):
            distances[slot], rows[slot] = distances[slot - 1], rows[slot - 1]
            slot -= 1
        distances[slot], rows[slot] = distance, row
    run = SHORT_RUN
    while run < count:
        for place in range(count):
            spare[place], spare_rows[place] = distances[place], rows[place]
        for start in range(0, count - run, 2 * run):
            left, right, middle = start, start + run, start + run
            end = middle + run if middle + run < count else count
            while left < middle and right < end:
                swap = (spare[right] < spare[left]) | (
                    (spare[right] == spare[left]) & (spare_rows[right] < spare_rows[left])
                )
                source, place = right if swap else left, left + right - middle
                distances[place], rows[place] = spare[source], spare_rows[source]
                left, right = left + 1 - swap, right + swap
            for source in range(left, middle):  # what is left of the right run is in place
                place = source + end - middle
                distances[place], rows[place] = spare[source], spare_rows[source]
        run *= 2
