"""A text's sparse terms go wherever its row and its dense coordinates go."""

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from nearkin.table import Schema


def frame(count, seed):
    rng = np.random.default_rng(seed)
    words = rng.choice(["red", "old", "big", "new", "wet", "dry", "tall"], (2, count, 5))
    note, title = (list(map(" ".join, own)) for own in words)
    return pd.DataFrame({"note": note, "size": rng.normal(size=count), "title": title})


SCHEMA = Schema.infer(frame(60, seed=0))


def assert_same(found, expected):
    assert_array_equal(found.matrix, expected.matrix)
    assert len(found.terms) == 2
    for at, block in expected.terms.items():
        assert_array_equal(found.terms[at].toarray(), block.toarray())


@given(st.integers(0, 999))
def test_mixing_encoded_rows_is_encoding_mixed_rows(seed):
    rng, first, second = np.random.default_rng(seed), frame(9, seed), frame(9, seed + 1)
    order, taken = rng.permutation(len(SCHEMA.coordinates)), rng.random(first.shape) < 0.5
    ours, theirs, mixed = (
        SCHEMA.encode_with_terms(X).reordered(order)
        for X in (first, second, first.mask(taken, second))
    )
    columns = np.array([coordinate.column for coordinate in SCHEMA.coordinates])[order]
    assert_same(ours.taking(taken[:, columns], theirs), mixed)


def test_a_row_alone_is_encoded_as_in_a_batch():
    X = frame(300, seed=1)
    batch = SCHEMA.encode_with_terms(X)
    assert_same(SCHEMA.encode_with_terms(X[7:8].to_dict("records")), batch[[7]])
    assert_same(batch[:2].versions(np.stack([batch.matrix[:2]] * 2)), batch[[0, 1, 0, 1]])
