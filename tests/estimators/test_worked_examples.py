"""Published worked examples, with the answers that sharing ties gives."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from nearkin import KNeighborsClassifier, KNeighborsRegressor, KNNImputer, pairwise_distances

# One column, queried at 0, so that each value is its row's distance.
ROWS = np.array([[10], [30], [5], [10], [22], [45], [18], [7], [10], [0]])
LABELS = [0, 0, 1, 0, 0, 1, 1, 0, 0, 1]
VALUES = np.array([100.5, 120, 90.2, 110.1, 130.8, 80.3, 95.7, 105.4, 115.6, 98.9])


@pytest.mark.parametrize(("weights", "label"), [("uniform", 0), ("distance", 1)])
def test_vote(weights, label):
    assert KNeighborsClassifier(5, weights=weights).fit(ROWS, LABELS).predict([[0]]) == [label]


def test_average_by_distance_is_the_row_at_distance_zero():
    model = KNeighborsRegressor(5, weights="distance").fit(ROWS, VALUES)
    assert_allclose(model.predict([[0]]), [98.9], rtol=1e-15)


def test_uniform_average_shares_two_places_among_three_rows():
    model = KNeighborsRegressor(5).fit(ROWS, VALUES)
    assert_allclose(model.predict([[0]]), [102.39333333333333], rtol=1e-14)
    listed = model.kneighbors([[0]], return_distance=False)[0]
    assert listed.tolist() == [9, 2, 7, 0, 3]
    assert VALUES[listed].mean() == pytest.approx(101.02)


def test_the_nearer_row_changes_between_manhattan_and_euclidean():
    rows, query = [[100, 50], [105, 61]], [[90, 60]]
    assert_allclose(pairwise_distances(query, rows, "manhattan"), [[20, 16]])
    assert_allclose(pairwise_distances(query, rows, "euclidean"), [[14.142, 15.033]], atol=5e-4)


@pytest.mark.parametrize("container", [list, np.array, pd.DataFrame])
def test_hamming_count_on_letters(container):
    rows = container([list("xsntp"), list("xsyta"), list("bswtl")])
    assert pairwise_distances(rows, metric="hamming", normalize=False)[0].tolist() == [0, 2, 3]
    assert_allclose(pairwise_distances(rows, metric="hamming")[0], [0, 0.4, 0.6])


def test_imputation_shares_the_third_place_between_two_donors():
    rows = [
        (5, 8, 249), (248, 3, 4), (np.nan, 0, 1), (5, 251, 7), (254, np.nan, 0), (5, 2, 247),
        (0, 248, 0), (251, 7, 9), (248, 9, 2), (247, 4, 0), (1, 248, 2), (247, 3, 0),
    ]  # fmt: skip
    filled = KNNImputer(n_neighbors=3).fit_transform(rows)
    assert_allclose([filled[2, 0], filled[4, 1]], [249 + 1 / 3, 4 + 1 / 6], rtol=1e-14)
