"""Learn for rows that come after the stored ones, by trying each way on earlier periods."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple, TypeVar

import numpy as np

from nearkin.auto.estimates import Estimates
from nearkin.auto.features.choosing import trend_alone
from nearkin.auto.fitting.selection import fit_model, tune_plain
from nearkin.auto.metric import learn
from nearkin.auto.model import Model
from nearkin.auto.plain import VoteSettings
from nearkin.auto.training_set import TrainingSet
from nearkin.auto.uncertainty.conformal import Calibration
from nearkin.auto.uncertainty.horizon import Horizon
from nearkin.auto.uncertainty.remoteness import reach_of, usual_reach
from nearkin.core import progress
from nearkin.core.threads import run_all
from nearkin.validation.plan import Plan, Split

T = TypeVar("T")

_EFFORT = 0.25
_TRIAL_ROWS = 6000  # that a trial learns from
_JUDGED_ROWS, _JUDGED_CELLS = 2000, 1 << 21  # in each fold; rows times classes
_HALVINGS = 4  # of a row's weight, from the latest to the earliest
_IN_STEP = 0.8  # the rank correlation with time from which a column is another clock
_CLEAR = 2.0  # standard errors
_DRIFT = 0.8  # the error on random rows over that on later ones, under which time does harm
_PROMISE = 0.97  # of a quick trend's error; a smaller lead is mostly chance
_LEAST_GAIN = 0.01  # of the error, to be worth a model of its own


class Outlook(NamedTuple):
    """One way to learn for the future."""

    trusts_time: bool  # if not, the clocks are unused, but for the cycles of a date
    fades: bool  # whether older rows weigh less

    def applied(self, training: TrainingSet, times: np.ndarray, clocks: np.ndarray) -> TrainingSet:
        if not self.trusts_time:
            dated = {clock: training.coordinates[clock].role == "date" for clock in clocks.tolist()}
            training = training.with_roles({c: "cycles" if dated[c] else "unused" for c in dated})
        if self.fades:
            training = replace(
                training, weights=training.weights * 2 ** (_HALVINGS * _ranks(times))
            )
        return training.refolded()

    @property
    def description(self) -> str:
        date = "by its value" if self.trusts_time else "by its cycles alone"
        return f"Later rows see time {date}" + ", and recent rows weigh more" * self.fades + "."


_AS_IT_IS = Outlook(trusts_time=True, fades=False)


class Trial(NamedTuple):
    """How an outlook did on the forward folds."""

    estimates: Estimates  # with `nearest` over the reach of the model that made each
    usual_error: float  # of the same models, on rows left out at random


def fit_future(
    training: TrainingSet, plan: Plan, time: int, settings: VoteSettings, main: Model | None = None
) -> Model:
    """The model for later rows. `main` is the one for rows like the stored ones, if it is made."""
    times = training.rows[:, time]
    clocks = _clocks(training, times)
    most = min(_JUDGED_ROWS, 1 + _JUDGED_CELLS // len(training.prior))
    splits = [Split(old[:_TRIAL_ROWS], new[:most]) for old, new in plan.forward(to_the_end=True)]
    judged = np.concatenate([split.test for split in splits])
    judges = training.take(judged)

    def on_splits(outlook: Outlook, attempt: Callable[[TrainingSet, np.ndarray], T]) -> list[T]:
        def on(split: Split) -> T:
            old, new = split
            earlier = outlook.applied(training.take(old), times[old], clocks)
            return attempt(earlier, training.rows[new])

        return run_all(on, splits, training.n_jobs)

    @cache
    def trial(outlook: Outlook) -> Trial:
        folds = on_splits(outlook, partial(_try, settings=settings))
        usual = np.average([f.usual_error for f in folds], weights=[len(new) for _, new in splits])
        return Trial(Estimates.joined([fold.estimates for fold in folds]), float(usual))

    def cost(outlook: Outlook) -> float:
        error = judges.error(trial(outlook).estimates.values)
        return error * (1 + _LEAST_GAIN * (outlook != _AS_IT_IS))

    @cache
    def guess(outlook: Outlook) -> float:
        return judges.error(np.vstack(on_splits(outlook, trend_alone)))

    def better(best: Outlook, rival: Outlook) -> Outlook:
        """Where time does little harm, a rival gets a trial only if a trend alone favours it."""
        drifts = trial(best).usual_error < _DRIFT * cost(best)
        promises = drifts or guess(rival) < _PROMISE * guess(best)
        return min(best, rival, key=cost) if promises else best

    with progress.task("Trying on later rows"):
        best = better(_AS_IT_IS, Outlook(trusts_time=False, fades=False))
        best = better(best, best._replace(fades=True))
    if main is None or best != _AS_IT_IS:
        main = fit_model(best.applied(training, times, clocks), settings)
    estimates, usual_error = trial(best)
    # Where time does no harm, the trials' misses are larger only for having had fewer rows.
    calibration, losses = main.calibration, judges.losses(estimates.values)
    luck = _CLEAR * losses.std() / np.sqrt(len(np.unique(judged)))
    if losses.mean() - luck > (usual_error / training.units[1]) ** 2:
        calibration = Calibration.fit(estimates, judges, plan.evidence("later", judged))
    earlier, later = splits[0]  # the one that looks farthest ahead
    start = np.fmax.reduce(times[earlier], initial=np.nanmin(times))
    horizon = Horizon.fit(time, clocks, start, training.take(later), estimates.values[: len(later)])
    return replace(
        main,
        calibration=calibration,
        reach=main.reach * max(1.0, reach_of(estimates.nearest)),  # later rows are all farther
        selection=main.selection | {"outlook": best.description},
        horizon=horizon,
    )


def _try(earlier: TrainingSet, later: np.ndarray, settings: VoteSettings) -> Trial:
    learned = None if settings.are_given else learn(earlier, _EFFORT)
    parameters, left_out = (
        (learned.ensemble, learned.estimates) if learned else tune_plain(earlier, settings)[:2]
    )
    voters = parameters.over(earlier)
    found = voters.estimate(later)
    found = found._replace(nearest=found.nearest / usual_reach(voters))
    return Trial(found, earlier.error(left_out.values))


def _clocks(training: TrainingSet, times: np.ndarray) -> np.ndarray:
    """The time, and the dates and numbers that rise or fall with it."""
    sample, clocks = training.checked, []
    order = _ranks(times[sample]) - _ranks(times[sample]).mean()
    for place, coordinate in enumerate(training.coordinates):
        if coordinate.role in ("number", "date"):
            own = _ranks(training.rows[sample, place])
            own -= own.mean()
            if abs((own * order).sum()) > _IN_STEP * np.sqrt((own**2).sum() * (order**2).sum()):
                clocks.append(place)
    return np.array(clocks, np.int64)


def _ranks(values: np.ndarray) -> np.ndarray:
    """From 0 to 1, and equal for equal values. A gap comes first."""
    values = np.nan_to_num(values, nan=-np.inf)
    ordered = np.sort(values)
    return (ordered.searchsorted(values) + ordered.searchsorted(values, "right")) / (
        2 * len(values)
    )
