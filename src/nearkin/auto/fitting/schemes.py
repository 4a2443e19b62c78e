"""Fit a model for each kind of query.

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
from nearkin.auto.fitting.monotone import with_offset
from nearkin.auto.fitting.selection import fit_model
from nearkin.auto.model import Model
from nearkin.auto.plain import VoteSettings
from nearkin.auto.training_set import TrainingSet
from nearkin.auto.uncertainty import Horizon
from nearkin.core.errors import NearkinWarning
from nearkin.table.kinds.free_text import FreeTextField
from nearkin.table.kinds.vector import VectorField
from nearkin.validation.plan import Plan, Scheme

_FEWEST_SERIES, _FEWEST_IN_TIME = 8, 8  # subjects, for a model of a new one; rows, for later ones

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

    plan = plan_of(training)
    leaks = likely_leaks(training.rates, plan.groups_for("group"))
    if encoder.monotonic:
        training, learner = with_offset(training, encoder.monotonic, learner), None
    models: dict[Scheme, Model] = {"random": fit_model(training, settings, learner)}
    if plan.splits("later") or (plan.has_histories and len(training) >= _FEWEST_IN_TIME):
        models["later"] = fit_for_later_rows(training, plan, settings)
    if (by_subject := _as_new_subjects_see(training, plan)) is not None:
        later = models.get("later")  # a new subject may well come later too
        horizon = Horizon.fit(training, later.unusual.time_proxies) if later else None
        models["group"] = replace(fit_model(by_subject, settings), horizon=horizon)
    leaks = {name: skill for name, skill in leaks.items() if name not in encoder.time_names}
    return Fitted(encoder, models, settings, leaks)


def _useless_columns(encoder: Encoder, learner: Learner) -> set[str]:
    """The columns that are nothing but text or a vector, and that did not help."""
    names = {encoder.coordinates[place].name for place in learner.useless}
    return {n for n in names if isinstance(encoder.schema.field(n), FreeTextField | VectorField)}


def _as_new_subjects_see(training: TrainingSet, plan: Plan) -> TrainingSet | None:
    """The rows as a new subject meets them: without its own, and with no name to go by.

    A few series side by side say too little about a new one.
    """
    groups, subject = plan.groups_for("group"), training.layout.subject.tolist()
    if not subject or len(np.unique(groups)) < (_FEWEST_SERIES if plan.subjects_recur else 2):
        return None
    return replace(training.with_roles(dict.fromkeys(subject, "unused")), groups=groups).refolded()
