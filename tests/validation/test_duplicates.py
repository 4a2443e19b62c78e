import numpy as np
import pytest

from nearkin.validation.duplicates import RowFinder, equal_rows, leave_out_groups
from nearkin.validation.plan import fold_numbers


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


@pytest.mark.parametrize(
    ("width", "digits", "flips"), [(5, 9, 0), (1, 9, 0), (6, 1, 0), (3, 9, 0.2)]
)
def test_repeats_in_continuous_columns_are_duplicates_however_many(width, digits, flips):
    rng = np.random.default_rng(0)
    originals = np.repeat(np.arange(150), rng.integers(6, 13, 150))
    rows = rng.normal(size=(150, width)).round(digits)[originals]
    targets = rng.integers(2, size=150)[originals] ^ (rng.random(len(rows)) < flips)
    groups = leave_out_groups(rows, targets)
    assert count(groups) == count(groups * 150 + originals) == 150


def test_the_doses_of_an_experiment_repeat_naturally():
    rng = np.random.default_rng(0)
    doses = np.repeat(np.arange(60) / 10, 10)
    assert count(leave_out_groups(doses[:, None], doses + rng.normal(size=600))) == 600


def test_equal_rows_are_found_as_by_comparing_them():
    rng = np.random.default_rng(0)
    rows = rng.choice([0.0, -0.0, 1.5, np.nan], size=(80, 3))
    equal = ((rows[:, None] == rows) | (np.isnan(rows[:, None]) & np.isnan(rows))).all(axis=2)
    numbers = equal_rows(rows)
    assert np.array_equal(numbers[:, None] == numbers, equal)
    first = np.where(equal[:, :15].any(axis=1), equal.argmax(axis=1), -1)
    assert np.array_equal(RowFinder(rows[:15])(rows), first)
