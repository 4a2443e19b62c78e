"""On a first run, compile the learning kernels in a second process while this one does the rest.

Numba compiles one function at a time in a process. The second process only fills the cache, so if
it fails or comes late, this one compiles for itself as usual.
"""

import atexit
import subprocess
import sys

from numba import float32, float64, int64, types

from nearkin.kernels.jit.compiling import is_cached
from nearkin.kernels.learning.local_fit import add_gradients, weigh_neighbors

_LINE, _GRID = float32[::1], float32[:, ::1]
_PLACES, _EXACT_LINE, _EXACT_GRID = int64[::1], float64[::1], float64[:, ::1]
_SCRATCH = types.Tuple((_GRID, _LINE, _GRID, _LINE, _EXACT_GRID))
_WORK = types.Tuple((_LINE, _LINE, _LINE, _GRID, *[_EXACT_LINE] * 4))

ARGUMENT_TYPES = {
    add_gradients: (
        _GRID, _PLACES, int64[:, ::1], int64, _GRID, _LINE, float64, _PLACES, _EXACT_LINE,
        float64, float64, _SCRATCH, _WORK, _GRID, _EXACT_GRID,
    ),
    weigh_neighbors: (
        _GRID, _GRID, _PLACES, _PLACES, _LINE, _EXACT_LINE, _PLACES, _GRID, _LINE, float64,
        _SCRATCH, _LINE, _EXACT_LINE, _EXACT_LINE,
    ),
}  # fmt: skip


def compile_alongside() -> None:
    """Start the second process unless its work is done. It ends with this one at the latest."""
    if not all(is_cached(kernel, arguments) for kernel, arguments in ARGUMENT_TYPES.items()):
        command, nowhere = [sys.executable, "-P", "-m", __name__], subprocess.DEVNULL
        process = subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere)
        atexit.register(process.wait)
        atexit.register(process.kill)


if __name__ == "__main__":
    for kernel, arguments in ARGUMENT_TYPES.items():
        kernel.compile(arguments)
