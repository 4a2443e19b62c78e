"""Write files safely: completely or not at all, never over an input, and one writer at a time.

Output goes to a hidden *draft* beside its destination, which is flushed to disk and then renamed
over it. A reader therefore sees the old file or the new one, and never a part.
"""

import glob
import os
import re
import secrets
import stat
import sys
import threading
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO, Literal

from nearkin.core import progress
from nearkin.core.display import printable
from nearkin.core.errors import InputError

FilePath = str | os.PathLike[str]
OutputKind = Literal["model", "report", "table"]

MODEL_DOCUMENT = "model.json"  # the first member of a model's zip archive

_EXTENSIONS = {"model": [".kin"], "report": [".html", ".htm"], "table": []}
_ACL = "system.posix_acl_access"
_DESCRIPTOR = re.compile(r"/dev/std(out|err)|/(dev|proc/\w+)/fd/\d+")


def check_output(
    path: FilePath, inputs: Iterable[FilePath | None] = (), kind: OutputKind = "table"
) -> None:
    """Refuse a path that cannot be written or that is one of `inputs`, before any long work.

    An output replaces only a file of its own `kind`, or an empty one.
    """
    name, path = printable(os.fspath(path)), os.path.expanduser(path)
    target = resolved(path)
    if os.path.isdir(path) or path.endswith(os.sep):
        raise InputError(f"{name} is a folder. Name a file to write.")
    for source in filter(None, inputs):
        source = "/dev/stdin" if source == "-" else os.path.expanduser(source)
        same = os.path.isfile(source) and os.path.isfile(path) and os.path.samefile(source, path)
        if same or (os.path.isfile(path) and resolved(source) in target.parents):
            raise InputError(f"Writing {name} would overwrite an input. Choose another name.")
    if is_stream(path):
        return
    if not os.path.isdir(target.parent):
        folder = printable(target.parent)
        raise InputError(f"Cannot write {name}: the folder {folder} does not exist.")
    if os.path.exists(path):
        with writing(name):
            _check_replaceable(path, name, kind)
    _try_folder(target, name)


def check_apart(first: FilePath | None, second: FilePath | None, options: str) -> None:
    """Refuse two outputs that are one file, whether or not it exists yet."""
    if first and second and resolved(first) == resolved(second):
        raise InputError(f"{options} name the same file. Give each its own.")


@contextmanager
def atomic(
    path: FilePath, inputs: Iterable[FilePath | None] = (), kind: OutputKind = "table"
) -> Iterator[BinaryIO]:
    """A binary file that takes the name `path` only once the block has ended without an error."""
    check_output(path, inputs, kind)
    place = os.path.expanduser(path)
    with (
        writing(path),
        open(place, "ab") if is_stream(place) else _replacing(resolved(path)) as file,
    ):
        yield file


@contextmanager
def writing(path: FilePath) -> Iterator[None]:
    """A block whose system errors become an `InputError` that says `path` cannot be written."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        cause = error.strerror or error
        raise InputError(f"Cannot write {printable(os.fspath(path))}: {cause}.") from error


def kind_of(path: FilePath) -> OutputKind:
    """What a file holds, by its content. Anything but a model or a report counts as a table."""
    with open(path, "rb") as file:
        start = file.read(256)
        # A zip archive names a member before its data, and again in the directory at its end.
        # Either will do, so a damaged or repacked model is still a model.
        if start[30:].startswith(MODEL_DOCUMENT.encode()) and start.startswith(b"PK"):
            return "model"
        # zipfile has all three errors for a damaged directory.
        with suppress(zipfile.BadZipFile, NotImplementedError, ValueError):
            if MODEL_DOCUMENT in zipfile.ZipFile(file).namelist():
                return "model"
    return "report" if start.lstrip().lower().startswith(b"<!doctype html") else "table"


def beside(path: Path, ending: str) -> Path:
    """A hidden file that belongs to `path`. Its name is short however long that of `path` is."""
    name = path.name.lower()  # some file systems ignore case
    return path.with_name(f".{path.name[:40]}.{zlib.crc32(os.fsencode(name)):08x}.{ending}")


def remove_drafts(path: Path) -> None:
    """Remove the drafts that a killed writer left, since they may hold rows that were forgotten."""
    for draft in path.parent.glob(f"{glob.escape(beside(path, '').name)}*.part"):
        draft.unlink(missing_ok=True)


def resolved(path: FilePath) -> Path:
    """Where the file is or will be, through `~` and any links."""
    return Path(os.path.realpath(os.path.expanduser(path)))


def is_stream(path: str) -> bool:
    """Whether `path` is a device, a pipe, or a file that the shell opened and may append to."""
    special = os.path.exists(path) and not os.path.isfile(path)
    return special or bool(_DESCRIPTOR.fullmatch(os.path.abspath(path)))


def _check_replaceable(path: str, name: str, kind: OutputKind) -> None:
    """Refuse a file that is read-only, or that holds another kind of thing than will replace it."""
    status = os.stat(path)
    # Renaming a draft over a file needs no permission on the file itself.
    if not (os.access(path, os.W_OK) and status.st_mode & 0o222):
        raise InputError(f"Cannot write {name}: it is read-only.")
    found = kind_of(path) if status.st_size else kind
    # A file that is damaged past recognition goes by its extension.
    if found == kind or (found == "table" and Path(path).suffix.lower() in _EXTENSIONS[kind]):
        return
    other = "a table or some other file" if found == "table" else f"a {found}"
    raise InputError(
        f"Cannot write {name}: it is {other}, which a {kind} never replaces. Choose another name, "
        "or remove it first."
    )


def _try_folder(path: Path, name: str) -> None:
    """Check once that the folder takes a new file. On Windows, `tempfile` would keep retrying."""
    probe = beside(path, f"{secrets.token_hex(4)}.probe")
    try:
        try:
            open(probe, "xb").close()
        finally:
            probe.unlink(missing_ok=True)
    except OSError as error:
        cause = f"its folder takes no new file ({error.strerror})"
        raise InputError(f"Cannot write {name}: {cause}.") from error


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a draft, and rename it to `path` if the block succeeds."""
    draft, replaces = beside(path, f"{secrets.token_hex(4)}.part"), path.exists()
    # Private from the start, because a later chmod does not stop whoever has it open already.
    opener = partial(os.open, mode=0o600 if replaces else 0o666)
    try:
        with open(draft, "xb", opener=opener) as file:
            if replaces:
                _copy_access(path, file.fileno())
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def _copy_access(path: Path, draft: int) -> None:
    """Give the open draft the owner, group and permissions of `path`, as far as is allowed."""
    if sys.platform == "win32":  # where a file takes its permissions from its folder
        return
    old = path.stat()
    mode = stat.S_IMODE(old.st_mode)
    with suppress(OSError):  # only root may choose a group that it is not in
        os.fchown(draft, -1, old.st_gid)
    if os.fstat(draft).st_gid != old.st_gid:
        mode &= ~0o070 | mode << 3  # another group gets no more than everyone had
    elif sys.platform == "linux":
        with suppress(OSError):  # most files have no access control list
            os.removexattr(draft, _ACL)  # the folder's default
        with suppress(OSError):
            os.setxattr(draft, _ACL, os.getxattr(path, _ACL))
    os.fchmod(draft, mode)
    with suppress(OSError):  # only root may give a file away
        os.fchown(draft, old.st_uid, -1)


class _Held(threading.local):
    """The paths of the models whose lock this thread holds."""

    def __init__(self) -> None:
        self.paths: set[Path] = set()


_held = _Held()


@contextmanager
def sole_writer(path: FilePath) -> Iterator[None]:
    """Hold the exclusive lock for writing the model at `path`, which need not exist yet.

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
