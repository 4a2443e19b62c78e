"""The walks against Shapley values from every order, on functions that are known."""

from itertools import permutations

import numpy as np
import pytest

from nearkin.explain.reasons import MOST_WALKS, Walks


def every_order(function, start, end, columns):
    count = columns.max() + 1
    totals, orders = np.zeros(count), list(permutations(range(count)))
    for order in orders:
        row = start
        for column in order:
            row, before = np.where(columns == column, end, row), row
            totals[column] += np.diff(function(np.array([before, row]))).item()
    return totals / len(orders)


def walked(function, start, end, walks, count):
    asked = []

    def estimate(rows, _):
        asked.append(rows)
        return function(rows)[:, None]

    starts, ends = (np.tile(row, (count, 1)) for row in (start, end))
    return walks.credits(estimate, starts, ends, np.arange(count))[1][..., 0], asked[0]


@pytest.mark.parametrize("seed", range(5))
def test_an_order_and_its_reverse_are_exact_for_pairwise_interactions(seed):
    rng = np.random.default_rng(seed)
    columns, pairs = rng.permutation([0, 1, 1, 2, 3, 3, 3]), rng.normal(size=(7, 7))
    start, end = rng.integers(0, 3, (2, 7)).astype(float)

    def function(rows):
        return np.sin(rows).sum(axis=1) + ((rows @ pairs) * rows).sum(axis=1)

    credits, _ = walked(function, start, end, Walks(columns, np.ones(4)), 2)
    expected = every_order(function, start, end, columns)
    np.testing.assert_allclose(credits.mean(axis=0), expected, atol=1e-12)


def test_many_orders_come_close_for_any_function():
    def function(rows):
        return rows.prod(axis=1) + rows.max(axis=1)

    start, end, columns = np.zeros(5), np.arange(1.0, 6) / 3, np.arange(5)
    credits, _ = walked(function, start, end, Walks(columns, np.ones(5)), MOST_WALKS)
    np.testing.assert_allclose(credits.sum(axis=1), function(end[None])[0])
    expected = every_order(function, start, end, columns)
    np.testing.assert_allclose(credits.mean(axis=0), expected, atol=0.1)


def test_blocks_change_whole_and_equal_cells_cost_nothing():
    start, end = np.array([0, 0, 5, np.nan, 0]), np.array([1, 1, 5, np.nan, 1])
    walks = Walks(np.array([0, 0, 1, 2, 3]), np.ones(4))
    credits, rows = walked(lambda rows: np.nansum(rows, axis=1), start, end, walks, 4)
    assert credits.tolist() == [[2, 0, 0, 1]] * 4
    assert (rows[:, 0] == rows[:, 1]).all()
    assert len(rows) == 4 * 3 == 4 * walks.lengths(start[None], end[None])[0]


def test_the_lightest_columns_share_one_step_and_still_add_up():
    weights = np.array([1, 1, *[0.001] * 10, *[0] * 20])
    start, end = np.zeros(32), np.ones(32)
    credits, rows = walked(
        lambda rows: rows @ weights, start, end, Walks(np.arange(32), weights), 1
    )
    assert len(rows) == 4
    np.testing.assert_allclose(credits[0], weights, atol=1e-9)
