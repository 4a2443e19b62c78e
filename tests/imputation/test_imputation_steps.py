"""Each fast step of the learned imputer against a plain reference."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from nearkin import AutoImputer
from nearkin.imputation.gaussian import Gaussian
from nearkin.imputation.vote import KernelVote, axis_weights
from nearkin.kernels import imputation as kernels

seeded = pytest.mark.parametrize("seed", range(5))


def gaussian_rows(seed, count=30):
    random = np.random.default_rng(seed)
    width = random.integers(2, 12)
    mixing = random.normal(size=(width + 2, width))
    rows = random.normal(size=(count, width + 2)) @ mixing
    return random, mixing.T @ mixing, np.where(random.random(rows.shape) < 0.3, np.nan, rows)


@seeded
def test_gaps_get_their_conditional_means_and_covariances(seed):
    _, covariance, rows = gaussian_rows(seed)
    rows[0] = np.nan
    found, summed, expected = rows.copy(), 0 * covariance, 0 * covariance
    kernels.complete(np.linalg.inv(covariance), found, summed)
    for row, own in zip(rows, found, strict=True):
        seen = ~np.isnan(row)
        slopes = covariance[:, seen] @ np.linalg.inv(covariance[seen][:, seen])
        assert_allclose(own, slopes @ row[seen], atol=1e-8)
        expected += covariance - slopes @ covariance[seen]
    assert_allclose(summed, expected, atol=1e-7)


@seeded
def test_a_query_is_regressed_on_what_it_has(seed):
    random, covariance, queries = gaussian_rows(seed)
    slopes = random.normal(size=(3, len(covariance)))
    donors = random.normal(size=(20, len(covariance))).astype("f4")
    found = random.integers(20, size=(len(queries), 6))
    values, added = kernels.regress(np.linalg.inv(covariance), slopes, queries, donors, found)
    between = slopes @ covariance
    for at, seen in enumerate(~np.isnan(queries)):
        own = between[:, seen] @ np.linalg.inv(covariance[seen][:, seen])
        assert_allclose(values[at], own @ donors[found[at]][:, seen].T, atol=1e-4)
        lost = (slopes * between).sum() - (own * between[:, seen]).sum()
        assert added[at] == pytest.approx(lost, abs=1e-6)


@seeded
def test_differences_and_kriging_weights(seed):
    random = np.random.default_rng(seed)
    width, count = random.integers(1, 20, 2)
    queries, trust = random.random((2, 7, width), "f4")
    donors, doubts = random.random((2, 30, width), "f4")
    found = random.random((7, 30)).argsort(axis=1)[:, :count].copy()
    apart = trust[:, None] * (abs(queries[:, None] - donors[found]) + doubts[found])
    assert_allclose(kernels.differences(queries, trust, donors, doubts, found), apart, rtol=1e-5)
    settings = np.array([[0.05, 0.05], [0.2, 1]], "f4")
    weights = kernels.kriging(queries, trust, donors, doubts, found, settings)
    for (scale, noise), own in zip(settings, weights, strict=True):
        for at, (points, doubt) in enumerate(zip(donors[found], doubts[found], strict=True)):
            among = (abs(points[:, None] - points) + doubt[:, None] + doubt) @ trust[at]
            covariance = np.where(np.eye(count), 1 + noise, (1 + scale * among) ** -2.0)
            expected = np.linalg.solve(covariance, (1 + scale * apart[at].sum(axis=1)) ** -2.0)
            assert_allclose(own[at], expected, atol=1e-4)


def test_expectation_maximisation_undoes_gaps_that_depend_on_another_column():
    random = np.random.default_rng(0)
    rows = random.multivariate_normal([0, 1], [[1, 0.8], [0.8, 1]], 20_000)
    rows[rows[:, 0] > 0.5, 1] = np.nan
    model = Gaussian.fit(rows, 30, 0.1)
    assert_allclose([*model.mean, *model.covariance[1]], [0, 1, 0.8, 1], atol=0.03)


def shortlist(seed, variable):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(200, 3)), columns=[*"abc"])
    table["kind"] = pd.cut(table["a"] * table["b"], [-9, -0.3, 0.3, 9], labels=False).map(
        "k{}".format
    )
    model = AutoImputer().fit(table.mask(random.random(table.shape) < 0.2)).model_
    filler = model.filler(variable)
    donors, parameters = filler.donors, filler.tuning.parameters[0]
    queries = donors.queries(donors.rows[:40])
    search = donors.index(axis_weights(parameters))
    return donors, parameters, queries, search, donors.near(queries, search)


@seeded
@pytest.mark.parametrize("variable", [0, 3])
def test_the_gradient_is_that_of_the_loss(seed, variable):
    donors, parameters, _, _, near = shortlist(seed, variable)
    truth = donors.outcomes.take(np.arange(40, 80)).vectors()

    def loss(own):
        return (
            (KernelVote(own, near).weights.estimates(near) - truth).astype(float) ** 2
        ).sum() / 80

    steps = 0.01 * np.eye(len(parameters))
    expected = [(loss(parameters + step) - loss(parameters - step)) / 0.02 for step in steps]
    assert_allclose(KernelVote(parameters, near).gradient(truth), expected, rtol=0.02, atol=2e-5)


@seeded
def test_the_shortlist_is_the_nearest_donors(seed):
    donors, _, queries, search, near = shortlist(seed, 0)
    apart = abs(queries.points[:, None] - donors.points) * search.weights
    distances = apart[:, :, search.axes].sum(axis=2) + donors.doubts @ search.weights
    assert_allclose(
        np.take_along_axis(distances, near.found, 1), np.sort(distances)[:, :64], 1e-4, 1e-5
    )
