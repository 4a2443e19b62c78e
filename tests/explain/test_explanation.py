import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone, is_classifier

import nearkin
from nearkin import InputError, KNeighborsClassifier, KNeighborsRegressor

import naive

PLAIN = [
    KNeighborsClassifier(7),
    KNeighborsClassifier(7, weights="distance", class_weight="balanced"),
    KNeighborsClassifier(20, weights="gaussian", metric="hamming"),
    KNeighborsRegressor(7, metric="manhattan"),
    KNeighborsRegressor(12, weights="distance_squared", metric="gower"),
    KNeighborsRegressor(4, weights=lambda distances: 1 / (1 + distances), metric="cosine"),
    nearkin.RadiusNeighborsClassifier(1.5, weights="distance"),
    nearkin.RadiusNeighborsRegressor(1.5),
]


def coarse_table(seed, model, rows=300):
    """Few distinct rows, so that ties and duplicates are everywhere."""
    rng = np.random.default_rng(seed)
    X = rng.integers(1, 4, (rows, 3)).astype(float)
    X[: rows // 2] = X[0]
    values = X[:, 0] + rng.normal(size=rows)
    y = np.array(["a", "b", "c"])[np.digitize(values, [1.5, 2.5])]
    queries = np.vstack([X[0], X[-5:], X[-5:] + rng.normal(0, 0.2, (5, 3))])
    return X, y if is_classifier(model) else values, queries


def target_matrix(model, targets):
    """Values as they are, and labels as 1 at their class and 0 at the others."""
    targets = np.asarray(targets)
    return targets[:, None] == model.classes_ if is_classifier(model) else targets


def vote_of(model, neighbors):
    shares = np.array([neighbor.share for neighbor in neighbors])
    return shares @ target_matrix(model, [neighbor.target for neighbor in neighbors])


def assert_adds_up(model, queries, limit):
    """The remainder and the correction are computed by subtraction, so their sum proves nothing.

    Each is held against a vote that is summed here, from an explanation that lists every neighbour.
    """
    explanation, complete = (model.explain(queries, limit=most) for most in (limit, 1000))
    estimates = model.predict_proba(queries) if is_classifier(model) else model.predict(queries)
    assert [answer.prediction for answer in explanation] == pytest.approx(
        model.predict(queries).tolist()
    )
    for answer, whole, estimate in zip(explanation, complete, estimates, strict=True):
        listed = {neighbor.row for neighbor in answer.neighbors}
        others = [neighbor for neighbor in whole.neighbors if neighbor.row not in listed]
        assert 0 < len(listed) <= limit
        assert sum(neighbor.share for neighbor in whole.neighbors) == pytest.approx(1)
        assert answer.remainder_rows == len(others)
        assert answer.remainder_share == pytest.approx(sum(x.share for x in others), abs=1e-9)
        contributions = sum(neighbor.contribution for neighbor in answer.neighbors)
        for found, expected in [
            (contributions, vote_of(model, answer.neighbors)),
            (answer.remainder, vote_of(model, others) if others else 0),
            (answer.correction, estimate - vote_of(model, whole.neighbors)),
        ]:
            np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-9)
    return explanation


@pytest.mark.parametrize("kind", [KNeighborsClassifier, KNeighborsRegressor])
@pytest.mark.parametrize("weights", ["uniform", "distance", "distance_squared"])
def test_shares_and_remainder_are_those_of_a_numpy_vote(kind, weights):
    model = kind(9, weights=weights)
    X, y, queries = coarse_table(0, model)
    row_weights = np.random.default_rng(0).integers(1, 4, len(X))
    explanation = model.fit(X, y, row_weights).explain(queries, limit=3)
    votes = naive.shares(naive.distances(queries, X), 9, weights, row_weights)
    for answer, shares in zip(explanation, votes, strict=True):
        rows = [neighbor.row for neighbor in answer.neighbors]
        assert [neighbor.share for neighbor in answer.neighbors] == pytest.approx(shares[rows])
        shares[rows] = 0
        assert answer.remainder_rows == np.count_nonzero(shares)
        np.testing.assert_allclose(answer.remainder, shares @ target_matrix(model, y), atol=1e-9)


@pytest.mark.parametrize("model", PLAIN, ids=lambda model: type(model).__name__)
@pytest.mark.parametrize("limit", [1, 4, 1000])
@pytest.mark.parametrize("seed", range(3))
def test_plain_explanations_add_up(model, limit, seed):
    X, y, queries = coarse_table(seed, model)
    weights = np.random.default_rng(seed).integers(0, 4, len(X)) if seed else None
    explanation = assert_adds_up(clone(model).fit(X, y, weights), queries, limit)
    for answer in explanation:
        assert not np.any(answer.correction)
        assert limit < 1000 or answer.remainder_rows == 0
        for neighbor in answer.neighbors:
            assert list(neighbor.values.values()) == X[neighbor.row].tolist()
            assert neighbor.target == y[neighbor.row]
            assert sum(neighbor.column_distances.values()) == pytest.approx(neighbor.distance)


@pytest.mark.parametrize(
    ("kind", "target"), [("AutoClassifier", "sex"), ("AutoRegressor", "body_mass_g")]
)
def test_auto_explanations_add_up(examples, kind, target):
    birds = pd.read_csv(examples / "penguins.csv")
    birds.insert(0, "tag", [f"bird-{number}" for number in range(len(birds))])
    X = birds.drop(columns=target)
    model = getattr(nearkin, kind)(id_column="tag").fit(X[:300], birds[target][:300])
    for limit in (3, 1000):
        explanation = assert_adds_up(model, X[295:315], limit)
    for neighbor in explanation[7].neighbors:
        bird = birds.iloc[neighbor.row]
        assert (neighbor.id, neighbor.target) == (bird["tag"], bird[target])
        assert neighbor.values["bill_length_mm"] == bird["bill_length_mm"]
        assert neighbor.values["species"] == bird["species"]


def test_the_correction_brings_the_vote_nearer_to_the_true_price(appraiser, sales, sold, listings):
    X, parts = listings
    truth = sales[1].mean() + (parts - sold[1].mean()).sum(axis=1)
    explanation = assert_adds_up(appraiser, X, 3)
    votes = np.array([vote_of(appraiser, x.neighbors) for x in appraiser.explain(X, limit=1000)])
    corrections = np.array([answer.correction for answer in explanation])
    assert np.abs(votes + corrections - truth).mean() < np.abs(votes - truth).mean() / 2


def test_tied_rows_share_the_last_places():
    distances = [10, 30, 5, 10, 22, 45, 18, 7, 10, 0]
    model = KNeighborsRegressor(5).fit(np.c_[distances], np.arange(10.0))
    (answer,) = model.explain([[0]])
    assert [neighbor.row for neighbor in answer.neighbors] == [9, 2, 7, 0, 3, 8]
    assert [neighbor.share for neighbor in answer.neighbors] == pytest.approx(
        [0.2] * 3 + [2 / 15] * 3
    )


def test_duplicates_are_summed_rather_than_listed():
    model = KNeighborsRegressor(5).fit(np.zeros((100_000, 1)), np.arange(100_000.0))
    (answer,) = model.explain([[0]], limit=3)
    assert (len(answer.neighbors), answer.remainder_rows) == (3, 99_997)
    assert answer.remainder == pytest.approx(49_999.5 - (0 + 1 + 2) / 100_000)


def test_a_query_with_no_neighbour_is_all_remainder():
    model = KNeighborsRegressor(1, metric="nan_euclidean").fit([[np.nan, 1], [np.nan, 2]], [10, 30])
    explanation = model.explain([[0, np.nan]])
    assert (explanation[0].neighbors, explanation[0].remainder) == ([], 20)
    assert "fallback" in repr(explanation)


@pytest.fixture
def houses():
    X = pd.DataFrame(
        {
            "town": ["Ayr", "Ayr", "Bath", "Bath", "Cork", "Cork"],
            "share": [50.0, 120.0, 52.0, np.nan, 200.0, 210.0],
            "built": pd.to_datetime(["2001-03-04"] * 2 + ["1950-01-01"] * 4),
        }
    )
    model = KNeighborsRegressor(2, metric="gower").fit(X, pd.Series(range(6), name="price"))
    return model.explain(X[:2])


def test_columns_are_named_as_near_or_far(houses):
    second = houses[0].neighbors[1]
    assert (second.row, set(second.near), second.far) == (1, {"town", "built"}, ("share",))


def test_frame_has_a_line_per_neighbour_and_keeps_clashing_columns(houses):
    frame = houses.to_frame()
    assert frame[["query", "row"]].to_numpy().tolist() == [[0, 0], [0, 1], [1, 1], [1, 0]]
    assert frame["share"].tolist() == [0.5] * 4
    assert frame["share_"].tolist() == [50, 120, 120, 50]


def test_json_is_strict(houses):
    def refuse(constant):
        raise AssertionError(constant)

    answer = json.loads(houses.renumbered([7, 8]).to_json(), parse_constant=refuse)["answers"][0]
    assert answer["row"] == 7
    assert answer["neighbors"][1]["values"] == {"town": "Ayr", "share": 120, "built": "2001-03-04"}


def test_text_and_html_show_the_sum_and_the_cells(houses):
    for shown in (repr(houses), houses._repr_html_()):
        assert "Row 0: price is predicted to be 0.5" in shown
        assert "The 2 rows listed cast the whole vote." in shown
        assert "2001-03-04" in shown


def test_a_partial_listing_gives_each_part_its_own_mean():
    model = KNeighborsRegressor(4).fit([[1], [2], [3], [4]], [100, 200, 300, 600])
    assert (
        "The 2 rows listed cast 50.0% of the vote, for 150 on average, and 2 more rows the rest, "
        "for 450."
    ) in " ".join(repr(model.explain([[0]], limit=2)).split())


def test_wide_and_long_explanations_print_briefly():
    X = np.random.default_rng(0).normal(size=(50, 300))
    text = repr(KNeighborsRegressor().fit(X, X[:, 0]).explain(X + 1))
    assert "280 less telling columns" in text
    assert "45 more answers" in text
    assert max(map(len, text.splitlines())) <= 100


def test_sparse_and_precomputed_rows_can_be_explained():
    X, y = np.abs(np.random.default_rng(0).normal(size=(20, 20))), np.arange(20) % 2
    for model, rows in [
        (KNeighborsClassifier(metric="precomputed"), X),
        (KNeighborsClassifier(), sparse.csr_array(X)),
    ]:
        assert "Row 1" in repr(assert_adds_up(model.fit(rows, y), rows[:2], 3))


def test_a_bad_limit_is_refused():
    with pytest.raises(InputError, match="limit"):
        KNeighborsRegressor(1).fit([[0]], [0]).explain([[0]], limit=0)
