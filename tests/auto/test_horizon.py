"""The error that lateness adds for a new subject, on targets whose rate of wandering is known."""

import numpy as np
import pytest

from nearkin.auto.layout import Layout
from nearkin.auto.training_set import TrainingSet
from nearkin.auto.uncertainty import Horizon
from nearkin.table import Coordinate
from nearkin.table.encoded import Encoded

COUNT = 900
TIMES = np.arange(1.0, COUNT + 1)


def rows_of(times, targets, classes=None):
    rows, coordinates = Encoded(times[:, None]), [Coordinate(0, "step", "number")]
    layout = Layout.of(coordinates, rows.matrix, ["step"], [])
    return TrainingSet.of(rows, coordinates, targets, classes, np.arange(len(times)), layout=layout)


def error_after_a_span(targets):
    """In the targets' own units."""
    stored = rows_of(TIMES, targets)
    horizon = Horizon.fit(stored, np.array([0]))
    return horizon.added_errors(np.array([[2.0 * COUNT]]), stored).item() * stored.task.unit


@pytest.mark.parametrize("stride", [0, 0.1])
def test_the_variance_is_that_of_the_walk_whatever_the_noise(stride):
    draws = np.random.default_rng(0).normal(size=(200, 2, COUNT))
    found = [error_after_a_span(stride * steps.cumsum() + noise) for steps, noise in draws]
    assert np.mean(np.square(found)) == pytest.approx(stride**2 * COUNT, rel=0.25, abs=0.05)


def test_time_counts_from_the_last_stored_row():
    horizon, stored = Horizon(np.array([0]), 50.0, 0.04), rows_of(TIMES[:10], TIMES[:10])
    queries = np.array([[5], [np.nan], [110], [410], [1e308]])
    np.testing.assert_allclose(horizon.added_errors(queries, stored)[:, 0], [0, 0, 0.2, 0.4, 200])
    grown = stored.extended(Encoded(np.array([[310.0]])), np.ones(1), np.ones(1), np.array([10]))
    np.testing.assert_allclose(horizon.added_errors(queries[2:4], grown), [[0], [0.2]])


def test_shares_of_classes_may_wander():
    stored = rows_of(TIMES, (TIMES > 450).astype(np.int64), ["no", "yes"])
    assert Horizon.fit(stored, np.array([0])).rate == 0


@pytest.mark.parametrize("times", [np.ones(COUNT), 1.0 + (TIMES > 450), TIMES * 1e305])
def test_few_or_huge_times_give_a_finite_rate(times):
    stored = rows_of(times, np.random.default_rng(0).normal(size=COUNT))
    assert 0 <= Horizon.fit(stored, np.array([0])).rate < 0.1
