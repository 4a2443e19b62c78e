"""Dask input: answer a collection lazily by partition, or compute several of them together.

Dask is imported only when one of its collections has been passed in.
"""

from collections.abc import Callable, Sequence
from copy import copy
from functools import partial, wraps
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from scipy import sparse

from nearkin.core.arrays import in_main_memory

Method = TypeVar("Method", bound=Callable[..., Any])


class Partitions(NamedTuple):
    """A table as delayed blocks of whole rows."""

    blocks: Sequence[Any]
    sizes: Sequence[float]  # NaN where not known
    empty: Any  # a block of no rows


def is_lazy(X: Any) -> bool:
    return hasattr(X, "__dask_graph__") or isinstance(X, Partitions)


def partitions(X: Any, alone: bool = True) -> Partitions:
    """The partitions of a Dask collection.

    Unless it is to be computed `alone`, its graph is not optimised. That would give it a private
    copy of any shuffle that it shares with another, and the two copies may order rows differently.
    """
    if isinstance(X, Partitions):
        return X
    if hasattr(X, "dtypes"):
        blocks = X.to_delayed(optimize_graph=alone)
        return Partitions(blocks, [np.nan] * len(blocks), X._meta)
    X = X.rechunk({1: -1}) if X.ndim == 2 else X
    blocks = list(X.to_delayed(optimize_graph=alone).ravel())
    return Partitions(blocks, X.chunks[0], np.empty((0, *X.shape[1:]), X.dtype))


def computed(X: Any, *others: Any, through: Callable[[Any], Any] | None = None) -> Sequence[Any]:
    """The values in memory. Dask collections are computed at once, so that their rows stay paired.

    With `through`, a method that is lazy for Dask, its answer takes the place of `X`.
    """
    if through is not None:
        X = through(partitions(X, alone=False) if is_lazy(X) else X)
    values = list(map(in_main_memory, (X, *others)))
    if not any(map(is_lazy, values)):
        return values
    from dask import compute

    lazy = {at: partitions(v, not others).blocks for at, v in enumerate(values) if is_lazy(v)}
    for at, blocks in compute(lazy)[0].items():
        values[at] = _joined(blocks)
    return values


def lazy_for_dask(method: Method) -> Method:
    """Make `method(model, X, ...)` give Dask arrays for a Dask `X`. It must accept no rows."""

    @wraps(method)
    def answer(model: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        if not is_lazy(X):
            return method(model, X, *args, **kwargs)
        from dask import delayed

        ask = partial(_ask, method.__name__, args, kwargs)
        blocks, sizes, no_rows = partitions(X)
        # A copy, so that a later `fit` or `partial_fit` cannot change the answer.
        like, shared = ask(model, no_rows), delayed(copy(model), traverse=False)
        answers = [delayed(ask, name=method.__name__)(shared, block) for block in blocks]
        return stacked(answers, sizes, like)

    return cast(Method, answer)


def _ask(method: str, args: Any, kwargs: Any, model: Any, X: Any) -> Any:
    return getattr(model, method)(X, *args, **kwargs)


def _joined(blocks: Sequence[Any]) -> Any:
    if hasattr(blocks[0], "dtypes"):
        from dask.dataframe.dispatch import concat

        return concat(list(blocks))
    return sparse.vstack(blocks) if sparse.issparse(blocks[0]) else np.concatenate(blocks)


def stacked(answers: Sequence[Any], sizes: Sequence[float], like: Any) -> Any:
    """Delayed arrays as one Dask array, shaped `like` but for its length. Lists and tuples too."""
    import dask.array as da

    if isinstance(like, list | tuple):
        parts = ([answer[place] for answer in answers] for place in range(len(like)))
        return type(like)(map(stacked, parts, [sizes] * len(like), like))
    pairs = zip(answers, sizes, strict=True)
    blocks = [da.from_delayed(answer, (size, *like.shape[1:]), meta=like) for answer, size in pairs]
    return da.concatenate(blocks)
