"""A model as plain values and arrays, and back. What a kernel would trust is checked on the way."""

import math
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from nearkin.auto.conformal import Calibration
from nearkin.auto.features.components import Components
from nearkin.auto.features.features import WEEKDAY, Features
from nearkin.auto.features.scaling import Scaling
from nearkin.auto.features.trend import LINKS, Basis
from nearkin.auto.features.views import Views
from nearkin.auto.metric.committee import Committee
from nearkin.auto.metric.space import MOST_CLOSE, Space
from nearkin.auto.model import Model
from nearkin.auto.plain import Plain
from nearkin.auto.scaled_rows import ScaledRows, check_metric
from nearkin.auto.training_set import TrainingSet
from nearkin.core.errors import InputError
from nearkin.table import Field
from nearkin.vote.tally import check_weights

State = dict[str, Any]


def model_state(model: Model) -> State:
    training, voters = model.training, model.voters
    learned = None
    if isinstance(voters, Committee):
        learned = _plain({"views": voters.views, "spaces": voters.spaces, "blend": voters.blend})
    return {
        "rows": training.rows,
        "targets": training.targets,
        "labels": training.labels,
        "learned": learned,
        "column_weights": model.column_weights,
        "calibration": _plain(model.calibration),
        "selection": model.selection,
        "leaks": model.leaks,
        "reach": model.reach,
    }


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, dict):
        return {name: _plain(part) for name, part in value.items()}
    return [_plain(part) for part in value] if isinstance(value, list) else value


def restored_model(
    state: State, columns: tuple[Field, ...], n_classes: int, n_jobs: int | None
) -> Model:
    """The model that `model_state` wrote."""
    training, selection = _training(state, columns, n_classes, n_jobs), state["selection"]
    voters: Plain | Committee
    if state["learned"] is None:
        check_metric(selection["metric"])
        check_weights(selection["weights"])
        k = int(whole_numbers(selection["n_neighbors"], (), 1, len(training) + 1))
        voters = Plain(ScaledRows(training, selection["metric"]), k, selection["weights"])
    else:
        voters = _committee(state["learned"], training)
    scales = (float(_floats(state["calibration"][n], (), least=0)) for n in ("trust", "cushion"))
    calibration = Calibration(_rising(state["calibration"]["scores"]), *scales)
    weights = _floats(state["column_weights"], (len(columns),), least=0)
    leaks = {str(name): float(skill) for name, skill in state["leaks"].items()}
    model = Model(training, voters, weights, calibration, selection, leaks)
    vars(model)["reach"] = float(
        _floats(state["reach"], (), least=1e-300)
    )  # costs a search to find
    return model


def _training(
    state: State, columns: tuple[Field, ...], n_classes: int, n_jobs: int | None
) -> TrainingSet:
    rows = _shaped(state["rows"], (None, len(columns)), np.float64)
    count = len(rows)
    _require(count > 1 and len(columns) > 0 and not np.isinf(rows).any())
    for field, codes in zip(columns, rows.T, strict=True):
        _require(not (field.has_levels and np.any((codes < 0) | (codes > len(field.levels)))))
    if n_classes:
        targets = whole_numbers(state["targets"], (count,), 0, n_classes)
    else:
        targets = _floats(state["targets"], (count,))
    labels = whole_numbers(state["labels"], (count,), 0, count)
    return TrainingSet(columns, rows, targets, n_classes, labels, n_jobs)


def _committee(state: State, training: TrainingSet) -> Committee:
    views = _views(state["views"], len(training.fields))
    spaces = [_space(space, views, len(training)) for space in state["spaces"]]
    blend = _floats(state["blend"], (len(spaces),), least=0)
    _require(math.isclose(blend.sum(), 1))
    return Committee(training, views, spaces, blend)


def _features(state: State, width: int) -> Features:
    numbers, codes = (
        whole_numbers(state[name], (None, 2), 0, np.array([width, WEEKDAY + 1]))
        for name in ("number_sources", "code_sources")
    )
    shape, components = (len(numbers),), None
    spreads = _floats(state["scaling"]["spreads"], shape, least=5e-324)
    scaling = Scaling(_floats(state["scaling"]["centres"], shape), spreads)
    if (parts := state["components"]) is not None:
        lows, highs = _floats(parts["lows"], shape), _floats(parts["highs"], shape)
        _require(np.all(lows < highs))
        components = Components(lows, highs, _floats(parts["loadings"], (*shape, None)))
    kept = whole_numbers(state["kept"], (None,) if components else shape, 0, len(numbers))
    levels = [_rising(each) for each in state["levels"]]
    _require(len(levels) == len(codes))
    return Features(numbers, scaling, kept, components, codes, levels)


def _views(state: State, width: int) -> Views:
    features, parts = _features(state["features"], width), state["basis"]
    count = len(features.kept) + len(features.component_places)
    sizes = [len(levels) + 1 for levels in features.levels]
    basis = Basis(
        _floats(parts["ranges"], (count, 2)),
        [_rising(knots) for knots in parts["knots"]],
        [whole_numbers(s, (n,), -1, n) for s, n in zip(parts["steps"], sizes, strict=True)],
    )
    means = [_floats(m, (n, None)) for m, n in zip(state["level_means"], sizes, strict=True)]
    trends = _floats(state["trends"], (None, basis.size))
    views = Views(features, means, basis, state["link"], trends, [*map(_rising, state["knots"])])
    seen = count + sum(each.shape[1] for each in means) + len(views.trend_views)
    _require(len(basis.knots) == count and views.link in LINKS and len(views.knots) == seen)
    return views


def _space(state: State, views: Views, n_rows: int) -> Space:
    own = whole_numbers(state["views"], (None,), 0, views.width)
    numbers = own[own < len(views.knots)]
    heights = _floats(state["heights"], (len(numbers), None), np.float32)
    directions = _floats(state["directions"], (None, len(numbers)), np.float32)
    axes = whole_numbers(state["axes"], (None,), 0, len(own) + len(directions))
    weights = _floats(state["weights"], (3, len(axes)), np.float32, least=0)
    _require(weights[0].any() and np.all(np.diff(own) > 0))
    _require(all(len(views.knots[view]) < heights.shape[1] for view in numbers))
    n_voters = int(whole_numbers(state["n_voters"], (), 1, n_rows + 1))
    n_close = int(whole_numbers(state["n_close"], (), 1, MOST_CLOSE + 1))
    ridge = float(_floats(state["ridge"], (), least=1e-6))
    contrast = float(_floats(state["contrast"], (), least=1))
    return Space(own, heights, directions, axes, weights, ridge, n_voters, n_close, contrast)


def whole_numbers(values: Any, shape: tuple[int | None, ...], low: int, stop: Any) -> np.ndarray:
    """`values`, if they are integers of that shape from `low` to below `stop`."""
    _require(np.asarray(values).dtype.kind in "iu")
    array = _shaped(values, shape, np.int64)
    _require(np.all((low <= array) & (array < stop)))
    return array


def _rising(values: Any) -> np.ndarray:
    array = _floats(values, (None,))
    _require(len(array) > 0 and np.all(array[:-1] <= array[1:]))
    return array


def _floats(
    values: Any, shape: tuple[int | None, ...], dtype: type = np.float64, least: float = -math.inf
) -> np.ndarray:
    array = _shaped(values, shape, dtype)
    _require(np.all(np.isfinite(array) & (array >= least)))
    return array


def _shaped(values: Any, shape: tuple[int | None, ...], dtype: type) -> np.ndarray:
    array = np.require(values, dtype, ["C", "W"])
    _require(array.ndim == len(shape))
    _require(all(size in (None, own) for size, own in zip(shape, array.shape, strict=True)))
    return array


def _require(condition: Any) -> None:
    if not condition:
        raise InputError("its arrays do not fit together")
