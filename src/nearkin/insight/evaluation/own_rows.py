"""Score an Auto estimator on its own table, leading with the score that will hold in use."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearkin.auto import AutoEstimator, HeldOut
from nearkin.core.errors import InputError
from nearkin.core.python_values import plain_values
from nearkin.explain.fitted import StoredRows
from nearkin.insight.evaluation.outcomes import ClassOutcomes, Outcomes, ValueOutcomes
from nearkin.insight.evaluation.probabilities import Chances, ranked_classes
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


class _Scored(NamedTuple):
    held_out: HeldOut
    outcomes: Outcomes


def assess(model: AutoEstimator) -> Evaluation:
    """Score a fitted Auto estimator's whole recipe on its own table.

    The model is fitted again, tuning included, without the rows being scored. Those are random
    rows, and also later rows and whole subjects if the table has such columns. The score on
    random rows leads unless another is clearly worse.

    Parameters
    ----------
    model : fitted AutoClassifier or AutoRegressor

    Returns
    -------
    Evaluation
    """
    if not isinstance(model, AutoEstimator):
        raise InputError(
            "assess needs an Auto estimator. For any other, use evaluate on test rows."
        )
    stored = model.stored_rows()
    first, *others = [_Scored(part, _outcomes(model, stored, part)) for part in model.held_out()]
    worse = [other for other in others if _clearly_worse(other.outcomes, first.outcomes)]
    lead = min(worse, key=lambda each: each.outcomes.score.value or 0, default=first)
    return replace(
        lead.outcomes.evaluation(_method(lead.held_out), _lone_classes(model, stored)),
        scheme=lead.held_out.scheme,
        column=lead.held_out.column,
        other_scores=[_other(each, lead, first) for each in (first, *others) if each is not lead],
    )


def _outcomes(model: AutoEstimator, stored: StoredRows, part: HeldOut) -> Outcomes:
    actual = model.targets_[part.rows]
    shared = Evidence(part.units, part.weights), model.row_numbers_[part.rows]
    if stored.classes is None:
        periods = part.folds if part.scheme == "later" else None
        return ValueOutcomes(actual, part.estimates, part.baseline, *shared, periods)
    prior, both = np.bincount(model.targets_, model.sample_weight_), (part.estimates, part.baseline)
    prior = prior / prior.sum()
    predicted, baseline = (each.argmax(axis=1) for each in both)
    chances = (Chances.of(each, actual, ranked_classes(prior)) for each in both)
    return ClassOutcomes(actual, predicted, baseline, *shared, stored.classes, prior, *chances)


def _clearly_worse(cautious: Outcomes, usual: Outcomes) -> bool:
    """Whether any of its losses is higher by more than the luck of the scored rows explains."""
    for own, theirs in zip(cautious.losses, usual.losses, strict=True):
        mean = cautious.evidence.mean(own)
        if (excess := mean - usual.evidence.mean(theirs)) < _MATERIAL:
            continue
        if np.array_equal(np.sort(cautious.positions), np.sort(usual.positions)):
            paired = theirs[np.argsort(usual.positions)][np.argsort(np.argsort(cautious.positions))]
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


def _other(scored: _Scored, lead: _Scored, first: _Scored) -> OtherScore:
    part, score = scored.held_out, scored.outcomes.score
    value = spelled_score(score.value)
    sentence = f"{METRIC_NAMES[score.metric]} on {SCHEME_NAMES[part.scheme]}"
    if part.column is not None:
        sentence += f" (by {quoted(part.column)})"
    if scored is first:
        name = quoted(lead.held_out.column)
        known, new = {
            "later": (f"rows within the table's span of {name}", "later ones"),
            "group": (f"rows whose {name} is already in the table", "a new one"),
        }[lead.held_out.scheme]
        sentence += f" is {value}. That holds only for {known}; for {new}, expect the lower score."
    else:
        as_good = lead is first and score.value is not None
        sentence += f" is {value}{', which is not clearly worse' * as_good}."
    return OtherScore(part.scheme, part.column, score, len(part.rows), sentence)


def _lone_classes(model: AutoEstimator, stored: StoredRows) -> list[str]:
    if stored.classes is None:
        return []
    pairs = np.unique(np.column_stack([model.targets_, model.groups_]), axis=0)
    if not (lone := np.flatnonzero(np.bincount(pairs[:, 0]) == 1)).size:
        return []
    labels = listed(plain_values(stored.classes[lone]), 5)
    return [f"Too rare to be both learned and scored, so always counted as missed: {labels}."]
