"""TF-IDF: text as a sparse vector, in which a rare term counts for more than a common one.

A term's weight in a cell is the square root of its count, times its inverse document frequency
(IDF). Each cell is then scaled to unit length, so that the product of two cells is their cosine.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from nearkin.table.words.terms import CountedTerms, Tokenizer, count_terms, words_in


@dataclass(frozen=True, eq=False)
class TfIdf:
    """The terms of some training text and their IDF. Each term has an axis of the vectors.

    If `idf` is longer than `hashes`, unseen terms are hashed to the spare axes at its end, as in
    feature hashing. Otherwise they are ignored.
    """

    hashes: NDArray[np.uint32]  # of the terms, ascending
    idf: NDArray[Any]

    @classmethod
    def learn(
        cls,
        terms: CountedTerms,
        rows: NDArray[Any],
        *,
        least_rows: int = 1,
        most_terms: int | None = None,
        spare_axes: int = 0,
    ) -> Self:
        """Learn from the terms of distinct cells, and from the number of `rows` that have each."""
        which, hashes = pd.factorize(terms.hashes, sort=True)
        frequencies = np.bincount(which, rows[terms.cells])
        commonest = np.argsort(-frequencies, kind="stable")[:most_terms]
        kept = np.sort(commonest[frequencies[commonest] >= least_rows])
        frequencies = np.append(frequencies[kept], np.zeros(spare_axes))
        return cls(hashes[kept], 1 + np.log((1 + rows.sum()) / (1 + frequencies)))

    def transform(self, terms: CountedTerms) -> sparse.csr_array:
        """Cells by axes, each cell of unit length. One with no known term is all zeros."""
        vectors = self.weights(terms)
        cells = np.repeat(np.arange(terms.n_cells), np.diff(vectors.indptr))
        vectors.data /= np.sqrt(np.bincount(cells, vectors.data**2))[cells]
        return vectors

    def shared_words(self, text: str, other: str, tokenizer: Tokenizer) -> list[str]:
        """The words of `text`, as typed, that make it similar to `other`; the strongest first.

        A word may be several terms. It is shared if those that `other` has are most of its weight.
        """
        words = list({word.casefold(): word for word in words_in(text)}.values())
        weights = self.weights(count_terms([other, *words], tokenizer))
        in_other, by_word = weights[[0]].toarray()[0] > 0, weights[1:]
        shared, whole = by_word @ in_other, by_word.sum(axis=1)
        return [
            words[at] for at in np.argsort(-shared, kind="stable") if shared[at] > whole[at] / 2
        ]

    def weights(self, terms: CountedTerms) -> sparse.csr_array:
        """Cells by axes, before each cell is scaled to unit length."""
        n_terms, n_axes = len(self.hashes), len(self.idf)
        axes = np.searchsorted(self.hashes, terms.hashes)
        unseen = axes == n_terms
        unseen[~unseen] = self.hashes[axes[~unseen]] != terms.hashes[~unseen]
        if n_axes > n_terms:
            axes[unseen] = n_terms + terms.hashes[unseen] % (n_axes - n_terms)
            cells, counts = terms.cells, terms.counts
        else:
            cells, axes, counts = terms.cells[~unseen], axes[~unseen], terms.counts[~unseen]
        starts = np.searchsorted(cells, np.arange(terms.n_cells + 1))
        values = np.sqrt(counts) * self.idf[axes]
        weights = sparse.csr_array((values, axes, starts), (terms.n_cells, n_axes))
        weights.sum_duplicates()  # unseen terms may share an axis
        return weights
