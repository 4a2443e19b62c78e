"""Let one process at a time read a file, change it and replace it."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nearkin.core.atomic import FilePath, remove_drafts, resolved


@contextmanager
def sole_writer(path: FilePath) -> Iterator[None]:
    """Wait until no other process is in this block for that file. Readers never wait.

    The lock is the system's own, so it ends with the process, however that ends.
    """
    target = resolved(path)
    if not target.is_file():  # so there is nothing to lose
        yield
        return
    with _locked(target):
        remove_drafts(target)
        yield


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    if sys.platform == "win32":  # where an open file cannot be replaced
        from filelock import FileLock

        with FileLock(f"{path}.lock"):
            yield
        return

    import fcntl

    while True:
        with open(path, "r+b") as file:  # NFS locks only what is open for writing
            fcntl.flock(file, fcntl.LOCK_EX)
            # The writer before this one may have put another file under the name.
            if os.path.samestat(os.fstat(file.fileno()), path.stat()):
                yield
                return
