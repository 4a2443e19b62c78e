"""Selection and sorting on raw pointers, written to avoid unpredictable branches."""

from nearkin.kernels.jit.compiling import subroutine
from nearkin.kernels.jit.intrinsics import Pointer, advanced, few_turns
from nearkin.kernels.jit.lanes import (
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
def bound_of_least(keys: Pointer, count: int, wanted: int, most: int, spare: Pointer) -> int:
    """A 16-bit key, up to `most`, that a few more than `wanted` of the keys do not exceed."""
    if wanted <= BUCKETS * 3 // 4:
        bound = bucket_bound(keys, count, wanted)
        return bound if bound < most else most
    least, buckets = 0, 6 * wanted & -BLOCK
    if count >= 2 * buckets:  # the same idea with more buckets
        for bucket in range(buckets):
            spare[bucket] = keys[bucket]
        for first in range(buckets, count, buckets):
            more = advanced(keys, first)
            for bucket in range(count - first if count - first < buckets else buckets):
                spare[bucket] = more[bucket] if more[bucket] < spare[bucket] else spare[bucket]
        keys, count = spare, buckets
    while least < most:
        middle, within = (least + most) >> 1, 0
        for first in range(0, count, BLOCK):
            few_turns()
            within += bit_count(mask_between(advanced(keys, first), count - first, 0, middle))
        least, most = (middle + 1, most) if within < wanted else (least, middle)
        if wanted <= within <= wanted + wanted // 16:
            break
    return most


@subroutine
def places_between(
    keys: Pointer, count: int, least: int, most: int, places: Pointer, room: int
) -> int:
    """List where the 16-bit keys from `least` to `most` are, and return how many there are.

    It gives up soon after it has found more than `room`.
    """
    found = 0
    for start in range(0, count, 64 * BLOCK):
        few_turns()
        # A bit for each block that may have any. A branch on each would often be missed.
        blocks, last = 1, (count - start - 1) // BLOCK
        for block in range(1, last + 1 if last < 64 else 64):
            few_turns()
            blocks |= any_between(advanced(keys, start + block * BLOCK), least, most) << block
        while blocks and found <= room:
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
            insert_pair(distances, rows, place, 1, distances[place], rows[place])


@subroutine
def _merge(
    distances: Pointer, rows: Pointer, middle: int, count: int, spare: Pointer, spare_rows: Pointer
) -> None:
    """Merge from the far end, so that the nearest of the first run need not move."""
    for place in range(count - middle):
        few_turns()
        spare[place], spare_rows[place] = distances[middle + place], rows[middle + place]
    for place in range(count - middle - 1, -1, -1):
        middle = insert_pair(distances, rows, middle, place + 1, spare[place], spare_rows[place])


@subroutine
def insert_pair(
    distances: Pointer, rows: Pointer, count: int, shift: int, distance: float, row: int
) -> int:
    """Move the farther of `count` sorted pairs up by `shift`, and put one just below them.

    Returns how many did not move.
    """
    while count and (
        distances[count - 1] > distance
        or (distances[count - 1] == distance and rows[count - 1] > row)
    ):
        few_turns()
        count -= 1
        distances[count + shift], rows[count + shift] = distances[count], rows[count]
    distances[count + shift - 1], rows[count + shift - 1] = distance, row
    return count
