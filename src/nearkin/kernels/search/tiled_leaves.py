"""Take tiles of neighbouring queries through the large leaves that any of them can reach.

From about eight independent columns, a query must open hundreds of small leaves, and a descent
spends its time on missed branches and on memory. Neighbouring queries open much the same leaves, so
here they share each one, in the scan's tile of bytes.
"""

from typing import NamedTuple

import numpy as np

from nearkin.kernels.codegen.formats import KEY_SHIFT, LARGEST_KEY
from nearkin.kernels.jit.compiling import kernel, subroutine
from nearkin.kernels.jit.intrinsics import Pointer, address, bits, by_reference, call, start_of
from nearkin.kernels.jit.lanes import BLOCK, lowest_bit, mask_between
from nearkin.kernels.search.collector import Collector, close_slot, open_slot
from nearkin.kernels.search.ordering import bound_of_least
from nearkin.kernels.search.ranker import Ranker, settle, settle_waiting, update_limit
from nearkin.kernels.search.scan import Walk

# Of its limit, up to which a query takes leaves in each round. The first shrinks it for the second.
_ROUNDS = (0.45, 1.0)


class LargeLeaves(NamedTuple):
    """Leaves of whole panels, which the `walk` holds in their order."""

    walk: Walk
    starts: np.ndarray  # each leaf's first panel, and the end of the last
    boxes: np.ndarray  # (columns, ends, leaves), in levels of the grid
    order: np.ndarray  # the row at each position; one past the last row where a panel is padded


class Itinerary(NamedTuple):
    """Which leaves a tile has been through, and which it takes next."""

    sums: np.ndarray  # scratch, for each leaf
    box_keys: np.ndarray  # (queries of the tile, leaves and a block more)
    bounds: np.ndarray  # each query's largest key of a box that it takes
    visited: np.ndarray  # a bit for each leaf
    listed: np.ndarray

    @classmethod
    def of(cls, together: int, n_leaves: int) -> "Itinerary":
        box_keys = np.empty((together, n_leaves + BLOCK), np.uint16)
        lists = (np.empty(size, np.int64) for size in (together, -(-n_leaves // BLOCK), n_leaves))
        return cls(np.empty(n_leaves, np.float32), box_keys, *lists)


@kernel(_nrt=False)
def fill_boxes(codes: np.ndarray, starts: np.ndarray, boxes: np.ndarray, first: int) -> None:
    """Store the boxes of the leaves from `first` on, whose panels are between the `starts`.

    `codes` is (panels, words, rows, bytes of a word).
    """
    _, words, lanes, per_word = codes.shape
    for leaf in range(starts.size - 1):
        for column in range(boxes.shape[0]):
            word, part = 1 + column // per_word, column % per_word
            low, high = 255, 0
            for panel in range(starts[leaf], starts[leaf + 1]):
                line = start_of(codes, (panel * words + word) * lanes * per_word + part)
                for lane in range(lanes):
                    low, high = min(low, line[lane * per_word]), max(high, line[lane * per_word])
            boxes[column, 0, first + leaf], boxes[column, 1, first + leaf] = low, high


@kernel(_nrt=False)
def visit_by_tiles(
    leaves: LargeLeaves, packed: np.ndarray, levels: np.ndarray, collector: Collector,
    ranker: Ranker, itinerary: Itinerary, nearest: int, keys: np.ndarray, rows: np.ndarray,
) -> None:  # fmt: skip
    """A tile opens with each query's `nearest` leaves, and writes down all their rows' `keys`.

    That gives the queries their limits, by which the other leaves are chosen and sifted. `levels`
    has the queries on the grid.
    """
    collecting, ranking = by_reference(collector), by_reference(ranker)
    walk, n_leaves, spare = leaves.walk, leaves.starts.size - 1, start_of(ranker.folded, 0)
    for first in range(0, packed.shape[0], walk.together):
        words = address(packed, first * packed.shape[1])
        for group in range(itinerary.visited.size):
            itinerary.visited[group] = 0
        for each in range(walk.together):
            box_keys = start_of(itinerary.box_keys, each * itinerary.box_keys.shape[1])
            point = start_of(levels, (first + each) * levels.shape[1])
            _score_boxes(leaves.boxes, point, start_of(itinerary.sums, 0), box_keys)
            itinerary.bounds[each] = bound_of_least(box_keys, n_leaves, nearest, LARGEST_KEY, spare)

        taken = _list_leaves(itinerary, nearest * walk.together)
        scored = _score_leaves(leaves, start_of(itinerary.listed, 0), taken, words, keys, rows)
        for each in range(walk.together):
            open_slot(collector, first + each, first + each)
            update_limit(collector, ranker, first + each)
            own = start_of(keys, each * keys.shape[1])
            settle(collecting, ranking, first + each, own, start_of(rows, 0), scored, 0)

        for share in _ROUNDS:
            for each in range(walk.together):
                limit = collector.slots[first + each].limit
                # A row's score is half its squared distance, and a box's is the whole.
                bound = bits(np.float32(share * 2 * (limit + 1))) >> KEY_SHIFT
                is_open = limit == ranker.bound.largest_score
                itinerary.bounds[each] = LARGEST_KEY if is_open else bound
            taken, listed = _list_leaves(itinerary, n_leaves), start_of(itinerary.listed, 0)
            scored += _sift_leaves(leaves, listed, taken, words, collecting, ranking, first)
        for each in range(walk.together):
            close_slot(collecting, first + each)
        ranker.work[1] += scored * walk.together


@subroutine(_nrt=False)
def _score_leaves(
    leaves: LargeLeaves, listed: Pointer, count: int, words: int, keys: np.ndarray, rows: np.ndarray
) -> int:
    """Write down the leaves' `rows`, and each query's `keys` for them. Returns how many."""
    walk = leaves.walk
    source, scored = (walk.layout, walk.constants, walk.data), 0
    for place in range(count):
        panel, last = leaves.starts[listed[place]], leaves.starts[listed[place] + 1]
        call(walk.score, (*source, panel, last, words, address(keys, scored), keys.shape[1]))
        size = (last - panel) * walk.rows_each
        own, written = start_of(leaves.order, panel * walk.rows_each), start_of(rows, scored)
        for row in range(size):
            written[row] = own[row]
        scored += size
    return scored


@subroutine(_nrt=False)
def _sift_leaves(
    leaves: LargeLeaves, listed: Pointer, count: int, words: int,
    collecting: Pointer, ranking: Pointer, first: int,
) -> int:  # fmt: skip
    """Settle the leaves' rows that are within the tile's limits. Returns the rows scored."""
    slots, ranker, order = collecting[0].slots, ranking[0], start_of(leaves.order, 0)
    walk = leaves.walk
    source, scored = (walk.layout, walk.constants, walk.data), 0
    line, full = first * ranker.capacity, ranker.capacity - walk.rows_each
    lists = address(ranker.keys, line), address(ranker.rows, line), ranker.capacity
    for place in range(count):
        panel, last = leaves.starts[listed[place]], leaves.starts[listed[place] + 1]
        scored += (last - panel) * walk.rows_each
        while panel < last:
            panel = call(walk.sift, (*source, panel, last, words, address(slots, first), *lists))
            for query in range(first, first + walk.together):
                if slots[query].waiting > full:
                    _settle_positions(collecting, ranking, query, order)
    for query in range(first, first + walk.together):
        _settle_positions(collecting, ranking, query, order)
    return scored


@subroutine(fastmath={"contract"}, _nrt=False)
def _score_boxes(boxes: np.ndarray, point: Pointer, sums: Pointer, keys: Pointer) -> None:
    """The key of each box's squared distance, a whole number that float32 holds exactly."""
    count, zero = boxes.shape[2], np.float32(0)
    for leaf in range(count):
        sums[leaf] = zero
    for column in range(boxes.shape[0]):
        lows, highs = start_of(boxes, 2 * column * count), start_of(boxes, (2 * column + 1) * count)
        level = point[column]
        for leaf in range(count):
            below, above = lows[leaf] - level, level - highs[leaf]
            apart = below if below > above else above
            apart = apart if apart > zero else zero
            sums[leaf] += apart * apart
    for leaf in range(count):
        keys[leaf] = bits(sums[leaf]) >> KEY_SHIFT


@subroutine(_nrt=False)
def _list_leaves(itinerary: Itinerary, most: int) -> int:
    """List up to `most` new leaves that are within any query's bound. Returns how many."""
    taken, stride = 0, itinerary.box_keys.shape[1]
    for group in range(itinerary.visited.size):
        first, mask = group * BLOCK, 0
        for each in range(itinerary.bounds.size):
            keys = start_of(itinerary.box_keys, each * stride + first)
            mask |= mask_between(keys, itinerary.listed.size - first, 0, itinerary.bounds[each])
        mask &= ~itinerary.visited[group]
        while mask and taken < most:
            itinerary.listed[taken], taken = first + lowest_bit(mask), taken + 1
            itinerary.visited[group] |= mask & -mask
            mask &= mask - 1
    return taken


@subroutine(_nrt=False)
def _settle_positions(collecting: Pointer, ranking: Pointer, number: int, order: Pointer) -> None:
    """Settle a slot's waiting candidates, which the tile lists by their positions."""
    waiting = start_of(ranking[0].rows, number * ranking[0].capacity)
    for i in range(collecting[0].slots[number].waiting):
        waiting[i] = order[waiting[i]]
    settle_waiting(collecting, ranking, number, 0)
