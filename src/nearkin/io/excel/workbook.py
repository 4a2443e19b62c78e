"""One sheet of a workbook, with the types that its cells have."""

import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from datetime import date, time
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from nearkin.core.display import printable
from nearkin.core.errors import InputError
from nearkin.io.cells import array_of
from nearkin.io.excel.details import UNSAVED, Details, ods_details, xlsx_details
from nearkin.io.layout import SAMPLE_ROWS, SUM, FileLayout, find_header, is_blank, names_held
from nearkin.io.source import UNPACKED_BYTES, Block, FileSource
from nearkin.table.names import match_names
from nearkin.table.table import spelled
from nearkin.table.text import listed, quoted

_BAD_ZIP = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError)
# A part may be missing or not XML, and a number in it may be none.
_DAMAGE = (*_BAD_ZIP, CalamineError, KeyError, SyntaxError, ValueError, OverflowError)


def read(file: BinaryIO, source: FileSource) -> Iterator[Block]:
    """The sheet named in the options, or else the one that holds the table."""
    try:
        archive = _archive(file, source) if file.read(2) == b"PK" else None
        sheet, details = _sheet(file, archive, source)
        rows = _rows(sheet, details)
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(
            f"{source.name} cannot be read as a workbook ({printable(error, 80)}). If it is "
            "damaged or has a password, save it again as xlsx."
        ) from error
    source.name = f"{source.name}, sheet {quoted(sheet.name)}"
    texts = [list(map(spelled, row)) for row in rows]
    places = sheet.start[0] + 1 + np.arange(len(rows))
    layout = FileLayout(texts, places.tolist(), source)
    totals = places[-1] if any(re.fullmatch(SUM, cell) for cell in texts[-1]) else None
    for (row, column), value in sorted(details.values.items()):
        if value is UNSAVED and places[max(0, layout.start - 1)] <= row + 1 != totals:
            raise InputError(
                f"{source.where(row + 1)}, column {column + 1} has a formula with no saved value. "
                "Open the workbook in a spreadsheet program, recalculate it and save it again."
            )
    kept = [at for at in range(layout.start, len(rows)) if layout.is_data(texts[at], places[at])]
    cells = {name: [rows[at][place] for at in kept] for place, name in layout.names.items()}
    if archive:
        source.percents = _percents(details, layout, sheet.start[1], places[kept])
    else:  # calamine gives no formats of an xls file
        source.percents = None
        cells = {name: _past_midnight(column) for name, column in cells.items()}
    yield pa.table({name: array_of(cells[name], source) for name in cells}), places[kept]


def _sheet(
    file: BinaryIO, archive: zipfile.ZipFile | None, source: FileSource
) -> tuple[Any, Details]:
    """The chosen sheet. Details come first, as they refuse what calamine could not hold."""
    is_ods = archive is not None and "content.xml" in archive.namelist()
    details = ods_details(archive, source) if archive and is_ods else {}
    file.seek(0)
    book, sheets = CalamineWorkbook.from_filelike(file), {}
    for name in _candidates(book, source):
        if archive and not is_ods:
            details[name] = xlsx_details(archive, name, source)
        sheets[name] = book.get_sheet_by_name(name, load_merged_cells=not is_ods)
    sheet = _choose(sheets, source)
    own = details.get(sheet.name, Details())
    if not is_ods:
        own.merged = sheet.merged_cell_ranges
    return sheet, own


def _rows(cells: Any, details: Details) -> list[list[Any]]:
    """The rows, with a cell that is merged down several rows repeated in each of them."""
    rows, (top, left) = cells.to_python(), cells.start
    for (row, column), value in details.values.items():
        if 0 <= row - top < cells.height and 0 <= column - left < cells.width:
            rows[row - top][column - left] = "" if value is UNSAVED else value
    for (first, column), (last, _) in details.merged:
        if first >= top and 0 <= column - left < cells.width:
            for row, below in enumerate(rows[first - top + 1 : last - top + 1], first + 1):
                if any(cell != "" for cell in below):
                    below[column - left] = rows[first - top][column - left]
                    if (first, column) in details.percents:
                        details.percents.add((row, column))
    return rows


def _percents(
    details: Details, layout: FileLayout, left: int, places: NDArray[np.int64]
) -> dict[str, Sequence[int]]:
    """For each column that has percent cells in the rows at `places`, the places of those."""
    percents: dict[str, Sequence[int]] = {}
    for column in sorted({column for _, column in details.percents}):
        shown = [place for place in places.tolist() if (place - 1, column) in details.percents]
        if shown and column - left in layout.names:
            percents[layout.names[column - left]] = shown
    return percents


def _past_midnight(cells: list[Any]) -> list[Any]:
    """Among times of day, a date in 1900 is a duration: that is how calamine gives 24:00."""
    if time not in map(type, cells):
        return cells

    def mended(cell: Any) -> Any:
        if not (isinstance(cell, date) and cell < type(cell)(1900, 3, 1)):
            return cell
        return cell - type(cell)(1899, 12, 31)

    return list(map(mended, cells))


def _archive(file: BinaryIO, source: FileSource) -> zipfile.ZipFile:
    """The parts of an xlsx or ods file, unless they would fill the memory."""
    archive = zipfile.ZipFile(file)
    if (size := sum(member.file_size for member in archive.infolist())) > UNPACKED_BYTES:
        raise InputError(
            f"{source.name} unpacks to {size / 2**20:,.0f} MiB, and the limit is "
            f"{UNPACKED_BYTES // 2**20:,} MiB. Save the table as CSV or Parquet."
        )
    return archive


def _choose(sheets: dict[str, Any], source: FileSource) -> Any:
    """The sheet with the expected names, or else the first table if it is the longest."""
    headers, promise = {}, {}
    for name, sheet in sheets.items():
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
