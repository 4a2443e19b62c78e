"""Tokenise text in any script into terms: words, word bigrams and character n-grams.

A term is known by a 32-bit hash, so that a batch of cells is cut up by array operations alone.
Saved models hold these hashes: any change to them needs a new model format.
"""

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]
Found = tuple[NDArray[np.int64], Hashes]  # the cell and the hash of each occurrence of a term
Tokenizer = Callable[["Letters"], list[Found]]  # chooses which sorts of term to find

_SPACE, _LETTER, _ALONE, _IGNORED = range(4)
_UNSPACED = (  # scripts with no space between words: each character counts as a word
    (0x0E00, 0x0EFF),  # Thai, Lao
    (0x1000, 0x109F),  # Myanmar
    (0x1780, 0x17FF),  # Khmer
    (0x3040, 0x30FF),  # kana
    (0x3400, 0x9FFF),  # Han
    (0x20000, 0x323AF),
)
UNSPACED = "[" + "".join(f"{chr(first)}-{chr(last)}" for first, last in _UNSPACED) + "]"
_ODD = np.uint64(0x9E3779B97F4A7C15)
_CHARACTERS_AT_ONCE = 1 << 18


class CountedTerms(NamedTuple):
    """The distinct terms of each cell, in order of cell and then of hash."""

    cells: NDArray[np.int64]
    hashes: NDArray[np.uint32]
    counts: NDArray[np.int64]
    n_cells: int  # with those that have no term


class Letters:
    """A batch of cells without letter case, accents or punctuation, with a space around each word.

    Examples
    --------
    >>> one, other = Letters(["Château Latour"]), Letters(["chateau,  LATOUR."])
    >>> np.array_equal(one.runs(3), other.runs(3))
    True
    """

    def __init__(self, texts: Sequence[str]) -> None:
        padded = [f" {unicodedata.normalize('NFKD', text).casefold()} " for text in texts]
        codes = np.frombuffer("".join(padded).encode("utf-32-le"), "<u4")
        cells = np.repeat(np.arange(len(padded)), [len(text) for text in padded])
        sorts = _sorts(codes)
        kept = np.flatnonzero(sorts != _IGNORED)
        spaces, own = sorts[kept] == _SPACE, cells[kept]
        repeated = np.zeros(len(kept), bool)
        repeated[1:] = spaces[1:] & spaces[:-1] & (own[1:] == own[:-1])
        kept = kept[~repeated]
        self._cells, self._sorts = cells[kept], sorts[kept]
        self._codes = np.where(self._sorts == _SPACE, ord(" "), codes[kept]).astype(np.uint64)

    def runs(self, length: int) -> Found:
        """Every character n-gram of that length."""
        count = max(0, len(self._codes) - length + 1)
        hashes = np.full(count, length, np.uint64)
        for offset in range(length):
            hashes = hashes * _ODD + self._codes[offset : offset + count]
        within = self._cells[:count] == self._cells[length - 1 :]
        return self._cells[:count][within], mixed(hashes[within])

    @cached_property
    def ends(self) -> Found:
        """Each cell's first and last character, which is all that a typo leaves of a short one."""
        cells, hashes = self.runs(2)
        outer = (np.diff(cells, prepend=-1) > 0) | (np.diff(cells, append=len(self._cells)) > 0)
        return cells[outer], hashes[outer]

    def run_together(self) -> "Letters":
        """The same without the spaces between words, which people misplace."""
        inner = np.zeros(len(self._cells), bool)
        inner[1:-1] = (self._cells[:-2] == self._cells[2:]) & (self._sorts[1:-1] == _SPACE)
        joined = Letters([])
        joined._cells, joined._sorts = self._cells[~inner], self._sorts[~inner]
        joined._codes = self._codes[~inner]
        return joined

    @cached_property
    def words(self) -> Found:
        """Every word. A symbol, such as an emoji or a currency sign, is a word of its own."""
        places = np.flatnonzero(self._sorts != _SPACE)
        begins = (self._sorts[places] == _ALONE) | (self._sorts[places - 1] != _LETTER)
        starts = np.flatnonzero(begins)
        offsets = np.arange(len(places)) - starts[np.cumsum(begins) - 1]
        letters = mixed(self._codes[places] + (offsets.astype(np.uint64) << np.uint64(32)))
        return self._cells[places[starts]], mixed(np.add.reduceat(letters, starts))

    @cached_property
    def pairs(self) -> Found:
        """Every word bigram."""
        cells, hashes = self.words
        within = cells[:-1] == cells[1:]
        return cells[1:][within], mixed(hashes[:-1] * _ODD + hashes[1:])[within]


def count_terms(texts: Sequence[str], tokenizer: Tokenizer) -> CountedTerms:
    """Each cell's distinct terms, with the number of times that it has them."""
    half, counted = np.uint64(32), []
    for span in batches(texts):
        # A key is a cell's number and then a hash, so that one sort orders by both.
        keys = [
            (span.start + cells).astype(np.uint64) << half | hashes >> half
            for cells, hashes in tokenizer(Letters(texts[span]))
        ]
        counted.append(np.unique(np.concatenate(keys), return_counts=True))
    distinct, counts = map(np.concatenate, zip(*counted, strict=True))
    cells = (distinct >> half).astype(np.int64)
    return CountedTerms(cells, distinct.astype(np.uint32), counts, len(texts))


def words_in(text: str) -> list[str]:
    """A cell's words as they were typed, for a reader. Unspaced script comes in twos."""
    words = []
    for sort, run in groupby(text, _shown_sort):
        letters = "".join(run)
        if sort == _LETTER:
            words.append(letters)
        elif sort == _ALONE:
            words += [first + second for first, second in pairwise(letters)] or [letters]
    return words


def batches(texts: Sequence[str]) -> Iterator[slice]:
    """Spans of cells that are short enough together to be cut up in the processor's cache."""
    numbers = np.cumsum([len(text) + 2 for text in texts]) // _CHARACTERS_AT_ONCE
    bounds = [0, *(np.flatnonzero(np.diff(numbers)) + 1).tolist(), len(texts)]
    return (slice(start, stop) for start, stop in pairwise(bounds))


def mixed(values: Hashes) -> Hashes:
    """SplitMix64's last step, after which every bit depends on every bit of the value."""
    values = (values ^ values >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ values >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return values ^ values >> np.uint64(31)


def _sorts(codes: NDArray[np.uint32]) -> NDArray[np.uint8]:
    sorts = _ASCII_SORTS[np.minimum(codes, 127)]
    if len(others := np.flatnonzero(codes > 127)):
        distinct, positions = np.unique(codes[others], return_inverse=True)
        sorts[others] = np.array([_sort_of(code) for code in distinct.tolist()])[positions]
    return sorts


def _shown_sort(character: str) -> int:
    sort = _sort_of(ord(character))
    return _LETTER if sort == _IGNORED else sort


@cache
def _sort_of(code: int) -> int:
    character = chr(code)
    category = unicodedata.category(character)
    accent, variant = 0x0300 <= code <= 0x036F, 0xFE00 <= code <= 0xFE0F
    if accent or variant or category == "Cf" or character in "'’":
        return _IGNORED
    # A code that Python's Unicode has yet to assign is most likely a new emoji.
    if category[0] == "S" or category == "Cn" or character in "!?%&#@":
        return _ALONE
    if category[0] not in "LMN":
        return _SPACE
    return _ALONE if any(first <= code <= last for first, last in _UNSPACED) else _LETTER


_ASCII_SORTS = np.array([_sort_of(code) for code in range(128)], np.uint8)
