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
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core import caching, event, serialize
from numba.core.runtime import rtsys

from nearkin.core import progress

_ALWAYS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_KEPT_UNUSED = 60 * 24 * 3600  # seconds
_c_functions: list[Any] = []  # kept alive, since only their addresses are handed out


def kernel(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Make `function` a lazily compiled, cached kernel that runs without the GIL.

    `options` go to `numba.njit`. Give `fastmath` single flags only: `True` makes `isnan` false.
    """
    if function is None:
        return lambda function: kernel(function, **options)
    options = {**_ALWAYS, "nogil": True, **options}
    dispatcher: Any = numba.njit(function, **options)
    dispatcher._cache = _KernelCache(function)  # Numba has no public way to swap a cache
    return dispatcher


def subroutine(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Make `function` callable from kernels only, which compiles faster than a kernel."""
    if function is None:
        return lambda function: subroutine(function, **options)
    # Without a `fastmath` of its own, it would inherit that of its first caller.
    options = {**_ALWAYS, "fastmath": False, "no_cpython_wrapper": True, **options}
    dispatcher: Any = numba.njit(function, **options)
    resolve = dispatcher.get_call_template
    # Left alone, Numba compiles another copy for each constant argument, such as a counter's 0.
    dispatcher.get_call_template = lambda args, keywords: resolve(
        tuple(map(numba.types.unliteral, args)), keywords
    )
    return dispatcher


def c_function(function: Callable[..., Any], signature: Any) -> int:
    """Compile `function` to a C function, and return the address that kernels can call."""
    dispatcher = kernel(function, no_cfunc_wrapper=False, no_cpython_wrapper=True, nogil=False)
    compiled = dispatcher.get_compile_result(signature)
    _c_functions.append(compiled)
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_cfunc_wrapper_name)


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


class _Announcer(event.Listener):
    """Tells whoever shows progress that a kernel is being compiled, under Numba's lock."""

    task = ExitStack()

    def on_start(self, compiling: Any) -> None:
        if isinstance(getattr(compiling.data["dispatcher"], "_cache", None), _KernelCache):
            self.task.enter_context(progress.task(progress.COMPILING))

    def on_end(self, compiling: Any) -> None:
        if isinstance(getattr(compiling.data["dispatcher"], "_cache", None), _KernelCache):
            self.task.close()


event.register("numba:compile", _Announcer())


class _KernelCache(caching.NullCache, caching.CompileResultCacheImpl):
    """A cache for Numba with one file for each kernel, signature and processor."""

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
        return self.rebuild(target_context, pickle.loads(stored))

    def save_overload(self, sig: Any, data: Any) -> None:
        if not data.library.has_dynamic_globals:
            _write(self._path(sig, data.target_context), serialize.dumps(self.reduce(data)))


@cache
def _sources(module: str) -> frozenset[str]:
    """The text of a kernel module and of every kernel module that it builds on."""
    text = Path(str(sys.modules[module].__file__)).read_text(encoding="utf-8")
    imported = re.findall(r"^from (nearkin\.kernels\.[\w.]+) import", text, re.MULTILINE)
    return frozenset([text]).union(*map(_sources, imported))


@cache
def _folder() -> Path | None:
    """The user's own cache folder. Never a shared one, because its files are run."""
    base = os.environ.get("NUMBA_CACHE_DIR")
    folder = Path(base).absolute() / "nearkin" if base else platformdirs.user_cache_path("nearkin")
    return folder if folder.is_absolute() else None  # no home folder


def _path(module: str, key: object) -> Path | None:
    folder = _folder()
    identity = repr((key, sys.version, numba.__version__)) + "".join(sorted(_sources(module)))
    return folder and folder / hashlib.sha256(identity.encode()).hexdigest()[:32]


def _read(path: Path | None) -> bytes | None:
    with suppress(OSError):
        stored = path.read_bytes() if path else b""
        if path and hashlib.sha256(stored[32:]).digest() == stored[:32]:
            with suppress(OSError):
                os.utime(path)  # in use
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
        _prune(path.parent)


@cache
def _prune(folder: Path) -> None:
    """Once in a process, delete the files that no version of nearkin has used for a long time."""
    for path in folder.iterdir():
        with suppress(OSError):  # another process may prune too
            status, ours = path.stat(), re.fullmatch(r"[0-9a-f]{32}|tmp\w{8}", path.name)
            if ours and time.time() - max(status.st_atime, status.st_mtime) > _KEPT_UNUSED:
                path.unlink()
