"""The additive model by itself: what it recovers, what it shrinks away, and what it finds."""

import numpy as np
import pandas as pd
import pytest

from nearkin import AutoClassifier, AutoRegressor
from nearkin.auto.gam.cross_fitting import fit_gam
from nearkin.auto.links import IdentityLink, LogLink
from nearkin.auto.metric.inputs import Inputs
from nearkin.auto.recipe import ENCODING_PRIOR_ROWS
from nearkin.core.codec import encode
from nearkin.table.encoded import Encoded

import naive_auto

COUNT = 1500


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def X(rng):
    return pd.DataFrame(rng.uniform(1, 5, (COUNT, 3)), columns=[*"abc"])


def fitted(X, y, kind=AutoRegressor):
    """The additive model's fit, and a function from a table to its estimates."""
    whole = kind(n_neighbors=3).fit(X, y).fitted_
    fit = fit_gam(whole.training)

    def estimates(table, fold=-1):
        rows, gam = whole.encode(table), fit.gam
        predictors = gam.models[fold].predict(gam.features.read(rows))
        expected = gam.link.expected(predictors + gam.extrapolation.rises(rows.matrix))
        return whole.training.task.reported(expected)

    return fit, estimates


def importance(fit, name):
    pairs = zip(fit.training.coordinates, fit.gam.coordinate_importances(), strict=True)
    return sum(share for coordinate, share in pairs if coordinate.name == name)


def test_it_recovers_curves_and_shrinks_a_useless_column_away(X, rng):
    truth = np.sin(2 * X["a"]) + X["b"] ** 2 / 8
    fit, estimates = fitted(X, truth + rng.normal(0, 0.3, COUNT))
    assert np.std(estimates(X) - truth) < 0.07
    assert importance(fit, "c") < 0.03


def test_it_recovers_probabilities(X, rng):
    chances = 1 / (1 + np.exp(3 - X["a"]))
    _, estimates = fitted(X, rng.random(COUNT) < chances, AutoClassifier)
    assert np.abs(estimates(X)[:, 1] - chances).mean() < 0.04


def test_effects_that_multiply_get_the_log_link(X, rng):
    multiplied = rng.gamma(20, np.exp(X.sum(axis=1) / 1.5))
    added = np.exp(2 * X["a"]) + 3000 * X["b"] + rng.normal(0, 300, COUNT)
    assert isinstance(fitted(X, multiplied)[0].gam.link, LogLink)
    assert isinstance(fitted(X, added)[0].gam.link, IdentityLink)


def test_a_change_point_lies_between_the_two_values_at_the_jump(X, rng):
    fit, _ = fitted(X, X["b"] + 2 * (X["a"] > 3.3) + rng.normal(0, 0.2, COUNT))
    numbers = fit.gam.features.numbers
    pairs = [own.tolist() for own in np.split(numbers.values, numbers.starts[1:]) if len(own) == 2]
    assert [X["a"][X["a"] <= 3.3].max(), X["a"][X["a"] > 3.3].min()] in pairs


def test_a_ratio_is_found_and_noise_gives_no_pair(X, rng):
    noise = rng.normal(0, 0.2, COUNT)
    assert {"a / b", "b / a"} & set(fitted(X, np.sin(6 * X["a"] / X["b"]) + noise)[0].gam.pairs)
    assert not [name for name in fitted(X, X["a"] + noise)[0].gam.pairs if "×" not in name]


@pytest.fixture
def survey(rng):
    """Ratings from 0 to 5, and a rule on four of them."""
    X = pd.DataFrame(rng.integers(0, 6, (12_000, 10)), columns=[*"abcdefghij"])
    X["a"], X["b"] = (np.where(X[name] < 3, "no", "yes") for name in "ab")
    rule = (X["a"] == "yes") & (X["b"] == "no") & X["c"].isin([0, 4, 5]) & (X["d"] % 2 == 0)
    return X, 3.0 * rule


def test_a_rule_on_four_columns_becomes_a_cross_of_them(survey, rng):
    X, truth = survey
    fit, estimates = fitted(X[:9000], truth[:9000] + rng.normal(0, 0.5, 9000))
    assert np.std(estimates(X[9000:]) - truth[9000:]) < 0.1
    assert [*"abcd"] in [sorted(name.split(" × ")) for name in fit.gam.pairs]
    assert sum(importance(fit, name) for name in "abcd") > 0.85


def test_crosses_of_crosses_are_read_as_the_reference_reads_them(survey, rng):
    X, truth = survey
    fit, _ = fitted(X[:3000], truth[:3000] + rng.normal(0, 0.5, 3000))
    features, rows = fit.gam.features, fit.training.rows + (rng.random((3000, 10)) < 0.02)
    assert max(map(len, features.members)) > 2
    theirs = np.hstack(naive_auto.features(encode(features), rows))
    ours = np.minimum(features.read(Encoded(rows)).positions, features.sizes)
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_only_a_slope_that_holds_to_the_edge_is_extrapolated(X, rng):
    _, estimates = fitted(X, 2 * X["a"] + 2 * X["b"].clip(2, 4) + rng.normal(0, 0.2, COUNT))
    beyond = estimates(pd.DataFrame({"a": [5, 7, 3, 3], "b": [3, 3, 5, 7], "c": 3}, dtype=float))
    assert beyond[1] - beyond[0] == pytest.approx(4, abs=0.5)
    assert beyond[3] - beyond[2] == pytest.approx(0, abs=0.2)


def test_a_folds_model_and_encodings_have_not_seen_that_fold(X, rng):
    X["shop"] = rng.choice([f"s{number}" for number in range(200)], COUNT)
    effects = pd.Series(rng.normal(size=200), np.unique(X["shop"]))
    fit, _ = fitted(X, effects[X["shop"]].to_numpy() + rng.normal(size=COUNT))
    training, gam = fit.training, fit.gam
    inside, y = training.folds == 0, training.standard_targets
    unseen, seen = (np.std((gam.models[k].predict(fit.rows)[:, 0] - y)[inside]) for k in (0, 1))
    assert unseen > 1.1 * seen

    shops = fit.rows.positions[:, len(gam.features.numbers)].astype(int)
    others = pd.Series((y - y[~inside].mean())[~inside]).groupby(shops[~inside])
    shrunk = others.sum() / (others.size() + ENCODING_PRIOR_ROWS)
    np.testing.assert_allclose(Inputs.fit(fit).encodings[0][shrunk.index, 0], shrunk, atol=1e-12)


@pytest.mark.parametrize("helps", [True, False])
def test_text_is_kept_only_if_it_helps(X, rng, helps):
    words = rng.choice([f"word{letter}" for letter in "abcdefghijklmnopqrst"], (COUNT, 5))
    X["note"] = list(map(" ".join, words))
    fit, _ = fitted(X, X["a"] + helps * (words == "worda").any(axis=1) + rng.normal(0, 0.3, COUNT))
    assert len(fit.gam.features.texts) == helps
    assert (importance(fit, "note") > 0.1) == helps
