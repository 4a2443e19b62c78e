"""Rows as records: each cell is a bag of terms, which may be found in any cell of another record.

Numbers and dates are first written in one way, so that `$1,200` equals `1200.0`. Text is cut into
words and into runs of characters, which survive a typo or a misplaced hyphen.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.kernels import linkage as kernels
from nearkin.table import Column
from nearkin.table.parse.contents import read_contents
from nearkin.table.parse.gaps import without_gaps
from nearkin.table.table import distinct, strings
from nearkin.table.words.terms import Found, Letters, batches, count_terms

_WORD = np.uint64(1 << 32)  # the bit of a term's hash that tells a word from a run of characters
_MODEL_NUMBER = r"^(?:.*\pL.*\pN.*|.*\pN.*\pL.*)$"
_SHORTEST_MODEL_NUMBER = 4
_LONE_TERM = 0.4  # of its weight: a term that one record alone has is often a typo
_LONGEST = 1000  # characters of a cell that are cut into terms
_BY_BOTH = [("bare", "ascending"), ("typed", "ascending")]
_LEAST_RANGE, _ALIKE_IN_LENGTH = 500, 0.8
_LEAST_NAMING = 10**6  # a shorter code may as well be a price or a weight
_DAY = 86_400


class Cells(NamedTuple):
    """One column of the records."""

    values: np.ndarray  # a number for each record, the same for equal cells; 0 for a gap
    texts: pa.Array  # of the values from 1 up
    amounts: bool  # whether they are measured, and so compared by size and not by spelling
    naming: bool = True  # whether a cell can name a thing, as no amount or short number does

    @classmethod
    def read(cls, columns: Sequence[Column], as_text: bool = False) -> Self:
        """From the column of each table in turn."""
        contents = [] if as_text else [read_contents(column) for column in columns]
        holds = {each.holds for each in contents}
        if len(holds) == 1 and "text" not in holds:
            numbers = np.concatenate([each.parsed.values for each in contents])
            # As numbers, odd cells would be lost, and so would the last digits of long ones.
            if not (any(c.odd or c.slips for c in contents) or (abs(numbers) > 2**53).any()):
                return cls.of_numbers(numbers, "date" in holds)
        texts = [without_gaps(column.trimmed).cast(pa.large_string()) for column in columns]
        return cls.of_text(pa.concat_arrays(texts))

    def take(self, rows: np.ndarray | slice) -> "Cells":
        """The cells of some of the records."""
        return self._replace(values=self.values[rows])

    @classmethod
    def of_text(cls, texts: pa.Array) -> Self:
        """Cells are equal whatever their letter case, spaces and punctuation."""
        typed, positions = distinct(texts)
        bare = pc.replace_substring_regex(pc.utf8_lower(typed), r"[\pP\pZ\s]+", "")
        order = pc.sort_indices(pa.table([bare, typed], ["bare", "typed"]), _BY_BOTH).to_numpy()
        order = order[pc.binary_length(bare).to_numpy()[order] > 0]
        ranks, values = distinct(bare.take(order))[1], np.zeros(len(typed) + 1, np.int32)
        values[order] = ranks + 1
        return cls(values[positions], typed.take(order[np.diff(ranks, prepend=-1) > 0]), False)

    @classmethod
    def of_numbers(cls, numbers: np.ndarray, dates: bool) -> Self:
        """Dates and codes are spelled, since people mistype them; others are amounts."""
        known, values = np.isfinite(numbers), np.zeros(len(numbers), np.int32)
        sizes, ranks = np.unique(numbers[known], return_inverse=True)
        values[known] = ranks + 1
        if dates and not (sizes % _DAY).any():
            return cls(values, pa.array((sizes // _DAY).astype("M8[D]").astype(str)), False)
        whole = not (dates or (sizes % 1).any())
        coded = whole and _are_codes(sizes)
        texts = pa.array(sizes.astype(int) if whole else sizes).cast("str")
        return cls(values, texts, not coded, coded and bool(np.median(sizes) >= _LEAST_NAMING))


def _are_codes(numbers: np.ndarray) -> bool:
    """Whether whole numbers are like postcodes or telephone numbers, and unlike counts or years."""
    if not len(numbers) or np.ptp(numbers) < _LEAST_RANGE:
        return False
    lengths = np.bincount(np.log10(abs(numbers).clip(1)).astype(int) + 1)
    return bool(lengths[4:].max(initial=0) >= _ALIKE_IN_LENGTH * len(numbers))


def model_numbers(columns: Sequence[Cells]) -> Cells:
    """A further column, with each record's words that mix letters and digits, such as `KX-250`."""
    found = [pa.repeat("", len(columns[0].values))]
    for cells in (cells for cells in columns if not cells.amounts):
        text = pc.utf8_slice_codeunits(cells.texts, 0, _LONGEST).cast(pa.string())
        words = pc.utf8_split_whitespace(pc.replace_substring_regex(text, r"\pP+", ""))
        flat = words.flatten()
        kept = pc.match_substring_regex(flat, _MODEL_NUMBER).to_numpy(zero_copy_only=False)
        kept &= pc.utf8_length(flat).to_numpy() >= _SHORTEST_MODEL_NUMBER
        owners = pc.list_parent_indices(words).to_numpy()[kept] + 1
        starts = np.searchsorted(owners, np.arange(len(words) + 2)).astype(np.int32)
        joined = pc.binary_join(pa.ListArray.from_arrays(starts, flat.filter(kept)), " ")
        found.append(joined.take(cells.values))
    return Cells.of_text(pc.binary_join_element_wise(*found, " "))


@dataclass(frozen=True, eq=False)
class Records:
    """The rows of one table, or of two in turn, with the terms of their cells.

    A record is a TF-IDF vector of all its terms. A long cell is scaled down halfway, so that a
    description neither drowns a name nor counts the same as a one-letter code.
    """

    terms: kernels.Terms
    word_weights: np.ndarray  # of each term: its IDF if it is a word, and otherwise 0
    amounts: np.ndarray  # which columns hold amounts
    naming: np.ndarray  # and which can name a thing
    split: int | None  # the first record of the second table

    @classmethod
    def of(cls, columns: Sequence[Cells], split: int | None = None) -> Self:
        """The records with these columns, and after them the column of `model_numbers`."""
        columns = [*columns, model_numbers(columns)]
        offsets = np.cumsum([0, *(len(cells.texts) for cells in columns)], dtype=np.int32)
        values = np.column_stack([cells.values for cells in columns])
        values += offsets[:-1] * (values > 0)
        pieces = [(np.zeros(1, np.int64), np.zeros(0, np.uint32))]
        pieces += [piece for cells in columns for piece in _terms_of(cells)]
        sizes = np.concatenate([size for size, _ in pieces])
        hashes, terms = _numbered([own for _, own in pieces])
        del pieces
        starts = np.append(0, np.cumsum(sizes))
        cells = np.bincount(values.ravel(), minlength=len(sizes))
        frequencies = kernels.frequencies(starts, terms, cells, len(hashes)).clip(max=len(values))
        idf = np.log((len(values) + 1) / (frequencies + 0.5)).astype(np.float32)
        weights = np.where(frequencies > 1, idf, _LONE_TERM * idf)
        scales = (kernels.totals(starts, terms, weights) + 1e-9) ** -0.25
        amounts, naming = np.array([(cells.amounts, cells.naming) for cells in columns]).T
        words = idf * (hashes & 1).astype(np.float32)
        vectors = kernels.Terms(values, starts, terms, weights, scales)
        return cls(vectors, words, amounts, naming, split)

    def __len__(self) -> int:
        return len(self.terms.values)

    @cached_property
    def lengths(self) -> np.ndarray:
        """The length of each record's vector."""
        return kernels.lengths(self.terms)

    @cached_property
    def places(self) -> np.ndarray:
        """For each value, the share of its column's cells that come before it, from 0 to 1."""
        places = np.zeros(len(self.terms.scales), np.float32)
        for column in self.terms.values.T[self.amounts]:
            values, counts = np.unique(column[column > 0], return_counts=True)
            places[values] = (np.cumsum(counts) - counts / 2) / counts.sum()
        return places

    @cached_property
    def power(self) -> np.ndarray:
        """How well each column tells records apart: 1 if all differ, and 0 if it is empty."""
        present = (self.terms.values > 0).sum(axis=0)
        different = [np.count_nonzero(np.bincount(column)[1:]) for column in self.terms.values.T]
        return (np.log1p(different) / np.log1p(len(self)) * present / len(self)).astype(np.float32)


def _numbered(hashes: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The distinct hashes, and the position of each given one among them."""
    encoded = pa.chunked_array(hashes, pa.uint32()).dictionary_encode().combine_chunks()
    return encoded.dictionary.to_numpy(), np.array(encoded.indices)


def _terms_of(cells: Cells) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """In batches: how many terms each value has, and their hashes."""
    texts = strings(pc.utf8_slice_codeunits(cells.texts, 0, _LONGEST))
    for span in batches(texts) if texts else ():
        terms = count_terms(texts[span], _whole if cells.amounts else _spelling)
        yield np.bincount(terms.cells, minlength=terms.n_cells), terms.hashes


def _spelling(letters: Letters) -> list[Found]:
    joined, (cells, words) = letters.run_together(), letters.words
    runs = [joined.ends, joined.runs(3), joined.runs(4)]
    return [(cells, words | _WORD), *((own, hashes & ~_WORD) for own, hashes in runs)]


def _whole(letters: Letters) -> list[Found]:
    cells, words = letters.run_together().words
    return [(cells, words & ~_WORD)]
