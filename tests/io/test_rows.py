"""Which rows of a file are data."""

import pytest

from nearkin import NearkinWarning, read_table
from nearkin.io.files import read_batches


def streamed(path):
    batches = ([column.texts() for column in batch.columns] for batch in read_batches(path))
    return [list(row) for columns in batches for row in zip(*columns, strict=True)]


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("rows", [1, 700])
@pytest.mark.parametrize("empty", [",,", ",", " , ,,,", '"","",""'])
def test_a_row_of_separators_keeps_its_place_where_rows_are_answered(saved, rows, empty):
    path = saved("a,b,c\n" + "x,1,2\n" * rows + f"{empty}\n\n" + "y,3,4\n" * rows)
    cells = [[cell.strip() for cell in row] for row in streamed(path)]
    assert cells == [["x", "1", "2"]] * rows + [["", "", ""]] + [["y", "3", "4"]] * rows
    with pytest.warns(NearkinWarning, match="every cell empty"):
        assert len(read_table(path)) == 2 * rows


@pytest.mark.parametrize(
    ("last", "is_data"),
    [
        ("average,,2020,9", True),
        ("Mean,5,2020,", True),
        ("Total,7,2020,8", True),
        ("average,2,2020,", False),
        ("Total,6,6060,60", False),
        ("Total,,,", False),
    ],
)
def test_a_last_row_is_totals_only_on_evidence_and_is_always_answered(saved, last, is_data):
    path = saved(f"grade,n,year,m\npoor,1,2020,10\ngood,2,2020,20\ngood,3,2020,30\n{last}\n")
    with pytest.warns(NearkinWarning, match="read as data" if is_data else "skipped it"):
        assert len(read_table(path)) == 3 + is_data
    assert streamed(path)[-1] == last.split(",")


@pytest.mark.parametrize("first", ["{}", "2020-01-0{}"])
def test_totals_under_a_column_of_values_cannot_be_data(saved, first):
    path = saved("a,n\n" + "".join(f"{first.format(n)},{n}\n" for n in (1, 2, 3)) + "Total,99\n")
    assert len(streamed(path)) == len(read_table(path)) == 3


def test_a_note_is_a_warning_at_the_line_that_reads(saved):
    with pytest.warns(NearkinWarning) as caught:
        frame = read_table(saved("Sales\na,b\nkg,m\n1,2\n3,4\n"))
    assert [str(warning.message) for warning in caught] == frame.attrs["notes"]
    assert [warning.filename for warning in caught] == [__file__] * 2
