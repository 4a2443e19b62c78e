"""The kernels against the same sums written out in NumPy, and gradients against differences."""

from dataclasses import replace

import numpy as np
import pytest

from nearkin.auto.metric.learning import _VOTE_WEIGHT, gradients
from nearkin.auto.metric.space import Space
from nearkin.kernels.learning.cholesky import solve_normal_equations

ROWS, NUMBERS, KNOTS = 60, 3, 6


def random_space(seed, n_voters=20, n_close=9):
    rng = np.random.default_rng(seed)
    numbers, codes = rng.uniform(0, KNOTS - 1, (ROWS, NUMBERS)), rng.integers(3, size=(ROWS, 2))
    heights = rng.uniform(0.2, 1, (NUMBERS, KNOTS + 1)).cumsum(axis=1).astype(np.float32)
    axes, weights = np.array([0, 2, 3, 4, 5, 6]), rng.uniform(0.2, 1, (3, 6)).astype(np.float32)
    weights[2, 2:4] = 0
    directions = rng.normal(0, 0.5, (2, NUMBERS)).astype(np.float32)
    space = Space(np.arange(5), heights, directions, axes, weights, 0.4, n_voters, n_close)
    return space, np.hstack([numbers, codes]).astype(np.float32), rng


def plain_points(space, positions):
    pairs = zip(positions.T, space.heights, strict=False)
    warped = np.column_stack([np.interp(x, np.arange(KNOTS + 1), line) for x, line in pairs])
    return np.hstack([warped, positions[:, NUMBERS:], warped @ space.directions.T])[:, space.axes]


def plain_weights(space, query, voters, values):
    """Each voter's share, its coefficient in the corrected vote, and the query's doubt."""

    def distances(A, B, weights):
        return np.minimum(np.abs(A[:, None] - B), space.caps) @ weights

    shares = np.exp(-distances(query[None], voters, space.weights[0])[0])
    shares /= shares.sum()
    close = np.vstack([voters[: space.n_close], query])
    levers = (close - shares @ voters) * space.weights[2]
    kernel = np.exp(-distances(close, close, space.weights[1])) + levers @ levers.T
    system = kernel[:-1, :-1] + space.ridge * np.eye(space.n_close)
    reliance = np.linalg.solve(system, kernel[-1, :-1])
    coefficients = shares * (1 - reliance.sum())
    coefficients[: space.n_close] += reliance
    misses = (values - shares @ values)[: space.n_close]
    variance = kernel[-1, -1] + space.ridge - reliance @ kernel[-1, :-1]
    return (
        shares,
        coefficients,
        np.sqrt(variance * np.mean(misses * np.linalg.solve(system, misses))),
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("n_voters", "n_close"), [(20, 9), (8, 8), (45, 33), (3, 1)])
def test_shares_and_correction_match_numpy(seed, n_voters, n_close):
    space, positions, rng = random_space(seed, n_voters, n_close)
    values = rng.normal(size=ROWS)
    points, expected = space.points(positions), plain_points(space, positions)
    np.testing.assert_allclose(points, expected, atol=1e-5)
    (found,) = space.index(points[10:], 1).neighborhoods(points[:10], n_voters)
    *answer, doubts = space.weigh(
        points[10:], points[:10], found, np.ones(len(found.ids)), values[found.ids], 1
    )
    for query, rows in enumerate(found.ids.reshape(10, n_voters)):
        ours = [part.reshape(10, n_voters)[query] for part in answer]
        *theirs, doubt = plain_weights(space, expected[query], expected[10:][rows], values[rows])
        np.testing.assert_allclose(ours, theirs, atol=5e-4)
        assert doubts[query] == pytest.approx(doubt, rel=1e-3)


@pytest.mark.parametrize("n_classes", [0, 3])
def test_gradients_match_differences(n_classes):
    space, positions, rng = random_space(n_classes)
    outputs = rng.integers(n_classes or 1, size=ROWS)
    values = np.ones(ROWS) if n_classes else rng.normal(size=ROWS)
    marks = np.eye(n_classes or 1)[outputs] * values[:, None]
    queries = np.arange(12)
    voters = np.array([12 + rng.permutation(ROWS - 12)[: space.n_voters] for _ in queries])

    def loss(**changes):
        changed, total = replace(space, **changes), 0
        points = plain_points(changed, positions)
        for query, rows in zip(queries, voters, strict=True):
            weights = plain_weights(changed, points[query], points[rows], values[rows])[:2]
            vote, corrected = np.array(weights) @ marks[rows]
            held = corrected.clip(0, 1) if n_classes else corrected
            # Past its bounds a probability keeps the slope that it had at them.
            total += np.sum((held - marks[query]) * (corrected - (held + marks[query]) / 2))
            total += _VOTE_WEIGHT * np.square(vote - marks[query]).sum() / 2
        return total

    found, step = gradients(space, positions, queries, voters, (outputs, values), n_classes), 1e-6
    for name in "heights", "directions", "weights", "ridge":
        start = np.array(getattr(space, name), float)
        for _ in range(3):
            move = rng.normal(size=start.shape)
            change = step * move * (start if name in ("weights", "ridge") else 1)
            slope = (loss(**{name: start + change}) - loss(**{name: start - change})) / (2 * step)
            assert np.sum(getattr(found, name) * move) == pytest.approx(slope, rel=5e-3, abs=2e-3)


def test_rows_tied_at_the_cut_all_stay_out_of_the_correction():
    space = Space(
        np.arange(1), np.arange(8, dtype=np.float32)[None], np.zeros((0, 1), np.float32),
        np.arange(1), np.ones((3, 1), np.float32), 0.5, n_voters=3, n_close=2,
    )  # fmt: skip
    points = np.array([[3], [2], [4]], np.float32)
    (found,) = space.index(points, 1).neighborhoods(points[:1], 3)
    _, coefficients, _ = space.weigh(points, points[:1], found, np.ones(3), np.zeros(0), 1)
    assert coefficients[1] == coefficients[2]


def test_normal_equations_match_numpy():
    rng = np.random.default_rng(0)
    places = np.sort([rng.permutation(12)[:4] for _ in range(50)], axis=1).astype(np.uint32)
    amounts, weights, vector = rng.normal(size=(50, 4)), rng.random(50), rng.normal(size=12)
    design = np.zeros((50, 12))
    np.put_along_axis(design, places.astype(int), amounts, axis=1)
    inverse = np.linalg.inv(design.T * weights @ design + np.eye(12))
    solution, halves = vector.copy(), np.eye(12)
    solve_normal_equations(places, amounts, weights, np.eye(12), solution, halves)
    np.testing.assert_allclose(solution, inverse @ vector)
    np.testing.assert_allclose(halves @ halves.T, inverse, atol=1e-12)
