import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from nearkin import InputError
from nearkin.search import Index, LeaveOut, fit_metric
from nearkin.vote.tally import WEIGHTS, ClassVote, MeanVote, check_weights

import naive

seeds = st.integers(0, 2**32 - 1)


def index_of(X, metric="euclidean"):
    X = np.asarray(X, float).reshape(len(X), -1)
    return Index(X, fit_metric(metric, X))


def search(X, Q, k, metric="euclidean", leave_out=None):
    Q = np.asarray(Q, float).reshape(len(Q), -1)
    (found,) = index_of(X, metric).neighborhoods(Q, k, leave_out)
    return found


def tied_rows(rng, count):
    """Rows on a lattice of tenths, so that ties are off by rounding, and sometimes a bundle."""
    rows = rng.integers(0, 5, (count, 2)) / 10
    rows[: rng.choice([0, count // 2])] = 0.2
    return rng.permutation(rows)


def expected_shares(matrix, k, weights, row_weights):
    if weights in ("uniform", "distance", "distance_squared"):
        return naive.shares(matrix, k, weights, row_weights)
    reach = np.sort(matrix, axis=1)[:, k - 1 : k]
    ratio = np.minimum(matrix / np.where(reach > 0, reach, 1), 1)
    if callable(weights):
        closeness = weights(matrix)
    else:
        closeness = np.exp(-2 * ratio**2) if weights == "gaussian" else 1 - ratio * k / (k + 1)
    votes = naive.places(matrix, k) * closeness * row_weights
    return votes / votes.sum(axis=1, keepdims=True)


def soft(distances):
    return 1 / (1 + distances)


@pytest.mark.parametrize("weights", [*WEIGHTS, soft])
@given(seed=seeds, leave_out=st.booleans())
def test_every_answer_matches_the_reference(weights, seed, leave_out):
    rng = np.random.default_rng(seed)
    X, Q = tied_rows(rng, 90), tied_rows(rng, 8)
    codes, values, masses = rng.integers(0, 4, 90), rng.normal(size=(90, 2)), rng.random(90) + 0.1
    matrix, groups = naive.distances(Q, X), None
    if leave_out:
        groups = LeaveOut(rng.integers(0, 9, 90), rng.integers(0, 9, 8))
        matrix[groups.query_groups[:, None] == groups.row_groups] = np.inf
    found, k = search(X, Q, 60, leave_out=groups), rng.integers(1, 61)
    shares = expected_shares(matrix, k, weights, masses)

    vote = ClassVote(codes, 4, masses)
    probabilities = vote.probabilities(found, k, weights)
    assert_allclose(probabilities, shares @ np.eye(4)[codes], atol=1e-10)
    assert_array_equal(vote.winners(found, k, weights), probabilities.argmax(axis=1))
    assert_allclose(MeanVote(values, masses).means(found, k, weights), shares @ values, atol=1e-10)
    by_bundle = found.bundles.totals(shares.T)[found.ids, found.owners]
    assert_allclose(vote.shares(found, k, weights), by_bundle, atol=1e-10)


@pytest.mark.parametrize("weights", [*WEIGHTS, soft])
@given(seed=seeds)
def test_many_ks_give_the_bits_of_each_k_alone(weights, seed):
    rng = np.random.default_rng(seed)
    X, Q = tied_rows(rng, 70), tied_rows(rng, 6)
    X *= 1 + rng.choice([0, 2e-11]) * rng.random(X.shape)  # chains of distances that almost tie
    ks, truth = np.unique(rng.integers(1, 50, 12)), rng.integers(0, 4, 6)
    classes, means = ClassVote(rng.integers(0, 3, 70), 3), MeanVote(rng.normal(size=70))
    found = search(X, Q, 50)
    probabilities = classes.probabilities(found, ks, weights)
    averages = means.means(found, ks, weights)
    for step, k in enumerate(ks):
        assert_array_equal(probabilities[:, step], classes.probabilities(found, k, weights))
        assert_array_equal(averages[:, step], means.means(found, k, weights))
    of_truth, squares = classes.fits(found, ks, weights, truth)
    assert_array_equal(classes.winners(found, ks, weights), probabilities.argmax(axis=2))
    right = (probabilities * (truth[:, None, None] == np.arange(3))).sum(axis=2)
    assert_allclose(of_truth, right)
    assert_allclose(squares, (probabilities**2).sum(axis=2))


@pytest.mark.parametrize("weights", [*WEIGHTS, soft])
@given(seed=seeds)
def test_an_even_vote_is_exactly_even_in_any_row_order(weights, seed):
    rng = np.random.default_rng(seed)
    offsets, masses = rng.integers(1, 9, 12) / 10, np.tile(rng.random(12) + 0.1, 2)
    X, codes, order = 0.3 + np.append(offsets, -offsets), np.repeat([1, 0], 12), rng.permutation(24)
    vote, found = ClassVote(codes[order], 2, masses[order]), search(X[order], [0.3], 24)
    assert (vote.probabilities(found, range(1, 25), weights) == 0.5).all()
    assert not vote.winners(found, range(1, 25), weights).any()


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_the_scale_of_distances_and_of_row_weights_changes_nothing(weights, scale):
    X, y, masses = np.array([1.0, 2, 4, 8]), np.array([1.0, 5, 9, 2]), np.array([1.0, 2, 3, 4])
    plain = MeanVote(y, masses).means(search(X, [0], 3), 3, weights)
    scaled = MeanVote(y * scale, masses * scale).means(search(X * scale, [0], 3), 3, weights)
    assert_allclose(scaled, plain * scale)


def test_a_bundle_votes_without_being_listed():
    found = search(np.zeros(100_000), [0], 5)
    assert len(found.ids) == 1
    for weights in (*WEIGHTS, soft):
        assert MeanVote(np.arange(100_000.0)).means(found, 5, weights) == pytest.approx(49999.5)


def test_a_query_with_no_neighbour_gets_the_weighted_prior():
    found = search([[1, np.nan], [2, np.nan]], [[np.nan, 0], [1, 0]], 2, "nan_euclidean")
    masses = np.array([1.0, 3.0])
    classes = ClassVote(np.array([0, 1]), 2, masses)
    assert_array_equal(classes.probabilities(found, 2, "distance"), [[0.25, 0.75], [1, 0]])
    assert_array_equal(classes.winners(found, 2, soft), [1, 1])
    assert_array_equal(MeanVote(np.array([0.0, 8]), masses).means(found, 1, "gaussian"), [6, 0])


@pytest.mark.parametrize(
    ("weights", "closeness"),
    [
        ("uniform", [1, 1]),
        ("gaussian", np.exp([-2 / 16, -2])),
        ("triangular", [5 / 6, 1 / 3]),
        (soft, [1 / 2, 1 / 5]),
    ],
)
def test_a_radius_sets_the_scale(weights, closeness):
    (found,) = index_of([1, 4, 5]).within(np.zeros((1, 1)), 4)
    mean = MeanVote(np.array([10.0, 20, 30])).means(found, None, weights, radius=4)
    assert_allclose(mean, np.average([10, 20], weights=closeness))


def test_a_function_of_rank_treats_tied_rows_alike():
    def by_rank(distances):
        return np.broadcast_to([4.0, 2, 1], distances.shape)

    found = search([1, -1, 2, -2], [0], 3)
    assert_allclose(MeanVote(np.zeros(4)).shares(found, 3, by_rank), np.array([3, 3, 0.5, 0.5]) / 7)


def test_infinite_weights_share_the_vote():
    found = search([0, 0, 1], [0], 3)
    mean = MeanVote(np.array([1.0, 3, 99])).means(found, 3, lambda d: np.where(d, 1, np.inf))
    assert mean == 2


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda d: d[:, 0], "one weight for each distance"),
        (lambda d: -d, "negative or NaN"),
        (lambda d: d * np.nan, "negative or NaN"),
        (lambda d: d * 0, "zero weight to every neighbour"),
    ],
)
def test_unusable_weights_from_a_function_are_refused(function, message):
    with pytest.raises(InputError, match=message):
        MeanVote(np.zeros(2)).means(search([1, 2], [0], 2), 2, function)


@pytest.mark.parametrize("weights", ["inverse", 3, ["uniform"]])
def test_an_unknown_weighting_is_refused(weights):
    with pytest.raises(InputError, match="'distance_squared'"):
        check_weights(weights)


def test_memory_does_not_grow_as_rows_times_classes():
    count = 50_000
    vote, found = ClassVote(np.arange(count), count), search(np.arange(count), np.arange(count), 1)
    assert_array_equal(vote.winners(found, 1, "uniform"), np.arange(count))
    assert len(pickle.dumps(vote)) < 50 * count
