"""The files of a folder of Parquet parts, and the columns that its subfolders stand for."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
from pyarrow.fs import FileSelector, LocalFileSystem

from nearkin.core.errors import InputError
from nearkin.table.source import Source

# The folders of these also hold rows that were since changed or deleted.
_TABLE_FORMATS = {
    "a Delta": "_delta_log",
    "a Hudi": ".hoodie",
    "an Iceberg": "metadata/*.metadata.json*",
    "a Paimon": "snapshot/snapshot-*",
    "a DuckLake": "ducklake-*.parquet",
}
_HIDDEN = re.compile(r"\..*|_[^=]*")  # as `_SUCCESS` is, but not the partition `_id=1`
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def list_parts(folder: str, source: Source) -> dict[Path, dict[str, pa.Scalar]]:
    """The files in their numbered order, each with the cells that its path gives all its rows."""
    root = Path(os.path.abspath(folder))
    entries = LocalFileSystem().get_file_info(FileSelector(str(root), recursive=True))
    paths = [Path(entry.path).relative_to(root) for entry in entries if entry.is_file]
    paths = [path for path in paths if not any(map(_HIDDEN.fullmatch, path.parts))]
    paths.sort(key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.as_posix()))
    folders = {root / parent for path in paths for parent in path.parents}
    _refuse_table_formats(folders | {_table_around(root)}, source)
    partitions = list(map(_partition, paths))
    # A key is a number only if that changes none of its spellings: 2020, but not 01234.
    cells = {cell for partition in partitions for cell in partition.items()}
    texts = {key for key, value in cells if value is not None and not _INTEGER.fullmatch(value)}
    return {
        root / path: {
            key: pa.scalar(value, pa.string()).cast(pa.string() if key in texts else pa.int64())
            for key, value in partition.items()
        }
        for path, partition in zip(paths, partitions, strict=True)
    }


def _partition(path: Path) -> dict[str, str | None]:
    """The keys and values of the subfolders that are named like `year=2020`."""
    pairs = (name.split("=", 1) for name in path.parent.parts if "=" in name)
    return {unquote(key): None if value == _NO_VALUE else unquote(value) for key, value in pairs}


def _table_around(folder: Path) -> Path:
    """Where the whole table is, if the folder is only its data or one of its partitions."""
    while folder.name == "data" or "=" in folder.name:
        folder = folder.parent
    return folder


def _refuse_table_formats(folders: set[Path], source: Source) -> None:
    for name, marker in _TABLE_FORMATS.items():
        if any(any(folder.glob(marker)) for folder in folders):
            raise InputError(
                f"{source.name} holds files of {name} table, which is not read: they include "
                "rows that were since changed or deleted. Export the table first."
            )
