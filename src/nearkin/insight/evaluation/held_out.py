"""`assess`: score an Auto estimator on its own table, and say which held-out score leads."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from nearkin.core.display import counted
from nearkin.core.errors import InputError
from nearkin.core.python_values import plain_values
from nearkin.explain.protocols import (
    AutoPredictor,
    HeldOut,
    StoredRows,
)
from nearkin.insight.evaluation.probabilities import RowProbabilities
from nearkin.insight.evaluation.result import (
    METRIC_NAMES,
    SCHEME_NAMES,
    SCORE_ON,
    Evaluation,
    OtherScore,
    spelled_score,
)
from nearkin.insight.evaluation.scoring import Scored, ScoredRows
from nearkin.insight.evaluation.segments import (
    SEGMENT_COVERAGE,
    segment_columns,
)
from nearkin.table import Column
from nearkin.table.frames import as_column
from nearkin.table.names import match_names
from nearkin.table.text import listed, quoted
from nearkin.validation.scores import Evidence
from nearkin.validation.structure import is_named_like_a_subject, names_a_year

_STANDARD_ERRORS = 2.0  # by which a loss must be higher to be clearly so
_MATERIAL = 0.005  # the least difference that matters, in accuracy, R² or the Brier score


def assess(model: AutoPredictor, score_on: str | None = None, *, by: Any = None) -> Evaluation:
    """Score a fitted Auto estimator's whole recipe on its own table.

    The rows that are scored are random ones, and also later rows and whole subjects if the table
    has such columns. What predicts a row did not learn from it: see docs/validation.md.

    Parameters
    ----------
    model : fitted Auto estimator
    score_on : {"random", "later", "new"}, optional
        Which rows will come, and so which score leads. By default, later rows lead for a series or
        for subjects that recur through time. Otherwise random rows lead, unless dated later rows or
        new subjects do clearly worse.
    by : optional
        Also score each level of a column: the name of one that the model uses, a value for each row
        that `fit` was given, or a list or table of several.
    """
    if not isinstance(model, AutoPredictor):
        raise InputError(
            "assess needs an Auto estimator. For any other, use evaluate on test rows."
        )
    if score_on not in (None, *SCORE_ON.values()):
        raise InputError(f"score_on must be random, later or new, not {quoted(score_on)}.")
    stored = model.stored_rows()
    columns = segment_columns(by, partial(_stored_column, stored), stored.n_given)
    parts = model.held_out(SEGMENT_COVERAGE if columns else None)
    scored = [_score_held_out(model, part) for part in parts]
    every = [own.evaluation for own in scored]
    lead = _asked(every, score_on) if score_on else _leading(model, parts, scored)
    place = every.index(lead)
    return replace(
        scored[place].with_segments(columns, parts[place].covered),
        notes=[*_lone_classes(model), *lead.notes],
        other_scores=[_other(each, lead, every[0]) for each in every if each is not lead],
    )


def _stored_column(stored: StoredRows, name: str) -> Column:
    """A column that the model uses, with each stored row's cell at that row's number."""
    cells = stored.decode(np.arange(len(stored.targets)))
    (place,) = match_names([name], [*cells])
    if place is None:
        raise InputError(f"The model keeps no column {quoted(name)}. Give its values as `by`.")
    name, values = [*cells][place], np.full(stored.n_given, None)
    values[stored.numbers] = np.fromiter(cells[name], object)
    return as_column(values.tolist(), name)


def _asked(every: list[Evaluation], score_on: str) -> Evaluation:
    for evaluation in every:
        if SCORE_ON[evaluation.scheme] == score_on:
            return evaluation
    needs = {
        "random": "each row's whole subject is held out with it",
        "later": "it needs a time column with enough periods",
        "new": "it needs a column of enough subjects",
    }
    raise InputError(f"There is no score on {score_on} rows, because {needs[score_on]}.")


def _leading(model: AutoPredictor, parts: list[HeldOut], scored: list[Scored]) -> Evaluation:
    """The score for the rows that are likeliest to come."""
    worse = []
    for part, own in zip(parts[1:], scored[1:], strict=True):
        if part.horizon:
            return own.evaluation
        if _clearly_worse(own, scored[0]) and not _is_a_weak_guess(model, part):
            worse.append(own.evaluation)
    return min(worse, key=lambda each: each.score.value or 0, default=scored[0].evaluation)


def _is_a_weak_guess(model: AutoPredictor, part: HeldOut) -> bool:
    """Whether a scheme's column was inferred on too little evidence to say which rows will come.

    A bare year, such as a car's, may describe a row and not date it. A subject that shows only in
    the layout may be one of a fixed set.
    """
    is_later = part.scheme == "later"
    name = model.time_column_ if is_later else model.group_column_
    setting = model.get_params()["time_column" if is_later else "group_column"]
    if not isinstance(name, str) or not (isinstance(setting, str) and setting == "auto"):
        return False
    if is_later:
        return model.schema_.field(name).kind != "date" and names_a_year(name)
    return not is_named_like_a_subject(name)


def _score_held_out(model: AutoPredictor, part: HeldOut) -> Scored:
    stored, evidence = model.stored_rows(), Evidence(part.units, part.weights)
    actual, positions = model.targets_[part.rows], model.row_numbers_[part.rows]
    scored_rows = ScoredRows(actual, evidence, positions, _method(part), part.scheme, part.column)
    if stored.classes is None:
        periods = part.folds if part.scheme == "later" else None
        return scored_rows.of_values(part.estimates, part.baseline, part.baseline_name, periods)
    prior = np.asarray(stored.overall)
    predicted, baseline = (
        RowProbabilities.of(p, actual, prior, stored.rule) for p in (part.estimates, part.baseline)
    )
    return scored_rows.of_classes(predicted, baseline, stored.classes, prior, stored.rule)


def _clearly_worse(stricter: Scored, usual: Scored) -> bool:
    """Whether any loss under the stricter scheme is higher by more than sampling error.

    The comparison is paired where both schemes scored the same rows.
    """
    own_rows, their_rows = stricter.evaluation.positions, usual.evaluation.positions
    for own, theirs in zip(stricter.losses, usual.losses, strict=True):
        mean = stricter.evidence.mean(own)
        if (excess := mean - usual.evidence.mean(theirs)) < _MATERIAL:
            continue
        if np.array_equal(np.sort(own_rows), np.sort(their_rows)):
            paired = theirs[np.argsort(their_rows)][np.argsort(np.argsort(own_rows))]
            margin = _STANDARD_ERRORS * stricter.evidence.standard_error(own - paired * 1.0)
        else:  # a loss is skewed, so its lower bound is found on a log scale
            own_margin = -mean * np.expm1(
                -_STANDARD_ERRORS * stricter.evidence.standard_error(own) / mean
            )
            margin = np.hypot(own_margin, _STANDARD_ERRORS * usual.evidence.standard_error(theirs))
        if excess > margin:
            return True
    return False


def _method(part: HeldOut) -> str:
    """The sentence on how the rows were held out."""
    count, folds = f"{len(part.rows):,}", len(np.unique(part.folds))
    rounds = f", in {folds} folds" if folds > 1 else ""
    if part.scheme == "later":
        ahead = f", up to {counted(part.horizon, part.period)} ahead" if part.horizon else ""
        basis = f"only on rows with an earlier {quoted(part.column)}{ahead}"
    elif part.scheme == "group":
        basis = f"on no row with the same {quoted(part.column)}"
    elif len(np.unique(part.units)) < len(part.units):
        basis = "without it, its duplicates or its group"
    else:
        basis = "without it"
    model = "a model fitted and tuned" if part.refitted else "the parts of the model that learned"
    return f"Each of {count} rows was predicted by {model} {basis}{rounds}."


def _other(other: Evaluation, lead: Evaluation, first: Evaluation) -> OtherScore:
    """A score that does not lead, with its sentence. `first` is the score on random rows."""
    score, value = other.score, spelled_score(other.score.value)
    sentence = f"{METRIC_NAMES[score.metric]} on {SCHEME_NAMES[other.scheme]}"
    if other.column is not None:
        sentence += f" (by {quoted(other.column)})"
    sentence += f" is {value}"
    if other is first and lead.scheme != "random":
        name = quoted(lead.column)
        known = {
            "later": f"rows within the table's span of {name}",
            "group": f"rows whose {name} is already in the table",
        }
        sentence += f". That holds only for {known[lead.scheme]}"
    return OtherScore(other.scheme, other.column, score, other.rows, f"{sentence}.")


def _lone_classes(model: AutoPredictor) -> list[str]:
    """A note on the classes that have a single row or group."""
    if (classes := model.stored_rows().classes) is None:
        return []
    pairs = np.unique(np.column_stack([model.targets_, model.groups_]), axis=0)
    if not (lone := np.flatnonzero(np.bincount(pairs[:, 0]) == 1)).size:
        return []
    labels = listed(plain_values(classes[lone]), 5)
    return [f"Too rare to be both learned and scored, so always counted as missed: {labels}."]
