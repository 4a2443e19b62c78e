"""Build Dask's task graphs: cut tables into aligned partitions, and join what comes of them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from typing import Any

import dask
import numpy as np
from dask import delayed
from sklearn.utils import _safe_indexing

from nearkin.core.errors import InputError
from nearkin.core.threads import spans
from nearkin.estimators.lazy import Partitions, is_lazy, partitions

_ROWS_OF_A_LOCAL_BLOCK = 1 << 14
_FAN_IN = 8


def task(function: Callable[..., Any], **constants: Any) -> Callable[..., Any]:
    """`function`, delayed. Dask does not look inside `constants`, so they stay as they are."""
    return delayed(partial(function, **constants), name=function.__name__.lstrip("_"))


def shared(value: Any) -> Any:
    """`value`, held once in the graph however many tasks use it."""
    return delayed(value, traverse=False)


def blocks_of(X: Any, alone: bool = True) -> Partitions:
    """The partitions of a Dask collection, or of a table in memory."""
    if is_lazy(X):
        return partitions(X, alone)
    parts = spans(np.shape(X)[0], _ROWS_OF_A_LOCAL_BLOCK) or [slice(0, 0)]
    blocks = [shared(_rows(X, part)) for part in parts]
    return Partitions(blocks, [part.stop - part.start for part in parts], None)


def persisted(X: Any, **per_row: Any) -> tuple[list[int], list[Any]]:
    """The lengths of the partitions of `X`; and the blocks of `X` and the others, cut like it.

    All are computed at once and held by the workers, so that their rows stay paired.
    """
    arrays = {name: each for name, each in per_row.items() if is_lazy(each) or np.ndim(each)}
    alone = not any(map(is_lazy, arrays.values()))
    tables = [blocks_of(each, alone) for each in (X, *arrays.values())]
    blocks, *others = dask.persist(*(table.blocks for table in tables))
    sizes, *other_sizes = map(_counted, [blocks, *others], [table.sizes for table in tables])
    cut = {name: [each] * len(sizes) for name, each in per_row.items()}
    for name, own_blocks, own_sizes in zip(arrays, others, other_sizes, strict=True):
        if sum(own_sizes) != sum(sizes):
            raise InputError(f"X has {sum(sizes):,} rows, but {name} has {sum(own_sizes):,}.")
        cut[name] = _aligned(own_blocks, own_sizes, sizes)
    return sizes, [blocks, *cut.values()]


def length(block: Any) -> int:
    return int(np.shape(block)[0])


def reduced(merge: Callable[..., Any], parts: Sequence[Any]) -> Any:
    """Merge delayed parts a few at a time, so that no worker has to hold them all."""
    while len(parts) > 1:
        parts = [merge(*parts[group]) for group in spans(len(parts), _FAN_IN)]
    return parts[0]


@contextmanager
def in_partition(number: int) -> Iterator[None]:
    """Say which partition a refusal is about. Its row numbers count from that partition's start."""
    try:
        yield
    except InputError as error:
        raise InputError(f"In partition {number}: {error}") from None


def _counted(blocks: Sequence[Any], sizes: Sequence[float]) -> list[int]:
    known = dask.compute(*map(task(length), blocks)) if np.isnan(sizes).any() else sizes
    return list(map(int, known))


def _aligned(blocks: Sequence[Any], own_sizes: Sequence[int], sizes: Sequence[int]) -> list[Any]:
    have, pieces = np.cumsum([0, *own_sizes]), []
    for start, stop in pairwise(np.cumsum([0, *sizes])):
        first, last = np.searchsorted(have, start, "right") - 1, np.searchsorted(have, stop)
        part = slice(start - have[first], stop - have[first])
        pieces.append(task(_joined, part=part)(*blocks[first:last]) if start < stop else None)
    return pieces


def _rows(X: Any, part: slice) -> Any:
    return X[part] if isinstance(X, list) else _safe_indexing(X, np.arange(part.start, part.stop))


def _joined(*blocks: Any, part: slice) -> np.ndarray:
    return np.concatenate([np.asarray(block) for block in blocks if length(block)])[part]
