import struct
import zipfile
from datetime import date, datetime, timedelta

import openpyxl
import pytest
import xlsxwriter

from nearkin import InputError, read_table
from nearkin.io.files import read_batches, read_raw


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


def test_a_workbook_past_a_limit_is_refused(tmp_path, monkeypatch):
    path = tmp_path / "book.xlsx"
    book = workbook(path, Data=[["a"], [1]])
    book["Data"]["XFD1048576"] = 1
    book.save(path)
    with pytest.raises(InputError, match="spans 1,048,576 rows and 16,384 columns"):
        read_table(path)
    monkeypatch.setattr("nearkin.io.excel.workbook.UNPACKED_BYTES", 2**20)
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
    """Each row is its cells, or a count of empty rows. A pair is attributes and shown text."""
    forms = {
        str: '<table:table-cell office:value-type="string" office:string-value="{}"/>',
        float: '<table:table-cell office:value-type="float" office:value="{}"/>',
        int: '<table:table-cell table:number-columns-repeated="{}"/>',
        tuple: "<table:table-cell {0[0]}><text:p>{0[1]}</text:p></table:table-cell>",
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


def formatted(path, code, values):
    """A workbook with one column in a number format, below a title and beside an empty column."""
    book = workbook(path, Data=[["Title"], [None, "n", "x"], *([None, 1, v] for v in values)])
    for cell in book["Data"]["C"]:
        cell.number_format = code
    book.save(path)
    return path


@pytest.mark.parametrize(
    ("code", "saved_as", "shown"),
    [
        ("00000", "1234.0", "01234"),
        ("000000", "1.234E3", "001234"),
        (r"000\-000", "1234", "001234"),
    ],
)
def test_padding_zeros_are_kept_however_the_number_is_saved(tmp_path, code, saved_as, shown):
    with (
        zipfile.ZipFile(formatted(tmp_path / "a.xlsx", code, [1234])) as original,
        zipfile.ZipFile(tmp_path / "b.xlsx", "w") as changed,
    ):
        for name in original.namelist():
            changed.writestr(name, original.read(name).decode().replace(">1234<", f">{saved_as}<"))
    assert read_table(tmp_path / "b.xlsx")["x"].tolist() == [shown]


@pytest.mark.parametrize("code", ["h:mm", "hh:mm:ss", "[$-409]h:mm AM/PM;@", "[h]:mm", "mm:ss"])
@pytest.mark.parametrize("hours", [[24], [7.5, 24, 36.25, 0, 2000], [-1.5, 8]])
def test_times_beyond_one_day_are_durations(tmp_path, code, hours):
    path = formatted(tmp_path / "book.xlsx", code, [each / 24 for each in hours])
    assert read_table(path)["x"].tolist() == [timedelta(hours=each) for each in hours]


def test_a_moment_that_shows_only_its_time_stays_a_date(tmp_path):
    path = formatted(tmp_path / "book.xlsx", "h:mm", [45000.5])
    assert read_table(path)["x"][0] == datetime(2023, 3, 15, 12)


@pytest.mark.parametrize(
    ("code", "is_percent"),
    [
        *((code, True) for code in ["0%", "0.00%", "0.0 %", '[Red]0.0%" a year";-0%']),
        *((code, False) for code in ['0.0"%"', r"0.0\%", "0.0_%", "0.00"]),
    ],
)
def test_the_source_knows_which_cells_show_percentages(tmp_path, code, is_percent):
    table = read_raw(formatted(tmp_path / "book.xlsx", code, [0.5, None, "n/a", 3]))
    assert table.column("x").cells.to_pylist() == [0.5, None, None, 3]
    assert table.source.percents == ({"x": [3, 6]} if is_percent else {})


def test_a_merged_percentage_is_one_in_each_of_its_rows(tmp_path):
    book = workbook(path := tmp_path / "book.xlsx", Data=[["n", "x"], [1, 0.5], [2], [3, 0.5]])
    book["Data"]["B2"].number_format = "0%"
    book["Data"].merge_cells("B2:B3")
    book.save(path)
    assert read_raw(path).source.percents == {"x": [2, 3]}


@pytest.mark.parametrize(
    ("written", "seconds"),
    [
        (["PT36H05M10S"], [129_910]),
        (["PT01H30M00S", "PT24H00M00S", "-PT00H00M01.5S", "P1DT2H"], [5400, 86400, -1.5, 93600]),
    ],
)
def test_durations_in_an_open_document(tmp_path, written, seconds):
    cells = [(f'office:value-type="time" office:time-value="{each}"', "") for each in written]
    path = open_document(tmp_path / "book.ods", ["n", "x"], *([1.0, cell] for cell in cells))
    assert read_table(path)["x"].tolist() == [timedelta(seconds=each) for each in seconds]


def test_percentages_padding_and_merged_cells_in_an_open_document(rows_of, tmp_path):
    half = 'office:value-type="percentage" office:value="0.5" table:number-columns-repeated="2"'
    group = 'office:value-type="string" table:number-rows-spanned="2"'
    code = 'office:value-type="float" office:value="501"'
    path = open_document(
        tmp_path / "book.ods",
        2,
        [1, "group", "a", "b", "zip"],
        [1, (group, "x"), (half, "50%"), (code, "00501")],
        [2, 3.0, 0.5, 10001.0],
    )
    assert rows_of(read_table(path))[1:] == [["x", 0.5, 0.5, "00501"], ["x", 3, 0.5, "10001"]]
    assert read_raw(path).source.percents == {"a": [4], "b": [4]}


def xls_of_times(days):
    """The least that is an xls file: one column `x` of numbers in the format `h:mm`."""

    def record(kind, layout="", *values):
        return struct.pack(f"<HH{layout}", kind, struct.calcsize(f"<{layout}"), *values)

    def opening(sheet_start):
        sheet = record(0x85, "IHBB1s", sheet_start, 0, 1, 0, b"S")
        return record(0x809, "HH12x", 0x600, 5) + record(0xE0, "HH16x", 0, 20) + sheet + record(10)

    cells = [record(0x203, "HHHd", row, 0, 0, value) for row, value in enumerate(days, 1)]
    stream = opening(len(opening(0))) + record(0x809, "HH12x", 0x600, 16)
    stream += record(0x204, "HHHHB1s", 0, 0, 0, 1, 0, b"x") + b"".join(cells) + record(10)
    # A compound file, whose sectors hold its allocation table, its directory and the stream.
    header = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
    header += struct.pack("<16x5H10x3iI5i", 62, 3, 0xFFFE, 9, 6, 1, 1, 0, 4096, -2, 0, -2, 0, 0)
    allocation = struct.pack("<10i", -3, -2, *range(3, 10), -2)
    directory = b"".join(
        struct.pack("<64sHBB3i36xiQ", name.encode("utf-16-le"), 2 * len(name) + 2, *rest)
        for name, *rest in [
            ("Root Entry", 5, 1, -1, -1, 1, -2, 0),
            ("Workbook", 2, 1, -1, -1, -1, 2, 4096),
        ]
    )
    sectors = header.ljust(512, b"\xff") + allocation.ljust(512, b"\xff")
    return sectors + directory.ljust(512, b"\0") + stream.ljust(4096, b"\0")


def test_an_xls_file_has_durations_but_no_known_formats(saved):
    path = saved(xls_of_times([0.25, 1, 1.5]))
    assert read_table(path)["x"].tolist() == [timedelta(hours=each) for each in (6, 24, 36)]
    assert read_raw(path).source.percents is None
