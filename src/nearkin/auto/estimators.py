"""AutoClassifier and AutoRegressor: a raw table in, a tuned nearest-neighbour model out."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nearkin.auto.conformal import check_coverage
from nearkin.auto.estimates import Estimates
from nearkin.auto.explaining import explain_stored, explain_table, stored_rows
from nearkin.auto.model import Model, fit_model
from nearkin.auto.reading import Layout, read_queries, read_training
from nearkin.auto.scaled_rows import check_metric
from nearkin.auto.state import model_state, restored_model
from nearkin.core.arrays import whole_numbers
from nearkin.core.errors import InputError
from nearkin.core.threads import thread_count
from nearkin.estimators.lazy import lazy_for_dask
from nearkin.explain.fitted import StoredRows
from nearkin.explain.result import Explanation
from nearkin.table import Field, Schema, Table, Target
from nearkin.vote.tally import WEIGHTS

_SHARED_DOCS = """
    Each column's kind is inferred, metrics are learned from the rows, and a prediction is a
    weighted vote of the nearest training rows plus a correction fitted among them. The same rows
    give the same model in any order of rows or columns, and on any number of threads.

    Parameters
    ----------
    kinds : dict, optional
        Overrides the inferred kinds, as in ``{"zip": "category", "size": ["S", "M", "L"]}``.
    n_neighbors : int, optional
    metric : str, optional
    weights : str, optional
        Giving any of these three fixes it, and asks for a plain vote on equally weighted, scaled
        columns instead of learned metrics. The others are then tuned.
    id_column : str or int, optional
        A column that names the rows in explanations, and is never compared.
    n_jobs : int, optional
        Threads to use. None is every core that this process may use.

    Attributes
    ----------
    columns_ : tuple of Field
        Each input column's `name`, `kind`, whether it is `used`, and the `reason`.
    feature_weights_ : dict
        Each input column's share of the distance between rows. They sum to 1.
    leaks_ : dict
        The columns that all but give the target away, with the share of the error each removes.
    selection_ : dict
        Which model was chosen, from which candidates, and their errors on left-out rows.
    rows_, targets_, groups_, row_numbers_ : ndarray
        The encoded training rows in the model's own order; their targets; a label shared by rows
        that are left out together; and their positions in the table given to `fit`.
    """


@dataclass(frozen=True, eq=False)
class Assessment:
    """Everything that a model has to say about some rows.

    Attributes
    ----------
    prediction : ndarray of shape (n_rows,)
    probabilities : ndarray of shape (n_rows, n_classes), or None for a regressor
    interval : ndarray of shape (n_rows, 2), or None
        From a regressor that was given a coverage.
    sets : boolean ndarray of shape (n_rows, n_classes), or None
        From a classifier that was given a coverage.
    remoteness : ndarray of shape (n_rows,)
        How far each row is from the training rows. Above 1 is unusually far.
    unseen : dict
        For each column that has any, how many cells hold a category that training did not.
    """

    prediction: np.ndarray
    probabilities: np.ndarray | None
    interval: np.ndarray | None
    sets: np.ndarray | None
    remoteness: np.ndarray
    unseen: dict[str, int]

    @property
    def remote(self) -> np.ndarray:
        """Whether each row lies far from all training rows, so that its answer is a guess."""
        return self.remoteness > 1


class AutoEstimator(BaseEstimator):
    _task: ClassVar[str]

    def __init__(
        self,
        *,
        kinds: Any = None,
        n_neighbors: int | None = None,
        metric: str | None = None,
        weights: str | None = None,
        id_column: str | int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.kinds = kinds
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.weights = weights
        self.id_column = id_column
        self.n_jobs = n_jobs

    @property
    def rows_(self) -> np.ndarray:
        """The encoded training rows, in the model's own order."""
        check_is_fitted(self)
        return self._layout.in_table_order(self._model.training.rows)

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Learn from a table. Rows with no target are left out.

        Parameters
        ----------
        X : pandas, polars or PyArrow frame, or array of shape (n_rows, n_columns)
        y : array-like of shape (n_rows,)
        groups : array-like of shape (n_rows,), optional
            Rows of one group, such as one patient's, are never used to judge each other.
        """
        self._check_settings()
        layout, training = read_training(
            X, y, groups, self._task, self.kinds, self.id_column, self.n_jobs
        )
        if (self.n_neighbors or 0) > len(training):
            raise InputError(
                f"{self.n_neighbors:,} neighbours were asked for, but there are only "
                f"{len(training):,} training rows. Ask for fewer, or leave k to be chosen."
            )
        self._adopt(layout, fit_model(training, self.n_neighbors, self.metric, self.weights))
        return self

    @lazy_for_dask
    def predict(self, X: Any) -> np.ndarray:
        """The most probable class, or the estimated value, of each row of `X`."""
        return self._predictions(self._estimate(X).values)

    def assess(self, X: Any, coverage: float | None = None) -> Assessment:
        """Predictions, their uncertainty and each row's remoteness, all at once.

        Parameters
        ----------
        X : table
        coverage : float, optional
            Also give intervals or sets that hold the truth for this share of rows.
        """
        table = self._table(X)
        rows = self._layout.encode(table)
        return self._assess(rows, self._model.estimate(rows), coverage, self.schema_.unseen(table))

    def assess_training(self, rows: Any = None, coverage: float | None = None) -> Assessment:
        """`assess` for positions in `rows_` (all by default), each without its copies and group.

        The metrics were learned with these rows, so this is for finding odd rows, not for scoring.
        """
        check_is_fitted(self)
        positions = np.arange(len(self.targets_))[slice(None) if rows is None else rows]
        estimates = self._model.voters.estimate_training(positions)
        return self._assess(self._model.training.rows[positions], estimates, coverage, {})

    def explain(self, X: Any, *, limit: int = 10) -> Explanation:
        """The training rows behind each prediction, with their shares and the correction.

        Parameters
        ----------
        X : table
        limit : int
            How many neighbours to list for each row. The others make up the remainder.
        """
        table = self._table(X)
        return explain_table(self.stored_rows(), self._layout, self._model, table, limit)

    def explain_training(self, rows: Any, *, limit: int = 10) -> Explanation:
        """`explain` for positions in `rows_`, each without its copies and group."""
        check_is_fitted(self)
        positions = np.arange(len(self.targets_))[rows]
        return explain_stored(self.stored_rows(), self._layout, self._model, positions, limit)

    def _check_settings(self) -> None:
        k = self.n_neighbors
        if k is not None and (not isinstance(k, Integral) or k < 1):
            raise InputError(f"The number of neighbours must be a whole number from 1, not {k!r}.")
        if self.weights is not None and self.weights not in WEIGHTS:
            raise InputError(f"weights must be one of {', '.join(WEIGHTS)}, not {self.weights!r}.")
        check_metric(self.metric)
        thread_count(self.n_jobs)

    def _adopt(self, layout: Layout, model: Model) -> None:
        self._layout, self._model = layout, model
        schema, training = layout.schema, model.training
        self.schema_: Schema = schema
        self.columns_: tuple[Field, ...] = schema.fields
        self.n_features_in_ = len(schema.fields)
        if schema.named:
            self.feature_names_in_ = np.array(schema.names, object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        if layout.target.classes is not None:
            self.classes_ = layout.target.classes
        used = zip((f.name for f in layout.fields), model.column_weights.tolist(), strict=True)
        self.feature_weights_ = dict.fromkeys(schema.names, 0.0) | dict(used)
        self.leaks_, self.selection_ = model.leaks, model.selection
        self.targets_, self.groups_ = training.targets, training.groups
        self.row_numbers_ = layout.row_numbers

    def _table(self, X: Any) -> Table:
        check_is_fitted(self)
        return read_queries(X, self.schema_, type(self).__name__)

    def _estimate(self, X: Any) -> Estimates:
        table = self._table(X)
        return self._model.estimate(self._layout.encode(table))

    def _in_units(self, estimates: np.ndarray) -> np.ndarray:
        """Probabilities as they are; values in the target's own units."""
        origin, unit = self._model.training.units
        return estimates if self._model.training.n_classes else origin + unit * estimates[:, 0]

    def _predictions(self, estimates: np.ndarray) -> np.ndarray:
        if self._model.training.n_classes:
            return self.classes_[estimates.argmax(axis=1)]
        return self._in_units(estimates)

    def _interval(self, estimates: Estimates, coverage: float) -> np.ndarray:
        check_coverage(coverage)
        half = self._model.calibration.half_widths(estimates, coverage)
        bounds = [self._in_units(estimates.values + side * half[:, None]) for side in (-1, 1)]
        return np.column_stack(bounds)

    def _sets(self, estimates: Estimates, coverage: float) -> np.ndarray:
        check_coverage(coverage)
        return self._model.calibration.sets(estimates.values, coverage)

    def _assess(
        self,
        rows: np.ndarray,
        estimates: Estimates,
        coverage: float | None,
        unseen: dict[str, int],
    ) -> Assessment:
        classify = bool(self._model.training.n_classes)
        return Assessment(
            prediction=self._predictions(estimates.values),
            probabilities=estimates.values if classify else None,
            interval=None if classify or coverage is None else self._interval(estimates, coverage),
            sets=self._sets(estimates, coverage) if classify and coverage is not None else None,
            remoteness=self._model.remoteness(rows, estimates),
            unseen=unseen,
        )

    def stored_rows(self) -> StoredRows:
        check_is_fitted(self)
        return stored_rows(self._layout, self._model, self._table)

    def to_state(self) -> dict[str, Any]:
        check_is_fitted(self)
        layout = self._layout
        return {
            "schema": layout.schema.state(),
            "target": layout.target.state(),
            "row_numbers": layout.row_numbers,
            "columns": layout.columns,
            "id_name": layout.id_name,
            "ids": None if layout.ids is None else layout.ids.tolist(),
            **model_state(self._model),
        }

    def restore_state(self, state: dict[str, Any]) -> None:
        self._check_settings()
        schema, target = Schema.from_state(state["schema"]), Target.from_state(state["target"])
        if target.task != self._task:
            raise InputError(f"its target is not one for {self._task}")
        count, width = len(state["rows"]), len(schema.used)
        numbers = whole_numbers(state["row_numbers"], (count,), 0, 2**62)
        columns = whole_numbers(state["columns"], (width,), 0, width)
        if len(set(columns)) < width:
            raise InputError("it names a column twice")
        ids = None if state["ids"] is None else np.array(state["ids"], object).reshape(count)
        layout = Layout(schema, target, numbers, columns, state["id_name"], ids)
        classes = len(target.field.levels)
        self._adopt(layout, restored_model(state, layout, classes, self.n_jobs))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags


class AutoClassifier(ClassifierMixin, AutoEstimator):
    __doc__ = f"""Predict classes from a table as it comes, with nothing to set.
    {_SHARED_DOCS}classes_ : ndarray
        The labels, in the order of the columns of `predict_proba` and `predict_set`.
    """
    _task = "classification"

    @lazy_for_dask
    def predict_proba(self, X: Any) -> np.ndarray:
        """Each row's probability of each of `classes_`."""
        return self._estimate(X).values

    @lazy_for_dask
    def predict_set(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """For each row, the classes that cannot be ruled out. The prediction is always one.

        Parameters
        ----------
        X : table
        coverage : float
            The share of rows like the training rows whose set should hold their class.

        Returns
        -------
        boolean ndarray of shape (n_rows, n_classes)
        """
        return self._sets(self._estimate(X), coverage)


class AutoRegressor(RegressorMixin, AutoEstimator):
    __doc__ = f"""Predict amounts from a table as it comes, with nothing to set.
    {_SHARED_DOCS}"""
    _task = "regression"

    @lazy_for_dask
    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """For each row, bounds around its prediction: wider where its neighbours disagree.

        Parameters
        ----------
        X : table
        coverage : float
            The share of rows like the training rows whose bounds should hold their value.

        Returns
        -------
        ndarray of shape (n_rows, 2)
            Infinite if there are too few training rows to vouch for that coverage.
        """
        return self._interval(self._estimate(X), coverage)
