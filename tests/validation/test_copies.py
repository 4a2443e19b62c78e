import numpy as np
import pytest

from nearkin.auto import fold_numbers, leave_out_groups


def count(labels):
    return len(np.unique(labels))


def coarse(rng, n_rows, levels=(2, 3, 4)):
    return rng.integers(levels, size=(n_rows, len(levels))).astype(float)


def test_copies_share_a_label_whatever_their_gaps_zeros_and_targets():
    rows = np.random.default_rng(0).normal(size=(30, 2))
    rows[:4] = [[np.nan, 0.0], [-np.nan, -0.0], [1, 2], [1, 2]]
    labels = leave_out_groups(rows, np.arange(30) % 2)
    assert (labels[0], labels[2], count(labels)) == (labels[1], labels[3], 28)


def test_a_copy_joins_two_groups():
    rows = np.random.default_rng(0).normal(size=(30, 2))
    rows[0] = rows[29]
    labels = leave_out_groups(rows, np.zeros(30), np.arange(30) // 3)
    assert count(labels) == 9
    assert count(labels[[0, 1, 2, 27, 28, 29]]) == 1


@pytest.mark.parametrize("levels", [(2, 3, 4), (3,), (10, 10, 4)])
@pytest.mark.parametrize("decided", [False, True])
def test_repeats_in_coarse_columns_are_natural(levels, decided):
    rng = np.random.default_rng(0)
    rows = coarse(rng, 500, levels)
    targets = rows[:, 0] % 2 if decided else rng.integers(2, size=500)
    assert count(leave_out_groups(rows, targets)) == 500


@pytest.mark.parametrize("continuous", [False, True])
def test_a_coarse_table_pasted_three_times_is_still_seen_through(continuous):
    rng = np.random.default_rng(0)
    rows, targets = coarse(rng, 300, (5, 5, 5)), rng.random(300)
    targets = targets if continuous else targets.round()
    labels = leave_out_groups(np.tile(rows, (3, 1)), np.tile(targets, 3))
    assert np.bincount(labels).tolist() == [3] * 300


@pytest.mark.parametrize("grouped", [False, True])
def test_labels_survive_a_shuffle_and_stay_within_a_fold(grouped):
    rng = np.random.default_rng(0)
    rows = np.repeat(rng.normal(size=(100, 2)), rng.integers(1, 4, 100), axis=0)
    targets, order = (rows[:, 0] > 1).astype(int), rng.permutation(len(rows))
    groups = np.arange(len(rows)) // 4 if grouped else None
    labels = leave_out_groups(rows, targets, groups)
    again = leave_out_groups(rows[order], targets[order], groups[order] + 7 if grouped else None)
    assert np.array_equal(labels[order], again)
    folds = fold_numbers(labels, targets, 4)
    assert count(labels * 4 + folds) == count(labels)


def test_folds_share_out_a_rare_class():
    folds = fold_numbers(np.arange(100), (np.arange(100) < 5).astype(int), 5)
    assert sorted(folds[:5]) == [0, 1, 2, 3, 4]
    assert np.bincount(folds).tolist() == [20] * 5
