"""Take queries through the leaves that a tree of boxes cannot rule out."""

from typing import NamedTuple

import numpy as np

from nearkin.kernels.codegen.formats import BRANCHES, KEY_SHIFT, LARGEST_KEY
from nearkin.kernels.jit.compiling import kernel, subroutine
from nearkin.kernels.jit.intrinsics import (
    Pointer,
    address,
    by_reference,
    call,
    few_turns,
    prefetch,
    start_of,
)
from nearkin.kernels.jit.lanes import BLOCK, bit_count, copy_block, lowest_bit, mask_between
from nearkin.kernels.search.collector import Collector, close_slot, open_slot, prefetch_answer
from nearkin.kernels.search.ordering import bound_of_least
from nearkin.kernels.search.ranker import Ranker, settle_waiting, update_limit

_NEVER = 2**31 - 1  # above every limit
_NO_GUESS = _NEVER - 1
_MARGIN = 3  # keys from the k-th to a guess, which is about 1% of a score
_CACHED_BYTES = 8 << 20  # of rows, up to which prefetching them costs more than it saves
_PAUSE = 32  # queries that do not guess, after one has guessed too low


class Branching(NamedTuple):
    """A tree, and the generated code that reads it. The owner keeps the addresses alive."""

    push_boxes: int
    score_leaf: int
    layout: int
    constants: int
    first_word: int
    root: int
    boxes: np.ndarray
    children: np.ndarray  # (nodes, 2, BRANCHES): a leaf's first position and size, or a node and 0
    data: np.ndarray  # leaf after leaf, each word by word
    order: np.ndarray  # the row at each position; a block more of its memory can be read


@kernel(_nrt=False)
def descend(
    tree: Branching, packed: np.ndarray, collector: Collector, ranker: Ranker, stack: np.ndarray
) -> None:
    """Take each query through the tree, depth first and nearest box first.

    Measuring a row means waiting for memory. So a query guesses its limit from the k-th least key
    so far, and its rows are measured together at the end. The real limit may prove higher, as with
    gaps or left-out groups. Then that query and the next few descend without guessing.

    The `stack` holds the scores of the boxes that wait, and in a second line their nodes.
    """
    collecting, ranking = by_reference(collector), by_reference(ranker)
    slot, words, leaves, nodes = collector.slots[0], packed.shape[1], 0, 0
    scores, owners = start_of(stack, 0), start_of(stack, stack.shape[1])
    code = tree.layout, tree.constants
    wanted = collector.found.k + (collector.found.row_groups.size > 0)
    scores[0] = _NEVER  # the floor of the stack
    query = guesses_from = 0
    while query < packed.shape[0]:
        open_slot(collector, 0, query)
        update_limit(collector, ranker, 0)
        prefetch_answer(collector, query + 1 if query + 1 < packed.shape[0] else query)
        top, first, size, guess = 0, tree.root, 0, _NO_GUESS
        due = wanted  # the candidates that must come before the limit is worth lowering again
        while True:
            asking = address(packed, query * words), slot.limit
            if size:
                later, later_size = first, size
                if scores[top] <= slot.limit:
                    later, later_size = _child(tree, scores[top], owners[top])
                ahead = _start(tree, words, later, later_size), 4 * (later_size or 2 * BRANCHES)
                leaf = _start(tree, words, first, size), size
                out = address(ranker.keys, slot.waiting)
                passed = call(tree.score_leaf, (*code, *leaf, *asking, out, *ahead))
                leaves += 1
                if passed:
                    copy_block(start_of(tree.order, first), start_of(ranker.rows, slot.waiting))
                    slot.waiting, due = slot.waiting + size, due - bit_count(passed)
                    if due <= 0 or slot.waiting > ranker.capacity - BLOCK:
                        may_guess = query >= guesses_from
                        guess = min(guess, _tighten(collecting, ranking, wanted, size, may_guess))
                        slot.limit, due = min(slot.limit, guess), wanted // 3
            else:
                for branch in range(1, BRANCHES + 1):
                    owners[top + branch] = first
                sizes = address(tree.children, (2 * first + 1) * BRANCHES)
                node = _start(tree, words, first, 0), sizes
                top += call(tree.push_boxes, (*code, *node, *asking, address(stack, top + 1)))
                nodes += 1
            while top and scores[top] & -BRANCHES > slot.limit:
                few_turns()
                top -= 1
            if not top:
                break
            first, size = _child(tree, scores[top], owners[top])
            top -= 1
        settle_waiting(collecting, ranking, 0, 0)
        update_limit(collector, ranker, 0)
        if slot.limit <= guess:
            close_slot(collecting, 0)
            query += 1
        else:
            guesses_from = query + _PAUSE
    ranker.work[1], ranker.work[2] = leaves, nodes


@subroutine(inline="always", _nrt=False)
def _tighten(
    collecting: Pointer, ranking: Pointer, wanted: int, latest: int, may_guess: bool
) -> int:
    """Return a guess at the limit, or else lower the limit itself by measuring the waiting rows.

    The likely neighbours among the `latest` candidates are prefetched, unless they are in cache.
    """
    ranker, waiting = ranking[0], collecting[0].slots[0].waiting
    if not may_guess or waiting > ranker.capacity - BLOCK or waiting < wanted:
        settle_waiting(collecting, ranking, 0, 0)
        return _NO_GUESS
    keys, spare = start_of(ranker.keys, 0), start_of(ranker.folded, 0)
    kth, table = bound_of_least(keys, waiting, wanted, LARGEST_KEY, spare), ranker.table
    if table.n_rows * table.row_bytes > _CACHED_BYTES:
        rows = start_of(ranker.rows, waiting - latest)
        likely = mask_between(start_of(ranker.keys, waiting - latest), latest, 0, kth)
        while likely:
            few_turns()
            prefetch(table.rows, rows[lowest_bit(likely)] * table.row_bytes)
            likely &= likely - 1
    return (kth + _MARGIN) << KEY_SHIFT


@subroutine(forceinline=True)
def _child(tree: Branching, score: int, node: int) -> tuple:
    link = start_of(tree.children, 2 * BRANCHES * node + (score & BRANCHES - 1))
    return np.int64(link[0]), np.int64(link[BRANCHES])


@subroutine(forceinline=True)
def _start(tree: Branching, words: int, first: int, size: int) -> int:
    """The address of a leaf's rows, or of a node's boxes if `size` is 0."""
    leaf = address(tree.data, first * (words - tree.first_word))
    return leaf if size else address(tree.boxes, 2 * BRANCHES * words * first)
