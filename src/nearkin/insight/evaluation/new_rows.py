"""Score any fitted classifier or regressor on a test table."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from nearkin.auto import AutoEstimator
from nearkin.core.display import counted, percent
from nearkin.core.errors import InputError, warn
from nearkin.core.python_values import plain_values
from nearkin.explain.fitted import Classifier, Predictor, unwrap
from nearkin.insight.blocks import row_blocks
from nearkin.insight.evaluation.drift import Drift
from nearkin.insight.evaluation.outcomes import Outcome, Truth
from nearkin.insight.evaluation.probabilities import Chances
from nearkin.insight.evaluation.result import Evaluation
from nearkin.table import CategoryField, Column, Table, as_table, read_target
from nearkin.table.frames import as_column
from nearkin.table.parse.levels import as_level
from nearkin.table.text import listed
from nearkin.validation.duplicates import leave_out_groups
from nearkin.validation.plan import Counted
from nearkin.validation.scores import Evidence

_MANY_SEEN = 0.1  # of the test rows


def evaluate(
    model: Any, X: Any, y: Any, groups: Any = None, *, sample_weight: Any = None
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
    """
    predictor, prepare = unwrap(model)
    X, stored = prepare(X), predictor.stored_rows()
    if isinstance(predictor, AutoEstimator):
        X, subject = as_table(X), predictor.group_column_
        if groups is None and subject is not None and X.find(subject) is not None:
            groups = X.column(subject)
    fitted = predictor.fitted_ if isinstance(predictor, AutoEstimator) else None
    rows, drift = (fitted or stored).encode(X), Drift()
    if fitted and stored.classes is None:  # in the unit and the convention of training
        actual, classes, notes = fitted.layout.target.encode(y), None, list[str]()
    else:
        actual, classes, notes = _read_targets(as_column(y), stored.classes)
    scored = Counted.among(rows.shape[0], actual, groups, sample_weight)
    if not len(kept := scored.positions):
        raise InputError("No row has both a target and a weight above 0, so none can be scored.")
    rows, actual = rows[kept], actual[kept].astype(float if classes is None else int)
    units = np.arange(len(kept)) if scored.groups is None else scored.groups.group_codes()
    if isinstance(rows, np.ndarray):
        units = leave_out_groups(rows, actual, units)
    method = f"The fitted model predicted {counted(len(kept), 'row')} of a test table."
    truth = Truth(actual, Evidence(units, scored.weights), kept, method)
    evaluation = _outcome(predictor, X, truth, classes, drift).evaluation
    seen = fitted.matches(rows) >= 0 if fitted else stored.index.nearest(rows, 1)[0] == 0
    notes += [*scored.notes, *_overlap(float(seen.mean())), *drift.notes(), *evaluation.notes]
    return replace(evaluation, notes=notes, drift=drift if drift.rows else None)


def _outcome(model: Predictor, X: Any, truth: Truth, classes: Any, drift: Drift) -> Outcome:
    stored, rows = model.stored_rows(), truth.positions
    # A plain model's weights may be there to balance the classes, which must not move the baseline.
    prior = (stored if isinstance(model, AutoEstimator) else replace(stored, weights=None)).overall
    baseline = np.broadcast_to(prior, (len(rows), *np.shape(prior)))
    if not isinstance(prior, np.ndarray):
        values = _estimates(model, X, rows, drift)
        if (alone := np.isnan(values)).any():  # under a radius
            warn(f"With no neighbour, so scored as the mean: {counted(int(alone.sum()), 'row')}.")
        return truth.of_values(np.where(alone, baseline, values), baseline)
    chances = Chances.joined(
        Chances.of(_estimates(model, X, rows[block], drift), truth.actual[block], prior)
        for block in row_blocks(np.arange(len(rows)), len(prior))
    )
    return truth.of_classes(chances, Chances.of(baseline, truth.actual, prior), classes, prior)


def _estimates(model: Predictor, X: Any, rows: np.ndarray, drift: Drift) -> np.ndarray:
    """The values or the probabilities for some rows of `X`."""
    queries = X.take(rows) if isinstance(X, Table) else _safe_indexing(X, rows)
    if isinstance(model, AutoEstimator):
        drift.add(answer := model.assess(queries))
        return answer.prediction if answer.probabilities is None else answer.probabilities
    if isinstance(model, Classifier):
        estimates = model.predict_proba(queries)
    else:
        estimates = np.ravel(model.predict(queries))
    if isinstance(estimates, list) or len(estimates) != len(rows):
        raise InputError("The model predicts several targets. Fit one per target to score it.")
    return estimates


def class_positions(labels: Column, classes: np.ndarray) -> np.ndarray:
    """Where each label stands among `classes`: one past the last if it is new, NaN for a gap."""
    levels = tuple(map(as_level, plain_values(classes)))
    return CategoryField(labels.name, levels=levels).codes(labels)


def _read_targets(
    column: Column, classes: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray | None, list[str]]:
    """Values, or positions among the model's classes followed by the new labels; NaN for a gap."""
    if classes is None:
        return read_target(column, "regression")[1], None, []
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
    if share < _MANY_SEEN:
        return []
    return [
        f"{percent(share, 0)} of these rows match a training row in every column compared. "
        "If they are the same records, the score is too good."
    ]
