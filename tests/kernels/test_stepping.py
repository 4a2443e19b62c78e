"""The kernels that move a member's parameters, against plain NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearkin.kernels.learning import stepping

seeds = st.integers(0, 9999)


@given(seeds, st.integers(1, 4), st.integers(2, 7))
def test_warps_and_their_gradient(seed, numbers, knots):
    rng = np.random.default_rng(seed)
    values, move = rng.normal(0, 0.5, (2, 12))
    places = rng.integers(12, size=numbers), rng.integers(12, size=(numbers, knots))
    by_rank, tilts = rng.uniform(0.1, 1, (2, numbers, knots))
    by_rank[0, -1] = 0
    masses = rng.dirichlet(np.ones(knots + 1), numbers)

    def reference(values):
        stretch = values[places[0], None] * tilts + values[places[1]]
        heights = np.insert(by_rank * np.exp(stretch), 0, 0, axis=1).cumsum(axis=1)
        heights -= (heights * masses).sum(axis=1, keepdims=True)
        return heights / np.sqrt((heights**2 * masses).sum(axis=1, keepdims=True))

    rises, heights = np.empty((numbers, knots)), np.empty(masses.shape, np.float32)
    stepping.warps(values, *places, by_rank, tilts, masses, rises, heights)
    np.testing.assert_allclose(heights, reference(values), atol=1e-4)

    grad_heights, gradient = rng.normal(size=masses.shape).astype(np.float32), np.zeros(12)
    grad_heights -= grad_heights.mean(axis=1, keepdims=True)
    stepping.through_warps(grad_heights, *places, tilts, masses, rises, heights, gradient)
    change = reference(values + 1e-6 * move) - reference(values - 1e-6 * move)
    assert gradient @ move == pytest.approx(
        (grad_heights * change).sum() / 2e-6, rel=1e-3, abs=1e-3
    )


@given(seeds)
def test_adam_scales_each_line_as_a_whole(seed):
    rng, sizes = np.random.default_rng(seed), np.array([1, 4, 0, 3])
    lines = np.repeat(np.arange(4), sizes)
    gradient, starts, means, values = rng.normal(size=(4, 8))
    precisions, paces, squares = rng.uniform(0.1, 2, (3, 4))
    slopes = gradient + (values - starts) * precisions[lines]
    mean = 0.7 * means + 0.3 * slopes
    square = 0.9 * squares + 0.1 * np.bincount(lines, slopes**2) / sizes.clip(1)
    expected = values - 0.2 * (paces / np.sqrt(square))[lines] * mean
    stepping.adam(
        gradient, sizes.cumsum(), starts, precisions, paces, 0.2, 0.7, 0.9, means, squares, values
    )
    np.testing.assert_allclose([values, means], [expected, mean])
