"""AutoClassifier and AutoRegressor: a raw table in, a tuned nearest-neighbour model out."""

import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from nearkin.auto.assessment import assess, warn_of_unusual_cells
from nearkin.auto.calibration import check_quantiles
from nearkin.auto.columns import ColumnSettings
from nearkin.auto.estimates import Estimates
from nearkin.auto.explaining import Explainer
from nearkin.auto.fitted import Fitted
from nearkin.auto.fitting.held_out import held_out
from nearkin.auto.fitting.leaks import warn_of_leaks
from nearkin.auto.fitting.schemes import fit_all
from nearkin.auto.model import Model
from nearkin.auto.plain import VoteSettings
from nearkin.auto.reading import read_training
from nearkin.auto.state import Saved
from nearkin.auto.updating.adding import with_rows
from nearkin.auto.updating.forgetting import relearned, stored_positions
from nearkin.core.codec import decode, encode, require
from nearkin.core.errors import InputError
from nearkin.core.threads import thread_count
from nearkin.estimators.lazy import computed, lazy_for_dask
from nearkin.estimators.parameters import forwarded
from nearkin.estimators.raw_tables import RawTableEstimator
from nearkin.explain.protocols import Assessment, HeldOut, StoredRows
from nearkin.explain.result import Explanation
from nearkin.search import check_device
from nearkin.table.encoded import Encoded
from nearkin.validation.plan import Counted
from nearkin.vote.decision import DecisionRule

# Not on the estimators themselves, which could then be neither pickled nor copied.
_LOCKS: WeakKeyDictionary[Any, AbstractContextManager[Any]] = WeakKeyDictionary()
_SHARED_DOCS = """
    Each column's kind is inferred, a metric is learned from the rows, and a prediction is a
    vote of the nearest training rows, each adjusted for how it differs from the query. The same
    rows give the same model in any order of rows or columns, and on any number of threads.

    Parameters
    ----------
    kinds : dict, optional
        Overrides the inferred kinds, as in ``{{"zip": "category", "size": ["S", "M", "L"]}}``.
    n_neighbors : int, optional
    metric : str, optional
    weights : str, optional
        Giving any of these three fixes it, and asks for a plain vote on equally weighted, scaled
        columns instead of a learned metric. The others are then tuned.
    id_column : str or int, optional
        A column that names the rows in explanations, and is never compared.
    time_column, group_column : str, int, list or None, default "auto"
        The column that orders the rows, and the one that names a subject with several rows. Either
        may be several, such as ``["year", "month"]``. Later rows start from their subject's own
        past. They and new subjects get a model, intervals and sets of their own. None turns either
        off.
    monotonic : dict, optional
        Columns of numbers or ordered levels, as in ``{{"debt": 1, "income": -1}}``. The value, or
        the probability of the last of two classes, never falls as a column with 1 rises, and never
        rises with a column with -1.
    {}n_jobs : int, optional
        Threads to use. None is every core that this process may use.
    device : {{"cpu", "cuda"}}, default="cpu"
        Where the search runs. An NVIDIA GPU gives the same answers, and needs the `gpu` extra.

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
    time_column_, group_column_ : str, list or None
        The columns that were given or inferred.
    sample_weight_ : ndarray or None
        The weight of each of `rows_`.
    rows_, targets_, groups_, row_numbers_ : ndarray
        The encoded training rows in the model's own order; their targets; a number shared by rows
        that are left out together; and their positions among all given to `fit` and `partial_fit`.
    """
_THRESHOLD_DOCS = """threshold : dict, optional
        As in ``{"bad": 0.2}``: predict that class from that probability up, and never below it.
        Nothing is learned from it, so `set_params` changes it without another `fit`.
    """
_EXPOSURE_DOCS = """exposure_column : str or int, optional
        A column, such as the years insured, to which the expected count or amount is proportional.
    """


@dataclass(eq=False, repr=False, kw_only=True)
class AutoEstimator(RawTableEstimator):
    """What `AutoClassifier` and `AutoRegressor` share."""

    _task: ClassVar[str]
    _restored_attributes = ("_fitted", "_explaining")

    kinds: Any = None
    n_neighbors: int | None = None
    metric: str | None = None
    weights: str | None = None
    id_column: str | int | None = None
    time_column: str | int | Sequence[str | int] | None = "auto"
    group_column: str | int | Sequence[str | int] | None = "auto"
    monotonic: Mapping[Any, int] | None = None
    n_jobs: int | None = None
    device: str = "cpu"

    schema_ = forwarded("fitted_.encoder.schema")
    feature_weights_ = forwarded("fitted_.input_weights")
    leaks_ = forwarded("fitted_.leaks")
    selection_ = forwarded("fitted_.main.selection")
    targets_ = forwarded("fitted_.training.targets")
    groups_ = forwarded("fitted_.training.groups")
    row_numbers_ = forwarded("fitted_.encoder.row_numbers")
    target_ = forwarded("fitted_.encoder.target")
    groups_name_ = forwarded("fitted_.encoder.group_name")
    sample_weight_name_ = forwarded("fitted_.encoder.weight_name")

    @property
    def fitted_(self) -> Fitted:
        """All that `fit` made, for work on encoded rows. It never changes, but may be replaced."""
        if not hasattr(self, "_fitted"):
            check_is_fitted(self)
        if self._fitted.training.hardware != (self.n_jobs, self.device):
            thread_count(self.n_jobs)
            with self._turn():
                self._adopt(self._fitted.using(self.n_jobs, self.device))
        if self._fitted.threshold != self._threshold:
            with self._turn():
                self._adopt(self._fitted)
        return self._fitted

    @property
    def time_column_(self) -> str | list[str] | None:
        return _one_or_several(self.fitted_.encoder.time_names)

    @property
    def group_column_(self) -> str | list[str] | None:
        return _one_or_several(self.fitted_.encoder.subject_names)

    @property
    def rows_(self) -> np.ndarray:
        fitted = self.fitted_
        return fitted.encoder.in_table_order(fitted.training.rows)

    @property
    def sample_weight_(self) -> Any:
        fitted = self.fitted_
        return fitted.encoder.weight_unit and fitted.encoder.weight_unit * fitted.training.weights

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """Learn from a table. Rows with no target are left out.

        Parameters
        ----------
        X : pandas, polars or PyArrow frame, or array of shape (n_rows, n_columns)
        y : array-like of shape (n_rows,)
        groups : array-like of shape (n_rows,), optional
            Rows of one group, such as one patient's, are never used to judge each other.
        sample_weight : array-like of shape (n_rows,), optional
            What each row counts for in learning, voting, calibration and scoring. 0 leaves it out.
        """
        columns, settings = self._settings()
        X, y, groups, sample_weight = computed(X, y, groups, sample_weight)
        check_device(self.device)
        hardware = self.n_jobs, self.device
        read = partial(read_training, X, y, groups, sample_weight, self._task, columns, *hardware)
        encoder, training = read()
        DecisionRule.of(self._threshold, encoder.target.classes)  # a slip is refused at once
        if (self.n_neighbors or 0) > len(training):
            raise InputError(
                f"{self.n_neighbors:,} neighbours were asked for, but there are only "
                f"{len(training):,} training rows. Ask for fewer, or leave k to be chosen."
            )
        with self._turn():
            self._adopt(fit_all(encoder, training, settings, read))
        warn_of_leaks(self.leaks_)
        return self

    def partial_fit(
        self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None, classes: Any = None
    ) -> Self:
        """Add rows under the metric as it is, new levels and classes too. A first call is `fit`.

        Each row is first predicted. That keeps intervals and sets calibrated, and gives a warning
        once the error has drifted. The rows are numbered on from all that were given before.

        Parameters
        ----------
        X, y, groups, sample_weight
            As for `fit`. With an `id_column`, each row needs an identifier that no other has.
        classes : optional
            Not needed, and accepted only because scikit-learn passes it.
        """
        X, y, groups, sample_weight = computed(X, y, groups, sample_weight)
        with self._turn():
            if not hasattr(self, "_fitted"):
                return self.fit(X, y, groups, sample_weight)
            self._adopt(with_rows(self.fitted_, X, y, groups, sample_weight))
        return self

    def forget(self, ids: Any = (), *, rows: Any = ()) -> Self:
        """Become the model that `fit` gives without some rows. It takes as long as `fit`.

        Parameters
        ----------
        ids : one identifier, or several
            Values of `id_column`. Without one they are row numbers, which is refused if the
            training table had a column such as ``id`` that they could be mistaken for.
        rows : one row number, or several
            Values of `row_numbers_`. The other rows keep their numbers.
        """
        with self._turn():
            if len(positions := stored_positions(self.fitted_.encoder, ids, rows)):
                self._adopt(relearned(self.fitted_, positions, *self._settings()))
        return self

    def relearn(self) -> Self:
        """Become the model that `fit` gives for the stored rows, which keep their numbers."""
        with self._turn():
            self._adopt(relearned(self.fitted_, np.zeros(0, np.int64), *self._settings()))
        warn_of_leaks(self.leaks_)
        return self

    @lazy_for_dask
    def predict(self, X: Any) -> np.ndarray:
        """Each row's value, or its class: the most probable, unless there is a `threshold`."""
        fitted = self.fitted_
        answers = fitted.answer(fitted.encode(X), fitted.predictions)
        return answers if (classes := fitted.encoder.target.classes) is None else classes[answers]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy, or R². `y` is read as `fit` reads it: rows with no target are left out."""
        from sklearn.metrics import r2_score

        model = copy(self)  # which no other thread updates
        predicted, y, sample_weight = computed(X, y, sample_weight, through=model.predict)
        target = model.fitted_.encoder.target
        actual = target.encode(y)
        scored = Counted.among(len(predicted), actual, None, sample_weight)
        if not len(rows := scored.positions):
            raise InputError("No row has both a target and a weight above zero to be scored by.")
        if target.classes is None:
            return float(r2_score(actual[rows], predicted[rows], sample_weight=scored.weights))
        return float(np.average((actual == target.encode(predicted))[rows], weights=scored.weights))

    def kneighbors(
        self, X: Any, n_neighbors: int = 5, return_distance: bool = True
    ) -> tuple[np.ndarray, np.ndarray] | np.ndarray:
        """The nearest training rows to each row of `X`, under the metric that predicts it.

        Returns their distances, if `return_distance`, and their `row_numbers_`, the nearest first.
        Each is an array of shape (n_rows, n_neighbors).
        """
        fitted = self.fitted_
        distances, positions = fitted.nearest(fitted.encode(X), n_neighbors)
        return (distances, positions) if return_distance else positions

    def assess(
        self,
        X: Any,
        coverage: float | None = None,
        *,
        quantiles: Any = None,
        training: bool = False,
    ) -> Assessment:
        """Predictions, their uncertainty and how the rows have drifted, all at once.

        Parameters
        ----------
        X : table
        coverage : float, optional
            Also give intervals or sets that hold the truth for this share of rows.
        quantiles : sequence of float, optional
            Also give these quantiles of a value.
        training : bool
            Whether a row that equals a training row is that row, which then has no vote on itself.
        """
        fitted = self.fitted_
        table = fitted.table(X)
        rows = fitted.encoder.encode(table)
        stored = fitted.matches(rows) if training else np.full(len(rows), -1)
        levels = None if quantiles is None else check_quantiles(quantiles)
        return assess(fitted, rows, stored, fitted.encoder.schema.unseen(table), coverage, levels)

    def assess_training(self, rows: Any = None, coverage: float | None = None) -> Assessment:
        """`assess` for positions in `rows_` (all by default), each without its group.

        The metric was learned with these rows, so this is for finding odd rows, not for scoring.
        """
        fitted = self.fitted_
        positions = np.arange(len(fitted.training))[slice(None) if rows is None else rows]
        return assess(fitted, fitted.training.encoded[positions], positions, {}, coverage)

    def held_out(self, coverage: float | None = None) -> list[HeldOut]:
        """Predictions for training rows that a score can trust. This may repeat `fit` a few times.

        There is one result for rows held out at random, and one each for later rows and for new
        subjects where the table has such a column. With a `coverage`, each also says which rows'
        intervals or sets held the truth.
        """
        return held_out(self.fitted_, coverage)

    def explain(
        self,
        X: Any,
        *,
        limit: int = 10,
        label: Any = None,
        coverage: float = 0.9,
        training: bool = False,
        to: Any = None,
        fixed: Any = None,
    ) -> Explanation:
        """The reasons for each prediction, and the training rows behind it.

        Parameters
        ----------
        X : table
        limit : int
            How many neighbours to list for each row. The others make up the remainder.
        label : optional
            The class to explain; by default the one of two that has a threshold or is rarer, or
            else each row's prediction.
        coverage, training
            As for `assess`.
        to, fixed
            As for `AutoClassifier.counterfactuals`. With either, each answer says what would have
            to change.
        """
        return self._explainer().explain(X, limit, label, coverage, training, to, fixed)

    def explain_training(
        self, rows: Any, *, limit: int = 10, label: Any = None, coverage: float = 0.9
    ) -> Explanation:
        """`explain` for positions in `rows_`, each without its group."""
        explainer = self._explainer()
        positions = np.arange(len(explainer.fitted.training))[rows]
        return explainer.explain_stored(positions, limit, label, coverage)

    def reasons(self, X: Any, *, label: Any = None, training: bool = False) -> Any:
        """The reasons of `explain` alone, as a pandas frame with a line per row of `X`.

        For classes, they are what each column adds to the probability of the class explained.
        """
        return self._explainer().reasons(X, label, training)

    def encode(self, X: Any) -> np.ndarray:
        """The rows of `X` as numbers, before the metric. Rows that read the same are equal."""
        return self.fitted_.encode(X).matrix

    def estimate_changed(self, rows: np.ndarray, X: Any, columns: Collection[str]) -> np.ndarray:
        """The probabilities or the value for positions in `rows_`, with `columns` taken from `X`.

        `X` has a row for each position. The result is (rows, classes) or (rows, 1).
        """
        fitted = self.fitted_
        taken = [coordinate.name in columns for coordinate in fitted.encoder.coordinates]
        mixed = fitted.training.encoded[rows].taking(np.array(taken), fitted.encode(X))
        return fitted.training.task.in_units(fitted.estimates(mixed))

    def stored_rows(self) -> StoredRows:
        return self._explainer().stored

    def _explainer(self) -> Explainer:
        fitted, explainer = self.fitted_, self._explaining
        return explainer if explainer.fitted is fitted else Explainer(fitted)

    def _settings(self) -> tuple[ColumnSettings, VoteSettings]:
        settings = VoteSettings(self.n_neighbors, self.metric, self.weights)
        settings.check()
        thread_count(self.n_jobs)
        columns = ColumnSettings(self.kinds, self.id_column, self.time_column, self.group_column)
        return columns._replace(monotonic=self.monotonic), settings

    def to_state(self) -> dict[str, Any]:
        """The fitted state as plain values and arrays, for a model file."""
        return encode(Saved.of(self.fitted_))

    def restore_state(self, state: dict[str, Any]) -> None:
        """Become the model that `to_state` described."""
        thread_count(self.n_jobs)
        saved = decode(Saved, state)
        require(saved.encoder.target.task == self._task)
        self._adopt(saved.restored(self.n_jobs))

    @property
    def _threshold(self) -> Mapping[Any, float] | None:
        return None

    def _adopt(self, fitted: Fitted) -> None:
        DecisionRule.of(self._threshold, fitted.encoder.target.classes)  # or it is refused
        if fitted.threshold != self._threshold:
            fitted = replace(fitted, threshold=copy(self._threshold))
        self._explaining = Explainer(fitted)
        self._fitted: Fitted = fitted

    def _turn(self) -> AbstractContextManager[Any]:
        """Threads that change one estimator take turns. Those that only predict never wait."""
        return _LOCKS.setdefault(self, threading.RLock())

    def _uncertain(self, X: Any, ask: Callable[[Model, Encoded, Estimates], Any]) -> np.ndarray:
        """What `ask` makes of each row's estimate, after a warning of cells that widen it."""
        fitted = self.fitted_
        rows = fitted.encode(X)
        warn_of_unusual_cells(fitted, rows)
        return fitted.answer(rows, lambda model, part: ask(model, part, model.estimate(part)))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")


@dataclass(eq=False, repr=False, kw_only=True)
class AutoClassifier(ClassifierMixin, AutoEstimator):
    __doc__ = f"""Predict classes from a table as it comes, with nothing to set.
    {_SHARED_DOCS.format(_THRESHOLD_DOCS)}classes_ : ndarray
        The labels, in the order of the columns of `predict_proba` and `predict_set`.
    """
    _task = "classification"
    classes_ = forwarded("fitted_.encoder.target.classes")
    score = AutoEstimator.score

    threshold: Mapping[Any, float] | None = None

    @property
    def _threshold(self) -> Mapping[Any, float] | None:
        return self.threshold

    @lazy_for_dask
    def predict_proba(self, X: Any) -> np.ndarray:
        """Each row's probability of each of `classes_`."""
        fitted = self.fitted_
        return fitted.estimates(fitted.encode(X))

    def counterfactuals(self, X: Any, *, to: Any = None, fixed: Any = ()) -> list[Any]:
        """For each row, the fewest and smallest changes after which `predict` gives another class.

        Each new value is that of a similar real row which gets that class.

        Parameters
        ----------
        X : table
        to : optional
            The class that is wanted; by default the likeliest that a row does not get.
        fixed : column or list of columns
            Those that cannot change. Nor does a text, a place, the time or the subject.

        Returns
        -------
        list of dict or None
            From column to new value. It is empty for a row that gets `to` already, and None where
            no change was found.
        """
        explainer = self._explainer()
        found = explainer.counterfactuals.find(explainer.fitted.encode(X), to, fixed)
        return [each.changes for each in found]

    @lazy_for_dask
    def predict_set(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """For each row and class, whether it cannot be ruled out. The prediction never can.

        `coverage` is the share of each class's rows whose set should hold that class. If the
        classes have an order, as in an ordered categorical, a set is a run of neighbouring ones.
        """
        return self._uncertain(X, partial(self.fitted_.bounds, coverage=coverage))


@dataclass(eq=False, repr=False, kw_only=True)
class AutoRegressor(RegressorMixin, AutoEstimator):
    __doc__ = f"""Predict amounts and counts from a table as it comes, with nothing to set.
    {_SHARED_DOCS.format(_EXPOSURE_DOCS)}"""
    _task = "regression"
    score = AutoEstimator.score

    exposure_column: str | int | None = None

    @lazy_for_dask
    def predict_quantiles(self, X: Any, quantiles: Any) -> np.ndarray:
        """For each row, the values that its target stays at or below with these probabilities.

        The result has a column for each of `quantiles`, such as ``[0.1, 0.5, 0.9]``. They never
        cross, stay within the target's limits, and are whole numbers if all its values were. One
        that too few training rows can vouch for is at that limit, which may be infinite.
        """
        return self._uncertain(X, partial(Model.quantiles, levels=check_quantiles(quantiles)))

    @lazy_for_dask
    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """For each row, a low and a high bound that hold its value with the chance `coverage`.

        They are the quantiles that leave as much below as above: 0.05 and 0.95 by default.
        """
        return self._uncertain(X, partial(Model.bounds, coverage=coverage))

    def _settings(self) -> tuple[ColumnSettings, VoteSettings]:
        columns, settings = super()._settings()
        return columns._replace(exposure_column=self.exposure_column), settings


def _one_or_several(names: tuple[str, ...]) -> str | list[str] | None:
    return list(names) if len(names) > 1 else next(iter(names), None)
