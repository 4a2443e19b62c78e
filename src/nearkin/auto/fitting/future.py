"""Learn for rows that come after the stored ones, by trying each way on earlier periods."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearkin.auto.estimates import Estimates
from nearkin.auto.fitting.selection import VoteSettings, fit_model, tune_plain
from nearkin.auto.metric import learn
from nearkin.auto.model import Model
from nearkin.auto.training_set import TrainingSet
from nearkin.auto.uncertainty.conformal import Calibration
from nearkin.auto.uncertainty.remoteness import reach_of, usual_reach
from nearkin.core import progress
from nearkin.validation.plan import Plan, Split

_EFFORT = 0.25
_TRIAL_ROWS = 6000  # that a trial learns from
_JUDGED_ROWS, _JUDGED_CELLS = 2000, 1 << 21  # in each fold; rows times classes
_HALVINGS = 4  # of a row's weight, from the latest to the earliest
_IN_STEP = 0.8  # the rank correlation with time from which a column is another clock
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


def fit_future(
    training: TrainingSet, plan: Plan, settings: VoteSettings, main: Model | None = None
) -> Model:
    """The model for later rows. `main` is the one for rows like the stored ones, if it is made."""
    assert plan.times is not None
    times, clocks = plan.times, _clocks(training, plan.times)
    most = min(_JUDGED_ROWS, 1 + _JUDGED_CELLS // len(training.prior))
    splits = [Split(old[:_TRIAL_ROWS], new[:most]) for old, new in plan.forward(to_the_end=True)]
    judged = np.concatenate([split.judged for split in splits])
    judges, tried = training.take(judged), dict[Outlook, Estimates]()

    def error(outlook: Outlook) -> float:
        parts = []
        for old, new in splits:
            earlier = outlook.applied(training.take(old), times[old], clocks)
            learning = None if settings.are_given else learn(earlier, _EFFORT)
            recipe = learning.ensemble if learning else tune_plain(earlier, settings)[0]
            voters = recipe.over(earlier)
            estimates = voters.estimate(training.rows[new])
            parts.append(estimates._replace(nearest=estimates.nearest / usual_reach(voters)))
        tried[outlook] = Estimates.joined(parts)
        return judges.error(tried[outlook].values) * (1 + _LEAST_GAIN * (outlook != _AS_IT_IS))

    with progress.task("Trying on later rows"):
        errors = {outlook: error(outlook) for outlook in (_AS_IT_IS, Outlook(False, False))}
        fading = min(errors, key=errors.__getitem__)._replace(fades=True)
        errors[fading] = error(fading)
    best = min(errors, key=errors.__getitem__)
    if main is None or best != _AS_IT_IS:
        main = fit_model(best.applied(training, times, clocks), settings)
    return replace(
        main,
        calibration=Calibration.fit(tried[best], judges, plan.evidence("later", judged)),
        reach=main.reach * max(1.0, reach_of(tried[best].nearest)),  # later rows are all farther
        selection=main.selection | {"outlook": best.description},
        clocks=clocks,
    )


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
