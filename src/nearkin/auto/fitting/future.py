"""Learn for rows that come after the stored ones, by trying each way on earlier periods."""

from dataclasses import replace

import numpy as np

from nearkin.auto.estimates import Estimates
from nearkin.auto.fitting.selection import VoteSettings, fit_model, tune_plain
from nearkin.auto.metric import learn
from nearkin.auto.model import Model
from nearkin.auto.training_set import TrainingSet
from nearkin.auto.uncertainty.conformal import Calibration
from nearkin.validation.plan import Plan


def fit_future(
    training: TrainingSet, plan: Plan, settings: VoteSettings, main: Model | None = None
) -> Model:
    """The model for later rows, calibrated on periods that came after what they were told."""
    splits, parts = plan.splits("later"), []
    for learned, judged in splits:
        part = training.take(learned).refolded()
        learning = None if settings.are_given else learn(part, 0.25)
        recipe = learning.ensemble if learning else tune_plain(part, settings)[0]
        parts.append(recipe.over(part).estimate(training.rows[judged]))
    rows = np.concatenate([split.judged for split in splits])
    evidence = plan.evidence("later", rows)
    calibration = Calibration.fit(Estimates.joined(parts), training.take(rows), evidence)
    clocks = np.flatnonzero((training.rows == plan.times[:, None]).all(axis=0))
    return replace(main or fit_model(training, settings), calibration=calibration, clocks=clocks)
