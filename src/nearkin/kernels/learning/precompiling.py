"""Shorten a first run by compiling the largest kernels in a second process.

Numba compiles one function at a time in a process. The second process only fills the cache on disk,
so if it fails or is late, the first compiles those kernels itself as usual.
"""

import atexit
import subprocess
import sys

from numba import float32, float64, int64, types, uint32, uint64

from nearkin.kernels.jit.compiling import is_cached
from nearkin.kernels.learning.local_fit import Scratch, Shortlists, Signals, smooth
from nearkin.kernels.learning.local_gradient import add_gradients

_LINE, _GRID, _CUBE, _FOUR, _FIVE = (types.Array(float32, axes, "C") for axes in range(1, 6))
_ROWS = uint32[::1]
_LISTS = types.NamedTuple((int64[::1], _ROWS, _ROWS, _LINE), Shortlists)
_SIGNALS = types.NamedTuple((uint64[::1], _ROWS, _LINE), Signals)
_SCRATCH = types.NamedTuple(
    (
        _CUBE,
        uint32[:, :, ::1],
        _CUBE,
        _FIVE,
        _FOUR,
        _FOUR,
        _CUBE,
        _CUBE,
        _FOUR,
        _CUBE,
        _CUBE,
        _LINE,
    ),
    Scratch,
)

ARGUMENT_TYPES = {
    smooth: (
        _CUBE, _CUBE, _LISTS, _SIGNALS, _CUBE, _GRID, int64, _SCRATCH, _FOUR, _GRID, float64[::1],
    ),
    add_gradients: (
        _CUBE, _LISTS, _SIGNALS, _GRID, _LINE, int64, _SCRATCH, _CUBE,
        types.Tuple((_GRID, _GRID, _FOUR)), _GRID, _GRID, float64[::1],
    ),
}  # fmt: skip


def compile_alongside() -> None:
    """Start the second process, unless the kernels are cached. It is killed when this one exits."""
    if not all(is_cached(kernel, arguments) for kernel, arguments in ARGUMENT_TYPES.items()):
        command, nowhere = [sys.executable, "-P", "-m", __name__], subprocess.DEVNULL
        process = subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere)
        atexit.register(process.wait)
        atexit.register(process.kill)


if __name__ == "__main__":
    for kernel, arguments in ARGUMENT_TYPES.items():
        kernel.compile(arguments)
