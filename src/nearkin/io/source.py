"""What the readers of all formats share: the user's options, the file's state and the limits."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nearkin.core.errors import InputError
from nearkin.table.parse.dates import ORDERS
from nearkin.table.table import Source, Table, spelled
from nearkin.table.text import quoted

Block = tuple[pa.Table, NDArray[np.int64]]  # some rows, and the place of each in the file
TYPED_FORMATS = ("parquet", "feather", "arff")  # their text is meant as text

_SPELLED_OUT = {"\\t": "\t", "tab": "\t", "space": " ", "semicolon": ";", "pipe": "|"}
_SPELLED_OUT |= {"comma": ",", "point": ".", "dot": "."}

# The sizes past which a file is refused. Each is far above real use.
CELL_CHARACTERS = 1_000_000
LINE_CHARACTERS = 10_000_000
UNPACKED_BYTES = 2**30  # of a workbook or a compressed file
PACKING_RATIO = 100  # a compressed file may also unpack to this many times its size
HELD_CELLS = 50_000_000  # in JSON, and in the rectangle that spans a sheet's filled cells


@dataclass
class ReadOptions:
    """What the user may say about a file. Each option is worked out from it when it is None."""

    encoding: str | None = None
    sep: str | None = None
    sheet: str | int | None = None
    decimal: str | None = None
    dates: str | None = None
    header: bool = True
    missing: Sequence[object] = ()
    every_row: bool = False  # keep what may be no data, for output that lines up with the file

    def __post_init__(self) -> None:
        self.sep = _SPELLED_OUT.get(str(self.sep).lower(), self.sep)
        self.decimal = _SPELLED_OUT.get(str(self.decimal).lower(), self.decimal)
        if self.sep is not None and (len(self.sep) != 1 or self.sep in '"\r\n\0'):
            raise InputError(f"A separator is one character, tab or space, not {quoted(self.sep)}.")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"A decimal mark is a point or a comma, not {quoted(self.decimal)}.")
        if self.dates not in (None, *ORDERS):
            raise InputError(f"Dates are day-first or month-first, not {quoted(self.dates)}.")
        try:
            io.TextIOWrapper(io.BytesIO(), "utf-8" if self.encoding is None else self.encoding)
        except (LookupError, ValueError):
            raise InputError(
                f"{quoted(self.encoding)} is not a known text encoding. "
                "Common ones are utf-8, utf-16, cp1252 and cp1250."
            ) from None


@dataclass(eq=False, kw_only=True)
class FileSource(Source):
    """The source of a table that is read from a file, with the options for reading it."""

    options: ReadOptions = field(default_factory=ReadOptions)
    expected: Sequence[str] = ()  # a row that holds these names is the header
    line_end: str = "\n"
    totals: Table | None = None  # a last row that is no data, yet keeps its place in the output

    def __post_init__(self) -> None:
        self.decimal, self.dates = self.options.decimal, self.options.dates
        self.missing = tuple(spelled(value).strip() for value in self.options.missing)
