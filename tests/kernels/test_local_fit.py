"""The vote, its correction and their gradients, against plain NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from nearkin.auto.metric.nca import kernel_signals
from nearkin.kernels.learning import local_fit, local_gradient, warp
from nearkin.kernels.learning.float_lanes import LANES, padded
from nearkin.kernels.learning.local_fit import Scratch, Shortlists

from naive_auto import vote_and_fit

CLOSE = 11


class Case:
    def __init__(self, seed, n_queries, n_members, n_axes, tied=False):
        rng = np.random.default_rng(seed)
        self.n_queries, self.n_axes, width = n_queries, n_axes, padded(n_axes)
        self.is_code = np.arange(n_axes) >= n_axes - n_axes // 3
        shape = n_queries + 40, n_members, n_axes
        self.points = np.zeros((*shape[:2], width), np.float32)
        self.points[..., :n_axes] = np.where(
            self.is_code, rng.integers(3, size=shape), rng.normal(size=shape)
        )
        if tied:
            self.points[n_queries:] = self.points[n_queries + rng.integers(9, size=40)]
        self.weights = np.zeros((n_members, 4, width), np.float32)
        self.weights[:, :3, :n_axes] = rng.uniform(0.3, 1.5, (n_members, 3, n_axes)) / n_axes
        self.weights[:, 2, :n_axes] *= ~self.is_code
        self.weights[:, 3, :n_axes] = np.where(self.is_code, 1, 1e20)
        self.settings = rng.uniform(0.1, 1, (n_members, 2)).astype(np.float32)
        self.signals = rng.normal(size=(shape[0], 3)) * (rng.random((shape[0], 3)) < 0.8)
        lists = [n_queries + rng.permutation(40)[: rng.integers(1, 41)] for _ in range(n_queries)]
        rows = np.concatenate(lists).astype(np.uint32)
        masses = rng.uniform(0.2, 2, len(rows) + LANES).astype(np.float32)
        self.lists = Shortlists(np.cumsum([0, *map(len, lists)]), rows, rows, masses)
        self.scratch = Scratch.of(-(-n_queries * n_members // LANES), 40, CLOSE, width, 3)
        self.packed = kernel_signals(sparse.csr_array(self.signals))

    def smoothed(self):
        shape = self.n_queries, len(self.weights)
        sums, variances = np.zeros((*shape, 2, LANES), np.float32), np.zeros(shape, np.float32)
        local_fit.smooth(
            self.points, self.points[: self.n_queries], self.lists, self.packed, self.weights,
            self.settings, self.n_axes, self.scratch, sums, variances, np.empty(0),
        )  # fmt: skip
        return sums[..., :3], variances

    def expected(self, query, member, points=None, weights=None, settings=None):
        points = np.float64(self.points[:, member] if points is None else points)[:, : self.n_axes]
        weights = np.float64(self.weights[member] if weights is None else weights)
        settings = np.float64(self.settings[member] if settings is None else settings)
        own = slice(*self.lists.starts[query : query + 2])
        rows, masses = self.lists.rows[own], np.float64(self.lists.masses[own])
        given = weights[:, : self.n_axes], settings, self.is_code
        return vote_and_fit(points[rows], points[query], masses, self.signals[rows], *given, CLOSE)


@given(st.integers(0, 999), st.integers(1, 9), st.integers(1, 5), st.integers(1, 35), st.booleans())
def test_the_corrected_vote_is_the_plain_formula(seed, n_queries, n_members, n_axes, tied):
    case = Case(seed, n_queries, n_members, n_axes, tied)
    sums, variances = case.smoothed()
    for query, member in np.ndindex(variances.shape):
        corrected, vote, expected_variance = case.expected(query, member)
        np.testing.assert_allclose(sums[query, member], [corrected, vote], atol=2e-4)
        assert variances[query, member] == pytest.approx(expected_variance, rel=1e-3, abs=1e-5)


@pytest.mark.parametrize("n_axes", [5, 19])
def test_gradients_match_finite_differences(n_axes):
    case, rng = Case(n_axes, 2 * LANES, 1, n_axes), np.random.default_rng(0)
    case.smoothed()
    on_sums = rng.normal(size=(case.n_queries, 2, 3)).astype(np.float32)
    start = case.points[:, 0], case.weights[0], case.settings[0]
    found = np.zeros_like(start[0]), np.zeros_like(start[1]), np.zeros(2)
    rooms = case.scratch.shares, case.scratch.ridge_weights, case.scratch.slots
    local_gradient.add_gradients(
        case.points, case.lists, case.packed, *start[1:], n_axes, case.scratch, on_sums,
        tuple(np.zeros_like(room[0]) for room in rooms), *found,
    )  # fmt: skip

    def loss(*parts):
        answers = [case.expected(query, 0, *parts)[:2] for query in range(case.n_queries)]
        return (np.array(answers) * on_sums).sum()

    numbers = np.arange(start[0].shape[1]) < (~case.is_code).sum()
    moves = [(0, rng.normal(size=start[0].shape) * numbers)]
    moves += [(1, np.eye(4)[line, :, None] * rng.normal(size=len(numbers))) for line in range(3)]
    for part, move in moves + [(2, line) for line in np.eye(2)]:
        ends = []
        for step in (1e-6, -1e-6):
            moved = [np.float64(each) for each in start]
            moved[part] = moved[part] * np.exp(step * move) if part else moved[0] + step * move
            ends.append(loss(*moved))
        slope = (ends[0] - ends[1]) / 2e-6
        assert (found[part] * move).sum() == pytest.approx(slope, rel=5e-3, abs=2e-3)


@given(st.integers(0, 999), st.integers(1, 20), st.integers(0, 4))
def test_placing_rows_and_pulling_back(seed, n_numbers, n_directions):
    rng, width = np.random.default_rng(seed), padded(n_numbers + n_directions + 1)
    positions = rng.uniform(0, 4, (9, n_numbers + 2)).astype(np.float32)
    rows, features = (
        rng.permutation(9)[:6].astype(np.uint32),
        np.arange(1, n_numbers + 2, dtype=np.uint32),
    )
    heights = rng.normal(size=(n_numbers, 6)).astype(np.float32)
    directions, room = np.zeros((2, padded(n_numbers), LANES), np.float32)
    directions[:n_numbers, :n_directions] = rng.normal(size=(n_numbers, n_directions))
    hats = (1 - np.abs(positions[rows, 1:-1, None] - np.arange(6))).clip(0)
    warped, turned = (hats * heights).sum(axis=2), directions[:n_numbers, :n_directions].T
    points = np.zeros((6, 1, width), np.float32)
    warp.place(positions, rows, features, heights, directions, n_directions, 0, points, room[0])
    expected = np.hstack([warped, warped @ turned.T, positions[rows, -1:]])
    np.testing.assert_allclose(points[:, 0, : expected.shape[1]], expected, atol=1e-4)

    grad_points = rng.normal(size=(6, width)).astype(np.float32)
    on_turned = grad_points[:, n_numbers : n_numbers + n_directions]
    on_warped = grad_points[:, :n_numbers] + on_turned @ turned
    found = np.zeros_like(heights), np.zeros_like(directions)
    warp.pull_back(
        positions, rows, features, directions, n_directions, points,
        np.vstack([grad_points, grad_points]), *found, room,
    )  # fmt: skip
    np.testing.assert_allclose(found[0], (hats * on_warped[..., None]).sum(axis=0), atol=1e-4)
    np.testing.assert_allclose(
        found[1][:n_numbers, :n_directions].T, on_turned.T @ warped, atol=1e-4
    )
