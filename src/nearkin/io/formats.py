"""Recognise a file's format by its first bytes, whatever its name, and undo any compression."""

import re
import tempfile
import zipfile
from contextlib import ExitStack
from typing import IO, BinaryIO

import pyarrow as pa

from nearkin.core.display import printable
from nearkin.core.errors import InputError
from nearkin.io.source import PACKING_RATIO, UNPACKED_BYTES, FileSource
from nearkin.table.text import listed

_PACKED = {
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh\d1AY&SY",
    "zstd": rb"\x28\xb5\x2f\xfd",
    "lz4": rb"\x04\x22\x4d\x18",
    "xz": rb"\xfd7zXZ\0",
    "zip": rb"PK(\x03\x04|\x05\x06)",
}
_BINARY = {
    "parquet": rb"PAR1\x15",
    "feather": rb"ARROW1\0|\xff{4}",
    "workbook": rb"\xd0\xcf\x11\xe0",
    # The rest are not read, and stand under the name by which they are refused.
    "a 7z or RAR archive": rb"7z\xbc\xaf|Rar!\x1a",
    "a tar archive": rb"(?s).{257}ustar(\x0000|  \0)",
    "an SQLite database": rb"SQLite format 3\0",
    "an HDF5 file": rb"\x89HDF",
    "a NumPy array": rb"\x93NUMPY",
    "a Python pickle": rb"\x80[\x02-\x05]",
    "an R data file": rb"RD[AX]\d\n|X\n\0\0",
    "an SPSS file": rb"\$FL[23]@",
    "a Stata file": rb"<stata_dta>|[\x71-\x73][\x01\x02]\x01\0",
    "a SAS file": rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*",
    "a MATLAB file": rb"MATLAB \d\.\d MAT",
    "an Avro or ORC file": rb"Obj\x01|ORC[\0-\x08\x11]|ORC\n[\0-\x1f]",
    "a Feather file of version 1": rb"FEA1\0",
    "a PDF document": rb"%PDF-\d",
    "an image": rb"\x89PNG|\xff\xd8\xff",
}
_TEXT = {
    "json": rb"""(\s|(#|//|```).*)*+(\{\s*["}]|\[\s*[\[{\]])""",
    "arff": rb"(?i)(%[^\r\n]*+|\s)*+@relation\s",
    "an HTML or XML document": rb"(?i)\s*<(\?xml|!doctype|html|table)\b",
    "a libsvm file": rb"(#.*\n)*+[-+]?[\d,]+(\.\d+)?( qid:\d+)?( \d+:[-+\d.eE]+)++ *(#|\r|\n|$)",
}
_READ = ("parquet", "feather", "workbook", "json", "arff", "delimited")
_WORKBOOK_PARTS = {"xl/workbook.xml", "content.xml"}  # of xlsx and of ods
_MOST_LAYERS = 3


def unpacked(file: BinaryIO, source: FileSource, stack: ExitStack) -> BinaryIO:
    """The file, or a temporary one with what it unpacks to. The source learns its format."""
    most = max(UNPACKED_BYTES, PACKING_RATIO * file.seek(0, 2))
    try:
        for _ in range(_MOST_LAYERS):
            source.format = _format(file)
            if source.format in _PACKED:
                plain = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
                _unpack(file, plain, source, most)
                file = plain
            elif source.format in _READ:
                file.seek(0)
                return file
    except InputError:
        raise
    except Exception as error:  # each library that unpacks has errors of its own
        cause = printable(error, 80)
        raise InputError(f"{source.name} cannot be unpacked ({cause}). Copy it again.") from error
    what = "an archive within archives" if source.format in _PACKED else source.format
    raise InputError(f"{source.name} is {what}, which is not read. Save it as CSV or Parquet.")


def _format(file: BinaryIO) -> str:
    file.seek(0)
    start = file.read(2**16)
    for name, signature in (_PACKED | _BINARY).items():
        if re.match(signature, start):
            parts = set(zipfile.ZipFile(file).namelist()) if name == "zip" else set()
            if "xl/workbook.bin" in parts:
                return "an xlsb workbook"
            return "workbook" if parts & _WORKBOOK_PARTS else name
    letters = start.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xfe\xff")  # in any Unicode encoding
    return next((name for name in _TEXT if re.match(_TEXT[name], letters)), "delimited")


def _unpack(file: BinaryIO, into: IO[bytes], source: FileSource, most: int) -> None:
    file.seek(0)
    with _stream(file, source) as stream:
        while block := stream.read(2**20):
            if into.write(block) and into.tell() > most:
                raise InputError(
                    f"{source.name} unpacks to more than its limit of {most / 2**20:,.0f} MiB. "
                    "Unpack it first."
                )


def _stream(file: BinaryIO, source: FileSource) -> IO[bytes]:
    if source.format == "xz":
        import lzma  # only now: some builds of Python lack it

        return lzma.open(file)
    if source.format != "zip":
        return pa.CompressedInputStream(file, source.format)
    archive = zipfile.ZipFile(file)
    # Without folders, and without the hidden files that macOS adds.
    names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)\.[^/]*$", name)]
    if len(names) != 1:
        held = f"{len(names):,} files ({listed(names, 5)})" if names else "no file"
        raise InputError(f"{source.name} is a zip archive of {held}. Unpack the table first.")
    return archive.open(names[0])
