"""Shorten a first run by compiling the largest kernels in a second process.

Numba compiles one function at a time in a process. The second process only fills the cache on disk,
so if it fails or is late, the first compiles those kernels itself as usual.
"""

import atexit
import gc
import subprocess
import sys

from numba import boolean, float32, float64, int32, int64, types, uint32, uint64

from nearkin.kernels.jit.compiling import is_cached
from nearkin.kernels.learning.backfit import add_effects, step_blocks
from nearkin.kernels.learning.local_fit import Scratch, Shortlists, Signals, smooth
from nearkin.kernels.learning.local_gradient import add_gradients
from nearkin.kernels.learning.stepping import adam, through_warps, warps
from nearkin.kernels.learning.warp import pull_back
from nearkin.kernels.vote import tally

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

_F1, _F2, _F3 = (types.Array(float64, axes, "C") for axes in (1, 2, 3))
_I1, _I2 = int64[::1], int64[:, ::1]

# In the order in which a fit needs them. It compiles the earlier ones, and the search's, itself.
ARGUMENT_TYPES = {
    step_blocks: (_GRID, _I1, int64, _LINE, _F1, _F1, _LINE, _LINE, _F2, _F2, _F1),
    add_effects: (_GRID, _I1, _F2, _I2, _F2, _F3, _F1, _F2),
    warps: (_F1, _I1, _I2, _F2, _F2, _F2, _F2, _GRID),
    smooth: (_CUBE, _CUBE, _LISTS, _SIGNALS, _CUBE, _GRID, int64, _SCRATCH, _FOUR, _GRID, _F1),
    add_gradients: (
        _CUBE, _LISTS, _SIGNALS, _GRID, _LINE, int64, _SCRATCH, _CUBE,
        types.Tuple((_GRID, _GRID, _FOUR)), _GRID, _GRID, _F1,
    ),
    pull_back: (_GRID, _ROWS, _ROWS, _GRID, int64, _CUBE, _GRID, _GRID, _GRID, _GRID),
    through_warps: (_GRID, _I1, _I2, _F2, _F2, _F2, _GRID, _F1),
    adam: (_F1, _I1, _F1, _F1, _F1, float64, float64, float64, _F1, _F1, _F1),
    tally: (
        _I1, _F1, _I1, _I1, _I1, _I1, _F1, _F1, boolean, _I1, int64, _F1, _F1, _I1, _F2, _I2, _F3,
        int32[:, ::1], _F3, _F1,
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
    gc.disable()  # compiling makes millions of objects, and this process is brief
    for kernel, arguments in ARGUMENT_TYPES.items():
        kernel.compile(arguments)
