import csv
import io
import random
import re
import sys
from contextlib import nullcontext, suppress
from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nearkin import InputError, NearkinWarning, read_table
from nearkin.core import progress
from nearkin.io.csv.records import parse_plain
from nearkin.io.files import read_batches, read_raw
from nearkin.io.source import CELL_CHARACTERS, LINE_CHARACTERS
from nearkin.table import Schema
from nearkin.table.table import COLUMNS


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("a\n1\n2", [["a"], [1], [2]]),
        ('a\n1\n""\n\n', [["a"], [1], [None]]),
        ("full name\nAda King\nAl Khwarizmi\n", [["full name"], ["Ada King"], ["Al Khwarizmi"]]),
        ("a,b\n", [["a", "b"]]),
        (",a\n0,x\n1,y\n", [["Unnamed: 0", "a"], [0, "x"], [1, "y"]]),
        ("a,,,d\n1,2,3,4\n", [["a", "Unnamed: 1", "Unnamed: 2", "d"], [1, 2, 3, 4]]),
        ("a b  c\n1 2  3\n", [["a", "b", "c"], [1, 2, 3]]),
        ("w, kg;h, cm\n1,5;2,5\n", [["w, kg", "h, cm"], [1.5, 2.5]]),
        ("a,tags\n1,x;y\n2,y;z\n", [["a", "tags"], [1, "x;y"], [2, "y;z"]]),
        ('a, b\n1, "x, y" \n', [["a", "b"], [1, "x, y"]]),
        ('a,b\n5" pipe,1\n', [["a", "b"], ['5" pipe', 1]]),
        ("a,b\r\n1,2\n3,4,\r5,6\n\x1a", [["a", "b"], [1, 2], [3, 4], [5, 6]]),
        ("a,b\n1,x\na,b\n2,y\n", [["a", "b"], [1, "x"], [2, "y"]]),
        ("Made:,today\n\na,b\n1,2\n", [["a", "b"], [1, 2]]),
        ("Report, 2024\na,b\n1,2\n", [["a", "b"], [1, 2]]),
        ("a,b\nx,y\n\nx,z\n1,2\n", [["a", "b"], ["x", "y"], ["x", "z"], ["1", "2"]]),
        ("#,b\n#1,2\n", [["#", "b"], ["#1", 2]]),
        ("a,b\n,kg\nx,1\ny,2\nTotal,3\n", [["a", "b"], ["x", 1], ["y", 2]]),
        ("a,b\nBP,1\nEni,2\nTotal,7\n", [["a", "b"], ["BP", 1], ["Eni", 2], ["Total", 7]]),
        ("a\t,b,c\n01\t,x,2\n02\t,y,3\n", [["a", "b", "c"], ["01", "x", 2], ["02", "y", 3]]),
        ("a;b\t\n1,5;x\t\n2,5;y\t\n", [["a", "b"], [1.5, "x"], [2.5, "y"]]),
        ('a,\tb\n"x\ny"\t,1\n', [["a", "b"], ["x\ny", 1]]),
        ("w, kg\th, cm\t\n1,5\t2,5\t\n", [["w, kg", "h, cm"], [1.5, 2.5]]),
        ("a,b\nt,TRUE\nf,false\n", [["a", "b"], ["t", True], ["f", False]]),
        ("a,b\n\x1b[31mé,1\n", [["a", "b"], ["\x1b[31mé", 1]]),
        ("a,b\ne\u0301,1\n", [["a", "b"], ["é", 1]]),
        ("a,b\n" + "word,1\n" * 40 + "word\0,1", [["a", "b"]] + [["word", 1]] * 41),
    ],
)
def test_shapes(rows_of, saved, text, rows):
    assert rows_of(read_table(saved(text))) == rows


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\ufeff\n , \n", "is empty"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "line 3 has 2 cells, but the header has 3"),
        ('a,b\n"x\ny",2\n\n1,2,3\n4,5\n', "line 5 has 3 cells, but the header has 2"),
        ("a,b,c\nx,1,2\ny;3;4\nz,5,6\n", "line 3 has 1 cell"),
        ("a,b,c\nx,1,2\ny 3 4\nz,5,6\n", "line 3 has 1 cell"),
        ("a;b\n1;x;2\n3;y;4\n", "line 2 has 3 cells"),
        ("a,b\n1,x,2\n3,y,4\n", "line 2 has 3 cells"),
        ("a,b,c\n1,x,\n2,Smith, J,\n3,y,\n", "line 3 has 4 cells"),
        ('a,b\n1,x\n2,"y\n3,z\n', "line 3: a quote opens"),
        ('a,b\n1,x\n2,"cut sho', "line 3: a quote opens"),
        ('a,b\n1,"x\n2,"y"\n', "line 2: a quote opens"),
        ("a,b, a\n1,2,3\n", r"repeats the column name 'a' \(columns 1 and 3\)"),
        ("1.5,2,2\n3,4,5\n", "looks like data"),
        (bytes(range(256)), "is not .*text"),
        (b"PAR1\x15\x04 cut short", "damaged or incomplete Parquet"),
        (b"PK\x03\x04 cut short", "cannot be unpacked"),
        ("a,b\n1,2\n".encode("utf-16")[:-1], "cut short"),
        ("a," * COLUMNS + "a\n", "the limit is 20,000"),
        ("a\nb\n" + "x" * (CELL_CHARACTERS + 1), "line 3: a cell is longer than the limit"),
        ("a\n" + "x" * (2 * LINE_CHARACTERS), "line 2 is longer than the limit"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_refusals(saved, content, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(content))


@pytest.mark.parametrize("option", ["encoding", "sep", "decimal", "dates"])
def test_a_wrong_option_is_named(saved, option):
    with pytest.raises(InputError, match=f"(?i){option}.*'base64'|'base64'.*{option}"):
        read_table(saved("a\n1\n"), **{option: "base64"})


def test_what_cannot_be_opened_is_named(tmp_path):
    for path in (tmp_path, tmp_path / "absent.csv"):
        with pytest.raises(InputError, match=f"Cannot read .*{path.name}"):
            read_table(path)


@pytest.mark.parametrize("name", ["d[1].csv", "a*b?.txt", "таблица", "x.parquet", "y=1.xlsx"])
def test_any_file_name(rows_of, saved, name):
    assert rows_of(read_table(saved("a,b\n1,2\n", name))) == [["a", "b"], [1, 2]]


def test_standard_input(rows_of, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("é;b\n1;2\n".encode("cp1252"))))
    frame = read_table("-")
    assert rows_of(frame) == [["é", "b"], [1, 2]]
    assert frame.attrs["notes"] == ["Read standard input as cp1252, in which it says 'é'."]


def test_encodings(saved):
    assert not read_table(saved("species,island\nAdelie,Torgersen\n")).attrs
    late = "a,b\n" + "plain words here,1\n" * 70_000 + "é,2\n"
    assert read_table(saved(late.encode("cp1252")))["a"].iloc[-1] == "é"
    for cell in ["£x", "Zürich Süd", "charset=windows-1252 é", "\x1b[31mé", "“x”"]:
        for encoding in ["utf-8", "cp1252", "utf-16", "utf-16-be", "utf-32"]:
            assert read_table(saved(f"a,b\n{cell},1\n".encode(encoding)))["a"][0] == cell
    russian = saved("a,b\nx,1\nда,2\n".encode("cp1251"))
    assert read_table(russian, encoding="cp1251")["a"][1] == "да"
    with pytest.raises(InputError, match=r"line 3 is not utf-8 text.*encoding"):
        read_table(russian, encoding="utf-8")


def test_the_expected_names_find_the_header(saved):
    path = saved("Target:,kind\nBy,me,today\nKind,size,n\na,1,2\nb,3,4\n")
    table = read_raw(path, expected=["kind"])
    assert table.names == ["Kind", "size", "n"]
    assert table.where(1).endswith("data.csv, line 5")
    assert read_raw(saved("sex,n\nmale,1\nmale,2\n"), expected=["male"]).names == ["sex", "n"]


def test_the_csv_modules_limit_is_left_as_found(saved):
    found = csv.field_size_limit()
    assert len(read_table(saved("a,b\n1," + "x" * (found + 1)))["b"][0]) == found + 1
    assert len(read_table(saved("@relation r\n@attribute a numeric\n@data\n1\n"))) == 1
    assert csv.field_size_limit() == found


@pytest.mark.usefixtures("small_batches")
def test_a_column_with_no_name_is_found_under_a_long_header(saved):
    frame = pd.DataFrame(np.eye(2, 200)).add_prefix("gene ")
    assert read_table(saved(frame.to_csv())).shape == (2, 201)


def test_raw_cells_keep_their_text(saved):
    table = read_raw(saved("a;b\n1,50 €;NA\n007;\n"))
    assert [column.texts() for column in table.columns] == [["1,50 €", "007"], ["NA", ""]]


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_batches_add_up_to_the_file(tmp_path, suffix):
    frame = pd.DataFrame({"n": np.arange(3000) / 8, "word": ["a\r\nb", "c", "d,e"] * 1000})
    path, steps = tmp_path / f"big.{suffix}", []
    frame.to_parquet(path) if suffix == "parquet" else frame.to_csv(path, index=False)
    schema = Schema.infer(frame)
    with progress.listening(lambda label, total: nullcontext(steps.append)):
        batches = list(read_batches(path))
    assert len(batches) > 3
    assert sum(steps) == path.stat().st_size
    np.testing.assert_array_equal(
        np.vstack(list(map(schema.encode, batches))), schema.encode(frame)
    )
    assert batches[-1].where(-1).endswith("line 4001" if suffix == "csv" else "row 3000")
    pd.testing.assert_frame_equal(read_table(path), frame)


@pytest.mark.usefixtures("small_batches")
def test_the_first_batch_settles_the_formats(saved):
    schema = Schema.infer(pd.DataFrame({"n": [1.5, 2], "day": ["2020-01-01", "2021-01-01"]}))
    text = "n;day\n1,5;13/01/2024\n" + "1.250;02/01/2024\n" * 2000
    last = list(map(schema.encode, read_batches(saved(text))))[-1][-1]
    assert [f.spell(value) for f, value in zip(schema.used, last, strict=True)] == [
        "1250",
        "2024-01-02",
    ]
    with pytest.raises(InputError, match=r"'02/01/2024' would be a day-first.* '01/13/2024'"):
        list(map(schema.encode, read_batches(saved(text + "1;01/13/2024"))))


@pytest.mark.parametrize("start", ["", "x"])
@pytest.mark.parametrize("line", ["b, c", " b,c", "b c,d "])
def test_a_lone_leading_space_is_dropped_at_any_place_in_a_block(start, line):
    for text in (f"{start}a,a\n{line}\n", f"{line}\n{start}a,a\n"):
        rows = zip(*parse_plain(text, ",", 2).to_pydict().values(), strict=True)
        assert list(map(list, rows)) == list(csv.reader(io.StringIO(text), skipinitialspace=True))


def test_a_long_files_columns_warn_and_are_refused_in_their_order(saved):
    names, count = [f"c{n}" for n in range(9)], 25_000
    lines = [",".join(names), *[",".join([str(n)] * 9) for n in range(count)]]
    with pytest.warns(NearkinWarning) as warned:
        frame = read_table(saved("\n".join([*lines, "oops," * 8 + "oops", lines[-1]])))
    assert [str(each.message) for each in warned] == frame.attrs["notes"]
    assert [re.search(r"c\d", note)[0] for note in frame.attrs["notes"]] == names
    assert frame.isna().sum().tolist() == [1] * 9
    with pytest.raises(InputError, match=r"(?s)9 columns cannot be read.*c0.*c4.*c8"):
        read_table(saved("\n".join([lines[0], *[",".join(["03/04/2024"] * 9)] * count])))


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("seed", range(8))
def test_blocks_with_and_without_quotes_read_as_the_csv_module_reads_them(saved, seed):
    draw = random.Random(seed)
    cells = ["x", " é" if seed < 4 else "é", "y ", "", "1.5"] * 40 + ['"x,""y"""', '""', '" z"'][
        : seed % 4
    ] * 9
    cells += ['"a,\r\n""b"""', '5"']
    lines = [
        f"k,{draw.choice(cells)},{draw.choice(cells)}" * (draw.random() < 0.995)
        for _ in range(1500)
    ]
    text = "a,b,c\n" + "".join(line + draw.choice(["\n", "\r\n", "\r"]) for line in lines)
    reader = csv.reader(io.StringIO(text, newline=""), skipinitialspace=True)
    expected = [(row, reader.line_num - "".join(row).count("\n")) for row in reader if row][1:]
    table = read_raw(saved(text))
    rows = map(list, zip(*(column.texts() for column in table.columns), strict=True))
    assert list(zip(rows, table.columns[0].places, strict=True)) == expected


@pytest.mark.usefixtures("small_batches")
def test_a_level_that_only_a_later_row_group_declares_is_kept(tmp_path):
    groups = [pa.table({"x": pa.array([word] * 1000).dictionary_encode()}) for word in "ab"]
    pq.write_table(pa.concat_tables(groups), tmp_path / "t", row_group_size=1000)
    assert read_table(tmp_path / "t")["x"].value_counts().to_dict() == {"a": 1000, "b": 1000}


def test_parquet_keeps_its_types(rows_of, tmp_path):
    order = pa.DictionaryArray.from_arrays([1, 0], ["lo", "hi"], ordered=True)
    pq.write_table(pa.table({"id": [2**60 + 1, None], "s": ["1", "2"], "o": order}), tmp_path / "t")
    frame = read_table(tmp_path / "t")
    assert rows_of(frame)[1] == [2**60 + 1, "1", "hi"]
    assert frame["o"].cat.ordered
    pq.write_table(pa.table({"v": [[0.1, 2.0], None]}), tmp_path / "t")
    assert read_table(tmp_path / "t")["v"][0].tolist() == [0.1, 2.0]


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_a_damaged_file_reads_or_gives_a_clear_error(tmp_path, saved, suffix):
    frame = pd.DataFrame({"é": ["a,b", 'c"d'] * 3, "n": [1.5, 2] * 3, "day": ["2020-01-13"] * 6})
    path = tmp_path / f"clean.{suffix}"
    getattr(frame, "to_excel" if suffix == "xlsx" else f"to_{suffix}")(path, index=False)
    draw, outcomes = random.Random(0), []
    for _ in range(120):
        content = bytearray(path.read_bytes())
        for _ in range(draw.randint(1, 4)):
            at = draw.randrange(len(content))
            content[at : at + draw.choice([0, 1, 1, 1])] = draw.choices(b'\0\xff\n\r",;\x81 9', k=1)
        with suppress(InputError):
            outcomes.append(read_table(saved(bytes(content))))
    assert 0 < len(outcomes) < 120


@pytest.mark.parametrize("moment", [datetime(9999, 12, 31), datetime(2500, 1, 2, 3, 4, 5, 6)])
def test_sparks_times_reach_beyond_nanoseconds(tmp_path, moment):
    pq.write_table(pa.table({"t": [moment]}), tmp_path / "t", use_deprecated_int96_timestamps=True)
    assert read_table(tmp_path / "t")["t"][0] == moment
