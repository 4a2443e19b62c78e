"""Compile kernels on first use, and keep the machine code between runs.

Numba's own cache goes stale when a callee in another file changes, raises where no folder is
writable, and numbers its files in a way that cold processes can race on. This one names each file
by everything that its code depends on, so a file is either right or absent.
"""

import hashlib
import os
import pickle
import re
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, ccallback, compiler, serialize
from numba.core.runtime import rtsys

from nearkin.core import progress

_ALWAYS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Make `function` a lazily compiled, cached kernel that runs without the GIL.

    `options` go to `numba.njit`. Give `fastmath` single flags only: `True` makes `isnan` false.
    """
    if function is None:
        return lambda function: kernel(function, **options)
    dispatcher: Any = numba.njit(function, nogil=True, **_ALWAYS, **options)
    dispatcher._cache = _KernelCache(function)
    dispatcher._compiler.compile = _announced(dispatcher._compiler.compile)
    return dispatcher


def subroutine(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Make `function` callable from kernels only, which compiles faster than a kernel."""
    if function is None:
        return lambda function: subroutine(function, **options)
    # Without a `fastmath` of its own, it would inherit that of its first caller.
    options = {"fastmath": False, "no_cpython_wrapper": True, **options}
    dispatcher: Any = numba.njit(function, **_ALWAYS, **options)
    resolve = dispatcher.get_call_template
    # Left alone, Numba compiles another copy for each constant argument, such as a counter's 0.
    dispatcher.get_call_template = lambda args, keywords: resolve(
        tuple(map(numba.types.unliteral, args)), keywords
    )
    return dispatcher


@cache
def callback(function: Callable[..., Any], signature: Any) -> Any:
    """Compile `function` to a C function, which kernels can call through its `address`."""
    options = {"error_model": "numpy", "no_cpython_wrapper": True}
    compiled: Any = ccallback.CFunc(function, (signature.args, numba.void), {}, options)
    compiled._cache = _KernelCache(function)
    compiled._compile_uncached = _announced(compiled._compile_uncached)
    compiled.compile()
    return compiled


def cached_bytes(module: str, key: object, make: Callable[[], bytes]) -> bytes:
    """Return what `make` gave before for this `key` and this source of `module`, or call it."""
    path = _path(module, key)
    stored = _read(path)
    if stored is None:
        stored = make()
        _write(path, stored)
    return stored


def is_cached(dispatcher: Any, argument_types: tuple[Any, ...]) -> bool:
    """Whether a kernel's code for these types is in the cache."""
    path = dispatcher._cache._path(argument_types, dispatcher.targetctx)
    return path is not None and os.path.exists(path)


def _announced(compile_now: Callable[..., Any]) -> Callable[..., Any]:
    def compile_and_tell(*args: Any) -> Any:
        with progress.task(progress.COMPILING):
            return compile_now(*args)

    return compile_and_tell


class _KernelCache(caching.NullCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def _path(self, signature: Any, context: Any) -> Path | None:
        key = (self._function.__qualname__, str(signature), context.codegen().magic_tuple())
        return _path(self._function.__module__, key)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        stored = _read(self._path(sig, target_context))
        if stored is None:
            return None
        rtsys.initialize(target_context)  # all that running needs; a refresh imports the compiler
        return compiler.CompileResult._rebuild(target_context, *pickle.loads(stored))

    def save_overload(self, sig: Any, data: Any) -> None:
        if not data.library.has_dynamic_globals:
            _write(self._path(sig, data.target_context), serialize.dumps(data._reduce()))


@cache
def _sources(module: str) -> frozenset[str]:
    """The text of a kernel module and of every kernel module that it builds on."""
    text = Path(str(sys.modules[module].__file__)).read_text(encoding="utf-8")
    imported = re.findall(r"^from (nearkin\.kernels\.[\w.]+) import", text, re.MULTILINE)
    return frozenset([text]).union(*map(_sources, imported))


@cache
def _folder() -> Path | None:
    """The user's own cache folder. Never a shared one, because its files are run."""
    with suppress(RuntimeError):  # no home folder
        base = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME")
        return Path(base or Path.home() / ".cache") / "nearkin"
    return None


def _path(module: str, key: object) -> Path | None:
    folder = _folder()
    identity = repr((key, sys.version, numba.__version__)) + "".join(sorted(_sources(module)))
    return folder and folder / hashlib.sha256(identity.encode()).hexdigest()[:32]


def _read(path: Path | None) -> bytes | None:
    with suppress(OSError):
        stored = path.read_bytes() if path else b""
        if hashlib.sha256(stored[32:]).digest() == stored[:32]:
            return stored[32:]
    return None


def _write(path: Path | None, content: bytes) -> None:
    if path is None:
        return
    with suppress(OSError):  # with nowhere to write, each process compiles for itself
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
            draft.write(hashlib.sha256(content).digest() + content)
        os.replace(draft.name, path)
