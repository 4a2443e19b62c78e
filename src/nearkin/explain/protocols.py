"""The protocols through which explanations, scores, plots and the command line use a model.

They are structural: an estimator satisfies one by having its members, and inherits nothing. Every
classifier and regressor is a `Predictor`. The Auto estimators are also an `AutoPredictor` and
`Updatable`. The data classes here are what those protocols' methods return.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self, runtime_checkable

import numpy as np

from nearkin.core.errors import InputError
from nearkin.core.python_values import plain_values
from nearkin.explain.answers import Amount
from nearkin.explain.result import Explanation
from nearkin.explain.rows import Row, ShownRows
from nearkin.search import Index
from nearkin.table import Field, Schema, Target
from nearkin.vote.decision import DecisionRule

_SAMPLED = 2048  # rows in `StoredRows.sample`


@dataclass(frozen=True, eq=False)
class StoredRows:
    """A fitted model's training rows, with the index that searches them.

    A "row" here is a position in `index.rows`. "Cells" map each column's name to its values, in the
    original units.
    """

    index: Index
    targets: np.ndarray  # per row: a position in `classes`, or the value in the target's units
    classes: np.ndarray | None
    encode: Callable[[Any], Any]  # a table -> its rows as `index` takes them
    decode: Callable[[np.ndarray], Mapping[str, Any]]  # rows -> their cells, used columns only
    axis_shares: np.ndarray | None = None  # (index columns, cells' columns); None: they are one
    rule: DecisionRule = field(default_factory=DecisionRule)
    weights: np.ndarray | None = None  # per row, what multiplies its vote
    row_numbers: np.ndarray | None = None  # per row, its position in the table given to `fit`
    n_given: int = 0  # the rows of that table, if some may have been left out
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

    @property
    def of_interest(self) -> int | None:
        """The one of two classes that a reader asks about: that with a threshold, or the rarer."""
        return self.rule.first if self.rarer is not None and self.rule.thresholds else self.rarer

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

    @cached_property
    def numbers(self) -> np.ndarray:
        """Each row's position in the table given to `fit`."""
        return np.arange(len(self.targets)) if self.row_numbers is None else self.row_numbers

    def shown(self, rows: np.ndarray) -> ShownRows:
        """Some rows as a reader sees them, by column."""
        ids = None if self.ids is None else self.ids[rows]
        return ShownRows.of(self.numbers[rows], ids, self.decode(rows))

    def records(self, rows: np.ndarray) -> list[Row]:
        """The same row by row, each with its label or value."""
        shown, labels = self.shown(rows), self.labels
        targets = [labels[x] if labels else float(x) for x in self.targets[rows]]
        cells = map(shown.values, range(len(rows)))
        return list(map(Row, shown.numbers, shown.ids, targets, cells))

    def by_column(self, parts: np.ndarray) -> np.ndarray:
        """Amounts for each axis of the index, shared out among the columns that the axes mix."""
        return parts if self.axis_shares is None else parts @ self.axis_shares

    def rows_numbered(self, numbers: Any) -> np.ndarray:
        """The rows that stood at these positions in the table given to `fit`."""
        if self.row_numbers is None:
            return np.asarray(numbers, dtype=np.int64)
        return self._by_number[np.searchsorted(self.row_numbers, numbers, sorter=self._by_number)]

    @cached_property
    def _by_number(self) -> np.ndarray:
        return np.argsort(self.numbers)


@dataclass(frozen=True, eq=False)
class Assessment:
    """Predictions, their uncertainty, and how the rows differ from the training rows.

    Attributes
    ----------
    prediction : ndarray of shape (n_rows,)
    probabilities : ndarray of shape (n_rows, n_classes), or None for a regressor
    baseline : ndarray of shape (n_rows,) or (n_rows, n_classes)
        The obvious answer. For a later row that is its subject's latest value, or its value a
        season earlier. Otherwise it is that of a model which ignores every column but an exposure.
    baseline_name : str or None
        What the baseline is, if any row's copies an earlier value.
    interval : ndarray of shape (n_rows, 2), or None
        From a regressor that was given a coverage.
    quantiles : ndarray of shape (n_rows, n_quantiles), or None
        From a regressor that was asked for some.
    sets : boolean ndarray of shape (n_rows, n_classes), or None
        From a classifier that was given a coverage.
    remoteness : ndarray of shape (n_rows,)
        How far each row is from the training rows. Above 1 is unusually far.
    later, new_subject : boolean ndarray of shape (n_rows,)
        Whether each row is dated after the training rows, or has a subject that they lack.
    training_row : ndarray of shape (n_rows,)
        The position, in the table given to `fit`, of a row that each equals; or -1.
    unseen, filled, outside, far_columns : dict
        For each column that has any, the number of rows in which it holds a category that training
        did not; a gap where training had hardly any; a number outside the training range; or the
        reason why the row is far.
    """

    prediction: np.ndarray
    probabilities: np.ndarray | None
    baseline: np.ndarray
    baseline_name: str | None
    interval: np.ndarray | None
    quantiles: np.ndarray | None
    sets: np.ndarray | None
    remoteness: np.ndarray
    later: np.ndarray
    new_subject: np.ndarray
    training_row: np.ndarray
    unseen: dict[str, int]
    filled: dict[str, int]
    outside: dict[str, int]
    far_columns: dict[str, int]

    @property
    def remote(self) -> np.ndarray:
        """Whether each row lies far from all training rows, so that its answer is unreliable."""
        return self.remoteness > 1


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Predictions for training rows, by models that did not learn from them.

    Attributes
    ----------
    scheme : {"random", "later", "group"}
        Whether rows were held out at random, after the rows learned from, or by whole subjects.
    column : str or None
        The time or subject column.
    rows : ndarray
        Positions in `rows_`. Each of the following has a line for each.
    estimates, baseline : ndarray
        Probabilities or values: the model's, and the obvious ones; see `Assessment`.
    folds : ndarray
        Which model made the prediction, from 0.
    units : ndarray
        A number shared by the rows that count as one piece of evidence.
    weights : ndarray
    horizon : int or None
        For later rows of a series or of recurring subjects, how many periods each fold looks ahead.
    baseline_name : str or None
        What the baseline is, if it copies an earlier value.
    period : str
        What the horizon counts, such as "week".
    covered : boolean ndarray or None
        Whether each row's interval or set held its target, if a coverage was asked for.
    refitted : bool
        Whether the whole fit was repeated without the rows, or its cross-fitted parts answered.
    """

    scheme: str
    column: str | None
    rows: np.ndarray
    estimates: np.ndarray
    baseline: np.ndarray
    folds: np.ndarray
    units: np.ndarray
    weights: np.ndarray
    horizon: int | None = None
    baseline_name: str | None = None
    period: str = "period"
    covered: np.ndarray | None = None
    refitted: bool = True


def hold(bounds: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Whether each interval holds its value, or each set the class at that position."""
    if bounds.dtype == bool:
        return (bounds & (targets[:, None] == np.arange(bounds.shape[1]))).any(axis=1)
    return (bounds[:, 0] <= targets) & (targets <= bounds[:, 1])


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


@runtime_checkable
class AutoPredictor(Predictor, Protocol):
    """A predictor that reads a raw table, learns its metric, and knows how sure it is.

    `AutoClassifier` and `AutoRegressor` are such, and their docstrings describe these members.
    """

    # Hidden from `isinstance`, which would read each one, and so reject a model before its `fit`.
    if TYPE_CHECKING:
        device: str
        schema_: Schema
        columns_: tuple[Field, ...]
        target_: Target
        feature_weights_: dict[str, float]
        leaks_: dict[str, float]
        selection_: dict[str, Any]
        targets_: np.ndarray
        groups_: np.ndarray
        row_numbers_: np.ndarray

        @property
        def time_column_(self) -> str | list[str] | None: ...

        @property
        def group_column_(self) -> str | list[str] | None: ...

        @property
        def rows_(self) -> np.ndarray: ...

    def encode(self, X: Any) -> np.ndarray: ...

    def assess(
        self,
        X: Any,
        coverage: float | None = None,
        *,
        quantiles: Any = None,
        training: bool = False,
    ) -> Assessment: ...

    def assess_training(self, rows: Any = None, coverage: float | None = None) -> Assessment: ...

    def held_out(self, coverage: float | None = None) -> list[HeldOut]: ...

    def explain_training(self, rows: Any, *, limit: int = 10) -> Explanation: ...

    def reasons(self, X: Any, *, label: Any = None, training: bool = False) -> Any: ...

    def estimate_changed(
        self, rows: np.ndarray, X: Any, columns: Collection[str]
    ) -> np.ndarray: ...


@runtime_checkable
class Updatable(AutoPredictor, Protocol):
    """An Auto predictor that can add and forget rows after `fit`."""

    if TYPE_CHECKING:  # the names of the series that `fit` was given, if they had any
        groups_name_: str | None
        sample_weight_name_: str | None

    def partial_fit(
        self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None
    ) -> Self: ...

    def forget(self, ids: Any = (), *, rows: Any = ()) -> Self: ...

    def relearn(self) -> Self: ...


class Search(Protocol):
    """A fitted parameter search, such as `NeighborsSearchCV` or scikit-learn's `GridSearchCV`."""

    best_estimator_: "ModelLike"
    cv_results_: Mapping[str, Any]


class Steps(Protocol):
    """A scikit-learn `Pipeline`."""

    steps: list[tuple[str, Any]]


ModelLike = Predictor | Search | Steps  # what `unwrap` finds a predictor in


class Unwrapped(NamedTuple):
    """A predictor, and the steps of a pipeline that come before it."""

    model: Predictor
    prepare: Callable[[Any], Any]  # a user's table -> the table that `model` takes


def unwrap(model: ModelLike) -> Unwrapped:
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
