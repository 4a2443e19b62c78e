"""A model's score on rows that it has not seen, with the errors behind the score."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from nearkin.auto import AutoEstimator
from nearkin.core.display import counted, percent
from nearkin.core.errors import InputError
from nearkin.core.python_values import jsonable, plain_values
from nearkin.explain.fitted import StoredRows
from nearkin.insight.evaluation import breakdown
from nearkin.table import CategoryField, Column, read_target
from nearkin.table.frames import as_column
from nearkin.table.parse.levels import as_level
from nearkin.table.text import listed
from nearkin.validation import scores
from nearkin.validation.duplicates import leave_out_groups

_FEW_ROWS = 30
_MANY_SEEN = 0.1  # of the test rows


@dataclass(frozen=True, eq=False)
class Evaluation:
    """What `assess` and `evaluate` find.

    Attributes
    ----------
    task : {"classification", "regression"}
    score : Score
        `metric` ("accuracy" or "r2"), `value`, the 95% interval from `low` to `high`, and the
        `baseline`: the score of always answering the commonest training class or the training mean.
    method : str
        Which rows were scored, in a sentence.
    rows : int
        How many.
    notes : list of str
        What the reader should know before trusting the score.
    classes, confusion : list
        Recall and precision per class, and the cells of the confusion matrix that are not zero.
    errors, ranges
        For regression: the error in the target's units, overall and by fifth of the target.
    positions, actual, predicted : ndarray
        The scored rows' positions in their table, their targets and their predictions.
    """

    task: str
    score: scores.Score
    method: str
    rows: int
    notes: list[str]
    positions: np.ndarray = field(repr=False)
    actual: np.ndarray = field(repr=False)
    predicted: np.ndarray = field(repr=False)
    classes: list[breakdown.ClassResult] = field(default_factory=list)
    confusion: list[breakdown.Confusion] = field(default_factory=list, repr=False)
    errors: breakdown.Errors | None = None
    ranges: list[breakdown.RangeResult] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        """Everything but the per-row arrays, in JSON's types."""
        parts = asdict(self).items()
        return jsonable({name: part for name, part in parts if not isinstance(part, np.ndarray)})


def assess(model: Any) -> Evaluation:
    """Score a fitted Auto estimator's whole recipe on its own table.

    The model is fitted again, tuning included, without the rows being scored: in five folds for
    a small table, and without one fifth for a large one. Copies and groups are held out together.

    Parameters
    ----------
    model : fitted AutoClassifier or AutoRegressor

    Returns
    -------
    Evaluation
    """
    memory = model.stored_rows()
    if not isinstance(model, AutoEstimator):
        raise InputError(
            "assess needs an Auto estimator. For any other, use evaluate on test rows."
        )
    found = model.held_out()[0]
    actual, units = model.targets_[found.rows], found.units
    if found.folds.any():
        method = (
            f"Each of the {len(actual):,} rows was predicted by a model fitted and tuned without "
            f"it, in {found.folds.max() + 1} folds."
        )
    else:
        method = f"A model fitted and tuned without them predicted {len(actual):,} held-out rows."
    if len(np.unique(units)) < len(units):
        method += " Copies and groups were held out together."
    notes = []
    if memory.classes is not None and (lone := _lone_classes(model.targets_, model.groups_)).size:
        labels = listed(plain_values(memory.classes[lone]), 5)
        notes.append(
            f"Too rare to be both learned and scored, so always counted as missed: {labels}."
        )
    positions = model.row_numbers_[found.rows]
    both = found.estimates, found.baseline
    predicted, baseline = (each if each.ndim == 1 else each.argmax(axis=1) for each in both)
    outcomes = actual, predicted, baseline
    return _evaluation(memory.classes, outcomes, units, positions, method, notes)


def _lone_classes(targets: np.ndarray, units: np.ndarray) -> np.ndarray:
    pairs = np.unique(np.column_stack([targets, units]), axis=0)
    return np.flatnonzero(np.bincount(pairs[:, 0]) == 1)


def evaluate(model: Any, X: Any, y: Any, groups: Any = None) -> Evaluation:
    """Score a fitted classifier or regressor on a test table.

    Labels match the model's in any letter case or spacing, and `1`, `1.0` and `"1"` are one label.
    A label that the model never saw counts as an error. Rows with no target are left out.

    Parameters
    ----------
    model : fitted nearkin classifier or regressor
    X : table
    y : array-like
    groups : array-like, optional
        Rows of one group count as one piece of evidence, which widens the interval.

    Returns
    -------
    Evaluation
    """
    memory, column = model.stored_rows(), as_column(y)
    rows = memory.encode(X)
    codes = None if groups is None else as_column(groups, "groups").group_codes()
    for name, values in (("y", column), ("groups", codes)):
        if values is not None and len(values) != rows.shape[0]:
            raise InputError(f"X has {rows.shape[0]:,} rows but {name} has {len(values):,}.")
    predicted, classes = np.ravel(model.predict(X)), memory.classes
    if len(predicted) != len(column):
        raise InputError("The model predicts several targets. Fit one per target to score it.")
    notes: list[str] = []
    if classes is None:
        actual = read_target(column, "regression")[1]
    else:
        places = {label: place for place, label in enumerate(plain_values(classes))}
        predicted = np.array([places.get(label, -1) for label in plain_values(predicted)])
        actual, classes, notes = _read_labels(column, classes)
    scored = np.flatnonzero(~np.isnan(actual))
    if len(scored) < len(actual):
        notes.append(f"Left out for having no target: {counted(len(actual) - len(scored), 'row')}.")
    rows, actual = rows[scored], actual[scored].astype(memory.targets.dtype)
    units = np.arange(len(scored)) if codes is None else codes[scored]
    if isinstance(rows, np.ndarray):
        units = leave_out_groups(rows, actual, None if codes is None else units)
    guess = memory.targets.mean() if classes is None else np.bincount(memory.targets).argmax()
    baseline = np.full(len(scored), guess)
    method = f"The fitted model predicted {counted(len(scored), 'row')} of a test table."
    outcomes = actual, predicted[scored], baseline
    return _evaluation(classes, outcomes, units, scored, method, notes + _overlap(memory, rows))


def _read_labels(column: Column, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Each row's position among the model's classes followed by the new labels; NaN for a gap."""
    levels = tuple(map(as_level, plain_values(classes)))
    places = CategoryField(column.name, levels=levels).codes(column)
    new = np.flatnonzero(places == len(levels))
    if not np.any(places < len(levels)):
        raise InputError(
            f"No row has one of the model's labels ({listed(levels, 5)}) in column "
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


def _overlap(memory: StoredRows, rows: Any) -> list[str]:
    share = np.mean(memory.index.nearest(rows, 1)[0] == 0)
    if share < _MANY_SEEN:
        return []
    return [
        f"{percent(share, 0)} of these rows match a training row in every column compared. "
        "If they are the same records, the score is too good."
    ]


def _evaluation(
    classes: np.ndarray | None,
    outcomes: tuple[np.ndarray, np.ndarray, np.ndarray],
    units: np.ndarray,
    positions: np.ndarray,
    method: str,
    notes: list[str],
) -> Evaluation:
    actual, predicted, baseline = outcomes
    if (count := len(np.unique(units))) < _FEW_ROWS:
        few = counted(count, "independent row or group", "independent rows or groups")
        notes = [*notes, f"The score rests on only {few}, so it is a rough guide."]
    shared = (method, len(actual), notes, positions)
    if classes is None:
        score = scores.r2(actual, predicted, baseline, scores.Evidence(units))
        errors = breakdown.in_units(actual, predicted, baseline)
        ranges = breakdown.by_range(actual, predicted)
        return Evaluation("regression", score, *shared, actual, predicted, [], [], errors, ranges)
    score = scores.accuracy(actual == predicted, actual == baseline, scores.Evidence(units))
    labels = np.array(
        [*plain_values(classes), None], object
    )  # None: a radius model's outlier label
    actual, predicted = labels[actual], labels[predicted]
    by_class = breakdown.by_class(actual, predicted)
    return Evaluation("classification", score, *shared, actual, predicted, *by_class)
