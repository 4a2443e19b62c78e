"""Entity resolution from end to end: the likely pairs of two tables, or the groups in one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from nearkin.kernels import linkage as kernels
from nearkin.linkage.evidence import Evidence, weigh
from nearkin.linkage.pairs import Pairs, candidates
from nearkin.linkage.records import Cells, Records

LIKELY = 0.5  # the probability from which a pair is linked, unless the user gives another
_COHESION = 0.6  # of that: the least mean probability between two groups that are to merge
_LEAST_FILLED = 0.5  # of what the usual row has, for equal rows to be one thing


class Linking(NamedTuple):
    """Pairs of rows of two tables, by the first and then the likeliest first."""

    first: np.ndarray
    second: np.ndarray
    probabilities: np.ndarray
    voices: np.ndarray  # pairs by columns: 1 for the pair, -1 against it, or 0


class Grouping(NamedTuple):
    """The rows of a table in groups, and the pairs of rows that hold each group together."""

    groups: np.ndarray  # a number for each row
    first: np.ndarray
    second: np.ndarray
    probabilities: np.ndarray  # 1 for equal rows, and below 1 for any others


def link(columns: Sequence[Cells], split: int, least: float, n_jobs: int | None) -> Linking:
    """The pairs of the `least` probability, of a row before `split` and one from there on."""
    # Equal rows of one table count as one, so that they do not compete for their partner.
    (kept, which), (others, whose) = (
        distinct_rows([cells.take(side) for cells in columns])
        for side in (slice(split), slice(split, None))
    )
    rows = np.append(kept, others + split)
    evidence = _evidence([cells.take(rows) for cells in columns], len(kept), n_jobs)
    likely, pairs = np.flatnonzero(evidence.probabilities >= least), evidence.pairs
    found = (
        pd.DataFrame({"pair": likely, "a": pairs.first[likely], "b": pairs.second[likely]})
        .merge(pd.DataFrame({"a": which}).reset_index(names="first"))
        .merge(pd.DataFrame({"b": whose + len(kept)}).reset_index(names="second"))
    )
    found["doubt"] = 1 - evidence.probabilities[found["pair"]].astype(float)
    ordered = found.sort_values(["first", "doubt", "second"])
    first, second, pair = ordered[["first", "second", "pair"]].to_numpy().T
    return Linking(first, second, evidence.probabilities[pair].astype(float), evidence.voices(pair))


def deduplicate(columns: Sequence[Cells], least: float, n_jobs: int | None) -> Grouping:
    """Group the rows by average linkage, so that one weak link does not chain two things."""
    kept, which = distinct_rows(columns)
    groups, first, second, chances = np.arange(len(kept)), kept[:0], kept[:0], np.zeros(0)
    if len(kept) > 1:
        evidence = _evidence([cells.take(kept) for cells in columns], None, n_jobs)
        first, second = evidence.pairs.first, evidence.pairs.second
        groups = average_linkage(len(kept), first, second, evidence.probabilities, least)
        inner = groups[first] == groups[second]
        first, second = first[inner], second[inner]
        chances = evidence.probabilities[inner].astype(float).clip(max=np.nextafter(1, 0))
    return with_equal_rows(Grouping(groups, first, second, chances), kept, which)


def distinct_rows(columns: Sequence[Cells]) -> tuple[np.ndarray, np.ndarray]:
    """One of each set of equal rows, in the order of their cells, and which of them each row is.

    Rows that are mostly empty are never equal: two gaps are no likeness.
    """
    filled = sum((cells.values > 0) * np.log1p(len(cells.texts)) for cells in columns)
    alone = np.cumsum(thin := filled <= _LEAST_FILLED * np.median(filled)) * thin
    which = np.zeros(len(alone), np.int64)
    for values in [*(cells.values for cells in columns), alone]:
        keys = which * (int(values.max()) + 1) + values
        _, kept, which = np.unique(keys, return_index=True, return_inverse=True)
    return kept, which


def with_equal_rows(of_kept: Grouping, kept: np.ndarray, which: np.ndarray) -> Grouping:
    """The grouping of all rows, from that of the `distinct_rows`."""
    copies = np.flatnonzero(kept[which] != np.arange(len(which)))
    return Grouping(
        of_kept.groups[which],
        np.append(kept[of_kept.first], copies),
        np.append(kept[of_kept.second], kept[which[copies]]),
        np.append(of_kept.probabilities, np.ones(len(copies))),
    )


def average_linkage(
    count: int, first: np.ndarray, second: np.ndarray, probabilities: np.ndarray, least: float
) -> np.ndarray:
    """A group's number for each record. One with no pair of the `least` probability stays alone."""
    likely, linked = probabilities >= least, np.zeros(count, bool)
    linked[first[likely]] = linked[second[likely]] = True
    among = linked[first] & linked[second]
    edges = first[among], second[among], probabilities[among].astype(float)
    parents = kernels.average_linkage(count, *edges, _COHESION * least)
    while (parents[parents] != parents).any():
        parents = parents[parents]
    return parents


def _evidence(columns: Sequence[Cells], split: int | None, n_jobs: int | None) -> Evidence:
    records = Records.of(columns, split)
    return weigh(records, Pairs.compare(records, *candidates(records, n_jobs), n_jobs))
