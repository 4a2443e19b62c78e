"""Blocking and comparison: which pairs of records are worth a look, and how alike each is."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nearkin.core import progress
from nearkin.core.threads import run_all, spans
from nearkin.kernels import linkage as kernels
from nearkin.linkage.records import Records

# A record's candidates are its nearest few, and then ever farther ones. Those show where its
# neighbourhood ends, even if hundreds of records are of one thing.
RANKS = np.array([0, 1, 2, 3, 4, 5, 6, 7, 23, 71, 215, 647])
_SHORTLIST = 40
_BUDGET = 4000  # entries of the inverted index for each record, which keeps the time linear
_CELLS_AT_ONCE, _QUERIES_AT_ONCE = 1 << 18, 1 << 11

# The levels of agreement of two cells: five of likeness, of which the third is alike, and two more.
_LIKENESS_BOUNDS = np.array([0.15, 0.35, 0.55, 0.75])
ALIKE, EQUAL, GAP = 2, 5, 6
_CONTAINED = 0.85  # the likeness of a cell to a longer one that holds all of it


def candidates(records: Records, n_jobs: int | None) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of each record with those at the `RANKS`, once each, and the lesser first."""
    count, split = len(records), records.split
    sides = [range(count)] if split is None else [range(split), range(split, count)]
    keys = []
    for asking, others in zip(sides, reversed(sides), strict=True):
        found = _ranked(records, asking, others, n_jobs)
        own = np.arange(asking.start, asking.stop)[:, None]
        keys.append((np.minimum(own, found) << 32 | np.maximum(own, found))[own != found])
    pairs = np.sort(np.concatenate(keys))
    pairs = pairs[np.diff(pairs, prepend=-1) > 0]
    return (pairs >> 32).astype(np.int32), pairs.astype(np.int32)


def _ranked(records: Records, asking: range, others: range, n_jobs: int | None) -> np.ndarray:
    """For each asking record, the others at the ranks. Where too few share a term, any will do."""
    terms, lengths = records.terms, records.lengths
    index = kernels.invert(terms, others.start, others.stop, _BUDGET)
    shape = len(asking), len(RANKS)
    found = np.random.default_rng(0).integers(others.start, others.stop, shape, np.int32)
    with progress.task("Finding candidates", len(asking)) as advance:

        def search(span: slice) -> None:
            start = asking.start + span.start
            kernels.search(terms, lengths, index, start, _BUDGET, _SHORTLIST, RANKS, found[span])
            advance(span.stop - span.start)

        run_all(search, spans(len(asking), _QUERIES_AT_ONCE), n_jobs)
    return found


@dataclass(frozen=True, eq=False)
class Pairs:
    """Pairs of records, with how alike they are."""

    first: np.ndarray
    second: np.ndarray
    cosine: np.ndarray  # of the whole records
    rarest: np.ndarray  # the IDF of the rarest word that both have
    levels: np.ndarray  # pairs by columns: the level of agreement

    @classmethod
    def compare(
        cls, records: Records, first: np.ndarray, second: np.ndarray, n_jobs: int | None
    ) -> Self:
        """Compare the records at these positions."""
        terms, lengths, places = records.terms, records.lengths, records.places
        cosine, rarest = np.empty((2, len(first)), np.float32)
        levels = np.empty((len(first), terms.values.shape[1]), np.uint8, order="F")

        def compare(span: slice) -> None:
            a, b = first[span], second[span]
            products, rarest[span], found = kernels.compare(terms, records.word_weights, a, b)
            cosine[span] = products / lengths[a] / lengths[b]
            one, other = terms.values[a], terms.values[b]
            spelling = np.maximum(np.sqrt(found.prod(axis=0)), _CONTAINED * found.max(axis=0))
            size = 1 - 2 * np.sqrt(abs(places[one] - places[other]))
            level = np.digitize(np.where(records.amounts, size, spelling), _LIKENESS_BOUNDS)
            levels[span] = np.select([(one == 0) | (other == 0), one == other], [GAP, EQUAL], level)
            advance(span.stop - span.start)

        with progress.task("Comparing pairs", len(first)) as advance:
            run_all(compare, spans(len(first), 1 + _CELLS_AT_ONCE // levels.shape[1]), n_jobs)
        return cls(first, second, cosine, rarest, levels)
