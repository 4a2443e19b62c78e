"""Let one writer at a time replace a model."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nearkin.core import progress
from nearkin.core.atomic import (
    FilePath,
    beside,
    check_output,
    is_stream,
    remove_drafts,
    resolved,
    writing,
)


class _Held(threading.local):
    """The models whose lock this thread holds."""

    def __init__(self) -> None:
        self.paths: set[Path] = set()


_held = _Held()


@contextmanager
def sole_writer(path: FilePath) -> Iterator[None]:
    """A block that no other process or thread is in for the model at `path`, which may be new.

    Blocks may nest, and readers never wait. The lock is the system's own, so it ends with the
    process, however that ends.
    """
    from filelock import FileLock  # not at start-up: most commands only read a model

    target = resolved(path)
    if is_stream(os.path.expanduser(path)) or target in _held.paths:
        yield
        return
    check_output(path, kind="model")  # so that no lock is made, or waited for, in vain
    # The file is empty, and open to all so that one user's lock never shuts out another.
    lock = FileLock(beside(target, "lock"), mode=0o666)
    with writing(lock.lock_file), progress.task("Waiting for another writer of the model"):
        lock.acquire()
    try:
        _held.paths.add(target)
        with writing(path):
            remove_drafts(target)
        yield
    finally:
        _held.paths.discard(target)
        # Removing it is safe while it is held: filelock starts anew if it has locked a removed
        # file. Windows refuses this, and there filelock removes the file on release.
        with suppress(OSError):
            os.unlink(lock.lock_file)
        lock.release()
