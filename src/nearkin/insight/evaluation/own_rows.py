"""Score an Auto estimator on its own table, leading with the score that will hold in use."""

from dataclasses import replace

import numpy as np

from nearkin.auto import AutoEstimator, HeldOut
from nearkin.core.errors import InputError
from nearkin.core.python_values import plain_values
from nearkin.insight.evaluation.outcomes import Outcome, Truth
from nearkin.insight.evaluation.probabilities import Chances
from nearkin.insight.evaluation.result import (
    METRIC_NAMES,
    SCHEME_NAMES,
    Evaluation,
    OtherScore,
    spelled_score,
)
from nearkin.table.text import listed, quoted
from nearkin.validation.scores import Evidence

_CLEAR = 2.0  # standard errors
_MATERIAL = 0.005  # of accuracy, R² or the Brier score


def assess(model: AutoEstimator) -> Evaluation:
    """Score a fitted Auto estimator's whole recipe on its own table.

    The model is fitted again, tuning included, without the rows being scored. Those are random
    rows, and also later rows and whole subjects if the table has such columns. The score on
    random rows leads unless another is clearly worse.
    """
    if not isinstance(model, AutoEstimator):
        raise InputError(
            "assess needs an Auto estimator. For any other, use evaluate on test rows."
        )
    first, *others = [_outcome(model, part) for part in model.held_out()]
    worse = [other.evaluation for other in others if _clearly_worse(other, first)]
    every = [outcome.evaluation for outcome in (first, *others)]
    lead = min(worse, key=lambda each: each.score.value or 0, default=every[0])
    return replace(
        lead,
        notes=[*_lone_classes(model), *lead.notes],
        other_scores=[_other(each, lead, every[0]) for each in every if each is not lead],
    )


def _outcome(model: AutoEstimator, part: HeldOut) -> Outcome:
    stored, evidence = model.stored_rows(), Evidence(part.units, part.weights)
    actual, positions = model.targets_[part.rows], model.row_numbers_[part.rows]
    truth = Truth(actual, evidence, positions, _method(part), part.scheme, part.column)
    if stored.classes is None:
        periods = part.folds if part.scheme == "later" else None
        return truth.of_values(part.estimates, part.baseline, periods)
    prior = np.asarray(stored.overall)
    chances, baseline = (Chances.of(p, actual, prior) for p in (part.estimates, part.baseline))
    return truth.of_classes(chances, baseline, stored.classes, prior)


def _clearly_worse(cautious: Outcome, usual: Outcome) -> bool:
    """Whether any of its losses is higher by more than the luck of the scored rows explains."""
    own_rows, their_rows = cautious.evaluation.positions, usual.evaluation.positions
    for own, theirs in zip(cautious.losses, usual.losses, strict=True):
        mean = cautious.evidence.mean(own)
        if (excess := mean - usual.evidence.mean(theirs)) < _MATERIAL:
            continue
        if np.array_equal(np.sort(own_rows), np.sort(their_rows)):
            paired = theirs[np.argsort(their_rows)][np.argsort(np.argsort(own_rows))]
            luck = _CLEAR * cautious.evidence.standard_error(own - paired * 1.0)
        else:  # a loss is skewed, so its lower bound is found on a log scale
            own_luck = -mean * np.expm1(-_CLEAR * cautious.evidence.standard_error(own) / mean)
            luck = np.hypot(own_luck, _CLEAR * usual.evidence.standard_error(theirs))
        if excess > luck:
            return True
    return False


def _method(part: HeldOut) -> str:
    count, folds = f"{len(part.rows):,}", len(np.unique(part.folds))
    rounds = f", in {folds} folds" if folds > 1 else ""
    if part.scheme == "later":
        basis = f"only on rows with an earlier {quoted(part.column)}"
    elif part.scheme == "group":
        basis = f"on no row with the same {quoted(part.column)}"
    elif len(np.unique(part.units)) < len(part.units):
        basis = "without it, its duplicates or its group"
    else:
        basis = "without it"
    return f"Each of {count} rows was predicted by a model fitted and tuned {basis}{rounds}."


def _other(other: Evaluation, lead: Evaluation, first: Evaluation) -> OtherScore:
    score, value = other.score, spelled_score(other.score.value)
    sentence = f"{METRIC_NAMES[score.metric]} on {SCHEME_NAMES[other.scheme]}"
    if other.column is not None:
        sentence += f" (by {quoted(other.column)})"
    if other is first:
        name = quoted(lead.column)
        known, new = {
            "later": (f"rows within the table's span of {name}", "later ones"),
            "group": (f"rows whose {name} is already in the table", "a new one"),
        }[lead.scheme]
        sentence += f" is {value}. That holds only for {known}; for {new}, expect the lower score."
    else:
        as_good = lead is first and score.value is not None
        sentence += f" is {value}{', which is not clearly worse' * as_good}."
    return OtherScore(other.scheme, other.column, score, other.rows, sentence)


def _lone_classes(model: AutoEstimator) -> list[str]:
    if (classes := model.stored_rows().classes) is None:
        return []
    pairs = np.unique(np.column_stack([model.targets_, model.groups_]), axis=0)
    if not (lone := np.flatnonzero(np.bincount(pairs[:, 0]) == 1)).size:
        return []
    labels = listed(plain_values(classes[lone]), 5)
    return [f"Too rare to be both learned and scored, so always counted as missed: {labels}."]
