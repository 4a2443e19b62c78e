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
from nearkin.estimators.lazy import is_lazy, partitions

_ROWS_OF_A_LOCAL_BLOCK = 1 << 14
_FAN_IN = 8


def task(function: Callable[..., Any], **constants: Any) -> Callable[..., Any]:
    """`function`, delayed. Dask does not look inside `constants`, so they stay as they are."""
    return delayed(partial(function, **constants), name=function.__name__.lstrip("_"))


def shared(value: Any) -> Any:
    """`value`, held once in the graph however many tasks use it."""
    return delayed(value, traverse=False)


def blocks_of(X: Any) -> tuple[list[Any], list[float]]:
    """The delayed partitions of a Dask collection or a table in memory, and their lengths."""
    if is_lazy(X):
        return partitions(X)
    parts = spans(np.shape(X)[0], _ROWS_OF_A_LOCAL_BLOCK) or [slice(0, 0)]
    sizes: list[float] = [part.stop - part.start for part in parts]
    return [shared(_rows(X, part)) for part in parts], sizes


def counted(blocks: Sequence[Any], sizes: Sequence[float]) -> list[int]:
    """The lengths of the partitions, which are computed if they are not known."""
    known = dask.compute(*map(task(length), blocks)) if np.isnan(sizes).any() else sizes
    return list(map(int, known))


def length(block: Any) -> int:
    return int(np.shape(block)[0])


def aligned(values: Any, sizes: Sequence[int], name: str) -> list[Any]:
    """A value for each row, in partitions of these sizes however it was cut before."""
    if values is None or (not is_lazy(values) and np.ndim(values) == 0):
        return [values] * len(sizes)
    blocks, own_sizes = blocks_of(values)
    have, want = np.cumsum([0, *counted(blocks, own_sizes)]), np.cumsum([0, *sizes])
    if have[-1] != want[-1]:
        raise InputError(f"X has {want[-1]:,} rows, but {name} has {have[-1]:,}.")
    pieces = []
    for start, stop in pairwise(want):
        first, last = np.searchsorted(have, start, "right") - 1, np.searchsorted(have, stop)
        part = slice(start - have[first], stop - have[first])
        pieces.append(task(_joined, part=part)(*blocks[first:last]) if start < stop else None)
    return pieces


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


def _rows(X: Any, part: slice) -> Any:
    return X[part] if isinstance(X, list) else _safe_indexing(X, np.arange(part.start, part.stop))


def _joined(*blocks: Any, part: slice) -> np.ndarray:
    return np.concatenate([np.asarray(block) for block in blocks if length(block)])[part]
