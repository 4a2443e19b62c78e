import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics

from nearkin.insight.evaluation import breakdown
from nearkin.validation import scores


def alone(count):
    return scores.Evidence(np.arange(count))


def test_accuracy_of_independent_rows_has_wilsons_interval():
    right = np.arange(2000) < 1700
    score = scores.accuracy(right, ~right, alone(2000))
    interval = binomtest(1700, 2000).proportion_ci(method="wilson")
    assert (score.value, score.baseline) == (0.85, 0.15)
    assert (score.low, score.high) == pytest.approx(interval, abs=1e-4)


def test_a_perfect_score_is_still_uncertain():
    right = np.ones(20, bool)
    score = scores.accuracy(right, right, alone(20))
    assert (0.8 < score.low < 0.85, score.high) == (True, 1)


def figures(score):
    return score.value, score.low, score.high, score.baseline


def test_duplicates_add_no_certainty():
    actual, noise = np.random.default_rng(0).normal(size=(2, 100))
    once = [actual, actual + noise, np.zeros(100)]
    thrice, units = np.tile(once, 3), scores.Evidence(np.tile(np.arange(100), 3))
    expected = scores.r2(*once, alone(100))
    assert figures(scores.r2(*thrice, units)) == pytest.approx(figures(expected))
    expected = scores.accuracy(once[1] > 0, once[0] > 0, alone(100))
    found = scores.accuracy(thrice[1] > 0, thrice[0] > 0, units)
    assert figures(found) == pytest.approx(figures(expected), abs=1e-3)


def test_a_weight_counts_as_that_many_duplicates():
    rng = np.random.default_rng(0)
    (actual, noise), weights = rng.normal(size=(2, 100)), rng.integers(1, 5, 100)
    once = np.array([actual, actual + noise, np.zeros(100)])
    score = scores.r2(*once, scores.Evidence(np.arange(100), weights))
    units = np.repeat(np.arange(100), weights)
    assert figures(score) == pytest.approx(
        figures(scores.r2(*once[:, units], scores.Evidence(units)))
    )
    assert score.value == pytest.approx(metrics.r2_score(*once[:2], sample_weight=weights))


@pytest.mark.parametrize(("rows", "strength"), [(100, 2), (100, 8), (500, 2)])
def test_r2_interval_holds_under_lognormal_errors(rows, strength):
    rng, variance, covered = np.random.default_rng(0), np.e * (np.e - 1), 0
    for _ in range(500):
        signal = strength * rng.normal(size=rows)
        actual = signal + rng.lognormal(size=rows) - np.exp(0.5)
        score = scores.r2(actual, signal, np.zeros(rows), alone(rows))
        covered += score.low <= strength**2 / (strength**2 + variance) <= score.high
    assert covered / 500 >= 0.9


def test_one_wild_error_does_not_blow_the_interval_up():
    signal, noise = np.random.default_rng(0).normal(size=(2, 2000))
    noise[0] = 30
    score = scores.r2(4 * signal + noise, 4 * signal, np.zeros(2000), alone(2000))
    assert 0.75 < score.low < score.value < 0.93


def test_repeating_each_periods_level_explains_nothing():
    periods = np.repeat(np.arange(4), 50)
    actual = 10.0 * periods + np.random.default_rng(0).normal(size=200)
    score = scores.r2(actual, 10.0 * periods, np.zeros(200), alone(200), periods)
    assert -0.1 < score.value <= 0
    assert not score.beats_baseline


def test_r2_interval_covers_the_truth_about_95_times_in_100():
    rng = np.random.default_rng(0)
    covered = 0
    for _ in range(400):
        signal, noise = rng.normal(size=(2, 200))
        actual = 2 * signal + noise
        score = scores.r2(actual, 2 * signal, np.zeros(200), alone(200))
        covered += score.low <= 0.8 <= score.high
    assert score.value == pytest.approx(metrics.r2_score(actual, 2 * signal))
    assert 0.92 <= covered / 400 <= 0.98


def test_a_constant_target_has_no_r2():
    assert scores.r2(np.ones(5), np.ones(5), np.ones(5), alone(5)).value is None


def test_class_results_match_scikit_learn():
    actual, predicted = np.random.default_rng(0).integers(0, 4, (2, 200))
    classes, confusion = breakdown.by_class(actual, predicted)
    precision, recall, _, rows = metrics.precision_recall_fscore_support(actual, predicted)
    found = [(result.precision, result.recall, result.rows) for result in classes]
    np.testing.assert_allclose(found, np.column_stack([precision, recall, rows]))
    matrix = metrics.confusion_matrix(actual, predicted)
    assert all(matrix[cell.actual, cell.predicted] == cell.rows for cell in confusion)
    assert sum(cell.rows for cell in confusion) == 200


def test_ranges_keep_equal_values_together():
    actual = np.array([0.0] * 7 + [1, 2, 3])
    ranges = breakdown.by_range(actual, actual * 2)
    assert [(part.low, part.high, part.rows, part.bias) for part in ranges] == [
        (0, 0, 7, 0),
        (1, 1, 1, 1),
        (2, 3, 2, 2.5),
    ]
