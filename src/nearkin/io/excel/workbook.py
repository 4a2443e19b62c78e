"""One sheet of a workbook, with the types that its cells have."""

import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from datetime import date, datetime, time
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from nearkin.core.display import printable
from nearkin.core.errors import InputError
from nearkin.io import limits
from nearkin.io.header import SAMPLE_ROWS, find_header, is_blank, names_held
from nearkin.io.layout import Layout
from nearkin.io.source import Block, FileSource
from nearkin.table.column import spelled
from nearkin.table.names import match_names
from nearkin.table.parse.gaps import is_gap_word
from nearkin.table.text import listed, quoted

_DAMAGE = (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError)
_DECIMAL_COMMA = re.compile(r"\d,(?:\d{1,2}|\d{4,})(?![\d.,])")
_FILLED_CELL = re.compile(rb""" r=["']([A-Z]{1,7})(\d{1,10})["'][^<>/]*><(?:\w+:)?(?:v|is|f)\b""")


def read(file: BinaryIO, source: FileSource) -> Iterator[Block]:
    """The sheet named in the options, or else the one that holds the table."""
    try:
        if zipfile.is_zipfile(file):
            _check_size(file, source)
        file.seek(0)
        sheet = _choose(CalamineWorkbook.from_filelike(file), source)
        rows = _unmerged(sheet)
    except _DAMAGE as error:
        raise InputError(
            f"{source.name} cannot be read as a workbook ({printable(error, 80)}). If it is "
            "damaged or has a password, save it again as xlsx; if it is a zip archive, unpack it."
        ) from error
    source.name = f"{source.name}, sheet {quoted(sheet.name)}"
    texts = [list(map(spelled, row)) for row in rows]
    places = sheet.start[0] + 1 + np.arange(len(rows))
    layout = Layout(texts, places.tolist(), source)
    kept = [at for at in range(layout.start, len(rows)) if layout.is_data(texts[at])]
    cells = {name: [rows[at][place] for at in kept] for place, name in layout.names.items()}
    yield pa.table({name: _array(cells[name], source) for name in cells}), places[kept]


def _unmerged(cells: Any) -> list[list[Any]]:
    """The rows, with a cell that is merged down several rows repeated in each of them."""
    rows, (top, left) = cells.to_python(), cells.start
    for (first, column), (last, _) in cells.merged_cell_ranges:
        if first >= top and 0 <= column - left < cells.width:
            for row in rows[first - top + 1 : last - top + 1]:
                if any(cell != "" for cell in row):
                    row[column - left] = rows[first - top][column - left]
    return rows


def _check_size(file: BinaryIO, source: FileSource) -> None:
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


def _choose(book: CalamineWorkbook, source: FileSource) -> Any:
    """The sheet with the expected names, or else the first table if it is the longest."""
    sheets, headers, promise = {}, {}, {}
    for name in _candidates(book, source):
        sheet = sheets[name] = book.get_sheet_by_name(name, load_merged_cells=True)
        sample = [list(map(spelled, row)) for row in sheet.to_python(nrows=SAMPLE_ROWS)]
        if not all(map(is_blank, sample)):
            header = headers[name] = sample[find_header(sample, source.expected)]
            promise[name] = names_held(header, source.expected), min(sheet.width, sheet.height) > 1
    if not promise:
        raise InputError(f"{source.name} is empty. It needs column names, then the data.")
    first, *rivals = tied = [name for name in promise if promise[name] == max(promise.values())]
    longest = all(sheets[rival].height < sheets[first].height for rival in rivals)
    if not longest or headers[first] in map(headers.get, rivals):
        raise InputError(f"{source.name} has tables on several sheets: {listed(tied)}.", "sheet")
    if len(promise) > 1:
        source.note(f"Read sheet {quoted(first)} of {source.name}.", "sheet")
    return sheets[first]


def _candidates(book: CalamineWorkbook, source: FileSource) -> list[str]:
    """The name of the sheet that was asked for, or else those of the visible ones."""
    worksheets = [meta for meta in book.sheets_metadata if meta.typ == SheetTypeEnum.WorkSheet]
    if source.options.sheet is None:
        return [meta.name for meta in worksheets if meta.visible == SheetVisibleEnum.Visible]
    asked, names = str(source.options.sheet), [meta.name for meta in worksheets]
    (position,) = match_names([asked], names)
    if position is not None:
        return [names[position]]
    if asked.isdecimal() and 1 <= int(asked) <= len(names):
        return [names[int(asked) - 1]]
    raise InputError(f"{source.name} has no sheet {quoted(asked)}, only {listed(names)}.", "sheet")


def _array(cells: Sequence[Any], source: FileSource) -> pa.Array:
    """Typed cells if the filled ones have one type, and otherwise text."""
    values = [None if isinstance(cell, str) and is_gap_word(cell) else cell for cell in cells]
    types = {type(value) for value in values if value is not None}
    if types == {date, datetime}:
        return pa.array([datetime.combine(v, time()) if type(v) is date else v for v in values])
    if types and types <= {int, float}:
        whole = all(v is None or (v % 1 == 0 and abs(v) <= 2**53) for v in values)
        return pa.array([v if v is None else int(v) if whole else float(v) for v in values])
    if len(types) == 1 and str not in types:
        return pa.array(values)
    # A number takes the decimal mark of the text, and a fourth decimal puts 1.234 beyond doubt.
    commas = any(isinstance(cell, str) and _DECIMAL_COMMA.search(cell) for cell in cells)
    mark = source.decimal or ("," if commas else ".")
    texts = [
        re.sub(r"^-?[1-9]\d{0,2}\.\d{3}$", r"\g<0>0", spelled(cell)).replace(".", mark)
        if isinstance(cell, float)
        else spelled(cell)
        for cell in cells
    ]
    return pa.array(texts, pa.large_string())
