"""Model selection: tune the plain model, try to beat it by learning, and calibrate the winner."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nearkin.auto.balance import Balance
from nearkin.auto.calibration import Calibration, CalibrationSet, calibration_for
from nearkin.auto.ensemble import Ensemble, Learned, Learner
from nearkin.auto.estimates import Estimates, concatenate, with_floor
from nearkin.auto.model import Model, as_amounts
from nearkin.auto.plain import Plain, VoteSettings, plain_space
from nearkin.auto.task import Classification, Regression
from nearkin.auto.training_set import ReferenceSet, TrainingSet
from nearkin.auto.uncertainty import CellRules, far_distance
from nearkin.core import progress
from nearkin.search import Index

_MOST_NEIGHBORS = 128
_MOST_ENTRIES, _PROBES, _FEWEST_ROWS = 10_000_000, 16, 200  # neighbours in all; queries; queries
_WEIGHTINGS = ("uniform", "distance", "distance_squared")
_HIGHEST_FLOOR = 0.02
_LEAST_GAIN = 0.01  # of the prior's squared error
_CLEAR_LEAD = 1.5  # standard errors


def fit_model(
    training: TrainingSet, settings: VoteSettings, learner: Learner | None = None
) -> Model:
    """The model for rows like these. Pass a `learner` that has already begun."""
    parameters, estimates, selection = choose(training.rates, settings, learner)
    reference, balance = parameters.over(training.rates), None
    if isinstance(training.task, Regression) and not settings.are_given:
        balance = Balance.fit(reference, estimates.values)
    return Model(
        parameters,
        training,
        reference,
        balance,
        _calibrate(training, reference, balance, estimates),
        CellRules.for_weights(parameters.column_weights),
        far_distance(reference),
        selection,
    )


def choose(
    training: TrainingSet, settings: VoteSettings, learner: Learner | None = None
) -> tuple[Plain | Ensemble, Estimates, dict[str, Any]]:
    """The better of the plain and the learned model, its left-out estimates, and why it won."""
    learner = None if settings.are_given else learner or Learner(training)
    learned = learner.learn() if learner else None
    useless = dict.fromkeys(learner.useless if learner else (), "unused")
    with progress.task("Choosing k"):
        tuned = tune_plain(training.with_roles(useless), settings)

    parameters: Plain | Ensemble = tuned.plain
    estimates = tuned.estimates
    if learned and _learning_helps(training, learned.estimates.values, estimates.values):
        parameters, estimates = learned.ensemble, learned.estimates
    return parameters, estimates, _selection(training, settings, parameters, tuned, learned)


class Tuned(NamedTuple):
    """The best plain model, its leave-one-out estimates, and the error of every setting tried."""

    plain: Plain
    estimates: Estimates
    curves: dict[str, Any]


def tune_plain(training: TrainingSet, settings: VoteSettings) -> Tuned:
    """Choose k and the weighting, where the settings leave them open, from one search."""
    space = plain_space(training, settings.metric or "gower")
    index, given = space.index(training.rows, *training.hardware), settings.n_neighbors
    tried = given or np.geomspace(1, min(_MOST_NEIGHBORS, training.fewest_others), 32).round()
    ks = np.unique(np.minimum(tried, len(training))).astype(np.int64)
    weightings = _WEIGHTINGS if settings.weights is None else (settings.weights,)
    rows = _affordable_rows(training, index, int(ks[-1]))
    errors = _sweep(training, index, rows, ks, weightings)
    best = np.unravel_index(errors.argmin(), errors.shape)

    weights = np.zeros(training.rows.shape[1])
    weights[space.owners] = space.metric.params.get("weights", 1)
    plain = Plain(space, int(ks[best[1]]), weightings[best[0]], 0.0, weights / weights.sum())
    # Searched again, not kept: where most rows tie, the batches together would fill the memory.
    estimates = plain.over(training).estimate_training(rows)
    if isinstance(training.task, Classification):
        # Laplace's rule of succession, for how often the true class gets no vote at all
        n_missed = int((estimates.votes[rows, training.targets[rows]] == 0).sum())
        plain = replace(plain, floor=min((n_missed + 1) / (len(rows) + 2), _HIGHEST_FLOOR))
        estimates = estimates._replace(values=with_floor(estimates.votes, plain.floor))
    curves = {"k": ks.tolist(), "errors": dict(zip(weightings, errors.tolist(), strict=True))}
    return Tuned(plain, estimates, curves)


def _sweep(
    training: TrainingSet,
    index: Index,
    rows: np.ndarray,
    ks: np.ndarray,
    weightings: tuple[str, ...],
) -> np.ndarray:
    """The leave-one-out error for each weighting and k. Outlying targets count as the mean."""
    from nearkin.tuning.sweep import sweep  # predicting has no need of scikit-learn's scores

    task, targets = training.task, np.where(training.outlying, 0, training.standard_targets)
    vote = task.plain_vote(targets, training.weights, training.n_jobs)
    batches = index.neighborhoods(index.rows[rows], int(ks[-1]), training.leaving_out(rows))
    scores = sweep(
        batches, vote, targets[rows], ks, weightings, [task.scoring],
        query_weights=training.weights[rows],
    )  # fmt: skip
    losses = -scores[task.scoring] * (2 if task.n_outputs == 2 else 1)  # it counts one class of two
    return np.sqrt(losses.clip(min=0)) * task.unit


def _affordable_rows(training: TrainingSet, index: Index, k: int) -> np.ndarray:
    """The validation rows, or fewer where, as with categories of many levels, most rows tie."""
    entries = sum(len(found.ids) for found in index.neighborhoods(index.rows[:_PROBES], k))
    return training.validation_rows[: max(_FEWEST_ROWS, _MOST_ENTRIES * _PROBES // max(1, entries))]


def _learning_helps(training: TrainingSet, learned: np.ndarray, plain: np.ndarray) -> bool:
    """Whether to prefer the learned model, given both models' estimates of the first rows.

    It is preferred unless it finds nothing, or the plain model is all but perfect or clearly ahead.
    A small lead is no lead: left out, the ensemble is judged by members that learned from part of
    the rows, and the plain model by the best of many settings. For classes the lead must hold in
    log loss too, since squares hardly see how a rare class is ranked.
    """
    count, has_classes = len(plain), isinstance(training.task, Classification)
    learned, influence = learned[:count], training.influence[:count]
    answers = learned, plain, np.broadcast_to(training.prior, plain.shape)
    ours, theirs, trivial = (training.losses(each) * influence for each in answers)
    leads = [_t_statistic(ours - theirs)]
    if has_classes:
        own, weights = (np.arange(count), training.targets[:count]), training.weights[:count]
        leads.append(_t_statistic(weights * influence * np.log(plain[own] / learned[own])))
    finds_something = ours.mean() < (1 - _LEAST_GAIN) * trivial.mean() or leads[0] < -1
    is_perfect = theirs.max() <= ((2 / count) ** 2 if has_classes else 0)
    return bool(finds_something and not is_perfect and min(leads) < _CLEAR_LEAD)


def _t_statistic(values: np.ndarray) -> float:
    """Their mean, in standard errors."""
    return float(values.mean() / (values.std() / np.sqrt(len(values)) + 1e-300))


def _calibrate(
    training: TrainingSet, reference: ReferenceSet, balance: Balance | None, estimates: Estimates
) -> Calibration:
    """Calibrate on the first rows, which have the `estimates`, and on more of any rare class."""
    kind, positions = calibration_for(training.task), np.arange(len(estimates.values))
    wanted = kind.rows_wanted(training)
    if len(more := wanted[wanted >= len(positions)]):
        positions = np.append(positions, more)
        estimates = concatenate([estimates, reference.estimate_training(more)])
    rows = training.take(positions)
    estimates = as_amounts(training, balance, rows.encoded, estimates)
    return kind.fit(CalibrationSet(rows, estimates, rows.groups), training)


def _selection(
    training: TrainingSet,
    settings: VoteSettings,
    chosen: Plain | Ensemble,
    tuned: Tuned,
    learned: Learned | None,
) -> dict[str, Any]:
    """The estimator's `selection_`."""
    errors = {"plain": training.error(tuned.estimates.values)}
    if learned:
        errors["learned"] = training.error(learned.estimates.values[: len(tuned.estimates.values)])
    return {
        "model": chosen.kind,
        "summary": chosen.description,
        "description": _description(chosen, errors, settings),
        "n_neighbors": tuned.plain.n_neighbors,
        "metric": settings.metric or "gower",
        "weights": tuned.plain.weights,
        "score_name": training.task.error_name,
        "candidates": [
            {"name": name, "error": error, "chosen": name == chosen.kind}
            for name, error in errors.items()
        ],
        "families": learned.families if learned else [],
        "pairs": list(chosen.pairs) if isinstance(chosen, Ensemble) else [],
        "sweep": tuned.curves,
    }


def _description(chosen: Plain | Ensemble, errors: dict[str, float], settings: VoteSettings) -> str:
    """The chosen model, and why it was chosen, in a sentence or two."""
    if isinstance(chosen, Ensemble):
        text = (
            f"A vote of the nearest rows under {chosen.description}, adjusted for how they differ."
        )
        if errors["plain"] < errors["learned"]:
            text += " The plain model's lead on left-out rows is within chance."
        return text
    if settings.are_given:
        why = "settings were given"
    elif "learned" in errors:
        why = "learning a metric did not help"
    else:
        why = "there is too little to learn a metric from"
    return (
        f"A plain vote on equally weighted columns ({chosen.description}, "
        f"{settings.metric or 'gower'} metric), because {why}."
    )
