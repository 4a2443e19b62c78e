"""Tables written as a workbook of one sheet, in which text is always text."""

import io
import math
import tempfile
from collections.abc import Iterable
from datetime import date, datetime, time
from typing import Any, BinaryIO

import pyarrow as pa
from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError

from nearkin.core.errors import InputError
from nearkin.table.table import spelled

_ROWS, _COLUMNS, _CHARACTERS = 1_048_576, 16_384, 32_767  # the format's own limits
_LARGEST = {int: 10**15, float: math.inf}  # spreadsheets keep 15 digits of a number
_OPTIONS = {"constant_memory": True, "use_zip64": True, "default_date_format": "yyyy-mm-dd"}


def write_sheet(names: list[str], tables: Iterable[pa.Table], file: BinaryIO) -> None:
    """Write the tables one below the other, under one header."""
    packed = io.BytesIO()
    with tempfile.TemporaryDirectory() as scratch:
        book = Workbook(packed, _OPTIONS | {"tmpdir": scratch})
        with_time = book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        with sheet.row_data_fh:
            for column, name in enumerate(names):
                sheet.set_column(column, column, min(max(len(name) + 2, 12), 40))
                _write_cell(sheet, 0, column, name, with_time)
            for row, cells in enumerate(_rows(tables), 1):
                for column, cell in enumerate(cells):
                    _write_cell(sheet, row, column, cell, with_time)
            try:
                book.close()
            except FileCreateError as error:
                raise error.args[0] from None
    file.write(packed.getbuffer())


def _rows(tables: Iterable[pa.Table]) -> Iterable[Any]:
    count = 1
    for table in tables:
        count += len(table)
        if count > _ROWS or table.num_columns > _COLUMNS:
            raise InputError(
                f"An xlsx sheet holds at most {_ROWS:,} rows and {_COLUMNS:,} columns. "
                "Write .csv or .parquet instead."
            )
        for batch in table.to_batches(4096):
            yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)


def _write_cell(sheet: Any, row: int, column: int, cell: Any, with_time: Any) -> None:
    if cell is None or cell == "":
        return
    if isinstance(cell, bool):
        sheet.write_boolean(row, column, cell)
    elif isinstance(cell, int | float) and abs(cell) < _LARGEST[type(cell)]:
        sheet.write_number(row, column, cell)
    elif isinstance(cell, date) and cell.year > 1900 and not getattr(cell, "tzinfo", None):
        timed = isinstance(cell, datetime) and cell.time() != time()
        sheet.write_datetime(row, column, cell, with_time if timed else None)
    elif len(text := spelled(cell)) > _CHARACTERS:
        raise InputError(
            f"Row {row + 1}, column {column + 1} of the output has {len(text):,} characters, and "
            f"an xlsx cell holds {_CHARACTERS:,}. Write .csv or .parquet instead."
        )
    elif text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would take it for markup
        sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    else:
        sheet.write_string(row, column, text)
