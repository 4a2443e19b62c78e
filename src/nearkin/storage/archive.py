"""A JSON document and its arrays as one zip archive."""

import json
import math
import os
import zipfile
import zlib
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy

from nearkin.core.atomic import MODEL_DOCUMENT
from nearkin.core.errors import InputError
from nearkin.storage.values import ARRAY_KINDS, flatten, rebuilder

MOST_EXPANSION = 2**27  # bytes. The smallest members are deflated, up to this much in all.
_HEADER_BYTES, _TRIED_BYTES = 256, 2**17


def write_archive(file: BinaryIO, document: dict[str, Any]) -> None:
    """Members carry no date, so the same model gives the same bytes."""
    arrays: list[np.ndarray] = []
    text = json.dumps(flatten(document, arrays, "the model"), indent=1, allow_nan=False)
    sizes = np.array([len(text), *(array.nbytes + _HEADER_BYTES for array in arrays)])
    order = np.argsort(sizes, kind="stable")
    packed = np.empty(len(sizes), bool)
    packed[order] = sizes[order].cumsum() <= MOST_EXPANSION
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_member(MODEL_DOCUMENT, packed[0]), text)
        for number, array in enumerate(arrays):
            portable = np.asarray(array, array.dtype.newbyteorder("<"), order="C")
            info = _member(f"{number}.npy", packed[1 + number] and _shrinks(portable))
            with archive.open(info, "w", force_zip64=True) as member:
                npy.write_array(member, portable, version=(1, 0), allow_pickle=False)


def _member(name: str, packed: bool) -> zipfile.ZipInfo:
    info = zipfile.ZipInfo(name)
    info.compress_type = zipfile.ZIP_DEFLATED if packed else zipfile.ZIP_STORED
    return info


def _shrinks(array: np.ndarray) -> bool:
    """Judged by its start, since deflating measurements is slow and gains next to nothing."""
    start = array.ravel()[: _TRIED_BYTES // max(1, array.itemsize)].tobytes()
    return len(start) == array.nbytes or len(zlib.compress(start, 1)) < 0.7 * len(start)


class Archive:
    """An open model file, whose arrays are checked as they are read."""

    def __init__(self, file: BinaryIO) -> None:
        self._zip = zipfile.ZipFile(file)
        self._unread = set(self._zip.namelist())
        unpacked = sum(member.file_size for member in self._zip.infolist())
        if unpacked > os.fstat(file.fileno()).st_size + MOST_EXPANSION:
            raise InputError(
                f"it unpacks to {unpacked:,} bytes, and the limit is its own size plus "
                f"{MOST_EXPANSION:,}"
            )
        self._text = self._zip.read(MODEL_DOCUMENT)

    def outline(self) -> Any:
        """The document as bare JSON, with no array read."""
        return json.loads(self._text)

    def document(self) -> Any:
        return json.loads(self._text, object_hook=rebuilder(self._array))

    def _array(self, number: int) -> np.ndarray:
        """The header is checked first: it must not claim more memory than the member holds."""
        name = f"{number}.npy"
        self._unread.remove(name)  # each is read once
        with self._zip.open(name) as member:
            npy.read_magic(member)
            shape, _, dtype = npy.read_array_header_1_0(member)
            size = self._zip.getinfo(name).file_size - member.tell()
            if dtype.kind not in ARRAY_KINDS or math.prod(shape) * dtype.itemsize != size:
                raise InputError(f"{name} is not a plain array of the size that it claims")
            member.seek(0)
            array = npy.read_array(member, allow_pickle=False)
        return np.asarray(array, dtype.newbyteorder("="), order="C")
