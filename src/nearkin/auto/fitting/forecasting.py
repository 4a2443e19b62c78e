"""The model for later rows, chosen by rolling-origin evaluation.

Rows that come after the stored ones may differ from them, which is called *drift*. A few strategies
for drift are each tried on forward folds, which learn from the past and predict what followed.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from nearkin.auto.calibration import Calibration, CalibrationSet, calibration_for
from nearkin.auto.ensemble import Learner
from nearkin.auto.estimates import Estimates, concatenate
from nearkin.auto.fitting.selection import fit_model, tune_plain
from nearkin.auto.gam.cross_fitting import quick_estimates
from nearkin.auto.model import Model
from nearkin.auto.plain import VoteSettings
from nearkin.auto.training_set import TrainingSet
from nearkin.auto.uncertainty import Horizon, beyond_most, far_distance
from nearkin.core import progress
from nearkin.core.threads import run_all
from nearkin.table.encoded import Encoded
from nearkin.validation.plan import Plan, Split

T = TypeVar("T")

_EFFORT = 0.25  # of the learning in a trial
_TRIAL_ROWS = 6000  # that a trial learns from
_TEST_ROWS, _TEST_CELLS = 2000, 1 << 21  # in each fold; rows times classes
_HALVINGS = 4  # of a row's weight, from the latest to the earliest
_IN_STEP = 0.8  # the rank correlation with time from which a column is a proxy for it
_CLEAR = 2.0  # standard errors
_DRIFT = 0.8  # the error on random rows over that on later ones, under which time does harm
_PROMISE = 0.97  # of a quick additive model's error; a smaller lead is mostly chance
_LEAST_GAIN = 0.01  # of the error, to be worth a model of its own


class DriftStrategy(NamedTuple):
    """One way to learn for the future."""

    trusts_time: bool = True  # if not, time and its proxies are unused, but for a date's cycles
    decays: bool = False  # whether older rows weigh less

    def applied(self, training: TrainingSet, time: int, proxies: np.ndarray) -> TrainingSet:
        """The rows as this strategy learns from them."""
        if not self.trusts_time:
            dated = {at: training.coordinates[at].role == "date" for at in proxies.tolist()}
            training = training.with_roles(
                {at: "cycles" if dated[at] else "unused" for at in dated}
            )
        if self.decays:
            recency = 2 ** (_HALVINGS * _ranks(training.rows[:, time]))
            training = replace(training, weights=training.weights * recency)
        return training.refolded()

    @property
    def description(self) -> str:
        date = "by its value" if self.trusts_time else "by its cycles alone"
        return f"Later rows see time {date}" + ", and recent rows weigh more" * self.decays + "."


class Trial(NamedTuple):
    """How a strategy did on the forward folds."""

    estimates: Estimates  # with `nearest` over the far distance of the model that made each
    random_error: float  # of the same models, on rows left out at random


def fit_for_later_rows(
    training: TrainingSet, plan: Plan, time: int, settings: VoteSettings, main: Model | None = None
) -> Model:
    """The model for later rows. `main` is the one for rows like the stored ones, if it is made."""
    backtest = _Backtest(training, plan, time, settings)
    with progress.task("Trying on later rows"):
        best = backtest.better(DriftStrategy(), DriftStrategy(trusts_time=False))
        best = backtest.better(best, best._replace(decays=True))
    if main is None or best != DriftStrategy():
        main = fit_model(best.applied(training, time, backtest.proxies), settings)
    trial = backtest.trial(best)
    farther = max(1.0, beyond_most(trial.estimates.nearest))  # later rows all are
    return replace(
        main,
        calibration=backtest.calibration(trial) or main.calibration,
        far_distance=main.far_distance * farther,
        selection=main.selection | {"outlook": best.description},
        horizon=backtest.horizon(trial),
    )


class _Backtest:
    """Tries strategies on the forward folds, each only once."""

    def __init__(self, training: TrainingSet, plan: Plan, time: int, settings: VoteSettings):
        self.training, self.plan, self.time, self.settings = training, plan, time, settings
        self.proxies = _time_proxies(training, time)
        most = min(_TEST_ROWS, 1 + _TEST_CELLS // training.task.n_outputs)
        forward = plan.forward(to_the_end=True)
        self.splits = [Split(train[:_TRIAL_ROWS], test[:most]) for train, test in forward]
        self.test_rows = np.concatenate([split.test for split in self.splits])
        self.test = training.take(self.test_rows)
        self._trials: dict[DriftStrategy, Trial] = {}
        self._quick_errors: dict[DriftStrategy, float] = {}

    def better(self, best: DriftStrategy, rival: DriftStrategy) -> DriftStrategy:
        """Where time does little harm, the rival gets a trial only if a quick fit favours it."""
        drifts = self.trial(best).random_error < _DRIFT * self._cost(best)
        if drifts or self._quick_error(rival) < _PROMISE * self._quick_error(best):
            return min(best, rival, key=self._cost)
        return best

    def trial(self, strategy: DriftStrategy) -> Trial:
        if strategy not in self._trials:
            folds = self._on_splits(strategy, partial(_rough_trial, settings=self.settings))
            sizes = [len(split.test) for split in self.splits]
            error = float(np.average([fold.random_error for fold in folds], weights=sizes))
            self._trials[strategy] = Trial(concatenate([fold.estimates for fold in folds]), error)
        return self._trials[strategy]

    def calibration(self, trial: Trial) -> Calibration | None:
        """The calibration on later rows, if they are clearly harder than rows at random.

        Otherwise the trial's residuals are larger only for its having had fewer rows.
        """
        losses = self.test.losses(trial.estimates.values)
        luck = _CLEAR * losses.std() / np.sqrt(len(np.unique(self.test_rows)))
        if losses.mean() - luck <= (trial.random_error / self.training.task.unit) ** 2:
            return None
        clusters = self.plan.evidence("later", self.test_rows)
        known = CalibrationSet(self.test, trial.estimates, clusters)
        return calibration_for(self.test.task).fit(known, self.training)

    def horizon(self, trial: Trial) -> Horizon:
        """From the first fold, which looks farthest ahead."""
        (earlier, later), times = self.splits[0], self.training.rows[:, self.time]
        start = np.fmax.reduce(times[earlier], initial=np.nanmin(times))
        values = trial.estimates.values[: len(later)]
        return Horizon.fit(self.time, self.proxies, start, self.training.take(later), values)

    def _cost(self, strategy: DriftStrategy) -> float:
        error = self.test.error(self.trial(strategy).estimates.values)
        return error if strategy == DriftStrategy() else error * (1 + _LEAST_GAIN)

    def _quick_error(self, strategy: DriftStrategy) -> float:
        if strategy not in self._quick_errors:
            rates = self._on_splits(
                strategy, lambda rows, later: quick_estimates(rows.rates, later)
            )
            estimates = self.test.exposed(self.test.encoded, np.vstack(rates))
            self._quick_errors[strategy] = self.test.error(estimates)
        return self._quick_errors[strategy]

    def _on_splits(
        self, strategy: DriftStrategy, attempt: Callable[[TrainingSet, Encoded], T]
    ) -> list[T]:
        def on(split: Split) -> T:
            earlier = strategy.applied(self.training.take(split.train), self.time, self.proxies)
            return attempt(earlier, self.training.encoded[split.test])

        return run_all(on, self.splits, self.training.n_jobs)


def _rough_trial(earlier: TrainingSet, later: Encoded, settings: VoteSettings) -> Trial:
    """Learn from the earlier rows with little effort, and predict the later ones."""
    learned = None if settings.are_given else Learner(earlier.rates, _EFFORT).learn()
    parameters, left_out, _ = learned or tune_plain(earlier.rates, settings)
    reference = parameters.over(earlier.rates)
    found = earlier.exposed_estimates(later, reference.estimate(later))
    found = found._replace(nearest=found.nearest / far_distance(reference))
    values = earlier.exposed(earlier.encoded[: len(left_out.values)], left_out.values)
    return Trial(found, earlier.error(values))


def _time_proxies(training: TrainingSet, time: int) -> np.ndarray:
    """The time, and the dates and numbers that rise or fall with it, by Spearman's correlation."""
    rows, proxies = training.rows[training.validation_rows], []
    order = _ranks(rows[:, time])
    order -= order.mean()
    for place, coordinate in enumerate(training.coordinates):
        if coordinate.role in ("number", "date"):
            own = _ranks(rows[:, place])
            own -= own.mean()
            if abs((own * order).sum()) > _IN_STEP * np.sqrt((own**2).sum() * (order**2).sum()):
                proxies.append(place)
    return np.array(proxies, np.int64)


def _ranks(values: np.ndarray) -> np.ndarray:
    """Mid-ranks from 0 to 1. A gap comes first."""
    values = np.nan_to_num(values, nan=-np.inf)
    ordered = np.sort(values)
    below, up_to = ordered.searchsorted(values), ordered.searchsorted(values, "right")
    return (below + up_to) / (2 * len(values))
