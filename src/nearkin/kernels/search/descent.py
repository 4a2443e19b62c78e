"""Take queries through the leaves that a tree of boxes cannot rule out."""

from typing import NamedTuple

import numpy as np

from nearkin.kernels.codegen.formats import BRANCHES
from nearkin.kernels.jit.compiling import kernel, subroutine
from nearkin.kernels.jit.intrinsics import Pointer, address, by_reference, call, few_turns, start_of
from nearkin.kernels.jit.lanes import BLOCK, bit_count, lowest_bit
from nearkin.kernels.search.collector import Collector, close_slot, open_slot, prefetch_answer
from nearkin.kernels.search.ranker import Ranker, settle, settle_waiting, update_limit

_NEVER = 2**31 - 1  # above every limit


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
    order: np.ndarray  # the row at each position


@kernel(_nrt=False)
def descend(
    tree: Branching, packed: np.ndarray, collector: Collector, ranker: Ranker, stack: np.ndarray
) -> None:
    """Take each query through the tree, depth first and nearest box first.

    The `stack` holds the scores of the boxes that wait, and in a second line their nodes.
    """
    collecting, ranking = by_reference(collector), by_reference(ranker)
    slot, words, leaves, nodes = collector.slots[0], packed.shape[1], 0, 0
    scores, owners = start_of(stack, 0), start_of(stack, stack.shape[1])
    code, leaf_keys = (tree.layout, tree.constants), ranker.keys.size - 2 * BLOCK
    scores[0] = _NEVER  # the floor of the stack
    for query in range(packed.shape[0]):
        open_slot(collector, 0, query)
        update_limit(collector, ranker, 0)
        prefetch_answer(collector, query + 1 if query + 1 < packed.shape[0] else query)
        top, first, size = 0, tree.root, 0
        while True:
            asking = address(packed, query * words), slot.limit
            if size:
                later, later_size = first, size
                if scores[top] <= slot.limit:
                    later, later_size = _child(tree, scores[top], owners[top])
                ahead = _start(tree, words, later, later_size), 4 * (later_size or 2 * BRANCHES)
                leaf, out = (
                    (_start(tree, words, first, size), size),
                    address(ranker.keys, leaf_keys),
                )
                passed = call(tree.score_leaf, (*code, *leaf, *asking, out, *ahead))
                if passed:
                    keys, rows = start_of(ranker.keys, leaf_keys), start_of(tree.order, first)
                    _offer(collecting, ranking, keys, rows, size, passed)
                leaves += 1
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
        if slot.waiting:
            settle_waiting(collecting, ranking, 0, 0)
        close_slot(collecting, 0)
    ranker.work[1], ranker.work[2] = leaves, nodes


@subroutine(forceinline=True)
def _child(tree: Branching, score: int, node: int) -> tuple:
    link = start_of(tree.children, 2 * BRANCHES * node + (score & BRANCHES - 1))
    return np.int64(link[0]), np.int64(link[BRANCHES])


@subroutine(forceinline=True)
def _start(tree: Branching, words: int, first: int, size: int) -> int:
    """The address of a leaf's rows, or of a node's boxes if `size` is 0."""
    leaf = address(tree.data, first * (words - tree.first_word))
    return leaf if size else address(tree.boxes, 2 * BRANCHES * words * first)


@subroutine(inline="always", _nrt=False)
def _offer(
    collecting: Pointer, ranking: Pointer, keys: Pointer, rows: Pointer, size: int, passed: int
) -> None:
    """Let a leaf's candidates wait, unless there are enough of them to shrink the reach by much."""
    collector, ranker = collecting[0], ranking[0]
    slot, k, full = collector.slots[0], collector.found.k, ranker.capacity - BLOCK
    enough = k - slot.count if slot.count < k else (k + 1) // 2
    if not slot.waiting and bit_count(passed) >= enough:
        settle(collecting, ranking, 0, keys, rows, size, 0)
        return
    waiting, to_keys, to_rows = slot.waiting, start_of(ranker.keys, 0), start_of(ranker.rows, 0)
    while passed:
        few_turns()
        place, passed = lowest_bit(passed), passed & (passed - 1)
        to_keys[waiting], to_rows[waiting], waiting = keys[place], rows[place], waiting + 1
    slot.waiting = waiting
    if waiting >= enough or waiting > full:
        settle_waiting(collecting, ranking, 0, 0)
