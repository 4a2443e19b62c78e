"""Take rows a block at a time, so that memory does not follow rows times classes."""

import numpy as np

from nearkin.core.threads import spans

_PROBABILITIES_AT_ONCE = 1 << 22


def row_blocks(rows: np.ndarray, n_classes: int) -> list[np.ndarray]:
    """The positions in `rows`, cut into blocks."""
    most = max(1, _PROBABILITIES_AT_ONCE // max(1, n_classes))
    return [rows[span] for span in spans(len(rows), most)]
