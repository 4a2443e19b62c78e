"""A fitted model, as explanations, scores, plots and the command line see it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from nearkin.core.errors import InputError
from nearkin.core.python_values import plain_values
from nearkin.explain.answers import Amount
from nearkin.explain.result import Explanation
from nearkin.search import Index

_SAMPLED = 2048


@dataclass(frozen=True, eq=False)
class StoredRows:
    """A fitted model's training rows.

    "Rows" are positions in `index.rows`. Cells are {column name: its values}, in original units.
    """

    index: Index
    targets: np.ndarray  # per row: a position in `classes`, or the value in the target's units
    classes: np.ndarray | None
    encode: Callable[[Any], Any]  # a table -> its rows as `index` takes them
    decode: Callable[[np.ndarray], Mapping[str, Any]]  # rows -> their cells, used columns only
    axis_shares: np.ndarray | None = None  # (index columns, cells' columns); None: they are one
    weights: np.ndarray | None = None  # per row, what multiplies its vote
    row_numbers: np.ndarray | None = None  # per row, its position in the table given to `fit`
    ids: np.ndarray | None = None
    id_name: str | None = None
    target_name: str = "target"
    required_names: tuple[str, ...] = ()  # that a table must have; none if matched by position
    categories: frozenset[str] = frozenset()  # the columns whose cells are levels, even if numbers
    places: tuple[tuple[str, str], ...] = ()  # each latitude's column, and its longitude's
    # A table -> what each row's cells past the stored range add to all of its distances.
    beyond: Callable[[Any], np.ndarray] | None = None
    # For each column of text: a row's cell and the query's -> the words that make them alike.
    words: Mapping[str, Callable[[str, str], list[str]]] = field(default_factory=dict)

    @cached_property
    def labels(self) -> list[Any] | None:
        return None if self.classes is None else plain_values(self.classes)

    @cached_property
    def overall(self) -> Amount:
        """The mean target, or each class's share of the rows."""
        if self.classes is None:
            return float(np.average(self.targets, weights=self.weights))
        totals = np.bincount(self.targets, self.weights, len(self.classes))
        return totals / totals.sum()

    @property
    def rarer(self) -> int | None:
        """The rarer of two classes; of two equally common the second, usually the "yes"."""
        return 1 - int(np.argmax(self.overall)) if len(self.labels or ()) == 2 else None

    @cached_property
    def spread(self) -> float:
        """How much estimates can be expected to differ: a value's standard deviation, or 1."""
        if self.classes is not None:
            return 1.0
        largest = float(np.abs(self.targets).max()) or 1.0  # squares must not overflow
        return largest * (float((self.targets / largest).std()) or 1.0)

    @cached_property
    def sample(self) -> np.ndarray:
        """Rows in random order, always the same, and each as likely as its weight."""
        rng, count = np.random.default_rng(0), len(self.targets)
        if self.weights is None or not np.ptp(self.weights):
            return rng.choice(count, min(count, _SAMPLED), replace=False)
        return rng.choice(count, _SAMPLED, p=self.weights / self.weights.sum())

    def rows_numbered(self, numbers: Any) -> np.ndarray:
        """The rows that stood at these positions in the table given to `fit`."""
        if self.row_numbers is None:
            return np.asarray(numbers, dtype=np.int64)
        return self._by_number[np.searchsorted(self.row_numbers, numbers, sorter=self._by_number)]

    @cached_property
    def _by_number(self) -> np.ndarray:
        return np.argsort(np.asarray(self.row_numbers))


@runtime_checkable
class Predictor(Protocol):
    """Any of nearkin's classifiers and regressors that keeps its rows on this machine."""

    def get_params(self, deep: bool = True) -> dict[str, Any]: ...

    def stored_rows(self) -> StoredRows: ...

    def predict(self, X: Any) -> np.ndarray: ...

    def explain(self, X: Any, *, limit: int = 10) -> Explanation: ...


@runtime_checkable
class Classifier(Predictor, Protocol):
    """A predictor of classes, which `stored_rows().classes` lists."""

    def predict_proba(self, X: Any) -> np.ndarray: ...


class Unwrapped(NamedTuple):
    model: Predictor
    prepare: Callable[[Any], Any]  # a user's table -> the table that `model` takes


def unwrap(model: object) -> Unwrapped:
    """The predictor itself, the best one of a fitted search, or the last step of a pipeline."""
    from sklearn.pipeline import Pipeline  # slow, and no model needs it to predict

    model = getattr(model, "best_estimator_", model)
    if isinstance(model, Pipeline):
        last, steps = unwrap(model[-1]), model[:-1]
        if not len(steps):
            return last
        return Unwrapped(last.model, lambda X: last.prepare(steps.transform(X)))
    if not isinstance(model, Predictor):
        raise InputError(
            f"This needs a fitted nearkin classifier or regressor, not {type(model).__name__}."
        )
    return Unwrapped(model, lambda X: X)
