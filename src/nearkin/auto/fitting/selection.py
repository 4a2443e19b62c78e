"""Tune the plain model, try to beat it with a learned metric, and calibrate the winner."""

from dataclasses import replace
from typing import Any

import numpy as np

from nearkin.auto.estimates import Estimates, Voters
from nearkin.auto.metric import Ensemble, Learning, learn
from nearkin.auto.model import Model
from nearkin.auto.plain import Plain, VoteSettings
from nearkin.auto.scaled_space import ScaledSpace
from nearkin.auto.training_set import TrainingSet
from nearkin.auto.uncertainty.conformal import Calibration
from nearkin.auto.uncertainty.remoteness import usual_reach
from nearkin.core import progress
from nearkin.search import Index
from nearkin.validation.duplicates import equal_rows

_MOST_NEIGHBORS = 128
_MOST_ENTRIES, _PROBES, _FEWEST_ROWS = 10_000_000, 16, 200
_WEIGHTINGS = ("uniform", "distance", "distance_squared")
_HIGHEST_FLOOR = 0.02
_MOSTLY_DISTINCT, _HEAVIEST_SET = 0.55, 3  # of the rows; times the median set
_LEAST_GAIN = 0.01  # of the prior's squared error
_CLEAR_LEAD = 1.5  # standard errors
_ROWS_PER_CLASS, _MOST_CLASSES = 150, 30  # that calibrate a rare class; beyond, all are rare


def fit_model(training: TrainingSet, settings: VoteSettings) -> Model:
    """The better of the plain and the learned model, judged on left-out rows."""
    learned = None if settings.are_given else _learn(training)
    seen = _without_idle_blocks(training, learned.ensemble.column_weights) if learned else training
    with progress.task("Choosing k"):
        plain, estimates, curves = tune_plain(seen, settings)
    errors = {"plain": training.error(estimates.values)}
    parameters: Plain | Ensemble = plain
    if learned:
        rival = learned.estimates.values[: len(estimates.values)]
        errors["learned"] = training.error(rival)
        if _learning_helps(training, rival, estimates.values):
            parameters, estimates = learned.ensemble, learned.estimates
    selection = {
        **_in_words(parameters, errors, settings),
        "n_neighbors": plain.n_neighbors,
        "metric": settings.metric or "gower",
        "weights": plain.weights,
        "score_name": "root Brier score" if training.n_classes else "RMSE",
        "candidates": [
            {"name": name, "error": error, "chosen": (name == "plain") == (parameters is plain)}
            for name, error in errors.items()
        ],
        "families": learned.families if learned else [],
        "pairs": list(parameters.pairs) if isinstance(parameters, Ensemble) else [],
        "sweep": curves,
    }
    voters = parameters.over(training)
    return Model(parameters, voters, _calibrate(voters, estimates), usual_reach(voters), selection)


def _learn(training: TrainingSet) -> Learning | None:
    """Where duplicates abound, one stands for each set: together they are no more evidence."""
    records = equal_rows(
        np.column_stack([training.groups, training.targets, equal_rows(training.rows)])
    )
    first = np.sort(np.unique(records, return_index=True)[1])
    if len(first) > _MOSTLY_DISTINCT * len(training):
        return learn(training)
    sizes = np.bincount(records)[records[first]]
    weights = np.bincount(records, training.weights)[records[first]]
    weights *= np.minimum(1, _HEAVIEST_SET * np.median(sizes) / sizes)
    if not (learned := learn(replace(training.take(first), weights=weights / weights.mean()))):
        return None
    estimates = learned.ensemble.over(training).estimate_training(training.checked)
    return replace(learned, estimates=estimates)


def _without_idle_blocks(training: TrainingSet, weights: np.ndarray) -> TrainingSet:
    """Hide the words, vectors and places that the learner found no use for."""
    columns = np.array([each.column for each in training.coordinates])
    blocks = np.array([each.role in ("part", "term") for each in training.coordinates])
    idle = blocks & (np.bincount(columns, weights * blocks) == 0)[columns]
    return training.with_roles(dict.fromkeys(np.flatnonzero(idle).tolist(), "unused"))


def tune_plain(
    training: TrainingSet, settings: VoteSettings
) -> tuple[Plain, Estimates, dict[str, Any]]:
    """The best plain model with these settings, its left-out estimates, and all the errors."""
    space = ScaledSpace.fit(training, settings.metric or "gower")
    index, given = space.index(training), settings.n_neighbors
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
    surprises = 0
    if training.n_classes:
        surprises = int((estimates.votes[rows, training.targets[rows]] == 0).sum())
    plain = replace(plain, floor=min((surprises + 1) / (len(rows) + 2), _HIGHEST_FLOOR))
    if training.n_classes:
        estimates.values[:] += plain.floor * (1 / training.n_classes - estimates.values)
    curves = {"k": ks.tolist(), "errors": dict(zip(weightings, errors.tolist(), strict=True))}
    return plain, estimates, curves


def _sweep(
    training: TrainingSet,
    index: Index,
    rows: np.ndarray,
    ks: np.ndarray,
    weightings: tuple[str, ...],
) -> np.ndarray:
    """The left-out error for each weighting and k. Wild targets count as the mean."""
    from nearkin.tuning.sweep import sweep  # predicting has no need of scikit-learn's scores

    if training.n_classes:
        score, truth = "neg_brier_score", training.targets
    else:
        tame = np.where(training.wild, training.units[0], training.targets)
        training = replace(training, targets=tame)
        score, truth = "neg_mean_squared_error", training.target_matrix.data
    batches = index.neighborhoods(index.rows[rows], int(ks[-1]), training.leaving_out(rows))
    scores = sweep(
        batches, training.vote, truth[rows], ks, weightings, [score],
        query_weights=training.weights[rows],
    )  # fmt: skip
    losses = -scores[score] * (2 if training.n_classes == 2 else 1)  # it counts one of two classes
    return np.sqrt(losses.clip(min=0)) * training.units[1]


def _affordable_rows(training: TrainingSet, index: Index, k: int) -> np.ndarray:
    """The checked rows, or fewer where, as with categories of many levels, most rows tie."""
    entries = sum(len(found.ids) for found in index.neighborhoods(index.rows[:_PROBES], k))
    return training.checked[: max(_FEWEST_ROWS, _MOST_ENTRIES * _PROBES // max(1, entries))]


def _learning_helps(training: TrainingSet, learned: np.ndarray, plain: np.ndarray) -> bool:
    """Not if it finds nothing, or if the plain model is all but perfect or clearly ahead.

    A small lead is no lead: left out, the ensemble is judged by members that learned from part of
    the rows, and the plain model by the best of many settings. For classes it must hold in log loss
    too, since squares hardly see how a rare class is ranked.
    """
    answers = learned, plain, np.broadcast_to(training.prior, plain.shape)
    ours, theirs, trivial = (training.losses(each) * training.say[: len(each)] for each in answers)
    leads = [_in_standard_errors(ours - theirs)]
    if training.n_classes:
        own = np.arange(len(plain)), training.targets[: len(plain)]
        weights = (training.weights * training.say)[: len(plain)]
        leads.append(_in_standard_errors(weights * np.log(plain[own] / learned[own])))
    finds_something = ours.mean() < (1 - _LEAST_GAIN) * trivial.mean() or leads[0] < -1
    is_perfect = theirs.max() <= (2 / len(plain)) ** 2 * bool(training.n_classes)
    return bool(finds_something and not is_perfect and min(leads) < _CLEAR_LEAD)


def _in_standard_errors(values: np.ndarray) -> float:
    """Their mean."""
    return float(values.mean() / (values.std() / np.sqrt(len(values)) + 1e-300))


def _calibrate(voters: Voters, estimates: Estimates) -> Calibration:
    """On the checked rows, and on more rows of any class that has few among them."""
    training, count = voters.training, len(estimates.values)
    rows = np.arange(count)
    if 0 < training.n_classes <= _MOST_CLASSES:
        by_class = (np.flatnonzero(training.targets == code) for code in range(training.n_classes))
        wanted = np.concatenate([each[:_ROWS_PER_CLASS] for each in by_class])
        if len(more := wanted[wanted >= count]):
            rows = np.append(rows, more)
            estimates = Estimates.joined([estimates, voters.estimate_training(more)])
    return Calibration.fit(estimates, training.take(rows), training.groups[rows])


def _in_words(
    parameters: Plain | Ensemble, errors: dict[str, float], settings: VoteSettings
) -> dict[str, str]:
    """The chosen model in a word, a phrase and a sentence."""
    summary = parameters.description
    if isinstance(parameters, Ensemble):
        description = f"A vote of the nearest rows under {summary}, adjusted for how they differ."
        if errors["plain"] < errors["learned"]:
            description += " The plain model's lead on left-out rows is within chance."
        return {"model": "learned", "summary": summary, "description": description}
    why = "there is too little to learn a metric from"
    if settings.are_given or "learned" in errors:
        why = "settings were given" if settings.are_given else "learning a metric did not help"
    description = (
        f"A plain vote on equally weighted columns ({summary}, {settings.metric or 'gower'} "
        f"metric), because {why}."
    )
    return {"model": "plain", "summary": summary, "description": description}
