"""`evaluate`: score any fitted model on a test table."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from nearkin.core.display import counted, percent
from nearkin.core.errors import InputError, warn
from nearkin.core.python_values import plain_values
from nearkin.explain.answers import Amount
from nearkin.explain.protocols import (
    AutoPredictor,
    Classifier,
    ModelLike,
    Predictor,
    hold,
    unwrap,
)
from nearkin.insight.evaluation.probabilities import RowProbabilities, row_blocks
from nearkin.insight.evaluation.result import (
    Drift,
    Evaluation,
)
from nearkin.insight.evaluation.scoring import Scored, ScoredRows
from nearkin.insight.evaluation.segments import (
    SEGMENT_COVERAGE,
    segment_columns,
)
from nearkin.table import Column, Table, as_table, read_target
from nearkin.table.frames import as_column
from nearkin.table.target import class_positions
from nearkin.table.text import listed
from nearkin.validation.duplicates import leave_out_groups
from nearkin.validation.plan import Counted
from nearkin.validation.scores import Evidence

_MANY_SEEN = 0.1  # the share of test rows equal to training rows that earns a note


def evaluate(
    model: ModelLike,
    X: Any,
    y: Any,
    groups: Any = None,
    *,
    sample_weight: Any = None,
    by: Any = None,
) -> Evaluation:
    """Score a fitted classifier or regressor on a test table.

    Labels match the model's in any letter case or spacing, and `1`, `1.0` and `"1"` are one label.
    A label that the model never saw counts as an error. Rows with no target are left out.

    Parameters
    ----------
    model : fitted nearkin classifier or regressor, or a pipeline or search that ends in one
    X : table
    y : array-like
    groups : array-like, optional
        Rows of one group count as one piece of evidence, which widens the interval. By default,
        an Auto estimator's subject column.
    sample_weight : array-like, optional
        Each row's weight in every score.
    by : optional
        Also score each level of a column, which the model need not use: its name in `X`, a value
        for each row, or a list or table of several.
    """
    predictor, prepare = unwrap(model)
    if isinstance(predictor, AutoPredictor):
        test: _Test = _AutoTest(predictor, prepare(X))
    else:
        test = _Test(predictor, prepare(X))
    rows, groups = test.encoded, test.subjects() if groups is None else groups
    columns = segment_columns(by, lambda name: as_table(X).column(name), rows.shape[0])
    if test.stored.classes is None:
        actual, classes, notes = test.read_values(y), None, list[str]()
    else:
        actual, classes, notes = _read_labels(as_column(y), test.stored.classes)
    scored = Counted.among(rows.shape[0], actual, groups, sample_weight)
    if not len(kept := scored.positions):
        raise InputError("No row has both a target and a weight above 0, so none can be scored.")
    rows, actual = rows[kept], actual[kept].astype(float if classes is None else int)
    units = np.arange(len(kept)) if scored.groups is None else scored.groups.group_codes()
    if isinstance(rows, np.ndarray):
        units = leave_out_groups(rows, actual, units)
    method = f"The fitted model predicted {counted(len(kept), 'row')} of a test table."
    scored_rows = ScoredRows(actual, Evidence(units, scored.weights), kept, method)
    test.coverage = SEGMENT_COVERAGE if columns else None
    evaluation = _score_test(test, scored_rows, classes).with_segments(columns, test.covered)
    drift = test.drift
    notes += [*scored.notes, *_overlap(test.share_seen(rows)), *drift.notes(), *evaluation.notes]
    return replace(evaluation, notes=notes, drift=drift if drift.rows else None)


class _Test:
    """A test table and the model that is scored on it, asked only what any predictor can say."""

    def __init__(self, model: Predictor, X: Any) -> None:
        self.model, self.X, self.stored = model, X, model.stored_rows()
        self.drift = Drift()
        self.coverage: float | None = None  # at which to check intervals or sets, if it gives any
        self._covered: list[np.ndarray] = []

    @property
    def covered(self) -> np.ndarray | None:
        """Whether the interval or set held the target, for each row that `estimates` has met."""
        return np.concatenate(self._covered) if self._covered else None

    @property
    def encoded(self) -> Any:
        """The rows as numbers, by which duplicates are found."""
        return self.stored.encode(self.X)

    @property
    def prior(self) -> Amount:
        """The baseline's answer. It ignores the weights, which may only balance the classes."""
        return replace(self.stored, weights=None).overall

    def subjects(self) -> Column | None:
        """The groups to use where none are given."""
        return None

    def read_values(self, y: Any) -> np.ndarray:
        """A regression target as numbers, with NaN for a gap."""
        return read_target(as_column(y), "regression")[1]

    def estimates(self, rows: np.ndarray, actual: np.ndarray) -> np.ndarray:
        """The values or the probabilities for the rows at these positions, with these targets."""
        queries = self.X.take(rows) if isinstance(self.X, Table) else _safe_indexing(self.X, rows)
        if isinstance(self.model, Classifier):
            estimates = self.model.predict_proba(queries)
        else:
            estimates = np.ravel(self.model.predict(queries))
        if isinstance(estimates, list) or len(estimates) != len(rows):
            raise InputError("The model predicts several targets. Fit one per target to score it.")
        return estimates

    def baseline(self, count: int) -> tuple[np.ndarray, str | None]:
        """The obvious values for the rows that `estimates` was last given, and their name."""
        return np.full(count, self.prior), None

    def share_seen(self, encoded: Any) -> float:
        """The share of the scored rows that equal a training row."""
        return float((self.stored.index.nearest(encoded, 1)[0] == 0).mean())


class _AutoTest(_Test):
    """The same for an Auto predictor, which also knows its subjects and tallies the drift."""

    model: AutoPredictor

    def __init__(self, model: AutoPredictor, X: Any) -> None:
        super().__init__(model, as_table(X))
        self._seen = 0
        self._baseline: tuple[np.ndarray, str | None] = np.zeros(0), None

    @property
    def encoded(self) -> np.ndarray:
        return self.model.encode(self.X)

    @property
    def prior(self) -> Amount:
        return self.stored.overall

    def subjects(self) -> Column | None:
        found = self.model.group_column_
        names = [found] if isinstance(found, str) else found or []
        if not names or any(self.X.find(name) is None for name in names):
            return None
        codes = [self.X.column(name).group_codes() for name in names]
        return as_column(np.unique(codes, return_inverse=True, axis=1)[1].ravel())

    def read_values(self, y: Any) -> np.ndarray:
        return self.model.target_.encode(y)  # in the unit and the notation of training

    def estimates(self, rows: np.ndarray, actual: np.ndarray) -> np.ndarray:
        answer = self.model.assess(self.X.take(rows), self.coverage)
        if (bounds := answer.sets if answer.interval is None else answer.interval) is not None:
            self._covered.append(hold(bounds, actual))
        self.drift.add(answer)
        self._baseline = answer.baseline, answer.baseline_name
        self._seen += int((answer.training_row >= 0).sum())
        return answer.prediction if answer.probabilities is None else answer.probabilities

    def baseline(self, count: int) -> tuple[np.ndarray, str | None]:
        return self._baseline

    def share_seen(self, encoded: Any) -> float:
        return self._seen / len(encoded)  # counted by `estimates`, which has met each row once


def _score_test(test: _Test, scored_rows: ScoredRows, classes: Any) -> Scored:
    """Predict the scored rows of a test table, and score that beside the baseline."""
    rows, actual = scored_rows.positions, scored_rows.actual
    prior, rule = test.prior, test.stored.rule
    if not isinstance(prior, np.ndarray):
        values, (baseline, name) = test.estimates(rows, actual), test.baseline(len(rows))
        if (alone := np.isnan(values)).any():  # a radius may hold no training row
            warn(f"With no neighbour, so scored as the mean: {counted(int(alone.sum()), 'row')}.")
        return scored_rows.of_values(np.where(alone, baseline, values), baseline, name)
    baseline = np.broadcast_to(prior, (len(rows), len(prior)))
    predicted = RowProbabilities.joined(
        RowProbabilities.of(test.estimates(rows[block], actual[block]), actual[block], prior, rule)
        for block in row_blocks(np.arange(len(rows)), len(prior))
    )
    trivial = RowProbabilities.of(baseline, actual, prior, rule)
    return scored_rows.of_classes(predicted, trivial, classes, prior, rule)


def _read_labels(column: Column, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Each row's class position (NaN for a gap), the classes with any new ones last, and notes."""
    places = class_positions(column, classes)
    new = np.flatnonzero(places == len(classes))
    if not np.any(places < len(classes)):
        raise InputError(
            f"No row has one of the model's labels ({listed(plain_values(classes), 5)}) in column "
            f"{listed([column.name])}. Check that it is the target."
        )
    if not len(new):
        return places, classes, []
    target, codes = read_target(column.take(new), "classification")
    places[new] += codes
    labels = plain_values(target.classes)
    note = f"Labels that the model never saw count as errors: {listed(labels, 5)}"
    every = np.array(plain_values(classes) + labels, dtype=object)
    return places, every, [f"{note} ({counted(len(new), 'row')})."]


def _overlap(share: float) -> list[str]:
    """A note, if a large share of the test rows equal training rows."""
    if share < _MANY_SEEN:
        return []
    return [
        f"{percent(share, 0)} of these rows match a training row in every column compared. "
        "If they are the same records, the score is too good."
    ]
