"""What stands in a CSV file only for a spreadsheet's sake is no part of a cell."""

import csv
import io

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from nearkin import read_table
from nearkin.io.files import read_raw
from nearkin.io.source import ReadOptions
from nearkin.io.write import write_batches, write_table

CELLS = st.builds(
    "{}{}{}".format,
    st.text("' \t", max_size=3),
    st.sampled_from(["=", "+", "-", "@", '="', ""]),
    st.text("'\"=A1,.(% \n", max_size=4) | st.text(st.characters(codec="utf-8"), max_size=6),
)


@pytest.mark.usefixtures("small_batches")
@settings(max_examples=150)
@given(st.lists(CELLS, min_size=1, max_size=8), st.sampled_from([1, 60]))
@example(["+44 20 7946 0958", "@user", "-ve", "'=A1", "''-ve", "'-5", "'tis", "-5"], 60)
@example(['="01"', '\'="01"', " =A1", "' =A1"], 1)
def test_any_text_is_read_back_from_csv_and_none_is_a_formula(tmp_path, cells, times):
    cells = cells * times  # enough to reach the blocks that Arrow parses
    write_batches([{"n": [1] * len(cells), "text": cells}], path := tmp_path / "out.csv")
    assert read_raw(path, ReadOptions(sep=",")).columns[1].texts() == cells
    written = [row[1] for row in csv.reader(io.StringIO(path.read_bytes().decode(), newline=""))]
    assert not [cell for cell in written if cell.startswith(("=A", "-A", "+A", "@A"))]


def test_names_are_read_back_and_a_second_writing_adds_nothing(tmp_path):
    columns = {"=total": ["@ann", "@bob"], "'+phone": ["+44 20 79", "'-ve"], "@at": ["x", "y"]}
    write_batches([columns], first := tmp_path / "first.csv")
    assert first.read_text().startswith("'=total,''+phone,'@at\n'@ann,")
    assert read_table(first).to_dict("list") == columns
    write_table(read_raw(first), tmp_path / "second.csv")
    assert (tmp_path / "second.csv").read_text() == first.read_text()


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("row", ['="000001",="1.5",="a""b"', '"=""000001""","=""1.5""","a""b"'])
def test_text_that_is_wrapped_as_a_formula_is_unwrapped(rows_of, saved, row):
    frame = read_table(saved('="code",n,word\n' + f"{row}\n" * 300))
    assert rows_of(frame) == [["code", "n", "word"]] + [["000001", 1.5, 'a"b']] * 300


def test_a_formula_that_is_more_than_text_stays(saved):
    assert read_table(saved('n,f\n1,="a"&"b"\n'))["f"][0] == '="a"&"b"'
