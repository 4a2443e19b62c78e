"""The doubt that lateness adds, on misses whose rate of wandering is known."""

import numpy as np
import pytest

from nearkin.auto.training_set import TrainingSet
from nearkin.auto.uncertainty.horizon import Horizon
from nearkin.table import Coordinate

COUNT = 900
TIMES = np.arange(1.0, COUNT + 1)


def rows_of(times, targets, n_classes=0):
    coordinates = [Coordinate(0, "step", "number")]
    return TrainingSet.of(times[:, None], coordinates, targets, n_classes, np.arange(len(times)))


def slack_after_a_span(misses):
    """In the misses' own units."""
    judges = rows_of(TIMES, misses)
    horizon = Horizon.fit(
        0, np.array([0]), 0.0, judges, np.full((COUNT, 1), -judges.units[0] / judges.units[1])
    )
    return horizon.slack(np.array([[2.0 * COUNT]]), judges).item() * judges.units[1]


@pytest.mark.parametrize("stride", [0, 0.1])
def test_the_variance_is_that_of_the_walk_whatever_the_noise(stride):
    draws = np.random.default_rng(0).normal(size=(200, 2, COUNT))
    found = [slack_after_a_span(stride * steps.cumsum() + noise) for steps, noise in draws]
    assert np.mean(np.square(found)) == pytest.approx(stride**2 * COUNT, rel=0.25, abs=0.05)


def test_time_counts_from_the_last_stored_row():
    horizon, stored = Horizon(0, np.array([0]), 50.0, 0.04), rows_of(TIMES[:10], TIMES[:10])
    queries = np.array([[5], [np.nan], [110], [410], [1e308]])
    np.testing.assert_allclose(horizon.slack(queries, stored)[:, 0], [0, 0, 0.2, 0.4, 200])
    grown = stored.extended(np.array([[310.0]]), np.ones(1), np.ones(1), np.array([10]))
    np.testing.assert_allclose(horizon.slack(queries[2:4], grown), [[0], [0.2]])


def test_shares_of_classes_may_wander():
    judges = rows_of(TIMES, (TIMES > 450).astype(np.int64), 2)
    assert Horizon.fit(0, np.array([0]), 0.0, judges, np.full((COUNT, 2), 0.5)).rate == 0


@pytest.mark.parametrize("times", [np.ones(COUNT), 1.0 + (TIMES > 450), TIMES * 1e305])
def test_few_or_huge_times_give_a_finite_rate(times):
    judges = rows_of(times, np.random.default_rng(0).normal(size=COUNT))
    horizon = Horizon.fit(0, np.array([0]), -times[-1], judges, np.zeros((COUNT, 1)))
    assert 0 <= horizon.rate < 0.1
