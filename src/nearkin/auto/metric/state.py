"""An ensemble's parts as plain values and arrays, and back."""

from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from nearkin.auto.features.components import Components
from nearkin.auto.features.features import WEEKDAY, Features
from nearkin.auto.features.trend import LINKS, Basis
from nearkin.auto.features.views import Views
from nearkin.auto.metric.space import MOST_CLOSE, Space
from nearkin.auto.scaling import Scaling
from nearkin.core.arrays import floats, require, rising, whole_numbers

State = dict[str, Any]


def plain_state(value: Any) -> Any:
    if is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, dict):
        return {name: plain_state(part) for name, part in value.items()}
    return [plain_state(part) for part in value] if isinstance(value, list) else value


def _features(state: State, width: int) -> Features:
    numbers, codes = (
        whole_numbers(state[name], (None, 2), 0, np.array([width, WEEKDAY + 1]))
        for name in ("number_sources", "code_sources")
    )
    shape, components = (len(numbers),), None
    spreads = floats(state["scaling"]["spreads"], shape, least=5e-324)
    scaling = Scaling(floats(state["scaling"]["centres"], shape), spreads)
    if (parts := state["components"]) is not None:
        lows, highs = floats(parts["lows"], shape), floats(parts["highs"], shape)
        require(np.all(lows < highs))
        components = Components(lows, highs, floats(parts["loadings"], (*shape, None)))
    kept = whole_numbers(state["kept"], (None,) if components else shape, 0, len(numbers))
    levels = [rising(each) for each in state["levels"]]
    require(len(levels) == len(codes))
    return Features(numbers, scaling, kept, components, codes, levels)


def restored_views(state: State, width: int) -> Views:
    features, parts = _features(state["features"], width), state["basis"]
    count = len(features.kept) + len(features.component_places)
    sizes = [len(levels) + 1 for levels in features.levels]
    basis = Basis(
        floats(parts["ranges"], (count, 2)),
        [rising(knots) for knots in parts["knots"]],
        [whole_numbers(s, (n,), -1, n) for s, n in zip(parts["steps"], sizes, strict=True)],
    )
    means = [floats(m, (n, None)) for m, n in zip(state["level_means"], sizes, strict=True)]
    trends = floats(state["trends"], (None, basis.size))
    views = Views(features, means, basis, state["link"], trends, [*map(rising, state["knots"])])
    seen = count + sum(each.shape[1] for each in means) + len(views.trend_views)
    require(len(basis.knots) == count and views.link in LINKS and len(views.knots) == seen)
    return views


def restored_space(state: State, views: Views) -> Space:
    own = whole_numbers(state["views"], (None,), 0, views.width)
    numbers = own[own < len(views.knots)]
    heights = floats(state["heights"], (len(numbers), None), np.float32)
    directions = floats(state["directions"], (None, len(numbers)), np.float32)
    axes = whole_numbers(state["axes"], (None,), 0, len(own) + len(directions))
    weights = floats(state["weights"], (3, len(axes)), np.float32, least=0)
    require(weights[0].any() and np.all(np.diff(own) > 0))
    require(all(len(views.knots[view]) < heights.shape[1] for view in numbers))
    n_voters = int(whole_numbers(state["n_voters"], (), 1, 1024))
    n_close = int(whole_numbers(state["n_close"], (), 1, MOST_CLOSE + 1))
    ridge = float(floats(state["ridge"], (), least=1e-6))
    contrast = float(floats(state["contrast"], (), least=1))
    return Space(own, heights, directions, axes, weights, ridge, n_voters, n_close, contrast)
