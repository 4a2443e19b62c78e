"""Encode text by TF-IDF, and by its leading principal components (latent semantic analysis).

A distance compares the few dense *components*, and the additive model reads the sparse weights.

No step calls a threaded BLAS, and a cell is encoded without looking at any other. So the result
does not depend, to the last bit, on the threads, the batch or the order of the rows.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from nearkin.core.arrays import coarsened
from nearkin.core.codec import require
from nearkin.core.pca import principal_axes
from nearkin.table.words.terms import Found, Letters, count_terms
from nearkin.table.words.tfidf import TfIdf

_MOST_IN_A_CELL = 192
_MOST_TERMS = 1 << 15
_COMPONENTS, _LOADING_BITS = 8, 2
_SPELLED_UP_TO = 100  # characters in the average cell; longer cells are read by their words alone
_SAMPLED_CHARACTERS = 4_000_000
_COVERED = 0.98  # the share of the training cells that keep all their terms
_ARRAYS = {"hashes": "<u4", "idf": "<f2", "loadings": "<f2"}


@dataclass(frozen=True)
class Vocabulary:
    """A text column's terms, IDF and PCA loadings. They are bytes, so as to compare by value.

    Examples
    --------
    >>> vocabulary = Vocabulary.learn({"red wine": 1, "red rose": 1, "white wine": 1})
    >>> vocabulary.telling_words("A RED wine", "red wine, dry")
    ['wine', 'RED']
    """

    hashes: bytes = b""  # of the terms, ascending; a term's number is its position here
    idf: bytes = b""
    loadings: bytes = b""  # terms by components
    most_terms: int = 0  # in one cell, so that a few long cells cannot fill the memory
    spelled: bool = False  # whether runs of 3 and 4 characters are terms, besides words and pairs

    @classmethod
    def learn(cls, counts: Mapping[str, int]) -> "Vocabulary":
        """Learn from each distinct cell and its count. Empty if no two rows share a term."""
        texts = sorted(counts)
        characters = sum(map(len, texts))
        spelled = characters <= _SPELLED_UP_TO * len(texts)
        texts = texts[:: 1 + characters // _SAMPLED_CHARACTERS]
        rows = np.array([counts[text] for text in texts])
        terms = count_terms(texts, cls(spelled=spelled)._tokenize)
        tfidf = TfIdf.learn(terms, rows, least_rows=2, most_terms=_MOST_TERMS)
        if not len(tfidf.hashes):
            return cls()
        weights = tfidf.transform(terms)
        needed = np.quantile(np.diff(weights.indptr), _COVERED, method="higher")
        loadings = coarsened(principal_axes(weights, _COMPONENTS)[0], _LOADING_BITS, axis=1)
        return cls(
            hashes=_packed(tfidf.hashes, "hashes"),
            idf=_packed(tfidf.idf, "idf"),
            loadings=_packed(loadings.T, "loadings"),
            most_terms=int(np.clip(needed, 1, _MOST_IN_A_CELL)),
            spelled=spelled,
        )

    def __len__(self) -> int:
        return len(self._array("hashes"))

    @property
    def n_components(self) -> int:
        return len(self._array("loadings")) // max(1, len(self))

    def transform(self, texts: Sequence[str]) -> sparse.csr_array:
        """Cells by terms: each cell's TF-IDF, of unit length. With no known term it is zeros."""
        return self._tfidf.transform(count_terms(texts, self._tokenize))

    def encode(self, texts: Sequence[str]) -> tuple[NDArray[np.float64], sparse.csr_array]:
        """Each cell's principal components, and the weights of its heaviest terms."""
        weights = self.transform(texts)
        return weights @ self._loadings, _heaviest(weights, self.most_terms)

    def telling_words(self, text: str, other: str, most: int = 3) -> list[str]:
        """The words of `text` that add most to its similarity to `other`, the strongest first."""
        return self._tfidf.shared_words(text, other, self._tokenize)[:most]

    def check(self) -> None:
        """Refuse arrays from a file that do not describe the same terms."""
        hashes, idf, loadings = map(self._array, _ARRAYS)
        require(len(idf) == len(hashes) and len(loadings) == len(hashes) * self.n_components)
        require(np.all(hashes[:-1] < hashes[1:]) and np.all(np.isfinite(idf) & (idf > 0)))
        require(np.isfinite(loadings).all() and 0 <= self.most_terms <= _MOST_IN_A_CELL)

    def _array(self, name: str) -> NDArray[Any]:
        return np.frombuffer(getattr(self, name), _ARRAYS[name])

    @cached_property
    def _loadings(self) -> NDArray[np.float64]:
        return self._array("loadings").reshape(len(self), -1).astype(np.float64)

    @cached_property
    def _tfidf(self) -> TfIdf:
        return TfIdf(self._array("hashes"), self._array("idf"))

    def _tokenize(self, letters: Letters) -> list[Found]:
        runs = [letters.runs(3), letters.runs(4)] if self.spelled else []
        return [letters.words, letters.pairs, *runs]


def _packed(values: NDArray[Any], name: str) -> bytes:
    return values.astype(_ARRAYS[name]).tobytes()


def _heaviest(weights: sparse.csr_array, most: int) -> sparse.csr_array:
    """Each line's `most` heaviest weights, brought back to unit length."""
    sizes = np.diff(weights.indptr)
    if sizes.max(initial=0) <= most:
        return weights
    cells = np.repeat(np.arange(len(sizes)), sizes)
    lightness = ~weights.data.astype(np.float32).view(np.uint32)  # one key sorts faster than two
    heaviest = np.argsort(cells << 32 | lightness, kind="stable")
    kept = np.zeros(len(cells), bool)
    kept[heaviest] = np.arange(len(cells)) - weights.indptr[cells] < most
    values, cells = weights.data[kept], cells[kept]
    # A line that loses nothing is left as it is, so that its bits do not depend on its batch.
    lengths = np.sqrt(np.bincount(cells, values**2, len(sizes)))
    values /= np.where(sizes > most, lengths, 1)[cells]
    starts = np.append(0, sizes.clip(max=most).cumsum())
    return sparse.csr_array((values, weights.indices[kept], starts), weights.shape)
