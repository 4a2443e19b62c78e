import csv
import errno
import io
import os
from datetime import date, datetime, time
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nearkin import InputError, NearkinWarning, read_table
from nearkin.core.atomic import atomic
from nearkin.io.files import read_raw
from nearkin.io.source import ReadOptions
from nearkin.io.write import check_table_output, write_batches, write_table
from nearkin.table import Schema
from nearkin.table.filling import fill_gaps

FORMULAS = ["=1+1", "+A1", "-A1", "@SUM(1)", "\t=cmd|x", "-2+3", "=\n1"]
HARMLESS = ["+", "-", "+/-", "=", "-5", "+1.5e3", "-$5", "-1,5", "<=50K", "a=b", "<r>x</r>"]


@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet", "xlsx", "XLSX"])
def test_batches_read_back(tmp_path, suffix):
    words = ['say "hi", é', "a\rb" if "sv" in suffix else "a\tb", "c\nd", None]
    frame = pd.DataFrame({"word": words, "n": [0.1, np.nan, -1e-30, 3], "i": [1, 2, 3, 4]})
    frame["day"] = pd.to_datetime(
        ["2020-01-02", None, "1850-01-01", "2020-01-02 03:04"], format="ISO8601"
    ).as_unit("us")
    parts = ({name: part[name].to_numpy() for name in part} for part in (frame[:3], frame[3:]))
    write_batches(parts, tmp_path / f"out.{suffix}")
    pd.testing.assert_frame_equal(read_table(tmp_path / f"out.{suffix}"), frame)
    assert os.listdir(tmp_path) == [f"out.{suffix}"]


def test_csv_escapes_only_what_would_be_evaluated(capsysbinary):
    with pytest.warns(NearkinWarning, match=f"{len(FORMULAS) + 1} cells"):
        write_batches([{"=name": FORMULAS + HARMLESS}], None)
    cells = [row[0] for row in csv.reader(io.StringIO(capsysbinary.readouterr().out.decode()))]
    assert cells == ["'" + cell for cell in ["=name", *FORMULAS]] + HARMLESS


def test_a_workbook_gets_string_cells(tmp_path):
    words = [*FORMULAS, *HARMLESS, "{=1}", "http://example.org"]
    write_batches([{"word": words, "id": [10**17 + 1] * len(words)}], tmp_path / "out.xlsx")
    rows = list(openpyxl.load_workbook(tmp_path / "out.xlsx").active)[1:]
    assert [(row[0].value, row[0].data_type) for row in rows] == [(word, "s") for word in words]
    assert rows[0][1].value == "100000000000000001"


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
def test_a_failed_write_leaves_the_old_file(saved, tmp_path, suffix, fault):
    def batches():
        yield {"a": [1]}
        raise fault

    path = saved("old", f"out.{suffix}")
    with pytest.raises(InputError if isinstance(fault, OSError) else KeyboardInterrupt):
        write_batches(batches(), path)
    assert path.read_text() == "old"
    assert os.listdir(tmp_path) == [path.name]


def test_outputs_that_are_refused(saved, tmp_path):
    source = saved("a\n1\n")
    (tmp_path / "link.csv").symlink_to(source)
    for path, message in [
        (tmp_path / "link.csv", "overwrite an input"),
        (tmp_path, "is a folder"),
        (tmp_path / "absent" / "out.csv", "does not exist"),
        (tmp_path / "out.xls", "written as .csv"),
    ]:
        with pytest.raises(InputError, match=message):
            check_table_output(path, [source])
    with pytest.raises(InputError, match="an xlsx cell holds 32,767"):
        write_batches([{"a": ["x" * 40_000]}], tmp_path / "out.xlsx")
    assert source.read_text() == "a\n1\n"


def test_replacing_keeps_permissions_and_links(saved, tmp_path):
    path = saved("old")
    path.chmod(0o600)
    (tmp_path / "link").symlink_to(path)
    with atomic(tmp_path / "link") as file:
        file.write(b"new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


def filled(table, schema, shift=0.0):
    """The table with each gap filled from its first row, plus `shift` for numbers and dates."""
    matrix = schema.encode(table)
    first = matrix[0] + [0 if field.has_levels else shift for field in schema.used]
    return fill_gaps(table, schema, np.where(np.isnan(matrix), first, matrix))


GAPPY = pd.DataFrame(
    {
        "float": np.float32([1, np.nan, 3]),
        "integer": pd.array([1, None, 2**60 + 1], "Int64"),
        "text": ["a", None, "b"],
        "object": pd.Series(["a", None, "b"], dtype=object),
        "level": pd.Categorical(["y", None, "x"], ["z", "y", "x"], ordered=True),
        "flag": pd.array([True, None, False]),
        "day": [date(2020, 1, 1), None, date(2020, 2, 2)],
        "moment": pd.to_datetime([datetime(2020, 1, 1, 10), None, None]).tz_localize("Asia/Tokyo"),
        "wait": pd.to_timedelta([1, None, 3], "s"),
    }
).set_axis([5, 5, 7])


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.table, None])
def test_filling_keeps_the_frame_and_its_dtypes(convert):
    expected = GAPPY.iloc[[0, 0, 2]].assign(moment=GAPPY["moment"].iloc[[0, 0, 0]].array)
    if convert is None:
        pd.testing.assert_frame_equal(filled(GAPPY, Schema.from_dtypes(GAPPY)), expected)
        assert GAPPY.iloc[1].isna().all()
    else:
        frame, expected = (convert(part.reset_index(drop=True)) for part in (GAPPY, expected))
        result = filled(frame, Schema.from_dtypes(frame))
        assert result.schema == frame.schema
        assert result.equals(expected)


@pytest.mark.parametrize("convert", [pl.from_arrow, pa.table])
def test_filling_a_frame_keeps_every_digit_and_tick(convert):
    long, noon = Decimal("12345678901234567890.01"), time(12, 0, 0, 500)
    cells = {"long": [long, None, long + 1], "at": [noon, None, time(9)]}
    frame = convert(pa.table(cells))
    result = filled(frame, Schema.from_dtypes(frame))
    assert result.schema == frame.schema
    assert pa.table(result).to_pydict() == {k: [v[0], v[0], v[2]] for k, v in cells.items()}


@pytest.mark.parametrize("dtype", [pl.Enum(["b", "a", "c"]), pl.Categorical, pl.Int128, pl.Object])
def test_a_level_that_the_frame_lacks_is_filled_in(dtype):
    one, other = (1, 2) if dtype == pl.Int128 else "ab"
    schema = Schema.from_dtypes({"x": [one, other]})
    frame = pl.DataFrame({"x": pl.Series([one, None], dtype=dtype)})
    result = fill_gaps(frame, schema, schema.encode({"x": [one, other]}))
    assert (result["x"].to_list(), result.schema) == ([one, other], frame.schema)


def test_a_column_of_gaps_only_takes_the_fitted_type(frame_of):
    schema = Schema.from_dtypes(
        frame_of({"word": ["a"], "day": [datetime(2020, 1, 1)], "n": [1.5]})
    )
    gaps = frame_of({"word": [np.nan], "day": [None], "n": [None]})
    result = fill_gaps(gaps, schema, np.array([[0, 86400, 2.5]]))
    assert schema.encode(result).tolist() == [[0, 86400, 2.5]]


def test_filling_an_array():
    array = np.array([[1.5, "a"], [np.nan, None]], object)
    assert filled(array, Schema.from_dtypes(array)).tolist() == [[1.5, "a"], [1.5, "a"]]


def test_filled_cells_are_spelled_like_the_file(saved, tmp_path):
    lines = [
        "price;n;day;at;size;note",
        "1.234,50 €;7;13.01.2020;09:30;Big;as typed ",
        "?;;;;n/a;x",
        "5,00 €;9;14.01.2020;10:00;Small;",
    ]
    table = read_raw(saved("\n".join(lines)))
    result = filled(table, Schema.infer(table, {"note": "free text"}), shift=0.333)
    write_table(result, tmp_path / "out.csv")
    lines[2] = "1.234,83 €;7;13.01.2020;09:30;Big;x"
    assert (tmp_path / "out.csv").read_text().splitlines() == lines
    write_table(result, tmp_path / "out.parquet")
    assert pd.read_parquet(tmp_path / "out.parquet")["price"].tolist() == [1234.5, 1234.83, 5]


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1251", "Орёл№1 Минск"),
        ("cp1250", "Łódź Plzeň"),
        ("utf-16", "東京 é"),
        ("utf-8-sig", "é ü"),
    ],
)
def test_a_filled_file_keeps_every_byte(saved, tmp_path, capsysbinary, encoding, words, line_end):
    def spelled(gap):
        common, other = words.split()
        lines = [f"{other};n", f"{common};1", f"{common};2", f"{gap};3", f"{other};4", ""]
        return line_end.join(lines).encode(encoding)

    table = read_raw(saved(spelled("")))
    result = filled(table, Schema.infer(table))
    write_table(result, tmp_path / "out.csv")
    write_table(result, None)
    expected = spelled(words.split()[0])
    assert (tmp_path / "out.csv").read_bytes() == capsysbinary.readouterr().out == expected


def test_an_empty_cell_between_spaces_keeps_its_place(saved, tmp_path):
    table = read_raw(saved(text := 'a b c\n1 "" 2\n3 4 5\n'))
    write_table(table, tmp_path / "out.txt")
    assert (tmp_path / "out.txt").read_text() == text


def test_a_file_with_no_header_gets_none(saved, tmp_path):
    table = read_raw(saved("1,a\n2,b\n"), ReadOptions(header=False))
    write_table(table, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "1,a\n2,b\n"


@pytest.mark.parametrize(
    ("kind", "one", "other", "new"),
    [
        (pa.decimal128(30, 10), Decimal("12345678901234567890.0123456789"), Decimal(1), None),
        (pa.decimal128(6, 2), Decimal("1.25"), Decimal("3.50"), Decimal("61.25")),
        (pa.decimal128(6, 0), Decimal(1), Decimal(9), Decimal(61)),
        (pa.time64("us"), time(9, 30), time(10, 0, 1, 500), time(9, 31)),
        (pa.time32("ms"), time(9, 30), time(10), time(9, 31)),
        (pa.list_(pa.string()), ["a", "b"], [], None),
        (pa.struct({"a": pa.int8()}), {"a": 1}, {"a": 2}, None),
        (pa.binary(), b"\xff", b"a", None),
        (pa.string(), "a", "b", None),
        (pa.dictionary(pa.int32(), pa.string()), "a", "b", None),
    ],
    ids=str,
)
def test_a_filled_parquet_file_keeps_its_types_and_values(tmp_path, kind, one, other, new):
    cells = [one, None, other, one, other]
    pq.write_table(pa.table({"x": pa.array(cells, kind), "n": range(5)}), tmp_path / "in")
    table = read_raw(tmp_path / "in", ReadOptions(every_row=True))
    write_table(filled(table, Schema.infer(table), shift=60 if new else 0), tmp_path / "out.pq")
    result = pq.read_table(tmp_path / "out.pq")
    assert result.schema == pq.read_schema(tmp_path / "in")
    assert result["x"].to_pylist() == [one, new or one, other, one, other]


def test_long_decimals_keep_their_digits_as_text(tmp_path):
    pq.write_table(pa.table({"x": [Decimal(digits := "1234567890123456789.25")]}), tmp_path / "in")
    write_table(read_raw(tmp_path / "in", ReadOptions(every_row=True)), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == f"x\n{digits}\n"
