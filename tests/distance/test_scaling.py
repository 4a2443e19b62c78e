from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from nearkin.distance import TAILS, Scaling, inlier_range

from naive import winsorised_scale


def test_a_heavy_tail_is_not_outlying():
    rng = np.random.default_rng(0)
    for values in rng.lognormal(0, 1.5, 2000), np.append(np.zeros(990), rng.exponential(size=10)):
        assert inlier_range(values, TAILS) == (values.min(), values.max())
    assert inlier_range(np.array([0.0] * 99 + [1e9]), TAILS) == (0, 1e9)
    assert inlier_range(np.array([-1.797e308, *range(50), 1.797e308]), TAILS) == (0, 49)


def test_a_code_for_no_data_hardly_moves_the_scale():
    values = np.random.default_rng(0).normal(50, 10, size=(1000, 1))
    centre, spread = winsorised_scale(values[:, 0])
    values[:20] = 999_999
    scaling = Scaling.fit(values, TAILS)
    assert_allclose([scaling.centres[0], scaling.spreads[0]], [centre, spread], rtol=0.15)


@pytest.mark.parametrize("size", [1e-300, 1.7e308])
def test_z_scores_do_not_depend_on_the_units(size):
    values = np.random.default_rng(0).uniform(-1, 1, size=(200, 1)) ** 2 * 2 - 1
    centre, spread = winsorised_scale(values[:, 0])
    scores = Scaling.fit(values * size, TAILS).z_scores(values * size)
    assert_allclose(scores, (values - centre) / spread, atol=1e-12)


def test_constant_and_empty_columns_keep_their_units():
    scaling = Scaling.fit(np.array([[3.0, np.nan]] * 5), TAILS)
    assert_allclose(
        scaling.z_scores(np.array([[5.0, 4.0], [np.nan, 1e9]])), [[2, 4], [np.nan, 1e6]]
    )


def test_a_sparse_column_is_winsorised_unless_that_is_turned_off():
    values = np.append(np.zeros(980), np.geomspace(1, 1000, 20))[:, None]
    trimmed = Scaling.fit(values, TAILS).spreads
    whole = Scaling.fit(values, replace(TAILS, trims_sparse=False)).spreads
    assert_allclose([*trimmed, *whole], [winsorised_scale(values[:, 0])[1], values.std()])
