"""Fit a model for each kind of query, and score each on rows that were held out in that way."""

from dataclasses import replace

import numpy as np

from nearkin.auto.fitted import Fitted, plan_of
from nearkin.auto.fitting.future import fit_future
from nearkin.auto.fitting.leaks import likely_leaks
from nearkin.auto.fitting.selection import fit_model
from nearkin.auto.layout import Layout
from nearkin.auto.model import Model
from nearkin.auto.plain import VoteSettings
from nearkin.auto.training_set import TrainingSet
from nearkin.core import progress
from nearkin.core.threads import spans
from nearkin.explain.protocols import HeldOut
from nearkin.validation.plan import Plan, Scheme, Split

_SCORED_CELLS, _FEWEST_SCORED = 1 << 23, 1000  # rows times classes; rows


def fit_models(
    layout: Layout, training: TrainingSet, settings: VoteSettings, main: Model | None = None
) -> Fitted:
    plan, main = plan_of(layout, training), main or fit_model(training, settings)
    models: dict[Scheme, Model] = {"random": main}
    if layout.time is not None and plan.splits("later"):
        models["later"] = fit_future(training, plan, layout.time, settings, main)
    by_subject = _by_subject(training, plan, layout.subject)
    if by_subject is not None:
        horizon = models.get("later", main).horizon  # a new subject may well come later too
        models["group"] = replace(fit_model(by_subject, settings), horizon=horizon)
    leaks = likely_leaks(training, plan.groups_for("group"))
    leaks = {name: skill for name, skill in leaks.items() if name != layout.time_name}
    return Fitted(layout, models, settings, leaks)


def held_out(fitted: Fitted) -> list[HeldOut]:
    """Repeat the whole of each model's fit without each fold in turn, and predict that fold."""
    layout, plan, training = fitted.layout, fitted.plan, fitted.training
    classes = training.targets if training.n_classes else None
    splits = {
        scheme: _affordable(plan.splits(scheme, classes), training) for scheme in fitted.models
    }
    columns = {"random": None, "later": layout.time_name, "group": layout.subject_name}
    with progress.task("Scoring on held-out rows", sum(map(len, splits.values()))) as advance:
        found = [
            _predict(fitted, scheme, columns[scheme], own, advance)
            for scheme, own in splits.items()
            if own
        ]
    if layout.subject_name and layout.subject is None:  # its subjects are the groups
        found[0] = replace(found[0], scheme="group", column=layout.subject_name)
    return found


def _by_subject(training: TrainingSet, plan: Plan, subject: int | None) -> TrainingSet | None:
    """The rows as a new subject meets them: without their own, and with no name to go by."""
    groups = plan.groups_for("group")
    if subject is None or not groups.any():
        return None
    return replace(training.with_roles({subject: "unused"}), groups=groups).refolded()


def _affordable(splits: list[Split], training: TrainingSet) -> list[Split]:
    most = max(_FEWEST_SCORED, _SCORED_CELLS // len(training.prior)) // max(1, len(splits))
    return [Split(learned, judged[:most]) for learned, judged in splits]


def _predict(
    fitted: Fitted,
    scheme: Scheme,
    column: str | None,
    splits: list[Split],
    advance: progress.Advance,
) -> HeldOut:
    training = fitted.models["group" if scheme == "group" else "random"].training
    estimates, priors = [], []
    for learned, judged in splits:
        part = training.take(learned).refolded()
        # At random, a fold's own commonest class is least common in the rows it is scored on.
        priors.append(np.tile((part if scheme == "later" else training).prior, (len(judged), 1)))
        if not part.fewest_others:
            estimates.append(np.tile(part.prior, (len(judged), 1)))
        else:
            model = _refit(fitted, scheme, part, fitted.plan.take(learned))
            batches = (training.rows[judged[s]] for s in spans(len(judged), fitted.batch_size))
            estimates += [model.estimate(rows).values for rows in batches]
        advance(1)
    rows = np.concatenate([split.test for split in splits])
    folds = np.repeat(np.arange(len(splits)), [len(split.test) for split in splits])
    found, baseline = (fitted.main.in_units(np.concatenate(parts)) for parts in (estimates, priors))
    units = fitted.plan.evidence(scheme, rows)
    return HeldOut(scheme, column, rows, found, baseline, folds, units, training.weights[rows])


def _refit(fitted: Fitted, scheme: Scheme, part: TrainingSet, plan: Plan) -> Model:
    if scheme == "later" and (time := fitted.layout.time) is not None and plan.splits("later"):
        return fit_future(part, plan, time, fitted.settings)
    return fit_model(part, fitted.settings)
