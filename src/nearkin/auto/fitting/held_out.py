"""Predict each model's own rows in a way that a score can trust."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nearkin.auto.fitted import Fitted, plan_of
from nearkin.auto.fitting.forecasting import fit_for_later_rows
from nearkin.auto.fitting.monotone import with_offset
from nearkin.auto.fitting.selection import fit_model
from nearkin.auto.model import Model
from nearkin.auto.task import Regression
from nearkin.auto.training_set import TrainingSet
from nearkin.core import progress
from nearkin.core.threads import spans
from nearkin.explain.protocols import HeldOut, hold
from nearkin.validation.duplicates import canonical_columns
from nearkin.validation.plan import Scheme, Split

_SCORED_CELLS, _FEWEST_SCORED = 1 << 23, 1000  # rows times classes; rows
# From here a refit would mislead more than the choices made on all rows: see docs/validation.md.
_FEWEST_CROSS_FITTED, _GROUPS_PER_COLUMN = 2000, 40
# A forward fold with under this many times the last fit's rows only adds them to that fit. On real
# tables that mostly moves a score by a few percent either way, far less than a window's luck does.
_REFIT_GROWTH = 1.6


def held_out(fitted: Fitted, coverage: float | None = None) -> list[HeldOut]:
    """Each model's predictions for rows that it did not learn from.

    Nested cross-validation repeats the whole fit without each fold. Where that would change next to
    nothing, the model's own cross-fitted parts answer instead.
    """
    encoder, training = fitted.encoder, fitted.training
    strata = training.task.strata(training.targets)
    splits = {
        scheme: _affordable(fitted.plan.splits(scheme, strata), training)
        for scheme in fitted.models
    }
    times, subjects = (", ".join(own) for own in (encoder.time_names, encoder.subject_names))
    columns = {"random": None, "later": times, "group": subjects}
    found = []
    with progress.task("Scoring on held-out rows", sum(map(len, splits.values()))) as advance:
        for scheme, own in splits.items():
            if own and _is_well_determined(fitted, scheme):
                found.append(_cross_fitted(fitted, scheme, columns[scheme], own, coverage))
                advance(len(own))
            elif own:
                found.append(
                    _cross_validate(fitted, scheme, columns[scheme], own, coverage, advance)
                )
    if subjects and not len(encoder.layout.subject):  # its subjects are the groups
        found[0] = replace(found[0], scheme="group", column=subjects)
    return found


def _affordable(splits: list[Split], training: TrainingSet) -> list[Split]:
    """The splits with no more test rows than there is memory for."""
    most = max(_FEWEST_SCORED, _SCORED_CELLS // training.task.n_outputs) // max(1, len(splits))
    return [Split(train, test[:most]) for train, test in splits]


def _is_well_determined(fitted: Fitted, scheme: Scheme) -> bool:
    """Whether the few choices that were made on all the rows, such as crosses, cannot flatter."""
    training = fitted.models[scheme].training
    if scheme == "later" or training.offset or len(training) < _FEWEST_CROSS_FITTED:
        return False
    evidence = len(np.unique(training.groups))
    if not isinstance(training.task, Regression):
        evidence *= min(1, 2 * (1 - np.bincount(training.targets).max() / len(training)))
    return evidence >= _GROUPS_PER_COLUMN * len({own.column for own in training.coordinates})


def _cross_fitted(
    fitted: Fitted, scheme: Scheme, column: str | None, splits: list[Split], coverage: float | None
) -> HeldOut:
    """Each row is answered without its group, by the members that learned without its fold."""
    model, rows = fitted.models[scheme], np.concatenate([split.test for split in splits])
    training, estimates, priors, covered = model.training, [], [], []
    for span in spans(len(rows), fitted.batch_size):
        queries, answers = training.encoded[rows[span]], model.estimate_training(rows[span])
        estimates.append(training.task.reported(answers.values))
        priors.append(training.task.reported(training.baseline(queries)))
        if coverage:
            bounds = fitted.bounds(model, queries, answers, coverage)
            covered.append(hold(bounds, training.targets[rows[span]]))
    return HeldOut(
        scheme, column, rows, np.concatenate(estimates), np.concatenate(priors),
        training.folds[rows], fitted.plan.evidence(scheme, rows), training.weights[rows],
        covered=np.concatenate(covered) if covered else None, refitted=False,
    )  # fmt: skip


def _cross_validate(
    fitted: Fitted,
    scheme: Scheme,
    column: str | None,
    splits: list[Split],
    coverage: float | None,
    advance: progress.Advance,
) -> HeldOut:
    training = fitted.models["group" if scheme == "group" else "random"].training
    training = replace(training, offset=None)  # each fold fits its own
    training = _in_order_of_time_alone(training) if scheme == "later" else training
    estimates, priors, covered = list[np.ndarray](), list[np.ndarray](), list[np.ndarray]()
    for (train, test), model in zip(splits, _refits(fitted, scheme, training, splits), strict=True):
        for span in spans(len(test), fitted.batch_size):
            queries = training.encoded[test[span]]
            if model is None:
                estimates.append(training.task.reported(training.take(train).baseline(queries)))
            else:
                answers = model.estimate(queries)
                estimates.append(model.training.task.reported(answers.values))
                if coverage:
                    bounds = fitted.bounds(model, queries, answers, coverage)
                    covered.append(hold(bounds, training.targets[test[span]]))
            if model and scheme == "later":
                priors.append(model.training.task.reported(model.baseline(queries)))
            else:  # at random, a fold's commonest class is least common in the rows it is scored on
                priors.append(training.task.reported(training.baseline(queries)))
        advance(1)
    rows = np.concatenate([split.test for split in splits])
    folds = np.repeat(np.arange(len(splits)), [len(split.test) for split in splits])
    found, baseline = np.concatenate(estimates), np.concatenate(priors)
    clusters = fitted.plan.evidence(scheme, rows)
    held = HeldOut(scheme, column, rows, found, baseline, folds, clusters, training.weights[rows])
    if len(covered) == len(estimates):
        held = replace(held, covered=np.concatenate(covered))
    if scheme != "later":
        return held
    horizon = fitted.plan.horizon if fitted.plan.subjects_recur or fitted.obvious_answer else None
    period = (horizon and training.layout.unit(fitted.plan.period())) or "period"
    return replace(held, horizon=horizon, baseline_name=fitted.obvious_answer, period=period)


def _refits(
    fitted: Fitted, scheme: Scheme, training: TrainingSet, splits: list[Split]
) -> Iterator[Model | None]:
    """A model of each split's training rows, or None if they are all one group."""
    model, seen, n_learned = None, np.zeros(0, np.int64), 0
    directions = fitted.encoder.monotonic
    for train, _ in splits:
        part, added = training.take(train), np.setdiff1d(train, seen)
        is_growth = len(seen) + len(added) == len(train) < _REFIT_GROWTH * n_learned
        if not part.fewest_others:
            model = None
        elif scheme != "later":
            model = fit_model(with_offset(part.refolded(), directions), fitted.settings)
        elif model and is_growth:
            new, stored = training.take(added), model.training
            weights = new.weights * stored.weights.max() / training.weights.max()
            groups = stored.groups.max() + 1 + new.groups
            model = model.extended(stored.extended(new.encoded, new.targets, weights, groups))
        else:
            part, n_learned = with_offset(_on_their_own(part), directions), len(train)
            model = fit_for_later_rows(part, plan_of(part), fitted.settings)
        seen = train
        yield model


def _in_order_of_time_alone(training: TrainingSet) -> TrainingSet:
    """The rows with their columns in an order that owes nothing to any target.

    The usual order does, and with it the chance parts of a fit. Later targets would then move the
    held-out answers of earlier rows.
    """
    owners = np.array([coordinate.column for coordinate in training.coordinates])
    order = canonical_columns(training.rows, training.times, owners)
    places, layout, exposure = np.argsort(order), training.layout, training.exposure
    return replace(
        training,
        encoded=training.encoded.reordered(order),
        coordinates=tuple(training.coordinates[place] for place in order),
        layout=replace(layout, time=places[layout.time], subject=places[layout.subject]),
        exposure=exposure and replace(exposure, coordinate=int(places[exposure.coordinate])),
    )


def _on_their_own(rows: TrainingSet) -> TrainingSet:
    """Earlier rows, in an order and in units that owe nothing to the later ones."""
    rows = rows.take(np.lexsort((rows.weights, rows.targets, rows.fingerprints)))
    if isinstance(rows.task, Regression):
        rows = replace(rows, task=Regression.of(rows.targets, rows.tails))
    return rows.refolded()
