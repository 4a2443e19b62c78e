"""Predictions equal the plain reference, whatever the row order, batches and threads."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neighbors

import nearkin
from nearkin import KNeighborsClassifier, KNeighborsRegressor, RadiusNeighborsClassifier
from nearkin.vote.tally import WEIGHTS

import naive

METRICS = {
    "chebyshev": {},
    "cosine": {},
    "euclidean": {},
    "gower": {"columns": ["absolute", "mismatch", "squared", "absolute"]},
    "hamming": {},
    "jaccard": {},
    "manhattan": {"w": [1, 2, 0, 0.5]},
    "minkowski": {"p": 3},
    "nan_euclidean": {},
}
seeds = st.integers(0, 2**32 - 1)
metrics = st.sampled_from(sorted(METRICS))


def coarse_table(rng, count, metric):
    """Few distinct values, so that ties and duplicates are the rule."""
    rows = rng.integers(0, rng.choice([2, 4, 30]), (count, 4)) * 0.1
    if metric in ("gower", "nan_euclidean"):
        rows[rng.random(rows.shape) < 0.2] = np.nan
    return rows


def settings_for(metric):
    return {"metric": metric, "metric_params": METRICS[metric], "p": None}


@given(seeds, metrics, st.integers(1, 9), st.sampled_from(WEIGHTS[:3]), st.booleans())
def test_votes_equal_the_reference(seed, metric, k, weights, leaving_out):
    rng = np.random.default_rng(seed)
    table = coarse_table(rng, rng.choice([60, 700]), metric)
    queries, X = table[:20], table[20:]
    y, sample_weight = rng.integers(0, 3, len(X)), rng.choice([0, 0.5, 1, 3], len(X))
    kept = np.flatnonzero(sample_weight)
    matrix = naive.distances(X if leaving_out else queries, X[kept], metric, **METRICS[metric])
    if leaving_out:
        matrix[kept, np.arange(len(kept))] = np.inf
    shares = naive.shares(matrix, k, weights, sample_weight[kept])
    shares[~shares.any(axis=1)] = sample_weight[kept] / sample_weight.sum()

    settings = {"weights": weights, **settings_for(metric)}
    classifier = KNeighborsClassifier(k, **settings).fit(X, y, sample_weight)
    regressor = KNeighborsRegressor(k, **settings).fit(X, y, sample_weight)
    asked = None if leaving_out else queries
    probabilities = classifier.predict_proba(asked)
    assert_allclose(probabilities, shares @ np.eye(3)[y[kept]], atol=1e-10)
    assert_array_equal(classifier.predict(asked), probabilities.argmax(axis=1))
    assert_allclose(regressor.predict(asked), shares @ y[kept], atol=1e-10)


@given(seeds, metrics, st.integers(1, 12), st.sampled_from(WEIGHTS), st.booleans())
def test_row_order_batches_and_threads_change_nothing(seed, metric, k, weights, by_radius):
    rng = np.random.default_rng(seed)
    table = coarse_table(rng, rng.choice([400, 3000]), metric)
    queries, X = table[:300], table[300:]
    y, order = rng.integers(0, 4, len(X)), rng.permutation(len(X))

    def model(n_jobs):
        settings = {"weights": weights, "n_jobs": n_jobs, **settings_for(metric)}
        if by_radius:
            return RadiusNeighborsClassifier(k / 47, outlier_label=0, **settings)
        return KNeighborsClassifier(k, **settings)

    plain, shuffled = model(1).fit(X, y), model(3).fit(X[order], y[order])
    assert_array_equal(plain.predict(queries), shuffled.predict(queries))
    in_batches = [shuffled.predict_proba(part) for part in np.split(queries, [1, 2, 19])]
    assert_allclose(plain.predict_proba(queries), np.concatenate(in_batches), atol=1e-12)


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: 1 / (1 + d)])
@pytest.mark.parametrize("family", ["KNeighbors", "RadiusNeighbors"])
@pytest.mark.parametrize("outputs", [(), (3,)])
def test_without_ties_the_answers_are_scikit_learns(family, weights, outputs):
    rng = np.random.default_rng(0)
    X, queries, y = (
        rng.random((300, 3)),
        rng.random((40, 3)),
        rng.integers(0, 3, (300, *outputs)) * 1.0,
    )
    for task, methods in {
        "Classifier": ["predict", "predict_proba"],
        "Regressor": ["predict"],
    }.items():
        ours, theirs = (
            getattr(library, family + task)(weights=weights).fit(X, y)
            for library in (nearkin, neighbors)
        )
        for method in methods:
            for asked in (queries, None):
                assert_allclose(getattr(ours, method)(asked), getattr(theirs, method)(asked))
