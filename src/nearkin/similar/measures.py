"""One column as coordinates, in which two unrelated cells are about 1 apart."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from nearkin.auto.constants import TAILS, Tails
from nearkin.auto.scaling import centre_and_spread
from nearkin.table import Column
from nearkin.table.kinds.free_text import distinct_texts
from nearkin.table.words.terms import CountedTerms, Letters, batches, counted_terms

HALF = np.sqrt(0.5)  # two coordinates of this size at right angles are 1 apart


@dataclass(frozen=True)
class Constants:
    """What the distance depends on, besides the rows. A model saves its own copy in its file."""

    tails: Tails
    linear_up_to: float  # standard deviations, about; beyond, a number is compared by its logarithm
    spelled_up_to: int  # characters in the average cell; longer cells are compared by their words
    spare_terms: int  # coordinates that the terms which no training cell has are hashed to


CONSTANTS = Constants(TAILS, linear_up_to=2.0, spelled_up_to=100, spare_terms=4096)


@dataclass(frozen=True, eq=False)
class Amounts:
    """A number, a date, or the parts of a vector or a place, which are scaled together."""

    centre: np.ndarray
    spread: float
    linear_up_to: float

    @classmethod
    def learn(cls, block: np.ndarray, constants: Constants) -> Self:
        known = block[~np.isnan(block[:, 0])]
        centre, spreads = np.array([centre_and_spread(own, constants.tails) for own in known.T]).T
        return cls(centre, float(np.hypot.reduce(spreads)) or 1.0, constants.linear_up_to)

    def coordinates(self, block: np.ndarray) -> np.ndarray:
        """A gap lies at the centre, but off along a last axis of its own."""
        with np.errstate(over="ignore"):
            scores = (block / self.spread - self.centre / self.spread).clip(-1e100, 1e100)
        if block.shape[1] == 1:
            scores = self.linear_up_to * np.arcsinh(scores / self.linear_up_to)
        return HALF * np.column_stack([np.nan_to_num(scores), np.isnan(block[:, 0])])


@dataclass(frozen=True)
class LevelAxes:
    """A category: an axis for each level, one for those that are unseen, and one for a gap."""

    count: int

    @classmethod
    def learn(cls, block: np.ndarray, constants: Constants) -> Self:
        return cls(int(np.nanmax(block, initial=-1)) + 1)

    def coordinates(self, block: np.ndarray) -> sparse.csr_array:
        axes = np.nan_to_num(block[:, 0].clip(max=self.count), nan=self.count + 1).astype(np.int64)
        lines = np.full(len(axes), HALF), axes, np.arange(len(axes) + 1)
        return sparse.csr_array(lines, (len(axes), self.count + 2))


@dataclass(frozen=True, eq=False)
class Spelling:
    """Text as TF-IDF, so that a squared distance is 1 less the cosine. Gaps have the last axis."""

    by_words: bool  # or else by runs of three characters, of which a typo spoils only a few
    hashes: np.ndarray
    rarities: np.ndarray

    @classmethod
    def learn(cls, column: Column, constants: Constants) -> Self:
        texts = distinct_texts(column)[0]
        by_words = sum(map(len, texts)) > constants.spelled_up_to * len(texts)
        found = [_terms(texts[span], by_words).hashes for span in batches(texts)]
        hashes, counts = np.unique(np.concatenate(found), return_counts=True)
        counts = np.append(counts, np.zeros(constants.spare_terms))
        return cls(by_words, hashes, 1 + np.log((1 + len(texts)) / (1 + counts)))

    def coordinates(self, column: Column) -> sparse.csr_array:
        texts, positions = distinct_texts(column)
        weights = self.weights([*texts, ""])
        lengths = np.sqrt(weights.power(2).sum(axis=1))
        weights.data *= HALF / np.repeat(lengths, np.diff(weights.indptr))
        gaps = sparse.csr_array(HALF * (lengths == 0)[:, None])
        return sparse.hstack([weights, gaps], "csr")[positions]

    def weights(self, texts: list[str]) -> sparse.csr_array:
        """Each text's TF-IDF, before it is brought to one length."""
        return sparse.vstack([self._weights(texts[span]) for span in batches(texts)], "csr")

    def _weights(self, texts: list[str]) -> sparse.csr_array:
        terms = _terms(texts, self.by_words)
        axes = np.searchsorted(self.hashes, terms.hashes)
        known = np.append(self.hashes, -1)[axes] == terms.hashes
        spare = len(self.rarities) - len(self.hashes)
        axes = np.where(known, axes, len(self.hashes) + terms.hashes % spare)
        values = np.sqrt(terms.counts) * self.rarities[axes]
        return sparse.csr_array((values, (terms.cells, axes)), (len(texts), len(self.rarities)))


def _terms(texts: list[str], by_words: bool) -> CountedTerms:
    if by_words:
        return counted_terms(Letters(texts).words)
    letters = Letters(texts).run_together()
    return counted_terms(letters.runs(3), letters.ends)
