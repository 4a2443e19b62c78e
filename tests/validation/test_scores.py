import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics

from nearkin.insight.evaluation import breakdown
from nearkin.validation import scores


def test_accuracy_of_independent_rows_has_wilsons_interval():
    right = np.arange(2000) < 1700
    score = scores.accuracy(right, ~right, np.arange(2000))
    interval = binomtest(1700, 2000).proportion_ci(method="wilson")
    assert (score.value, score.baseline) == (0.85, 0.15)
    assert (score.low, score.high) == pytest.approx(interval, abs=1e-4)


def test_a_perfect_score_is_still_uncertain():
    right = np.ones(20, bool)
    score = scores.accuracy(right, right, np.arange(20))
    assert (0.8 < score.low < 0.85, score.high, score.beats_baseline) == (True, 1, False)


def test_copies_add_no_certainty():
    rng = np.random.default_rng(0)
    actual, noise = rng.normal(size=(2, 100))
    columns = [actual, actual + noise, np.zeros(100), np.arange(100)]
    tripled = [np.tile(column, 3) for column in columns]
    assert vars(scores.r2(*tripled)) == pytest.approx(vars(scores.r2(*columns)))
    once, thrice = (scores.accuracy(c[1] > 0, c[0] > 0, c[3]) for c in (columns, tripled))
    assert (thrice.low, thrice.high) == pytest.approx((once.low, once.high), abs=1e-3)


def test_r2_interval_covers_the_truth_about_95_times_in_100():
    rng = np.random.default_rng(0)
    covered = 0
    for _ in range(400):
        signal, noise = rng.normal(size=(2, 200))
        actual = 2 * signal + noise
        score = scores.r2(actual, 2 * signal, np.zeros(200), np.arange(200))
        covered += score.low <= 0.8 <= score.high
    assert score.value == pytest.approx(metrics.r2_score(actual, 2 * signal))
    assert 0.92 <= covered / 400 <= 0.98


def test_a_constant_target_has_no_r2():
    assert scores.r2(np.ones(5), np.ones(5), np.ones(5), np.arange(5)).value is None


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
