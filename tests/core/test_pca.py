"""Principal axes, against NumPy's singular value decomposition."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from threadpoolctl import threadpool_limits

from nearkin.core.pca import principal_axes

either_form = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])


@either_form
@pytest.mark.parametrize("shape", [(300, 6), (300, 40), (20, 90)])
def test_the_axes_and_variances_are_those_of_the_svd(form, shape):
    rng = np.random.default_rng(0)
    rotation = np.linalg.qr(rng.normal(size=(shape[1], shape[1])))[0]
    points = 5 + rng.normal(size=shape) * 0.6 ** np.arange(shape[1]) @ rotation
    axes, variances = principal_axes(form(points), 3)
    _, sizes, expected = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    assert_allclose(np.abs(axes @ expected[:3].T), np.eye(3), atol=1e-3)
    assert_allclose(variances, sizes[:3] ** 2 / len(points), rtol=1e-3)


@either_form
@pytest.mark.parametrize("rank", [0, 1, 2])
def test_there_are_no_more_axes_than_directions_that_vary(form, rank):
    rng = np.random.default_rng(0)
    points = 0.3 + rng.normal(size=(50, rank)) @ rng.normal(size=(rank, 9))
    axes, variances = principal_axes(form(points), 4)
    assert axes.shape == (rank, 9)
    assert variances.sum() == pytest.approx(points.var(axis=0).sum())


def test_the_number_of_threads_changes_no_bit():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(1500, 200))
    with threadpool_limits(1):
        alone = principal_axes(points, 40)[0]
    with threadpool_limits(4):
        assert_array_equal(principal_axes(points, 40)[0], alone)
