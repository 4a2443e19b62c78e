"""Let a fitted model answer a Dask collection lazily, one partition at a time.

Dask is imported only when one of its collections has been passed in.
"""

from collections.abc import Callable, Sequence
from copy import copy
from functools import partial, wraps
from typing import Any, TypeVar, cast

import numpy as np

Method = TypeVar("Method", bound=Callable[..., Any])


def is_lazy(X: Any) -> bool:
    return hasattr(X, "__dask_graph__")


def lazy_for_dask(method: Method) -> Method:
    """Make `method(model, X, ...)` give Dask arrays for a Dask `X`. It must accept no rows."""

    @wraps(method)
    def answer(model: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        if not is_lazy(X):
            return method(model, X, *args, **kwargs)
        from dask import delayed

        ask = partial(_ask, method.__name__, args, kwargs)
        no_rows = X._meta if hasattr(X, "dtypes") else np.empty((0, *X.shape[1:]), X.dtype)
        like, shared = ask(model, no_rows), delayed(_snapshot(model), traverse=False)
        blocks, sizes = partitions(X)
        answers = [delayed(ask, name=method.__name__)(shared, block) for block in blocks]
        return stacked(answers, sizes, like)

    return cast(Method, answer)


def _ask(method: str, args: Any, kwargs: Any, model: Any, X: Any) -> Any:
    return getattr(model, method)(X, *args, **kwargs)


def _snapshot(model: Any) -> Any:
    """The model as it is now: a later `fit` or `partial_fit` must not change a lazy answer."""
    snapshot = copy(model)
    vars(snapshot).update({key: v.copy() for key, v in vars(model).items() if isinstance(v, list)})
    return snapshot


def partitions(X: Any) -> tuple[list[Any], list[float]]:
    """A Dask collection's partitions, delayed, and their numbers of rows; NaN where not known."""
    if hasattr(X, "dtypes"):
        blocks = X.to_delayed()
        return blocks, [np.nan] * len(blocks)
    X = X.rechunk({1: -1}) if X.ndim == 2 else X  # so that each has all the columns
    return list(X.to_delayed().ravel()), list(X.chunks[0])


def stacked(answers: Sequence[Any], sizes: Sequence[float], like: Any) -> Any:
    """Delayed arrays as one Dask array, shaped `like` but for its length. Lists and tuples too."""
    import dask.array as da

    if isinstance(like, list | tuple):
        parts = ([answer[place] for answer in answers] for place in range(len(like)))
        return type(like)(map(stacked, parts, [sizes] * len(like), like))
    pairs = zip(answers, sizes, strict=True)
    blocks = [da.from_delayed(answer, (size, *like.shape[1:]), meta=like) for answer, size in pairs]
    return da.concatenate(blocks)
