"""Store a k-d tree's leaves, and group them into nodes of up to eight boxes.

Leaves and then nodes are numbered together, as parts. `extents[part, word]` is a range of values.
"""

import math

import numpy as np

from nearkin.kernels.codegen.formats import ABSENT, BRANCHES
from nearkin.kernels.jit.compiling import kernel, subroutine
from nearkin.kernels.jit.intrinsics import Pointer, advanced, start_of
from nearkin.kernels.search.partition import halves_of

_JOIN = -1


def most_nodes(leaves: int) -> int:
    """Every node but the root has more than half of its branches."""
    return leaves // (BRANCHES // 2) + 1


@kernel(_nrt=False)
def fill_leaves(
    points: np.ndarray, edges: np.ndarray, first_word: int, data: np.ndarray, extents: np.ndarray
) -> None:
    """Store the leaves between the `edges`, word by word from `first_word`.

    `points` are just their rows. A gap could be anything, so it opens the leaf's extent.
    """
    words = points.shape[1]
    for leaf in range(edges.size - 1):
        start, size = edges[leaf], edges[leaf + 1] - edges[leaf]
        extents[leaf, 0, 0] = extents[leaf, 0, 1] = 0
        for word in range(first_word, words):
            values = start_of(points, (start - edges[0]) * words + word)
            stored = start_of(data, start * (words - first_word) + (word - first_word) * size)
            gaps = False
            least, most = np.float32(math.inf), np.float32(-math.inf)
            for row in range(size):
                value = stored[row] = values[row * words]
                least, most = value if value < least else least, value if value > most else most
                gaps |= value != value
            extents[leaf, word, 0] = -math.inf if gaps else least
            extents[leaf, word, 1] = math.inf if gaps else most


@kernel(_nrt=False)
def group_leaves(
    cuts: np.ndarray, edges: np.ndarray, extents: np.ndarray, children: np.ndarray,
    boxes: np.ndarray, stacks: np.ndarray, heights: np.ndarray,
) -> int:  # fmt: skip
    """Make the nodes from the leaves up, which leaves them fullest. Returns the root, the last.

    A finished cell is a few loose parts. Where a cell's halves have too many between them, the
    larger half's become a node. `heights` gets the levels of nodes in each part.
    """
    todo, loose = start_of(stacks, 0), start_of(stacks, stacks.shape[1])
    counts = start_of(stacks, 2 * stacks.shape[1])
    tree = edges, extents, children, boxes, heights
    todo[0], pending, cells, parts, leaf, node = 0, 1, 0, 0, 0, 0
    while pending:
        pending -= 1
        line = todo[pending]
        if line == _JOIN:
            cells -= 1
            while counts[cells - 1] + counts[cells] > BRANCHES:
                half = cells - (counts[cells - 1] > counts[cells])
                first = parts - counts[cells] - (counts[half] if half < cells else 0)
                loose[first] = _close(*tree, node, advanced(loose, first), np.int64(counts[half]))
                parts, node = parts + 1 - counts[half], node + 1
                for place in range(first + 1, parts):
                    loose[place] = loose[place + counts[half] - 1]
                counts[half] = 1
            counts[cells - 1] += counts[cells]
        elif cuts[line, 0]:
            left = halves_of(cuts[line, 0])
            todo[pending], todo[pending + 1], todo[pending + 2] = _JOIN, left + 1, left
            pending += 3
        else:
            loose[parts], counts[cells], heights[leaf] = leaf, 1, 0
            parts, cells, leaf = parts + 1, cells + 1, leaf + 1
    _close(*tree, node, loose, parts)
    return node


@subroutine(_nrt=False)
def _close(
    edges: np.ndarray, extents: np.ndarray, children: np.ndarray, boxes: np.ndarray,
    heights: np.ndarray, node: int, parts: Pointer, count: int,
) -> int:  # fmt: skip
    """Make a node of the `parts`, and return its own number as a part."""
    leaves, height = edges.size - 1, 0
    for branch in range(BRANCHES):
        part = parts[branch if branch < count else 0]
        link = (edges[part], edges[part + 1] - edges[part]) if part < leaves else (part - leaves, 0)
        children[node, 0, branch] = link[0]
        children[node, 1, branch] = link[1] if branch < count else ABSENT
        height = heights[part] if heights[part] > height else height
    heights[leaves + node] = height + 1
    for word in range(extents.shape[1]):
        least, most = extents[parts[0], word, 0], extents[parts[0], word, 1]
        for branch in range(BRANCHES):
            part = parts[branch if branch < count else 0]
            low = boxes[node, word, 0, branch] = extents[part, word, 0]
            high = boxes[node, word, 1, branch] = extents[part, word, 1]
            least, most = low if low < least else least, high if high > most else most
        extents[leaves + node, word, 0], extents[leaves + node, word, 1] = least, most
    return leaves + node
