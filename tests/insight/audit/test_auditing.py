import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from nearkin import InputError, audit

from naive import table_distances


@pytest.fixture
def birds(examples):
    birds = pd.read_csv(examples / "penguins.csv")
    birds.insert(0, "tag", [f"bird-{number}" for number in range(len(birds))])
    return birds


def test_planted_faults_are_found_with_their_witnesses(birds):
    birds.loc[0, "species"] = None
    birds.loc[10, "species"] = "Gentoo"
    birds.loc[200, "body_mass_g"] *= 10
    birds = pd.concat([birds, birds.loc[[300, 300]]], ignore_index=True)
    birds.loc[345, "species"] = "Adelie"
    birds["tag"] = [f"bird-{number}" for number in range(len(birds))]
    result = audit(birds.drop(columns="species"), birds["species"], id_column="tag")

    wrong = {finding.row: finding for finding in result.of("wrong label")}
    assert {10, 345} <= set(wrong)
    assert len(wrong) <= 5
    assert (wrong[10].id, wrong[10].target, wrong[10].expected) == ("bird-10", "Gentoo", "Adelie")
    assert all(birds["species"][kin.row] == kin.target == "Adelie" for kin in wrong[10].neighbors)
    (conflict,) = result.of("conflicting duplicate")
    assert (conflict.row, [kin.row for kin in conflict.neighbors]) == (345, [300, 344])
    (outlier,) = result.of("outlier")
    assert outlier.row == 200
    assert f"body_mass_g is {birds['body_mass_g'][200]:.0f}" in outlier.reason

    frame = result.to_frame()
    assert sorted(frame["row"]) == list(range(len(birds)))
    assert frame["issue"].astype(bool).is_monotonic_decreasing
    assert frame.set_index("row")["issue"][345] == "wrong label; conflicting duplicate"
    assert np.isnan(result.label_scores).nonzero()[0].tolist() == [0]
    assert "bird-200" in repr(result)
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["rows"] == len(birds)


def test_a_wrong_value_is_found(birds):
    birds.loc[20, "body_mass_g"] = 7000
    first = audit(birds.drop(columns="body_mass_g"), birds["body_mass_g"]).findings[0]
    assert (first.issue, first.row) == ("wrong label", 20)
    assert 3000 < first.expected < 4200


def test_flipped_labels_rank_first(data):
    table = pd.read_parquet(data / "suite" / "satimage.parquet").sample(600, random_state=0)
    codes = pd.factorize(table.pop("target"))[0]
    rng = np.random.default_rng(0)
    flipped = rng.random(len(codes)) < 0.05
    labels = (codes + flipped * rng.integers(1, 6, len(codes))) % 6
    assert roc_auc_score(flipped, audit(table, labels).label_scores) > 0.95


@pytest.mark.parametrize(("strength", "offset"), [(0, -2.8), (1.2, -3.5)])
def test_a_rare_class_is_not_suspect_for_being_rare(strength, offset):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 3))
    y = rng.logistic(size=900) < offset + strength * X[:, 0]
    assert len(audit(X, y).of("wrong label")) <= 1


def test_a_wrong_label_is_still_found_in_a_rare_class_that_stands_apart():
    X = np.random.default_rng(0).normal(size=(500, 3))
    y = np.arange(500) < 22
    X[2:22, 0] += 8
    assert {finding.row for finding in audit(X, y).of("wrong label")} == {0, 1}


def test_blocks_of_rows_change_no_finding(birds, monkeypatch):
    birds.loc[[10, 200], "species"] = "Chinstrap"
    X, y = birds.drop(columns="species"), birds["species"]
    whole = audit(X, y, id_column=0)
    monkeypatch.setattr("nearkin.insight.evaluation.probabilities._PROBABILITIES_AT_ONCE", 50)
    assert audit(X, y, id_column="tag").to_dict() == whole.to_dict()
    assert {"bird-10", "bird-200"} <= {finding.id for finding in whole.findings}


def test_coarse_rows_may_disagree_unless_one_stands_alone():
    rng = np.random.default_rng(0)
    X, y = np.c_[np.arange(200) % 4], rng.random(200) < 0.5
    y[::4] = np.arange(50) == 7
    assert [finding.row for finding in audit(X, y).of("conflicting duplicate")] == [28]


def test_without_a_target_only_outliers_are_sought_and_copies_do_not_hide_one():
    X = np.random.default_rng(0).normal(size=(2000, 4))
    assert audit(X).findings == []
    X[:8] = [0, 0, 50, 0]
    result = audit(X)
    assert [finding.row for finding in result.findings] == list(range(8))
    assert list(result.to_frame()) == ["row", "issue", "outlier_score", "reason", "neighbors"]
    np.testing.assert_allclose(audit(X[::-1]).outlier_scores[::-1], result.outlier_scores)


def test_gaps_do_not_hide_an_outlying_value():
    X = np.random.default_rng(0).normal(size=(300, 30))
    X[100:, 0], X[5, 0] = np.nan, 15
    assert [finding.row for finding in audit(X).findings] == [5]


def test_a_column_that_is_nearly_always_zero_does_not_make_outliers_of_the_rest():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 4))
    X[:, 0] = 0
    X[:20, 0] = np.geomspace(1, 40_000, 20)
    assert 19 in (found := [finding.row for finding in audit(X).findings])
    assert min(found) >= 15


def test_the_rarer_of_two_values_makes_no_outlier():
    X = np.random.default_rng(0).normal(size=(1000, 4))
    X[:, 0], X[7, 1] = np.arange(1000) < 3, 9
    assert [finding.row for finding in audit(X).findings] == [7]


def test_a_score_is_the_greater_of_the_distances_to_the_neighbours_and_to_the_core():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.lognormal(size=(200, 3)) * [1, 50, 1e4], rng.integers(2, size=200)])
    squares = table_distances(X, X, categories=[3], power=2, linear_up_to=None)
    near = np.sqrt(np.sort(squares)[:, 1:6]).mean(axis=1)
    # In a lognormal column, the quartiles imply less than the standard deviation.
    z = X[:, :3] / np.ptp(np.quantile(X[:, :3], [0.25, 0.75], axis=0), axis=0) * 1.349
    manhattan = np.abs(z[:, None] - z).sum(axis=2) + (X[:, 3, None] != X[:, 3])
    np.fill_diagonal(manhattan, np.inf)
    few, half = np.sort(manhattan)[:, [7, 99]].T  # the distances that take in 4% and 50%
    core = (few <= np.median(few)) & (half <= np.quantile(half, 0.75))
    wide = np.sort(manhattan[:, core])[:, :10].mean(axis=1)
    expected = np.maximum(near / np.median(near), wide / np.median(wide))
    np.testing.assert_allclose(audit(X).outlier_scores, expected)


def with_cluster(rows, members):
    """Normal rows, of which the first lie close together and far out in one column."""
    X = np.random.default_rng(0).normal(size=(rows, 5))
    X[:members] = X[:members] / 4 + [0, 0, 15, 0, 0]
    return pd.DataFrame(X, columns=list("abcde"))


@pytest.mark.parametrize(("rows", "members"), [(200, 7), (1000, 30), (5000, 100)])
def test_outliers_in_a_small_cluster_do_not_hide_each_other(rows, members):
    result = audit(with_cluster(rows, members))
    assert sorted(finding.row for finding in result.findings) == list(range(members))
    for finding in result.findings:
        assert finding.reason.startswith("It is in a small cluster")
        assert "Its c is 1" in finding.reason
        assert min(kin.row for kin in finding.neighbors) >= members


def test_a_minority_ranks_first_but_is_not_named():
    result = audit(with_cluster(3000, 240))
    assert result.findings == []
    assert roc_auc_score(np.arange(3000) < 240, result.outlier_scores) > 0.99


def test_a_long_tail_is_no_cluster():
    X = np.random.default_rng(0).normal(size=(3000, 2))
    X[:90, 0] = np.linspace(3, 40, 90)
    assert audit(X).findings == []


def test_the_order_of_the_rows_does_not_choose_the_sample():
    X = with_cluster(3000, 100)
    np.testing.assert_array_equal(audit(X[::-1]).outlier_scores[::-1], audit(X).outlier_scores)


def test_a_number_whose_square_overflows_is_an_outlier():
    X = np.random.default_rng(0).normal(size=(60, 3))
    X[:2, 0] = 1e200, 1e9
    assert [finding.row for finding in audit(X).findings] == [0, 1]


def test_tiny_and_useless_tables():
    assert audit([[1.5], [2.5]]).findings == []
    with pytest.raises(InputError, match="No column"):
        audit([[1], [1], [1]])
