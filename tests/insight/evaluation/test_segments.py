"""Scores by segment, against the same figures from pandas."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from nearkin import AutoClassifier, AutoRegressor, InputError, KNeighborsRegressor
from nearkin.insight.evaluation import assess, evaluate


def people(count, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.normal(size=count), "town": rng.choice(["Ash", "Elm", None], count)})
    region = pd.Series(rng.choice(["north", "south"], count), name="region")
    return X, 3 * X["x"] + (region == "north") + rng.normal(size=count), region


@pytest.fixture(scope="module")
def regressor():
    return AutoRegressor().fit(*people(300, 0)[:2])


def figures(segments):
    return {x.level: [x.rows, x.error.value, x.bias.value, x.coverage.value] for x in segments}


def by_hand(frame, key):
    groups = frame.groupby(key, dropna=False)
    table = groups[["error", "bias", "covered"]].mean().assign(rows=groups.size())
    table = table[["rows", "error", "bias", "covered"]]
    return {None if pd.isna(x) else x: pytest.approx([*own]) for x, own in table.iterrows()}


def test_a_regressor_by_a_column_that_it_does_not_use_by_one_with_gaps_and_by_bands(regressor):
    X, y, region = people(400, 1)
    X, y = X.assign(region=region), y.mask(y.index < 7)
    found = evaluate(regressor, X, y, by=["Region", "town", "x"]).segments
    (low, high), residuals = regressor.predict_interval(X).T, regressor.predict(X) - y
    frame = X.assign(error=residuals.abs(), bias=residuals, covered=y.between(low, high))[7:]
    assert figures(found[:2]) == by_hand(frame, "region")
    assert figures(found[2:5]) == by_hand(frame, "town")
    assert [x.rows for x in found[5:]] == [79, 78, 79, 78, 79]
    for band in found[5:]:
        own = frame["bias"][frame["x"].between(band.low, band.high)]
        ends = stats.t.interval(0.95, len(own) - 1, own.mean(), own.sem())
        assert (len(own), band.bias.low, band.bias.high) == pytest.approx((band.rows, *ends))


def test_a_classifier_has_the_rate_of_each_decision_under_its_threshold_and_weights():
    (known, values, _), (X, y, region) = people(300, 0), people(400, 1)
    model = AutoClassifier(threshold={True: 0.2}).fit(known, values > 2)
    y, weights = (y > 2).to_numpy(), np.random.default_rng(0).uniform(1, 3, 400)
    found = evaluate(model, X, y, by=region, sample_weight=weights)
    chances, covered = model.predict_proba(X)[:, 1], model.predict_set(X)[np.arange(400), y * 1]
    lines = np.array([(chances >= 0.2) != y, chances - y, covered, chances >= 0.2, chances < 0.2])
    for segment in found.segments:
        own = (region == segment.level).to_numpy()
        parts = segment.error, segment.bias, segment.coverage, *map(segment.decisions.get, [1, 0])
        assert [x.value for x in parts] == pytest.approx(np.average(lines[:, own], 1, weights[own]))
        assert all(x.low <= x.value <= x.high and x.low < x.high for x in parts)
    assert [x["column"] for x in json.loads(json.dumps(found.to_dict()))["segments"]] == [
        "region"
    ] * 2


def test_held_out_rows_meet_their_own_cells_though_some_had_no_target():
    X, y, region = people(150, 0)
    with pytest.warns(UserWarning, match="no target"):
        model = AutoRegressor().fit(X, y.mask(y.index % 9 == 0))
    found, (held,) = assess(model, by=[region, "town"]), model.held_out(0.9)
    residuals = found.predicted - found.actual
    frame = X.assign(region=region).iloc[found.positions]
    frame = frame.assign(error=abs(residuals), bias=residuals, covered=held.covered)
    assert figures(found.segments) == by_hand(frame, "region") | by_hand(frame, "town")
    assert 0.8 < held.covered.mean() < 1
    with pytest.raises(InputError, match="keeps no column 'region'"):
        assess(model, by="region")


def test_a_plain_model_has_no_coverage_and_countless_levels_are_pooled():
    X, y, _ = people(400, 0)
    model = KNeighborsRegressor().fit(X[["x"]], y)
    names = [f"person {row}" for row in range(400)]
    found = evaluate(model, X[["x"]], y, by=names).segments
    assert (len(found), found[-1].level, found[-1].rows) == (201, "200 other levels", 200)
    assert found[0].coverage is None
    assert found[0].error.low is None
    for wrong in (names[1:], pd.Series(names[1:])):
        with pytest.raises(InputError, match="399 values for 400 rows"):
            evaluate(model, X[["x"]], y, by=wrong)
