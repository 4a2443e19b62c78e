"""Each fast step of record linkage against a plain reference."""

from itertools import product

import numpy as np
import pyarrow as pa
import pytest

from nearkin.linkage.pairs import EQUAL, GAP, RANKS, Pairs, candidates
from nearkin.linkage.records import Cells, Records, model_numbers
from nearkin.linkage.resolving import _COHESION, average_linkage
from nearkin.linkage.rivals import Rivals, _message

SEEDS = range(5)


def records_of(count, seed, split=None):
    random = np.random.default_rng(seed)
    words = ["".join(random.choice(list("abcde1"), random.integers(2, 7))) for _ in range(25)]

    def column():
        cells = [" ".join(random.choice(words, random.integers(4))) for _ in range(count)]
        return Cells.of_text(pa.array(cells))

    return Records.of([column() for _ in range(3)], split)


def cells_by_terms(records):
    """Records by columns by terms: 1 where a cell has a term."""
    t = records.terms
    by_value = np.zeros((len(t.scales), len(t.weights)))
    by_value[np.repeat(np.arange(len(t.scales)), np.diff(t.starts)), t.terms] = 1
    return by_value[t.values]


def cosines(records):
    cells, weights = cells_by_terms(records), records.terms.weights
    scaled = cells / (cells @ weights + 1e-9)[..., None] ** 0.25
    vectors = scaled.sum(axis=1) * np.sqrt(weights)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9
    return vectors @ vectors.T


@pytest.mark.parametrize("seed", SEEDS)
def test_pairs_are_compared_as_by_dense_vectors(seed):
    records = records_of(30, seed)
    first, second = np.random.default_rng(seed).integers(30, size=(2, 200), dtype=np.int32)
    pairs = Pairs.compare(records, first, second, 2)
    np.testing.assert_allclose(pairs.cosine, cosines(records)[first, second], atol=1e-5)

    cells, weights = cells_by_terms(records), records.terms.weights
    anywhere = cells.max(axis=1)
    shared = anywhere[first] * anywhere[second]
    np.testing.assert_allclose(pairs.rarest, (shared * records.word_weights).max(axis=1))
    one, other = (
        (cells[rows] * shared[:, None]) @ weights / (cells[rows] @ weights + 1e-30)
        for rows in (first, second)
    )
    likeness = np.maximum(np.sqrt(one * other), 0.85 * np.maximum(one, other))
    expected = (likeness[..., None] >= [0.15, 0.35, 0.55, 0.75]).sum(axis=2)
    values = records.terms.values
    expected[values[first] == values[second]] = EQUAL
    expected[(values[first] == 0) | (values[second] == 0)] = GAP
    np.testing.assert_array_equal(pairs.levels, expected)


@pytest.mark.parametrize(("seed", "split"), list(product(SEEDS, [None, 15])))
def test_the_candidates_hold_each_records_nearest(seed, split):
    records = records_of(40, seed, split)
    first, second = candidates(records, 2)
    assert (first < second).all()
    assert len({*zip(first, second, strict=True)}) == len(first) <= 40 * len(RANKS)
    side = np.arange(40) if split is None else np.arange(40) < split
    assert (side[first] != side[second]).all()
    every, listed = cosines(records) * (side[:, None] != side), np.zeros((40, 40), bool)
    listed[first, second] = listed[second, first] = True
    np.testing.assert_allclose(np.sort(every * listed)[:, -8:], np.sort(every)[:, -8:], atol=1e-5)


def random_graph(count, seed):
    random = np.random.default_rng(seed)
    first, second = np.nonzero(np.triu(random.random((count, count)) < 0.3, 1))
    return first.astype(np.int32), second.astype(np.int32), random.random(len(first)) ** 2


@pytest.mark.parametrize("seed", SEEDS)
def test_a_pairs_standing_is_that_in_the_sorted_lists_of_its_records(seed):
    first, second, scores = random_graph(15, seed)
    found = Rivals(Pairs(first, second, None, None, None), 15, None).standing(scores)
    for pair, score in enumerate(scores):
        sides = []
        for record in first[pair], second[pair]:
            ranked = -np.sort(-scores[(first == record) | (second == record)])
            drops, at = (
                -np.diff(ranked, append=min(ranked[-1], np.quantile(scores, 0.25))),
                (ranked > score).sum(),
            )
            size = at + drops[at:].argmax() + 2
            sides.append([drops[at:].max(), drops[:at].max(initial=0), ranked[0] - score, size])
        below, above, behind, size = np.array(sides).T
        expected = below.min(), above.max(), behind.mean(), np.log(size).mean()
        np.testing.assert_allclose([line[pair] for line in found], expected, atol=1e-6)


@pytest.mark.parametrize(("seed", "factor"), list(product(SEEDS, [1e-4, 0.3, 1])))
def test_a_records_message_is_the_sum_over_every_set_of_partners(seed, factor):
    odds = np.random.default_rng(seed).normal(0, 3, 5)
    sets = np.array(list(product([0, 1], repeat=5)))
    weights = np.exp(sets @ odds) * factor ** (sets.sum(axis=1) - 1).clip(0)
    expected = np.log((weights @ sets) / (weights @ (1 - sets)))
    np.testing.assert_allclose(odds + _message(np.zeros(5, int), factor, odds), expected)


@pytest.mark.parametrize("seed", range(20))
def test_groups_merge_as_in_plain_average_linkage(seed):
    first, second, chances = random_graph(25, seed)
    linked = np.isin(range(25), [first[chances >= 0.5], second[chances >= 0.5]])
    groups = np.arange(25)
    while True:
        between = {}
        for a, b, chance in zip(first, second, chances, strict=True):
            if linked[a] and linked[b] and groups[a] != groups[b]:
                between.setdefault(tuple(sorted(groups[[a, b]])), []).append(chance)
        mean, (kept, lost) = max(
            ((np.mean(own), ends) for ends, own in between.items()), default=(0, (0, 0))
        )
        if mean <= _COHESION * 0.5:
            break
        groups[groups == lost] = kept
    found = average_linkage(25, first, second, chances, 0.5)
    np.testing.assert_array_equal(found[:, None] == found, groups[:, None] == groups)


def test_one_link_does_not_chain_two_things():
    first, second = np.nonzero(np.triu(np.ones((6, 6)), 1))
    chances = np.where(first // 3 == second // 3, 0.99, 0.01)
    chances[(first == 2) & (second == 3)] = 0.9
    groups = average_linkage(6, first, second, chances, 0.5)
    assert groups[0] == groups[1] == groups[2] != groups[3] == groups[4] == groups[5]


def test_model_numbers_are_gathered_from_every_column():
    names = Cells.of_text(pa.array(["Kettle KX-250 2L", None, "Toaster 2000", "kx250"]))
    notes = Cells.of_text(pa.array([None, "fits AB12", "...", ""]))
    found = model_numbers([names, notes])
    assert found.values.tolist() == [2, 1, 0, 2]
