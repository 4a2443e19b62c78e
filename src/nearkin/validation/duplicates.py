"""Row hashes, and what is built on them: finding duplicates, and a canonical order of the rows.

A duplicate leaks its twin's target to a nearest-neighbour model, so duplicates must be held out
together. But equal rows are not always duplicates. In a table of a few coarse columns, different
people give the same answers, and a new row will have such twins too. `leave_out_groups` tells the
two cases apart.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from nearkin.core.threads import spans

_COARSE = 0.3  # repeats are natural if this share of the rows repeat with each column shuffled
_MANY_REPEATS = 8  # rows per distinct row, which nobody reaches by pasting a table twice
_SPARSE = 1000  # with this many possible rows for each distinct one, chance repeats are rare
_FEWEST_MEASURED = 50  # distinct rows; fewer may be the doses of an experiment
_FINE_TARGET = 0.01  # if two rows share a target less often, an equal target marks a duplicate
_MOST_PASTES, _FEWEST_PASTED = 10, 20  # copies of a whole table, and distinct rows in it
_SAMPLE_CELLS = 1 << 22


def fingerprints(rows: Any) -> np.ndarray:
    """A 64-bit hash of each dense or CSR row. All gaps are equal, and so are 0 and -0."""
    salts = _mixed(np.arange(1, rows.shape[1] + 1, dtype=np.uint64))
    prints = np.zeros(rows.shape[0], np.uint64)
    if not isinstance(rows, np.ndarray):
        owners, columns = (cells := rows.tocoo()).coords
        words = _mixed(fingerprints(cells.data[:, None]) + salts[columns])
        np.add.at(prints, owners, words * (cells.data != 0))
        return prints
    for span, words in _words(rows):
        prints[span] = _mixed(words + salts).sum(axis=1)
    return prints


def with_targets(prints: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The fingerprints of rows together with their targets."""
    return _mixed(prints) + fingerprints(targets[:, None])


def canonical_columns(rows: np.ndarray, targets: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """An order of the columns that depends only on their contents.

    `owners` gives the input column behind each encoded one. Those of one owner stay together.
    """
    salts, keys = fingerprints(targets[:, None]), np.zeros(rows.shape[1], np.uint64)
    for span, words in _words(rows):
        np.add.at(keys, owners, _mixed(words + salts[span, None]).sum(axis=0))
    return np.argsort(keys[owners], kind="stable")


def canonical_order(
    rows: np.ndarray, targets: np.ndarray, groups: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """A shuffle of the rows that depends only on their contents. Any prefix is a fair sample."""
    whole = with_targets(fingerprints(rows), targets)
    # Natural repeats have equal fingerprints, and would otherwise come in one block.
    return np.lexsort((weights, groups, _mixed(whole + groups.astype(np.uint64))))


def _words(rows: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Blocks of rows as 64-bit words, with a single bit pattern for zero and for NaN."""
    for span in spans(len(rows), 1 + (1 << 15) // max(1, rows.shape[1])):
        block = np.add(rows[span], 0.0, dtype=np.float64)
        block[np.isnan(block)] = np.nan
        yield span, block.view(np.uint64)


def _mixed(words: np.ndarray) -> np.ndarray:
    """A multiply-xorshift hash, in which each bit of the input affects every bit of the output."""
    for odd in (0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93):
        words = (words ^ (words >> np.uint64(32))) * np.uint64(odd)
    return words ^ (words >> np.uint64(29))


def equal_rows(rows: np.ndarray) -> np.ndarray:
    """A number per row, counting from 0, that equal rows share. A gap equals a gap."""
    return np.unique(fingerprints(rows), return_inverse=True)[1]


class RowFinder:
    """A lookup of rows among stored ones, by their fingerprints."""

    def __init__(self, stored: np.ndarray) -> None:
        self._prints, self._positions = np.unique(fingerprints(stored), return_index=True)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """For each row, the position of the first stored row that it equals, or -1."""
        prints = fingerprints(rows)
        places = self._prints.searchsorted(prints).clip(max=len(self._prints) - 1)
        return np.where(self._prints[places] == prints, self._positions[places], -1)


def leave_out_groups(
    rows: np.ndarray,
    targets: np.ndarray,
    groups: np.ndarray | None = None,
    weights: np.ndarray | None = None,
) -> np.ndarray:
    """Number the rows so that duplicates, and rows of one of the given `groups`, share a number.

    Equal rows are not duplicates where the columns are so coarse that repeats are natural. The
    numbers count from 0, and a row has the same one in whatever order the rows come.
    """
    cells = fingerprints(rows)
    whole = with_targets(cells, targets)
    groups = np.arange(len(rows)) if groups is None else pd.factorize(np.asarray(groups))[0]
    contents = np.zeros(groups.max() + 1, np.uint64)
    np.add.at(contents, groups, whole if weights is None else with_targets(whole, weights))
    order = np.lexsort((groups, contents[groups], whole))
    duplicates = _duplicates(rows, order, cells[order], whole[order], targets[order])
    numbers = np.empty(len(rows), np.int64)
    numbers[order] = joined(duplicates, groups[order])
    return numbers


def joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Merge two groupings: rows are in one group if a chain of either kind of group links them.

    These are the connected components, numbered in order of appearance.
    """
    count = int(max(first.max(), second.max())) + 1
    links = sparse.coo_array((np.ones(len(first), bool), (first, second + count)), (2 * count,) * 2)
    return pd.factorize(connected_components(links, directed=False)[1][first])[0].astype(np.int64)


def _duplicates(
    rows: np.ndarray, order: np.ndarray, cells: np.ndarray, whole: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """Number each set of duplicates. All but `rows` are in `order`, which sorts `whole`.

    `cells` are the fingerprints of the rows, and `whole` those of the rows with their targets.
    """
    _, first, alike, sizes = np.unique(cells, True, True, True)
    if len(first) == len(rows):
        return alike
    distinct = rows[order[first[: 1 + _SAMPLE_CELLS // max(1, rows.shape[1])]]]
    levels = [np.unique(column) for column in distinct.T]
    if len(distinct) >= _FEWEST_MEASURED and any(_is_measured(v, len(distinct)) for v in levels):
        return alike
    _, same, repeats = np.unique(whole, return_inverse=True, return_counts=True)
    # If every row occurs a multiple of n times, the whole table was pasted n times.
    pastes = int(np.gcd.reduce(repeats))
    if pastes > _MOST_PASTES or len(repeats) < _FEWEST_PASTED:
        pastes = 1
    repeated = sizes[alike] > pastes
    disputed = repeats[same] < sizes[alike]
    is_sparse = np.log([len(values) for values in levels]).sum() > np.log(_SPARSE * len(first))
    # Repeats are natural if they are very many, often disagree on the target, or come by chance.
    natural = (
        (len(rows) >= _MANY_REPEATS * pastes * len(first) and not is_sparse)
        or disputed.sum() > max(repeated.sum(), len(rows) / 2) / 2
        or _chance_repeats(distinct) >= _COARSE
    )
    if not natural:
        return alike
    if np.square(np.unique(targets, return_counts=True)[1] / len(rows)).sum() < _FINE_TARGET:
        return same
    return np.arange(len(rows)) // pastes


def _is_measured(levels: np.ndarray, n_distinct: int) -> bool:
    """Whether a column holds fractions that are on no grid, and that tell most rows apart."""
    steps = np.diff(levels[np.isfinite(levels)] / 2)
    return 2 * len(steps) > n_distinct and (levels % 1 > 0).any() and steps.max() / 5 > steps.min()


def _chance_repeats(distinct: np.ndarray) -> float:
    """The share of the rows that repeat once each column is shuffled by itself."""
    sizes = np.bincount(equal_rows(np.random.default_rng(0).permuted(distinct, axis=0)))
    return float(sizes[sizes > 1].sum() / len(distinct))
