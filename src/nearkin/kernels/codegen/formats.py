"""The formats in memory that the generated code shares with the kernels that call it."""

import numpy as np

# A query's state while it is searched.
SLOT = np.dtype(
    [(name, np.int64) for name in ("limit", "waiting", "query", "group", "count", "spilled")]
    + [(name, np.float64) for name in ("reach", "nearest_spilled")]
)

# A score's 16-bit key is the score itself if that fits, or else its leading bits as a float32.
LARGEST_KEY, KEY_SHIFT = 2**16 - 1, 15

GAP_CODE = -(2**15)  # a gap among signed 16-bit codes

BRANCHES = 8  # boxes scored at once: a tree's fan-out
ABSENT = -1  # the size of a branch that a node lacks
