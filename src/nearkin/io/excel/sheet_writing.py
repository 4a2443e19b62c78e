"""Tables written as a workbook of one sheet, in which text is always text."""

import io
import math
import tempfile
from collections.abc import Iterable, Iterator
from datetime import date, datetime, time
from typing import Any, BinaryIO

import pyarrow as pa
from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError

from nearkin.core.errors import InputError
from nearkin.table.column import spelled

_ROWS, _COLUMNS, _CHARACTERS = 1_048_576, 16_384, 32_767  # the format's own limits
_EXACT = 10**15  # spreadsheets keep 15 digits of a number


def write_sheet(tables: Iterable[pa.Table], file: BinaryIO) -> None:
    """Write the tables one below the other, under one header."""
    packed = io.BytesIO()
    with tempfile.TemporaryDirectory() as scratch:
        book = Workbook(packed, {"constant_memory": True, "tmpdir": scratch, "use_zip64": True})
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        day, moment = (book.add_format({"num_format": f"yyyy-mm-dd{t}"}) for t in ("", " hh:mm:ss"))
        with sheet.row_data_fh:
            for row, cells in enumerate(_rows(tables)):
                if row == 0:
                    for column, name in enumerate(cells):
                        sheet.set_column(column, column, min(max(len(name) + 2, 12), 40))
                for column, cell in enumerate(cells):
                    _write_cell(sheet, row, column, cell, day, moment)
            try:
                book.close()
            except FileCreateError as error:
                raise error.args[0] from None
    file.write(packed.getbuffer())


def _rows(tables: Iterable[pa.Table]) -> Iterator[Any]:
    count = 0
    for table in tables:
        if not count:
            count = 1
            yield table.column_names
        count += len(table)
        if count > _ROWS or table.num_columns > _COLUMNS:
            raise InputError(
                f"An xlsx sheet holds at most {_ROWS:,} rows and {_COLUMNS:,} columns. "
                "Write .csv or .parquet instead."
            )
        for batch in table.to_batches(4096):
            yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)


def _write_cell(sheet: Any, row: int, column: int, cell: Any, day: Any, moment: Any) -> None:
    if cell is None or cell == "":
        return
    if isinstance(cell, bool):
        sheet.write_boolean(row, column, cell)
    elif math.isfinite(cell) if isinstance(cell, float) else _is_short_integer(cell):
        sheet.write_number(row, column, cell)
    elif isinstance(cell, date) and cell.year > 1900 and not getattr(cell, "tzinfo", None):
        timed = isinstance(cell, datetime) and cell.time() != time()
        sheet.write_datetime(row, column, cell, moment if timed else day)
    else:
        _write_text(sheet, row, column, spelled(cell))


def _is_short_integer(cell: Any) -> bool:
    return isinstance(cell, int) and abs(cell) < _EXACT


def _write_text(sheet: Any, row: int, column: int, text: str) -> None:
    if len(text) > _CHARACTERS:
        raise InputError(
            f"Row {row + 1}, column {column + 1} of the output has {len(text):,} characters, and "
            f"an xlsx cell holds {_CHARACTERS:,}. Write .csv or .parquet instead."
        )
    if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would take it for markup
        sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    else:
        sheet.write_string(row, column, text)
