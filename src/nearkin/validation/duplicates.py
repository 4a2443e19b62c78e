"""Equal rows, and which of them are one record twice, so that neither may judge the other."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from nearkin.validation.fingerprints import fingerprints, with_targets

_COARSE = 0.3  # of the distinct rows repeat even when each column is shuffled by itself
_MANY_REPEATS = 8  # rows per distinct row, which nobody reaches by pasting a table twice
_SPARSE = 1000  # possible rows for each distinct one
_FEWEST_MEASURED = 50  # distinct rows; fewer may be the doses of an experiment
_FINE_TARGET = 0.01  # the chance that two rows have the same target
_MOST_PASTES, _FEWEST_PASTED = 10, 20
_SAMPLE_CELLS = 1 << 22


def equal_rows(rows: np.ndarray) -> np.ndarray:
    """A number per row, counting from 0, that equal rows share. A gap equals a gap."""
    return np.unique(fingerprints(rows), return_inverse=True)[1]


class RowFinder:
    """Looks up rows among stored ones."""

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
    """The smallest groups that split none of either kind, numbered as they appear."""
    count = int(max(first.max(), second.max())) + 1
    links = sparse.coo_array((np.ones(len(first), bool), (first, second + count)), (2 * count,) * 2)
    return pd.factorize(connected_components(links, directed=False)[1][first])[0].astype(np.int64)


def _duplicates(
    rows: np.ndarray, order: np.ndarray, cells: np.ndarray, whole: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """A number for each set of duplicates. All but `rows` are in `order`, which sorts `whole`."""
    _, first, alike, sizes = np.unique(cells, True, True, True)
    if len(first) == len(rows):
        return alike
    distinct = rows[order[first[: 1 + _SAMPLE_CELLS // max(1, rows.shape[1])]]]
    levels = [np.unique(column) for column in distinct.T]
    if len(distinct) >= _FEWEST_MEASURED and any(_is_measured(v, len(distinct)) for v in levels):
        return alike
    _, same, repeats = np.unique(whole, return_inverse=True, return_counts=True)
    pastes = int(np.gcd.reduce(repeats))
    if pastes > _MOST_PASTES or len(repeats) < _FEWEST_PASTED:
        pastes = 1
    repeated = sizes[alike] > pastes
    disputed = repeats[same] < sizes[alike]
    is_sparse = np.log([len(values) for values in levels]).sum() > np.log(_SPARSE * len(first))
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
