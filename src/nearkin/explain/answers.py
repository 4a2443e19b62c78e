"""The rows and reasons behind each answer, as plain data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np

# A number for a regressor; one number per class, in the order of `classes`, for a classifier.
Amount = float | np.ndarray
Cells = Mapping[str, Any]
Value = TypeVar("Value")


class Deferred(Generic[Value]):
    """A value that is computed when first read. It pickles as that value, without the model."""

    def __init__(self, compute: Callable[[], Value]) -> None:
        self._compute = compute

    @cached_property
    def value(self) -> Value:
        return self._compute()

    def __getstate__(self) -> dict[str, Value]:
        return {"value": self.value}


@dataclass(frozen=True, eq=False)
class SimilarRow:
    """A training row, seen from a query.

    Attributes
    ----------
    row : int
        Its position, from 0, in the table that the model was fitted on.
    id : object
        Its value in the identifier column, or None if the model has none.
    target : object
        Its label or value.
    distance : float
    values : mapping
        Its cells in their original units; None is a gap.
    words : mapping
        For each column of text in which it is like the query but not equal, the words that make
        it so, the most telling first.
    """

    row: int
    id: Any
    target: Any
    distance: float
    values: Cells
    words: Mapping[str, list[str]]


@dataclass(frozen=True, eq=False)
class Neighbor(SimilarRow):
    """A training row that voted. It has all that a `SimilarRow` has, and these.

    Attributes
    ----------
    share : float
        Its part of the vote.
    contribution : float or ndarray
        What it adds to the estimate: `share` times its value, or `share` at its class.
    near, far : tuple of str
        The columns that bring it closer than rows usually are, and those that make up most of
        its distance, strongest first. Empty if the metric does not split by column.
    """

    share: float
    contribution: Amount
    near: tuple[str, ...]
    far: tuple[str, ...]
    _parts: np.ndarray | None = field(repr=False)
    _adjustments: Deferred[np.ndarray] | None = field(default=None, repr=False)  # of all listed
    _place: int = field(default=0, repr=False)  # among those

    @property
    def column_distances(self) -> dict[str, float] | None:
        """Each column's part of `distance`, or None if the metric does not split by column."""
        return None if self._parts is None else _by_column(self.values, self._parts)

    @property
    def adjustments(self) -> dict[str, Amount] | None:
        """What each column's difference from the query is worth, according to an Auto estimator.

        They add up to its estimate for the query less its estimate for this row.
        """
        if self._adjustments is None:
            return None
        return _by_column(self.values, self._adjustments.value[self._place])

    @property
    def adjusted(self) -> Amount | None:
        """The target plus the adjustments. A label counts as 1 at its class and 0 at the others."""
        if self._adjustments is None:
            return None
        target = self.contribution / self.share if np.ndim(self.contribution) else self.target
        return as_amount(target + self._adjustments.value[self._place].sum(axis=0))


@dataclass(frozen=True)
class PastValue:
    """A value from a later row's own past.

    Attributes
    ----------
    label : str
        Such as "this Store, the same week last year".
    value : object
        The target then.
    time : str
        When that was.
    row : int
        The position of its row in the training table.
    """

    label: str
    value: Any
    time: str
    row: int


@dataclass(frozen=True, eq=False)
class Counterfactual:
    """What would have to change for a query to get another class.

    Attributes
    ----------
    to : object
        That class.
    changes : dict or None
        The new value for each column that must change. None if no change was found.
    estimate : ndarray or None
        The probability of each class after the changes.
    """

    to: Any
    changes: dict[str, Any] | None
    estimate: np.ndarray | None


@dataclass(frozen=True, eq=False)
class Answer:
    """One query, its prediction, and what the prediction is made of.

    The neighbours' contributions, `remainder` and `correction` add up to `estimate`. So do an Auto
    estimator's `baseline` and `reasons`, which are computed when first read.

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
        What the neighbours that are not listed add. With no neighbour, the model's fallback.
    remainder_rows : int
        How many neighbours are not listed.
    remainder_share : float
        The part of the vote that is not listed.
    correction : float or ndarray
        What an Auto estimator adds to the vote; zero for the others, which also lack what follows.
    id : object
        The query's value in the identifier column.
    label : object
        The class that is explained in words.
    interval : pair of float
    prediction_set : list
        Bounds on the value, or the classes that cannot be ruled out.
    outcome_sample : list of float
        The value's distribution, as 50 equally likely outcomes: its quantiles 0.01, 0.03, … 0.99.
    past : list of PastValue
    start : float or None
        For a later row, its subject's own past, and the forecast from that past alone.
    training_row : int or None
        The position in the training table of a row that the query equals.
    notes : tuple of str
        Warnings, such as a cell that is out of range.
    counterfactual : Counterfactual or None
        What would have to change, if that was asked.
    """

    row: int
    values: Cells
    prediction: Any
    estimate: Amount
    neighbors: list[Neighbor]
    remainder: Amount
    remainder_rows: int
    remainder_share: float
    correction: Amount
    id: Any = None
    label: Any = None
    interval: tuple[float, float] | None = None
    prediction_set: list[Any] | None = None
    outcome_sample: list[float] | None = None
    past: list[PastValue] = field(default_factory=list)
    start: float | None = None
    training_row: int | None = None
    notes: tuple[str, ...] = ()
    counterfactual: Counterfactual | None = None
    _reasons: Deferred[tuple[np.ndarray, np.ndarray]] | None = field(default=None, repr=False)
    _outcomes: Deferred[list[SimilarRow]] | None = field(default=None, repr=False)

    @property
    def baseline(self) -> Amount | None:
        """The mean estimate for typical rows."""
        return None if self._reasons is None else as_amount(self._reasons.value[0])

    @property
    def reasons(self) -> dict[str, Amount] | None:
        """What each column adds to `baseline`."""
        return None if self._reasons is None else _by_column(self.values, self._reasons.value[1])

    @property
    def adjusted_mean(self) -> Amount | None:
        """The mean of the neighbours' `adjusted` values, weighted by their shares."""
        adjusted: list[Any] = [kin.adjusted for kin in self.neighbors]
        if not adjusted or adjusted[0] is None:
            return None
        return as_amount(np.average(adjusted, 0, [kin.share for kin in self.neighbors]))

    @property
    def outcomes(self) -> list[SimilarRow] | None:
        """The nearest rows of the class `label`, then those of its likeliest rivals."""
        return None if self._outcomes is None else self._outcomes.value


@dataclass(frozen=True, eq=False)
class Topic:
    """What all the answers of one explanation share: the model's columns, classes and target.

    `Explanation` describes the attributes.
    """

    columns: list[str]
    classes: list[Any] | None
    target_name: str
    id_name: str | None
    categories: list[str]
    places: tuple[tuple[str, str], ...]
    overall: Amount
    spread: float
    threshold: Mapping[Any, float]
    coverage: float | None = None
    _typical: Deferred[Cells] | None = None

    @property
    def typical(self) -> Cells | None:
        """From an Auto estimator, each column's mean, or the level that most rows have."""
        return None if self._typical is None else self._typical.value


def as_amount(value: Any) -> Amount:
    """A float, or an array of floats with one for each class."""
    return np.asarray(value, dtype=float) if np.ndim(value) else float(value)


def _by_column(names: Cells, amounts: np.ndarray) -> dict[str, Any]:
    return dict(zip(names, amounts if amounts.ndim > 1 else amounts.tolist(), strict=True))
