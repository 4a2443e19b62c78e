import zipfile
from datetime import date, datetime

import openpyxl
import pandas as pd
import pytest
import xlsxwriter

from nearkin import InputError, read_table
from nearkin.io import limits
from nearkin.io.files import read_batches, read_raw
from nearkin.table import Schema


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


def test_sheets(rows_of, tmp_path):
    path, rows = tmp_path / "book.xlsx", [["a", "b"], [1, 2]]
    workbook(path, Notes=[["Read me"], ["first"], ["please"]], Data=rows)
    assert rows_of(read_table(path)) == rows
    workbook(path, Train=rows, Test=[["a", "b"], [3, 4]], Other=[["c", "d"], [5, 6]])
    with pytest.raises(InputError, match=r"several sheets: 'Train', 'Test'"):
        read_table(path)
    assert read_table(path, sheet="test")["a"][0] == read_table(path, sheet=2)["a"][0] == 3
    assert read_raw(path, expected=["D"]).where(0).endswith("book.xlsx, sheet 'Other', row 2")
    with pytest.raises(InputError, match="no sheet 'x'"):
        read_table(path, sheet="x")


def test_cells_of_a_workbook(rows_of, tmp_path):
    path = tmp_path / "book.xlsx"
    rows = [["group", "mixed", "rate"], ["a", 1.234, 0.12], [None, "2,5", "#DIV/0!"]]
    book = workbook(path, Data=rows)
    book["Data"].merge_cells("A2:A3")
    book.save(path)
    assert rows_of(read_table(path))[1:] == [["a", 1.234, 0.12], ["a", 2.5, None]]
    assert Schema.infer(pd.DataFrame({"rate": ["5%", "20%"]})).encode(read_raw(path))[0, 0] == 12


def test_a_workbook_past_a_limit_is_refused(tmp_path, monkeypatch):
    path = tmp_path / "book.xlsx"
    book = workbook(path, Data=[["a"], [1]])
    book["Data"]["XFD1048576"] = 1
    book.save(path)
    with pytest.raises(InputError, match="spans 1,048,576 rows and 16,384 columns"):
        read_table(path)
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 2**20)
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/big.xml", b" " * 2**21)
    with pytest.raises(InputError, match="unpacks to 2 MiB"):
        read_table(path)


def with_xlsxwriter(path, rows, value=0):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for row, cells in enumerate(rows):
            for column, cell in enumerate(cells):
                sheet.write(row, column, cell, *[None, value] * str(cell).startswith("="))


@pytest.mark.parametrize("save", [with_xlsxwriter, lambda path, rows: workbook(path, Data=rows)])
def test_formulas_with_no_saved_values_are_refused(rows_of, tmp_path, save):
    save(path := tmp_path / "book.xlsx", [["a", "b"], [1, "=A2*2"], [2, "=A3*2"]])
    with pytest.raises(InputError, match="row 2, column 2 has a formula with no saved value"):
        read_table(path)
    table = [["a", "b"], ["x", 1], ["y", 2]]
    save(path, [["=TODAY()"], *table, ["Total", "=SUM(B3:B4)"]])
    assert rows_of(read_table(path)) == table


def test_formulas_with_saved_values_are_read(tmp_path):
    with_xlsxwriter(tmp_path / "book.xlsx", [["a", "b"], [1, "=A2*2"]], value=2)
    assert read_table(tmp_path / "book.xlsx")["b"][0] == 2


def test_an_empty_row_keeps_its_place_where_rows_are_answered(tmp_path):
    workbook(tmp_path / "book.xlsx", Data=[["a", "b"], [1, 2], [], [3, 4]])
    (table,) = read_batches(tmp_path / "book.xlsx")
    assert table.columns[0].cells.to_pylist() == [1, None, 3]


@pytest.mark.parametrize("epoch", [openpyxl.utils.datetime.WINDOWS_EPOCH, datetime(1904, 1, 1)])
def test_cells_are_read_as_they_are_shown(rows_of, tmp_path, epoch):
    rows = [[501, date(1850, 3, 4), -3, "a"], [10001, datetime(1799, 1, 2, 6, 30), 7, "b"]]
    book = workbook(path := tmp_path / "book.xlsx", Data=[["zip", "born", "n", "word"], *rows])
    book.epoch = epoch
    for cell in (*book["Data"]["A"], *book["Data"]["D"]):
        cell.number_format = "00000"
    book.save(path)
    assert rows_of(read_table(path))[1:] == [
        ["00501", datetime(1850, 3, 4), -3, "a"],
        ["10001", datetime(1799, 1, 2, 6, 30), 7, "b"],
    ]


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet_plays_no_part(rows_of, tmp_path, state):
    rows = [["a", "b"], [1, 2]]
    book = workbook(path := tmp_path / "book.xlsx", Lists=[["a", "b"], ["=1", 2]], Data=rows)
    book["Lists"]["XFD1048576"], book["Lists"].sheet_state, book.active = 1, state, 1
    book.save(path)
    assert rows_of(read_table(path)) == rows


def test_a_section_title_in_a_sheet_is_not_data(rows_of, tmp_path):
    workbook(tmp_path / "book.xlsx", Data=[["a", "b"], [1, 2], ["Site B"], [3, 4]])
    assert rows_of(read_table(tmp_path / "book.xlsx")) == [["a", "b"], [1, 2], [3, 4]]


def open_document(path, *rows):
    """Each row is its cells, or a count of empty rows."""
    forms = {
        str: '<table:table-cell office:value-type="string" office:string-value="{}"/>',
        float: '<table:table-cell office:value-type="float" office:value="{}"/>',
        int: '<table:table-cell table:number-columns-repeated="{}"/>',
    }
    table = ""
    for row in rows:
        count, cells = (row, [1024]) if isinstance(row, int) else (1, row)
        inner = "".join(forms[type(cell)].format(cell) for cell in cells)
        table += f'<table:table-row table:number-rows-repeated="{count}">{inner}</table:table-row>'
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="Data">{table}</table:table>')
    return path


def test_an_open_document_sheet(rows_of, tmp_path):
    path, rows = tmp_path / "book.ods", [["a", "b"], ["x", 1.5]]
    assert rows_of(read_table(open_document(path, *rows, 1_000_000))) == rows
    with pytest.raises(InputError, match="span 100,000,000 cells"):
        read_table(open_document(path, *rows, 999_997, [99, "far"]))
