"""Helpers for arrays, such as appending rows in amortised constant time each.

Fitted models never change, yet `partial_fit` must not copy all their rows. So an array is kept as a
view of the start of a larger buffer, and appending returns a longer view of the same buffer.
"""

import sys
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

# The buffer behind each result of `appended` that has not been extended yet.
_BUFFERS: WeakValueDictionary[tuple[Any, ...], np.ndarray] = WeakValueDictionary()


def side_by_side(*blocks: np.ndarray) -> np.ndarray:
    """As `np.hstack` for matrices, in a third of its time on one row."""
    return np.concatenate(blocks, axis=1)


def appended(array: Any, more: Any) -> Any:
    """The rows of `array` and then those of `more`: both dense, or both CSR.

    The result lies at the start of a buffer with room to spare. The first caller to extend it gets
    that room, and any other a copy. So write into neither `array` nor the result.
    """
    if not isinstance(array, np.ndarray):
        ends = more.indptr[1:].astype(np.int64) + array.nnz
        parts = map(
            appended, (array.data, array.indices, array.indptr), (more.data, more.indices, ends)
        )
        return type(array)(tuple(parts), shape=(array.shape[0] + more.shape[0], array.shape[1]))
    count, dtype = len(array) + len(more), np.result_type(array, more)
    buffer = _BUFFERS.pop(_key(array), None)
    if buffer is None or len(buffer) < count or buffer.dtype != dtype:
        buffer = np.empty((count + count // 2, *array.shape[1:]), dtype)
        buffer[: len(array)] = array
    buffer[len(array) : count] = more
    _BUFFERS[_key(buffer[:count])] = buffer
    return buffer[:count]


def _key(array: np.ndarray) -> tuple[Any, ...]:
    return array.ctypes.data, array.shape, array.strides, array.dtype


def mid_ranks(values: np.ndarray) -> np.ndarray:
    """Ranks from 0 to 1, in which equal values share the middle of theirs. A gap comes first."""
    values = np.nan_to_num(values, nan=-np.inf)
    ordered = np.sort(values)
    below, up_to = ordered.searchsorted(values), ordered.searchsorted(values, "right")
    return (below + up_to) / (2 * len(values))


def quantile_bins(values: np.ndarray, count: int) -> np.ndarray:
    """Each value's bin, of up to `count` that are about equally full. Equal values share one."""
    return np.searchsorted(np.quantile(values, np.arange(1, count) / count, method="lower"), values)


def in_main_memory(values: Any) -> Any:
    """A PyTorch or CuPy array as a NumPy one, wherever it lies. Anything else stays as it is."""
    if type(values) is np.ndarray:
        return values
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and torch.is_tensor(values):
        narrow = values.is_floating_point() and values.element_size() < 4  # NumPy lacks bfloat16
        return (values.float() if narrow else values).to_dense().numpy(force=True)
    return cupy.asnumpy(values) if cupy and isinstance(values, cupy.ndarray) else values


def coarsened(values: np.ndarray, bits: int, axis: int) -> np.ndarray:
    """The values in steps of about 2**-bits of their root mean square along an axis.

    The digits below that are noise in an estimate, and without them a model file deflates well.
    """
    squares = np.square(values).sum(axis=axis, keepdims=True) / max(1, values.shape[axis])
    exponents = np.frexp(np.sqrt(squares))[1] - 1 - bits
    return np.ldexp(np.rint(np.ldexp(values, -exponents)), exponents) + 0.0  # no negative zero
