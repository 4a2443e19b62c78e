import numpy as np
import pytest

from nearkin.validation.plan import Plan, fold_numbers


def test_folds_share_out_a_rare_class():
    folds = fold_numbers(np.arange(100), (np.arange(100) < 5).astype(int), 5)
    assert sorted(folds[:5]) == [0, 1, 2, 3, 4]
    assert np.bincount(folds).tolist() == [20] * 5


@pytest.mark.parametrize("n_times", [3, 40, 10**6])
@pytest.mark.parametrize("n_groups", [20, 10**6])
def test_a_later_row_is_judged_only_by_earlier_rows_of_other_groups(n_times, n_groups):
    rng = np.random.default_rng(0)
    times, groups = rng.integers(n_times, size=400) * 1.0, rng.integers(n_groups, size=400)
    times[:10] = np.nan
    splits = Plan(groups, times).splits("later")
    assert splits
    for train, test in splits:
        assert np.nanmax(times[train]) < times[test].min()
        assert not set(groups[train]) & set(groups[test])


@pytest.mark.parametrize("times", [np.zeros(100), np.full(100, np.nan), np.arange(25.0)])
def test_too_little_time_gives_no_forward_fold(times):
    assert Plan(np.arange(len(times)), times).splits("later") == []


def test_subjects_are_held_out_whole_and_each_row_is_judged_once():
    subjects = np.append(np.arange(90) // 6, np.full(10, np.nan))
    plan = Plan(np.arange(100), subjects=subjects)
    splits = plan.splits("group")
    assert sorted(np.concatenate([split.test for split in splits])) == list(range(100))
    assert not any(np.isin(subjects[train], subjects[test]).any() for train, test in splits)
    assert len(np.unique(plan.groups_for("group"))) == 25
