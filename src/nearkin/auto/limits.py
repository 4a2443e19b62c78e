"""Where a target that is a value must stop."""

import numpy as np

from nearkin.auto import recipe
from nearkin.auto.estimates import UNLIMITED


def hard_limits(
    targets: np.ndarray, zero: float = 0.0, unlimited: float = UNLIMITED
) -> tuple[float, float]:
    """The lowest and the highest possible value. Where there is none, it is `unlimited` away.

    Values stop at an end where targets pile up, and at `zero` if none is below it.
    """
    levels, counts = np.unique(targets, return_counts=True)
    lowest = levels[0] if _is_a_pile(counts) else zero if levels[0] >= zero else -unlimited
    return float(lowest), float(levels[-1] if _is_a_pile(counts[::-1]) else unlimited)


def _is_a_pile(counts: np.ndarray) -> bool:
    """Whether the first of these levels has so many rows that more would be expected beyond it.

    The largest of some counts has a few rows too, but far fewer than the one before.
    """
    beyond = counts[0] * min(1, counts[0] / counts[:2][-1])
    return bool(counts[0] >= recipe.PILE * counts.sum() and beyond >= recipe.FEWEST_PILED)
