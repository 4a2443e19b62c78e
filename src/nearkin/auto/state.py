"""A model as plain values and arrays, and back. What a kernel would trust is checked on the way."""

from dataclasses import asdict
from typing import Any

import numpy as np

from nearkin.auto.conformal import Calibration
from nearkin.auto.metric import Ensemble
from nearkin.auto.model import Model
from nearkin.auto.plain import Plain
from nearkin.auto.reading import Layout
from nearkin.auto.scaled_rows import ScaledRows, check_metric
from nearkin.auto.training_set import TrainingSet
from nearkin.core.arrays import floats, require, rising, shaped, whole_numbers
from nearkin.vote.tally import check_weights

State = dict[str, Any]


def model_state(model: Model) -> State:
    training = model.training
    return {
        "rows": training.rows,
        "targets": training.targets,
        "labels": training.groups,
        "learned": model.ensemble and model.ensemble.to_state(),
        "column_weights": model.column_weights,
        "calibration": asdict(model.calibration),
        "selection": model.selection,
        "leaks": model.leaks,
        "reach": model.reach,
    }


def restored_model(state: State, layout: Layout, n_classes: int, n_jobs: int | None) -> Model:
    """The model that `model_state` wrote."""
    training, selection = _training(state, layout, n_classes, n_jobs), state["selection"]
    weights = floats(state["column_weights"], (len(layout.columns),), least=0)
    ensemble = None
    voters: Any
    if state["learned"] is None:
        check_metric(selection["metric"])
        check_weights(selection["weights"])
        k = int(whole_numbers(selection["n_neighbors"], (), 1, len(training) + 1))
        voters = Plain(ScaledRows(training, selection["metric"]), k, selection["weights"])
    else:
        learned = state["learned"] | {"column_weights": weights}
        ensemble = Ensemble.from_state(learned, training.coordinates, n_classes)
        voters = ensemble.over(training)
    scales = (float(floats(state["calibration"][n], (), least=0)) for n in ("trust", "cushion"))
    calibration = Calibration(rising(state["calibration"]["scores"]), *scales)
    leaks = {str(name): float(skill) for name, skill in state["leaks"].items()}
    model = Model(training, ensemble, voters, weights, calibration, selection, leaks)
    vars(model)["reach"] = float(floats(state["reach"], (), least=1e-300))  # costs a search to find
    return model


def _training(state: State, layout: Layout, n_classes: int, n_jobs: int | None) -> TrainingSet:
    columns = layout.fields
    rows = shaped(state["rows"], (None, len(columns)), np.float64)
    count = len(rows)
    require(count > 1 and len(columns) > 0 and not np.isinf(rows).any())
    for field, codes in zip(columns, rows.T, strict=True):
        require(not (field.has_levels and np.any((codes < 0) | (codes > len(field.levels)))))
    if n_classes:
        targets = whole_numbers(state["targets"], (count,), 0, n_classes)
    else:
        targets = floats(state["targets"], (count,))
    labels = whole_numbers(state["labels"], (count,), 0, count)
    return TrainingSet.of(rows, layout.coordinates, targets, n_classes, labels, None, n_jobs)
