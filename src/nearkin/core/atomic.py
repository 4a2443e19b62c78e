"""Writing a file completely or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from nearkin.core.display import printable
from nearkin.core.errors import InputError

FilePath = str | os.PathLike[str]


def check_output(path: FilePath, inputs: Iterable[FilePath | None] = ()) -> None:
    """Refuse a path that cannot be written or that is one of `inputs`, before any long work."""
    name = printable(os.fspath(path))
    if os.path.isdir(path) or os.fspath(path).endswith(os.sep):
        raise InputError(f"{name} is a folder. Name a file to write.")
    folder = Path(os.path.realpath(path)).parent
    if not os.path.isdir(folder):
        raise InputError(f"Cannot write {name}: the folder {printable(folder)} does not exist.")
    files = [source for source in inputs if source and os.path.isfile(source)]
    if os.path.exists(path) and any(os.path.samefile(source, path) for source in files):
        raise InputError(f"Writing {name} would overwrite an input. Choose another name.")


@contextmanager
def atomic(path: FilePath, inputs: Iterable[FilePath | None] = ()) -> Iterator[BinaryIO]:
    """A binary file that takes the name `path` only once the block has ended without an error."""
    check_output(path, inputs)
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # a device or a pipe has no contents
            with open(path, "wb") as stream:
                yield stream
        else:
            with _replacing(Path(os.path.realpath(path))) as file:
                yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        cause = error.strerror or error
        raise InputError(f"Cannot write {printable(os.fspath(path))}: {cause}.") from error


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    draft = path.with_name(f".{path.name[:40]}.{secrets.token_hex(4)}.part")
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
