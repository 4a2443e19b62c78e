"""Encoders: a column's cells as coordinates, in which two unrelated cells are about 1 apart.

An encoder has `width` axes, of which the last marks a gap.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from nearkin.core.codec import require
from nearkin.core.threads import spans
from nearkin.distance import TAILS, Scaling, Tails, compress_tails
from nearkin.table import Column
from nearkin.table.kinds.free_text import distinct_texts
from nearkin.table.table import tally
from nearkin.table.words.terms import Found, Letters, count_terms
from nearkin.table.words.tfidf import TfIdf

_CELLS_AT_ONCE = 1 << 16
_HALF = np.sqrt(0.5)  # two coordinates of this size at right angles are 1 apart


@dataclass(frozen=True)
class Constants:
    """The constants that the distance depends on. A model saves its own copy in its file."""

    tails: Tails
    spelled_up_to: int  # characters in the average cell; longer cells are compared by their words
    spare_terms: int  # coordinates that the terms which no training cell has are hashed to
    pooled_share: float  # of the squared distance, for all the text of a row as one
    least_idf: float  # in that text, of a term that every row has
    gaps_agree: bool  # outside text; true in models of format 2

    def check(self) -> None:
        """Refuse a saved constant that is not positive, or is so large as to fill the memory."""
        require(0 < self.spelled_up_to < 2**20 and 0 < self.spare_terms < 2**20)
        require(0 <= self.pooled_share < 1 and 0 < self.least_idf < 2**20)


# Z-scores are hardly ever clipped, because only equal cells may be 0 apart and said to agree.
CONSTANTS = Constants(
    replace(TAILS, linear_up_to=2.0, farthest=1e100),
    spelled_up_to=100,
    spare_terms=4096,
    pooled_share=0.95,
    least_idf=0.3,
    gaps_agree=False,
)


@dataclass(frozen=True, eq=False)
class ScaledNumbers:
    """The encoder of a number or a date, or of a vector or a place, whose parts scale together.

    It takes robust z-scores. A single number's tails are then compressed; a block keeps its shape.
    """

    scaling: Scaling

    @classmethod
    def learn(cls, block: np.ndarray, constants: Constants) -> Self:
        """The encoder on the scale of these cells."""
        one_block = np.zeros(block.shape[1], np.int64)
        return cls(Scaling.fit(block, constants.tails).pooled(one_block, squared=True))

    @property
    def width(self) -> int:
        return len(self.scaling.centres) + 1

    def coordinates(self, block: np.ndarray) -> np.ndarray:
        """The z-scores, and a last axis that marks a gap. On the others, a gap is at the centre."""
        out = np.empty((len(block), self.width))
        out[:, -1] = _HALF * np.isnan(block[:, 0])
        for span in spans(len(block), 1 + _CELLS_AT_ONCE // self.width):
            scores = self.scaling.z_scores(block[span].astype(np.float64))
            if block.shape[1] == 1:
                scores = compress_tails(scores, self.scaling.tails)
            out[span, :-1] = _HALF * np.nan_to_num(scores)
        return out


@dataclass(frozen=True)
class OneHot:
    """The encoder of a category: an axis for each level, one for unseen levels, one for a gap."""

    count: int

    @classmethod
    def learn(cls, block: np.ndarray, constants: Constants) -> Self:
        """The encoder of the levels among these codes."""
        return cls(int(np.nanmax(block, initial=-1)) + 1)

    @property
    def width(self) -> int:
        return self.count + 2

    def coordinates(self, block: np.ndarray) -> sparse.csr_array:
        """A line for each cell, with one entry, on the axis of its level."""
        axes = np.nan_to_num(block[:, 0].clip(max=self.count), nan=self.count + 1).astype(np.int64)
        lines = np.full(len(axes), _HALF), axes, np.arange(len(axes) + 1)
        return sparse.csr_array(lines, (len(axes), self.width))


@dataclass(frozen=True, eq=False)
class TextEncoder:
    """The encoder of text: TF-IDF, scaled so that a squared distance is 1 less the cosine."""

    by_words: bool  # or else by runs of three characters, of which a typo spoils only a few
    tfidf: TfIdf

    @classmethod
    def learn(cls, column: Column, constants: Constants) -> Self:
        texts = distinct_texts(column)[0]
        by_words = sum(map(len, texts)) > constants.spelled_up_to * len(texts)
        terms = count_terms(texts, _words if by_words else _trigrams)
        tfidf = TfIdf.learn(terms, np.ones(len(texts)), spare_axes=constants.spare_terms)
        return cls(by_words, tfidf)

    @property
    def width(self) -> int:
        return len(self.tfidf.idf) + 1

    def coordinates(self, column: Column) -> sparse.csr_array:
        texts, positions = distinct_texts(column)
        terms = count_terms([*texts, ""], _words if self.by_words else _trigrams)
        return _with_gaps(self.tfidf.transform(terms))[positions]

    def shared_words(self, text: str, other: str) -> list[str]:
        """The words of `text` that `other` has too, the rarest first. It is for long texts."""
        return self.tfidf.shared_words(text, other, _words)


@dataclass(frozen=True, eq=False)
class PooledText:
    """The encoder of all the text of a row as one, so that a word counts wherever it stands.

    A term counts once in a cell, and a long cell is scaled down halfway.
    """

    tfidf: TfIdf

    @classmethod
    def learn(cls, columns: Sequence[Column], constants: Constants) -> Self:
        """The encoder in which a term is rare if few cells of any of these columns have it."""
        cells = [distinct_texts(column) for column in columns]
        terms = count_terms([text for texts, _ in cells for text in texts], _trigrams_and_words)
        rows = np.concatenate([tally(positions, len(texts)) for texts, positions in cells])
        tfidf = TfIdf.learn(terms, rows, spare_axes=constants.spare_terms)
        by_rows = tfidf.idf - 1 - np.log((1 + rows.sum()) / (1 + len(columns[0])))
        return cls(replace(tfidf, idf=by_rows.clip(0) + constants.least_idf))

    @property
    def width(self) -> int:
        return len(self.tfidf.idf) + 1

    def coordinates(self, columns: Sequence[Column]) -> sparse.csr_array:
        """A line for each row."""
        pooled = sparse.csr_array((len(columns[0]), len(self.tfidf.idf)))
        for texts, positions in map(distinct_texts, columns):
            terms = count_terms([*texts, ""], _trigrams_and_words)
            weights = self.tfidf.weights(terms._replace(counts=np.ones_like(terms.counts)))
            pooled += _over_length(weights, 0.5)[positions]
        return _with_gaps(_over_length(pooled, 1))


def _over_length(vectors: sparse.csr_array, power: float) -> sparse.csr_array:
    """Divide each vector, in place, by a power of its length."""
    vectors.data /= np.repeat((vectors**2).sum(axis=1) ** (power / 2), np.diff(vectors.indptr))
    return vectors


def _with_gaps(vectors: sparse.csr_array) -> sparse.csr_array:
    """The coordinates of unit vectors, where an empty one is a gap."""
    gaps = sparse.csr_array((np.diff(vectors.indptr) == 0)[:, None])
    return _HALF * sparse.hstack([vectors, gaps], "csr")


def _trigrams_and_words(letters: Letters) -> list[Found]:
    return [letters.runs(3), letters.words]


def _words(letters: Letters) -> list[Found]:
    return [letters.words]


def _trigrams(letters: Letters) -> list[Found]:
    joined = letters.run_together()
    return [joined.runs(3), joined.ends]


Encoder = ScaledNumbers | OneHot | TextEncoder
