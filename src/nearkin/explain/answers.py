"""The rows behind each answer, as plain data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

# A number for a regressor; one number per class, in the order of `classes`, for a classifier.
Amount = float | np.ndarray


@dataclass(frozen=True, eq=False)
class Neighbor:
    """One training row that voted.

    Attributes
    ----------
    row : int
        Its position, from 0, in the table that the model was fitted on.
    id : object
        Its value in the identifier column, or None if the model has none.
    target : object
        Its label or value.
    distance, share : float
        How far it is from the query, and its part of the vote.
    contribution : float or ndarray
        What it adds to the estimate: `share` times its value, or `share` at its class.
    values : mapping
        Its cells in their original units; None is a gap.
    near, far : tuple of str
        The columns that bring it closer than rows usually are, and those that make up most of
        its distance, strongest first. Empty if the metric does not split by column.
    """

    row: int
    id: Any
    target: Any
    distance: float
    share: float
    contribution: Amount
    values: Mapping[str, Any]
    near: tuple[str, ...]
    far: tuple[str, ...]
    _parts: np.ndarray | None = field(repr=False)

    @property
    def column_distances(self) -> dict[str, float] | None:
        """Each column's part of `distance`, or None if the metric does not split by column."""
        if self._parts is None:
            return None
        return dict(zip(self.values, self._parts.tolist(), strict=True))


@dataclass(frozen=True, eq=False)
class Answer:
    """One query, its prediction, and what the prediction is made of.

    The neighbours' contributions, `remainder` and `correction` add up to `estimate`.

    Attributes
    ----------
    row : int
        The query's position in the table that was explained.
    values : mapping
        The query's cells.
    prediction : object
        The label or value predicted.
    estimate : float or ndarray
        The value predicted, or the probability of each class.
    neighbors : list of Neighbor
        The rows with the largest shares of the vote: nearest first, or for an Auto estimator,
        largest share first.
    remainder : float or ndarray
        What the voters that are not listed add. With no voter at all, the model's fallback.
    remainder_rows : int
        How many voters are not listed.
    remainder_share : float
        The part of the vote that is not listed.
    correction : float or ndarray
        What an Auto estimator adds to the vote; zero for the others.
    """

    row: int
    values: Mapping[str, Any]
    prediction: Any
    estimate: Amount
    neighbors: list[Neighbor]
    remainder: Amount
    remainder_rows: int
    remainder_share: float
    correction: Amount


@dataclass(frozen=True, eq=False)
class Topic:
    """What all the answers of one explanation share."""

    columns: list[str]
    classes: list[Any] | None
    target_name: str
    id_name: str | None
