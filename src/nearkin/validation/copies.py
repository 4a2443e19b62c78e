"""Which rows must be left out together, and an order of the rows that depends on no other."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from nearkin.core.threads import spans

_COARSE = 0.3  # of the distinct rows repeat even when each column is shuffled by itself
_MANY_REPEATS = 8  # rows per distinct row, which nobody reaches by pasting a table twice
_FINE_TARGET = 0.01  # the chance that two rows have the same target
_MOST_PASTES, _FEWEST_PASTED = 10, 20
_SHUFFLED_CELLS = 1 << 22


def leave_out_groups(
    rows: np.ndarray, targets: np.ndarray, groups: np.ndarray | None = None
) -> np.ndarray:
    """Label the rows so that copies, and rows of one group, share a label.

    Equal rows are not copies where the columns are so coarse that repeats are natural. Labels
    count from 0, and a row has the same one in whatever order the rows come.

    Parameters
    ----------
    rows : ndarray of shape (n_rows, n_columns)
        An encoded table.
    targets : ndarray of shape (n_rows,)
        Class codes or values.
    groups : ndarray of shape (n_rows,), optional
    """
    cells = _fingerprints(rows)
    whole = _with_targets(cells, targets)
    groups = np.arange(len(rows)) if groups is None else pd.factorize(np.asarray(groups))[0]
    contents = np.zeros(groups.max() + 1, np.uint64)
    np.add.at(contents, groups, whole)
    order = np.lexsort((groups, contents[groups], whole))
    copies = _copies(rows, order, cells[order], whole[order], targets[order])
    links = (np.ones(len(rows), bool), (copies, groups[order] + len(rows)))
    joined = connected_components(sparse.coo_array(links, (2 * len(rows),) * 2), directed=False)[1]
    labels = np.empty(len(rows), np.int64)
    labels[order] = pd.factorize(joined[copies])[0]
    return labels


def canonical_columns(rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """An order of the columns that their contents decide."""
    salts, keys = _fingerprints(targets[:, None]), np.zeros(rows.shape[1], np.uint64)
    for span, words in _words(rows):
        keys += _mixed(words + salts[span, None]).sum(axis=0)
    return np.argsort(keys, kind="stable")


def canonical_order(rows: np.ndarray, targets: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A shuffle that the rows' contents decide, so that any first part is a fair sample."""
    whole = _with_targets(_fingerprints(rows), targets)
    # Natural repeats have equal fingerprints, and would otherwise come in one block.
    return np.lexsort((labels, _mixed(whole + labels.astype(np.uint64))))


def fold_numbers(labels: np.ndarray, classes: np.ndarray | None, n_folds: int) -> np.ndarray:
    """Deal rows in canonical order into folds of like size, those with one label together.

    Each of the `classes`, if given, is spread over the folds.
    """
    _, first, units, sizes = np.unique(labels, True, True, True)
    strata = np.zeros(len(first)) if classes is None else classes[first]
    folds = np.empty(len(first), np.int64)
    folds[np.lexsort((first, -sizes, strata))] = np.arange(len(first)) % n_folds
    return folds[units]


def _copies(
    rows: np.ndarray, order: np.ndarray, cells: np.ndarray, whole: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """A number for each set of copies. All but `rows` are in `order`, which sorts `whole`."""
    _, first, alike, sizes = np.unique(cells, True, True, True)
    if len(first) == len(rows):
        return alike
    _, same, repeats = np.unique(whole, return_inverse=True, return_counts=True)
    pastes = int(np.gcd.reduce(repeats))
    if pastes > _MOST_PASTES or len(repeats) < _FEWEST_PASTED:
        pastes = 1
    repeated = sizes[alike] > pastes
    disputed = repeats[same] < sizes[alike]
    natural = (
        len(rows) >= _MANY_REPEATS * pastes * len(first)
        or disputed.sum() > max(repeated.sum(), len(rows) / 2) / 2
        or _chance_repeats(rows, order[first]) >= _COARSE
    )
    if not natural:
        return alike
    if np.square(np.unique(targets, return_counts=True)[1] / len(rows)).sum() < _FINE_TARGET:
        return same
    return np.arange(len(rows)) // pastes


def _chance_repeats(rows: np.ndarray, distinct: np.ndarray) -> float:
    """The share of the `distinct` rows that repeat once each column is shuffled by itself."""
    sample = rows[distinct[: 1 + _SHUFFLED_CELLS // max(1, rows.shape[1])]]
    shuffled = np.random.default_rng(0).permuted(sample, axis=0)
    sizes = np.unique(_fingerprints(shuffled), return_counts=True)[1]
    return float(sizes[sizes > 1].sum() / len(sample))


def _fingerprints(rows: np.ndarray) -> np.ndarray:
    """64 bits that tell the rows apart."""
    salts = _mixed(np.arange(1, rows.shape[1] + 1, dtype=np.uint64))
    prints = np.empty(len(rows), np.uint64)
    for span, words in _words(rows):
        prints[span] = _mixed(words + salts).sum(axis=1)
    return prints


def _words(rows: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Blocks of rows as their bits, in which all gaps are equal, and so are both zeros."""
    for span in spans(len(rows), 1 + (1 << 15) // max(1, rows.shape[1])):
        block = np.add(rows[span], 0.0, dtype=np.float64)
        block[np.isnan(block)] = np.nan
        yield span, block.view(np.uint64)


def _with_targets(cells: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return _mixed(cells) + _fingerprints(targets[:, None])


def _mixed(words: np.ndarray) -> np.ndarray:
    """Spread every bit of each word over all of its bits."""
    for odd in (0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93):
        words = (words ^ (words >> np.uint64(32))) * np.uint64(odd)
    return words ^ (words >> np.uint64(29))
