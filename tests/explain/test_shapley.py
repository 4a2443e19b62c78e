"""Permutation sampling against the Shapley values from every order, on known functions."""

from itertools import permutations

import numpy as np
import pytest

from nearkin.explain.reasons import MOST_PERMUTATIONS, PermutationSampler
from nearkin.table.encoded import Encoded


def every_order(function, start, end, columns):
    count = columns.max() + 1
    totals, orders = np.zeros(count), list(permutations(range(count)))
    for order in orders:
        row = start
        for column in order:
            row, before = np.where(columns == column, end, row), row
            totals[column] += np.diff(function(np.array([before, row]))).item()
    return totals / len(orders)


def sampled(function, start, end, sampler, count):
    asked = []

    def estimate(rows, _):
        asked.append(rows.matrix)
        return function(rows.matrix)[:, None]

    starts, ends = (Encoded(np.tile(row, (count, 1))) for row in (start, end))
    return sampler.contributions(estimate, starts, ends, np.arange(count))[1][..., 0], asked[0]


@pytest.mark.parametrize("seed", range(5))
def test_an_order_and_its_reverse_are_exact_for_pairwise_interactions(seed):
    rng = np.random.default_rng(seed)
    columns, pairs = rng.permutation([0, 1, 1, 2, 3, 3, 3]), rng.normal(size=(7, 7))
    start, end = rng.integers(0, 3, (2, 7)).astype(float)

    def function(rows):
        return np.sin(rows).sum(axis=1) + ((rows @ pairs) * rows).sum(axis=1)

    contributions, _ = sampled(function, start, end, PermutationSampler(columns, np.ones(4)), 2)
    expected = every_order(function, start, end, columns)
    np.testing.assert_allclose(contributions.mean(axis=0), expected, atol=1e-12)


def test_many_orders_come_close_for_any_function():
    def function(rows):
        return rows.prod(axis=1) + rows.max(axis=1)

    start, end, columns = np.zeros(5), np.arange(1.0, 6) / 3, np.arange(5)
    contributions, _ = sampled(
        function, start, end, PermutationSampler(columns, np.ones(5)), MOST_PERMUTATIONS
    )
    np.testing.assert_allclose(contributions.sum(axis=1), function(end[None])[0])
    expected = every_order(function, start, end, columns)
    np.testing.assert_allclose(contributions.mean(axis=0), expected, atol=0.1)


def test_blocks_change_whole_and_equal_cells_cost_nothing():
    start, end = np.array([0, 0, 5, np.nan, 0]), np.array([1, 1, 5, np.nan, 1])
    sampler = PermutationSampler(np.array([0, 0, 1, 2, 3]), np.ones(4))
    contributions, rows = sampled(lambda rows: np.nansum(rows, axis=1), start, end, sampler, 4)
    assert contributions.tolist() == [[2, 0, 0, 1]] * 4
    assert (rows[:, 0] == rows[:, 1]).all()
    assert len(rows) == 4 * 3 == 4 * sampler.lengths(Encoded(start[None]), Encoded(end[None]))[0]


def test_the_lightest_columns_share_one_step_and_still_add_up():
    weights = np.array([1, 1, *[0.001] * 10, *[0] * 20])
    start, end = np.zeros(32), np.ones(32)
    contributions, rows = sampled(
        lambda rows: rows @ weights, start, end, PermutationSampler(np.arange(32), weights), 1
    )
    assert len(rows) == 4
    np.testing.assert_allclose(contributions[0], weights, atol=1e-9)
