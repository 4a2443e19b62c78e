"""Stray times: a row or two dated far from all the others, as 2032 is when 2022 was meant.

Such a row would pass for the latest, so that no query seemed to come later. It keeps its cell, but
the model takes its time for a gap.
"""

from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np

from nearkin.auto.layout import Layout
from nearkin.core.codec import Floats, Integers
from nearkin.table.encoded import Encoded

_FEWEST_TIMES = 8  # distinct ones, among which one can stray
_MOST_STRAYS, _STRAY_SHARE = 2, 0.002  # rows at each end, or this share of a large table's
_OF_SPAN, _OF_STEPS = 0.25, 5.0  # the gap to a stray, over the others' span and their longest step


@dataclass(frozen=True, eq=False)
class Strays:
    """The numbers of the stored rows whose times stray, and those times."""

    numbers: Annotated[np.ndarray, Integers("strays")]
    times: Annotated[np.ndarray, Floats("strays")]

    def with_rows(self, stored: np.ndarray, times: np.ndarray, numbers: np.ndarray) -> Self:
        """With those of some new rows that stray from the `stored` times and from each other.

        Earlier strays count as company, so that a real jump in time is soon believed.
        """
        if len(stored) > len(times):  # spares a sort of them all, nearly always
            low, high = np.fmin.reduce(stored) / 2, np.fmax.reduce(stored) / 2
            reach = _OF_SPAN * (high - low)
            if not np.any((times / 2 < low - reach) | (times / 2 > high + reach)):
                return self
        low, high = _usual_range(np.concatenate([stored, self.times, times]))
        strays = (times < low) | (times > high)
        return type(self)(
            np.append(self.numbers, numbers[strays]), np.append(self.times, times[strays])
        )

    def hidden(self, rows: Encoded, numbers: np.ndarray, layout: Layout) -> Encoded:
        """Rows with these numbers, in which a stray's time is a gap."""
        if not (strays := np.isin(numbers, self.numbers)).any():
            return rows
        matrix = rows.matrix.copy()
        matrix[np.ix_(strays, layout.time)] = np.nan
        return replace(rows, matrix=matrix)


NO_STRAYS = Strays(np.zeros(0, np.int64), np.zeros(0))


def _usual_range(times: np.ndarray) -> tuple[float, float]:
    """The earliest and the latest time that do not stray."""
    times = np.sort(times[~np.isnan(times)]) / 2  # halved, so that no difference overflows
    most = max(_MOST_STRAYS, int(_STRAY_SHARE * len(times)))
    core = times[most:-most]
    if len(np.unique(core)) < _FEWEST_TIMES:
        return -np.inf, np.inf
    leap = max(_OF_SPAN * (core[-1] - core[0]), _OF_STEPS * np.diff(core).max())
    below, above = times[: most + 1][::-1], times[-most - 1 :]
    ends = (own[np.append(np.abs(np.diff(own)) > leap, True).argmax()] for own in (below, above))
    low, high = (2 * float(end) for end in ends)
    return low, high
