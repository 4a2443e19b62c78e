"""Fit a model for each kind of query, and score each on rows that were held out in that way.

A *scheme* is a way of holding rows out: at "random", for being "later", or by "group".
"""

import warnings
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nearkin.auto.encoder import Encoder
from nearkin.auto.ensemble import Learner
from nearkin.auto.fitted import Fitted, plan_of
from nearkin.auto.fitting.forecasting import fit_for_later_rows
from nearkin.auto.fitting.leaks import likely_leaks
from nearkin.auto.fitting.selection import fit_model
from nearkin.auto.model import Model
from nearkin.auto.plain import VoteSettings
from nearkin.auto.training_set import TrainingSet
from nearkin.core import progress
from nearkin.core.errors import NearkinWarning
from nearkin.core.threads import spans
from nearkin.explain.protocols import HeldOut
from nearkin.table.kinds.free_text import FreeTextField
from nearkin.table.kinds.vector import VectorField
from nearkin.validation.plan import Plan, Scheme, Split

_SCORED_CELLS, _FEWEST_SCORED = 1 << 23, 1000  # rows times classes; rows

# Reads the training table again, without the named columns of text
Reread = Callable[[set[str]], tuple[Encoder, TrainingSet]]


def fit_all(
    encoder: Encoder, training: TrainingSet, settings: VoteSettings, reread: Reread | None = None
) -> Fitted:
    """All that `fit` does once the table is encoded."""
    learner = None if settings.are_given else Learner(training.rates)
    dropped: set[str] = set()
    # Text that does not help must leave no trace in the model, so the table is read without it.
    while learner and reread and (useless := _useless_columns(encoder, learner)):
        dropped |= useless
        with warnings.catch_warnings(action="ignore", category=NearkinWarning):  # said already
            encoder, training = reread(dropped)
        learner = Learner(training.rates)

    plan, main = plan_of(encoder, training), fit_model(training, settings, learner)
    models: dict[Scheme, Model] = {"random": main}
    if encoder.time is not None and plan.splits("later"):
        models["later"] = fit_for_later_rows(training, plan, encoder.time, settings, main)
    if (by_subject := _as_new_subjects_see(training, plan, encoder.subject)) is not None:
        horizon = models.get("later", main).horizon  # a new subject may well come later too
        models["group"] = replace(fit_model(by_subject, settings), horizon=horizon)
    leaks = likely_leaks(training.rates, plan.groups_for("group"))
    leaks = {name: skill for name, skill in leaks.items() if name != encoder.time_name}
    return Fitted(encoder, models, settings, leaks)


def _useless_columns(encoder: Encoder, learner: Learner) -> set[str]:
    """The columns that are nothing but text or a vector, and that did not help."""
    names = {encoder.coordinates[place].name for place in learner.useless}
    return {n for n in names if isinstance(encoder.schema.field(n), FreeTextField | VectorField)}


def _as_new_subjects_see(
    training: TrainingSet, plan: Plan, subject: int | None
) -> TrainingSet | None:
    """The rows as a new subject meets them: without its own, and with no name to go by."""
    groups = plan.groups_for("group")
    if subject is None or not groups.any():
        return None
    return replace(training.with_roles({subject: "unused"}), groups=groups).refolded()


def held_out(fitted: Fitted) -> list[HeldOut]:
    """Nested cross-validation: repeat each model's whole fit without each fold, and predict it."""
    encoder, training = fitted.encoder, fitted.training
    strata = training.task.strata(training.targets)
    splits = {
        scheme: _affordable(fitted.plan.splits(scheme, strata), training)
        for scheme in fitted.models
    }
    columns = {"random": None, "later": encoder.time_name, "group": encoder.subject_name}
    with progress.task("Scoring on held-out rows", sum(map(len, splits.values()))) as advance:
        found = [
            _cross_validate(fitted, scheme, columns[scheme], own, advance)
            for scheme, own in splits.items()
            if own
        ]
    if encoder.subject_name and encoder.subject is None:  # its subjects are the groups
        found[0] = replace(found[0], scheme="group", column=encoder.subject_name)
    return found


def _affordable(splits: list[Split], training: TrainingSet) -> list[Split]:
    """The splits with no more test rows than there is memory for."""
    most = max(_FEWEST_SCORED, _SCORED_CELLS // training.task.n_outputs) // max(1, len(splits))
    return [Split(train, test[:most]) for train, test in splits]


def _cross_validate(
    fitted: Fitted,
    scheme: Scheme,
    column: str | None,
    splits: list[Split],
    advance: progress.Advance,
) -> HeldOut:
    training = fitted.models["group" if scheme == "group" else "random"].training
    estimates, priors = [], []
    for train, test in splits:
        part = training.take(train).refolded()
        # At random, a fold's own commonest class is least common in the rows it is scored on.
        priors.append((part if scheme == "later" else training).baseline(training.encoded[test]))
        if not part.fewest_others:
            estimates.append(part.baseline(training.encoded[test]))
        else:
            model = _refit(fitted, scheme, part, fitted.plan.take(train))
            batches = (training.encoded[test[span]] for span in spans(len(test), fitted.batch_size))
            estimates += [model.estimate(rows).values for rows in batches]
        advance(1)
    rows = np.concatenate([split.test for split in splits])
    folds = np.repeat(np.arange(len(splits)), [len(split.test) for split in splits])
    found, baseline = (training.task.reported(np.concatenate(own)) for own in (estimates, priors))
    clusters = fitted.plan.evidence(scheme, rows)
    return HeldOut(scheme, column, rows, found, baseline, folds, clusters, training.weights[rows])


def _refit(fitted: Fitted, scheme: Scheme, part: TrainingSet, plan: Plan) -> Model:
    if scheme == "later" and (time := fitted.encoder.time) is not None and plan.splits("later"):
        return fit_for_later_rows(part, plan, time, fitted.settings)
    return fit_model(part, fitted.settings)
