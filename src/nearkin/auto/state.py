"""What was fitted as plain values and arrays, and back. What a kernel would trust is checked."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from nearkin.auto.constants import Constants, read_constants
from nearkin.auto.fitted import Fitted
from nearkin.auto.fitting.schemes import fit_models
from nearkin.auto.layout import Layout
from nearkin.auto.metric import Ensemble
from nearkin.auto.model import Model
from nearkin.auto.originals import Originals
from nearkin.auto.plain import Plain, VoteSettings
from nearkin.auto.training_set import TrainingSet
from nearkin.auto.uncertainty.conformal import Calibration
from nearkin.auto.uncertainty.horizon import Horizon
from nearkin.core.arrays import floats, shaped, whole_numbers
from nearkin.core.codec import require
from nearkin.table import Schema, Target

State = dict[str, Any]


def fitted_state(fitted: Fitted) -> State:
    layout, training = fitted.layout, fitted.training
    return {
        "schema": layout.schema.state(),
        "target": layout.target.state(),
        "columns": layout.columns,
        "id_name": layout.id_name,
        "time_name": layout.time_name,
        "subject_name": layout.subject_name,
        "weight_unit": layout.weight_unit,
        "rows": training.rows,
        "targets": training.targets,
        "groups": training.groups,
        "originals": vars(layout.originals),
        "settings": fitted.settings._asdict(),
        "constants": asdict(training.constants),
        "leaks": fitted.leaks,
        "models": {scheme: _model_state(model) for scheme, model in fitted.models.items()},
    }


def restored(state: State, task: str, n_jobs: int | None) -> Fitted:
    """What `fitted_state` wrote. With no models, they are learned from the stored rows."""
    layout, settings = _layout(state), VoteSettings(**state["settings"])
    require(layout.target.task == task)
    training = _training(state, layout, n_jobs)
    settings.check()
    if state["models"] is None:
        return fit_models(layout, training, settings)
    training = replace(training, constants=read_constants(Constants, state["constants"]))
    models = {scheme: _model(own, training) for scheme, own in state["models"].items()}
    columns = {"random": 0, "later": layout.time, "group": layout.subject}
    require("random" in models and all(columns[scheme] is not None for scheme in models))
    leaks = {str(name): float(skill) for name, skill in state["leaks"].items()}
    return Fitted(layout, models, settings, leaks)


def _layout(state: State) -> Layout:
    schema, target = Schema.from_state(state["schema"]), Target.from_state(state["target"])
    width = len(schema.coordinates)
    columns = whole_numbers(state["columns"], (width,), 0, width)
    require(len(set(columns)) == width)
    names = state["id_name"], state["time_name"], state["subject_name"]
    require(all(name is None or name in schema.names for name in names))
    unit = state["weight_unit"]
    unit = None if unit is None else float(floats(unit, (), least=5e-324))
    originals = Originals.from_state(state["originals"], len(state["rows"]))
    layout = Layout(schema, target, columns, originals, *names, unit)
    texts = filter(None, (layout.id_name, *layout.texts))
    require(all(originals.cells[name].dtype == object for name in texts))
    return layout


def _training(state: State, layout: Layout, n_jobs: int | None) -> TrainingSet:
    rows = shaped(state["rows"], (None, len(layout.columns)), np.float64)
    count, n_classes = len(rows), len(layout.target.field.levels)
    require(count > 1 and rows.size and not np.isinf(rows).any())
    for coordinate, codes in zip(layout.coordinates, rows.T, strict=True):
        field = layout.schema.used[coordinate.column]
        coded = field.has_levels or (coordinate.role == "category" and field.levels)
        require(not (coded and np.any((codes < 0) | (codes > len(field.levels)))))
    if n_classes:
        targets = whole_numbers(state["targets"], (count,), 0, n_classes)
    else:
        targets = floats(state["targets"], (count,))
    groups = _groups(state, count)
    return TrainingSet.of(rows, layout.coordinates, targets, n_classes, groups, None, n_jobs)


def _groups(state: State, count: int) -> np.ndarray:
    """Numbered afresh, since rows that were forgotten leave holes."""
    groups = whole_numbers(state["groups"], (count,), 0, 2**62)
    return np.unique(groups, return_inverse=True)[1]


def _model_state(model: Model) -> State:
    training = model.training
    return {
        "roles": [coordinate.role for coordinate in training.coordinates],
        "units": list(training.units),
        "weights": training.weights,
        "groups": training.groups,
        "folds": training.folds,
        "plain" if isinstance(model.parameters, Plain) else "ensemble": model.parameters.to_state(),
        "calibration": model.calibration.to_state(),
        "reach": model.reach,
        "horizon": model.horizon and vars(model.horizon),
        "selection": model.selection,
    }


def _model(state: State, stored: TrainingSet) -> Model:
    count, width = stored.rows.shape
    pairs = zip(state["roles"], stored.coordinates, strict=True)
    require(all(role in (own.role, "cycles", "unused") for role, own in pairs))
    origin, unit = floats(state["units"], (2,)).tolist()
    require(unit > 0)
    training = replace(
        stored.with_roles(dict(enumerate(state["roles"]))),
        units=(origin, unit),
        weights=floats(state["weights"], (count,), least=5e-324),
        groups=_groups(state, count),
        folds=whole_numbers(state["folds"], (count,), 0, 2**10),
    )
    parameters: Plain | Ensemble
    if "plain" in state:
        parameters = Plain.from_state(state["plain"], training)
    else:
        parameters = Ensemble.from_state(state["ensemble"], training)
    return Model(
        parameters,
        parameters.over(training),
        Calibration.from_state(state["calibration"], training),
        float(floats(state["reach"], (), least=1e-300)),
        dict(state["selection"]),
        state["horizon"] and Horizon.from_state(state["horizon"], width),
    )
