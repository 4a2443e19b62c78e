"""Encode text by TF-IDF, and by its leading principal components (latent semantic analysis).

A term's weight in a cell is the square root of its count times its inverse document frequency
(IDF), and each cell is scaled to unit length. The encoding is a few dense *components*, followed by
*slots* for the sparse weights. A slot holds a term's number plus half its weight, heaviest first,
or 0 if it is empty.

No step calls a threaded BLAS, and a cell is encoded without looking at any other. So the result
does not depend, to the last bit, on the threads, the batch or the order of the rows.
"""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from nearkin.core.codec import require
from nearkin.table.words.terms import CountedTerms, Letters, batches, counted_terms, words_in

MOST_SLOTS = 192
_MOST_TERMS = 1 << 15
_COMPONENTS = 8
_SPELLED_UP_TO = 100  # characters in the average cell; longer cells are read by their words alone
_SAMPLED_CHARACTERS = 4_000_000
_COVERED = 0.98  # the share of the training cells that have a slot for each of their terms
_SPARE_COMPONENTS, _ITERATIONS = 6, 4
_ARRAYS = {"hashes": "<u4", "rarities": "<f2", "loadings": "<f2"}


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
    rarities: bytes = b""  # each term's IDF, under the name that it has in the model file
    loadings: bytes = b""  # terms by components
    n_slots: int = 0
    spelled: bool = False  # whether runs of 3 and 4 characters are terms, besides words and pairs

    @classmethod
    def learn(cls, counts: Mapping[str, int]) -> "Vocabulary":
        """Learn from each distinct cell and its count. Empty if no two rows share a term."""
        texts = sorted(counts)
        characters = sum(map(len, texts))
        spelled = characters <= _SPELLED_UP_TO * len(texts)
        texts = texts[:: 1 + characters // _SAMPLED_CHARACTERS]
        rows = np.array([counts[text] for text in texts], np.float64)
        found = [(span, _terms(texts[span], spelled)) for span in batches(texts)]
        hashes, which = np.unique(np.concatenate([t.hashes for _, t in found]), return_inverse=True)
        frequencies = np.bincount(which, np.concatenate([rows[s][t.cells] for s, t in found]))
        commonest = np.argsort(-frequencies, kind="stable")[:_MOST_TERMS]
        kept = np.sort(commonest[frequencies[commonest] >= 2])
        if not len(kept):
            return cls()
        idf = 1 + np.log((1 + rows.sum()) / (1 + frequencies[kept]))
        terms = cls(_packed(hashes[kept], "hashes"), _packed(idf, "rarities"), spelled=spelled)
        weights = sparse.vstack([terms._weights(t, s.stop - s.start) for s, t in found], "csr")
        needed = np.quantile(np.diff(weights.indptr), _COVERED, method="higher")
        loadings = _packed(_leading_directions(weights), "loadings")
        return replace(terms, loadings=loadings, n_slots=int(np.clip(needed, 1, MOST_SLOTS)))

    def __len__(self) -> int:
        return len(self._array("hashes"))

    @property
    def n_components(self) -> int:
        return len(self._array("loadings")) // max(1, len(self))

    def encode(self, texts: Sequence[str]) -> NDArray[np.float64]:
        """Each cell's components, and then its slots."""
        block = np.zeros((len(texts), self.n_components + self.n_slots))
        for span in batches(texts) if len(self) else ():
            weights = self._weights(_terms(texts[span], self.spelled), span.stop - span.start)
            block[span, : self.n_components] = weights @ self._loadings
            _fill_slots(weights, block[span, self.n_components :])
        return block

    def telling_words(self, text: str, other: str, most: int = 3) -> list[str]:
        """The words of `text` that add most to its similarity to `other`, the strongest first."""
        words = list({word.casefold(): word for word in words_in(text)}.values())
        if not (words and len(self)):
            return []
        parts = self._weights(_terms(words, self.spelled), len(words), unit=False)
        whole = self._weights(_terms([other], self.spelled), 1, unit=False)
        shared, own = parts @ (whole.toarray()[0] > 0), parts.sum(axis=1)
        ranked = np.argsort(-shared, kind="stable")
        return [words[at] for at in ranked if shared[at] > own[at] / 2][:most]

    def state(self) -> dict[str, Any]:
        """The vocabulary as JSON."""
        arrays = {name: base64.b64encode(getattr(self, name)).decode() for name in _ARRAYS}
        return arrays | {"n_slots": self.n_slots, "spelled": self.spelled}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Vocabulary":
        """The vocabulary that `state` wrote."""
        arrays = {name: base64.b64decode(state[name], validate=True) for name in _ARRAYS}
        read = cls(**arrays, n_slots=int(state["n_slots"]), spelled=bool(state["spelled"]))
        hashes, rarities, loadings = map(read._array, _ARRAYS)
        require(len(hashes) == len(rarities) > 0 and len(loadings) % len(hashes) == 0)
        require(np.all(hashes[:-1] < hashes[1:]) and np.all(np.isfinite(rarities) & (rarities > 0)))
        require(np.isfinite(loadings).all() and 0 < read.n_slots <= MOST_SLOTS)
        return read

    def _array(self, name: str) -> NDArray[Any]:
        return np.frombuffer(getattr(self, name), _ARRAYS[name])

    @cached_property
    def _loadings(self) -> NDArray[np.float64]:
        return self._array("loadings").reshape(len(self), -1).astype(np.float64)

    def _weights(self, terms: CountedTerms, n_cells: int, unit: bool = True) -> sparse.csr_array:
        """TF-IDF of the known terms, by default in rows of unit length."""
        hashes = self._array("hashes")
        numbers = np.minimum(np.searchsorted(hashes, terms.hashes), len(hashes) - 1)
        known = hashes[numbers] == terms.hashes
        cells, numbers = terms.cells[known], numbers[known]
        weights = np.sqrt(terms.counts[known]) * self._array("rarities")[numbers]
        starts = np.searchsorted(cells, np.arange(n_cells + 1))
        values = _of_unit_length(weights, cells) if unit else weights
        return sparse.csr_array((values, numbers, starts), (n_cells, len(hashes)))


def _terms(texts: Sequence[str], spelled: bool) -> CountedTerms:
    letters = Letters(texts)
    runs = (letters.runs(3), letters.runs(4)) if spelled else ()
    return counted_terms(letters.words, letters.pairs, *runs)


def _packed(values: NDArray[Any], name: str) -> bytes:
    return values.astype(_ARRAYS[name]).tobytes()


def _of_unit_length(weights: NDArray[np.float64], cells: NDArray[Any]) -> NDArray[np.float64]:
    return weights / np.sqrt(np.bincount(cells, weights**2))[cells]


def _fill_slots(weights: sparse.csr_array, slots: NDArray[np.float64]) -> None:
    cells = np.repeat(np.arange(len(slots)), np.diff(weights.indptr))
    ranks = np.arange(len(cells)) - weights.indptr[cells]
    fits = ranks < slots.shape[1]
    lightness = ~weights.data.astype(np.float32).view(np.uint32)  # one key sorts faster than two
    heaviest = np.argsort(cells << 32 | lightness, kind="stable")[fits]
    kept = _of_unit_length(weights.data[heaviest], cells[fits])
    slots[cells[fits], ranks[fits]] = weights.indices[heaviest] + kept / 2


def _leading_directions(weights: sparse.csr_array) -> NDArray[np.float64]:
    """The leading principal axes as columns, by randomised subspace iteration."""
    mean = weights.mean(axis=0)
    size = _COMPONENTS + _SPARE_COMPONENTS
    directions = np.random.RandomState(0).standard_normal((weights.shape[1], size))
    for _ in range(_ITERATIONS):
        scores = weights @ directions - np.einsum("t,tc->c", mean, directions)
        directions = weights.T @ _orthonormal(scores)
    return _orthonormal(directions)[:, :_COMPONENTS]


def _orthonormal(vectors: NDArray[np.float64]) -> NDArray[np.float64]:
    """The left singular vectors, largest first, without those that are only rounding error."""
    squares, rotation = np.linalg.eigh(np.einsum("ni,nj->ij", vectors, vectors))
    real = np.flatnonzero(squares > 1e-10 * squares.max(initial=1.0))[::-1]
    return np.einsum("ni,ij->nj", vectors, rotation[:, real] / np.sqrt(squares[real]))
