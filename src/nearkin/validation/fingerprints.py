"""Rows as 64 bits each: to find the equal ones, and to put them in an order of their own."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nearkin.core.threads import spans


def fingerprints(rows: Any) -> np.ndarray:
    """64 bits that tell dense or CSR rows apart. All gaps are equal, and so are both zeros."""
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
    """An order of the columns that their contents decide. Those of one owner stay in a run."""
    salts, keys = fingerprints(targets[:, None]), np.zeros(rows.shape[1], np.uint64)
    for span, words in _words(rows):
        np.add.at(keys, owners, _mixed(words + salts[span, None]).sum(axis=0))
    return np.argsort(keys[owners], kind="stable")


def canonical_order(
    rows: np.ndarray, targets: np.ndarray, groups: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """A shuffle that the rows' contents decide, so that any first part is a fair sample."""
    whole = with_targets(fingerprints(rows), targets)
    # Natural repeats have equal fingerprints, and would otherwise come in one block.
    return np.lexsort((weights, groups, _mixed(whole + groups.astype(np.uint64))))


def _words(rows: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Blocks of rows as their bits."""
    for span in spans(len(rows), 1 + (1 << 15) // max(1, rows.shape[1])):
        block = np.add(rows[span], 0.0, dtype=np.float64)
        block[np.isnan(block)] = np.nan
        yield span, block.view(np.uint64)


def _mixed(words: np.ndarray) -> np.ndarray:
    """Spread every bit of each word over all of its bits."""
    for odd in (0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93):
        words = (words ^ (words >> np.uint64(32))) * np.uint64(odd)
    return words ^ (words >> np.uint64(29))
