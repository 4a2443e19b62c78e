"""Selection and sorting on raw pointers, written to avoid unpredictable branches."""

from nearkin.kernels.compiling import subroutine
from nearkin.kernels.intrinsics import Pointer, advanced, few_turns
from nearkin.kernels.lanes import (
    BLOCK,
    BUCKETS,
    MOST_RANKED,
    any_between,
    bit_count,
    bucket_bound,
    lowest_bit,
    mask_between,
    sort_roughly,
)

_WORTH_MERGING = 32  # fewer pairs than this are sorted afresh in less time


@subroutine
def bound_of_least(keys: Pointer, count: int, wanted: int, most: int) -> int:
    """A 16-bit key, up to `most`, that a few more than `wanted` of the keys do not exceed."""
    if wanted <= BUCKETS // 2:
        bound = bucket_bound(keys, count, wanted)
        return bound if bound < most else most
    least = 0
    while least < most:
        middle, within = (least + most) >> 1, 0
        for first in range(0, count, BLOCK):
            few_turns()
            within += bit_count(mask_between(advanced(keys, first), count - first, 0, middle))
        least, most = (middle + 1, most) if within < wanted else (least, middle)
        if wanted <= within <= wanted + wanted // 8:
            break
    return most


@subroutine
def places_between(keys: Pointer, count: int, least: int, most: int, places: Pointer) -> int:
    """List where the 16-bit keys from `least` to `most` are, and return how many there are."""
    found = 0
    for start in range(0, count, 64 * BLOCK):
        few_turns()
        blocks = 1  # a bit for each that may have any: most have none, and a branch would often be missed
        for block in range(
            1, (count - start - 1) // BLOCK + 1 if count - start < 64 * BLOCK else 64
        ):
            few_turns()
            blocks |= any_between(advanced(keys, start + block * BLOCK), least, most) << block
        while blocks:
            first, blocks = start + lowest_bit(blocks) * BLOCK, blocks & (blocks - 1)
            mask = mask_between(advanced(keys, first), count - first, least, most)
            while mask:
                few_turns()
                places[found], found, mask = first + lowest_bit(mask), found + 1, mask & (mask - 1)
    return found


@subroutine
def sort_pairs(
    distances: Pointer, rows: Pointer, ordered: int, count: int, spare: Pointer, spare_rows: Pointer
) -> None:
    """Sort by distance, then row, given that the first `ordered` pairs are in order."""
    ordered = ordered if count > _WORTH_MERGING else 0
    for start in range(ordered, count, MOST_RANKED):
        size = count - start if count - start < MOST_RANKED else MOST_RANKED
        _sort_run(advanced(distances, start), advanced(rows, start), size)
    run = MOST_RANKED
    while run < count - ordered:
        for start in range(ordered, count - run, 2 * run):
            size = count - start if count - start < 2 * run else 2 * run
            _merge(advanced(distances, start), advanced(rows, start), run, size, spare, spare_rows)
        run *= 2
    if ordered:
        _merge(distances, rows, ordered, count, spare, spare_rows)


@subroutine
def _sort_run(distances: Pointer, rows: Pointer, count: int) -> None:
    sort_roughly(distances, rows, count)
    for place in range(1, count):
        few_turns()
        if distances[place - 1] >= distances[place]:
            distance, row, slot = distances[place], rows[place], place
            while slot and _precedes(distance, row, distances[slot - 1], rows[slot - 1]):
                distances[slot], rows[slot] = distances[slot - 1], rows[slot - 1]
                slot -= 1
            distances[slot], rows[slot] = distance, row


@subroutine
def _precedes(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    return (distance < other_distance) | ((distance == other_distance) & (row < other_row))


@subroutine
def _merge(
    distances: Pointer, rows: Pointer, middle: int, count: int, spare: Pointer, spare_rows: Pointer
) -> None:
    """Merge from the far end, so that the nearest of the first run need not move."""
    for place in range(count):
        spare[place], spare_rows[place] = distances[place], rows[place]
    left, right = middle - 1, count - 1
    while right >= middle and left >= 0:
        swap = _precedes(spare[right], spare_rows[right], spare[left], spare_rows[left])
        source, place = right - (right - left) * swap, left + right + 1 - middle
        distances[place], rows[place] = spare[source], spare_rows[source]
        left, right = left - swap, right - 1 + swap
    for place in range(right + 1 - middle):
        distances[place], rows[place] = spare[middle + place], spare_rows[middle + place]
