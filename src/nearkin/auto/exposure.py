"""Exposure: a column, such as the years insured, to which the expected target is proportional.

The model learns the *rate*, which is the target per unit of exposure, and weighs each row by its
exposure. Under the Poisson loss that is the same as an offset in a generalised linear model.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from nearkin.core.codec import POSITIVE, Floats, Integers
from nearkin.table import Column, Field


@dataclass(frozen=True)
class Exposure:
    """The coordinate that holds the exposure, and its mean at fit."""

    coordinate: Annotated[int, Integers()]
    unit: Annotated[float, Floats(least=POSITIVE)]

    def relative(self, rows: np.ndarray) -> np.ndarray:
        """Each row's exposure over the mean, so that rates have the size of targets. A gap is 1."""
        return np.nan_to_num(rows[:, self.coordinate] / self.unit, nan=1.0)


def read_exposures(field: Field, column: Column) -> np.ndarray:
    """The numbers in an exposure column, of which none may be negative."""
    exposures = field.encode(column)
    if (negative := exposures < 0).any():
        raise column.refuse(int(negative.argmax()), "is negative, which an exposure cannot be.")
    return exposures
