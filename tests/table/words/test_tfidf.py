"""TF-IDF, against the same sums on Python's own words."""

import numpy as np
import pytest

from nearkin.table.words.terms import count_terms
from nearkin.table.words.tfidf import TfIdf

TEXTS, ROWS = ["red wine", "red red rose", "dry white wine"], np.array([3, 1, 1])


def words(letters):
    return [letters.words]


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({}, "red wine rose dry white"),
        ({"least_rows": 2}, "red wine"),
        ({"most_terms": 2}, "red wine"),
        ({"least_rows": 9}, ""),
        ({"spare_axes": 4096}, "red wine rose dry white oak"),
    ],
)
def test_cosines_follow_plain_tf_idf(options, kept):
    queries = [*TEXTS, "", "oak", "oak oak wine"]

    def counts(texts):
        return np.array([[text.split().count(word) for word in kept.split()] for text in texts])

    plain = np.sqrt(counts(queries)) * (1 + np.log(6 / (1 + ROWS @ (counts(TEXTS) > 0))))
    plain /= np.linalg.norm(plain, axis=1, keepdims=True).clip(min=1)
    tfidf = TfIdf.learn(count_terms(TEXTS, words), ROWS, **options)
    vectors = tfidf.transform(count_terms(queries, words)).toarray()
    np.testing.assert_allclose(vectors @ vectors.T, plain @ plain.T)


def test_unseen_terms_on_one_axis_still_have_unit_length():
    tfidf = TfIdf.learn(count_terms(TEXTS, words), ROWS, spare_axes=1)
    assert tfidf.transform(count_terms(["old oak"], words)).toarray()[0, -1] == pytest.approx(1)


def test_cells_keep_their_places_across_batches():
    terms = count_terms(["oak " * 50_000, "", "oak " * 30_000, "oak"], words)
    assert (terms.cells.tolist(), terms.counts.tolist()) == ([0, 2, 3], [50_000, 30_000, 1])


@pytest.mark.parametrize(
    ("text", "other", "shared"),
    [("Red, DRY rose", "red red dry", ["DRY", "Red"]), ("", "red", []), ("red", "", [])],
)
def test_shared_words_are_as_typed_and_the_rarest_first(text, other, shared):
    tfidf = TfIdf.learn(count_terms(TEXTS, words), ROWS)
    assert tfidf.shared_words(text, other, words) == shared
