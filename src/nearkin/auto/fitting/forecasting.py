"""Fit the model for later rows, which `auto/forecaster.py` describes.

It is learned and calibrated with whole blocks of time held out, since the rows of one period err
together. Recent rows weigh more.
"""

from dataclasses import replace

import numpy as np

from nearkin.auto import recipe
from nearkin.auto.balance import Balance
from nearkin.auto.calibration import CalibrationSet, calibration_for
from nearkin.auto.fitting.selection import choose
from nearkin.auto.forecaster import Analogues, Forecaster, LaterReferenceSet
from nearkin.auto.gam.cross_fitting import QuickGam
from nearkin.auto.model import Model, as_amounts
from nearkin.auto.past.history import History, Past, States
from nearkin.auto.past.panel import Clock
from nearkin.auto.plain import VoteSettings
from nearkin.auto.task import Regression
from nearkin.auto.training_set import TrainingSet
from nearkin.auto.uncertainty import CellRules, Horizon, far_distance
from nearkin.core import progress
from nearkin.core.arrays import mid_ranks
from nearkin.validation.plan import Plan


def fit_for_later_rows(training: TrainingSet, plan: Plan, settings: VoteSettings) -> Model:
    """The model for rows that come after these."""
    proxies = _time_proxies(training)
    training = _by_blocks_of_time(training, plan)
    rates = training.rates
    with progress.task("Smoothing the past"):
        history = History(_fit_past(rates, plan, proxies), rates)
        states = history.stored_states(rates)
    analogues = _analogues(history, states, proxies)
    if analogues.task and (halvings := _forgetting(analogues.of(rates, states))):
        training = _with_recency(training, halvings)
        rates = training.rates
        history = History(history.past, rates)
    changes = analogues.of(rates, states)
    learned, left_out, selection = choose(changes, settings)

    trust, centre = _trust(analogues, changes, left_out.values)
    forecaster = Forecaster(analogues, learned, trust, centre, np.zeros(0))
    reference = LaterReferenceSet(forecaster, rates, history, states, learned.over(changes))
    forecaster = replace(forecaster, column_weights=reference.by_coordinate(learned.column_weights))
    reference = replace(reference, forecaster=forecaster)

    rows = training.take(np.arange(len(left_out.values)))
    own_states = States(*(part[: len(rows)] for part in states))
    estimates, balance = reference.applied(left_out, own_states), None
    if analogues.task:
        balance = Balance.fit(reference, estimates.values, adds_up=history.past.is_mixed)
    estimates = as_amounts(training, balance, rows.encoded, estimates)
    known = CalibrationSet(rows, estimates, rows.groups)
    known = known.where(own_states.known) if own_states.known.any() else known
    return Model(
        forecaster,
        training,
        reference,
        balance,
        calibration_for(training.task).fit(known, training),
        CellRules.for_weights(forecaster.column_weights),
        far_distance(reference.inner),
        selection,
        Horizon(proxies, 1.0, 0.0),  # its own scales grow with the horizon
    )


def _time_proxies(training: TrainingSet) -> np.ndarray:
    """The time, and the dates and numbers that rise or fall with it, by Spearman's correlation."""
    sample, proxies = training.validation_rows, {int(training.layout.time[0])}
    order = mid_ranks(training.times[sample]) - 0.5
    for place, coordinate in enumerate(training.coordinates):
        if coordinate.role in ("number", "date"):
            own = mid_ranks(training.rows[sample, place]) - 0.5
            norm = np.sqrt(np.square(own).sum() * np.square(order).sum())
            if abs((own * order).sum()) > recipe.IN_STEP * norm:
                proxies.add(place)
    return np.array(sorted(proxies), np.int64)


def _by_blocks_of_time(training: TrainingSet, plan: Plan) -> TrainingSet:
    """The rows with more weight on the recent ones, and grouped by time if they span enough."""
    blocks = (mid_ranks(training.times) * recipe.TIME_BLOCKS[plan.has_histories]).astype(np.int64)
    blocks = np.unique(blocks, return_inverse=True)[1]
    training = replace(training, groups=blocks) if blocks.max() >= recipe.FOLDS else training
    is_class = not isinstance(training.task, Regression)
    return _with_recency(training, recipe.HALVINGS[is_class])


def _with_recency(training: TrainingSet, halvings: float) -> TrainingSet:
    """The rows with weights that halve so many times from the latest to the earliest."""
    weights = training.weights * 2 ** (halvings * mid_ranks(training.times))
    return replace(training, weights=weights).refolded()


def _forgetting(changes: TrainingSet) -> float:
    """How many more times the weights should halve, because what the columns mean has changed.

    Two rough models of the earlier rows predict the latest, and one forgets much faster. The
    clearer and the larger its lead, the nearer the answer is to its rate.
    """
    ranks = mid_ranks(changes.times)
    is_latest = ranks > 1 - recipe.LATEST
    if min(is_latest.sum(), (~is_latest).sum()) < recipe.FEWEST_NEIGHBORS:
        return 0.0
    earlier = changes.take(np.flatnonzero(~is_latest))
    latest = changes.take(np.flatnonzero(is_latest)[: recipe.SAMPLE_ROWS])
    if not np.ptp(earlier.targets[: recipe.SAMPLE_ROWS]):
        return 0.0
    models = (QuickGam.fit(_with_recency(earlier, own)) for own in (0, recipe.MOST_HALVINGS))
    slow, fast = (latest.losses(model.expected(latest.encoded)) for model in models)
    gains = np.bincount((mid_ranks(latest.times) * 8).astype(np.int64), slow - fast)
    clearness = gains.sum() / (np.sqrt(np.square(gains).sum()) or 1)  # at most the root of 8
    size = gains.sum() / (slow.sum() or 1)
    parts = np.clip([clearness - 1, size / recipe.LARGE_GAIN], 0, 1)
    return float(recipe.MOST_HALVINGS * parts.prod())


def _fit_past(training: TrainingSet, plan: Plan, proxies: np.ndarray) -> Past:
    """Independent rows that happen to have a date each are smoothed like those with many."""
    clock = Clock(float(np.nanmin(training.times)), plan.period(training.layout.is_dated))
    if not isinstance(training.task, Regression):
        return Past.fit(training, clock, plan.subjects_recur, None, is_mixed=False)
    timeless = training.with_roles(_without_trend(training, proxies))
    if plan.has_one_row_per_period:
        past = Past.fit(training, clock, plan.subjects_recur, None, is_mixed=False)
        if plan.subjects_recur or History(past, training).is_telling:
            return _with_expectation(past, timeless)
    return Past.fit(training, clock, plan.subjects_recur, QuickGam.fit(timeless), is_mixed=True)


def _with_expectation(past: Past, timeless: TrainingSet) -> Past:
    """With what the columns alone expect, if on the latest rows that clearly beats a far forecast.

    Otherwise its gap to a forecast would only tell the time. The subject takes no part in it, since
    its effect would tell each of its stored rows about its future.
    """
    subject = timeless.layout.subject.tolist() if past.by_subject else []
    rows = timeless.with_roles(dict.fromkeys(subject, "unused"))
    cut = float(np.nanquantile(rows.times, 1 - recipe.LATEST, method="higher"))
    earlier = rows.take(np.flatnonzero(rows.times < cut))
    if len(earlier) < recipe.FEWEST_NEIGHBORS or not np.ptp(earlier.targets[: recipe.SAMPLE_ROWS]):
        return past
    trial = History(replace(past, expectation=QuickGam.fit(earlier)), rows)
    far_error = past.combinations[0].error(np.array([past.farthest]))[0]
    is_better = trial.expectation_error(cut) < recipe.ANCHOR * far_error
    return replace(past, expectation=QuickGam.fit(rows)) if is_better else past


def _without_trend(training: TrainingSet, proxies: np.ndarray) -> dict[int, str]:
    """The roles under which time and its proxies are unused, but for a date's cycles."""
    is_date = {place: training.coordinates[place].role == "date" for place in proxies.tolist()}
    return {place: "cycles" if is_date[place] else "unused" for place in is_date}


def _analogues(history: History, states: States, proxies: np.ndarray) -> Analogues:
    """A value's trend and its subject's level are in the start, so those columns are left out.

    Classes have no start, and keep them. Past the last stored time, its effect stays as it is.
    """
    training, past = history.training, history.past
    hidden = {} if len(past.classes) else _without_trend(training, proxies)
    if past.by_subject and not (past.is_mixed or len(past.classes)):
        hidden |= dict.fromkeys(training.layout.subject.tolist(), "unused")
    roles = [coordinate.role for coordinate in training.with_roles(hidden).coordinates]
    analogues = Analogues(past, [*roles], None, 1.0, recipe.FARTHEST_CHANGE, recipe.PRECISION_RANGE)
    if len(past.classes):
        return analogues
    errors = analogues.changes(training, states)[1]
    analogues = replace(analogues, task=Regression(0.0, 1.0), usual_error=float(np.median(errors)))
    task = Regression.of(analogues.of(training, states).targets, training.tails)
    return replace(analogues, task=task)


def _trust(analogues: Analogues, changes: TrainingSet, left_out: np.ndarray) -> tuple[float, float]:
    """How much of what the analogues say held on other blocks of time, and what stands otherwise.

    It is the slope of the real changes on the predicted ones, shrunk by its cluster-robust error.
    """
    if (task := analogues.task) is None:
        return 1.0, 0.0
    centre = (
        float(task.in_units(changes.prior[0])) if analogues.past.is_mixed else analogues.no_change
    )
    rows = changes.take(np.arange(len(left_out)))
    said, real = task.in_units(left_out[:, 0]) - centre, rows.targets - centre
    weighted = rows.weights * ~rows.outlying * said
    size = (weighted * said).sum() or np.inf
    slope = (weighted * real).sum() / size
    variance = np.square(np.bincount(rows.groups, weighted * (real - slope * said)) / size).sum()
    shrunk = slope * slope / (slope * slope + recipe.TRUST_EVIDENCE**2 * variance or 1)
    return float(np.clip(slope, 0, 1) * shrunk), centre
