"""One sheet of a workbook, with the types that its cells have."""

import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from nearkin.core.display import printable
from nearkin.core.errors import InputError
from nearkin.io.header import (
    SAMPLE_ROWS,
    find_header,
    is_blank,
    name_columns,
    names_held,
    note_title,
)
from nearkin.io.margins import without_totals, without_units
from nearkin.io.options import ReadOptions
from nearkin.table import limits
from nearkin.table.column import Column, spelled
from nearkin.table.frames import column_of, table_of
from nearkin.table.names import match_names
from nearkin.table.parse.gaps import is_gap_word
from nearkin.table.source import Source
from nearkin.table.table import Table
from nearkin.table.text import listed, quoted

_DAMAGE = (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError)
_DECIMAL_COMMA = re.compile(r"\d,(?:\d{1,2}|\d{4,})(?![\d.,])")
_FILLED_CELL = re.compile(rb""" r=["']([A-Z]{1,7})(\d{1,10})["'][^<>/]*><(?:\w+:)?(?:v|is|f)\b""")


@dataclass(frozen=True)
class _Sheet:
    name: str
    cells: Any
    sample: list[list[str]]  # the first rows of the filled area, as text
    header_at: int

    @property
    def header(self) -> list[str]:
        return self.sample[self.header_at]


def read_workbook(
    file: BinaryIO, source: Source, options: ReadOptions, expected: Sequence[str]
) -> Iterator[Table]:
    """The sheet named in the options, or else the one that holds the table."""
    try:
        if zipfile.is_zipfile(file):
            _check_size(file, source)
        file.seek(0)
        sheet = _choose(CalamineWorkbook.from_filelike(file), source, options.sheet, expected)
        rows = _unmerged(sheet.cells)[sheet.header_at + 1 :]
    except _DAMAGE as error:
        raise InputError(
            f"{source.name} cannot be read as a workbook ({printable(error, 80)}). If it is "
            "damaged or has a password, save it again as xlsx; if it is a zip archive, unpack it."
        ) from error
    source.name = f"{source.name}, sheet {quoted(sheet.name)}"
    header_place = sheet.cells.start[0] + 1 + sheet.header_at
    note_title(sheet.sample[: sheet.header_at], header_place, source)
    kept = [at for at, row in enumerate(rows) if any(map(_is_filled, row))]
    places = header_place + 1 + np.array(kept, np.int64)
    cells = list(zip(*(rows[at] for at in kept), strict=True)) or [()] * len(sheet.header)
    marks = ["x" if any(map(_is_filled, column)) else "" for column in cells]
    columns = [
        _column(name, cells[position], source, places)
        for position, name in name_columns(sheet.header, [marks], source).items()
    ]
    yield without_totals(without_units(table_of(columns, len(kept), source)))


def _unmerged(cells: Any) -> list[list[Any]]:
    """The rows, with a cell that is merged down several rows repeated in each of them."""
    rows, (top, left) = cells.to_python(), cells.start
    for (first, column), (last, _) in cells.merged_cell_ranges:
        if first >= top and 0 <= column - left < cells.width:
            for row in rows[first - top + 1 : last - top + 1]:
                if any(map(_is_filled, row)):
                    row[column - left] = rows[first - top][column - left]
    return rows


def _is_filled(cell: Any) -> bool:
    return not isinstance(cell, str) or bool(cell.strip())


def _check_size(file: BinaryIO, source: Source) -> None:
    """Refuse what would fill the memory: a sheet is held as the rectangle around its cells."""
    with zipfile.ZipFile(file) as archive:
        size = sum(member.file_size for member in archive.infolist())
        if size > limits.UNPACKED_BYTES:
            raise InputError(
                f"{source.name} unpacks to {size / 2**20:,.0f} MiB, and the limit is "
                f"{limits.UNPACKED_BYTES // 2**20:,} MiB. Save the table as CSV or Parquet."
            )
        if "xl/workbook.xml" not in archive.namelist():
            raise zipfile.BadZipFile("it is not in the xlsx format")
        for member in archive.infolist():
            with archive.open(member) as part:
                height, width = _extent(part)
            if height * width > limits.SHEET_CELLS:
                raise InputError(
                    f"A sheet of {source.name} spans {height:,} rows and {width:,} columns, and "
                    f"the limit is {limits.SHEET_CELLS:,} cells. Delete any cell far off the table."
                )


def _extent(part: Any) -> tuple[int, int]:
    """The last row and column that have a filled cell in one part of the archive."""
    height, letters, tail = 0, {b""}, b""
    while block := part.read(2**20):
        if found := _FILLED_CELL.findall(tail + block):
            columns, rows = zip(*found, strict=True)
            letters.update(columns)
            height = max(height, *map(int, set(rows)))
        tail = block[-200:]
    last = max(letters, key=lambda name: (len(name), name))
    return height, sum((letter - 64) * 26**power for power, letter in enumerate(reversed(last)))


def _choose(
    book: CalamineWorkbook, source: Source, asked: str | int | None, expected: Sequence[str]
) -> _Sheet:
    worksheets = [meta for meta in book.sheets_metadata if meta.typ == SheetTypeEnum.WorkSheet]
    if asked is None:
        names = [meta.name for meta in worksheets if meta.visible == SheetVisibleEnum.Visible]
    else:
        names = [_named([meta.name for meta in worksheets], asked, source)]
    sheets = [sheet for name in names if (sheet := _load(book, name, expected))]
    if not sheets:
        what = source.name if asked is None else f"Sheet {quoted(names[0])} of {source.name}"
        raise InputError(f"{what} is empty. It needs a row of column names, then the data.")

    def promise(sheet: _Sheet) -> tuple[int, bool]:
        return names_held(sheet.header, expected), sheet.cells.width > 1 and sheet.cells.height > 1

    best = max(map(promise, sheets))
    first, *rivals = (sheet for sheet in sheets if promise(sheet) == best)
    if any(r.header == first.header or r.cells.height >= first.cells.height for r in rivals):
        raise InputError(
            f"{source.name} has tables on several sheets: "
            f"{listed([sheet.name for sheet in (first, *rivals)])}. Choose one with --sheet."
        )
    if len(sheets) > 1:
        source.note(f"Read sheet {quoted(first.name)} of {source.name}. --sheet picks another.")
    return first


def _named(names: list[str], asked: str | int, source: Source) -> str:
    (position,) = match_names([str(asked)], names)
    if position is not None:
        return names[position]
    if str(asked).isdecimal() and 1 <= int(asked) <= len(names):
        return names[int(asked) - 1]
    raise InputError(
        f"{source.name} has no sheet {quoted(asked)}. Its sheets are {listed(names)}; "
        "--sheet takes a name, or a number from 1."
    )


def _load(book: CalamineWorkbook, name: str, expected: Sequence[str]) -> _Sheet | None:
    cells = book.get_sheet_by_name(name, load_merged_cells=True)
    sample = [list(map(spelled, row)) for row in cells.to_python(nrows=SAMPLE_ROWS)]
    if all(map(is_blank, sample)):
        return None
    return _Sheet(name, cells, sample, find_header(sample, expected))


def _column(name: str, cells: Sequence[Any], source: Source, places: Any) -> Column:
    """A typed column if the filled cells have one type, and otherwise text."""
    values = [None if isinstance(cell, str) and is_gap_word(cell) else cell for cell in cells]
    types = {type(value) for value in values if value is not None}
    if types == {date, datetime}:
        values = [datetime.combine(v, time()) if type(v) is date else v for v in values]
    elif types and types <= {int, float}:
        whole = all(v is None or (v % 1 == 0 and abs(v) <= 2**53) for v in values)
        values = [v if v is None else int(v) if whole else float(v) for v in values]
    elif len(types) != 1 or str in types:
        return Column(name, _as_text(cells, source), source, places)
    return column_of(name, values, source, places)


def _as_text(cells: Sequence[Any], source: Source) -> pa.Array:
    """Cells of several types. A number takes the decimal mark of the text, beyond doubt."""
    commas = any(isinstance(cell, str) and _DECIMAL_COMMA.search(cell) for cell in cells)
    mark = source.decimal or ("," if commas else ".")
    texts = [
        re.sub(r"^-?[1-9]\d{0,2}\.\d{3}$", r"\g<0>0", spelled(cell)).replace(".", mark)
        if isinstance(cell, float)
        else spelled(cell)
        for cell in cells
    ]
    return pa.array(texts, pa.large_string())
