"""Writing a file completely or not at all."""

import glob
import os
import re
import secrets
import shutil
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from nearkin.core.display import printable
from nearkin.core.errors import InputError

FilePath = str | os.PathLike[str]

_DESCRIPTOR = re.compile(r"/dev/std(out|err)|/(dev|proc/\w+)/fd/\d+")


def check_output(path: FilePath, inputs: Iterable[FilePath | None] = ()) -> None:
    """Refuse a path that cannot be written or that is one of `inputs`, before any long work."""
    name, path = printable(os.fspath(path)), os.path.expanduser(path)
    target = resolved(path)
    if os.path.isdir(path) or path.endswith(os.sep):
        raise InputError(f"{name} is a folder. Name a file to write.")
    for source in filter(None, inputs):
        source = "/dev/stdin" if source == "-" else os.path.expanduser(source)
        same = os.path.isfile(source) and os.path.isfile(path) and os.path.samefile(source, path)
        if same or (os.path.isfile(path) and resolved(source) in target.parents):
            raise InputError(f"Writing {name} would overwrite an input. Choose another name.")
    if _is_stream(path):
        return
    if not os.path.isdir(target.parent):
        folder = printable(target.parent)
        raise InputError(f"Cannot write {name}: the folder {folder} does not exist.")
    # Renaming a draft over a file asks no leave of the file itself.
    if os.path.exists(path) and not (os.access(path, os.W_OK) and os.stat(path).st_mode & 0o222):
        raise InputError(f"Cannot write {name}: it is read-only.")
    try:
        tempfile.TemporaryFile(dir=target.parent).close()
    except OSError as error:
        cause = f"its folder takes no new file ({error.strerror})"
        raise InputError(f"Cannot write {name}: {cause}.") from error


def check_apart(first: FilePath | None, second: FilePath | None, options: str) -> None:
    """Refuse two outputs that are one file, whether or not it exists yet."""
    if first and second and resolved(first) == resolved(second):
        raise InputError(f"{options} name the same file. Give each its own.")


@contextmanager
def atomic(path: FilePath, inputs: Iterable[FilePath | None] = ()) -> Iterator[BinaryIO]:
    """A binary file that takes the name `path` only once the block has ended without an error."""
    check_output(path, inputs)
    place = os.path.expanduser(path)
    try:
        if _is_stream(place):
            with open(place, "ab") as stream:
                yield stream
        else:
            with _replacing(resolved(path)) as file:
                yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        cause = error.strerror or error
        raise InputError(f"Cannot write {printable(os.fspath(path))}: {cause}.") from error


def remove_drafts(path: Path) -> None:
    """Those that a killed writer left. They may hold what the file itself no longer should."""
    for draft in path.parent.glob(f"{glob.escape(_stem(path))}.*.part"):
        draft.unlink(missing_ok=True)


def resolved(path: FilePath) -> Path:
    """Where the file is or will be, through `~` and any links."""
    return Path(os.path.realpath(os.path.expanduser(path)))


def _is_stream(path: str) -> bool:
    """Whether `path` is a device, a pipe, or a file that the shell opened and may append to."""
    special = os.path.exists(path) and not os.path.isfile(path)
    return special or bool(_DESCRIPTOR.fullmatch(os.path.abspath(path)))


def _stem(path: Path) -> str:
    """How the drafts of `path` begin: short, and like no other's."""
    return f".{path.name[:40]}.{zlib.crc32(os.fsencode(path.name)):08x}"


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    draft = path.with_name(f"{_stem(path)}.{secrets.token_hex(4)}.part")
    try:
        with open(draft, "xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)
