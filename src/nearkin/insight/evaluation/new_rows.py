"""Score any fitted classifier or regressor on a test table."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from nearkin.auto import AutoEstimator
from nearkin.core.display import counted, percent
from nearkin.core.errors import InputError, warn
from nearkin.core.python_values import plain_values
from nearkin.explain.fitted import Classifier, Predictor, StoredRows, unwrap
from nearkin.insight.blocks import row_blocks
from nearkin.insight.evaluation.drift import Drift
from nearkin.insight.evaluation.outcomes import ClassOutcomes, Outcomes, ValueOutcomes
from nearkin.insight.evaluation.probabilities import Chances, ranked_classes
from nearkin.insight.evaluation.result import Evaluation
from nearkin.table import CategoryField, Column, Table, as_table, read_target
from nearkin.table.frames import as_column
from nearkin.table.parse.levels import as_level
from nearkin.table.text import listed
from nearkin.validation.duplicates import leave_out_groups
from nearkin.validation.scores import Evidence
from nearkin.vote.targets import read_sample_weight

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

    Returns
    -------
    Evaluation
    """
    predictor, prepare = unwrap(model)
    X, stored = prepare(X), predictor.stored_rows()
    if isinstance(predictor, AutoEstimator):
        X, subject = as_table(X), predictor.group_column_
        if groups is None and subject is not None and X.find(subject) is not None:
            groups = X.column(subject)
    rows, column = stored.encode(X), as_column(y)
    codes = None if groups is None else as_column(groups, "groups").group_codes()
    weights = read_sample_weight(sample_weight, rows.shape[0])
    for name, values in (("y", column), ("groups", codes)):
        if values is not None and len(values) != rows.shape[0]:
            raise InputError(f"X has {rows.shape[0]:,} rows but {name} has {len(values):,}.")
    actual, classes, notes = _read_targets(column, stored.classes)
    if gaps := int(np.isnan(actual).sum()):
        notes.append(f"Left out for having no target: {counted(gaps, 'row')}.")
    scored = np.flatnonzero(~np.isnan(actual) & (True if weights is None else weights > 0))
    if not len(scored):
        raise InputError("Every row that has a target has a weight of 0, so none can be scored.")
    rows, actual = rows[scored], actual[scored].astype(float if classes is None else int)
    units = np.arange(len(scored)) if codes is None else codes[scored]
    if isinstance(rows, np.ndarray):
        units = leave_out_groups(rows, actual, None if codes is None else units)
    evidence, drift = Evidence(units, None if weights is None else weights[scored]), Drift()
    outcomes = _outcomes(predictor, X, scored, actual, classes, evidence, drift)
    method = f"The fitted model predicted {counted(len(scored), 'row')} of a test table."
    evaluation = outcomes.evaluation(method, [*notes, *_overlap(stored, rows), *drift.notes()])
    return replace(evaluation, drift=drift if drift.rows else None)


def _outcomes(
    model: Predictor,
    X: Any,
    scored: np.ndarray,
    actual: np.ndarray,
    classes: np.ndarray | None,
    evidence: Evidence,
    drift: Drift,
) -> Outcomes:
    stored = model.stored_rows()
    # A plain model's weights may be there to balance the classes, which must not move the baseline.
    weights = model.sample_weight_ if isinstance(model, AutoEstimator) else None
    if classes is None or stored.classes is None:
        baseline = np.full(len(scored), np.average(stored.targets, weights=weights))
        values = _answers(model, X, scored, drift)[0]
        if (alone := np.isnan(values)).any():  # under a radius
            warn(f"With no neighbour, so scored as the mean: {counted(int(alone.sum()), 'row')}.")
        return ValueOutcomes(actual, np.where(alone, baseline, values), baseline, evidence, scored)
    prior = np.bincount(stored.targets, weights, len(stored.classes))
    prior = prior / prior.sum()
    ranked, labels, chances = ranked_classes(prior), [], []
    for block in row_blocks(np.arange(len(scored)), len(prior)):
        prediction, probabilities = _answers(model, X, scored[block], drift)
        labels += plain_values(prediction)
        chances.append(Chances.of(probabilities, actual[block], ranked))
    places = {label: place for place, label in enumerate(plain_values(stored.classes))}
    predicted = np.array([places.get(label, -1) for label in labels])
    baseline = np.full(len(scored), prior.argmax())
    trivial = Chances.of(np.broadcast_to(prior, (len(scored), len(prior))), actual, ranked)
    both = Chances.joined(chances), trivial
    return ClassOutcomes(actual, predicted, baseline, evidence, scored, classes, prior, *both)


def _answers(model: Predictor, X: Any, rows: np.ndarray, drift: Drift) -> tuple[np.ndarray, Any]:
    """The predictions for some rows of `X`, and a classifier's probabilities."""
    queries = X.take(rows) if isinstance(X, Table) else _safe_indexing(X, rows)
    if isinstance(model, AutoEstimator):
        drift.add(answer := model.assess(queries))
        return answer.prediction, answer.probabilities
    prediction = np.ravel(model.predict(queries))
    if len(prediction) != len(rows):
        raise InputError("The model predicts several targets. Fit one per target to score it.")
    return prediction, model.predict_proba(queries) if isinstance(model, Classifier) else None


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


def _overlap(stored: StoredRows, rows: Any) -> list[str]:
    share = np.mean(stored.index.nearest(rows, 1)[0] == 0)
    if share < _MANY_SEEN:
        return []
    return [
        f"{percent(share, 0)} of these rows match a training row in every column compared. "
        "If they are the same records, the score is too good."
    ]
