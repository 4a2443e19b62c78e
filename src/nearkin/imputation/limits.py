"""The values that a column of numbers or dates can take."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from nearkin.core.codec import Floats
from nearkin.core.errors import InputError
from nearkin.table import DateField, Field
from nearkin.table.kinds.field import ASKED
from nearkin.table.text import quoted

LONGITUDE = "a longitude"  # the reason of a field of numbers that lie on a circle
_FEW_VALUES, _ROWS_PER_VALUE = 20, 4
DAY = 86_400.0  # seconds


@dataclass(frozen=True, eq=False)
class Limits:
    """Which values are possible. Longitudes are *unrolled*, so that no mean spans the date line."""

    step: Annotated[float, Floats(least=0)]  # that all are multiples of: 1, a day, or 0 for none
    values: Annotated[np.ndarray, Floats(None)]  # if these few recur and no other does; else empty
    circle: tuple[float, float] | None  # where it is cut, and where its degrees end

    @classmethod
    def learn(cls, known: np.ndarray, field: Field) -> Self:
        """The limits that a column's known cells show."""
        values, is_date = np.unique(known), isinstance(field, DateField)
        if values[-1] / 2 - values[0] / 2 > np.finfo(float).max / 2:
            raise InputError(
                f"The values in column {quoted(field.name)} lie too far apart to subtract. If the "
                "largest or the least stands for no data, leave it empty."
            )
        if field.reason == LONGITUDE:  # cut where it is emptiest
            cut = values[np.diff(values, prepend=values[-1] - 360).argmax()]
            return cls(0.0, values[:0], (cut, 180.0 if values[0] < 0 else 360.0))
        step = DAY if is_date else 1.0
        recur = len(known) >= _ROWS_PER_VALUE * len(values)
        few = len(values) <= _FEW_VALUES and not field.reason.startswith(ASKED)
        only = recur and (is_date or few)
        return cls(0.0 if (values % step).any() else step, values if only else values[:0], None)

    def unrolled(self, cells: np.ndarray) -> np.ndarray:
        """The cells on a line."""
        return cells + 360 * (cells < self.circle[0]) if self.circle else cells

    def nearest(self, values: np.ndarray) -> np.ndarray:
        """The possible cell that is nearest to each unrolled value."""
        if self.circle:
            return values - 360 * (values > self.circle[1])
        if len(self.values):
            return self.values[nearest_among(self.values, values)]
        return np.rint(values / self.step) * self.step if self.step else values


def nearest_among(ascending: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The position of the nearest to each value."""
    return np.searchsorted(ascending[:-1] / 2 + ascending[1:] / 2, values)
